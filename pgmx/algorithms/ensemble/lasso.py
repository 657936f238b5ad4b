"""Sparse logistic regression for one yes-or-no target, with its penalty chosen by validation."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit

from pgmx.algorithms.multilabel.protocols import Matrix, Problem
from pgmx.data.rows.folds import assign_folds
from pgmx.kernels.lasso import descend

_N_FOLDS = 4  # each is a fit; with fewer, a rare label's held-out logits are too weak
_LEAST_CASES = 50  # of the rarer outcome, for the validation rows alone to choose the penalty
_LEAST_PENALTY = 0.03  # the end of the path, where a word that one row has can enter
# The ridge beside the lasso. More shares weight among related features, and blurs a decisive one.
_RIDGE_SHARE = 0.2
_PATIENCE = 0.5  # in nats of held-out loss


class Design(NamedTuple):
    """A column of ones, then the features, as the parts of a CSC matrix."""

    starts: np.ndarray
    rows: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, X: Matrix) -> "Design":
        blocks = [sparse.csc_matrix(np.ones((X.shape[0], 1))), sparse.csc_matrix(X)]
        matrix = sparse.hstack(blocks, format="csc")
        # The kernel is quickest on full columns, so the few zeros of a dense one are stored too.
        is_dense = 2 * np.diff(matrix.indptr) > X.shape[0]
        matrix = (matrix + blocks[0] @ sparse.csc_matrix(1e-100 * is_dense)).sorted_indices()
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data)


def fit_lasso(
    design: Design, y: np.ndarray, sample_weight: np.ndarray, problem: Problem
) -> tuple[np.ndarray, np.ndarray]:
    """The weights, intercept first, and each validation row's logit from a fit without it.

    The penalty is halved until the held-out loss rises, so the slow end of the path, where most
    features are in use, is reached only where it pays.
    """
    n_rows, rows, groups = len(y), problem.validation_rows, problem.group_ids
    # In a long table the validation rows fill fewer folds, and the other rows are in every fit.
    is_held = np.isin(groups, groups[rows]) | (
        min(y[rows].sum(), (1 - y[rows]).sum()) < _LEAST_CASES
    )
    n_folds = math.ceil(_N_FOLDS * is_held.mean())
    shuffled = np.random.default_rng(problem.seed).permutation(n_rows)
    strata = np.where(is_held & (sample_weight > 0), y, 2)[shuffled]
    folds = assign_folds(groups, n_folds, shuffled[np.argsort(strata, kind="stable")])
    folds[~is_held] = -1
    used = (folds != np.arange(n_folds + 1)[:, None]) * sample_weight  # the last fit uses all
    weights = np.zeros((len(used), len(design.starts) - 1))
    weights[:, 0] = logit((used @ y + 0.5) / (used.sum(axis=1) + 1))
    logits = weights[:, :1].repeat(n_rows, axis=1)

    residuals = sample_weight * (y - sample_weight @ y / max(sample_weight.sum(), 1e-300))
    gradients = np.add.reduceat(design.values * residuals[design.rows], design.starts[:-1])
    penalty, n_rare = np.abs(gradients).max(), min(sample_weight @ y, sample_weight @ (1 - y))
    lowest = np.inf
    while True:
        held_out = logits[folds, np.arange(n_rows)]
        loss = sample_weight[is_held] @ np.logaddexp(0, (held_out * (1 - 2 * y))[is_held])
        # Validation cannot reward what is learned from a row or two, so the path is run to its end.
        if loss < lowest or n_rare <= 2:
            lowest, best = loss, (weights[-1].copy(), held_out[rows])
        if loss > lowest + _PATIENCE or penalty <= _LEAST_PENALTY:
            return best
        penalty /= 2
        ridge = _RIDGE_SHARE * max(penalty, _LEAST_PENALTY)
        for fit in np.flatnonzero((used @ y > 0) & (used @ (1 - y) > 0)):
            descend(*design, y, used[fit], penalty, ridge, weights[fit], logits[fit])
