"""The search that follows HPC's tests by default, and recovers the edges that they missed.

It alternates three steps until none of them helps. A compiled search looks for the best order of
the variables, given the parent sets scored so far. The sets on which that search relied are *grown*
by one candidate. Then each variable's candidates are *widened*, by trying every other variable.
"""

from collections.abc import Callable, Mapping
from enum import Enum, auto

import networkx as nx
import numpy as np

from pgmx.algorithms.local_discovery.parents_children import Neighbourhood
from pgmx.algorithms.protocols import FamilyScore, Integers
from pgmx.algorithms.structure.constraints import Constraints, Edge
from pgmx.algorithms.structure.parent_sets import ParentSets
from pgmx.algorithms.structure.widening import Widening
from pgmx.kernels.orders import Listing, improve_order, new_search

# At most. Few searches still gain by then.
N_STAGES = 12
# A stage that gains less than this has stalled.
_LEAST_GAIN = 1
# A search that still gained after so many stages is a hard one, and turns thorough when it stalls.
_EASY_STAGES = 2
# Rounds of search and growth before the order is perturbed, which costs far more.
_SETTLING_ROUNDS = 2
# Perturbations in a stage, for each variable.
_PERTURBATIONS, _THOROUGH_PERTURBATIONS = 4, 10
# How far a set with grandparents may score below the present one, by default and with effort.
_GRANDPARENT_SLACK, _WIDE_GRANDPARENT_SLACK = 20, 100


class _Growth(Enum):
    """The candidates by which a parent set is grown, if it is not chosen, best or small."""

    CONSULTED = auto()
    """Those in a set on which the search relied."""
    LISTED = auto()
    """Those in any listed set."""
    ALL = auto()


def refine(
    score: FamilyScore,
    around: Mapping[int, Neighbourhood],
    constraints: Constraints,
    seed: int,
    on_stage: Callable[[], object] = lambda: None,
    effort: int = 1,
    n_stages: int = N_STAGES,
    joint_causes: Callable[[list[int]], Integers] = lambda alone: np.empty((0, 3), np.int64),
) -> list[Edge]:
    """The best DAG found. `around` holds the neighbourhood of each variable that varies.

    `joint_causes` suggests rows of a child and two parents, given the variables without an edge.
    Each unit of `effort` past the first adds a stage and a restart to the same search, and the
    best graph is kept, so more never gives a lower score.
    """
    if len(around) < 2:
        return list(constraints.required)
    variables, sets = np.array(list(around)), ParentSets(score, constraints)
    search = _OrderSearch(sets, variables, constraints, seed)
    widening = Widening(score, sets, variables, constraints, search.state)
    widening.offer((y, x) for x, own in around.items() for y in own.found if y in around)
    spouses = ((w, x, y) for x, own in around.items() for w, y in own.spouses)
    widening.offer_pairs(family for family in spouses if around.keys() >= set(family))
    widening.offer_lone_parents()
    best, growth = search.improve(_Growth.CONSULTED), _Growth.LISTED
    alone = around.keys() - {end for edge in search.edges() for end in edge}
    together = widening.acting_together(joint_causes(sorted(alone)))

    def begin_stage() -> None:
        on_stage()
        if widening.make_room():
            search.settle(growth)
        if len(together):
            widening.try_together(together)
            search.settle(growth)

    for stage in range(n_stages):
        begin_stage()
        widening.widen(swaps=stage == 0 or growth is _Growth.ALL)
        if stage > 0:
            widening.try_grandparents(_GRANDPARENT_SLACK)
        previous, best = best, search.improve(growth)
        if best < previous + _LEAST_GAIN:
            if stage < _EASY_STAGES or growth is _Growth.ALL:
                break
            growth = _Growth.ALL
    edges = search.edges()
    for stage in range(effort - 1):
        begin_stage()
        widening.widen(swaps=True)
        widening.try_grandparents(_WIDE_GRANDPARENT_SLACK)
        widening.restart_from(size=1 + stage % 2, rank=stage // 2)
        if (reached := search.improve(_Growth.ALL)) > best:
            best, edges = reached, search.edges()
        # No perturbation leaves some optima, but the sets listed so far make a new start cheap.
        places = search.state.place.copy()
        search.shuffle()
        search.improve(_Growth.ALL)
        widening.widen(swaps=False)
        if (restarted := search.improve(_Growth.ALL)) > best:
            best, edges = restarted, search.edges()
        if restarted < reached:
            search.return_to(places)
    return edges


class _OrderSearch:
    def __init__(self, sets: ParentSets, variables: Integers, constraints: Constraints, seed: int):
        self._sets, self._variables, self._rng = sets, variables, np.random.default_rng(seed)
        self._constraints = constraints
        self.state = new_search(self._random_order())

    def _random_order(self) -> Integers:
        order = self._rng.permutation(self._constraints.n_variables).tolist()
        if self._constraints.required:
            required = nx.empty_graph(order, nx.DiGraph)
            required.add_edges_from(self._constraints.required)
            order = list(nx.topological_sort(required))
        return np.array(order, dtype=np.int64)

    def shuffle(self) -> None:
        self.return_to(new_search(self._random_order()).place)

    def return_to(self, places: Integers) -> None:
        self.state.place[:] = places
        self._search()

    def edges(self) -> list[Edge]:
        parents = self._sets.parents(self.state.chosen).tolist()
        return [(p, child) for child, row in enumerate(parents) for p in row if p >= 0]

    def settle(self, growth: _Growth) -> None:
        """Grow the sets that a search consults, and search again."""
        self._grow(self._search(), growth)
        self._search()

    def improve(self, growth: _Growth) -> float:
        """Search and grow in turn, and return the score reached."""
        for _ in range(_SETTLING_ROUNDS):
            if not self._grow(self._search(), growth):
                break
        n_each = _THOROUGH_PERTURBATIONS if growth is _Growth.ALL else _PERTURBATIONS
        self._grow(self._search(n_each * len(self._variables)), growth)
        self._search()
        return float(self._sets.scores[self.state.chosen].sum())

    def _search(self, n_perturbations: int = 0) -> Listing:
        """Improve the order. The listing tells which parent sets were consulted."""
        listing = self._sets.listing()
        perturbed = self._variables[self._rng.integers(len(self._variables), size=n_perturbations)]
        improve_order(listing, self.state, int(self._rng.integers(2**62)), perturbed)
        return listing

    def _grow(self, listing: Listing, growth: _Growth) -> int:
        consulted = np.flatnonzero(listing.consulted)
        if growth is _Growth.ALL:
            return len(self._sets.grow(consulted))
        children, masks = self._sets.children[consulted], listing.masks[consulted]
        if growth is _Growth.LISTED:
            in_use = np.bitwise_or.reduceat(
                listing.masks[: listing.starts[-1]], listing.starts[:-1]
            )
        else:
            in_use = np.zeros_like(listing.n_candidates)
            np.bitwise_or.at(in_use, children, masks)
        leading = (consulted == listing.starts[children]) | (
            consulted == self.state.chosen[children]
        )
        leading |= np.bitwise_count(masks) <= 1
        return len(self._sets.grow(consulted, np.where(leading, -1, in_use[children])))
