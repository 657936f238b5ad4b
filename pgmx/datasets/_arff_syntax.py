"""The grammar of ARFF: values and attribute declarations.

Every attribute turns a value into one float, such that 0.0 is what a sparse row means by
leaving the value out, and NaN is a missing value. So a table of any types fits in one matrix.
"""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from pgmx.datasets._arff_dates import DatePattern

# No two ways to match one text, which keeps matching linear. Possessive patterns would do that
# too, but misbehave in Python 3.11.2.
_QUOTED = r"""'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*\""""
_SKIP_QUOTED = rf"(?<![^\s,{{])(?:{_QUOTED})"
_COMMENT = re.compile(rf"{_SKIP_QUOTED}|(%)")
_COMMA = re.compile(rf"{_SKIP_QUOTED}|(,)")
_COMMA_OR_TAB = re.compile(rf"{_SKIP_QUOTED}|(,\s*|\t\s*(?:,\s*)?)")
_WORD = re.compile(rf"{_QUOTED}|[^\s,]+", re.ASCII)
_WEIGHT = re.compile(r"\{\s*([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)\s*\}")


@dataclass
class Attribute:
    """One declared column. The float of a nominal or string value is its place in `codes`.

    Weka reads ``{light blue, red}`` as three values, and other programs write it for two. Such an
    attribute keeps both `readings`, and numbers values as they come until `settle` is called.
    """

    name: str
    kind: Literal["numeric", "nominal", "string", "date"]
    codes: dict[str | None, int] = field(default_factory=dict)
    dates: DatePattern | None = None
    readings: list[dict[str | None, int]] = field(default_factory=list)

    def read(self, text: str) -> float:
        """Return the float for one value as written, quotes and all."""
        if text == "?":
            return float("nan")
        if not text:
            raise ValueError(f"{self.name!r} has no value; write ? for a missing one")
        value = unquote(text)
        if possible := [reading for reading in self.readings if value in reading]:
            self.readings = possible
        if possible or self.kind == "string":
            return self.codes.setdefault(value, len(self.codes))
        try:
            if self.kind == "nominal":
                return self.codes[value]
            if self.dates:
                return self.dates.milliseconds(value)
            return float(value.replace("_", "?"))  # Python alone reads 1_0 as 10
        except (KeyError, ValueError):
            raise ValueError(f"{self.name!r} takes {self._expected()}, not {value!r}") from None

    def settle(self, cells: np.ndarray) -> np.ndarray:
        """Take the first reading that fits every row, and number these cells by it."""
        seen, self.codes, self.readings = self.codes, self.readings[0], []
        codes = np.array([*(self.codes.get(value, 0) for value in seen), np.nan])
        return codes[np.nan_to_num(cells, nan=-1).astype(int)]

    def quick_reader(self) -> Callable[[str], float]:
        """Return a faster `read` for unquoted text. Where it raises, call `read`."""
        if self.kind == "numeric":
            return float
        if self.kind == "nominal" and not self.readings:
            return {v: code for v, code in self.codes.items() if v and v != "?"}.__getitem__
        return self.read

    def _expected(self) -> str:
        if self.kind == "nominal":
            values = list(self.readings[-1] if self.readings else self.codes)
            return f"one of {values[:10]}" + " and others" * (len(values) > 10)
        return f"a date like {self.dates.pattern}" if self.dates else "a number"


def strip_comment(line: str) -> str:
    """Return the line without its comment and the spaces around it."""
    return (_split(line, _COMMENT)[0] if "%" in line else line).strip()


def unquote(text: str) -> str:
    """Return the value that a possibly quoted text stands for."""
    if not text.startswith(("'", '"')):
        return text
    if not re.fullmatch(_QUOTED, text):
        raise ValueError(f"the quotes of {text[:60]} do not match")
    return re.sub(r"\\([0-3][0-7]{0,2}|[4-7][0-7]?|.)", _unescape, text[1:-1])


def _unescape(escape: re.Match[str]) -> str:
    """As in Python, except that an unknown escape stands for its character."""
    is_known = escape[1][0] in "01234567abfnrtv"
    return escape[0].encode().decode("unicode_escape") if is_known else escape[1]


def split_words(text: str) -> list[str]:
    """Split as Weka does: at commas and spaces outside quotes."""
    return _WORD.findall(text)


def split_fields(text: str, *, at_tabs: bool = True) -> list[str]:
    """Split at commas outside quotes, and drop the empty fields that trailing commas leave."""
    fields = [piece.strip() for piece in _split(text, _COMMA_OR_TAB if at_tabs else _COMMA)]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _split(text: str, pattern: re.Pattern[str]) -> list[str]:
    """Cut wherever the pattern's group matches."""
    cuts = [end for match in pattern.finditer(text) if match[1] for end in match.span()]
    return [text[i:j] for i, j in zip([0, *cuts[1::2]], [*cuts[::2], len(text)], strict=True)]


def split_weight(text: str) -> tuple[str, str]:
    """A row or a type, and the weight in braces that follows it: "1" if none does."""
    start = text.rfind("{")
    if start > 0 and (weight := _WEIGHT.fullmatch(text, start)):
        return text[:start], weight[1]
    return text, "1"


def parse_attribute(declaration: str) -> Attribute:
    """Parse what follows ``@attribute``. Its weight changes no value, and is dropped."""
    match = re.fullmatch(rf"({_QUOTED}|[^\s{{]+)\s*(\S.*)", declaration)
    if not match or not re.search(r"""[\s{'"]""", declaration):
        raise ValueError("an attribute needs a name and a type")
    name, kind = unquote(match[1]), split_weight(match[2])[0].rstrip(", \t")
    if kind.startswith("{") and kind.endswith("}"):
        return _nominal(name, kind[1:-1].strip())
    if re.fullmatch(r"(numeric|real|integer)\s*([\[(].*[\])])?", kind, re.IGNORECASE):
        return Attribute(name, "numeric")
    if kind.lower() == "string":
        return Attribute(name, "string", {None: 0})
    if date := re.fullmatch(r"date(?:\s+(\S.*))?", kind, re.IGNORECASE):
        pattern = unquote(date[1] or "yyyy-MM-dd'T'HH:mm:ss")
        return Attribute(name, "date", dates=DatePattern(pattern))
    raise ValueError(
        f"{name!r} has the type {kind[:60]!r}; the types read are numeric, string, date and "
        "{a,list,of,values}, and a name with spaces needs quotes"
    )


def _nominal(name: str, listed: str) -> Attribute:
    words, fields = split_words(listed), split_fields(listed)
    if re.search(r"\}[\s,]*\{", re.sub(_SKIP_QUOTED, "", listed)):
        raise ValueError(f"only a weight, such as {{0.5}}, may follow the values of {name!r}")
    candidates = [[unquote(word) for word in words]]
    if len(fields) < len(words):
        with suppress(ValueError):
            candidates.append([unquote(text) for text in fields])
    readings: list[dict[str | None, int]] = [
        {value: code for code, value in enumerate(values)}
        for values in candidates
        if len(set(values)) == len(values)
    ]
    if not words:
        raise ValueError(f"{name!r} declares no value")
    if not readings:
        raise ValueError(f"{name!r} declares {Counter(candidates[0]).most_common(1)[0][0]!r} twice")
    if len(readings) == 1:
        return Attribute(name, "nominal", readings[0])
    return Attribute(name, "nominal", {None: 0}, readings=readings)
