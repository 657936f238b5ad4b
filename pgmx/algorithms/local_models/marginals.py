"""What a column's own values say about how to model it: knots, point masses, bounds and scales."""

import numpy as np
from scipy.ndimage import maximum_filter
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from pgmx.algorithms.local_models.distributions import Support, Warp
from pgmx.algorithms.protocols import Floats
from pgmx.data.numeric import marginals

_N_KNOTS, _N_EVEN_KNOTS = 33, 25
# A number with no more values than this has a point mass at each, and nothing else.
_FEW_VALUES = 6
_MOST_MASSES = 4
# A point mass has this many rows and this share of all, and stands this far above its neighbours.
_MASS_ROWS, _MASS_SHARE, _MASS_RATIO = 5, 0.04, 4
_NEIGHBOURS = np.arange(-3, 4) != 0
# Zero needs a smaller share if it stands out, and at a larger one need not stand out. Among counts,
# rounding already gives it a share of its own, so that must be larger still.
_RARE_ZERO_SHARE, _COMMON_ZERO_SHARE, _COUNTS_ZERO_SHARE = 0.005, 0.02, 0.12
_BOUND_SHARE = 0.01
# Past the data, the chance of a residual falls as a power of its size: steeply up to the first of
# these multiples, so that simulated rows look real, and slowly from there.
_TAIL_KNOTS = np.array([1.35, 2.2, 5, 12, 40, 200, 2e3, 5e4, 3e6])
_TAIL_LOGS = -13 * np.log(_TAIL_KNOTS[0]) - 5 * np.log(_TAIL_KNOTS / _TAIL_KNOTS[0])


class Marginal(marginals.Marginal):
    """The scores' distribution of a column, with the weight of each distinct value."""

    def __init__(self, column: Floats, weights: Floats):
        super().__init__(column, weights)
        self.weights = np.bincount(self.positions, weights)[: len(self.values)].astype(float)

    def moments(self, values: Floats | None = None) -> tuple[float, float]:
        """The mean and standard deviation of the values, or of a function of them."""
        values = self.values if values is None else values
        mean = np.average(values, weights=self.weights)
        return mean, np.sqrt(np.average((values - mean) ** 2, weights=self.weights))

    def spaced(self, n: int) -> np.ndarray:
        """The positions of up to n values: both ends, and quantiles that crowd towards them."""
        if len(self.values) <= n:
            return np.arange(len(self.values))
        return self.at_levels((1 - np.cos(np.linspace(0, np.pi, n)[1:-1])) / 2)

    def at_levels(self, levels: Floats) -> np.ndarray:
        """The positions of these quantiles, and of both ends."""
        inner = self.weights.cumsum().searchsorted(levels * self.n_samples)
        return np.unique([0, *inner, len(self.values) - 1])

    def is_skewed(self) -> bool:
        mean, deviation = self.moments()
        standard = (self.values - mean) / deviation
        skew, kurtosis = (np.average(standard**k, weights=self.weights) for k in (3, 4))
        return bool(abs(skew) > 0.5 + 3 * np.sqrt(6 / self.n_samples) or kurtosis > 6)

    def resolution(self, values: Floats) -> Floats:
        """For each of these values that repeats, the step to the nearest other one. Else zero."""
        if len(self.values) < 2:
            return np.zeros(len(values))
        steps = np.pad(np.diff(self.values), 1, mode="edge")
        nearest = np.minimum(steps[:-1], steps[1:]) * (self.weights > 1.5)
        return nearest[self.values.searchsorted(values)]

    def without(self, values: Floats) -> "Marginal":
        kept = ~np.isin(self.values, values)
        return Marginal(self.values[kept], self.weights[kept])


def point_masses(marginal: Marginal) -> Floats:
    """Values far too frequent for a smooth distribution: no rain, a week of 40 hours."""
    values, weights, shares = marginal.values, marginal.weights, marginal.shares
    if len(values) <= _FEW_VALUES:
        return values
    around = maximum_filter(weights, footprint=_NEIGHBOURS, mode="constant")
    stands_out = weights > _MASS_RATIO * around
    is_zero = values == 0
    is_mass = stands_out & (shares >= np.where(is_zero, _RARE_ZERO_SHARE, _MASS_SHARE))
    is_count = (values % 1 == 0).all() and values[1] == 1
    is_mass[0] |= is_zero[0] & (
        shares[0] >= (_COUNTS_ZERO_SHARE if is_count else _COMMON_ZERO_SHARE)
    )
    found = np.flatnonzero(is_mass & (weights >= _MASS_ROWS))
    return np.sort(values[found[np.argsort(-weights[found], kind="stable")[:_MOST_MASSES]]])


def knots_of(marginal: Marginal, masses: Floats) -> Floats:
    """Where a child's curves may bend. A point mass and its neighbours let them jump there."""
    at_masses = marginal.values.searchsorted(masses)[:, None] + np.arange(-1, 2)
    spread_out = marginal.without(masses)
    beside = marginal.values[at_masses.astype(int).clip(0, len(marginal.values) - 1)]
    knots = np.union1d(spread_out.values[spread_out.spaced(_N_KNOTS)], beside)
    # Quantiles leave long steps in the tails, where a square bends as much as anywhere.
    even = marginal.values.searchsorted(np.linspace(knots[0], knots[-1], _N_EVEN_KNOTS)[1:-1])
    added = marginal.values[even.clip(max=len(marginal.values) - 1)]
    distances = np.abs(added[:, None] - knots).min(axis=1)
    return np.union1d(knots, added[distances > (knots[-1] - knots[0]) / (2 * _N_EVEN_KNOTS)])


def support_of(marginal: Marginal, masses: Floats) -> Support:
    """An amount stays positive, a share within the whole, and nothing passes a pile of values."""
    values, weights = marginal.values, marginal.weights
    rest = marginal.without(masses)
    whole = bool(((values % 1 == 0) & (np.abs(values) < 2**50)).all())
    is_bound = np.isin(values, masses)
    if whole:
        is_bound |= weights >= max(_MASS_ROWS, _BOUND_SHARE * weights.sum())
    lowest = rest.values[0] if is_bound[0] else -np.inf
    if values[0] >= 0:
        lowest = min(rest.values[0], 1 if whole else rest.moments()[1] / 100)
        lowest = rest.values[0] if is_bound[0] and values[0] > 0 else lowest
    highest = np.inf
    if values[0] >= 0 and (0.97 <= values[-1] <= 1 or values[-1] == 100):  # a share or a percentage
        highest = np.ceil(values[-1])
    return Support(whole, lowest, rest.values[-1] if is_bound[-1] else highest)


def straight_scale(marginal: Marginal) -> Warp:
    mean, deviation = marginal.moments()
    return Warp("linear", np.array([mean, mean + (deviation or 1.0)]), np.array([0.0, 1.0]))


def power_scale(marginal: Marginal, name: str) -> Warp:
    """The "log" or the "square root" of values that are not negative, standardized."""
    values = marginal.values
    # A value far below the bulk should not become an outlier in logs.
    bulk = values[max(int(marginal.ranks.searchsorted(0.05)), int(values[0] == 0))]
    offset = bulk if values[0] < bulk / 10 else 0
    scaled = np.log(values + offset) if name == "log" else np.sqrt(values)
    mean, deviation = marginal.moments(scaled)
    knots = marginal.spaced(_N_KNOTS)
    return _increasing(name, values[knots], (scaled[knots] - mean) / deviation)


def normal_scores(marginal: Marginal, name: str = "normal scores", most_knots: int = 20) -> Warp:
    """The map that makes the values normal, with more knots as there are more rows."""
    n_rows = marginal.n_samples
    n_knots, end = int(np.clip(1.2 * n_rows ** (1 / 3), 5, most_knots)), ndtri(0.5 / max(n_rows, 2))
    # Even steps in the normal, so that one outlier stretches only the last few rows' share.
    knots = marginal.at_levels(ndtr(np.linspace(end, -end, n_knots)[1:-1]))
    return _increasing(name, marginal.values[knots], ndtri(marginal.ranks[knots]))


def with_heavy_tails(noise: Warp, n_rows: float) -> Warp:
    """The same noise as far out as so many rows can show it, and with Pareto tails from there.

    Under normal tails one stray cell would outvote all the other evidence in its row.
    """
    x, y = noise.x, noise.y
    if noise.is_straight:
        y = ndtri(1 / np.clip(n_rows, 200, 5000)) * np.array([1, -1])
        x = noise.inverse(y)
    centre = (x[0] + x[-1]) / 2
    reach = (x[-1] - centre) * _TAIL_KNOTS
    left, right = (ndtri_exp(log_ndtr(z) + _TAIL_LOGS) for z in (y[0], -y[-1]))
    return Warp(
        noise.name, np.r_[centre - reach[::-1], x, centre + reach], np.r_[left[::-1], y, -right]
    )


def _increasing(name: str, x: Floats, y: Floats) -> Warp:
    """Rounding can give neighbouring values the same image."""
    y, first = np.unique(y, return_index=True)
    return Warp(name, x[first], y)
