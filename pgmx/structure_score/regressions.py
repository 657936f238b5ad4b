"""What one child gains from its parents in a regression, for each kind of child.

Least squares on a Gram matrix picks the parents' terms, which is all that a continuous child
needs. States and tied numbers are then fitted again by their own likelihood, once for each choice
of terms. Every gain is over the child's marginal distribution, in nats, less BIC's penalty, so
that gains of different models compare.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from pgmx.data.numeric.bases import ONES, Bases
from pgmx.data.numeric.marginals import Marginal
from pgmx.kernels.regression import Floats, Integers, select_terms, stratified_gains
from pgmx.structure_score.newton import Design, Logit, OrderedProbit, log_likelihood

# Past this a logit is too dear, and least squares on one-hot columns stands in for it.
_MOST_OUTCOMES = 6
# Past this the effects of states keep their least-squares proportions, which is far quicker.
_MOST_ONE_HOT = 9
_CACHED_FITS = 2**14

Fit = Callable[[tuple[int, ...], tuple[int, ...]], float]


class Regression:
    """`weights` are zero in the rows that do not count for this child."""

    def __init__(self, bases: Bases, child: int, weights: Floats, correlations: Floats):
        self._bases, self._terms, self._child = bases, bases.terms, child
        self._weights, self._correlations = weights, correlations
        self._rows = slice(None) if weights.all() else np.flatnonzero(weights)
        self._n_samples = float(weights.sum())
        self._unit = math.log(max(self._n_samples, 1)) / 2
        self._is_factor = np.append(bases.terms.n_levels > 0, False)  # the last is padding

    def gains(self, parents: Integers) -> Floats:
        """The gain with each row of `parents`."""
        raise NotImplementedError

    def rough_gains(self, parents: Integers) -> Floats:
        """The gain by least squares alone, which needs no pass over the rows."""
        raise NotImplementedError

    def _select(
        self, targets: Sequence[int], parents: Integers, given_states: bool = False
    ) -> tuple[Floats, Integers]:
        gains, chosen = np.empty(len(parents)), np.zeros_like(parents)
        sample = self._terms, self._correlations, self._n_samples
        select_terms(*sample, np.array(targets, np.int64), parents, given_states, gains, chosen)
        return gains, chosen

    def _stratified(
        self, targets: Integers, parents: Integers, chosen: Integers, own_variances: bool
    ) -> Floats:
        gains = np.full(len(parents), -np.inf)
        rows = np.flatnonzero(self._is_factor[parents].any(axis=1))
        if len(rows):
            found, families = np.empty(len(rows)), (targets[rows], parents[rows], chosen[rows])
            stratified_gains(self._terms, self._weights, *families, own_variances, found)
            gains[rows] = found
        return gains

    def _refit(self, fit: Fit, parents: Integers, chosen: Integers, wanted: ArrayLike) -> Floats:
        """`fit(columns, factors)` for the terms of each wanted family, and zero for the others."""
        gains = np.zeros(len(parents))
        for row in np.flatnonzero(wanted).tolist():
            columns, firsts, factors = [], [], []
            for v, bits in zip(parents[row].tolist(), chosen[row].tolist(), strict=True):
                if bits and self._is_factor[v]:
                    factors.append(v)
                elif bits:
                    own = self._bases.columns_of(v)
                    columns += [c for bit, term in enumerate(own) if bits >> bit & 1 for c in term]
                    firsts.append(own[0][0])
            # Least squares bends to follow the link function, where the real fit has no need to.
            choices = {tuple(columns), tuple(firsts)}
            gains[row] = max(fit(choice, tuple(factors)) for choice in choices)
        return gains

    def _penalized(self, model: Logit | OrderedProbit, targets: Sequence[int]) -> Fit:
        """The model's gain with given terms, each fitted once. It has an equation a target."""

        @lru_cache(_CACHED_FITS)
        def fit(columns: tuple[int, ...], factors: tuple[int, ...]) -> float:
            one_hot = [column for v in factors for column in self._bases.columns_of(v)[0]]
            if len(one_hot) <= max(_MOST_ONE_HOT, len(targets)):
                design = self._bases.values([ONES, *columns, *one_hot], self._rows, np.float32)
            else:
                design = self._bases.values([ONES, *columns], self._rows, np.float32)
                design = np.vstack([design, self._effects(factors, one_hot, columns, targets)])
            return model.gain(design) - (len(columns) + len(one_hot)) * len(targets) * self._unit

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
        effects, first = np.zeros((len(targets), len(self._weights)), np.float32), 0
        for v in factors:
            levels = self._terms.levels[v]
            shares = np.bincount(levels, self._weights, self._terms.n_levels[v]) / self._n_samples
            spreads = np.sqrt(np.maximum(shares * (1 - shares), 1e-10))[1:]
            own = np.pad(slopes[:, first : first + len(spreads)] / spreads, ((0, 0), (1, 0)))
            effects += (own - (own @ shares)[:, None]).astype(np.float32).take(levels, axis=1)
            first += len(spreads)
        effects = effects[:, self._rows]
        return effects / np.maximum(effects.std(axis=1, keepdims=True), np.float32(1e-6))


class StatesRegression(Regression):
    """A multinomial logit. The gain is that of the numeric parents, given those that are states."""

    def __init__(self, bases: Bases, child: int, weights: Floats, correlations: Floats):
        super().__init__(bases, child, weights, correlations)
        outcomes, self._n_outcomes = self._terms.levels[child], self._terms.n_levels[child]
        self._entropy = -log_likelihood(np.bincount(outcomes, weights))
        if self._n_outcomes <= _MOST_OUTCOMES:
            logit = Logit(outcomes[self._rows], weights[self._rows])
            self._fit = self._penalized(logit, bases.columns_of(child)[0])

    def gains(self, parents: Integers) -> Floats:
        [targets] = self._bases.columns_of(self._child)
        gains, chosen = self._select(targets, parents, given_states=True)
        if self._n_outcomes > _MOST_OUTCOMES:
            return np.minimum(gains, self._entropy)
        uses_numbers = (chosen * ~self._is_factor[parents]).any(axis=1)
        return self._refit(self._given_states, parents, chosen, uses_numbers)

    def rough_gains(self, parents: Integers) -> Floats:
        """Of all the parents, states too. Least squares flatters, so a number must earn it."""
        gains, chosen = self._select(self._bases.columns_of(self._child)[0], parents)
        return np.where((chosen * ~self._is_factor[parents]).any(axis=1), gains, 0)

    def _given_states(self, columns: tuple[int, ...], factors: tuple[int, ...]) -> float:
        return self._fit(columns, factors) - self._fit((), factors)


class ContinuousRegression(Regression):
    """A normal regression, on whichever scale of the child is likeliest."""

    def __init__(self, bases: Bases, child: int, weights: Floats, correlations: Floats):
        super().__init__(bases, child, weights, correlations)
        number = bases.numbers[child]
        places = np.where(weights > 0, number.marginal.positions, np.nan)
        marginal = Marginal(places, weights)
        seen = marginal.values.astype(np.int64)
        self._targets = np.array([scale.column for scale in number.scales])
        # What a scale's Jacobian costs, beside the scale on which the child alone is normal.
        losses = np.array([marginal.non_normality(scale.values[seen]) for scale in number.scales])
        self._losses = losses - losses.min()

    def gains(self, parents: Integers) -> Floats:
        fits = [self._select([target], parents) for target in self._targets]
        gains = np.array([gain for gain, _ in fits]) - self._losses[:, None]
        if not self._is_factor[parents].any():
            return gains.max(axis=0)
        # A parent that only spreads the child leaves every scale level, so the first is tried too.
        best, rows = gains.argmax(axis=0), np.arange(len(parents))
        chosen = np.array([terms for _, terms in fits])[best, rows]
        stratified = self._stratified(self._targets[best], parents, chosen, own_variances=True)
        return np.maximum(gains[best, rows], stratified - self._losses[best])

    def rough_gains(self, parents: Integers) -> Floats:
        gains = np.array([self._select([target], parents)[0] for target in self._targets])
        return (gains - self._losses[:, None]).max(axis=0)


class TiedRegression(Regression):
    """An ordered probit, for counts, ordered states and amounts that are often zero.

    A point mass may also have causes of its own: a logit for it, and a regression for the rest.
    """

    def __init__(self, bases: Bases, child: int, weights: Floats, correlations: Floats):
        super().__init__(bases, child, weights, correlations)
        self._number = number = bases.numbers[child]
        counted = weights[self._rows]
        own = Marginal(number.marginal.positions[self._rows].astype(float), counted)
        probit = OrderedProbit(own.positions, counted, own.thresholds, own.normal_scores)
        self._probit = self._penalized(probit, [number.scales[0].column])
        if number.point_mass is not None and number.amount is not None:
            is_amount = number.marginal.positions != number.marginal.point_mass
            self._amount_weights = weights * is_amount
            self._point_mass = self._penalized(
                Logit(is_amount[self._rows], counted), [number.point_mass]
            )

    def gains(self, parents: Integers) -> Floats:
        target = self._number.scales[0].column
        rough, chosen = self._select([target], parents)
        gains = self._refit(self._probit, parents, chosen, chosen.any(axis=1))
        targets = np.full(len(parents), target)
        stratified = self._stratified(targets, parents, chosen, own_variances=False)
        # Where ties flatter least squares, they flatter it in strata as much.
        gains = np.maximum(gains, stratified - np.maximum(rough - gains, 0))
        if self._number.amount is None:
            return gains
        return np.maximum(gains, self._two_parts(parents))

    def rough_gains(self, parents: Integers) -> Floats:
        number = self._number
        gains = self._select([number.scales[0].column], parents)[0]
        if number.point_mass is None or number.amount is None:
            return gains
        parts = [self._select([part], parents)[0] for part in (number.point_mass, number.amount)]
        return np.maximum(gains, parts[0] + parts[1] - 1)

    def _two_parts(self, parents: Integers) -> Floats:
        point_mass, amount = self._number.point_mass, self._number.amount
        assert point_mass is not None and amount is not None
        chosen = self._select([point_mass], parents)[1]
        gains = self._refit(self._point_mass, parents, chosen, chosen.any(axis=1))
        chosen = self._select([amount], parents)[1]
        rows = np.flatnonzero(chosen.any(axis=1))
        found, useful = np.empty(len(rows)), np.where(chosen[rows] > 0, parents[rows], -1)
        families = np.full(len(rows), amount), useful, chosen[rows]
        stratified_gains(self._terms, self._amount_weights, *families, False, found)
        gains[rows] += np.maximum(found, 0)
        return gains - 1  # for the choice of this model


def regression_for(bases: Bases, child: int, weights: Floats, correlations: Floats) -> Regression:
    kind: type[Regression] = StatesRegression
    if child in bases.numbers:
        kind = TiedRegression if bases.numbers[child].marginal.is_tied else ContinuousRegression
    return kind(bases, child, weights, correlations)
