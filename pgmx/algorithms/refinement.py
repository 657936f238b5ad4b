"""The search that follows HPC by default, and recovers the edges that its tests missed.

It alternates three steps until none of them helps. A compiled search looks for the best order of
the variables, given the parent sets scored so far. The sets on which that search leant are *grown*
by one candidate. Then each variable's candidates are *widened*, by trying every other variable.
"""

from collections.abc import Callable, Mapping
from itertools import permutations

import networkx as nx
import numpy as np

from pgmx.algorithms.constraints import Constraints, Edge
from pgmx.algorithms.parent_sets import ParentSets
from pgmx.algorithms.parents_children import Neighbourhood
from pgmx.algorithms.protocols import FamilyScore, Floats, Integers
from pgmx.kernels.orders import CHOSEN, ORDER, STATE_ROWS, improve_order

N_STAGES = 8
P = dict(stages=8, rounds=2, kicks=2, note=0, depth=2, tuck=50, hold=0, patience=8, near=0, sweeps=1, wide=1, early=1, first=0, settle=4, swap=1, pairs=2, slack=1e9, idle=1, moral=1, doubt=0, tol=1)
# Families in one batch of the widening, which bounds its memory.
_BATCH = 2**18


def refine(
    score: FamilyScore,
    around: Mapping[int, Neighbourhood],
    constraints: Constraints,
    seed: int,
    on_stage: Callable[[], object] = lambda: None,
) -> list[Edge]:
    """The best DAG found. `around` holds the neighbourhood of each variable that varies."""
    if len(around) < 2:
        return list(constraints.required)
    search = _Refinement(score, np.array(list(around)), constraints, seed)
    search.offer([(y, x) for x, own in around.items() for y in own.found])
    search.offer([(y, x) for x, own in around.items() for y in own.doubtful[:P["doubt"]]])
    search.offer_pairs([(w, x, y) for x, own in around.items() for w, y in own.spouses])
    if P["first"]:
        search._widen(search._variables, search._sets.parents(search._variables), search._sets.scores[search._variables])
    best, idle = -np.inf, 0
    for stage in range(P["stages"]):
        previous, best = best, search.improve()
        on_stage()
        idle = idle + 1 if best < previous + P["tol"] else 0
        if idle >= P["idle"] and stage > P["swap"] or stage == P["stages"] - 1:
            break
        search.widen(swaps=stage == P["swap"] or (P.get("allswap") and stage > P["swap"]))
    refine.info = stage, len(search._sets.scores), search._sets.n_candidates.mean().round(1)
    return search.edges()


class _Refinement:
    def __init__(
        self, score: FamilyScore, variables: Integers, constraints: Constraints, seed: int
    ):
        self._score, self._variables, self._constraints = score, variables, constraints
        self._rng = np.random.default_rng(seed)
        self._sets = ParentSets(score, constraints)
        self._widened: set[tuple[int, ...]] = set()
        n_variables = constraints.n_variables
        self._state = np.zeros((STATE_ROWS, 2 * n_variables), dtype=np.int64)
        self._order, self._chosen = self._state[ORDER, :n_variables], self._state[CHOSEN, :n_variables]
        required = nx.DiGraph()
        required.add_nodes_from(self._rng.permutation(n_variables).tolist())
        required.add_edges_from(constraints.required)
        self._order[:] = list(nx.topological_sort(required))

    def edges(self) -> list[Edge]:
        parents = self._sets.parents(self._chosen).tolist()
        return [(parent, child) for child, row in enumerate(parents) for parent in row if parent >= 0]

    def improve(self) -> float:
        """Search and grow in turn, and return the score reached."""
        for _ in range(P["settle"]):
            if not self._sets.grow(self._search(0)):
                break
        for _ in range(P["rounds"]):
            self._sets.grow(self._search(P["kicks"]))
        self._search(0)
        return float(self._sets.scores[self._chosen].sum())

    def offer(self, pairs: list[Edge]) -> None:
        """Make each of a pair a candidate parent of the other, where that is allowed."""
        arcs = np.array([*pairs, *((v, u) for u, v in pairs)], dtype=np.int64).reshape(-1, 2)
        self._sets.add_candidates(arcs[self._constraints.allows(*arcs.T)].tolist())

    def offer_pairs(self, families: list[tuple[int, int, int]]) -> None:
        """Of these (child, parent, parent), offer each child its best few."""
        if not families or not P["pairs"]:
            return
        distinct = sorted({(w, min(x, y), max(x, y)) for w, x, y in families})
        children, firsts, seconds = np.array(distinct).T.copy()
        scores = self._score.families(children, firsts[:, None], seconds)
        ranking = np.lexsort((-scores, children))
        ranks = np.arange(len(children)) - children.searchsorted(children)
        best = [distinct[i] for i in ranking[ranks < P["pairs"]]]
        self.offer([(parent, child) for child, *parents in best for parent in parents])

    def widen(self, swaps: bool) -> None:
        children, chosen = self._variables, self._chosen[self._variables]
        bases = self._sets.parents(chosen)
        cur = self._sets.scores[chosen]
        if P["moral"]:
            self.offer([pair for row in bases.tolist() for pair in permutations([p for p in row if p >= 0], 2)])
        self._widen(children, bases, cur)
        if swaps:
            rows, columns = np.nonzero(bases >= 0)
            bases = bases[rows]
            bases[np.arange(len(rows)), columns] = -1
            self._widen(children[rows], bases, cur[rows] + P["slack"] - P.get("swapslack", P["slack"]))

    def _widen(self, children: Integers, bases: Integers, cur: Floats) -> None:
        keys = [(c, *(p for p in row if p >= 0)) for c, row in zip(children.tolist(), bases.tolist(), strict=True)]
        new = [i for i, key in enumerate(keys) if key not in self._widened]
        self._widened.update(keys)
        variables, places = self._variables, self._order.argsort()
        step = 1 + _BATCH // len(variables)
        for start in range(0, len(new), step):
            batch = new[start : start + step]
            scores = self._with_each_outsider(children[batch], bases[batch])
            scores[scores < cur[batch, None] - P["slack"]] = -np.inf
            earlier = np.where(places[variables] < places[children[batch], None], scores, -np.inf)
            for table, k in ((earlier, P["early"]), (scores, P["wide"])):
                for _ in range(k):
                    best = table.argmax(axis=1)
                    rows = np.flatnonzero(table.max(axis=1) > -np.inf)
                    self.offer(list(zip(variables[best[rows]].tolist(), children[batch][rows].tolist(), strict=True)))
                    scores[rows, best[rows]] = table[rows, best[rows]] = -np.inf

    def _with_each_outsider(self, children: Integers, bases: Integers) -> Floats:
        """(children, variables): the score with that variable added, if it could be a candidate."""
        variables = self._variables
        outside = np.ones((len(children), len(self._order) + 1), dtype=bool)
        outside[np.arange(len(children))[:, None], self._sets.candidates[children]] = False
        rows, columns = np.nonzero(outside[:, variables] & self._constraints.allows(variables, children[:, None]))
        scores = np.full((len(children), len(variables)), -np.inf)
        scores[rows, columns] = self._score.families(children[rows], bases[rows], variables[columns])
        return scores

    def _search(self, kicks: float) -> Integers:
        """Improve the order, and return the parent sets that were consulted."""
        listing = self._sets.listing()
        kicked = self._variables[self._rng.integers(len(self._variables), size=int(kicks * len(self._variables)))]
        opts = np.array([P[k] for k in "note depth tuck hold patience near sweeps".split()])
        improve_order(listing, self._state, int(self._rng.integers(2**62)), kicked, opts)
        return np.flatnonzero(listing.consulted)
