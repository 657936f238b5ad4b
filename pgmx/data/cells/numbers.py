"""Numbers as people write them: "$1,200.50", "12 %", "70,5 kg", "(300)".

A pattern takes off the sign, the unit and the thousands marks, and pandas parses what is left. A
column has one unit and one decimal mark, so all its cells help to read each.
"""

import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from pgmx._stored import stored_as
from pgmx.data.cells.text import may_be_numeric, trimmed

_CURRENCY = re.compile(
    r"[A-Z]{0,2}[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|SEK|NOK|DKK|PLN|(?:kr|Rs|Rp)\.?",
    re.IGNORECASE,
)
# One word, as in "kg" and "mg/dL", so that "12 High Street" has none.
_UNIT = r"(?:(?:sq|cu|fl)\.?\ )?[^\W\d_]+[23]?\.?"
_CELL = re.compile(
    rf"""'?(?P<before>[-+(]?)\ ?(?P<currency>{_CURRENCY.pattern})?\ ?(?P<inside>[-(]?)
    (?P<digits>[.,]?[0-9](?:[0-9.,']|\ (?=[0-9]))*)(?P<exponent>[eE][-+]?[0-9]+)?(?P<close>\)?)
    \ ?(?P<unit>(?:{_CURRENCY.pattern}|[%‰]|°\ ?[CF]?|{_UNIT})?
    (?:(?:/|\ ?per\ ){_UNIT})?)
    \ ?(?P<after>[-)]?)""",
    re.VERBOSE,
)
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
_LOOKALIKES = str.maketrans("−–’", "--'")
_DIGITS_BY_DECIMAL_MARK = {
    mark: re.compile(
        rf"([0-9]*|[1-9][0-9]{{0,2}}(([{other}' ])([0-9]{{2,3}}\3)*[0-9]{{3}}))([{mark}][0-9]*)?"
    )
    for mark, other in (".,", ",.")
}
# Beside these, a number without its unit may be on another scale: 0.5 among percentages.
_SCALING_UNITS = {"%", "‰", "k", "m", "b", "mn", "bn"}


class NumberParts(NamedTuple):
    """The parts of a number in text."""

    sign: str
    digits: str
    exponent: str
    unit: str
    marks: str  # the decimal marks under which its digits are a number

    def plain(self, mark: str) -> str:
        """As `float` would read it, given the decimal mark."""
        digits = re.sub(f"[^0-9{mark}]", "", self.digits).replace(",", ".")
        return self.sign + digits + self.exponent

    @property
    def is_ambiguous(self) -> bool:
        return len(self.marks) == 2 and ("." in self.digits or "," in self.digits)


def is_number(value: Hashable) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


@lru_cache(1_024)  # several steps look at the same values, and columns share them
def split_number(value: Hashable) -> NumberParts | None:
    """None, unless the value is text that holds one number."""
    if not isinstance(value, str) or not may_be_numeric(value):
        return None
    text = trimmed(value)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_LOOKALIKES)
    if not (cell := _CELL.fullmatch(" ".join(text.split()))):
        return None
    sign = _SIGNS.get("".join(cell.group("before", "inside", "close", "after")))
    marks = "".join(
        mark for mark, valid in _DIGITS_BY_DECIMAL_MARK.items() if valid.fullmatch(cell["digits"])
    )
    if sign is None or not marks:
        return None
    unit = (cell["unit"] or "").casefold().replace(" ", "").removesuffix(".")
    unit = unit.removesuffix("s") if len(unit) > 2 else unit  # "1 year", "2 years"
    unit = (cell["currency"] or "").casefold() + unit
    return NumberParts(sign, cell["digits"], cell["exponent"] or "", unit, marks)


@stored_as("number notation")
class Notation(NamedTuple):
    """How a column writes its numbers."""

    decimal: str = ""  # empty where no cell has shown it
    unit: str = ""

    def parse(self, values: Sequence[Hashable]) -> np.ndarray:
        """The numbers in new cells, or NaN. They may leave out the unit, or be plain numbers."""
        cells = [split_number(value) for value in values]
        decimal = self.decimal or decimal_mark([cell for cell in cells if cell])
        fitting = [cell if cell and self._allows(cell.unit) else None for cell in cells]
        return to_floats(values, fitting, decimal)

    def _allows(self, unit: str) -> bool:
        return unit in ("", self.unit) or (not self.unit and is_currency(unit))


def is_currency(unit: str) -> bool:
    return bool(_CURRENCY.fullmatch(unit))


def to_floats(
    values: Sequence[Hashable], cells: Sequence[NumberParts | None], decimal: str
) -> np.ndarray:
    """NaN for a value that is neither a number, nor a cell that can be read in just one way."""

    def plain(cell: NumberParts | None) -> str | None:
        if cell is None or (cell.is_ambiguous and not decimal):
            return None
        return cell.plain(decimal if decimal and decimal in cell.marks else cell.marks[0])

    given = int, float, Decimal, np.bool_, Real
    floats = np.array([v if isinstance(v, given) else np.nan for v in values], float)
    if any(cells):
        texts = np.array([*map(plain, cells)], object)
        floats = np.where(np.isnan(floats), pd.to_numeric(texts).astype(float), floats)
    return floats


def shown_decimal_mark(cells: Sequence[NumberParts]) -> str:
    """The decimal mark that the cells themselves prove, if any."""
    if votes := Counter(cell.marks for cell in cells if len(cell.marks) == 1):
        return "," if votes[","] > votes["."] else "."
    ambiguous = [cell.digits for cell in cells if cell.is_ambiguous]
    marks = {digits[-4] for digits in ambiguous}
    if len(marks) != 1 or not any(len(cell.digits) == 3 for cell in cells):
        return ""
    # Whoever writes 950 without decimals does not pad 1.2 to 1.200.
    is_padded = any(digits.endswith("0") for digits in ambiguous)
    return "." if marks == {","} else "," if is_padded else ""


def decimal_mark(cells: Sequence[NumberParts], mark_of_table: Callable[[], str] = str) -> str:
    """The decimal mark to read these cells with. Empty if nothing settles it, or needs to."""
    ambiguous = [cell for cell in cells if cell.is_ambiguous]
    if mark := shown_decimal_mark(cells) or (ambiguous and mark_of_table()):
        return mark
    is_english = all(
        cell.unit in ("$", "£") or ("." in cell.digits and not is_currency(cell.unit))
        for cell in ambiguous
    )
    return "." if ambiguous and is_english else ""


def common_unit(values: Sequence[Hashable], cells: Sequence[NumberParts | None]) -> str:
    """The unit of most cells. A currency counts even if few cells show it."""
    units = Counter(cell.unit for cell in cells if cell)
    units[""] += sum(map(is_number, values))
    ranked = sorted(units, key=lambda unit: (-units[unit], unit))
    return ranked[0] or next(filter(is_currency, ranked), "")


def fits_notation(value: Hashable, cell: NumberParts | None, notation: Notation) -> bool:
    """Whether a training cell is a number, written as the rest of its column is."""
    may_be_bare = _CURRENCY.sub("", notation.unit) not in _SCALING_UNITS
    if cell is None:
        return is_number(value) and (may_be_bare or value == 0)
    if notation.decimal not in cell.marks:
        return False
    return cell.unit == notation.unit or (not cell.unit and (may_be_bare or cell.digits == "0"))


def rough_numbers(cells: Sequence[Hashable]) -> np.ndarray:
    """Each cell's number, or NaN, for the checks of layout. An ambiguous 1.200 is read as 1.2."""
    return to_floats(cells, [split_number(cell) for cell in cells], ".")


def as_plain_numbers(values: np.ndarray) -> np.ndarray | None:
    """As `read_csv` parses a column. None if it would not, or the digits are versions or codes."""
    with suppress(TypeError, ValueError):
        numbers = pd.to_numeric(values)
        known = values[~pd.isna(values)].tolist()
        if not are_versions(known) and not are_codes([*filter(None, map(split_number, known))]):
            return np.asarray(numbers)
    return None


def are_codes(cells: Sequence[NumberParts]) -> bool:
    """Leading zeros make codes, such as 0012 and the diagnosis 008.45, but not 007.5 and 012.0.

    So do more digits than a float holds.
    """
    padded = [cell.digits for cell in cells if cell.digits[0] == "0" and cell.digits[1:2].isdigit()]
    if padded and len({len(cell.digits.partition(".")[2]) for cell in cells}) > 1:
        return True
    long = [cell.digits for cell in cells if len(cell.digits) > sys.float_info.dig]
    return any(map(str.isdigit, padded + long))


def are_versions(values: Sequence[Hashable]) -> bool:
    """Whether the dot separates two integers, as in "1.9" and "1.10", which is then not 1.1."""
    texts = (trimmed(value) for value in values if isinstance(value, str))
    found = [re.fullmatch(r"[0-9]+(?:\.(0|[1-9][0-9]*))?", text) for text in texts]
    minors = [int(version[1] or 0) for version in found if version]
    if len(minors) < len(values) or not any(0 < minor < 10 for minor in minors):
        return False
    # Minor versions start low, which tells them from "0.5" and "0.50".
    padded = [minor for minor in minors if minor >= 10 and minor % 10 == 0]
    return bool(padded) and max(minors) < 20 + len(values)
