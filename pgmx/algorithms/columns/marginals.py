"""The distribution of one column of numbers: its ranks, and the landmarks that a model may keep."""

import math
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from pgmx.algorithms.protocols import Floats

CROWD = 5
"""A model keeps a value only if this many rows share it, or it is the mean of so many."""
# Normal scores with less variance than this have lost too much to ties to pass for continuous.
_UNTIED_VARIANCE = 0.97
# A lone outlier is so rare, and so many times as far from the median as the next of so many values.
_RARE, _FAR, _FEW_VALUES = 0.01, 5, 10


class Marginal:
    """A weighted column with NaN for gaps. Arrays have an entry for each distinct value."""

    def __init__(self, column: Floats, weights: np.ndarray, most_copies: float = math.inf):
        known = ~np.isnan(column) & (weights > 0)
        self.values, found = np.unique(column[known], return_inverse=True)
        self.positions = np.full(len(column), len(self.values))
        """Each row's place among the values. A gap comes after the last."""
        self.positions[known] = found
        self.weights = np.bincount(found, weights[known]).astype(float)
        # Rounded, since EM splits a row into parts whose weights may sum to just under one.
        self.sizes = np.bincount(found, np.minimum(weights[known], most_copies)).round(6) * 1.0
        """How many rows have each value, where no row stands for more than `most_copies`."""
        self.n_samples = float(self.weights.sum())
        self.shares = self.weights / self.n_samples
        self.ranks = self.shares.cumsum() - self.shares / 2

    def winsorized(self) -> "Marginal":
        """With a lone outlier, such as a total or a 9999, next to the others. It keeps its rank."""
        values = self.values.copy()
        median = self.values[self.ranks.searchsorted(0.5).clip(max=len(self.values) - 1)]
        for end, beside in ((0, 1), (-1, -2)) if len(self.values) > _FEW_VALUES else ():
            reach = self.values[beside] - median
            is_rare = self.shares[end] <= max(_RARE, 1.5 / self.n_samples)
            if is_rare and abs(self.values[end] - median) > _FAR * abs(reach) > 0:
                values[end] = median + 1.1 * reach
        if (values == self.values).all():
            return self
        tamed = Marginal(values, self.weights)
        tamed.positions, tamed.sizes = self.positions, self.sizes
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

    @cached_property
    def logs(self) -> Floats | None:
        """Of amounts. Far from zero there are none, since they would be all but straight."""
        if not 0 <= self.values[0] < self.values[-1] / 2 or len(self.values) < 3:
            return None
        return np.log(self.values + self.log_offset)

    @cached_property
    def log_offset(self) -> float:
        """What is added before a logarithm, so that a value far below the bulk is no outlier."""
        if self.values[0] == 0 and self.sizes[1:2].sum() >= CROWD:  # as in log(1 + count)
            return float(self.values[1])
        marks = self.landmarks(np.linspace(0.05, 1, 20))
        positive = marks[marks > 0] if marks[-1] > 0 else np.array([self.span[1]])
        bulk, middle = positive[0], positive[len(positive) // 2]
        return float(bulk) if self.values[0] < bulk * (bulk / middle) ** 2 else 0.0

    def standardized(self, values: Floats) -> Floats:
        mean, deviation = self.moments(values)
        return (values - mean) / (deviation or 1)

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
        centred = values - (mean := self.shares @ values)
        size = np.abs(centred).max() or 1  # so that squares neither overflow nor vanish
        return mean, size * np.sqrt(self.shares @ (centred / size) ** 2)

    def landmarks(self, levels: Floats) -> Floats:
        """Distinct values near these quantiles, of which none gives away a row's own."""
        ends = np.append(0, self.sizes.cumsum())
        half = min(CROWD, ends[-1]) / 2
        middles = (levels * ends[-1]).clip(half, ends[-1] - half)
        at = ends[1:-1].searchsorted(middles)
        centre = self.values[len(self.values) // 2]
        sums = np.append(0, (self.sizes * (self.values - centre)).cumsum())
        totals = np.interp(middles + half, ends, sums) - np.interp(middles - half, ends, sums)
        means = (centre + totals / (2 * half)).clip(self.values[0], self.values[-1])
        return np.unique(np.where(self.sizes[at] >= CROWD, self.values[at], means))

    @cached_property
    def span(self) -> tuple[float, float]:
        """The least and greatest value, rounded outward unless a crowd shares it."""
        [median], ends = self.landmarks(np.array([0.5])), self.values[[0, -1]]
        for end, outward in (0, math.floor), (-1, math.ceil):
            if self.sizes[end] < CROWD and (value := ends[end]):
                unit = round_unit(min(abs(value - median) or math.inf, 2 * abs(value)) / 4)
                ends[end] = float(f"{outward(value / unit) * unit:.15g}")
        return min(ends[0], self.values[0]), max(ends[1], self.values[-1])

    def is_skewed(self) -> bool:
        standard = self.standardized(self.values)
        cubes = standard * standard * standard
        skew, kurtosis = self.shares @ cubes, self.shares @ (cubes * standard)
        return bool(abs(skew) > 0.5 + 3 * np.sqrt(6 / self.n_samples) or kurtosis > 6)

    def without(self, values: Floats) -> "Marginal":
        kept = ~np.isin(self.values, values)
        rest = Marginal(self.values[kept], self.weights[kept])
        rest.sizes = self.sizes[kept]
        return rest


def round_unit(size: float) -> float:
    """The greatest of ..., 0.5, 1, 2, 5, 10, ... that is no more than `size`."""
    power = 10.0 ** math.floor(math.log10(size))
    return power * (5 if size >= 5 * power else 2 if size >= 2 * power else 1)
