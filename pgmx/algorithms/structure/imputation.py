"""Draw the missing cells of a table from a network, for a stochastic structural EM."""

from collections.abc import Callable, Collection

import numpy as np
from numpy.typing import NDArray

from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.structure.constraints import Edge

_SWEEPS = 3
# Missing cells times states, in one step.
_MOST_CHOICES = 2**20


def impute(
    codes: NDArray[np.int16],
    n_states: Integers,
    edges: Collection[Edge],
    weights_of: Callable[[int], Floats],
    seed: int,
) -> NDArray[np.int16]:
    """`codes` completed by Gibbs sampling. A missing cell's code is its number of states.

    Probabilities come from the rows complete for each family, never from drawn cells, so an edge
    cannot feed on its own guesses. `weights_of(v)` weighs the rows for v's own table.
    """
    rng = np.random.default_rng(seed)
    known = codes < n_states[:, None]
    parents: list[list[int]] = [[] for _ in codes]
    children: list[list[int]] = [[] for _ in codes]
    for parent, child in sorted(edges):
        parents[child].append(parent)
        children[parent].append(child)
    tables = [_Table(codes, known, [v, *parents[v]], weights_of(v), rng) for v in range(len(codes))]
    incomplete = np.flatnonzero(known.any(axis=1) & ~known.all(axis=1)).tolist()
    filled = codes.copy()
    for v in incomplete:
        filled[v, ~known[v]] = rng.choice(codes[v, known[v]], np.count_nonzero(~known[v]))
    for v in incomplete * _SWEEPS:
        gaps, states = np.flatnonzero(~known[v]), tables[v].states
        for rows in np.array_split(gaps, 1 + len(gaps) * len(states) // _MOST_CHOICES):
            weights = rng.gumbel(size=(len(rows), len(states)))
            for family in (v, *children[v]):
                weights += tables[family].log_probabilities(filled, rows, v, states)
            filled[v, rows] = states[weights.argmax(axis=1)]
    return filled


class _Table:
    """p(child | parents), held by the hashes of the configurations that occur."""

    def __init__(
        self,
        codes: NDArray[np.int16],
        known: NDArray[np.bool_],
        family: list[int],
        weights: Floats,
        rng: np.random.Generator,
    ):
        child, self._family = family[0], family
        self._salts = rng.integers(2**63, size=len(family))
        marginal = np.bincount(codes[child, known[child]], minlength=1)
        self.states = np.flatnonzero(marginal)
        self._marginal = marginal / max(marginal.sum(), 1)
        rows = known[family].all(axis=0)
        complete = codes[family][:, rows]
        self._cells = _tally(self._salts @ complete, weights[rows])
        self._strata = _tally(self._salts[1:] @ complete[1:], weights[rows])

    def log_probabilities(
        self, codes: NDArray[np.int16], rows: Integers, variable: int, states: Integers
    ) -> Floats:
        """(rows, states): the child's log-probability with `variable` in each of `states`."""
        values = [states if v == variable else codes[v, rows, None] for v in self._family]
        hashes = [
            salt * value.astype(np.int64) for salt, value in zip(self._salts, values, strict=True)
        ]
        stratum = sum(hashes[1:], np.zeros((1, 1), dtype=np.int64))
        prior = np.append(self._marginal, np.ones(1))[np.minimum(values[0], len(self._marginal))]
        counts = _look_up(*self._cells, stratum + hashes[0]) + prior
        return np.log(counts / (_look_up(*self._strata, stratum) + 1))


def _tally(hashes: Integers, weights: Floats) -> tuple[Integers, Floats]:
    keys, places = np.unique(hashes, return_inverse=True)
    return keys, np.bincount(places, weights, len(keys)).astype(float)


def _look_up(keys: Integers, counts: Floats, wanted: Integers) -> Floats:
    at = keys.searchsorted(wanted)
    return np.append(counts, 0)[at] * (np.append(keys, 0)[at] == wanted)
