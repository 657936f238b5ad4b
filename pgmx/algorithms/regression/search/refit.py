"""The gains of a child that is not normal: its own likelihood, on the terms of least squares."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pgmx._memory import blocks
from pgmx.algorithms.protocols import Floats, Integers, padded
from pgmx.algorithms.regression.likelihoods import Design, Likelihood
from pgmx.algorithms.regression.newton import Optimum, loss_without, maximize_each, solve
from pgmx.algorithms.regression.search.gram import ONES, RowIndex
from pgmx.algorithms.regression.search.stepwise import Stepwise
from pgmx.kernels.regression import FIXED

# It just keeps the coefficients finite where a parent decides its child.
_RIDGE = 0.01
# A fit ends when its next step promises fewer nats than this for each root of the rows. That step
# is counted in, so the error left is far below the noise between two graphs.
_TOLERANCE = 0.1
# Past this the effects of states keep their least-squares proportions, which is far quicker.
_MOST_ONE_HOT = 9
# With fewer rows, or fewer for each value of a column, merging equal rows costs more than it saves.
_ROWS_TO_MERGE, _ROWS_A_VALUE = 5000, 50

Columns = tuple[int, ...]


class _Choice(NamedTuple):
    """Least squares takes curves to follow the link function, where a likelihood needs none.

    So each variable's first term is fitted beside the `chosen` ones, and either kind may go.
    """

    one_hot: Columns
    chosen: Columns = ()
    firsts: Columns = ()

    @property
    def others(self) -> list[int]:
        return sorted({*self.chosen, *self.firsts})


class Refit:
    """`likelihood` is given some of the child's rows, and their weights."""

    def __init__(
        self,
        search: Stepwise,
        targets: Sequence[int],
        likelihood: Callable[[RowIndex, Design], Likelihood],
    ):
        self._search, self._targets, self._likelihood = search, list(targets), likelihood
        self._costs, self._known = search.costs(len(targets)), {_Choice(()): 0.0}
        self._of_all_rows: Likelihood | None = None

    def gains(self, parents: Integers, given_states: bool = False) -> Floats:
        """With `given_states`, only what the numbers add to the states."""
        _, offered, slopes = self._search.select(self._targets, parents, given_states)
        choices = [self._choice(own[row != 0]) for own, row in zip(offered, slopes, strict=True)]
        if not given_states:
            return self._fitted(choices)
        choices = [own if own.chosen else _Choice(()) for own in choices]
        both = self._fitted(choices + [_Choice(own.one_hot) for own in choices])
        return both[: len(choices)] - both[len(choices) :]

    def _choice(self, columns: Integers) -> _Choice:
        terms, own = self._search.columns.terms, self._search.columns.columns_of
        one_hot = [column for column in columns.tolist() if terms[column].role == FIXED]
        chosen = sorted(set(columns.tolist()).difference(one_hot))
        firsts = {own[v][0] for column in chosen for v in terms[column][:2]}.difference(one_hot)
        return _Choice(tuple(one_hot), tuple(chosen), tuple(sorted(firsts)))

    def _fitted(self, choices: list[_Choice]) -> Floats:
        new = set(choices).difference(self._known)
        for rows, likelihood, group in self._on_rows(new):
            # Stacks are small and of like widths, so that they stay in the processor's cache.
            group.sort(key=lambda own: (len(own.one_hot) + len(own.others), own))
            for block in blocks(len(group), 128 * len(likelihood.weights)):
                gains = self._fit(likelihood, rows, group[block])
                self._known.update(zip(group[block], gains.tolist(), strict=True))
        return np.array([self._known[choice] for choice in choices])

    def _on_rows(self, new: set[_Choice]) -> Iterator[tuple[RowIndex, Likelihood, list[_Choice]]]:
        """The rows to fit each choice to: one for all that agree in its variables.

        A long table whose columns have few values, as a census has, shrinks tenfold so.
        """
        search, table = self._search, self._search.columns.table
        terms, weights = search.columns.terms, search.weights[search.rows]
        groups = defaultdict(list)
        for choice in new:
            members = []
            if len(weights) > _ROWS_TO_MERGE:
                owners = (v for column in choice.one_hot + choice.firsts for v in terms[column][:2])
                members = sorted({search.child.index, *owners})
            repeats = len(weights) > _ROWS_A_VALUE * search.terms.n_values[members].max(initial=0)
            groups[tuple(members) if repeats else ()].append(choice)
        for variables, group in groups.items():
            if variables:
                places = np.unique(self._cells(variables), return_inverse=True)[1]
                merged = np.bincount(places, weights).astype(np.float32)
                rows = np.empty(len(merged), np.intp)
                rows[places] = np.arange(table.n_rows)[search.rows]
                yield rows, self._likelihood(rows, merged), group
                continue
            if self._of_all_rows is None:
                self._of_all_rows = self._likelihood(search.rows, weights.astype(np.float32))
            yield search.rows, self._of_all_rows, group

    def _cells(self, variables: Sequence[int]) -> Integers:
        """Equal for the child's rows that agree in these variables."""
        columns, cells = self._search.columns, np.zeros(1, np.int64)
        for v in variables:
            own = columns.numbers.get(v)
            codes = own.marginal.positions if own else columns.table.codes[v]
            # An odd base keeps every digit's say if the sum wraps around.
            cells = cells * (self._search.terms.n_values[v] + 1 | 1) + codes
        return cells[self._search.rows]

    def _fit(self, likelihood: Likelihood, rows: RowIndex, choices: list[_Choice]) -> Floats:
        search, targets = self._search, np.array(self._targets)
        listed = padded([[ONES, *own.others, *own.one_hot] for own in choices])
        # Least squares, of the standardized targets, gives the start.
        is_term, covariances = listed[:, None] != ONES, search.covariances
        among = covariances[listed[..., None], listed[:, None]] * is_term * is_term.swapaxes(1, 2)
        sums = covariances[targets[:, None], listed[:, None]] * is_term
        sums /= np.sqrt(covariances[targets, targets] + 1e-12)[:, None]
        slopes = solve(among[:, None], 1e-8, sums)
        explained = slopes @ sums.swapaxes(1, 2)
        designs = self._designs(listed, rows, likelihood.weights)
        width = max(map(self._shorten, choices, designs, slopes))
        designs, starts = designs[:, :width], likelihood.start(slopes[..., :width], explained)
        tolerance = _TOLERANCE * math.sqrt(search.n_samples)
        best = maximize_each(likelihood.derivatives, designs, starts, _RIDGE, tolerance)
        gains = np.maximum(best.value - likelihood.alone, 0)
        return gains - self._least_costs(choices, best, likelihood.n_own, width)

    def _designs(self, listed: Integers, rows: RowIndex, weights: Design) -> Design:
        """Centred, so that the padding is zero."""
        used, places = np.unique(listed, return_inverse=True)
        values = self._search.columns.values(used.tolist(), rows, np.float32)
        values -= (values @ weights / (weights.sum() or 1))[:, None]
        values[0] = 0
        designs = values.take(places.reshape(listed.shape), axis=0)
        designs[:, 0] = 1
        return designs

    def _shorten(self, choice: _Choice, design: Design, slopes: Floats) -> int:
        """Replace many one-hot columns by their effect on each target; the width that is left."""
        first, n_targets = 1 + len(choice.others), len(slopes)
        one_hot = slice(first, first + len(choice.one_hot))
        if len(choice.one_hot) <= max(_MOST_ONE_HOT, n_targets):
            return one_hot.stop
        effects = slopes[:, one_hot].astype(np.float32) @ design[one_hot]
        deviations = np.maximum(effects.std(axis=1), np.float32(1e-6))
        design[one_hot], slopes[:, one_hot] = 0, 0
        design[first : first + n_targets] = effects / deviations[:, None]
        slopes[:, first : first + n_targets] = np.diag(deviations)
        return first + n_targets

    def _least_costs(self, choices: list[_Choice], best: Optimum, n_own: int, width: int) -> Floats:
        """Of keeping the chosen terms, or else the first ones, and losing what the others gave."""
        costs = np.append(self._costs, 0)
        of_states, *of_kept = (costs[padded(own)].sum(axis=1) for own in zip(*choices, strict=True))
        is_dropped, losses = np.zeros((2, len(choices), width), bool), np.zeros((2, 1))
        for k, choice in enumerate(choices):
            for slot, column in enumerate(choice.others, 1):
                is_dropped[:, k, slot] = column not in choice.chosen, column not in choice.firsts
        if is_dropped.any():
            in_points = np.zeros((2, *best.point.shape), bool)
            in_points[..., n_own:] = np.tile(is_dropped, len(self._targets))
            losses = loss_without(best, in_points, _RIDGE)
        return np.asarray(of_states + (of_kept + losses).min(axis=0))
