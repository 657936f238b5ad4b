"""ILF-Compo's default: exact tests where a boundary suffices, and residuals elsewhere."""

import math
from collections.abc import Hashable, Sequence
from itertools import pairwise

import networkx as nx
import numpy as np

from pgmx._blas import one_blas_thread
from pgmx._running import notice
from pgmx.algorithms.label_factors.searches import composition_neighbourhood
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.residuals.effects import Effect, log_table_probability
from pgmx.algorithms.residuals.pair_tests import PairTests, residual_tests
from pgmx.algorithms.residuals.regression import Fit, fit_target
from pgmx.algorithms.residuals.regressors import Regressors
from pgmx.algorithms.residuals.smoothing import boundary_suffices, one_hot, residuals_of
from pgmx.data.dataset import Dataset
from pgmx.data.rows.copies import without_copies
from pgmx.estimators._label_effects import PairEffects, add_effects, regressors_of
from pgmx.estimators._label_graph import significant_graph
from pgmx.estimators._label_search import Options, point_out_lost_rows

_LEAST_ROWS_A_FEATURE = 2


def residual_graph(
    table: Dataset, label_keys: Sequence[Hashable], labels: Sequence[Hashable], options: Options
) -> tuple[nx.Graph, dict[Hashable, list[int]]]:
    """The graph of the labels, and the features that each needs. `table` keeps its numbers."""
    # A row's copy would predict it, and leave no residual to test.
    given, table = table, without_copies(table, table.variables(label_keys))
    if table is not given:
        notice(f"Rows that repeat are tested once, which leaves {table.n_rows:,}.")
    search = options.search(table.binned(quiet=True), label_keys)._replace(drop_early=True)
    positions = range(len(labels))
    found = options.run(composition_neighbourhood, search, positions, "ILF-Compo")
    counted = PairEffects(table, search.labels, found)
    log_p, used = np.array([f.log_p_values for f in found]), [f.features for f in found]

    features = sorted(set(search.features).intersection(table.varying.tolist()))
    place = {variable: index for index, variable in enumerate(features)}
    regressors = regressors_of(table, features)
    numbers = regressors.numbers
    targets = [one_hot(table.codes[label]) for label in search.labels]
    boundaries = [[place[v] for v in boundary] for boundary in used]
    with one_blas_thread():
        by_counts = np.array(
            [
                not numbers and boundary_suffices(regressors, *label)
                for label in zip(targets, boundaries, strict=True)
            ]
        )
        exact = np.outer(by_counts, by_counts)
        if not exact.all():
            tests = _fit_labels(regressors, targets, boundaries, options)
            outcomes = options.run(residual_tests, tests, positions, "Residual tests")
            log_p = np.where(exact, log_p, [outcome.log_p_values for outcome in outcomes])
            used = [[features[f] for f in boundary] for boundary in tests.boundaries]
    np.fill_diagonal(log_p, 0)
    # The chi-square's tail is too light where two rare labels meet once or twice.
    for i, j in np.argwhere(exact & (log_p < math.log(search.alpha))):
        if (counts := counted.counts(i, j)) is not None:
            log_p[i, j] = max(log_p[i, j], log_table_probability(counts))

    def effect(i: int, j: int) -> Effect | None:
        return counted.effect(i, j) if exact[i, j] else tests.effect(i, j, outcomes[i])

    graph = significant_graph(labels, log_p, search.alpha, options.correction)
    add_effects(graph, labels, log_p, effect)
    point_out_lost_rows(table, labels, used)
    if graph.edges and table.n_rows < _LEAST_ROWS_A_FEATURE * len(numbers):
        notice(
            f"{table.n_rows:,} rows are too few to learn what {len(numbers):,} continuous features "
            "explain, so an edge may be the work of the features. Use fewer features or more rows."
        )
    return graph, dict(zip(labels, used, strict=True))


def _fit_labels(
    regressors: Regressors, targets: list[Floats], boundaries: list[list[int]], options: Options
) -> PairTests:
    _ = regressors.components  # computed once, before the tasks share it
    items = [(y, known) for ys, known in zip(targets, boundaries, strict=True) for y in ys.T]
    fits = options.run(_fit, regressors, items, "Regressions")
    starts = np.cumsum([0, *(ys.shape[1] for ys in targets)])
    needed = [
        sorted({feature for fit in fits[start:stop] for feature in fit.features})
        for start, stop in pairwise(starts)
    ]
    residuals = residuals_of(regressors, np.hstack(targets), fits)
    return PairTests.of(regressors, residuals, starts, needed)


def _fit(regressors: Regressors, item: tuple[Floats, list[int]]) -> Fit:
    return fit_target(regressors, *item)
