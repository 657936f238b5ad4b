"""Strata of rows that agree in some states, and a test of equal means between groups of rows."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, gammaln

from pgmx.algorithms.protocols import Floats, Integers


def strata(codes: np.ndarray) -> Integers:
    """A number for each distinct column of `codes` (variables, rows), from 0."""
    numbers, size = np.zeros(codes.shape[1], np.int64), 1
    for column in codes:
        n_states = int(column.max(initial=0)) + 1
        if size * n_states >= 2**62:
            numbers, size = np.unique(numbers, return_inverse=True)[1], len(numbers)
        numbers, size = numbers * n_states + column, size * n_states
    return np.unique(numbers, return_inverse=True)[1]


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

    def log_p_of_equal_means(self, values: Floats, *variances: Floats) -> Floats:
        """(partitions, columns), by Cochran's Q on `values` (rows, columns).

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
        freedom = np.diff(self._by_partition.indptr)[:, None]
        return log_chi_square_tail(np.maximum(statistics, 0), freedom)


def log_chi_square_tail(statistics: Floats, freedom: Integers) -> Floats:
    """Log p-values, which hold far below the smallest float. Without freedom they are zero."""
    tails = np.where(freedom > 0, chdtrc(freedom, statistics), 1)
    log_p = np.log(np.maximum(tails, 1e-300))
    if (far := tails <= 1e-300).any():  # the first term of the asymptotic series
        half, shape = statistics[far] / 2, np.broadcast_to(freedom, far.shape)[far] / 2
        log_p[far] = shape * np.log(half) - half - gammaln(shape) - np.log(half - shape + 1)
    return log_p
