"""One form for all tables that differ only in the order of their rows or the names of states."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pgmx.data.dataset import Dataset

Hashes = NDArray[np.uint64]
# Rounds of colour refinement between states and rows. More break rarer ties, at a pass each.
_ROUNDS = 3


def canonical(table: Dataset) -> Dataset:
    """The table with rows and states sorted, so that random draws cannot depend on their order.

    Each state is hashed from the rows that hold it, and each row from its states, in turn.
    """
    row_hashes, repeats = np.ones(table.n_rows, np.uint64), table.row_counts.astype(np.uint64)
    for _ in range(_ROUNDS):
        state_hashes, repeated = [], row_hashes * repeats
        for column, n_states in zip(table.codes, table.n_states, strict=True):
            hashes = np.zeros(n_states + 1, dtype=np.uint64)
            np.add.at(hashes, column, repeated)
            hashes[n_states] = 0  # a missing cell
            state_hashes.append(hashes)
        row_hashes = np.zeros(table.n_rows, np.uint64)
        for hashes, column in zip(state_hashes, table.codes, strict=True):
            row_hashes = row_hashes * np.uint64(0x9E3779B97F4A7C15) + _scrambled(hashes)[column]
        row_hashes = _scrambled(row_hashes)
    codes, states = table.codes.copy(), list(table.states)
    for variable, hashes in enumerate(state_hashes):
        if variable not in table.ordered and variable not in table.numbers:
            order = (~hashes[:-1]).argsort(kind="stable")  # unused states come last
            codes[variable] = np.append(order.argsort(), len(order))[table.codes[variable]]
            states[variable] = tuple(table.states[variable][state] for state in order)
    return sorted_rows(replace(table, codes=codes, states=tuple(states)))


def sorted_rows(table: Dataset) -> Dataset:
    return table.take(np.lexsort(_row_keys(table)))


def distinct_rows(table: Dataset) -> Dataset:
    """The canonical table, with a count for each row in place of its copies."""
    return merged(canonical(table))


def merged(table: Dataset) -> Dataset:
    """Each run of equal rows as one row, with their count."""
    is_new = np.zeros(table.n_rows, dtype=bool)
    is_new[0] = True
    for key in _row_keys(table):
        is_known = key == key  # two NaNs count as equal
        is_new[1:] |= (key[1:] != key[:-1]) & (is_known[1:] | is_known[:-1])
    if is_new.all():
        return table
    firsts = np.flatnonzero(is_new)
    counts, weights = (np.add.reduceat(a, firsts) for a in (table.row_counts, table.row_weights))
    return replace(table.take(firsts), counts=counts, weights=weights)


def _scrambled(words: np.ndarray) -> Hashes:
    """The output function of SplitMix64 (Steele, Lea and Flood 2014)."""
    words = words.astype(np.uint64)
    words = (words ^ words >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> 27) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> 31


def _row_keys(table: Dataset) -> list[np.ndarray]:
    """All that tells one row from another, the least significant first."""
    keys = [own for own in (table.times, table.groups) if own is not None]
    keys += [*table.intervened.values(), *map(table.column, range(table.n_variables))]
    if table.weights is None:
        return keys
    return [np.round(table.weights / table.row_counts, 12), *keys]
