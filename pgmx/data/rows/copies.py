"""Rows that repeat although chance could not have repeated them, as after a join or a resample."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from pandas.util import hash_array

from pgmx.data.table import Table

# Fewer copies than would lower the sample size to this share are not worth slower counting.
_NEGLIGIBLE = 0.9
# Copies are no accident if chance would give this many pairs of equal rows, or fewer.
_BY_CHANCE = 0.1


def with_copies_discounted(table: Table, fine: Collection[int]) -> Table:
    """The table itself, or with weights that sum to the sample size that its copies leave.

    `fine` lists the variables with many values, on which alone the chance of a repeat is judged.
    """
    counts = np.ones(table.n_rows) if table.counts is None else table.counts
    columns = [table.numbers.get(v, codes) for v, codes in enumerate(table.codes)]
    by_chance = counts.sum() ** 2 / 2
    for v in fine:
        masses = np.bincount(np.unique(columns[v], return_inverse=True)[1], counts)
        if masses.max() == 1:
            return table
        by_chance *= masses @ masses / counts.sum() ** 2
        if by_chance <= _BY_CHANCE:
            break
    else:
        return table
    hashes = np.zeros(table.n_rows, np.uint64)
    for column in columns:
        hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + hash_array(column)
    weights = counts if table.weights is None else table.weights
    totals = np.bincount(np.unique(hashes, return_inverse=True)[1], weights)
    share = totals.sum() / (totals @ totals)  # by Kish's formula
    return table if share > _NEGLIGIBLE else replace(table, weights=weights * share)
