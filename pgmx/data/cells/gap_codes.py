"""Numbers that stand for a missing cell, such as -999 and 9999, and dates such as 1900-01-01."""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from pgmx.data.cells.times import DAY, Clock

_CODE = re.compile(
    r"""(?P<alone>  # These count as a code even if the column has no other.
        -?(9{2,}(\.9+)? | 9{2,}[78] | 7{3,} | 8{3,}) | -[19] | -9\.9+
        | -?(3\.40\d*e\+38 | 9\.9[67]\d*e\+36)  # the greatest 32-bit float; netCDF's fill value
    ) | -?(9+[5-8] | 77 | 88) | -[2-8]  # Codes of surveys, which count only with one of those.""",
    re.VERBOSE,
)
# The limits of 16-bit and 32-bit integers.
_LIMITS = {-(2**15), 1 - 2**15, 2**15 - 1, 2**16 - 1, -(2**31), 1 - 2**31, 2**31 - 1, 2**32 - 1}
# The zeros and the limits of spreadsheets, databases and clocks, in seconds since 1970.
_PLACEHOLDERS = np.array(
    ["0001-01-01", "1601-01-01", "1753-01-01", "1800-01-01", "1899-12-30", "1899-12-31",
     "1900-01-01", "1901-01-01", "1904-01-01", "1970-01-01", "2099-01-01", "2099-12-31",
     "2199-12-31", "2999-12-31", "9999-01-01", "9999-09-09", "9999-12-31"], "M8[s]"
).astype(float)  # fmt: skip
# A placeholder date is so many times further from the real dates than any two of those are from
# each other. A smaller factor would erase the first of a series of censuses, in 1900.
_PLACEHOLDER_DISTANCE = 3


def is_code(value: float, alone: bool = False) -> bool:
    """Whether programs or surveys write this for a missing cell; with `alone`, as the only code."""
    # As a 32-bit float, 999.9 is right to seven digits.
    found = _CODE.fullmatch(f"{float(value):.{15 if float(value).is_integer() else 7}g}")
    return float(value) in _LIMITS or bool(found and (found["alone"] or not alone))


def as_text(codes: Sequence[float], clock: Clock | None = None) -> list[str]:
    """For a message. Times are given as their distinct dates."""
    return clock.days(codes) if clock else [f"{code:.15g}" for code in codes]


def is_outlying(value: float, least: float, greatest: float, has_many_values: bool = True) -> bool:
    """Whether it is further from a range than that is wide, or negative where many are not."""
    distance = max(least - float(value), float(value) - greatest)
    if has_many_values and value < 0 <= least:
        return distance > 1
    return distance > greatest - least and value != -1


def outlying_codes(values: np.ndarray, has_many_values: bool) -> tuple[list[float], list[float]]:
    """The codes below, and those above, the rest of these sorted distinct values."""
    low = list(takewhile(lambda value: value < 0 and is_code(value), values))
    high = list(takewhile(lambda value: value > 0 and is_code(value), values[::-1]))
    rest = values[len(low) : len(values) - len(high)]
    if len(rest) < 2 or not (low or high):
        return [], []
    are_prices = 2 * sum(f"{value:.15g}".endswith("9") for value in rest) > len(rest)
    if are_prices:
        return [], []
    least, greatest = float(rest[0]), float(rest[-1])
    while low and not is_outlying(low[-1], least, greatest, has_many_values):
        least = float(low.pop())
    while high and not is_outlying(high[-1], least, greatest, has_many_values):
        greatest = float(high.pop())
    return _if_confirmed(low), _if_confirmed(high)


def _if_confirmed(codes: list[float]) -> list[float]:
    """All of them if one is a code on its own, and otherwise none."""
    is_confirmed = any(is_code(code, alone=True) for code in codes)
    return [float(code) for code in codes] if is_confirmed else []


def are_placeholders(seconds: np.ndarray) -> np.ndarray:
    """Which times lie on a date that programs write for a missing one, in whatever time zone."""
    after = np.searchsorted(_PLACEHOLDERS, seconds - DAY, "right").clip(max=len(_PLACEHOLDERS) - 1)
    return np.abs(_PLACEHOLDERS[after] - seconds) < DAY


def outlying_placeholders(
    seconds: np.ndarray, least: float, greatest: float, step: float
) -> list[float]:
    """The placeholders that are over a year, and more than a `step`, outside the real dates."""
    distances = np.maximum(least - seconds, seconds - greatest)
    return seconds[are_placeholders(seconds) & (distances > max(366 * DAY, step))].tolist()


def placeholder_dates(seconds: np.ndarray) -> list[float]:
    """The placeholders among sorted distinct dates. Birthdays may include 1970-01-01."""
    real = seconds[~are_placeholders(seconds)]
    if len(real) in (0, 1, len(seconds)):
        return []
    step = _PLACEHOLDER_DISTANCE * np.diff(real).max()
    return outlying_placeholders(seconds, real[0], real[-1], step)
