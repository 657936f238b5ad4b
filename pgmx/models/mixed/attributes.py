"""What a graph says besides its edges, such as hidden nodes, goes with it into fits and files."""

from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

import networkx as nx

from pgmx.models._json import as_list, decode, encode


def copy(source: nx.DiGraph, target: nx.DiGraph) -> None:
    """The attributes of the graph, and of the nodes and edges that both have."""
    target.graph.update(deepcopy(source.graph))
    nx.set_node_attributes(target, deepcopy(dict(source.nodes)))
    nx.set_edge_attributes(target, deepcopy(dict(source.edges)))


def to_json(graph: nx.DiGraph) -> dict[str, Any]:
    return {
        "graph": _pairs(graph.graph),
        "nodes": [[encode(node), _pairs(own)] for node, own in graph.nodes.items() if own],
        "edges": [
            [encode(edge), pairs] for edge, own in graph.edges.items() if (pairs := _pairs(own))
        ],
    }


def from_json(stored: Mapping[str, Any], graph: nx.DiGraph) -> None:
    graph.graph.update(decode(as_list(stored.get("graph", []))))
    for part, view in ("nodes", graph.nodes), ("edges", graph.edges):
        for key, pairs in decode(as_list(stored.get(part, []))):
            view[key].update(pairs)


def _pairs(attributes: Mapping[str, Any]) -> list[Any]:
    """Without the user's own objects, which JSON cannot hold, and pgmpy's empty weights."""
    pairs = []
    for key, value in attributes.items():
        if value is not None:
            with suppress(TypeError):
                pairs.append(encode([key, value]))
    return pairs
