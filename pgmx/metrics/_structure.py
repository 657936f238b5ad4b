"""How close a learned network is to the true one, and how well it predicts."""

from collections.abc import Hashable

import networkx as nx
import numpy as np
import pandas as pd
from pgmpy.base import PDAG
from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork

from pgmx.algorithms.structure.equivalence import reversible_edges
from pgmx.data.cells.columns import MISSING, UNSEEN
from pgmx.data.fields import Field
from pgmx.data.frames import as_frame
from pgmx.data.names import check_known, list_names, name_order
from pgmx.data.schema import Schema
from pgmx.models import MixedBayesianNetwork


def cpdag_distance(learned: nx.DiGraph, true: nx.DiGraph) -> int:
    """The number of pairs of nodes that two equivalence classes join differently.

    This is the structural Hamming distance between CPDAGs, so equivalent DAGs score 0.

    Parameters
    ----------
    learned, true : DAG, Bayesian network or PDAG
        They must have the same nodes. A `PDAG` is taken as it is.

    Returns
    -------
    int

    References
    ----------
    .. [1] I. Tsamardinos, L. Brown and C. Aliferis, "The max-min hill-climbing Bayesian network
       structure learning algorithm", Machine Learning 65, 2006.

    Examples
    --------
    >>> from pgmpy.base import DAG
    >>> chain = DAG([("a", "b"), ("b", "c")])
    >>> cpdag_distance(DAG([("c", "b"), ("b", "a")]), chain)
    0
    >>> cpdag_distance(DAG([("a", "b"), ("c", "b")]), chain)
    2
    """
    _check_same_nodes(learned, true)
    return len({frozenset(arc) for arc in _class_arcs(learned) ^ _class_arcs(true)})


def skeleton_precision_recall(learned: nx.Graph, true: nx.Graph) -> tuple[float, float]:
    """The share of learned edges that are true, and of true edges that were learned.

    Parameters
    ----------
    learned, true : graph
        They must have the same nodes. Directions are ignored.

    Returns
    -------
    precision, recall : float
        A share of no edges is 1.

    Examples
    --------
    >>> from pgmpy.base import DAG
    >>> learned = DAG([("b", "a"), ("b", "c"), ("a", "c"), ("c", "d")])
    >>> skeleton_precision_recall(learned, DAG([("a", "b"), ("b", "c"), ("c", "d")]))
    (0.75, 1.0)
    """
    _check_same_nodes(learned, true)
    found, real = ({frozenset(edge) for edge in graph.edges()} for graph in (learned, true))
    n_right = len(found & real)
    return n_right / len(found) if found else 1.0, n_right / len(real) if real else 1.0


def held_out_log_likelihood(
    model: DiscreteBayesianNetwork | LinearGaussianBayesianNetwork | MixedBayesianNetwork,
    data: pd.DataFrame,
) -> float:
    """The mean log-probability of a row of `data` under a fitted network, in nats.

    Parameters
    ----------
    model : DiscreteBayesianNetwork, LinearGaussianBayesianNetwork or MixedBayesianNetwork
    data : pandas.DataFrame
        Columns are matched by name. A column that `to_bayesian_network` binned is cut at the same
        edges. Only a mixed network takes gaps, which it sums out.

    Returns
    -------
    float

    Examples
    --------
    >>> import pandas as pd
    >>> from pgmx.estimators import H2PC
    >>> learner = H2PC(pd.DataFrame({"a": ["heads", "tails"] * 50, "b": [0, 0, 1, 1] * 25}))
    >>> network = learner.to_bayesian_network(learner.estimate())
    >>> round(held_out_log_likelihood(network, pd.DataFrame({"a": ["tails"], "b": [0]})), 3)
    -1.386
    """
    if not (isinstance(model, MixedBayesianNetwork) or getattr(model, "cpds", None)):
        raise TypeError("model must be a fitted network, such as to_bayesian_network returns.")
    model.check_model()
    data = as_frame(data)
    check_known(model.nodes, set(data.columns), "to the data")
    if isinstance(model, MixedBayesianNetwork):
        return float(model.log_likelihood(data[list(model.nodes)], show_progress=False).mean())
    if isinstance(model, LinearGaussianBayesianNetwork):
        return _gaussian_log_likelihood(model, data)
    schema = Schema.of_states(model.states, model.graph)
    codes = {field.name: _codes(field, data[field.name]) for field in schema.fields}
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


def _codes(field: Field, column: pd.Series) -> np.ndarray:
    if field.is_ignored:
        return np.zeros(len(column), dtype=np.int32)
    codes = field.codes(column)
    _check_complete(field.name, codes == MISSING)
    if unseen := column[codes == UNSEEN].drop_duplicates().tolist():
        if field.is_binned:
            field.numbers(column[codes == UNSEEN])  # which names what is wrong with a number
        raise ValueError(
            f"Column {field.name!r} has states that the network lacks: {list_names(unseen)}. "
            "Declare them in state_names= when learning."
        )
    return codes


def _gaussian_log_likelihood(model: LinearGaussianBayesianNetwork, data: pd.DataFrame) -> float:
    schema = Schema.of_states(dict.fromkeys(model.nodes), model.graph)
    values = {field.name: field.numbers(data[field.name]) for field in schema.fields}
    total = 0.0
    for cpd in model.cpds:
        _check_complete(cpd.variable, np.isnan(values[cpd.variable]))
        terms = zip(cpd.beta[1:], cpd.evidence, strict=True)
        residuals = values[cpd.variable] - cpd.beta[0] - sum(b * values[p] for b, p in terms)
        total -= (np.mean((residuals / cpd.std) ** 2) + np.log(2 * np.pi * cpd.std**2)) / 2
    return float(total)


def _check_complete(name: Hashable, gaps: np.ndarray) -> None:
    if gaps.any():
        raise ValueError(f"Column {name!r} has missing cells. Drop those rows first.")
