"""The features as the residual tests read them: as a matrix, its components, and groups of rows."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pgmx._memory import blocks
from pgmx.algorithms.independence.strata import Groups
from pgmx.algorithms.multilabel.scaling import (
    MOST_COLUMNS,
    MOST_PAIRED,
    Scaling,
    column_sums,
    column_variances,
    dense,
    fullest_columns,
)
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.data.dataset import Dataset

_N_QUANTILES = 6  # more groups see finer shapes, and each has fewer rows


class Spectrum(NamedTuple):
    """The principal components of some columns, largest first."""

    variances: Floats
    """Their sums of squares."""
    loadings: Floats
    """(columns, components). They turn the centred columns into components of length 1."""


class Regressors:
    """The variables of `table`, which are all features.

    `matrix` (rows, columns) has scaled numbers and one-hot states, and `owners` each column's
    feature. `left_out_variance` is that of the emptiest columns, for which it has no room.
    """

    def __init__(self, table: Dataset) -> None:
        self.table, self.left_out_variance = table, 0.0
        self.groups = Groups([self.levels(f) for f in range(table.n_variables)], table.n_rows)
        is_state = ~np.isin(self.groups.owners, list(table.numbers))
        parts = [sparse.csr_matrix(self.filled(feature)) for feature in table.numbers]
        matrix = sparse.vstack([*parts, self.groups.members[is_state]]).T.tocsr()
        owners = np.array([*table.numbers, *self.groups.owners[is_state]], np.int64)
        kept = fullest_columns(matrix, MOST_COLUMNS)
        scaling = Scaling.learn(matrix[:, kept])
        self.matrix, self.owners = scaling.apply(matrix[:, kept]), owners[kept][scaling.columns]
        self._centre = column_sums(self.matrix) / table.n_rows
        if len(kept) < len(owners):
            rest = matrix[:, np.setdiff1d(range(len(owners)), kept)]
            self.left_out_variance = column_variances(Scaling.learn(rest).apply(rest)).sum()

    def levels(self, feature: int) -> Integers:
        """Each row's state, or its quantile of a number."""
        if feature not in self.table.numbers:
            return self.table.codes[feature]
        values = self.table.numbers[feature]
        edges = quantiles(values[~np.isnan(values)], _N_QUANTILES)[:-1]
        return np.where(np.isnan(values), len(edges) + 1, edges.searchsorted(values))

    def filled(self, feature: int) -> Floats:
        """A number, with its median in the missing cells."""
        values = self.table.numbers[feature]
        missing = np.isnan(values)
        return np.where(missing, np.nanmedian(values), values) if missing.any() else values

    @cached_property
    def spectrum(self) -> Spectrum:
        """From the Gram matrix of the columns or of the rows, whichever is smaller."""
        matrix, centre = self.matrix, self._centre
        if len(centre) <= self.table.n_rows:
            scatter = dense(matrix.T @ matrix) - self.table.n_rows * np.outer(centre, centre)
            variances, vectors = _leading_eigenvectors(scatter)
            return Spectrum(variances, vectors / np.sqrt(variances))
        gram = dense(matrix @ matrix.T)
        gram -= gram.mean(axis=0)
        variances, vectors = _leading_eigenvectors(gram - gram.mean(axis=1, keepdims=True))
        return Spectrum(variances, matrix.T @ vectors / variances)

    def scores(self, rows: Integers | slice, most: int | None = None) -> Floats:
        """(rows, components), where each component has length 1 over all rows."""
        loadings = self.spectrum.loadings[:, :most]
        return self.matrix[rows] @ loadings - self._centre @ loadings

    def project(self, values: Floats) -> Floats:
        """(components, columns): the coordinates of `values` (rows, columns)."""
        return self.spectrum.loadings.T @ (self.matrix.T @ (values - values.mean(axis=0)))

    @cached_property
    def leverages(self) -> Floats:
        """Of each row, in a linear regression on all columns."""
        parts = blocks(self.table.n_rows, len(self.owners))
        return np.concatenate([(self.scores(rows) ** 2).sum(axis=1) for rows in parts])

    @cached_property
    def components(self) -> Floats:
        """(rows, components): the largest, on the scale of the columns."""
        lengths = np.sqrt(self.spectrum.variances[:MOST_PAIRED])
        return self.scores(slice(None), len(lengths)) * lengths


def _leading_eigenvectors(gram: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues that are not rounding errors, largest first, and their vectors."""
    values, vectors = np.linalg.eigh(gram)
    kept = np.flatnonzero(values > 1e-9 * values.max(initial=1))[::-1]
    return values[kept], vectors[:, kept]


def quantiles(values: Floats, n_groups: int) -> Floats:
    """The distinct upper ends of equally filled groups."""
    shares = np.arange(1, n_groups + 1) / n_groups
    return np.unique(np.quantile(values, shares, method="lower"))
