"""Whether a table is plainly multivariate normal, so that one covariance matrix says it all."""

import math

import numpy as np

from pgmx.data.dataset import Dataset
from pgmx.data.moments import MAX_CONTINUOUS
from pgmx.data.numeric.linearity import is_linear_over_time

# In standard errors. A false alarm costs only time, and a near miss costs little accuracy.
_MOST_SKEW = 6
# Of the search for a square or a cube, over all pairs.
_LOG_LEVEL = -7


def is_gaussian(table: Dataset) -> bool:
    """No gap, skew or heavy tail, and no column that follows another's square or cube."""
    if table.all_continuous and table.n_variables > MAX_CONTINUOUS:
        return True  # and so refused, before any matrix is made
    if not table.all_continuous or table.values is None or table.has_gaps or not len(table.varying):
        return False
    if table.n_lags:
        return is_linear_over_time(table)
    n_samples = table.n_samples
    shares = table.row_weights / n_samples
    values = table.values[table.varying]
    values -= (values @ shares)[:, None]
    values /= np.abs(values).max(axis=1, keepdims=True)
    values /= np.sqrt(values**2 @ shares)[:, None]
    weighted, squares = values * shares, values**2
    skew, kurtosis = (squares * values) @ shares, squares**2 @ shares - 3
    if np.abs(skew).max() > _MOST_SKEW * math.sqrt(6 / n_samples):
        return False
    # The kurtosis of a few rows has a long tail of its own.
    if kurtosis.max() > (_MOST_SKEW + 60 / math.sqrt(n_samples)) * math.sqrt(24 / n_samples):
        return False
    unexplained = np.maximum(1 - (weighted @ values.T) ** 2, 1e-9)
    bound = -math.expm1(2 * (_LOG_LEVEL - math.log(2 * len(values) ** 2)) / max(n_samples - 3, 1))
    for power in (squares, squares * values):
        curve = power - (power @ shares)[:, None] - (power * weighted).sum(1)[:, None] * values
        curve /= np.sqrt(np.maximum(curve**2 @ shares, 1e-9))[:, None]
        if ((weighted @ curve.T) ** 2 > bound * unexplained).any():
            return False
    return True
