"""Iterated local search over orders of the variables, on parent sets that are already scored.

Given an order, each variable takes the best listed parent set that comes wholly before it, so
every order is a DAG (Teyssier and Koller, "Ordering-based search", UAI 2005). A parent set is a
bit mask over its child's candidates.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmx.kernels.compiling import as_int, kernel, step

Array = NDArray[Any]

_TOLERANCE = 1e-5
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
    n_candidates: Array
    follower_starts: Array
    followers: Array
    follower_bits: Array


class Search(NamedTuple):
    """The state of a search. Its first four fields are the rows of one array, `solution`."""

    order: Array
    place: Array
    chosen: Array
    """Each variable's parent set."""
    earlier: Array
    """For each variable, the mask of the candidates that come before it."""
    solution: Array
    queue: Array
    flags: Array
    events: Array
    counters: Array


def new_search(order: Array) -> Search:
    def records(length: int, **fields: Any) -> Array:
        return np.zeros(length, list(fields.items()))

    solution, n = np.tile(order, (4, 1)), len(order)
    flags, events = records(n, queued="i4", marked="i4"), records(2 * n + 1, place="i8", gain="f8")
    counters = records(1, random="i8", head="i8", n_queued="i8", recording="i8")
    return Search._make([*solution, solution, np.zeros_like(order), flags, events, counters])


@step
def _random_below(search: Search, bound: int) -> int:
    """From the high bits of a linear congruential generator."""
    counters = search.counters[0]
    counters.random = counters.random * 6364136223846793005 + 1442695040888963407
    return (counters.random >> 33 & 0x7FFFFFFF) * bound >> 31


@step
def _first_within(listing: Listing, child: int, start: int, allowed: int) -> int:
    """The best parent set from `start` on that holds only `allowed` candidates, or -1."""
    for index in range(np.uint64(start), np.uint64(listing.starts[child + 1])):
        if listing.masks[index] & ~allowed == 0:
            return as_int(index)
    return -1


@step
def _enqueue(search: Search, variable: int) -> None:
    counters = search.counters[0]
    if not search.flags[variable].queued:
        search.flags[variable].queued = 1
        search.queue[(counters.head + counters.n_queued) % len(search.queue)] = variable
        counters.n_queued += 1


@step
def _choose(listing: Listing, search: Search, child: int, earlier: int) -> float:
    """Let `child` pick among its `earlier` candidates, queue all whom that affects; the gain."""
    old, new = search.chosen[child], _first_within(listing, child, listing.starts[child], earlier)
    search.earlier[child] = earlier
    if new == old:
        return 0.0
    search.chosen[child] = new
    _enqueue(search, child)
    for bit in range(listing.n_candidates[child]):
        if (listing.masks[old] | listing.masks[new]) >> bit & 1:
            _enqueue(search, listing.candidates[child, bit])
    return listing.scores[new] - listing.scores[old]


@step
def _earlier(listing: Listing, places: Array, child: int, place: int) -> int:
    mask = 0
    for bit in range(listing.n_candidates[child]):
        mask |= (places[listing.candidates[child, bit]] < place) << bit
    return mask


@step
def _move(listing: Listing, search: Search, variable: int, place: int) -> float:
    """Put `variable` at `place` in the order, and return the gain in score."""
    direction = 1 if place > search.place[variable] else -1
    for at in range(search.place[variable], place, direction):
        other = search.order[at + direction]
        search.order[at], search.place[np.uint64(other)] = other, at
    search.order[place], search.place[variable] = variable, place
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
def _pick_place(listing: Listing, search: Search, variable: int, perturb: bool) -> int:
    """A random one of the best places for `variable`; to perturb it, of those with another score.

    The score changes only at *events*: where it gains a parent, or a child loses it.
    """
    recording = search.counters[0].recording
    here, lowest, highest, n_events = search.place[variable], 0, len(search.order) - 1, 0
    index = listing.starts[variable]
    while index >= 0:
        listing.consulted[index] |= recording
        last = -1
        for bit in range(listing.n_candidates[variable]):
            if listing.masks[index] >> bit & 1:
                last = max(last, search.place[listing.candidates[variable, bit]])
        if last < 0:
            break
        worse = _first_within(
            listing, variable, index, _earlier(listing, search.place, variable, last)
        )
        if worse < 0:  # a required parent
            lowest = last + (last < here)
        else:
            gain = listing.scores[index] - listing.scores[worse]
            n_events = _add_event(search.events, n_events, last + (last < here), gain)
        index = worse
    for at in range(listing.follower_starts[variable], listing.follower_starts[variable + 1]):
        child, bit = listing.followers[at], listing.follower_bits[at]
        earlier, place = search.earlier[child], search.place[child]
        before = after = search.chosen[child]
        if earlier & bit:
            after = _first_within(listing, child, before, earlier ^ bit)
        else:
            before = _first_within(listing, child, listing.starts[child], earlier | bit)
        if after < 0:  # a required child
            highest = min(highest, place - 1)
        elif before != after:
            listing.consulted[before] |= recording
            listing.consulted[after] |= recording
            gain = listing.scores[after] - listing.scores[before]
            n_events = _add_event(search.events, n_events, place + (place < here), gain)
    best, value, n_tied, picked, start = -np.inf, 0.0, 0, here, lowest
    for event in range(n_events + 1):
        end = min(search.events[event].place, highest + 1) if event < n_events else highest + 1
        if end > start and not (perturb and start <= here < end):
            if not perturb and value > best + _TOLERANCE:
                best, n_tied = value, 0
            if value > best - _TOLERANCE:
                n_tied += 1
                if _random_below(search, n_tied) == 0:
                    picked = start + _random_below(search, end - start)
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
        counters.head = (counters.head + 1) % len(search.queue)
        counters.n_queued -= 1
        if idle < patience:
            gain = _move(listing, search, variable, _pick_place(listing, search, variable, False))
            total, idle = total + gain, 0 if gain > _TOLERANCE else idle + 1
        search.flags[variable].queued = 0
    return total


@step
def _tuck(listing: Listing, search: Search, variable: int, other: int) -> float:
    """Bring `other`, with its ancestors, in front of `variable`."""
    first, last, gain = search.place[variable], search.place[other], 0.0
    search.flags[other].marked = 1
    for place in range(last, first, -1):
        child = search.order[place]
        if search.flags[child].marked:
            for bit in range(listing.n_candidates[child]):
                parent = listing.candidates[child, bit]
                if listing.masks[search.chosen[child]] >> bit & 1 and search.place[parent] > first:
                    search.flags[parent].marked = 1
    for place in range(first + 1, last + 1):
        child = search.order[place]
        if search.flags[child].marked:
            search.flags[child].marked = 0
            gain += _move(listing, search, child, search.place[variable])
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
            gain += _move(listing, search, variable, _pick_place(listing, search, variable, True))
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


@kernel
def improve_order(listing: Listing, search: Search, seed: int, perturbed: Array) -> None:
    """Perturb each of `perturbed` and descend, keeping what is no worse; then settle them all."""
    n, counters = len(search.order), search.counters[0]
    counters.random, counters.recording = seed, 0
    saved = np.empty(search.solution.shape, np.int64)
    for place in range(n):
        search.place[search.order[place]] = place
    for variable in range(n):
        earlier = _earlier(listing, search.place, variable, search.place[variable])
        search.earlier[variable] = earlier
        search.chosen[variable] = _first_within(
            listing, variable, listing.starts[variable], earlier
        )
    for variable in perturbed:
        _copy(search.solution, saved)
        gain = _perturb(listing, search, variable)
        if gain + _descend(listing, search, as_int(_PATIENCE)) < -_TOLERANCE:
            _copy(saved, search.solution)
    counters.recording = 1
    for variable in range(n):
        _enqueue(search, variable)
    _descend(listing, search, 2 * n)
    for variable in range(n):
        listing.consulted[search.chosen[variable]] = 1
