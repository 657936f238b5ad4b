"""Choose the kernel's width and the ridge's penalty, by leaving out each group of a sample of rows.

A weak signal wants a penalty a hundred times that of a strong one. One eigendecomposition of the
kernel gives the held-out errors at every penalty.
"""

import numpy as np
from scipy import linalg

from pgmx.algorithms.ensemble.kernel_ridge import Kernel, RidgeParams, feature_scales
from pgmx.algorithms.multilabel.protocols import Matrix, Problem

_SHARPNESSES = (1, 3, 0.1)  # the last is nearly linear; each costs an eigendecomposition
_PENALTIES = (0.2, 0.06, 0.6, 0.02, 2, 6)  # a tie goes to the first
_MOST_ROWS = 1_000  # time grows with their cube; more hardly change the choice


def tune_ridge(X: Matrix, targets: Matrix, problem: Problem) -> RidgeParams:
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
        rotated = vectors.T @ targets
        for penalty in _PENALTIES:
            # With A the inverse of the system, a group's held-out residuals are A_gg⁻¹ (A y)_g.
            left = vectors / (values + penalty)
            duals = left @ rotated
            residuals = duals / np.einsum("ij,ij->i", left, vectors)[:, None]
            for group in larger:
                residuals[group] = np.linalg.solve(left[group] @ vectors[group].T, duals[group])
            errors[RidgeParams(sharpness, penalty)] = np.sum(residuals**2).round(6)
    return min(errors, key=errors.__getitem__)
