"""One form for all tables that differ only in the order of their rows or the names of states."""

from dataclasses import replace

import numpy as np
from pandas.util import hash_array

from pgmx.data.table import Table

_ROUNDS = 3


def canonical(table: Table) -> Table:
    """The table with rows and states sorted, so that random draws cannot depend on their order.

    A state is known by the rows that hold it, and a row by its states, each a hash of the other.
    """
    if table.values is not None:
        return table.take(np.lexsort(table.values))
    row_hashes = np.ones(table.n_rows, dtype=np.uint64)
    for _ in range(_ROUNDS):
        state_hashes, totals = [], np.zeros_like(row_hashes)
        for column, n_states in zip(table.codes, table.n_states, strict=True):
            hashes = np.zeros(n_states + 1, dtype=np.uint64)
            np.add.at(hashes, column, row_hashes)
            hashes[n_states] = 0  # a missing cell
            state_hashes.append(hashes[:n_states])
            totals = totals * np.uint64(0x9E3779B97F4A7C15) + hash_array(hashes)[column]
        row_hashes = hash_array(totals)
    codes, states = np.empty_like(table.codes), []
    for variable, hashes in enumerate(state_hashes):
        order = (~hashes).argsort(kind="stable")  # unused states come last
        codes[variable] = np.append(order.argsort(), len(order))[table.codes[variable]]
        states.append(tuple(table.states[variable][state] for state in order))
    return replace(table, codes=codes, states=tuple(states)).take(np.lexsort(codes))
