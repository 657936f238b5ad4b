"""Iterated local search over orders of the variables, on parent sets that are already scored.

Given an order, each variable takes the best listed parent set that comes wholly before it, so
every order is a DAG (Teyssier and Koller, "Ordering-based search", UAI 2005). A parent set is a
bit mask over its child's candidates.

An order is a *place* for each variable, on a line so long that there is room between any two. So a
move shifts no other variable, and its cost does not grow with their number.
"""

from typing import NamedTuple

import numpy as np

from pgmx.kernels.compiling import as_int, lean_kernel, step
from pgmx.kernels.intrinsics import BLOCK_WORDS, all_overlap, lowest_bit, pointers
from pgmx.kernels.layout import Array

# The bits of a signed 64-bit mask.
MOST_CANDIDATES = 63
# Of the line of places.
_END = 2**60
# Equivalent DAGs differ in score by rounding alone.
TOLERANCE = 1e-5
# A perturbation is undone unless it pays before this many moves in a row have gained nothing.
_PATIENCE = 8


class Listing(NamedTuple):
    """Each variable's parent sets, best first, and the variables that list it as a candidate."""

    starts: Array
    masks: Array
    scores: Array
    consulted: Array
    """Set for each parent set on which a decision rested."""
    candidates: Array
    """MOST_CANDIDATES places for each variable."""
    n_candidates: Array
    follower_starts: Array
    followers: Array
    follower_bits: Array


class Search(NamedTuple):
    """The state of a search. Its first three fields lie end to end, as `saved` does."""

    place: Array
    chosen: Array
    """Each variable's parent set."""
    earlier: Array
    """For each variable, the mask of the candidates that come before it."""
    saved: Array
    queue: Array
    """A ring of the variables that may have a better place."""
    is_queued: Array
    is_marked: Array
    scratch: Array
    tail: Array
    random: Array
    event_places: Array
    event_gains: Array
    n: int


def new_search(order: Array) -> Search:
    n = len(order)
    solution = np.tile((order.argsort() + 1) * (_END // (n + 1)), (3, 1))
    return Search._make([*solution, *np.zeros((8, 3 * n), np.int64), np.zeros(3 * n), n])


@step
def _random_below(search: Search, bound: int) -> int:
    """From the high bits of a linear congruential generator."""
    search.random[0] = search.random[0] * 6364136223846793005 + 1442695040888963407
    return int((search.random[0] >> 33 & 0x7FFFFFFF) / 2**31 * bound)


@step
def _candidate(listing: Listing, child: int, bit: int) -> int:
    return int(listing.candidates[child * MOST_CANDIDATES + bit])


@step
def _first_within(listing: Listing, child: int, start: int, allowed: int) -> int:
    """The best parent set from `start` on that holds only `allowed` candidates, or -1."""
    end = listing.starts[child + 1]
    while start + BLOCK_WORDS <= end and all_overlap(listing.masks, start, ~allowed):
        start += BLOCK_WORDS
    for index in range(start, end):
        if not listing.masks[index] & ~allowed:
            return index
    return -1


@step
def _enqueue(search: Search, variable: int) -> None:
    if not search.is_queued[variable]:
        search.is_queued[variable], search.queue[search.tail[0]] = 1, variable
        search.tail[0] = (search.tail[0] + 1) % (search.n + 1)


@step
def _choose(listing: Listing, search: Search, child: int, earlier: int) -> float:
    """Let `child` pick among its `earlier` candidates, queue all whom that affects; the gain."""
    old, new = search.chosen[child], _first_within(listing, child, listing.starts[child], earlier)
    search.earlier[child] = earlier
    if new == old:
        return 0.0
    search.chosen[child] = new
    _enqueue(search, child)
    parents = listing.masks[old] | listing.masks[new]
    while parents:
        _enqueue(search, _candidate(listing, child, lowest_bit(parents)))
        parents &= parents - 1
    return listing.scores[new] - listing.scores[old]


@step
def _earlier(listing: Listing, places: Array, child: int, place: int) -> int:
    mask = 0
    for bit in range(listing.n_candidates[child]):
        mask |= (places[_candidate(listing, child, bit)] < place) << bit
    return mask


@step
def _move(listing: Listing, search: Search, variable: int, place: int) -> float:
    """Put `variable` at `place` in the order, and return the gain in score."""
    search.place[variable] = place
    gain = _choose(listing, search, variable, _earlier(listing, search.place, variable, place))
    for at in range(listing.follower_starts[variable], listing.follower_starts[variable + 1]):
        child, bit = listing.followers[at], listing.follower_bits[at]
        if (search.earlier[child] & bit != 0) != (place < search.place[child]):
            gain += _choose(listing, search, child, search.earlier[child] ^ bit)
    return gain


@step
def _add_event(search: Search, n_events: int, place: int, gain: float) -> int:
    """Keep the events sorted by place, and return their number."""
    places, gains, at = search.event_places, search.event_gains, n_events
    while at and places[at - 1] > place:
        places[at], gains[at], at = places[at - 1], gains[at - 1], at - 1
    places[at], gains[at] = place, gain
    return n_events + 1


@step
def _pick_place(listing: Listing, search: Search, variable: int, perturb: int) -> int:
    """A random one of the best places for `variable`; to perturb it, of those with another score.

    The score changes only at *events*: where it gains a parent, or a child loses it.
    """
    here, lowest, highest, n_events = search.place[variable], 0, _END, as_int(0)
    index, places = listing.starts[variable], search.scratch
    for bit in range(listing.n_candidates[variable]):
        places[bit] = search.place[_candidate(listing, variable, bit)]
    while index >= 0:
        listing.consulted[index] = 1
        parents, last, earlier = listing.masks[index], -1, 0
        while parents:
            last, parents = max(last, places[lowest_bit(parents)]), parents & parents - 1
        if last < 0:
            break
        for bit in range(listing.n_candidates[variable]):
            earlier |= (places[bit] < last) << bit
        worse = _first_within(listing, variable, index, as_int(earlier))
        if worse < 0:  # a required parent
            lowest = last
        else:
            gain = listing.scores[index] - listing.scores[worse]
            n_events = _add_event(search, n_events, as_int(last), gain)
        index = worse
    for at in range(listing.follower_starts[variable], listing.follower_starts[variable + 1]):
        child, bit = listing.followers[at], listing.follower_bits[at]
        earlier, place = search.earlier[child], search.place[child]
        before = after = search.chosen[child]
        if not earlier & bit:
            before = _first_within(listing, child, listing.starts[child], earlier | bit)
        elif listing.masks[before] & bit:
            after = _first_within(listing, child, before, earlier ^ bit)
        if after < 0:  # a required child
            highest = min(highest, place)
        elif before != after:
            listing.consulted[before] = listing.consulted[after] = 1
            gain = listing.scores[after] - listing.scores[before]
            n_events = _add_event(search, n_events, place, gain)
    best, value, n_tied, picked, start = -np.inf, 0.0, 0, here, lowest
    for event in range(n_events + 1):
        end = min(search.event_places[event], highest) if event < n_events else highest
        if end > start + 1 and not (perturb and start < here < end):
            if not perturb and value > best + TOLERANCE:
                best, n_tied = value, 0
            if value > best - TOLERANCE:
                n_tied += 1
                if _random_below(search, as_int(n_tied)) == 0:
                    picked = start + 1 + _random_below(search, end - start - 1)
        start = max(start, end)
        value += search.event_gains[event]
    return picked


@step
def _descend(listing: Listing, search: Search, patience: int) -> float:
    """Move queued variables, until `patience` moves in a row gain nothing."""
    total, idle, head = 0.0, 0, 0
    while head != search.tail[0]:
        variable, head = search.queue[head], (head + 1) % (search.n + 1)
        if idle < patience:
            place = _pick_place(listing, search, variable, as_int(0))
            gain = _move(listing, search, variable, place)
            total, idle = total + gain, 0 if gain > TOLERANCE else idle + 1
        search.is_queued[variable] = 0
    search.tail[0] = 0
    return total


@step
def _tuck(listing: Listing, search: Search, variable: int, other: int) -> float:
    """Bring `other`, with its ancestors that come after `variable`, just in front of it."""
    end, moved = search.place[variable], search.scratch
    start, n_moved, at = max(end - _END // search.n, 0), 1, 0
    moved[0], search.is_marked[other] = other, 1
    while at < n_moved:
        child = moved[at]
        parents, at = listing.masks[search.chosen[child]], at + 1
        while parents:
            bit, parents = lowest_bit(parents), parents & parents - 1
            parent = _candidate(listing, child, bit)
            if search.place[parent] < end:
                start = max(start, search.place[parent])
            elif parent == variable:
                if _first_within(listing, child, search.chosen[child], ~(1 << bit)) < 0:
                    start = end  # the edge is required, so there is no room
            elif not search.is_marked[parent]:
                moved[n_moved], search.is_marked[parent], n_moved = parent, 1, n_moved + 1
    for at in range(n_moved):  # an insertion sort, from the last place to the first
        child = moved[at]
        search.is_marked[child] = 0
        while at and search.place[moved[at - 1]] < search.place[child]:
            moved[at], at = moved[at - 1], at - 1
        moved[at] = child
    gap, gain = (end - start) // (n_moved + 1), 0.0
    for at in range(n_moved - 1 if gap else -1, -1, -1):
        gain += _move(listing, search, moved[at], end - (at + 1) * gap)
    return gain


@step
def _copy(source: Array, target: Array, n: int) -> None:
    for at in range(n):
        target[at] = source[at]


@lean_kernel
def improve_order(sets: Listing, state: Search, seed: int, perturbed: Array) -> None:
    """Perturb each of `perturbed` and descend, keeping what is no worse; then settle them all.

    A perturbation displaces the variable, and half the time one of its candidates too.
    """
    listing, search, n = pointers(sets), pointers(state), state.n
    search.random[0] = seed
    for v in range(n):
        search.earlier[v] = _earlier(listing, search.place, v, search.place[v])
        search.chosen[v] = _first_within(listing, v, listing.starts[v], search.earlier[v])
    _copy(search.place, search.saved, 3 * n)
    for v in perturbed:
        gain = 0.0
        for _ in range(1 + _random_below(search, as_int(2)) if listing.n_candidates[v] else 0):
            other = _candidate(listing, v, _random_below(search, listing.n_candidates[v]))
            if _random_below(search, as_int(2)):
                gain += _move(listing, search, v, _pick_place(listing, search, v, as_int(1)))
            else:
                pair = (v, other) if search.place[v] < search.place[other] else (other, v)
                gain += _tuck(listing, search, *pair)
            if not listing.n_candidates[v := other]:
                break
        if gain + _descend(listing, search, as_int(_PATIENCE)) < -TOLERANCE:
            _copy(search.saved, search.place, 3 * n)
        else:
            _copy(search.place, search.saved, 3 * n)
    for index in range(listing.starts[n]):
        listing.consulted[index] = 0
    for v in range(n):
        _enqueue(search, v)
    _descend(listing, search, 2 * n)
    for v in range(n):
        listing.consulted[search.chosen[v]] = 1
