"""What each kind of regression gains from each row of `parents`, for the families' `gains`."""

import numpy as np

from pgmx.algorithms.protocols import Floats, Integers, Mask
from pgmx.algorithms.regression.gram import RowIndex
from pgmx.algorithms.regression.likelihoods import (
    Gain,
    LeastSquaresGain,
    LogitGain,
    OrdinalGain,
    ProbitGain,
)
from pgmx.algorithms.regression.logit import log_likelihood
from pgmx.algorithms.regression.residual_gains import residual_gains
from pgmx.algorithms.regression.stepwise import Likelihood, Stepwise

# Past this a logit is too slow for a search, and least squares on one-hot columns stands in for it.
_MOST_OUTCOMES = 6
# In nats, of giving the two parts of a hurdle their own terms.
_TWO_PARTS_COST = 1


def normal_gains(search: Stepwise, parents: Integers) -> Floats:
    """On the likeliest scale. The parents may change the spread, and states the slopes."""
    fit = search.on_best_scale(parents)
    return fit.gains + residual_gains(search, parents, fit)


def rounded_gains(search: Stepwise, parents: Integers) -> Floats:
    return _ordered_gains(search, parents, _probit)


def ordinal_gains(search: Stepwise, parents: Integers) -> Floats:
    return _ordered_gains(search, parents, _ordinal)


def hurdle_gains(search: Stepwise, parents: Integers) -> Floats:
    """The point mass and the rest often follow one index, so that is tried too: a probit."""
    together, number = rounded_gains(search, parents), search.number
    if number.point_mass is None or number.amount is None:
        return together
    of_choice = search.refit(_of_point_mass, [number.point_mass], parents)
    of_rest = search.refit(_of_amounts, [number.amount], parents)
    return np.maximum(together, of_choice + np.maximum(of_rest, 0) - _TWO_PARTS_COST)


def logit_gains(search: Stepwise, parents: Integers) -> Floats:
    """Of the numbers, given the parents that are states, whose gain a table gives."""
    targets = search.columns.columns_of[search.child.index]
    if len(targets) < _MOST_OUTCOMES:
        return search.refit(_logit, targets, parents, given_states=True)
    masses = np.bincount(search.columns.levels[search.child.index], search.weights)
    gains = search.select(targets, parents, given_states=True).gains
    return np.minimum(gains, -log_likelihood(masses))


def _ordered_gains(search: Stepwise, parents: Integers, likelihood: Likelihood) -> Floats:
    """Where ties are few they change next to nothing, and least squares gives the gains."""
    if not search.child.marginal.is_tied:
        return normal_gains(search, parents)
    return search.refit(likelihood, [search.number.scales[0].column], parents)


def _probit(search: Stepwise, rows: RowIndex, weights: Floats) -> Gain:
    return ProbitGain(search.number.marginal.positions[rows].astype(float), weights)


def _ordinal(search: Stepwise, rows: RowIndex, weights: Floats) -> Gain:
    return OrdinalGain(search.number.marginal.positions[rows].astype(float), weights)


def _logit(search: Stepwise, rows: RowIndex, weights: Floats) -> Gain:
    return LogitGain(search.columns.levels[search.child.index][rows], weights)


def _is_rest(search: Stepwise, rows: RowIndex) -> Mask:
    marginal = search.number.marginal
    return np.asarray(marginal.positions[rows] != marginal.shares.argmax())


def _of_point_mass(search: Stepwise, rows: RowIndex, weights: Floats) -> Gain:
    return LogitGain(_is_rest(search, rows), weights)


def _of_amounts(search: Stepwise, rows: RowIndex, weights: Floats) -> Gain:
    assert search.number.amount is not None
    [amounts] = search.columns.values([search.number.amount], rows)
    return LeastSquaresGain(amounts, weights * _is_rest(search, rows))
