"""What each column of a training table is. Some are told only by the columns beside them."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from pgmx._running import paced
from pgmx.data import cleaning
from pgmx.data.cells.gap_codes import far_codes, is_top_code, placeholder_dates
from pgmx.data.cells.times import DATE, Clock
from pgmx.data.columns import (
    FEW_VALUES,
    MISSING,
    Kind,
    are_ids,
    are_whole,
    as_states,
    is_categorical,
    kind_of,
)
from pgmx.data.fields import ANY_STATE, Field, dtype_name
from pgmx.data.frames import as_objects
from pgmx.data.names import name_order
from pgmx.data.numeric import quantities
from pgmx.data.raw_columns import Column, raw_columns

# How many other columns are asked about one, so that time stays linear in the columns; and the
# cells that they may take together, which leaves fewer of a very long table.
_MOST_PROBES, _PROBE_CELLS = 500, 50_000_000
# Numbers with more decimals than this were not rounded.
_MOST_DECIMALS = 6


def read_columns(
    frame: pd.DataFrame,
    kinds: Mapping[Hashable, Kind],
    state_names: Mapping[Hashable, Sequence[Hashable]] | None = None,
    counts: np.ndarray | None = None,
    binned: Collection[Hashable] = (),
) -> list[Column]:
    """Each column with its cells read and its kind. Up to 1,000 whole numbers are still states."""
    declared, kinds = set(kinds), {**kinds, **dict.fromkeys(binned, Kind.CONTINUOUS)}
    columns = raw_columns(frame, kinds, state_names or {})
    texts = [c for c in columns if c.values.dtype.kind == "O" and c.kind is not Kind.DISCRETE]

    @cache
    def decimal_of_table() -> str:
        marks = {
            c.notation.decimal if c.notation else cleaning.shown_decimal_mark(c) for c in texts
        }
        return marks.pop() if len(marks := marks - {""}) == 1 else ""

    for column in paced(texts, 40):
        if column.kind is not Kind.IDENTIFIER:
            cleaning.clean(column, decimal_of_table)
    undeclared = [column for column in columns if column.name not in declared]
    drop_gap_codes(undeclared, columns)
    for column in undeclared:
        if column.clock and column.clock.kind == DATE:
            _drop_placeholder_dates(column, column.clock)
    for column in columns:
        if column.kind is Kind.CONTINUOUS and column.name in declared:
            _point_out_kept_codes(column)
        if column.kind is None and column.dtype.kind == "f":
            cleaning.check_thousands(column, decimal_of_table)
        column.kind = column.kind or _kind(column, counts)
        if column.kind is Kind.CONTINUOUS and np.isinf(np.asarray(column.values, float)).any():
            raise ValueError(f"Column {column.name!r} holds an infinite value.")
    return columns


def _kind(column: Column, counts: np.ndarray | None) -> Kind:
    if column.clock or (column.holds_numbers and not are_whole(column.values)):
        return Kind.CONTINUOUS
    sizes = column.sizes(counts)
    if column.values.dtype.kind == "O" and are_ids(sizes):
        return Kind.IDENTIFIER
    kind = kind_of(column.values, sizes)
    has_unit = column.notation and column.notation.unit
    return Kind.CONTINUOUS if has_unit and kind is Kind.IDENTIFIER else kind


def drop_gap_codes(suspects: Sequence[Column], columns: Sequence[Column]) -> None:
    """Make gaps of codes such as -999, but not of a top code, which `columns` tell apart."""
    found = [(column, *_far_codes(column)) for column in suspects if len(column.values) > 2]
    found = [(column, low, high) for column, low, high in found if low or high]
    before = [(column.codes, column.values) for column, _, _ in found]
    for column, low, high in found:
        _drop_values(column, [*low, *high])
    if columns and any(high for _, _, high in found):
        owners, probes = _probes(columns, None)
        probes = quantities.standardized(probes)
    for (column, low, high), (codes, values) in zip(found, before, strict=True):
        if high and columns:
            coded = np.append(values >= min(high), False)[codes]
            if is_top_code(column.floats(), coded, probes[:, owners != id(column)]):
                column.codes, column.values, high = codes, values, []
                _drop_values(column, low)
        if gaps := sorted([*low, *high]):
            column.gap_codes = tuple(gaps)
            column.changes.append(cleaning.gaps_are(_listed(gaps), len(gaps)))


def _drop_placeholder_dates(column: Column, clock: Clock) -> None:
    if gaps := placeholder_dates(column.values):
        _drop_values(column, gaps)
        column.gap_codes, column.clock = tuple(gaps), clock.with_step(column.values)
        days = clock.days(gaps)
        column.changes.append(cleaning.gaps_are(", ".join(days), len(days)))


def _far_codes(column: Column) -> tuple[list[float], list[float]]:
    if not column.holds_numbers or len(column.values) < 3 or column.clock:
        return [], []
    return far_codes(column.values, of_many=len(column.values) >= FEW_VALUES)


def _point_out_kept_codes(column: Column) -> None:
    if codes := sorted(code for end in _far_codes(column) for code in end):
        kept = "is kept as a value" if len(codes) == 1 else "are kept as values"
        column.changes.append(f"{_listed(codes)} {kept}, since the column is declared")


def _listed(codes: Sequence[float]) -> str:
    return ", ".join(f"{code:.15g}" for code in codes)


def _drop_values(column: Column, values: Sequence[float]) -> None:
    column.replace(np.where(np.isin(column.values, values), np.nan, column.values))


def whole_number_states(columns: Sequence[Column]) -> list[Column]:
    """The columns of whole numbers that are states for now, and might be quantities."""
    return [
        column
        for column in columns
        if column.kind is Kind.DISCRETE and not column.is_declared and are_whole(column.values)
        if len(column.values) >= quantities.FEWEST_ORDERED
    ]


def find_quantities(
    suspects: Sequence[Column], columns: Sequence[Column], counts: np.ndarray
) -> None:
    """Make numbers, or ordered states, of the `suspects` that measure something."""
    if not suspects:
        return
    owners, probes = _probes(columns, counts)
    others = quantities.Probes(probes)
    for column in paced(suspects, 20):
        values = column.values.astype(float)
        if (column.notation and column.notation.unit) or quantities.measures(
            values, column.codes, counts, others, owners != id(column)
        ):
            column.is_ordered = len(values) <= quantities.MOST_ORDERED
            column.kind = Kind.DISCRETE if column.is_ordered else Kind.CONTINUOUS
            column.texts = {}


def _probes(columns: Sequence[Column], counts: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Numbers that stand for the columns, as (rows, probes), and the `id` of each one's column."""
    n_rows = len(columns[0].codes)

    def each() -> Iterator[tuple[int, np.ndarray]]:
        for column in sorted(columns, key=lambda column: name_order(column.name)):
            if column.varies:
                sizes = column.sizes(counts)
                for probe in quantities.probes(column.codes, sizes, column.holds_numbers):
                    yield id(column), probe

    found = list(islice(each(), min(_MOST_PROBES, max(FEW_VALUES, _PROBE_CELLS // n_rows))))
    probes = np.array([probe for _, probe in found]).reshape(len(found), n_rows).T
    return np.array([owner for owner, _ in found], np.int64), probes


def settle(column: Column) -> None:
    """Whole numbers in text that name states, and do not measure, stay as they were written."""
    if column.kind is not Kind.CONTINUOUS and column.texts:
        column.values = as_objects([column.texts[v] for v in column.values.tolist()])
        column.changes = [c for c in column.changes if not c.startswith("text is read")]
        column.texts = {}
        if are_ids(column.sizes()):
            column.kind = Kind.IDENTIFIER


def field_of(column: Column) -> Field:
    """All that a model needs to know about the column."""
    name, dtype = column.name, dtype_name(column.dtype)
    if column.kind is Kind.IDENTIFIER or not len(column.values):
        return Field(name, dtype, (ANY_STATE,))
    written: dict[str, Any] = {"notation": column.notation, "gap_codes": column.gap_codes}
    if column.kind is Kind.DISCRETE:
        is_quantity = column.is_ordered and not is_categorical(column.dtype)
        written["is_declared"] = column.is_declared
        return Field(name, dtype, as_states(column.values), is_quantity=is_quantity, **written)
    values = np.asarray(column.values, float)
    first = values[:FEW_VALUES].tolist()  # which mostly settle it, and far more quickly
    exact = (
        n
        for n in range(_MOST_DECIMALS + 1)
        if all(round(v * 10**n) / 10**n == v for v in first if abs(v) < 2**53)
        if (values.round(n) == values).all()
    )
    span = float(values[0]), float(values[-1])
    return Field(name, dtype, None, next(exact, None), span=span, clock=column.clock, **written)


def empty_rows(columns: Sequence[Column]) -> np.ndarray:
    """The rows that have a gap in every column that varies."""
    rows = np.arange(len(columns[0].codes))
    for column in columns:
        if len(rows) and column.varies:
            rows = rows[column.codes[rows] == MISSING]
    return rows if len(rows) < len(columns[0].codes) else rows[:0]
