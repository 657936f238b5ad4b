"""A table over time as a table of windows: each row beside the rows of the steps before it.

A variable is then a (name, lag) pair, with a lag of 0 for the present and -1 for the step before.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from pgmx.data.dataset import MAX_BYTES, Dataset, Integers
from pgmx.data.names import name_order


def _earlier_rows(groups: Integers, steps: Integers, n_lags: int) -> Integers:
    """[k, row]: the row that is k steps earlier in the same group, or -1."""
    places = groups * (steps.max() + n_lags + 1) + steps
    find = pd.Index(places).get_indexer
    return np.array([find(places - lag) for lag in range(n_lags + 1)])


def lagged(table: Dataset, n_lags: int) -> Dataset:
    """The windows of a table that has times, by group and time."""
    assert table.times is not None
    most = MAX_BYTES // 10  # two bytes a code and eight a number
    if table.codes.size * (n_lags + 1) > most:
        raise ValueError(f"lags={n_lags:,} makes a table past the limit of {most:,} cells.")
    groups = np.zeros_like(table.times) if table.groups is None else table.groups
    sources = _earlier_rows(groups, table.times, n_lags)[:, np.lexsort((table.times, groups))]
    is_whole = (sources >= 0).all(axis=0)
    if not is_whole.any():
        raise ValueError(
            f"lags={n_lags} needs {n_lags + 1} steps in a row, and no series has them. "
            "Use fewer lags, or check time= and groups=."
        )
    # A missing step is a gap. To fill those is slow, and worth it only where most rows have one.
    starts = pd.Series(table.times).groupby(groups).transform("min").to_numpy()
    is_inside = (table.times - starts)[sources[0]] >= n_lags
    is_inside &= (sources[1:] >= 0).any(axis=0)
    sources = sources[:, is_whole if 2 * is_whole.sum() >= is_inside.sum() else is_inside]
    pairs = [(v, lag) for v in range(table.n_variables) for lag in range(n_lags + 1)]
    pairs.sort(key=lambda pair: name_order((table.names[pair[0]], -pair[1])))
    windows = table.take(sources[0]).select([v for v, _ in pairs])
    codes, numbers = windows.codes, {}
    for new, (v, lag) in enumerate(pairs):
        codes[new] = np.append(table.codes[v], table.n_states[v])[sources[lag]]
        if v in table.numbers:
            numbers[new] = np.append(table.numbers[v], np.nan)[sources[lag]]
    names = tuple((table.names[v], -lag) for v, lag in pairs)
    return replace(
        windows,
        names=names,
        numbers=numbers,
        bin_edges={name: table.bin_edges[name[0]] for name in names if name[0] in table.bin_edges},
        ignored=frozenset(name for name in names if name[0] in table.ignored),
        intervened={v: mask for v, mask in windows.intervened.items() if not pairs[v][1]},
        n_lags=n_lags,
    )
