"""Labels as state numbers, and state numbers back in the form that the labels came in."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgmx._running import notice
from pgmx._stored import stored_as
from pgmx.data.cells.columns import MISSING, Column, Kind, as_states, raw_columns, unseen_values
from pgmx.data.cells.states import match_states, reading
from pgmx.data.fields import Field
from pgmx.data.frames import as_table, column_arrays, one_row
from pgmx.data.names import check_known, list_names, name_order
from pgmx.data.reading import report
from pgmx.data.reading.cleaning import clean_labels
from pgmx.data.reading.kinds import check_classes, read_columns
from pgmx.data.reading.layout import observations, without_other_rows
from pgmx.data.supervised.label_frames import check_rows, check_size, label_array, label_frame
from pgmx.data.supervised.positive_states import positive_indices
from pgmx.exceptions import DataWarning

MAX_LABEL_STATES = 1_000  # learners hold a column for each
States = tuple[Hashable, ...]


@stored_as("classifier labels")
@dataclass(frozen=True, eq=False)
class Labels:
    """The labels' names and states. Codes are (rows, labels) positions in `states`."""

    names: pd.Index
    states: tuple[States, ...]
    dtypes: tuple[Any, ...]
    form: str
    """One of frame, series, array, vector, sparse matrix and sparse array."""
    gap_codes: tuple[float, ...] = ()

    @cached_property
    def n_states(self) -> np.ndarray:
        return np.array([len(states) for states in self.states])

    @cached_property
    def by_name(self) -> dict[Hashable, States]:
        return dict(zip(self.names.tolist(), self.states, strict=True))

    @cached_property
    def fields(self) -> list[Field]:
        return [Field(n, states=s, gap_codes=self.gap_codes) for n, s in self.by_name.items()]

    @property
    def is_flat(self) -> bool:
        """Whether there was one label, given without a second axis."""
        return self.form in ("series", "vector")

    @cached_property
    def second_states(self) -> np.ndarray:
        """Whose probability stands for a binary label: the second, unless the first means yes.

        As text, "+1" sorts before "-1". A constant 1 has no second state.
        """
        yes_first = [1, 0], [1, -1], ["true", "false"], [1], ["true"]
        starts_with_yes = [[*map(reading, states)] in yes_first for states in self.states]
        return np.where(starts_with_yes, 0, 1)

    def shown_states(self, positive_states: Mapping[Hashable, Hashable] | None) -> np.ndarray:
        """The second states, or the positive ones of the labels that the user names."""
        named = {n: s for n, s in self.by_name.items() if n in (positive_states or ())}
        shown = self.second_states.copy()
        shown[[name in named for name in self.by_name]] = positive_indices(
            named, positive_states, known=self.by_name
        )
        return shown

    @property
    def classes(self) -> list[np.ndarray]:
        """Each label's states, as an array of the label's own type."""
        return [
            np.array(own, dtype if isinstance(dtype, np.dtype) else None)
            for own, dtype in zip(self._typed_states, self.dtypes, strict=True)
        ]

    @cached_property
    def _typed_states(self) -> list[pd.Series]:
        return [
            pd.Series(s, dtype=dtype) for s, dtype in zip(self.states, self.dtypes, strict=True)
        ]

    def encode(self, Y: Any, X: Any = None) -> np.ndarray:
        """The codes of `Y`, with MISSING for a gap and UNSEEN for a value that is not a state."""
        frame, form = label_frame(Y)
        if X is not None:
            check_rows(X, Y, len(frame))
        if form == self.form == "frame":
            places = frame.columns.get_indexer(self.names)
            if (places < 0).any():
                raise ValueError(f"Y lacks the labels {list_names(self.names[places < 0])}.")
            frame = frame.iloc[:, places]
        codes, unseen = self._read(frame, "Y")
        if unseen:
            notice(
                f"These (label, value) pairs were not seen in training: {list_names(unseen, 5)}.",
                DataWarning,
            )
        return codes

    def encode_known(self, known: Any, X: Any) -> np.ndarray:
        """The codes of the labels that are known in each row of `X`, and MISSING for the rest.

        `known` is shaped like Y, with gaps. A table with names may lack labels, and a dict holds
        for every row.
        """
        n_rows, known = X.shape[0], as_table(known)
        if sparse.issparse(known):
            raise TypeError("known cannot be sparse: it needs gaps for the unknown labels.")
        is_row = isinstance(known, Mapping) or (
            isinstance(known, pd.Series) and not self.is_flat and known.name not in self.names
        )
        if isinstance(known, pd.Series) and not is_row:
            known = known.to_frame(self.names[0] if self.is_flat else known.name)
        if known is None or (isinstance(known, Mapping | pd.DataFrame) and not len(known.keys())):
            return np.full((n_rows, len(self.names)), MISSING, dtype=np.int16)
        frame, form = label_frame(one_row(known) if is_row else known)
        if form == "vector" and n_rows == 1:
            frame = frame.T
        if not is_row:
            check_rows(X, known, len(frame), "known")
        codes, unseen = self._read(frame, "known", by_name=form == "frame")
        if unseen:
            name, value = unseen[0]
            raise ValueError(
                f"known gives label {name!r} the value {value!r}, which training lacked. Its "
                f"states are {list_names(self.by_name[name])}."
            )
        return codes.repeat(n_rows, axis=0) if is_row else codes

    def _read(self, frame: pd.DataFrame, role: str, by_name: bool = False) -> tuple[Any, list[Any]]:
        """The codes, and the (label, value) pairs that are no state."""
        if by_name:
            check_known(frame.columns, self.names, f"label in {role}")
        elif (width := frame.shape[1]) != len(self.names):
            raise ValueError(f"{role} has {width} labels, but the model has {len(self.names)}.")
        places = self.names.get_indexer(frame.columns) if by_name else range(len(self.names))
        codes, unseen = np.full((len(frame), len(self.names)), MISSING, dtype=np.int16), []
        for label, column in zip(places, column_arrays(frame), strict=True):
            codes[:, label] = found = (field := self.fields[label]).codes(column)
            unseen += [(field.name, value) for value in unseen_values(column, found)]
        return codes, unseen

    def values(self, codes: np.ndarray) -> np.ndarray:
        """The states that codes of any shape (..., labels) stand for, in one array."""
        return self._values[np.arange(len(self.states)), codes]

    @cached_property
    def _values(self) -> np.ndarray:
        """(labels, states), in a type that holds the states of every label."""
        classes = self.classes
        kinds = {states.dtype.kind for states in classes}
        alike = len(kinds) == 1 or kinds <= set("iuf")
        dtype = np.result_type(*{c.dtype for c in classes}) if alike else object
        table = np.zeros((len(classes), self.n_states.max()), dtype)
        for label, states in enumerate(classes):
            table[label, : len(states)] = states
        return table

    def decode(self, codes: np.ndarray, index: pd.Index | None) -> Any:
        """Codes as a table of the type that the labels came in."""
        if self.form == "frame" and all(dtype == self._values.dtype for dtype in self.dtypes):
            return pd.DataFrame(self.values(codes), index, self.names.copy(), self._values.dtype)
        if self.form in ("frame", "series"):
            pairs = zip(self._typed_states, codes.T, strict=True)
            columns = [pd.Series(own.array.take(column), index, own.dtype) for own, column in pairs]
            if self.form == "series":
                return columns[0].rename(self.names[0])
            return pd.DataFrame(dict(enumerate(columns)), index).set_axis(self.names, axis=1)
        values = self.values(codes)
        if self.form.startswith("sparse"):
            return (sparse.csr_array if self.form == "sparse array" else sparse.csr_matrix)(values)
        return values[:, 0] if self.is_flat else values


def learn_labels(
    Y: Any, discrete: Collection[Hashable] = (), rows: np.ndarray | None = None, X: Any = None
) -> tuple[Labels, np.ndarray]:
    """The labels of `Y` and its codes. Labels named in `discrete` may have any values.

    Only the `rows` of a mask are read, if one is given; the others get gaps. The features `X` may
    show which rows are totals.
    """
    frame, form = label_frame(Y)
    check_size(*frame.shape)
    if X is not None:
        check_rows(X, Y, len(frame))
    codes = np.full(frame.shape, MISSING, np.int16)
    tables = [t if rows is None else t[rows] for t in (frame, X) if isinstance(t, pd.DataFrame)]
    # Rows that are no observations get no labels, which leaves them out of a fit.
    kept, notes = observations(*tables, keep_blank=True)
    kept = kept if rows is None else np.flatnonzero(rows)[kept]
    columns = clean_labels(raw_columns(without_other_rows(frame, kept)), discrete)
    for column in columns:
        if (column.codes < 0).all():
            raise ValueError(f"Label {column.name!r} is missing in all {len(kept)} rows. Drop it.")
        if column.name not in discrete:
            check_classes(column)
    columns = read_columns(columns, dict.fromkeys(frame.columns, Kind.DISCRETE))
    seen = [_label_states(column, alone=len(columns) == 1) for column in columns]
    n_columns = sum(len(states) if len(states) > 2 else 1 for states in seen)
    check_size(len(kept), n_columns, "labels (counting each state of a non-binary one)")
    pairs: set[States] = {states for states in seen if len(states) == 2}
    given = frame.dtypes.tolist()
    dtypes = [label_array(Y).dtype] * len(given) if form in ("array", "vector") else [*given]
    all_states, has_gaps = [], any(MISSING in column.codes for column in columns)
    for label, (column, states) in enumerate(zip(columns, seen, strict=True)):
        is_as_given = column.dtype == given[label] and not column.changes
        dtype = dtypes[label] if is_as_given else pd.Series(list(states)).dtype
        if len(states) == 1 and len(columns) > 1:
            states = _completed(states[0], dtype, pairs)
        all_states.append(states)
        dtypes[label] = _without_gaps(dtype, states) if has_gaps else dtype
        codes[kept, label] = column.by_row(match_states(as_states(column.values), states), MISSING)
    report.say(notes + report.changes(columns) + _ticks(columns, seen))
    gap_codes = tuple(sorted({code for column in columns for code in column.gap_codes}))
    return Labels(frame.columns, tuple(all_states), tuple(dtypes), form, gap_codes), codes


def _without_gaps(dtype: Any, states: States) -> Any:
    """Predictions have no gaps, and scikit-learn's metrics refuse most types that allow them."""
    plain = pd.Series(list(states)).dtype
    is_plain = isinstance(dtype, np.dtype) and dtype.kind != "O"
    is_kept = is_plain or isinstance(dtype, pd.CategoricalDtype) or plain.kind not in "bif"
    return dtype if is_kept else plain


def _ticks(columns: Sequence[Column], seen: Sequence[States]) -> list[str]:
    """A sentence on the labels that are a tick or nothing."""
    blanks = "0", "0.0", "-1", "-1.0", "false", "no"
    ticked = [
        column.name
        for column, states in zip(columns, seen, strict=True)
        if len(states) == 1 and MISSING in column.codes
        if str(reading(states[0])).lower() not in blanks
    ]
    sentence = (
        f"These labels have one value and gaps: {list_names(ticked, 5)}. A gap means unknown. "
        "If it means no, fill it in, as with Y.fillna(0)."
    )
    return [sentence] if ticked else []


def _label_states(column: Column, alone: bool) -> States:
    """Sorted, as scikit-learn's scorers expect, whatever order the categories were declared in."""
    # A label that is alone holds ordinary classes, which scorers count in y itself.
    states = as_states(column.values[column.sizes() > 0] if alone else column.values)
    if any(isinstance(state, complex) for state in states):
        raise ValueError(f"Complex data not supported: see label {column.name!r}.")
    if len(states) > MAX_LABEL_STATES:
        raise ValueError(
            f"Label {column.name!r} has {len(states):,} states, past the limit of "
            f"{MAX_LABEL_STATES:,}. Group its states."
        )
    try:
        return tuple(sorted(states))  # type: ignore[type-var]
    except TypeError:
        return tuple(sorted(states, key=name_order))


def _completed(only: Hashable, dtype: Any, pairs: set[States]) -> States:
    """The states of a constant label, with the one that is absent if there is no doubt of it."""
    if isinstance(dtype, pd.CategoricalDtype):
        return (only,)
    if isinstance(only, bool):
        return False, True
    if only in (-1, 0, 1):
        signed = only == -1 or (only == 1 and (-1, 1) in pairs and dtype.kind != "u")
        return (-1, 1) if signed else (0, 1)
    fitting = [pair for pair in pairs if only in pair and len(set(map(type, pair))) == 1]
    return fitting[0] if len(fitting) == 1 else (only,)
