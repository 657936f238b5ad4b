"""The likelihood of a child's rows, given *indices* that are linear in some regressors.

A search and a fit maximize the same ones. Designs are (fits, regressors, rows), with a row of ones
first, and may be padded with rows of zeros. A point holds a likelihood's own parameters, and then
the coefficients of each index. Rows are worked on in the precision of their weights.
"""

import math
from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, xlogy

from pgmx.algorithms.columns.marginals import Marginal
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.newton import Derivatives, Optimum, maximize_each

Design = NDArray[np.floating[Any]]

MOST_EXPLAINED = 0.95
"""Of a child's variance, by a start. Newton's method comes back only slowly from further out."""
# A probit joins values whose normal scores are closer than this, and gives no row less than this
# chance. Single precision could not tell them apart.
_FINEST, _LEAST_CHANCE = 0.05, 1e-30


class Likelihood(ABC):
    weights: Design
    n_own = 0
    alone = 0.0
    """Its maximum without regressors."""

    @abstractmethod
    def start(self, slopes: Floats, explained: Floats) -> Floats:
        """Points near the maxima, from least squares of the standardized child on centred rows.

        `slopes` are (fits, targets, regressors), and `explained` the covariances of their values.
        """

    @abstractmethod
    def derivatives(self, designs: Design, points: Floats) -> Derivatives:
        """For each fit."""

    def maximum(
        self, design: Design, start: Floats, ridge: Floats | float, tolerance: float, **known: Any
    ) -> Optimum:
        """Of one fit. What is `known` goes to `derivatives`."""
        derivatives = partial(self.derivatives, **known)
        found = maximize_each(derivatives, design[None], start[None], ridge, tolerance)
        return Optimum._make(array[0] for array in found)

    def indices(self, designs: Design, points: Floats) -> Design:
        """(fits, indices, rows)."""
        coefficients = points[:, self.n_own :].astype(designs.dtype)
        return coefficients.reshape(len(designs), -1, designs.shape[1]) @ designs

    def total(self, logs: Design) -> Floats:
        """By NumPy's pairwise sum, which keeps its digits over many rows."""
        return np.asarray((logs * self.weights).sum(axis=-1), float)


class NormalLikelihood(Likelihood):
    """At the likeliest variance, and counted from the values' own."""

    def __init__(self, values: Floats, weights: Design):
        self.weights, self._n_samples = weights, float(weights.sum())
        centred = values - values @ weights / (self._n_samples or 1)
        self._values = (centred / math.sqrt(centred**2 @ weights + 1e-20)).astype(weights.dtype)

    def start(self, slopes: Floats, explained: Floats) -> Floats:
        return np.zeros_like(slopes[:, 0])

    def derivatives(self, designs: Design, points: Floats) -> Derivatives:
        errors = self._values - self.indices(designs, points)
        left = np.maximum(self.total(errors[:, 0] ** 2), 1e-5)
        has_rows = 3 * designs.any(axis=2).sum(axis=1) < self._n_samples
        freedom, weighted = (self._n_samples - 2) * has_rows, designs * self.weights
        gradients = (weighted @ errors.swapaxes(1, 2))[..., 0] * (freedom / left)[:, None]
        information = weighted @ designs.swapaxes(1, 2) * (freedom / left)[:, None, None]
        return -freedom / 2 * np.log(left), gradients, information


class ProbitLikelihood(Likelihood):
    """Each value is an interval of a normal variable, whose mean is minus the index.

    Alone, that variable is cut at the marginal's thresholds; with regressors, at a cubic of those.
    """

    n_own = 3

    def __init__(self, values: np.ndarray, weights: Design):
        exact = Marginal(values.astype(float), weights)
        marginal = Marginal(np.round(exact.normal_scores / _FINEST)[exact.positions], weights)
        self.weights, self.alone = weights, log_likelihood(marginal.weights)
        self._deviation = marginal.moments(marginal.normal_scores)[1] + 1e-9
        ends = np.array([marginal.thresholds[:-1], marginal.thresholds[1:]])
        # Each interval is mirrored into the lower tail, where a difference keeps its precision.
        signs = np.where(ends[1] > -ends[0], -1, 1)
        ends = np.where(signs > 0, ends, ends[::-1])
        powers = np.where(np.isfinite(ends), ends, 0)[:, None] ** np.arange(1, 4)[:, None] * signs
        self._lows, self._highs = powers.astype(weights.dtype).take(marginal.positions, axis=2)
        self._signs = signs.astype(weights.dtype)[marginal.positions]
        self._is_bounded = np.isfinite(ends[0])[marginal.positions]

    def start(self, slopes: Floats, explained: Floats) -> Floats:
        """Ties shrink the variance of the normal scores, and their slopes with it."""
        points = np.hstack([np.tile([1, 0, 0], (len(slopes), 1)), -slopes[:, 0] / self._deviation])
        return np.asarray(points / np.sqrt(1 - np.minimum(explained[:, 0], MOST_EXPLAINED)))

    def derivatives(self, designs: Design, points: Floats) -> Derivatives:
        weights, bounded, lows, highs = self.weights, self._is_bounded, self._lows, self._highs
        designs, cubics = designs * self._signs, points[:, :3].astype(weights.dtype)
        shift = self.indices(designs, points)[:, 0]
        low, high = ((cubics @ own + shift).clip(-12, 12) for own in (lows, highs))
        chances = ndtr(high)
        chances[:, bounded] -= ndtr(low[:, bounded])
        # An outlier, or thresholds out of order, makes a step look bad but not undefined.
        possible = chances > _LEAST_CHANCE
        chances = np.maximum(chances, _LEAST_CHANCE)
        scale = possible / (chances * math.sqrt(2 * math.pi))
        at_low, at_high = np.exp(-low * low / 2) * scale * bounded, np.exp(-high * high / 2) * scale
        # The information on each end with the shift, and on the two together.
        slope, of_lows, of_highs = at_high - at_low, at_low * weights, at_high * weights
        lower, higher, both = -of_lows * (slope + low), of_highs * (slope + high), of_lows * at_high
        above, below, widths = higher[:, None] * highs, lower[:, None] * lows, highs - lows
        rows = designs.swapaxes(1, 2)
        information = joined(
            above @ highs.T + below @ lows.T + (both[:, None] * widths) @ widths.T,
            (above + below) @ rows,
            (designs * (lower + higher)[:, None]) @ rows,
        )
        of_index = ((slope * weights)[:, None] @ rows)[:, 0]
        gradients = np.hstack([(slope * weights) @ highs.T + of_lows @ widths.T, of_index])
        return self.total(np.log(chances)), gradients, information


def joined(own: Design, across: Design, of_indices: Design) -> Floats:
    """The information of each fit, from its blocks."""
    upper = np.concatenate([own, across], axis=2)
    return np.hstack([upper, np.concatenate([across.swapaxes(1, 2), of_indices], axis=2)])


def log_likelihood(masses: NDArray[Any]) -> float:
    """Of outcomes with these total weights, under their own shares."""
    return float(xlogy(masses, masses / masses.sum()).sum())
