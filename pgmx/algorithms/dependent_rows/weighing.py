"""One rule for every test and score on dependent rows.

A test's result stands as far as one of three things bears it out: its own statistic, cut to what
the rows are worth; a correlation on as few rows; or a correlation of changes. A score is trusted on
the pairs that such tests join, and on any other pair pays what chance would gain. So no result is
stronger than it would have been, and where rows are worth their number, nothing changes.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, chdtri
from scipy.stats import rankdata

from pgmx.algorithms.dependent_rows.correlations import Correlations, of_changes
from pgmx.algorithms.dependent_rows.worth import worth_of_rows
from pgmx.algorithms.least_squares import less_means, standardized
from pgmx.algorithms.protocols import ChargedScore, Floats, Integers, Mask, Score, Variables
from pgmx.data.dataset import Dataset
from pgmx.data.rows.canonical import sorted_rows

# About the level at which a score admits an edge between independent rows.
LEVEL = 0.002
# Of a variable's states, so many of the commonest stand for it. More would only cost time.
_MOST_STATES = 4
# A regression on all other columns is tried where each has this many rows.
_ROWS_A_COLUMN = 5
# A log p-value that passes any level, so that the slow test of changes is not needed.
_SETTLED = -25
# Below this, a p-value is no float. Its log then falls by half of the statistic.
_LEAST_LOG_P = -600
# The cells of two other parents of 4 bins, in each of which chance may fit a pair anew.
_OTHER_CELLS = 16


class Weighing:
    """Of variables that each have some columns of numbers: (columns, rows), NaN for a gap."""

    def __init__(self, table: Dataset, columns: Sequence[Floats]):
        self.freedom = np.array([len(own) for own in columns])
        values, starts = self._tested = _stacked(columns)
        self._table = table
        if table.n_lags:
            views = [_beyond_the_past(values, table.lags.repeat(self.freedom) < 0, table)]
        else:
            ranks = rankdata(values, axis=1, nan_policy="omit")
            views = [ranks]
            if _ROWS_A_COLUMN * len(ranks) <= table.n_rows:
                # What the other columns leave of one may be its slower part.
                ranks = standardized(ranks, table.row_weights)
                views.append(np.linalg.solve(_regularized(ranks), ranks).astype(float, copy=False))
        self.worth = np.min([worth_of_rows(table, view, starts) for view in views], axis=0)

    @cached_property
    def _levels(self) -> list[Correlations]:
        """In a panel, also between the groups at each time, which no common trend can cause."""
        table, (values, starts) = self._table, self._tested
        views = [(values, self.worth)]
        if table.groups is not None and table.times is not None:
            across = less_means(values, table.times)
            views.append((across, worth_of_rows(table, across, starts)))
        return [Correlations(own, starts, table.row_weights, worth) for own, worth in views]

    @cached_property
    def _changes(self) -> Correlations:
        return of_changes(self._table, *self._tested)

    @classmethod
    def of(cls, table: Dataset) -> "Weighing":
        """Of the table's own variables."""
        table = sorted_rows(table)  # so that ties fall alike, whatever the order of the rows
        columns = [_columns_of(table, v) for v in range(table.n_variables)]
        weighing = cls(table, columns)
        weighing.freedom = np.maximum(table.arrays.variables["n_seen"].astype(np.int64) - 1, 1)
        # A number's square shows the relations that its line misses.
        for v in table.numbers.keys() & table.varying.tolist():
            columns[v] = np.vstack([columns[v], (columns[v] - np.nanmean(columns[v])) ** 2])
        weighing._tested = _stacked(columns)
        if table.ids and table.groups is not None:
            # Given the column that names the groups, only time ties their rows. For a mean, a slow
            # column's rows are worth half of what they are for a correlation with its like.
            values, starts = weighing._tested
            own = worth_of_rows(table, less_means(values, table.groups), starts).diagonal()
            own = np.where(own < 1, own / 2, 1)
            weighing.worth[table.ids], weighing.worth[:, table.ids] = own, own[:, None]
        if table.n_lags:  # and a series may follow its own past
            weighing.worth[table.series[:, None] == table.series] = 1
        return weighing

    def log_p_values(self, log_p: Floats, x: int, ys: Variables, given: Variables) -> Floats:
        """From the log p-values of x and each y that took the rows for independent."""
        ys, weighed = np.asarray(ys, np.int64), self._tempered(log_p, x, ys, given)
        # The other tests can only help where that loses more than sharing the level does.
        weaker = np.flatnonzero(weighed > log_p + np.log(3))
        weighed[weaker] = self.strongest(log_p[weaker], x, ys[weaker], given)
        return np.maximum(weighed, log_p)

    def strongest(self, log_p: Floats, x: int, ys: Variables, given: Variables) -> Floats:
        """The least of the tests' log p-values, which share the level equally."""
        tempered = self._tempered(log_p, x, ys, given)
        of_levels = [test.log_p_values(x, ys, given) for test in self._levels]
        least = np.min([tempered, *of_levels], axis=0)
        if len(open_ := np.flatnonzero(least > _SETTLED)):
            found = self._changes.log_p_values(x, np.take(ys, open_), given)
            least[open_] = np.minimum(least[open_], found)
        return np.minimum(least + np.log(2 + len(self._levels)), 0)

    def _tempered(self, log_p: Floats, x: int, ys: Variables, given: Variables) -> Floats:
        ys, given = np.asarray(ys, np.int64), np.asarray(given, np.int64)
        # Those of a table of bins, which no test exceeds.
        n_strata = min(np.prod(self.freedom[given] + 1.0), self._table.n_samples)
        freedom = self.freedom[x] * self.freedom[ys] * n_strata
        bounded = np.maximum(log_p, _LEAST_LOG_P)
        statistics = (chdtri(freedom, np.exp(bounded)) + 2 * (bounded - log_p)) * self.worth[x, ys]
        beyond = np.maximum(statistics - (most := chdtri(freedom, np.exp(_LEAST_LOG_P))), 0)
        return np.log(chdtrc(freedom, np.minimum(statistics, most))) - beyond / 2

    def charges(self) -> Floats:
        """For each pair, the nats that a score may gain by chance beyond what it expects.

        Each parameter gains half the design effect. Once that nears its price, a score takes all
        the parameters that it can: a large table, or one for each independent row.
        """
        effect, parameters = 1 / self.worth, np.outer(self.freedom, self.freedom)
        unpaid = np.maximum(effect - max(np.log(self._table.n_samples) / 2, 1), 0)
        most = np.maximum(parameters * _OTHER_CELLS, self._table.n_samples * self.worth)
        return ((effect - 1) * (chdtri(1, LEVEL) + parameters) + unpaid * most) / 2


def _stacked(columns: Sequence[Floats]) -> tuple[Floats, Integers]:
    """All the columns, and where each variable's start."""
    return np.vstack(columns), np.cumsum([0, *map(len, columns[:-1])])


def _regularized(columns: Floats) -> Floats:
    return columns @ columns.T / columns.shape[1] + 1e-4 * np.eye(len(columns))


def _beyond_the_past(columns: Floats, is_past: Mask, table: Dataset) -> Floats:
    """The present's columns become what the past leaves of them, since that is what a lag tests."""
    columns = standardized(columns, table.row_weights)
    past, present = columns[is_past], columns[~is_past]
    slopes = np.linalg.solve(_regularized(past), past @ present.T / columns.shape[1])
    columns[~is_past] -= slopes.T @ past
    return columns


def _columns_of(table: Dataset, variable: int) -> Floats:
    known, codes = table.known[variable], table.codes[variable]
    if variable in table.numbers or variable in table.ordered:
        return np.where(known, table.column(variable), np.nan)[None]
    sizes = np.bincount(codes[known], minlength=1)
    n_kept = np.clip(np.count_nonzero(sizes) - 1, 1, _MOST_STATES)
    return np.where(known, codes == np.argsort(-sizes, kind="stable")[:n_kept, None], np.nan)


class WeighedScore(ChargedScore):
    """A score that pays a charge for each pair that it joins, so equivalent graphs score alike."""

    def __init__(self, score: Score, charges: Floats):
        super().__init__(score)
        self._charges = np.pad(charges, (0, 1))  # for the padding of parents

    def charges(self, children: Integers, parents: Integers) -> Floats:
        return np.asarray(self._charges[children[:, None], parents].sum(axis=1))
