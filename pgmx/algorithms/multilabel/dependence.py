"""A hierarchy of the labels, by how much their held-out errors y - p(y|x) go together.

Labels that are independent given x have uncorrelated errors. A test of two rare labels has no
power, though, even where each excludes the other. So groups are also tested as wholes, by their
summed errors: a rare label then joins the group whose total it takes from. And a dependence whose
sign changes with x has no covariance at all, so products of errors are also tested against each
feature.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from pgmx.algorithms.multilabel.indicators import Indicators
from pgmx.algorithms.multilabel.protocols import Factor, Matrix, Partition
from pgmx.algorithms.multilabel.scaling import MOST_PAIRED, Scaling, dense, fullest_columns

_MOST_SWITCHED = 40  # indicators in the test of changing signs, whose time grows with their square


class Merge(NamedTuple):
    left: Factor
    right: Factor
    log_p_value: float


class Hierarchy(NamedTuple):
    pair_log_p: np.ndarray
    merges: list[Merge]
    masses: np.ndarray  # each label's sum of squared errors

    def significant_groups(self, level: float) -> Partition:
        return cut(self.merges, self._n_significant(level))

    def largest_groups(self, level: float) -> Partition:
        """Where the largest groups are still apart, having taken in what stray labels they can."""
        first = self._n_significant(level)
        lighter = [
            min(self.masses[list(left)].sum(), self.masses[list(right)].sum())
            for left, right, _ in self.merges[first:]
        ]
        return cut(self.merges, first + int(np.argmax(lighter)) if lighter else first)

    def _n_significant(self, level: float) -> int:
        failing = (n for n, merge in enumerate(self.merges) if merge.log_p_value > np.log(level))
        return next(failing, len(self.merges))


def pair_scores(truth: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """|z| for the covariance of the errors of each two columns."""
    errors, variances = truth - probabilities, probabilities * (1 - probabilities)
    squares = errors**2
    # The observed variance alone is too small where two rare labels happen never to meet.
    spread = np.maximum(squares.T @ squares, variances.T @ variances)
    return _scores(errors.T @ errors, spread)


def pair_log_p_values(
    indicators: Indicators, truth: np.ndarray, probabilities: np.ndarray, X: Matrix
) -> np.ndarray:
    """(labels, labels), from the stronger of the two tests of a pair."""
    steady = _log_p(pair_scores(truth, probabilities))
    changing = _changing_log_p(truth, probabilities, X) + np.log(2)
    return by_label(np.minimum(steady, changing), np.bincount(indicators.labels))


def by_label(log_p: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """(labels, labels) from the pairs of their so many columns, with Bonferroni's correction."""
    firsts = widths.cumsum() - widths
    least = np.minimum.reduceat(np.minimum.reduceat(log_p, firsts), firsts, axis=1)
    return np.minimum(least + np.log(np.outer(widths, widths)), 0)


def merge_order(pair_log_p: np.ndarray, errors: np.ndarray) -> list[Merge]:
    """Merge the two most dependent groups until one is left. `errors` is (rows, labels)."""
    n_rows, n_labels = errors.shape
    groups: list[Factor] = [(label,) for label in range(n_labels)]
    sums, strongest = errors.T.copy(), pair_log_p.copy()
    squares, sizes = sums**2, np.ones(n_labels)
    between = pair_log_p + np.diag(np.full(n_labels, np.inf))
    merges = []
    for _ in range(n_labels - 1):
        keep, drop = sorted(divmod(int(between.argmin()), n_labels))
        merges.append(Merge(groups[keep], groups[drop], float(between[keep, drop])))
        groups[keep], groups[drop] = tuple(sorted(groups[keep] + groups[drop])), ()
        sizes[keep] += sizes[drop]
        sums[keep] += sums[drop]
        squares[keep] = sums[keep] ** 2
        strongest[keep] = strongest[:, keep] = np.minimum(strongest[keep], strongest[drop])

        totals = squares.sum(axis=1)
        spread = np.maximum(squares @ squares[keep], totals * totals[keep] / n_rows)
        as_wholes = _log_p(_scores(sums @ sums[keep], spread))
        log_p = np.minimum(as_wholes, strongest[keep] + np.log(sizes * sizes[keep]))
        log_p[[not group or place == keep for place, group in enumerate(groups)]] = np.inf
        between[keep] = between[:, keep] = log_p
        between[drop] = between[:, drop] = np.inf
    return merges


def cut(merges: list[Merge], n_merges: int) -> Partition:
    """The groups after the first so many merges."""
    groups: set[Factor] = {(label,) for label in range(len(merges) + 1)}
    for left, right, _ in merges[:n_merges]:
        groups -= {left, right}
        groups.add(tuple(sorted(left + right)))
    return tuple(sorted(groups))


def _changing_log_p(truth: np.ndarray, probabilities: np.ndarray, X: Matrix) -> np.ndarray:
    """Whether any feature moves the product of two columns' errors. Zero where not tested."""
    log_p = np.zeros((truth.shape[1],) * 2)
    X = X[:, fullest_columns(X, MOST_PAIRED)]
    switches = dense(Scaling.learn(X).apply(X))
    if not switches.shape[1]:
        return log_p
    # A sign may also change between the middle of a feature and its ends.
    switches = np.hstack([switches, np.abs(switches[:, (switches < 0).any(axis=0)])])
    switches -= switches.mean(axis=0)
    squares = switches**2
    errors, variances = truth - probabilities, probabilities * (1 - probabilities)
    columns = np.argsort(-(errors**2).sum(axis=0), kind="stable")[:_MOST_SWITCHED]
    for place, column in enumerate(columns[1:], start=1):
        others = columns[:place]
        products = errors[:, others] * errors[:, [column]]
        expected = variances[:, others] * variances[:, [column]]
        spread = np.maximum(squares.T @ products**2, squares.T @ expected)
        scores = _scores(switches.T @ products, spread)
        log_p[column, others] = _log_p(scores.max(axis=0)) + np.log(switches.shape[1])
        log_p[others, column] = log_p[column, others]
    return log_p


def _scores(sums: np.ndarray, variances: np.ndarray) -> np.ndarray:
    return np.abs(sums) / np.sqrt(variances + 1e-12)  # a label may have no error at all


def _log_p(scores: np.ndarray) -> np.ndarray:
    return np.log(2) + log_ndtr(-scores)
