"""From a graph of labels to factors."""

from collections.abc import Collection, Hashable, Iterable

import networkx as nx
import numpy as np

from pgmx.algorithms.label_factors.bounded_partition import bounded_partition
from pgmx.data.names import name_order
from pgmx.models.label_factorization import homes

_STRONGEST = 1e6  # an edge whose p-value is 0 must still add up, and one of 1 still join its ends


def split_graph(graph: nx.Graph, max_factor_size: int | None) -> list[list[Hashable]]:
    """The factors, in the order of the nodes. Marks each edge as cut or not.

    An edge weighs minus its log p-value, which grows as rows times conditional mutual information.
    """
    edges = graph.edges(data="log_p_value", default=0)
    weighted = [(u, v, min(max(-log_p, 1 / _STRONGEST), _STRONGEST)) for u, v, log_p in edges]
    factors = split_weighted(graph, weighted, max_factor_size)
    home = homes(factors)
    for u, v, attributes in graph.edges(data=True):
        attributes["cut"] = home[u] != home[v]
    return factors


def split_weighted(
    labels: Collection[Hashable],
    edges: Iterable[tuple[Hashable, Hashable, float]],
    max_factor_size: int | None,
) -> list[list[Hashable]]:
    """The connected groups of labels, cut down to size where their edges are lightest."""
    # Numbering by name keeps the order of the labels from breaking ties.
    names = sorted(labels, key=name_order)
    number = {label: index for index, label in enumerate(names)}
    weights = np.zeros((len(names), len(names)))
    for u, v, weight in edges:
        weights[number[u], number[v]] = weights[number[v], number[u]] = weight
    parts = bounded_partition(weights, max_factor_size)
    home = homes([names[member] for member in part] for part in parts)
    factors: dict[int, list[Hashable]] = {}
    for label in labels:
        factors.setdefault(home[label], []).append(label)
    return list(factors.values())
