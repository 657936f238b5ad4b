"""Two tests of partial correlation that hold on dependent rows: of levels, and of changes.

Columns are as for `worth_of_rows`. Those of a pair are tested one by one, by Bonferroni's rule.
"""

import numpy as np
from scipy.special import log_ndtr, stdtr

from pgmx.algorithms.dependent_rows.worth import worth_of_rows
from pgmx.algorithms.least_squares import less_means, standardized
from pgmx.algorithms.protocols import Floats, Integers, Variables
from pgmx.data.dataset import N_BLOCKS, Dataset


class Correlations:
    """The likelihood ratio, on as many rows as a pair's are worth; or, with `clusters`, a t-test.

    That sums the residuals' products within each run of `clusters`. So it holds if they are still
    dependent, or vary in size, or are as rare as the changes of a state that seldom switches.
    """

    def __init__(
        self,
        columns: Floats,
        starts: Integers,
        weights: Floats,
        worth: Floats,
        clusters: Integers | None = None,
    ):
        self._values = standardized(columns, weights) * np.sqrt(weights / weights.sum())
        self._gram = self._values @ self._values.T
        self._columns = [own.tolist() for own in np.split(np.arange(len(columns)), starts[1:])]
        self._worth, self._n_samples, self._clusters = worth, weights.sum(), clusters

    def log_p_values(self, x: int, ys: Variables, given: Variables) -> Floats:
        if not len(ys):
            return np.zeros(0)
        widths, n = np.array([len(self._columns[y]) for y in ys]), len(self._columns[x])
        tested, known = ([c for v in own for c in self._columns[v]] for own in ([x, *ys], given))
        among, across = self._gram[np.ix_(known, known)], self._gram[np.ix_(known, tested)]
        slopes = np.linalg.solve(among + 1e-12 * np.eye(len(known)), across)
        left = self._gram[tested, tested] - (slopes * across).sum(axis=0)
        left[left <= 1e-10] = np.inf  # nothing is left to correlate
        worth = self._worth[x, ys].repeat(widths)
        if self._clusters is None:
            products = self._gram[np.ix_(tested[:n], tested[n:])] - across[:, :n].T @ slopes[:, n:]
            explained = np.minimum(products**2 / np.outer(left[:n], left[n:]), 1 - 1e-12)
            n_rows = np.maximum(self._n_samples * worth - len(given), 0)
            log_p = np.log(2) + log_ndtr(-np.sqrt(-n_rows * np.log1p(-explained)))
        else:
            residuals = self._values[tested] - slopes.T @ self._values[known]
            residuals[np.isinf(left)] = 0
            log_p = _t_test(residuals[:n, None] * residuals[n:], self._clusters, worth, len(given))
        log_p = np.minimum.reduceat(log_p.min(axis=0), widths.cumsum() - widths)
        return np.minimum(log_p + np.log(n * widths), 0)


def _t_test(products: Floats, clusters: Integers, worth: Floats, n_given: int) -> Floats:
    """Of [x's column, y's column, row] against a mean of zero."""
    if len(starts := np.flatnonzero(np.diff(clusters, prepend=-1))) < n_given + 3:
        return np.zeros(products.shape[:2])
    sums = np.add.reduceat(products, starts, axis=2)
    by_rows = np.einsum("xyr,xyr->xy", products, products) / worth
    variances = np.maximum(sums.var(axis=2, ddof=1) * len(starts), by_rows)
    scores = np.abs(sums.sum(axis=2)) / np.sqrt(variances + 1e-300)
    return np.log(np.maximum(2 * stdtr(len(starts) - 1, -scores), 1e-300))


def of_changes(table: Dataset, columns: Floats, starts: Integers) -> Correlations:
    """Whether two variables change together, from row to row or within their groups.

    Differences keep every linear relation, and lose what drifts or belongs to a group.
    """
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
    return Correlations(changes, starts, table.row_weights[rows], worth, clusters)
