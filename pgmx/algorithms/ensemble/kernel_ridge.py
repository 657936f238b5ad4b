"""Kernel ridge regression, factorized once for any targets, with held-out predictions free.

The kernel is exp(-distance), with a weight for each feature. Past a few thousand rows, functions
are built on a sample of landmark rows alone (Nyström's method), so time and memory grow linearly.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from pgmx._memory import blocks
from pgmx._stored import stored_as
from pgmx.algorithms.multilabel.protocols import Matrix, Problem
from pgmx.algorithms.multilabel.scaling import column_variances, dense, squared

# More landmarks fit better, in a time that grows with their square. A long table gets fewer.
_MOST_LANDMARKS, _LEAST_LANDMARKS = 2_000, 200
_MOST_CELLS = 40_000_000  # of rows × landmarks
# Of rows × landmarks². Only a wide table gains by more, and it keeps so many for each feature.
_MOST_WORK, _LANDMARKS_A_FEATURE = 1e10, 4
_SMOOTHING = 0.01  # without it, the square root would magnify rounding between equal rows
_JITTER = 1e-4  # equal landmarks make the system singular
_LARGE_GROUP = 500  # rows; its block of the hat matrix is not worth storing


class RidgeParams(NamedTuple):
    sharpness: float  # the usual distance between two rows, in the kernel's units
    penalty: float


@stored_as("classifier kernel")
@dataclass(frozen=True, eq=False)
class Kernel:
    landmarks: Matrix
    weights: np.ndarray  # of squared differences

    @classmethod
    def on(cls, landmarks: Matrix, weights: np.ndarray, sharpness: float = 1) -> "Kernel":
        mean_square = max(2 * column_variances(landmarks) @ weights, 1e-6)
        return cls(landmarks, weights * sharpness**2 / mean_square)

    @cached_property
    def _expansion(self) -> tuple[Matrix, np.ndarray]:
        """The parts of |x - landmark|² that do not depend on x: its factor, and a constant."""
        factor = sparse.diags(-2 * self.weights) @ self.landmarks.T
        factor = factor.tocsr() if sparse.issparse(factor) else np.ascontiguousarray(factor)
        return factor, squared(self.landmarks) @ self.weights + _SMOOTHING

    def similarities(self, X: Matrix) -> np.ndarray:
        """(rows, landmarks). The added 1 stands for an intercept."""
        factor, constant = self._expansion
        values = dense(X @ factor)
        values += (squared(X) @ self.weights)[:, None]
        values += constant
        np.sqrt(values, out=values)
        np.exp(np.negative(values, out=values), out=values)
        values += 1
        return values


@dataclass(frozen=True, eq=False)
class Ridge:
    params: RidgeParams
    kernel: Kernel
    root: np.ndarray  # the lower Cholesky factor of the normal equations
    basis: np.ndarray  # (rows, landmarks); fitted values are basis @ project(targets)
    sample_weight: np.ndarray
    held_out_basis: np.ndarray  # (validation rows, landmarks), for fits without each row's group
    own_share: sparse.csr_matrix  # (validation rows, rows): what a small group adds to its fit
    large_groups: list[tuple[np.ndarray, np.ndarray]]  # masks of the validation rows, and of all

    @classmethod
    def learn(
        cls, X: Matrix, problem: Problem, params: RidgeParams, weights: np.ndarray | float = 1
    ) -> "Ridge":
        """`X` is the problem's, scaled. `weights` are of its features."""
        n_rows, sample_weight = X.shape[0], problem.weights
        useful = max(int(np.sqrt(_MOST_WORK / n_rows)), _LANDMARKS_A_FEATURE * X.shape[1])
        n_landmarks = np.clip(min(useful, _MOST_CELLS // n_rows), _LEAST_LANDMARKS, _MOST_LANDMARKS)
        chosen = np.sort(np.random.default_rng(problem.seed).permutation(n_rows)[:n_landmarks])
        kernel = Kernel.on(X[chosen], feature_scales(X) * weights, params.sharpness)
        similar = np.empty((n_rows, len(chosen)))
        for rows in blocks(n_rows, len(chosen)):
            similar[rows] = kernel.similarities(X[rows])
        system = params.penalty * similar[chosen]
        similar *= np.sqrt(sample_weight)[:, None]
        system += similar.T @ similar
        system[np.diag_indices_from(system)] += _JITTER
        root = linalg.cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
        basis = linalg.solve_triangular(
            root, similar.T, lower=True, overwrite_b=True, check_finite=False
        ).T
        basis /= np.sqrt(sample_weight)[:, None]
        return cls(params, kernel, root, basis, sample_weight, *_leave_groups_out(basis, problem))

    def project(self, targets: sparse.csr_matrix, rows: np.ndarray | float = 1.0) -> np.ndarray:
        """All that a fit needs to know of its (rows, T) targets, or of a mask of their rows."""
        return (targets.T @ sparse.diags(self.sample_weight * rows) @ self.basis).T

    def coefficients(self, projection: np.ndarray) -> np.ndarray:
        """Predictions are `kernel.similarities(X) @ coefficients`."""
        return linalg.solve_triangular(
            self.root, projection, lower=True, trans="T", check_finite=False
        )

    def held_out(
        self, projection: np.ndarray, targets: sparse.csr_matrix, places: np.ndarray | slice
    ) -> np.ndarray:
        """What a fit without its group predicts for each of these validation rows."""
        basis = self.held_out_basis[places]
        found = basis @ projection - (self.own_share[places] @ targets).toarray()
        for validated, members in self.large_groups:
            if (inside := validated[places]).any():
                found[inside] -= basis[inside] @ self.project(targets, members)
        return found


def feature_scales(X: Matrix) -> np.ndarray:
    """Half way to standardising: a rare word counts for more, as under tf-idf."""
    return (column_variances(X) + 1 / X.shape[0]) ** -0.5


def _leave_groups_out(
    basis: np.ndarray, problem: Problem
) -> tuple[np.ndarray, sparse.csr_matrix, list[tuple[np.ndarray, np.ndarray]]]:
    """With H the hat matrix, leaving out group g multiplies its residuals by (I - H_gg)⁻¹."""
    rows, weights, groups = problem.validation_rows(), problem.weights, problem.group_ids
    held, sizes = basis[rows], np.bincount(groups)
    leverages = weights[rows] * np.einsum("rl,rl->r", held, held) * (sizes[groups[rows]] == 1)
    held /= 1 - leverages[:, None]
    shares, large = [(leverages / (1 - leverages), np.arange(len(rows)), rows)], []
    for group in np.unique(groups[rows][sizes[groups[rows]] > 1]):
        is_member = groups == group
        members, places = np.flatnonzero(is_member), np.flatnonzero(is_member[rows])
        own, weighted = basis[members], basis[members].T * weights[members]
        if len(members) < len(weighted):  # the same matrix either way; solve the smaller system
            corrected = np.linalg.solve(np.eye(len(own)) - own @ weighted, own)
            held[places] = corrected[members.searchsorted(rows[places])]
        else:
            held[places] = np.linalg.solve(np.eye(len(weighted)) - weighted @ own, held[places].T).T
        if len(members) > _LARGE_GROUP:
            large.append((is_member[rows], is_member))
        else:
            cells = places.repeat(len(members)), np.tile(members, len(places))
            shares.append(((held[places] @ weighted).ravel(), *cells))
    values, *pairs = map(np.concatenate, zip(*shares, strict=True))
    return held, sparse.csr_matrix((values, pairs), (len(rows), len(basis))), large
