"""Tests of pairs of labels on their residuals.

Labels that are independent given x have residuals whose product has mean zero, everywhere. One test
looks at its mean over all rows: the generalised covariance measure of Shah and Peters (2020). That
is blind to a dependence whose sign changes with x, so a second compares its means between groups of
rows: those of each feature, and the strata of each label's boundary.
"""

import numpy as np
from scipy.special import log_ndtr

from pgmx.algorithms.independence.strata import Groups, strata
from pgmx.algorithms.least_squares import less_means
from pgmx.algorithms.multilabel.scaling import MOST_PAIRED
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.residuals.effects import Effect, effect_in_residuals
from pgmx.algorithms.residuals.regressors import Regressors
from pgmx.algorithms.residuals.smoothing import Residuals
from pgmx.algorithms.residuals.weak_features import Bias

_SIGN_SHARE = 0.1  # of the significance level, for the test of changing signs
# The correlation that may be left in the residuals of two labels with the same predictions. More
# stops false edges where the features act roughly, and misses weak edges between similar labels.
_UNLEARNED_SHARE = 0.1
HARMLESS_BIAS = 1  # in standard errors; allowing for less would cost every pair some power
_MOST_BIAS = 2  # likewise; without a bound, more rows would bring no more power
_MOST_PRODUCTS = 2e9  # the work of the test of signs, past which it looks at fewer features
_ROWS_A_STRATUM = 30  # on average; thinner strata add more degrees of freedom than evidence


class PairTests:
    """What the labels' tasks share. Label i has the targets from `starts[i]` to `starts[i + 1]`."""

    def __init__(
        self,
        regressors: Regressors,
        residuals: Residuals,
        starts: Integers,
        boundaries: list[list[int]],
        bias: Bias | None = None,
    ) -> None:
        self.regressors, self.residuals = regressors, residuals
        self.starts, self.boundaries = starts, boundaries
        self.steady_log_p = covariance_log_p(residuals, bias)
        # The features along which a sign may change: with many labels, the most used and fullest.
        groups, (n_rows, n_targets) = regressors.groups, residuals.values.shape
        sizes = np.bincount(groups.owners, np.diff(groups.members.indptr), groups.n_partitions)
        uses = np.bincount([f for found in boundaries for f in found], minlength=len(sizes))
        ranked = np.lexsort((-sizes, -uses))[:MOST_PAIRED]
        ranked = ranked[sizes[ranked] > 0]
        self.switches = ranked[sizes[ranked].cumsum() * n_targets**2 <= _MOST_PRODUCTS]
        self.groups = Groups([regressors.levels(feature) for feature in self.switches], n_rows)

    def partition(self, label: int, number: int) -> Integers:
        """The groups of a switch. After the switches come the strata of the label's boundary."""
        if number < len(self.switches):
            return self.regressors.levels(self.switches[number])
        codes, boundary = self.regressors.table.codes, self.boundaries[label]
        while (found := strata(codes[boundary])).max() * _ROWS_A_STRATUM > len(found):
            boundary = boundary[:-1]
        return found

    def of_label(self, label: int) -> Floats:
        return self.residuals.values[:, self.starts[label] : self.starts[label + 1]]

    def effect(self, label: int, other: int, number: int) -> Effect:
        """`number` is that of the partition in which the sign changes, or -1."""
        groups = None if number < 0 else self.partition(label, number)
        return effect_in_residuals(self.of_label(label), self.of_label(other), groups)


def residual_tests(tests: PairTests, label: int) -> tuple[Floats, Integers]:
    """Against every label: the log p-value, and the partition that gave it, or -1 for all rows.

    Labels with many states are tested state against state, with Bonferroni's correction.
    """
    residuals = tests.residuals
    n_rows, n_targets = residuals.values.shape
    own_strata = Groups([tests.partition(label, len(tests.switches))], n_rows)
    log_p, partitions = np.zeros(n_targets), np.full(n_targets, -1)
    for target in range(*tests.starts[label : label + 2]):
        products, *variances = (field * field[:, [target]] for field in residuals[:3])
        changing = np.vstack(
            [g.log_p_of_equal_means(products, *variances) for g in (tests.groups, own_strata)]
        )
        # Both labels of a pair run this test, so each has half of the share.
        changing += np.log(2 * len(changing) / _SIGN_SHARE)
        found = np.vstack([tests.steady_log_p[target] - np.log1p(-_SIGN_SHARE), changing])
        partitions = np.where(found.min(axis=0) < log_p, found.argmin(axis=0) - 1, partitions)
        log_p = np.minimum(log_p, found.min(axis=0))
    widths = np.diff(tests.starts)
    best = np.lexsort((log_p, np.arange(len(widths)).repeat(widths)))[tests.starts[:-1]]
    return np.minimum(log_p[best] + np.log(widths * widths[label]), 0), partitions[best]


def or_changing_sign(log_p: float, stratum: Integers, first: Floats, second: Floats) -> float:
    """Shares the level of a pair's test with one of how their residuals covary in each stratum."""
    first, second = (less_means(own.T, stratum).T for own in (first, second))
    sizes = np.bincount(stratum)[stratum, None]
    inflation = sizes / np.maximum(sizes - 1, 1)  # centring takes a row from each stratum
    spreads = [values**2 - less_means(values.T**2, stratum).T for values in (first, second)]
    products, expected = (
        (a[:, :, None] * b[:, None]).reshape(len(a), -1) for a, b in ((first, second), spreads)
    )
    variances = inflation * products**2, inflation * expected
    changing = Groups([stratum], len(stratum)).log_p_of_equal_means(products, *variances)
    changing += np.log(changing.size / _SIGN_SHARE)
    return min(log_p - np.log1p(-_SIGN_SHARE), changing.min(), 0)


def covariance_log_p(residuals: Residuals, bias: Bias | None = None) -> Floats:
    """(targets, targets). Each of a pair is taken as random in turn, and the larger p holds."""
    values, squares, variances, probabilities = residuals
    covariance, spread = values.T @ values, variances.T @ squares + 1e-12
    direction, error = np.sign(covariance), np.sqrt(spread)
    scores = np.abs(covariance) / error - _rough_bias(probabilities, direction, error)
    if bias is not None:
        # None of a harmless bias is allowed for, and nearly all of one that may be large.
        harmless = (HARMLESS_BIAS * bias.reliability) ** 2
        share = np.maximum(1 - harmless * spread / (bias.size**2 + bias.variance + 1e-12), 0)
        scores -= share * np.maximum(direction * bias.size, 0) / error
        scores /= np.sqrt(1 + share * bias.variance / spread)
    skewness = (variances * (1 - 2 * probabilities)).T @ (squares * values) / error**3
    kurtosis = variances.T @ (squares * values**2) / spread**2
    scores = _saddlepoint_scores(np.maximum(scores, 0), direction * skewness, kurtosis)
    return np.log(2) + log_ndtr(-np.minimum(scores, scores.T))


def _rough_bias(probabilities: Floats, direction: Floats, error: Floats) -> Floats:
    """How many standard errors of a covariance may come from shapes that neither fit followed.

    That part is correlated about as the parts that they did learn, and is no larger than those.
    """
    centred = probabilities - probabilities.mean(axis=0)
    norms = np.linalg.norm(centred, axis=0) + 1e-12
    learned = np.maximum(direction * (centred.T @ centred), 0)
    bias = _UNLEARNED_SHARE * np.sqrt(len(centred)) * learned / np.outer(norms, norms)
    return np.minimum(np.clip(bias - HARMLESS_BIAS, 0, _MOST_BIAS), learned / error)


def _saddlepoint_scores(scores: Floats, skewness: Floats, kurtosis: Floats) -> Floats:
    """Gaussian scores for sums with heavier tails: where labels are rare, a few rows make the sum.

    The sum is taken as a difference of two Poisson counts with the same first four cumulants, and
    its score is the signed root of the deviance.
    """
    rate = 1 / np.clip(kurtosis, 1e-6, 1e12)
    balance = np.clip(skewness * np.sqrt(rate), -0.5, 1)
    up, down = rate * (1 + balance) / 2, rate * (1 - balance) / 2
    count = scores * np.sqrt(rate) + up - down
    tilt = (count + np.sqrt(count**2 + 4 * up * down)) / (2 * up)
    deviance = 2 * (count * np.log(tilt) - up * (tilt - 1) - down * (1 / tilt - 1))
    return np.minimum(scores, np.sqrt(np.maximum(deviance, 0)))
