"""The maximum likelihood of a logit and of an ordered probit, by Newton's method.

A search needs thousands of these, each to a fraction of a nat only. So they start from least
squares, and most stop after two or three passes over the rows. A design is (regressors, rows),
with a row of ones first.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dposv
from scipy.special import ndtr, xlogy

Floats = NDArray[np.float64]
Design = NDArray[np.float32]
Integers = NDArray[np.int64]
Derivatives = tuple[float, Floats, Floats]
"""The log-likelihood, its gradient and the Fisher information."""

# A faint ridge keeps the coefficients finite where a parent decides its child.
_RIDGE = 0.01
# The search ends when the next step promises fewer nats, and that promise is counted in.
_TOLERANCE = 1.0
_MOST_PASSES = 25
# Where an outcome is rare or nearly decided, a full step can be thousands of times too long.
_LONGEST_STEP = 8
_ROWS_AT_ONCE = 4096


class Logit:
    """A multinomial logit for outcomes numbered from 0."""

    def __init__(self, outcomes: Integers, weights: Floats):
        seen, outcomes = np.unique(outcomes, return_inverse=True)
        self.n_others = len(seen) - 1
        self._weights = weights.astype(np.float32)
        self._masses = np.bincount(outcomes, weights)
        self._weighted_outcomes = (outcomes == np.arange(len(seen))[:, None]) * self._weights
        self._marginal = log_likelihood(self._masses)

    def gain(self, design: Design) -> float:
        """The log-likelihood, less that of the intercept alone."""
        if len(design) == 1 or not self.n_others:
            return 0
        sums = self._weighted_outcomes @ design.T.astype(float)

        def derivatives(point: Floats) -> Derivatives:
            coefficients = point.reshape(self.n_others, -1)
            parts = [
                self._expectations(coefficients.astype(np.float32), design[:, rows], rows)
                for rows in _slices(design.shape[1])
            ]
            normalizers, expected, information = _summed(parts)
            total = (coefficients * sums[1:]).sum() - normalizers
            return total, (sums[1:] - expected).ravel(), information

        start = self._discriminant(design, sums)
        return max(_maximize(derivatives, start.ravel()) - self._marginal, 0)

    def _discriminant(self, design: Design, sums: Floats) -> Floats:
        """Linear discriminant analysis, with the total covariance for that within outcomes.

        The latter vanishes where a parent nearly decides the child, and would start far out.
        """
        means = sums[:, 1:] / self._masses[:, None]
        covariance = (design[1:] * self._weights) @ design[1:].T / self._masses.sum()
        slopes = np.linalg.solve(covariance + 0.02 * np.eye(len(covariance)), means.T).T
        intercepts = np.log(self._masses) - (slopes * means).sum(axis=1) / 2
        coefficients = np.column_stack([intercepts, slopes])
        return coefficients[1:] - coefficients[0]

    def _expectations(self, coefficients: Design, design: Design, rows: slice) -> Derivatives:
        weights, logits = self._weights[rows], coefficients @ design
        largest = logits.max(axis=0, initial=0)
        chances = np.exp(np.maximum(logits - largest, -30))  # smaller floats are slow
        normalizers = chances.sum(axis=0) + np.exp(np.maximum(-largest, -30))
        chances /= normalizers
        weighted, width = chances * weights, len(design)
        information = np.empty((self.n_others, width, self.n_others, width))
        for a in range(self.n_others):
            covariances = -weighted[a] * chances[: a + 1]
            covariances[a] += weighted[a]
            blocks = (covariances[:, None] * design).reshape(-1, len(weights)) @ design.T
            information[a, :, : a + 1] = blocks.T.reshape(width, a + 1, width)
            information[: a + 1, :, a] = blocks.reshape(a + 1, width, width)
        total = ((np.log(normalizers) + largest) * weights).sum(dtype=float)
        return (
            total,
            (weighted @ design.T).astype(float),
            information.reshape(coefficients.size, -1),
        )


class OrderedProbit:
    """Each outcome is an interval of a normal variable, whose mean is linear in the regressors.

    Alone, that variable is cut at `thresholds`. With regressors they may bend, as a cubic.
    """

    def __init__(self, outcomes: Integers, weights: Floats, thresholds: Floats, scores: Floats):
        ends = thresholds[[outcomes, outcomes + 1],]
        # Each interval is mirrored into the lower tail, where a difference keeps its precision.
        self._signs = np.where(ends.sum(axis=0) > 0, -1.0, 1.0)
        ends = np.where(self._signs > 0, ends, ends[::-1])
        self._is_bounded = np.isfinite(ends[0])
        powers = np.where(np.isfinite(ends), ends, 0)[:, None] ** np.arange(1, 4)[:, None]
        self._lows, self._highs = powers * self._signs
        self._weights, self._scores = weights, scores[outcomes]
        self._marginal = log_likelihood(np.bincount(outcomes, weights))

    def gain(self, design: Design) -> float:
        """The log-likelihood, less that of the thresholds alone."""

        def derivatives(point: Floats) -> Derivatives:
            parts = [self._part(point, design[:, rows], rows) for rows in _slices(design.shape[1])]
            return _summed(parts)

        weighted = design * self._weights
        products, sums = weighted @ design.T, weighted @ self._scores
        total = self._weights @ self._scores**2
        # Ties shrink the scores' variance, and their slopes with it.
        reliability = total / self._weights.sum()
        slopes = np.linalg.solve(products + _RIDGE * np.eye(len(design)), sums)
        spread = math.sqrt(max(float(1 - slopes @ sums / total), 0.05))
        start = np.concatenate([[1, 0, 0], -slopes / reliability]) / spread
        return max(_maximize(derivatives, start) - self._marginal, 0)

    def _part(self, point: Floats, design: Design, rows: slice) -> Derivatives:
        weights, bounded = self._weights[rows], self._is_bounded[rows]
        lows, highs = self._lows[:, rows], self._highs[:, rows]
        regressors = design * self._signs[rows]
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
        slope, bends = at_high - at_low, at_high * highs - at_low * lows
        low, high = low * at_low * weights, high * at_high * weights
        lower, higher, weighted = low * lows, high * highs, bends * weights
        information = np.empty((len(point), len(point)))
        information[:3, :3] = weighted @ bends.T + higher @ highs.T - lower @ lows.T
        information[3:, :3] = regressors @ (weighted * slope + higher - lower).T
        information[:3, 3:] = information[3:, :3].T
        information[3:, 3:] = (regressors * (slope * slope * weights + high - low)) @ regressors.T
        gradient = np.append(weighted.sum(axis=1), regressors @ (slope * weights))
        return float(weights @ np.log(chances)), gradient, information


def log_likelihood(masses: NDArray[Any]) -> float:
    """Of outcomes with these total weights, under their own shares."""
    return float(xlogy(masses, masses / masses.sum()).sum())


def _summed(parts: list[Derivatives]) -> Derivatives:
    totals, gradients, informations = zip(*parts, strict=True)
    return sum(totals), np.sum(gradients, axis=0), np.sum(informations, axis=0)


def _slices(n_rows: int) -> list[slice]:
    return [slice(start, start + _ROWS_AT_ONCE) for start in range(0, n_rows, _ROWS_AT_ONCE)]


def _maximize(derivatives: Callable[[Floats], Derivatives], start: Floats) -> float:
    best, point, move = -math.inf, start, np.zeros_like(start)
    for _ in range(_MOST_PASSES):
        total, gradient, information = derivatives(tried := point + move)
        total -= _RIDGE * float(tried @ tried) / 2
        if not total > best:
            move = move / 4
            continue
        best, point, gradient = total, tried, gradient - _RIDGE * tried
        # The sums are in single precision, so the diagonal is raised past their rounding.
        information.flat[:: len(start) + 1] = information.diagonal() * (1 + 1e-5) + _RIDGE
        _, move, failed = dposv(information, gradient)
        if failed:
            break
        if (promised := float(gradient @ move) / 2) < _TOLERANCE:
            return float(best + promised)
        # Levenberg's damping shortens the step along flat directions, and spares the others.
        damping = np.linalg.norm(gradient) / (_LONGEST_STEP * 4**6)
        while np.linalg.norm(move) > _LONGEST_STEP:
            move = dposv(information + damping * np.eye(len(start)), gradient)[1]
            damping *= 4
    return best
