"""The rows that a network is fitted to, and which of them count for each family."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np

from pgmx.algorithms.local_models.distributions import Parents, as_graph
from pgmx.algorithms.protocols import Floats, Mask


@dataclass(frozen=True, eq=False)
class Observations:
    """Variables are numbered from 0. What `values` holds at a gap means nothing."""

    parents: Parents
    values: Sequence[np.ndarray]  # state numbers, or floats
    known: Mask  # [variable, row]
    weights: Floats
    intervened: Mapping[int, Mask]
    # How many rows one observation counts for, where sampling weights are high. Noise there would
    # pass for a bend, so terms are chosen as if there were so many times fewer rows.
    design_effect: float = 1.0

    @cached_property
    def graph(self) -> nx.DiGraph:
        return as_graph(self.parents)

    @cached_property
    def gappy(self) -> set[int]:
        return set(np.flatnonzero(~self.known.all(axis=1)).tolist())

    @cached_property
    def needed(self) -> Mask:
        """The cells that are known or have a known descendant. The others sum out to one."""
        needed = self.known.copy()
        for child in reversed(list(nx.topological_sort(self.graph))):
            for parent in self.gappy.intersection(self.parents[child]):
                needed[parent] |= needed[child] & ~self.forced(child)
        return needed

    def family(self, child: int) -> tuple[int, ...]:
        return (child, *self.parents[child])

    def forced(self, child: int) -> Mask:
        """The rows in which a variable was set to a known value, whatever its parents were."""
        return self.known[child] & self.intervened.get(child, False)

    def counted(self, child: int) -> Mask:
        """The rows that tell how a variable depends on its parents."""
        return self.needed[child] & ~self.intervened.get(child, np.False_)

    def complete(self, child: int) -> Mask:
        """The counted rows in which the whole family is known."""
        return self.counted(child) & self.known[list(self.family(child))].all(axis=0)

    @cached_property
    def incomplete(self) -> list[int]:
        """The variables whose families need EM."""
        return [
            child
            for child in range(len(self.parents))
            if self.gappy.intersection(self.family(child))
            and (self.counted(child) != self.complete(child)).any()
        ]

    def take(self, rows: np.ndarray, weights: Floats) -> "Observations":
        return Observations(
            self.parents,
            [values[rows] for values in self.values],
            self.known[:, rows],
            weights,
            {variable: mask[rows] for variable, mask in self.intervened.items()},
            self.design_effect,
        )
