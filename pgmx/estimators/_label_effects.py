"""Put effect sizes on the edges that tests on counts have found."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache

import networkx as nx
import numpy as np

from pgmx.algorithms.label_factors.searches import Neighbourhood
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.residuals.effects import Effect, count_table, effect_in_counts
from pgmx.algorithms.residuals.regressors import strata
from pgmx.data.table import Table


class PairCounts:
    """The table of counts behind each test of two labels, which are given by their positions."""

    def __init__(self, table: Table, labels: Sequence[int], found: Sequence[Neighbourhood]):
        self._table, self._labels, self._found = table, labels, found
        self._strata = lru_cache(maxsize=256)(self._stratify)

    def counts(self, label: int, other: int) -> Floats | None:
        rows, stratum = self._strata(tuple(self._found[label].given(other)))
        first, second = (self._table.codes[self._labels[i]][rows] for i in (label, other))
        return count_table(stratum, first, second)

    def effect(self, label: int, other: int) -> Effect | None:
        counts = self.counts(label, other)
        return None if counts is None else effect_in_counts(counts)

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
