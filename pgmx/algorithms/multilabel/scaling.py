"""Features on one scale, whatever their units, and whether they came dense or sparse."""

from copy import copy
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pgmx._stored import stored_as
from pgmx.algorithms.multilabel.protocols import Matrix
from pgmx.kernels.forest import add_product

# Trees and tests see so many of the fullest columns: their time grows in step with the number.
MOST_COLUMNS = 2_500
MOST_PAIRED = 300  # columns or components, where time grows with their square
_DENSE_SHARE = 0.2  # of cells that are not zero, past which dense products are the faster
_TYPICAL_RANGE = 3  # in typical deviations; gives a bell curve about the variance of a fair coin


@stored_as("classifier scaling")
@dataclass(frozen=True, eq=False)
class Scaling:
    """asinh((x - median) / spread): zeros of sparse data stay zeros, and outliers are tamed."""

    columns: np.ndarray  # those that vary
    medians: np.ndarray
    spreads: np.ndarray
    is_dense: bool

    @classmethod
    def learn(cls, X: Matrix) -> "Scaling":
        filled = np.flatnonzero(2 * column_sums(X != 0) >= X.shape[0])
        medians = np.zeros(X.shape[1])
        if len(filled):
            medians[filled] = np.quantile(dense(X[:, filled]), 0.5, axis=0, method="lower")
        deviations = sparse.csc_matrix(_centred(X, medians))
        columns = np.flatnonzero(np.diff(deviations.indptr))
        starts, counts = deviations.indptr[columns], np.diff(deviations.indptr)[columns]
        sizes = np.abs(deviations.data)
        typical = np.exp(np.add.reduceat(np.log(sizes), starts) / counts)
        spreads = np.minimum(_TYPICAL_RANGE * typical, np.maximum.reduceat(sizes, starts))
        # A column that only falls below its median is turned over: forests are quicker that way.
        spreads[np.maximum.reduceat(deviations.data, starts) < 0] *= -1
        is_dense = deviations.nnz >= _DENSE_SHARE * X.shape[0] * len(columns)
        return cls(columns, medians[columns], spreads, is_dense)

    def apply(self, X: Matrix) -> Matrix:
        deviations = _centred(X[:, self.columns], self.medians)
        if self.is_dense:
            return np.arcsinh(np.ascontiguousarray(dense(deviations)) / self.spreads)
        scaled = _as_csr(deviations)
        scaled.data = np.arcsinh(scaled.data / self.spreads[scaled.indices])
        return scaled


def dense(X: Matrix) -> np.ndarray:
    return X if isinstance(X, np.ndarray) else X.toarray()


def product(X: Matrix, Y: Matrix) -> np.ndarray:
    """As an array. SciPy would build a sparse result first, which takes far longer."""
    if isinstance(X, np.ndarray) or isinstance(Y, np.ndarray):
        return X @ Y
    found = np.zeros((X.shape[0], Y.shape[1]))
    add_product((X.indptr, X.indices, X.data), (Y.indptr, Y.indices, Y.data), found)
    return found


def squared(X: Matrix) -> Matrix:
    return X**2 if isinstance(X, np.ndarray) else with_values(X, X.data**2)


def with_values(X: sparse.csr_matrix, values: np.ndarray) -> sparse.csr_matrix:
    """Other values in the same cells. SciPy's checks of a new matrix would slow a single row."""
    found = copy(X)
    found.data = values
    return found


def column_sums(X: Matrix) -> np.ndarray:
    return np.asarray(X.sum(axis=0)).ravel()


def column_variances(X: Matrix) -> np.ndarray:
    return column_sums(squared(X)) / X.shape[0] - (column_sums(X) / X.shape[0]) ** 2


def fullest_columns(X: Matrix, most: int) -> np.ndarray:
    """The columns with the fewest zeros, in their own order."""
    return np.sort(np.argsort(-column_sums(X != 0), kind="stable")[:most])


def _as_csr(X: Matrix) -> sparse.csr_matrix:
    if sparse.issparse(X):
        return sparse.csr_matrix(X).sorted_indices()
    rows, columns = np.nonzero(X)  # SciPy's own way takes longer than one row's prediction
    starts = rows.searchsorted(np.arange(len(X) + 1))
    return sparse.csr_matrix((X[rows, columns], columns, starts), X.shape)


def _centred(X: Matrix, medians: np.ndarray) -> Matrix:
    if not sparse.issparse(X):
        return X - medians
    return X - sparse.csr_matrix(np.ones((X.shape[0], 1))) @ sparse.csr_matrix(medians[None])
