"""Values on a coarse step, as a normal regression of which only the rounded value is seen.

That is an ordered probit, whose thresholds are the halves between steps, on some scale.
"""

import numpy as np

from pgmx.algorithms.families.normal import Normal
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.regression.probit import OrderedProbit
from pgmx.algorithms.regression.stepwise import Likelihood, Stepwise
from pgmx.algorithms.regression.variables import Variable


class Rounded(Normal):
    """Where ties are few, rounding changes next to nothing, and least squares gives the gains."""

    def __init__(self, likelihood: Likelihood | None = None):
        self._likelihood = likelihood or _probit

    def suits(self, child: Variable) -> bool:
        return child.support is not None and child.support.is_discrete and not len(child.masses)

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


def _probit(search: Stepwise) -> OrderedProbit:
    places = search.number.marginal.positions[search.rows]
    return OrderedProbit(places.astype(float), search.weights[search.rows])
