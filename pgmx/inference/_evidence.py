"""Turn the user's variables and evidence into numbers, or say what is wrong with them."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pgmx._running import notice
from pgmx.algorithms.decision.combinations import first_occurrences
from pgmx.algorithms.inference.batches import Evidence, code_type
from pgmx.data.bin_names import read_states_or_bins
from pgmx.data.columns import FEW_VALUES, MISSING, UNSEEN, check_frame, is_gap_mark
from pgmx.data.names import check_known, list_names
from pgmx.data.roles import name_list
from pgmx.data.table import ANY_STATE
from pgmx.inference._reading import Vocabulary

# States that `pandas.read_csv` turns into missing cells unless it is told not to.
_READ_AS_MISSING = ("None", "NA", "N/A", "n/a", "null", "NULL", "nan", "NaN")


class StateSets(NamedTuple):
    """The sets of states in one variable's evidence."""

    allowed: np.ndarray  # [set, state]; the first set allows every state
    choices: np.ndarray  # the set of each row


class Observations(NamedTuple):
    evidence: Evidence  # in which a set counts as a gap
    sets: dict[int, StateSets]
    numbers: dict[int, np.ndarray]  # the values of variables without states; NaN for a gap


def read_evidence(evidence: Any, vocabulary: Vocabulary, role: str = "evidence") -> Observations:
    """One row, from a dict or a Series."""
    if evidence is None:
        evidence = {}
    if not isinstance(evidence, Mapping | pd.Series):
        is_table = isinstance(evidence, pd.DataFrame) and role == "evidence"
        raise TypeError(
            f"{role} must be a dict from variable to state, not {type(evidence).__name__}."
            + (" Use predict for a table." if is_table else "")
        )
    if isinstance(evidence, pd.Series):
        check_frame(evidence.to_frame().T)
    where = "the evidence" if role == "evidence" else role
    check_known(evidence.keys(), vocabulary.index, f"variable in {where}")
    codes, sets, numbers = {}, {}, {}
    for name, value in evidence.items():
        variable = vocabulary.index[name]
        try:
            code = vocabulary.codes.get((name, type(value), value))
        except TypeError:
            if not _is_set(value, ()):
                raise TypeError(
                    f"The {role} on {name!r} must be one state or a set of them, not {value!r}."
                ) from None
            code = None
        if name in vocabulary.readers:
            (code,), numbers[variable] = _read_numbers(name, as_column([value]), vocabulary)
        elif code is None:
            (code,), its_sets = _read_cells(name, as_column([value]), vocabulary, None)
            if its_sets:
                sets[variable] = its_sets
        if code != MISSING:
            codes[variable] = code
    row = np.array([list(codes.values())], np.int32)
    return Observations(Evidence(tuple(codes), row), sets, numbers)


def read_evidence_table(frame: pd.DataFrame, vocabulary: Vocabulary) -> Observations:
    if isinstance(frame, Mapping | pd.Series):  # a dict of lists might be columns, or sets
        raise TypeError(
            f"The rows must be a pandas DataFrame, not {type(frame).__name__}. For one row, pass "
            "pandas.DataFrame([row])."
        )
    check_frame(frame)
    check_known(frame.columns, vocabulary.index, "variable in the evidence")
    variables = tuple(vocabulary.index[name] for name in frame.columns)
    frame = _without_gap_marks(frame, vocabulary)
    most_states = max(1, *map(len, vocabulary.states.values()))
    codes, sets, numbers = np.empty(frame.shape, code_type(most_states)), {}, {}
    for position, (name, column) in enumerate(frame.items()):
        if name in vocabulary.readers:
            codes[:, position], numbers[variables[position]] = _read_numbers(
                name, column, vocabulary
            )
            continue
        codes[:, position], its_sets = _read_cells(name, column, vocabulary, frame.index)
        if its_sets:
            sets[variables[position]] = its_sets
    return Observations(Evidence(variables, codes), sets, numbers)


def read_interventions(
    do: Any, vocabulary: Vocabulary
) -> tuple[dict[int, int], dict[int, np.ndarray]]:
    """The code of each variable that is set, and the values of those that are numbers."""
    if do is None:
        return {}, {}
    (variables, codes), _, numbers = read_evidence(do, vocabulary, "do")
    if vague := [name for name in dict(do) if vocabulary.index[name] not in variables]:
        raise ValueError(f"do must set {list_names(vague)} to one state.")
    return dict(zip(variables, codes[0].tolist(), strict=True)), numbers


def read_query(
    variables: Any,
    evidence: Evidence,
    vocabulary: Vocabulary,
    index: pd.Index | None,
    role: str = "variables",
    forced: Collection[int] = (),
) -> list[int]:
    """The queried variables: by default, all with states that the evidence does not mention."""
    if variables is None:
        query = sorted(vocabulary.discrete.difference(evidence.variables))
        if not query:
            raise ValueError("The evidence covers every variable: name the query in variables=.")
        return query
    names = name_list(variables, role)
    if not names:
        raise ValueError(f"{role} is empty: name at least one variable to query.")
    check_known(names, vocabulary.index, "variable")
    if vocabulary.readers and (wrong := [name for name in names if name in vocabulary.readers]):
        raise ValueError(
            f"These are numbers, which have no states: {list_names(wrong)}. Use the network's own "
            "predict or predict_quantiles, or bin them with to_discrete."
        )
    query = [vocabulary.index[name] for name in names]
    distinct = set(query)
    if len(distinct) < len(query):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"{role} repeats {list_names(repeated)}.")
    if distinct.isdisjoint(evidence.variables):
        return query
    if both := vocabulary.listing(v for v in query if v in forced):
        raise ValueError(f"Both queried and set by do: {both}.")

    observed = (evidence.codes >= 0) & np.isin(evidence.variables, query)
    if observed.any():
        row = observed.any(axis=1).argmax()
        both = vocabulary.listing(np.compress(observed[row], evidence.variables))
        fix = "" if index is None else " Drop the queried columns from the table."
        raise ValueError(f"Both queried and observed{in_row(index, row)}: {both}.{fix}")
    return query


def in_row(index: pd.Index | None, row: Any) -> str:
    """For a message: the row's label, and its position where that is different."""
    if index is None:
        return ""
    label = index[row : row + 1].tolist()[0]
    position = "" if isinstance(label, int) and label == row else f" (position {row})"
    return f" in row {label!r}{position}"


def _read_numbers(
    name: Hashable, column: pd.Series, vocabulary: Vocabulary
) -> tuple[np.ndarray, np.ndarray]:
    """Codes that tell the observed cells from the others, and the values."""
    if column.dtype == object and any(_is_set(cell, ()) for cell in column):
        raise ValueError(f"{name!r} is a number: its evidence must be one value, not a set.")
    values, known = vocabulary.readers[name](column.rename(name))
    return np.where(known, 0, MISSING), np.where(known, values, np.nan)


def _read_column(
    name: Hashable,
    column: pd.Series,
    vocabulary: Vocabulary,
    index: pd.Index | None,
    rows: np.ndarray | None = None,
) -> np.ndarray:
    """The state that each cell names. `rows` places the cells in `index`, if they are not all."""
    states = vocabulary.states[name]
    if states == (ANY_STATE,):  # learned from a column of identifiers, which say nothing
        return np.where(column.isna(), MISSING, 0)
    codes = read_states_or_bins(column, states, vocabulary.bin_edges.get(name))
    row = codes.argmin()
    if codes[row] == UNSEEN:
        where = in_row(index, row if rows is None else rows[row])
        (value,) = column.iloc[row : row + 1].tolist()
        fix = " If it marks a gap, replace it with None." if is_gap_mark(value) else ""
        raise ValueError(
            f"Unknown state {value!r} of {name!r}{where}. Its states are {list_names(states)}.{fix}"
        )
    for code, state in enumerate(states if codes[row] == MISSING else ()):
        if state in _READ_AS_MISSING and code not in codes:
            notice(
                f"Missing evidence on {name!r} counts as not observed, but pandas.read_csv also "
                f"reads its state {state!r} as missing. To keep that state, read the file with "
                "keep_default_na=False and na_values=['']."
            )
    return codes


def _without_gap_marks(frame: pd.DataFrame, vocabulary: Vocabulary) -> pd.DataFrame:
    """As in learning, a "?" or "*" among many numbers is a gap, and then in the text too."""
    numeric = {*vocabulary.bin_edges, *vocabulary.readers}
    marks: set[str] = set()
    for name in numeric.intersection(frame.columns):
        if frame[name].dtype.kind == "O":
            texts = {cell for cell in frame[name].tolist() if isinstance(cell, str)}
            marks.update(filter(is_gap_mark, texts) if len(texts) > FEW_VALUES else ())
    if not marks:
        return frame
    notice(f"Where {list_names(sorted(marks))} is not a state, it counts as not observed.")
    frame = frame.copy(deep=False)
    for name, column in list(frame.items()):
        # Among words a dash may be a state, as the opposite of a plus.
        own = {mark for mark in marks if name in numeric or "-" not in mark}
        frame[name] = column.mask(column.isin(own.difference(vocabulary.states[name])))
    return frame


def _read_cells(
    name: Hashable, column: pd.Series, vocabulary: Vocabulary, index: pd.Index | None
) -> tuple[np.ndarray, StateSets | None]:
    """`_read_column`, with sets. They are rare, so they are looked for only once that fails."""
    states = vocabulary.states[name]
    try:
        return _read_column(name, column, vocabulary, index), None
    except (TypeError, ValueError):
        is_set = np.array([_is_set(cell, states) for cell in column])
        if not is_set.any():
            raise
    codes = np.full(len(column), MISSING, np.int32)
    if not is_set.all():
        codes = _read_column(name, column.astype(object).mask(is_set), vocabulary, index)

    rows, cells = np.flatnonzero(is_set), column[is_set].tolist()
    row_of = rows.repeat([len(cell) for cell in cells])
    allowed = np.zeros((len(column) + 1, len(states)), bool)
    if len(row_of):
        members = as_column([member for cell in cells for member in cell])
        found = _read_column(name, members, vocabulary, index, row_of)
        allowed[row_of[found >= 0] + 1, found[found >= 0]] = True
    if empty := [row for row in rows if not allowed[row + 1].any()]:
        raise ValueError(f"The set of states of {name!r}{in_row(index, empty[0])} is empty.")
    allowed[np.r_[True, ~is_set]] = True
    first, choices = first_occurrences(allowed)
    # A sensor needs two states, even where every set allows everything.
    return codes, StateSets(allowed[first if len(first) > 1 else [0, 0]], choices[1:])


def _is_set(cell: Any, states: Collection[Hashable]) -> bool:
    """Whether a cell lists states. A tuple does not, where the states are tuples themselves."""
    if isinstance(cell, tuple | frozenset):
        return not any(isinstance(state, type(cell)) for state in states)
    return isinstance(cell, Collection) and is_list_like(cell) and not isinstance(cell, Mapping)


def as_column(values: list[Any]) -> pd.Series:
    return pd.Series(np.fromiter(values, object, len(values)), dtype=object)
