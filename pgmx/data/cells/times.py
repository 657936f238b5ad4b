"""Dates, times of day and durations as seconds, and back in the form that they came in."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgmx._stored import stored_as
from pgmx.data.cells.text import trimmed

DATE, TIME, DURATION = "date", "time of day", "duration"
DAY = 86_400.0
_RESOLUTIONS = DAY, 3_600.0, 60.0, 1.0, 1e-3, 1e-6

_TIME = re.compile(
    r"(?P<hour>\d{1,2}):[0-5]\d(?P<second>:[0-5]\d(?P<fraction>\.\d+)?)?(?P<half> ?[AP]M)?", re.I
)
_AT_TIME = rf"((?P<joint>T|,? ){_TIME.pattern}(?P<offset> ?(Z|UTC|[-+]\d\d(:?\d\d)?))?)?"
_ISO_DATE = re.compile(rf"(?P<day>\d{{4}}-(0[1-9]|1[0-2])(-\d\d)?){_AT_TIME}")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_LOCAL_DATE = re.compile(
    rf"""(?P<day>\d{{4}}([-/.])\d\d?\2\d\d? | \d\d?([-/.])\d\d?\3\d{{4}}
    | \d\d?/\d\d?/\d\d | \d\d([-.])\d\d\4\d\d
    | \d\d?[-\ ]{_MONTH}[-\ ]\d\d(\d\d)? | {_MONTH}\ (\d\d?,?\ )?\d{{4}})"""
    + _AT_TIME.replace(" ", r"\ "),
    re.VERBOSE | re.IGNORECASE,
)
_DURATION = re.compile(
    r"-?\d+ days?(,? \+?\d+:\d\d:[\d.]+)|-?P(?=\d+[DW]|T\d)(\d+[DW])?(T([\d.]+[HMS])+)?"
)

# A spreadsheet's serial dates count days from this one.
SERIAL_ORIGIN = np.datetime64("1899-12-30")
# Those of 1950 to 2064. A wider range would take more ids and amounts for dates.
_SERIAL_RANGE = 18_264, 60_000
DATE_NAME = re.compile(
    r"(?<![A-Z])(DATES?|DATUM|FECHA|DOB)(?![A-Z])|(Dates?|Datum|Fecha)(?![a-z])"
    r"|(?<![A-Za-z])(dates?|datum|fecha|dob)(?![a-z])|(?i:^(day|week|month|period)$)"
)
# So many other numbers avoid two days of the week by chance in one column of 30,000.
_FEWEST_FOR_CALENDAR = 40


@stored_as("clock")
class Clock(NamedTuple):
    """How a column writes its times. A date's number is its seconds since 1970, in UTC."""

    kind: str
    form: str = "pandas"
    """A strftime format; "pandas" for its dtypes; "python" for objects; "day" for `datetime.date`;
    or, for a duration in text, "text", "iso" or "hours".
    """
    zone: str | None = None
    step: float = 1e-6
    """The resolution, in seconds."""

    @property
    def is_valid(self) -> bool:
        """Whether a clock that was read from a file can be used."""
        is_known = self.kind in (DATE, TIME, DURATION) and self.step in _RESOLUTIONS
        return is_known and isinstance(self.form, str) and self.zone == _known_zone(self.zone)

    def parse(self, values: Any) -> np.ndarray:
        """Seconds, with NaN for a value that is not of this kind."""
        column = pd.Series(values, dtype=None if hasattr(values, "dtype") else object)
        if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
            if (column.dtype.kind == "m") != (self.kind != DATE):
                return np.full(len(column), np.nan)
            return self._seconds(column)
        cells = [trimmed(v) if isinstance(v, str) else v for v in column.tolist()]
        if self.kind != DATE:
            return self._seconds(pd.Series([_as_timedelta(cell) for cell in cells], dtype="m8[ns]"))
        seconds = np.full(len(cells), np.nan)
        # pandas parses one format quickly, but not a mixture. Text with every digit made a 1
        # shows its format.
        rows_by_format, to_ones = defaultdict(list), str.maketrans("0123456789", "1" * 10)
        for row, cell in enumerate(cells):
            kind = type(cell), getattr(cell, "tzinfo", None) is None
            rows_by_format[cell.translate(to_ones) if isinstance(cell, str) else kind].append(row)
        for key, rows in rows_by_format.items():
            clocks = clocks_of(key if isinstance(key, str) else cells[rows[0]])
            seconds[rows] = self._parse_one_format([cells[row] for row in rows], clocks)
        return seconds

    def _parse_one_format(self, dates: list[Any], clocks: list["Clock"]) -> Any:
        if len(clocks) > 1:  # the order of day and month must be the column's own
            clocks = [clock for clock in clocks if clock.form[:2] == self.form[:2]]
        if not clocks or clocks[0].kind != DATE:
            return np.nan
        own, form, zone = pd.Series(dates, dtype=object), clocks[0].form, clocks[0].zone
        if "%z" in form:  # an offset must have minutes
            own = own.str.replace(r"([-+]\d\d)$", r"\1:00", regex=True)
        if not isinstance(dates[0], pd.Period):
            own = pd.to_datetime(
                own, "coerce", format=form if "%" in form else None, utc=bool(zone)
            )
        return self._seconds(own.infer_objects())

    def write(self, seconds: np.ndarray) -> pd.Series:
        if self.kind == DATE:
            return self._dates(seconds)
        seconds = (seconds / self.step).round() * self.step
        if self.kind == TIME:
            return self._dates(seconds.clip(0, DAY - self.step))
        spans = pd.Series((seconds * 1e6).round().astype("m8[us]"))
        writers: dict[str, Any] = {
            "python": pd.Timedelta.to_pytimedelta,
            "text": str,
            "iso": pd.Timedelta.isoformat,
            "hours": _as_hours,
        }
        if self.form not in writers:
            return spans
        return pd.Series([writers[self.form](span) for span in spans], dtype=object)

    def has_ambiguous_century(self, seconds: np.ndarray) -> bool:
        """Whether two-digit years straddle 1969, since 68 is read as 2068 and 69 as 1969.

        They do if the dates leave a wider hole within that century than around its ends.
        """
        if "%y" not in self.form or len(seconds) < 2:
            return False
        return bool(np.diff(np.sort(seconds)).max() > 36_525 * DAY - np.ptp(seconds))

    def days(self, seconds: Sequence[float]) -> list[str]:
        """The distinct dates of these times, for a message."""
        moments = self._moments(np.array(seconds)).dt.tz_localize(None)
        return np.unique(moments.to_numpy().astype("M8[D]")).astype(str).tolist()

    def with_step(self, seconds: np.ndarray) -> "Clock":
        """The same, at the coarsest resolution that holds all these times."""
        seconds = seconds[~np.isnan(seconds)]
        if self.zone:
            seconds = Clock(DATE)._seconds(self._moments(seconds).dt.tz_localize(None))
        micros = (seconds * 1e6).round()
        exact = (step for step in _RESOLUTIONS if not (micros % (step * 1e6)).any())
        return self._replace(step=next(exact, _RESOLUTIONS[-1]))

    def _seconds(self, column: pd.Series) -> np.ndarray:
        if isinstance(column.dtype, pd.PeriodDtype):  # by its middle, so that rounding is even
            start, end = (self._seconds((column + n).dt.start_time) for n in (0, 1))
            return (start + end) / 2
        if column.dtype.kind == "m":
            return column.astype("m8[ns]").dt.total_seconds().to_numpy(float)
        moments = pd.Series(pd.DatetimeIndex(pd.to_datetime(column)))
        if moments.dt.tz is None:
            moments = _localized(moments, self.zone or "UTC")
        return (moments - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds().to_numpy(float)

    def _moments(self, seconds: np.ndarray) -> pd.Series:
        moments = pd.Series((seconds * 1e6).round().astype("M8[us]"))
        return moments.dt.tz_localize("UTC").dt.tz_convert(self.zone) if self.zone else moments

    def _dates(self, seconds: np.ndarray) -> pd.Series:
        if self.form in ("%Y-%m", "%b %Y", "%B %Y"):  # these cut off the day, so round first
            seconds = seconds + 15 * DAY
        moments = self._moments(seconds)
        local = moments.dt.tz_localize(None)
        rounded = local.dt.round(pd.Timedelta(microseconds=round(self.step * 1e6)))
        if self.zone and self.step == DAY:  # midnight, also where the clocks change
            moments = _localized(rounded, self.zone)
        else:
            moments = moments + (rounded - local)
        if "%" in self.form:
            texts = moments.dt.strftime(self.form).astype(object)
            return texts.str.replace(r"(:[\d.]+[-+]\d\d)(\d\d)$", r"\1:\2", regex=True)
        if self.form == "pandas":
            return moments
        if self.kind == TIME or self.form == "day":
            return moments.dt.time if self.kind == TIME else moments.dt.date
        return pd.Series([moment.to_pydatetime() for moment in moments], dtype=object)


def clock_of_dtype(dtype: Any) -> Clock | None:
    if dtype.kind == "m":
        return Clock(DURATION)
    if dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype):
        zone = getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None)
        return Clock(DATE, zone=_zone_name(zone))
    return None


def clocks_of(value: Hashable) -> list[Clock]:
    """The ways to read one value as a time. There are two for "01/02/2024"."""
    if isinstance(value, datetime | np.datetime64 | pd.Period):
        return [Clock(DATE, "python", _zone_name(getattr(value, "tzinfo", None)))]
    if isinstance(value, date):
        return [Clock(DATE, "day")]
    if isinstance(value, time):
        return [Clock(TIME, "python")]
    if isinstance(value, timedelta | np.timedelta64):
        return [Clock(DURATION, "python")]
    if not isinstance(value, str):
        return []
    text = trimmed(value)
    if found := _ISO_DATE.fullmatch(text) or _LOCAL_DATE.fullmatch(text):
        offset = found["offset"] and pd.Timestamp("2000-01-01 00:00" + found["offset"]).tzinfo
        return [Clock(DATE, form, _zone_name(offset)) for form in _text_formats(found)]
    if found := _TIME.fullmatch(text):
        is_long = int(found["hour"]) > 23
        return [Clock(DURATION, "hours") if is_long else Clock(TIME, _time_format(found))]
    return [Clock(DURATION, "iso" if "P" in text else "text")] if _DURATION.fullmatch(text) else []


def likely_clocks(values: Sequence[Hashable]) -> list[Clock]:
    """The ways to read a column, from its most detailed time. Empty unless most are times."""
    found = [(clocks, value) for value in values if (clocks := clocks_of(value))]
    if 2 * len(found) <= len(values):
        return []

    def detail(item: tuple[list[Clock], Hashable]) -> tuple[Any, ...]:
        clocks, value = item
        return clocks[0].kind == DURATION, len(clocks), len(str(value)), str(value)

    clocks = max(found, key=detail)[0]
    if len({own[0].zone for own, _ in found} - {None}) > 1:  # offsets that change with the season
        return [clock._replace(zone="UTC") for clock in clocks]
    return clocks


def may_be_serial_dates(values: np.ndarray) -> bool:
    """Whether these sorted distinct values lie where a spreadsheet's serial dates do."""
    least, greatest = _SERIAL_RANGE
    is_numeric = values.dtype.kind in "iuf" and len(values) > 0
    return bool(is_numeric and least <= values[0] and values[-1] <= greatest)


def are_serial_dates(name: Hashable, values: np.ndarray) -> bool:
    """Whether the column's name says so, or its values are weekly, monthly or on business days."""
    if not may_be_serial_dates(values):
        return False
    if DATE_NAME.search(str(name)):
        return True
    if len(values) < _FEWEST_FOR_CALENDAR or (values % 1).any():
        return False
    dates = pd.DatetimeIndex(SERIAL_ORIGIN + values.astype(np.int64))
    is_monthly = dates.day.nunique() == 1 or dates.is_month_end.all()
    return bool(is_monthly or dates.day_of_week.nunique() <= 5)


def _text_formats(found: re.Match[str]) -> list[str]:
    """The strftime formats of a date, day first and month first where it might be either."""
    day = found["day"]
    parts, template = re.findall(r"\w+", day), re.sub(r"\w+", "{}", day)
    year = "%Y" if len(parts[-1]) == 4 else "%y"
    if not day[0].isdigit():
        orders = [("%b" if len(parts[0]) == 3 else "%B", "%d" if len(parts) > 2 else year, year)]
    elif len(parts[0]) == 4:
        orders = [("%Y", "%m", "%d")]
    elif not parts[1].isdigit():
        orders = [("%d", "%b" if len(parts[1]) == 3 else "%B", year)]
    else:
        orders = [("%d", "%m", year), ("%m", "%d", year)][: 1 if "." in day else 2]
    at = found["joint"] + _time_format(found) if found["joint"] else ""
    offset = found["offset"] or ""
    at += re.sub(r"[-+].*", "%z", offset)
    return [template.format(*order) + at for order in orders]


def _time_format(found: re.Match[str]) -> str:
    rest = ":%M" + ":%S" * bool(found["second"]) + ".%f" * bool(found["fraction"])
    return f"%I{rest}{found['half'][:-2]}%p" if found["half"] else f"%H{rest}"


def _as_timedelta(cell: Any) -> Any:
    """A duration, or the time since midnight."""
    if isinstance(cell, timedelta | np.timedelta64):
        return pd.Timedelta(cell)
    text = cell.replace(tzinfo=None).isoformat() if isinstance(cell, time) else cell
    with suppress(ValueError):
        if isinstance(text, str) and (found := _TIME.fullmatch(text)):
            if found["half"]:
                return pd.to_datetime(text, format=_time_format(found)) - pd.Timestamp("1900")
            return pd.Timedelta(text if found["second"] else f"{text}:00")
        if isinstance(text, str) and _DURATION.fullmatch(text):
            return pd.Timedelta(text)
    return pd.NaT


def _as_hours(span: pd.Timedelta) -> str:
    minutes, seconds = divmod(max(0, round(span.total_seconds())), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"


def _localized(moments: pd.Series, zone: str) -> pd.Series:
    is_summer = np.ones(len(moments), bool)
    return moments.dt.tz_localize(zone, ambiguous=is_summer, nonexistent="shift_forward")


def _zone_name(zone: Any) -> str | None:
    """A zone without a name that pandas knows becomes its offset."""
    if not zone:
        return None
    offset = datetime(2000, 1, 1, tzinfo=zone).utcoffset() if isinstance(zone, tzinfo) else None
    return _known_zone(zone) or str(timezone(offset or timedelta()))


def _known_zone(zone: Any) -> str | None:
    with suppress(KeyError, ValueError, TypeError, OSError):
        return str(pd.DatetimeTZDtype(tz=str(zone)).tz) if zone else None
    return None
