"""Iterated local search over orders of the variables, on parent sets that are already scored.

Given an order, each variable takes the best listed parent set that comes wholly before it, so
every order is a DAG. A parent set is a bit mask over its child's candidates.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmx.kernels.compiling import as_int, kernel, step

Array = NDArray[Any]

# Rows of the state. Those before _QUEUE are put back when a kick fails.
ORDER, CHOSEN, _PLACE, _EARLIER, _QUEUE, _QUEUED, _EVENT_PLACE, _MARK = range(8)
STATE_ROWS = 8
_TOLERANCE = 1e-5
# A kick is undone unless it pays before this many moves in a row have gained nothing.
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


class _Search(NamedTuple):
    state: Array
    event_gains: Array
    counters: Array


_RANDOM, _HEAD, _N_QUEUED, _NOTING = range(4)


@step
def _random_below(search: _Search, bound: int) -> int:
    """From the high bits of a linear congruential generator."""
    search.counters[_RANDOM] = search.counters[_RANDOM] * 6364136223846793005 + 1442695040888963407
    return (search.counters[_RANDOM] >> 33 & 0x7FFFFFFF) * bound >> 31


@step
def _first_within(listing: Listing, child: int, start: int, allowed: int) -> int:
    """The best parent set from `start` on that holds only `allowed` candidates, or -1."""
    for index in range(np.uint64(start), np.uint64(listing.starts[child + 1])):
        if listing.masks[index] & ~allowed == 0:
            return as_int(index)
    return -1


@step
def _enqueue(search: _Search, variable: int) -> None:
    state, counters = search.state, search.counters
    if not state[_QUEUED, variable]:
        state[_QUEUED, variable] = 1
        state[_QUEUE, (counters[_HEAD] + counters[_N_QUEUED]) % state.shape[1]] = variable
        counters[_N_QUEUED] += 1


@step
def _choose(listing: Listing, search: _Search, child: int, earlier: int) -> float:
    """Let `child` pick among its `earlier` candidates, queue all whom that affects; the gain."""
    state = search.state
    old, new = state[CHOSEN, child], _first_within(listing, child, listing.starts[child], earlier)
    state[_EARLIER, child] = earlier
    if new == old:
        return 0.0
    state[CHOSEN, child] = new
    _enqueue(search, child)
    for bit in range(listing.n_candidates[child]):
        if (listing.masks[old] | listing.masks[new]) >> bit & 1:
            _enqueue(search, listing.candidates[child, bit])
    return listing.scores[new] - listing.scores[old]


@step
def _earlier(listing: Listing, state: Array, child: int, place: int) -> int:
    mask = 0
    for bit in range(listing.n_candidates[child]):
        mask |= (state[_PLACE, listing.candidates[child, bit]] < place) << bit
    return mask


@step
def _move(listing: Listing, search: _Search, variable: int, place: int) -> float:
    """Put `variable` at `place` in the order, and return the gain in score."""
    state = search.state
    direction = 1 if place > state[_PLACE, variable] else -1
    for at in range(state[_PLACE, variable], place, direction):
        other = state[ORDER, at + direction]
        state[ORDER, at], state[_PLACE, np.uint64(other)] = other, at
    state[ORDER, place], state[_PLACE, variable] = variable, place
    gain = _choose(listing, search, variable, _earlier(listing, state, variable, place))
    for at in range(listing.follower_starts[variable], listing.follower_starts[variable + 1]):
        child, bit = listing.followers[at], listing.follower_bits[at]
        if (state[_EARLIER, child] & bit != 0) != (place < state[_PLACE, child]):
            gain += _choose(listing, search, child, state[_EARLIER, child] ^ bit)
    return gain


@step
def _add_event(search: _Search, n_events: int, place: int, gain: float) -> None:
    """Keep the events sorted by place."""
    state, at = search.state, n_events
    while at and state[_EVENT_PLACE, at - 1] > place:
        state[_EVENT_PLACE, at] = state[_EVENT_PLACE, at - 1]
        search.event_gains[at] = search.event_gains[at - 1]
        at -= 1
    state[_EVENT_PLACE, at], search.event_gains[at] = place, gain


@step
def _pick_place(listing: Listing, search: _Search, variable: int, kick: bool) -> int:
    """A random one of the best places for `variable`; for a kick, of those with another score.

    The score changes only at *events*: where it gains a parent, or a child loses it.
    """
    state, noting = search.state, search.counters[_NOTING]
    here, lowest, highest, n_events = state[_PLACE, variable], 0, state.shape[1] // 2 - 1, 0
    index = listing.starts[variable]
    while index >= 0:
        listing.consulted[index] |= noting
        last = -1
        for bit in range(listing.n_candidates[variable]):
            if listing.masks[index] >> bit & 1:
                last = max(last, state[_PLACE, listing.candidates[variable, bit]])
        if last < 0:
            break
        worse = _first_within(listing, variable, index, _earlier(listing, state, variable, last))
        if worse < 0:  # a required parent
            lowest = last + (last < here)
        else:
            gain = listing.scores[index] - listing.scores[worse]
            _add_event(search, n_events, last + (last < here), gain)
            n_events += 1
        index = worse
    for at in range(listing.follower_starts[variable], listing.follower_starts[variable + 1]):
        child, bit = listing.followers[at], listing.follower_bits[at]
        earlier, place = state[_EARLIER, child], state[_PLACE, child]
        before = after = state[CHOSEN, child]
        if earlier & bit:
            after = _first_within(listing, child, before, earlier ^ bit)
        else:
            before = _first_within(listing, child, listing.starts[child], earlier | bit)
        if after < 0:  # a required child
            highest = min(highest, place - 1)
        elif before != after:
            listing.consulted[before] |= noting
            listing.consulted[after] |= noting
            gain = listing.scores[after] - listing.scores[before]
            _add_event(search, n_events, place + (place < here), gain)
            n_events += 1
    best, value, n_tied, picked, start = -np.inf, 0.0, 0, here, lowest
    for event in range(n_events + 1):
        end = min(state[_EVENT_PLACE, event], highest + 1) if event < n_events else highest + 1
        if end > start and not (kick and start <= here < end):
            if not kick and value > best + _TOLERANCE:
                best, n_tied = value, 0
            if value > best - _TOLERANCE:
                n_tied += 1
                if _random_below(search, n_tied) == 0:
                    picked = start + _random_below(search, end - start)
        start = max(start, end)
        value += search.event_gains[event]
    return picked


@step
def _descend(listing: Listing, search: _Search, patience: int) -> float:
    """Move queued variables, until `patience` moves in a row gain nothing."""
    state, counters = search.state, search.counters
    total, idle = 0.0, 0
    while counters[_N_QUEUED]:
        variable = state[_QUEUE, counters[_HEAD]]
        counters[_HEAD] = (counters[_HEAD] + 1) % state.shape[1]
        counters[_N_QUEUED] -= 1
        if idle < patience:
            gain = _move(listing, search, variable, _pick_place(listing, search, variable, False))
            total, idle = total + gain, 0 if gain > _TOLERANCE else idle + 1
        state[_QUEUED, variable] = 0
    return total


@step
def _tuck(listing: Listing, search: _Search, variable: int, other: int) -> float:
    """Bring `other`, with its ancestors, in front of `variable`."""
    state, gain = search.state, 0.0
    first, last = state[_PLACE, variable], state[_PLACE, other]
    state[_MARK, other] = 1
    for place in range(last, first, -1):
        child = state[ORDER, place]
        if state[_MARK, child]:
            for bit in range(listing.n_candidates[child]):
                parent = listing.candidates[child, bit]
                if listing.masks[state[CHOSEN, child]] >> bit & 1 and state[_PLACE, parent] > first:
                    state[_MARK, parent] = 1
    for place in range(first + 1, last + 1):
        child = state[ORDER, place]
        if state[_MARK, child]:
            state[_MARK, child] = 0
            gain += _move(listing, search, child, state[_PLACE, variable])
    return gain


@step
def _kick(listing: Listing, search: _Search, variable: int) -> float:
    """Displace `variable`, and half the time one of its candidates too; the gain."""
    places, gain = search.state[_PLACE], 0.0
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


@kernel
def improve_order(listing: Listing, state: Array, seed: int, kicked: Array) -> None:
    """Kick each of `kicked` and descend, keeping what is no worse; then settle every variable.

    `state[ORDER]` is read and improved, and `state[CHOSEN]` gets each variable's parent set.
    """
    n = len(listing.n_candidates)
    search = _Search(state, np.zeros(2 * n + 1), np.zeros(4, np.int64))
    search.counters[_RANDOM] = seed
    saved = np.empty((_QUEUE, n), np.int64)
    for place in range(n):
        state[_PLACE, state[ORDER, place]] = place
    for variable in range(n):
        state[CHOSEN, variable] = listing.starts[variable]
        earlier = _earlier(listing, state, variable, state[_PLACE, variable])
        _choose(listing, search, variable, earlier)
    _descend(listing, search, as_int(0))  # empties the queue
    for variable in kicked:
        for row in range(_QUEUE):
            for at in range(n):
                saved[row, at] = state[row, at]
        gain = _kick(listing, search, variable)
        if gain + _descend(listing, search, as_int(_PATIENCE)) < -_TOLERANCE:
            for row in range(_QUEUE):
                for at in range(n):
                    state[row, at] = saved[row, at]
    search.counters[_NOTING] = 1
    for variable in range(n):
        _enqueue(search, variable)
    _descend(listing, search, 2 * n)
    for variable in range(n):
        listing.consulted[state[CHOSEN, variable]] = 1
