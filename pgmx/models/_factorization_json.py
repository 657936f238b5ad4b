"""The JSON form of a label factorization. Every version ever written must stay readable."""

import math
from collections.abc import Callable
from typing import Any

import networkx as nx
import numpy as np

from pgmx.models._factorization_tests import COLUMNS, PairTable
from pgmx.models._json import File, Format, as_list, decode, encode

FORMAT = Format("pgmx.LabelFactorization", 2, "a label factorization")


def write(
    file: File, factors: Any, features: Any, graph: nx.Graph, tests: PairTable | None
) -> None:
    """Write a factorization, or raise before the file is touched."""
    document = {
        "factors": [encode(list(factor)) for factor in factors],
        "features": None if features is None else [encode(list(group)) for group in features],
        "graph": {
            "attributes": _encode_attributes(graph.graph),
            "nodes": [[encode(n), _encode_attributes(d)] for n, d in graph.nodes(data=True)],
            "edges": [
                [encode(u), encode(v), _encode_attributes(d)] for u, v, d in graph.edges(data=True)
            ],
        },
        "tests": None if tests is None else _encode_tests(tests),
    }
    FORMAT.write(file, document)


def read(file: File, build: Callable[[Any, Any, nx.Graph], Any]) -> Any:
    """Return `build(factors, features, graph)` for a stored factorization."""

    def from_document(document: dict[str, Any]) -> Any:
        factors, features = decode(document["factors"]), decode(document["features"])
        factorization = build(factors, features, _decode_graph(document["graph"]))
        if document["version"] == 1 or document["tests"] is None:
            return factorization
        return factorization._with(tests=_decode_tests(document["tests"], factorization.labels))

    return FORMAT.read(file, from_document)


def _encode_tests(tests: PairTable) -> dict[str, Any]:
    columns = {key: encode(values.tolist()) for key, values in tests.columns.items()}
    return {"labels": encode(list(tests.labels)), "columns": columns}


def _decode_tests(stored: dict[str, Any], known: tuple[Any, ...]) -> PairTable:
    labels = tuple(decode(as_list(stored["labels"])))
    columns = {key: np.array(decode(own), COLUMNS[key]) for key, own in stored["columns"].items()}
    shapes = {values.shape for values in columns.values()} - {(math.comb(len(labels), 2),)}
    if shapes or len(labels) != len(known) or set(labels) != set(known):
        raise ValueError("its tests are not those of every pair of its labels")
    return PairTable(labels, columns)


def _encode_attributes(attributes: dict[Any, Any]) -> dict[str, Any]:
    for key in attributes:
        if not isinstance(key, str):
            raise TypeError(f"Cannot store the graph attribute {key!r}: its name is not a string.")
    return {key: encode(value) for key, value in attributes.items()}


def _decode_graph(stored: dict[str, Any]) -> nx.Graph:
    def attributes(fields: dict[str, Any]) -> dict[str, Any]:
        return {key: decode(value) for key, value in fields.items()}

    graph = nx.Graph()
    graph.graph.update(attributes(stored["attributes"]))
    graph.add_nodes_from((decode(n), attributes(d)) for n, d in as_list(stored["nodes"]))
    graph.add_edges_from(
        (decode(u), decode(v), attributes(d)) for u, v, d in as_list(stored["edges"])
    )
    return graph
