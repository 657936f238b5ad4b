"""What the features leave unexplained of each label, with numbers read in full.

Each label has a regression of its own. Kernel ridge regression, shared by all labels, then takes
from each row's residual what the rows near it predict: the weak effects of many features together.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import chdtrc

from pgmx.algorithms.ensemble.kernel_ridge import Kernel
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.residuals.regression import Fit
from pgmx.algorithms.residuals.regressors import Regressors, strata

_MOST_STATES = 20  # of a label; rarer ones count as one
_KERNEL_PENALTY = 0.2
# Rows are smoothed in blocks. Rows times the block's size is at most this, within these sizes.
_KERNEL_CELLS, _BLOCK_SIZES = 8_000_000, (400, 2_500)
_BOUNDARY_LEVEL = 1e-3


class Residuals(NamedTuple):
    """All are (rows, targets). Sums over rows of products of these give the variance of a test."""

    values: Floats
    squares: Floats
    variances: Floats
    """What the fit expects of the squares."""
    probabilities: Floats


def one_hot(codes: Integers) -> Floats:
    """(rows, targets): one target for a binary label, and one for each state of any other."""
    counts = np.bincount(codes)
    commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    states = np.sort(commonest[:_MOST_STATES])
    return (codes[:, None] == (states[-1:] if len(states) == 2 else states)) * 1.0


def boundary_suffices(regressors: Regressors, targets: Floats, boundary: Sequence[int]) -> bool:
    """Whether the other features, taken together, say nothing more about a label.

    The search for a boundary tries one feature at a time, and loses its power as strata multiply.
    This is the score test of a variance component for all of them (Goeman et al. 2006).
    """
    matrix = regressors.columns[0]
    if not matrix.shape[1]:
        return True
    stratum = strata(regressors.codes[list(boundary)])
    means = np.column_stack([np.bincount(stratum, target) for target in targets.T])
    residuals = targets - (means / np.bincount(stratum)[:, None])[stratum]
    distances, freedom = regressors.spread
    statistics, expected = ((matrix.T @ residuals) ** 2).sum(axis=0), distances @ residuals**2
    p_values = chdtrc(freedom, freedom * statistics / np.maximum(expected, 1e-9))
    return bool(p_values.min() * len(p_values) > _BOUNDARY_LEVEL)


def residuals_of(
    regressors: Regressors, targets: Floats, fits: Sequence[Fit], smooth: bool = True
) -> Residuals:
    """A residual is zero in the rows that lack one of its fit's features."""
    known = np.column_stack([~regressors.missing(fit.features) for fit in fits])
    fitted = np.column_stack([fit.probabilities for fit in fits])
    shrinkage = np.sqrt(1 - np.column_stack([fit.leverages for fit in fits]))
    values, variances = (targets - fitted) * known, fitted * (1 - fitted) * shrinkage * known
    inflation = np.ones((len(targets), 1))
    if smooth and regressors.components.size:
        size = np.clip(_KERNEL_CELLS // len(targets), *_BLOCK_SIZES)
        for rows in _blocks(regressors.components, np.arange(len(targets)), size):
            smoother, inflation[rows] = _leave_one_out(regressors.columns[0][rows])
            values[rows] = smoother @ values[rows].astype(np.float32)
            variances[rows] = smoother**2 @ variances[rows].astype(np.float32)
    values *= known
    # Fitting ties the rows' residuals together, which adds to the variance of a sum over rows.
    squares, variances = inflation * values**2 / shrinkage, inflation * variances * known
    # A fit that is too sure of itself must not make a test too sure.
    variances *= np.maximum(1, squares.sum(axis=0) / (variances.sum(axis=0) + 1e-12))
    return Residuals(values, squares, variances, fitted)


def _blocks(components: Floats, rows: Integers, size: int) -> Iterator[Integers]:
    """The leaves of a k-d tree, so that a row keeps most of its neighbours."""
    if len(rows) <= size:
        yield rows
        return
    leading = components[rows, :10]
    order = leading[:, leading.var(axis=0).argmax()].argsort(kind="stable")
    for half in np.array_split(rows[order], 2):
        yield from _blocks(components, half, size)


def _leave_one_out(X: Floats) -> tuple[np.ndarray, float]:
    """The matrix M that turns values into leave-one-out residuals, and what M does to a variance.

    For independent noise a and b, the variance of (Ma)·(Mb) is the sum of the squares of M'M. A sum
    over rows sees only its diagonal. The square root of their ratio goes to each of a and b.
    """
    system = Kernel.on(X, np.ones(X.shape[1])).similarities(X)
    system[np.diag_indices_from(system)] += _KERNEL_PENALTY
    root = linalg.cholesky(system.astype(np.float32).T, overwrite_a=True, check_finite=False)
    upper = linalg.lapack.spotri(root, overwrite_c=True)[0]
    smoother = upper + np.triu(upper, 1).T
    smoother /= upper.diagonal()[:, None]
    gram = smoother.T @ smoother
    return smoother, float(np.linalg.norm(gram) / np.linalg.norm(gram.diagonal()))
