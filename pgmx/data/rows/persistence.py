"""Tests of whether near rows, or those with one id, are more alike than their sorting explains.

Columns come as (columns, rows) of codes, which rank their values, with -1 for a gap.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import fdtrc, log_ndtr, stdtr

from pgmx.data.cells.columns import FEW_VALUES
from pgmx.data.dataset import N_BLOCKS, Floats, Integers

NEARLY_ALL = 0.9
# Of each test, over all columns. A false alarm costs time and a notice, and seldom an edge.
_LEVEL = 0.01
# Of a variance, or of a difference between rows. Less makes little difference to any test.
_LEAST_SHARE = 0.1
# An autocorrelation at which two columns' rows are worth 88% of their number; at 1 less this, 28%.
_SLOW = 0.25
# With fewer rows for each column, a regression explains any drift.
_ROWS_A_COLUMN = 10
# Of the runs that return, and of those that last. Lower shares take tallies and noise for series.
_OFTEN, _HARDLY_ANY = 1 / 3, 0.05
# Rows are compared at these distances, and at a block's length for a slow drift under much noise.
_DISTANCES = 3, 12


def is_serial(codes: Integers, runs: Integers) -> bool:
    """Whether two columns differ less between neighbours than between rows a little further apart.

    In a sorted table, a column is a smooth function of its place plus noise. Its second differences
    are then the noise alone, at any short distance. A step between stacked tables is one event,
    which a t-test over blocks of rows cannot take for a pattern. Rows are compared within `runs`.
    """
    if len(codes) < 2:
        return False
    log_p, pooled = _rise_log_p(np.where(codes < 0, np.nan, codes).astype(np.float32), runs)
    return _shows_twice(log_p) or pooled < np.log(_LEVEL)


def misleads(codes: Integers, chosen: Sequence[bool]) -> bool:
    """Whether the `chosen` columns stay slow given the others: a third of them, or two by far.

    Rows that were collected by site or by class share one drift, which the columns explain in each
    other. Only slow residuals make a test wrong.
    """
    centred = _centred(codes)
    centred /= np.sqrt(_squares(centred))[:, None] + 1e-9
    known, n_parts = codes >= 0, -(-len(codes) * _ROWS_A_COLUMN // codes.shape[1])
    parts = zip(np.array_split(centred, n_parts), np.array_split(known, n_parts), strict=True)
    left = np.vstack([_residuals(*part) for part in parts])
    found = (left[:, 1:] * left[:, :-1]).sum(axis=1) / (_squares(left) + 1e-300)
    paired = np.maximum((known[:, 1:] & known[:, :-1]).mean(axis=1), 1 / codes.shape[1])
    # Gaps leave it in doubt by a standard error. To miss a series costs more than a false alarm.
    found = found * known.mean(axis=1) / paired + np.sqrt((1 / paired - 1) / codes.shape[1])
    found = np.sort(found[np.array(chosen)])[::-1]
    return bool(found[1] > 1 - _SLOW or found[max((len(found) - 1) // 3, 1)] > _SLOW)


def _residuals(columns: Floats, known: np.ndarray) -> Floats:
    """Of each column given the others, and 0 for a gap. A gap left at the mean would add noise."""
    columns, gaps = columns.copy(), ~known
    precision = np.linalg.inv(columns @ columns.T + 1e-3 * np.eye(len(columns)))
    for v in np.flatnonzero(gaps.any(axis=1)):
        columns[v, gaps[v]] -= precision[v] @ columns[:, gaps[v]] / precision[v, v]
    return np.linalg.solve(columns @ columns.T + 1e-3 * np.eye(len(columns)), columns) * known


def _centred(codes: Integers) -> Floats:
    if codes.min(initial=0) >= 0:
        return (floats := codes.astype(float)) - floats.mean(axis=1, keepdims=True)
    known = codes >= 0
    means = (codes * known).sum(axis=1) / np.maximum(known.sum(axis=1), 1)
    return (codes - means[:, None]) * known


def _squares(columns: Floats) -> Floats:
    return np.einsum("vr,vr->v", columns, columns)


def is_autocorrelated(codes: Integers) -> bool:
    """Whether two columns are like their last row for any reason, such as a trend."""
    centred = _centred(codes)
    found = np.einsum("vr,vr->v", centred[:, 1:], centred[:, :-1])
    found /= _squares(centred) + 1e-300
    return _shows_twice(log_ndtr(-found * (found > _LEAST_SHARE) * np.sqrt(codes.shape[1])))


def _shows_twice(log_p: Floats) -> bool:
    """The k-th smallest of m p-values is judged at k / m of the level, as by Simes."""
    levels = _LEVEL * np.arange(1, len(log_p) + 1) / len(log_p)
    return bool((np.sort(log_p) < np.log(levels))[1:].any())


def _rise_log_p(values: np.ndarray, runs: Integers) -> tuple[Floats, float]:
    """Of each column, and of all together, which a short table needs."""
    log_p = np.zeros(len(values) + 1)
    distances = {*_DISTANCES, max(len(runs) // N_BLOCKS, max(_DISTANCES))}
    for distance in distances:
        if (n_blocks := len(runs) // distance - 2) < 5:
            continue
        rows = [slice(by, by + n_blocks * distance) for by in range(2 * distance + 1)]
        middle = 2 * values[:, rows[distance]]
        near = np.abs(values[:, rows[distance - 1]] + values[:, rows[distance + 1]] - middle)
        far = np.abs(values[:, rows[0]] + values[:, rows[-1]] - middle)
        is_unused = np.isnan(near + far) | (runs[rows[0]] != runs[rows[-1]])
        near[is_unused] = far[is_unused] = 0
        rises = (far - near).reshape(len(values), n_blocks, distance) @ np.ones(distance, far.dtype)
        rises /= np.maximum(far.sum(axis=1, keepdims=True), 1e-9)
        rises = np.vstack([rises, rises.mean(axis=0)], dtype=float)
        shares, errors = rises.sum(axis=1), np.sqrt(rises.var(axis=1, ddof=1) * n_blocks)
        scores = shares / (errors + 1e-12) * (shares > _LEAST_SHARE)
        found = stdtr(n_blocks // 2, -scores) * len(distances)
        log_p = np.minimum(log_p, np.log(np.maximum(found, 1e-300)))
    return log_p[:-1], log_p[-1]


def is_counter(codes: Integers) -> bool:
    """Whether one column changes from nearly every row to the next, as the last of a tally does."""
    return bool((np.diff(codes) != 0).mean(axis=1).max() > NEARLY_ALL)


def flickers(codes: Integers) -> bool:
    """Whether runs of equal rows often come straight back, as where slow numbers cross a threshold.

    Noise within a sorted table gives returns too, but hardly any between runs of three rows.
    """
    stays = ~starts_run(codes)
    lasting = codes[:, 1:][:, stays[1:] & stays[:-1]]
    n_runs, n_returns = np.count_nonzero(~stays), _n_returns(codes)
    return bool(n_returns > _OFTEN * n_runs and _n_returns(lasting) > _HARDLY_ANY * n_returns)


def _n_returns(codes: Integers) -> int:
    runs = codes[:, starts_run(codes)]
    return int((runs[:, 2:] == runs[:, :-2]).all(axis=0).sum())


def starts_run(codes: Integers) -> np.ndarray:
    """Which rows differ from the last."""
    return np.asarray(np.diff(codes, prepend=-2).any(axis=0))


def sorting(
    codes: Integers, are_numbers: Sequence[bool], runs: Integers
) -> tuple[Integers, list[int]]:
    """The runs of rows that agree in the columns by which they are sorted, and those columns.

    A last key that tells rows apart makes no runs, and nor do the keys of a calendar.
    """
    starts, keys = [np.diff(runs) != 0], []
    while not starts[-1].all():
        changes = (np.diff(codes) != 0) & ~starts[-1]
        fewest_first = changes.sum(axis=1).argsort(kind="stable").tolist()
        found = (v for v in fewest_first if changes[v].any())
        key = next((v for v in found if _is_sorted(codes[v], starts[-1], are_numbers[v])), None)
        if key is None:
            break
        keys.append(key)
        starts.append(starts[-1] | changes[key])
    if keys and starts[-1].mean() > NEARLY_ALL:
        starts.pop()
        while len(starts) > 1 and _are_short_and_even(starts[-1]):
            starts.pop()
    return np.append(0, starts[-1].cumsum()), keys


def _is_sorted(codes: Integers, starts: np.ndarray, is_number: bool) -> bool:
    """Within each run, a number only rises or only falls, and no state comes back."""
    runs = np.append(0, starts.cumsum())
    steps = np.diff(codes)[~starts]
    if is_number and np.count_nonzero(steps) >= FEW_VALUES:
        steps = steps[((codes[1:] >= 0) & (codes[:-1] >= 0))[~starts]]
        return bool((steps >= 0).all() or (steps <= 0).all())
    n_pieces = np.count_nonzero(steps) + runs[-1] + 1
    return bool(n_pieces == len(np.unique(runs * (codes.max() + 2) + codes)))


def _are_short_and_even(starts: np.ndarray) -> bool:
    lengths = np.diff(np.flatnonzero(starts))
    return len(lengths) > 1 and 4 * lengths.var() < lengths.mean() - 1 < 2 * max(_DISTANCES)


def shares_between(codes: Integers, ids: Integers) -> Floats:
    """The share of each column's variance that lies between ids, or 0 where that is slight.

    Only what sets an id apart from those just below and above it counts. A quantity such as age
    has smooth effects, which do not. The rows come sorted by `ids`.
    """
    starts = np.flatnonzero(np.diff(ids, prepend=-1))
    # A gap stands at its column's mean.
    centred, n_ids, n_rows = _centred(codes), len(starts), len(ids)
    if min(n_ids, n_rows - n_ids) < FEW_VALUES / 2:
        return np.zeros(len(codes))
    sizes, totals = np.diff(starts, append=n_rows), _squares(centred) / n_rows + 1e-100
    means = np.add.reduceat(centred, starts, axis=1) / sizes
    within = np.maximum(totals * n_rows - means**2 @ sizes, 1e-9 * totals) / (n_rows - n_ids)
    noises = np.convolve(1 / sizes, [1, 4, 1], "valid")
    rough = (np.diff(means, 2) ** 2 / noises).mean(axis=1)
    between = np.maximum(rough - within, 0) / (6 / noises).mean()
    # Second differences overlap, so they count for half.
    is_real = fdtrc(n_ids / 2, n_rows - n_ids, rough / within) < _LEVEL / len(codes)
    return between / (between + within) * (is_real & (between > _LEAST_SHARE * totals))
