"""The features as the residual tests read them: as a matrix, and as groups of rows."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pgmx._memory import blocks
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


class Groups:
    """Several partitions of the rows, side by side: one for each feature, say.

    `members` (groups, rows) leaves each partition's largest group out, so sparse data stays sparse.
    `owners` has the partition of each group, in increasing order.
    """

    def __init__(self, partitions: Sequence[Integers], n_rows: int) -> None:
        rows, sizes, owners = [np.empty(0, np.intp)], [0], []
        for number, codes in enumerate(partitions):
            counts = np.bincount(codes)
            outside = np.flatnonzero(codes != counts.argmax())
            counts[counts.argmax()] = 0
            rows.append(outside[codes[outside].argsort(kind="stable")])
            sizes += counts[counts > 0].tolist()
            owners += [number] * np.count_nonzero(counts)
        indices = np.concatenate(rows)
        parts = np.ones(len(indices)), indices, np.cumsum(sizes)
        self.members = sparse.csr_matrix(parts, (len(owners), n_rows))
        self.owners, self.n_partitions = np.array(owners, np.int64), len(partitions)
        by_partition = np.ones(len(owners)), (self.owners, np.arange(len(owners)))
        self._by_partition = sparse.csr_matrix(by_partition, (len(partitions), len(owners)))

    def heterogeneity(self, values: Floats, *variances: Floats) -> tuple[Floats, Integers]:
        """Cochran's Q (partitions, columns) for equal means of `values`, and degrees of freedom.

        A group's variance is the largest that any of `variances` gives it.
        """

        def sums(columns: Floats) -> Floats:
            """In the listed groups, and then in each partition's largest."""
            listed = self.members @ columns
            return np.vstack([listed, columns.sum(axis=0) - self._by_partition @ listed])

        def pooled(by_group: Floats) -> Floats:
            listed, largest = np.split(by_group, [len(self.owners)])
            return self._by_partition @ listed + largest

        totals, spreads = sums(values), np.maximum(np.max([*map(sums, variances)], axis=0), 1e-9)
        statistics = pooled(totals**2 / spreads) - values.sum(axis=0) ** 2 / pooled(spreads)
        return np.maximum(statistics, 0), np.diff(self._by_partition.indptr)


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


def within_strata(values: Floats, stratum: Integers) -> Floats:
    """(rows, columns), less the mean of each row's stratum."""
    sizes = np.maximum(np.bincount(stratum), 1)
    return values - np.column_stack([(np.bincount(stratum, v) / sizes)[stratum] for v in values.T])


def quantiles(values: Floats, n_groups: int) -> Floats:
    """The distinct upper ends of equally filled groups."""
    shares = np.arange(1, n_groups + 1) / n_groups
    return np.unique(np.quantile(values, shares, method="lower"))


def strata(codes: np.ndarray) -> Integers:
    """A number for each distinct column of `codes` (variables, rows), from 0."""
    numbers, size = np.zeros(codes.shape[1], np.int64), 1
    for column in codes:
        n_states = int(column.max(initial=0)) + 1
        if size * n_states >= 2**62:
            numbers, size = np.unique(numbers, return_inverse=True)[1], len(numbers)
        numbers, size = numbers * n_states + column, size * n_states
    return np.unique(numbers, return_inverse=True)[1]
