"""Least squares for batches of families: stepwise from a Gram matrix, or stratum by stratum.

Both rest on the sweep operator (Goodnight, "A tutorial on the SWEEP operator", 1979). A *gain* is
a log-likelihood less that of no parents, and less BIC's penalty.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmx.kernels.compiling import as_int, kernel, step

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

# A column with less of its variance left is a combination of the others.
_COLLINEAR = 1e-8
# Each term past a parent's first pays this for having been picked among several.
_CHOICE = 1.0
# A stratum's variance is shrunk to the pooled one, as by this many rows.
_VARIANCE_PRIOR = 8.0
_MOST_STRATA, _MOST_SLOPES = 4096, 24


class Terms(NamedTuple):
    columns: NDArray[np.float32]
    """(columns, rows): the numbers' terms. One-hot columns are numbered after these."""
    levels: NDArray[np.int16]
    """(variables, rows): which of its one-hot columns a variable sets, from 1, or 0 for none."""
    n_levels: Integers
    """Zero for a number."""
    blocks: Integers
    """(terms, 2): the first column of each term, and the one past its last."""
    first_block: Integers
    """The terms of variable v are first_block[v] to first_block[v + 1]."""


@step
def _sweep(matrix: Floats, size: int, k: int) -> None:
    """Bring column k into the regression, or take it out again."""
    pivot = matrix[k, k]
    for i in range(size):
        if i != k:
            factor = matrix[i, k] / pivot
            for j in range(size):
                matrix[i, j] -= factor * matrix[k, j]
            matrix[i, k] = factor if pivot > 0 else -factor
    for j in range(size):
        matrix[k, j] = matrix[j, k]
    matrix[k, k] = -1 / pivot


@step
def _eliminate(matrix: Floats, size: int, k: int) -> None:
    """Take column k out of the later ones, in the lower triangle."""
    for i in range(k + 1, size):
        factor = matrix[i, k] / matrix[k, k]
        for j in range(k + 1, i + 1):
            matrix[i, j] -= factor * matrix[j, k]


@step
def _after_toggling(
    matrix: Floats, start: int, stop: int, size: int, n_targets: int, is_in: bool, work: Floats
) -> tuple[float, int]:
    """The log determinant of the residuals with a term toggled, and how many columns that moves."""
    width, n_moved, log_determinant = stop - start, 0, 0.0
    for i in range(width + n_targets):
        row = start + i if i < width else size - n_targets + i - width
        for j in range(i + 1):
            work[i, j] = matrix[row, start + j if j < width else size - n_targets + j - width]
    for k in range(width + n_targets):
        if k >= width:
            work[k, k] = max(work[k, k], _COLLINEAR)
            log_determinant += math.log(work[k, k])
        elif matrix[start + k, start + k] < -_COLLINEAR if is_in else work[k, k] > _COLLINEAR:
            n_moved += 1
        else:
            continue
        _eliminate(work, width + n_targets, k)
    return log_determinant, n_moved


@step
def _toggle(matrix: Floats, start: int, stop: int, size: int, is_in: bool) -> int:
    n_moved = 0
    for k in range(start, stop):
        if matrix[k, k] < -_COLLINEAR if is_in else matrix[k, k] > _COLLINEAR:
            _sweep(matrix, size, k)
            n_moved += 1
    return n_moved


@kernel
def select_terms(
    terms: Terms,
    correlations: Floats,
    n_samples: float,
    targets: Integers,
    parents: Integers,
    given_states: bool,
    gains: Floats,
    chosen: Integers,
) -> None:
    """Regress the `targets` columns on each row of `parents`, stepwise by BIC.

    `chosen` gets a bit for each term of each parent that stays in. With `given_states`, parents
    that are states stay in for free, and the gain is that of the numbers.
    """
    blocks, first_block, n_targets = terms.blocks, terms.first_block, len(targets)
    capacity = n_targets
    for row in parents:
        size = n_targets
        for v in row:
            if v >= 0 and first_block[v + 1] > first_block[v]:
                size += blocks[first_block[v + 1] - 1, 1] - blocks[first_block[v], 0]
        capacity = max(capacity, size)
    matrix, work = np.empty((capacity, capacity)), np.empty((capacity, capacity))
    columns = np.empty(capacity, np.int64)
    # For each term: where it starts and stops in the matrix, its parent's place, and its bit.
    listed = np.empty((capacity + parents.shape[1], 4), np.int64)
    half_n, column_cost = (n_samples - 2) / 2, n_targets * math.log(n_samples) / 2
    zero = as_int(0)
    for family in range(len(parents)):
        size, n_listed, n_given, bits = zero, 0, 0, chosen[family]
        for given in range(1, -1, -1):
            for place in range(parents.shape[1]):
                v = parents[family, place]
                if v >= 0 and (given_states and terms.n_levels[v] > 0) == given:
                    for block in range(first_block[v], first_block[v + 1]):
                        listed[n_listed, 0] = size
                        for column in range(blocks[block, 0], blocks[block, 1]):
                            columns[size] = column
                            size += 1
                        listed[n_listed, 1], listed[n_listed, 2] = size, place
                        listed[n_listed, 3] = 1 << block - first_block[v]
                        n_listed, n_given = n_listed + 1, n_given + given
        for target in targets:
            columns[size] = target
            size += 1
        for i in range(size):
            for j in range(size):
                matrix[i, j] = correlations[columns[i], columns[j]]

        # Every parent starts with its first term, since two may help only together.
        n_in, cost, at_first = 0, 0.0, 0.0
        for t in range(n_listed + 1):
            if t == n_given:
                at_first = _after_toggling(matrix, zero, zero, size, n_targets, t < 0, work)[0]
                cost = 0.0
            if t < n_listed and listed[t, 3] == 1:
                start, stop = listed[t, 0], listed[t, 1]
                if 3 * (n_in + stop - start) < n_samples:
                    n_moved = _toggle(matrix, start, stop, size, t < 0)
                    n_in, cost = n_in + n_moved, cost + n_moved * column_cost
                    bits[listed[t, 2]] = 1
        now = _after_toggling(matrix, zero, zero, size, n_targets, size < 0, work)[0]
        for _ in range(3 * n_listed):
            best, best_gain, best_cost, best_after = -1, 1e-6, 0.0, now
            for t in range(n_given, n_listed):
                start, stop, bit = listed[t, 0], listed[t, 1], listed[t, 3]
                is_in = bits[listed[t, 2]] & bit > 0
                if is_in or 3 * (n_in + stop - start) < n_samples:
                    after, n_moved = _after_toggling(
                        matrix, start, stop, size, n_targets, is_in, work
                    )
                    price = (n_moved * column_cost + _CHOICE * (bit > 1)) * (1 - 2 * is_in)
                    gain = half_n * (now - after) - price
                    if gain > best_gain:
                        best, best_gain, best_cost, best_after = t, gain, price, after
            if best < 0:
                break
            is_in = bits[listed[best, 2]] & listed[best, 3] > 0
            n_in += _toggle(matrix, listed[best, 0], listed[best, 1], size, is_in) * (1 - 2 * is_in)
            bits[listed[best, 2]] ^= listed[best, 3]
            now, cost = best_after, cost + best_cost
        gains[family] = half_n * (at_first - now) - cost


@step
def _residual(moments: Floats, size: int, work: Floats) -> tuple[float, int]:
    """The sum of squares of the last column left by the others, and their rank."""
    for i in range(size):
        for j in range(i + 1):
            work[i, j] = moments[i, j]
    rank = 0
    for k in range(size - 1):
        if work[k, k] > 1e-6 * moments[k, k] + 1e-9:
            _eliminate(work, size, k)
            rank += 1
        else:
            work[k, k] = 0
    return max(work[size - 1, size - 1], 0.0), rank


@kernel
def stratified_gains(
    terms: Terms,
    weights: Floats,
    targets: Integers,
    parents: Integers,
    chosen: Integers,
    own_variances: bool,
    gains: Floats,
) -> None:
    """Regress each family's target with an intercept for each configuration of its states.

    The strata share their slopes or have their own, whichever gains more, and so for the variance.
    """
    blocks, first_block, n_rows = terms.blocks, terms.first_block, len(weights)
    stored, levels = terms.columns, terms.levels
    strata, columns = np.empty(n_rows, np.uint64), np.empty(_MOST_SLOPES + 1, np.int64)
    values, slopes = np.empty(len(columns)), np.empty(len(columns))
    pooled, work = np.empty((len(columns), len(columns))), np.empty((len(columns), len(columns)))
    for family in range(len(parents)):
        n_strata, size, cost = 1, as_int(0), 0.0
        for row in range(n_rows):
            strata[row] = 0
        for place in range(parents.shape[1]):
            v = parents[family, place]
            if v >= 0 and terms.n_levels[v] > 0:
                for row in range(n_rows):
                    strata[row] += np.uint64(n_strata * levels[v, row])
                n_strata = min(n_strata * terms.n_levels[v], _MOST_STRATA + 1)
            elif v >= 0:
                for block in range(first_block[v], first_block[v + 1]):
                    bit = block - first_block[v]
                    # A parent of no use to all strata together may be of use to each.
                    if max(chosen[family, place], 1) >> bit & 1:
                        cost += _CHOICE * (bit > 0)
                        for column in range(blocks[block, 0], blocks[block, 1]):
                            columns[min(size, _MOST_SLOPES)] = column
                            size += 1
        gains[family] = -np.inf
        if n_strata > _MOST_STRATA or size > _MOST_SLOPES:
            continue
        columns[size] = targets[family]
        size += 1
        # The last row of a stratum's moments holds its sums, and then its number of rows.
        moments, squares = np.zeros((n_strata, size + 1, size + 1)), np.zeros((n_strata, 2))
        for row in range(n_rows):
            weight, at = weights[row], strata[row]
            for i in range(size):
                values[i] = stored[columns[i], row]
                weighted = weight * values[i]
                moments[at, size, i] += weighted
                for j in range(i + 1):
                    moments[at, i, j] += weighted * values[j]
            moments[at, size, size] += weight

        n_samples, total, total_squares, n_parameters, last = 0.0, 0.0, 0.0, 0, size - 1
        for i in range(size):
            for j in range(size):
                pooled[i, j] = 0
        for own in moments:
            n = own[size, size]
            if n > 0:
                n_samples, n_parameters = n_samples + n, n_parameters + 1
                total, total_squares = total + own[size, last], total_squares + own[last, last]
                cost += max(math.log(n) / 2, 1.0)
                for i in range(size):
                    for j in range(i + 1):
                        own[i, j] -= own[size, i] * own[size, j] / n
                        pooled[i, j] += own[i, j]
        total_squares -= total**2 / n_samples
        rank = _residual(pooled, size, work)[1]
        if 3 * (n_parameters + rank) >= n_samples or not total_squares > _COLLINEAR:
            continue
        slopes[last] = -1
        for k in range(last - 1, -1, -1):
            slopes[k] = 0
            if work[k, k] > 0:
                for i in range(k + 1, size):
                    slopes[k] -= work[i, k] * slopes[i] / work[k, k]
        unit = math.log(n_samples) / 2
        slope_costs = np.empty(2)
        slope_costs[0], slope_costs[1] = rank * unit, 0
        for stratum in range(n_strata):
            own = moments[stratum]
            for i in range(size):
                for j in range(i + 1):
                    squares[stratum, 0] += (2 - (i == j)) * slopes[i] * slopes[j] * own[i, j]
            squares[stratum, 1] = squares[stratum, 0]
            if own[size, size] > 3 * size:
                squares[stratum, 1], own_rank = _residual(own, size, work)
                slope_costs[1] += own_rank * math.log(own[size, size]) / 2
        slope_costs[1] = max(slope_costs[0], slope_costs[1]) + _CHOICE

        for kind in range(2):
            left, spread = 0.0, 0.0
            for stratum in range(n_strata):
                left += squares[stratum, kind]
            left = max(left, _COLLINEAR * total_squares)
            for stratum in range(n_strata if own_variances else 0):
                n, relative = moments[stratum, size, size], squares[stratum, kind] / left
                variance = (relative * n_samples + _VARIANCE_PRIOR) / (n + _VARIANCE_PRIOR)
                spread += (n - n * math.log(variance) - relative * n_samples / variance) / 2
                spread -= math.log(1 + n) / 2
            gain = (n_samples - 2) / 2 * math.log(total_squares / left) - slope_costs[kind]
            gain += max(spread + unit - _CHOICE, 0.0) * own_variances - cost + unit
            gains[family] = max(gains[family], gain)
