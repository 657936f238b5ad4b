"""Spare a slow score most families, by searching with a quick one first.

A quick score that fits badly adds edges, and may point them wrongly, but seldom leaves out a real
dependence. So the slow one need only look within the Markov blankets of the quick one's graph.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import networkx as nx
import numpy as np

from pgmx._blas import one_blas_thread
from pgmx.algorithms.protocols import Edge, FamilyScore, Floats, Integers, Mask, Score, padded

# Finite, so that differences of scores stay numbers.
_PROHIBITIVE = 1e15
# Families of so many parents are large. Each child gets so many of them in the first search over
# orders, and in a later one. More find better orders in dense graphs.
_LARGE, _FIRST_BUDGET, _LATER_BUDGET = 3, 2500, 300


class Searches(NamedTuple):
    whole: Callable[[Score, int, int, Callable[[FamilyScore], FamilyScore]], list[Edge]]
    """The learner's own search, given a score, a seed, an effort, and what limits the score."""
    climb: Callable[[Score, list[Edge], list[Edge]], list[Edge]]
    """A tabu search, given a score, a skeleton and the graph to start from."""


def screened_search(
    searches: Searches, seed: int, effort: int, score: Score, draft: bool
) -> list[Edge]:
    """The whole search for a quick score, and for a slow one the best of `effort` in stages."""
    n_variables, rough = score.table.n_variables, score.rough()
    if rough is None:
        return searches.whole(score, seed, 1 if draft else effort, lambda score: score)
    if draft:
        return searches.whole(rough, seed, 1, partial(Budgeted, n_variables, _FIRST_BUDGET))
    with one_blas_thread():
        found = [_in_stages(score, searches, seed + k) for k in range(effort)]
        return max(found, key=partial(_total, score))


def _in_stages(score: Score, searches: Searches, seed: int) -> list[Edge]:
    n_variables, (first, *later) = score.table.n_variables, score.stages(seed)
    edges = searches.whole(first, seed, 1, partial(Budgeted, n_variables, _FIRST_BUDGET))
    graph = nx.empty_graph(n_variables, nx.DiGraph)
    graph.add_edges_from(edges)
    skeleton = [(min(pair), max(pair)) for pair in nx.moral_graph(graph).edges]

    def limited(score: FamilyScore) -> FamilyScore:
        return Budgeted(n_variables, _LATER_BUDGET, _WithinSkeleton(n_variables, skeleton, score))

    for stage in later:
        edges = searches.whole(stage, seed, 1, limited)
    return searches.climb(score, skeleton, edges)


class _WithinSkeleton:
    """A `FamilyScore` that refuses, unasked, each parent that is no neighbour of its child."""

    def __init__(self, n_variables: int, skeleton: Collection[Edge], score: FamilyScore):
        self._score = score
        self._allowed = np.zeros((n_variables, n_variables + 1), dtype=bool)
        self._allowed[:, -1] = True  # the padding
        for u, v in skeleton:
            self._allowed[u, v] = self._allowed[v, u] = True

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        inside = self._allowed[children[:, None], np.column_stack([bases, extras])].all(axis=1)
        return _only(np.asarray(inside), self._score, children, bases, extras)


class Budgeted:
    """A `FamilyScore` that refuses a child's large families once it has had its `budget` of them.

    Where everything depends on everything, nearly every parent set is worth growing, and their
    number is exponential. A family of k parents counts as (k / 3)^3, as its regression does.
    """

    def __init__(self, n_variables: int, budget: float, score: FamilyScore):
        self._score = score
        # Trying every other variable a few times is no runaway, however wide the table.
        self._left = np.full(n_variables, budget * max(n_variables / 20, 1.0))

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        n_parents = (bases >= 0).sum(axis=1) + (extras >= 0)
        costs = np.where(n_parents < _LARGE, 0, (n_parents / _LARGE) ** 3)
        ranking = np.lexsort((costs, children))
        owners, totals = children[ranking], costs[ranking].cumsum()
        before = np.append(0, totals)[owners.searchsorted(owners)]
        granted = costs == 0
        granted[ranking] |= totals - before <= self._left[owners]
        self._left -= np.bincount(children, costs * granted, len(self._left))
        return _only(granted, self._score, children, bases, extras)


def _only(asked: Mask, score: FamilyScore, children: Integers, *parents: Integers) -> Floats:
    scores = np.full(len(children), -_PROHIBITIVE)
    scores[asked] = score.families(children[asked], *(array[asked] for array in parents))
    return scores


def _total(score: Score, edges: Collection[Edge]) -> float:
    parents: list[list[int]] = [[] for _ in score.table.names]
    for parent, child in edges:
        parents[child].append(parent)
    children = np.arange(len(parents))
    return float(score.families(children, padded(parents), np.full(len(parents), -1)).sum())
