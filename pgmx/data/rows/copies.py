"""Tell copies of a row, as after a join or a resample, from rows that are equal by chance.

Copies are no evidence, and validation must hold them out with their original, or it rewards
memorising. But where columns take few values, equal rows are separate observations. So equal rows
count as copies if they would be rare under independent columns, or repeat too evenly. Columns of
states may well fix each other, so there rarity needs a witness: labels that repeat too.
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
_FEWEST_DISTINCT = 100
_FEWEST_LABELLED = 20  # likewise, or a balanced design; a classifier loses less by an error
# Rows whose neighbours are sought to judge a table: by a tree, and against every row.
_N_PROBED, _N_COMPARED = 500, 32
_LEAST_AGREEMENT = 0.8  # the share of supposed copies that must have their original's labels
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
    fine: Collection[int],
    counts: Floats | None = None,
    weights: Floats | None = None,
) -> tuple[float, Integers | None]:
    """For a table: the share of its weight that each row is worth, and numbers that copies share.

    Rarity is judged on the `fine` columns alone, which have many values. Without any, a tally is
    taken at its word.
    """
    if counts is not None and not fine:
        return 1.0, None
    if not fine:  # Then most rows must repeat, which a quick look at some columns mostly denies.
        hashes = np.sort(row_hashes(columns[:_N_COMPARED]))
        if 2 * np.count_nonzero(np.diff(hashes)) > len(hashes):
            return 1.0, None
    first, same = equal_rows(columns)
    sizes, totals = np.bincount(same, counts).astype(np.int64), np.bincount(same, weights)
    share = totals.sum() / (totals @ totals)  # by Kish's formula
    if share > _NEGLIGIBLE:
        return 1.0, None
    are_rare = False
    if fine:
        chances = _chances(np.column_stack([columns[v][first] for v in fine]), sizes)
        are_rare = sizes.sum() * (sizes @ chances) / 2 <= _BY_CHANCE
    if not are_rare and not _is_joined(columns, first, sizes, bool(fine)):
        return 1.0, None
    return share, same if len(first) < len(same) else None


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
    columns = [table.column(v) for v in range(table.n_variables)]
    if (copies := discount(columns, table.numbers)[1]) is None:
        return table
    firsts = np.unique(copies, return_index=True)[1]
    settings = [column for v, column in enumerate(columns) if v not in outcomes]
    n_settings = len(equal_rows(settings)[0]) if settings else 1
    return table if n_settings < _UNREPLICATED * len(firsts) else plain.take(np.sort(firsts))


def labelled_copies(X: Any, labels: np.ndarray) -> tuple[Integers, Integers]:
    """For floats, dense or CSR, and their labels' codes: each row's original, or the row itself.

    Also (2, pairs) of rows that must not vouch for each other: those, and imperfect copies.
    """
    originals = rows = np.arange(len(labels))
    first_x, same_x = equal_rows(X.T)
    near, is_exact = _near_copies(X, labels, np.sort(first_x)), len(first_x) < len(rows)
    if not is_exact:  # copies may still differ in an identifier or a time
        X = X[:, ~_are_serial(X)]
        first_x, same_x = equal_rows(X.T)
    first, same = equal_rows([same_x, *labels.T])
    counts = np.bincount(same)
    if is_exact and len(first) >= _FEWEST_LABELLED and (multiple := np.gcd.reduce(counts)) > 1:
        # The whole table is there several times over.
        order, starts = np.argsort(same, kind="stable"), (counts.cumsum() - counts).repeat(counts)
        ranks = (rows - starts) % (counts // multiple).repeat(counts)
        originals = order[starts + ranks][order.argsort()]

    n_repeats = np.bincount(same_x[np.unique(originals)])
    if (recurs := n_repeats > 1).any():
        recurs &= _chances(X[first_x], np.ones(len(first_x))) * n_repeats.sum() < _BY_CHANCE
    last_x = len(rows) - 1 - np.unique(same_x[::-1], return_index=True)[1]
    agree = _mostly_agree(labels, first_x[recurs], last_x[recurs])
    if agree and is_exact:
        originals = np.where(recurs[same_x], first[same], originals)
    elif recurs[same_x].mean() < _LEAST_SHARE or n_repeats[recurs].mean() > _FEW_REPEATS:
        recurs[:] = False
    else:  # One item, numbered or labelled several times: each row counts.
        recurs &= agree or is_exact
    sources = np.where(recurs[same_x], first_x[same_x], originals)
    return originals, np.hstack([np.array([rows, sources])[:, rows != sources], near])


def _bits(values: np.ndarray) -> Integers:
    """A float's leading bits come last, where a product keeps them. Zero has none."""
    return (
        (values + np.float64(0)).view(np.int64).byteswap() if values.dtype.kind == "f" else values
    )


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


def _is_joined(columns: Sequence[np.ndarray], first: Integers, sizes: Integers, fine: bool) -> bool:
    """Whether the distinct rows repeat too evenly for chance, or lack the near misses of chance."""
    if len(columns) < 2 or len(sizes) < _FEWEST_DISTINCT or min(np.median(sizes), sizes.mean()) < 2:
        return False
    if np.gcd.reduce(sizes) > 1 or (sizes.min() > 1 and 2 * sizes.var() < sizes.mean() - 1):
        return True
    compared = first[sizes > 1][:_N_COMPARED]
    distances = np.zeros((len(compared), len(first)), np.int32)
    for column in columns:
        distances += _bits(column[compared, None]) != _bits(column[first])
    # One change of a state moves two of its indicators.
    is_near = (distances > 0) & (distances <= (1 if fine else 2))
    return bool(is_near.any(axis=1).mean() < _LEAST_SHARE)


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
    return (
        pairs(np.arange(len(distinct))) if are_many and _mostly_agree(labels, one, other) else none
    )


def _mostly_agree(labels: np.ndarray, one: Integers, other: Integers) -> bool:
    """Whether most of these pairs of rows have the same labels, where both know them."""
    codes = labels[np.array([one, other])]
    agree = ((codes[0] == codes[1]) | (codes < 0).any(axis=0)).all(axis=1)
    return bool(agree.sum() >= _LEAST_AGREEMENT * len(agree))
