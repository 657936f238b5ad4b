"""Each variable's candidate parents, and the sets of them that are worth remembering."""

from collections.abc import Iterable, Sequence

import numpy as np

from pgmx.algorithms.protocols import FamilyScore, Floats, Integers, Mask
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.kernels.orders import MOST_CANDIDATES, Listing
from pgmx.kernels.parent_sets import HashSet, write_members


class ParentSets:
    """Sets are masks over their child's candidates, and are kept by child, best first."""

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
        """The candidates that each set has gained or lost in a trial, or may never lose."""
        self._names = self.children.copy()
        self._seen = HashSet()
        """Hashes of the name and mask of each set that was scored."""
        bases = self.parents(self.children)
        self.scores = score.families(self.children, bases, np.full(n_variables, -1))

    def forget(self, children: Integers) -> None:
        """Leave these variables only their required parents."""
        is_forgotten = np.isin(self.children, children)
        self._tried[is_forgotten] = self._required[self.children[is_forgotten]]
        self._keep(np.flatnonzero((self._masks == self._required[self.children]) | ~is_forgotten))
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
        consulted = np.zeros(len(self.scores), dtype=np.int8)
        sets = self.children.searchsorted(bounds), self._masks, self.scores, consulted
        return Listing(*sets, self.candidates, self.n_candidates, *self._followers)

    def parents(self, sets: Integers) -> Integers:
        """The members of these sets, padded with -1."""
        return np.sort(self._members(self.children[sets], self._masks[sets]))

    def revise(self, sets: Integers) -> int:
        """List the sets one candidate away from these, and return how many are new.

        A larger one is listed only if it scores higher.
        """
        untried = ((1 << self.n_candidates[self.children[sets]]) - 1) & ~self._tried[sets]
        sets, untried = sets[untried != 0], untried[untried != 0]
        self._tried[sets] |= untried
        return self._vary(self.children[sets], self._masks[sets], untried, self.scores[sets])

    def extend(self, children: Integers, bases: Integers, floors: Floats) -> None:
        """List the sets of a base and one more candidate that score above the base's floor."""
        masks, everyone = self._masks_of(children, bases), (1 << self.n_candidates[children]) - 1
        self._vary(children, masks, everyone & ~masks, floors)

    def add(self, children: Integers, parents: Integers) -> None:
        """List these sets of candidates, whatever they score."""
        masks = self._masks_of(children, parents)
        self._list(children, masks, masks, np.full(len(masks), -np.inf))

    def _vary(self, children: Integers, masks: Integers, varied: Integers, floors: Floats) -> int:
        """Let each set gain or lose each `varied` candidate. Only a gain must pass the floor."""
        rows, bits = np.nonzero(_bits(np.append(varied & ~masks, varied & masks)))
        is_gain, rows = rows < len(masks), rows % max(len(masks), 1)
        old = masks[rows]
        new = old ^ 1 << bits
        return self._list(children[rows], new, old & new, np.where(is_gain, floors[rows], -np.inf))

    def _list(self, children: Integers, masks: Integers, bases: Integers, floors: Floats) -> int:
        """Score the new sets in one batch. Each is its base, or that and one more candidate."""
        is_wanted = self._unseen(children, masks) & (masks != self._required[children])
        new = np.flatnonzero(is_wanted & (np.bitwise_count(masks) <= self._max_indegree))
        if not len(new):
            return 0
        children, masks, bases = children[new], masks[new], bases[new]
        extras = self._members(children, masks ^ bases, least=1)[:, 0]
        scores = self._score.families(children, self._members(children, bases), extras)
        kept = np.flatnonzero(scores > floors[new])
        self._insert(children[kept], masks[kept], scores[kept])
        return len(kept)

    def _members(self, children: Integers, masks: Integers, least: int = 0) -> Integers:
        members = np.full((len(masks), np.bitwise_count(masks).max(initial=least)), -1)
        write_members(self.candidates, children, masks, members)
        return members

    def _masks_of(self, children: Integers, members: Integers) -> Integers:
        """With the required parents, and without any member that is no candidate."""
        candidates = self.candidates[children]
        inside = (candidates[:, None] == members[:, :, None]).any(axis=1) & (candidates >= 0)
        return np.asarray(self._required[children] | inside @ (1 << np.arange(MOST_CANDIDATES)))

    def _unseen(self, children: Integers, masks: Integers) -> Mask:
        """Which sets were never scored. From now on they count as seen."""
        mixed = masks * 0x2545F4914F6CDD1D
        return self._seen.add((mixed ^ mixed >> 29) + self._names[children])

    def _insert(self, children: Integers, masks: Integers, scores: Floats) -> None:
        self.children = np.append(self.children, children)
        self._masks, self.scores = np.append(self._masks, masks), np.append(self.scores, scores)
        self._tried = np.append(self._tried, self._required[children])
        # Complex numbers sort by both parts, and unlike lexsort, quickly where most are in order.
        ranks = self.children.astype(complex)
        ranks.imag = -self.scores
        self._keep(ranks.argsort(kind="stable"))

    def _keep(self, sets: Integers) -> None:
        self.children, self.scores = self.children[sets], self.scores[sets]
        self._masks, self._tried = self._masks[sets], self._tried[sets]


def _bits(masks: np.ndarray) -> np.ndarray:
    """A row of flags for each mask, as far as any has a bit."""
    width = int(masks.max(initial=0)).bit_length()
    in_bytes = masks.astype("<i8").view(np.uint8).reshape(-1, 8)
    return np.unpackbits(in_bytes, axis=1, count=width, bitorder="little").view(bool)
