"""What pgmx's JSON files share: a format's name and version, and values that JSON lacks."""

import inspect
import json
import math
import os
from collections.abc import Callable, Hashable, Mapping
from dataclasses import is_dataclass
from datetime import date, datetime, time, timedelta
from functools import cache, partial
from pathlib import Path
from types import NoneType, UnionType
from typing import IO, Any, NamedTuple, Union, get_args, get_origin

import numpy as np
import pandas as pd

from pgmx._files import write_text

File = str | os.PathLike[str] | IO[str]
Convert = Callable[[Any], Any]

# What JSON has no type for is written as {tag: content}: the type, its writer and its reader.
_TAGS: dict[str, tuple[type, Convert, Convert]] = {
    "tuple": (tuple, list, lambda items: tuple(as_list(items))),
    "frozenset": (frozenset, list, lambda items: frozenset(as_list(items))),
    "set": (set, list, lambda items: set(as_list(items))),
    "dict": (dict, lambda own: [*map(list, own.items())], lambda pairs: dict(as_list(pairs))),
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "interval": (pd.Interval, lambda i: [i.left, i.right, i.closed], lambda own: pd.Interval(*own)),
    "timestamp": (
        pd.Timestamp,
        pd.Timestamp.isoformat,
        lambda text: pd.to_datetime(str(text), format="ISO8601"),
    ),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "timedelta": (timedelta, lambda t: pd.Timedelta(t).isoformat(), lambda t: pd.Timedelta(str(t))),
    "period": (
        pd.Period,
        lambda p: [p.ordinal, p.freqstr],
        lambda p: pd.Period(ordinal=p[0], freq=p[1]),
    ),
}


class Format(NamedTuple):
    name: str
    version: int  # the newest
    noun: str  # for messages

    def write(self, file: File, content: dict[str, Any], indent: int | None = 1) -> None:
        document = {"format": self.name, "version": self.version, **content}
        text = json.dumps(document, indent=indent) + "\n"
        if isinstance(file, str | os.PathLike):
            write_text(file, text)
        else:
            file.write(text)

    def read(self, file: File, build: Callable[[dict[str, Any]], Any]) -> Any:
        """Return `build(document)`. Any error in it becomes a ValueError on a damaged file."""
        content: str | bytes
        if isinstance(file, str | os.PathLike):
            described, content = str(file), Path(file).expanduser().read_bytes()
        else:
            described, content = getattr(file, "name", "The file"), file.read()
        try:
            document = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{described} is damaged, or is not JSON: {error}") from None
        if not isinstance(document, dict) or document.get("format") != self.name:
            raise ValueError(f'{described} is not {self.noun}: it lacks "format": "{self.name}"')
        version = document.get("version")
        if type(version) is not int or version < 1:
            raise ValueError(f"{described} is damaged: its format version is {version!r}")
        if version > self.version:
            raise ValueError(
                f"{described} has format version {version}, from a newer pgmx; this one reads "
                f"up to version {self.version}. Upgrade pgmx."
            )
        try:
            return build(document)
        except KeyError as error:
            raise ValueError(f"{described} is damaged: it lacks {error}") from None
        except Exception as error:
            raise ValueError(f"{described} is damaged: {error}") from None


def encode(value: Any) -> Any:
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    is_finite = isinstance(value, float) and math.isfinite(value)
    if is_finite or isinstance(value, NoneType | int | str):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    for tag, (kind, write, _) in _TAGS.items():
        if isinstance(value, kind):
            content = encode(write(value))
            return {tag: sorted(content, key=repr) if "set" in tag else content}
    raise TypeError(f"Cannot store {value!r} as JSON: {type(value).__name__} is not supported.")


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) != 1 or not value.keys() <= _TAGS.keys():
        raise ValueError(f"an object with the keys {list(value)} is not a known type")
    ((tag, content),) = value.items()
    return _TAGS[tag][2](decode(content))


def as_list(content: Any) -> list[Any]:
    if not isinstance(content, list):
        raise ValueError(f"expected a list, not {content!r}")
    return content


def to_plain(part: Any) -> Any:
    """Dataclasses and named tuples as dicts, and arrays, tuples and mappings as lists."""
    if isinstance(part, np.ndarray):
        return part.tolist()
    if names := _annotations(part.__class__):
        return {name: to_plain(getattr(part, name)) for name in names}
    if isinstance(part, Mapping):
        return [to_plain(pair) for pair in part.items()]
    return [to_plain(item) for item in part] if isinstance(part, tuple | list) else encode(part)


def from_plain(hint: Any, plain: Any, is_partial: bool = False) -> Any:
    """What `to_plain` was given, from its type hint. Refuses anything of another type.

    Only classes that the hints name are built, so a file cannot choose what is called. If it
    `is_partial`, an object may lack attributes that have defaults, or list them by position.
    """
    origin, hints = get_origin(hint), get_args(hint)
    read = partial(from_plain, is_partial=is_partial)
    if origin in (Union, UnionType):
        if plain is None and NoneType in hints:
            return None
        # The classes of a union are told apart by their first attributes.
        *first, last = (own for own in hints if own is not NoneType)
        matching = (own for own in first if next(iter(_annotations(own))) in plain)
        return read(next(matching, last), plain)
    if origin is Mapping:
        key_hint, value_hint = hints
        return {read(key_hint, key): read(value_hint, value) for key, value in as_list(plain)}
    if origin is tuple:
        hints = hints[:1] * len(as_list(plain)) if hints[-1] is ... else hints
        return tuple(read(*pair) for pair in zip(hints, as_list(plain), strict=True))
    if annotations := _annotations(hint):
        if is_partial and isinstance(plain, list):
            return hint(*map(read, annotations.values(), plain))
        names = [name for name in annotations if not is_partial or name in dict(plain)]
        return hint(**{name: read(annotations[name], plain[name]) for name in names})
    return _plain_value(hint, plain)


def _plain_value(hint: Any, plain: Any) -> Any:
    """A name, a scalar, or else an array of finite floats."""
    if hint is Hashable or (type(plain) is hint and hint is not float):
        return plain
    if hint is float and plain in ({"float": "inf"}, {"float": "-inf"}):
        return decode(plain)
    values = np.array(plain)
    if hint in (bool, int, str) or values.dtype.kind not in "if" or not np.isfinite(values).all():
        raise ValueError(f"{plain!r:.60} is of the wrong type, or not finite")
    return float(plain) if hint is float else values.astype(float)


@cache
def _annotations(cls: Any) -> dict[str, Any]:
    """The type of each attribute of a dataclass or a named tuple. Empty for other classes."""
    if not is_dataclass(cls) and not hasattr(cls, "_fields"):
        return {}
    return {name: own.annotation for name, own in inspect.signature(cls).parameters.items()}
