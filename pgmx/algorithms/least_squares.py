"""What is left of (columns, rows) once their mean, their groups' means or a line is taken off."""

from collections.abc import Iterable

import numpy as np

from pgmx.algorithms.protocols import Floats, Integers


def standardized(columns: Floats, weights: Floats) -> Floats:
    """With a gap at its column's mean."""
    known = np.maximum(~np.isnan(columns) @ weights, 1e-300)
    centred = np.nan_to_num(columns - (np.nan_to_num(columns) @ weights / known)[:, None])
    spreads = np.sqrt(centred**2 @ weights / known)
    varies = spreads > 1e-12 * np.nan_to_num(np.abs(columns)).max(axis=1, initial=0)
    return centred * (varies / np.where(varies, spreads, 1))[:, None]


def less_means(columns: Floats, labels: Integers) -> Floats:
    """Of the rows with the same label. A gap stays one."""
    labels, known = np.unique(labels, return_inverse=True)[1], ~np.isnan(columns)
    sums = np.array([np.bincount(labels, column) for column in np.nan_to_num(columns)])
    sizes = np.array([np.bincount(labels, column) for column in known])
    left = columns - (sums / np.maximum(sizes, 1))[:, labels]
    return np.where(np.abs(left) <= 1e-12 * np.abs(columns), 0, left)  # rounding is no change


def less_lines(columns: Floats, given: Iterable[Floats], weights: Floats | None = None) -> Floats:
    """The residuals of their regressions on a constant and the `given` columns."""
    design = np.vstack([np.ones(columns.shape[-1]), *given])
    roots = 1 if weights is None else np.sqrt(weights)
    slopes = np.linalg.lstsq((design * roots).T, (columns * roots).T)[0]
    return np.asarray(columns - slopes.T @ design)
