"""Newton's method, for any concave log-likelihood with a ridge penalty."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from pgmx.algorithms.protocols import Floats

# Over the rows. Only a child that its parents nearly decide needs over a few.
_MOST_PASSES = 25
# Of one coefficient. Where an outcome is nearly decided, a full step is far too long.
_LONGEST_STEP = 5

Information = Floats | Callable[[Floats], Floats]
"""Fisher's. Where that is too large to form, a function from the gradient to Newton's step."""
Derivatives = tuple[float, Floats, Information]
"""The log-likelihood, its gradient and the information."""


class Optimum(NamedTuple):
    point: Floats
    value: float
    """The log-likelihood less the penalty."""
    information: Any
    """One short step before `point`, and without the penalty."""


def maximize(
    derivatives: Callable[[Floats], Derivatives],
    start: Floats,
    ridge: Floats | float,
    tolerance: float,
) -> Optimum:
    """It ends when the next step promises fewer nats than `tolerance`, which are counted in."""
    best, move = Optimum(start, -math.inf, np.empty(0)), np.zeros_like(start)
    for _ in range(_MOST_PASSES):
        value, gradient, information = derivatives(point := best.point + move)
        value -= float((ridge * point) @ point) / 2
        if not value > best.value:
            move = move / 4
            continue
        best, gradient = Optimum(point, value, information), gradient - ridge * point
        move, promised = _step(information, ridge, gradient)
        if promised < tolerance:
            return Optimum(point + move, value + promised, information)
    return best


def _step(
    information: Information, ridge: Floats | float, gradient: Floats
) -> tuple[Floats, float]:
    """Newton's step, shortened if need be, and the nats that the full one promises."""
    if callable(information):
        move = information(gradient)
        return move / max(np.abs(move).max() / _LONGEST_STEP, 1), float(gradient @ move) / 2
    move = _solve(information, ridge, gradient)
    promised = float(gradient @ move) / 2
    # Levenberg's damping shortens the step along flat directions, and spares the others.
    damping = np.abs(gradient).max() / (_LONGEST_STEP * 4**5)
    while np.abs(move).max() > _LONGEST_STEP:
        move, damping = _solve(information, ridge + damping, gradient), damping * 4
    return move, promised


def _solve(information: Floats, ridge: Floats | float, gradient: Floats) -> Floats:
    matrix = information.copy()
    # Sums may be in single precision, so the diagonal is raised past their rounding.
    matrix.flat[:: len(matrix) + 1] = information.diagonal() * (1 + 1e-5) + ridge
    _, step, failed = dposv(matrix, gradient, overwrite_a=True)
    return np.zeros(len(matrix)) if failed else step
