"""Whole numbers, as a normal regression of which only the rounded value is seen.

That is an ordered probit, whose thresholds are the halves between whole numbers, on some scale.
"""

from functools import cached_property

import numpy as np

from pgmx.algorithms.families.base import Rows
from pgmx.algorithms.families.normal import Fit, Normal, scale_of
from pgmx.algorithms.local_models.regressions import LOG_ROOT_2PI, log_normal_mass
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.regression.marginals import Marginal
from pgmx.algorithms.regression.probit import OrderedProbit
from pgmx.algorithms.regression.stepwise import Likelihood, Stepwise
from pgmx.algorithms.regression.variables import Variable

# Where a step between whole numbers is this share of the spread, their rounding is modelled.
_COARSE = 0.5


class Rounded(Normal):
    """Where ties are few, rounding changes next to nothing, and least squares gives the gains."""

    def __init__(self, likelihood: Likelihood | None = None):
        self._likelihood = likelihood or _probit

    def suits(self, child: Variable) -> bool:
        return child.support is not None and child.support.whole and not len(child.masses)

    def is_iterative(self, child: Variable) -> bool:
        return child.marginal.is_tied

    def gains(self, search: Stepwise, parents: Integers) -> Floats:
        if not self.is_iterative(search.child):
            return super().gains(search, parents)
        target = search.number.scales[0].column
        rough, chosen = search.select([target], parents)
        gains = search.refit(self._likelihood, [target], parents, chosen)
        found = search.stratified(target, parents, chosen, search.has_states[parents].any(axis=1))
        # Where ties flatter least squares, they flatter it in strata as much.
        return np.maximum(gains, found - np.maximum(rough - gains, 0))

    def rough_gains(self, search: Stepwise, parents: Integers) -> Floats:
        if not self.is_iterative(search.child):
            return super().rough_gains(search, parents)
        return search.select([search.number.scales[0].column], parents)[0]

    def _start(self, rows: Rows, marginal: Marginal, scale: str) -> Fit:
        return _RoundedFit(rows, marginal, scale_of(marginal, scale))


def _probit(search: Stepwise) -> OrderedProbit:
    places = search.number.marginal.positions[search.rows]
    return OrderedProbit(places.astype(float), search.weights[search.rows])


class _RoundedFit(Fit):
    @cached_property
    def _interval(self) -> tuple[Floats, ...]:
        return tuple(map(self.scale, self.support.interval(self.values)))

    def update_response(self) -> None:
        """The mean and variance of what was rounded to each value."""
        spread = np.exp(self.log_spread)
        low, high = ((end - self.location) / spread for end in self._interval)
        self.is_coarse |= self.mean(high - low > _COARSE) > 0.5
        if self.is_coarse:
            self.is_heavy = False
            log_mass = log_normal_mass(low, high) + LOG_ROOT_2PI
            at_low, at_high = (np.exp(-(end**2) / 2 - log_mass) for end in (low, high))
            mean = at_low - at_high
            second = 1 + np.nan_to_num(low) * at_low - np.nan_to_num(high) * at_high
            self.response = self.location + spread * mean
            self.rounding = spread**2 * np.clip(second - mean**2, 0, 1)
