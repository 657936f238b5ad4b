"""The JSON form of a label factorization. Every version ever written must stay readable."""

from collections.abc import Callable
from typing import Any

import networkx as nx

from pgmx.models._json import File, Format, as_list, decode, encode

FORMAT = Format("pgmx.LabelFactorization", 1, "a label factorization")


def write(file: File, factors: Any, features: Any, graph: nx.Graph) -> None:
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
    }
    FORMAT.write(file, document)


def read(file: File, build: Callable[[Any, Any, nx.Graph], Any]) -> Any:
    """Return `build(factors, features, graph)` for a stored factorization."""

    def from_document(document: dict[str, Any]) -> Any:
        factors, features = decode(document["factors"]), decode(document["features"])
        return build(factors, features, _decode_graph(document["graph"]))

    return FORMAT.read(file, from_document)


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
