"""From the p-values of pairs of labels to a graph, and from that graph to factors."""

import math
from collections.abc import Collection, Hashable, Iterable, Sequence

import networkx as nx
import numpy as np
from statsmodels.stats.multitest import multipletests, multitest_alias

from pgmx.algorithms.label_factors.bounded_partition import bounded_partition
from pgmx.algorithms.protocols import Floats
from pgmx.data.names import name_order

# Weights of edges whose p-value is 1 or 0.
_WEAKEST, _STRONGEST = 1e-6, 1e6


def check_correction(correction: str | None) -> None:
    if correction is not None and str(correction).lower() not in multitest_alias:
        raise ValueError(
            f"Unknown correction {correction!r}. Choose a method of statsmodels' multipletests, "
            "such as 'bonferroni', 'holm' or 'fdr_bh', or None."
        )


def significant_graph(
    labels: Sequence[Hashable], log_p_values: Floats, alpha: float, correction: str | None
) -> nx.Graph:
    """Join two labels if either one's test finds them dependent."""
    firsts, seconds = np.triu_indices(len(labels), 1)
    log_p = np.minimum(log_p_values, log_p_values.T)[firsts, seconds]
    columns = {"p_value": np.exp(log_p), "log_p_value": log_p}
    dependent = log_p < math.log(alpha)
    if correction is not None and len(log_p):
        rejected, adjusted = _corrected(columns["p_value"], alpha, correction)
        dependent &= rejected
        columns["adjusted_p_value"] = adjusted
    graph = nx.Graph()
    graph.add_nodes_from(labels)
    for pair in np.flatnonzero(dependent):
        attributes = {key: float(values[pair]) for key, values in columns.items()}
        graph.add_edge(labels[firsts[pair]], labels[seconds[pair]], **attributes)
    return graph


def _corrected(p_values: Floats, alpha: float, correction: str) -> tuple[np.ndarray, Floats]:
    """Which are rejected, and the adjusted p-values."""
    if multitest_alias[correction.lower()] != "h":
        return multipletests(p_values, alpha, correction)[:2]
    # For Holm's method statsmodels collects garbage, which takes longer than a small search.
    order, adjusted = p_values.argsort(), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted <= alpha, np.minimum(adjusted, 1)


def split_graph(graph: nx.Graph, max_factor_size: int | None) -> list[list[Hashable]]:
    """The factors, in the order of the nodes. Marks each edge as cut or not.

    An edge weighs minus its log p-value, which grows as rows times conditional mutual information.
    """
    edges = graph.edges(data="log_p_value", default=0)
    weighted = [(u, v, min(max(-log_p, _WEAKEST), _STRONGEST)) for u, v, log_p in edges]
    factors = split_weighted(graph, weighted, max_factor_size)
    home = {label: index for index, factor in enumerate(factors) for label in factor}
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
    home = {names[member]: index for index, part in enumerate(parts) for member in part}
    factors: dict[int, list[Hashable]] = {}
    for label in labels:
        factors.setdefault(home[label], []).append(label)
    return list(factors.values())
