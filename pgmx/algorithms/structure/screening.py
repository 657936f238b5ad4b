"""Scores that refuse some families, to spare a slow one."""

from typing import NamedTuple

import numpy as np

from pgmx.algorithms.protocols import FamilyScore, Floats, Integers, Mask, Score

# Finite, so that differences of scores stay numbers.
_PROHIBITIVE = 1e15
# Parents. Smaller families are too few to need a budget.
_LARGE = 3


class Promising(NamedTuple):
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
