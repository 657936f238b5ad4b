"""The search that follows HPC's tests by default, and recovers the edges that they missed.

It alternates three steps until none of them helps. A compiled search looks for the best order of
the variables, given the parent sets scored so far. The sets on which that search relied are
*revised*: each gains or loses one candidate. Then each variable's candidates are *widened*, by
trying every other variable.
"""

from collections.abc import Callable, Collection, Mapping
from functools import partial

import networkx as nx
import numpy as np

from pgmx.algorithms.protocols import Edge, FamilyScore, Integers, padded, parents_of
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.algorithms.structure.parent_sets import ParentSets
from pgmx.algorithms.structure.widening import Widening
from pgmx.kernels.orders import improve_order, new_search

# At most. Few searches still gain by then.
N_STAGES = 12
# A search that still gains after so many stages is a hard one. It then tries grandparents, and
# swaps once it stalls.
_EASY_STAGES = 2
# Perturbations in a stage, for each variable. More find better orders, in proportionate time.
_PERTURBATIONS = 4


def refine(
    score: FamilyScore,
    hints: Mapping[int, list[int]],
    constraints: Constraints,
    seed: int,
    on_stage: Callable[[], object] = lambda: None,
    *,
    effort: int = 1,
    n_stages: int = N_STAGES,
    swaps: bool = False,
    joint_causes: Callable[[list[int]], Integers] = lambda alone: np.empty((0, 3), np.int64),
    start: Collection[Edge] = (),
) -> list[Edge]:
    """The best DAG found. `hints` holds the likely neighbours of each variable that varies.

    `joint_causes` suggests rows of a child and two parents, given the variables without an edge.
    A graph to `start` from takes the place of the hints. With `swaps`, every stage tries other
    variables in each parent's place, which is slower, and shortens the search of a dense graph.
    Each unit of `effort` past the first adds a stage and a restart to the same search, and the
    best graph is kept, so more never gives a lower score.
    """
    if len(hints) < 2:
        return list(constraints.required)
    variables, sets = np.array(list(hints)), ParentSets(score, constraints)
    search = _OrderSearch(sets, variables, constraints, seed)
    widening = Widening(score, sets, variables, constraints, search.state.chosen)
    if start := [edge for edge in start if hints.keys() >= set(edge)]:
        widening.offer(start)
        search.start_from(start)
    else:
        widening.offer((y, x) for x, own in hints.items() for y in own if y in hints)
        widening.widen_around(variables)  # the first sets: tests on few rows overlook lone parents
    best = search.improve()
    alone = hints.keys() - {end for edge in search.edges() for end in edge}
    together = widening.acting_together(joint_causes(sorted(alone)))

    def stage(is_hard: bool, swaps: bool) -> float:
        if widening.make_room():
            search.settle()
        if len(together):
            widening.try_together(together)
            search.settle()
        widening.widen(swaps)
        if is_hard:
            widening.try_grandparents()
        return search.improve()

    for done in range(n_stages):
        on_stage()
        previous, best = best, stage(done >= _EASY_STAGES, swaps)
        if best < previous + 1:  # it has stalled
            if done < _EASY_STAGES or swaps:
                break
            swaps = True
    best, edges = search.restart(), search.edges()
    for _ in range(effort - 1):
        on_stage()
        widening.widen_around(search.draw_sets())
        stage(is_hard=True, swaps=True)
        if (reached := search.restart(partial(stage, False, False))) > best:
            best, edges = reached, search.edges()
    return edges


class _OrderSearch:
    def __init__(self, sets: ParentSets, variables: Integers, constraints: Constraints, seed: int):
        self._sets, self._variables, self._rng = sets, variables, np.random.default_rng(seed)
        self._constraints = constraints
        self.state = new_search(self._random_order())

    def _random_order(self, edges: Collection[Edge] = ()) -> Integers:
        """One that respects these edges, and the required ones."""
        order = self._rng.permutation(self._constraints.n_variables).tolist()
        if edges := [*edges, *self._constraints.required]:
            dag = nx.empty_graph(order, nx.DiGraph)
            dag.add_edges_from(edges)
            order = list(nx.topological_sort(dag))
        return np.array(order, dtype=np.int64)

    def start_from(self, edges: list[Edge]) -> None:
        parents = parents_of(edges, self._constraints.n_variables)
        self._sets.add(np.arange(len(parents)), padded(parents))
        self.state.place[:] = new_search(self._random_order(edges)).place

    def draw_sets(self) -> Integers:
        """Some of the sets that the search consults, one for each variable on average."""
        return self._rng.choice(self._search(), len(self._variables))

    def restart(self, further: Callable[[], object] = lambda: None) -> float:
        """Search from a new order, and keep the better of the two; its score.

        No perturbation leaves some optima, but the sets listed so far make a new start cheap.
        """
        places, before = self.state.place.copy(), self._total()
        self.state.place[:] = new_search(self._random_order()).place
        self._search(_PERTURBATIONS)
        further()
        if self._total() < before:
            self.state.place[:] = places
            self._search()
        return self._total()

    def edges(self) -> list[Edge]:
        parents = self._sets.parents(self.state.chosen).tolist()
        return [(p, child) for child, row in enumerate(parents) for p in row if p >= 0]

    def settle(self, n_perturbations: int = 0) -> None:
        """Revise the sets that a search consults, and choose again."""
        if self._sets.revise(self._search(n_perturbations)):
            self._search()

    def improve(self) -> float:
        """Search and revise in turn, and return the score reached."""
        # Two plain rounds come first, since perturbing the order costs far more.
        if self._sets.revise(self._search()):
            self._sets.revise(self._search())
        self.settle(_PERTURBATIONS)
        return self._total()

    def _total(self) -> float:
        return float(self._sets.scores[self.state.chosen].sum())

    def _search(self, n_perturbations: int = 0) -> Integers:
        """Perturb each variable about so often, improve the order, and tell the sets consulted."""
        listing, n = self._sets.listing(), len(self._variables)
        perturbed = self._variables[self._rng.integers(n, size=n_perturbations * n)]
        improve_order(listing, self.state, int(self._rng.integers(2**62)), perturbed)
        return np.flatnonzero(listing.consulted)
