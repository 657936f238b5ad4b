"""Variable elimination for rows that each have their own gaps.

Such rows share no plan, but what is left of a network once a row is observed is small. So each row
is planned and solved here, in microseconds. The steps mirror the array code: `_eliminate` is
`elimination.eliminate`, and the passes up and down are `count_propagation`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pgmx.kernels.compiling import as_int, kernel, step

_NONE = -1
MOST_AXES = 60  # of a table, which could never fit: each axis has two states or more
TIE = 0.5e-10  # as `top_k.TIE_DECIMALS`
TINY = 1e-100  # stands in for a message of zero, which can then be divided out again


class FlatNetwork(NamedTuple):
    """Potential p has the entries starts[p]:starts[p + 1], one for each variable of its scope."""

    sizes: np.ndarray
    starts: np.ndarray
    variables: np.ndarray  # of each entry
    strides: np.ndarray  # of each entry
    offsets: np.ndarray  # of each potential, in `values`
    values: np.ndarray  # logs
    children_first: np.ndarray  # the potentials of a Bayesian network; empty for other models


class Counting(NamedTuple):
    """E[root ** positives; variable = state] goes to [row, root, columns[variable] + state]."""

    positive: np.ndarray  # each variable's positive state, or negative
    columns: np.ndarray  # negative for a variable that is not wanted
    roots: np.ndarray
    expectations: np.ndarray
    up: np.ndarray  # scratch, complex and as long as `Workspace.values`, as is the next
    down: np.ndarray


# For each row: its log-total, its cells (negative if too many), and whether its best states tie.
OUTCOME = np.dtype([("total", np.float64), ("cells", np.int64), ("tied", np.bool_)], align=True)


def _record(*fields: str) -> np.dtype:
    return np.dtype([(field, np.int64) for field in fields], align=True)


# Its entries end where those of the next potential start. `bucket` is the one that took it.
_POTENTIAL = _record("start", "offset", "bucket", "relevant")
# One variable in one potential's scope. `next` is another entry of the same variable.
_ENTRY = _record("variable", "stride", "potential", "next")
# `stride` is zero between uses. `free` and `neighbour` are lists of variables, laid alongside.
_VARIABLE = _record("size", "first_entry", "cost", "stride", "free", "neighbour")
# In its `table`, its variable varies fastest, then those of its `message`, which is a potential.
_BUCKET = _record("variable", "table", "message")


class Workspace(NamedTuple):
    """One row's problem. Records keep this tuple short, which compiles and runs far faster."""

    values: np.ndarray  # the network's, then each bucket's table and message
    lookup: np.ndarray  # for each cell of a bucket, the cell of one of its potentials
    potentials: np.ndarray  # the network's with the evidence fixed, then the messages
    entries: np.ndarray
    variables: np.ndarray
    buckets: np.ndarray


def make_workspace(network: FlatNetwork, max_cells: int) -> Workspace:
    n_variables = len(network.sizes)
    work = Workspace(
        np.empty(len(network.values) + 2 * max_cells),
        np.empty(max_cells, np.int64),
        np.zeros(len(network.starts) + n_variables, _POTENTIAL),
        np.zeros(len(network.variables) + MOST_AXES * n_variables, _ENTRY),
        np.zeros(n_variables, _VARIABLE),
        np.zeros(n_variables, _BUCKET),
    )
    work.values[: len(network.values)], work.variables["size"] = network.values, network.sizes
    return work


@kernel
def settle_rows(
    network: FlatNetwork, work: Workspace, states: np.ndarray, maximised: np.ndarray
) -> None:
    """Fix each `maximised` variable whose best state does not depend on the other free ones.

    Summing a variable out ties its neighbours together, so each one fixed beforehand divides a
    table. Those with no such neighbour cost little, and are left alone.
    """
    for row in states:
        _, n_free, _ = _observe(network, work, row, maximised)
        for place in range(n_free):
            variable, is_dear = work.variables[place].free, False
            if maximised[variable]:
                for neighbour in range(_gather(work, variable)[0]):
                    is_dear |= not maximised[work.variables[neighbour].neighbour]
            if is_dear:
                row[variable] = _dominant_state(work, variable)


@kernel
def eliminate_rows(
    network: FlatNetwork,
    work: Workspace,
    states: np.ndarray,
    queried: np.ndarray,
    maximised: np.ndarray,
    found: np.ndarray,
) -> None:
    """Fill each row's record of `found`, which has the dtype `OUTCOME`.

    `states` [row, variable] is negative where not observed, and gets the best states of the
    `maximised` variables. The smallest table goes first.
    """
    for row in range(len(states)):
        n_buckets = _eliminate(network, work, states[row], queried, maximised, found[row])
        found[row].tied = _trace_back(work, n_buckets, states[row], maximised)


@kernel
def propagate_rows(
    network: FlatNetwork,
    work: Workspace,
    states: np.ndarray,
    queried: np.ndarray,
    maximised: np.ndarray,
    found: np.ndarray,
    counting: Counting,
) -> None:
    """`eliminate_rows` with nothing maximised, and then `counting.expectations`."""
    for row in range(len(states)):
        n_buckets = _eliminate(network, work, states[row], queried, maximised, found[row])
        _make_conditional(work, n_buckets)
        for k in range(len(counting.roots)):
            total = _pass_up(work, n_buckets, counting.positive, counting.roots[k], counting.up)
            wanted = counting.expectations[row, k]
            _pass_down(work, n_buckets, total, counting.up, counting.down, counting.columns, wanted)


@step
def _eliminate(
    network: FlatNetwork,
    work: Workspace,
    states: np.ndarray,
    queried: np.ndarray,
    maximised: np.ndarray,
    found: Any,
) -> int:
    """Returns the number of buckets, or 0 if they do not fit."""
    variables, potentials = work.variables, work.potentials
    found.total, n_free, n_potentials = _observe(network, work, states, queried)
    for place in range(n_free):
        variable = variables[place].free
        variables[variable].cost = _gather(work, variable)[1]

    found.cells, end = 0, len(network.values)
    for b in range(n_free):
        place = b
        for other in range(b + 1, n_free):
            new, old = variables[other].free, variables[place].free
            saving = variables[old].cost - variables[new].cost
            if maximised[new] != maximised[old]:
                place = other if maximised[old] else place
            elif saving > 0 or (saving == 0 and new < old):
                place = other
        variable, variables[place].free = variables[place].free, variables[b].free
        n_neighbours, cells = _gather(work, variable)
        found.cells += cells
        if found.cells > len(work.lookup):
            found.total, found.cells = 0.0, _NONE
            return 0

        bucket, message, stride = work.buckets[b], n_potentials + b, as_int(1)
        bucket.variable, bucket.table, bucket.message = variable, end, message
        potentials[message].offset, potentials[message].bucket = end + cells, _NONE
        potentials[message + 1].start = potentials[message].start
        for place in range(n_neighbours):
            _add_entry(work, message, variables[place].neighbour, stride)
            stride *= variables[variables[place].neighbour].size
        _fill_bucket(work, b, maximised[variable])
        if n_neighbours == 0:
            found.total += work.values[end + cells]
        end += cells + stride
        for entry in range(potentials[message].start, potentials[message + 1].start):
            neighbour = work.entries[entry].variable
            variables[neighbour].cost = _gather(work, neighbour)[1]
    return n_free


@step
def _observe(
    network: FlatNetwork, work: Workspace, states: np.ndarray, queried: np.ndarray
) -> tuple[float, int, int]:
    """Fix the evidence. Returns the constants' sum, and how many variables and potentials stay."""
    variables, potentials, starts = work.variables, work.potentials, network.starts
    for p in range(len(network.offsets)):
        potentials[p].relevant = p >= len(network.children_first) or queried[p] or states[p] >= 0
    for p in network.children_first:
        if potentials[p].relevant:
            for entry in range(starts[p], starts[p + 1]):
                potentials[network.variables[entry]].relevant = 1
    for variable in range(len(variables)):
        variables[variable].first_entry = _NONE

    total, n_free, kept = 0.0, as_int(0), as_int(0)
    for p in range(len(network.offsets)):
        if not potentials[p].relevant:
            continue
        offset, potentials[kept + 1].start = network.offsets[p], potentials[kept].start
        for entry in range(starts[p], starts[p + 1]):
            variable = network.variables[entry]
            if states[variable] >= 0:
                offset += states[variable] * network.strides[entry]
                continue
            if variables[variable].first_entry == _NONE:
                variables[n_free].free = variable
                n_free += 1
            _add_entry(work, kept, variable, network.strides[entry])
        if potentials[kept + 1].start == potentials[kept].start:
            total += work.values[offset]
        else:
            potentials[kept].offset, potentials[kept].bucket = offset, _NONE
            kept += 1
    return total, n_free, kept


@step
def _dominant_state(work: Workspace, variable: int) -> int:
    """The state that beats each other one whatever the neighbours' states, if there is one."""
    best = as_int(0)
    for state in range(1, work.variables[variable].size):
        if not _least_gain(work, variable, best, state) > 2 * TIE:
            best = state
    for state in range(best):
        if not _least_gain(work, variable, best, state) > 2 * TIE:
            return _NONE
    return best


@step
def _least_gain(work: Workspace, variable: int, new: int, old: int) -> float:
    """A lower bound on what the log-weight gains as the variable goes from `old` to `new`."""
    lookup, entries, values = work.lookup, work.entries, work.values
    total, own = 0.0, work.variables[variable].first_entry
    while own != _NONE:
        p, stride = entries[own].potential, entries[own].stride
        lookup[0], length = work.potentials[p].offset, 1
        for entry in range(work.potentials[p].start, work.potentials[p + 1].start):
            size = 1 if entry == own else work.variables[entries[entry].variable].size
            if length * size > len(lookup):
                return -np.inf
            for cell in range(length, length * size):
                lookup[cell] = lookup[cell - length] + entries[entry].stride
            length *= size
        least = np.inf
        for cell in range(length):
            if values[lookup[cell] + old * stride] > -np.inf:
                gain = values[lookup[cell] + new * stride] - values[lookup[cell] + old * stride]
                least = min(least, gain)
        total, own = total + least, entries[own].next
    return total


@step
def _add_entry(work: Workspace, potential: int, variable: int, stride: int) -> None:
    place = work.potentials[potential + 1].start
    work.potentials[potential + 1].start += 1
    entry = work.entries[place]
    entry.variable, entry.stride, entry.potential = variable, stride, potential
    entry.next, work.variables[variable].first_entry = work.variables[variable].first_entry, place


@step
def _gather(work: Workspace, variable: int) -> tuple[int, int]:
    """List the variable's neighbours. Returns their number, and the cells of its bucket."""
    variables, potentials = work.variables, work.potentials
    n_neighbours, cells, entry = 0, variables[variable].size, variables[variable].first_entry
    while entry != _NONE:
        p = work.entries[entry].potential
        if potentials[p].bucket == _NONE:
            for place in range(potentials[p].start, potentials[p + 1].start):
                other = work.entries[place].variable
                if other != variable and not variables[other].stride:
                    variables[other].stride, variables[n_neighbours].neighbour = 1, other
                    n_neighbours += 1
                    cells = min(cells * variables[other].size, len(work.lookup) + 1)
        entry = work.entries[entry].next
    for place in range(n_neighbours):
        variables[variables[place].neighbour].stride = 0
    return n_neighbours, cells


@step
def _line_up(work: Workspace, b: int, potential: int) -> int:
    """Fill `work.lookup` for a potential whose variables are all in bucket b. Returns its cells."""
    lookup, potentials, entries = work.lookup, work.potentials, work.entries
    bucket = work.buckets[b]
    for entry in range(potentials[potential].start, potentials[potential + 1].start):
        work.variables[entries[entry].variable].stride = entries[entry].stride
    lookup[0], length, first = potentials[potential].offset, 1, potentials[bucket.message].start
    for entry in range(first - 1, potentials[bucket.message + 1].start):
        axis = work.variables[bucket.variable if entry < first else entries[entry].variable]
        stride, axis.stride = axis.stride, 0
        for cell in range(length, length * axis.size):
            lookup[cell] = lookup[cell - length] + stride
        length *= axis.size
    return length


@step
def _extent(work: Workspace, b: int) -> tuple[int, int, int]:
    """Where a bucket's table and its message start, and its variable's number of states."""
    bucket = work.buckets[b]
    size = work.variables[bucket.variable].size
    return bucket.table, work.potentials[bucket.message].offset, size


@step
def _fill_bucket(work: Workspace, b: int, maximise: bool) -> None:
    values, (table, message, size) = work.values, _extent(work, b)
    for cell in range(table, message):
        values[cell] = 0.0
    entry = work.variables[work.buckets[b].variable].first_entry
    while entry != _NONE:
        p = work.entries[entry].potential
        if work.potentials[p].bucket == _NONE:
            work.potentials[p].bucket = b
            for cell in range(_line_up(work, b, p)):
                values[table + cell] += values[work.lookup[cell]]
        entry = work.entries[entry].next

    for group in range((message - table) // size):
        first, peak, total = table + group * size, -np.inf, 0.0
        for cell in range(first, first + size):
            peak = max(peak, values[cell])
        if not maximise and peak > -np.inf:
            for cell in range(first, first + size):
                total += math.exp(values[cell] - peak) if values[cell] < peak else 1.0
            peak += math.log(total)
        values[message + group] = peak


@step
def _trace_back(work: Workspace, n_buckets: int, states: np.ndarray, maximised: np.ndarray) -> bool:
    tied = False
    for b in range(n_buckets - 1, -1, -1):
        variable, own = work.buckets[b].variable, work.buckets[b].message
        if not maximised[variable]:
            break
        (table, message, size), group = _extent(work, b), 0
        for entry in range(work.potentials[own].start, work.potentials[own + 1].start):
            group += states[work.entries[entry].variable] * work.entries[entry].stride
        for state in range(size - 1, -1, -1):
            if work.values[table + group * size + state] >= work.values[message + group] - TIE:
                tied |= states[variable] >= 0
                states[variable] = state
    return tied


@step
def _make_conditional(work: Workspace, n_buckets: int) -> None:
    """Turn each bucket's table into p(its variable | the others), not in logs."""
    values = work.values
    for b in range(n_buckets):
        table, message, size = _extent(work, b)
        for group in range((message - table) // size):
            total = values[message + group]
            for cell in range(table + group * size, table + (group + 1) * size):
                values[cell] = math.exp(values[cell] - total) if total > -np.inf else 0.0


@step
def _pass_up(
    work: Workspace, n_buckets: int, positive: np.ndarray, root: complex, up: np.ndarray
) -> complex:
    """Weigh the positive states by `root`, and sum again. Returns E[root ** positives]."""
    for b in range(n_buckets):
        (table, message, size), state = _extent(work, b), positive[work.buckets[b].variable]
        for cell in range(table, message):
            up[cell] = work.values[cell]
        if state >= 0:
            for cell in range(table + state, message, size):
                up[cell] *= root

    total = 1.0 + 0.0j
    for b in range(n_buckets):
        (table, message, size), own = _extent(work, b), work.buckets[b].message
        for group in range((message - table) // size):
            term = 0.0j
            for cell in range(table + group * size, table + (group + 1) * size):
                term += up[cell]
            up[message + group] = term if abs(term.real) + abs(term.imag) > TINY else TINY
        parent = work.potentials[own].bucket
        if parent == _NONE:
            total *= up[message]
        elif root != 1:  # or else the message is all ones
            first = work.buckets[parent].table
            for cell in range(_line_up(work, parent, own)):
                up[first + cell] *= up[work.lookup[cell]]
    return total


@step
def _pass_down(
    work: Workspace,
    n_buckets: int,
    total: complex,
    up: np.ndarray,
    down: np.ndarray,
    columns: np.ndarray,
    expectations: np.ndarray,
) -> None:
    """Turn the tables of `up` into beliefs, parents first, and add up the wanted ones."""
    for b in range(n_buckets - 1, -1, -1):
        (table, message, size), own = _extent(work, b), work.buckets[b].message
        n_groups, parent = (message - table) // size, work.potentials[own].bucket
        for group in range(n_groups):
            down[message + group] = total if parent == _NONE else 0.0j
        if parent != _NONE:
            first = work.buckets[parent].table
            for cell in range(_line_up(work, parent, own)):
                down[work.lookup[cell]] += up[first + cell]
        column = columns[work.buckets[b].variable]
        for group in range(n_groups):
            sent = up[message + group]
            ratio = down[message + group] * sent.conjugate() * (1 / (sent.real**2 + sent.imag**2))
            for state in range(size):
                up[table + group * size + state] *= ratio
                if column >= 0:
                    expectations[column + state] += up[table + group * size + state]
