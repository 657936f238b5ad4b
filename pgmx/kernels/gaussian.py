"""Partial correlations and residual variances, from a correlation matrix."""

import math

import numpy as np

from pgmx.kernels.compiling import kernel
from pgmx.kernels.layout import Array

# A variable with less of its variance left than this is a linear function of the others.
EXPLAINED = 1e-11


@kernel
def residual_moments(
    correlations: Array, children: Array, bases: Array, extras: Array, out: Array
) -> None:
    """Regress each child and its extra variable (or -1) on their base (padded with -1).

    `out[:, i]` gets their residual variances and covariance, and the size of the base. A member
    that the earlier ones explain is skipped, so copies of a column do no harm.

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
                left = variances[a + 1 :]
                scale = (variances[a] > EXPLAINED) / math.sqrt(max(variances[a], EXPLAINED))
                for j in range(len(row)):
                    row[j] *= scale
                    left[j] -= row[j] * row[j]
        for i in range(start, end):
            j = size + 1 + i - start
            out[0, i], out[1, i] = variances[size], variances[j] * (extras[i] >= 0)
            out[2, i], out[3, i] = factor[size, j], size
        start = end
