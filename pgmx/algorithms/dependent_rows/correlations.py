"""Two tests of partial correlation that hold on dependent rows: of levels, and of changes.

Columns are as for `worth_of_rows`. Those of a pair are tested one by one, by Bonferroni's rule.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, stdtr

from pgmx.algorithms.dependent_rows.worth import standardized, worth_of_rows
from pgmx.algorithms.protocols import Floats, Integers, Variables
from pgmx.data.dataset import N_BLOCKS, Dataset


class _Correlations:
    def __init__(self, columns: Floats, starts: Integers, weights: Floats, worth: Floats):
        self._values = standardized(columns, weights) * np.sqrt(weights / weights.sum())
        self._gram = self._values @ self._values.T
        self._columns = [own.tolist() for own in np.split(np.arange(len(columns)), starts[1:])]
        self._worth, self._n_samples = worth, weights.sum()

    def log_p_values(self, x: int, ys: Variables, given: Variables) -> Floats:
        if not len(ys):
            return np.zeros(0)
        widths, n_own = np.array([len(self._columns[y]) for y in ys]), len(self._columns[x])
        tested, known = ([c for v in own for c in self._columns[v]] for own in ([x, *ys], given))
        of_known = self._gram[known]
        slopes = np.linalg.solve(
            of_known[:, known] + 1e-12 * np.eye(len(known)), of_known[:, tested]
        )
        left = self._gram[tested, tested] - (slopes * of_known[:, tested]).sum(axis=0)
        fit = _Fit(tested, known, slopes, np.where(left > 1e-10, left, np.inf), n_own)
        log_p = self._log_p(fit, self._worth[x, ys].repeat(widths), len(given)).min(axis=0)
        log_p = np.minimum.reduceat(log_p, widths.cumsum() - widths)
        return np.minimum(log_p + np.log(n_own * widths), 0)

    def _log_p(self, fit: "_Fit", worth: Floats, n_given: int) -> Floats:
        """(x's columns, the ys' columns)."""
        raise NotImplementedError


class _Fit(NamedTuple):
    """The regression of the `tested` columns on the `known`. The first `n_own` are x's."""

    tested: list[int]
    known: list[int]
    slopes: Floats
    left: Floats
    """The variance of each residual, or infinity where there is none."""
    n_own: int


class Levels(_Correlations):
    """The likelihood ratio, on as many rows as the pair's are worth."""

    def _log_p(self, fit: _Fit, worth: Floats, n_given: int) -> Floats:
        n, of_own = fit.n_own, self._gram[fit.tested[: fit.n_own]]
        covariances = of_own[:, fit.tested[n:]] - of_own[:, fit.known] @ fit.slopes[:, n:]
        explained = np.minimum(covariances**2 / (fit.left[:n, None] * fit.left[n:]), 1 - 1e-12)
        n_rows = np.maximum(self._n_samples * worth - n_given, 0)
        return np.log(2) + log_ndtr(-np.sqrt(-n_rows * np.log1p(-explained)))


class Changes(_Correlations):
    """Whether two variables change together, from row to row or within their groups.

    Differences keep every linear relation, and lose what drifts or belongs to a group. Their
    products are summed within clusters, and the sums get a t-test. So it holds if the differences
    are still dependent, or vary in size, or are as rare as those of a state that seldom switches.
    """

    def __init__(self, table: Dataset, columns: Floats, starts: Integers):
        worth = np.ones((len(starts), len(starts)))
        groups = np.zeros(table.n_rows, np.int64) if table.groups is None else table.groups
        times = np.zeros_like(groups) if table.times is None else table.times
        order = np.lexsort((times, groups))
        is_same = np.diff(groups[order]) == 0
        is_tied = is_same & (np.diff(times[order]) == 0)
        if 2 * is_tied.sum() >= is_same.sum():
            rows, cells = order, np.append(0, (~is_tied).cumsum())
            changes = less_means(columns[:, rows], cells)
            clusters = cells if cells[-1] >= N_BLOCKS else np.arange(len(rows))
        else:
            rows, changes = order[1:][is_same], np.diff(columns[:, order])[:, is_same]
            if len(rows) >= 2 * len(np.unique(times[rows])):
                changes = less_means(changes, times[rows])
            # Longer blocks allow for more dependence, and leave the t-test fewer of them.
            blocks = np.arange(len(rows)) // round(len(rows) ** (1 / 3))
            clusters = groups[rows] if len(np.unique(groups)) >= N_BLOCKS else blocks
            # The changes of a smooth series outlast any block.
            worth = worth_of_rows(table.take(rows), changes, starts)
        super().__init__(changes, starts, table.row_weights[rows], worth)
        self._starts = np.flatnonzero(np.diff(clusters, prepend=-1))

    def _log_p(self, fit: _Fit, worth: Floats, n_given: int) -> Floats:
        if (n_clusters := len(self._starts)) < n_given + 3:
            return np.zeros((fit.n_own, len(worth)))
        left = self._values[fit.tested]
        left -= fit.slopes.T @ self._values[fit.known]
        left[np.isinf(fit.left)] = 0
        products = left[: fit.n_own, None] * left[fit.n_own :]
        sums = np.add.reduceat(products, self._starts, axis=2)
        by_rows = np.einsum("xyr,xyr->xy", products, products) / worth
        variances = np.maximum(sums.var(axis=2, ddof=1) * n_clusters, by_rows)
        scores = np.abs(sums.sum(axis=2)) / np.sqrt(variances + 1e-300)
        return np.log(np.maximum(2 * stdtr(n_clusters - 1, -scores), 1e-300))


def less_means(columns: Floats, labels: Integers) -> Floats:
    labels, known = np.unique(labels, return_inverse=True)[1], ~np.isnan(columns)
    sums = np.array([np.bincount(labels, column) for column in np.nan_to_num(columns)])
    sizes = np.array([np.bincount(labels, column) for column in known])
    left = columns - (sums / np.maximum(sizes, 1))[:, labels]
    return np.where(np.abs(left) <= 1e-12 * np.abs(columns), 0, left)  # rounding is no change
