"""One form for all tables that differ only in the order of their rows or the names of states."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array

from pgmx.data.bins import Floats
from pgmx.data.dataset import Dataset

_ROUNDS = 3


def canonical(table: Dataset) -> Dataset:
    """The table with rows and states sorted, so that random draws cannot depend on their order.

    A state is known by the rows that hold it, and a row by its states, each a hash of the other.
    """
    counts = _counts(table)
    row_hashes, repeats = np.ones(table.n_rows, dtype=np.uint64), counts.astype(np.uint64)
    for _ in range(_ROUNDS):
        state_hashes, totals, repeated = [], np.zeros_like(row_hashes), row_hashes * repeats
        for column, n_states in zip(table.codes, table.n_states, strict=True):
            hashes = np.zeros(n_states + 1, dtype=np.uint64)
            np.add.at(hashes, column, repeated)
            hashes[n_states] = 0  # a missing cell
            state_hashes.append(hashes[:n_states])
            totals = totals * np.uint64(0x9E3779B97F4A7C15) + hash_array(hashes)[column]
        row_hashes = hash_array(totals)
    codes, states = table.codes.copy(), list(table.states)
    for variable, hashes in enumerate(state_hashes):
        if variable not in table.ordered and variable not in table.numbers:
            order = (~hashes).argsort(kind="stable")  # unused states come last
            codes[variable] = np.append(order.argsort(), len(order))[table.codes[variable]]
            states[variable] = tuple(table.states[variable][state] for state in order)
    table = replace(table, codes=codes, states=tuple(states))
    return table.take(np.lexsort(_row_keys(table)))


def distinct_rows(table: Dataset) -> Dataset:
    """The canonical table, with a count for each row in place of its copies."""
    table = canonical(table)
    is_new = np.zeros(table.n_rows, dtype=bool)
    is_new[0] = True
    for key in _row_keys(table):
        is_new[1:] |= (key[1:] != key[:-1]) & ((key[1:] == key[1:]) | (key[:-1] == key[:-1]))
    if is_new.all():
        return table
    firsts, ones = np.flatnonzero(is_new), np.ones(table.n_rows)
    counts, weights = (
        np.add.reduceat(ones if each is None else each, firsts)
        for each in (table.counts, table.weights)
    )
    return replace(table.take(firsts), counts=counts, weights=weights)


def expanded(table: Dataset, most_rows: int) -> Dataset:
    """A row for each copy that the counts stand for; past `most_rows`, of scaled-down counts."""
    if table.counts is None or table.weights is None:
        return table
    scale = min(max(most_rows, table.n_rows) / table.counts.sum(), 1)
    n_copies = np.ceil(table.counts * scale).astype(np.int64)
    rows = np.repeat(np.arange(table.n_rows), n_copies)
    weights = (table.weights * scale / n_copies)[rows]
    return replace(table.take(rows), counts=None, weights=None if (weights == 1).all() else weights)


def resampled(table: Dataset, rng: np.random.Generator) -> Dataset:
    """As many rows as were observed, drawn with replacement, each with its sampling weight."""
    counts = _counts(table)
    return _recounted(table, rng.multinomial(int(counts.sum()), counts / counts.sum()))


def thinned(table: Dataset, share: float, rng: np.random.Generator) -> Dataset:
    """About this share of the rows that were observed, drawn without replacement."""
    drawn = rng.binomial(_counts(table).astype(np.int64), share)
    return _recounted(table, drawn) if drawn.any() else table


def _counts(table: Dataset) -> Floats:
    return np.ones(table.n_rows) if table.counts is None else table.counts


def _recounted(table: Dataset, counts: NDArray[np.int64]) -> Dataset:
    rows = np.flatnonzero(counts)
    weights: Floats = counts.astype(float) * (
        1.0 if table.weights is None else table.weights / _counts(table)
    )
    table = replace(table.take(rows), counts=counts[rows].astype(float), weights=weights[rows])
    # Rows without weights are counted several times as fast.
    return expanded(table, int(counts.sum())) if counts.sum() < 4 * len(rows) else table


def _row_keys(table: Dataset) -> list[np.ndarray]:
    """All that tells one row from another, the least significant first."""
    keys = [
        *table.intervened.values(),
        *(table.numbers.get(v, c) for v, c in enumerate(table.codes)),
    ]
    if table.weights is None:
        return keys
    return [np.round(table.weights / (1 if table.counts is None else table.counts), 12), *keys]
