"""One step along the path of a sparse logistic regression, by coordinate descent.

scikit-learn's solvers for this penalty either cannot start from the previous step, or share one
random generator between threads.
"""

import numpy as np
from numpy.typing import NDArray

from pgmx.kernels.compiling import kernel

_NEWTON_STEPS, _SWEEPS = 4, 3
_LONGEST_MOVE = 1.0  # the quadratic model of the loss holds no further
_SMALL_GAIN = 1e-2  # in nats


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
    """Lower the penalised loss over the `used` rows, updating `weights` and every row's logit.

    The first three arguments are a CSC matrix whose first column, the intercept, has no penalty.
    """
    slope, curvature = np.empty(len(y)), np.empty(len(y))
    active = np.empty(len(weights), np.int64)
    bends, before = np.empty(len(weights)), np.empty(len(weights))
    n_active = 0
    for newton_step in range(_NEWTON_STEPS):
        for i in range(len(y)):
            p = 1 / (1 + np.exp(-logits[i]))
            slope[i], curvature[i] = used[i] * (y[i] - p), used[i] * (p * (1 - p) + 1e-4)
        # Only features that pull harder than the penalty at the start take part.
        for j in range(len(weights) if newton_step == 0 else 0):
            pull = 0.0
            for k in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                pull += values[k] * slope[rows[k]]
            if j == 0 or weights[j] != 0 or abs(pull) > l1:
                active[n_active] = j
                n_active += 1

        gain = 0.0
        for sweep in range(_SWEEPS):
            for j in active[:n_active]:
                first, last = np.uint64(starts[j]), np.uint64(starts[j + 1])
                pull = 0.0
                for k in range(first, last):
                    pull += values[k] * slope[rows[k]]
                if sweep == 0:
                    before[j], bends[j] = weights[j], -1.0
                if j and weights[j] == 0 and abs(pull) <= l1:
                    continue
                if bends[j] < 0:
                    bend = 1e-9
                    for k in range(first, last):
                        bend += values[k] * values[k] * curvature[rows[k]]
                    bends[j] = bend
                aim = pull + bends[j] * weights[j]
                new = (aim - min(max(aim, -l1), l1)) / (bends[j] + l2) if j else aim / bends[j]
                new = min(max(new, before[j] - _LONGEST_MOVE), before[j] + _LONGEST_MOVE)
                move, weights[j] = new - weights[j], new
                gain += bends[j] * move * move
                for k in range(first, last):
                    slope[rows[k]] -= move * values[k] * curvature[rows[k]]
                    logits[rows[k]] += move * values[k]
        if gain < _SMALL_GAIN:
            break
