"""What the tests of labels given a few variables found, with the effect sizes behind them."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pgmx._blas import one_blas_thread
from pgmx.algorithms.independence.strata import strata
from pgmx.algorithms.label_factors.searches import Neighbourhood
from pgmx.algorithms.label_factors.significance import PValues
from pgmx.algorithms.least_squares import less_means
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.residuals.effects import Effect, count_table, effect_in_counts
from pgmx.algorithms.residuals.pair_tests import PairTests, residual_tests
from pgmx.algorithms.residuals.regression import fit_target
from pgmx.algorithms.residuals.regressors import Regressors
from pgmx.algorithms.residuals.smoothing import Residuals, as_targets, residuals_of
from pgmx.data.dataset import Dataset


class Evidence:
    """Labels are known by their positions, and features as variables of the `table`."""

    def __init__(self, table: Dataset, labels: list[int], found: Sequence[Neighbourhood]) -> None:
        self.table, self.labels, self.found = table, labels, found
        self.p_values, self.features = PValues.of(found), [own.features for own in found]
        # Edges come label by label, and a label's tests are mostly given the same variables.
        self._strata = lru_cache(maxsize=256)(self._stratify)
        self._regressors = lru_cache(maxsize=4)(lambda given: Regressors(table.select(given)))

    def counts(self, label: int, other: int) -> Floats | None:
        rows, stratum = self._strata(tuple(self.found[label].given(other)))
        pair = self.labels[label], self.labels[other]
        both = (self.table.known[pair[0]] & self.table.known[pair[1]])[rows]
        return count_table(stratum[both], *(self.table.codes[v][rows[both]] for v in pair))

    def effect(self, label: int, other: int) -> Effect | None:
        """In the first label's test."""
        given = tuple(self.found[label].given(other))
        if self.table.numbers.keys().isdisjoint(given):
            counts = self.counts(label, other)
            return None if counts is None else effect_in_counts(counts)
        first, second = self._targets(label), self._targets(other)
        regressors = self._regressors(given)
        residuals = _regressed(regressors, np.c_[first, second])
        starts = np.cumsum([0, first.shape[1], second.shape[1]])
        states_first = sorted(range(len(given)), key=regressors.table.numbers.__contains__)
        tests = PairTests(regressors, residuals, starts, [states_first] * 2)
        return tests.effect(0, 1, residual_tests(tests, 0)[1][1])

    def residuals(self, label: int) -> Floats:
        """(rows, targets): what its boundary leaves of a label, and zero where that has a gap."""
        given, targets = tuple(self.found[label].boundary), self._targets(label)
        if not self.table.numbers.keys().isdisjoint(given):
            return _regressed(self._regressors(given), targets).values
        (rows, stratum), residuals = self._strata(given), np.zeros(targets.shape)
        is_known = self.table.known[self.labels[label]]
        rows, stratum = rows[is_known[rows]], stratum[is_known[rows]]
        residuals[rows] = less_means(targets[rows].T, stratum).T
        return residuals

    def _targets(self, label: int) -> Floats:
        codes, known = (own[self.labels[label]] for own in (self.table.codes, self.table.known))
        return as_targets(np.where(known, codes, codes.min()))

    def _stratify(self, given: tuple[int, ...]) -> tuple[Integers, Integers]:
        rows = np.flatnonzero(self.table.known[list(given)].all(axis=0))
        return rows, strata(self.table.codes[list(given)][:, rows])


def _regressed(regressors: Regressors, targets: Floats) -> Residuals:
    with one_blas_thread():
        fits = [fit_target(regressors, y, range(regressors.table.n_variables)) for y in targets.T]
    return residuals_of(regressors, targets, fits, smooth=False)[0]
