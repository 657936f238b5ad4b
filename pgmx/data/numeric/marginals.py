"""The distribution of one column of numbers: its ranks, normal scores and distance from normal."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

Floats = NDArray[np.float64]

# Normal scores with less variance than this have lost too much to ties to pass for continuous.
_UNTIED_VARIANCE = 0.97
# A value that holds this share of the rows is a point mass, such as the zeros of rainfall.
_POINT_MASS = 0.15
# A value is wild if it is rare, and so many times as far from the median as the next.
_RARE, _WILD, _FEW_VALUES = 0.01, 5, 10


class Marginal:
    """A weighted column with NaN for gaps. Arrays have an entry for each distinct value."""

    def __init__(self, column: Floats, weights: Floats):
        known = ~np.isnan(column) & (weights > 0)
        self.values, found = np.unique(column[known], return_inverse=True)
        self.positions = np.full(len(column), len(self.values))
        """Each row's place among the values. A gap comes after the last."""
        self.positions[known] = found
        masses = np.bincount(found, weights[known])
        self.n_samples = float(masses.sum())
        self.shares = masses / self.n_samples
        self.ranks = self.shares.cumsum() - self.shares / 2

    def pull_in_lone_extremes(self) -> None:
        """Move a wild value, such as a total or a 9999, next to the others. It keeps its rank."""
        median = self.values[self.ranks.searchsorted(0.5).clip(max=len(self.values) - 1)]
        for end, beside in ((0, 1), (-1, -2)) if len(self.values) > _FEW_VALUES else ():
            reach = self.values[beside] - median
            is_rare = self.shares[end] <= max(_RARE, 1.5 / self.n_samples)
            if is_rare and abs(self.values[end] - median) > _WILD * abs(reach) > 0:
                self.values[end] = median + 1.1 * reach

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
    def point_mass(self) -> int | None:
        """The place of the commonest value, if it is far commoner than any other."""
        second, first = np.sort(np.append(self.shares, 0))[-2:]
        return int(self.shares.argmax()) if first >= max(_POINT_MASS, 2 * second) else None

    @cached_property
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
