"""Rows that repeat although chance could not have repeated them, as after a join or a resample."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from pgmx.data.dataset import Dataset, Integers
from pgmx.data.rows.canonical import row_hashes

# Fewer copies than would lower the sample size to this share are not worth slower counting.
_NEGLIGIBLE = 0.9
# Copies are no accident if chance would give this many pairs of equal rows, or fewer.
_BY_CHANCE = 0.1
# Under 1, since real tables hold a few cases that were labelled twice.
_UNREPLICATED = 0.98
# A pattern in the repeats of fewer distinct rows may be chance, or a table written out by hand.
_FEWEST_DISTINCT = 100
# So many rows are compared with all others. More would settle little, and take longer.
_N_COMPARED = 32
# A quick hash of a row has one for each of its first variables.
_MULTIPLIERS = np.random.default_rng(0).integers(2**31, size=128, dtype=np.int32)


def with_copies_discounted(table: Dataset, fine: Collection[int]) -> Dataset:
    """The table itself, or with weights that sum to the sample size that its copies leave.

    `fine` lists the variables with many values.
    """
    is_improbable = _is_any_repeat_improbable(table, fine)
    # A tally of states alone is taken at its word.
    if not (is_improbable or (do_most_repeat(list(table.codes)) if table.counts is None else fine)):
        return table
    hashes = row_hashes(table, range(table.n_variables))
    _, firsts, which = np.unique(hashes, return_index=True, return_inverse=True)
    sizes = np.bincount(which, table.row_counts).astype(np.int64)
    totals = np.bincount(which, table.row_weights)
    share = totals.sum() / (totals @ totals)  # by Kish's formula
    if share > _NEGLIGIBLE or not (is_improbable or _is_joined(table.take(firsts), sizes, fine)):
        return table
    return replace(
        table, weights=table.row_weights * share, copies=which if len(firsts) < len(which) else None
    )


def _is_any_repeat_improbable(table: Dataset, fine: Collection[int]) -> bool:
    """Judged on the fine variables alone, since states may well fix each other."""
    counts = table.row_counts
    by_chance = counts.sum() ** 2 / 2
    for v in fine:
        masses = np.bincount(np.unique(table.column(v), return_inverse=True)[1], counts)
        if masses.max() == 1:
            return False
        by_chance *= masses @ masses / counts.sum() ** 2
        if by_chance <= _BY_CHANCE:
            return True
    return False


def do_most_repeat(codes: Sequence[np.ndarray]) -> bool:
    """A quick look, at the codes of some of the variables."""
    if len(codes[0]) < 2 * _FEWEST_DISTINCT:
        return False
    first = np.array(codes[: len(_MULTIPLIERS)], np.int32)
    hashes = np.sort(np.einsum("v,vr->r", _MULTIPLIERS[: len(first)], first))
    return bool(2 * np.count_nonzero(np.diff(hashes)) < len(hashes) + _N_COMPARED)


def _is_joined(distinct: Dataset, sizes: Integers, fine: Collection[int]) -> bool:
    """Whether the distinct rows repeat too evenly for chance, or lack the near misses of chance."""
    if distinct.n_variables < 2 or len(sizes) < _FEWEST_DISTINCT or np.median(sizes) < 2:
        return False
    if np.gcd.reduce(sizes) > 1 or (sizes.min() > 1 and 2 * sizes.var() < sizes.mean() - 1):
        return True
    compared = np.flatnonzero(sizes > 1)[:_N_COMPARED]
    distances = np.zeros((len(compared), len(sizes)), np.int32)
    for column in map(distinct.column, range(distinct.n_variables)):
        column = np.nan_to_num(column, nan=np.inf)
        distances += column[compared, None] != column
    # One change of a state moves two of its indicators.
    is_near = (distances > 0) & (distances <= (1 if fine else 2))
    return bool(4 * is_near.any(axis=1).sum() < len(compared))


def without_copies(table: Dataset, outcomes: Collection[int]) -> Dataset:
    """For methods that take no weights: one of all copies, and one row of a group with one outcome.

    Rows that often differ in their `outcomes` alone are replicates, and all stay: to drop those
    that happen to agree would tie the outcomes together.
    """
    plain, variables = replace(table, counts=None, weights=None), range(table.n_variables)
    if table.groups is not None:
        _, firsts, which = np.unique(table.groups, True, True)
        codes = table.codes[list(outcomes)]
        if len(firsts) < table.n_rows and (codes == codes[:, firsts[which]]).all():
            once = plain.take(np.sort(firsts)).as_independent()
            once.codes[table.ids] = 0  # which would explain every row
            return once
    if with_copies_discounted(plain, table.numbers) is plain:
        return table
    firsts = np.unique(row_hashes(table, variables), return_index=True)[1]
    settings = np.unique(row_hashes(table, (v for v in variables if v not in outcomes)))
    return table if len(settings) < _UNREPLICATED * len(firsts) else plain.take(np.sort(firsts))
