"""From the verdict on each pair of labels to a graph, and from that graph to factors."""

from collections.abc import Collection, Hashable, Iterable, Sequence

import networkx as nx
import numpy as np

from pgmx.algorithms.label_factors.bounded_partition import bounded_partition
from pgmx.algorithms.label_factors.significance import Verdict
from pgmx.algorithms.residuals.effects import all_effects
from pgmx.algorithms.residuals.evidence import Evidence
from pgmx.data.names import name_order
from pgmx.models._factorization_tests import PairTable
from pgmx.models.label_factorization import homes

_STRONGEST = 1e6  # an edge whose p-value is 0 must still add up, and one of 1 still join its ends


def label_graph(
    labels: Sequence[Hashable], verdict: Verdict, evidence: Evidence
) -> tuple[nx.Graph, PairTable]:
    """The dependent pairs, and the tests of all pairs."""
    columns = {"log_p_value": verdict.log_p}
    if verdict.adjusted_p is not None:
        columns["adjusted_p_value"] = verdict.adjusted_p
    graph, log_p = nx.empty_graph(labels), evidence.p_values.log_p
    for row, (i, j) in zip(np.flatnonzero(verdict.dependent), verdict.pairs, strict=True):
        edge = {key: float(values[row]) for key, values in columns.items()}
        # The effect is that in the test which gave the p-value.
        effect = evidence.effect(i, j) if log_p[i, j] <= log_p[j, i] else evidence.effect(j, i)
        edge |= effect._asdict() if effect else {}
        graph.add_edge(labels[i], labels[j], p_value=float(np.exp(verdict.log_p[row])), **edge)
    columns |= all_effects(map(evidence.residuals, range(len(labels))))
    return graph, PairTable(tuple(labels), columns)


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
