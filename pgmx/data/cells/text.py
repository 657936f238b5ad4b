"""Text in cells: the spellings of one state, and the marks that stand for a missing cell."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

from pgmx.data.names import name_order

_DASHES = {"-", "--", "---", "–", "—", "−"}
_GAP_WORDS = {"unknown", "missing", "not available"}
_GAP_MARKS = _DASHES | _GAP_WORDS | {
    "", "?", "??", "???", "*", ".", "..", "...", "na", "n/a", "n.a.", "nan", "nat", "<na>", "null",
    "\\n", "0000-00-00", "9999-12-31",
}  # fmt: skip
# Beside these, NA is North America.
_SALES_REGIONS = {"EMEA", "APAC", "LATAM"}
_SPREADSHEET_ERROR = re.compile(r"#[\w/¡¿]+[!?]|#n/?[adv]|#{3,}|err:\d+")
_GENOTYPE = re.compile(r"(([a-z])[/|]?\2 ?)+")


def may_be_numeric(cell: Hashable) -> bool:
    """False for text without a digit. A quick test before the patterns of numbers and times."""
    return not isinstance(cell, str) or any(map(str.isdigit, cell))


def trimmed(text: str) -> str:
    """The text as it looks: without invisible characters, or spaces around it."""
    if text.isascii() and text.isprintable():
        return text.strip()
    visible = "".join(c for c in text if unicodedata.category(c) != "Cf")
    return unicodedata.normalize("NFC", visible).strip()


def normalized(value: Hashable) -> str:
    """The text without case, extra spaces or a last full stop, in which spellings differ."""
    text = " ".join(unicodedata.normalize("NFKC", trimmed(str(value))).casefold().split())
    return text[:-1] if text.endswith(".") and text[-2:-1].isalpha() else text


def commonest_spellings(values: Sequence[Hashable], sizes: Callable[[], Any]) -> list[Hashable]:
    """For each value, the spelling of its state that most rows have, as `sizes` counts them."""
    spellings = [trimmed(value) if isinstance(value, str) else value for value in values]
    keys = [normalized(spelling) for spelling in spellings]
    if len(set(keys)) == len(keys):
        return spellings
    cased = _case_sensitive_keys(keys, spellings)
    keys = [str(s) if key in cased else key for key, s in zip(keys, spellings, strict=True)]
    rows: dict[str, Counter[Hashable]] = defaultdict(Counter)
    for key, spelling, size in zip(keys, spellings, sizes(), strict=True):
        rows[key][spelling] += size
    usual = {key: max(own, key=lambda s: (own[s], name_order(s))) for key, own in rows.items()}
    return [usual[key] for key in keys]


def _case_sensitive_keys(keys: Sequence[str], spellings: Sequence[Hashable]) -> set[str]:
    """The keys whose case matters: the genotypes AA, Aa and aa, and the alleles A and a."""
    genotypes = {key for key in keys if _GENOTYPE.fullmatch(key)}
    if len(set(keys)) == 1 and (genotypes or len(keys[0]) == 1):
        return set(keys)
    written = (str(s) for key, s in zip(keys, spellings, strict=True) if key in genotypes)
    return genotypes if any(not (s.islower() or s.isupper()) for s in written) else set()


def is_gap_mark(value: Any) -> bool:
    """Whether a value is text that, unless it is a state, stands for a missing cell."""
    if not isinstance(value, str):
        return False
    text = value.strip().casefold()
    return text in _GAP_MARKS or bool(_SPREADSHEET_ERROR.fullmatch(text))


def gap_marks(values: Collection[Hashable]) -> set[Hashable]:
    """The marks among one column's values, but not those that are states of that column."""
    marks = {value for value in values if is_gap_mark(value)}
    if not marks:
        return marks
    others = {str(value).strip() for value in values if value not in marks}
    return {mark for mark in marks if not _is_real_state(str(mark).strip(), others)}


def _is_real_state(mark: str, others: set[str]) -> bool:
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
    return is_pair and (mark in _DASHES or mark.casefold() in _GAP_WORDS or not mark)


def _case(text: str) -> list[bool]:
    return [letter.isupper() for letter in text]
