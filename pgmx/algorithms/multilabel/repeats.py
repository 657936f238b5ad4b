"""Tell copies of a row from rows that are equal by chance.

Validation must hold a copy out with its original, or it rewards memorising. But where features
take few values, equal rows are separate observations, and memorising is just what works.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from pgmx._memory import blocks
from pgmx.algorithms.decision.combinations import first_occurrences
from pgmx.algorithms.multilabel.protocols import Matrix, Problem, relative_weights
from pgmx.algorithms.multilabel.scaling import column_sums, dense

_CHANCE = 0.05  # features expected in fewer rows than this do not recur by chance
_LEAST_AGREEMENT = 0.8  # the share of such recurring features whose rows must agree in all labels
_LEAST_DISTINCT = 20  # fewer rows, all equally frequent, are taken for a balanced design
_FEW_REPEATS = 5  # features that recur no more often than this leave little to memorise
# A near copy is so many times nearer than the last of so many neighbours.
_NEARER, _N_NEIGHBOURS = 30, 8
_LEAST_SHARE = 0.25  # of rows with an imperfect copy; chance gives fewer, even along one feature
# Near copies are sought in so many random directions, if so many rows show any. More are slower.
_N_PROJECTIONS, _N_PROBED = 8, 500
_MOST_EXPANDED = 20_000  # rows that a table of frequencies becomes; past that, they get weights


def group_copies(problem: Problem) -> Problem:
    """The copies of each row in one group, or dropped if all rows have as many."""
    problem, originals = _find_copies(problem, _row_hashes(problem.X))
    rows, counts = np.unique(originals, return_counts=True)
    is_repeated = counts.min() == counts.max() > 1 and problem.sample_weight is None
    return problem.of_rows(rows) if is_repeated else problem


def merge_copies(problem: Problem) -> Problem:
    """One row for each observation, which has the weight of its copies, on a relative scale."""
    hashes = _row_hashes(problem.X)
    problem, hashes = _expand_frequencies(problem, hashes)
    problem, originals = _find_copies(problem, hashes)
    rows = np.unique(originals)
    weights = relative_weights(np.bincount(originals, problem.weights)[rows])
    if (weights == 1).all():
        merged = problem.of_rows(rows) if len(rows) < len(hashes) else problem
        return merged._replace(sample_weight=None)
    # An order of its own makes a weight of 2 the same as a copy, wherever the copy stood.
    order = np.lexsort([*problem.codes[rows].T, hashes[rows]])
    return problem.of_rows(rows[order])._replace(sample_weight=weights[order])


def _find_copies(problem: Problem, hashes: np.ndarray) -> tuple[Problem, np.ndarray]:
    """The problem with its groups widened, and the row that each row is a copy of, or itself."""
    n_rows = len(hashes)
    originals = sources = np.arange(n_rows)
    first_x, same_x = first_occurrences(hashes[:, None])
    near = np.hstack([_near_copies(problem, first_x), _renumbered_copies(problem)])
    if len(first_x) == n_rows:
        return _linked(problem, originals, sources, near) if near.size else (problem, originals)
    first, same = first_occurrences(np.column_stack([same_x, problem.codes]))
    counts = np.bincount(same)
    if len(first) >= _LEAST_DISTINCT and (multiple := np.gcd.reduce(counts)) > 1:
        # The whole table is there several times over.
        order, starts = np.argsort(same, kind="stable"), (counts.cumsum() - counts).repeat(counts)
        ranks = (np.arange(n_rows) - starts) % (counts // multiple).repeat(counts)
        originals = sources = order[starts + ranks][order.argsort()]

    n_observed = len(np.unique(originals))
    is_rare = _log_frequencies(problem.X[first_x]) < np.log(_CHANCE / n_observed)
    n_repeats = np.bincount(same_x[np.unique(originals)])
    recurs = is_rare & (n_repeats > 1)
    agrees = np.bincount(same_x[first]) == 1
    if recurs.any() and agrees[recurs].mean() >= _LEAST_AGREEMENT:
        originals = np.where(recurs[same_x], first[same], originals)
        sources = np.where(recurs[same_x], first_x[same_x], sources)
    elif recurs[same_x].mean() >= _LEAST_SHARE and n_repeats[recurs].mean() <= _FEW_REPEATS:
        # One item labelled several times: each row counts, but none may vouch for another.
        sources = np.where(recurs[same_x], first_x[same_x], sources)

    if problem.groups is None and not near.size and (sources == np.arange(n_rows)).all():
        return problem, originals
    return _linked(problem, originals, sources, near)


def _linked(
    problem: Problem, originals: np.ndarray, sources: np.ndarray, near: np.ndarray
) -> tuple[Problem, np.ndarray]:
    """Join the groups of rows that share a source, or that `near` (2, pairs) pairs."""
    n_rows = len(sources)
    ends = np.hstack([[sources, n_rows + problem.group_ids], sources[near]])
    links = sparse.coo_matrix((np.ones(ends.shape[1]), ends), (2 * n_rows, 2 * n_rows))
    parts = connected_components(links, directed=False)[1][sources]
    groups = np.unique(parts, return_inverse=True)[1]
    if groups.max() == 0:  # nothing would be left to validate on
        return problem, np.arange(n_rows)
    return problem._replace(groups=groups), originals


def _near_copies(problem: Problem, distinct: np.ndarray) -> np.ndarray:
    """(2, pairs) of these rows that differ as by rounding or jitter, if the table has many."""
    X, none = problem.X, np.empty((2, 0), dtype=np.intp)
    if sparse.issparse(X) or not X.shape[1] or len(distinct) < _LEAST_DISTINCT:
        return none
    rng, halves = np.random.default_rng(0), X.max(axis=0) / 2 - X.min(axis=0) / 2
    directions = rng.normal(size=(X.shape[1], _N_PROJECTIONS)) * (halves[:, None] > 1e-300)
    points = (X @ (directions / np.maximum(halves, 1e-300)[:, None]))[distinct]
    tree = KDTree(points)

    def pairs(places: np.ndarray) -> np.ndarray:
        distances, others = tree.query(points[places], 1 + _N_NEIGHBOURS)
        rows, ranks = np.nonzero(_NEARER * distances < distances[:, -1:])
        found = np.array([places[rows], others[rows, ranks]])
        return distinct[found[:, found[0] != found[1]]]

    probed = rng.permutation(len(distinct))[:_N_PROBED]
    one, other = pairs(probed)
    if len(np.unique(one)) < _LEAST_SHARE * len(probed):
        return none
    return pairs(np.arange(len(distinct))) if _mostly_agree(problem, one, other) else none


def _renumbered_copies(problem: Problem) -> np.ndarray:
    """(2, pairs) of rows that differ only in an identifier or a time, if the table has many."""
    X, n_rows, none = problem.X, problem.X.shape[0], np.empty((2, 0), dtype=np.intp)
    is_serial = column_sums(X != 0) >= n_rows - 1
    is_serial[is_serial] = np.diff(np.sort(dense(X[:, is_serial]), axis=0), axis=0).all(axis=0)
    if is_serial.all() or not is_serial.any():
        return none
    rest = X[:, ~is_serial]
    first, same = first_occurrences(_row_hashes(rest)[:, None])
    counts = np.bincount(same)
    recurs = (counts > 1) & (counts <= _FEW_REPEATS)  # more are a kind of row, worth memorising
    if recurs[same].mean() >= _LEAST_SHARE:
        recurs &= _log_frequencies(rest[first]) < np.log(_CHANCE / n_rows)
    if recurs[same].mean() < _LEAST_SHARE:
        return none
    later = np.flatnonzero(recurs[same] & (first[same] != np.arange(n_rows)))
    pairs = np.array([first[same[later]], later])
    return pairs if _mostly_agree(problem, *pairs) else none


def _mostly_agree(problem: Problem, one: np.ndarray, other: np.ndarray) -> bool:
    """Whether most of these pairs of rows have the same labels, where both know them."""
    codes = problem.codes[[one, other]]
    agree = ((codes[0] == codes[1]) | (codes < 0).any(axis=0)).all(axis=1)
    return bool(agree.mean() >= _LEAST_AGREEMENT)


def _expand_frequencies(problem: Problem, hashes: np.ndarray) -> tuple[Problem, np.ndarray]:
    """A table of frequencies as rows again: to hold out one of its rows is to hold out too much.

    It has weights, no row twice, and for most features several rows.
    """
    weights, same_x = problem.sample_weight, first_occurrences(hashes[:, None])[1]
    if weights is None or np.average(np.bincount(same_x)[same_x] > 1, weights=weights) < 0.5:
        return problem, hashes
    if len(first_occurrences(np.column_stack([same_x, problem.codes]))[0]) < len(hashes):
        return problem, hashes
    counts = weights if (weights % 1 == 0).all() else weights / weights.min()
    repeats = np.ceil((counts * min(1, _MOST_EXPANDED / counts.sum())).round(6)).clip(1)
    rows = np.arange(len(hashes)).repeat(repeats.astype(int))
    return problem.of_rows(rows)._replace(sample_weight=(counts / repeats)[rows]), hashes[rows]


def _row_hashes(X: Matrix) -> np.ndarray:
    """64 bits for each row, the same for a dense and a sparse matrix."""
    salts = np.random.default_rng(0).integers(2**63, size=X.shape[1], dtype=np.uint64) * 2 + 1
    hashes = []
    for rows in blocks(X.shape[0], X.size / X.shape[0]):
        block = sparse.csr_matrix(X[rows], dtype=np.float64)
        bits = (block.data + 0.0).view(np.uint64)  # a stored zero, of either sign, adds nothing
        for _ in range(2):
            bits = (bits ^ bits >> 32) * salts[block.indices]
        totals = np.concatenate([np.zeros(1, np.uint64), bits.cumsum()])
        hashes.append(np.diff(totals[block.indptr]))
    return np.concatenate(hashes)


def _log_frequencies(X: Matrix) -> np.ndarray:
    """Each row's log-probability, were the columns independent."""
    cells, n_rows = sparse.csc_matrix(X, copy=True), X.shape[0]
    cells.eliminate_zeros()
    of_zero = np.log(np.maximum(n_rows - np.diff(cells.indptr), 1) / n_rows)
    found = np.full(n_rows, of_zero.sum())
    for column in np.flatnonzero(np.diff(cells.indptr)):
        span = slice(*cells.indptr[column : column + 2])
        _, places, counts = np.unique(cells.data[span], return_inverse=True, return_counts=True)
        found[cells.indices[span]] += np.log(counts / n_rows)[places] - of_zero[column]
    return found
