"""What one child gains from many sets of parents, quickly enough for a search.

Least squares on a Gram matrix picks the parents' terms. A family whose likelihood is not normal
then fits those terms again, once for each choice of them. Every gain is over the child's marginal
distribution, in nats, less BIC's penalty, so that gains of different families compare.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgmx._memory import blocks
from pgmx.algorithms.protocols import Floats, Integers, Mask, padded
from pgmx.algorithms.regression.gram import ONES, GramColumns, Number, RowIndex
from pgmx.algorithms.regression.likelihoods import Gain
from pgmx.algorithms.regression.logit import Design
from pgmx.algorithms.regression.marginals import Marginal
from pgmx.data.rows.canonical import row_hashes
from pgmx.kernels.regression import FIXED, OPTIONAL, list_terms, select_terms

# Past this the effects of states keep their least-squares proportions, which is far quicker.
_MOST_ONE_HOT = 9
# Steps of a search among all variables' terms. Each costs a pass over all that came before.
_BOUNDARY_STEPS = 40
# With fewer rows, or fewer for each value of a column, merging equal rows costs more than it saves.
_ROWS_TO_MERGE, _ROWS_A_VALUE = 5000, 50
N_LEADING = 3
"""The one-hot columns of so many of a variable's commonest states get products and spreads."""

Likelihood = Callable[["Stepwise", RowIndex, Floats], Gain]
"""Makes, for some of a child's rows and their weights, the function from designs to their gains."""
Columns = tuple[int, ...]


class Terms:
    """What all children's regressions need to know of the columns, as arrays."""

    def __init__(self, columns: GramColumns):
        self.columns, self.moments, n_variables = columns, columns.moments(), len(columns.variables)
        self.means = self.moments[-1, :-1] / self.moments[-1, -1]
        fields = np.array([term[:-1] for term in columns.terms], float).reshape(-1, 5).T
        self.owners, self.partners, self.roles = fields[:3].astype(np.int64, order="C")
        self.prices, self.shares = fields[3:]
        by_owner = self.owners.argsort(kind="stable")
        self.starts = self.owners[by_owner].searchsorted(np.arange(n_variables + 1))
        self.listing = np.column_stack([by_owner, self.partners[by_owner]])
        owned, partnered = np.isin([self.owners, self.partners], list(columns.levels))
        self.of_states: Mask = owned & partnered
        self.with_states: Mask = owned | partnered
        # These end with an entry for the padding.
        self.counts = np.append(np.diff(self.starts), 0)
        self.n_levels = np.ones(n_variables + 1, np.int64)
        self.n_levels[list(columns.levels)] = [
            1 + len(columns.columns_of[v]) for v in columns.levels
        ]
        self.n_values = columns.table.n_states.copy()
        spreading = [own[:N_LEADING] for own in columns.columns_of]
        for v, number in columns.numbers.items():
            self.n_values[v] = len(number.marginal.values)
            spreading[v] = [c for c in (number.trend, number.square) if c is not None]
        self.spreading = padded([*spreading, []])

    @cached_property
    def by_row(self) -> Design:
        """(rows, columns), for a table of so many experiments that children share one matrix."""
        return self.columns.values(range(len(self.roles)), slice(None), np.float32).T.copy()


class Selection(NamedTuple):
    """A row for each set of parents."""

    gains: Floats
    columns: Integers
    """The targets, and then the terms that were offered."""
    slopes: Floats
    """Those of the first target, and zero for a term that stays out."""


class Stepwise:
    """`parents` has a row for each set, padded with -1.

    `covariances` are those of the rows `in_matrix`. Of these, the ones in which the child was set
    are taken out again for each family, and a gap in it stands at its mean, where it says nothing.
    """

    def __init__(self, terms: Terms, child: int, covariances: Floats, in_matrix: Mask):
        self.columns = columns = terms.columns
        self.terms, self.child, self.covariances = terms, columns.variables[child], covariances
        counted, was_set = columns.table.counted(child), columns.table.was_set(child)
        self.rows = slice(None) if counted.all() else np.flatnonzero(counted)
        self.weights = columns.weights if counted.all() else columns.weights * counted
        self.n_samples = float(self.weights.sum())
        self._removed = np.flatnonzero(in_matrix & was_set)
        self._n_regressed = float(columns.weights @ (in_matrix & ~was_set))
        self.parameter_cost = math.log(self._n_regressed) / 2
        self.units = np.maximum(self.parameter_cost + np.log(terms.shares) / 2, 1)
        """BIC's penalty for each column."""
        self._fits: dict[Likelihood, dict[Columns, float]] = {}

    @property
    def number(self) -> Number:
        """The columns of a child that has an order."""
        return self.columns.numbers[self.child.index]

    @cached_property
    def scale_losses(self) -> Floats:
        """What each scale's Jacobian costs, beside the scale on which the child alone is normal."""
        marginal = Marginal(self.number.marginal.positions.astype(float), self.weights)
        seen = marginal.values.astype(np.int64)
        losses = np.array([marginal.non_normality(s.values[seen]) for s in self.number.scales])
        return losses - losses.min()

    def select(
        self, targets: Sequence[int], parents: Integers, given_states: bool = False
    ) -> Selection:
        """The terms that least squares keeps. With `given_states`, the gain is the numbers'."""
        terms, costs = self.terms, self._costs(len(targets))
        width = len(targets) + terms.counts[parents].sum(axis=1).max(initial=0)
        listed = np.full((len(parents), width + 1), -1)
        listed[:, : len(targets)] = targets
        list_terms(terms.starts, terms.listing, parents, len(targets), listed)
        if given_states:  # their table has their products
            costs[terms.of_states & (terms.roles != FIXED)] = math.inf
        gains, slopes = self._stepwise(listed, len(targets), terms.roles, costs, width)
        return Selection(gains[:, 0] - given_states * gains[:, 1], listed, slopes)

    def on_best_scale(self, parents: Integers) -> Selection:
        """For each set, on the scale on which the child is likeliest."""
        fits = [self.select([scale.column], parents) for scale in self.number.scales]
        gains, columns, slopes = map(np.array, zip(*fits, strict=True))
        gains -= self.scale_losses[:, None]
        best = gains.argmax(axis=0), np.arange(len(parents))
        return Selection(gains[best], columns[best], slopes[best])

    def among_all(self, targets: Sequence[int]) -> Selection:
        """For each target, the terms of all other variables that tell most of it."""
        others = np.flatnonzero(self.terms.owners != self.child.index)
        listed = np.array([np.r_[target, others, -1] for target in targets])
        roles = np.full_like(self.terms.roles, OPTIONAL)
        costs = self._costs(1) + math.log(len(self.columns.variables))
        gains, slopes = self._stepwise(listed, 1, roles, costs, _BOUNDARY_STEPS)
        return Selection(gains[:, 0], listed, slopes)

    def residuals(self, fit: Selection) -> Design:
        """(sets, the child's rows): what is left of the first target."""
        slopes = -fit.slopes
        slopes[:, 0] = 1
        sets, places = np.nonzero(slopes)
        used, found = np.unique(fit.columns[sets, places], return_inverse=True)
        coefficients = np.zeros((len(slopes), len(used)), np.float32)
        coefficients[sets, found] = slopes[sets, places]
        residuals = coefficients @ self.columns.values(used.tolist(), self.rows, np.float32)
        residuals -= (residuals @ self.shares)[:, None]
        return residuals

    def refit(
        self,
        likelihood: Likelihood,
        targets: Sequence[int],
        parents: Integers,
        given_states: bool = False,
    ) -> Floats:
        """The gains under another likelihood, which has an equation for each target.

        With `given_states`, only what the numbers add to the states.
        """
        _, offered, slopes = self.select(targets, parents, given_states)
        choices = [
            self._choices(own[is_in].tolist())
            for own, is_in in zip(offered, slopes != 0, strict=True)
        ]
        if given_states:
            choices = [own if own[0] != own[1] else ((),) * 3 for own in choices]
        known, costs = self._fits.setdefault(likelihood, {(): 0.0}), self._costs(len(targets))
        new = {choice for own in choices for choice in own[1 - given_states :]}.difference(known)
        for rows, weights, group in self._on_rows(sorted(new, key=lambda own: (len(own), own))):
            gain = likelihood(self, rows, weights)
            # Stacks are small, so that they stay in the processor's cache.
            for block in blocks(len(group), 128 * len(weights)):
                found = gain(self._designs(group[block], targets, rows))
                for choice, value in zip(group[block], found.tolist(), strict=True):
                    known[choice] = value - costs[list(choice)].sum()
        return np.array(
            [
                max(known[chosen], known[plain]) - (known[states] if given_states else 0)
                for states, chosen, plain in choices
            ]
        )

    def _choices(self, chosen: list[int]) -> tuple[Columns, Columns, Columns]:
        """The one-hot columns; those with the other chosen terms; and with first terms instead.

        Least squares takes curves to follow the link function, where a refit needs none.
        """
        terms, own = self.columns.terms, self.columns.columns_of
        states = [column for column in chosen if terms[column].role == FIXED]
        others = [column for column in chosen if terms[column].role != FIXED]
        firsts = {own[v][0] for column in others for v in terms[column][:2]}.difference(states)
        return tuple(states), (*states, *sorted(others)), (*states, *sorted(firsts))

    def _on_rows(self, choices: list[Columns]) -> Iterator[tuple[RowIndex, Floats, list[Columns]]]:
        """The rows and weights to fit each choice to: one for all that agree in its variables.

        A long table whose columns have few values, as a census has, shrinks tenfold so.
        """
        table, terms, weights = self.columns.table, self.columns.terms, self.weights[self.rows]
        groups = defaultdict(list)
        for choice in choices:
            members = {self.child.index, *(v for column in choice for v in terms[column][:2])}
            most_values = self.terms.n_values[list(members)].max()
            repeats = len(weights) > max(_ROWS_TO_MERGE, _ROWS_A_VALUE * most_values)
            groups[tuple(sorted(members)) if repeats else ()].append(choice)
        for variables, group in groups.items():
            if not variables:
                yield self.rows, weights, group
                continue
            hashes = row_hashes(table, variables)[self.rows]
            _, firsts, places = np.unique(hashes, return_index=True, return_inverse=True)
            merged = np.bincount(places, weights).astype(float)
            yield np.arange(table.n_rows)[self.rows][firsts], merged, group

    def _designs(self, choices: list[Columns], targets: Sequence[int], rows: RowIndex) -> Design:
        used = sorted({ONES, *(column for choice in choices for column in choice)})
        values = dict(zip(used, self.columns.values(used, rows, np.float32), strict=True))
        designs = []
        for choice in choices:
            own = [values[column] for column in choice]
            n_one_hot = sum(self.columns.terms[column].role == FIXED for column in choice)
            if n_one_hot > max(_MOST_ONE_HOT, len(targets)):
                effects = self._slopes(choice, targets)[:, :n_one_hot] @ np.array(own[:n_one_hot])
                effects -= effects.mean(axis=1, keepdims=True)
                effects /= np.maximum(effects.std(axis=1, keepdims=True), np.float32(1e-6))
                own[:n_one_hot] = effects
            designs.append([values[ONES], *own])
        width, zeros = max(map(len, designs)), np.zeros_like(values[ONES])
        return np.array([own + [zeros] * (width - len(own)) for own in designs])

    def _costs(self, n_targets: int) -> Floats:
        return n_targets * self.units + self.terms.prices

    @cached_property
    def shares(self) -> Design:
        return (self.weights[self.rows] / self.n_samples).astype(np.float32)

    def _stepwise(
        self, listed: Integers, n_targets: int, roles: Integers, costs: Floats, n_steps: int
    ) -> tuple[Floats, Floats]:
        removed = self._removed_rows()
        sweeps = np.empty((2, 1 + len(removed) + n_targets + n_steps, listed.shape[1]))
        gains, slopes = np.zeros((len(listed), 2)), np.zeros(listed.shape)
        sample = self.covariances, removed, self._n_regressed
        select_terms(*sample, roles, costs, listed, n_targets, sweeps[0], sweeps[1], gains, slopes)
        return gains, slopes

    def _removed_rows(self) -> Floats:
        """Their products are what the removed rows, and the shift of the means, add."""
        if not len(self._removed):
            return np.empty((0, len(self.covariances)))
        columns = self.columns
        shares = columns.weights[self._removed] / columns.table.n_samples
        rows = self.terms.by_row[self._removed] - self.terms.means
        shift = shares @ rows / math.sqrt(1 - shares.sum())
        return np.vstack([rows * np.sqrt(shares)[:, None], shift])

    def _slopes(self, regressors: Sequence[int], targets: Sequence[int]) -> Design:
        """(targets, regressors), by least squares."""
        products = self.covariances[np.ix_(regressors, [*regressors, *targets])]
        gram = products[:, : len(regressors)] + 1e-8 * np.eye(len(regressors))
        return np.linalg.solve(gram, products[:, len(regressors) :]).T.astype(np.float32)
