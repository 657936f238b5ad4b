"""Text that stands for a missing cell."""

import re
from collections.abc import Collection, Hashable
from typing import Any

_DASHES = {"-", "--", "---", "–", "—", "−"}
_WORDS = {"unknown", "missing", "not available"}
_MARKS = _DASHES | _WORDS | {
    "", "?", "??", "???", "*", ".", "..", "...", "na", "n/a", "n.a.", "nan", "nat", "<na>", "null",
    "\\n", "0000-00-00", "9999-12-31",
}  # fmt: skip
# Beside these, NA is North America.
_SALES_REGIONS = {"EMEA", "APAC", "LATAM"}
_SPREADSHEET_ERROR = re.compile(r"#[\w/¡¿]+[!?]|#n/?[adv]|#{3,}|err:\d+")


def is_gap_mark(value: Any) -> bool:
    """Whether a value is text that, unless it is a state, stands for a missing cell."""
    if not isinstance(value, str):
        return False
    text = value.strip().casefold()
    return text in _MARKS or bool(_SPREADSHEET_ERROR.fullmatch(text))


def gap_marks(values: Collection[Hashable]) -> set[Hashable]:
    """The marks among one column's values, without those that belong with its other states."""
    marks = {value for value in values if is_gap_mark(value)}
    if not marks:
        return marks
    others = {str(value).strip() for value in values if value not in marks}
    return {mark for mark in marks if not _belongs(str(mark).strip(), others)}


def _belongs(mark: str, others: set[str]) -> bool:
    if mark == "*":  # a rating
        return any(set(other) == {"*"} for other in others)
    if mark.casefold() == "na":  # Namibia among countries, or sodium among elements
        alike = [o for o in others if len(o) == 2 and o.isalpha() and _case(o) == _case(mark)]
        return 2 * len(alike) > len(others) or bool(others & _SALES_REGIONS)
    if mark == "Nat":  # a name or a party; pandas writes NaT
        return True
    if mark in _DASHES and any("+" in other and set(other) <= set("+-/") for other in others):
        return True
    # The other half of a pair: a box left blank beside "x", or "missing" beside "present".
    is_pair = len(others) == 1 and not any(map(str.isdigit, min(others)))
    return is_pair and (mark in _DASHES or mark.casefold() in _WORDS or not mark)


def _case(text: str) -> list[bool]:
    return [letter.isupper() for letter in text]
