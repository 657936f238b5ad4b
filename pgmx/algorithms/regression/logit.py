"""The multinomial logit. A design is (regressors, rows), in single or double precision."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from pgmx._memory import blocks
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.newton import (
    SEARCH_RIDGE,
    SEARCH_TOLERANCE,
    Derivatives,
    Implicit,
    Optimum,
    maximize,
)

Design = NDArray[np.floating[Any]]
# The information of more coefficients costs more to form than conjugate gradients do without it.
_MOST_DENSE = 80


def fit_logit(
    design: Design,
    indicators: NDArray[Any],
    weights: Design,
    ridge: Floats | float,
    start: Design,
    tolerance: float,
    has_reference: bool = True,
) -> Optimum:
    """Coefficients are (outputs, regressors), and `ridge` has a precision for each regressor.

    `indicators` (outputs, rows) mark each output's outcome. A reference outcome has none, and a
    logit of zero.
    """
    weights = weights.astype(design.dtype, copy=False)
    sums = (indicators * weights) @ design.T.astype(float, copy=False)

    def derivatives(point: Floats) -> Derivatives:
        coefficients = point.reshape(start.shape)
        chances, logs = softmax(coefficients.astype(design.dtype) @ design, has_reference)
        value = np.vdot(coefficients, sums) - (logs * weights).sum(dtype=float)
        gradient = sums - (chances * weights) @ design.T
        return float(value), gradient.ravel(), _information(design, chances, weights)

    ridges = np.broadcast_to(ridge, start.shape).ravel()
    optimum = maximize(derivatives, start.ravel(), ridges, tolerance)
    return optimum._replace(point=optimum.point.reshape(start.shape))


def softmax(logits: Design, has_reference: bool) -> tuple[Design, Design]:
    """The chance of each output's outcome, and the logarithm of each row's normalizer."""
    largest = logits.max(axis=0, initial=0 if has_reference else -np.inf)
    chances = np.exp(np.maximum(logits - largest, -30))  # smaller floats are slow
    normalizers = chances.sum(axis=0)
    if has_reference:
        normalizers += np.exp(np.maximum(-largest, -30))
    chances /= normalizers
    return chances, np.log(normalizers) + largest


def _information(design: Design, chances: Design, weights: Design) -> Floats | Implicit:
    n_outputs, width, weighted = len(chances), len(design), chances * weights
    own = np.array([gram(design, precisions) for precisions in weighted * (1 - chances)], float)
    if n_outputs == 1:
        return own[0]
    if n_outputs * width > _MOST_DENSE:

        def times(direction: Floats) -> Floats:
            changes = direction.reshape(n_outputs, width).astype(design.dtype) @ design
            changes -= np.einsum("or,or->r", chances, changes)
            return ((changes * weighted) @ design.T).ravel()

        return Implicit(own, times)
    information, roots = np.zeros((n_outputs * width,) * 2), chances * np.sqrt(weights)
    for rows in blocks(len(weights), len(information)):
        products = (roots[:, None, rows] * design[:, rows]).reshape(len(information), -1)
        information -= products @ products.T
    outputs = np.arange(n_outputs)
    information.reshape(n_outputs, width, n_outputs, width)[outputs, :, outputs] = own
    return information


def diagonal_blocks(optimum: Optimum) -> Floats:
    """(outputs, regressors, regressors): the information on each output alone."""
    if isinstance(optimum.information, Implicit):
        return optimum.information.blocks
    return np.einsum("aiaj->aij", optimum.information.reshape(optimum.point.shape * 2))


def gram(design: Design, weights: Design) -> Design:
    scaled = design * np.sqrt(weights)
    return scaled @ scaled.T


def log_likelihood(masses: NDArray[Any]) -> float:
    """Of outcomes with these total weights, under their own shares."""
    return float(xlogy(masses, masses / masses.sum()).sum())


class LogitGain:
    """What the logit of these outcomes gains from a design whose first row is ones."""

    def __init__(self, outcomes: NDArray[Any], weights: Floats):
        seen, outcomes = np.unique(outcomes, return_inverse=True)
        self._indicators = outcomes == np.arange(len(seen))[:, None]
        self._weights, self._masses = weights.astype(np.float32), np.bincount(outcomes, weights)
        self._alone = log_likelihood(self._masses)

    def __call__(self, design: Design) -> float:
        if len(design) == 1 or len(self._masses) == 1:
            return 0
        problem = design, self._indicators[1:], self._weights, SEARCH_RIDGE
        optimum = fit_logit(*problem, self._discriminant(design[1:]), SEARCH_TOLERANCE)
        return max(optimum.value - self._alone, 0)

    def _discriminant(self, regressors: Design) -> Floats:
        """Linear discriminant analysis, with the total covariance for that within outcomes.

        The latter vanishes where a parent nearly decides the child, and would start far out.
        """
        weighted = regressors * self._weights
        means = self._indicators @ weighted.T / self._masses[:, None]
        covariance = weighted @ regressors.T / self._masses.sum()
        slopes = np.linalg.solve(covariance + 0.02 * np.eye(len(covariance)), means.T).T
        intercepts = np.log(self._masses) - (slopes * means).sum(axis=1) / 2
        coefficients = np.column_stack([intercepts, slopes])
        return coefficients[1:] - coefficients[0]
