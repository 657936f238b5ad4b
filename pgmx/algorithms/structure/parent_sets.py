"""Each variable's candidate parents, and the sets of them that are worth remembering."""

from collections.abc import Iterable, Sequence

import numpy as np

from pgmx.algorithms.protocols import FamilyScore, Floats, Integers
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.kernels.growth import Frontier, Proposals, Sets, merge, propose
from pgmx.kernels.orders import Listing
from pgmx.kernels.popcount import BLOCK_WORDS

# A parent set is a mask over its child's candidates, in a signed 64-bit integer.
MOST_CANDIDATES = 63


class ParentSets:
    """Sets are kept by child, best first. One that a subset outscores is of no use, and dropped."""

    def __init__(self, score: FamilyScore, constraints: Constraints):
        self._score, self._max_indegree = score, constraints.max_indegree
        n_variables = constraints.n_variables
        self.candidates = np.full((n_variables, MOST_CANDIDATES), -1)
        self.n_candidates = np.zeros(n_variables, dtype=np.int64)
        self._listed: list[set[int]] = [set() for _ in range(n_variables)]
        self._followers: tuple[Integers, ...] = ()
        self.add_candidates(constraints.required)
        self._required = (1 << self.n_candidates) - 1
        self.children = np.arange(n_variables)
        self._masks = np.append(self._required, [0] * BLOCK_WORDS)  # padded, as a listing's are
        self._tried = self._required.copy()
        self._seen, self._n_seen = np.zeros(1, dtype=np.int64), 0
        self._names = self.children.copy()  # in `_seen`, where a child that forgets needs a new one
        bases = self.parents(self.children)
        self.scores = score.families(self.children, bases, np.full(n_variables, -1))

    def forget(self, children: Integers) -> None:
        """Leave these variables only their required parents."""
        is_required = self._masks[:-BLOCK_WORDS] == self._required[self.children]
        is_forgotten = np.isin(self.children, children)
        self._tried[np.flatnonzero(is_forgotten)] = self._required[self.children[is_forgotten]]
        kept = np.flatnonzero(is_required | ~is_forgotten)
        self.children, self.scores = self.children[kept], self.scores[kept]
        self._masks, self._tried = (
            np.append(self._masks[kept], [0] * BLOCK_WORDS),
            self._tried[kept],
        )
        for child in children.tolist():
            self.n_candidates[child] = size = int(self._required[child]).bit_length()
            self.candidates[child, size:] = -1
            self._listed[child] = set(self.candidates[child, :size].tolist())
        self._followers = ()
        self._names[children] += len(self._names)

    def add_candidates(self, arcs: Iterable[Sequence[int]], most: int = MOST_CANDIDATES) -> None:
        """Each arc is (parent, child). Those past `most` for a child are left out."""
        for parent, child in arcs:
            listed = self._listed[child]
            if parent not in listed and len(listed) < most:
                self.candidates[child, len(listed)] = parent
                listed.add(parent)
                self.n_candidates[child], self._followers = len(listed), ()

    def listing(self) -> Listing:
        bounds = np.arange(len(self.candidates) + 1)
        if not self._followers:
            children, bits = np.nonzero(self.candidates >= 0)
            parents = self.candidates[children, bits]
            by_parent = parents.argsort(kind="stable")
            starts = parents[by_parent].searchsorted(bounds)
            self._followers = starts, children[by_parent], 1 << bits[by_parent]
        consulted = np.zeros(len(self.scores), dtype=bool)
        sets = self.children.searchsorted(bounds), self._masks, self.scores, consulted
        return Listing(*sets, self.candidates, self.n_candidates, *self._followers)

    def parents(self, sets: Integers) -> Integers:
        """The members of these sets, padded with -1."""
        masks = self._masks[sets]
        width, size = int(masks.max(initial=0)).bit_length(), np.bitwise_count(masks).max(initial=0)
        inside = masks[:, None] & 1 << np.arange(width) != 0
        members = np.sort(np.where(inside, self.candidates[self.children[sets], :width], -1))
        return np.ascontiguousarray(members[:, width - size :])

    def ranked(self, size: int, rank: int) -> Integers:
        """Each child's set of this rank (from 0) among those with so many optional parents."""
        optional = self._masks[:-BLOCK_WORDS] & ~self._required[self.children]
        sets = np.flatnonzero(np.bitwise_count(optional) == size)
        children = self.children[sets]
        return sets[np.arange(len(sets)) - children.searchsorted(children) == rank]

    def grow(self, sets: Integers, wanted: Integers | int = -1) -> Integers:
        """Score the new sets one candidate away from these, and return those that are kept.

        Each set gains or loses only the candidates in its mask in `wanted`.
        """
        children, masks = self.children[sets], self._masks[sets]
        toggles = wanted & (1 << self.n_candidates[children]) - 1 & ~self._tried[sets]
        self._tried[sets] |= toggles
        return self._grow(Frontier(children, masks, self.scores[sets], toggles, self._max_indegree))

    def extend(self, children: Integers, bases: Integers, floors: Floats) -> None:
        """List the sets of a base and one more candidate that score above the base's floor."""
        masks = self._masks_of(children, bases)
        toggles = (1 << self.n_candidates[children]) - 1 & ~masks
        self._grow(Frontier(children, masks, floors, toggles, self._max_indegree))

    def add(self, children: Integers, parents: Integers) -> None:
        """List these sets of candidates, whatever they score."""
        masks = self._masks_of(children, parents)
        optional = masks & ~self._required[children]
        last, floors = optional & -optional, np.full(len(masks), -np.inf)
        self._grow(Frontier(children, masks ^ last, floors, last, self._max_indegree))

    def _masks_of(self, children: Integers, members: Integers) -> Integers:
        """With the required parents, and without any member that is no candidate."""
        candidates, masks = self.candidates[children], self._required[children]
        for parents in members.T:
            rows, bits = np.nonzero((candidates == parents[:, None]) & (candidates >= 0))
            masks[rows] |= 1 << bits
        return masks

    def _grow(self, frontier: Frontier) -> Integers:
        children, masks, extras, floors, bases = self._neighbours(frontier)
        if not len(children):
            return children
        scores = self._score.families(children, bases, extras)
        kept = np.flatnonzero(scores > floors)
        kept = kept[np.lexsort((-scores[kept], children[kept]))]
        children = children[kept]
        return self._insert(Sets(children, masks[kept], scores[kept], self._required[children]))

    def _neighbours(self, frontier: Frontier) -> Proposals:
        most, outgrown = int(np.bitwise_count(frontier.toggles).sum()), self._seen[:0]
        if 2 * (self._n_seen + most) > len(self._seen):
            n_slots = 4 << (self._n_seen + most).bit_length()
            outgrown, self._seen = self._seen, np.zeros(n_slots, dtype=np.int64)
        width = np.bitwise_count(frontier.masks).max(initial=0)
        children, masks, extras = np.empty((3, most), np.int64)
        out = Proposals(children, masks, extras, np.empty(most), np.empty((most, width), np.int64))
        n_new = propose(self.candidates, self._names, frontier, self._seen, outgrown, out)
        self._n_seen += n_new
        return Proposals._make(array[:n_new] for array in out)

    def _insert(self, new: Sets) -> Integers:
        """List these sets, and return their places in increasing order."""
        n_sets, places = len(self.scores) + len(new.scores), np.empty_like(new.masks)
        children, masks, tried = np.empty((3, n_sets + BLOCK_WORDS), np.int64)
        out = Sets(children[:n_sets], masks, np.empty(n_sets), tried)
        merge(Sets(self.children, self._masks, self.scores, self._tried), new, out, places)
        self.children, self._masks, self.scores, self._tried = out
        return places
