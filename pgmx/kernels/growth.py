"""The parent sets one candidate away from those on which a search relied."""

from typing import NamedTuple

import numpy as np

from pgmx.kernels.compiling import as_int, kernel, step
from pgmx.kernels.orders import Array


class Frontier(NamedTuple):
    """Parent sets to grow, and the candidates that each is to gain or lose."""

    children: Array
    masks: Array
    toggles: Array
    max_indegree: int


class Proposals(NamedTuple):
    """New parent sets, as masks and as the families that a score is asked about."""

    children: Array
    masks: Array
    extras: Array
    origins: Array
    """The set of the frontier that each extends, or -1 if it has one parent fewer."""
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
    candidates: Array, frontier: Frontier, seen: Array, outgrown: Array, out: Proposals
) -> int:
    """Write the neighbours of the frontier that were never scored, and return their number.

    `seen` is an open hash table of those that were, with 0 in a free slot; it first takes over
    the keys of `outgrown`. Additions to one set go side by side, where they share its strata.
    """
    for key in outgrown:
        if key:
            _add_key(seen, key)
    members, n_found = np.empty(candidates.shape[1], np.int64), 0
    for i in range(len(frontier.masks)):
        child, mask, size, width = frontier.children[i], frontier.masks[i], 0, 0
        _add_key(seen, _key(child, mask))
        while (mask | frontier.toggles[i]) >> width:
            members[size], size = candidates[child, width], size + (mask >> width & 1)
            width += 1
        for move in range(width * (size >= frontier.max_indegree), 2 * width):
            adds = move < width
            bit = move if adds else move - width
            toggled = 1 << bit & frontier.toggles[i] & (~mask if adds else mask)
            if toggled and _add_key(seen, _key(child, as_int(mask ^ toggled))):
                other = candidates[child, bit]
                out.children[n_found], out.masks[n_found] = child, mask ^ toggled
                out.extras[n_found], out.origins[n_found] = (other, i) if adds else (-1, -1)
                for column in range(size):
                    out.bases[n_found, column] = -1 if members[column] == other else members[column]
                n_found += 1
    return n_found
