"""Suit the kernel to a table: its width and penalty, its landmarks, and its features' weights."""

import numpy as np
from scipy import linalg, sparse

from pgmx.algorithms.ensemble.kernel_ridge import Kernel, RidgeParams, feature_scales
from pgmx.algorithms.multilabel.protocols import Matrix, Problem
from pgmx.algorithms.multilabel.scaling import column_sums, column_variances, squared

_SHARPNESSES = (1, 3, 0.1)  # the last is nearly linear; each costs an eigendecomposition
_PENALTIES = (0.2, 0.06, 0.6, 0.02, 2, 6)  # a tie goes to the first
_MOST_ROWS = 800  # time grows with their cube; more hardly change the choice
# More landmarks fit better, in a time that grows with their square. A long table gets fewer.
MOST_LANDMARKS = 2_000
# Of rows × landmarks². Only a wide table gains by more, and it keeps so many for each feature.
_MOST_WORK, _LANDMARKS_A_FEATURE = 1e10, 4
_MOST_CELLS = 40_000_000  # of rows × landmarks, unless that leaves under a tenth of the most
_LEAST_SCORE = 2  # of a feature that counts: a mean of squared z-scores, which is 1 by chance
# The share of the features' variance that weights must drop to be worth a second kernel's time,
# and that chance must not earn, since that would flatter the held-out predictions.
_NOTABLE_SHARE = 0.2


def tune_ridge(X: Matrix, targets: Matrix, problem: Problem) -> RidgeParams:
    """By leaving out each group of a sample of the rows.

    A weak signal wants a penalty a hundred times that of a strong one. One eigendecomposition of
    the kernel gives the held-out errors at every penalty.
    """
    useful = max(int(np.sqrt(_MOST_WORK / X.shape[0])), _LANDMARKS_A_FEATURE * X.shape[1])
    n_landmarks = np.clip(
        min(useful, _MOST_CELLS // X.shape[0]), MOST_LANDMARKS // 10, MOST_LANDMARKS
    )
    rows = np.sort(np.random.default_rng(problem.seed).permutation(X.shape[0])[:_MOST_ROWS])
    scales, X, weights = feature_scales(X), X[rows], problem.weights[rows]
    roots, targets = np.sqrt(weights)[:, None], targets.tocsr()[rows].toarray()
    targets = roots * (targets - np.average(targets, axis=0, weights=weights))
    groups = problem.group_ids[rows]
    larger = [np.flatnonzero(groups == g) for g in np.flatnonzero(np.bincount(groups) > 1)]
    errors = {}
    for sharpness in _SHARPNESSES:
        gram = roots * Kernel.on(X, scales, sharpness).similarities(X) * roots.T
        gram = gram.astype(np.float32)  # twice as fast, and exact enough to choose by
        driver = "evd" if len(gram) > 1 else "ev"  # SciPy 1.13 fails on one row
        values, vectors = linalg.eigh(gram, driver=driver, overwrite_a=True, check_finite=False)
        rotated = (vectors.T @ targets).astype(np.float32)
        for penalty in _PENALTIES:
            # With A the inverse of the system, a group's held-out residuals are A_gg⁻¹ (A y)_g.
            left = vectors / (values + penalty)
            duals = left @ rotated
            residuals = duals / np.einsum("ij,ij->i", left, vectors)[:, None]
            for group in larger:
                residuals[group] = np.linalg.solve(left[group] @ vectors[group].T, duals[group])
            errors[RidgeParams(sharpness, penalty, n_landmarks)] = np.sum(
                residuals**2, dtype=float
            ).round(6)
    return min(errors, key=errors.__getitem__)


def feature_weights(X: Matrix, one_hot: sparse.csc_matrix, seed: int) -> np.ndarray | None:
    """Between 0 and 1, by how far a feature's correlations with these labels exceed chance.

    Features that say nothing of a factor only blur its kernel. None if the weights would drop
    little, or if shuffled labels earn much weight too: the weights have seen every row.
    """
    means, variances = column_sums(X) / X.shape[0], column_variances(X)
    totals = column_sums(one_hot)
    expected = variances * (totals @ (1 - totals / X.shape[0]))

    def weigh(products: Matrix) -> np.ndarray:
        # The sum over indicators of squared covariances, expanded so that sparse products stay so.
        squares = column_sums(squared(products))
        squares += means * (means * (totals @ totals) - 2 * (totals @ products))
        scores = np.divide(squares, expected, out=np.zeros(len(means)), where=expected > 0)
        return 1 - _LEAST_SCORE / np.maximum(scores, _LEAST_SCORE)

    shuffled = one_hot[np.random.default_rng(seed).permutation(X.shape[0])]
    weights, by_chance = weigh(one_hot.T @ X), weigh(shuffled.T @ X)
    drops_much = variances[weights == 0].sum() > _NOTABLE_SHARE * variances.sum()
    is_sound = by_chance @ variances < _NOTABLE_SHARE * (weights @ variances)
    return weights if drops_much and is_sound else None
