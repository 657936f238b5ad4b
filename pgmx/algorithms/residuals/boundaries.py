"""Whether a Markov boundary can stand for all features, in a test on counts.

The search for a boundary tries one feature at a time, and loses its power as strata multiply. So
the other features may together explain much of a label. A score test finds that if it is gross, and
what it could have missed is allowed for pair by pair.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc, ndtri

from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.residuals.effects import orthonormal
from pgmx.algorithms.residuals.pair_tests import HARMLESS_BIAS
from pgmx.algorithms.residuals.regressors import Regressors, strata, within_strata

_LEVEL = 1e-3  # a higher one sends more labels to the slower test of residuals
_ROWS_A_COLUMN = 3  # with fewer, the allowance costs more power than the test of residuals does


def boundary_suffices(regressors: Regressors, targets: Floats, boundary: Sequence[int]) -> bool:
    """Whether the other features, taken together, say nothing more about a label."""
    table = regressors.table
    if table.numbers:
        return False
    if len(boundary) == table.n_variables:
        return True
    n_outside = np.count_nonzero(~np.isin(regressors.owners, boundary))
    if regressors.left_out_variance or _ROWS_A_COLUMN * n_outside > table.n_rows:
        return False
    residuals = within_strata(targets, strata(table.codes[list(boundary)]))
    statistics = (regressors.project(residuals) ** 2).sum(axis=0)
    variances = regressors.leverages @ residuals**2 / len(regressors.spectrum.variances)
    freedom = max(_rank_outside(regressors, boundary), 1)
    p_values = chdtrc(freedom, statistics / np.maximum(variances, 1e-9))
    return bool(p_values.min() * len(p_values) > _LEVEL)


def allowing_for_the_rest(
    log_p: float, regressors: Regressors, first: Floats, second: Floats, boundary: Sequence[int]
) -> float:
    """A log p-value from counts, less the evidence that goes once all features are regressed out.

    The score test misses a share z √(2 columns) / rows of a label's variance, which can bias the
    test of a pair by √rows times as many standard errors.
    """
    n_rows = regressors.table.n_rows
    if len(boundary) == regressors.table.n_variables:
        return log_p
    rank = _rank_outside(regressors, boundary)
    if -ndtri(_LEVEL) * np.sqrt(2 * rank / n_rows) <= HARMLESS_BIAS:
        return log_p
    stratum = strata(regressors.table.codes[list(boundary)])
    a, b = (orthonormal(within_strata(own, stratum)).astype(float) for own in (first, second))
    along_a, along_b = regressors.project(a), regressors.project(b)
    whole, across = a.T @ b, a.T @ b - along_a.T @ along_b
    left_a, left_b = (np.maximum(1 - (along**2).sum(axis=0), 1e-6) for along in (along_a, along_b))
    before = n_rows * (whole**2).sum() + 1e-12
    after = (n_rows - rank) * (across**2 / np.outer(left_a, left_b)).sum()
    # A chi-square is worth half its value in log p, but overstates the evidence of rare labels.
    return log_p + min(before / 2, -log_p) * max(1 - after / before, 0)


def _rank_outside(regressors: Regressors, boundary: Sequence[int]) -> int:
    n_inside = int(np.isin(regressors.owners, boundary).sum())
    return max(len(regressors.spectrum.variances) - n_inside, 0)
