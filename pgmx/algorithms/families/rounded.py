"""Values on a coarse step, as a normal regression of which only the rounded value is seen.

That is an ordered probit, whose thresholds are the halves between steps, on some scale.
"""

from pgmx.algorithms.columns.variables import Variable
from pgmx.algorithms.families.normal import Normal
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.regression.likelihoods import ProbitLikelihood
from pgmx.algorithms.regression.search.refit import Refit
from pgmx.algorithms.regression.search.stepwise import Stepwise


class Rounded(Normal):
    """It is fitted as `Normal` is, which reads the step off the support. Only its gains differ."""

    def suits(self, child: Variable) -> bool:
        return child.support is not None and child.support.is_discrete and not len(child.masses)

    def gains(self, search: Stepwise, parents: Integers) -> Floats:
        """Where ties are few they change next to nothing, and least squares gives the gains."""
        if not search.child.marginal.is_tied:
            return super().gains(search, parents)
        return search.once(_probit).gains(parents)


def _probit(search: Stepwise) -> Refit:
    places, scores = search.number.marginal.positions, search.number.scales[0].column
    return Refit(search, [scores], lambda rows, weights: ProbitLikelihood(places[rows], weights))
