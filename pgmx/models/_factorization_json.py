"""The JSON form of a label factorization. Every version ever written must stay readable."""

import json
import math
import os
from collections.abc import Callable
from datetime import date, datetime
from pathlib import Path
from typing import IO, Any

import networkx as nx
import numpy as np
import pandas as pd

from pgmx._files import write_text

FORMAT = "pgmx.LabelFactorization"
VERSION = 1

File = str | os.PathLike[str] | IO[str]

# What JSON has no type for is written as {tag: content}.
_READERS: dict[str, Callable[[Any], Any]] = {
    "tuple": lambda items: tuple(_decode(_as_list(items))),
    "frozenset": lambda items: frozenset(_decode(_as_list(items))),
    "dict": lambda pairs: dict(_decode(_as_list(pairs))),
    "float": float,
    "bytes": bytes.fromhex,
    "interval": lambda parts: pd.Interval(*_decode(_as_list(parts))),
    "timestamp": lambda text: pd.to_datetime(str(text), format="ISO8601"),
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
}


def write(file: File, factors: Any, features: Any, graph: nx.Graph) -> None:
    """Write a factorization, or raise before the file is touched."""
    document = {
        "format": FORMAT,
        "version": VERSION,
        "factors": [_encode(list(factor)) for factor in factors],
        "features": None if features is None else [_encode(list(group)) for group in features],
        "graph": {
            "attributes": _encode_attributes(graph.graph),
            "nodes": [[_encode(n), _encode_attributes(d)] for n, d in graph.nodes(data=True)],
            "edges": [
                [_encode(u), _encode(v), _encode_attributes(d)]
                for u, v, d in graph.edges(data=True)
            ],
        },
    }
    text = json.dumps(document, indent=1) + "\n"
    if isinstance(file, str | os.PathLike):
        write_text(file, text)
    else:
        file.write(text)


def read(file: File, build: Callable[[Any, Any, nx.Graph], Any]) -> Any:
    """Return `build(factors, features, graph)` for a stored factorization."""
    content: str | bytes
    if isinstance(file, str | os.PathLike):
        described, content = str(file), Path(file).expanduser().read_bytes()
    else:
        described, content = getattr(file, "name", "The file"), file.read()
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{described} is damaged, or is not JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'{described} is not a label factorization: it lacks "format": "{FORMAT}"')
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"{described} is damaged: its format version is {version!r}")
    if version > VERSION:
        raise ValueError(
            f"{described} has format version {version}, from a newer pgmx; this one reads up to "
            f"version {VERSION}. Upgrade pgmx."
        )
    try:
        factors, features = _decode(document["factors"]), _decode(document["features"])
        return build(factors, features, _decode_graph(document["graph"]))
    except KeyError as error:
        raise ValueError(f"{described} is damaged: it lacks {error}") from None
    except (TypeError, ValueError, AttributeError, RecursionError) as error:
        raise ValueError(f"{described} is damaged: {error}") from None


def _encode(value: Any) -> Any:
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    match value:
        case float() if not math.isfinite(value):
            return {"float": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [_encode(item) for item in value]
        case tuple():
            return {"tuple": _encode(list(value))}
        case frozenset():
            return {"frozenset": sorted(_encode(list(value)), key=repr)}
        case dict():
            return {"dict": [_encode(list(pair)) for pair in value.items()]}
        case bytes():
            return {"bytes": value.hex()}
        case pd.Interval():
            return {"interval": _encode([value.left, value.right, value.closed])}
        case pd.Timestamp():
            return {"timestamp": value.isoformat()}
        case datetime():
            return {"datetime": value.isoformat()}
        case date():
            return {"date": value.isoformat()}
    raise TypeError(f"Cannot store {value!r} as JSON: {type(value).__name__} is not supported.")


def _encode_attributes(attributes: dict[Any, Any]) -> dict[str, Any]:
    for key in attributes:
        if not isinstance(key, str):
            raise TypeError(f"Cannot store the graph attribute {key!r}: its name is not a string.")
    return {key: _encode(value) for key, value in attributes.items()}


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) != 1 or not value.keys() <= _READERS.keys():
        raise ValueError(f"an object with the keys {list(value)} is not a known type")
    ((tag, content),) = value.items()
    return _READERS[tag](content)


def _decode_graph(stored: dict[str, Any]) -> nx.Graph:
    def attributes(fields: dict[str, Any]) -> dict[str, Any]:
        return {key: _decode(value) for key, value in fields.items()}

    graph = nx.Graph()
    graph.graph.update(attributes(stored["attributes"]))
    graph.add_nodes_from((_decode(n), attributes(d)) for n, d in _as_list(stored["nodes"]))
    graph.add_edges_from(
        (_decode(u), _decode(v), attributes(d)) for u, v, d in _as_list(stored["edges"])
    )
    return graph


def _as_list(content: Any) -> list[Any]:
    if not isinstance(content, list):
        raise ValueError(f"expected a list, not {content!r}")
    return content
