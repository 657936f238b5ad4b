"""Newton's method, for concave log-likelihoods with a ridge penalty.

A search needs thousands of small fits, so a stack of them takes its steps side by side, which
shares NumPy's overhead among them. The first axis of every array is that of the fits.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmx.algorithms.protocols import Floats, Mask

# Over the rows. Only a child that its parents nearly decide needs over a few.
_MOST_PASSES = 25
# Of one coefficient. Where an outcome is nearly decided, a full step is far too long.
_LONGEST_STEP = 5

Information = NDArray[Any] | Callable[[Floats, Floats], Floats]
"""Fisher's. Where that is too large to form, a function from ridge and gradient to the step."""
Derivatives = tuple[Any, Floats, Information]
"""The log-likelihood, its gradient and the information."""


class Optimum(NamedTuple):
    point: Floats
    value: Any
    """The log-likelihood less the penalty."""
    information: Floats
    """One short step before `point`, and without the penalty. Empty if it was never formed."""


def maximize(
    derivatives: Callable[[Floats], Derivatives],
    start: Floats,
    ridge: Floats | float,
    tolerance: float,
) -> Optimum:
    """One fit alone, whose arrays lack the first axis."""

    def stacked(_: Floats, points: Floats) -> Derivatives:
        value, gradient, information = map(np.asarray, derivatives(points[0]))
        return value[None], gradient[None], information[None]

    found = maximize_each(stacked, np.empty(1), start[None], ridge, tolerance)
    return Optimum._make(array[0] for array in found)


def maximize_each(
    derivatives: Callable[[Any, Floats], Derivatives],
    designs: np.ndarray,
    starts: Floats,
    ridge: Floats | float,
    tolerance: float,
) -> Optimum:
    """A fit ends when its next step promises fewer nats than `tolerance`, which are counted in."""
    best, moves, maxima = starts.copy(), np.zeros_like(starts), np.full(len(starts), -np.inf)
    running, kept = np.arange(len(starts)), np.empty((len(starts), 0))
    for _ in range(_MOST_PASSES):
        points = best[running] + moves
        values, gradients, information = derivatives(designs, points)
        values = values - (ridge * points**2).sum(axis=1) / 2
        is_better = values > maxima[running]
        steps, promised = _steps(information, ridge, gradients - ridge * points)
        moves = np.where(is_better[:, None], steps, moves / 4)
        is_done, better = is_better & (np.abs(promised) < tolerance), running[is_better]
        best[better] = (points + steps * is_done[:, None])[is_better]
        maxima[better] = (values + promised * is_done)[is_better]
        if not callable(information):
            kept = kept if kept.size else information.astype(float)
            kept[better] = information[is_better]
        if is_done.all():
            break
        if is_done.any():
            running, designs, moves = running[~is_done], designs[~is_done], moves[~is_done]
    return Optimum(best, maxima, kept)


def loss_without(optimum: Optimum, is_dropped: Mask, ridge: float) -> Floats:
    """The nats lost with these coefficients at zero and the rest fitted again: Wald's, halved."""
    information = optimum.information + ridge * np.eye(is_dropped.shape[-1])
    dropped, is_kept = optimum.point * is_dropped, ~is_dropped
    pulls = (information @ dropped[..., None])[..., 0]
    of_kept = information * (is_kept[..., None] & is_kept[..., None, :])
    made_up = solve(of_kept, is_dropped.astype(float), pulls * is_kept)
    return np.asarray((pulls * (dropped - made_up)).sum(axis=-1).clip(min=0) / 2)


def solve(information: np.ndarray, ridge: Floats | float, right: Floats) -> Floats:
    """Sums may be in single precision, so the diagonal is raised past their rounding."""
    matrices = information.astype(float)
    diagonals = np.einsum("...ii->...i", matrices)
    diagonals += 1e-5 * np.abs(diagonals) + ridge
    return np.asarray(np.linalg.solve(matrices, right[..., None])[..., 0], float)


def _steps(
    information: Information, ridge: Floats | float, gradients: Floats
) -> tuple[Floats, Floats]:
    """Newton's steps, shortened if need be, and the nats that the full ones promise."""
    if callable(information):
        steps = information(np.broadcast_to(ridge, gradients.shape), gradients)
        return steps / max(np.abs(steps).max() / _LONGEST_STEP, 1), (gradients * steps).sum(1) / 2
    steps = solve(information, ridge, gradients)
    promised, damping = (gradients * steps).sum(axis=1) / 2, 4.0**-4 / _LONGEST_STEP
    # Levenberg's damping shortens a step along flat directions, and spares the others.
    while (far := np.abs(steps).max(axis=1) > _LONGEST_STEP).any():
        more = damping * np.abs(gradients[far]).max(axis=1, keepdims=True)
        steps[far], damping = solve(information[far], ridge + more, gradients[far]), damping * 4
    return steps, promised
