"""Fisher's z test of partial correlation, in batches."""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_ndtr

from pgmx.algorithms.independence.base import Asker, BatchTest
from pgmx.algorithms.protocols import Floats, Integers, Outcome, Variables, padded
from pgmx.algorithms.regression.logit import gram
from pgmx.algorithms.regression.normality import standardized
from pgmx.data.dataset import Dataset
from pgmx.kernels.gaussian import EXPLAINED, residual_moments

# So many tests cost less in one call than a few of them in several.
_TESTS_AT_ONCE = 1000


class CorrelationTest(BatchTest):
    """From one correlation matrix, but for the tests that gaps or interventions cost rows."""

    def __init__(self, table: Dataset):
        self.table = table
        rows = standardized(table, "Fisher's z test")[0]
        values, variables = np.array(list(rows.numbers.values())), np.arange(table.n_variables)
        self._has_gaps = np.append(np.isnan(values).any(axis=1), False)  # the last is padding
        self._sometimes_set = np.isin(variables, list(table.sometimes_set))
        self._always_set = np.isin(variables, list(table.always_set))
        self._reads_rows = bool(self._has_gaps.any() or table.sometimes_set)
        self._correlations = gram(np.nan_to_num(values), rows.row_weights) / rows.row_weights.sum()
        self._rows = rows if self._reads_rows else rows.take(np.arange(0))

    def log_p_values(self, x: int, ys: Variables, given: Variables) -> Floats:
        return self.log_p_values_each(x, ys, np.tile(np.asarray(given, np.int64), (len(ys), 1)))

    def log_p_values_each(
        self, x: int, ys: Variables, givens: Sequence[Variables] | Integers
    ) -> Floats:
        return self._test(x, ys, padded(givens))[1]

    def outcome(self, x: int, y: int, given: Variables) -> Outcome:
        z, log_p, freedom, correlation = (float(v[0]) for v in self._test(x, [y], padded([given])))
        return Outcome(z, log_p, freedom, abs(correlation))

    def _asker(self, x: int, ys: Variables, sets: Integers) -> Asker:
        if self._reads_rows or not 0 < len(ys) * len(sets) <= _TESTS_AT_ONCE:
            return super()._asker(x, ys, sets)
        found = self.log_p_values_each(x, np.tile(ys, len(sets)), sets.repeat(len(ys), axis=0))
        table = found.reshape(len(sets), -1).tolist()
        columns = {int(y): i for i, y in enumerate(ys)}
        return lambda row, asked, given: [table[row][columns[y]] for y in asked]

    def _test(self, x: int, ys: Variables, givens: Integers) -> tuple[Floats, ...]:
        xs, ys = np.full(len(ys), x), np.array(ys, np.int64)
        residual_moments(self._correlations, xs, givens, ys, moments := np.empty((4, len(ys))))
        n_rows = np.full(len(ys), float(self.table.n_samples))
        if self._reads_rows:
            sets = np.column_stack([givens, xs, ys])
            partial = self._has_gaps[sets].any(1) | self._sometimes_set[sets[:, -2:]].any(1)
            for i in np.flatnonzero(partial):
                moments[:, i], n_rows[i] = self._on_complete_rows(sets[i][sets[i] >= 0])
        left_x, left_y, covariance, _ = moments
        varies = np.minimum(left_x, left_y) > EXPLAINED
        if self._always_set[x]:
            varies &= ~self._always_set[ys]
        correlation = varies * covariance / np.sqrt(np.where(varies, left_x * left_y, 1))
        freedom = np.maximum(n_rows - (givens >= 0).sum(axis=1) - 3, 0)
        z = np.sqrt(freedom) * np.arctanh(np.clip(correlation, -1 + 1e-15, 1 - 1e-15))
        return z, np.minimum(np.log(2) + log_ndtr(-np.abs(z)), 0), freedom, correlation

    def _on_complete_rows(self, variables: Integers) -> tuple[Floats, float]:
        rows = self._rows.testable(variables[-2:].tolist(), variables[:-2].tolist())
        values = np.array([self._rows.numbers[v][rows] for v in variables.tolist()])
        weights, moments = self._rows.row_weights[rows], np.zeros((4, 1))
        if len(weights) > 1:
            aweights = None if self.table.weights is None else weights
            covariances = np.cov(values, bias=True, aweights=aweights)
            places = np.arange(len(values))
            residual_moments(
                covariances, places[-2:-1], places[None, :-2].copy(), places[-1:], moments
            )
        return moments[:, 0], weights.sum()
