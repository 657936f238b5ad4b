"""A graph with one lag, fitted as pgmpy's `DynamicBayesianNetwork`."""

from typing import Any

import networkx as nx
import numpy as np
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, DynamicBayesianNetwork
from pgmpy.models.DynamicBayesianNetwork import DynamicNode

from pgmx.data.rows.lags import is_lagged


def two_slices(dag: nx.DiGraph, n_lags: int) -> nx.DiGraph:
    """The graph, with the present's edges in the step before too, as pgmpy wants them."""
    if not n_lags:
        raise ValueError("A dynamic network needs a learner with lags=1.")
    if wrong := [
        (u, v) for u, v in dag.edges() if not (is_lagged(u) and is_lagged(v)) or u[1] < -1 or v[1]
    ]:
        raise ValueError(
            "pgmpy's dynamic networks have only edges into the present, from one lag at most, "
            f"unlike {wrong[0]}. Use lags=1, or to_mixed_network and its forecast."
        )
    graph = nx.DiGraph(list(dag.edges()))
    graph.add_nodes_from((name, lag) for name, _ in dag for lag in (-1, 0))
    graph.add_edges_from(((u, -1), (v, -1)) for (u, lag), (v, _) in dag.edges() if lag == 0)
    return graph


def as_dynamic_network(fitted: DiscreteBayesianNetwork) -> DynamicBayesianNetwork:
    """From a network on `two_slices`. Slice 0 is the step before, and slice 1 the present."""
    graph, states = nx.DiGraph(list(fitted.edges())), fitted.states
    # DBNInference is right only if every variable follows its own past, though its table need not.
    graph.add_edges_from(((name, -1), (name, 0)) for name, _ in fitted)
    network = DynamicBayesianNetwork()
    nx.DiGraph.add_nodes_from(network, map(_node, graph))
    nx.DiGraph.add_edges_from(network, ((_node(u), _node(v)) for u, v in graph.edges))
    for child in graph:
        cpd = fitted.get_cpds(child)
        family = [*cpd.variables, *(p for p in graph.pred[child] if p not in cpd.variables)]
        shape = [len(states[member]) for member in family]
        values = np.broadcast_to(cpd.values.T, shape[::-1]).T.reshape(shape[0], -1)
        nodes = [(name, lag + 1) for name, lag in family]
        state_names = {node: list(states[m]) for node, m in zip(nodes, family, strict=True)}
        network.add_cpds(
            TabularCPD(
                nodes[0], shape[0], values, nodes[1:] or None, shape[1:] or None, state_names
            )
        )
    return network


def _node(node: Any) -> DynamicNode:
    return DynamicNode(node[0], node[1] + 1)
