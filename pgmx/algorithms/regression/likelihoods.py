"""The log-likelihood that each of a stack of designs gains, for a search.

A search needs thousands of small fits, each to a fraction of a nat only. So they start from least
squares, run in single precision, and take their Newton steps side by side, which shares NumPy's
overhead among them. Designs are (fits, regressors, rows), with a row of ones first, and padded with
rows of zeros.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.logit import Design, log_likelihood, softmax
from pgmx.algorithms.regression.marginals import Marginal

# It just keeps the coefficients finite where a parent decides its child.
_RIDGE = 0.01
# A fit ends when its next step promises fewer nats, which are counted in: after 1 to 3 passes.
_TOLERANCE, _MOST_PASSES = 1.0, 25
# Of one coefficient. Where an outcome is nearly decided, a full step is far too long.
_LONGEST_STEP = 5
# The deviation of a first logit. Newton's method comes back only slowly from further out.
_WIDEST_START = 2
# A probit joins values whose normal scores are closer than this, and gives no row less than this
# chance. Single precision could not tell them apart.
_FINEST, _LEAST_CHANCE = 0.05, 1e-30

Gain = Callable[[Design], Floats]
Derivatives = tuple[Floats, Floats, Floats]
"""For each fit: the log-likelihood, its gradient, and the information."""


class LeastSquaresGain:
    """A normal regression, on the rows that have a weight."""

    def __init__(self, values: Floats, weights: Floats):
        self._weights = weights.astype(np.float32)
        self._values = (values - values @ weights / (weights.sum() or 1)).astype(np.float32)

    def __call__(self, designs: Design) -> Floats:
        n_samples = float(self._weights.sum())
        left = _least_squares(designs, self._values[None], self._weights)[1][:, 0]
        has_rows = 3 * designs.any(axis=2).sum(axis=1) < n_samples
        return np.asarray(-(n_samples - 2) / 2 * np.log(np.maximum(left, 1e-5)) * has_rows)


class LogitGain:
    """A multinomial logit, whose reference is the first outcome."""

    def __init__(self, outcomes: NDArray[Any], weights: Floats):
        seen, outcomes = np.unique(outcomes, return_inverse=True)
        self._indicators = (outcomes == np.arange(len(seen))[:, None]).astype(np.float32)
        self._weights, self._masses = weights.astype(np.float32), np.bincount(outcomes, weights)

    def __call__(self, designs: Design) -> Floats:
        """From linear discriminant analysis, but not so far out where outcomes are separate."""
        if len(self._masses) == 1:
            return np.zeros(len(designs))
        shares = self._masses / self._masses.sum()
        targets = (self._indicators / shares[:, None] - 1).astype(np.float32)
        slopes, left = _least_squares(designs, targets, self._weights)
        within = np.maximum(left @ (1 - shares) / (len(shares) - 1), 0.3)[:, None]
        variances = np.maximum(1 - left, 1e-9) * (1 / shares - 1)
        scales = np.minimum(1 / within, _WIDEST_START / np.sqrt(variances))
        starts = slopes * scales[..., None]
        starts[:, :, 0] += np.log(shares) - scales**2 * variances * within / 2
        starts = (starts[:, 1:] - starts[:, :1]).reshape(len(designs), -1)
        derivatives = self._of_two if len(shares) == 2 else self._of_several
        return np.maximum(_maxima(derivatives, designs, starts) - log_likelihood(self._masses), 0)

    def _of_two(self, designs: Design, points: Design) -> Derivatives:
        signs = self._indicators[0] - self._indicators[1]
        against = ((points[:, None] @ designs)[:, 0] * signs).clip(-30, 80)
        odds = np.exp(against)
        chances = 1 / (1 + odds)
        errors = odds * chances * self._weights
        gradients = (designs @ (errors * -signs)[..., None])[..., 0]
        information = (designs * (errors * chances)[:, None]) @ designs.swapaxes(1, 2)
        return _total(np.log(chances), self._weights), gradients, information

    def _of_several(self, designs: Design, points: Design) -> Derivatives:
        (n_fits, width, n_rows), indicators = designs.shape, self._indicators[1:, None]
        logits = (points.reshape(n_fits, -1, width) @ designs).swapaxes(0, 1)
        chances, logs = softmax(logits, has_reference=True)
        values = _total((logits * indicators).sum(axis=0) - logs, self._weights)
        errors = ((indicators - chances) * self._weights).swapaxes(0, 1)
        scaled = designs * np.sqrt(self._weights)
        products = (chances.swapaxes(0, 1)[:, :, None] * scaled[:, None]).reshape(
            n_fits, -1, n_rows
        )
        information = -(products @ products.swapaxes(1, 2))
        own = (products @ scaled.swapaxes(1, 2)) * (1 + 1e-5)  # past the difference's rounding
        for first in range(0, points.shape[1], width):
            block = slice(first, first + width)
            information[:, block, block] += own[:, block]
        return values, (errors @ designs.swapaxes(1, 2)).reshape(n_fits, -1), information


class OrdinalGain:
    """An adjacent-category logit: a level for each state, plus its normal score times an index."""

    def __init__(self, values: Floats, weights: Floats):
        marginal = Marginal(values, weights)
        self._masses, self._weights = marginal.weights, weights.astype(np.float32)
        self._scores = marginal.normal_scores.astype(np.float32)
        self._observed = self._scores[marginal.positions]

    def __call__(self, designs: Design) -> Floats:
        """From the start that is exact where the regressors are normal within each state."""
        slopes, left = _least_squares(designs, self._observed[None], self._weights)
        left, shares = np.maximum(left, 0.05), self._masses / self._masses.sum()
        unit = 1 / (shares @ self._scores**2 * left)
        levels = np.log(shares * len(shares)) - self._scores**2 * (1 - left) * unit / 2
        starts = np.hstack([levels, slopes[:, 0] * unit])
        maxima = _maxima(self._derivatives, designs, starts)
        return np.maximum(maxima - log_likelihood(self._masses), 0)

    def _derivatives(self, designs: Design, points: Design) -> Derivatives:
        n, scores, weights = len(self._scores), self._scores, self._weights
        indices = points[:, None, n:] @ designs
        # Each logit less the observed state's, so that no sum overflows before its fit is hopeless.
        chances = scores[:, None] - self._observed
        chances = chances * indices + points[:, :n, None]
        chances = np.exp(chances.clip(-30, 60, out=chances), out=chances)
        normalizers = chances.sum(axis=1)
        chances /= normalizers[:, None]
        means, weighted = scores @ chances, chances * weights
        variances, expected = np.maximum(scores**2 @ chances - means**2, 0), chances @ weights
        rows = designs.swapaxes(1, 2)
        information = np.empty((*points.shape, points.shape[1]))
        information[:, :n, :n] = expected[..., None] * np.eye(n) - weighted @ chances.swapaxes(1, 2)
        information[:, :n, :n] += 1e-5 * expected[..., None] * np.eye(n)
        information[:, :n, n:] = (weighted * (scores[:, None] - means[:, None])) @ rows
        information[:, n:, :n] = information[:, :n, n:].swapaxes(1, 2)
        information[:, n:, n:] = (designs * (weights * variances)[:, None]) @ rows
        of_index = (weights * (self._observed - means))[:, None] @ rows
        values = points[:, :n] @ self._masses - _total(np.log(normalizers), weights)
        return values, np.hstack([self._masses - expected, of_index[:, 0]]), information


class ProbitGain:
    """Each value is an interval of a normal variable, whose mean is linear in the regressors.

    Alone, that variable is cut at the marginal's thresholds; with regressors, at a cubic of those.
    """

    def __init__(self, values: Floats, weights: Floats):
        exact = Marginal(values, weights)
        marginal = Marginal(np.round(exact.normal_scores / _FINEST)[exact.positions], weights)
        outcomes, self._alone = marginal.positions, log_likelihood(marginal.weights)
        ends = marginal.thresholds[[outcomes, outcomes + 1],]
        # Each interval is mirrored into the lower tail, where a difference keeps its precision.
        self._signs = np.where(ends.sum(axis=0) > 0, -1, 1).astype(np.float32)
        ends = np.where(self._signs > 0, ends, ends[::-1])
        self._is_bounded = np.isfinite(ends[0])
        powers = np.where(np.isfinite(ends), ends, 0)[:, None] ** np.arange(1, 4)[:, None]
        self._lows, self._highs = (powers * self._signs).astype(np.float32, order="C")
        self._weights = weights.astype(np.float32)
        self._scores = marginal.normal_scores[outcomes].astype(np.float32)

    def __call__(self, designs: Design) -> Floats:
        """A point holds the cubic's three coefficients, and then minus the regressors'."""
        slopes, left = _least_squares(designs, self._scores[None], self._weights)
        # Ties shrink the scores' variance, and their slopes with it.
        reliability = np.average(self._scores**2, weights=self._weights) + 1e-9
        starts = np.hstack([np.tile([1, 0, 0], (len(designs), 1)), -slopes[:, 0] / reliability])
        starts /= np.sqrt(np.maximum(left, 0.05))
        maxima = _maxima(self._derivatives, designs * self._signs, starts)
        return np.maximum(maxima - self._alone, 0)

    def _derivatives(self, designs: Design, points: Design) -> Derivatives:
        weights, bounded, lows, highs = self._weights, self._is_bounded, self._lows, self._highs
        shift = (points[:, None, 3:] @ designs)[:, 0]
        low, high = ((points[:, :3] @ own + shift).clip(-12, 12) for own in (lows, highs))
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
        rows, information = designs.swapaxes(1, 2), np.empty((*points.shape, points.shape[1]))
        information[:, :3, :3] = above @ highs.T + below @ lows.T
        information[:, :3, :3] += (both[:, None] * widths) @ widths.T
        information[:, :3, 3:] = (above + below) @ rows
        information[:, 3:, :3] = information[:, :3, 3:].swapaxes(1, 2)
        information[:, 3:, 3:] = (designs * (lower + higher)[:, None]) @ rows
        of_index = ((slope * weights)[:, None] @ rows)[:, 0]
        gradients = np.hstack([(slope * weights) @ highs.T + of_lows @ widths.T, of_index])
        return _total(np.log(chances), weights), gradients, information


def _total(logs: Design, weights: Design) -> Floats:
    return np.asarray((logs * weights).sum(axis=1), float)


def _least_squares(designs: Design, targets: Design, weights: Design) -> tuple[Floats, Floats]:
    """The slopes (fits, targets, regressors) of centred targets, and the shares that they leave."""
    weighted = designs * weights
    sums = (weighted @ targets.T).astype(float)
    slopes = _solve(weighted @ designs.swapaxes(1, 2), _RIDGE, sums)
    return slopes.swapaxes(1, 2), 1 - (slopes * sums).sum(axis=1) / (targets**2 @ weights + 1e-20)


def _solve(information: Design, ridge: Floats | float, right: Floats) -> Floats:
    """Sums are in single precision, so the diagonal is raised past their rounding."""
    matrices = information.astype(float)
    diagonals = np.einsum("fii->fi", matrices)
    diagonals += 1e-5 * np.abs(diagonals) + ridge
    return np.asarray(np.linalg.solve(matrices, right), float)


def _maxima(
    derivatives: Callable[[Design, Design], Derivatives], designs: Design, starts: Floats
) -> Floats:
    """Newton's method. A fit leaves the stack when it ends."""
    maxima, running = np.full(len(starts), -np.inf), np.arange(len(starts))
    best, moves = starts, np.zeros_like(starts)
    for _ in range(_MOST_PASSES):
        points = best + moves
        values, gradients, information = derivatives(designs, points.astype(np.float32))
        values -= _RIDGE / 2 * (points**2).sum(axis=1)
        is_better = values > maxima[running]
        steps, promised = _steps(information, gradients - _RIDGE * points)
        best = np.where(is_better[:, None], points, best)
        moves = np.where(is_better[:, None], steps, moves / 4)
        is_done = is_better & (np.abs(promised) < _TOLERANCE)
        maxima[running] = np.fmax(maxima[running], values + is_done * promised)
        if is_done.all():
            break
        if is_done.any():
            running, designs = running[~is_done], designs[~is_done]
            best, moves = best[~is_done], moves[~is_done]
    return maxima


def _steps(information: Floats, gradients: Floats) -> tuple[Floats, Floats]:
    """Newton's steps, shortened if need be, and the nats that the full ones promise."""
    steps = _solve(information, _RIDGE, gradients[..., None])[..., 0]
    promised = (gradients * steps).sum(axis=1) / 2
    # Levenberg's damping shortens a step along flat directions, and spares the others.
    damping = np.abs(gradients).max(axis=1, keepdims=True) / (_LONGEST_STEP * 4**4)
    while (far := np.abs(steps).max(axis=1) > _LONGEST_STEP).any():
        steps[far] = _solve(information[far], _RIDGE + damping[far], gradients[far, :, None])[
            ..., 0
        ]
        damping *= 4
    return steps, promised
