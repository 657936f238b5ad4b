"""The score of probability tables, for batches of families.

A *stratum* is a configuration of a family's base, and a *cell* is a stratum with a state of the
child. Each row's cell is numbered once for all families with that child and base. Their extra
parents are then counted in one of three ways:

- *A few at once*: a row's states are bits, which one vector addition puts in their *lanes* of the
  cell's counters.
- *Many at once*: the rows are sorted by cell, so that 64 lanes are summed in registers.
- *One at a time*, in the cells that occur. This serves weighted rows and large tables.

Counts become terms through a memo, and are summed in fixed point, so their order changes no bit.
"""

import math
from typing import NamedTuple

import numpy as np

from pgmx.kernels.compiling import as_int, lean_kernel, step
from pgmx.kernels.layout import (
    MEMO_ROWS,
    N_TOTALS,
    QUARTERS,
    Array,
    Columns,
    CountingArrays,
    Tallies,
    Words,
)
from pgmx.kernels.log_gamma import MOST_FACTORS, store_log_rising
from pgmx.kernels.popcount import N_LANES, add_bit_sums, add_bits, add_block, add_counts, clear_row

# Rows whose words stay in the cache, and cannot overflow a counter of 16 bits.
_TILE = 8192
# An addition must wait for the last one to its counters, so rows take turns among so many copies.
_COPIES = 4
# From so many extra parents on, sorting the rows pays. A byte can count so many rows.
_MANY_EXTRAS, _BYTE_ROWS = 24, 255
# Up to so many cells, it does not pay to skip those that never occur.
_FEW_CELLS = 256
# The seventh prior from this one is four rows a cell.
_LIGHT_CELL_PRIOR = 4.0**-5
# Finite, so that differences of scores stay numbers where required edges force such a family.
_PROHIBITIVE = 1e9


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
    large_prior: float = 0
    """A large table's weight rises up to this, so that its heaviest prior has a few rows a cell."""


@step
def _split(
    keys: Array, n_keys: int, column: Array, radix: int, out: Array, tallies: Tallies
) -> int:
    """Number the pairs of a key and a code, and return a bound on those numbers."""
    if n_keys * radix <= len(tallies.dense):
        for row in range(len(out)):
            out[row] = np.int32(keys[row] * np.int32(radix) + column[row])
        return n_keys * radix
    # Too many to give each a number: number those that occur, through an open hash table.
    hashed, slots, last, n_found = tallies.hashed, tallies.found, len(tallies.hashed) - 1, 0
    for row in range(len(out)):
        key = keys[row] * radix + column[row] + 1
        slot = np.uint64(key * 0x2545F4914F6CDD1D >> 32 & last)
        while hashed[slot, 0] != key:
            if hashed[slot, 0]:
                slot = np.uint64(as_int(slot) + 1 & last)
            else:
                hashed[slot, 0], hashed[slot, 1], slots[n_found] = key, n_found, slot
                n_found += 1
        out[row] = hashed[slot, 1]
    for at in range(n_found):
        hashed[slots[at], 0] = 0
    return n_found


@step
def _close_up(keys: Array, n_keys: int, numbers: Array) -> int:
    """Number only the keys that occur, and return how many do. `numbers` is left all zero."""
    for row in range(len(keys)):
        numbers[np.uint32(keys[row])] = 1
    n_found = 0
    for key in range(n_keys):
        numbers[key], n_found = n_found, n_found + numbers[key]
    for row in range(len(keys)):
        keys[row] = numbers[np.uint32(keys[row])]
    for key in range(n_keys):
        numbers[key] = 0
    return n_found


@step
def _count_sparsely(
    cells: Array, strata: Array, child: Array, gap: int, weights: Array, tallies: Tallies
) -> tuple[int, int]:
    """Write the counts of the cells that occur, then those of the strata; the number of each."""
    dense, firsts, entries = tallies.dense, tallies.found, tallies.entries
    n_found = n_entries = n_margins = 0
    for row in range(len(cells)):
        cell = np.uint32(cells[row])
        count, firsts[np.uint64(n_found)] = dense[cell], row
        dense[cell] = count + (weights[row] if len(weights) else 1)
        n_found += count == 0
    for at in range(n_found):
        first = np.uint32(firsts[at])
        count, dense[np.uint32(cells[first])] = dense[np.uint32(cells[first])], 0
        entries[np.uint64(n_entries)], firsts[np.uint64(n_entries)] = count, strata[first]
        n_entries += (count > 0) & (child[first] != gap)
    for at in range(n_entries):
        dense[np.uint32(firsts[at])] += entries[at]
    for at in range(n_entries):
        count, dense[np.uint32(firsts[at])] = dense[np.uint32(firsts[at])], 0
        entries[np.uint64(n_entries + n_margins)] = count
        n_margins += count > 0
    return n_entries, n_margins


@step
def _count_lanes(columns: Columns, cells: Array, n_cells: int, ys: Array, tallies: Tallies) -> int:
    """Count as many of `ys` as have room in the lanes, and return their number.

    The first lane has each cell's size, so a variable's last state needs none.
    """
    counters, totals, n_taken, n_lanes = tallies.counters, tallies.totals, 0, 1
    while n_taken < len(ys) and ys[n_taken] >= 0:
        variable = columns.variables[ys[n_taken]]
        n_lanes += variable.n_seen + variable.gaps - 1
        if n_lanes > N_LANES or variable.first_bitset < 0:
            break
        n_taken += 1
    for cell in range(n_cells if n_taken else 0):
        clear_row(totals, QUARTERS * cell)
    stride = n_cells * (_COPIES * n_cells <= min(len(counters), _TILE // 4))
    for start in range(0, len(cells) if n_taken else 0, _TILE):
        keys, lane = cells[start : start + _TILE], 2
        words = tallies.words[: len(keys)]
        for row in range(len(words)):
            words[row] = 1
        for y in ys[:n_taken]:
            variable, column = columns.variables[y], columns.codes[y, start:]
            for state in range(variable.n_seen + variable.gaps - 1):
                code = np.int16(columns.bitset_codes[variable.first_bitset + state])
                for row in range(len(words)):
                    words[row] |= np.uint16(lane) if column[row] == code else np.uint16(0)
                lane *= 2
        for turn in range(np.uint64(len(keys) // _COPIES)):
            for copy in range(_COPIES):
                at = turn * np.uint64(_COPIES) + np.uint64(copy)
                add_bits(counters, copy * stride + keys[at], words[at])
        for row in range(len(keys) - len(keys) % _COPIES, len(keys)):
            add_bits(counters, keys[row], words[row])
        for copy in range(_COPIES if stride else 1):
            for cell in range(n_cells):
                if counters[np.uint64(copy * stride + cell), 0]:
                    add_counts(counters, copy * stride + cell, totals, QUARTERS * cell)
                    clear_row(counters, copy * stride + cell)
    return n_taken


@step
def _sort_rows(cells: Array, n_cells: int, rows: Array, ends: Array) -> None:
    """A counting sort, which leaves where each cell's rows end."""
    for cell in range(n_cells + 1):
        ends[cell] = 0
    for row in range(len(cells)):
        ends[np.uint32(cells[row] + 1)] += 1
    for cell in range(n_cells):
        ends[cell + 1] += ends[cell]
    for row in range(len(cells)):
        at = ends[np.uint32(cells[row])]
        ends[np.uint32(cells[row])], rows[np.uint32(at)] = at + 1, row


@step
def _count_word(bits: Array, rows: Array, ends: Array, totals: Array) -> None:
    start = as_int(0)
    for cell in range(len(ends)):
        for quarter in range(QUARTERS):
            clear_row(totals, QUARTERS * cell + quarter)
        while start < ends[cell]:
            end = min(start + _BYTE_ROWS, ends[cell])
            add_bit_sums(bits, rows[start:end], totals, cell)
            start = end


@step
def _list_lanes(
    totals: Array, n_cells: int, n_states: int, gaps: int, listed: Array
) -> tuple[int, int]:
    """List the cells that occur with a known child, then their sums by stratum; both numbers."""
    n_listed = n_strata = 0
    for first in range(0, n_cells, n_states + gaps):
        stratum = n_cells + n_strata
        clear_row(listed, stratum)
        for cell in range(first, first + n_states):
            if totals[np.uint64(QUARTERS * cell), 0]:
                clear_row(listed, n_listed)
                add_counts(totals, QUARTERS * cell, listed, n_listed)
                add_counts(totals, QUARTERS * cell, listed, stratum)
                n_listed += 1
        n_strata += listed[stratum, 0] > 0
    return n_listed, n_strata


@step
def _read_lanes(listed: Array, first: int, n_counted: int, entries: Array) -> int:
    """Write the counts, other than 0, of the parent whose lanes start at `first`; their number."""
    n_entries = 0
    for row in range(len(listed)):
        rest = as_int(listed[row, 0])
        for state in range(n_counted):
            entries[np.uint64(n_entries)] = count = listed[row, np.uint64(first + state)]
            n_entries, rest = n_entries + (count > 0), rest - count
        entries[np.uint64(n_entries)] = rest
        n_entries += rest > 0
    return n_entries


@step
def _add_terms(
    memo: Array, prior: float, n_priors: int, unit: float, scale: float, counts: Array, totals: int
) -> None:
    """Set `memo[totals]` to the counts' log Γ(a + n) - log Γ(a), for a = prior times 1, 4, 16...

    Without a prior, to their n log n. A count's row of `memo` holds its key, then its terms. The
    row of 0 holds the bits of each log Γ(a).
    """
    first_key = (np.float64(prior).view(np.int64) ^ n_priors) * 0x2545F4914F6CDD1D
    first_key = (first_key ^ first_key >> 32) + 0x5851F42D4C957F2D
    zero = first_key & MEMO_ROWS - 1
    for total in range(totals, totals + N_TOTALS):
        clear_row(memo, total)
    for at in range(len(counts)):
        key, n = first_key + counts[at], counts[at] * unit
        row = np.uint64(key & MEMO_ROWS - 1)
        if memo[row, 0] != key:
            for k in range(n_priors if prior and memo[zero, 0] != first_key else 0):
                memo[zero, k + 1] = np.float64(math.lgamma(prior * (1 << 2 * k))).view(np.int64)
                memo[zero, 0] = first_key
            if not prior:
                memo[row, 1] = n * math.log(n) * scale
            elif n > MOST_FACTORS or n == int(n):
                store_log_rising(memo, zero, memo, row, prior, n, scale)
            else:
                for k in range(n_priors):
                    at_zero = np.int64(memo[zero, k + 1]).view(np.float64)
                    memo[row, k + 1] = (math.lgamma(prior * (1 << 2 * k) + n) - at_zero) * scale
            memo[row, 0] = key
        add_block(memo, row, memo, totals + (at & N_TOTALS - 1))
    for total in range(totals + 1, totals + N_TOTALS):
        add_block(memo, total, memo, totals)


@step
def _score(
    formula: Formula,
    shape: tuple[float, float],
    counts: Array,
    margins: Array,
    memo: Array,
    unit: float,
    scale: float,
) -> float:
    """Of a table of this shape (states, columns), without the cost of its parents."""
    (n_states, n_columns), n_priors = shape, int(formula.n_priors)
    if n_states * n_columns > formula.most_cells:
        return -_PROHIBITIVE
    prior = min(formula.large_prior / (n_columns * n_states), _LIGHT_CELL_PRIOR)
    prior = max(prior, formula.table_prior / (n_columns * n_states)) + formula.cell_prior
    first, second = as_int(MEMO_ROWS), as_int(MEMO_ROWS + N_TOTALS)
    _add_terms(memo, prior, n_priors, unit, scale, counts, first)
    _add_terms(memo, prior * n_states, n_priors, unit, scale, margins, second)
    best, total = memo[first, 1] - memo[second, 1], 0.0
    for k in range(2, n_priors + 1):
        best = max(best, memo[first, k] - memo[second, k])
    for k in range(1, n_priors + 1):
        behind = (best - memo[first, k] + memo[second, k]) / scale
        total += math.exp(-behind) if 0 < behind < 25 else behind == 0
    penalty = formula.parameter_cost * n_columns * (n_states - 1) if formula.parameter_cost else 0.0
    return best / scale + math.log(total / n_priors) - penalty - formula.node_cost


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
    words: Words,
    tallies: Tallies,
    formula: Formula,
    sizes: Array,
    batch: Families,
    out: Array,
) -> None:
    """Each family's score, on the rows where its child is known and was not set.

    `sizes` are the numbers of states that the formula counts.
    """
    (children, bases, extras), variables, codes = batch, columns.variables, columns.codes
    keys, entries, listed = tallies.keys, tallies.entries, tallies.listed
    group_end = lanes_end = size = child = at = lane = n_listed = n_summed = as_int(0)
    n_strata = n_cells = word = quarter = as_int(1)
    has_lanes = is_sorted = False
    n_configurations = 1.0  # a float, because it can pass any integer
    for i in range(len(children)):
        if i == group_end:
            group_end = _end_of_group(batch, as_int(i))
            # The rows of `keys`: zeros, the strata in turn, the cells, two for an extra parent,
            # and the sorted rows.
            at, size, n_strata, n_configurations = as_int(0), as_int(0), as_int(1), 1.0
            for column in range(bases.shape[1]):
                member = bases[i, column]
                if member >= 0:
                    radix, to = variables[member].n_states + variables[member].gaps, 1 + size % 2
                    n_strata = _split(keys[at], n_strata, codes[member], radix, keys[to], tallies)
                    n_configurations *= sizes[member] + variables[member].gaps
                    at, size = to, size + 1
            child = variables[children[i]].as_child
            radix = variables[child].n_states + variables[child].gaps
            if size > 1 and n_strata * radix > _FEW_CELLS and n_strata <= 4 * codes.shape[1]:
                n_strata = _close_up(keys[at], n_strata, tallies.dense)
            n_cells = _split(keys[at], n_strata, codes[child], radix, keys[3], tallies)
            has_lanes = n_strata * radix <= len(tallies.counters) and not len(columns.weights)
            is_sorted = has_lanes and group_end - i >= max(_MANY_EXTRAS, 2 * len(words.bits))
            word = quarter = as_int(-1)
            if is_sorted:
                _sort_rows(keys[3], n_cells, keys[6], tallies.ends)
        x, y, counted = variables[child], extras[i], -1
        if is_sorted:
            lane, lanes_end = words.lanes[y] if y >= 0 else -1, i + 1
            if lane >= 0 and lane >> 6 != word:
                word = lane >> 6
                _count_word(words.bits[word], keys[6], tallies.ends[:n_cells], tallies.totals)
            if lane >= 0 and lane // N_LANES != quarter:
                quarter = lane // N_LANES
                counted = quarter % QUARTERS
            lane = max(lane, 0) % N_LANES
        elif i == lanes_end:
            n_taken = as_int(0)
            if has_lanes:
                n_taken = _count_lanes(columns, keys[3], n_cells, extras[i:group_end], tallies)
            lanes_end, lane = i + max(n_taken, 1), as_int(n_taken > 0)
            counted = lane - 1
        if counted >= 0:
            totals = tallies.totals[counted:]
            n_listed, n_summed = _list_lanes(totals, n_cells, x.n_states, x.gaps, listed)
        if lane:
            n_counted = variables[y].n_seen + variables[y].gaps - 1
            n_entries = _read_lanes(listed[:n_listed], lane, n_counted, entries)
            strata = listed[n_cells : n_cells + n_summed]
            n_margins = _read_lanes(strata, lane, n_counted, entries[n_entries:])
            lane += n_counted
        else:
            if y >= 0:
                radix = variables[y].n_states + variables[y].gaps
                _split(keys[3], n_cells, codes[y], radix, keys[4], tallies)
                _split(keys[at], n_strata, codes[y], radix, keys[5], tallies)
            cells, within = keys[4 if y >= 0 else 3], keys[5 if y >= 0 else at]
            n_entries, n_margins = _count_sparsely(
                cells, within, codes[child], x.n_states, columns.weights, tallies
            )
        n_columns = n_configurations * (sizes[y] + variables[y].gaps if y >= 0 else 1)
        counts, margins = entries[:n_entries], entries[n_entries : n_entries + n_margins]
        shape = sizes[children[i]], n_columns
        out[i] = _score(formula, shape, counts, margins, tallies.memo, columns.unit, columns.scale)
        out[i] -= formula.parent_cost * (size + (y >= 0))


def score_families(
    arrays: CountingArrays, formula: Formula, children: Array, bases: Array, extras: Array
) -> Array:
    """Each child's score, with its base (padded with -1) and its extra parent (or -1)."""
    # As floats throughout, so that one compiled kernel serves every formula.
    formula, scores = Formula._make(map(float, formula)), np.empty(len(children))
    sizes = np.maximum(
        arrays.variables["n_states" if formula.count_unused_states else "n_seen"], 1.0
    )
    batch = Families(children, bases, extras)
    fit_families(arrays.columns, arrays.words, arrays.tallies(), formula, sizes, batch, scores)
    return scores
