"""Contingency tables, and the tests and scores that are sums over them.

A *stratum* is a configuration of the conditioning variables, and a *cell* is a stratum together
with a state of x. Only those that occur exist. The rows are split into cells once, and every y
of a batch is then counted within them, in the cheapest of three ways:

- *masks*: a cell is an AND of bitsets, and a count is a popcount. Fastest for few cells.
- *keys*: each row adds to its entry of a dense table. For tables no larger than the data.
- *runs*: the rows are sorted by cell. The cost does not depend on the number of cells.

All leave the same sparse table, `layout.Counts`. A score needs every y of its batch, so it counts a
dozen at once where it can, in `layout.Lanes`: by masks, a tile of rows at a time, or else by keys,
with one vector addition a row.

These kernels call each other, and numba's cache watches only the caller's file, so they share one.
"""

import math
from typing import NamedTuple

import numpy as np

from pgmx.kernels.compiling import as_int, kernel, lean_kernel, step
from pgmx.kernels.layout import MEMO_ROWS, N_TOTALS, TILE, Array, Columns, Counts, Lanes, Partition
from pgmx.kernels.log_gamma import MOST_FACTORS, store_log_rising
from pgmx.kernels.popcount import (
    N_LANES,
    add_bits,
    add_block,
    add_counts,
    add_where,
    clear_row,
    count_common,
    store_common,
    transpose_word,
)

G_TEST, CHI_SQUARE, SEMI_PARAMETRIC = 0, 1, 2

_NOT_BUILT, _TOO_MANY = -1, -2
# Rough costs in processor cycles, which choose the way of counting.
_POPCOUNT_CYCLES, _WORD_CYCLES = 12, 0.5
_KEY_CYCLES, _DENSE_CELL_CYCLES, _RUN_CYCLES = 1.6, 2.5, 6
_LANE_ROW_CYCLES, _TILE_WORD_CYCLES = 3, 0.3
# A tile of masks that stays in the cache, and the popcounts that it costs to make each.
_MASK_TILE_WORDS, _SPLIT_POPCOUNTS = 128, 2
# Up to this many bitsets are quicker to read than a long column's codes.
_FEW_BITSETS = 8
# Rows after which a counter of 16 bits could overflow.
_LANE_ROWS = 31 * TILE
# Finite, so that differences of scores stay numbers where required edges force such a family.
_PROHIBITIVE = 1e9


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


class Families(NamedTuple):
    """Each child, with its base (padded with -1) and its extra parent (or -1) as its parents."""

    children: Array
    bases: Array
    extras: Array


class Formula(NamedTuple):
    """A log-likelihood less penalties. It is marginal given a prior, and otherwise maximal."""

    table_prior: float = 0
    """A Dirichlet weight shared among the cells of a table."""
    cell_prior: float = 0
    n_priors: int = 1
    """The likelihood is averaged over the prior times 1, 4, 16 and so on."""
    parameter_cost: float = 0
    parent_cost: float = 0
    node_cost: float = 0
    count_unused_states: bool = True
    most_cells: float = math.inf
    """A family whose table would be larger loses to any other."""


@step
def _start_partition(partition: Partition) -> None:
    progress = partition.progress[0]
    progress.n_masks = progress.n_keys = progress.n_runs = _NOT_BUILT


@step
def _split_into_masks(
    columns: Columns,
    bits: Array,
    partition: Partition,
    members: Array,
    gaps: int,
    most_cells: float,
) -> None:
    """Split the rows that `bits` covers. `members` ends with x.

    If `gaps` is 1, a missing cell in the others is a state.
    """
    masks, keys, cells = partition.masks, partition.mask_keys, partition.mask_cells
    progress, capacity = partition.progress[0], len(masks) // 2
    source, target, n_cells = 0, capacity, 1
    store_common(bits, 0, bits, 0, masks, 0)
    progress.n_masks, keys[0] = _TOO_MANY, 0
    for depth in range(len(members)):
        variable = columns.variables[members[depth]]
        first, radix = variable.first_bitset, variable.n_states + variable.gaps
        n_states = variable.n_seen + gaps * variable.gaps * (depth < len(members) - 1)
        if first < 0 or n_cells * n_states > 2 * most_cells:
            return
        n_new = 0
        for cell in range(n_cells):
            for bitset in range(first, first + n_states):
                if n_new == capacity:
                    return
                size = store_common(masks, source + cell, bits, bitset, masks, target + n_new)
                cells[n_new].stratum, cells[n_new].size = cell, size
                keys[target + n_new] = keys[source + cell] * radix + columns.bitset_codes[bitset]
                n_new += size > 0
        source, target, n_cells = target, source, n_new
    progress.n_masks, progress.first_mask = n_cells, source


@step
def _split_into_keys(columns: Columns, partition: Partition, members: Array) -> None:
    """Number every configuration of `members`. A missing cell is a state."""
    for start in range(0, columns.codes.shape[1], TILE):
        keys = partition.keys[0, start : start + TILE]
        for row in range(len(keys)):
            keys[row] = 0
        for member in members:
            variable, column = columns.variables[member], columns.codes[member, start:]
            first, radix = variable.first_bitset, variable.n_states + variable.gaps
            if first < 0 or radix > _FEW_BITSETS or len(keys) < TILE:
                for row in range(len(keys)):
                    keys[row] = np.uint16(keys[row] * radix + column[row])
                continue
            for row in range(len(keys)):
                keys[row] = np.uint16(keys[row] * radix)
            for bitset in range(first, first + variable.n_seen + variable.gaps):
                code, words = columns.bitset_codes[bitset], columns.bits[bitset, start >> 6 :]
                for word in range(TILE >> 6 if code else 0):
                    add_where(keys, word << 6, words[word], code)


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
def _split_into_runs(columns: Columns, partition: Partition, members: Array, gaps: int) -> None:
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
        dropped = np.int16(variable.n_states if is_x or not gaps else -1)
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
    columns: Columns, partition: Partition, counts: Counts, members: Array, y: int, gaps: int
) -> int:
    (cells, entries, _), variables, dense = counts, columns.variables, partition.dense
    radix = variables[y].n_states + variables[y].gaps if y >= 0 else 1
    for start in range(0, columns.codes.shape[1], TILE):
        keys, weights = partition.keys[0, start : start + TILE], columns.weights[start:]
        if y >= 0:
            longer, column = partition.keys[1, : len(keys)], columns.codes[y, start:]
            for row in range(len(keys)):
                longer[row] = np.uint16(keys[row] * radix + column[row])
            keys = longer
        if len(weights):
            for row in range(len(keys)):
                dense[keys[row]] += weights[row]
        else:
            for row in range(len(keys)):
                dense[keys[row]] += 1
    x, n_with_gaps = variables[members[-1]], 0
    for member in members:
        n_with_gaps += variables[member].gaps
    n_kept = variables[y].n_states if y >= 0 and not gaps else radix
    n_cells = n_entries = at = 0
    for stratum in range(partition.progress[0].n_keys // (x.n_states + x.gaps)):
        complete, rest = True, stratum
        for depth in range(len(members) - 2 if n_with_gaps and not gaps else -1, -1, -1):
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
def _fill_lanes(variables: Array, bitsets: Array, ys: Array) -> tuple[int, int]:
    """Give lanes to as many of `ys` as fit, and return their number and that of the lanes."""
    n_taken, n_lanes = 0, 1
    for y in ys:
        first, n_counted = variables[y].first_bitset, variables[y].n_seen + variables[y].gaps - 1
        if y < 0 or first < 0 or n_lanes + n_counted > N_LANES:
            break
        for state in range(n_counted):
            bitsets[n_lanes + state] = first + state
        n_taken, n_lanes = n_taken + 1, n_lanes + n_counted
    return n_taken, n_lanes


@step
def _lanes_by_masks(
    columns: Columns, partition: Partition, lanes: Lanes, members: Array, n_lanes: int
) -> int:
    """Count tiles of rows for as long as they have few cells; the number of rows counted."""
    progress, n_counted = partition.progress[0], columns.codes.shape[1]
    for word in range(0, columns.bits.shape[1], _MASK_TILE_WORDS):
        bits = columns.bits[:, word : word + _MASK_TILE_WORDS]
        cell_cycles = (n_lanes + _SPLIT_POPCOUNTS) * (
            _POPCOUNT_CYCLES + _TILE_WORD_CYCLES * bits.shape[1]
        )
        most_cells = 64 * bits.shape[1] * _LANE_ROW_CYCLES / cell_cycles
        _split_into_masks(columns, bits, partition, members, as_int(1), most_cells)
        if not 0 <= progress.n_masks <= most_cells:
            n_counted = 64 * word
            break
        for cell in range(progress.n_masks):
            mask = progress.first_mask + cell
            totals = lanes.totals[partition.mask_keys[mask]]
            totals[0] += partition.mask_cells[cell].size
            for lane in range(1, n_lanes):
                totals[lane] += count_common(partition.masks, mask, bits, lanes.bitsets[lane])
    progress.n_masks = _NOT_BUILT
    return n_counted


@step
def _lanes_by_keys(columns: Columns, partition: Partition, lanes: Lanes, first_row: int) -> None:
    """Count the rows from `first_row` on, each by one vector addition."""
    counters, n_rows, n_keys = lanes.counters, columns.codes.shape[1], partition.progress[0].n_keys
    # An addition must wait for the last one to its counters, so rows take turns among copies.
    shift = 2 if 64 * n_keys <= min(n_rows, 4 * len(counters)) else 0
    for start in range(first_row, n_rows, TILE):
        keys, slots = partition.keys[0, start : start + TILE], partition.keys[1]
        for row in range(0, len(keys), 64):
            transpose_word(columns.bits, lanes.bitsets, (start + row) >> 6, lanes.words, row)
        for row in range(len(keys)):
            slots[row] = np.uint16(keys[row] * (1 << shift) + (row & (1 << shift) - 1))
        for row in range(len(keys)):
            add_bits(counters, slots[row], lanes.words[row])
        if (start + TILE) % _LANE_ROWS == 0 or start + TILE >= n_rows:
            for slot in range(n_keys << shift):
                if counters[slot, 0]:
                    add_counts(counters, slot, lanes.totals, slot >> shift)
                    clear_row(counters, slot)


@step
def _list_lanes(lanes: Lanes, n_keys: int, n_states: int, gaps: int) -> tuple[int, int]:
    """List the cells in which x is known, and sum them by stratum; the numbers of both."""
    totals, n_cells, n_strata = lanes.totals, 0, 0
    for first in range(0, n_keys, n_states + gaps):
        stratum = len(lanes.counters) + n_strata
        for key in range(first, first + n_states):
            if totals[np.uint64(key), 0]:
                lanes.cells[n_cells], n_cells = key, n_cells + 1
                add_counts(totals, key, totals, stratum)
        if gaps:
            clear_row(totals, first + n_states)
        lanes.strata[n_strata], n_strata = stratum, n_strata + (totals[stratum, 0] > 0)
    return n_cells, n_strata


@step
def _read_lanes(totals: Array, rows: Array, first: int, n_counted: int, entries: Array) -> int:
    """Write the counts, other than 0, of the y whose lanes start at `first`; their number."""
    n_entries = 0
    for row in rows:
        rest = as_int(totals[row, 0])
        for state in range(n_counted):
            count = totals[row, np.uint64(first + state)]
            entries[np.uint64(n_entries)].count = count
            n_entries, rest = n_entries + (count > 0), rest - count
        entries[np.uint64(n_entries)].count = rest
        n_entries += rest > 0
    return n_entries


@step
def _clear_rows(totals: Array, rows: Array) -> None:
    for at in range(len(rows)):
        clear_row(totals, rows[at])


@step
def _count_by_runs(
    columns: Columns, partition: Partition, counts: Counts, y: int, dropped: int
) -> int:
    (cells, entries, margin), column, weights = counts, columns.codes[y], columns.weights
    start = n_entries = 0
    for cell in range(partition.progress[0].n_runs):
        end, n_found = partition.run_cells[cell].end, 0
        if y < 0 and not len(weights):
            n_found = _tally(margin, n_found, as_int(0), as_int(end - start))
        else:
            for position in range(np.uint64(start), np.uint64(end)):
                row = np.uint32(partition.sorted_rows[position])
                code, weight = column[row] if y >= 0 else 0, weights[row] if len(weights) else 1
                n_found = _tally(margin, n_found, as_int(code), as_int(weight))
        for found in range(n_found):
            state, entry = np.uint64(margin[found].state), entries[np.uint64(n_entries)]
            entry.state, entry.count = state, margin[state].count
            n_entries, margin[state].count = n_entries + (as_int(state) != dropped), 0
        cells[cell].stratum, cells[cell].end = partition.run_cells[cell].stratum, n_entries
        start = end
    return partition.progress[0].n_runs


@step
def _count(
    columns: Columns, partition: Partition, counts: Counts, members: Array, y: int, gaps: int
) -> int:
    """Write the sparse table of y (a constant if -1), and return its number of cells."""
    (cells, entries, _), progress, n_rows = counts, partition.progress[0], columns.codes.shape[1]
    first, n_counted, radix, keep_rest, variable = 0, 0, 1, True, columns.variables[y]
    if y >= 0:  # the last bitset is never read: its count is what the others leave
        first, n_counted = variable.first_bitset, variable.n_seen + variable.gaps - 1
        radix, keep_rest = variable.n_states + variable.gaps, gaps >= variable.gaps
    n_keys = 1.0
    for member in members:
        n_keys *= columns.variables[member].n_states + columns.variables[member].gaps
    is_dense, cycles = n_keys * radix <= len(partition.dense), float(n_rows * _RUN_CYCLES)
    if is_dense:
        cycles = n_rows * _KEY_CYCLES + n_keys * radix * _DENSE_CELL_CYCLES
    most_popcounts = cycles / (_POPCOUNT_CYCLES + _WORD_CYCLES * columns.bits.shape[1])
    if progress.n_masks == _NOT_BUILT:
        _split_into_masks(columns, columns.bits[:, 0:], partition, members, gaps, most_popcounts)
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
        return _count_by_keys(columns, partition, counts, members, y, gaps)
    if progress.n_runs == _NOT_BUILT:
        _split_into_runs(columns, partition, members, gaps)
    return _count_by_runs(columns, partition, counts, y, -1 if keep_rest else variable.n_states)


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
                n_cells = _count(columns, partition, counts, members[: size + 1], tested, as_int(0))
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


@step
def _log_rising(prior: float, log_gamma_prior: float, n: float) -> float:
    """log Γ(prior + n) - log Γ(prior), with one logarithm."""
    if n <= MOST_FACTORS:
        if n != int(n):
            return math.lgamma(prior + n) - log_gamma_prior
        product = prior
        for k in range(1, int(n)):
            product *= prior + k
        return math.log(product)
    x = prior + n
    u = 1 / (x * x)
    series = (1 / 12 - u * (1 / 360 - u * (1 / 1260 - u / 1680))) / x
    return (x - 0.5) * math.log(x) - x + 0.9189385332046727 + series - log_gamma_prior


class _Priors(NamedTuple):
    """A Dirichlet weight and its multiples by powers of 4, or no prior at all if it is 0."""

    lightest: float
    number: int
    key: np.uint64
    scale: float
    unit: float


@step
def _priors(lightest: float, number: int, scale: float, unit: float) -> _Priors:
    key = _scramble(as_int(np.float64(lightest).view(np.int64)) ^ number << 56)
    return _Priors(lightest, number, key, scale, unit)


@step
def _remember_priors(memo: Array, priors: _Priors, row: int) -> None:
    """The row of count 0 holds the bits of each prior's log Γ."""
    clear_row(memo, row)
    memo[row, 0] = priors.key
    for k in range(priors.number):
        memo[row, k + 1] = np.float64(math.lgamma(priors.lightest * (1 << 2 * k))).view(np.int64)


@step
def _remember(memo: Array, priors: _Priors, zero: int, row: int, n: float) -> None:
    """Write the terms of a count one at a time, for the cases that `store_log_rising` leaves."""
    if priors.lightest == 0:
        memo[row, 1] = n * math.log(n) * priors.scale
    for k in range(priors.number if priors.lightest else 0):
        log_gamma = np.int64(memo[zero, k + 1]).view(np.float64)
        prior = priors.lightest * (1 << 2 * k)
        memo[row, k + 1] = _log_rising(prior, log_gamma, n) * priors.scale


@step
def _add_terms(memo: Array, priors: _Priors, entries: Array, totals: int) -> None:
    """Add the terms of these counts to the rows of `memo` from `totals` on, in turn.

    A count's row of `memo` holds its key, then its term under each prior, in fixed point.
    """
    first_key = as_int(priors.key)
    zero = first_key & MEMO_ROWS - 1
    for at in range(len(entries)):
        key = first_key + entries[at].count
        row = key & MEMO_ROWS - 1
        if memo[row, 0] != key:
            if memo[zero, 0] != first_key and priors.lightest:
                _remember_priors(memo, priors, zero)
            n = entries[at].count * priors.unit
            if priors.number > 1 and priors.lightest and (n > MOST_FACTORS or n == int(n)):
                store_log_rising(memo, zero, memo, row, priors.lightest, n, priors.scale)
            else:
                _remember(memo, priors, zero, row, n)
            memo[row, 0] = key
        add_block(memo, row, memo, totals + (at & N_TOTALS - 1))


@step
def _sum_over_x(counts: Counts, n_cells: int) -> int:
    """Write the table's margins over x after its entries, and return their number."""
    cells, entries, margin = counts
    margins = entries[cells[n_cells - 1].end if n_cells else 0 :]
    cell = entry = n_margins = 0
    while cell < n_cells:
        stratum, n_y = cells[cell].stratum, 0
        while cell < n_cells and cells[cell].stratum == stratum:
            cell += 1
        for at in range(np.uint64(entry), np.uint64(cells[cell - 1].end)):
            n_y = _tally(margin, as_int(n_y), entries[at].state, entries[at].count)
        for found in range(n_y):
            state = np.uint64(margin[found].state)
            margins[np.uint64(n_margins + found)].count = margin[state].count
            margin[state].count = 0
        entry, n_margins = cells[cell - 1].end, n_margins + n_y
    return n_margins


@step
def _fit(
    memo: Array, entries: Array, n_entries: int, n_margins: int, joint: _Priors, margin: _Priors
) -> float:
    """The log of the likelihood of x, averaged over the priors. The margins follow the entries."""
    first, second = as_int(MEMO_ROWS), as_int(MEMO_ROWS + N_TOTALS)
    for row in range(first, second + N_TOTALS):
        clear_row(memo, row)
    _add_terms(memo, joint, entries[:n_entries], first)
    _add_terms(memo, margin, entries[n_entries : n_entries + n_margins], second)
    for row in range(1, N_TOTALS):
        add_block(memo, first + row, memo, first)
        add_block(memo, second + row, memo, second)
    totals = memo[second]
    for k in range(joint.number):
        totals[k + 1] -= memo[first, k + 1]
    least, total = totals[1], 0.0  # each total is minus a log-likelihood
    for k in range(joint.number):
        least = min(least, totals[k + 1])
    for k in range(joint.number):
        behind = (totals[k + 1] - least) / joint.scale
        total += math.exp(-behind) if behind < 40 else 0.0
    return -least / joint.scale + math.log(total / joint.number)


@step
def _n_states(formula: Formula, variables: Array, variable: int) -> float:
    declared, seen = variables[variable].n_states, variables[variable].n_seen
    return float(max(declared if formula.count_unused_states else seen, 1))


@step
def _end_of_group(batch: Families, start: int) -> int:
    """Where the run of families with one child and one base ends."""
    for i in range(start + 1, len(batch.children)):
        same = batch.children[i] == batch.children[start]
        for column in range(batch.bases.shape[1]):
            same &= batch.bases[i, column] == batch.bases[start, column]
        if not same:
            return i
    return len(batch.children)


@lean_kernel
def fit_families(
    columns: Columns,
    partition: Partition,
    counts: Counts,
    lanes: Lanes,
    memo: Array,
    formula: Formula,
    batch: Families,
    members: Array,
    out: Array,
) -> None:
    """Each family's score, on the rows where its child is known and was not set.

    `members` is working space for a base and its child.
    """
    (children, bases, extras), n_priors = batch, int(formula.n_priors)
    variables, progress = columns.variables, partition.progress[0]
    size, n_keys = 0, 1.0
    group_end = lanes_end = n_cells = n_occurring = lane = 0
    n_states = n_strata = 1.0  # floats, because the number of strata can pass any integer
    for i in range(len(children)):
        if i == group_end:
            _start_partition(partition)
            group_end, size, n_keys = _end_of_group(batch, as_int(i)), 0, 1.0
            for column in range(bases.shape[1]):
                members[size], size = bases[i, column], size + (bases[i, column] >= 0)
            members[size] = variables[children[i]].as_child
            for depth in range(size + 1):
                n_keys *= variables[members[depth]].n_states + variables[members[depth]].gaps
            n_states, n_strata = _n_states(formula, variables, children[i]), 1.0
            for member in members[:size]:
                n_strata *= _n_states(formula, variables, member) + variables[member].gaps
        if i == lanes_end:
            n_taken, n_lanes = _fill_lanes(variables, lanes.bitsets, extras[i:group_end])
            lanes_end, lane = i + max(n_taken, 1), as_int(n_taken and n_keys <= len(lanes.counters))
            if lane:
                given, x = members[: size + 1], variables[members[size]]
                n_rows = _lanes_by_masks(columns, partition, lanes, given, n_lanes)
                if n_rows < columns.codes.shape[1]:
                    if progress.n_keys == _NOT_BUILT:
                        _split_into_keys(columns, partition, given)
                        progress.n_keys = n_keys
                    _lanes_by_keys(columns, partition, lanes, n_rows)
                n_cells, n_occurring = _list_lanes(lanes, int(n_keys), x.n_states, x.gaps)
        if lane:
            n_counted = variables[extras[i]].n_seen + variables[extras[i]].gaps - 1
            cells, strata, first = lanes.cells[:n_cells], lanes.strata[:n_occurring], as_int(lane)
            n_entries = _read_lanes(lanes.totals, cells, first, n_counted, counts.entries)
            margins = counts.entries[n_entries:]
            n_margins = _read_lanes(lanes.totals, strata, first, n_counted, margins)
            lane += n_counted
            if i + 1 == lanes_end:
                _clear_rows(lanes.totals, cells)
                _clear_rows(lanes.totals, strata)
        else:
            n_cells = _count(columns, partition, counts, members[: size + 1], extras[i], as_int(1))
            n_entries = counts.cells[n_cells - 1].end if n_cells else 0
            n_margins = _sum_over_x(counts, n_cells)
        n_parents, n_configurations = size, n_strata
        if extras[i] >= 0:
            n_parents += 1
            n_configurations *= _n_states(formula, variables, extras[i]) + variables[extras[i]].gaps
        prior = formula.table_prior / (n_configurations * n_states) + formula.cell_prior
        joint = _priors(prior, n_priors, columns.scale, columns.unit)
        margin = _priors(prior * n_states, n_priors, columns.scale, columns.unit)
        out[i] = _fit(memo, counts.entries, as_int(n_entries), as_int(n_margins), joint, margin)
        if formula.parameter_cost:
            out[i] -= formula.parameter_cost * n_configurations * (n_states - 1)
        if formula.parent_cost:
            out[i] -= formula.parent_cost * n_parents + formula.node_cost
        out[i] -= _PROHIBITIVE * (n_configurations * n_states > formula.most_cells)
