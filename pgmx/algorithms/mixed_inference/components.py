"""Split the hidden variables of a row into groups that are independent given its known cells."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import networkx as nx
import numpy as np

from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.local_models.observations import as_graph
from pgmx.algorithms.local_models.predictors import Column, Columns
from pgmx.algorithms.protocols import Floats


class Component(NamedTuple):
    hidden: tuple[int, ...]  # parents first
    children: tuple[int, ...]  # the known variables that have a hidden parent here
    labels: tuple[int, ...]  # the hidden variables that are asked for
    informed: frozenset[int]  # the hidden variables that have evidence at or below them


@dataclass(frozen=True, eq=False)
class Network:
    models: Sequence[LocalModel]
    sizes: Sequence[int]  # of states, or 0 for a number
    forced: frozenset[int] = frozenset()  # known in every row, whatever their parents are
    log_likelihoods: Mapping[int, Floats] = field(default_factory=dict)  # virtual evidence

    @cached_property
    def order(self) -> list[int]:
        return list(nx.topological_sort(as_graph([model.parents for model in self.models])))

    def split(self, known: Collection[int], wanted: Collection[int]) -> list[Component]:
        """The components that hold a wanted variable or an ancestor of the evidence."""
        informed, relevant = {*known, *self.log_likelihoods}, set(wanted)
        for v in reversed(self.order):
            if v not in self.forced and (v in informed or v in relevant):
                (informed if v in informed else relevant).update(self.models[v].parents)
        families = [v for v in self.order if v in informed or v in relevant]
        groups = nx.utils.UnionFind()
        free = {}
        for child in families:
            scope = [v for v in (child, *self.models[child].parents) if v not in known]
            if scope and child not in self.forced:
                groups.union(*scope)
                free[child] = scope[0]
        members: dict[int, list[int]] = {}
        for child, variable in free.items():
            members.setdefault(groups[variable], []).append(child)
        return [
            Component(
                hidden := tuple(v for v in group if v not in known),
                tuple(v for v in group if v in known),
                tuple(v for v in hidden if v in wanted),
                frozenset(informed.intersection(hidden)),
            )
            for group in members.values()
        ]

    def boundary(self, component: Component) -> list[int]:
        """The known variables that a component depends on."""
        families = (*component.hidden, *component.children)
        around = {v for child in families for v in (child, *self.models[child].parents)}
        return sorted(around.difference(component.hidden))


@dataclass(frozen=True)
class Problem:
    """A component, with the values of its boundary in some rows."""

    network: Network
    component: Component
    values: Mapping[int, np.ndarray]
    n_rows: int

    def take(self, rows: np.ndarray) -> "Problem":
        return replace(self, values={v: a[rows] for v, a in self.values.items()}, n_rows=len(rows))

    def batches(self, cells_a_row: int, rows: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """Runs of rows whose arrays stay within the processor's cache."""
        rows = np.arange(self.n_rows) if rows is None else rows
        step = max(1, (1 << 15) // cells_a_row)
        return (rows[start : start + step] for start in range(0, len(rows), step))

    def columns(self, shape: tuple[int, ...] = (-1, 1)) -> dict[int, Column]:
        models = self.network.models
        return {v: models[v].column(values.reshape(shape)) for v, values in self.values.items()}

    def log_likelihood(self, columns: Columns) -> Floats:
        """Of the evidence below the component, given values of all its variables."""
        total = np.zeros((1, 1))
        for child in self.component.children:
            total = total + self.network.models[child].log_density(columns[child].values, columns)
        for v, logs in self.network.log_likelihoods.items():
            if v in self.component.hidden:
                total = total + logs[columns[v].values]
        return total
