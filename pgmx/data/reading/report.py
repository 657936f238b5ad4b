"""What was decided in reading a table: one notice that sums it up, and a table with it all."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from pgmx._running import notice
from pgmx.data.columns import Column, Kind
from pgmx.data.dataset import Dataset
from pgmx.data.names import list_names, name_order
from pgmx.exceptions import DataWarning

# Past this many kinds of change, a notice is no longer read.
_MOST_CHANGES = 8
is_read_again = ContextVar("is_read_again", default=False)


def kind_name(column: Column) -> str:
    if column.kind is Kind.IDENTIFIER:
        return "identifier"
    if not column.varies:
        return "constant" if (column.codes >= 0).any() else "empty"
    if column.kind is Kind.CONTINUOUS:
        return column.clock.kind if column.clock else "number"
    return "ordered states" if column.is_ordered else "states"


def facts(columns: Sequence[Column]) -> dict[str, list[Any]]:
    """What `describe` shows."""
    return {
        "kind": [kind_name(column) for column in columns],
        "values": [len(column.values) for column in columns],
        "gaps": [np.count_nonzero(column.codes < 0) / len(column.codes) for column in columns],
        "changes": ["; ".join(column.changes) for column in columns],
    }


def changes(columns: Sequence[Column]) -> list[str]:
    """A sentence for each change to cells, with the columns that had it."""
    names: dict[str, list[Hashable]] = defaultdict(list)
    for column in columns:
        for change in column.changes:
            names[change].append(column.name)
    # A number that became a gap is the change that a user would most want to know of.
    ranked = sorted(names, key=lambda change: not change.lstrip("-")[0].isdigit())
    sentences = [f"In {listed(names[change])}, {change}." for change in ranked[:_MOST_CHANGES]]
    if rest := {name for change in ranked[_MOST_CHANGES:] for name in names[change]}:
        sentences.append(f"There are further changes in {listed(rest)}.")
    return sentences


def unused(columns: Sequence[Column], kinds: Sequence[str]) -> list[str]:
    """A sentence for each kind of column that can depend on nothing."""
    names: dict[str, list[Hashable]] = defaultdict(list)
    for column, kind in zip(columns, kinds, strict=True):
        names[kind].append(column.name)
    sentences = [
        f"These columns are {kind}, so a search gives them no edge: {listed(names[kind])}."
        for kind in ("constant", "empty")
        if names[kind]
    ]
    return sentences + identifiers(names["identifier"])


def identifiers(names: Sequence[Hashable]) -> list[str]:
    sentence = (
        f"These columns are identifier-like, so they are left out: {listed(names)}. "
        "Name one in discrete= or continuous= to use it."
    )
    return [sentence] if names else []


def listed(names: Sequence[Hashable] | set[Hashable]) -> str:
    return list_names(sorted(names, key=name_order))


def say(sentences: Sequence[str]) -> None:
    if sentences and not is_read_again.get():
        notice(" ".join(sentences), DataWarning)


@contextmanager
def without_notices() -> Iterator[None]:
    """For reading a table again, whose notice was given and header accepted the first time."""
    token = is_read_again.set(True)
    try:
        yield
    finally:
        is_read_again.reset(token)


def whole_number_notes(whole: Sequence[Column], many: int) -> list[str]:
    numbers = [column.name for column in whole if column.kind is Kind.CONTINUOUS]
    ordered = [column.name for column in whole if column.is_ordered]
    readings = [
        f"{reading} in {listed(names)}"
        for reading, names in (("as quantities", numbers), ("as ordered states", ordered))
        if names
    ]
    notes = []
    if readings:
        notes.append(
            f"Whole numbers are read {', and '.join(readings)}. Name any codes in discrete=."
        )
    if codes := [c.name for c in whole if c.kind is Kind.DISCRETE and len(c.values) > many]:
        notes.append(
            f"Each whole number in {listed(codes)} is taken as a state of its own. "
            "Name quantities in continuous=, and codes in discrete=."
        )
    return notes


def empty_ends(table: Dataset, bins: Mapping[Hashable, Any]) -> list[str]:
    with_cut_points = [name for name, own in bins.items() if not isinstance(own, int)]
    return [
        f"No value of {name!r} is beyond its outer cut point, so a bin is empty. "
        "Unlike pandas.cut, n_bins takes only the cuts between bins."
        for name, v in zip(with_cut_points, table.variables(with_cut_points), strict=True)
        if not np.isin([0, table.n_states[v] - 1], table.codes[v]).all()
    ]
