"""A DataFrame encoded once, into the integer codes that every algorithm works on."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgmx._running import notice
from pgmx.data.bins import Bins, bins_by_column, cut, edges_for
from pgmx.data.columns import (
    Kind,
    check_frame,
    column_kind,
    declared_kinds,
    encode_states,
    numeric_values,
    point_out_lookalikes,
    point_out_misplaced_header,
    point_out_totals,
)
from pgmx.data.dataset import Dataset
from pgmx.data.names import list_names, name_order
from pgmx.data.rows.sampling_design import Design
from pgmx.data.state_lookup import read_states
from pgmx.data.written_numbers import with_written_numbers_read

MAX_STATES = 10_000
# Wide tables are read a block of columns at a time, to bound the memory of copies.
CELLS_AT_ONCE = 1_000_000
# The one state of a column that is empty or identifies rows.
ANY_STATE = "any"
# Whole numbers with more values than this may well be quantities, so the user is told.
_MANY_INTEGER_CODES = 30


def to_frame(table: Dataset) -> pd.DataFrame:
    """The table as pgmpy's own tests and scores read it: floats, or categoricals."""
    if table.all_continuous and table.values is not None:
        return pd.DataFrame(dict(zip(table.names, table.values, strict=True)))
    columns = [
        pd.Categorical.from_codes(np.where(codes == len(states), -1, codes), list(states))
        for codes, states in zip(table.codes, table.states, strict=True)
    ]
    frame = pd.DataFrame(dict(enumerate(columns)))
    return frame.set_axis(pd.Index(table.names, tupleize_cols=False), axis=1)


def encode(
    frame: pd.DataFrame,
    *,
    state_names: Mapping[Hashable, Sequence[Hashable]] | None = None,
    discrete: Collection[Hashable] | None = None,
    continuous: Collection[Hashable] | None = None,
    n_bins: Bins = None,
    quiet: bool = False,
) -> Dataset:
    """Encode `frame` as states, or as numbers if all are continuous and `n_bins` is not given.

    Unless `quiet`, give notice of what had to be decided for the user.
    """
    check_frame(frame)
    kinds = declared_kinds(set(frame.columns), discrete, continuous, state_names)
    table = encode_columns(frame, kinds, state_names or {}, n_bins, Design(), quiet)
    if not quiet:
        wide = [n for n, s in whole_numbers(frame, table).items() if len(s) > _MANY_INTEGER_CODES]
        notice_codes([name for name in wide if name not in kinds])
    return table if table.all_continuous else table.binned(quiet=quiet)


def encode_columns(
    frame: pd.DataFrame,
    kinds: Mapping[Hashable, Kind],
    state_names: Mapping[Hashable, Sequence[Hashable]],
    n_bins: Bins,
    design: Design,
    quiet: bool = False,
) -> Dataset:
    """Each column by its own values, unless `kinds` has it. A number is both kept and binned."""
    point_out_misplaced_header(frame)
    if not quiet:
        point_out_totals(frame)
    frame = with_written_numbers_read(frame, kinds, quiet)
    bins = bins_by_column(n_bins, set(frame.columns))
    flags = {name: column for name, column in _binary_columns(frame) if name not in kinds}
    kept = [j for j, name in enumerate(frame.columns.tolist()) if name not in flags]
    others = frame.iloc[:, kept] if flags else frame
    columns = sorted([*flags.items(), *others.items()], key=lambda item: name_order(item[0]))
    codes = np.empty((len(columns), len(frame)), dtype=np.int16)
    all_states, bin_edges, numbers, has_states = [], {}, {}, False
    awkward: dict[str, list[Hashable]] = {"constant": [], "empty": [], "identifier-like": []}
    for variable, (name, column) in enumerate(columns):
        if name in flags:
            kind, (found, states) = Kind.DISCRETE, column
        elif (kind := kinds.get(name) or column_kind(column, design.counts)) is Kind.CONTINUOUS:
            numbers[variable] = numeric_values(column).copy()
            bin_edges[name] = edges_for(numbers[variable], bins.get(name, n_bins), design.weights)
            found, states = cut(numbers[variable], bin_edges[name])
        else:
            found, states = _encode_discrete(column, state_names.get(name))
        lowest, highest = found.min(), found.max()
        if kind is Kind.IDENTIFIER or highest < 0:
            awkward["empty" if highest < 0 else "identifier-like"].append(name)
            if kind is not Kind.DISCRETE or not states:
                found, states = np.zeros_like(found), (ANY_STATE,)
                bin_edges.pop(name, None)
                numbers.pop(variable, None)
        elif (lowest if lowest >= 0 else found[found >= 0].min()) == highest:
            awkward["constant"].append(name)
        else:
            has_states |= kind is Kind.DISCRETE
        if len(states) > MAX_STATES:
            raise ValueError(
                f"Column {name!r} has {len(states):,} states, past the limit of {MAX_STATES:,}. "
                "Group its states, or drop it."
            )
        codes[variable] = found if lowest >= 0 else np.where(found < 0, len(states), found)
        all_states.append(states)

    if not quiet:
        _notice_awkward(awkward)
    names = tuple(name for name, _ in columns)
    masks = design.interventions
    return Dataset(
        names,
        tuple(all_states),
        codes,
        bin_edges,
        ignored=frozenset(n for n, s in zip(names, all_states, strict=True) if s == (ANY_STATE,)),
        numbers=numbers,
        all_continuous=bool(numbers) and not has_states and n_bins is None,
        counts=design.counts,
        weights=design.weights,
        intervened={v: masks[name] for v, name in enumerate(names) if name in masks},
    )


def whole_numbers(frame: pd.DataFrame, table: Dataset) -> dict[Hashable, tuple[Hashable, ...]]:
    """The states of the columns that hold whole numbers, and were not declared categorical."""
    dtypes = dict(zip(frame.columns.tolist(), frame.dtypes, strict=True))
    return {
        name: states
        for name, states in zip(table.names, table.states, strict=True)
        if not isinstance(dtypes[name], pd.CategoricalDtype)
        and all(type(state) is int for state in states)
    }


def side_by_side(tables: Sequence[Dataset]) -> Dataset:
    """One table of the variables of several, which have the same rows and no name in common."""
    columns = [column for t in tables for column in zip(t.names, t.states, t.codes, strict=True)]
    names, states, codes = zip(*sorted(columns, key=lambda c: name_order(c[0])), strict=True)
    bin_edges = {name: edges for table in tables for name, edges in table.bin_edges.items()}
    ignored = frozenset(name for table in tables for name in table.ignored)
    place = {name: variable for variable, name in enumerate(names)}
    numbers = {place[t.names[v]]: values for t in tables for v, values in t.numbers.items()}
    ordered = frozenset(place[table.names[v]] for table in tables for v in table.ordered)
    numbers = dict(sorted(numbers.items()))
    return Dataset(names, states, np.array(codes), bin_edges, ignored, numbers, ordered=ordered)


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


def _notice_awkward(awkward: Mapping[str, list[Hashable]]) -> None:
    for reason, names in awkward.items():
        if names:
            remedy = " Name one in discrete= or continuous= to use it."
            notice(
                f"These columns are {reason}, so they depend on nothing: {list_names(names)}."
                + (remedy if reason == "identifier-like" else "")
            )


def notice_codes(names: Sequence[Hashable]) -> None:
    """Say that these columns' many whole numbers are read as states."""
    if names:
        notice(
            f"Each whole number in {list_names(names)} is taken as a state of its own. "
            "Name quantities in continuous=, and codes in discrete=."
        )
