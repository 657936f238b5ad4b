"""What one child gains from many sets of parents, quickly enough for a search.

Least squares on a Gram matrix picks the parents' terms. Every gain is over the child's marginal
distribution, in nats, less BIC's penalty, so that gains of different families compare.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.columns.marginals import Marginal
from pgmx.algorithms.memo import Memo
from pgmx.algorithms.protocols import Floats, Integers, Mask, padded
from pgmx.algorithms.regression.likelihoods import Design
from pgmx.algorithms.regression.search.gram import GramColumns, Number
from pgmx.kernels.regression import FIXED, OPTIONAL, list_terms, select_terms

# Steps of a search among all variables' terms. Each costs a pass over all that came before.
_BOUNDARY_STEPS = 40
N_LEADING = 3
"""The one-hot columns of so many of a variable's commonest states get products and spreads."""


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
            spreading[v] = [number.trend, *number.square]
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


class Stepwise(Memo):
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
        terms, costs = self.terms, self.costs(len(targets))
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
        costs = self.costs(1) + math.log(len(self.columns.variables))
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

    def costs(self, n_targets: int) -> Floats:
        """Of each column, in nats."""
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
