"""What was decided in reading a table: one notice that sums it up, and a table with it all."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from pgmx._running import notice
from pgmx.data.cells.columns import FEW_VALUES, Column, Kind
from pgmx.data.cells.times import SERIAL_ORIGIN, are_serial_dates, may_be_serial_dates
from pgmx.data.dataset import Dataset
from pgmx.data.names import list_names, name_order
from pgmx.data.reading.quantities import MOST_ORDERED
from pgmx.exceptions import DataWarning

# The kinds of change that a notice lists. A longer one goes unread, and `describe` has them all.
_MOST_CHANGES = 8
# Discrete tests take whole numbers as states, with a notice past this many. Fewer would nag.
_MANY_UNTESTED_STATES = 30
is_read_again = ContextVar("is_read_again", default=False)


def _kind_name(column: Column) -> str:
    if column.kind is Kind.IDENTIFIER:
        return "identifier"
    if not column.varies:
        return "constant" if (column.codes >= 0).any() else "empty"
    if column.kind is Kind.CONTINUOUS:
        return column.clock.kind if column.clock else "number"
    return "ordered states" if column.is_ordered else "states"


def _changes_of(column: Column) -> list[str]:
    """The column's changes, and how it was read if it may hold a spreadsheet's serial dates."""
    if column.is_declared or column.clock or not may_be_serial_dates(column.values):
        return column.changes
    convert = f"pandas.to_datetime(column, unit='D', origin='{SERIAL_ORIGIN}')"
    if are_serial_dates(column.name, column.values):
        return [*column.changes, f"serial dates stay numbers of days (for dates, use {convert})"]
    if column.kind is not Kind.CONTINUOUS and len(column.values) >= FEW_VALUES:
        return [*column.changes, f"numbers are taken for codes (if serial dates, use {convert})"]
    return column.changes


def facts(columns: Sequence[Column]) -> dict[str, list[Any]]:
    """What `describe` shows."""
    return {
        "kind": [_kind_name(column) for column in columns],
        "values": [len(column.values) for column in columns],
        "gaps": [np.count_nonzero(column.codes < 0) / len(column.codes) for column in columns],
        "changes": ["; ".join(_changes_of(column)) for column in columns],
    }


def changes(columns: Sequence[Column]) -> list[str]:
    """A sentence for each change to cells, with the columns that had it."""
    names: dict[str, list[Hashable]] = defaultdict(list)
    for column in columns:
        for change in _changes_of(column):
            names[change].append(column.name)
    # A number that became a gap is the change that a user would most want to know of.
    ranked = sorted(names, key=lambda change: not change.lstrip("-")[0].isdigit())
    rest = {name for change in ranked[_MOST_CHANGES:] for name in names[change]}
    sentences = [
        _sentence_on(names[change], "In {}, ")[0] + f"{change}."
        for change in ranked[:_MOST_CHANGES]
    ]
    return sentences + _sentence_on(rest, "There are further changes in {}.")


def unused(columns: Sequence[Column], kinds: Sequence[str]) -> list[str]:
    """A sentence for each kind of column that can depend on nothing."""

    def of(kind: str) -> list[Hashable]:
        return [column.name for column, own in zip(columns, kinds, strict=True) if own == kind]

    return [
        *_sentence_on(
            of("constant"), "These columns are constant, so a search gives them no edge: {}."
        ),
        *_sentence_on(of("empty"), "These columns are empty, so a search gives them no edge: {}."),
        *identifiers(of("identifier")),
    ]


def identifiers(names: Collection[Hashable]) -> list[str]:
    advice = "Name one in discrete= or continuous= to use it."
    return _sentence_on(
        names, "These columns are identifier-like, so they are left out: {}. " + advice
    )


def whole_numbers(whole: Sequence[Column], were_tested: bool) -> list[str]:
    """Sentences on the columns of whole numbers, which may have been tested for quantities."""
    readings = [
        *_sentence_on([c.name for c in whole if c.kind is Kind.CONTINUOUS], "as quantities in {}"),
        *_sentence_on([c.name for c in whole if c.is_ordered], "as ordered states in {}"),
    ]
    read = f"Whole numbers are read {', and '.join(readings)}. Name any codes in discrete=."
    many = MOST_ORDERED if were_tested else _MANY_UNTESTED_STATES
    return ([read] if readings else []) + _sentence_on(
        [c.name for c in whole if c.kind is Kind.DISCRETE and len(c.values) > many],
        "Each whole number in {} is taken as a state of its own. "
        "Name quantities in continuous=, and codes in discrete=.",
    )


def empty_outer_bins(table: Dataset, bins: Mapping[Hashable, Any]) -> list[str]:
    """A sentence on the user's cut points that leave the first or the last bin empty."""
    cut = table.variables([name for name, own in bins.items() if not isinstance(own, int)])
    empty = [v for v in cut if not np.isin([0, table.n_states[v] - 1], table.codes[v]).all()]
    return _sentence_on(
        [table.names[v] for v in empty],
        "No value of {} is beyond its outer cut point, so a bin is empty. "
        "Unlike pandas.cut, n_bins takes only the cuts between bins.",
    )


def _sentence_on(names: Collection[Hashable], sentence: str) -> list[str]:
    """The sentence with these names in it, if there are any."""
    return [sentence.replace("{}", list_names(sorted(names, key=name_order)), 1)] if names else []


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
