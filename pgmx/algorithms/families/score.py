"""The score of a table of states and numbers: each child takes the family that gains most."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pgmx.algorithms.families import FAMILIES
from pgmx.algorithms.families.base import Family
from pgmx.algorithms.families.table import CountedScore
from pgmx.algorithms.protocols import Floats, Integers, Score
from pgmx.algorithms.regression.gram import GramColumns
from pgmx.algorithms.regression.stepwise import Stepwise
from pgmx.data.dataset import Dataset
from pgmx.data.rows.canonical import distinct_rows
from pgmx.kernels.counting import Formula

# All Gram matrices together: 400 MB.
MOST_GRAM_CELLS = 50_000_000
# A regression is never quite right, and with many rows a false parent can patch it. So a parent
# costs this much for each square root of the rows, which any real dependence outgrows.
_MISFIT = 0.05
# With fewer rows, a child gets no regression.
_FEWEST_SAMPLES = 6
# In screening a parent costs this much less. More would let chance fill a wide table's blankets.
_LENIENCE = 1.5
# A search over orders needs ten times the fits of a climb, so in a long table it gets these rows.
_ROWS_FOR_ORDER = 3000


class TooWide(ValueError):
    """The Gram matrices would not fit."""


class BestFamilyScore(Score):
    """States given states are a table. Elsewhere a table over bins competes with the regressions.

    It stands in for the interactions that they gain in the fit. A regression's gain is over the
    child's marginal distribution, and is added to the score of the child's table without parents.
    """

    def __init__(self, table: Dataset, formula: Formula, families: Sequence[Family] = FAMILIES):
        self.table, self._formula, self._all, self._is_rough = table, formula, families, False
        self._tables = CountedScore(table.binned(quiet=True), formula)
        # Sorted, so that rounding depends neither on the order of rows nor on how they are counted.
        self._columns = columns = _columns_within_budget(distinct_rows(table))
        self._searches = _searches(columns)
        self._families = {
            v: [family for family in families if family.suits(search.child)]
            for v, search in self._searches.items()
        }
        self._is_number = np.isin(np.arange(table.n_variables + 1), list(columns.numbers))
        everyone = np.arange(table.n_variables)
        self._alone = self._tables.families(everyone, *_no_parents(len(everyone)))
        # Among very many pairs, chance alone would pay the usual price of a parent.
        n_samples, naming = table.n_samples, formula.parent_cost
        self._surcharge = max(naming - 1 - math.log(n_samples) / 2, 0)
        self._surcharge += _MISFIT * math.sqrt(n_samples)

    def __reduce__(self) -> tuple[Any, ...]:
        return BestFamilyScore, (self.table, self._formula, self._all)

    def rough(self) -> Score:
        """By least squares alone, and lenient: its graph errs by having more edges."""
        rough = object.__new__(BestFamilyScore)
        lenience = _MISFIT * math.sqrt(self.table.n_samples) / 2 + _LENIENCE
        vars(rough).update(vars(self), _is_rough=True, _surcharge=self._surcharge - lenience)
        return rough

    def stages(self, seed: int) -> list[Score]:
        children = ((search.child, self._families[v]) for v, search in self._searches.items())
        if not any(family.is_iterative(child) for child, own in children for family in own):
            return [self]
        rows = self._columns.table
        if rows.n_rows <= 2 * _ROWS_FOR_ORDER:
            return [self.rough(), self]
        few = rows.subsampled(np.random.default_rng(seed), _ROWS_FOR_ORDER / rows.row_counts.sum())
        return [self.rough(), BestFamilyScore(few, self._formula, self._all)]

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        scores = self._tables.families(children, bases, extras)
        parents = np.sort(np.column_stack([bases, extras]), axis=1)
        is_number, n_parents = self._is_number[parents], (parents >= 0).sum(axis=1)
        mixed = np.flatnonzero(
            (is_number.any(axis=1) | self._is_number[children]) & (n_parents > 0)
        )
        if not len(mixed):
            return scores
        children, parents, is_number = children[mixed], parents[mixed], is_number[mixed]
        # A child's table takes in its parents that are states, if the child is too.
        in_table = ~is_number & (parents >= 0) & ~self._is_number[children, None]
        in_table &= not self._is_rough
        regressed, with_table = self._alone[children], np.flatnonzero(in_table.any(axis=1))
        regressed[with_table] = self._tables.families(
            children[with_table],
            np.where(in_table, parents, -1)[with_table],
            np.full(len(with_table), -1),
        )
        n_regressors = n_parents[mixed] - in_table.sum(axis=1)
        regressed -= n_regressors * self._formula.parent_cost
        by_child = children.argsort(kind="stable")
        for rows in np.split(by_child, np.flatnonzero(np.diff(children[by_child])) + 1):
            regressed[rows] += self._gains(int(children[rows[0]]), parents[rows])
        scores[mixed] = np.maximum(scores[mixed], regressed) - n_regressors * self._surcharge
        return scores

    def _gains(self, child: int, parents: Integers) -> Floats | float:
        found = [
            (family.rough_gains if self._is_rough else family.gains)(self._searches[child], parents)
            for family in self._families.get(child, ())
        ]
        scored = [gains for gains in found if gains is not None]
        return np.max(scored, axis=0) if scored else 0


def _no_parents(n_families: int) -> tuple[Integers, Integers]:
    return np.empty((n_families, 0), np.int64), np.full(n_families, -1)


def _columns_within_budget(table: Dataset) -> GramColumns:
    n_matrices = 1 + table.regimes.max()
    for curves in (True, False):
        if n_matrices * len(table.varying) ** 2 <= MOST_GRAM_CELLS:
            columns = GramColumns(table, curves)
            if n_matrices * columns.n_columns**2 <= MOST_GRAM_CELLS:
                return columns
    raise TooWide(
        f"The table's {table.n_variables:,} columns are too many for regressions. "
        "Pass n_bins= to learn from it as discrete."
    )


def _searches(columns: GramColumns) -> dict[int, Stepwise]:
    """Each child's regression, on the rows where it is known and was not set."""
    table, varying = columns.table, columns.table.varying.tolist()
    counted = gram_rows = {v: table.counted(v) for v in varying}
    n_matrices = len({rows.tobytes() for rows in counted.values()})
    if n_matrices * columns.n_columns**2 > MOST_GRAM_CELLS:
        # A gap then stands at its column's mean, where it says nothing.
        gram_rows = {v: ~table.was_set(v) for v in varying}
    everything = columns.moments(np.arange(table.n_rows))
    shared: dict[bytes, Floats] = {}
    searches = {}
    for v, rows in gram_rows.items():
        weights = columns.weights if counted[v].all() else columns.weights * counted[v]
        codes = table.codes[v, counted[v]]
        if weights.sum() >= _FEWEST_SAMPLES and codes.min() < codes.max():
            if (key := rows.tobytes()) not in shared:
                shared[key] = _correlations(
                    everything - columns.moments(np.flatnonzero(~rows))
                    if rows.mean() > 0.5
                    else columns.moments(np.flatnonzero(rows))
                )
            searches[v] = Stepwise(columns, v, weights, shared[key])
    return searches


def _correlations(moments: Floats) -> Floats:
    """From moments with a column of ones last. A constant column gets zeros."""
    means = moments[-1, :-1] / moments[-1, -1]
    covariances = moments[:-1, :-1] / moments[-1, -1]
    covariances -= np.outer(means, means)
    variances = covariances.diagonal()
    scales = (variances > 1e-10) / np.sqrt(np.maximum(variances, 1e-10))
    covariances *= scales
    covariances *= scales[:, None]
    return covariances
