"""The score of probability tables, for batches of families."""

import math
from typing import NamedTuple

import numpy as np

from pgmx.kernels.compiling import as_int, inlined, lean_kernel, step
from pgmx.kernels.counting import count, log_likelihood
from pgmx.kernels.intrinsics import pointers
from pgmx.kernels.layout import Array, Columns, CountingArrays, Space

# The seventh prior from this one is four rows a cell.
_LIGHT_CELL_PRIOR = 4.0**-5
# Finite, so that differences of scores stay numbers where required edges force such a family.
_PROHIBITIVE = 1e9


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
    screens: bool = False
    """Whether an extra parent gets -inf, unless it pays its cost by AIC in the cells that occur.
    A prior charges more than that, and takes longer to work out."""


class _Batch(NamedTuple):
    children: Array
    bases: Array
    extras: Array
    scores: Array
    n_families: int
    width: int


def score_families(
    arrays: CountingArrays, formula: Formula, children: Array, bases: Array, extras: Array
) -> Array:
    """Each child's score, with its base (padded with -1) and its extra parent (or -1).

    It is judged on the rows where it is known and was not set. A parent's gap is a state.
    """
    families = (np.ascontiguousarray(array, np.int64) for array in (children, bases, extras))
    batch = _Batch._make([*families, np.empty(len(children)), *bases.shape])
    # As floats throughout, so that one compiled kernel serves every formula.
    _score_batch(*arrays.arguments(), Formula._make(map(float, formula)), batch)
    return batch.scores


@inlined
def _log(x: float) -> float:
    """Unlike math.log, this vectorises. With x = 2^e m, log m = 2 artanh((m - 1) / (m + 1))."""
    bits = np.float64(x).view(np.int64)
    e = bits - np.float64(0.5**0.5).view(np.int64) >> 52
    m = np.int64(bits - (e << 52)).view(np.float64)
    s = (m - 1) / (m + 1)
    u = s * s
    v = u * u
    high = 2 / 9 + 2 / 11 * u + v * (2 / 13 + 2 / 15 * u)
    series = 2 + 2 / 3 * u + v * (2 / 5 + 2 / 7 * u) + v * v * high
    return float(np.int32(e) * math.log(2) + s * series)


@inlined
def _log_gamma(x: float) -> float:
    """Up to a constant: Stirling's series at x + 8, less the log of x (x + 1) ... (x + 7)."""
    u, y = x * (x + 7), x + 8
    inverse = 1 / y
    v = inverse * inverse
    series = inverse * (1 / 12 - v * (1 / 360 - v * (1 / 1260 - v * (1 / 1680))))
    return (y - 0.5) * _log(y) - y + series - _log(u * (u + 6) * ((u + 10) * (u + 12)))


@step
def _list_distinct(
    columns: Columns, space: Space, counts: Array, n_entries: int, start: int
) -> int:
    """From `start` on, write the distinct counts as `values` with their `repeats`; their end."""
    values, repeats, tallies, end = space.values, space.repeats, space.tallies, start
    for entry in range(n_entries):
        tallies[counts[entry] * (counts[entry] <= columns.n_rows)] += 1
    for entry in range(n_entries):
        slot = counts[entry] * (counts[entry] <= columns.n_rows)
        n_alike, tallies[slot] = tallies[slot] if slot else counts[entry] > 0, 0
        values[end], repeats[end] = counts[entry] * columns.unit, n_alike * columns.scale
        end += n_alike > 0
    for at in range(end, end + 3):  # to whole vectors, since a loop's scalar tail is slow
        repeats[at] = 0
    return end + 3 & -4


@step
def _log_rising(space: Space, start: int, end: int, prior: float) -> int:
    """The sum of log Γ(prior + n) - log Γ(prior), in fixed point."""
    total, at_zero = 0, _log_gamma(prior)
    for at in range(start, end):
        total += int((_log_gamma(prior + space.values[at]) - at_zero) * space.repeats[at])
    return total


@step
def _n_states(columns: Columns, formula: Formula, v: int) -> float:
    variable = columns.variables[v]
    return float(max(variable.n_states if formula.count_unused_states else variable.n_seen, 1))


@step
def _score(
    columns: Columns,
    space: Space,
    formula: Formula,
    n_entries: int,
    n_states: float,
    n_cells: float,
) -> float:
    """Of the counted table, without the cost of its parents."""
    prior = min(formula.large_prior / n_cells, _LIGHT_CELL_PRIOR)
    prior = max(prior, formula.table_prior / n_cells) + formula.cell_prior
    penalty = formula.parameter_cost * (n_cells - n_cells / n_states) + formula.node_cost
    if not prior:
        return log_likelihood(columns, space, n_entries) / columns.scale - penalty
    middle = _list_distinct(columns, space, space.counts, n_entries, as_int(0))
    end = _list_distinct(columns, space, space.margins, n_entries, middle)
    best, total = -np.inf, 0.0
    for _ in range(int(formula.n_priors)):
        fit = _log_rising(space, as_int(0), middle, prior)
        own = (fit - _log_rising(space, middle, end, prior * n_states)) / columns.scale
        ratio = math.exp(-abs(own - best))
        total = total + ratio if own < best else total * ratio + 1
        best, prior = max(best, own), 4 * prior
    return best + math.log(total / formula.n_priors) - penalty


@lean_kernel
def _score_batch(
    all_columns: Columns, own_space: Space, formula: Formula, families: _Batch
) -> None:
    columns, space, batch = pointers(all_columns), pointers(own_space), pointers(families)
    variables, keeps_gaps, base_entries, base_fit = columns.variables, as_int(1), 0, 0
    for i in range(batch.n_families):
        child, extra, size = batch.children[i], batch.extras[i], as_int(0)
        n_states = _n_states(columns, formula, child)
        n_cells = n_states * (_n_states(columns, formula, extra) + variables[extra].gaps)
        is_new = i == 0 or child != batch.children[i - 1]
        for at in range(i * batch.width, (i + 1) * batch.width):
            parent = space.members[size] = batch.bases[at]
            is_new = is_new or parent != batch.bases[at - batch.width]
            n_cells *= _n_states(columns, formula, parent) + variables[parent].gaps
            size += parent >= 0
        space.members[size] = variables[child].as_child
        if is_new:
            space.ends[0] = space.ends[1] = base_entries = 0
        if n_cells > formula.most_cells:
            batch.scores[i] = -_PROHIBITIVE
            continue
        batch.scores[i], is_screened = -np.inf, formula.screens > 0 and extra >= 0
        if is_screened and not base_entries:
            base_entries = count(columns, space, size + 1, as_int(-1), keeps_gaps)[0]
            base_fit = log_likelihood(columns, space, base_entries)
        if is_screened and -base_fit < formula.parent_cost * columns.scale:
            continue  # the base leaves too little to explain
        n_entries = count(columns, space, size + 1, extra, keeps_gaps)[0]
        if is_screened:
            gain = (log_likelihood(columns, space, n_entries) - base_fit) / columns.scale
            if gain < (n_entries - base_entries) * (1 - 1 / n_states) + formula.parent_cost:
                continue
        score = _score(columns, space, formula, n_entries, n_states, n_cells)
        batch.scores[i] = score - formula.parent_cost * (size + (extra >= 0))
