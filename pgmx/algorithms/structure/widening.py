"""The ways in which the refinement finds more candidate parents for each variable."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np

from pgmx._memory import block_size
from pgmx.algorithms.protocols import FamilyScore, Floats, Integers, padded
from pgmx.algorithms.structure.constraints import Constraints, Edge
from pgmx.algorithms.structure.parent_sets import MOST_CANDIDATES, ParentSets
from pgmx.kernels.orders import Search

# Of the pairs of spouses that the tests suggest. More give longer and slower lists.
_PAIRS_A_CHILD = 3
# A new candidate that lowers a family's score by more than this is not worth listing.
_SLACK = 12
# Parents that a restart adds to a small set, one at a time. Each costs a pass over the candidates.
_CLIMBING_STEPS = 3
# Spouses fill a hub's list only so far, since the variables that join its parents matter more.
_ROOM_FOR_SPOUSES = 48
# If a larger share of the variables have no room for another candidate, all start afresh.
_CROWDED = 0.1
# Families scored between two offers. It changes the result, so it is not from the memory budget.
_BATCH = 2**16


class Widening:
    """Adds candidates to `sets`, around the parent sets that `search` has chosen.

    `try_grandparents`, `try_together`, `restart_from` and `make_room` also list sets, which moves
    the chosen ones. Of the steps, only `restart_from` may follow them before the next search.
    """

    def __init__(
        self,
        score: FamilyScore,
        sets: ParentSets,
        variables: Integers,
        constraints: Constraints,
        search: Search,
    ):
        self._score, self._sets, self._variables = score, sets, variables
        self._constraints, self._places, self._chosen = constraints, search.place, search.chosen
        self._widened: set[tuple[int, ...]] = set()
        self._further: dict[tuple[int, ...], float] = {}
        self._lone_scores: dict[int, Floats] = {}

    def offer(self, pairs: Iterable[Edge], most: int = MOST_CANDIDATES) -> None:
        """Make each of a pair a candidate parent of the other, where that is allowed."""
        arcs = np.array(list(pairs), dtype=np.int64).reshape(-1, 2)
        arcs = np.concatenate([arcs, arcs[:, ::-1]])
        self._sets.add_candidates(arcs[self._constraints.allows(*arcs.T)].tolist(), most)

    def offer_pairs(self, families: Iterable[tuple[int, int, int]]) -> None:
        """Of these (child, parent, parent), offer each child its best few."""
        distinct = sorted({(w, min(x, y), max(x, y)) for w, x, y in families})
        if not distinct:
            return
        children, firsts, seconds = np.array(distinct, dtype=np.int64).T.copy()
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
        self._offer_best(children, bases, floors, in_order=False)

    def widen(self, swaps: bool) -> None:
        """Offer each variable its spouses, and the variables that best join its parents.

        With `swaps`, others are also tried in each parent's place, which is slower.
        """
        children, chosen = self._variables, self._chosen[self._variables]
        bases, floors = self._sets.parents(chosen), self._sets.scores[chosen] - _SLACK
        self._offer_spouses(bases)
        self._widen_once(children, bases, floors)
        if swaps:
            rows, columns = np.nonzero(bases >= 0)
            bases = bases[rows]
            bases[np.arange(len(rows)), columns] = -1
            self._widen_once(children[rows], bases, floors[rows])

    def try_grandparents(self, slack: float) -> None:
        """Widen the sets that reach past a parent to its parents, if they score nearly as well.

        A summary or another effect of the true parents can stand in for them, and hide the rest.
        """
        families = [set(row) - {-1} for row in self._sets.parents(self._chosen).tolist()]
        further = [
            (child, *sorted(base))
            for child, parents in enumerate(families)
            for base in _with_grandparents(parents, families)
        ]
        if new := [family for family in dict.fromkeys(further) if family not in self._further]:
            scores = self._score.families(*_as_arrays(new), np.full(len(new), -1))
            self._further.update(zip(new, scores.tolist(), strict=True))
        floors = (self._sets.scores[self._chosen] - slack).tolist()
        if close := [family for family in further if self._further[family] > floors[family[0]]]:
            self.offer((parent, child) for child, *base in close for parent in base)
            children, bases = _as_arrays(close)
            bars = self._sets.scores[self._chosen[children]] - _SLACK
            self._widen_once(children, bases, bars)
            self._sets.extend(children, bases, bars)

    def restart_from(self, size: int, rank: int) -> None:
        """Widen a small parent set of each variable, whatever the order, and climb from it."""
        sets = self._sets.ranked(size, rank)
        children, bases = self._sets.children[sets], self._sets.parents(sets)
        self._widen_once(children, bases, self._sets.scores[sets], in_order=False)
        for _ in range(_CLIMBING_STEPS):
            sets = self._sets.grow(sets)
            sets = sets[np.unique(self._sets.children[sets], return_index=True)[1]]

    def acting_together(self, triples: Integers) -> Integers:
        """Those rows of a child and two parents in which the pair gains, and neither does alone."""
        children, firsts, seconds = triples[np.isin(triples, self._variables).all(axis=1)].T.copy()
        if not len(children):
            return triples[:0]
        nothing = np.full(len(children), -1)
        bases = np.concatenate([nothing, nothing, nothing, firsts])[:, None]
        extras = np.concatenate([nothing, firsts, seconds, seconds])
        scores = self._score.families(np.tile(children, 4), bases, extras).reshape(4, -1)
        gains = scores[1:] - scores[0]
        is_joint = (gains[2] > 0) & (gains[:2].max(axis=0) < 0)
        return np.column_stack([children, firsts, seconds])[is_joint]

    def try_together(self, triples: Integers) -> None:
        """List each child's two parents as a set, with its present parents and without."""
        children, pairs = triples[:, 0].copy(), triples[:, 1:]
        present = self._sets.parents(self._chosen[children])
        self.offer(zip(pairs.ravel().tolist(), children.repeat(2).tolist(), strict=True))
        self._sets.add(children, pairs)
        self._sets.add(children, np.column_stack([present, pairs]))

    def make_room(self) -> bool:
        """Leave only its Markov blanket to each that can take no more; whether there are any.

        The first graphs of a search are dense and wrong, and leave many that are of no more use.
        """
        variables = self._variables
        is_full = self._sets.n_candidates[variables] == MOST_CANDIDATES
        if not is_full.any():
            return False
        parents = self._sets.parents(self._chosen[variables])
        is_full |= is_full.mean() > _CROWDED
        self._sets.forget(full := variables[is_full])
        forgotten = set(full.tolist())
        self._widened = {key for key in self._widened if key[0] not in forgotten}
        for child in forgotten:
            self._lone_scores.pop(child, None)
        rows, columns = np.nonzero(parents >= 0)
        self.offer(zip(parents[rows, columns].tolist(), variables[rows].tolist(), strict=True))
        self._offer_spouses(parents)
        self._sets.add(full, parents[is_full])
        return True

    def _offer_spouses(self, bases: Integers) -> None:
        families = ([parent for parent in row if parent >= 0] for row in bases.tolist())
        pairs = (pair for parents in families for pair in combinations(parents, 2))
        self.offer(pairs, _ROOM_FOR_SPOUSES)

    def _widen_once(
        self, children: Integers, bases: Integers, floors: Floats, in_order: bool = True
    ) -> None:
        rows = np.column_stack([children, bases]).tolist()
        keys = [tuple(member for member in row if member >= 0) for row in rows]
        new = np.flatnonzero([key not in self._widened for key in keys])
        self._widened.update(keys)
        if len(new):
            self._offer_best(children[new], bases[new], floors[new], in_order)

    def _offer_best(
        self, children: Integers, bases: Integers, floors: Floats, in_order: bool
    ) -> None:
        """Offer each family its two best new candidates, the first an earlier one if `in_order`."""
        variables, size = self._variables, 1 + _BATCH // len(self._variables)
        for start in range(0, len(children), size):
            batch = slice(start, start + size)
            scores = self._with_each_other(children[batch], bases[batch])
            for earlier_only in (in_order, False):
                eligible = scores
                if earlier_only:
                    earlier = self._places[variables] < self._places[children[batch], None]
                    eligible = np.where(earlier, scores, -np.inf)
                best = eligible.argmax(axis=1)
                found = np.flatnonzero(eligible[np.arange(len(best)), best] > floors[batch])
                parents, theirs = variables[best[found]], children[batch][found]
                self.offer(zip(parents.tolist(), theirs.tolist(), strict=True))
                scores[found, best[found]] = -np.inf

    def _with_each_other(self, children: Integers, bases: Integers) -> Floats:
        """(children, variables): the score with that variable added, if it could be a candidate."""
        variables = self._variables
        outside = np.ones((len(children), len(self._places) + 1), dtype=bool)
        outside[np.arange(len(children))[:, None], self._sets.candidates[children]] = False
        asked = outside.take(variables, axis=1)
        asked &= self._constraints.allows(variables, children[:, None])
        scores, lone = np.full(asked.shape, -np.inf), np.flatnonzero((bases < 0).all(axis=1))
        for row, child in zip(lone.tolist(), children[lone].tolist(), strict=True):
            if child in self._lone_scores:
                np.copyto(scores[row], self._lone_scores[child], where=asked[row])
                asked[row] = False
        n_asked, extras = asked.sum(axis=1), np.broadcast_to(variables, asked.shape)[asked]
        families = children.repeat(n_asked), bases.repeat(n_asked, axis=0), extras
        scores[asked] = self._score.families(*families)
        if len(variables) <= block_size(len(variables)):  # all pairs' scores fit
            self._lone_scores.update(zip(children[lone].tolist(), scores[lone], strict=True))
        return scores


def _with_grandparents(parents: set[int], families: list[set[int]]) -> Iterator[set[int]]:
    """Each parent replaced by its own parents; and the parents that several of them share."""
    for parent in sorted(parents):
        if families[parent] - parents:
            yield parents - {parent} | families[parent]
    if len(parents) > 1:
        n_children = Counter(grandparent for parent in parents for grandparent in families[parent])
        shared = {grandparent for grandparent, n in n_children.items() if n > 1}
        if shared - parents:
            yield shared


def _as_arrays(families: list[tuple[int, ...]]) -> tuple[Integers, Integers]:
    """The children and the padded bases of families that are each a child and its parents."""
    rows = padded(families)
    return rows[:, 0].copy(), rows[:, 1:].copy()
