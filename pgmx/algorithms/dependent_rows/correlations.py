"""Two tests of partial correlation that hold on dependent rows: of levels, and of changes.

Columns are as for `worth_of_rows`. Those of a pair are tested one by one, by Bonferroni's rule.
"""

import numpy as np
from scipy.special import log_ndtr, stdtr

from pgmx.algorithms.dependent_rows.worth import standardized, worth_of_rows
from pgmx.algorithms.protocols import Floats, Integers, Variables
from pgmx.data.dataset import N_BLOCKS, Dataset


class _Correlations:
    def __init__(self, columns: Floats, starts: Integers, weights: Floats, worth: Floats):
        self._values = standardized(columns, weights) * np.sqrt(weights / weights.sum())
        self._columns = np.split(np.arange(len(columns)), starts[1:])
        self._worth, self._n_samples = worth, weights.sum()

    def log_p_values(self, x: int, ys: Variables, given: Variables) -> Floats:
        if not len(ys):
            return np.zeros(0)
        widths = np.array([len(self._columns[y]) for y in ys])
        left, n_own = self._of([x, *ys]), len(self._columns[x])
        if len(given):
            known = self._of(given)
            left -= (
                np.linalg.solve(known @ known.T + 1e-12 * np.eye(len(known)), known @ left.T).T
                @ known
            )
        left *= (left**2).sum(axis=1, keepdims=True) > 1e-12
        worth = self._worth[x, ys].repeat(widths)
        log_p = self._log_p(left[:n_own], left[n_own:], worth, len(given)).min(axis=0)
        log_p = np.minimum.reduceat(log_p, widths.cumsum() - widths)
        return np.minimum(log_p + np.log(n_own * widths), 0)

    def _of(self, variables: Variables) -> Floats:
        return self._values[np.concatenate([self._columns[v] for v in variables])]

    def _log_p(self, xs: Floats, ys: Floats, worth: Floats, n_given: int) -> Floats:
        """(xs, ys), from their residuals."""
        raise NotImplementedError


class Levels(_Correlations):
    """The likelihood ratio, on as many rows as the pair's are worth."""

    def _log_p(self, xs: Floats, ys: Floats, worth: Floats, n_given: int) -> Floats:
        explained = (xs @ ys.T) ** 2 / (np.outer((xs**2).sum(1), (ys**2).sum(1)) + 1e-300)
        n_rows = np.maximum(self._n_samples * worth - n_given, 0)
        return np.log(2) + log_ndtr(-np.sqrt(-n_rows * np.log1p(-explained.clip(max=1 - 1e-12))))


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
            changes = _less_means(columns[:, rows], cells)
            clusters = cells if cells[-1] >= N_BLOCKS else np.arange(len(rows))
        else:
            rows, changes = order[1:][is_same], np.diff(columns[:, order])[:, is_same]
            if len(rows) >= 2 * len(np.unique(times[rows])):
                changes = _less_means(changes, times[rows])
            # Longer blocks allow for more dependence, and leave the t-test fewer of them.
            blocks = np.arange(len(rows)) // round(len(rows) ** (1 / 3))
            clusters = groups[rows] if len(np.unique(groups)) >= N_BLOCKS else blocks
            # The changes of a smooth series outlast any block.
            worth = worth_of_rows(table.take(rows), changes, starts)
        super().__init__(changes, starts, table.row_weights[rows], worth)
        self._starts = np.flatnonzero(np.diff(clusters, prepend=-1))

    def _log_p(self, xs: Floats, ys: Floats, worth: Floats, n_given: int) -> Floats:
        if (n_clusters := len(self._starts)) < n_given + 3:
            return np.zeros((len(xs), len(ys)))
        products = xs[:, None] * ys
        sums = np.add.reduceat(products, self._starts, axis=2)
        by_rows = (products**2).sum(axis=2) / worth
        variances = np.maximum(sums.var(axis=2, ddof=1) * n_clusters, by_rows)
        scores = np.abs(sums.sum(axis=2)) / np.sqrt(variances + 1e-300)
        return np.log(np.maximum(2 * stdtr(n_clusters - 1, -scores), 1e-300))


def _less_means(columns: Floats, labels: Integers) -> Floats:
    labels, known = np.unique(labels, return_inverse=True)[1], ~np.isnan(columns)
    sums = np.array([np.bincount(labels, column) for column in np.nan_to_num(columns)])
    sizes = np.array([np.bincount(labels, column) for column in known])
    left = columns - (sums / np.maximum(sizes, 1))[:, labels]
    return np.where(np.abs(left) <= 1e-12 * np.abs(columns), 0, left)  # rounding is no change
