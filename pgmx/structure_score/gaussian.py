"""BIC of linear Gaussian families, in batches."""

import math

import numpy as np

from pgmx.data.moments import gaussian_moments, standardized
from pgmx.data.table import Table
from pgmx.kernels.gaussian import EXPLAINED, residual_moments
from pgmx.structure_score.counted import Floats, Integers


class GaussianScore:
    """An `algorithms.protocols.FamilyScore`, from one covariance matrix.

    With missing cells that matrix is EM's, and the sample size is about the number of rows that
    are complete for a pair of columns.
    """

    def __init__(self, table: Table, parent_cost: float = 0):
        self.table = table
        values, deviations = standardized(table, "The Gaussian BIC")
        self._covariances = gaussian_moments(values)[1]
        self._log_variances = 2 * np.log(deviations)
        known = 1 - np.isnan(values).mean()
        self._n_rows = max(table.n_rows * known**2, 1)
        self._parent_cost = parent_cost

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        sets = np.column_stack([bases, extras, children, children])
        moments = np.empty((3, len(sets)))
        residual_moments(self._covariances, sets, moments)
        log_variances = np.log(np.maximum(moments[0], EXPLAINED)) + self._log_variances[children]
        n_rows, n_parents = self._n_rows, (sets[:, :-2] >= 0).sum(axis=1)
        fits = -n_rows / 2 * (log_variances + math.log(2 * math.pi) + 1)
        scores = fits - (n_parents + 2) * math.log(n_rows) / 2 - n_parents * self._parent_cost
        # With nearly a parent for each row, a regression fits anything.
        return np.where(n_parents > max(n_rows / 2 - 1, 0), -1e12 * n_parents, scores)
