"""The ordered probit: a normal regression of which only an interval is seen."""

import math
from functools import partial

import numpy as np
from scipy.special import ndtr

from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.logit import Design, log_likelihood
from pgmx.algorithms.regression.marginals import Marginal
from pgmx.algorithms.regression.newton import (
    SEARCH_RIDGE,
    SEARCH_TOLERANCE,
    Derivatives,
    Optimum,
    maximize,
)


class OrderedProbit:
    """Each value is an interval of a normal variable, whose mean is linear in the regressors.

    Alone, that variable is cut at the marginal's thresholds; with regressors, at a cubic of those.
    A design is (regressors, rows), with a row of ones first.
    """

    def __init__(self, values: Floats, weights: Floats):
        marginal = Marginal(values, weights)
        outcomes = marginal.positions
        ends = marginal.thresholds[[outcomes, outcomes + 1],]
        # Each interval is mirrored into the lower tail, where a difference keeps its precision.
        self._signs = np.where(ends.sum(axis=0) > 0, -1.0, 1.0)
        ends = np.where(self._signs > 0, ends, ends[::-1])
        self._is_bounded = np.isfinite(ends[0])
        powers = np.where(np.isfinite(ends), ends, 0)[:, None] ** np.arange(1, 4)[:, None]
        self._lows, self._highs = powers * self._signs
        self._weights, self._scores = weights, marginal.normal_scores[outcomes]
        self._alone = log_likelihood(marginal.weights)

    def __call__(self, design: Design) -> float:
        """The log-likelihood, less that of the thresholds alone."""
        return max(self.fit(design).value - self._alone, 0)

    def fit(self, design: Design) -> Optimum:
        """The point holds the cubic's three coefficients, and then minus the regressors'."""
        weighted = design * self._weights
        products, sums = weighted @ design.T, weighted @ self._scores
        total = self._weights @ self._scores**2
        # Ties shrink the scores' variance, and their slopes with it.
        reliability = total / self._weights.sum()
        slopes = np.linalg.solve(products + SEARCH_RIDGE * np.eye(len(design)), sums)
        spread = math.sqrt(max(float(1 - slopes @ sums / total), 0.05))
        start = np.concatenate([[1, 0, 0], -slopes / reliability]) / spread
        return maximize(partial(self._derivatives, design), start, SEARCH_RIDGE, SEARCH_TOLERANCE)

    def _derivatives(self, design: Design, point: Floats) -> Derivatives:
        weights, bounded, lows, highs = self._weights, self._is_bounded, self._lows, self._highs
        regressors = design * self._signs
        shift = point[3:] @ regressors
        low, high = point[:3] @ lows + shift, point[:3] @ highs + shift
        chances = ndtr(high)
        chances[bounded] -= ndtr(low[bounded])
        # An outlier, or thresholds out of order, makes a step look bad but not undefined.
        possible = chances > 1e-100
        chances[~possible] = 1e-100
        scale = possible / (chances * math.sqrt(2 * math.pi))
        at_low = np.exp(np.maximum(-low * low / 2, -300)) * scale * bounded
        at_high = np.exp(np.maximum(-high * high / 2, -300)) * scale
        slope, of_cubic = at_high - at_low, at_high * highs - at_low * lows
        low, high = low * at_low * weights, high * at_high * weights
        lower, higher, weighted = low * lows, high * highs, of_cubic * weights
        information = np.empty((len(point), len(point)))
        information[:3, :3] = weighted @ of_cubic.T + higher @ highs.T - lower @ lows.T
        information[3:, :3] = regressors @ (weighted * slope + higher - lower).T
        information[:3, 3:] = information[3:, :3].T
        information[3:, 3:] = (regressors * (slope * slope * weights + high - low)) @ regressors.T
        gradient = np.append(weighted.sum(axis=1), regressors @ (slope * weights))
        return float(weights @ np.log(chances)), gradient, information
