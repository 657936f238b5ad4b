"""The best set of positive labels among those that obey linear rules.

A row whose free decision obeys the rules keeps it. Any other is an integer program, which HiGHS
solves exactly; with few labels, trying every set is quicker. The distribution is the model's own:
the rules only narrow the choice.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint, milp

from pgmx.algorithms.decision.combinations import UNKNOWN, all_combinations, first_occurrences
from pgmx.algorithms.decision.f_measure import CountDistribution, expected_gains

_MOST_ENUMERATED = 14  # labels; with more, trying every set takes longer than HiGHS
_SCALE = 1e4  # HiGHS stops within 1e-6 of the optimum
_OPTIONS = {"mip_rel_gap": 0, "presolve": False}


class Options(NamedTuple):
    """The sets of positive labels that one factor offers, and their scores."""

    labels: np.ndarray
    sets: np.ndarray  # (C, labels)
    scores: np.ndarray
    flip_costs: np.ndarray | None = None  # if given, the last set's labels flip at these costs


@dataclass(frozen=True, eq=False)
class Constraints:
    """The 0/1 vectors h with `matrix @ h <= bounds`, and from `least` to `most` ones.

    An argument `fixed` holds 0 or 1 for each label that is known, and `UNKNOWN` for the others.
    """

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

    def best_sum(
        self, gains: np.ndarray, fixed: np.ndarray, size: int | None = None
    ) -> np.ndarray | None:
        """The set, of this size if given, with the largest sum of gains. None if none obeys."""
        if len(gains) <= _MOST_ENUMERATED:
            sets, sizes = self._admitted
            sets = sets if size is None else sets[sizes == size]
            sets = sets[_agree(sets, fixed)]
            return sets[(sets @ gains).argmax()] if len(sets) else None
        rules = [LinearConstraint(self.matrix, ub=self.bounds)]
        if size is not None:
            rules.append(LinearConstraint(np.ones(len(gains)), size, size))
        return _solve(gains, rules, fixed == 1, fixed != 0)

    def best_sums(self, gains: np.ndarray, fixed: np.ndarray) -> np.ndarray:
        """The same for each row of `gains`, at any size."""
        chosen, is_settled = self._best_by_size_alone(gains, fixed)
        for row in np.flatnonzero(~is_settled):
            chosen[row] = _required(self.best_sum(gains[row], fixed[row]))
        return chosen

    def first_contradicted(self, fixed: np.ndarray) -> int | None:
        """The first row whose known labels no set can complete."""
        gains = np.zeros(fixed.shape)
        rows = np.flatnonzero(~self._best_by_size_alone(gains, fixed)[1])
        rows = rows[first_occurrences(fixed[rows])[0]].tolist()
        return next((row for row in rows if self.best_sum(gains[row], fixed[row]) is None), None)

    def _best_by_size_alone(
        self, gains: np.ndarray, fixed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's best set under the rules on size, and whether it obeys the others too."""
        gains = np.select([fixed == 1, fixed == 0], [np.inf, -np.inf], gains)
        sizes = (gains > 0).sum(axis=1, keepdims=True).clip(self.least, self.most)
        chosen = np.argsort(-gains, axis=1, kind="stable").argsort(axis=1) < sizes
        return chosen, self.admit(chosen) & _agree(chosen, fixed)

    @cached_property
    def _admitted(self) -> tuple[np.ndarray, np.ndarray]:
        """Every set that obeys, and its size."""
        sets = all_combinations(np.full(self.matrix.shape[1], 2)) > 0
        sets = sets[self.admit(sets)]
        return sets, sets.sum(axis=1)

    def check(self) -> None:
        n_labels = self.matrix.shape[1]
        _required(self.best_sum(np.zeros(n_labels), np.full(n_labels, UNKNOWN)))

    def best_for_f(
        self,
        factors: Sequence[CountDistribution],
        order: np.ndarray,
        row: int,
        beta: float,
        fixed: np.ndarray,
    ) -> np.ndarray:
        """One row's set with the best expected F-measure. `order` sorts the factors' labels."""
        gains, p_empty = expected_gains(factors, np.array([row]), beta, max(self.most, 1))
        by_size = np.vstack([np.zeros(len(order)), gains[0][:, order]])
        sizes = np.arange(len(by_size))
        free = np.argsort(-by_size, axis=1, kind="stable").argsort(axis=1) < sizes[:, None]
        ceilings = (by_size * free).sum(axis=1)
        ceilings[0] = p_empty[0]
        best, highest, obeys = None, -1.0, self.admit(free) & _agree(free, fixed)
        for size in sorted(range(self.least, self.most + 1), key=lambda size: -ceilings[size]):
            if ceilings[size] <= highest:
                break
            chosen = free[size] if obeys[size] else self.best_sum(by_size[size], fixed, size)
            if chosen is None:
                continue
            if (value := by_size[size] @ chosen if size else p_empty[0]) > highest:
                best, highest = chosen, value
        return _required(best)

    def best_combinations(self, factors: Sequence[Options]) -> list[tuple[int, np.ndarray]] | None:
        """For the largest sum of scores: the set that each factor takes, and its flipped labels.

        None if every choice that obeys has a score of minus infinity.
        """
        programs = [self._variables(options) for options in factors]
        if not all(len(program.places) for program in programs):
            return None
        own_rules = sparse.block_diag([program.rules for program in programs])
        rules = [
            LinearConstraint(np.hstack([program.effects for program in programs]), ub=self.bounds),
            LinearConstraint(own_rules, *np.hstack([program.limits for program in programs])),
        ]
        chosen = _solve(np.concatenate([program.gains for program in programs]), rules)
        if chosen is None:
            return None
        found, ends = [], np.cumsum([len(program.gains) for program in programs])
        for options, program, own in zip(factors, programs, np.split(chosen, ends), strict=False):
            taken, is_flipped = np.split(own, [len(program.places)])
            flips = np.isin(np.arange(len(options.labels)), program.flips[is_flipped])
            found.append((int(program.places[taken.argmax()]), flips))
        return found

    def _variables(self, options: Options) -> "_Variables":
        labels, sets, scores, flip_costs = options
        matrix = self.matrix[:, labels]
        ranked = np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]
        # Of the sets that the rules cannot tell apart, only the best can be chosen.
        places = ranked[first_occurrences((matrix @ sets[ranked].T).T)[0]]
        flips, costs = np.empty(0, np.intp), np.empty(0)
        if flip_costs is not None:
            places = np.append(places, len(sets) - 1)
            flips = np.flatnonzero(np.isfinite(flip_costs))
            costs = flip_costs[flips]
        moves = matrix[:, flips].toarray() * np.where(sets[-1, flips], -1, 1)
        # One set is taken, and a label flips only if that is the last one.
        rules = sparse.block_diag([np.ones((1, len(places))), sparse.identity(len(flips))], "lil")
        if len(flips):
            rules[1:, len(places) - 1] = -1
        return _Variables(
            places,
            flips,
            np.append(scores[places] - scores.max(), -costs),
            np.hstack([matrix @ sets[places].T, moves]),
            rules,
            np.array([[1, 1]] + [[-1, 0]] * len(flips)).T,
        )


class _Variables(NamedTuple):
    """One factor's part of an integer program: a variable for each set, then for each flip."""

    places: np.ndarray
    flips: np.ndarray
    gains: np.ndarray
    effects: np.ndarray  # on each of the user's rules
    rules: sparse.lil_matrix  # among these variables alone
    limits: np.ndarray  # of those: lower, then upper


def _agree(sets: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    return ((sets == fixed) | (fixed == UNKNOWN)).all(axis=-1)


def _solve(
    gains: np.ndarray,
    rules: list[LinearConstraint],
    lower: np.ndarray | int = 0,
    upper: np.ndarray | int = 1,
) -> np.ndarray | None:
    bounds = 1.0 * lower, 1.0 * upper
    found = milp(-_SCALE * gains, constraints=rules, integrality=1, bounds=bounds, options=_OPTIONS)
    return None if found.x is None else found.x > 0.5


def _required(chosen: np.ndarray | None) -> np.ndarray:
    if chosen is None:
        raise ValueError(
            "The constraints contradict each other, or need a state that a label never had: "
            "no label set obeys them all."
        )
    return chosen
