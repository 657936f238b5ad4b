"""Scored parent sets for each variable, grown only where a search looks."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from pgmx.algorithms.protocols import FamilyScore, Floats, Integers
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.kernels.growth import Frontier, Proposals, propose
from pgmx.kernels.orders import Listing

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
        self.children, self._masks = np.arange(n_variables), self._required.copy()
        self._tried = self._required.copy()
        """For each set, the candidates that it has been grown by, or may never lose."""
        self._seen, self._n_seen = np.zeros(1, dtype=np.int64), n_variables
        bases = self.parents(self.children)
        self.scores = score.families(self.children, bases, np.full(n_variables, -1))

    def add_candidates(self, arcs: Iterable[Sequence[int]]) -> None:
        """Each arc is (parent, child). Those past MOST_CANDIDATES for a child are left out."""
        for parent, child in arcs:
            listed = self._listed[child]
            if parent not in listed and len(listed) < MOST_CANDIDATES:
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
        consulted = np.zeros(len(self._masks), dtype=np.int64)
        sets = self.children.searchsorted(bounds), self._masks, self.scores, consulted
        return Listing(*sets, self.candidates, self.n_candidates, *self._followers)

    def parents(self, sets: Integers) -> Integers:
        """The members of these sets, padded with -1."""
        inside = self._bits(self._masks[sets])
        candidates = self.candidates[self.children[sets], : inside.shape[1]]
        members = np.sort(np.where(inside, candidates, -1), axis=1)
        return np.ascontiguousarray(members[:, inside.shape[1] - inside.sum(1).max(initial=0) :])

    def ranked(self, size: int, rank: int) -> Integers:
        """Each child's set of this rank (from 0) among those with so many optional parents."""
        optional = self._masks & ~self._required[self.children]
        sets = np.flatnonzero(self._bits(optional).sum(axis=1) == size)
        children = self.children[sets]
        return sets[np.arange(len(sets)) - children.searchsorted(children) == rank]

    def grow(self, sets: Integers, leading: NDArray[np.bool_] | bool = True) -> Integers:
        """Score the new sets one candidate away from these, and return those that are kept.

        A set that is not `leading` is only offered what another of its child's `sets` holds.
        """
        children, masks = self.children[sets], self._masks[sets]
        in_use = np.zeros(len(self.candidates), dtype=np.int64)
        np.bitwise_or.at(in_use, children, masks)
        wanted = np.where(leading, (1 << self.n_candidates[children]) - 1, in_use[children])
        toggles = wanted & ~self._tried[sets]
        self._tried[sets] |= toggles
        unfinished = np.flatnonzero(toggles)
        if not len(unfinished):
            return unfinished
        sets, toggles = sets[unfinished], toggles[unfinished]
        frontier = Frontier(children[unfinished], masks[unfinished], toggles, self._max_indegree)
        most, outgrown = np.count_nonzero(self._bits(toggles)), self._seen[:0]
        if 2 * (self._n_seen + most) > len(self._seen):
            n_slots = 4 << int(self._n_seen + most).bit_length()
            outgrown, self._seen = self._seen, np.zeros(n_slots, dtype=np.int64)
        width = self._bits(frontier.masks).sum(axis=1).max()
        out = Proposals._make([*np.empty((4, most), np.int64), np.full((most, width), -1)])
        n_new = propose(self.candidates, frontier, self._seen, outgrown, out)
        if not n_new:
            return sets[:0]
        self._n_seen += n_new
        children, masks, extras, origins, bases = (array[:n_new] for array in out)
        scores = self._score.families(children, bases, extras)
        kept = np.flatnonzero((origins < 0) | (scores > self.scores[sets[origins]]))
        return self._insert(children[kept], masks[kept], scores[kept])

    def _insert(self, children: Integers, masks: Integers, scores: Floats) -> Integers:
        """List these sets, and return their places in increasing order."""
        n_old = len(self._masks)
        children, masks = np.append(self.children, children), np.append(self._masks, masks)
        tried = np.append(self._tried, self._required[children[n_old:]])
        scores = np.append(self.scores, scores)
        # Complex numbers sort by real part, then imaginary; a merge sort is quick on sorted runs.
        ranking = (children - 1j * scores).argsort(kind="stable")
        self.children, self._masks = children[ranking], masks[ranking]
        self.scores, self._tried = scores[ranking], tried[ranking]
        return np.flatnonzero(ranking >= n_old)

    @staticmethod
    def _bits(masks: Integers) -> NDArray[np.bool_]:
        return masks[:, None] & 1 << np.arange(int(masks.max(initial=0)).bit_length()) != 0
