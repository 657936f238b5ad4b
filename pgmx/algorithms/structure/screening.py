"""Spare a dear score most families, by searching with a cheap one first.

A cheap score that fits badly adds edges, and may point them wrongly, but seldom leaves out a real
dependence. So the dear one need only look within the Markov blankets of the cheap one's graph.
"""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from pgmx.algorithms.protocols import FamilyScore, Floats, Integers
from pgmx.algorithms.structure.constraints import Edge

# Finite, so that differences of scores stay numbers.
_PROHIBITIVE = 1e15
_LARGE = 3


class WithinBlankets:
    """A `FamilyScore` that refuses, unasked, each parent outside its child's Markov blanket."""

    def __init__(self, score: FamilyScore, blankets: list[list[int]]):
        self._score = score
        self._allowed = np.zeros((len(blankets), len(blankets) + 1), dtype=bool)
        self._allowed[:, -1] = True  # the padding
        for child, blanket in enumerate(blankets):
            self._allowed[child, blanket] = True

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        inside = self._allowed[children[:, None], np.column_stack([bases, extras])].all(axis=1)
        return _only(np.asarray(inside), self._score, children, bases, extras)


class Rationed:
    """A `FamilyScore` that refuses a child's large families once it has had its `ration` of them.

    Where everything depends on everything, nearly every parent set is worth growing, and their
    number is exponential. A family of k parents counts as (k / 3)^3, as its regression does.
    """

    def __init__(self, score: FamilyScore, n_variables: int, ration: float):
        self._score = score
        # Trying every outsider a few times is no runaway, however wide the table.
        self._left = np.full(n_variables, ration * max(n_variables / 20, 1.0))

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


def _only(
    asked: NDArray[np.bool_], score: FamilyScore, children: Integers, *parents: Integers
) -> Floats:
    scores = np.full(len(children), -_PROHIBITIVE)
    scores[asked] = score.families(children[asked], *(array[asked] for array in parents))
    return scores


def total_score(score: FamilyScore, n_variables: int, edges: Collection[Edge]) -> float:
    parents: list[list[int]] = [[] for _ in range(n_variables)]
    for parent, child in edges:
        parents[child].append(parent)
    width = max(map(len, parents))
    bases = np.array([own + [-1] * (width - len(own)) for own in parents], np.int64)
    return float(score.families(np.arange(n_variables), bases, np.full(n_variables, -1)).sum())
