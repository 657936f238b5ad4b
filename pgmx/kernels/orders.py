"""Iterated local search over orders of the variables, on parent sets that are already scored.

Given an order, each variable takes the best listed parent set that comes wholly before it, so
every order is a DAG (Teyssier and Koller, "Ordering-based search", UAI 2005). A parent set is a
bit mask over its child's candidates.

An order is a *place* for each variable, on a line so long that there is room between any two. So a
move shifts no other variable, and its cost does not grow with their number.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmx.kernels.compiling import as_int, inlined, lean_kernel, step
from pgmx.kernels.popcount import BLOCK_WORDS, disjoint_words, lowest_bit

Array = NDArray[Any]

_END = 2**60
_TOLERANCE = 1e-5
# A perturbation is undone unless it pays before this many moves in a row have gained nothing.
_PATIENCE = 8


class Listing(NamedTuple):
    """Each variable's parent sets, best first, and the variables that list it as a candidate."""

    starts: Array
    masks: Array
    """With a block of padding at the end."""
    scores: Array
    consulted: Array
    """Set for each parent set on which a decision rested."""
    candidates: Array
    n_candidates: Array
    follower_starts: Array
    followers: Array
    follower_bits: Array


class Search(NamedTuple):
    """The state of a search. Its first three fields are the rows of one array, `solution`."""

    place: Array
    chosen: Array
    """Each variable's parent set."""
    earlier: Array
    """For each variable, the mask of the candidates that come before it."""
    solution: Array
    saved: Array
    queue: Array
    flags: Array
    events: Array
    scratch: Array
    counters: Array


def new_search(order: Array) -> Search:
    def records(length: int, **fields: Any) -> Array:
        return np.zeros(length, list(fields.items()))

    n = len(order)
    solution = np.tile((order.argsort() + 1) * (_END // (n + 1)), (3, 1))
    flags, events = records(n, queued="i4", marked="i4"), records(2 * n + 1, place="i8", gain="f8")
    counters = records(1, random="i8", head="i8", n_queued="i8", recording="i8")
    queue, scratch = np.zeros_like(order), np.zeros_like(order)
    return Search._make(
        [*solution, solution, solution.copy(), queue, flags, events, scratch, counters]
    )


@step
def _random_below(search: Search, bound: int) -> int:
    """From the high bits of a linear congruential generator."""
    counters = search.counters[0]
    counters.random = counters.random * 6364136223846793005 + 1442695040888963407
    return int((counters.random >> 33 & 0x7FFFFFFF) / 2**31 * bound)


@step
def _first_within(listing: Listing, child: int, start: int, allowed: int) -> int:
    """The best parent set from `start` on that holds only `allowed` candidates, or -1."""
    end = listing.starts[np.uint64(child + 1)]
    while start < end:
        within = disjoint_words(listing.masks, start, ~allowed)
        if within:
            start += lowest_bit(within)
            return start if start < end else -1
        start += BLOCK_WORDS
    return -1


@step
def _enqueue(search: Search, variable: int) -> None:
    counters = search.counters[0]
    if not search.flags[variable].queued:
        search.flags[variable].queued = 1
        # Past the end, this index starts again from the front.
        search.queue[counters.head + counters.n_queued - len(search.queue)] = variable
        counters.n_queued += 1


@inlined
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
        _enqueue(search, listing.candidates[child, lowest_bit(parents)])
        parents &= parents - 1
    return listing.scores[new] - listing.scores[old]


@step
def _earlier(listing: Listing, places: Array, child: int, place: int) -> int:
    mask = 0
    for bit in range(listing.n_candidates[child]):
        mask |= (places[np.uint64(listing.candidates[child, bit])] < place) << bit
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
def _add_event(events: Array, n_events: int, place: int, gain: float) -> int:
    """Keep the events sorted by place, and return their number."""
    at = n_events
    while at and events[at - 1].place > place:
        events[at], at = events[at - 1], at - 1
    events[at].place, events[at].gain = place, gain
    return n_events + 1


@step
def _pick_place(listing: Listing, search: Search, variable: int, perturb: int) -> int:
    """A random one of the best places for `variable`; to perturb it, of those with another score.

    The score changes only at *events*: where it gains a parent, or a child loses it.
    """
    recording = search.counters[0].recording
    here, lowest, highest, n_events = search.place[variable], 0, _END, 0
    index, places = listing.starts[variable], search.scratch[: listing.n_candidates[variable]]
    for bit in range(len(places)):
        places[bit] = search.place[np.uint64(listing.candidates[variable, bit])]
    while index >= 0:
        if recording:
            listing.consulted[index] = 1
        parents, last, earlier = listing.masks[index], -1, 0
        while parents:
            last, parents = max(last, places[lowest_bit(parents)]), parents & parents - 1
        if last < 0:
            break
        for bit in range(len(places)):
            earlier |= (places[bit] < last) << bit
        worse = _first_within(listing, variable, index, as_int(earlier))
        if worse < 0:  # a required parent
            lowest = last
        else:
            gain = listing.scores[index] - listing.scores[worse]
            n_events = _add_event(search.events, as_int(n_events), as_int(last), gain)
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
            if recording:
                listing.consulted[before] = listing.consulted[after] = 1
            gain = listing.scores[after] - listing.scores[before]
            n_events = _add_event(search.events, as_int(n_events), place, gain)
    best, value, n_tied, picked, start = -np.inf, 0.0, 0, here, lowest
    for event in range(n_events + 1):
        end = min(search.events[event].place, highest) if event < n_events else highest
        if end > start + 1 and not (perturb and start < here < end):
            if not perturb and value > best + _TOLERANCE:
                best, n_tied = value, 0
            if value > best - _TOLERANCE:
                n_tied += 1
                if _random_below(search, as_int(n_tied)) == 0:
                    picked = start + 1 + _random_below(search, end - start - 1)
        start = max(start, end)
        value += search.events[event].gain
    return picked


@step
def _descend(listing: Listing, search: Search, patience: int) -> float:
    """Move queued variables, until `patience` moves in a row gain nothing."""
    counters = search.counters[0]
    total, idle = 0.0, 0
    while counters.n_queued:
        variable = search.queue[counters.head]
        counters.head = counters.head + 1 if counters.head + 1 < len(search.queue) else 0
        counters.n_queued -= 1
        if idle < patience:
            gain = _move(
                listing, search, variable, _pick_place(listing, search, variable, as_int(0))
            )
            total, idle = total + gain, 0 if gain > _TOLERANCE else idle + 1
        search.flags[variable].queued = 0
    return total


@step
def _tuck(listing: Listing, search: Search, variable: int, other: int) -> float:
    """Bring `other`, with its ancestors that come after `variable`, just in front of it."""
    end, moved = search.place[variable], search.scratch
    start, n_moved, at = max(end - _END // len(moved), 0), 1, 0
    moved[0], search.flags[other].marked = other, 1
    while at < n_moved:
        child = moved[at]
        parents, at = listing.masks[search.chosen[child]], at + 1
        while parents:
            bit, parents = lowest_bit(parents), parents & parents - 1
            parent = listing.candidates[child, bit]
            if search.place[parent] < end:
                start = max(start, search.place[parent])
            elif parent == variable:
                if _first_within(listing, child, search.chosen[child], ~(1 << bit)) < 0:
                    start = end  # the edge is required, so there is no room
            elif not search.flags[parent].marked:
                moved[n_moved], search.flags[parent].marked, n_moved = parent, 1, n_moved + 1
    for at in range(n_moved):  # an insertion sort, from the last place to the first
        child = moved[at]
        search.flags[child].marked = 0
        while at and search.place[moved[at - 1]] < search.place[child]:
            moved[at], at = moved[at - 1], at - 1
        moved[at] = child
    gap, gain = (end - start) // (n_moved + 1), 0.0
    for at in range(n_moved - 1 if gap else -1, -1, -1):
        gain += _move(listing, search, moved[at], end - (at + 1) * gap)
    return gain


@step
def _perturb(listing: Listing, search: Search, variable: int) -> float:
    """Displace `variable`, and half the time one of its candidates too; the gain."""
    places, gain = search.place, 0.0
    for _ in range(1 + _random_below(search, as_int(2))):
        if listing.n_candidates[variable] == 0:
            break
        other = listing.candidates[variable, _random_below(search, listing.n_candidates[variable])]
        if _random_below(search, as_int(2)):
            gain += _move(
                listing, search, variable, _pick_place(listing, search, variable, as_int(1))
            )
        else:
            pair = (variable, other) if places[variable] < places[other] else (other, variable)
            gain += _tuck(listing, search, *pair)
        variable = other
    return gain


@step
def _copy(source: Array, target: Array) -> None:
    for row in range(len(source)):
        for at in range(source.shape[1]):
            target[row, at] = source[row, at]


@lean_kernel
def improve_order(listing: Listing, search: Search, seed: int, perturbed: Array) -> None:
    """Perturb each of `perturbed` and descend, keeping what is no worse; then settle them all."""
    n, counters = len(search.place), search.counters[0]
    counters.random, counters.recording = seed, 0
    for variable in range(n):
        earlier = _earlier(listing, search.place, variable, search.place[variable])
        search.earlier[variable] = earlier
        search.chosen[variable] = _first_within(
            listing, variable, listing.starts[variable], earlier
        )
    _copy(search.solution, search.saved)
    for variable in perturbed:
        gain = _perturb(listing, search, variable)
        if gain + _descend(listing, search, as_int(_PATIENCE)) < -_TOLERANCE:
            _copy(search.saved, search.solution)
        else:
            _copy(search.solution, search.saved)
    counters.recording = 1
    for variable in range(n):
        _enqueue(search, variable)
    _descend(listing, search, 2 * n)
    for variable in range(n):
        listing.consulted[search.chosen[variable]] = 1
