"""Put effect sizes on the edges that tests have found."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache

import networkx as nx
import numpy as np

from pgmx._blas import one_blas_thread
from pgmx.algorithms.label_factors.searches import Neighbourhood
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.residuals.effects import Effect, count_table, effect_in_counts
from pgmx.algorithms.residuals.pair_tests import PairTests, residual_tests
from pgmx.algorithms.residuals.regression import fit_target
from pgmx.algorithms.residuals.regressors import Regressors, strata
from pgmx.algorithms.residuals.smoothing import one_hot, residuals_of
from pgmx.data.dataset import Dataset


def regressors_of(table: Dataset, variables: list[int]) -> Regressors:
    numbers = {i: table.numbers[v] for i, v in enumerate(variables) if v in table.numbers}
    return Regressors(table.codes[variables], table.n_states[variables], numbers)


class PairEffects:
    """Two labels, known by their positions, given what their test was given."""

    def __init__(self, table: Dataset, labels: Sequence[int], found: Sequence[Neighbourhood]):
        self._table, self._labels, self._found = table, labels, found
        self._strata = lru_cache(maxsize=256)(self._stratify)
        self._regressors = lru_cache(maxsize=4)(lambda given: regressors_of(table, list(given)))

    def counts(self, label: int, other: int) -> Floats | None:
        rows, stratum = self._strata(tuple(self._found[label].given(other)))
        first, second = (self._table.codes[self._labels[i]][rows] for i in (label, other))
        return count_table(stratum, first, second)

    def effect(self, label: int, other: int) -> Effect | None:
        given = tuple(self._found[label].given(other))
        if any(variable in self._table.numbers for variable in given):
            return self._by_regression(label, other, self._regressors(given))
        counts = self.counts(label, other)
        return None if counts is None else effect_in_counts(counts)

    def _by_regression(self, label: int, other: int, regressors: Regressors) -> Effect:
        first, second = (one_hot(self._table.codes[self._labels[i]]) for i in (label, other))
        targets, given = np.c_[first, second], list(range(len(regressors.codes)))
        with one_blas_thread():
            fits = [fit_target(regressors, y, given) for y in targets.T]
        residuals = residuals_of(regressors, targets, fits, smooth=False)
        starts = np.array([0, first.shape[1], len(fits)])
        states_first = sorted(given, key=regressors.numbers.__contains__)
        tests = PairTests.of(regressors, residuals, starts, [states_first] * 2)
        return tests.effect(0, 1, residual_tests(tests, 0))

    def _stratify(self, given: tuple[int, ...]) -> tuple[slice | Integers, Integers]:
        codes = self._table.codes[list(given)]
        missing = (codes == self._table.n_states[list(given), None]).any(axis=0)
        rows = np.flatnonzero(~missing) if missing.any() else slice(None)
        return rows, strata(codes[:, rows])


def add_effects(
    graph: nx.Graph,
    labels: Sequence[Hashable],
    log_p_values: Floats,
    effect: Callable[[int, int], Effect | None],
) -> None:
    """Each edge's effect is `effect(label, other)`, in the test that gave its p-value."""
    position = {label: index for index, label in enumerate(labels)}
    for u, v, attributes in graph.edges(data=True):
        i, j = sorted((position[u], position[v]))
        found = effect(i, j) if log_p_values[i, j] <= log_p_values[j, i] else effect(j, i)
        attributes.update(found._asdict() if found else {})
