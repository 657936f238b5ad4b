"""A score for families of states and numbers: the best of a table and of regressions."""

import math
from typing import Any

import numpy as np

from pgmx.data.dataset import Dataset
from pgmx.data.numeric.bases import Bases
from pgmx.data.rows.canonical import distinct_rows
from pgmx.structure_score.counted import CountedScore, Floats, Formula, Integers
from pgmx.structure_score.regressions import ContinuousRegression, Regression, regression_for

# All Gram matrices together: 400 MB.
MOST_GRAM_CELLS = 50_000_000
# A regression is never quite right, and with many rows a stranger can patch it. So a parent costs
# this much for each square root of the rows, which any real dependence outgrows.
_MISFIT = 0.05
_FEWEST_SAMPLES = 6
# In screening a parent costs this much less. More would let chance fill a wide table's blankets.
_LENIENCE = 1.5


class TooWide(ValueError):
    """The Gram matrices would not fit."""


class MixedFamilyScore:
    """An `algorithms.protocols.FamilyScore`. A family of states alone is scored as a table.

    Any other takes the best of a table over bins and a regression. Each is a gain over the child's
    marginal distribution, and is added to the score of the child's table without parents.
    """

    def __init__(self, table: Dataset, formula: Formula):
        self.table, self._formula, self._is_rough = table, formula, False
        self._tables = CountedScore(table.binned(quiet=True), formula)
        # Sorted, so that rounding depends neither on the order of rows nor on how they are counted.
        bases = _bases_within_budget(distinct_rows(table))
        self._regressions, self.distinct = _regressions(bases), bases.table
        self._is_number = np.isin(np.arange(table.n_variables + 1), list(bases.numbers))
        everyone = np.arange(table.n_variables)
        self._alone = self._tables.families(everyone, *_no_parents(len(everyone)))
        # Among very many pairs, chance alone would pay the usual price of a parent.
        n_samples, naming = table.n_samples, formula.parent_cost
        self._surcharge = max(naming - 1 - math.log(n_samples) / 2, 0)
        self._surcharge += _MISFIT * math.sqrt(n_samples)

    def __reduce__(self) -> tuple[Any, ...]:
        return MixedFamilyScore, (self.table, self._formula)

    @property
    def reads_rows(self) -> bool:
        """Whether some regressions pass over the rows, and are far dearer than `screening`."""
        return not all(isinstance(r, ContinuousRegression) for r in self._regressions.values())

    def screening(self) -> "MixedFamilyScore":
        """The score by least squares alone, and lenient: its graph errs by having more edges."""
        rough = object.__new__(MixedFamilyScore)
        vars(rough).update(vars(self), _is_rough=True)
        rough._surcharge = (
            self._surcharge - _MISFIT * math.sqrt(self.table.n_samples) / 2 - _LENIENCE
        )
        return rough

    def on(self, table: Dataset) -> "MixedFamilyScore":
        """The same score of other rows."""
        return MixedFamilyScore(table, self._formula)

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
            if regression := self._regressions.get(int(children[rows[0]])):
                gains = regression.rough_gains if self._is_rough else regression.gains
                regressed[rows] += gains(parents[rows])
        scores[mixed] = np.maximum(scores[mixed], regressed) - n_regressors * self._surcharge
        return scores


def _no_parents(n_families: int) -> tuple[Integers, Integers]:
    return np.empty((n_families, 0), np.int64), np.full(n_families, -1)


def _bases_within_budget(table: Dataset) -> Bases:
    n_matrices = 1 + table.regimes.max()
    for curves in (True, False):
        if n_matrices * len(table.varying) ** 2 <= MOST_GRAM_CELLS:
            bases = Bases(table, curves)
            if n_matrices * bases.n_columns**2 <= MOST_GRAM_CELLS:
                return bases
    raise TooWide(
        f"The table's {table.n_variables:,} columns are too many for regressions. "
        "Pass n_bins= to learn from it as discrete."
    )


def _regressions(bases: Bases) -> dict[int, Regression]:
    """Each child's regression, on the rows where it is known and was not set."""
    table, varying = bases.table, bases.table.varying.tolist()
    counted = gram_rows = {v: table.counted(v) for v in varying}
    n_matrices = len({rows.tobytes() for rows in counted.values()})
    if n_matrices * bases.n_columns**2 > MOST_GRAM_CELLS:
        # A gap then stands at its column's mean, where it says nothing.
        gram_rows = {v: ~table.was_set(v) for v in varying}
    everything = bases.moments(np.arange(table.n_rows))
    shared: dict[bytes, Floats] = {}
    regressions = {}
    for v, rows in gram_rows.items():
        weights = bases.weights if counted[v].all() else bases.weights * counted[v]
        codes = table.codes[v, counted[v]]
        if weights.sum() >= _FEWEST_SAMPLES and codes.min() < codes.max():
            if (key := rows.tobytes()) not in shared:
                shared[key] = _correlations(
                    everything - bases.moments(np.flatnonzero(~rows))
                    if rows.mean() > 0.5
                    else bases.moments(np.flatnonzero(rows))
                )
            regressions[v] = regression_for(bases, v, weights, shared[key])
    return regressions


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
