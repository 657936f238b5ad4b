"""Partial correlations and residual variances, from a correlation matrix."""

import math

import numpy as np
from numpy.typing import NDArray

from pgmx.kernels.compiling import kernel

# A variable with less of its variance left than this is a linear function of the others.
EXPLAINED = 1e-11


@kernel
def residual_moments(
    correlations: NDArray[np.float64], sets: NDArray[np.int64], moments: NDArray[np.float64]
) -> None:
    """Regress the last two variables of each set on the others (-1 is padding).

    `moments[:, i]` gets their residual variances and covariance. A regressor that the earlier
    ones explain is skipped, so copies of a column do no harm. The Cholesky factor of one set is
    kept for the next, as far as they start alike.
    """
    size = sets.shape[1]
    block, slopes = np.empty((size, size), np.float64), np.empty((size, size), np.float64)
    # The regressors in use, and how many of them come before each place.
    pivots, n_before = np.empty(size, np.uint64), np.empty(size + 1, np.uint64)
    n_before[0] = 0
    for i in range(len(sets)):
        shared = 0
        while i and shared < size and sets[i, shared] == sets[i - 1, shared]:
            shared += 1
        for a in range(np.uint64(shared), np.uint64(size)):
            variable, n_pivots = sets[i, a], n_before[a]
            n_before[a + np.uint64(1)] = n_pivots
            if variable < 0:
                continue
            first = n_before[shared] if i and variable == sets[i - 1, a] else np.uint64(0)
            for k in range(first, n_pivots):
                b = pivots[k]
                left = correlations[variable, sets[i, b]]
                for j in range(k):
                    left -= slopes[a, j] * block[b, j]
                block[a, k], slopes[a, k] = left, left / block[b, k]
            left = correlations[variable, variable]
            for j in range(n_pivots):
                left -= slopes[a, j] * block[a, j]
            block[a, n_pivots] = left
            if a < size - 2 and left > EXPLAINED:
                pivots[n_pivots], n_before[a + np.uint64(1)] = a, n_pivots + np.uint64(1)
        n_pivots, left = n_before[size], correlations[sets[i, -1], sets[i, -2]]
        for j in range(n_pivots):
            left -= slopes[size - 1, j] * block[size - 2, j]
        moments[0, i], moments[1, i] = block[size - 2, n_pivots], block[size - 1, n_pivots]
        moments[2, i] = left


@kernel
def residual_variances(
    correlations: NDArray[np.float64],
    children: NDArray[np.int64],
    bases: NDArray[np.int64],
    extras: NDArray[np.int64],
    out: NDArray[np.float64],
) -> None:
    """`out[:, i]` gets the variance that a child's base and extra parent leave, and their number.

    Families that differ only in their extra parents share the Cholesky factor of their base. Each
    extra parent adds one column to it, and all those columns are computed side by side.
    """
    width, start = bases.shape[1], 0
    n_columns = width + 1 + len(correlations)
    variables, factor = np.empty(n_columns, np.uint64), np.empty((width + 1, n_columns), np.float64)
    variances = np.empty(n_columns, np.float64)
    while start < len(children):
        size, end, same = 0, start, True
        for parent in bases[start]:
            variables[size], size = parent, size + (parent >= 0)
        variables[size], n_used = children[start], size + 1
        while same:
            variables[n_used], n_used, end = max(extras[end], 0), n_used + 1, end + 1
            same = end < len(children) and n_used < n_columns and children[end] == children[start]
            for column in range(width if same else 0):
                same &= bases[end, column] == bases[start, column]
        for j in range(n_used):
            variances[j] = correlations[variables[j], variables[j]]
        for a in range(size + 1):  # the last row holds the child's residual covariances
            later, row = variables[a + 1 : n_used], factor[a, a + 1 : n_used]
            for j in range(len(row)):
                row[j] = correlations[variables[a], later[j]]
            for b in range(a):
                above, slope = factor[b, a + 1 : n_used], factor[b, a]
                for j in range(len(row)):
                    row[j] -= slope * above[j]
            if a < size:
                left, scale = (
                    variances[a + 1 :],
                    (variances[a] > EXPLAINED) / math.sqrt(max(variances[a], EXPLAINED)),
                )
                for j in range(len(row)):
                    row[j] *= scale
                    left[j] -= row[j] * row[j]
        for i in range(start, end):
            j = size + 1 + i - start
            counts = extras[i] >= 0 and variances[j] > EXPLAINED
            out[0, i] = variances[size] - (factor[size, j] ** 2 / variances[j] if counts else 0.0)
            out[1, i] = size + (extras[i] >= 0)
        start = end
