"""Tests given a Markov boundary: their effect sizes, and whether it can stand for all features.

The search for a boundary tries one feature at a time, and loses its power as strata multiply. So
the other features may together explain much of a label. A score test finds that, and needs
so many rows that what it could miss is harmless.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import chdtrc, ndtri

from pgmx._blas import one_blas_thread
from pgmx.algorithms.label_factors.searches import Neighbourhood
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.residuals.effects import Effect, count_table, effect_in_counts
from pgmx.algorithms.residuals.pair_tests import HARMLESS_BIAS, PairTests, residual_tests
from pgmx.algorithms.residuals.regression import fit_target
from pgmx.algorithms.residuals.regressors import Regressors, strata, within_strata
from pgmx.algorithms.residuals.smoothing import Residuals, one_hot, residuals_of
from pgmx.data.dataset import Dataset

_LEVEL = 1e-3  # a higher one sends more labels to the slower test of residuals


def boundary_suffices(regressors: Regressors, targets: Floats, boundary: Sequence[int]) -> bool:
    """Whether the other features, taken together, say nothing more about a label."""
    table = regressors.table
    if table.numbers:
        return False
    if len(boundary) == table.n_variables:
        return True
    n_outside = np.count_nonzero(~np.isin(regressors.owners, boundary))
    # The score test misses a share z √(2 columns) / rows of a label's variance, which can bias the
    # test of a pair by √rows times as many standard errors.
    bias = -ndtri(_LEVEL) * np.sqrt(2 * n_outside / table.n_rows)
    if regressors.left_out_variance or bias > HARMLESS_BIAS:
        return False
    residuals = within_strata(targets, strata(table.codes[list(boundary)]))
    statistics = (regressors.project(residuals) ** 2).sum(axis=0)
    variances = regressors.leverages @ residuals**2 / len(regressors.spectrum.variances)
    freedom = max(len(regressors.spectrum.variances) - len(regressors.owners) + n_outside, 1)
    p_values = chdtrc(freedom, statistics / np.maximum(variances, 1e-9))
    return bool(p_values.min() * len(p_values) > _LEVEL)


class BoundaryEffects:
    """Labels, known by their positions, given what their tests were given."""

    def __init__(self, table: Dataset, labels: Sequence[int], found: Sequence[Neighbourhood]):
        self._table, self._labels, self._found = table, labels, found
        # Edges come label by label, and a label's tests are mostly given the same variables.
        self._strata = lru_cache(maxsize=256)(self._stratify)
        self._regressors = lru_cache(maxsize=4)(lambda given: Regressors(table.select(given)))

    def counts(self, label: int, other: int) -> Floats | None:
        rows, stratum = self._strata(tuple(self._found[label].given(other)))
        first, second = self._labels[label], self._labels[other]
        both = (self._table.known[first] & self._table.known[second])[rows]
        return count_table(
            stratum[both], *(self._table.codes[v][rows[both]] for v in (first, second))
        )

    def effect(self, label: int, other: int) -> Effect | None:
        given = tuple(self._found[label].given(other))
        if self._table.numbers.keys().isdisjoint(given):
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
        given, targets = tuple(self._found[label].boundary), self._targets(label)
        if not self._table.numbers.keys().isdisjoint(given):
            return _regressed(self._regressors(given), targets).values
        (rows, stratum), residuals = self._strata(given), np.zeros(targets.shape)
        is_known = self._table.known[self._labels[label]]
        rows, stratum = rows[is_known[rows]], stratum[is_known[rows]]
        residuals[rows] = within_strata(targets[rows], stratum)
        return residuals

    def _targets(self, label: int) -> Floats:
        codes, known = (own[self._labels[label]] for own in (self._table.codes, self._table.known))
        return one_hot(np.where(known, codes, codes.min()))

    def _stratify(self, given: tuple[int, ...]) -> tuple[Integers, Integers]:
        rows = np.flatnonzero(self._table.known[list(given)].all(axis=0))
        return rows, strata(self._table.codes[list(given)][:, rows])


def _regressed(regressors: Regressors, targets: Floats) -> Residuals:
    with one_blas_thread():
        fits = [fit_target(regressors, y, range(regressors.table.n_variables)) for y in targets.T]
    return residuals_of(regressors, targets, fits, smooth=False)[0]
