"""What pgmx's JSON files share: a format's name and version, and values that JSON lacks."""

import json
import math
import os
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd

from pgmx._files import write_text

File = str | os.PathLike[str] | IO[str]

# What JSON has no type for is written as {tag: content}.
_READERS: dict[str, Callable[[Any], Any]] = {
    "tuple": lambda items: tuple(decode(as_list(items))),
    "frozenset": lambda items: frozenset(decode(as_list(items))),
    "set": lambda items: set(decode(as_list(items))),
    "dict": lambda pairs: dict(decode(as_list(pairs))),
    "float": float,
    "bytes": bytes.fromhex,
    "interval": lambda parts: pd.Interval(*decode(as_list(parts))),
    "timestamp": lambda text: pd.to_datetime(str(text), format="ISO8601"),
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": lambda text: pd.Timedelta(str(text)),
    "period": lambda parts: pd.Period(ordinal=as_list(parts)[0], freq=parts[1]),
}


_SIGNS_OF_DAMAGE = (
    TypeError,
    ValueError,
    AttributeError,
    IndexError,
    OverflowError,
    RecursionError,
)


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
        """Return `build(document)`. Whatever it stumbles over is reported as damage."""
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
        except _SIGNS_OF_DAMAGE as error:
            raise ValueError(f"{described} is damaged: {error}") from None


def encode(value: Any) -> Any:
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    match value:
        case float() if not math.isfinite(value):
            return {"float": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [encode(item) for item in value]
        case tuple():
            return {"tuple": encode(list(value))}
        case frozenset() | set():
            return {type(value).__name__: sorted(encode(list(value)), key=repr)}
        case dict():
            return {"dict": [encode(list(pair)) for pair in value.items()]}
        case bytes():
            return {"bytes": value.hex()}
        case pd.Interval():
            return {"interval": encode([value.left, value.right, value.closed])}
        case pd.Timestamp():
            return {"timestamp": value.isoformat()}
        case datetime():
            return {"datetime": value.isoformat()}
        case date():
            return {"date": value.isoformat()}
        case time():
            return {"time": value.isoformat()}
        case timedelta():
            return {"timedelta": pd.Timedelta(value).isoformat()}
        case pd.Period():
            return {"period": [value.ordinal, value.freqstr]}
    raise TypeError(f"Cannot store {value!r} as JSON: {type(value).__name__} is not supported.")


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) != 1 or not value.keys() <= _READERS.keys():
        raise ValueError(f"an object with the keys {list(value)} is not a known type")
    ((tag, content),) = value.items()
    return _READERS[tag](content)


def as_list(content: Any) -> list[Any]:
    if not isinstance(content, list):
        raise ValueError(f"expected a list, not {content!r}")
    return content
