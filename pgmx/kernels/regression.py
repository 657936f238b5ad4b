"""Stepwise least squares for batches of families, from a matrix of covariances.

It rests on the sweep operator (Goodnight, "A tutorial on the SWEEP operator", 1979). A sweep takes
a matrix of rank one away, so the kernel keeps only those vectors and the diagonal, and works out a
row when it needs one. It sweeps twice over, without the targets and with them. What a column
explains of the targets is what they explain of it, so the ratio of the diagonals gives its gain.
"""

import math

import numpy as np
from numpy.typing import NDArray

from pgmx.kernels.compiling import as_int, lean_kernel, step

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

# How a column starts: in for good, in, or out.
FIXED, FIRST, OPTIONAL = 0, 1, 2
# A column with less variance left is a combination of the others.
_COLLINEAR = 1e-8
# A column that is in has minus its inverse variance on the diagonal. Rounding stays above this.
_SWEPT = -1e-5
# With fewer rows for each column, a regression fits anything.
_ROWS_A_COLUMN = 3


@lean_kernel
def list_terms(
    starts: Integers, terms: Integers, parents: Integers, n_targets: int, listed: Integers
) -> None:
    """Write each family's columns into its row of `listed`, after the targets.

    `terms[starts[v]:starts[v + 1]]` has v's columns, each beside another parent that it needs.
    """
    for family in range(len(parents)):
        size = n_targets
        for place in range(parents.shape[1]):
            v = parents[family, place]
            for at in range(starts[v], starts[v + 1] if v >= 0 else 0):
                is_met = terms[at, 1] == v
                for other in range(0 if is_met else parents.shape[1]):
                    is_met |= parents[family, other] == terms[at, 1]
                if is_met:
                    listed[family, size] = terms[at, 0]
                    size += 1


@step
def _sweep(row: Floats, columns: Integers, size: int, sweeps: Floats, depth: int, k: int) -> None:
    """Bring place k into the regression, or take it out again. `row` has its covariances.

    `sweeps` holds the diagonal, and then the vectors so far, each with its pivot after it.
    """
    pivot = sweeps[0, k]
    for j in range(size):
        sweeps[depth, j] = row[columns[j]]
    for before in range(1, depth):
        factor = sweeps[before, k] / sweeps[before, size]
        for j in range(size):
            sweeps[depth, j] -= factor * sweeps[before, j]
    sweeps[depth, k], sweeps[depth, size] = pivot - math.copysign(1.0, pivot), pivot
    for j in range(size):
        sweeps[0, j] -= sweeps[depth, j] * sweeps[depth, j] * (1 / pivot)
    sweeps[0, k] = -1 / pivot


@lean_kernel
def select_terms(
    covariances: Floats,
    removed: Floats,
    n_samples: float,
    roles: Integers,
    costs: Floats,
    listed: Integers,
    n_targets: int,
    alone: Floats,
    given: Floats,
    gains: Floats,
    slopes: Floats,
) -> None:
    """Regress the targets in each row of `listed` on its other columns, which end at a -1.

    The products of each row of `removed` are left out of the covariances. `gains` gets the
    log-likelihood gained less the `costs`, and the part of that from the FIXED columns. `slopes`
    gets those of the first target, and zero for a column that stays out. `alone` and `given` are
    space for the sweeps without and with the targets, and limit their number.
    """
    half_n = (n_samples - 2) / 2
    for family in range(len(listed)):
        columns, size, depth = listed[family], as_int(0), 1 + len(removed)
        while columns[size] >= 0:
            column = columns[size]
            left = covariances[column, column] + _COLLINEAR * (1 if size < n_targets else 0.01)
            for row in range(1, depth):
                alone[row, size] = given[row, size] = removed[row - 1, column]
                alone[row, size + 1] = given[row, size + 1] = 1
                left -= alone[row, size] * alone[row, size]
            alone[0, size] = given[0, size] = left
            # Until the end, this is the ratio of the diagonals at which the column pays.
            slopes[family, size] = math.exp(costs[column] / half_n)
            size += 1
        for k in range(n_targets):
            _sweep(covariances[columns[k]], columns, size, given, depth + k, k)

        n_in, turn = 0, 0
        while depth + n_targets < len(given):
            has_room, k = _ROWS_A_COLUMN * (n_in + 1) < n_samples, as_int(-1)
            # Every parent starts with its first term, since two may help only together.
            while k < 0 and turn < 2 * size:
                j, turn = turn % size, turn + 1
                if j >= n_targets and roles[columns[j]] == (FIXED if turn <= size else FIRST):
                    k = j if has_room and alone[0, j] > _COLLINEAR else k
            best = 1 + 1e-6 / half_n
            for j in range(n_targets, size if k < 0 else 0):
                ratio = alone[0, j] / given[0, j]
                if alone[0, j] < _SWEPT:
                    ratio *= slopes[family, j] * (roles[columns[j]] != FIXED)
                else:
                    ratio *= (has_room & (alone[0, j] > _COLLINEAR)) / slopes[family, j]
                if ratio > best:
                    k, best = j, ratio
            if k < 0:
                break
            sign = 1 if alone[0, k] > 0 else -1
            if sign > 0:
                given[0, k] = max(given[0, k], _COLLINEAR * alone[0, k])
            gain = half_n * math.log(abs(alone[0, k] / given[0, k])) - sign * costs[columns[k]]
            gains[family, 0] += gain
            gains[family, 1] += gain * (roles[columns[k]] == FIXED)
            _sweep(covariances[columns[k]], columns, size, alone, depth, k)
            _sweep(covariances[columns[k]], columns, size, given, depth + n_targets, k)
            depth, n_in = depth + 1, n_in + sign

        for j in range(size):
            slopes[family, j] = alone[0, j] < _SWEPT
        _sweep(covariances[columns[0]], columns, size, alone, depth, as_int(0))
        for j in range(size):
            # A column that is in for another target's sake must not read as out.
            slopes[family, j] *= alone[depth, j] + 1e-300


@lean_kernel
def add_moments(
    strata: Integers, weights: Floats, values: NDArray[np.float32], out: Floats
) -> None:
    """Add the products of `values` (columns, rows) to each row's stratum, in the lower triangle."""
    for i in range(len(values)):
        for j in range(i + 1):
            for row in range(len(strata)):
                out[np.uint64(strata[row]), i, j] += weights[row] * values[i, row] * values[j, row]
