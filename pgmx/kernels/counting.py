"""Contingency tables, and the tests that are sums over them.

A *stratum* is a configuration of the conditioning variables, and a *cell* is a stratum together
with a state of x. Only those that occur exist. The rows are split into cells once, and every y
of a batch is then counted within them, in the cheapest of three ways:

- *masks*: a cell is an AND of bitsets, and a count is a popcount. Fastest for few cells.
- *keys*: each row adds to its entry of a dense table. For tables no larger than the data.
- *runs*: the rows are sorted by cell. The cost does not depend on the number of cells.

All leave the same sparse table, `layout.Counts`.

These kernels call each other, and numba's cache watches only the caller's file, so they share one.
"""

import math
from typing import NamedTuple

import numpy as np

from pgmx.kernels.compiling import as_int, kernel, step
from pgmx.kernels.layout import TILE, Array, Columns, Counts, Partition
from pgmx.kernels.popcount import count_common, store_common

G_TEST, CHI_SQUARE, SEMI_PARAMETRIC = 0, 1, 2

_NOT_BUILT, _TOO_MANY = -1, -2
# Rough costs in processor cycles, which choose the way of counting.
_POPCOUNT_CYCLES, _WORD_CYCLES = 12, 0.5
_KEY_CYCLES, _DENSE_CELL_CYCLES, _RUN_CYCLES = 1.6, 2.5, 6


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
def _start_partition(partition: Partition) -> None:
    progress = partition.progress[0]
    progress.n_masks = progress.n_keys = progress.n_runs = _NOT_BUILT


@step
def _split_into_masks(
    columns: Columns, partition: Partition, members: Array, most_cells: float
) -> None:
    """Split the rows without a gap in `members`, which ends with x."""
    masks, cells, bits = partition.masks, partition.mask_cells, columns.bits
    progress, capacity = partition.progress[0], len(masks) // 2
    source, target, n_cells = 0, capacity, 1
    store_common(bits, 0, bits, 0, masks, 0)
    progress.n_masks = _TOO_MANY
    for depth in range(len(members)):
        variable = columns.variables[members[depth]]
        first, n_states = variable.first_bitset, variable.n_seen
        if first < 0 or n_cells * n_states > 2 * most_cells:
            return
        n_new = 0
        for cell in range(n_cells):
            for bitset in range(first, first + n_states):
                if n_new == capacity:
                    return
                size = store_common(masks, source + cell, bits, bitset, masks, target + n_new)
                cells[n_new].stratum, cells[n_new].size = cell, size
                n_new += size > 0
        source, target, n_cells = target, source, n_new
    progress.n_masks, progress.first_mask = n_cells, source


@step
def _split_into_keys(columns: Columns, partition: Partition, members: Array) -> None:
    """Number every configuration of `members`. A missing cell is a state."""
    keys = partition.keys[0]
    for row in range(len(keys)):
        keys[row] = 0
    for member in members:
        variable, column = columns.variables[member], columns.codes[member]
        radix = variable.n_states + variable.gaps
        for row in range(len(keys)):
            keys[row] = np.uint16(keys[row] * radix + column[row])


@step
def _sort_rows(keys: Array, n_keys: int, sorted_rows: Array, ends: Array) -> None:
    """Counting sort of the rows, dropping those whose key is -1. Leaves each key's end."""
    for key in range(n_keys + 1):
        ends[key] = 0
    for row in range(len(sorted_rows)):
        ends[np.uint32(keys[row] + 1)] += 1
    ends[0] = 0
    for key in range(n_keys):
        ends[key + 1] += ends[key]
    for row in range(len(sorted_rows)):
        if keys[row] >= 0:
            position = ends[np.uint32(keys[row])]
            ends[np.uint32(keys[row])], sorted_rows[np.uint32(position)] = position + 1, row


@step
def _split_into_runs(columns: Columns, partition: Partition, members: Array) -> None:
    """The same split as `_split_into_masks`, for any number of cells."""
    sorted_rows, space = partition.sorted_rows, partition.sorting
    keys, strata, ends, new_keys = space[0], space[1], space[2], space[3]
    n_rows, n_keys = len(sorted_rows), 1
    for row in range(n_rows):
        keys[row] = 0
    for row in range(len(columns.weights)):
        keys[row] = -(columns.weights[row] == 0)
    for depth in range(len(members)):
        variable, column = columns.variables[members[depth]], columns.codes[members[depth]]
        is_x = depth == len(members) - 1
        dropped = np.int16(variable.n_states)
        radix = variable.n_states + variable.gaps
        for row in range(n_rows * is_x):
            strata[row] = keys[row]
        if n_keys * radix < len(ends):
            for row in range(n_rows):  # narrow types let this loop use the widest vectors
                longer = np.int32(keys[row] * radix + column[row])
                keys[row] = np.int32(-1) if (keys[row] < 0) | (column[row] == dropped) else longer
            n_keys *= radix
            continue
        # Too many configurations to give each a number: number those that occur.
        _sort_rows(keys, as_int(n_keys), sorted_rows, ends)
        for code in range(radix):
            new_keys[code] = -1
        n_new, start = 0, 0
        for key in range(n_keys):
            first_new = n_new
            for position in range(start, ends[key]):
                code = column[sorted_rows[position]]
                if code != dropped and new_keys[code] < first_new:
                    new_keys[code], n_new = n_new, n_new + 1
                keys[sorted_rows[position]] = new_keys[code]
            start = ends[key]
        n_keys = n_new
    _sort_rows(keys, as_int(n_keys), sorted_rows, ends)
    n_cells, start = 0, 0
    for key in range(n_keys):
        if ends[key] > start:
            cell = partition.run_cells[n_cells]
            cell.stratum, cell.end = strata[sorted_rows[start]], ends[key]
            n_cells, start = n_cells + 1, ends[key]
    partition.progress[0].n_runs = n_cells


@step
def _tally(margin: Array, n_found: int, state: int, count: int) -> int:
    """Add to a state's count, and return how many states have one."""
    # Unsigned indices spare the check for negative ones in the hottest loops.
    total = margin[np.uint64(state)].count
    margin[np.uint64(n_found)].state, margin[np.uint64(state)].count = state, total + count
    return n_found + (total == 0)


@step
def _count_by_keys(
    columns: Columns, partition: Partition, counts: Counts, members: Array, y: int
) -> int:
    (cells, entries, _), variables, dense = counts, columns.variables, partition.dense
    radix = variables[y].n_states + variables[y].gaps
    for start in range(0, columns.codes.shape[1], TILE):
        keys, weights = partition.keys[0, start : start + TILE], columns.weights[start:]
        longer, column = partition.keys[1, : len(keys)], columns.codes[y, start:]
        for row in range(len(keys)):
            longer[row] = np.uint16(keys[row] * radix + column[row])
        if len(weights):
            for row in range(len(keys)):
                dense[longer[row]] += weights[row]
        else:
            for row in range(len(keys)):
                dense[longer[row]] += 1
    x, n_with_gaps = variables[members[-1]], 0
    for member in members:
        n_with_gaps += variables[member].gaps
    n_kept = variables[y].n_states
    n_cells = n_entries = at = 0
    for stratum in range(partition.progress[0].n_keys // (x.n_states + x.gaps)):
        complete, rest = True, stratum
        for depth in range(len(members) - 2 if n_with_gaps else -1, -1, -1):
            member = variables[members[depth]]
            rest, code = divmod(rest, member.n_states + member.gaps)
            complete &= code < member.n_states
        for x_state in range(x.n_states + x.gaps):
            first, n_wanted = n_entries, n_kept * (complete and x_state < x.n_states)
            for state in range(radix):
                count, entry = dense[np.uint64(at + state)], entries[np.uint64(n_entries)]
                entry.state, entry.count, dense[np.uint64(at + state)] = state, count, 0
                n_entries += (count > 0) & (state < n_wanted)
            cells[np.uint64(n_cells)].stratum, cells[np.uint64(n_cells)].end = stratum, n_entries
            n_cells, at = n_cells + (n_entries > first), at + radix
    return n_cells


@step
def _count_by_runs(columns: Columns, partition: Partition, counts: Counts, y: int) -> int:
    (cells, entries, margin), column, weights = counts, columns.codes[y], columns.weights
    start, n_entries, dropped = 0, 0, columns.variables[y].n_states
    for cell in range(partition.progress[0].n_runs):
        end, n_found = partition.run_cells[cell].end, 0
        for position in range(np.uint64(start), np.uint64(end)):
            row = np.uint32(partition.sorted_rows[position])
            weight = weights[row] if len(weights) else 1
            n_found = _tally(margin, n_found, as_int(column[row]), as_int(weight))
        for found in range(n_found):
            state, entry = np.uint64(margin[found].state), entries[np.uint64(n_entries)]
            entry.state, entry.count = state, margin[state].count
            n_entries, margin[state].count = n_entries + (as_int(state) != dropped), 0
        cells[cell].stratum, cells[cell].end = partition.run_cells[cell].stratum, n_entries
        start = end
    return partition.progress[0].n_runs


@step
def _count(columns: Columns, partition: Partition, counts: Counts, members: Array, y: int) -> int:
    """Write the sparse table of y, and return its number of cells."""
    (cells, entries, _), progress, n_rows = counts, partition.progress[0], columns.codes.shape[1]
    variable = columns.variables[y]
    # The last bitset is never read: its count is what the others leave.
    first, n_counted = variable.first_bitset, variable.n_seen + variable.gaps - 1
    radix, keep_rest = variable.n_states + variable.gaps, not variable.gaps
    n_keys = 1.0
    for member in members:
        n_keys *= columns.variables[member].n_states + columns.variables[member].gaps
    is_dense, cycles = n_keys * radix <= len(partition.dense), float(n_rows * _RUN_CYCLES)
    if is_dense:
        cycles = n_rows * _KEY_CYCLES + n_keys * radix * _DENSE_CELL_CYCLES
    most_popcounts = cycles / (_POPCOUNT_CYCLES + _WORD_CYCLES * columns.bits.shape[1])
    if progress.n_masks == _NOT_BUILT:
        _split_into_masks(columns, partition, members, most_popcounts)
    n_cells, n_entries = progress.n_masks, 0
    if n_cells >= 0 and first >= 0 and n_cells * n_counted <= most_popcounts:
        for cell in range(np.uint64(n_cells)):
            mask, rest = progress.first_mask + as_int(cell), partition.mask_cells[cell].size
            for state in range(n_counted):
                count = count_common(partition.masks, mask, columns.bits, first + state)
                entry = entries[np.uint64(n_entries)]
                entry.state, entry.count = state, count
                n_entries, rest = n_entries + (count > 0), rest - count
            entry = entries[np.uint64(n_entries)]
            entry.state, entry.count = n_counted, rest
            n_entries += keep_rest & (rest > 0)
            cells[cell].stratum, cells[cell].end = partition.mask_cells[cell].stratum, n_entries
        return n_cells
    if is_dense:
        if progress.n_keys == _NOT_BUILT:
            _split_into_keys(columns, partition, members)
            progress.n_keys = n_keys
        return _count_by_keys(columns, partition, counts, members, y)
    if progress.n_runs == _NOT_BUILT:
        _split_into_runs(columns, partition, members)
    return _count_by_runs(columns, partition, counts, y)


@step
def _n_log_n(table: Array, scale: float, count: int, unit: float) -> int:
    """n log n in fixed point, for n = count * unit."""
    if unit == 1 and count < len(table):
        return table[np.uint64(count)]
    return round(count * unit * math.log(max(count, 1) * unit) * scale)


@step
def _expected_n_log_n(table: Array, scale: float, n: int, a: int, b: int) -> int:
    """E[k log k] for the hypergeometric count k of a cell with margins a and b out of n."""
    mode = int((a + 1.0) * (b + 1.0) // (n + 2))
    at_mode, mass, total = _n_log_n(table, scale, mode, 1.0), 1.0, 0.0
    weight, k = 1.0, mode
    while k < min(a, b) and weight > 1e-14:
        weight *= float(a - k) * (b - k) / ((k + 1.0) * (n - a - b + k + 1))
        k += 1
        mass += weight
        total += weight * (_n_log_n(table, scale, k, 1.0) - at_mode)
    weight, k = 1.0, mode
    while k > max(0, a + b - n) and weight > 1e-14:
        weight *= float(k) * (n - a - b + k) / ((a - k + 1.0) * (b - k + 1))
        k -= 1
        mass += weight
        total += weight * (_n_log_n(table, scale, k, 1.0) - at_mode)
    return at_mode + round(total / mass)


@step
def _statistic(
    columns: Columns, counts: Counts, n_cells: int, kind: int
) -> tuple[float, float, float, int]:
    """The statistic of the sparse table, its degrees of freedom, its rows and its strata."""
    cells, entries, margin = counts
    table, scale, unit = columns.n_log_n, columns.scale, columns.unit
    total = expected = freedom = n_rows = n_strata = cell = entry = 0
    while cell < n_cells:
        first_cell, first_entry = cell, entry
        n = n_x = n_y = joint = margins = 0
        while cell < n_cells and cells[cell].stratum == cells[first_cell].stratum:
            size = 0
            while entry < cells[cell].end:
                state, count = entries[np.uint64(entry)].state, entries[np.uint64(entry)].count
                n_y = _tally(margin, as_int(n_y), state, count)
                joint += _n_log_n(table, scale, count, unit)
                size, entry = size + count, entry + 1
            cells[cell].size = size
            margins += _n_log_n(table, scale, as_int(size), unit)
            n_x, n, cell = n_x + (size > 0), n + size, cell + 1
        n_rows, n_strata = n_rows + n, n_strata + (n > 0)
        if n_x > 1 and n_y > 1:
            freedom += (n_x - 1) * (n_y - 1)
            margins -= _n_log_n(table, scale, as_int(n), unit)
            for found in range(n_y):
                margins += _n_log_n(table, scale, margin[margin[found].state].count, unit)
            if kind == CHI_SQUARE:
                total -= n * round(scale * unit)
                row = first_cell
                for at in range(first_entry, entry):
                    while at >= cells[row].end:
                        row += 1
                    product = float(cells[row].size) * margin[entries[at].state].count
                    total += round(float(entries[at].count) ** 2 * n / product * scale * unit)
            else:
                total += 2 * (joint - margins)
            if kind == SEMI_PARAMETRIC:
                expected -= 2 * margins * (unit == 1)
                whole_n = max(round(n * unit), 1)
                for row in range(first_cell, cell):
                    for found in range(n_y):
                        a = round(cells[row].size * unit)
                        b = round(margin[margin[found].state].count * unit)
                        expected += 2 * _expected_n_log_n(table, scale, whole_n, a, b)
                        if unit != 1:  # rounded margins do not add up, so centre each cell alone
                            expected -= 2 * _n_log_n(table, scale, a, max(b, 1e-300) / whole_n)
        for found in range(n_y):
            margin[margin[found].state].count = 0
    degrees = expected / scale if kind == SEMI_PARAMETRIC else float(freedom)
    return max(total / scale, 0.0), degrees, n_rows * unit, n_strata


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
def _least_strata(variables: Array, members: Array) -> int:
    """A bound known without counting, which spares most tests that have too few rows."""
    most = 1
    for depth in range(len(members)):
        if variables[members[depth]].gaps:
            return 1
        if depth < len(members) - 1:
            most = max(most, variables[members[depth]].n_seen)
    return most


@step
def _as_tested(variables: Array, variable: int) -> int:
    """A test leaves out the rows in which either of its pair was set.

    In the others, one of the two follows its own mechanism, so its parents separate them. A
    variable that was always set has no parents, and keeps its rows.
    """
    copy = variables[variable].as_child
    return copy if variables[copy].n_seen else variable


@kernel
def run_tests(
    columns: Columns, partition: Partition, counts: Counts, tester: Tester, tests: Tests, out: Array
) -> None:
    """`out[:, i]` gets the largest log p-value of the i-th y, and the set that gave it.

    With five rows, it also gets the statistic, degrees of freedom and rows of an uncached test.
    """
    (kind, min_rows_per_cell, cache), (x, ys, sets, paired, log_alpha, shrink) = tester, tests
    variables, log_p, which = columns.variables, out[0], out[1]
    members = np.empty(sets.shape[1] + 1, np.int64)
    separated = np.empty(len(variables) if shrink else 0, np.int64)
    for variable in range(len(separated)):
        separated[variable] = 0
    for i in range(len(ys)):
        log_p[i], which[i] = -np.inf, -1
    n_left, split_key, least_strata = len(ys), np.uint64(0), 0
    for s in range(len(sets)):
        size, set_key, usable = 0, np.uint64(1), n_left > 0
        for column in range(sets.shape[1]):
            z = sets[s, column]
            if z >= 0:
                members[size], size, set_key = z, size + 1, set_key + _scramble(2 * z)
                usable = usable and not (shrink and separated[z] == 1)
        if not usable:
            continue
        members[size] = _as_tested(variables, x)
        if set_key != split_key:
            _start_partition(partition)
            split_key, least_strata = set_key, _least_strata(variables, members[: size + 1])
        for i in range(s if paired else 0, s + 1 if paired else len(ys)):
            y, wanted = ys[i], log_p[i] < log_alpha
            for column in range(size):
                wanted = wanted and members[column] != y
            if not wanted:
                continue
            key = set_key + _scramble(2 * x + 1) + _scramble(2 * y + 1)
            n_pairs = variables[x].n_seen * variables[y].n_seen
            # A quick test is not kept, so that it pushes no slow one out.
            quick = size < 2 and kind != SEMI_PARAMETRIC and n_pairs <= 16
            slot = key & np.uint64(0 if quick else len(cache) - 1)
            stored, needed = np.uint64(cache[slot, 1]), min_rows_per_cell * n_pairs
            value, tested = float(stored.view(np.float64)), _as_tested(variables, y)
            if columns.n_samples < needed * (1 if variables[tested].gaps else least_strata):
                value = 0.0
            elif cache[slot, 0] ^ stored != key:
                n_cells = _count(columns, partition, counts, members[: size + 1], tested)
                if not variables[variables[x].as_child].n_seen:  # no edge joins two without parents
                    n_cells *= variables[variables[y].as_child].n_seen > 0
                statistic, freedom, n_rows, n_strata = _statistic(columns, counts, n_cells, kind)
                least_strata = max(least_strata, n_strata)
                value = _log_chi2_tail(statistic, freedom) if n_rows >= needed * n_strata else 0.0
                if not quick:
                    stored = np.float64(value).view(np.uint64)
                    cache[slot, 0], cache[slot, 1] = key ^ stored, stored
                if len(out) > 2:
                    out[2, i], out[3, i], out[4, i] = statistic, freedom, n_rows
            if value > log_p[i]:
                log_p[i], which[i] = value, s
            if value >= log_alpha:
                n_left -= 1
                if shrink:
                    separated[y] = 1
