"""Kernel ridge regression, factorized once for any targets, with leave-one-out predictions free.

The kernel is exp(-distance), with a weight for each feature. Past a few thousand rows, functions
are built on a sample of landmark rows alone (Nyström's method), so time and memory grow linearly.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from pgmx._stored import stored_as
from pgmx.algorithms.multilabel.protocols import Matrix
from pgmx.algorithms.multilabel.scaling import column_sums, dense, squared

_PENALTY = 0.2
_MOST_LANDMARKS, _LEAST_LANDMARKS = 2_000, 200
_MOST_CELLS = 40_000_000
_SMOOTHING = 0.01  # without it, the square root would magnify rounding between equal rows
_JITTER = 1e-4  # equal landmarks make the system singular
_BATCH_ROWS = 2_000


@stored_as("classifier kernel")
@dataclass(frozen=True, eq=False)
class Kernel:
    landmarks: Matrix
    weights: np.ndarray  # of squared differences, which then average 1 between landmarks

    @classmethod
    def on(cls, landmarks: Matrix, weights: np.ndarray) -> "Kernel":
        centre = column_sums(landmarks) / landmarks.shape[0]
        mean_square = 2 * ((squared(landmarks) @ weights).mean() - centre**2 @ weights)
        return cls(landmarks, weights / max(mean_square, 1e-6))

    def similarities(self, X: Matrix) -> np.ndarray:
        """(rows, landmarks). The added 1 stands for an intercept."""
        values = dense(X @ (sparse.diags(-2 * self.weights) @ self.landmarks.T))
        values += (squared(X) @ self.weights)[:, None]
        values += squared(self.landmarks) @ self.weights + _SMOOTHING
        np.sqrt(values, out=values)
        np.exp(np.negative(values, out=values), out=values)
        values += 1
        return values


@dataclass(frozen=True, eq=False)
class Ridge:
    kernel: Kernel
    root: np.ndarray  # the lower Cholesky factor of the normal equations
    basis: np.ndarray  # (rows, landmarks); fitted values are basis @ basis.T @ targets
    leverages: np.ndarray

    @classmethod
    def learn(cls, X: Matrix, seed: int, weights: np.ndarray | None = None) -> "Ridge":
        n_rows = X.shape[0]
        n_landmarks = np.clip(_MOST_CELLS // n_rows, _LEAST_LANDMARKS, _MOST_LANDMARKS)
        chosen = np.sort(np.random.default_rng(seed).permutation(n_rows)[:n_landmarks])
        kernel = Kernel.on(X[chosen], np.ones(X.shape[1]) if weights is None else weights)
        similar = np.empty((n_rows, len(chosen)))
        for start in range(0, n_rows, _BATCH_ROWS):
            similar[start : start + _BATCH_ROWS] = kernel.similarities(
                X[start : start + _BATCH_ROWS]
            )
        system = similar.T @ similar + _PENALTY * similar[chosen]
        system[np.diag_indices_from(system)] += _JITTER
        root = linalg.cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
        basis = linalg.solve_triangular(
            root, similar.T, lower=True, overwrite_b=True, check_finite=False
        ).T
        return cls(kernel, root, basis, np.einsum("rl,rl->r", basis, basis))

    def project(self, targets: sparse.csr_matrix) -> np.ndarray:
        """All that a fit needs to know of its (rows, T) targets."""
        return (targets.T @ self.basis).T

    def coefficients(self, projection: np.ndarray) -> np.ndarray:
        """Predictions are `kernel.similarities(X) @ coefficients`."""
        return linalg.solve_triangular(
            self.root, projection, lower=True, trans="T", check_finite=False
        )

    def held_out(self, projection: np.ndarray, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """What a fit without each of these rows predicts for it, given their dense targets."""
        leverages = self.leverages[rows, None]
        return (self.basis[rows] @ projection - leverages * targets) / (1 - leverages)
