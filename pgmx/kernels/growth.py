"""Find the parent sets one candidate away from some listed ones, and list those worth keeping."""

from typing import NamedTuple

import numpy as np

from pgmx.kernels.compiling import as_int, kernel, lean_kernel, step
from pgmx.kernels.orders import Array
from pgmx.kernels.popcount import lowest_bit


class Sets(NamedTuple):
    """Parent sets by child, and each child's from the best down."""

    children: Array
    masks: Array
    scores: Array
    tried: Array
    """The candidates that each set has been grown by, or may never lose."""


class Frontier(NamedTuple):
    """Parent sets to grow, and the candidates that each is to gain or lose."""

    children: Array
    masks: Array
    scores: Array
    toggles: Array
    max_indegree: int


class Proposals(NamedTuple):
    """New parent sets, as masks and as the families that a score is asked about."""

    children: Array
    masks: Array
    extras: Array
    floors: Array
    """The score that each must beat: that of the set which it extends, if any."""
    bases: Array


@step
def _add_key(seen: Array, key: int) -> bool:
    """Whether the key is new."""
    slot = key >> 24 & len(seen) - 1
    while seen[slot] != 0 and seen[slot] != key:
        slot = slot + 1 & len(seen) - 1
    is_new, seen[slot] = seen[slot] == 0, key
    return bool(is_new)


@step
def _key(child: int, mask: int) -> int:
    mixed = mask * 0x2545F4914F6CDD1D
    return ((mixed ^ mixed >> 29) + child + 1) * 0x5851F42D4C957F2D


@kernel
def propose(
    candidates: Array,
    names: Array,
    frontier: Frontier,
    seen: Array,
    outgrown: Array,
    out: Proposals,
) -> int:
    """Write the neighbours of the frontier that were never scored, and return their number.

    `seen` is an open hash table of those that were, by their child's name, with 0 in a free slot.
    It first takes over the keys of `outgrown`. Additions to one set go side by side, where they
    share its strata.
    """
    for key in outgrown:
        if key:
            _add_key(seen, key)
    width = out.bases.shape[1]
    members, n_found = np.empty(width + 2, np.int64), 0
    for i in range(len(frontier.masks)):
        child, mask, size = frontier.children[i], frontier.masks[i], 0
        left = mask
        for column in range(len(members)):
            members[column] = candidates[child, lowest_bit(left)] if left else -1
            size, left = size + (left != 0), left & left - 1
        for removing in range(size >= frontier.max_indegree, 2):
            left = frontier.toggles[i] & (mask if removing else ~mask)
            while left:
                other, toggled = candidates[child, lowest_bit(left)], as_int(mask ^ left & -left)
                left &= left - 1
                if toggled and _add_key(
                    seen, _key(names[child], toggled)
                ):  # the empty set is listed
                    out.children[n_found], out.masks[n_found] = child, toggled
                    # A score counts an extra parent more cheaply than a member of the base.
                    extra = members[as_int(members[0] == other)] if removing else other
                    out.extras[n_found] = extra
                    out.floors[n_found] = -np.inf if removing else frontier.scores[i]
                    for column in range(width):
                        member = members[column]
                        out.bases[n_found, column] = -1 if member in (other, extra) else member
                    n_found += 1
    return n_found


@lean_kernel
def merge(old: Sets, new: Sets, out: Sets, places: Array) -> None:
    """Write both lists as one, and note the `places` that the new sets get."""
    i = 0
    for j in range(len(places) + 1):
        child, score = (new.children[j], new.scores[j]) if j < len(places) else (2**62, 0.0)
        while i < len(old.scores) and (
            old.children[i] < child or (old.children[i] == child and old.scores[i] >= score)
        ):
            out.children[i + j], out.masks[i + j] = old.children[i], old.masks[i]
            out.scores[i + j], out.tried[i + j] = old.scores[i], old.tried[i]
            i += 1
        if j < len(places):
            out.children[i + j], out.masks[i + j] = child, new.masks[j]
            out.scores[i + j], out.tried[i + j] = score, new.tried[j]
            places[j] = i + j
