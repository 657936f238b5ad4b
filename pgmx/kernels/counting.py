"""Contingency tables, and the tests and scores that are sums over them.

A *stratum* is a configuration of the conditioning variables, and a *cell* is a stratum together
with a state of x. Only those that occur exist. The rows are split into cells once, and every y
of a batch is then counted within them, in one of two ways:

- *masks*: a cell is an AND of bitsets, and a count is a popcount. Fastest for few cells.
- *runs*: the rows are sorted by cell. The cost does not depend on the number of cells.

Both leave the same sparse table in the scratch space: for each cell its stratum, and *entries*
that pair a state of y with its count. These kernels call each other, and numba's cache watches
only the caller's file, so they stay in one.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmx.kernels.compiling import as_int, kernel, step
from pgmx.kernels.layout import (
    BUCKETS,
    CELL_END,
    CELL_STRATUM,
    ENTRY_COUNT,
    ENTRY_STATE,
    FIRST,
    GAPS,
    MARGIN,
    MARGIN_STATES,
    MASK_SIZE,
    MASK_STRATUM,
    ROW_CELL,
    ROW_STRATUM,
    RUN_END,
    RUN_STRATUM,
    SEEN,
    SORTED_ROWS,
    STATES,
    X_MARGIN,
)
from pgmx.kernels.popcount import add_block, count_common, store_common

Array = NDArray[Any]

G_TEST, CHI_SQUARE, SEMI_PARAMETRIC = 0, 1, 2

# A split's progress: how many masks and runs it has, and where its masks start.
_N_MASKS, _N_RUNS, _FIRST_MASK = 0, 1, 2
_NOT_BUILT, _TOO_MANY = -1, -2
# Popcounts over a whole bitset that cost as much as one pass over the rows.
_POPCOUNTS_A_PASS = 500


@step
def _split_into_masks(
    bits: Array, layout: Array, masks: Array, work: Array, split: Array, variables: Array, gaps: int
) -> None:
    """`variables` ends with x. If `gaps` is 1, a missing cell in the others is a state."""
    capacity = len(masks) // 2
    source, target, n_cells = 0, capacity, 1
    store_common(bits, 0, bits, 0, masks, 0)
    work[MASK_STRATUM, 0] = 0
    split[_N_MASKS] = _TOO_MANY
    for depth in range(len(variables)):
        variable = variables[depth]
        first, n_states = layout[variable, FIRST], layout[variable, SEEN]
        if depth < len(variables) - 1:
            n_states += gaps * layout[variable, GAPS]
        if first < 0 or n_cells * n_states > 4 * _POPCOUNTS_A_PASS:
            return
        n_new = 0
        for cell in range(n_cells):
            for state in range(n_states):
                if n_new == capacity:
                    return
                size = store_common(
                    masks, source + cell, bits, first + state, masks, target + n_new
                )
                work[MASK_STRATUM, n_new] = cell
                work[MASK_SIZE, n_new] = size
                n_new += size > 0
        source, target, n_cells = target, source, n_new
    split[_N_MASKS], split[_FIRST_MASK] = n_cells, source


@step
def _sort_rows(work: Array, n_rows: int, n_keys: int) -> None:
    """Counting sort by cell, dropping rows marked -1. Leaves each bucket's end in BUCKETS."""
    for key in range(n_keys + 1):
        work[BUCKETS, key] = 0
    for row in range(n_rows):
        work[BUCKETS, np.uint32(work[ROW_CELL, row] + 1)] += 1
    work[BUCKETS, 0] = 0
    for key in range(n_keys):
        work[BUCKETS, key + 1] += work[BUCKETS, key]
    for row in range(n_rows):
        key = work[ROW_CELL, row]
        if key >= 0:
            position = work[BUCKETS, np.uint32(key)]
            work[SORTED_ROWS, np.uint32(position)] = row
            work[BUCKETS, np.uint32(key)] = position + 1


@step
def _split_into_runs(
    codes: Array, layout: Array, work: Array, split: Array, variables: Array, gaps: int
) -> None:
    """The same split as `_split_into_masks`, for any number of cells."""
    n_rows, n_keys = codes.shape[1], 1
    for row in range(n_rows):
        work[ROW_CELL, row] = 0
    for depth in range(len(variables)):
        variable = np.uint64(variables[depth])
        is_x = depth == len(variables) - 1
        dropped = layout[variable, STATES] if is_x or not gaps else -1
        radix = layout[variable, STATES] + layout[variable, GAPS]
        if is_x:
            for row in range(n_rows):
                work[ROW_STRATUM, row] = work[ROW_CELL, row]
        if n_keys * radix < work.shape[1]:
            # Narrow types let this loop use the widest vectors.
            keys, column, gap = work[ROW_CELL], codes[variable], np.int16(dropped)
            for row in range(n_rows):
                longer = np.int32(keys[row] * radix + column[row])
                keys[row] = np.int32(-1) if (keys[row] < 0) | (column[row] == gap) else longer
            n_keys *= radix
            continue
        # Too many configurations to give each a number: number those that occur.
        _sort_rows(work, n_rows, n_keys)
        for code in range(radix):
            work[X_MARGIN, code] = -1
        n_new, start = 0, 0
        for key in range(n_keys):
            first_new, end = n_new, work[BUCKETS, key]
            for position in range(start, end):
                row = work[SORTED_ROWS, position]
                code = codes[variable, row]
                if code != dropped and work[X_MARGIN, code] < first_new:
                    work[X_MARGIN, code] = n_new
                    n_new += 1
                work[ROW_CELL, row] = work[X_MARGIN, code]
            start = end
        n_keys = n_new
    _sort_rows(work, n_rows, n_keys)
    n_cells, start = 0, 0
    for key in range(n_keys):
        end = work[BUCKETS, key]
        if end > start:
            work[RUN_STRATUM, n_cells] = work[ROW_STRATUM, work[SORTED_ROWS, start]]
            work[RUN_END, n_cells] = end
            n_cells += 1
        start = end
    split[_N_RUNS] = n_cells


@step
def _count(
    codes: Array,
    bits: Array,
    layout: Array,
    masks: Array,
    work: Array,
    split: Array,
    variables: Array,
    y: int,
    gaps: int,
) -> int:
    """Write the sparse table of y (a constant if -1), and return its number of cells."""
    if split[_N_MASKS] == _NOT_BUILT:
        _split_into_masks(bits, layout, masks, work, split, variables, gaps)
    first, n_counted, keep_rest = 0, 0, True
    if y >= 0:  # the last bitset is never read: its count is what the others leave
        first, n_counted = layout[y, FIRST], layout[y, SEEN] + layout[y, GAPS] - 1
        keep_rest = gaps >= layout[y, GAPS]
    n_cells, n_entries = split[_N_MASKS], 0
    if n_cells >= 0 and first >= 0 and n_cells * n_counted <= _POPCOUNTS_A_PASS:
        for cell in range(n_cells):
            rest = work[MASK_SIZE, cell]
            for state in range(n_counted):
                count = count_common(masks, split[_FIRST_MASK] + cell, bits, first + state)
                work[ENTRY_STATE, n_entries], work[ENTRY_COUNT, n_entries] = state, count
                n_entries += count > 0
                rest -= count
            work[ENTRY_STATE, n_entries], work[ENTRY_COUNT, n_entries] = n_counted, rest
            n_entries += keep_rest & (rest > 0)
            work[CELL_STRATUM, cell], work[CELL_END, cell] = work[MASK_STRATUM, cell], n_entries
        return n_cells

    if split[_N_RUNS] == _NOT_BUILT:
        _split_into_runs(codes, layout, work, split, variables, gaps)
    dropped = -1 if keep_rest else layout[y, STATES]
    start = 0
    for cell in range(split[_N_RUNS]):
        end, n_found = work[RUN_END, cell], 0
        if y < 0:
            work[MARGIN_STATES, 0], work[MARGIN, 0], n_found = 0, end - start, 1
        else:
            # Unsigned indices spare the check for negative ones in the hottest loop.
            for position in range(np.uint64(start), np.uint64(end)):
                code = np.uint16(codes[np.uint64(y), np.uint32(work[SORTED_ROWS, position])])
                work[MARGIN_STATES, np.uint64(n_found)] = code
                n_found += work[MARGIN, code] == 0
                work[MARGIN, code] += 1
        for found in range(n_found):
            state = work[MARGIN_STATES, found]
            work[ENTRY_STATE, n_entries], work[ENTRY_COUNT, n_entries] = state, work[MARGIN, state]
            n_entries += state != dropped
            work[MARGIN, state] = 0
        work[CELL_STRATUM, cell], work[CELL_END, cell] = work[RUN_STRATUM, cell], n_entries
        start = end
    return split[_N_RUNS]


@step
def _expected_n_log_n(n_log_n: Array, n: int, a: int, b: int) -> int:
    """E[k log k] for the hypergeometric count k of a cell with margins a and b out of n."""
    mode = (a + 1) * (b + 1) // (n + 2)
    mass, total = 1.0, 0.0
    weight, k = 1.0, mode
    while k < min(a, b) and weight > 1e-14:
        weight *= (a - k) * (b - k) / ((k + 1) * (n - a - b + k + 1))
        k += 1
        mass += weight
        total += weight * (n_log_n[k] - n_log_n[mode])
    weight, k = 1.0, mode
    while k > max(0, a + b - n) and weight > 1e-14:
        weight *= k * (n - a - b + k) / ((a - k + 1) * (b - k + 1))
        k -= 1
        mass += weight
        total += weight * (n_log_n[k] - n_log_n[mode])
    return n_log_n[mode] + round(total / mass)


@step
def _statistic(
    n_log_n: Array, scale: float, work: Array, n_cells: int, kind: int
) -> tuple[float, float, int, int]:
    """The statistic of the sparse table, its degrees of freedom, its rows and its strata."""
    total = expected = freedom = n_rows = n_strata = 0
    cell = entry = 0
    while cell < n_cells:
        first_cell, first_entry = cell, entry
        n = n_x = n_y = joint = margins = 0
        while cell < n_cells and work[CELL_STRATUM, cell] == work[CELL_STRATUM, first_cell]:
            size = 0
            while entry < work[CELL_END, cell]:
                state, count = np.uint32(work[ENTRY_STATE, entry]), work[ENTRY_COUNT, entry]
                work[MARGIN_STATES, n_y] = state
                n_y += work[MARGIN, state] == 0
                work[MARGIN, state] += count
                joint += n_log_n[np.uint32(count)]
                size += count
                entry += 1
            work[X_MARGIN, cell] = size
            margins += n_log_n[size]
            n_x += size > 0
            n += size
            cell += 1
        n_rows += n
        n_strata += n > 0
        if n_x > 1 and n_y > 1:
            freedom += (n_x - 1) * (n_y - 1)
            for found in range(n_y):
                margins += n_log_n[work[MARGIN, work[MARGIN_STATES, found]]]
            if kind == CHI_SQUARE:
                total -= n * round(scale)
                row = first_cell
                for at in range(first_entry, entry):
                    while at >= work[CELL_END, row]:
                        row += 1
                    product = float(work[X_MARGIN, row]) * work[MARGIN, work[ENTRY_STATE, at]]
                    total += round(float(work[ENTRY_COUNT, at]) ** 2 * n / product * scale)
            else:
                total += 2 * (joint - margins + n_log_n[n])
            if kind == SEMI_PARAMETRIC:
                expected += 2 * (n_log_n[n] - margins)
                for row in range(first_cell, cell):
                    for found in range(n_y):
                        a, b = work[X_MARGIN, row], work[MARGIN, work[MARGIN_STATES, found]]
                        expected += 2 * _expected_n_log_n(n_log_n, n, as_int(a), as_int(b))
        for found in range(n_y):
            work[MARGIN, work[MARGIN_STATES, found]] = 0
    degrees = expected / scale if kind == SEMI_PARAMETRIC else float(freedom)
    return max(total / scale, 0.0), degrees, n_rows, n_strata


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
def _least_strata(layout: Array, variables: Array, size: int) -> int:
    """A bound known without counting, which spares most tests that have too few rows."""
    most = 1
    for depth in range(size + 1):
        if layout[variables[depth], GAPS]:
            return 1
        if depth < size:
            most = max(most, layout[variables[depth], SEEN])
    return most


@kernel
def run_tests(
    codes: Array,
    bits: Array,
    layout: Array,
    n_log_n: Array,
    scale: float,
    masks: Array,
    work: Array,
    cache: Array,
    kind: int,
    min_rows_per_cell: int,
    x: int,
    ys: Array,
    sets: Array,
    paired: bool,
    log_alpha: float,
    shrink: bool,
    found: Array,
) -> None:
    """Test x against `ys` given `sets` (padded with -1): each its own if `paired`, else all.

    A y is left alone once its log p-value reaches `log_alpha`; with `shrink`, so are the sets
    that hold it. `found[:, i]` gets the largest log p-value and the set that gave it; if it has
    more rows, also the statistic, degrees of freedom and rows of a test that was not cached.

    `cache` has a power of two of slots, each a key and a value. The key is stored XOR the value,
    so a slot half written by another thread reads as a miss.
    """
    values = np.empty(1, np.float64)
    value_bits = values.view(np.uint64)
    split = np.empty(3, np.int64)
    variables = np.empty(sets.shape[1] + 1, np.int64)
    separated = np.empty(len(layout) if shrink else 0, np.int64)
    for variable in range(len(separated)):
        separated[variable] = 0
    for i in range(len(ys)):
        found[0, i], found[1, i] = -np.inf, -1
    n_left, split_key, least_strata = len(ys), np.uint64(0), 0
    for s in range(len(sets)):
        size, set_key, usable = 0, np.uint64(1), n_left > 0
        for column in range(sets.shape[1]):
            z = sets[s, column]
            if z >= 0:
                variables[size] = z
                size += 1
                set_key += _scramble(2 * z)
                usable = usable and not (shrink and separated[z] == 1)
        if not usable:
            continue
        variables[size] = x
        if set_key != split_key:
            split[_N_MASKS], split[_N_RUNS], split_key = _NOT_BUILT, _NOT_BUILT, set_key
            least_strata = _least_strata(layout, variables, size)
        for i in range(s if paired else 0, s + 1 if paired else len(ys)):
            y = ys[i]
            wanted = found[0, i] < log_alpha
            for column in range(size):
                wanted = wanted and variables[column] != y
            if not wanted:
                continue
            key = set_key + _scramble(2 * x + 1) + _scramble(2 * y + 1)
            # A quick test is not kept, so that it pushes no dear one out.
            quick = size < 2 and kind != SEMI_PARAMETRIC and layout[x, SEEN] * layout[y, SEEN] <= 16
            slot = key & np.uint64(0 if quick else len(cache) - 1)
            value_bits[0] = cache[slot, 1]
            needed = min_rows_per_cell * layout[x, SEEN] * layout[y, SEEN]
            if codes.shape[1] < needed * (1 if layout[y, GAPS] else least_strata):
                values[0] = 0.0
            elif cache[slot, 0] ^ value_bits[0] != key:
                n_cells = _count(
                    codes, bits, layout, masks, work, split, variables[: size + 1], y, as_int(0)
                )
                statistic, freedom, n_rows, n_strata = _statistic(
                    n_log_n, scale, work, n_cells, kind
                )
                least_strata = max(least_strata, n_strata)
                enough = n_rows >= needed * n_strata
                values[0] = _log_chi2_tail(statistic, freedom) if enough else 0.0
                if not quick:
                    cache[slot, 0], cache[slot, 1] = key ^ value_bits[0], value_bits[0]
                if len(found) > 2:
                    found[2, i], found[3, i], found[4, i] = statistic, freedom, n_rows
            if values[0] > found[0, i]:
                found[0, i], found[1, i] = values[0], s
            if values[0] >= log_alpha:
                n_left -= 1
                if shrink:
                    separated[y] = 1


@step
def _log_rising(prior: float, log_gamma_prior: float, n: int) -> float:
    """log Γ(prior + n) - log Γ(prior), with one logarithm."""
    if n <= 12:
        product = prior
        for k in range(1, n):
            product *= prior + k
        return math.log(product)
    x = prior + n
    u = 1 / (x * x)
    series = (1 / 12 - u * (1 / 360 - u * (1 / 1260 - u / 1680))) / x
    return (x - 0.5) * math.log(x) - x + 0.9189385332046727 + series - log_gamma_prior


class _Ladder(NamedTuple):
    """A Dirichlet weight and its multiples by powers of 4, or no prior at all if it is 0."""

    prior: float
    n_rungs: int
    key: np.uint64


@step
def _ladder(prior: float, n_rungs: int) -> _Ladder:
    return _Ladder(
        prior, n_rungs, _scramble(as_int(np.float64(prior).view(np.int64)) ^ n_rungs << 56)
    )


@step
def _remember(memo: Array, scale: float, ladder: _Ladder, n: int) -> None:
    """Give count n a row of `memo`: its key, then its term on each rung, in fixed point.

    The row of count 0 holds the bits of each rung's log Γ instead.
    """
    key, last = ladder.key + np.uint64(n), np.uint64(len(memo) - 2)
    zero, row = ladder.key & last, key & last
    if ladder.prior == 0:
        memo[row, 0], memo[row, 1] = key, n * math.log(n) * scale
        return
    if memo[zero, 0] != as_int(ladder.key):
        memo[zero, 0] = ladder.key
        for rung in range(ladder.n_rungs):
            log_gamma = np.float64(math.lgamma(ladder.prior * (1 << 2 * rung)))
            memo[zero, rung + 1] = log_gamma.view(np.int64)
    memo[row, 0] = key
    for rung in range(ladder.n_rungs):
        log_gamma = np.int64(memo[zero, rung + 1]).view(np.float64)
        memo[row, rung + 1] = _log_rising(ladder.prior * (1 << 2 * rung), log_gamma, n) * scale


@step
def _add_terms(
    memo: Array, scale: float, ladder: _Ladder, work: Array, counts: int, n_counts: int
) -> None:
    """Add the terms of `work[counts, :n_counts]` to the totals, in the last row of `memo`."""
    for at in range(n_counts):
        n = as_int(work[counts, np.uint64(at)])
        key = ladder.key + np.uint64(n)
        row = key & np.uint64(len(memo) - 2)
        if memo[row, 0] != as_int(key):
            _remember(memo, scale, ladder, n)
        add_block(memo, row, memo, len(memo) - 1)


@step
def _sum_over_x(work: Array, n_cells: int) -> int:
    """Write the sparse table's margins over x in X_MARGIN, and return their number."""
    cell = entry = n_margins = 0
    while cell < n_cells:
        stratum, n_y = work[CELL_STRATUM, cell], 0
        while cell < n_cells and work[CELL_STRATUM, cell] == stratum:
            cell += 1
        for at in range(np.uint64(entry), np.uint64(work[CELL_END, cell - 1])):
            state = np.uint32(work[ENTRY_STATE, at])
            work[MARGIN_STATES, np.uint64(n_y)] = state
            n_y += work[MARGIN, state] == 0
            work[MARGIN, state] += work[ENTRY_COUNT, at]
        entry = work[CELL_END, cell - 1]
        for found in range(n_y):
            state = np.uint32(work[MARGIN_STATES, found])
            work[X_MARGIN, np.uint64(n_margins + found)] = work[MARGIN, state]
            work[MARGIN, state] = 0
        n_margins += n_y
    return n_margins


@step
def _fit(
    memo: Array, scale: float, work: Array, n_cells: int, joint: _Ladder, margin: _Ladder
) -> float:
    """The log of the likelihood of x in the sparse table, averaged over the ladder of priors."""
    totals = memo[-1]
    for column in range(len(totals)):
        totals[column] = 0
    _add_terms(memo, scale, margin, work, as_int(X_MARGIN), _sum_over_x(work, n_cells))
    for column in range(len(totals)):
        totals[column] = -totals[column]
    n_entries = work[CELL_END, n_cells - 1] if n_cells else 0
    _add_terms(memo, scale, joint, work, as_int(ENTRY_COUNT), n_entries)
    largest, total = totals[1], 0.0
    for rung in range(joint.n_rungs):
        largest = max(largest, totals[rung + 1])
    for rung in range(joint.n_rungs):
        total += math.exp((totals[rung + 1] - largest) / scale)
    return largest / scale + math.log(total / joint.n_rungs)


@kernel
def fit_families(
    codes: Array,
    bits: Array,
    layout: Array,
    n_log_n: Array,
    scale: float,
    masks: Array,
    work: Array,
    memo: Array,
    children: Array,
    bases: Array,
    extras: Array,
    priors: Array,
    n_rungs: int,
    n_states: Array,
    fits: Array,
) -> None:
    """The log-likelihood of each child, given its base (padded with -1) and its extra parent.

    A family's prior is the Dirichlet weight of one cell, or 0 for the maximum likelihood. The
    likelihood is averaged over that prior times 1, 4, 16 and so on, `n_rungs` in all. Rows count
    wherever the child is known, so every parent set is judged on the same ones.
    """
    split = np.empty(3, np.int64)
    variables = np.empty(bases.shape[1] + 1, np.int64)
    size = 0
    for i in range(len(children)):
        same = i > 0 and children[i] == children[i - 1]
        for column in range(bases.shape[1]):
            same = same and bases[i, column] == bases[i - 1, column]
        if not same:
            split[_N_MASKS], split[_N_RUNS], size = _NOT_BUILT, _NOT_BUILT, 0
            for column in range(bases.shape[1]):
                if bases[i, column] >= 0:
                    variables[size] = bases[i, column]
                    size += 1
            variables[size] = children[i]
        n_cells = _count(
            codes, bits, layout, masks, work, split, variables[: size + 1], extras[i], as_int(1)
        )
        margin = _ladder(priors[i] * n_states[children[i]], n_rungs)
        fits[i] = _fit(memo, scale, work, n_cells, _ladder(priors[i], n_rungs), margin)
