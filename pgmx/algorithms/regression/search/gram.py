"""The terms through which each variable enters a search's regressions, and their Gram matrix.

A number enters by some of its `transforms`, and states are one-hot. Each function is one column.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmx import _memory
from pgmx.algorithms.columns.marginals import Marginal
from pgmx.algorithms.columns.transforms import COSTS, CURVE_WAVES, Transforms
from pgmx.algorithms.columns.variables import Variable
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.regression.pooling import left_out_means
from pgmx.data.dataset import Dataset
from pgmx.kernels.regression import FIRST, FIXED, OPTIONAL

RowIndex = NDArray[np.intp] | slice

ONES = -1
"""The column of an intercept."""
# Rarer states share one level. A variable with more states is pooled.
_FEWEST_ROWS_A_LEVEL, _MOST_LEVELS = 5, 64
# Of one variable's one-hot columns, which get their means within a pooled one's states.
_MOST_MEANS = 5
# So many cosines need so many rows. With fewer, they cost a test its power.
_ROWS_FOR_WAVES = {3: 100, 7: 400, 15: 3000}
# With fewer rows off a point mass, they get no regression of their own, and no terms in which
# one or two of them could match another column's by chance.
_FEWEST_AMOUNTS = 30


class Regressor(NamedTuple):
    owner: int
    partner: int
    """The other factor of a product, and else the owner."""
    role: int
    price: float
    """In nats: what it pays for having been picked among others."""
    share: float
    """Of the rows, which inform its coefficient."""
    values: Callable[[RowIndex], NDArray[Any]]


class Target(NamedTuple):
    """A scale: an increasing function of a number, on which it may be normal given its parents."""

    column: int
    values: Floats


class Number(NamedTuple):
    """The columns of a number that have a part of their own."""

    marginal: Marginal
    scales: list[Target]
    """The first is normal, or as near to it as ties allow."""
    trend: int
    """The scale on which it enters a product: as it is, unless it is skewed."""
    square: Sequence[int] = ()
    point_mass: int | None = None
    """The column that is low in the rows at the largest point mass, and high in the others."""
    amount: int | None = None
    """The normal scores among those others."""


class GramColumns:
    """Ordered states count as numbers. Without `n_waves`, a number has only its first term.

    A square is that of the trend, as in a fit. If it `is_robust`, it is that of the normal scale.
    """

    def __init__(self, table: Dataset, n_waves: int = CURVE_WAVES, is_robust: bool = False):
        self.table, self.weights, self.n_waves = table, table.row_weights, n_waves
        self._is_robust = is_robust
        self.variables = [Variable(table, v) for v in range(table.n_variables)]
        self.terms: list[Regressor] = []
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

    def add(self, variable: int, marginal: Marginal, values: Floats, price: float) -> int:
        """A function of a number's distinct values. Its first is free, since the edge pays."""
        own, by_row = self.columns_of[variable], marginal.by_row(values).astype(np.float32)
        role, price = (OPTIONAL, price) if own else (FIRST, 0)
        own.append(len(self.terms))
        self.terms.append(Regressor(variable, variable, role, price, 1, by_row.__getitem__))
        return own[-1]

    def add_product(self, first: int, second: int, price: float) -> None:
        """Of two variables' columns, each less its mean."""
        a, b = self.terms[first], self.terms[second]
        centres = [np.float32(term.share * (term.role == FIXED)) for term in (a, b)]

        def values(rows: RowIndex) -> NDArray[Any]:
            return np.asarray((a.values(rows) - centres[0]) * (b.values(rows) - centres[1]))

        self.terms.append(Regressor(a.owner, b.owner, OPTIONAL, price, a.share * b.share, values))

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
                Regressor(variable, variable, FIXED, 0, share, partial(_is, levels, level))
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
                self.terms.append(Regressor(variable, variable, OPTIONAL, 0, 1, by_row))

    def _add_number(self, variable: Variable) -> Number:
        v, marginal = variable.index, variable.marginal.winsorized()
        own = Transforms(marginal, marginal.values)

        def added(functions: Floats, name: str) -> list[int]:
            return [self.add(v, marginal, values, COSTS[name]) for values in functions]

        offered = _scales(marginal, own)[: None if self.n_waves else 1]
        scales = [Target(added(values, "line")[0], values[0]) for values in offered]
        trends = [s for s, values in zip(scales, offered, strict=True) if values is own.trend]
        number = Number(marginal, scales, (trends or scales)[0].column)
        if not self.n_waves or _is_nearly_constant(marginal):
            return number
        square = own.square(offered[0] if self._is_robust else own.trend)
        number = number._replace(square=added(square, "square"))
        afforded = [n for n, rows in _ROWS_FOR_WAVES.items() if marginal.n_off_mode + 1 >= rows]
        # A line and a square have taken two of the values' degrees of freedom.
        n_waves = min(self.n_waves, max(afforded, default=0), len(marginal.values) - 3)
        added(own.cosines(1, n_waves), "curve")
        if marginal.is_tied and variable.support and len(variable.masses):
            place = marginal.shares.argmax()
            [jump] = added(-own.jumps(marginal.values[[place]]), "jump")
            number = number._replace(point_mass=jump)
            amounts = Marginal(self.table.column(v), self.weights * (marginal.positions != place))
            if not amounts.is_tied:
                amount = self.add(v, amounts, amounts.normal_scores, COSTS["curve"])
                number = number._replace(amount=amount)
        return number


def covariances(moments: Floats) -> Floats:
    """From moments with a column of ones last."""
    means = moments[-1, :-1] / moments[-1, -1]
    found = moments[:-1, :-1] / moments[-1, -1]
    found -= np.outer(means, means)
    return found


def _is(levels: NDArray[np.int16], level: int, rows: RowIndex) -> NDArray[np.bool_]:
    return np.asarray(levels[rows] == level)


def _is_nearly_constant(marginal: Marginal) -> bool:
    return marginal.is_tied and marginal.n_off_mode < _FEWEST_AMOUNTS


def _scales(marginal: Marginal, own: Transforms) -> list[Floats]:
    """The values and their logarithms, led by whichever is normal, or else by normal scores."""
    if _is_nearly_constant(marginal):
        return [own.scores]
    plain = [values for values in (own.line, own.log) if len(values)]
    if not marginal.is_tied:
        for values in plain:
            if not marginal.non_normality(values[0]):
                return [values, *(other for other in plain if other is not values)]
    return [own.scores, *plain]
