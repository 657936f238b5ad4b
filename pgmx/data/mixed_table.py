"""A table as the structure learners read it: each column as states, ordered states or a number."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from pgmx._running import notice
from pgmx.data.bins import Bins, Floats, bins_by_column, cut, edges_for
from pgmx.data.columns import Kind, declared_kinds
from pgmx.data.dataset import Dataset
from pgmx.data.names import list_names
from pgmx.data.numeric import quantities
from pgmx.data.rows.copies import with_copies_discounted
from pgmx.data.rows.sampling_design import read_design
from pgmx.data.table import encode_columns, notice_codes, whole_numbers

# Of a wide table, this many other columns are asked what a whole number is.
_MOST_PROBES = 500


def encode_mixed(
    data: pd.DataFrame,
    *,
    state_names: Mapping[Hashable, Sequence[Hashable]] | None = None,
    discrete: Collection[Hashable] | None = None,
    continuous: Collection[Hashable] | None = None,
    n_bins: Bins = None,
    counts: Any = None,
    weights: Any = None,
    interventions: pd.DataFrame | None = None,
    quiet: bool = False,
) -> Dataset:
    """Encode `data`, keeping its numbers, and say which whole numbers were taken for what."""
    frame, design = read_design(data, counts, weights, interventions)
    kinds = declared_kinds(set(frame.columns), discrete, continuous, state_names)
    binned = bins_by_column(n_bins, set(frame.columns))
    if both := [name for name in binned if kinds.get(name) is Kind.DISCRETE]:
        raise ValueError(f"Declared discrete, and also named in n_bins: {list_names(both)}.")
    kinds |= dict.fromkeys(binned, Kind.CONTINUOUS)
    table = encode_columns(frame, kinds, state_names or {}, n_bins, design, quiet)

    whole = whole_numbers(frame, table)
    undecided = [
        n for n, s in whole.items() if len(s) >= quantities.FEWEST_ORDERED and n not in kinds
    ]
    many = [name for name, states in whole.items() if len(states) > quantities.MOST_ORDERED]
    given, table = table, with_copies_discounted(table, [*table.numbers, *table.variables(many)])
    worth = table.n_samples / given.n_samples
    measuring = _measuring(table, undecided, whole, worth)
    numbers = [name for name in measuring if len(whole[name]) > quantities.MOST_ORDERED]
    ordered = [name for name in measuring if len(whole[name]) <= quantities.MOST_ORDERED]
    if not quiet:
        if worth < 1:
            notice(
                "Rows repeat far more than chance would have their numbers do. Copies add weight "
                f"but no evidence, so the table counts as {table.n_samples:,.0f} rows."
            )
        _notice_quantities(numbers, ordered)
        _notice_empty_ends(table, [n for n, bins in binned.items() if not isinstance(bins, int)])
        codes = [name for name in undecided if name not in measuring]
        notice_codes([name for name in codes if len(whole[name]) > quantities.MOST_ORDERED])
    ordered += [
        name
        for name, dtype in frame.dtypes.items()
        if getattr(dtype, "ordered", False) and name not in kinds and len(dtype.categories) > 2
    ]
    table = replace(table, ordered=frozenset(table.variables(set(ordered) - table.ignored)))
    return _as_numbers(table, table.variables(numbers), n_bins)


def with_chosen_bins(table: Dataset, n_bins: Bins) -> Dataset:
    """The table with bins in place of the numbers that `n_bins` names, or of all for a count."""
    if n_bins is None:
        return table
    if not isinstance(n_bins, Mapping):
        return replace(table.binned(), ordered=frozenset())
    kept = {v: values for v, values in table.numbers.items() if table.names[v] not in n_bins}
    return replace(table, numbers=kept)


def _measuring(
    table: Dataset, names: list[Hashable], whole: Collection[Hashable], worth_of_a_row: float
) -> list[Hashable]:
    """Those of these columns of whole numbers that hold quantities."""
    counts = worth_of_a_row * (np.ones(table.n_rows) if table.counts is None else table.counts)

    def probes(target: int) -> Iterator[Floats]:
        for v, name in enumerate(table.names):
            if v != target and table.n_states[v] > 1:
                has_order = v in table.numbers or name in whole
                yield from quantities.probes(table.codes[v], table.n_states[v], has_order, counts)

    return [
        name
        for name, v in zip(names, table.variables(names), strict=True)
        if quantities.measures(
            np.array(table.states[v], float),
            table.codes[v],
            counts,
            islice(probes(v), _MOST_PROBES),
        )
    ]


def _as_numbers(table: Dataset, variables: list[int], n_bins: Bins) -> Dataset:
    """The table with these variables' states read as numbers. Its codes are changed in place."""
    states, bin_edges, numbers = list(table.states), dict(table.bin_edges), dict(table.numbers)
    for v in variables:
        numbers[v] = np.array([*states[v], np.nan], float)[table.codes[v]]
        edges = bin_edges[table.names[v]] = edges_for(numbers[v], n_bins, table.weights)
        found, states[v] = cut(numbers[v], edges)
        table.codes[v] = np.where(found < 0, len(states[v]), found)
    bin_edges = {name: bin_edges[name] for name in table.names if name in bin_edges}
    return replace(
        table, states=tuple(states), bin_edges=bin_edges, numbers=dict(sorted(numbers.items()))
    )


def _notice_quantities(numbers: list[Hashable], ordered: list[Hashable]) -> None:
    readings = [
        f"{reading} in {list_names(names)}"
        for reading, names in (("as quantities", numbers), ("as ordered states", ordered))
        if names
    ]
    if readings:
        notice(f"Whole numbers are read {', and '.join(readings)}. Name any codes in discrete=.")


def _notice_empty_ends(table: Dataset, with_cut_points: list[Hashable]) -> None:
    for name, v in zip(with_cut_points, table.variables(with_cut_points), strict=True):
        if not np.isin([0, table.n_states[v] - 1], table.codes[v]).all():
            notice(
                f"No value of {name!r} is beyond its outer cut point, so a bin is empty. "
                "Unlike pandas.cut, n_bins takes only the cuts between bins."
            )
