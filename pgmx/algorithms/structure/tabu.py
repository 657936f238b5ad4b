"""Tabu search for a DAG inside a skeleton: the second phase of MMHC and of H2PC as published.

Tsamardinos, Brown and Aliferis, "The max-min hill-climbing Bayesian network structure learning
algorithm", Machine Learning 65, 2006.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterator

import numpy as np

from pgmx.algorithms.protocols import Edge, FamilyScore, parents_of
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.kernels.orders import TOLERANCE

# As published: the graphs that may not recur, and the moves without gain that end the search.
_TABU_LENGTH, _PATIENCE = 100, 15


def tabu_search(
    score: FamilyScore,
    skeleton: Collection[Edge],
    constraints: Constraints,
    start: Collection[Edge] = (),
    on_move: Callable[[], object] = lambda: None,
) -> list[Edge]:
    """Add, delete or reverse the best edge that leads to no recent graph; keep the best graph."""
    graph = _Graph(score, skeleton, constraints, start)
    recent = deque([graph.present], maxlen=_TABU_LENGTH)
    best, lead, idle = graph.present, 0.0, 0
    while idle < _PATIENCE:
        for gain, toggled in graph.moves():  # noqa: B007
            outcome = graph.present ^ sum(1 << arc for arc in toggled)
            if outcome not in recent and graph.permits(toggled):
                break
        else:
            break
        graph.toggle(toggled)
        on_move()
        recent.append(outcome)
        lead, idle = lead + gain, idle + 1
        if lead > TOLERANCE:
            best, lead, idle = outcome, 0.0, 0
    return [*constraints.required, *(e for arc, e in enumerate(graph.arcs) if best >> arc & 1)]


class _Graph:
    """A DAG, with the gain of toggling each arc. Arcs 2i and 2i + 1 are an edge's directions."""

    def __init__(
        self,
        score: FamilyScore,
        skeleton: Collection[Edge],
        constraints: Constraints,
        start: Collection[Edge],
    ):
        self._score, self._max_indegree = score, constraints.max_indegree
        fixed = {frozenset(edge) for edge in constraints.required}
        free = [edge for edge in sorted(skeleton) if frozenset(edge) not in fixed]
        self.arcs = [arc for u, v in free for arc in ((u, v), (v, u))]
        self.present = 0
        """A bit for each arc."""
        self._parents = parents_of(constraints.required, constraints.n_variables)
        self._arcs_into: list[list[int]] = [[] for _ in self._parents]
        ends = np.array(self.arcs, dtype=np.int64).reshape(-1, 2)
        for arc in np.flatnonzero(constraints.allows(*ends.T)).tolist():
            self._arcs_into[self.arcs[arc][1]].append(arc)
        self._gains = np.full(len(self.arcs), -np.inf)
        self._is_present = np.zeros(len(self.arcs), dtype=bool)
        self._opposite = np.arange(len(self.arcs)) ^ 1
        for arc, edge in enumerate(self.arcs):
            if edge in start:
                self._flip(arc)
        self._rescore([child for child, arcs in enumerate(self._arcs_into) if arcs])

    def moves(self) -> Iterator[tuple[float, tuple[int, ...]]]:
        """Each move's gain and the arcs that it toggles, best first."""
        reverses = self._is_present[self._opposite]
        gains = self._gains + np.where(reverses, self._gains[self._opposite], 0)
        while len(gains) and gains[arc := int(gains.argmax())] > -np.inf:
            yield gains[arc], (arc ^ 1, arc) if reverses[arc] else (arc,)
            gains[arc] = -np.inf

    def permits(self, toggled: tuple[int, ...]) -> bool:
        if self._is_present[toggled[-1]]:
            return True
        parent, child = self.arcs[toggled[-1]]
        if len(self._parents[child]) >= self._max_indegree:
            return False
        # A direct edge from the child is the one being reversed.
        ancestors = [above for above in self._parents[parent] if above != child]
        seen = set(ancestors)
        for ancestor in ancestors:
            for above in self._parents[ancestor]:
                if above not in seen:
                    seen.add(above)
                    ancestors.append(above)
        return child not in seen

    def toggle(self, toggled: tuple[int, ...]) -> None:
        for arc in toggled:
            self._flip(arc)
        self._rescore([self.arcs[arc][1] for arc in toggled])

    def _flip(self, arc: int) -> None:
        parent, child = self.arcs[arc]
        self._parents[child] = sorted(set(self._parents[child]) ^ {parent})
        self._is_present[arc] ^= True
        self.present ^= 1 << arc

    def _rescore(self, children: list[int]) -> None:
        """Score each child as it is, then with each of its arcs toggled."""
        width = max((len(self._parents[child]) for child in children), default=0)
        owners: list[int] = []
        bases, extras, arcs, current, changed = [], [], [], [], []
        for child in children:
            parents, first = self._parents[child], len(owners)
            base = parents + [-1] * (width - len(parents))
            owners += [child] * (1 + len(self._arcs_into[child]))
            bases.append(base)
            extras.append(-1)
            for arc in sorted(self._arcs_into[child], key=self._is_present.__getitem__):
                other = self.arcs[arc][0]
                arcs.append(arc)
                current.append(first)
                changed.append(len(bases))
                bases.append([-1 if p == other else p for p in base] if other in base else base)
                extras.append(-1 if other in base else other)
        if arcs:
            scores = self._score.families(*(np.array(a, np.int64) for a in (owners, bases, extras)))
            self._gains[arcs] = scores[changed] - scores[current]
