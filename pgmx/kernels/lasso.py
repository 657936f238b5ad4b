"""One step along the path of a sparse logistic regression, by coordinate descent.

scikit-learn's solvers for this penalty either cannot start from the previous step, or share one
random generator between threads.
"""

import numpy as np
from numpy.typing import NDArray

from pgmx.kernels.compiling import inlined, kernel

_NEWTON_STEPS, _SWEEPS = 4, 3
_MAX_STEP = 1.0  # the quadratic model of the loss holds no further
_SMALL_GAIN = 1e-2  # in nats


@inlined
def _dot(
    values: NDArray[np.float64], rows: NDArray[np.uint32], other: NDArray[np.float64]
) -> float:
    """Of a sparse column. BLAS takes a full one several times as fast."""
    if len(rows) == len(other):
        return np.dot(values, other)
    total = 0.0
    for k in range(len(rows)):
        total += values[k] * other[rows[k]]
    return total


@kernel
def descend(
    starts: NDArray[np.int64],
    rows: NDArray[np.uint32],
    values: NDArray[np.float64],
    y: NDArray[np.float64],
    used: NDArray[np.float64],
    l1: float,
    l2: float,
    weights: NDArray[np.float64],
    logits: NDArray[np.float64],
) -> None:
    """Lower the penalised loss with row weights `used`, updating `weights` and every row's logit.

    The first three arguments are a CSC matrix whose first column, the intercept, has no penalty.
    """
    residuals, curvature, squares = np.empty(len(y)), np.empty(len(y)), np.empty(len(y))
    active = np.empty(len(weights), np.int64)
    hessians, before = np.empty(len(weights)), np.empty(len(weights))
    n_active = 0
    for newton_step in range(_NEWTON_STEPS):
        for i in range(len(y)):
            p = 1 / (1 + np.exp(-logits[i]))
            residuals[i], curvature[i] = used[i] * (y[i] - p), used[i] * (p * (1 - p) + 1e-4)
        # Only features whose gradient exceeds the penalty at the start take part.
        for j in range(len(weights) if newton_step == 0 else 0):
            span = slice(starts[j], starts[j + 1])
            gradient = _dot(values[span], rows[span], residuals)
            if j == 0 or weights[j] != 0 or abs(gradient) > l1:
                active[n_active] = j
                n_active += 1

        gain = 0.0
        for sweep in range(_SWEEPS):
            for j in active[:n_active]:
                span = slice(starts[j], starts[j + 1])
                column, places = values[span], rows[span]
                gradient = _dot(column, places, residuals)
                if sweep == 0:
                    before[j], hessians[j] = weights[j], -1.0
                if j and weights[j] == 0 and abs(gradient) <= l1:
                    continue
                if hessians[j] < 0:
                    for k in range(len(column)):
                        squares[k] = column[k] * column[k]
                    hessians[j] = 1e-9 + _dot(squares[: len(column)], places, curvature)
                unpenalised = gradient + hessians[j] * weights[j]
                new = (
                    (unpenalised - min(max(unpenalised, -l1), l1)) / (hessians[j] + l2)
                    if j
                    else unpenalised / hessians[j]
                )
                new = min(max(new, before[j] - _MAX_STEP), before[j] + _MAX_STEP)
                move, weights[j] = new - weights[j], new
                gain += hessians[j] * move * move
                if len(column) == len(y):  # a loop without indices is vectorised
                    for k in range(len(column)):
                        residuals[k] -= move * column[k] * curvature[k]
                        logits[k] += move * column[k]
                    continue
                for k in range(len(column)):
                    residuals[places[k]] -= move * column[k] * curvature[places[k]]
                    logits[places[k]] += move * column[k]
        if gain < _SMALL_GAIN:
            break
