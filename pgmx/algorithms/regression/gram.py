"""The terms through which each variable enters a search's regressions, and their Gram matrix.

A number has several terms: itself, its logarithm, its normal scores, its square, and cosines of its
ranks, which can follow any curve. States are one-hot. Each term is one column.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmx import _memory
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.regression.marginals import Marginal
from pgmx.algorithms.regression.pooling import left_out_means
from pgmx.algorithms.regression.variables import Variable
from pgmx.data.dataset import Dataset
from pgmx.kernels.regression import FIRST, FIXED, OPTIONAL

RowIndex = NDArray[np.intp] | slice

ONES = -1
"""The column of an intercept."""
# Rarer states share one level. A variable with more states is pooled.
_FEWEST_ROWS_A_LEVEL, _MOST_LEVELS = 5, 64
# Of one variable's one-hot columns, which get their means within a pooled one's states.
_MOST_MEANS = 5
# Of the cosines that every number has. More follow sharper curves, and cost their number squared.
N_WAVES = 7
# The first and last order of each group of cosines, and the rows from which it is offered.
_WAVES = ((1, 1, 100), (2, 3, 100), (4, 7, 400), (8, 15, 3000))
# With fewer rows off a point mass, they get no regression of their own, and no terms in which
# one or two of them could match another column's by chance.
_FEWEST_AMOUNTS = 30


class Term(NamedTuple):
    owner: int
    partner: int
    """The other factor of a product, and else the owner."""
    role: int
    price: float
    """In nats: what it pays for having been picked among others."""
    share: float
    """Of the rows, which inform its coefficient."""
    values: Callable[[RowIndex], NDArray[Any]]


class Scale(NamedTuple):
    """An increasing function of a number, on which it may be normal given its parents."""

    column: int
    values: Floats


class Number(NamedTuple):
    """The columns of a number that have a part of their own."""

    marginal: Marginal
    scales: list[Scale]
    """The first is normal, or as near to it as ties allow."""
    trend: int
    """The scale on which it enters a product: as it is, unless it is skewed."""
    square: int | None = None
    point_mass: int | None = None
    """The column that tells the rows at the largest point mass from the others."""
    amount: int | None = None
    """The normal scores among those others."""


class GramColumns:
    """Ordered states count as numbers. Without `n_waves`, a number has only its first term."""

    def __init__(self, table: Dataset, n_waves: int = N_WAVES):
        self.table, self.weights, self.n_waves = table, table.row_weights, n_waves
        self.variables = [Variable(table, v) for v in range(table.n_variables)]
        self.terms: list[Term] = []
        self.columns_of: list[list[int]] = [[] for _ in table.names]
        """Each variable's own columns, without its products."""
        self.numbers: dict[int, Number] = {}
        self.levels: dict[int, NDArray[np.int16]] = {}
        """For unordered states: which of the one-hot columns each row sets, from 1, or 0."""
        for v in table.varying.tolist():
            if self.variables[v].is_ordered:
                self.numbers[v] = self._add_number(self.variables[v])
            elif table.n_states[v] <= _MOST_LEVELS:
                self._add_states(v)
        self.pooled = [
            v for v in table.varying.tolist() if not (v in self.numbers or v in self.levels)
        ]
        """Those of too many states for one-hot columns. They are never a regression's child."""
        targets = [(v, scale.column) for v, own in self.numbers.items() for scale in own.scales]
        targets += [(v, column) for v in self.levels for column in self.columns_of[v][:_MOST_MEANS]]
        for v in self.pooled:
            self._add_means(v, targets)

    def values(
        self, columns: Sequence[int], rows: RowIndex, dtype: type = np.float64
    ) -> NDArray[Any]:
        """(columns, rows), ONES too."""
        values: NDArray[Any] = np.empty((len(columns), len(self.weights[rows])), dtype)
        for own, column in zip(values, columns, strict=True):
            own[:] = 1 if column == ONES else self.terms[column].values(rows)
        return values

    def moments(self, rows: Integers | None = None) -> Floats:
        """The weighted products of all columns over these rows, with a column of ones last."""
        columns = [*range(len(self.terms)), ONES]
        moments = np.zeros((len(columns), len(columns)))
        for block in _memory.blocks(len(self.weights if rows is None else rows), len(columns)):
            part = block if rows is None else rows[block]
            values = self.values(columns, part)
            if self.table.weights is not None:
                values *= np.sqrt(self.weights[part])
            moments += values @ values.T
        return moments

    def n_usual_waves(self, marginal: Marginal) -> int:
        """The line and the square have taken two of the values' degrees of freedom."""
        n_values, n_rows = len(marginal.values), marginal.n_off_mode + 1
        offered = [last for first, last, rows in _WAVES if n_rows >= rows and first + 2 < n_values]
        return min(max(offered, default=0), self.n_waves)

    def add_wave(self, variable: int, marginal: Marginal, order: int) -> None:
        self._add(variable, marginal, np.cos(np.pi * order * even_ranks(marginal)))

    def add_product(self, first: int, second: int, price: float) -> None:
        """Of two variables' columns, each less its mean."""
        a, b = self.terms[first], self.terms[second]
        centres = [np.float32(term.share * (term.role == FIXED)) for term in (a, b)]

        def values(rows: RowIndex) -> NDArray[Any]:
            return np.asarray((a.values(rows) - centres[0]) * (b.values(rows) - centres[1]))

        self.terms.append(Term(a.owner, b.owner, OPTIONAL, price, a.share * b.share, values))

    def _add_states(self, variable: int) -> None:
        """Levels are numbered by frequency. The commonest is the reference, which gaps join."""
        codes, n_states = self.table.codes[variable], self.table.n_states[variable]
        masses = np.bincount(codes, self.weights, n_states + 1)[:n_states]
        n_kept = np.clip(np.count_nonzero(masses >= _FEWEST_ROWS_A_LEVEL), 1, _MOST_LEVELS)
        ranks = np.argsort(-masses, kind="stable").argsort()
        levels = np.append(np.minimum(ranks, n_kept), 0).astype(np.int16)[codes]
        self.levels[variable], shares = levels, np.bincount(levels, self.weights)
        for level, share in enumerate((shares[1:] / shares.sum()).tolist(), 1):
            self.columns_of[variable].append(len(self.terms))
            self.terms.append(
                Term(variable, variable, FIXED, 0, share, partial(_is, levels, level))
            )

    def _add_means(self, variable: int, targets: Sequence[tuple[int, int]]) -> None:
        """For each (owner, column) that differs among the states, its mean in a row's state."""
        table = self.table
        for owner, column in targets:
            weights = self.weights * table.counted(owner, [variable])
            [values] = self.values([column], slice(None))
            means = left_out_means(table.codes[variable], values, weights, table.row_counts)
            if means is not None:
                self.columns_of[variable].append(len(self.terms))
                by_row = means.astype(np.float32).__getitem__
                self.terms.append(Term(variable, variable, OPTIONAL, 0, 1, by_row))

    def _add_number(self, variable: Variable) -> Number:
        v, marginal = variable.index, variable.marginal.winsorized()
        offered = _scales(marginal)[: None if self.n_waves else 1]
        scales = [Scale(self._add(v, marginal, values), values) for values in offered]
        lines = [scale.column for scale in scales if scale.values is marginal.values]
        trend = lines[0] if lines and not marginal.is_skewed() else scales[0].column
        number = Number(marginal, scales, trend)
        if not self.n_waves:
            return number
        if len(marginal.values) > 2 and not _is_nearly_constant(marginal):
            square = marginal.standardized(scales[0].values) ** 2
            number = number._replace(square=self._add(v, marginal, square))
        for order in range(1, self.n_usual_waves(marginal) + 1):
            self.add_wave(v, marginal, order)
        if marginal.is_tied and variable.support and len(variable.masses):
            place = marginal.shares.argmax()
            is_rest = 1.0 * (np.arange(len(marginal.values)) != place)
            number = number._replace(point_mass=self._add(v, marginal, is_rest))
            amounts = Marginal(self.table.column(v), self.weights * (marginal.positions != place))
            if amounts.n_samples >= _FEWEST_AMOUNTS and not amounts.is_tied:
                number = number._replace(amount=self._add(v, amounts, amounts.normal_scores))
        return number

    def _add(self, variable: int, marginal: Marginal, values: Floats) -> int:
        """A variable's k-th column has a prior that falls as 1 / k, so that more cost little."""
        own, by_row = self.columns_of[variable], marginal.by_row(values).astype(np.float32)
        role, price = (OPTIONAL, 1 + math.log(1 + len(own))) if own else (FIRST, 0)
        own.append(len(self.terms))
        self.terms.append(Term(variable, variable, role, price, 1, by_row.__getitem__))
        return own[-1]


def covariances(moments: Floats) -> Floats:
    """From moments with a column of ones last."""
    means = moments[-1, :-1] / moments[-1, -1]
    found = moments[:-1, :-1] / moments[-1, -1]
    found -= np.outer(means, means)
    return found


def even_ranks(marginal: Marginal) -> Floats:
    """From 0 to 1. Plain ranks would leave the values beside a point mass only a sliver."""
    if not marginal.is_tied:
        return marginal.ranks
    return (marginal.ranks + (np.arange(len(marginal.values)) + 0.5) / len(marginal.values)) / 2


def _is(levels: NDArray[np.int16], level: int, rows: RowIndex) -> NDArray[np.bool_]:
    return np.asarray(levels[rows] == level)


def _is_nearly_constant(marginal: Marginal) -> bool:
    return marginal.is_tied and marginal.n_off_mode < _FEWEST_AMOUNTS


def _scales(marginal: Marginal) -> list[Floats]:
    """The values and their logarithms, led by whichever is normal, or else by normal scores."""
    if _is_nearly_constant(marginal):
        return [marginal.normal_scores]
    plain = [marginal.values] + ([] if marginal.logs is None else [marginal.logs])
    if not marginal.is_tied:
        for values in plain:
            if not marginal.non_normality(values):
                return [values, *(other for other in plain if other is not values)]
    return [marginal.normal_scores, *plain]
