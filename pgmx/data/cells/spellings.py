"""Spellings of one state: "yes", "Yes" and "yes "."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from pgmx.data.names import name_order

_GENOTYPE = re.compile(r"(([a-z])[/|]?\2 ?)+")


def trimmed(text: str) -> str:
    """The text as it looks: without invisible characters, or spaces around it."""
    if text.isascii() and text.isprintable():
        return text.strip()
    visible = "".join(c for c in text if unicodedata.category(c) != "Cf")
    return unicodedata.normalize("NFC", visible).strip()


def folded(value: Hashable) -> str:
    """What all spellings of a state have in common."""
    text = " ".join(unicodedata.normalize("NFKC", trimmed(str(value))).casefold().split())
    return text[:-1] if text.endswith(".") and text[-2:-1].isalpha() else text


def usual_spellings(values: Sequence[Hashable], sizes: Sequence[float]) -> list[Hashable]:
    """For each value, the spelling of its state that most rows have."""
    spellings = [trimmed(value) if isinstance(value, str) else value for value in values]
    keys = [folded(spelling) for spelling in spellings]
    if len(set(keys)) == len(keys):
        return spellings
    cased = _keys_with_case(keys, spellings)
    keys = [str(s) if key in cased else key for key, s in zip(keys, spellings, strict=True)]
    rows: dict[str, Counter[Hashable]] = defaultdict(Counter)
    for key, spelling, size in zip(keys, spellings, sizes, strict=True):
        rows[key][spelling] += size  # type: ignore[assignment]
    usual = {key: max(own, key=lambda s: (own[s], name_order(s))) for key, own in rows.items()}
    return [usual[key] for key in keys]


def _keys_with_case(keys: Sequence[str], spellings: Sequence[Hashable]) -> set[str]:
    """Where case tells states apart: in the genotypes AA, Aa and aa, and the alleles A and a."""
    genotypes = {key for key in keys if _GENOTYPE.fullmatch(key)}
    if len(set(keys)) == 1 and (genotypes or len(keys[0]) == 1):
        return set(keys)
    written = (str(s) for key, s in zip(keys, spellings, strict=True) if key in genotypes)
    return genotypes if any(not (s.islower() or s.isupper()) for s in written) else set()
