"""A factor of a mixed network, as the methods that integrate or sample it see it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgmx._memory import blocks
from pgmx.algorithms.decision.rules import Task
from pgmx.algorithms.inference.potentials import Potential
from pgmx.algorithms.inference.query_factors import Factor, Network
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.local_models.predictors import Column, Columns
from pgmx.algorithms.mixed_inference.density import Density
from pgmx.algorithms.protocols import Floats

# A density makes dozens of passes over its points, which is far quicker within the processor's
# cache. So a point counts as this many cells of the memory budget.
CELLS_A_POINT = 128


class Component(NamedTuple):
    models: Sequence[LocalModel]  # of all variables, as are the sizes
    sizes: Sequence[int]
    hidden: tuple[int, ...]  # all that are not observed, parents first
    children: tuple[int, ...]  # the observed variables that have a hidden parent here
    labels: tuple[int, ...]  # the hidden variables that are asked for
    informed: frozenset[int]  # the hidden variables that have evidence at or below them
    task: Task

    @classmethod
    def of(
        cls, network: Network, models: Sequence[LocalModel], factor: Factor, task: Task
    ) -> "Component":
        assert network.ranks is not None
        free = {*factor.labels, *factor.hidden}
        nodes = sorted(
            (v for v in factor.potentials if v < len(models)), key=network.ranks.__getitem__
        )
        informed = {
            v for i in factor.potentials if i not in free for v in network.potentials[i].scope
        }
        for v in reversed(nodes):
            if v in informed:
                informed.update(models[v].parents)
        hidden = tuple(v for v in nodes if v in free)
        children = tuple(v for v in nodes if v not in free)
        return cls(
            models, network.sizes, hidden, children, factor.labels, frozenset(informed & free), task
        )


@dataclass(frozen=True)
class Problem:
    """A component, with the evidence around it in some rows."""

    component: Component
    values: Mapping[int, np.ndarray]
    likelihoods: Sequence[Potential]  # on one variable each: sets of states, and virtual evidence
    n_rows: int

    @classmethod
    def of(cls, component: Component, terms: Sequence[Density | Potential]) -> "Problem":
        values = {v: a for t in terms if isinstance(t, Density) for v, a in t.given.items()}
        tables = [term for term in terms if isinstance(term, Potential)]
        n_rows = max([1, *map(len, values.values()), *(table.shape[1] for _, table in tables)])
        full = [Potential(s, np.broadcast_to(table, (len(table), n_rows))) for s, table in tables]
        return cls(component, values, full, n_rows)

    def take(self, rows: np.ndarray) -> "Problem":
        values = {v: column[rows] for v, column in self.values.items()}
        likelihoods = [Potential(scope, table[:, rows]) for scope, table in self.likelihoods]
        return Problem(self.component, values, likelihoods, len(rows))

    def batches(self, n_points: int, rows: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """Runs of rows whose arrays stay within the processor's cache."""
        rows = np.arange(self.n_rows) if rows is None else rows
        return (rows[block] for block in blocks(len(rows), CELLS_A_POINT * n_points))

    def columns(self, shape: tuple[int, ...] = (-1, 1)) -> dict[int, Column]:
        models = self.component.models
        return {v: models[v].column(values.reshape(shape)) for v, values in self.values.items()}

    def log_likelihood(self, columns: Columns) -> Floats:
        """Of the evidence below the component, given values [row, point] of all its variables."""
        total, models = np.zeros((1, 1)), self.component.models
        for child in self.component.children:
            total = total + models[child].log_density(columns[child].values, columns)
        for (variable,), table in self.likelihoods:
            total = total + table[columns[variable].values, np.arange(self.n_rows)[:, None]]
        return total
