"""BIC of linear Gaussian families, in batches."""

import math

import numpy as np
from numpy.typing import NDArray

from pgmx.algorithms.gaps.moments import covariances_of
from pgmx.algorithms.protocols import Floats, Integers, Score
from pgmx.algorithms.regression.normality import standardized
from pgmx.data.dataset import Dataset
from pgmx.kernels.gaussian import EXPLAINED, residual_moments

# Variables that were set in different rows each need a covariance matrix: 800 MB at this limit.
_MOST_COVARIANCES = 10**8


class GaussianScore(Score):
    """The score of the `Linear` family, from covariance matrices.

    With missing cells those are EM's, and the sample size is about the number of rows that are
    complete for a pair of columns. A child is judged on the rows in which it was not set.
    """

    reads_gaps, work = True, 50

    def __init__(self, table: Dataset, parent_cost: float = 0):
        self.table = table
        rows, deviations = standardized(table, "The Gaussian BIC")
        values = np.array(list(rows.numbers.values()))
        _, distinct, self._regimes = np.unique(
            table.regimes, return_index=True, return_inverse=True
        )
        if len(distinct) * len(values) ** 2 > _MOST_COVARIANCES:
            raise ValueError(
                f"The Gaussian BIC of {len(values):,} columns is limited to "
                f"{_MOST_COVARIANCES // len(values) ** 2 - 1:,} that were set in different rows. "
                "Pass n_bins= to learn from the table as discrete."
            )
        self._moments = [_moments(values, rows.row_weights, ~rows.was_set(v)) for v in distinct]
        self._log_variances = 2 * np.log(deviations)
        self._parent_cost = parent_cost

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        if len(self._moments) == 1:
            return self._score(children, bases, extras, *self._moments[0])
        scores, regimes = np.empty(len(children)), self._regimes[children]
        for regime in np.flatnonzero(np.bincount(regimes)):
            rows = regimes == regime
            scores[rows] = self._score(
                children[rows], bases[rows], extras[rows], *self._moments[regime]
            )
        return scores

    def _score(
        self, children: Integers, bases: Integers, extras: Integers, matrix: Floats, n_rows: float
    ) -> Floats:
        variances, of_extras, covariances, n_parents = found = np.empty((4, len(children)))
        residual_moments(matrix, children, bases, extras, found)
        variances -= (of_extras > EXPLAINED) * covariances**2 / np.maximum(of_extras, EXPLAINED)
        n_parents += extras >= 0
        log_variances = np.log(np.maximum(variances, EXPLAINED)) + self._log_variances[children]
        parameter_cost = math.log(max(n_rows, 1)) / 2
        scores: Floats = -n_rows / 2 * (log_variances + (math.log(2 * math.pi) + 1))
        scores -= n_parents * (parameter_cost + self._parent_cost) + 2 * parameter_cost
        # With nearly a parent for each row, a regression fits anything.
        too_many = n_parents > max(n_rows / 2 - 1, 0)
        scores[too_many] = -1e12 * n_parents[too_many]
        return scores


def _moments(values: Floats, weights: Floats, rows: NDArray[np.bool_]) -> tuple[Floats, float]:
    """The covariances of these rows of standardized values, and their sample size."""
    if not rows.any():
        return np.eye(len(values)), 0
    if not rows.all():
        values, weights = values[:, rows], weights[rows]
        n_known = np.maximum(~np.isnan(values) @ weights, 1e-300)
        values = values - (np.nan_to_num(values) @ weights / n_known)[:, None]
    n_samples = weights.sum()
    known = 1 - (np.isnan(values).sum(axis=0) @ weights) / (n_samples * len(values))
    return covariances_of(values, weights), max(n_samples * known**2, 1)
