"""What the features leave unexplained of each label, with numbers read in full.

Each label has a regression of its own. Kernel ridge regression, shared by all labels, then takes
from each row's residual what the rows near it predict: the weak effects of many features together.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from pgmx.algorithms.ensemble.kernel_ridge import Kernel
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.residuals.regression import Fit
from pgmx.algorithms.residuals.regressors import Regressors

_MOST_STATES = 20  # of a label; rarer ones count as one
_KERNEL_PENALTY = 0.2  # less follows the features more closely, and adds the neighbours' noise
# Rows are smoothed among their neighbours. More of those leave less bias, and take time as their
# square. Rows times neighbours is at most this, within these bounds.
_KERNEL_CELLS, _NEIGHBOURS = 8_000_000, (400, 2_500)


class Residuals(NamedTuple):
    """All are (rows, targets). Sums over rows of products of these give the variance of a test."""

    values: Floats
    squares: Floats
    variances: Floats
    """What the fit expects of the squares."""
    probabilities: Floats


def as_targets(codes: Integers) -> Floats:
    """(rows, targets): one target for a binary label, and one for each state of any other."""
    counts = np.bincount(codes)
    commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    states = np.sort(commonest[:_MOST_STATES])
    return (codes[:, None] == (states[-1:] if len(states) == 2 else states)) * 1.0


def residuals_of(
    regressors: Regressors, targets: Floats, fits: Sequence[Fit], smooth: bool = True
) -> tuple[Residuals, Floats | None]:
    """A residual is zero in the rows that lack one of its fit's features, and for a constant.

    If they were smoothed, also the share of a sum of squares that this leaves: along each principal
    component of the features, and then across them all.
    """
    known = np.column_stack([regressors.table.known[fit.features].all(axis=0) for fit in fits])
    known &= np.ptp(targets, axis=0) > 0
    fitted = np.column_stack([fit.probabilities for fit in fits])
    shrinkage = np.sqrt(1 - np.column_stack([fit.leverages for fit in fits]))
    values, variances = (targets - fitted) * known, fitted * (1 - fitted) * shrinkage * known
    inflation, smoothed = np.ones((len(targets), 1)), None
    if smooth and regressors.components.size:
        size = np.clip(_KERNEL_CELLS // len(targets), *_NEIGHBOURS)
        along, in_all = np.zeros(len(regressors.spectrum.variances)), 0.0
        for rows in _neighbourhoods(regressors.components, np.arange(len(targets)), size):
            smoother, inflation[rows] = _leave_one_out(regressors.matrix[rows])
            values[rows] = smoother @ values[rows].astype(np.float32)
            variances[rows] = smoother**2 @ variances[rows].astype(np.float32)
            along += ((smoother @ regressors.scores(rows).astype(np.float32)) ** 2).sum(axis=0)
            in_all += float(np.vdot(smoother, smoother))
        smoothed = np.r_[
            along, max(in_all - along.sum(), 0) / max(len(targets) - 1 - len(along), 1)
        ]
    values *= known
    # Fitting ties the rows' residuals together, which adds to the variance of a sum over rows.
    squares, variances = inflation * values**2 / shrinkage, inflation * variances * known
    # A fit that is too sure of itself must not make a test too sure.
    variances *= np.maximum(1, squares.sum(axis=0) / (variances.sum(axis=0) + 1e-12))
    return Residuals(values, squares, variances, fitted), smoothed


def _neighbourhoods(components: Floats, rows: Integers, size: int) -> Iterator[Integers]:
    """The leaves of a k-d tree, so that a row keeps most of its neighbours."""
    if len(rows) <= size:
        yield rows
        return
    leading = components[rows, :10]
    order = leading[:, leading.var(axis=0).argmax()].argsort(kind="stable")
    for half in np.array_split(rows[order], 2):
        yield from _neighbourhoods(components, half, size)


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
