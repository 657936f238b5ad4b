"""Tests of independence that are sums over a contingency table."""

import math
from typing import NamedTuple

import numpy as np

from pgmx.kernels.compiling import as_int, lean_kernel, step
from pgmx.kernels.counting import count, log_likelihood, n_log_n
from pgmx.kernels.intrinsics import pointers
from pgmx.kernels.layout import Array, Columns, Space

G_TEST, CHI_SQUARE, SEMI_PARAMETRIC = 0, 1, 2


class Tester(NamedTuple):
    """What stays the same from one batch of tests to the next."""

    kind: int
    min_rows_per_cell: int
    cache: Array
    """A power of two of slots, each a key XOR a value, and that value. So a slot half written by
    another thread reads as a miss."""


class Tests(NamedTuple):
    """x against `ys` given `sets` (padded with -1): each its own if `paired`, else all.

    A y is left alone once its log p-value reaches `log_alpha`; with `shrink`, so are the sets that
    hold it.
    """

    x: int
    ys: Array
    sets: Array
    paired: bool = False
    log_alpha: float = math.inf
    shrink: bool = False


@step
def _expected_n_log_n(columns: Columns, n: int, a: int, b: int) -> int:
    """E[k log k] for the hypergeometric count k of a cell with margins a and b out of n."""
    mode = int((a + 1.0) * (b + 1.0) // (n + 2))
    at_mode, mass, total = n_log_n(columns, mode, 1.0), 1.0, 0.0
    weight, k = 1.0, mode
    while k < min(a, b) and weight > 1e-14:
        weight *= float(a - k) * (b - k) / ((k + 1.0) * (n - a - b + k + 1))
        k += 1
        mass += weight
        total += weight * (n_log_n(columns, k, 1.0) - at_mode)
    weight, k = 1.0, mode
    while k > max(0, a + b - n) and weight > 1e-14:
        weight *= float(k) * (n - a - b + k) / ((a - k + 1.0) * (b - k + 1))
        k -= 1
        mass += weight
        total += weight * (n_log_n(columns, k, 1.0) - at_mode)
    return at_mode + round(total / mass)


@step
def _statistic(
    columns: Columns, space: Space, n_members: int, y: int, kind: int
) -> tuple[float, float, float, int]:
    """The statistic of x and y, its degrees of freedom, its rows and its strata."""
    n_entries, first, end = count(columns, space, n_members, y, as_int(0))
    sums, sizes, unit, scale = space.sums, space.rests, columns.unit, columns.scale
    for entry in range(n_entries):
        sizes[space.cells[entry]] += space.counts[entry]
    g = log_likelihood(columns, space, n_entries)
    chi_square = expected = freedom = n_units = n_strata = 0
    for cell in range(first, end):  # a stratum has the number of its first cell
        sums[cell].size = sums[cell].n_cells = sums[cell].next_cell = 0
        stratum = sums[space.strata[cell]]
        if space.strata[cell] != cell:
            sums[cell].next_cell, stratum.next_cell = stratum.next_cell, cell
        stratum.size += sizes[cell]
        stratum.n_cells += sizes[cell] > 0
    for cell in range(first, end):
        g += n_log_n(columns, sums[cell].size, unit) - n_log_n(columns, sizes[cell], unit)
        freedom -= max(sums[cell].n_cells - 1, 0)
        n_units, n_strata = n_units + sums[cell].size, n_strata + (sums[cell].size > 0)
    for entry in range(n_entries):
        cell, margin = space.strata[space.cells[entry]], space.margins[entry]
        stratum = sums[cell]
        stratum.margin = margin or stratum.margin
        freedom += (stratum.n_cells - 1) * (margin > 0)
        if kind == CHI_SQUARE:
            found, size = float(space.counts[entry]), float(sizes[space.cells[entry]])
            excess = found * stratum.size / (size * stratum.margin) - 1
            chi_square += round(found * excess * scale * unit)
        varies = stratum.n_cells > 1 and 0 < margin < stratum.size
        while kind == SEMI_PARAMETRIC and varies and cell:
            n, a, b = (
                max(round(stratum.size * unit), 1),
                round(sizes[cell] * unit),
                round(margin * unit),
            )
            expected += _expected_n_log_n(columns, n, a, b) - n_log_n(columns, a * b, 1 / n)
            cell = sums[cell].next_cell
    statistic = (chi_square if kind == CHI_SQUARE else 2 * g) / scale
    degrees = 2 * expected / scale if kind == SEMI_PARAMETRIC else float(freedom)
    return max(statistic, 0.0), degrees, n_units * unit, n_strata


@step
def _log_chi2_tail(statistic: float, freedom: float) -> float:
    """log P(chi-square > statistic), accurate far below the smallest float."""
    if statistic < 1e-8 or freedom < 1e-8:
        return 0.0
    a, x = freedom / 2, statistic / 2
    if freedom <= 80 and freedom == int(freedom) and x < 600:  # a short finite sum
        term, total, k = math.exp(-x), 0.0, 1.0
        if int(freedom) & 1:
            term, total, k = term * 2 * math.sqrt(x / math.pi), math.erfc(math.sqrt(x)), 1.5
        while k <= a:
            total += term
            term *= x / k
            k += 1
        return min(math.log(total), 0.0)
    log_front = a * math.log(x) - x - math.lgamma(a)
    if x < a + 1:  # the power series of the lower tail
        term = total = 1 / a
        while term > total * 1e-15:
            a += 1
            term *= x / a
            total += term
        return math.log1p(-min(total * math.exp(log_front), 1 - 1e-16))
    # Legendre's continued fraction for the upper tail, by its forward recurrence.
    denominator = x + 1 - a
    ratio = change = total = 1 / denominator
    n = 0
    while abs(change) > total * 1e-15:
        n += 1
        denominator += 2
        ratio = 1 / (denominator + n * (a - n) * ratio)
        change *= denominator * ratio - 1
        total += change
    return log_front + math.log(total)


@step
def _scramble(value: int) -> np.uint64:
    """SplitMix64. Sums of these identify a set of variables in any order."""
    bits = np.uint64(value + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@step
def _as_tested(variables: Array, variable: int) -> int:
    """A test leaves out the rows in which either of its pair was set.

    In the others, one of the two follows its own mechanism, so its parents separate them. A
    variable that was always set has no parents, and keeps its rows.
    """
    copy = variables[variable].as_child
    return copy if variables[copy].n_seen else variable


@lean_kernel
def run_tests(
    all_columns: Columns, own_space: Space, tester: Tester, tests: Tests, out: Array
) -> None:
    """`out[:, i]` gets the largest log p-value of the i-th y, and the set that gave it.

    With five rows, it also gets the statistic, degrees of freedom and rows of an uncached test.
    """
    (kind, min_rows_per_cell, cache), (x, ys, sets, paired, log_alpha, shrink) = tester, tests
    columns, space = pointers(all_columns), pointers(own_space)
    variables, members = columns.variables, space.members
    for i in range(len(ys)):
        out[0, i], out[1, i] = -np.inf, -1
    n_left, split_key, least_strata = len(ys), np.uint64(0), 1
    for s in range(len(sets)):
        size, set_key, usable = as_int(0), np.uint64(1), n_left > 0
        for column in range(sets.shape[1]):
            z = sets[s, column]
            if z >= 0:
                members[size], size, set_key = z, size + 1, set_key + _scramble(2 * z)
                for i in range(len(ys) * shrink):
                    usable &= ys[i] != z or out[0, i] < log_alpha
        if not usable:
            continue
        members[size] = _as_tested(variables, x)
        if set_key != split_key:
            space.ends[0] = space.ends[1] = 0
            split_key, least_strata = set_key, 1
        for i in range(s if paired else 0, s + 1 if paired else len(ys)):
            y, wanted = ys[i], out[0, i] < log_alpha
            for column in range(size):
                wanted &= members[column] != y
            if not wanted:
                continue
            key = set_key + _scramble(2 * x + 1) + _scramble(2 * y + 1)
            slot = key & np.uint64(len(cache) - 1)
            stored, tested = np.uint64(cache[slot, 1]), _as_tested(variables, y)
            needed = min_rows_per_cell * variables[x].n_seen * variables[y].n_seen
            # What one y shows of the strata spares most tests that have too few rows.
            has_rows = columns.n_units * columns.unit >= needed * least_strata
            can_join = (
                variables[variables[x].as_child].n_seen + variables[variables[y].as_child].n_seen
            )
            value = float(stored.view(np.float64))
            if not (can_join and (has_rows or variables[tested].gaps)):
                value = 0.0
            elif cache[slot, 0] ^ stored != key:
                statistic, freedom, n_rows, n_strata = _statistic(
                    columns, space, size + 1, tested, kind
                )
                least_strata = max(least_strata, n_strata)
                value = _log_chi2_tail(statistic, freedom) if n_rows >= needed * n_strata else 0.0
                stored = np.float64(value).view(np.uint64)
                cache[slot, 0], cache[slot, 1] = key ^ stored, stored
                if len(out) > 2:
                    out[2, i], out[3, i], out[4, i] = statistic, freedom, n_rows
            if value > out[0, i]:
                out[0, i], out[1, i] = value, s
            n_left -= value >= log_alpha
