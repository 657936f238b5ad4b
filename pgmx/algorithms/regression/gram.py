"""The terms through which each variable enters a regression, and their Gram matrix.

A number has several terms: itself, its logarithm, its normal scores, and cosines of its ranks,
which can follow any curve. States are one-hot. A term is a block of columns that enter together.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmx import _memory
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.marginals import Marginal
from pgmx.algorithms.regression.variables import Variable
from pgmx.data.dataset import Dataset
from pgmx.kernels.regression import Terms

ONES = -1
"""The column of an intercept."""
# Rarer states, and those past the commonest, share one level.
_FEWEST_ROWS_A_LEVEL, _MOST_LEVELS = 5, 64
# The orders of each block of cosines, and the rows from which it is offered.
_COSINES = ((range(1, 2), 100), (range(2, 4), 100), (range(4, 8), 400), (range(8, 16), 3000))
# With fewer rows off a point mass, they get no regression of their own, and no terms in which
# one or two of them could match another column's by chance.
_FEWEST_AMOUNTS = 30


class Scale(NamedTuple):
    """An increasing function of a number, on which it may be normal given its parents."""

    column: int
    values: Floats


class Number(NamedTuple):
    """The columns that stand for a number as the child in a regression."""

    marginal: Marginal
    scales: list[Scale]
    """The first is normal, or as near to it as ties allow."""
    point_mass: int | None
    """The column that tells the rows at the largest point mass from the others."""
    amount: int | None
    """The normal scores among those others."""


class GramColumns:
    """Columns are numbered: first those of numbers, which are stored, then the one-hot ones.

    Ordered states count as numbers. Without `curves`, a variable has only its first term.
    """

    def __init__(self, table: Dataset, curves: bool = True):
        self.table = table
        self.weights = table.row_weights
        self.variables = [Variable(table, v) for v in range(table.n_variables)]
        self.numbers: dict[int, Number] = {}
        self._columns: list[NDArray[np.float32]] = []
        blocks: list[list[tuple[int, int]]] = [[] for _ in table.names]
        varying = table.varying.tolist()
        for v in varying:
            if self.variables[v].is_ordered:
                blocks[v] = self._add_number(self.variables[v], curves)
        self.n_columns = n_stored = len(self._columns)
        levels, n_levels = np.zeros_like(table.codes), np.zeros(table.n_variables, np.int64)
        for v in varying:
            if v not in self.numbers:
                levels[v] = self._levels(v)
                n_levels[v] = levels[v].max() + 1
                blocks[v] = [(self.n_columns, self.n_columns + n_levels[v] - 1)]
                self.n_columns += int(n_levels[v]) - 1
        self._one_hot = [(v, level) for v in varying for level in range(1, n_levels[v])]
        stored = np.empty((n_stored, table.n_rows), np.float32)
        for column in reversed(range(n_stored)):
            stored[column] = self._columns.pop()
        self.terms = Terms(
            stored,
            levels,
            n_levels,
            np.array([block for own in blocks for block in own], np.int64).reshape(-1, 2),
            np.cumsum([0, *map(len, blocks)]),
        )

    def columns_of(self, variable: int) -> list[range]:
        """The columns of each of a variable's terms."""
        first, last = self.terms.first_block[variable : variable + 2]
        return [range(*block) for block in self.terms.blocks[first:last].tolist()]

    def values(
        self, columns: Sequence[int], rows: NDArray[np.intp] | slice, dtype: type = np.float64
    ) -> NDArray[Any]:
        """(columns, rows), one-hot ones and ONES too."""
        terms = self.terms
        values: NDArray[Any] = np.ones((len(columns), len(self.weights[rows])), dtype)
        for own, column in zip(values, columns, strict=True):
            if column >= len(terms.columns):
                variable, level = self._one_hot[column - len(terms.columns)]
                own[:] = terms.levels[variable][rows] == level
            elif column != ONES:
                own[:] = terms.columns[column][rows]
        return values

    def moments(self, rows: NDArray[np.intp]) -> Floats:
        """The weighted products of all columns over these rows, with a column of ones last."""
        size = self.n_columns + 1
        moments = np.zeros((size, size))
        factors = np.flatnonzero(self.terms.n_levels)
        before = self.terms.blocks[self.terms.first_block[factors], :1] - 1
        for block in _memory.blocks(len(rows), size):
            part = rows[block]
            values, levels = np.zeros((size, len(part))), self.terms.levels[np.ix_(factors, part)]
            values[: len(self.terms.columns)], values[-1] = self.terms.columns[:, part], 1
            values[np.where(levels > 0, before + levels, -1), np.arange(len(part))] = 1
            values *= np.sqrt(self.weights[part])
            moments += values @ values.T
        return moments

    def _levels(self, variable: int) -> NDArray[np.int16]:
        """States renumbered by frequency. The commonest is the reference, which gaps join."""
        codes, n_states = self.table.codes[variable], self.table.n_states[variable]
        masses = np.bincount(codes, self.weights, n_states + 1)[:n_states]
        n_kept = np.clip(np.count_nonzero(masses >= _FEWEST_ROWS_A_LEVEL), 1, _MOST_LEVELS)
        ranks = np.argsort(-masses, kind="stable").argsort()
        return np.append(np.minimum(ranks, n_kept), 0).astype(np.int16)[codes]

    def _add_number(self, variable: Variable, curves: bool) -> list[tuple[int, int]]:
        marginal = variable.marginal.winsorized()
        scales = [Scale(self._add(marginal, values), values) for values in _scales(marginal)]
        blocks = [(scale.column, scale.column + 1) for scale in scales]
        point_mass = amount = None
        if curves:
            for term in _curves(marginal, scales[0].values):
                added = [self._add(marginal, values) for values in term]
                blocks.append((added[0], added[-1] + 1))
            if marginal.is_tied and variable.support and len(variable.masses):
                place = marginal.shares.argmax()
                point_mass = self._add(marginal, 1.0 * (np.arange(len(marginal.values)) != place))
                blocks.append((point_mass, point_mass + 1))
                others = self.weights * (marginal.positions != place)
                amounts = Marginal(self.table.column(variable.index), others)
                if amounts.n_samples >= _FEWEST_AMOUNTS and not amounts.is_tied:
                    amount = self._add(amounts, amounts.normal_scores)
                    blocks.append((amount, amount + 1))
        else:
            del self._columns[scales[0].column + 1 :], scales[1:], blocks[1:]
        self.numbers[variable.index] = Number(marginal, scales, point_mass, amount)
        return blocks

    def _add(self, marginal: Marginal, values: Floats) -> int:
        self._columns.append(marginal.by_row(values).astype(np.float32))
        return len(self._columns) - 1


def _scales(marginal: Marginal) -> list[Floats]:
    """The values and their logarithms, led by whichever is normal, or else by normal scores."""
    if marginal.is_tied and marginal.n_off_mode < _FEWEST_AMOUNTS:
        return [marginal.normal_scores]
    plain = [marginal.values] + ([] if marginal.logs is None else [marginal.logs])
    if not marginal.is_tied:
        for values in plain:
            if not marginal.non_normality(values):
                return [values, *(other for other in plain if other is not values)]
    return [marginal.normal_scores, *plain]


def _curves(marginal: Marginal, normal: Floats) -> Iterator[list[Floats]]:
    n_values = len(marginal.values)
    if n_values > 2 and (marginal.n_off_mode >= _FEWEST_AMOUNTS or not marginal.is_tied):
        yield [marginal.standardized(normal) ** 2]
    # A point mass would leave the other values a sliver of the ranks.
    ranks = (marginal.ranks + (np.arange(n_values) + 0.5) / n_values) / 2
    ranks = ranks if marginal.is_tied else marginal.ranks
    for orders, fewest_rows in _COSINES:
        if marginal.n_off_mode + 1 >= fewest_rows and orders[0] + 2 < n_values:
            yield [np.cos(np.pi * order * ranks) for order in orders]
