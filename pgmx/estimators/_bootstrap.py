"""How often each edge is learned from resamples of the rows.

Rows are drawn without replacement, since a search takes copies for a pattern. That alone would give
no strength to the real edges that one search just misses, and those are most of its errors. So the
resamples' rows are also weighted up, by a range of factors: the weaker an edge, the fewer show it.
"""

from collections import Counter, defaultdict
from dataclasses import replace
from inspect import signature
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from pgmpy.base import DAG, PDAG
from pgmpy.causal_discovery import ExpertKnowledge

from pgmx._running import run_tasks
from pgmx.algorithms.protocols import Edge
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.algorithms.structure.directions import unsettled_edges
from pgmx.algorithms.structure.equivalence import reversible_edges
from pgmx.ci_tests import batch as tests
from pgmx.data.arguments import check_count
from pgmx.data.dataset import Dataset
from pgmx.data.names import check_known
from pgmx.data.rows.canonical import distinct_rows
from pgmx.estimators._hybrid import H2PC, HybridLearner
from pgmx.estimators._knowledge import read_knowledge
from pgmx.estimators._learned_graph import check_return_type, learned_graph
from pgmx.estimators._structure_learning import Settings, learn_edges
from pgmx.estimators._table_learner import TABLE_ARGUMENTS
from pgmx.structure_score import batch as scores

# A smaller share loses weak edges, and a larger one repeats the table's own chance patterns.
_SHARE = 0.8
# Of a row. From 1, the resamples count for 0.8 to 1.3 tables. More would let in chance edges.
_HEAVIEST = 1.6


class _Learned(NamedTuple):
    edges: list[Edge]
    undirected: set[Edge]
    doubted: set[Edge]
    """Directed only by a collider that rests on little. About three in four are right."""


class BootstrapEdges(NamedTuple):
    edges: pd.DataFrame
    network: DAG | PDAG


def bootstrap_edges(
    data: pd.DataFrame | HybridLearner,
    n_resamples: int = 100,
    threshold: float = 0.5,
    *,
    max_indegree: int | None = None,
    expert_knowledge: ExpertKnowledge | None = None,
    n_jobs: int | None = -1,
    random_state: int | None = 0,
    show_progress: bool = True,
    **options: Any,
) -> BootstrapEdges:
    """Learn a network from each of many resamples, and count how often each edge appears.

    Parameters
    ----------
    data : pandas.DataFrame, H2PC or MMHC
        The table, or a learner that holds it.
    n_resamples : int
        How many times four fifths of the rows are drawn, without replacement. Each draw costs
        about one search. Groups and blocks of time are drawn whole.
    threshold : float
        The least strength of an edge in the averaged network.
    max_indegree, expert_knowledge, n_jobs, random_state, show_progress
        As for `H2PC.estimate`.
    **options
        Any other argument of `H2PC.estimate`, or of `H2PC` if `data` is a table.

    Returns
    -------
    edges : pandas.DataFrame
        A row for each `source` and `target` seen, strongest first. `strength` is the share of
        resamples that join the two. `direction` is the share of those that point this way, where
        an unsettled arrow is shared between the two. Both can be read as probabilities.
    network : pgmpy.base.DAG, or PDAG by `return_type`
        The averaged network. An edge that would close a cycle gives way to stronger ones.

    References
    ----------
    Friedman, Goldszmidt and Wyner (1999). Data analysis with Bayesian networks: a bootstrap
    approach. Uncertainty in Artificial Intelligence 15.

    Examples
    --------
    >>> import pandas as pd
    >>> df = pd.DataFrame({"rain": [0, 1] * 50, "wet": [0, 1] * 50, "day": [0, 0, 1, 1] * 25})
    >>> edges, network = bootstrap_edges(df, n_resamples=5)
    >>> edges.head(1)
      source target  strength  direction
    0   rain    wet       1.0        0.5
    """
    check_count(n_resamples, "n_resamples")
    if not 0 <= threshold <= 1:
        raise ValueError(f"threshold must be between 0 and 1, not {threshold!r}.")
    learner, return_type = _learner(data, options, show_progress), options.pop("return_type", "dag")
    check_return_type(return_type)
    if options.pop("hidden", False):
        raise ValueError("Each resample would have hidden nodes of its own. Drop hidden=True.")
    settings = learner._settings(random_state, **options, n_jobs=1, show_progress=False)
    if tests.has_own_data(settings.ci_test) or scores.has_own_data(settings.scoring_method):
        raise ValueError(
            "A test or score from outside pgmx reads its own data, which cannot be resampled. "
            "Pass its name or its class."
        )
    table = learner._table
    constraints = read_knowledge(expert_knowledge, max_indegree, table)
    seeds = np.random.default_rng(settings.seed).integers(2**32, size=n_resamples)
    weights = 1 + (_HEAVIEST - 1) * (np.arange(n_resamples) + 0.5) / n_resamples
    learned = run_tasks(
        _learn_from_resample,
        (distinct_rows(table), settings, constraints),
        zip(seeds.tolist(), weights.tolist(), strict=True),
        n_jobs=n_jobs,
        description="Resampling",
        show_progress=show_progress,
    )
    votes = _Votes(learned)
    ranked = sorted(votes.pointing, key=lambda arc: (-votes.joined[arc], -votes.pointing[arc], arc))
    edges = pd.DataFrame(
        {
            "source": [table.names[u] for u, _ in ranked],
            "target": [table.names[v] for _, v in ranked],
            "strength": np.array([votes.joined[arc] for arc in ranked]) / n_resamples,
            "direction": np.array([votes.pointing[arc] / votes.joined[arc] for arc in ranked]),
        }
    )
    strong = [arc for arc in ranked if votes.joined[arc] / n_resamples >= threshold]
    averaged = _average(strong, votes, [own.edges for own in learned], constraints)
    network = learned_graph(learner._reading, table, averaged, settings, constraints, return_type)
    return BootstrapEdges(edges, network)


def _learner(
    data: pd.DataFrame | HybridLearner, options: dict[str, Any], show_progress: bool
) -> HybridLearner:
    """The learner that holds the table. Its arguments are taken out of `options`."""
    of_table = {name: options.pop(name) for name in TABLE_ARGUMENTS if name in options}
    try:
        check_known(options, [*TABLE_ARGUMENTS, *signature(H2PC.estimate).parameters], "argument")
    except ValueError as error:
        raise TypeError(*error.args) from None
    if not isinstance(data, HybridLearner):
        return H2PC(data, show_progress=show_progress, **of_table)
    if of_table:
        raise TypeError(f"Pass {', '.join(of_table)} to the learner, which has read its table.")
    return data


def _learn_from_resample(
    shared: tuple[Dataset, Settings, Constraints], draw: tuple[int, float]
) -> _Learned:
    (table, settings, constraints), (seed, weight) = shared, draw
    rows = table.subsampled(np.random.default_rng(seed), _SHARE)
    weighted = replace(rows, weights=weight * rows.row_weights)
    edges = learn_edges(weighted, replace(settings, seed=seed), constraints)
    unsettled = unsettled_edges(rows, edges, constraints, scores.default_score)
    reversible = reversible_edges(edges, constraints.fixed_directions(edges))
    return _Learned(edges, unsettled & reversible, unsettled - reversible)


class _Votes:
    """For each arc, the resamples that join its ends, leave it undirected, or point it this way."""

    def __init__(self, learned: list[_Learned]):
        self.joined: Counter[Edge] = Counter()
        self.undirected: Counter[Edge] = Counter()
        self.pointing: dict[Edge, float] = defaultdict(float)
        for edges, undirected, doubted in learned:
            for u, v in edges:
                self.joined.update([(u, v), (v, u)])
                if (u, v) in undirected:
                    self.undirected.update([(u, v), (v, u)])
                back = 1 / 2 if (u, v) in undirected else 1 / 4 if (u, v) in doubted else 0
                self.pointing[u, v] += 1 - back
                if back:
                    self.pointing[v, u] += back


def _average(
    strong: list[Edge], votes: _Votes, dags: list[list[Edge]], constraints: Constraints
) -> list[Edge]:
    # Edges that are mostly undirected follow one DAG: their near ties would invent v-structures.
    wanted = set(strong)
    typical = set(max(dags, key=lambda edges: sum(2 * (e in wanted) - 1 for e in edges)))
    graph = nx.empty_graph(constraints.n_variables, create_using=nx.DiGraph)
    graph.add_edges_from(constraints.required)
    for arc in strong:
        follows_typical = 2 * votes.undirected[arc] > votes.joined[arc] and arc[::-1] in typical
        for u, v in (arc[::-1], arc) if follows_typical else (arc,):
            if graph.in_degree(v) < constraints.max_indegree and not nx.has_path(graph, v, u):
                graph.add_edge(u, v)
    return list(graph.edges)
