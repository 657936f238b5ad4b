"""Values on a coarse step, as a normal regression of which only the rounded value is seen.

That is an ordered probit, whose thresholds are the halves between steps, on some scale.
"""

from pgmx.algorithms.families.normal import Normal
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.regression.gains import rounded_gains
from pgmx.algorithms.regression.stepwise import Stepwise
from pgmx.algorithms.regression.variables import Variable


class Rounded(Normal):
    """It is fitted as `Normal` is, which reads the step off the support. Only its gains differ."""

    def suits(self, child: Variable) -> bool:
        return child.support is not None and child.support.is_discrete and not len(child.masses)

    def gains(self, search: Stepwise, parents: Integers) -> Floats:
        return rounded_gains(search, parents)
