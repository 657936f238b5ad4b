"""The multinomial logit. A design is (regressors, rows), in single or double precision."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import xlogy

from pgmx._memory import blocks
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.newton import Derivatives, Optimum, maximize

Design = NDArray[np.floating[Any]]
# The information of more coefficients costs more to form than conjugate gradients do without it.
_MOST_DENSE = 80
# More exact steps would be fewer, and take longer in all.
_MOST_PRODUCTS, _STEPS_A_PRECONDITIONER = 10, 4


def fit_logit(
    design: Design,
    indicators: NDArray[Any],
    weights: Design,
    ridge: Floats | float,
    start: Design,
    tolerance: float,
    has_reference: bool = True,
    offsets: Floats | None = None,
) -> Optimum:
    """Coefficients are (outputs, regressors), and `ridge` has a precision for each regressor.

    `indicators` (outputs, rows) mark each output's outcome. A reference outcome has none, and a
    logit of zero. Without one, `start` must sum to zero over the outputs, as the optimum does.
    `offsets` are added to the logits.
    """
    weights = weights.astype(design.dtype, copy=False)
    sums = (indicators * weights) @ design.T.astype(float, copy=False)
    of_offsets = 0 if offsets is None else np.vdot(indicators * weights, offsets)
    solver = _ConjugateGradients(design, weights, np.broadcast_to(ridge, len(design)))

    def derivatives(point: Floats) -> Derivatives:
        coefficients = point.reshape(start.shape)
        logits = coefficients.astype(design.dtype) @ design
        chances, logs = softmax(logits if offsets is None else logits + offsets, has_reference)
        value = of_offsets + np.vdot(coefficients, sums) - (logs * weights).sum(dtype=float)
        gradient = sums - (chances * weights) @ design.T
        if has_reference or start.size <= _MOST_DENSE:
            return float(value), gradient.ravel(), _information(design, chances, weights)
        return float(value), gradient.ravel(), partial(solver.step, chances)

    ridges = np.broadcast_to(ridge, start.shape).ravel()
    optimum = maximize(derivatives, start.ravel().astype(float), ridges, tolerance)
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


def _own_information(design: Design, chances: Design, weights: Design) -> Floats:
    """(outputs, regressors, regressors): the information on each output alone."""
    return np.array([gram(design, each) for each in weights * chances * (1 - chances)], float)


def _information(design: Design, chances: Design, weights: Design) -> Floats:
    n_outputs, width, own = len(chances), len(design), _own_information(design, chances, weights)
    if n_outputs == 1:
        return own[0]
    information, roots = np.zeros((n_outputs * width,) * 2), chances * np.sqrt(weights)
    for rows in blocks(len(weights), len(information)):
        products = (roots[:, None, rows] * design[:, rows]).reshape(len(information), -1)
        information -= products @ products.T
    outputs = np.arange(n_outputs)
    information.reshape(n_outputs, width, n_outputs, width)[outputs, :, outputs] = own
    return information


class _ConjugateGradients:
    """Newton's steps without the information matrix, whose cost is the square of the outputs."""

    def __init__(self, design: Design, weights: Design, ridge: Floats):
        self._design, self._weights, self._ridge, self._n_steps = design, weights, ridge, 0

    def step(self, chances: Design, gradient: Floats) -> Floats:
        design, shape, weighted = self._design, (len(chances), -1), chances * self._weights
        if self._n_steps % _STEPS_A_PRECONDITIONER == 0:
            own = _own_information(design, chances, self._weights)
            self._inverses = np.linalg.inv(own + np.diag(self._ridge))
        self._n_steps += 1

        def times(direction: Floats) -> Floats:
            changes = direction.reshape(shape) @ design
            changes -= np.einsum("or,or->r", chances, changes)
            return (changes * weighted) @ design.T + self._ridge * direction.reshape(shape)

        def guess(residual: Floats) -> Floats:
            """A shift of all outputs changes no chance, and would stall the iteration."""
            residual = residual.reshape(shape) - residual.reshape(shape).mean(axis=0)
            steps = (self._inverses @ residual[..., None])[..., 0]
            return steps - steps.mean(axis=0)

        size = len(gradient), len(gradient)
        product, inverse = (LinearOperator(size, each, dtype=float) for each in (times, guess))
        return cg(product, gradient, rtol=0.05, maxiter=_MOST_PRODUCTS, M=inverse)[0]


def diagonal_blocks(optimum: Optimum) -> Floats:
    """(outputs, regressors, regressors): the information on each, in a logit with a reference."""
    return np.einsum("aiaj->aij", optimum.information.reshape(optimum.point.shape * 2))


def gram(design: Design, weights: Design) -> Design:
    scaled = design * np.sqrt(weights)
    return scaled @ scaled.T


def log_likelihood(masses: NDArray[Any]) -> float:
    """Of outcomes with these total weights, under their own shares."""
    return float(xlogy(masses, masses / masses.sum()).sum())
