"""Whether a table is plainly multivariate normal, so that one covariance matrix says it all."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import chdtri

from pgmx.data.dataset import Dataset
from pgmx.data.moments import MAX_CONTINUOUS
from pgmx.data.numeric.linearity import is_linear_over_time

# In standard errors. A false alarm costs only time, and a near miss costs little accuracy.
_MOST_SKEW = 6
# Of the search for a square or a cube, over all pairs.
_LOG_LEVEL = -7
# Of the search for a wave. More bins show quicker waves, and hide weak ones.
_MOST_BINS, _ROWS_A_BIN = 128, 10


def is_gaussian(table: Dataset) -> bool:
    """No gap, skew or heavy tail, and no column that follows another's square, cube or wave."""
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
    # A wave has light tails, as has the time or angle that it follows. Others are spared this.
    is_light = kurtosis.min() < -_MOST_SKEW / 2 * math.sqrt(24 / n_samples)
    return not (is_light and _has_wave(values, shares, n_samples))


def _has_wave(values: NDArray[np.float64], shares: NDArray[np.float64], n_samples: float) -> bool:
    """Whether a standardized column's means in fine bins of another stray from their line."""
    correlations, by_row = (values * shares) @ values.T, values.T.copy()
    n_bins = int(min(n_samples / _ROWS_A_BIN, _MOST_BINS))
    bound = chdtri(n_bins, math.exp(_LOG_LEVEL) / len(values) ** 2) / n_samples
    for x, (column, slopes) in enumerate(zip(values, correlations, strict=True)):
        bins = np.sort(column).searchsorted(column) * n_bins // len(column)
        members = csr_array((shares, bins, np.arange(len(column) + 1)), (len(column), n_bins)).T
        sums = members @ by_row
        strays = (sums - np.outer(sums[:, x], slopes)) ** 2
        explained = (1 / np.maximum(members.sum(axis=1), 1e-300)) @ strays
        if (explained > bound * np.maximum(1 - slopes**2, 1e-9)).any():
            return True
    return False
