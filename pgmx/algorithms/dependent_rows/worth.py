"""How many independent rows a pair of columns is worth.

Nested partitions of the rows (rows, times, blocks of 2, 4, 8... times, groups) split a column's
variance into *strata*, as in an analysis of variance or by Haar's wavelets. Within a stratum its
contrasts are about independent and alike. So if two unrelated columns have the shares s and t of
their variance in a stratum of m contrasts, their correlation has the variance sum(s t / m). That is
1 / n for independent rows, Kish's design effect for groups, and Bartlett's formula for series.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc

from pgmx.algorithms.least_squares import standardized
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.data.dataset import Dataset

# Bartlett's correction: -(n - 2.5) log(1 - r²) is chi-square even for very few rows.
_LOST_ROWS = 2.5
# Of the test that a column is slow at all. A false alarm costs a little power and some time.
_LEVEL = 0.05


def worth_of_rows(table: Dataset, columns: Floats, starts: Integers | None = None) -> Floats:
    """For each pair of variables, the share of a row that each row is worth.

    `columns` is (columns, rows), with NaN for a gap. A variable has those from its place in
    `starts` to the next; by default, one each.
    """
    starts = np.arange(len(columns)) if starts is None else starts
    weights, columns = table.row_weights, standardized(columns, table.row_weights)
    variances = np.zeros((len(starts), len(starts)))
    for partitions in _nestings(table):
        energies, counts, sizes = _strata(columns, weights, partitions)
        shares = np.add.reduceat(energies, starts)
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
        # Independent rows fill each stratum in proportion to its size, but for chance.
        misfits = ((shares * counts.sum() - counts) ** 2 / (2 * counts)).sum(axis=1)
        is_slow = chdtrc(max(len(counts) - 1, 1), misfits) < _LEVEL
        found = shares / sizes @ shares.T
        if table.times is not None:
            # Blocks of time cut across slow swings, and so show about half of their effect.
            has_groups = table.groups is not None and np.ptp(partitions[-2]) > 1
            own = slice(len(sizes) - has_groups)
            over_time = shares[:, own] / sizes[own] @ shares[:, own].T
            within = shares[:, own].sum(axis=1)
            excess = np.maximum(over_time - np.outer(within, within) / table.n_rows, 0)
            # A swing also moves its group's mean, so those two are added as if they were one.
            found += excess + 2 * np.sqrt(excess * np.maximum(found - over_time, 0))
        variances = np.maximum(variances, np.outer(is_slow, is_slow) * found)
    n_rows = np.maximum(1 + 1 / np.maximum(variances, 1e-300) - _LOST_ROWS, 0.5)
    return np.minimum(n_rows / max(table.n_samples - _LOST_ROWS, 0.5), 1)


def _nestings(table: Dataset) -> Iterator[list[Integers]]:
    """Within each group over time; and over time alone, since a day may move all groups alike."""
    everything = np.zeros(table.n_rows, np.int64)
    groups = everything if table.groups is None else table.groups
    if table.times is None:
        yield [groups, everything]
        return
    times = np.unique(table.times, return_inverse=True)[1]
    n_times = int(times.max()) + 1
    # Halves of halves, so that the blocks of each level are equally long.
    blocks = [(times << level) // n_times for level in range(n_times.bit_length(), -1, -1)]
    yield [*(groups * 2 * n_times + block for block in blocks), everything]
    if table.groups is not None:
        yield blocks


def _strata(
    columns: Floats, weights: Floats, partitions: list[Integers]
) -> tuple[Floats, Floats, Floats]:
    """Each column's sum of squares in each stratum, and the strata's sizes and effective sizes."""
    rows = partitions[0].argsort(kind="stable")
    sums, weights = (columns * weights)[:, rows], weights[rows]
    energies, counts, sizes, before = [], [], [], sums**2 @ (1 / weights)
    for labels in partitions:
        starts = np.flatnonzero(np.diff(labels[rows], prepend=-1))
        if n_contrasts := len(rows) - len(starts):
            evenness = weights.sum() ** 2 / (weights @ weights) / len(weights)
            rows, weights = rows[starts], np.add.reduceat(weights, starts)
            sums = np.add.reduceat(sums, starts, axis=1)
            energies.append(before - (before := sums**2 @ (1 / weights)))
            counts.append(n_contrasts)
            sizes.append(max(n_contrasts * evenness, 1))
    squares = np.maximum(energies, 0).reshape(len(sizes), len(columns)).T
    return squares, np.array(counts, float), np.array(sizes)
