"""Split a weighted graph into parts of bounded size, cutting as little weight as it can.

The information lost by treating parts as independent is, to first order, the sum of the
conditional mutual informations across the cut. Minimising that sum is NP-hard, so this is a
heuristic: merge the two most dependent parts that fit together, again and again, and keep the best
of many such runs on randomly perturbed weights.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

_EFFORT = 4_000  # nodes times runs; more find a lighter cut a little more often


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
    rng, runs = np.random.default_rng(0), [_merged(weights.copy(), max_size)]
    for _ in range(_EFFORT // len(weights)):
        noise = rng.lognormal(sigma=rng.uniform(0, 0.5), size=weights.shape)
        runs.append(_merged(weights * noise * noise.T, max_size))
    return min(runs, key=lambda part_of: weights[part_of[:, None] != part_of].sum())


def _merged(between: NDArray[np.float64], max_size: int) -> NDArray[np.intp]:
    """Each node's part. `between` is overwritten by the weights between parts that fit together."""
    part_of, sizes = np.arange(len(between)), np.ones(len(between))
    strongest = between.max(axis=1)
    while max_size > 1 and strongest[keep := strongest.argmax()] > 0:
        absorb = between[keep].argmax()
        touched = np.flatnonzero(between[keep] + between[absorb])
        part_of[part_of == absorb] = keep
        sizes[keep] += sizes[absorb]
        joined = np.where(sizes + sizes[keep] > max_size, 0, between[keep] + between[absorb])
        joined[[keep, absorb]] = 0
        between[absorb] = between[:, absorb] = 0
        between[keep] = between[:, keep] = joined
        strongest[touched] = between[touched].max(axis=1)
    return part_of
