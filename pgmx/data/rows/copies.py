"""Rows that repeat although chance could not have repeated them, as after a join or a resample."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from pgmx.data.dataset import Dataset
from pgmx.data.rows.canonical import row_hashes

# Fewer copies than would lower the sample size to this share are not worth slower counting.
_NEGLIGIBLE = 0.9
# Copies are no accident if chance would give this many pairs of equal rows, or fewer.
_BY_CHANCE = 0.1
# Under 1, since real tables hold a few cases that were labelled twice.
_UNREPLICATED = 0.98


def with_copies_discounted(table: Dataset, fine: Collection[int]) -> Dataset:
    """The table itself, or with weights that sum to the sample size that its copies leave.

    `fine` lists the variables with many values, on which alone the chance of a repeat is judged.
    """
    counts = table.row_counts
    by_chance = counts.sum() ** 2 / 2
    for v in fine:
        masses = np.bincount(np.unique(table.column(v), return_inverse=True)[1], counts)
        if masses.max() == 1:
            return table
        by_chance *= masses @ masses / counts.sum() ** 2
        if by_chance <= _BY_CHANCE:
            break
    else:
        return table
    weights = table.row_weights
    hashes = row_hashes(table, range(table.n_variables))
    totals = np.bincount(np.unique(hashes, return_inverse=True)[1], weights)
    share = totals.sum() / (totals @ totals)  # by Kish's formula
    return table if share > _NEGLIGIBLE else replace(table, weights=weights * share)


def without_copies(table: Dataset, outcomes: Collection[int]) -> Dataset:
    """For methods that take no weights: one of each row, where copies would be discounted.

    Rows that often differ in their `outcomes` alone are replicates, and all stay: to drop those
    that happen to agree would tie the outcomes together.
    """
    plain, variables = replace(table, counts=None, weights=None), range(table.n_variables)
    if with_copies_discounted(plain, table.numbers) is plain:
        return table
    firsts = np.unique(row_hashes(table, variables), return_index=True)[1]
    settings = np.unique(row_hashes(table, (v for v in variables if v not in outcomes)))
    return table if len(settings) < _UNREPLICATED * len(firsts) else plain.take(np.sort(firsts))
