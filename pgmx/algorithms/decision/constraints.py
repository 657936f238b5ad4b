"""The best set of positive labels among those that obey linear rules.

A row whose free decision obeys the rules keeps it. Any other is an integer program, which HiGHS
solves exactly; with few labels, trying every set is quicker. The distribution is the model's own:
the rules only narrow the choice.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint, milp

from pgmx.algorithms.decision.combinations import all_combinations, first_occurrences
from pgmx.algorithms.decision.f_measure import CountDistribution, expected_gains

MOST_ENUMERATED = 14  # labels
_SCALE = 1e4  # HiGHS stops within 1e-6 of the optimum
_OPTIONS = {"mip_rel_gap": 0, "presolve": False}


@dataclass(frozen=True, eq=False)
class Constraints:
    """The 0/1 vectors h with `matrix @ h <= bounds`, and from `least` to `most` ones."""

    matrix: sparse.csr_matrix  # includes the two rules on the number of ones
    bounds: np.ndarray
    least: int
    most: int

    def admit(self, chosen: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
        """Whether each set (..., labels) obeys. Any labels not given are taken at their best."""
        matrix, slack = self.matrix, self.bounds
        if labels is not None:
            is_free = ~np.isin(np.arange(matrix.shape[1]), labels)
            matrix, slack = matrix[:, labels], slack - matrix.minimum(0) @ is_free
        totals = matrix @ chosen.reshape(-1, chosen.shape[-1]).T
        return (slack >= totals.T).all(axis=1).reshape(chosen.shape[:-1])

    def best_sum(self, gains: np.ndarray, size: int | None = None) -> np.ndarray | None:
        """The set, of this size if given, with the largest sum of gains. None if none obeys."""
        if len(gains) <= MOST_ENUMERATED:
            sets, sizes = self._admitted
            sets = sets if size is None else sets[sizes == size]
            return sets[(sets @ gains).argmax()] if len(sets) else None
        rules = [LinearConstraint(self.matrix, ub=self.bounds)]
        if size is not None:
            rules.append(LinearConstraint(np.ones(len(gains)), size, size))
        return _solve(gains, rules)

    def best_sums(self, gains: np.ndarray) -> np.ndarray:
        """The same for each row of `gains`, at any size."""
        sizes = (gains > 0).sum(axis=1, keepdims=True).clip(self.least, self.most)
        chosen = np.argsort(-gains, axis=1, kind="stable").argsort(axis=1) < sizes
        for row in np.flatnonzero(~self.admit(chosen)):
            chosen[row] = _required(self.best_sum(gains[row]))
        return chosen

    @cached_property
    def _admitted(self) -> tuple[np.ndarray, np.ndarray]:
        """Every set that obeys, and its size."""
        sets = all_combinations(np.full(self.matrix.shape[1], 2)) > 0
        sets = sets[self.admit(sets)]
        return sets, sets.sum(axis=1)

    def check(self) -> None:
        _required(self.best_sum(np.zeros(self.matrix.shape[1])))

    def best_for_f(
        self, factors: Sequence[CountDistribution], order: np.ndarray, row: int, beta: float
    ) -> np.ndarray:
        """One row's set with the best expected F-measure. `order` sorts the factors' labels."""
        gains, p_empty = expected_gains(factors, np.array([row]), beta, max(self.most, 1))
        by_size = np.vstack([np.zeros(len(order)), gains[0][:, order]])
        sizes = np.arange(len(by_size))
        free = np.argsort(-by_size, axis=1, kind="stable").argsort(axis=1) < sizes[:, None]
        ceilings = (by_size * free).sum(axis=1)
        ceilings[0] = p_empty[0]
        best, highest, obeys = None, -1.0, self.admit(free)
        for size in sorted(range(self.least, self.most + 1), key=lambda size: -ceilings[size]):
            if ceilings[size] <= highest:
                break
            chosen = free[size] if obeys[size] else self.best_sum(by_size[size], size)
            if chosen is None:
                continue
            if (value := by_size[size] @ chosen if size else p_empty[0]) > highest:
                best, highest = chosen, value
        return _required(best)

    def best_combinations(
        self, partition: Sequence[Sequence[int]], sets: list[np.ndarray], scores: list[np.ndarray]
    ) -> list[int] | None:
        """Which of each factor's sets (C, labels) to take, for the largest sum of scores (C,).

        None if every choice that obeys has a score of minus infinity.
        """
        places, effects = [], []
        for labels, listed, score in zip(partition, sets, scores, strict=True):
            ranked = np.argsort(-score, kind="stable")[: np.isfinite(score).sum()]
            effect = self.matrix[:, list(labels)] @ listed[ranked].T
            # Of the sets that the rules cannot tell apart, only the best can be chosen.
            kept = first_occurrences(effect.T)[0]
            places.append(ranked[kept])
            effects.append(effect[:, kept])
        if not all(map(len, places)):
            return None
        owners = np.arange(len(places)).repeat([len(found) for found in places])
        one_each = sparse.csr_matrix((np.ones(len(owners)), (owners, np.arange(len(owners)))))
        gains = [
            score[found] - score[found[0]] for score, found in zip(scores, places, strict=True)
        ]
        rules = [
            LinearConstraint(np.hstack(effects), ub=self.bounds),
            LinearConstraint(one_each, 1, 1),
        ]
        chosen = _solve(np.concatenate(gains), rules)
        return None if chosen is None else np.concatenate(places)[chosen].tolist()


def _solve(gains: np.ndarray, rules: list[LinearConstraint]) -> np.ndarray | None:
    found = milp(-_SCALE * gains, constraints=rules, integrality=1, bounds=(0, 1), options=_OPTIONS)
    return None if found.x is None else found.x > 0.5


def _required(chosen: np.ndarray | None) -> np.ndarray:
    if chosen is None:
        raise ValueError(
            "The constraints contradict each other, or need a state that a label never had: "
            "no label set obeys them all."
        )
    return chosen
