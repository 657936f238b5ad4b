"""Kernel ridge regression, factorized once for any targets, with held-out predictions free.

The kernel is exp(-distance), with a weight for each feature. Past a few thousand rows, functions
are built on a sample of landmark rows alone (Nyström's method), so time and memory grow linearly.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from pgmx._memory import blocks
from pgmx._stored import stored_as
from pgmx.algorithms.multilabel.protocols import Matrix, Problem
from pgmx.algorithms.multilabel.scaling import column_variances, product, squared

_SMOOTHING = 0.01  # without it, the square root would magnify rounding between equal rows
_JITTER = 1e-4  # equal landmarks make the system singular


class RidgeParams(NamedTuple):
    sharpness: float  # the usual distance between two rows, in the kernel's units
    penalty: float
    n_landmarks: int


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
        values = product(X, factor)
        values += (squared(X) @ self.weights)[:, None]
        values += constant
        np.sqrt(values, out=values)
        np.exp(np.negative(values, out=values), out=values)
        values += 1
        return values


class Ridge:
    """`X` is the problem's, scaled. `weights` are of its features."""

    def __init__(self, X: Matrix, problem: Problem, params: RidgeParams, weights: Any = 1) -> None:
        self.params, self._roots = params, np.sqrt(problem.weights)
        order = np.random.default_rng(problem.seed).permutation(X.shape[0])
        chosen = np.sort(order[: params.n_landmarks])
        self.kernel = Kernel.on(X[chosen], feature_scales(X) * weights, params.sharpness)
        self._design = design = np.empty((X.shape[0], len(chosen)))
        for rows in blocks(*design.shape):
            design[rows] = self.kernel.similarities(X[rows])
        system = params.penalty * design[chosen]
        design *= self._roots[:, None]
        system += design.T @ design
        system[np.diag_indices_from(system)] += _JITTER
        self._root = linalg.cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
        self._leave_groups_out(problem.validation_rows, problem.group_ids)

    def project(self, targets: sparse.csr_matrix, rows: np.ndarray | float = 1.0) -> np.ndarray:
        """All that a fit needs to know of its (rows, T) targets, or of a mask of their rows."""
        return self._solve((targets.T @ sparse.diags(self._roots * rows) @ self._design).T)

    def coefficients(self, projection: np.ndarray) -> np.ndarray:
        """Predictions are `kernel.similarities(X) @ coefficients`."""
        return self._solve(projection, trans="T")

    def held_out(self, projection: np.ndarray, targets: Matrix, places: Any) -> np.ndarray:
        """What a fit without its group predicts for each of these validation rows."""
        basis = self._basis[places]
        found = basis @ projection - product(self._own_share[places], targets)
        for validated, members in self._large_groups:
            if (inside := validated[places]).any():
                found[inside] -= basis[inside] @ self.project(targets, members)
        return found

    def _solve(self, columns: np.ndarray, trans: str = "N") -> np.ndarray:
        return linalg.solve_triangular(self._root, columns, trans, lower=True, check_finite=False)

    def _leave_groups_out(self, rows: np.ndarray, groups: np.ndarray) -> None:
        """With H the hat matrix, leaving out group g multiplies its residuals by (I - H_gg)⁻¹."""
        needed, sizes = np.flatnonzero(np.isin(groups, groups[rows])), np.bincount(groups)
        whitened = self._solve(self._design[needed].T).T  # H is this times its transpose
        self._basis = basis = whitened[needed.searchsorted(rows)]
        leverages = np.einsum("rl,rl->r", basis, basis) * (sizes[groups[rows]] == 1)
        basis /= (self._roots[rows] * (1 - leverages))[:, None]
        shares, self._large_groups = [(leverages / (1 - leverages), np.arange(len(rows)), rows)], []
        for group in np.unique(groups[rows][sizes[groups[rows]] > 1]):
            is_member = groups == group
            members, places = np.flatnonzero(is_member), np.flatnonzero(is_member[rows])
            own = whitened[needed.searchsorted(members)]
            if len(own) < own.shape[1]:  # the same matrix either way; solve the smaller system
                corrected = np.linalg.solve(np.eye(len(own)) - own @ own.T, own)
                basis[places] = (corrected / self._roots[members, None])[
                    members.searchsorted(rows[places])
                ]
                cells = places.repeat(len(members)), np.tile(members, len(places))
                shares.append(((basis[places] @ own.T * self._roots[members]).ravel(), *cells))
            else:
                system = np.eye(own.shape[1]) - own.T @ own
                basis[places] = np.linalg.solve(system, basis[places].T).T
                self._large_groups.append((is_member[rows], is_member))
        values, *pairs = map(np.concatenate, zip(*shares, strict=True))
        self._own_share = sparse.csr_matrix((values, pairs), (len(rows), len(groups)))


def feature_scales(X: Matrix) -> np.ndarray:
    """Half way to standardising: a rare word counts for more, as under tf-idf."""
    return (column_variances(X) + 1 / X.shape[0]) ** -0.5
