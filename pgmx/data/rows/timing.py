"""A user's times as whole steps, so that neighbours differ by one and a missing step shows."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from pgmx.data.cells.columns import Column, Kind, is_categorical
from pgmx.data.cells.times import DATE, DATE_NAME, DAY, SERIAL_ORIGIN, may_be_serial_dates
from pgmx.data.dataset import Floats, Integers
from pgmx.data.names import list_names
from pgmx.data.reading.kinds import read_columns

NUMBER, SECOND, WEEKDAY, MONTH = "number", "second", "weekday", "month"
# Whole numbers in this range may be dates, written without dashes.
_DATES = 1800_01_01, 2200_12_31
# To take daily rows for business days. Fewer dates may miss the weekends by chance.
_FEWEST_WEEKDAYS = 10


class Step(NamedTuple):
    """The usual distance between two rows. Months and weekdays are not equally many seconds."""

    unit: str = NUMBER
    size: float = 1.0


def as_times(cells: pd.Series) -> pd.Series:
    """Dates or floats, from any way of writing them. A period is its start."""
    if is_categorical(cells.dtype):
        is_ranked = cells.dtype.ordered and cells.dtype.categories.dtype.kind == "O"
        cells = cells.cat.codes.where(cells.notna()) if is_ranked else cells.astype(object)
    cells = cells.infer_objects()
    if cells.dtype.kind == "O" and cells.astype(str).str.fullmatch(r"\d{4}-?Q[1-4]").all():
        cells = pd.Series(pd.PeriodIndex(cells, freq="Q"), cells.index)
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.start_time
    is_read = isinstance(cells.dtype, pd.DatetimeTZDtype | np.dtypes.DateTime64DType)
    times = cells if is_read else _parsed(cells)
    if times.isna().any():
        raise ValueError(f"time is missing in rows {list_names(times.index[times.isna()], 5)}.")
    return times


def _parsed(cells: pd.Series) -> pd.Series:
    try:
        [column] = read_columns([Column.of("time", cells)], {"time": Kind.CONTINUOUS})
    except (TypeError, ValueError) as error:
        raise ValueError(f"time must hold dates or numbers. {error}") from error
    numbers = pd.Series(column.floats(), cells.index)
    if column.clock and column.clock.kind == DATE:
        return pd.to_datetime((numbers * 1e6).round(), unit="us")
    # By the name alone, since the few rows that a forecast starts from show no calendar.
    if DATE_NAME.search(str(cells.name)) and may_be_serial_dates(column.values):
        return pd.to_datetime(numbers, unit="D", origin=SERIAL_ORIGIN).dt.round("ms")
    if numbers.between(*_DATES).all() and not (numbers % 1).any():
        with suppress(ValueError):
            return pd.to_datetime(numbers.astype(np.int64).astype(str), format="%Y%m%d")
    return numbers


def find_step(times: pd.Series, groups: Integers | None) -> Step:
    """The commonest distance between a group's successive times."""
    unit = SECOND if times.dtype.kind == "M" else NUMBER
    distances = _distances(_positions(times, unit), groups)[1]
    if not len(distances := distances[distances > 0]):
        return Step(unit)
    if unit == SECOND and distances.min() > 27 * DAY and np.median(distances) > 29 * DAY:
        months = _distances(_positions(times, MONTH), groups)[1]
        is_weeks = not (distances % (7 * DAY)).any() and not np.ptp(distances)
        if np.count_nonzero(months) == len(distances) and not is_weeks:
            return Step(MONTH, _commonest(months[months > 0]))
    size = _commonest(distances)
    is_daily = unit == SECOND and size == DAY and times.nunique() >= _FEWEST_WEEKDAYS
    return Step(WEEKDAY) if is_daily and times.dt.day_of_week.max() < 5 else Step(unit, size)


def _commonest(distances: Floats) -> float:
    """The mode, or the median where the times jitter and no distance is common."""
    values, counts = np.unique(distances, return_counts=True)
    typical = values[counts.argmax()] if 4 * counts.max() > len(distances) else np.median(distances)
    return float(f"{typical:.12g}")


def in_steps(times: pd.Series, groups: Integers | None, step: Step) -> tuple[Integers, float]:
    """Each row's step from 0, and the share of the distances that are no whole steps."""
    positions = _positions(times, step.unit) / step.size
    positions -= positions.min()
    order, distances = _distances(positions, groups)
    # Distances are rounded and not positions, so that a clock that drifts skips no step.
    whole = np.where(distances > 0, np.maximum(distances.round(), 1), 0)
    starts = np.flatnonzero(np.append(True, np.isnan(distances)))
    steps = np.append(0, whole.cumsum())
    offsets = positions[order[starts]].round() - steps[starts]
    steps += offsets.repeat(np.diff(starts, append=len(steps)))
    n_uneven = np.count_nonzero(np.abs(distances - whole) > 0.25)
    share_uneven = int(n_uneven) / max(int(np.count_nonzero(whole)), 1)
    return steps[order.argsort()].astype(np.int64), share_uneven


def _distances(positions: Floats, groups: Integers | None) -> tuple[Integers, Floats]:
    """The rows by group and time, and the distance to each from the last: NaN across groups."""
    groups = np.zeros(len(positions), np.int64) if groups is None else groups
    order = np.lexsort((positions, groups))
    return order, np.where(np.diff(groups[order]) == 0, np.diff(positions[order]), np.nan)


def _positions(times: pd.Series, unit: str) -> Floats:
    if (times.dtype.kind == "M") == (unit == NUMBER):
        raise ValueError(f"time must hold {'numbers' if unit == NUMBER else 'dates'}, as it did.")
    if unit == NUMBER:
        return np.array(times, float)
    if unit == SECOND:
        return np.array((times - times.min()).dt.total_seconds(), float)
    local = times.dt.tz_localize(None).to_numpy()
    if unit == MONTH:
        return np.asarray(local.astype("M8[M]").astype(np.int64), float)
    return np.asarray(np.busday_count("1970-01-01", local.astype("M8[D]")), float)


def later_times(times: pd.Series, n_steps: int, step: Step) -> pd.Index:
    """The `n_steps` times after the first of `times`, then those after the second, and so on."""
    ahead = np.tile(np.arange(1, n_steps + 1), len(times))
    last = pd.Index(times).repeat(n_steps)
    if step.unit == NUMBER:
        return last + ahead * step.size
    if step.unit == SECOND and step.size % DAY:
        return last + pd.to_timedelta(ahead * step.size, "s")
    if step.unit == WEEKDAY:
        offset = pd.offsets.BusinessDay()
    elif step.unit == MONTH and last.is_month_end.all():
        offset = pd.offsets.MonthEnd(int(step.size))
    elif step.unit == MONTH:
        offset = pd.DateOffset(months=int(step.size))
    else:
        offset = pd.DateOffset(days=int(step.size // DAY))  # by the wall clock
    by_step = [pd.Index(times) + offset * k for k in range(1, n_steps + 1)]
    return by_step[0].append(by_step[1:])[np.arange(len(last)).reshape(n_steps, -1).T.ravel()]
