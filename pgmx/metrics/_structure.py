"""How close a learned network is to the true one, and how well it predicts."""

from collections.abc import Hashable
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from pgmpy.base import PDAG
from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork

from pgmx.algorithms.structure.equivalence import reversible_edges
from pgmx.data.columns import (
    MISSING,
    UNSEEN,
    check_frame,
    check_known,
    encode_states,
    list_names,
    name_order,
    numeric_values,
)
from pgmx.data.table import ANY_STATE, cut


def cpdag_distance(learned: nx.DiGraph, true: nx.DiGraph) -> int:
    """The number of pairs of nodes that two equivalence classes join differently.

    This is the structural Hamming distance between CPDAGs, so equivalent DAGs score 0. Each
    argument is a DAG or a Bayesian network, or a `PDAG`, which is taken as it is.
    """
    _check_same_nodes(learned, true)
    return len({frozenset(arc) for arc in _class_arcs(learned) ^ _class_arcs(true)})


def skeleton_precision_recall(learned: nx.Graph, true: nx.Graph) -> tuple[float, float]:
    """The share of learned edges that are true, and of true edges that were learned.

    Directions are ignored. A share of no edges is 1.
    """
    _check_same_nodes(learned, true)
    found, real = ({frozenset(edge) for edge in graph.edges()} for graph in (learned, true))
    n_right = len(found & real)
    return n_right / len(found) if found else 1.0, n_right / len(real) if real else 1.0


def held_out_log_likelihood(
    model: DiscreteBayesianNetwork | LinearGaussianBayesianNetwork, data: pd.DataFrame
) -> float:
    """The mean log-probability of a row of `data` under a fitted network, in nats.

    Columns are matched by name and must be complete. A column that `to_bayesian_network` binned
    is cut at the same edges.
    """
    if not getattr(model, "cpds", None):
        raise TypeError("model must be a fitted network, such as to_bayesian_network returns.")
    model.check_model()
    check_frame(data)
    check_known(model.nodes, set(data.columns), "to the data")
    if isinstance(model, LinearGaussianBayesianNetwork):
        return _gaussian_log_likelihood(model, data)
    bin_edges = model.graph.get("bin_edges", {})
    codes = {
        cpd.variable: _codes(data[cpd.variable], cpd, bin_edges.get(cpd.variable))
        for cpd in model.cpds
    }
    cells = (np.asarray(cpd.values)[tuple(codes[v] for v in cpd.variables)] for cpd in model.cpds)
    with np.errstate(divide="ignore"):
        return float(sum(np.log(probabilities).mean() for probabilities in cells))


def _check_same_nodes(learned: nx.Graph, true: nx.Graph) -> None:
    for graph in (learned, true):
        if not isinstance(graph, nx.Graph):
            raise TypeError(f"Expected a pgmpy or networkx graph, not {type(graph).__name__}.")
    if odd := set(learned) ^ set(true):
        raise ValueError(f"Only one graph has {list_names(sorted(odd, key=name_order))}.")


def _class_arcs(graph: nx.DiGraph) -> set[tuple[Hashable, Hashable]]:
    """The arcs of the CPDAG, with an undirected edge as both of its directions."""
    edges = set(graph.edges())
    if isinstance(graph, PDAG):
        return edges
    if not nx.is_directed_acyclic_graph(graph):
        raise ValueError("cpdag_distance needs DAGs or PDAGs, not an undirected or cyclic graph.")
    return edges | {(v, u) for u, v in reversible_edges(edges)}


def _codes(column: pd.Series, cpd: Any, bin_edges: list[float] | None) -> np.ndarray:
    states = cpd.state_names[cpd.variable]
    if states == [ANY_STATE]:
        return np.zeros(len(column), dtype=np.int32)
    if bin_edges is None:
        codes = encode_states(column, states)[0]
    else:
        codes = cut(numeric_values(column), np.array(bin_edges))[0]
    _check_complete(column.name, (codes == MISSING).any())
    if (codes == UNSEEN).any():
        unseen = list_names(column[codes == UNSEEN].drop_duplicates().tolist())
        raise ValueError(
            f"Column {column.name!r} has states that the network lacks: {unseen}. "
            "Declare them in state_names= when learning."
        )
    return codes


def _gaussian_log_likelihood(model: LinearGaussianBayesianNetwork, data: pd.DataFrame) -> float:
    values = {name: numeric_values(data[name]) for name in model.nodes}
    total = 0.0
    for cpd in model.cpds:
        _check_complete(cpd.variable, np.isnan(values[cpd.variable]).any())
        terms = zip(cpd.beta[1:], cpd.evidence, strict=True)
        residuals = values[cpd.variable] - cpd.beta[0] - sum(b * values[p] for b, p in terms)
        total -= (np.mean((residuals / cpd.std) ** 2) + np.log(2 * np.pi * cpd.std**2)) / 2
    return float(total)


def _check_complete(name: Hashable, has_gaps: bool | np.bool_) -> None:
    if has_gaps:
        raise ValueError(f"Column {name!r} has missing cells. Drop those rows first.")
