"""Terms too many to offer them all: products of two variables, and quick waves.

Each variable is regressed on all the others. A term is added if it follows what is left, or the
variable itself, since a near copy leaves nothing. A family then pays for it as for any other.
"""

import math
from collections.abc import Mapping

import numpy as np

from pgmx._memory import blocks
from pgmx.algorithms.columns.transforms import COSTS, CURVE_WAVES
from pgmx.algorithms.local_models.predictors import Column
from pgmx.algorithms.protocols import Integers
from pgmx.algorithms.regression.likelihoods import Design
from pgmx.algorithms.regression.search.gram import GramColumns
from pgmx.algorithms.regression.search.stepwise import N_LEADING, Selection, Stepwise
from pgmx.algorithms.regression.searched_terms import waves

# For each regressed column. More hold more of a real table's interactions, and slow every family.
_MOST_PRODUCTS = 6
# Multiplications for all products against all variables, about a second. Past it, only the
# variables that tell of each one are tried.
_MOST_WORK = 1e10


def add_further_terms(
    columns: GramColumns, searches: Mapping[int, Stepwise], fits: Mapping[int, Selection]
) -> None:
    """`fits` has each variable's `leading` columns regressed on all other variables."""
    owners = np.array([v for v, fit in fits.items() for _ in fit.gains], np.int64)
    left = np.zeros((len(owners), len(columns.weights)), np.float32)
    for v, fit in fits.items():
        first = owners.searchsorted(v)
        left[first : first + len(fit.gains), searches[v].rows] = searches[v].residuals(fit)
    if len(owners) and columns.n_waves:
        _add_waves(columns, owners, left)
        _add_products(columns, fits, owners, left)


def leading(columns: GramColumns, variable: int) -> list[int]:
    number = columns.numbers.get(variable)
    return [number.trend] if number else columns.columns_of[variable][:N_LEADING]


def _add_waves(columns: GramColumns, owners: Integers, left: Design) -> None:
    """A skewed number is also tried by its ranks, as in a fit's detail."""
    scores = np.ascontiguousarray((left * columns.weights.astype(np.float32)).T)
    for v, (marginal, *_) in columns.numbers.items():
        known = marginal.positions < len(marginal.values)
        if len(marginal.values) <= 2 * CURVE_WAVES or (owners == v).all():
            continue
        others = scores[np.ix_(known, owners != v)].T
        for axis in [marginal.values, marginal.ranks][: 1 + marginal.is_skewed()]:
            by_row = Column(axis[marginal.positions[known]])
            for (basis,), cost, _ in waves(v, by_row, others, len(columns.numbers)):
                for function in basis({v: Column(axis)}):
                    columns.add(v, marginal, function, cost / 2)


def _add_products(
    columns: GramColumns, fits: Mapping[int, Selection], owners: Integers, left: Design
) -> None:
    factors = np.concatenate([fit.columns[:, 0] for fit in fits.values()])
    weights = columns.weights.astype(np.float32)
    values = columns.values(factors.tolist(), slice(None), np.float32)
    values -= (values @ weights / weights.sum())[:, None]
    tries_all = 4 * len(factors) ** 2 * values.size <= _MOST_WORK
    found: set[tuple[int, int]] = set()
    least = math.log(columns.table.n_samples) / 2 + COSTS["product"]
    for place, owner in enumerate(owners.tolist()):
        among = np.flatnonzero(owners != owner)
        if not tries_all:
            among = among[np.isin(owners[among], boundary(columns, fits[owner]))]
        is_pair = owners[among, None] < owners[among]
        for target in (left[place], values[place]):
            gains = _product_gains(values, among, target, weights) * is_pair
            best = np.argsort(-gains, axis=None, kind="stable")[:_MOST_PRODUCTS]
            firsts, seconds = np.unravel_index(best[gains.flat[best] > least], gains.shape)
            found.update(zip(among[firsts].tolist(), among[seconds].tolist(), strict=True))
    for first, second in sorted(found):
        columns.add_product(factors[first], factors[second], COSTS["product"])


def _product_gains(values: Design, among: Integers, target: Design, weights: Design) -> Design:
    """Half the squared z of each product with the target, by a variance that allows any tails."""
    sums, variances = np.zeros((2, len(among), len(among)), np.float32)
    for rows in blocks(len(target), 16 * len(among)):  # small, to stay in the processor's cache
        own, weighted = values[among, rows], target[rows] * weights[rows]
        sums += (own * weighted) @ own.T
        squares = np.square(own)
        variances += (squares * (weighted * target[rows])) @ squares.T
    return np.asarray(sums**2 / (2 * variances + 1e-20))


def boundary(columns: GramColumns, fit: Selection) -> list[int]:
    """The variables that have a term in these regressions."""
    return sorted({columns.terms[column].owner for column in fit.columns[fit.slopes != 0]})
