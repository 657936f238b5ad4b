"""Partial correlations from a correlation matrix."""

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
