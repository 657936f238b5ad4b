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
    ones explain is skipped, so copies of a column do no harm.
    """
    size = sets.shape[1]
    block = np.empty((size, size), np.float64)
    for i in range(len(sets)):
        for a in range(size):
            for b in range(a + 1):
                padding = sets[i, a] < 0 or sets[i, b] < 0
                block[a, b] = 0.0 if padding else correlations[sets[i, a], sets[i, b]]
        for pivot in range(size - 2):
            if block[pivot, pivot] > EXPLAINED:
                for a in range(pivot + 1, size):
                    slope = block[a, pivot] / block[pivot, pivot]
                    for b in range(pivot + 1, a + 1):
                        block[a, b] -= slope * block[b, pivot]
        moments[0, i], moments[1, i], moments[2, i] = block[-2, -2], block[-1, -1], block[-1, -2]
