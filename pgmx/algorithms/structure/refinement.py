"""The search that follows HPC by default, and recovers the edges that its tests missed.

It alternates three steps until none of them helps. A compiled search looks for the best order of
the variables, given the parent sets scored so far. The sets on which that search relied are *grown*
by one candidate. Then each variable's candidates are *widened*, by trying every other variable.
"""

from collections.abc import Callable, Iterable, Mapping
from itertools import combinations

import networkx as nx
import numpy as np

from pgmx.algorithms.local_discovery.parents_children import Neighbourhood
from pgmx.algorithms.protocols import FamilyScore, Floats, Integers
from pgmx.algorithms.structure.constraints import Constraints, Edge
from pgmx.algorithms.structure.parent_sets import ParentSets
from pgmx.kernels.orders import Listing, improve_order, new_search

N_STAGES = 8
# After this stage, outsiders are also tried in each parent's place. That is dear, so it is once.
_SWAP_STAGE = 0
# A later stage that gains less than this is the last.
_LEAST_GAIN = 1
_SETTLING_ROUNDS, _PERTURBING_ROUNDS, _PERTURBATIONS = 4, 2, 2
_EFFORT_PERTURBATIONS = 10
_PAIRS_A_CHILD = 3
# An outsider that lowers a family's score by more than this is not worth listing.
_SLACK = 30
# Families in one batch of the widening, which bounds its memory.
_BATCH = 2**18


def refine(
    score: FamilyScore,
    around: Mapping[int, Neighbourhood],
    constraints: Constraints,
    seed: int,
    on_stage: Callable[[], object] = lambda: None,
    effort: int = 1,
) -> list[Edge]:
    """The best DAG found. `around` holds the neighbourhood of each variable that varies."""
    if len(around) < 2:
        return list(constraints.required)
    search = _Refinement(score, np.array(list(around)), constraints, seed)
    search.offer((y, x) for x, own in around.items() for y in own.found)
    search.offer_pairs((w, x, y) for x, own in around.items() for w, y in own.spouses)
    search.offer_lone_parents()
    best = search.improve(thorough=False)
    for stage in range(N_STAGES - 1):
        on_stage()
        search.widen(swaps=stage == _SWAP_STAGE)
        previous, best = best, search.improve()
        if stage >= _SWAP_STAGE and best < previous + _LEAST_GAIN:
            break
    edges = search.edges()
    for turn in range(effort - 1):
        on_stage()
        for size, rank in ((1, 2 * turn), (1, 2 * turn + 1), (2, turn)):
            search.explore(size, rank)
        search.improve(n_perturbations=_EFFORT_PERTURBATIONS)
        search.widen(swaps=True)
        if (reached := search.improve(n_perturbations=_EFFORT_PERTURBATIONS)) > best:
            best, edges = reached, search.edges()
    return edges


class _Refinement:
    def __init__(
        self, score: FamilyScore, variables: Integers, constraints: Constraints, seed: int
    ):
        self._score, self._variables, self._constraints = score, variables, constraints
        self._rng = np.random.default_rng(seed)
        self._sets = ParentSets(score, constraints)
        self._widened: set[tuple[int, ...]] = set()
        required = nx.empty_graph(
            self._rng.permutation(constraints.n_variables).tolist(), nx.DiGraph
        )
        required.add_edges_from(constraints.required)
        self._state = new_search(np.array(list(nx.topological_sort(required)), dtype=np.int64))
        self._order, self._chosen = self._state.order, self._state.chosen

    def edges(self) -> list[Edge]:
        parents = self._sets.parents(self._chosen).tolist()
        return [(p, child) for child, row in enumerate(parents) for p in row if p >= 0]

    def improve(self, thorough: bool = True, n_perturbations: int = _PERTURBATIONS) -> float:
        """Search and grow in turn, and return the score reached."""
        for _ in range(_SETTLING_ROUNDS):
            if not self._grow(self._search(), thorough):
                break
        for _ in range(_PERTURBING_ROUNDS):
            self._grow(self._search(n_perturbations * len(self._variables)), thorough)
        self._search()
        return float(self._sets.scores[self._chosen].sum())

    def _grow(self, listing: Listing, thorough: bool) -> int:
        sets = np.flatnonzero(listing.consulted)
        children = self._sets.children[sets]
        is_end = (sets == listing.starts[children]) | (listing.masks[sets] == 0)
        return len(self._sets.grow(sets, is_end | (sets == self._chosen[children]) | thorough))

    def explore(self, size: int, rank: int) -> None:
        """Widen a small parent set of each variable, whatever the order, and climb from it."""
        sets = self._sets.ranked(size, rank)
        children, bases = self._sets.children[sets], self._sets.parents(sets)
        self._widen_once(children, bases, self._sets.scores[sets], in_order=False)
        for _ in range(3):
            sets = self._sets.grow(sets)
            sets = sets[np.unique(self._sets.children[sets], return_index=True)[1]]

    def offer(self, pairs: Iterable[Edge]) -> None:
        """Make each of a pair a candidate parent of the other, where that is allowed."""
        arcs = np.array(list(pairs), dtype=np.int64).reshape(-1, 2)
        arcs = np.concatenate([arcs, arcs[:, ::-1]])
        self._sets.add_candidates(arcs[self._constraints.allows(*arcs.T)].tolist())

    def offer_pairs(self, families: Iterable[tuple[int, int, int]]) -> None:
        """Of these (child, parent, parent), offer each child its best few."""
        distinct = sorted({(w, min(x, y), max(x, y)) for w, x, y in families})
        children, firsts, seconds = np.array(distinct, dtype=np.int64).reshape(-1, 3).T.copy()
        scores = self._score.families(children, firsts[:, None], seconds)
        ranking = np.lexsort((-scores, children))
        ranks = np.arange(len(children)) - children.searchsorted(children)
        best = [distinct[i] for i in ranking[ranks < _PAIRS_A_CHILD]]
        self.offer((parent, child) for child, *parents in best for parent in parents)

    def offer_lone_parents(self) -> None:
        """Offer each variable its two best lone parents, whom tests on few rows can overlook."""
        children = self._variables
        bases = np.empty((len(children), 0), dtype=np.int64)
        floors = self._score.families(children, bases, np.full(len(children), -1))
        self._offer_outsiders(children, bases, floors, in_order=False)

    def widen(self, swaps: bool) -> None:
        """Offer each variable its spouses, and the outsiders that best join its parents."""
        children, chosen = self._variables, self._chosen[self._variables]
        bases, floors = self._sets.parents(chosen), self._sets.scores[chosen] - _SLACK
        families = ([parent for parent in row if parent >= 0] for row in bases.tolist())
        self.offer(pair for parents in families for pair in combinations(parents, 2))
        self._widen_once(children, bases, floors)
        if swaps:
            rows, columns = np.nonzero(bases >= 0)
            bases = bases[rows]
            bases[np.arange(len(rows)), columns] = -1
            self._widen_once(children[rows], bases, floors[rows])

    def _widen_once(
        self, children: Integers, bases: Integers, floors: Floats, in_order: bool = True
    ) -> None:
        rows = np.column_stack([children, bases]).tolist()
        keys = [tuple(member for member in row if member >= 0) for row in rows]
        new = np.flatnonzero([key not in self._widened for key in keys])
        self._widened.update(keys)
        self._offer_outsiders(children[new], bases[new], floors[new], in_order)

    def _offer_outsiders(
        self, children: Integers, bases: Integers, floors: Floats, in_order: bool
    ) -> None:
        """Offer each family its two best outsiders, the first an earlier one if `in_order`."""
        variables, places = self._variables, self._order.argsort()
        n_batches = 1 + len(children) * len(variables) // _BATCH
        for batch in np.array_split(np.arange(len(children)), n_batches):
            scores = self._with_each_outsider(children[batch], bases[batch])
            earlier = places[variables] < places[children[batch], None]
            for eligible in (earlier if in_order else True, True):
                open_scores = np.where(eligible & (scores > floors[batch, None]), scores, -np.inf)
                found = np.flatnonzero(open_scores.max(axis=1) > -np.inf)
                best = open_scores.argmax(axis=1)[found]
                self.offer(zip(variables[best], children[batch[found]], strict=True))
                scores[found, best] = -np.inf

    def _with_each_outsider(self, children: Integers, bases: Integers) -> Floats:
        """(children, variables): the score with that variable added, if it could be a candidate."""
        variables = self._variables
        outside = np.ones((len(children), len(self._order) + 1), dtype=bool)
        outside[np.arange(len(children))[:, None], self._sets.candidates[children]] = False
        allowed = self._constraints.allows(variables, children[:, None])
        rows, columns = np.nonzero(outside[:, variables] & allowed)
        scores = np.full((len(children), len(variables)), -np.inf)
        scores[rows, columns] = self._score.families(
            children[rows], bases[rows], variables[columns]
        )
        return scores

    def _search(self, n_perturbations: int = 0) -> Listing:
        """Improve the order. The listing tells which parent sets were consulted."""
        listing = self._sets.listing()
        perturbed = self._variables[self._rng.integers(len(self._variables), size=n_perturbations)]
        improve_order(listing, self._state, int(self._rng.integers(2**62)), perturbed)
        return listing
