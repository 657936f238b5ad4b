"""Scored parent sets for each variable, grown only where a search looks."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from pgmx.algorithms.protocols import FamilyScore, Integers
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.kernels.orders import Listing

# A parent set is a mask over its child's candidates, in a signed 64-bit integer.
MOST_CANDIDATES = 63
_CHILD_SALT = 0x2545F4914F6CDD1D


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
        self._children, self._masks = np.arange(n_variables), self._required.copy()
        self._n_tried = np.zeros(n_variables, dtype=np.int64)
        """For each set, how many of its child's candidates it has been extended with."""
        bases = self.parents(self._children)
        self.scores = score.families(self._children, bases, np.full(n_variables, -1))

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
        sets = self._children.searchsorted(bounds), self._masks, self.scores, consulted
        return Listing(*sets, self.candidates, self.n_candidates, *self._followers)

    def parents(self, sets: Integers) -> Integers:
        """The members of these sets, padded with -1."""
        return self._members(self._children[sets], self._masks[sets])

    def grow(self, sets: Integers) -> int:
        """Score every set that is one candidate away from these; the number of those kept."""
        sets = sets[self._n_tried[sets] < self.n_candidates[self._children[sets]]]
        if not len(sets):
            return 0
        children, masks, n_tried = self._children[sets], self._masks[sets], self._n_tried[sets]
        self._n_tried[sets] = n_candidates = self.n_candidates[children]
        bits = np.arange(n_candidates.max())
        inside = self._bits(masks, len(bits))
        has_room = inside.sum(axis=1) < self._max_indegree
        untried = (bits >= n_tried[:, None]) & (bits < (n_candidates * has_room)[:, None])
        optional = masks & ~self._required[children]
        removable = self._bits(np.where(n_tried == 0, optional, 0), len(bits))
        origins, toggled = np.nonzero(untried & ~inside | removable)
        new = self._unlisted(children[origins], masks[origins] ^ 1 << toggled)
        origins, toggled = origins[new], toggled[new]
        # Additions to one set go side by side, where they share its strata.
        removes = inside[origins, toggled]
        by_kind = removes.argsort(kind="stable")
        origins, toggled, removes = origins[by_kind], toggled[by_kind], removes[by_kind]
        bases = self._members(children, masks)[origins]
        children, masks = children[origins], masks[origins] ^ 1 << toggled
        others = self.candidates[children, toggled]
        bases[bases == others[:, None]] = -1
        scores = self._score.families(children, bases, np.where(removes, -1, others))
        kept = removes | (scores > self.scores[sets[origins]])
        self._insert(children[kept], masks[kept], scores[kept])
        return int(kept.sum())

    def _unlisted(self, children: Integers, masks: Integers) -> Integers:
        """The first position of each set that is not listed yet, in increasing order."""
        keys = np.concatenate(
            [self._masks + self._children * _CHILD_SALT, masks + children * _CHILD_SALT]
        )
        firsts = np.unique(keys, return_index=True)[1] - len(self._masks)
        return np.sort(firsts[firsts >= 0])

    def _insert(self, children: Integers, masks: Integers, scores: NDArray[np.float64]) -> None:
        children, masks = np.append(self._children, children), np.append(self._masks, masks)
        n_tried = np.append(self._n_tried, np.zeros(len(scores), dtype=np.int64))
        scores = np.append(self.scores, scores)
        # Complex numbers sort by real part, then imaginary; a merge sort is quick on sorted runs.
        ranking = (children - 1j * scores).argsort(kind="stable")
        self._children, self._masks = children[ranking], masks[ranking]
        self.scores, self._n_tried = scores[ranking], n_tried[ranking]

    def _members(self, children: Integers, masks: Integers) -> Integers:
        width = int(masks.max(initial=0)).bit_length()
        inside = self._bits(masks, width)
        members = np.sort(np.where(inside, self.candidates[children, :width], -1), axis=1)
        return np.ascontiguousarray(members[:, width - inside.sum(axis=1).max(initial=0) :])

    @staticmethod
    def _bits(masks: Integers, width: int) -> NDArray[np.bool_]:
        return masks[:, None] & 1 << np.arange(width) != 0
