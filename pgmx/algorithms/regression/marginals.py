"""The distribution of one column of numbers: its ranks, and the scales it may be normal on."""

import copy
import math
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from pgmx.algorithms.local_models.regressions import Warp
from pgmx.algorithms.protocols import Floats

# Of a stored curve or scale. More follow it more closely, and make larger files.
N_KNOTS = 33
# Normal scores with less variance than this have lost too much to ties to pass for continuous.
_UNTIED_VARIANCE = 0.97
# A lone outlier is so rare, and so many times as far from the median as the next of so many values.
_RARE, _FAR, _FEW_VALUES = 0.01, 5, 10


class Marginal:
    """A weighted column with NaN for gaps. Arrays have an entry for each distinct value."""

    def __init__(self, column: Floats, weights: Floats):
        known = ~np.isnan(column) & (weights > 0)
        self.values, found = np.unique(column[known], return_inverse=True)
        self.positions = np.full(len(column), len(self.values))
        """Each row's place among the values. A gap comes after the last."""
        self.positions[known] = found
        self.weights = np.bincount(found, weights[known]).astype(float)
        self.n_samples = float(self.weights.sum())
        self.shares = self.weights / self.n_samples
        self.ranks = self.shares.cumsum() - self.shares / 2

    def winsorized(self) -> "Marginal":
        """With a lone outlier, such as a total or a 9999, next to the others. It keeps its rank."""
        tamed = copy.copy(self)
        tamed.values = self.values.copy()
        median = self.values[self.ranks.searchsorted(0.5).clip(max=len(self.values) - 1)]
        for end, beside in ((0, 1), (-1, -2)) if len(self.values) > _FEW_VALUES else ():
            reach = self.values[beside] - median
            is_rare = self.shares[end] <= max(_RARE, 1.5 / self.n_samples)
            if is_rare and abs(self.values[end] - median) > _FAR * abs(reach) > 0:
                tamed.values[end] = median + 1.1 * reach
        return tamed

    @property
    def n_off_mode(self) -> float:
        """How many rows have another value than the commonest."""
        return float(round(self.n_samples * (1 - self.shares.max()), 6))

    @cached_property
    def thresholds(self) -> Floats:
        """Each value is an interval of a standard normal: these are the ends, infinities too."""
        return ndtri(np.concatenate([[0], self.shares.cumsum()[:-1].clip(max=1 - 1e-16), [1]]))

    @cached_property
    def normal_scores(self) -> Floats:
        """The mean of a standard normal within each value's interval."""
        densities = np.exp(-(self.thresholds**2) / 2) / math.sqrt(2 * math.pi)
        means = -np.diff(densities) / self.shares
        return np.where(self.shares > 1e-7, means, ndtri(self.ranks.clip(1e-16, 1 - 1e-16)))

    @cached_property
    def is_tied(self) -> bool:
        repeats = self.shares.max() * self.n_samples > 2
        return bool(repeats and self.shares @ self.normal_scores**2 < _UNTIED_VARIANCE)

    @property
    def logs(self) -> Floats | None:
        """Logarithms of amounts. With zeros, the least amount is added first, as in log(1 + n).

        Far from zero there are none: all but straight, they would make a regression singular.
        """
        if not 0 <= self.values[0] < self.values[-1] / 2 or len(self.values) < 3:
            return None
        return np.log(self.values + (self.values[1] if self.values[0] == 0 else 0))

    def standardized(self, values: Floats) -> Floats:
        centred = values - self.shares @ values
        centred /= np.abs(centred).max() or 1  # so that squares neither overflow nor vanish
        return centred / (math.sqrt(self.shares @ centred**2) or 1)

    def by_row(self, values: Floats) -> Floats:
        """Standardized values for each row, with their mean of zero for a gap."""
        return np.append(self.standardized(values), 0)[self.positions]

    def non_normality(self, values: Floats) -> float:
        """The log-likelihood that is lost by taking these increasing values for normal.

        The rival density is normal after a piecewise linear map to the normal scores. A loss that
        chance would explain counts as none.
        """
        scores, values = self.normal_scores, self.standardized(values)
        # More rows afford closer knots.
        targets = np.arange(scores[0], scores[-1], 2.5 / self.n_samples**0.25)
        knots = np.append(scores.searchsorted(targets), len(scores) - 1)
        knots = knots[np.unique(values[knots], return_index=True)[1]]
        if len(knots) < 3:
            return 0
        mapped = np.interp(values, values[knots], scores[knots])
        slopes = np.diff(scores[knots]) / np.diff(values[knots])
        pieces = (values[knots].searchsorted(values) - 1).clip(0, len(slopes) - 1)
        variance = self.shares @ mapped**2 - (self.shares @ mapped) ** 2
        gain = self.n_samples * (self.shares @ np.log(slopes)[pieces] - math.log(variance) / 2)
        by_chance = len(knots) / 2
        return float(gain - by_chance) if gain > by_chance + 3 * math.sqrt(by_chance) else 0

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
    knots = marginal.spaced(N_KNOTS)
    return _increasing(name, values[knots], (scaled[knots] - mean) / deviation)


def normal_scale(marginal: Marginal, name: str = "normal scores", most_knots: int = 20) -> Warp:
    """The map that makes the values normal, with more knots as there are more rows."""
    n_rows = marginal.n_samples
    n_knots, end = int(np.clip(1.2 * n_rows ** (1 / 3), 5, most_knots)), ndtri(0.5 / max(n_rows, 2))
    # Even steps in the normal, so that one outlier stretches only the last few rows' share.
    knots = marginal.at_levels(ndtr(np.linspace(end, -end, n_knots)[1:-1]))
    return _increasing(name, marginal.values[knots], ndtri(marginal.ranks[knots]))


def _increasing(name: str, x: Floats, y: Floats) -> Warp:
    """Rounding can give neighbouring values the same image."""
    y, first = np.unique(y, return_index=True)
    return Warp(name, x[first], y)
