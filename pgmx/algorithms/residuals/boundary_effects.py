"""Effect sizes for the searches that test two labels given a few variables."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pgmx._blas import one_blas_thread
from pgmx.algorithms.label_factors.searches import Neighbourhood
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.residuals.effects import Effect, count_table, effect_in_counts
from pgmx.algorithms.residuals.pair_tests import PairTests, residual_tests
from pgmx.algorithms.residuals.regression import fit_target
from pgmx.algorithms.residuals.regressors import Regressors, strata, within_strata
from pgmx.algorithms.residuals.smoothing import Residuals, one_hot, residuals_of
from pgmx.data.dataset import Dataset


class BoundaryEffects:
    """Labels, known by their positions, given what their tests were given."""

    def __init__(self, table: Dataset, labels: Sequence[int], found: Sequence[Neighbourhood]):
        self._table, self._labels, self._found = table, labels, found
        # Edges come label by label, and a label's tests are mostly given the same variables.
        self._strata = lru_cache(maxsize=256)(self._stratify)
        self._regressors = lru_cache(maxsize=4)(lambda given: Regressors(table.select(given)))

    def counts(self, label: int, other: int) -> Floats | None:
        rows, stratum = self._strata(tuple(self._found[label].given(other)))
        first, second = (self._table.codes[self._labels[i]][rows] for i in (label, other))
        return count_table(stratum, first, second)

    def effect(self, label: int, other: int) -> Effect | None:
        given = tuple(self._found[label].given(other))
        if self._table.numbers.keys().isdisjoint(given):
            counts = self.counts(label, other)
            return None if counts is None else effect_in_counts(counts)
        first, second, regressors = (
            self._targets(label),
            self._targets(other),
            self._regressors(given),
        )
        residuals = _regressed(regressors, np.c_[first, second])
        starts = np.cumsum([0, first.shape[1], second.shape[1]])
        states_first = sorted(range(len(given)), key=regressors.table.numbers.__contains__)
        tests = PairTests.of(regressors, residuals, starts, [states_first] * 2)
        return tests.effect(0, 1, residual_tests(tests, 0))

    def residuals(self, label: int) -> Floats:
        """(rows, targets): what its boundary leaves of a label, and zero where that has a gap."""
        given, targets = tuple(self._found[label].boundary), self._targets(label)
        if not self._table.numbers.keys().isdisjoint(given):
            return _regressed(self._regressors(given), targets).values
        (rows, stratum), residuals = self._strata(given), np.zeros(targets.shape)
        residuals[rows] = within_strata(targets[rows], stratum)
        return residuals

    def _targets(self, label: int) -> Floats:
        return one_hot(self._table.codes[self._labels[label]])

    def _stratify(self, given: tuple[int, ...]) -> tuple[slice | Integers, Integers]:
        known = self._table.select(given).known.all(axis=0)
        rows = slice(None) if known.all() else np.flatnonzero(known)
        return rows, strata(self._table.codes[list(given)][:, rows])


def _regressed(regressors: Regressors, targets: Floats) -> Residuals:
    with one_blas_thread():
        fits = [fit_target(regressors, y, range(regressors.table.n_variables)) for y in targets.T]
    return residuals_of(regressors, targets, fits, smooth=False)[0]
