"""Pairs of labels given all features: by counts where a boundary suffices, else by residuals."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pgmx._blas import one_blas_thread
from pgmx.algorithms.dependent_rows.weighing import Weighing
from pgmx.algorithms.label_factors.searches import Neighbourhood, Search, composition_neighbourhood
from pgmx.algorithms.label_factors.significance import PValues, are_copies
from pgmx.algorithms.multilabel.dependence import by_label
from pgmx.algorithms.multilabel.protocols import Run
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.residuals.boundaries import (
    BoundaryEffects,
    boundary_suffices,
)
from pgmx.algorithms.residuals.effects import Effect, log_table_probability
from pgmx.algorithms.residuals.pair_tests import (
    PairTests,
    covariance_log_p,
    or_changing_sign,
    residual_tests,
)
from pgmx.algorithms.residuals.regression import Fit, fit_target
from pgmx.algorithms.residuals.regressors import Regressors, strata
from pgmx.algorithms.residuals.smoothing import one_hot, residuals_of
from pgmx.algorithms.residuals.weak_features import outnumber_rows, weak_feature_bias
from pgmx.data.dataset import Dataset

Proposals = Mapping[tuple[int, int], list[int]]
"""Pairs of labels that a search found dependent, and the variables that it was given."""


class Evidence(NamedTuple):
    """What a search found. Labels are known by their positions, and features as variables."""

    p_values: PValues
    features: list[list[int]]
    effect: Callable[[int, int], Effect | None]
    """Of a pair, in the first label's test."""
    residuals: Callable[[int], Floats]
    """(rows, targets) of a label."""
    found: Sequence[Neighbourhood]
    doubtful: PValues | None = None
    """Where the features outnumber the rows: what the tests say if the fits are trusted."""

    @classmethod
    def of(cls, table: Dataset, labels: list[int], found: Sequence[Neighbourhood]) -> "Evidence":
        effects = BoundaryEffects(table, labels, found)
        features = [own.features for own in found]
        return cls(PValues.of(found), features, effects.effect, effects.residuals, found)


def given_all_features(table: Dataset, search: Search, run: Run) -> Evidence:
    """`table` keeps its numbers, and `search` tests its bins."""
    found = run(composition_neighbourhood, search, description="ILF-Compo")
    features = sorted(set(search.features).intersection(table.varying.tolist()))
    place = {variable: index for index, variable in enumerate(features)}
    regressors = Regressors(table.select(features))
    targets = [one_hot(table.codes[label]) for label in search.labels]
    boundaries = [[place[v] for v in own.features] for own in found]
    with one_blas_thread():
        suffices = [*map(partial(boundary_suffices, regressors), targets, boundaries)]
        by_counts = np.outer(suffices, suffices)
        counted, effects = PValues.of(found), BoundaryEffects(table, search.labels, found)
        for i, j in np.argwhere(by_counts & (counted.log_p < math.log(search.alpha))):
            # The chi-square's tail is too light where two rare labels meet once or twice.
            if (counts := effects.counts(i, j)) is not None:
                counted.log_p[i, j] = max(counted.log_p[i, j], log_table_probability(counts))
        if by_counts.all():
            return Evidence.of(table, search.labels, found)._replace(p_values=counted)
        tests = _fit_labels(regressors, targets, boundaries, run)
        outcomes = run(residual_tests, tests, description="Residual tests")
    log_p, partitions = map(np.array, zip(*outcomes, strict=True))

    def effect(i: int, j: int) -> Effect | None:
        return effects.effect(i, j) if by_counts[i, j] else tests.effect(i, j, partitions[i, j])

    def beside_counts(log_p: Floats) -> PValues:
        if table.is_dependent:  # The counts' tests have weighed their rows already.
            labels = range(len(log_p))
            weighing = Weighing(table, [tests.of_label(i).T for i in labels])
            log_p = np.array([weighing.log_p_values(log_p[i], i, labels, []) for i in labels])
        log_p = np.where(by_counts, counted.log_p, log_p)
        return PValues(log_p, by_counts & counted.tested_twice, counted.joinable)

    doubtful = None
    if outnumber_rows(regressors):
        trusting = by_label(covariance_log_p(tests.residuals), np.diff(tests.starts))
        doubtful = beside_counts(np.minimum(log_p, trusting))
    used = [[features[f] for f in boundary] for boundary in tests.boundaries]
    return Evidence(beside_counts(log_p), used, effect, tests.of_label, found, doubtful)


def confirming(
    evidence: Evidence, table: Dataset, labels: list[int], proposed: Proposals
) -> PValues:
    """Only the pairs that another search proposed may be joined, and copies.

    Labels that are dependent given the features share a factor. Others can still do so, as in an
    exclusive or, where the sign of their dependence changes with what that search was given.
    """
    log_p, tested_twice = evidence.p_values.log_p.copy(), evidence.p_values.tested_twice.copy()
    valid, joinable = evidence.p_values.valid_log_p(), are_copies(table.codes[labels])
    for (i, j), given in proposed.items():
        both_ways = [i, j], [j, i]
        joinable[both_ways] = True
        states = [variable for variable in given if variable not in table.numbers]
        if states and not table.is_dependent:  # the test of signs takes rows for independent
            residuals, stratum = map(evidence.residuals, (i, j)), strata(table.codes[states])
            log_p[both_ways] = or_changing_sign(valid[i, j], stratum, *residuals)
            tested_twice[both_ways] = False
    return PValues(log_p, tested_twice, joinable)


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
