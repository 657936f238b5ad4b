"""Split a weighted graph into parts of bounded size, cutting as little weight as it can.

The information lost by treating parts as independent is, to first order, the sum of the
conditional mutual informations across the cut. Minimising that sum is NP-hard, so this is a
heuristic: merge the two most dependent parts that fit together, again and again, then move or swap
single nodes while that helps. Keep the best of a few such runs, whose first merges are shaken.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

_NEGLIGIBLE = 1e-7  # a smaller gain is rounding, and could make swaps cycle
_MOST_RESTARTS = 30  # more find a lighter cut a little more often
# Larger graphs get fewer restarts: nodes times restarts stays under this.
_EFFORT = 4_000


def bounded_partition(weights: NDArray[np.float64], max_size: int | None) -> list[list[int]]:
    """The connected parts of a symmetric matrix, cut to at most `max_size` nodes each."""
    parts = []
    for component in _groups(connected_components(weights > 0, directed=False)[1]):
        if max_size is None or len(component) <= max_size:
            parts.append(component.tolist())
        else:
            part_of = _cut(weights[np.ix_(component, component)], max_size)
            parts += [component[group].tolist() for group in _groups(part_of)]
    return sorted(parts)


def _groups(part_of: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    return [np.flatnonzero(part_of == part) for part in np.unique(part_of)]


def _cut(weights: NDArray[np.float64], max_size: int) -> NDArray[np.intp]:
    rng = np.random.default_rng(0)
    runs = [_improve(weights, np.arange(len(weights)), max_size)]
    for _ in range(min(_MOST_RESTARTS, _EFFORT // len(weights))):
        noise = rng.lognormal(sigma=0.4, size=weights.shape)
        start = np.arange(len(weights))
        _merge(weights * noise * noise.T, start, max_size)
        runs.append(_improve(weights, start, max_size))
    return min(runs, key=lambda part_of: weights[part_of[:, None] != part_of].sum())


def _improve(
    weights: NDArray[np.float64], part_of: NDArray[np.intp], max_size: int
) -> NDArray[np.intp]:
    while True:
        _merge(weights, part_of, max_size)
        if not _exchange(weights, part_of, max_size):
            return part_of
        # A node that leaves may have been the only link between those that stay.
        kept = (weights > 0) & (part_of[:, None] == part_of)
        part_of = connected_components(kept, directed=False)[1]


def _attraction(weights: NDArray[np.float64], part_of: NDArray[np.intp]) -> NDArray[np.float64]:
    """The total weight between each part (rows) and each column."""
    nodes = np.arange(len(weights))
    return csr_array((np.ones(len(nodes)), (part_of, nodes)), weights.shape) @ weights


def _merge(weights: NDArray[np.float64], part_of: NDArray[np.intp], max_size: int) -> None:
    between = _attraction(_attraction(weights, part_of).T, part_of)
    sizes = np.bincount(part_of, minlength=len(part_of))
    np.fill_diagonal(between, 0)
    between[sizes[:, None] + sizes > max_size] = 0
    strongest = between.max(axis=1)
    while strongest[keep := strongest.argmax()] > 0:
        absorb = between[keep].argmax()
        touched = np.flatnonzero(between[keep] + between[absorb])
        part_of[part_of == absorb] = keep
        sizes[keep] += sizes[absorb]
        joined = np.where(sizes + sizes[keep] > max_size, 0, between[keep] + between[absorb])
        joined[[keep, absorb]] = 0
        between[absorb] = between[:, absorb] = 0
        between[keep] = between[:, keep] = joined
        strongest[touched] = between[touched].max(axis=1)


def _exchange(weights: NDArray[np.float64], part_of: NDArray[np.intp], max_size: int) -> bool:
    """Give each node its best move or swap. Return whether any lowered the cut."""
    nodes = np.arange(len(weights))
    attraction = _attraction(weights, part_of)
    improved = False

    def move(node: int, part: int) -> None:
        attraction[part_of[node]] -= weights[node]
        attraction[part] += weights[node]
        part_of[node] = part

    for node in range(len(weights)):
        home = part_of[node]
        gains = attraction[:, node] - attraction[home, node]
        moves = np.where(np.bincount(part_of, minlength=len(nodes)) < max_size, gains, 0)
        swaps = gains[part_of] + attraction[home] - attraction[part_of, nodes] - 2 * weights[node]
        if max(moves.max(), swaps.max()) <= _NEGLIGIBLE:
            continue
        improved = True
        if moves.max() >= swaps.max():
            move(node, int(moves.argmax()))
        else:
            other = int(swaps.argmax())
            move(node, part_of[other])
            move(other, home)
    return improved
