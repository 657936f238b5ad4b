"""Whether a column holds states, numbers or identifiers. What the user declares comes first."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pgmx._running import paced
from pgmx.data.cells.columns import (
    FEW_VALUES,
    MISSING,
    UNSEEN,
    Column,
    Kind,
    are_ids,
    are_whole,
    as_states,
    encode_states,
)
from pgmx.data.cells.states import match_states
from pgmx.data.cells.times import are_serial_dates
from pgmx.data.frames import as_objects
from pgmx.data.names import list_names
from pgmx.data.reading.cleaning import clean
from pgmx.data.reading.quantities import FEWEST_ORDERED, MOST_ORDERED, Covariates, is_quantity

# More distinct whole numbers are measurements, untested. A higher limit keeps larger sets of codes,
# and makes the test for quantities slower.
_MOST_INTEGER_CODES = 1_000


def read_columns(
    raw: Iterable[Column],
    kinds: Mapping[Hashable, Kind],
    state_names: Mapping[Hashable, Sequence[Hashable]] | None = None,
    counts: np.ndarray | None = None,
    binned: Collection[Hashable] = (),
) -> list[Column]:
    """Each column with its cells read and its kind. Up to 1,000 whole numbers are still states."""
    columns = list(raw)
    for column in columns:
        kind = Kind.CONTINUOUS if column.name in binned else kinds.get(column.name)
        _declare(column, kind, (state_names or {}).get(column.name))
        column.is_declared &= column.name in kinds or column.name not in binned
    clean(columns)
    for column in columns:
        column.kind = column.kind or kind_of(column, counts)
        if column.kind is Kind.CONTINUOUS and np.isinf(np.asarray(column.values, float)).any():
            raise ValueError(f"Column {column.name!r} holds an infinite value.")
    return columns


def _declare(column: Column, kind: Kind | None, states: Sequence[Hashable] | None) -> None:
    if column.dtype.kind == "c" and kind is not Kind.DISCRETE:
        raise ValueError(f"Column {column.name!r} holds complex numbers.")
    if kind is Kind.DISCRETE and column.clock:  # its states are the times, not seconds
        codes, times = encode_states(column.times)
        column.codes, column.values, column.clock = codes, as_objects(times), None
    if states is not None:
        _name_states(column, tuple(states))
    elif column.is_declared and kind is Kind.CONTINUOUS:  # a categorical named in continuous=
        levels = zip(column.values, column.sizes(), strict=True)
        column.replace([level if size else None for level, size in levels])
    elif column.is_declared and kind is None:
        # A file's list of nominal values may be of row names.
        are_names = len(column.values) >= FEW_VALUES and _mostly_differ(column.sizes())
        kind = Kind.IDENTIFIER if are_names else Kind.DISCRETE
        column.is_ordered = bool(column.dtype.ordered) and len(column.values) > 2 and not are_names
    column.kind, column.is_declared = kind, kind is not None


def _name_states(column: Column, states: tuple[Hashable, ...]) -> None:
    if len(set(states)) < len(states):
        raise ValueError(f"state_names repeats a state of column {column.name!r}.")
    values = as_states(column.values)
    places = match_states(values, states)
    if UNSEEN in places and len(unseen := np.flatnonzero((places == UNSEEN) * column.sizes())):
        raise ValueError(
            f"Column {column.name!r} has values outside its state_names: "
            f"{list_names(values[k] for k in unseen)}."
        )
    column.codes, column.values = column.by_row(places, MISSING), as_objects(states)


def kind_of(column: Column, counts: np.ndarray | None = None) -> Kind:
    """Decide from the distinct values and their numbers of rows, and never from their order.

    Numbers with fractions are continuous. Everything else is discrete, unless most rows have a
    value of their own: then text and serial numbers identify rows, and other numbers measure.
    """
    values = column.values
    if column.clock or (column.holds_numbers and not are_whole(values)):
        return Kind.CONTINUOUS
    if are_serial_dates(column.name, values):
        return Kind.CONTINUOUS
    if len(values) < FEW_VALUES:
        return Kind.DISCRETE
    sizes = column.sizes(counts)
    if not column.holds_numbers:
        are_names = _mostly_differ(sizes) or (column.holds_text and are_ids(sizes))
        return Kind.IDENTIFIER if are_names else Kind.DISCRETE
    if not _mostly_differ(sizes):
        return Kind.CONTINUOUS if len(values) > _MOST_INTEGER_CODES else Kind.DISCRETE
    # Among so many measurements in so narrow a range, some would tie (the birthday problem).
    is_crowded = float(values[-1]) - float(values[0]) < len(values) ** 2 / 10
    is_serial = is_crowded and len(values) == sizes.sum() and not _has_unit(column)
    return Kind.IDENTIFIER if is_serial else Kind.CONTINUOUS


def check_classes(label: Column) -> None:
    """Refuse a label that does not hold classes. Rare classes do not make it an identifier."""
    kind = kind_of(replace(label, name=None, clock=None, is_declared=True))
    if kind is not Kind.DISCRETE:
        looks = "continuous" if kind is Kind.CONTINUOUS else "like an identifier"
        raise ValueError(
            f"Label {label.name!r} looks {looks}. Bin it, or list it in discrete= if its values "
            "are classes."
        )


def _mostly_differ(sizes: np.ndarray) -> bool:
    return bool((n_values := np.count_nonzero(sizes)) >= FEW_VALUES and 2 * n_values > sizes.sum())


def _has_unit(column: Column) -> bool:
    return bool(column.notation and column.notation.unit)


def whole_number_states(columns: Sequence[Column]) -> list[Column]:
    """The columns of whole numbers that are states for now, and might be quantities."""
    return [
        column
        for column in columns
        if column.kind is Kind.DISCRETE and not column.is_declared
        if len(column.values) >= FEWEST_ORDERED and are_whole(column.values)
    ]


def find_quantities(
    suspects: Sequence[Column], columns: Sequence[Column], counts: np.ndarray
) -> None:
    """Make numbers, or ordered states, of the `suspects` that measure something."""
    if not suspects:
        return
    covariates = Covariates(columns, counts)
    for column in paced(suspects, 20):
        if _has_unit(column) or is_quantity(column, counts, covariates):
            column.is_ordered = len(column.values) <= MOST_ORDERED
            column.kind = Kind.DISCRETE if column.is_ordered else Kind.CONTINUOUS
            column.texts = {}


def settle(column: Column) -> None:
    """Give whole numbers that turned out to be codes their original text back."""
    if column.kind is not Kind.CONTINUOUS and column.texts:
        column.values = as_objects([column.texts[v] for v in column.values.tolist()])
        column.changes = [c for c in column.changes if not c.startswith("text is read")]
        column.texts = {}
        if len(column.values) >= FEW_VALUES and are_ids(column.sizes()):
            column.kind = Kind.IDENTIFIER
