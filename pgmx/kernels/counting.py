"""Contingency tables, for tests and scores alike.

A *stratum* is a configuration of the conditioning variables, and a *cell* is a stratum together
with a state of x. Only those that occur exist. The rows are split into cells once, and every y of a
batch is then counted within them, in the cheaper of two ways:

- *masks*: a cell is a bitset, and a count is a popcount. Fastest for few cells.
- *keys*: each row holds its cell's number, and a state's rows are tallied by those. The cost does
  not depend on the number of cells, and rows may have weights.

Neither visits a variable's commonest state, whose counts are what the others leave. Cell 0 takes
the rows that are dropped; the cells of the masks follow, and then those of the keys.
"""

import math

from pgmx.kernels.compiling import as_int, step
from pgmx.kernels.intrinsics import count_common
from pgmx.kernels.layout import Columns, Space


@step
def _tally(columns: Columns, space: Space, first: int, end: int, v: int, k: int, n: int) -> int:
    """Add to the table's n entries those of v's k-th list, in these cells; how many it then has."""
    variable, tallies, keys, rows = columns.variables[v], space.tallies, space.keys, columns.rows
    if first < space.n_masks:
        bitset = variable.first_bitset + k
        for cell in range(first, end):
            found = count_common(space.masks, cell, columns.bits, bitset, columns.n_words)
            space.cells[n], space.counts[n] = cell, found
            n += found > 0
        return n
    start, stop = (
        columns.starts[variable.first_list + k],
        columns.starts[variable.first_list + k + 1],
    )
    for at in range(start, stop):
        tallies[keys[rows[at]]] += columns.weights[rows[at]] if columns.is_weighted else 1
    tallies[0], has_few_cells = 0, end - first < stop - start
    for at in range(min(end - first, stop - start)):
        cell = first + at if has_few_cells else keys[rows[start + at]]
        found, tallies[cell] = tallies[cell], 0
        space.cells[n], space.counts[n] = cell, found
        n += found > 0
    return n


@step
def _split(columns: Columns, space: Space, first: int, n_members: int, keeps_gaps: int) -> int:
    """Split the rows into cells from `first` on, and return their end; -1 if masks cannot."""
    masks, n_words, keys, sizes = space.masks, columns.n_words, space.keys, space.sizes
    by_masks, end, sizes[first] = first < space.n_masks, first + 1, columns.n_units
    for word in range(n_words * by_masks):
        masks[n_words + word] = -1
    for row in range(0 if by_masks else columns.n_rows):
        keys[row] = first
    for depth in range(n_members):
        v, old_end = space.members[depth], end
        variable = columns.variables[v]
        has_room = (end - 1) * (variable.n_lists + 1) < space.n_masks
        if by_masks and not (has_room and variable.first_bitset >= 0):
            return -1
        for cell in range(first, end):
            space.strata[cell] = cell
        n_kept = variable.n_lists - (0 if keeps_gaps and depth < n_members - 1 else variable.gaps)
        for k in range(variable.n_lists):
            n_entries = _tally(columns, space, first, old_end, v, k, as_int(0))
            for entry in range(n_entries):
                cell, size = space.cells[entry], space.counts[entry]
                if k < n_kept and size == sizes[cell]:
                    continue
                new, end = end * (k < n_kept), end + (k < n_kept)
                sizes[cell], sizes[new], space.strata[new] = sizes[cell] - size, size, cell
                space.tallies[cell] = new - cell
                bitset = variable.first_bitset + k
                for word in range(n_words * by_masks):
                    moved = masks[cell * n_words + word] & columns.bits[bitset * n_words + word]
                    masks[cell * n_words + word] ^= moved
                    masks[new * n_words + word] = moved
            own = variable.first_list + k
            for at in range(columns.starts[own], columns.starts[own + 1 - by_masks]):
                keys[columns.rows[at]] += space.tallies[keys[columns.rows[at]]]
            for entry in range(n_entries):
                space.tallies[space.cells[entry]] = 0
    return end


@step
def count(
    columns: Columns, space: Space, n_members: int, y: int, keeps_gaps: int
) -> tuple[int, int, int]:
    """Write the table of y within `space.members`; its number of entries, and its range of cells.

    An entry is a cell with a state of y that occurs in it. Of those with one stratum and one state,
    the first has their sum as its margin, and the others 0. Rows with a gap in x are dropped; with
    `keeps_gaps`, any other gap is a state. Clear `space.ends` whenever the members change.
    """
    variable, ends, cells, counts = columns.variables[y], space.ends, space.cells, space.counts
    n_listed = columns.starts[variable.first_list + variable.n_lists]
    n_listed -= columns.starts[variable.first_list]
    if not ends[0]:
        ends[0] = _split(columns, space, as_int(1), n_members, keeps_gaps)
    # Splitting by keys costs a few passes over the rows, which a few ys share.
    cost_by_keys = n_listed + (0 if ends[1] else columns.n_rows)
    cost_by_masks = ends[0] * variable.n_lists * space.popcount_cost
    first, end = as_int(1), ends[0]
    if end < 0 or variable.first_bitset < 0 or cost_by_masks > cost_by_keys:
        ends[1] = ends[1] or _split(columns, space, space.n_masks, n_members, keeps_gaps)
        first, end = space.n_masks, ends[1]
    for cell in range(first, end):
        space.rests[cell] = space.sizes[cell]
    n = as_int(0)
    for k in range(variable.n_lists + 1):
        start = n
        if k < variable.n_lists:
            n = _tally(columns, space, first, end, y, k, n)
        else:
            for cell in range(first, end):
                cells[n], counts[n] = cell, space.rests[cell]
                n += space.rests[cell] > 0
        for entry in range(start, n):
            space.rests[cells[entry]] -= counts[entry]
            space.tallies[space.strata[cells[entry]]] += counts[entry]
        for entry in range(start, n):
            stratum = space.strata[cells[entry]]
            space.margins[entry], space.tallies[stratum] = space.tallies[stratum], 0
        if k == variable.n_lists - 1 and variable.gaps > keeps_gaps:
            n = start
    return n, first, end


@step
def n_log_n(columns: Columns, n_units: int, unit: float) -> int:
    """n log n in fixed point, for n = n_units * unit."""
    if unit == 1 and n_units <= columns.n_rows:
        return int(columns.n_log_n[n_units])
    return round(n_units * unit * math.log(max(n_units, 1) * unit) * columns.scale)


@step
def log_likelihood(columns: Columns, space: Space, n_entries: int) -> int:
    """The maximal log-likelihood of x given the rest of the table, in fixed point."""
    total = 0
    if columns.unit >= 1 and columns.n_units <= columns.n_rows:  # equal weights factor out
        for entry in range(n_entries):
            total += columns.n_log_n[space.counts[entry]] - columns.n_log_n[space.margins[entry]]
        return round(total * columns.unit)
    for entry in range(n_entries):
        total += n_log_n(columns, space.counts[entry], columns.unit)
        total -= n_log_n(columns, space.margins[entry], columns.unit)
    return total
