"""What one child gains from many sets of parents, quickly enough for a search.

Least squares on a Gram matrix picks the parents' terms. A family whose likelihood is not normal
then fits those terms again, once for each choice of them. Every gain is over the child's marginal
distribution, in nats, less BIC's penalty, so that gains of different families compare.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.regression.gram import ONES, GramColumns, Number
from pgmx.algorithms.regression.logit import Design
from pgmx.algorithms.regression.marginals import Marginal
from pgmx.kernels.regression import select_terms, stratified_gains

# Past this the effects of states keep their least-squares proportions, which is far quicker.
_MOST_ONE_HOT = 9
# For each child, a few megabytes. A search seldom asks for more.
_CACHED_FITS = 2**14

Likelihood = Callable[["Stepwise"], Callable[[Design], float]]
"""Makes, once for a child, the function from a design on its rows to the log-likelihood gained."""
Fit = Callable[[tuple[int, ...], tuple[int, ...]], float]


class Stepwise:
    """`weights` are zero in the rows that do not count for this child.

    `parents` has a row for each set, padded with -1, and `chosen` a bit for each term of each.
    """

    def __init__(self, columns: GramColumns, child: int, weights: Floats, correlations: Floats):
        self.columns, self.child, self._terms = columns, columns.variables[child], columns.terms
        self.weights, self._correlations = weights, correlations
        self.rows = slice(None) if weights.all() else np.flatnonzero(weights)
        self.n_samples = float(weights.sum())
        self.parameter_cost = math.log(max(self.n_samples, 1)) / 2
        self.has_states = np.append(columns.terms.n_levels > 0, False)  # the last is padding
        self._fits: dict[Likelihood, Fit] = {}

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
    ) -> tuple[Floats, Integers]:
        """The gains of least squares, and the chosen terms."""
        gains, chosen = np.empty(len(parents)), np.zeros_like(parents)
        sample = self._terms, self._correlations, self.n_samples
        select_terms(*sample, np.array(targets, np.int64), parents, given_states, gains, chosen)
        return gains, chosen

    def stratified(
        self,
        targets: Integers | int,
        parents: Integers,
        chosen: Integers,
        wanted: ArrayLike,
        *,
        own_variances: bool = False,
        weights: Floats | None = None,
    ) -> Floats:
        """The wanted sets' gains with a regression for each configuration of their states."""
        gains, rows = np.full(len(parents), -np.inf), np.flatnonzero(wanted)
        if len(rows):
            found, weights = np.empty(len(rows)), self.weights if weights is None else weights
            sets = np.broadcast_to(targets, len(parents))[rows], parents[rows], chosen[rows]
            stratified_gains(self._terms, weights, *sets, own_variances, found)
            gains[rows] = found
        return gains

    def refit(
        self,
        likelihood: Likelihood,
        targets: Sequence[int],
        parents: Integers,
        chosen: Integers,
        given_states: bool = False,
    ) -> Floats:
        """The gains of the chosen terms under another likelihood, which has an equation a target.

        With `given_states`, only what the numbers add to the states.
        """
        if likelihood not in self._fits:
            self._fits[likelihood] = self._penalized(likelihood(self), targets)
        fit, gains = self._fits[likelihood], np.zeros(len(parents))
        counted = chosen * ~self.has_states[parents] if given_states else chosen
        for row in np.flatnonzero(counted.any(axis=1)).tolist():
            columns, firsts, factors = [], [], []
            for v, bits in zip(parents[row].tolist(), chosen[row].tolist(), strict=True):
                if bits and self.has_states[v]:
                    factors.append(v)
                elif bits:
                    own = self.columns.columns_of(v)
                    columns += [c for bit, term in enumerate(own) if bits >> bit & 1 for c in term]
                    firsts.append(own[0][0])
            # Least squares takes curves to follow the link function, where this fit needs none.
            choices = {tuple(columns), tuple(firsts)}
            gains[row] = max(fit(choice, tuple(factors)) for choice in choices)
            gains[row] -= fit((), tuple(factors)) if given_states else 0
        return gains

    def _penalized(self, gain: Callable[[Design], float], targets: Sequence[int]) -> Fit:
        @lru_cache(_CACHED_FITS)
        def fit(columns: tuple[int, ...], factors: tuple[int, ...]) -> float:
            one_hot = [column for v in factors for column in self.columns.columns_of(v)[0]]
            if len(one_hot) <= max(_MOST_ONE_HOT, len(targets)):
                design = self.columns.values([ONES, *columns, *one_hot], self.rows, np.float32)
            else:
                design = self.columns.values([ONES, *columns], self.rows, np.float32)
                design = np.vstack([design, self._effects(factors, one_hot, columns, targets)])
            n_parameters = (len(columns) + len(one_hot)) * len(targets)
            return gain(design) - n_parameters * self.parameter_cost

        return fit

    def _effects(
        self,
        factors: Sequence[int],
        one_hot: list[int],
        columns: Sequence[int],
        targets: Sequence[int],
    ) -> Design:
        """(targets, rows): what the states add to each target, by least squares."""
        regressors = [*one_hot, *columns]
        products = self._correlations[np.ix_(regressors, [*regressors, *targets])]
        gram = products[:, : len(regressors)] + 1e-6 * np.eye(len(regressors))
        slopes = np.linalg.solve(gram, products[:, len(regressors) :]).T
        effects, first = np.zeros((len(targets), len(self.weights)), np.float32), 0
        for v in factors:
            levels = self._terms.levels[v]
            shares = np.bincount(levels, self.weights, self._terms.n_levels[v]) / self.n_samples
            spreads = np.sqrt(np.maximum(shares * (1 - shares), 1e-10))[1:]
            own = np.pad(slopes[:, first : first + len(spreads)] / spreads, ((0, 0), (1, 0)))
            effects += (own - (own @ shares)[:, None]).astype(np.float32).take(levels, axis=1)
            first += len(spreads)
        effects = effects[:, self.rows]
        return effects / np.maximum(effects.std(axis=1, keepdims=True), np.float32(1e-6))
