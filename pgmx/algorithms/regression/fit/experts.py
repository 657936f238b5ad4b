"""EM for a mixture of normal regressions with a logit for their weights: a mixture of experts.

All parts are updated at once. Each is a change to one fitted regression, the *base*. A location or
a logit has a multiple of the base's location, an intercept and some terms. A log-spread has a
multiple of the base's and an intercept. Rows are worked on in single precision, which is twice as
quick.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.columns.marginals import CROWD
from pgmx.algorithms.local_models.regressions import LOG_ROOT_2PI
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.fit.location_scale import GAUSSIAN_MARGIN, LocationScale
from pgmx.algorithms.regression.likelihoods import Design
from pgmx.algorithms.regression.logit import softmax

FEWEST_ROWS = 2 * CROWD
"""Of a part. With fewer, its location and spread would give their values away."""
# Of EM, after a split. More find better parts, more slowly.
_MOST_STEPS = 20
# Nats a row that a step must gain for EM to go on.
_TOLERANCE = 5e-4
# Prior variances: of the base's multiple, of the intercept, and at first of each term.
_LOCATION_PRIOR, _GATE_PRIOR, _SPREAD_PRIOR = (1, 4, 0.1), (4, 25, 1), np.array([0.25, 4])
# Of a logit, in one step. Where the parts are nearly apart, Newton's is far too long.
_LONGEST_STEP = 10


class Parts(NamedTuple):
    """Coefficients are [part, function]."""

    locations: Floats
    spreads: Floats
    gates: Floats
    shares: Design  # [part, row]: the chance that a row is in each, given its value
    variances: Floats  # [2, function]: the priors of the locations and of the gates
    covariances: tuple[Floats, ...] = ()
    price: float = 0.0
    evidence: float = -math.inf


class Experts:
    """`design` [function, row] starts with the intercept, and `sizes` are those of its terms."""

    def __init__(self, base: LocationScale, design: Floats, sizes: Sequence[int]):
        self._weights = base.weights.astype(np.float32)
        self._terms = np.repeat(np.arange(1 + len(sizes)), [1, *sizes])
        self._base, self.centre = base, base.mean(base.log_spread)
        self._design = np.vstack([base.location, design], dtype=np.float32)
        self._spread_design = np.array([base.log_spread - self.centre, design[0]], np.float32)
        self._priors = np.array([_LOCATION_PRIOR, _GATE_PRIOR])[:, self._terms.clip(max=2)]
        support, log_slopes = base.support, base.scale.with_log_slope(base.values)[1]
        # A rounded value lies anywhere in its step, so no part can close in on one value.
        least = base.least_square + (support.step * np.exp(log_slopes)) ** 2 / 12
        unit = math.log(support.step) - support.log_unit if support.is_discrete else 0
        self._least = least.astype(np.float32)
        self._log_jacobian = np.asarray(log_slopes + unit - LOG_ROOT_2PI, np.float32)
        self._residuals = (base.scaled - base.location).astype(np.float32)

    def first(self) -> Parts:
        zeros, shares = np.zeros((1, len(self._design))), np.ones_like(self._weights[None])
        return self.step(Parts(zeros, np.zeros((1, 2)), zeros, shares, self._priors))

    def split(self, parts: Parts) -> Parts:
        """With one part more: by the sharpest cut in a part's residuals or values, or by halves."""
        errors = self._errors(parts.locations)
        errors *= np.exp(-self.log_spreads(parts.spreads))
        weights = parts.shares * self._weights
        sizes = weights.sum(axis=1)
        sides = [(largest := int(sizes.argmax()), errors[largest] > 0)]
        scaled = np.broadcast_to(self._base.scaled, errors.shape)
        for values in [errors, scaled] if len(self._design) > 2 else [errors]:  # with parents
            gains, cuts = zip(*map(_sharpest_cut, values, weights), strict=True)
            sides.append((part := int(np.argmax(gains)), values[part] > cuts[part]))
        trials, variances = [], np.maximum(parts.variances, self._priors)
        for part, side in sides:
            locations, spreads, gates, shares = (np.vstack([own, own[part]]) for own in parts[:4])
            shares[-1] *= np.clip(side, 1e-4, 1 - 1e-4)
            shares[part] -= shares[-1]
            gates[[part, -1], 1] += np.log(shares[[part, -1]] @ self._weights / sizes[part])
            start = Parts(locations, spreads, gates, shares, variances)
            trials.append(self._improved(start, 1))
        return self._improved(max(trials, key=lambda own: own.evidence), _MOST_STEPS)

    def _improved(self, parts: Parts, n_steps: int) -> Parts:
        """By steps of EM."""
        for _ in range(n_steps):
            new = self.step(parts)
            if (new.shares @ self._weights).min() < FEWEST_ROWS:
                break
            gain, parts = new.evidence - parts.evidence, new
            if abs(gain) < _TOLERANCE * self._base.n_rows:
                break
        return parts

    def step(self, parts: Parts) -> Parts:
        """Least squares for the locations, a step of Newton's for the rest, and the E-step."""
        design, weights, n_parts = self._design, parts.shares * self._weights, len(parts.gates)
        precisions = weights * np.exp(-2 * self.log_spreads(parts.spreads))
        locations = _ridge(design, precisions, precisions * self._residuals, parts.variances[0])
        squares = precisions * (self._errors(locations.means) ** 2 + self._least)
        spreads = self._spreads(parts.spreads, weights, squares, locations.settled.sum(axis=1))

        # A step on each logit alone overshoots, by at most the factor of two that this takes back.
        logits = _times(parts.gates, design)
        chances = softmax(logits)[0]
        precisions = 2 * self._weights * (chances * (1 - chances) + 1e-9)
        targets = precisions * logits + weights - chances * self._weights
        gates = _ridge(design, precisions, targets, parts.variances[1])
        move = gates.means - parts.gates
        move /= max(np.abs(_times(move, design)).max() / _LONGEST_STEP, 1)

        # Each term's prior is fitted as in MacKay (1992), so that one that is not needed is free.
        variances = self._priors.copy()
        for own, (means, _, settled, _) in zip(variances, (locations, gates), strict=True):
            total, count = (np.bincount(self._terms, e.sum(axis=0)) for e in (means**2, settled))
            own[2:] = (total / (count + 1e-9)).clip(1e-8, 1e3)[self._terms[2:]]
        price = locations.price + spreads.price
        price += (n_parts - 1) * (gates.price / n_parts + GAUSSIAN_MARGIN)
        covariances = locations.covariances, spreads.covariances, gates.covariances
        coefficients = locations.means, spreads.means, parts.gates + move
        return self.expected(Parts(*coefficients, parts.shares, variances, covariances, price))

    def expected(self, parts: Parts) -> Parts:
        log_spreads = self.log_spreads(parts.spreads)
        squares = self._errors(parts.locations) ** 2 + self._least
        logs = self._log_jacobian - log_spreads - squares * np.exp(-2 * log_spreads) / 2
        shares, likelihood = self.likelihood(parts, logs)
        return parts._replace(shares=shares, evidence=likelihood - parts.price)

    def likelihood(self, parts: Parts, log_densities: Design) -> tuple[Design, float]:
        """The rows' shares, and their log-likelihood, from their density in each part."""
        logits = _times(parts.gates, self._design)
        shares, totals = softmax(logits + log_densities)
        return shares, float((self._weights * (totals - softmax(logits)[1])).sum(dtype=float))

    def locations(self, parts: Parts) -> Floats:
        return self._base.location + parts.locations @ self._design

    def log_spreads(self, spreads: Floats) -> Design:
        return _times(spreads + np.array([1, self.centre]), self._spread_design)

    def _errors(self, locations: Floats) -> Design:
        return self._residuals - _times(locations, self._design)

    def _spreads(self, old: Floats, weights: Design, squares: Design, used: Floats) -> "_Ridge":
        """The intercept exactly, and a step of Fisher scoring from there.

        A part's new rows lie further from its location than its own, by the coefficients `used`.
        """
        sizes = weights.sum(axis=1, keepdims=True) + 1e-9
        freedom = np.maximum(sizes - 2 * used[:, None].astype(np.float32), sizes / 4)
        ratios = (squares.sum(axis=1, keepdims=True) + 1e-9) / freedom
        scores = np.minimum(squares / ratios, 25 * weights)
        scores -= weights * scores.sum(axis=1, keepdims=True) / sizes
        targets = 2 * weights * (_times(old, self._spread_design) + np.log(ratios) / 2) + scores
        return _ridge(self._spread_design, 2 * weights, targets, _SPREAD_PRIOR)


def _times(coefficients: Floats, design: Design) -> Design:
    return coefficients.astype(design.dtype) @ design


def _sharpest_cut(values: Floats, weights: Floats) -> tuple[float, float]:
    """The nats gained by a normal on each side of a cut, and the cut that gains most."""
    order = values.argsort()
    centred = values[order].astype(float) - weights @ values / weights.sum()
    below = (weights[order] * np.array([centred**0, centred, centred**2])).cumsum(axis=1)
    sizes, sums, squares = np.stack([below, below[:, -1:] - below], axis=1)
    sizes, whole = sizes + 1e-9, squares[0, -1] / sizes[0, -1] + 1e-300
    # Each side gets one typical row more, so that equal values gain no infinity.
    variances = ((squares - sums**2 / sizes).clip(min=0) / whole + 1) / sizes
    gains = (sizes * (np.log(sizes / sizes[0, -1]) - np.log(variances) / 2)).sum(axis=0)
    gains[sizes.min(axis=0) < FEWEST_ROWS] = -np.inf
    return float(gains.max()), float(values[order[gains.argmax()]])


class _Ridge(NamedTuple):
    means: Floats  # [part, function]
    covariances: Floats
    settled: Floats  # how far the rows, and not the prior, decide each
    price: float  # by Laplace's method


def _ridge(design: Design, precisions: Design, targets: Design, variances: Floats) -> _Ridge:
    """For each part. `targets` are the responses times `precisions` [part, row]."""
    information = ((precisions[:, None] * design) @ design.T).astype(float)
    prior = np.maximum(1 / variances, 1e-5 * information.diagonal(axis1=1, axis2=2))
    information += np.eye(len(design)) * prior[:, None]
    covariances = np.linalg.inv(information).astype(float, copy=False)
    means = (covariances @ (targets @ design.T)[..., None])[..., 0]
    volumes = np.linalg.slogdet(information)[1] + np.log(variances).sum()
    settled = 1 - covariances.diagonal(axis1=1, axis2=2) / variances
    price = float(volumes.sum() + (means**2 / variances).sum()) / 2
    return _Ridge(means, covariances, settled, price)
