"""The grammar of ARFF: values, attribute declarations and date patterns.

Every attribute turns a value into one float, such that 0.0 is what a sparse row means by
leaving the value out, and NaN is a missing value. So a table of any types fits in one matrix.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_BEFORE_COMMENT = re.compile(rf"""(?:(?<![^\s,{{])(?:{_QUOTED})|[^%])*+""")
_FIELD = re.compile(rf"""((?:(?<![^\s,])(?:{_QUOTED})|[^,\t])*+)(\s*,\s*|\t\s*|$)""")
_SPARSE_FIELD = re.compile(rf"""((?:(?<![^\s,])(?:{_QUOTED})|[^,])*+)(,|$)""")
_DECLARATION = re.compile(rf"({_QUOTED}|[^\s{{]+)\s*(\S.*)")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_DATE_FIELDS = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d",
    "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "m": "%M", "ss": "%S",
    "s": "%S", "SSS": "%f", "a": "%p", "EEEE": "%A", "EEE": "%a", "E": "%a", "Z": "%z",
    "X": "%z", "XX": "%z", "XXX": "%z",
}  # fmt: skip


@dataclass
class Attribute:
    """One declared column. The float of a nominal or string value is its place in `codes`."""

    name: str
    kind: Literal["numeric", "nominal", "string", "date"]
    codes: dict[str | None, int] = field(default_factory=dict)
    date_format: str = ""

    def read(self, text: str) -> float:
        """Return the float for one value as written, quotes and all."""
        if text == "?":
            return float("nan")
        if not text:
            raise ValueError(f"{self.name!r} has no value; write ? for a missing one")
        value = unquote(text)
        if self.kind == "string":
            return self.codes.setdefault(value, len(self.codes))
        try:
            if self.kind == "nominal":
                return self.codes[value]
            if self.kind == "numeric":
                return float(value.replace("_", "?"))  # Python alone reads 1_0 as 10
            moment = datetime.strptime(value, self.date_format)
        except (KeyError, ValueError):
            raise ValueError(f"{self.name!r} takes {self._expected()}, not {value!r}") from None
        return round(1000 * moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())

    def quick_reader(self) -> Callable[[str], float]:
        """Return a faster `read` for unquoted text. When it raises, `read` has the last word."""
        if self.kind == "numeric":
            return float
        if self.kind == "nominal":
            return {v: code for v, code in self.codes.items() if v and v != "?"}.__getitem__
        return self.read

    def _expected(self) -> str:
        if self.kind == "nominal":
            return f"one of {list(self.codes)[:10]}" + " and others" * (len(self.codes) > 10)
        return "a number" if self.kind == "numeric" else f"a date like {self.date_format}"


def strip_comment(line: str) -> str:
    """Return the line without its comment and the spaces around it."""
    if "%" in line and (match := _BEFORE_COMMENT.match(line)):
        line = match.group()
    return line.strip()


def unquote(text: str) -> str:
    """Return the value that a possibly quoted text stands for."""
    if not text.startswith(("'", '"')):
        return text
    if not re.fullmatch(_QUOTED, text):
        raise ValueError(f"the quotes of {text[:60]} do not match")
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text[1:-1])


def split_fields(text: str, *, at_tabs: bool = True) -> list[str]:
    """Split at commas outside quotes, and drop the empty fields that trailing commas leave."""
    pattern = _FIELD if at_tabs else _SPARSE_FIELD
    fields = [match[1].strip() for match in pattern.finditer(text)]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def parse_attribute(declaration: str) -> Attribute:
    """Parse what follows ``@attribute``."""
    match = _DECLARATION.fullmatch(declaration)
    if not match or not re.search(r"""[\s{'"]""", declaration):
        raise ValueError("an attribute needs a name and a type")
    name, kind = unquote(match[1]), match[2]
    if kind.startswith("{") and kind.endswith("}"):
        values = [unquote(value) for value in split_fields(kind[1:-1].strip())]
        if repeated := [value for value, count in Counter(values).items() if count > 1]:
            raise ValueError(f"{name!r} declares {repeated[0]!r} twice")
        if not values:
            raise ValueError(f"{name!r} declares no value")
        return Attribute(name, "nominal", {value: code for code, value in enumerate(values)})
    keyword, *rest = kind.split(maxsplit=1)
    if re.fullmatch(r"(numeric|real|integer)\s*([\[(].*[\])])?", kind, re.IGNORECASE):
        return Attribute(name, "numeric")
    if kind.lower() == "string":
        return Attribute(name, "string", {None: 0})
    if keyword.lower() == "date":
        pattern = unquote(rest[0]) if rest else "yyyy-MM-dd'T'HH:mm:ss"
        return Attribute(name, "date", date_format=_strptime_format(pattern))
    raise ValueError(
        f"{name!r} has the type {kind[:60]!r}; the types read are numeric, string, date and "
        "{a,list,of,values}, and a name with spaces needs quotes"
    )


def _strptime_format(java_pattern: str) -> str:
    def translate(match: re.Match[str]) -> str:
        text = match.group()
        if text.startswith("'"):
            return text[1:-1].replace("%", "%%") or "'"
        if text == "%":
            return "%%"
        if text not in _DATE_FIELDS:
            raise ValueError(f"{text!r} in the date pattern {java_pattern!r} is not supported")
        return _DATE_FIELDS[text]

    return re.sub(r"'[^']*'|([A-Za-z])\1*|%", translate, java_pattern)
