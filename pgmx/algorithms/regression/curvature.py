"""Whether a number is a straight line in its parents, as a linear Gaussian network takes it."""

from collections.abc import Sequence

import numpy as np
from scipy.special import fdtrc
from scipy.stats import rankdata

from pgmx.algorithms.protocols import Floats
from pgmx.data.dataset import Dataset

# Of the squared error that the line leaves. A slighter curve loses less to a line than to bins.
_MOST_CURVED_SHARE = 0.2
# They show any curve that strong.
_MOST_ROWS = 2_000
# The cosines of a parent's ranks follow a dozen periods, if there are so many rows for each term.
_MOST_WAVES, _ROWS_A_TERM = 30, 8
# For a whole network, since any one of its columns decides for all.
_LEVEL = 0.001


def is_curved(table: Dataset, child: int, parents: Sequence[int]) -> bool:
    """Whether curves and interactions predict far better than lines, on rows left out in turn."""
    rows = np.flatnonzero(table.counted(child, parents))
    rows = rows[:: 1 + len(rows) // _MOST_ROWS]
    if not parents or len(rows) <= len(parents) + 3:
        return False
    values = np.array([table.column(v)[rows] for v in (child, *parents)], float)
    values -= values.mean(axis=1, keepdims=True)
    values /= np.maximum(values.std(axis=1, keepdims=True), 1e-300)
    weights, lines = table.row_weights[rows], np.vstack([np.ones(len(rows)), values[1:]])
    firsts, seconds = np.triu_indices(len(parents))
    angles = np.pi * rankdata(values[1:], axis=1) / len(rows)
    waves = np.cos(np.arange(1, _MOST_WAVES + 1)[:, None, None] * angles).reshape(-1, len(rows))
    curves = np.vstack([values[1 + firsts] * values[1 + seconds], waves])
    curves = curves[: max(len(rows) // _ROWS_A_TERM, 1)]
    straight, straight_left_out = _errors(values[0], lines, weights)
    curved, curved_left_out = _errors(values[0], np.vstack([lines, curves]), weights)
    freedom = max(weights.sum() - len(lines) - len(curves), 1)
    p_value = fdtrc(len(curves), freedom, max(straight / curved - 1, 0) * freedom / len(curves))
    is_strong = curved_left_out < (1 - _MOST_CURVED_SHARE) * straight_left_out
    return bool(is_strong and p_value * table.n_variables < _LEVEL)


def _errors(target: Floats, design: Floats, weights: Floats) -> tuple[float, float]:
    """The mean squared error of least squares, on its own rows and on each when it is left out."""
    weighted = design * weights
    solved = np.linalg.solve(weighted @ design.T + 1e-6 * np.eye(len(design)), weighted)
    leverages = (design * solved).sum(axis=0) / np.maximum(weights, 1)
    squares = (target - (solved @ target) @ design) ** 2 + 1e-9
    left_out = squares / np.maximum(1 - leverages, 1e-3) ** 2
    # Far out in a parent's tail, one left-out row would outweigh all the others.
    left_out = np.minimum(left_out, squares + np.quantile(left_out, 0.99))
    return float(weights @ squares / weights.sum()), float(weights @ left_out / weights.sum())
