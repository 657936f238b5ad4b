"""The ways in which the refinement finds more candidate parents for each variable."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np

from pgmx.algorithms.protocols import Edge, FamilyScore, Floats, Integers, padded
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.algorithms.structure.parent_sets import ParentSets
from pgmx.kernels.orders import MOST_CANDIDATES

# In nats. A new candidate that lowers a family's score by more is not worth listing.
_SLACK = 12
# Spouses fill a hub's list only so far, since the variables that join its parents matter more.
_ROOM_FOR_SPOUSES = 48
# If a larger share of the variables have no room for another candidate, all start afresh.
_CROWDED = 0.1
# Families scored between two offers. It changes the result, so it is not from the memory budget.
_BATCH = 2**16


class Widening:
    """Adds candidates to `sets`, around the `chosen` ones, which each search updates in place.

    `try_grandparents`, `try_together` and `make_room` also list sets, which moves the chosen ones.
    So a search must follow each of them.
    """

    def __init__(
        self,
        score: FamilyScore,
        sets: ParentSets,
        variables: Integers,
        constraints: Constraints,
        chosen: Integers,
    ):
        self._score, self._sets, self._variables = score, sets, variables
        self._constraints, self._chosen = constraints, chosen
        self._widened: set[tuple[int, ...]] = set()

    def offer(self, pairs: Iterable[Edge], most: int = MOST_CANDIDATES) -> None:
        """Make each of a pair a candidate parent of the other, where that is allowed."""
        arcs = np.array(list(pairs), dtype=np.int64).reshape(-1, 2)
        arcs = np.concatenate([arcs, arcs[:, ::-1]])
        self._sets.add_candidates(arcs[self._constraints.allows(*arcs.T)].tolist(), most)

    def widen_around(self, sets: Integers) -> None:
        """Offer each of these listed sets the two new candidates that raise its score most."""
        sets = sets[np.isin(self._sets.children[sets], self._variables)]
        children, floors = self._sets.children[sets], self._sets.scores[sets]
        self._offer_best(children, self._sets.parents(sets), floors)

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

    def try_grandparents(self) -> None:
        """Widen the sets that reach past a parent to its parents, if they score nearly as well.

        A summary or another effect of the true parents can stand in for them, and hide the rest.
        """
        families = [set(row) - {-1} for row in self._sets.parents(self._chosen).tolist()]
        further = [
            (child, *sorted(base))
            for child, parents in enumerate(families)
            for base in _with_grandparents(parents, families)
        ]
        if not further:
            return
        rows = padded(further)
        children, bases = rows[:, 0].copy(), rows[:, 1:].copy()
        scores = self._score.families(children, bases, np.full(len(children), -1))
        floors = self._sets.scores[self._chosen[children]] - _SLACK
        close = np.flatnonzero(scores > floors - _SLACK)
        self.offer((parent, further[k][0]) for k in close.tolist() for parent in further[k][1:])
        self._widen_once(children[close], bases[close], floors[close])
        self._sets.extend(children[close], bases[close], floors[close])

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
        rows, columns = np.nonzero(parents >= 0)
        self.offer(zip(parents[rows, columns].tolist(), variables[rows].tolist(), strict=True))
        self._offer_spouses(parents)
        self._sets.add(full, parents[is_full])
        return True

    def _offer_spouses(self, bases: Integers) -> None:
        families = ([parent for parent in row if parent >= 0] for row in bases.tolist())
        pairs = (pair for parents in families for pair in combinations(parents, 2))
        self.offer(pairs, _ROOM_FOR_SPOUSES)

    def _widen_once(self, children: Integers, bases: Integers, floors: Floats) -> None:
        rows = np.column_stack([children, bases]).tolist()
        keys = [tuple(member for member in row if member >= 0) for row in rows]
        new = np.flatnonzero([key not in self._widened for key in keys])
        self._widened.update(keys)
        if len(new):
            self._offer_best(children[new], bases[new], floors[new])

    def _offer_best(self, children: Integers, bases: Integers, floors: Floats) -> None:
        """Offer each family its two best new candidates."""
        variables, size = self._variables, 1 + _BATCH // len(self._variables)
        for start in range(0, len(children), size):
            batch = slice(start, start + size)
            scores = self._with_each_other(children[batch], bases[batch])
            for _ in range(2):
                best = scores.argmax(axis=1)
                found = np.flatnonzero(scores.max(axis=1) > floors[batch])
                parents, theirs = variables[best[found]], children[batch][found]
                self.offer(zip(parents.tolist(), theirs.tolist(), strict=True))
                scores[found, best[found]] = -np.inf

    def _with_each_other(self, children: Integers, bases: Integers) -> Floats:
        """(children, variables): the score with that variable added, if it could be a candidate."""
        variables = self._variables
        outside = np.ones((len(children), len(self._chosen) + 1), dtype=bool)
        outside[np.arange(len(children))[:, None], self._sets.candidates[children]] = False
        asked = outside.take(variables, axis=1)
        asked &= self._constraints.allows(variables, children[:, None])
        scores = np.full(asked.shape, -np.inf)
        n_asked, extras = asked.sum(axis=1), np.broadcast_to(variables, asked.shape)[asked]
        families = children.repeat(n_asked), bases.repeat(n_asked, axis=0), extras
        scores[asked] = self._score.families(*families)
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
