"""Pairs of labels given all features: by counts where a boundary suffices, else by residuals.

The search for a boundary tries one feature at a time, and loses its power as strata multiply. So
the other features may together explain much of a label, which a score test finds if it is gross.
What it could have missed is allowed for pair by pair.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.special import chdtrc, ndtri

from pgmx._blas import one_blas_thread
from pgmx.algorithms.dependent_rows.weighing import Weighing
from pgmx.algorithms.independence.strata import strata
from pgmx.algorithms.label_factors.searches import Search, composition_neighbourhood
from pgmx.algorithms.label_factors.significance import PValues, are_copies
from pgmx.algorithms.least_squares import less_means
from pgmx.algorithms.multilabel.dependence import by_label
from pgmx.algorithms.multilabel.protocols import Run
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.residuals.effects import Effect, log_table_probability, orthonormal
from pgmx.algorithms.residuals.evidence import Evidence
from pgmx.algorithms.residuals.pair_tests import (
    HARMLESS_BIAS,
    PairTests,
    covariance_log_p,
    or_changing_sign,
    residual_tests,
)
from pgmx.algorithms.residuals.regression import Fit, fit_target
from pgmx.algorithms.residuals.regressors import Regressors
from pgmx.algorithms.residuals.smoothing import as_targets, residuals_of
from pgmx.algorithms.residuals.weak_features import outnumber_rows, weak_feature_bias
from pgmx.data.dataset import Dataset

Proposals = Mapping[tuple[int, int], list[int]]
"""Pairs of labels that a search found dependent, and the variables that it was given."""
_LEVEL = 1e-3  # of the score test; a higher one sends more labels to the slower test of residuals
_ROWS_A_COLUMN = 3  # with fewer, the allowance costs more power than the test of residuals does


class GivenAllFeatures(Evidence):
    """`table` keeps its numbers, and `search` tests its bins.

    Where the features outnumber the rows, `doubtful` is what the tests say if the fits are trusted.
    """

    def __init__(self, table: Dataset, search: Search, run: Run) -> None:
        found = run(composition_neighbourhood, search, description="ILF-Compo")
        super().__init__(table, search.labels, found)
        self.doubtful: PValues | None = None
        features = sorted(set(search.features).intersection(table.varying.tolist()))
        place = {variable: index for index, variable in enumerate(features)}
        regressors = Regressors(table.select(features))
        targets = [as_targets(table.codes[label]) for label in search.labels]
        boundaries = [[place[v] for v in own.features] for own in found]
        with one_blas_thread():
            suffices = [*map(partial(_boundary_suffices, regressors), targets, boundaries)]
            self._by_counts, log_p = np.outer(suffices, suffices), self.p_values.log_p
            for i, j in np.argwhere(self._by_counts & (log_p < math.log(search.alpha))):
                # The chi-square's tail is too light where two rare labels meet once or twice.
                if (counts := self.counts(i, j)) is not None:
                    log_p[i, j] = max(log_p[i, j], log_table_probability(counts))
                pair = targets[i], targets[j]
                log_p[i, j] = _allowing_for_the_rest(log_p[i, j], regressors, *pair, boundaries[i])
            if self._by_counts.all():
                return
            self._tests = tests = _fit_labels(regressors, targets, boundaries, run)
            outcomes = run(residual_tests, tests, description="Residual tests")
        log_p, self._partitions = map(np.array, zip(*outcomes, strict=True))
        if outnumber_rows(regressors):
            trusting = by_label(covariance_log_p(tests.residuals), np.diff(tests.starts))
            self.doubtful = self._beside_counts(np.minimum(log_p, trusting))
        self.p_values = self._beside_counts(log_p)
        self.features = [[features[f] for f in boundary] for boundary in tests.boundaries]

    def effect(self, label: int, other: int) -> Effect | None:
        if self._by_counts[label, other]:
            return super().effect(label, other)
        return self._tests.effect(label, other, self._partitions[label, other])

    def residuals(self, label: int) -> Floats:
        return super().residuals(label) if self._by_counts.all() else self._tests.of_label(label)

    def confirm(self, proposed: Proposals) -> None:
        """Only the pairs that another search proposed may be joined, and copies.

        Labels that are dependent given the features share a factor. Others can still do so, as in
        an exclusive or, where the sign of their dependence changes with what that search was given.
        """
        table, (log_p, tested_twice, joinable) = self.table, self.p_values
        valid, joinable[:] = self.p_values.valid_log_p(), are_copies(table.codes[self.labels])
        for (i, j), given in proposed.items():
            both_ways = [i, j], [j, i]
            joinable[both_ways] = True
            states = [variable for variable in given if variable not in table.numbers]
            if states and not table.is_dependent:  # the test of signs takes rows for independent
                residuals, stratum = map(self.residuals, (i, j)), strata(table.codes[states])
                log_p[both_ways] = or_changing_sign(valid[i, j], stratum, *residuals)
                tested_twice[both_ways] = False

    def _beside_counts(self, log_p: Floats) -> PValues:
        counted, labels = self.p_values, range(len(log_p))
        if self.table.is_dependent:  # The counts' tests have weighed their rows already.
            weighing = Weighing(self.table, [self.residuals(i).T for i in labels])
            log_p = np.array([weighing.log_p_values(log_p[i], i, labels, []) for i in labels])
        log_p = np.where(self._by_counts, counted.log_p, log_p)
        return PValues(log_p, self._by_counts & counted.tested_twice, counted.joinable)


def _boundary_suffices(regressors: Regressors, targets: Floats, boundary: Sequence[int]) -> bool:
    """Whether the other features, taken together, say nothing more about a label."""
    table = regressors.table
    if table.numbers:
        return False
    if len(boundary) == table.n_variables:
        return True
    n_outside = np.count_nonzero(~np.isin(regressors.owners, boundary))
    if regressors.left_out_variance or _ROWS_A_COLUMN * n_outside > table.n_rows:
        return False
    residuals = less_means(targets.T, strata(table.codes[list(boundary)])).T
    statistics = (regressors.project(residuals) ** 2).sum(axis=0)
    variances = regressors.leverages @ residuals**2 / len(regressors.spectrum.variances)
    freedom = max(_rank_outside(regressors, boundary), 1)
    p_values = chdtrc(freedom, statistics / np.maximum(variances, 1e-9))
    return bool(p_values.min() * len(p_values) > _LEVEL)


def _allowing_for_the_rest(
    log_p: float, regressors: Regressors, first: Floats, second: Floats, boundary: Sequence[int]
) -> float:
    """A log p-value from counts, less the evidence that goes once all features are regressed out.

    The score test misses a share z √(2 columns) / rows of a label's variance, which can bias the
    test of a pair by √rows times as many standard errors.
    """
    n_rows = regressors.table.n_rows
    if len(boundary) == regressors.table.n_variables:
        return log_p
    rank = _rank_outside(regressors, boundary)
    if -ndtri(_LEVEL) * np.sqrt(2 * rank / n_rows) <= HARMLESS_BIAS:
        return log_p
    stratum = strata(regressors.table.codes[list(boundary)])
    a, b = (orthonormal(less_means(own.T, stratum).T).astype(float) for own in (first, second))
    along_a, along_b = regressors.project(a), regressors.project(b)
    whole, across = a.T @ b, a.T @ b - along_a.T @ along_b
    left_a, left_b = (np.maximum(1 - (along**2).sum(axis=0), 1e-6) for along in (along_a, along_b))
    before = n_rows * (whole**2).sum() + 1e-12
    after = (n_rows - rank) * (across**2 / np.outer(left_a, left_b)).sum()
    # A chi-square is worth half its value in log p, but overstates the evidence of rare labels.
    return log_p + min(before / 2, -log_p) * max(1 - after / before, 0)


def _rank_outside(regressors: Regressors, boundary: Sequence[int]) -> int:
    n_inside = int(np.isin(regressors.owners, boundary).sum())
    return max(len(regressors.spectrum.variances) - n_inside, 0)


def _fit_labels(
    regressors: Regressors, targets: list[Floats], boundaries: list[list[int]], run: Run
) -> PairTests:
    _ = regressors.components  # computed once, before the tasks share it
    items = [(y, known) for ys, known in zip(targets, boundaries, strict=True) for y in ys.T]
    fits = run(_fit, regressors, items, description="Regressions")
    starts = np.cumsum([0, *(ys.shape[1] for ys in targets)])
    needed = [
        sorted({feature for fit in fits[start:stop] for feature in fit.features})
        for start, stop in pairwise(starts)
    ]
    stacked = np.hstack(targets)
    residuals, smoothed = residuals_of(regressors, stacked, fits)
    bias = None if smoothed is None else weak_feature_bias(regressors, stacked, fits, smoothed)
    return PairTests(regressors, residuals, starts, needed, bias)


def _fit(regressors: Regressors, item: tuple[Floats, list[int]]) -> Fit:
    return fit_target(regressors, *item)
