"""The rows that a forecast starts from, read as its table was."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pgmx.data.cells.columns import MISSING
from pgmx.data.dataset import Floats
from pgmx.data.fields import Field
from pgmx.data.frames import as_frame
from pgmx.data.names import list_names
from pgmx.data.queries.evidence import read_states
from pgmx.data.rows.lags import Timeline, place_rows
from pgmx.data.rows.timing import later_times

# How far a forecast looks back for steps without gaps. Each further one costs as much as one ahead.
_MOST_STEPS_BACK = 30


class History:
    def __init__(self, data: Any, timeline: Timeline, groups: Any = None, time: Any = None):
        self._frame = frame = as_frame(data)
        for role, given in ("groups", groups), ("time", time):
            if given is None and role in timeline.had_arrays:
                raise ValueError(f"The table's {role} were given as values, so pass {role}= again.")
        groups, time = timeline.completed(frame, groups, time)
        if time is None and timeline.time is not None:
            raise ValueError(f"The rows lack their time, {timeline.time!r}.")
        self._n_lags = timeline.lags
        self._placed = placed = place_rows(frame, timeline.lags, groups, time, timeline)
        self._last = pd.Series(placed.steps).groupby(placed.groups).idxmax().to_numpy()
        self.n_groups = len(self._last)

    def last_steps(
        self, fields: Mapping[int, Field], depths: Mapping[int, int]
    ) -> dict[int, Floats]:
        """(groups, steps) of each variable, from the last steps that fix what follows them."""
        if absent := [f.name for v, f in fields.items() if depths[v] and f.name not in self._frame]:
            raise ValueError(f"history lacks the columns {list_names(absent)}.")
        placed, length = self._placed, self._n_lags + _MOST_STEPS_BACK
        back = placed.steps[self._last][placed.groups] - placed.steps
        rows = np.flatnonzero(back < length)
        cells = {v: np.full((self.n_groups, length), np.nan) for v in fields}
        for v, field in fields.items():
            if field.name in self._frame:
                read = cells_in(self._frame[field.name].iloc[rows], field)
                cells[v][placed.groups[rows], length - 1 - back[rows]] = read
        for end in range(length, max(length - back.max() - 1, self._n_lags) - 1, -1):
            if not any(np.isnan(own[:, end - depths[v] : end]).any() for v, own in cells.items()):
                break
        return {v: own[:, end - self._n_lags :] for v, own in cells.items()}

    def future(self, n_steps: int) -> pd.Index:
        """The next times of each group, written as its own are."""
        placed, index = self._placed, self._frame.index
        if placed.timeline.step is None:
            ahead = (placed.steps[self._last, None] + np.arange(1, n_steps + 1)).ravel()
            times = pd.Index(ahead)
        else:
            times = later_times(placed.times.iloc[self._last], n_steps, placed.timeline.step)
            if isinstance(placed.dtype, pd.PeriodDtype):
                times = times.to_period(placed.dtype.freq)
            elif times.dtype.kind == "f" and placed.dtype.kind in "iu":
                times = times.astype(np.int64)
        name = index.name if placed.timeline.time is None else placed.timeline.time
        times = times.rename(name if placed.timeline.step else "step")
        keys = [key.iloc[self._last].repeat(n_steps) for key in placed.keys]
        return pd.MultiIndex.from_arrays([*keys, times]) if keys else times


def cells_in(cells: pd.Series, field: Field) -> Floats:
    """Numbers or state numbers, with NaN for a gap."""
    if not field.states:
        return field.numbers(cells)
    codes = read_states(field, cells, cells.index)
    return np.where(codes == MISSING, np.nan, codes)
