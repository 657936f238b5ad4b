"""Series that wander or grow, and the scales on which their changes are steady."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pgmx.algorithms.least_squares import less_means
from pgmx.data.dataset import Dataset

# The 5% point of Dickey and Fuller's (1979) t-statistic of a level.
_RETURNS = 2.86
# A series has a trend if time explains this share of it. One walk in five passes for that.
_TREND_SHARE = 0.7


class Wandering(NamedTuple):
    is_log: bool
    has_trend: bool


def wandering_series(table: Dataset) -> dict[Hashable, Wandering]:
    """By the names of the table's series. Without lags it has none."""
    names: Any = table.names
    pasts = [v for v in table.numbers if table.lags[v] == -1 and (names[v][0], 0) in table.index]
    found = {names[v][0]: _wandering(table, table.index[names[v][0], 0], v) for v in pasts}
    return {name: own for name, own in found.items() if own}


def _wandering(table: Dataset, present: int, past: int) -> Wandering | None:
    rows = table.counted(present, [past])
    now, before = table.numbers[present][rows], table.numbers[past][rows]
    if len(now) < 5 or not np.ptp(before) or table.times is None:
        return None
    is_log = False
    if min(now.min(), before.min()) > 0:
        # By likelihood. The sizes of changes, and not their squares, so that no outlier decides.
        both = now - before, np.log(now / before)
        plain, shares = (np.abs(x - np.median(x)).mean() + 1e-300 for x in both)
        if is_log := bool(len(now) * (np.log(plain / shares) - np.log(now).mean()) > 1):
            now, before = np.log(now), np.log(before)
    changes = now - before
    if not np.ptp(changes):
        return Wandering(is_log, True)
    groups = np.zeros(len(now), int) if table.groups is None else table.groups[rows]
    level, time = less_means(np.array([now, table.times[rows]]), groups)
    has_trend = bool((level @ time) ** 2 > _TREND_SHARE * (level @ level) * (time @ time))
    correlation = np.corrcoef(changes, before)[0, 1]
    returns = -correlation * np.sqrt(len(now) - 2) > _RETURNS * np.sqrt(1 - correlation**2)
    return Wandering(is_log, has_trend) if has_trend or not returns else None


def on_steady_scales(table: Dataset) -> Dataset:
    """With logs in place of the series that grow by shares."""
    logged = {name for name, own in wandering_series(table).items() if own.is_log}
    names: Any = table.names
    lagged = [v for v in table.numbers if logged and names[v][0] in logged]
    logs = {v: np.log(table.numbers[v]) for v in lagged if np.nanmin(table.numbers[v]) > 0}
    return replace(table, numbers={**table.numbers, **logs}) if logs else table
