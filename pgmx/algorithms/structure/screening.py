"""Spare a slow score most families.

Orders are searched on a part of the rows, and only with the parents that a quick look finds
promising. A climb on all the rows then adds the edges that need them, and removes those of chance.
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
# Families of so many parents are large, and each child gets so many of them in a search over
# orders. Fewer are quicker on dense graphs, but with 600 some sparse ones end in a wrong order.
_LARGE, _BUDGET = 3, 1000

ROWS_FOR_ORDERS = 2000
"""Of a long table. Fewer are quicker, and lose weak edges' say in the directions."""

Limit = Callable[[FamilyScore], FamilyScore]


class Searches(NamedTuple):
    whole: Callable[[Score, int, int, Limit], list[Edge]]
    """The learner's own search, given a score, a seed, an effort, and what limits the score."""
    climb: Callable[[Score, list[Edge], list[Edge], Limit], list[Edge]]
    """A tabu search, given a score, a skeleton, the graph to start from, and a limit."""


def screened_search(searches: Searches, seed: int, effort: int, score: Score) -> list[Edge]:
    """The whole search for a quick score, and for a slow one the best of `effort` in stages."""
    if (neighbours := score.neighbours()) is None:
        return searches.whole(score, seed, effort, lambda score: score)
    likely = nx.Graph(neighbours)
    with one_blas_thread():
        found = [_in_stages(score, likely, searches, seed, k) for k in range(effort)]
        return max(found, key=partial(_total, score))


def _in_stages(
    score: Score, likely: nx.Graph, searches: Searches, seed: int, turn: int
) -> list[Edge]:
    few, n_variables = score.thinned(ROWS_FOR_ORDERS, turn), score.table.n_variables

    def limited(own: FamilyScore) -> FamilyScore:
        return _Promising(few, Budgeted(n_variables, _BUDGET, own))

    edges = searches.whole(few, seed + turn, 1, limited)
    joined = nx.compose(likely, nx.moral_graph(nx.DiGraph(edges)))
    skeleton = [(min(pair), max(pair)) for pair in joined.edges]
    return searches.climb(score, skeleton, edges, partial(_Promising, score))


class _Promising(NamedTuple):
    """A `FamilyScore` that refuses, unasked, a family that its own base is likely to outscore."""

    judge: Score
    score: FamilyScore

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        asked = self.judge.is_promising(children, bases, extras)
        return _only(asked, self.score, children, bases, extras)


class Budgeted:
    """A `FamilyScore` that refuses a child's large families once it has had its `budget` of them.

    Where everything depends on everything, nearly every parent set is worth growing, and their
    number is exponential. A family of k parents counts as (k / 3)^3, as its regression does.
    """

    def __init__(self, n_variables: int, budget: float, score: FamilyScore):
        self._score = score
        self._left = np.full(n_variables, float(budget))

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
