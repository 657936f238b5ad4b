"""A table over time as a table of windows: each row beside the rows of the steps before it.

A variable is then a (name, lag) pair, with a lag of 0 for the present and -1 for the step before.
"""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgmx.data.cells.times import DATE, clock_of_dtype, likely_clocks
from pgmx.data.dataset import Dataset, Integers
from pgmx.data.frames import as_frame
from pgmx.data.names import list_names, name_order
from pgmx.data.roles import check_count
from pgmx.data.rows.sampling_design import cells_of, group_keys, group_numbers, is_name
from pgmx.data.rows.timing import NUMBER, Step, as_times, find_step, in_steps

# The key under which a graph's attributes hold its `Timeline`.
RECORD = "dynamic"
# Times are evenly spaced if no larger share of their distances falls between steps.
_UNEVEN = 0.1
# Two bytes a code and eight a number: 2 GB.
MAX_LAGGED_CELLS = 200_000_000


class Timeline(NamedTuple):
    """What a dynamic network must know to read more of its table."""

    lags: int
    time: Hashable = None
    """A column's name, or None for the index or the order of the rows."""
    groups: tuple[Hashable, ...] = ()
    step: Step | None = None
    """None where the rows had no times."""
    had_arrays: tuple[str, ...] = ()
    """The arguments that were given as values, so that no name finds them again."""

    def record(self) -> dict[str, Any]:
        """As plain values, for a graph's attributes."""
        return {RECORD: self._replace(step=self.step and tuple(self.step))._asdict()}

    @classmethod
    def of(cls, graph: Any) -> "Timeline | None":
        """From its attributes, or else from nodes that are all (name, lag) pairs."""
        if plain := graph.graph.get(RECORD):
            return cls(**{**plain, "step": plain["step"] and Step(*plain["step"])})
        lags = [node[1] if is_lagged(node) else 1 for node in graph]
        return cls(-int(min(lags))) if lags and min(lags) < 0 and max(lags) == 0 else None


def is_lagged(node: Hashable) -> bool:
    return isinstance(node, tuple) and len(node) == 2 and isinstance(node[1], Integral)


def arguments_for(
    graph: Any, data: Any, lags: int | None, groups: Any, time: Any
) -> dict[str, Any]:
    """Those of `read_table`, with what a dynamic graph knows of the ones that were not given."""
    known, frame = Timeline.of(graph), as_frame(data)
    if known and not all(node in frame.columns for node in graph):
        names = {*frame.columns, *frame.index.names}
        lags = known.lags if lags is None else lags
        if groups is None and known.groups and names.issuperset(known.groups):
            groups = list(known.groups)
        time = known.time if time is None and known.time in names else time
    return {"lags": lags, "groups": groups, "time": time}


class Placed(NamedTuple):
    """Where each row of a frame stands."""

    timeline: Timeline
    keys: list[pd.Series]
    """The cells that name its group."""
    groups: Integers
    times: pd.Series
    steps: Integers
    dtype: Any
    """Of the times as they were given."""


def place_rows(
    frame: pd.DataFrame,
    lags: int,
    groups: Any,
    time: Any,
    known: Timeline | None = None,
    rows: Any = slice(None),
) -> Placed:
    """Without `time`, it is the index of dates, or the one column of dates, or the rows' order.

    With the `known` timeline of a model, the rows are read in its steps.
    """
    check_count(lags, "lags")
    index = frame.index
    if time is None and index.nlevels > 1:
        levels = [index.get_level_values(level) for level in range(index.nlevels)]
        last = max(range(len(levels)), key=lambda k: (bool(clock_of_dtype(levels[k].dtype)), k))
        time = levels[last] if index.names[last] is None else index.names[last]
        if groups is None:
            groups = [name for k, name in enumerate(index.names) if k != last]
            groups = pd.factorize(index.droplevel(last))[0] if None in groups else groups
    given = group_keys(groups, frame)
    keys = [cells_of(frame, key, "groups").iloc[rows] for key in given]
    numbers = group_numbers(frame, groups, rows)
    cells = None if time is None else cells_of(frame, time, "time").iloc[rows]
    frame, index = frame.iloc[rows], index[rows]
    numbers = np.zeros(len(frame), np.int64) if numbers is None else numbers
    if cells is None:
        time, cells = _default_time(frame, numbers, given)
    step = known and known.step
    if step and time is None and (cells is None or _holds_dates(cells) == (step.unit == NUMBER)):
        # An index is a time only of its own kind, and too few rows cannot show that it is regular.
        is_counted = step.unit == NUMBER and index.dtype.kind in "iu" and not keys
        step = None
        cells = index.to_series() if is_counted and len(index) == 1 else cells
    if cells is None:
        times, step = pd.Series(numbers).groupby(numbers).cumcount().set_axis(index), None
        steps = times.to_numpy(np.int64)
    else:
        times = as_times(cells)
        step = step or find_step(times, numbers)
        steps, uneven = in_steps(times, numbers, step)
        _check_times(cells, steps, uneven, numbers, keys)
    arguments = {"groups": given, "time": [] if time is None else [time]}
    arrays = [role for role, own in arguments.items() if not all(map(_is_label, own))]
    names = () if "groups" in arrays else tuple(given)
    timeline = Timeline(int(lags), None if "time" in arrays else time, names, step, tuple(arrays))
    return Placed(timeline, keys, numbers, times, steps, (times if cells is None else cells).dtype)


def _is_label(argument: Any) -> bool:
    return bool(pd.api.types.is_hashable(argument)) and not isinstance(argument, range)


def _default_time(
    frame: pd.DataFrame, groups: Integers, keys: list[Any]
) -> tuple[Hashable, pd.Series | None]:
    index = frame.index.to_series()
    if _holds_dates(index) or index.dtype.kind == "m":
        return None, index
    others = frame.select_dtypes(exclude=["number", "bool"])
    dated = [name for name, cells in others.items() if _holds_dates(cells)]
    dated = [name for name in dated if not any(is_name(key, frame) and key == name for key in keys)]
    if len(dated) == 1 and _is_regular(frame[dated[0]], groups, 0.5):
        return dated[0], frame[dated[0]]
    # Row numbers that rise show where rows were dropped. Shuffled ones may be left from sorting.
    is_time = index.name is not None or (frame.index.is_monotonic_increasing and not keys)
    is_time &= (
        index.dtype.kind in "iuf" and not pd.MultiIndex.from_arrays([groups, index]).has_duplicates
    )
    return None, index if is_time and _is_regular(index, groups, 0.75) else None


def _holds_dates(cells: pd.Series) -> bool:
    clocks = [clock_of_dtype(cells.dtype)]
    if cells.dtype.kind == "O" and clocks[0] is None:
        clocks = [*likely_clocks(cells.dropna().iloc[:100].tolist())]
    return any(clock and clock.kind == DATE for clock in clocks)


def _is_regular(cells: pd.Series, groups: Integers, share: float) -> bool:
    """Whether this share of the distinct times come one step after another."""
    with suppress(ValueError):
        times = as_times(cells)
        steps, uneven = in_steps(times, groups, find_step(times, groups))
        distances = np.diff(np.unique(groups * (steps.max() + 2) + steps))
        n_pairs = len(distances) - groups.max()
        return uneven <= _UNEVEN and np.count_nonzero(distances == 1) >= share * n_pairs > 0
    return False


def _check_times(
    cells: pd.Series, steps: Integers, uneven: float, groups: Integers, keys: list[pd.Series]
) -> None:
    if len(repeated := np.flatnonzero(pd.MultiIndex.from_arrays([groups, steps]).duplicated())):
        group = list_names(key.iloc[repeated[:1]].tolist()[0] for key in keys)
        where = f" in group {group}" if keys else ""
        raise ValueError(
            f"The time {cells.iloc[repeated[0]]} occurs more than once{where}. Lags need one row "
            "for each time: name the columns that tell series apart in groups=, or merge the rows."
        )
    if uneven > _UNEVEN:
        raise ValueError(
            "The times are not evenly spaced, so a lag would have no one length. Resample the "
            "table, or sort it and pass time=range(len(data)) to take each row for a step."
        )


def _earlier_rows(groups: Integers, steps: Integers, n_lags: int) -> Integers:
    """[k, row]: the row that is k steps earlier in the same group, or -1."""
    places = groups * (steps.max() + n_lags + 1) + steps
    find = pd.Index(places).get_indexer
    return np.array([find(places - lag) for lag in range(n_lags + 1)])


def lagged(table: Dataset, n_lags: int) -> Dataset:
    """The windows of a table that has times, by group and time."""
    assert table.times is not None
    if table.codes.size * (n_lags + 1) > MAX_LAGGED_CELLS:
        raise ValueError(
            f"lags={n_lags:,} makes a table past the limit of {MAX_LAGGED_CELLS:,} cells."
        )
    groups = np.zeros_like(table.times) if table.groups is None else table.groups
    sources = _earlier_rows(groups, table.times, n_lags)[:, np.lexsort((table.times, groups))]
    is_whole = (sources >= 0).all(axis=0)
    if not is_whole.any():
        raise ValueError(
            f"lags={n_lags} needs {n_lags + 1} steps in a row, and no series has them. "
            "Use fewer lags, or check time= and groups=."
        )
    # A missing step is a gap. To fill those is slow, and worth it only where most rows have one.
    starts = pd.Series(table.times).groupby(groups).transform("min").to_numpy()
    is_inside = (table.times - starts)[sources[0]] >= n_lags
    is_inside &= (sources[1:] >= 0).any(axis=0)
    sources = sources[:, is_whole if 2 * is_whole.sum() >= is_inside.sum() else is_inside]
    pairs = [(v, lag) for v in range(table.n_variables) for lag in range(n_lags + 1)]
    pairs.sort(key=lambda pair: name_order((table.names[pair[0]], -pair[1])))
    windows = table.take(sources[0]).select([v for v, _ in pairs])
    codes, numbers = windows.codes, {}
    for new, (v, lag) in enumerate(pairs):
        codes[new] = np.append(table.codes[v], table.n_states[v])[sources[lag]]
        if v in table.numbers:
            numbers[new] = np.append(table.numbers[v], np.nan)[sources[lag]]
    names = tuple((table.names[v], -lag) for v, lag in pairs)
    return replace(
        windows,
        names=names,
        numbers=numbers,
        bin_edges=_for_each_lag(table.bin_edges, n_lags),
        ignored=frozenset(name for name in names if name[0] in table.ignored),
        intervened={v: mask for v, mask in windows.intervened.items() if not pairs[v][1]},
        n_lags=n_lags,
    )


def _for_each_lag(of_names: Mapping[Hashable, Any], n_lags: int) -> dict[Hashable, Any]:
    return {(name, -lag): own for name, own in of_names.items() for lag in range(n_lags + 1)}
