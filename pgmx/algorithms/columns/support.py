"""What a column shows of the values that it can take: point masses, a step, and bounds."""

import math

import numpy as np
from scipy.ndimage import maximum_filter

from pgmx.algorithms.columns.marginals import CROWD, Marginal, round_unit
from pgmx.algorithms.local_models.regressions import Support
from pgmx.algorithms.protocols import Floats

FEW_VALUES = 6
"""A number with no more values than this has a point mass at each, and nothing else."""
# Each point mass is one more outcome of a logit. Other common values are heaps of the scale.
_MOST_MASSES = 4
# A point mass has this share of the rows, and stands this far above its neighbours.
_MASS_SHARE, _MASS_RATIO = 0.04, 4
_NEIGHBOURS = np.arange(-3, 4) != 0  # three values on each side
# Zero needs only this share. As the least of some amounts it need not stand out, but among counts
# it must, since rounding already gives it a share of its own.
_ZERO_SHARE = 0.005
# An end that holds this share of the rows may be a bound.
_BOUND_SHARE = 0.01
# With fewer steps than this to a deviation, the likelihood counts the rounding. That is slower,
# and forfeits the closed forms.
_COARSE = 8
# A step needs these odds against the values' lying on it by chance.
_ODDS = 1000
# Of a step. Values with more are taken to lie on none.
_MOST_DECIMALS = 10


def point_masses(marginal: Marginal) -> Floats:
    """Values far too frequent for a smooth distribution: no rain, a week of 40 hours."""
    values, weights, shares = marginal.values, marginal.weights, marginal.shares
    if len(values) <= FEW_VALUES:
        return values
    around = maximum_filter(weights, footprint=_NEIGHBOURS, mode="constant")
    stands_out, is_zero = weights > _MASS_RATIO * around, values == 0
    stands_out[0] |= is_zero[0] and not ((values % 1 == 0).all() and values[1] == 1)
    is_mass = stands_out & (shares >= np.where(is_zero, _ZERO_SHARE, _MASS_SHARE))
    found = np.flatnonzero(is_mass & (marginal.sizes >= CROWD))
    return np.sort(values[found[np.argsort(-weights[found], kind="stable")[:_MOST_MASSES]]])


def grid(values: Floats) -> tuple[float, float]:
    """The step that sorted distinct values lie on, or zero, and its origin."""
    for decimals in range(_MOST_DECIMALS + 1):
        if np.abs(values).max() * 10**decimals > 2 ** (44 if decimals else 50):
            break  # floats have no digits to spare, so any would pass
        rounded = values.round(decimals)
        if ((rounded == values) | (rounded.astype(np.float32) == values)).all():
            whole = np.rint(values * 10**decimals).astype(np.int64)
            step = max(int(np.gcd.reduce(np.diff(whole), initial=0)), 1)
            step = step if (len(values) - 1) * math.log(step) > math.log(_ODDS) else 1
            return step / 10**decimals, int(whole[0]) % step / 10**decimals
    return 0.0, 0.0


def support_of(marginal: Marginal, masses: Floats) -> Support:
    """Of the values that are no point mass, with the bounds that a fit may go on to doubt.

    An amount stays positive, a share within the whole, and nothing passes a pile of values.
    """
    values, rest = marginal.values, marginal.without(masses)
    step, origin = grid(rest.values)
    is_whole = step > 0 and step % 1 == origin % 1 == 0
    is_discrete = bool(is_whole or _COARSE * step > rest.moments()[1] > 0)
    on_step = Support(step=step, origin=origin).rounded

    def beside(value: float, side: int) -> float:
        """The next value that the rest could take."""
        nearest = float(on_step(np.array(value + side * step * 0.501)))
        least = np.abs(rest.values - value).min()
        return nearest if step else value + side * round_unit(least / 10 or 1e-300)

    def bound(end: int, inward: int, limit: float) -> float:
        if values[end] in masses:
            return beside(values[end], inward)
        is_pile = rest.sizes[end] >= CROWD and rest.shares[end] >= _BOUND_SHARE
        return float(values[end]) if is_pile else limit

    lowest, highest = -np.inf, np.inf
    if values[0] >= 0:
        lowest = beside(0, 1) if values[0] else 0.0
        if 0.97 <= values[-1] <= 1 or values[-1] == 100:
            highest = float(math.ceil(values[-1]))
    return Support(is_discrete, bound(0, 1, lowest), bound(-1, -1, highest), step, origin)
