"""Tell copies of a row, as after a join or a resample, from rows that are equal by chance.

Copies are no evidence, and validation must hold them out with their original, or it rewards
memorising. But where columns take few values, equal rows are separate observations. One rule,
`_observations`, tells them apart for tables and classifiers alike. Rows are copies

- if the distinct rows repeat too evenly for chance, or lack the near misses that chance gives;
- or if their *keys* would be too rare to recur, were those columns independent. Keys may well fix
  each other, so the other columns must bear witness, and repeat too.

A table's keys are its columns with many values. A classifier's are its features.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from pgmx.data.dataset import Dataset, Floats, Integers

# Fewer copies than would lower the sample size to this share are not worth slower counting.
_NEGLIGIBLE = 0.9
_BY_CHANCE = 0.1  # equal rows are no accident if chance would give no more than so many
# A pattern in the repeats of fewer distinct rows may be chance, or a table written out by hand.
# The first is for a strict rule: a test loses more by a false alarm than a classifier does.
_FEWEST_DISTINCT, _FEWEST_LABELLED = 100, 20
# Rows whose neighbours are sought to judge a table: by a tree, and against every row.
_N_PROBED, _N_COMPARED = 500, 32
_LEAST_AGREEMENT = 0.8  # the share of supposed copies that must have their original's witnesses
_LEAST_SHARE = 0.25  # of rows with an imperfect copy; chance gives fewer, even along one feature
_FEW_REPEATS = 5  # more are a kind of row, worth memorising
# A near copy is so many times nearer than the last of so many neighbours, in as many directions.
_NEARER, _N_NEIGHBOURS = 30, 8
_UNREPLICATED = 0.98  # under 1, since real tables hold a few cases that were labelled twice


def row_hashes(columns: Any) -> Integers:
    """64 bits for each row. `columns` are arrays, or a sparse matrix (columns, rows)."""
    n_columns = columns.shape[0] if sparse.issparse(columns) else len(columns)
    salts = np.random.default_rng(0).integers(2**63, size=n_columns) | 1
    if sparse.issparse(columns):
        rows = columns.T.tocsr()
        return sparse.csr_matrix((_bits(rows.data), rows.indices, rows.indptr), rows.shape) @ salts
    hashes = np.zeros(len(columns[0]) if n_columns else columns.shape[1], np.int64)
    for column, salt in zip(columns, salts, strict=True):
        hashes += _bits(column) * salt
    return hashes


def equal_rows(columns: Any) -> tuple[Integers, Integers]:
    """Where each distinct row first occurs, and which of them each row is."""
    return np.unique(row_hashes(columns), return_index=True, return_inverse=True)[1:]


def discount(
    columns: Sequence[np.ndarray],
    keys: Sequence[int],
    counts: Floats | None = None,
    weights: Floats | None = None,
) -> tuple[float, Integers | None]:
    """For a table's codes: the share of its weight that each row is worth, and its original.

    Without `keys`, a tally is taken at its word.
    """
    if len(columns) < 2 or (counts is not None and not keys):
        return 1.0, None
    if not keys:  # Then most rows must repeat, which a quick look at some columns mostly denies.
        hashes = np.sort(row_hashes(columns[:_N_COMPARED]))
        if 2 * np.count_nonzero(np.diff(hashes)) > len(hashes):
            return 1.0, None
    first, same = equal_rows(columns)
    sizes, totals = np.bincount(same, counts).astype(np.int64), np.bincount(same, weights)
    is_slight = totals.sum() > _NEGLIGIBLE * (totals @ totals)  # even if all repeats are copies
    if is_slight or not (keys or np.median(sizes) >= 2):
        return 1.0, None
    cells, is_key = np.array([c[first] for c in columns]).T, np.isin(range(len(columns)), keys)
    n_observed = _observations(cells[:, is_key], cells[:, ~is_key], sizes, is_strict=True)[0]
    share = totals.sum() / (totals**2 / n_observed).sum()  # by Kish's formula
    if share > _NEGLIGIBLE:
        return 1.0, None
    return share, _originals(same, n_observed) if len(first) < len(same) else None


def without_copies(table: Dataset, outcomes: Collection[int]) -> Dataset:
    """For methods that take no weights: one of all copies, and one row of a group with one outcome.

    Rows that often differ in their `outcomes` alone are replicates, and all stay: to drop those
    that happen to agree would tie the outcomes together.
    """
    plain = replace(table, counts=None, weights=None)
    if table.groups is not None:
        _, firsts, which = np.unique(table.groups, True, True)
        codes = table.codes[list(outcomes)]
        if len(firsts) < table.n_rows and (codes == codes[:, firsts[which]]).all():
            once = plain.take(np.sort(firsts)).as_independent()
            once.codes[table.ids] = 0  # which would explain every row
            return once
    if table.copies is None:
        return table
    firsts = np.unique(table.copies, return_index=True)[1]
    columns = [table.column(v) for v in range(table.n_variables)]
    settings = [column for v, column in enumerate(columns) if v not in outcomes]
    n_settings = len(equal_rows(settings)[0]) if settings else 1
    are_replicates = n_settings < _UNREPLICATED * len(equal_rows(columns)[0])
    return table if are_replicates else replace(plain, copies=None).take(np.sort(firsts))


def labelled_copies(X: Any, labels: np.ndarray) -> tuple[Integers, Integers]:
    """For floats, dense or CSR, and their labels' codes: each row's original, or the row itself.

    Also (2, pairs) of rows that must not vouch for each other: those, and imperfect copies.
    """
    rows, distinct = np.arange(len(labels)), np.sort(equal_rows(X.T)[0])
    near, is_exact = _near_copies(X, labels, distinct), len(distinct) < len(rows)
    if not is_exact:  # copies may still differ in an identifier or a time
        X = X[:, ~_are_serial(X)]
    if len(np.unique(hashes := row_hashes(X.T))) == len(rows):
        return rows, near
    first, same = equal_rows([hashes, *labels.T])
    counts, rare, agree = _observations(X[first], labels[first], np.bincount(same), is_strict=False)
    copied = _originals(same, counts)
    originals = copied if is_exact else rows

    # One item that was numbered or labelled several times: each of its rows counts.
    _, starts, items = np.unique(rare[same], True, True)
    sources = np.where(rare[same] >= 0, starts[items], copied)
    sizes = (sizes := np.bincount(sources))[sizes > 1]
    are_many = _LEAST_SHARE * len(rows) <= sizes.sum() <= _FEW_REPEATS * len(sizes)
    if sum([agree, is_exact, are_many]) < 2:  # any one sign may be chance
        sources = originals
    return originals, np.hstack([np.array([rows, sources])[:, rows != sources], near])


def _observations(
    keys: Any, witnesses: Any, sizes: Integers, is_strict: bool
) -> tuple[Integers, Integers, bool]:
    """The rule: how many observations each distinct row's `sizes` repeats are. Keys may be sparse.

    Also a number that rows share if their keys recur though rare, or else -1; and whether such
    rows mostly have the same witnesses. A strict rule holds its level over all pairs of rows, and a
    lenient one for each row.
    """
    counts = sizes
    if len(sizes) >= (_FEWEST_DISTINCT if is_strict else _FEWEST_LABELLED):
        counts = sizes // np.gcd.reduce(sizes)  # the whole table is there several times over
    # One change of a state moves two of its indicators.
    if _is_joined([keys, witnesses], counts, 1 if is_strict and keys.shape[1] else 2):
        counts = np.ones_like(counts)
    first, same = equal_rows(keys.T)
    n_repeats, n_rows = np.bincount(same, counts), counts.sum()
    if (is_rare := n_repeats > 1).any():
        chances = _chances(keys[first], n_repeats if is_strict else np.ones(len(first)))
        if is_strict:  # a row's own copies raise its chance, so the average may stand in
            chances = np.minimum(chances, n_repeats @ chances / n_rows) * n_rows / 2
        is_rare &= chances * n_rows < _BY_CHANCE
    last = len(same) - 1 - np.unique(same[::-1], return_index=True)[1]
    agree = _mostly_agree(witnesses, first[is_rare], last[is_rare])
    return np.where(is_rare[same] & agree, 1, counts), np.where(is_rare[same], same, -1), agree


def _originals(same: Integers, n_observed: Integers) -> Integers:
    """Each row's original. The repeats of a distinct row are dealt to its first `n_observed`."""
    order, sizes = np.argsort(same, kind="stable"), np.bincount(same)
    starts = (sizes.cumsum() - sizes)[same]
    return order[starts + (order.argsort() - starts) % n_observed[same]]


def _bits(values: np.ndarray) -> Integers:
    """A float's leading bits come last, where a product keeps them. Zero has none."""
    is_float = values.dtype.kind == "f"
    return (values + np.float64(0)).view(np.int64).byteswap() if is_float else values


def _chances(X: Any, sizes: np.ndarray) -> Floats:
    """The probability of each row, which stands for so many, were the columns independent."""
    cells, shares = sparse.csc_matrix(X, copy=True), sizes / sizes.sum()
    cells.eliminate_zeros()
    logs, of_zeros = np.zeros(len(shares)), 0.0
    for column in np.flatnonzero(np.diff(cells.indptr)):
        span = slice(*cells.indptr[column : column + 2])
        rows, places = cells.indices[span], np.unique(cells.data[span], return_inverse=True)[1]
        of_zero = np.log(max(1 - shares[rows].sum(), shares.min()))
        logs[rows] += np.log(np.bincount(places, shares[rows]))[places] - of_zero
        of_zeros += of_zero
    return np.exp(logs + of_zeros)


def _is_joined(blocks: Sequence[Any], sizes: Integers, reach: int) -> bool:
    """Whether the distinct rows repeat too evenly for chance, or lack the near misses of chance.

    `blocks` hold their columns. A near miss differs in at most `reach` of them.
    """
    if len(sizes) < _FEWEST_DISTINCT or min(np.median(sizes), sizes.mean()) < 2:
        return False
    if sizes.min() > 1 and 2 * sizes.var() < sizes.mean() - 1:
        return True
    is_near = []
    for row in np.flatnonzero(sizes > 1)[:_N_COMPARED]:
        distances = sum(
            (own != own[np.full(len(sizes), row)]).sum(axis=1).ravel() for own in blocks
        )
        is_near.append(np.count_nonzero(distances <= reach) > 1)
    return bool(np.mean(is_near) < _LEAST_SHARE)


def _are_serial(X: Any) -> np.ndarray:
    """The columns in which no value repeats."""
    is_serial = np.asarray((X != 0).sum(axis=0)).ravel() >= X.shape[0] - 1
    full = X[:, is_serial].toarray() if sparse.issparse(X) else X[:, is_serial]
    is_serial[is_serial] = np.diff(np.sort(full, axis=0), axis=0).all(axis=0)
    return is_serial


def _near_copies(X: Any, labels: np.ndarray, distinct: Integers) -> Integers:
    """(2, pairs) of these rows that differ as by rounding or jitter, if the table has many."""
    none = np.empty((2, 0), dtype=np.int64)
    if sparse.issparse(X) or len(distinct) < _FEWEST_LABELLED:
        return none
    rng, halves = np.random.default_rng(0), X.max(axis=0) / 2 - X.min(axis=0) / 2
    directions = rng.normal(size=(X.shape[1], _N_NEIGHBOURS)) * (halves[:, None] > 1e-300)
    points = (X @ (directions / np.maximum(halves, 1e-300)[:, None]))[distinct]
    tree = KDTree(points)

    def pairs(places: Integers) -> Integers:
        distances, others = tree.query(points[places], 1 + _N_NEIGHBOURS)
        rows, ranks = np.nonzero(_NEARER * distances < distances[:, -1:])
        found = np.array([places[rows], others[rows, ranks]])
        return distinct[found[:, found[0] != found[1]]]

    probed = rng.permutation(len(distinct))[:_N_PROBED]
    one, other = pairs(probed)
    are_many = len(np.unique(one)) >= _LEAST_SHARE * len(probed)
    are_copies = are_many and _mostly_agree(labels, one, other)
    return pairs(np.arange(len(distinct))) if are_copies else none


def _mostly_agree(labels: np.ndarray, one: Integers, other: Integers) -> bool:
    """Whether most of these pairs of rows have the same labels, where both know them."""
    codes = labels[np.array([one, other])]
    agree = ((codes[0] == codes[1]) | (codes < 0).any(axis=0)).all(axis=1)
    return bool(agree.sum() >= _LEAST_AGREEMENT * len(agree))
