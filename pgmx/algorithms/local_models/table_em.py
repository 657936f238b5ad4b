"""Counts and their smoothing."""

import math
from collections.abc import Sequence

import numpy as np

from pgmx.algorithms.protocols import Floats


def smoothed(counts: Floats, prior_rows: float) -> Floats:
    counts = counts + prior_rows / counts.size
    return counts / counts.sum(axis=0)


def count(family: Sequence[np.ndarray], shape: Sequence[int], weights: Floats) -> Floats:
    cells = np.ravel_multi_index(tuple(family), tuple(shape))
    return np.bincount(cells, weights, math.prod(shape)).reshape(shape).astype(float, copy=False)
