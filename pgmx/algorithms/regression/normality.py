"""Test whether a table is multivariate normal, and standardize its columns."""

import math
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtri, ndtri

from pgmx.data.dataset import Dataset, Floats
from pgmx.data.names import list_names
from pgmx.data.rows.canonical import sorted_rows

# Every pair has a covariance: 200 MB at this limit.
MAX_CONTINUOUS = 5_000
# The most skew or kurtosis, in standard errors. A lower limit sends normal tables to the slower
# mixed score, and a higher one fits lines to tables that are not quite normal.
_MOST_STANDARD_ERRORS = 6
# The log significance level of the tests for a square, a cube or a wave, over all pairs of columns.
# It trades off the same.
_LOG_LEVEL = -7
# The same level, for a table with lags.
_LEVEL_WITH_LAGS = 0.01
# The test for a wave compares means in bins. More bins show quicker waves, and hide weak ones.
_MOST_BINS, _ROWS_PER_BIN = 128, 10
# Past this kurtosis of the noise, a few rows would decide a least-squares fit. Laplace's is 6.
_MOST_KURTOSIS = 12
# With fewer rows for each column, a regression on all of them leaves too little to judge.
_ROWS_PER_COLUMN = 3


def standardized(table: Dataset, purpose: str) -> tuple[Dataset, Floats]:
    """The table with means of 0 and variances of 1, and its columns' standard deviations.

    The rows come sorted, so that rounding cannot depend on their order.
    """
    if table.values is None:
        discrete = [table.names[v] for v in table.varying if table.names[v] not in table.bin_edges]
        raise ValueError(
            f"{purpose} needs continuous columns, and these are discrete: {list_names(discrete)}. "
            "Name those that are quantities in continuous=."
        )
    if table.n_variables > MAX_CONTINUOUS:
        raise ValueError(
            f"{purpose} is limited to {MAX_CONTINUOUS:,} columns, and the table has "
            f"{table.n_variables:,}. Pass n_bins= to learn from it as discrete."
        )
    table = sorted_rows(table)
    values, weights = table.values, table.row_weights
    assert values is not None
    n_known = np.maximum((~np.isnan(values) * weights).sum(axis=1, keepdims=True), 1e-300)
    centred = values - np.nansum(values * weights, axis=1, keepdims=True) / n_known
    deviations = np.sqrt(np.nansum(centred**2 * weights, axis=1, keepdims=True) / n_known)
    constant = ~np.isin(np.arange(len(values)), table.varying)
    centred[constant], deviations[constant] = 0, 1
    return replace(table, numbers=dict(enumerate(centred / deviations))), deviations[:, 0]


def is_gaussian(table: Dataset) -> bool:
    """No gap, skew or heavy tail, and no column that follows another's square, cube or wave."""
    if table.all_continuous and table.n_variables > MAX_CONTINUOUS:
        return True  # and so refused, before any matrix is made
    if not table.all_continuous or table.values is None or table.has_gaps or not len(table.varying):
        return False
    if table.n_lags:
        return _is_linear_over_time(table)
    n_samples = table.n_samples
    shares = table.row_weights / n_samples
    values = table.values[table.varying]
    values -= (values @ shares)[:, None]
    values /= np.abs(values).max(axis=1, keepdims=True)
    values /= np.sqrt(values**2 @ shares)[:, None]
    weighted, squares = values * shares, values**2
    skew, kurtosis = (squares * values) @ shares, squares**2 @ shares - 3
    skew_error, kurtosis_error = math.sqrt(6 / n_samples), math.sqrt(24 / n_samples)
    if np.abs(skew).max() > _MOST_STANDARD_ERRORS * skew_error:
        return False
    # The sample kurtosis of a few rows is far from normal, with a long upper tail.
    if kurtosis.max() > (_MOST_STANDARD_ERRORS + 60 / math.sqrt(n_samples)) * kurtosis_error:
        return False
    unexplained = np.maximum(1 - (weighted @ values.T) ** 2, 1e-9)
    bound = -math.expm1(2 * (_LOG_LEVEL - math.log(2 * len(values) ** 2)) / max(n_samples - 3, 1))
    for power in (squares, squares * values):
        curve = power - (power @ shares)[:, None] - (power * weighted).sum(1)[:, None] * values
        curve /= np.sqrt(np.maximum(curve**2 @ shares, 1e-9))[:, None]
        if ((weighted @ curve.T) ** 2 > bound * unexplained).any():
            return False
    # A wave has light tails, as has the time or angle that it follows. Only then is it sought.
    is_light = kurtosis.min() < -_MOST_STANDARD_ERRORS / 2 * kurtosis_error
    return not (is_light and _has_wave(values, shares, n_samples))


def _has_wave(values: Floats, shares: Floats, n_samples: float) -> bool:
    """Whether a standardized column's means in fine bins of another stray from their line."""
    correlations, by_row = (values * shares) @ values.T, values.T.copy()
    n_bins = int(min(n_samples / _ROWS_PER_BIN, _MOST_BINS))
    bound = chdtri(n_bins, math.exp(_LOG_LEVEL) / len(values) ** 2) / n_samples
    for x, (column, slopes) in enumerate(zip(values, correlations, strict=True)):
        bins = np.sort(column).searchsorted(column) * n_bins // len(column)
        members = csr_array((shares, bins, np.arange(len(column) + 1)), (len(column), n_bins)).T
        sums = members @ by_row
        residuals = (sums - np.outer(sums[:, x], slopes)) ** 2
        explained = (1 / np.maximum(members.sum(axis=1), 1e-300)) @ residuals
        if (explained > bound * np.maximum(1 - slopes**2, 1e-9)).any():
            return True
    return False


def _is_linear_over_time(table: Dataset) -> bool:
    """No present column's residual, given all the others, follows a curve of one of them.

    The columns themselves cannot tell: those of a slow series look skewed and curved by chance.
    """
    assert table.values is not None
    values, n_rows = table.values[table.varying], table.n_rows
    is_present = table.lags[table.varying] == 0
    if _ROWS_PER_COLUMN * len(values) > n_rows or not is_present.any():
        return False
    values -= values.mean(axis=1, keepdims=True)
    values /= values.std(axis=1, keepdims=True)
    inverse = np.linalg.inv(values @ values.T + 1e-9 * n_rows * np.eye(len(values)))
    residuals = inverse[is_present] @ values
    residuals /= residuals.std(axis=1, keepdims=True)
    if (residuals**4).mean(axis=1).max() > _MOST_KURTOSIS:
        return False
    curves = np.vstack([np.abs(values), np.tanh(2 * values)])
    curves -= curves.mean(axis=1, keepdims=True)
    along, is_own = curves @ values.T @ inverse, np.tile(np.eye(len(values), dtype=bool), 2)
    curves -= along @ values
    bound = -ndtri(_LEVEL_WITH_LAGS / (2 * len(residuals) * len(curves)))
    for v, residual in zip(np.flatnonzero(is_present), residuals, strict=True):
        # Put back the child's own part, which is no regressor of itself.
        own = curves + np.outer(along[:, v], residual * (residual @ values[v]) / n_rows)
        if (np.abs(own @ residual) > bound * np.sqrt(own**2 @ residual**2))[~is_own[v]].any():
            return False
    return True
