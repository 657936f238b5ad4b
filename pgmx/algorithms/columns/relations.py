"""Relations that hold in every row: sums, orders between two columns, cells that do not apply.

A search by single parents may never reach them, so it is told their edges.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtr

from pgmx.algorithms.columns.bases import MOST_DENSE
from pgmx.algorithms.columns.marginals import CROWD
from pgmx.algorithms.columns.variables import Variable
from pgmx.algorithms.local_models.regressions import Anchor
from pgmx.algorithms.protocols import Floats, Mask
from pgmx.data.dataset import Dataset

# An exact relation leaves no more than this share of a deviation: the rounding of single floats.
_EXACT = 1e-5
# It needs so many more rows than it has coefficients. Fewer could fit it by chance.
_SPARE_ROWS = 20
# The search for sums takes the cube of the columns, and a one-hot group the square in edges.
_MOST_COLUMNS, _MOST_ADDENDS = 1000, 50
# In nats: how unlikely it must be, besides the choice of a state, that its gaps came by chance.
_SURPRISE = 12


def find_relations(table: Dataset) -> list[tuple[int, tuple[int, ...]]]:
    """Children, each with parents that it needs."""
    found = list(_sums(table))
    for child in np.flatnonzero(~table.known.all(axis=1)).tolist():
        others = [v for v in table.varying.tolist() if v != child]
        if child in table.varying and (gate := absent_cells(table, child, others)):
            found.append((child, (gate[0],)))
    return found


def amounts(table: Dataset, variable: int) -> Floats | None:
    """What each state adds to a sum: itself if it is a number, and 0 or 1 if there are two."""
    states = table.states[variable]
    if all(isinstance(state, Real | np.bool_) for state in states):
        return np.array(states, float)
    return np.arange(2.0) if len(states) == 2 else None


def exact_sum(table: Dataset, child: int, parents: Sequence[int]) -> tuple[float, Floats] | None:
    """The intercept and the parents' coefficients, if they give the child in all complete rows."""
    rows = table.counted(child, parents)
    columns = [_as_numbers(table, v) for v in (child, *parents)]
    if columns[0] is None or table.row_counts @ rows < len(parents) + _SPARE_ROWS:
        return None
    values = np.array([np.zeros(table.n_rows) if c is None else c for c in columns])[:, rows]
    if (values[0] != np.median(values[0])) @ table.row_counts[rows] < CROWD:
        return None  # a column that is nearly constant is matched by chance
    means, deviations = values.mean(axis=1), values.std(axis=1)
    deviations[deviations == 0] = 1
    standard = (values.T - means) / deviations
    products = standard.T @ standard
    slopes = np.linalg.lstsq(products[1:, 1:], products[0, 1:])[0]
    if np.abs(standard[:, 0] - standard[:, 1:] @ slopes).max() > _EXACT:
        return None
    units = deviations[0] / deviations[1:]
    slopes = _tidy(slopes * units, _EXACT * units)
    return float(_tidy(means[0] - means[1:] @ slopes, _EXACT * deviations[0])), slopes


def _tidy(values: Any, errors: Any) -> Floats:
    """Whole numbers, where that is within the errors."""
    return np.where(np.abs(values - np.rint(values)) < errors, np.rint(values) + 0.0, values)


def _as_numbers(table: Dataset, variable: int) -> Floats | None:
    if variable in table.numbers:
        return table.numbers[variable]
    own = amounts(table, variable)
    return None if own is None else np.append(own, np.nan)[table.codes[variable]]


def _sums(table: Dataset) -> Iterator[tuple[int, tuple[int, ...]]]:
    """A total has its addends as parents. Of a one-hot group, each has all the earlier ones."""
    columns = {v: c for v in table.varying.tolist() if (c := _as_numbers(table, v)) is not None}
    rows, kept = np.ones(table.n_rows, bool), list[int]()
    for v in sorted(columns, key=lambda v: -table.known[v].sum())[:_MOST_COLUMNS]:
        if (both := rows & table.counted(v)).sum() >= len(kept) + _SPARE_ROWS:
            rows, kept = both, [*kept, v]
    deviations = {v: columns[v][rows].std() for v in kept}
    # A total varies more than its parts, so it comes after them.
    order = sorted((v for v in kept if deviations[v]), key=deviations.__getitem__)
    if len(order) < 3:
        return
    correlations = np.atleast_2d(np.corrcoef([columns[v][rows] for v in order]))
    with suppress(np.linalg.LinAlgError):
        if np.linalg.cholesky(correlations).diagonal().min() > _EXACT:
            return
    # Cholesky's factor, which skips what the earlier ones fix.
    factor, free = np.eye(len(order)), [0]
    for place, v in enumerate(order[1:], 1):
        known = factor[: len(free), : len(free)]
        along = solve_triangular(known, correlations[free, place], lower=True, check_finite=False)
        if (left := 1 - along @ along) > _EXACT**2:
            factor[len(free), : len(free) + 1] = [*along, math.sqrt(left)]
            free.append(place)
            continue
        slopes = solve_triangular(known.T, along)
        parts = {order[k]: s for k, s in zip(free, slopes, strict=True) if abs(s) > 100 * _EXACT}
        if 1 < len(parts) <= _MOST_ADDENDS and exact_sum(table, v, list(parts)):
            yield from _as_families({**parts, v: -1.0}, table)


def _as_families(signs: dict[int, float], table: Dataset) -> Iterator[tuple[int, tuple[int, ...]]]:
    """From the coefficients of a sum that is constant. The total is alone with its sign."""
    members = list(signs)
    sides = [[v for v in members if (signs[v] > 0) == side] for side in (False, True)]
    total = next((side[0] for side in sides if len(side) == 1), members[-1])
    yield total, tuple(v for v in members if v != total)
    if not all(sides) and not table.numbers.keys() & signs.keys():
        yield from ((v, tuple(members[:place])) for place, v in enumerate(members[:-1]) if place)


def absent_cells(table: Dataset, child: int, others: Sequence[int]) -> tuple[int, Mask] | None:
    """The column that says where the child does not apply, and those rows.

    They have states with which the child is always missing, or a zero with which it is, while it
    is mostly known in the other rows.
    """
    is_gap, best, found = ~table.known[child], float(_SURPRISE), None
    for other in others:
        if other in table.numbers:
            codes, n_states = np.where(table.known[other], table.numbers[other] == 0, 2), 2
        elif (n_states := table.n_states[other]) <= MOST_DENSE:
            codes = table.codes[other]
        else:
            continue
        sizes, gaps = (
            np.bincount(codes, table.row_counts * w, n_states + 1)[:-1] for w in (1, is_gap)
        )
        is_empty = (gaps == sizes) & (sizes > 0)
        if not is_empty.any() or not (n_others := sizes[~is_empty].sum()):
            continue
        rate = (gaps[~is_empty].sum() + 1) / (n_others + 2)
        is_empty &= sizes * -math.log(rate) > math.log(n_states * len(others))
        # The states' rows are all gaps: unlikely at the rate of all rows, or of as many others.
        n_empty, overall = sizes[is_empty].sum(), gaps.sum() / sizes.sum()
        surprise = -min(n_empty * math.log(overall), min(n_empty, n_others) * math.log(rate))
        surprise -= math.log(len(others))
        if rate < 0.5 and surprise > best:
            best, found = surprise, (other, np.append(is_empty, False)[codes])
    return found


def anchors(child: Variable, parents: Sequence[Variable]) -> Iterator[Anchor]:
    """The parents that the child comes close to, and never passes."""
    table = child.table
    for parent in parents:
        if not parent.is_number:
            continue
        rows = table.counted(child.index, [parent.index])
        own, bound = table.numbers[child.index][rows], table.numbers[parent.index][rows]
        kept = ~np.isin(own, child.masses) & (bound != parent.stand_in)
        own, bound = own[kept], bound[kept]
        if len(own) < _SPARE_ROWS or (is_upper := (own <= bound).all()) == (own >= bound).all():
            continue
        # Shuffled, a crowd of the rows would break the order. Else their ranges are just apart.
        sign = 1 if is_upper else -1
        if np.sort(sign * bound).searchsorted(sign * own).mean() < CROWD:
            continue
        for is_ratio in (False, True) if own.min() >= 0 and bound.min() > 0 else (False,):
            gaps = np.abs((own - bound) / (bound if is_ratio else 1))
            if gaps.std() and len(gaps) * ndtr(-gaps.mean() / gaps.std()) > 1:
                yield Anchor(parent.index, bool(is_upper), is_ratio)
