"""A DataFrame encoded once, into the integer codes that every algorithm works on."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgmx._running import notice
from pgmx.data.columns import (
    MISSING,
    Kind,
    check_frame,
    check_known,
    column_kind,
    declared_kinds,
    encode_states,
    list_names,
    name_order,
    numeric_values,
    point_out_lookalikes,
    point_out_misplaced_header,
)
from pgmx.data.roles import check_count
from pgmx.data.state_lookup import read_states
from pgmx.kernels.layout import GAPS, SEEN, CountingArrays

MAX_STATES = 10_000
MAX_TABLE_CELLS = 50_000_000
DEFAULT_BINS = 4
# Wide tables are read a block of columns at a time, to bound the memory of copies.
CELLS_AT_ONCE = 1_000_000
# The one state of a column that is empty or identifies rows.
ANY_STATE = "any"
# Whole numbers with more values than this may well be quantities, so the user is told.
_MANY_INTEGER_CODES = 30


@dataclass(frozen=True, eq=False)
class Table:
    """Variables are numbered in the order of their names, so column order changes nothing."""

    names: tuple[Hashable, ...]
    states: tuple[tuple[Hashable, ...], ...]
    codes: NDArray[np.int16]
    """(variables, rows). A missing cell's code is its variable's number of states."""
    bin_edges: Mapping[Hashable, NDArray[np.float64]] = field(default_factory=dict)
    """For each continuous column, the upper ends of all its bins but the last."""
    ignored: frozenset[Hashable] = frozenset()
    """Columns reduced to ANY_STATE."""
    values: NDArray[np.float64] | None = None
    """(variables, rows), only where every column that varies is continuous."""

    @classmethod
    def from_codes(cls, codes: NDArray[np.integer[Any]]) -> "Table":
        """A table of variables named 0, 1, ..., from (variables, rows) codes; -1 is missing."""
        n_states = np.maximum(codes.max(axis=1) + 1, 1)
        stored = np.where(codes < 0, n_states[:, None], codes).astype(np.int16, order="C")
        return cls(tuple(range(len(codes))), tuple(tuple(range(n)) for n in n_states), stored)

    @property
    def n_variables(self) -> int:
        return self.codes.shape[0]

    @property
    def n_rows(self) -> int:
        return self.codes.shape[1]

    @cached_property
    def index(self) -> dict[Hashable, int]:
        return {name: variable for variable, name in enumerate(self.names)}

    @cached_property
    def n_states(self) -> NDArray[np.int64]:
        return np.array([len(states) for states in self.states], dtype=np.int64)

    @cached_property
    def arrays(self) -> CountingArrays:
        return CountingArrays(self.codes, self.n_states)

    @cached_property
    def varying(self) -> NDArray[np.int64]:
        """The variables that take at least two values; the others can depend on nothing."""
        return np.flatnonzero(self.arrays.layout[:, SEEN] > 1)

    @property
    def has_gaps(self) -> bool:
        return bool(self.arrays.layout[self.varying, GAPS].any())

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def variables(self, names: Collection[Hashable]) -> list[int]:
        """The numbers of these columns."""
        check_known(names, self.index, "variable")
        return [self.index[name] for name in names]

    def take(self, rows: NDArray[np.integer[Any]]) -> "Table":
        """These rows, repeats included, with the same states and bins."""
        values = None if self.values is None else self.values.take(rows, axis=1)
        return replace(self, codes=self.codes.take(rows, axis=1), values=values)

    def binned(self) -> "Table":
        """The table as discrete, with a notice if that leaves its numbers aside."""
        if self.values is None:
            return self
        _notice_bins(self.bin_edges)
        return replace(self, values=None)

    def to_frame(self) -> pd.DataFrame:
        """The table as pgmpy's own tests and scores read it: floats, or categoricals."""
        if self.values is not None:
            return pd.DataFrame(dict(zip(self.names, self.values, strict=True)))
        columns = [
            pd.Categorical.from_codes(np.where(codes == len(states), -1, codes), list(states))
            for codes, states in zip(self.codes, self.states, strict=True)
        ]
        frame = pd.DataFrame(dict(enumerate(columns)))
        return frame.set_axis(pd.Index(self.names, tupleize_cols=False), axis=1)


def encode(
    frame: pd.DataFrame,
    *,
    state_names: Mapping[Hashable, Sequence[Hashable]] | None = None,
    discrete: Collection[Hashable] | None = None,
    continuous: Collection[Hashable] | None = None,
    n_bins: int | None = None,
    quiet: bool = False,
) -> Table:
    """Encode `frame`, and unless `quiet`, give notice of what had to be decided for the user.

    Continuous columns are cut at quantiles. Unless `n_bins` asks for that, a table of nothing
    but continuous columns also keeps its numbers.
    """
    check_frame(frame)
    point_out_misplaced_header(frame)
    if n_bins is not None:
        check_count(n_bins, "n_bins", least=2)
    state_names = state_names or {}
    kinds = declared_kinds(set(frame.columns), discrete, continuous, state_names)
    flags = {name: column for name, column in _binary_columns(frame) if name not in kinds}
    others = frame.iloc[
        :, [j for j, name in enumerate(frame.columns.tolist()) if name not in flags]
    ]
    columns = sorted([*flags.items(), *others.items()], key=lambda item: name_order(item[0]))
    codes = np.empty((len(columns), len(frame)), dtype=np.int16)
    all_states, bin_edges = [], {}
    awkward: dict[str, list[Hashable]] = {"constant": [], "empty": [], "identifier-like": []}
    n_discrete, wide_integers = 0, []
    for variable, (name, column) in enumerate(columns):
        kind = Kind.DISCRETE if name in flags else kinds.get(name) or column_kind(column)
        if name in flags:
            found, states = column
        elif kind is Kind.CONTINUOUS:
            numbers = numeric_values(column)
            bin_edges[name] = quantile_edges(numbers, n_bins or DEFAULT_BINS)
            found, states = cut(numbers, bin_edges[name])
        else:
            found, states = _encode_discrete(column, state_names.get(name))
        highest = found.max()
        complete = found.min() >= 0
        if kind is Kind.IDENTIFIER or highest < 0:
            awkward["empty" if highest < 0 else "identifier-like"].append(name)
            if kind is not Kind.DISCRETE or not states:
                found, states = np.zeros_like(found), (ANY_STATE,)
                bin_edges.pop(name, None)
        elif (found if complete else found[found >= 0]).min() == highest:
            awkward["constant"].append(name)
        elif kind is Kind.DISCRETE:
            n_discrete += 1
            if (
                len(states) > _MANY_INTEGER_CODES
                and name not in kinds
                and column.dtype.kind in "iuf"
            ):
                wide_integers.append(name)
        if len(states) > MAX_STATES:
            raise ValueError(
                f"Column {name!r} has {len(states):,} states, past the limit of {MAX_STATES:,}. "
                "Group its states, or drop it."
            )
        codes[variable] = found if complete else np.where(found < 0, len(states), found)
        all_states.append(states)

    if not quiet:
        _notice_awkward(awkward, wide_integers)
    names = tuple(name for name, _ in columns)
    ignored = frozenset(
        name for name, states in zip(names, all_states, strict=True) if states == (ANY_STATE,)
    )
    values = None
    if bin_edges and not n_discrete and n_bins is None:
        zeros = np.zeros(len(frame))
        values = np.array([numeric_values(c) if n in bin_edges else zeros for n, c in columns])
    elif bin_edges and not quiet:
        _notice_bins(bin_edges)
    return Table(names, tuple(all_states), codes, bin_edges, ignored, values)


def side_by_side(tables: Sequence[Table]) -> Table:
    """One table of the variables of several, which have the same rows and no name in common."""
    columns = [column for t in tables for column in zip(t.names, t.states, t.codes, strict=True)]
    names, states, codes = zip(*sorted(columns, key=lambda c: name_order(c[0])), strict=True)
    bin_edges = {name: edges for table in tables for name, edges in table.bin_edges.items()}
    ignored = frozenset(name for table in tables for name in table.ignored)
    return Table(names, states, np.array(codes), bin_edges, ignored)


def cut(
    numbers: NDArray[np.float64], edges: NDArray[np.float64]
) -> tuple[NDArray[np.int32], tuple[Hashable, ...]]:
    """Each number's bin, and the bins' names, which are plain enough for a BIF file."""
    codes = np.where(np.isnan(numbers), MISSING, np.searchsorted(edges, numbers))
    return codes.astype(np.int32), tuple(f"bin{k + 1}" for k in range(len(edges) + 1))


def quantile_edges(numbers: NDArray[np.float64], n_bins: int) -> NDArray[np.float64]:
    """Edges that leave no bin empty, and split any column that has two values."""
    ordered = np.sort(numbers[~np.isnan(numbers)])
    distinct = np.unique(ordered)
    if len(distinct) <= n_bins:
        return distinct[:-1]
    quantiles = ordered[np.arange(1, n_bins) * (len(ordered) - 1) // n_bins]
    return np.unique(np.minimum(quantiles, distinct[-2]))


def _binary_columns(frame: pd.DataFrame) -> Iterator[tuple[Hashable, Any]]:
    """The codes and states of the columns of only 0 and 1, as in a wide bag of words."""
    names, type_codes = frame.columns.tolist(), [dtype.kind for dtype in frame.dtypes]
    numeric = np.flatnonzero(np.isin(type_codes, list("biuf")))
    width = max(1, CELLS_AT_ONCE // len(frame))
    for start in range(0, len(numeric), width):
        positions = numeric[start : start + width]
        values = frame.iloc[:, positions].to_numpy(np.float64, na_value=np.nan).T
        is_one = np.ascontiguousarray(values == 1)
        is_binary, n_ones = (values == is_one).all(axis=1), is_one.sum(axis=1)
        for j, codes, n in zip(*(a[is_binary] for a in (positions, is_one, n_ones)), strict=True):
            states = (False, True) if type_codes[j] == "b" else (0, 1)
            if 0 < n < len(frame):
                yield names[j], (codes.view(np.int8), states)
            else:
                yield names[j], (np.zeros(len(frame), np.int8), (states[int(n > 0)],))


def _encode_discrete(
    column: pd.Series, declared: Sequence[Hashable] | None
) -> tuple[NDArray[np.int32], tuple[Hashable, ...]]:
    if declared is None:
        codes, states = encode_states(column)
        if not isinstance(column.dtype, pd.CategoricalDtype):  # else as the user meant them
            point_out_lookalikes(column.name, states)
        return codes, states
    if len(set(declared)) < len(declared):
        raise ValueError(f"state_names repeats a state of column {column.name!r}.")
    codes, unseen = read_states(column, declared := tuple(declared))
    if unseen:
        raise ValueError(
            f"Column {column.name!r} has values outside its state_names: {list_names(unseen)}."
        )
    return codes, declared


def _notice_awkward(awkward: Mapping[str, list[Hashable]], wide_integers: list[Hashable]) -> None:
    for reason, names in awkward.items():
        if names:
            remedy = " Name one in discrete= or continuous= to use it."
            notice(
                f"These columns are {reason}, so they depend on nothing: {list_names(names)}."
                + (remedy if reason == "identifier-like" else "")
            )
    if wide_integers:
        notice(
            f"Each whole number in {list_names(wide_integers)} is taken as a state of its own. "
            "Name quantities in continuous=, and codes in discrete=."
        )


def _notice_bins(bin_edges: Mapping[Hashable, NDArray[np.float64]]) -> None:
    most = max(len(edges) for edges in bin_edges.values()) + 1
    notice(
        f"Continuous columns are cut at quantiles into up to {most} bins: {list_names(bin_edges)}."
    )
