"""A table beside a graph: which gaps must be filled, and for which families."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import networkx as nx
import numpy as np
from scipy.special import ndtri

from pgmx.algorithms.columns.variables import Variable
from pgmx.algorithms.families.base import Rows
from pgmx.algorithms.local_models.distributions import LocalModel, Parents, as_graph
from pgmx.algorithms.protocols import Mask
from pgmx.data.dataset import Dataset

Models = Mapping[int, LocalModel]
# A first fit to fewer complete rows is worse than one to all, with their gaps filled at random.
_FEWEST_COMPLETE_ROWS = 30
# Of an exact EM, which only a parameter that the rows leave nearly open keeps going so long.
MOST_STEPS = 500
# It ends when a step moves each parameter by about so many nats, far less than sampling does.
TOLERANCE = 1e-5


class Filling(Protocol):
    """What the gaps hold under some models, as weighted rows of each family."""

    most_steps: int | None
    """Of an exact EM, which may converge sooner. None if the rows are drawn."""

    def update(self, models: Models, is_last: bool) -> None: ...

    def rows(self, child: int) -> Rows: ...


@dataclass(frozen=True, eq=False)
class Gaps:
    table: Dataset
    parents: Parents
    variables: Sequence[Variable]
    values: Sequence[np.ndarray]
    """Each variable's states or numbers, with a guess in each gap."""

    @classmethod
    def of(cls, table: Dataset, parents: Parents, rng: np.random.Generator) -> "Gaps":
        """The first guesses are random values from the same column."""
        values = []
        for v, known in enumerate(table.known):
            values.append(column := table.column(v) if known.all() else table.column(v).copy())
            if not known.all():
                column[~known] = rng.choice(column[known], np.sum(~known)) if known.any() else 0
        variables = [Variable(table, v) for v in range(len(values))]
        gaps = cls(table, parents, variables, values)
        for v in gaps.hidden:  # its knots and bases are those of a standard normal, or even classes
            rows = rng.permutation(table.n_rows)
            is_number = v in table.numbers
            values[v] = ndtri((rows + 0.5) / len(rows)) if is_number else rows % table.n_states[v]
            variables[v] = Variable(with_values(table, {v: values[v]}), v)
        return gaps

    def take(self, rows: np.ndarray) -> "Gaps":
        values = [column[rows] for column in self.values]
        return replace(self, table=self.table.take(rows), values=values)

    def split(self, n_copies: np.ndarray) -> "Gaps":
        """Each row as so many, which share its weight and have guesses of their own."""
        values = [column.repeat(n_copies) for column in self.values]
        return replace(self, table=self.table.split(n_copies), values=values)

    @cached_property
    def graph(self) -> nx.DiGraph:
        return as_graph(self.parents)

    @cached_property
    def gappy(self) -> set[int]:
        return set(np.flatnonzero(~self.table.known.all(axis=1)).tolist())

    @cached_property
    def hidden(self) -> list[int]:
        """The variables that are known in no row, and that have children."""
        unseen = np.flatnonzero(~self.table.known.any(axis=1)).tolist()
        return [v for v in unseen if self.graph.out_degree(v)]

    @cached_property
    def touched(self) -> list[int]:
        """The variables with a gap somewhere in their family."""
        return [v for v in range(len(self.parents)) if self.gappy.intersection(self.family(v))]

    @cached_property
    def incomplete(self) -> list[int]:
        """Those of them whose gaps do not simply sum out, and so need EM."""
        complete = {v: self.table.counted(v, self.parents[v]) for v in self.touched}
        return [v for v, rows in complete.items() if (self.counted(v) != rows).any()]

    @cached_property
    def needed(self) -> Mask:
        """The cells that are known or have a known descendant. The others sum out to one."""
        needed = self.table.known.copy()
        for child in reversed(list(nx.topological_sort(self.graph))):
            for parent in self.gappy.intersection(self.parents[child]):
                needed[parent] |= needed[child] & ~self.forced(child)
        return needed

    @cached_property
    def is_open(self) -> Mask:
        """The rows with a gap that is needed."""
        return np.asarray((self.needed & ~self.table.known).any(axis=0))

    def family(self, child: int) -> tuple[int, ...]:
        return (child, *self.parents[child])

    def forced(self, child: int) -> Mask:
        """The rows in which a variable was set to a known value, whatever its parents were."""
        return self.table.known[child] & self.table.was_set(child)

    def informative(self, child: int) -> Mask:
        """The rows in which a variable says something of what its parents were."""
        return self.needed[child] & ~self.forced(child)

    def counted(self, child: int) -> Mask:
        """The rows that count for a family once they are filled."""
        return self.needed[child] & ~self.table.was_set(child)

    def rows(self, child: int, kept: Mask) -> Rows:
        rows = self.rows_of(child, [self.values[v] for v in self.family(child)])
        return rows if kept.all() else rows.take(kept)

    def rows_of(
        self, child: int, values: Sequence[np.ndarray], weights: np.ndarray | None = None
    ) -> Rows:
        """From the values of the child and then of its parents."""
        parents = tuple(self.variables[parent] for parent in self.parents[child])
        weights = self.table.row_weights if weights is None else weights
        return Rows(self.variables[child], parents, values[0], tuple(values[1:]), weights)

    def first_rows(self, child: int) -> Rows:
        """What a family is fitted to before any E-step: its complete rows, if they are enough."""
        table = self.table
        if child in table.always_set:  # only its own values are left to learn from
            return replace(self.rows(child, table.known[child]), parents=(), parent_values=())
        rows = self.complete(child, self.parents[child])
        if table.row_weights @ rows < _FEWEST_COMPLETE_ROWS:
            rows = self.complete(child, ())
        return self.rows(child, rows if rows.any() else table.known[child])

    def complete(self, child: int, parents: Sequence[int]) -> Mask:
        """The rows that count for a family as they are. A hidden variable has its start."""
        observed = [v for v in (child, *parents) if v not in self.hidden]
        return np.asarray(self.table.known[observed].all(axis=0) & ~self.table.was_set(child))


def with_values(table: Dataset, values: Mapping[int, np.ndarray]) -> Dataset:
    """The table in which some hidden variables are known. Numbers are standardized."""
    codes, numbers = table.codes.copy(), dict(table.numbers)
    for v, column in values.items():
        if v in numbers:
            numbers[v], n_bins = column.copy(), table.n_states[v]
            column = ndtri(np.arange(1, n_bins) / n_bins).searchsorted(column)
        codes[v] = column
    return replace(table, codes=codes, numbers=numbers)
