"""The features as the residual tests read them: as a matrix, and as groups of rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from pgmx.algorithms.multilabel.protocols import Matrix
from pgmx.algorithms.multilabel.scaling import Scaling, column_sums, dense, fullest_columns, squared
from pgmx.algorithms.protocols import Floats, Integers

_N_QUANTILES = 6  # more groups see finer shapes, and each has fewer rows
_MOST_COLUMNS = 2_500  # their Gram matrix is dense
_MOST_COMPONENTS = 300


@dataclass(frozen=True, eq=False)
class Groups:
    """Several partitions of the rows, side by side: one for each feature, say."""

    members: sparse.csr_matrix
    """(groups, rows). Each partition's largest group is left out, so sparse data stays sparse."""
    owners: Integers
    """The partition of each group, in increasing order."""
    n_partitions: int

    @classmethod
    def of(cls, partitions: Sequence[Integers], n_rows: int) -> "Groups":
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
        members = sparse.csr_matrix(parts, (len(owners), n_rows))
        return cls(members, np.array(owners, np.int64), len(partitions))

    def heterogeneity(self, values: Floats, *variances: Floats) -> tuple[Floats, Integers]:
        """Cochran's Q (partitions, columns) for equal means of `values`, and degrees of freedom.

        A group's variance is the largest that any of `variances` gives it.
        """
        owners = np.r_[self.owners, np.arange(self.n_partitions)]
        by_partition = sparse.csr_matrix((np.ones(len(owners)), (owners, np.arange(len(owners)))))

        def sums(columns: Floats) -> Floats:
            listed = self.members @ columns
            largest = columns.sum(axis=0) - by_partition[:, : len(listed)] @ listed
            return np.vstack([listed, largest])

        totals, spreads = sums(values), np.maximum(np.max([*map(sums, variances)], axis=0), 1e-9)
        common = values.sum(axis=0) ** 2 / (by_partition @ spreads)
        statistics = by_partition @ (totals**2 / spreads) - common
        return np.maximum(statistics, 0), np.bincount(owners) - 1


@dataclass(frozen=True, eq=False)
class Regressors:
    """Features are numbered by their place in `codes`."""

    codes: np.ndarray
    """(features, rows). A missing cell's code is its feature's number of states."""
    n_states: Integers
    numbers: Mapping[int, Floats]
    """The values of the continuous features, with NaN for a missing cell."""

    @property
    def n_rows(self) -> int:
        return self.codes.shape[1]

    def missing(self, features: Sequence[int]) -> np.ndarray:
        """The rows that lack any of these."""
        return (self.codes[list(features)] == self.n_states[list(features), None]).any(axis=0)

    def levels(self, feature: int) -> Integers:
        """Each row's state, or its quantile of a number."""
        if feature not in self.numbers:
            return self.codes[feature]
        values = self.numbers[feature]
        edges = quantiles(values[~np.isnan(values)], _N_QUANTILES)[:-1]
        return np.where(np.isnan(values), len(edges) + 1, edges.searchsorted(values))

    def filled(self, feature: int) -> Floats:
        """A number, with its median in the missing cells."""
        values = self.numbers[feature]
        missing = np.isnan(values)
        return np.where(missing, np.nanmedian(values), values) if missing.any() else values

    @cached_property
    def groups(self) -> Groups:
        return Groups.of([self.levels(f) for f in range(len(self.codes))], self.n_rows)

    @cached_property
    def columns(self) -> tuple[Matrix, Integers]:
        """Scaled numbers and one-hot states (rows, columns), and the feature of each column."""
        is_state = ~np.isin(self.groups.owners, list(self.numbers))
        blocks = [sparse.csr_matrix(self.filled(feature)) for feature in self.numbers]
        matrix = sparse.vstack([*blocks, self.groups.members[is_state]]).T.tocsr()
        owners = np.array([*self.numbers, *self.groups.owners[is_state]], np.int64)
        kept = fullest_columns(matrix, _MOST_COLUMNS)
        if not len(kept):
            return np.empty((self.n_rows, 0)), owners
        scaling = Scaling.learn(matrix[:, kept])
        return scaling.apply(matrix[:, kept]), owners[kept][scaling.columns]

    @cached_property
    def scatter(self) -> Floats:
        """The Gram matrix of the centred columns."""
        matrix, sums = self.columns[0], column_sums(self.columns[0])
        return dense(matrix.T @ matrix) - np.outer(sums, sums) / self.n_rows

    @cached_property
    def spread(self) -> tuple[Floats, float]:
        """Each row's squared distance from the centre, and Satterthwaite's degrees of freedom."""
        matrix, scatter = self.columns[0], self.scatter
        centre = column_sums(matrix) / self.n_rows
        distances = column_sums(squared(matrix).T) - 2 * (matrix @ centre) + centre @ centre
        return distances, np.trace(scatter) ** 2 / np.vdot(scatter, scatter)

    @cached_property
    def components(self) -> Floats:
        """(rows, components): the principal components of the columns, largest first."""
        matrix, width = self.columns[0], len(self.scatter)
        if not width:
            return matrix
        leading = max(0, width - _MOST_COMPONENTS), width - 1
        scores = matrix @ linalg.eigh(self.scatter, subset_by_index=leading)[1][:, ::-1]
        return scores - scores.mean(axis=0)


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
