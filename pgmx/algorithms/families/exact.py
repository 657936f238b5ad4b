"""A variable that is a weighted sum of its parents in every row: a total, or a last dummy."""

import math

import numpy as np

from pgmx.algorithms.columns.relations import amounts, exact_sum
from pgmx.algorithms.columns.variables import Variable
from pgmx.algorithms.families.base import Family, Proposal, Rows
from pgmx.algorithms.families.linear import straight
from pgmx.algorithms.local_models.distributions import LocalModel, Logit
from pgmx.algorithms.local_models.predictors import Lookup, Predictor
from pgmx.algorithms.local_models.regressions import Support
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.fit.location_scale import LEAST_SPREAD

# The spread that keeps the density finite, in steps. The next value is then 50 nats less likely.
_SPREAD = 0.05


class Exact(Family):
    """It is judged on the table's complete rows, since cells that EM drew need not add up."""

    def suits(self, child: Variable) -> bool:
        return child.stand_in is None

    def choose(self, rows: Rows) -> Proposal | None:
        child = rows.child
        if len(rows.parents) < 2 and not (child.is_number and rows.parents):
            return None  # a table holds a copy, and its doubts too
        found = exact_sum(child.table, child.index, rows.indices)
        return found and Proposal(found, math.inf)

    def fit(self, rows: Rows, form: tuple[float, Floats]) -> LocalModel:
        child, (intercept, coefficients), slopes, lookups = rows.child, form, {}, []
        for parent, coefficient in zip(rows.parents, coefficients, strict=True):
            if coefficient and parent.is_number:
                slopes[parent.index] = np.array([coefficient])
            elif coefficient and (own := amounts(child.table, parent.index)) is not None:
                lookups.append(Lookup((parent.index,), coefficient * own[None]))
        total = Predictor(np.array([intercept]), slopes, tuple(lookups))
        if not child.is_number:
            values = amounts(child.table, child.index)
            assert values is not None
            return rows.model(_nearest(total, values))
        if not (child.marginal.values % 1).any():
            regression = straight(0, {}, _SPREAD)._replace(support=Support(True, step=1.0))
        else:  # drawn addends are on their steps already
            regression = straight(0, {}, LEAST_SPREAD * child.marginal.moments()[1])
        regression = regression._replace(location=total, is_exact=True)
        return LocalModel(rows.indices, None, (regression,), child.knots)


def _nearest(total: Predictor, values: Floats) -> Logit:
    """The log-density of a tight normal around the total is linear in it, but for a constant."""
    precision = (2 * _SPREAD * np.diff(np.unique(values)).min()) ** -2
    slopes, levels = precision * values, -precision * values**2 / 2
    if len(values) == 2:
        slopes, levels = np.diff(slopes), np.diff(levels)
    return Logit(total.times(slopes).plus(Predictor(levels, {}, ())))
