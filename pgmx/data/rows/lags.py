"""Where the rows of a table with lags stand in time, and what its network remembers of that."""

from collections.abc import Hashable
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgmx.data.arguments import check_count
from pgmx.data.cells.columns import Column, raw_columns
from pgmx.data.cells.times import DATE, are_serial_dates, clock_of_dtype, likely_clocks
from pgmx.data.dataset import Integers
from pgmx.data.frames import as_frame
from pgmx.data.names import list_names
from pgmx.data.rows.sampling_design import cells_of, group_keys, group_numbers, is_name
from pgmx.data.rows.timing import NUMBER, Step, as_times, find_step, in_steps

# The key under which a graph's attributes hold its `Timeline`.
RECORD = "dynamic"
# Times are evenly spaced if no larger share of their distances falls between steps.
_UNEVEN = 0.1
# Unasked, dates or a named index are the time if this share of the rows are a step apart. Mere row
# numbers are if all but this share are.
_SELDOM = 0.25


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
        return {RECORD: {**self._asdict(), "step": self.step and tuple(self.step)}}

    def completed(self, frame: pd.DataFrame, groups: Any, time: Any) -> tuple[Any, Any]:
        """`groups` and `time`, or for each that is None the table's own, if the frame has it."""
        names = {*frame.columns, *frame.index.names}
        if groups is None and names.issuperset(self.groups):
            groups = list(self.groups) or None
        return groups, self.time if time is None and self.time in names else time

    @classmethod
    def of(cls, graph: Any) -> "Timeline | None":
        """From its attributes, or else from nodes that are all (name, lag) pairs."""
        if plain := graph.graph.get(RECORD):
            return cls(**{**plain, "step": plain["step"] and Step(*plain["step"])})
        hidden = getattr(graph, "latents", ())
        lags = [node[1] if is_lagged(node) else 1 for node in graph if node not in hidden]
        return cls(-int(min(lags))) if lags and min(lags) < 0 and max(lags) == 0 else None


def is_lagged(node: Hashable) -> bool:
    return isinstance(node, tuple) and len(node) == 2 and isinstance(node[1], Integral)


def arguments_for(
    graph: Any, data: Any, lags: int | None, groups: Any, time: Any
) -> dict[str, Any]:
    """Those of `read_table`, with what a dynamic graph knows of the ones that were not given."""
    known, frame = Timeline.of(graph), as_frame(data)
    if known and not all(node in frame.columns for node in graph):
        lags = known.lags if lags is None else lags
        groups, time = known.completed(frame, groups, time)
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
    if time is None and frame.index.nlevels > 1:
        groups, time = _of_levels(frame.index, groups)
    given = group_keys(groups, frame)
    keys = [cells_of(frame, key, "groups").iloc[rows] for key in given]
    numbers = group_numbers(frame, groups, rows)
    numbers = np.zeros(len(frame.index[rows]), np.int64) if numbers is None else numbers
    if time is None:
        time, cells = _default_time(frame.iloc[rows], numbers, given)
    else:
        cells = cells_of(frame, time, "time").iloc[rows]
    if cells is None:
        cells = times = pd.Series(numbers).groupby(numbers).cumcount()
        steps, step = times.to_numpy(np.int64), None
    else:
        times, step = as_times(cells), known.step if known else None
        # An index of row numbers may since have been reset, or replaced by dates.
        if step is None or (time is None and (step.unit == NUMBER or times.dtype.kind != "M")):
            step = find_step(times, numbers)
        steps, uneven = in_steps(times, numbers, step)
        _check_times(cells, steps, uneven, numbers, keys)
    arrays = [
        role for role, own in (("groups", given), ("time", [time])) if not all(map(_is_label, own))
    ]
    names = () if "groups" in arrays else tuple(given)
    timeline = Timeline(int(lags), None if "time" in arrays else time, names, step, tuple(arrays))
    return Placed(timeline, keys, numbers, times, steps, cells.dtype)


def _of_levels(index: pd.Index, groups: Any) -> tuple[Any, Any]:
    """The groups and the time of a MultiIndex. The time is its level of dates, or else its last."""
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    last = max(range(len(levels)), key=lambda k: (bool(clock_of_dtype(levels[k].dtype)), k))
    if groups is None:
        others = index.droplevel(last)
        groups = others.to_flat_index() if None in others.names else list(others.names)
    return groups, levels[last] if index.names[last] is None else index.names[last]


def _is_label(argument: Any) -> bool:
    return bool(pd.api.types.is_hashable(argument)) and not isinstance(argument, range)


def _default_time(
    frame: pd.DataFrame, groups: Integers, keys: list[Any]
) -> tuple[Hashable, pd.Series | None]:
    index = frame.index.to_series()
    if index.dtype.kind == "m" or _holds_dates(Column.of(None, index)):
        return None, index
    named = [key for key in keys if is_name(key, frame)]
    dated = [c.name for c in raw_columns(frame) if c.name not in named and _holds_dates(c)]
    if len(dated) == 1 and _is_regular(frame[dated[0]], groups, _SELDOM):
        return dated[0], frame[dated[0]]
    # Row numbers that rise show where rows were dropped. Shuffled ones may be left from sorting.
    is_time = index.name is not None or (frame.index.is_monotonic_increasing and not keys)
    is_time = is_time and index.dtype.kind in "iuf" and (bool(keys) or index.is_unique)
    share = 1 - _SELDOM if index.name is None else _SELDOM
    return None, index if is_time and _is_regular(index, groups, share) else None


def _holds_dates(column: Column) -> bool:
    if column.holds_numbers and not column.clock:
        return are_serial_dates(column.name, column.values)
    clocks = [column.clock] if column.clock else likely_clocks(column.sample())
    return any(clock.kind == DATE for clock in clocks)


def _is_regular(cells: pd.Series, groups: Integers, share: float) -> bool:
    """Whether this share of the distinct times come one step after another."""
    with suppress(ValueError):
        times = as_times(cells)
        steps, uneven = in_steps(times, groups, find_step(times, groups))
        distances = np.diff(np.unique(groups * (steps.max() + 2) + steps))
        n_pairs = len(distances) - groups.max()
        return uneven <= _UNEVEN and np.count_nonzero(distances == 1) >= share * n_pairs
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
