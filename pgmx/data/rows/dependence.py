"""Whether a table shows that its rows depend on each other: by an id, by dates, or in their order.

Each sign must show in two columns, since it takes two slow columns to agree by chance.
"""

from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from pgmx.data.cells.columns import FEW_VALUES, Column, Kind, are_ids, are_whole
from pgmx.data.cells.times import DATE, are_serial_dates
from pgmx.data.dataset import Integers
from pgmx.data.names import name_order
from pgmx.data.rows import persistence
from pgmx.data.rows.sampling_design import Design

# So many columns are asked for signs, and so many are tried as an id or a time. More take longer.
MOST_WITNESSES, _MOST_CANDIDATES = 32, 8
# Of the rows that are looked at. Dependence that they do not show is too weak to matter.
_MOST_CELLS = 30_000
# An id has many values for its rows. A column with few is a cause like any other.
_MOST_ROWS_A_VALUE, _MANY_IDS = 4, 100


class Found(NamedTuple):
    groups: Column | None = None
    times: Integers | None = None
    by: Hashable = None
    """What gave the times, or None for the order of the rows."""


def with_dependence(
    columns: Sequence[Column], index: pd.Index, design: Design
) -> tuple[Design, list[str]]:
    """The design with the groups and times that the table shows, and a sentence on them.

    A column of codes that turns out to name small groups becomes an identifier.
    """
    is_declared = design.is_independent or design.times is not None
    if is_declared or len(index) < 2 * FEW_VALUES:
        return design, []
    columns = sorted(columns, key=lambda column: name_order(column.name))
    numbers_first = sorted(columns, key=lambda column: not column.holds_numbers)
    witnesses = list(islice((c for c in numbers_first if c.varies), MOST_WITNESSES))
    if len(witnesses) < 2:
        return design, []
    labels = [c for c in (*_index_columns(index), *columns) if len(c.values) > 1]
    declared = design.groups
    given = None if declared is None else Column(None, None, declared, np.unique(declared))
    found = _find(labels, witnesses, given, in_order=design.counts is None)
    signs = []
    if found.groups is not None and found.groups is not given:
        design = design._replace(groups=_numbers(found.groups))
        signs.append(f"those with the same {found.groups.name!r} are alike")
        if _numbers_people(found.groups):
            found.groups.kind = Kind.IDENTIFIER
    if found.times is not None:
        design = design._replace(times=found.times)
        order = "the order given" if found.by is None else f"the order of {found.by!r}"
        signs.append(f"each follows on from the last in {order}")
    sentence = (
        f"The rows depend on each other: {', and '.join(signs)}. So they count as less evidence. "
        "To overrule this, pass groups=, time= or independent=True."
    )
    return design, [sentence] if signs else []


def _numbers_people(groups: Column) -> bool:
    """Codes that name groups of a few rows identify them, as text on so few rows does."""
    is_code = groups.kind is Kind.DISCRETE and not groups.is_declared and are_whole(groups.values)
    return is_code and are_ids(groups.sizes())


def _find(
    labels: Sequence[Column], witnesses: Sequence[Column], groups: Column | None, in_order: bool
) -> Found:
    """Dates come first. A count may be one hand of a calendar, so the rows' order comes next."""
    groups = groups or _find_id(labels, witnesses)
    times = [column for column in labels if _may_be_time(column)][:_MOST_CANDIDATES]
    tried = [*(c for c in times if c.clock), *[None] * in_order, *(c for c in times if not c.clock)]
    for time in tried:
        if time is None:
            found = _in_given_order(labels, witnesses, groups)
        else:
            found = _in_order_of(time, labels, witnesses, groups)
        if found is not None:
            return found
    return Found(groups)


def _in_order_of(
    time: Column, labels: Sequence[Column], witnesses: Sequence[Column], groups: Column | None
) -> Found | None:
    series = groups if groups and groups is not time else _crossed_with(time, labels)
    if groups is time and series is None and not time.clock:
        return None
    times = _numbers(time)
    numbers = np.zeros_like(times) if series is None else _numbers(series)
    # Rows with one time stand in an order that means nothing, and may be sorted.
    ties = np.random.default_rng(0).permutation(len(times))
    rows = _first(np.lexsort((ties, times, numbers)), witnesses)
    codes = _codes(witnesses, rows, time)
    # A trend is explained by a date that is a variable, but an index explains nothing.
    is_index = time.clock and all(time is not column for column in witnesses)
    has_trends = is_index and persistence.is_autocorrelated(codes)
    is_found = has_trends or persistence.is_serial(codes, numbers[rows])
    return Found(series, times, time.name) if is_found else None


def _in_given_order(
    labels: Sequence[Column], witnesses: Sequence[Column], groups: Column | None
) -> Found | None:
    numbers = np.zeros(len(witnesses[0].codes), np.int64) if groups is None else _numbers(groups)
    rows = _first(order := numbers.argsort(kind="stable"), witnesses)
    codes = _codes(witnesses, rows)
    # The first test is the quick one, which ordinary tables fail.
    if not (persistence.is_autocorrelated(codes) and persistence.is_serial(codes, numbers[rows])):
        return None
    # Equal rows side by side may be counts that were written out, and then stand for one.
    is_new = persistence.starts_run(_codes(witnesses, order))
    new = _codes(witnesses, new_rows := _first(order[is_new], witnesses))
    if is_new.mean() < 0.5 and new.max() < FEW_VALUES and persistence.is_counter(new):
        return None
    if not persistence.flickers(codes):
        codes, rows = new, new_rows
    keys = [column for column in labels if column.varies]
    are_numbers = [column.holds_numbers for column in keys]
    runs, used = persistence.sorting(_codes(keys, rows), are_numbers, numbers[rows])
    others = [all(column is not keys[key] for key in used) for column in witnesses]
    if not persistence.is_serial(codes[others], runs):
        return None
    if groups is None and not persistence.misleads(codes, others):
        return None
    return Found(groups, order.argsort() - numbers[order].searchsorted(numbers))


def _first(rows: Integers, witnesses: Sequence[Column]) -> Integers:
    return rows[: _MOST_CELLS // len(witnesses)]


def _index_columns(index: pd.Index) -> Iterator[Column]:
    """Of its levels, but for row numbers that pandas gave."""
    for level, name in enumerate(index.names):
        cells = index.get_level_values(level)
        if name is not None or index.nlevels > 1 or cells.dtype.kind not in "iu":
            yield Column.of("index" if name is None else name, pd.Series(cells.to_flat_index()))


def _codes(columns: Sequence[Column], rows: Integers, but: Column | None = None) -> Integers:
    return np.array([column.codes.take(rows) for column in columns if column is not but], np.int64)


def _numbers(column: Column) -> Integers:
    """Each row's value as a number from 0. Each gap is a value of its own."""
    numbers, gaps = column.codes.astype(np.int64), np.flatnonzero(column.codes < 0)
    numbers[gaps] = len(column.values) + np.arange(len(gaps))
    return numbers


def _may_be_time(column: Column) -> bool:
    """Dates; or whole numbers that count up, each about as often as the next."""
    if column.clock:
        return column.clock.kind == DATE
    if are_serial_dates(column.name, column.values):
        return True
    if len(column.values) < FEW_VALUES or not _counts_up(column):
        return False
    sizes = column.sizes()
    return bool(4 * sizes.var() < sizes.mean() - (sizes.max() > 1))


def _crossed_with(time: Column, labels: Sequence[Column]) -> Column | None:
    """The column that tells apart the rows of each time, as the shop does in a table of sales."""
    n_rows, n_times = len(time.codes), len(time.values)
    for column in labels:
        is_dense = 1.5 * n_times <= n_rows <= len(column.values) * n_times <= 2 * n_rows
        if is_dense and pd.Index(_numbers(column) * n_rows + _numbers(time)).is_unique:
            return column
    return None


def _find_id(labels: Sequence[Column], witnesses: Sequence[Column]) -> Column | None:
    """The column within whose values the others are most alike. A tie goes to a name."""
    n_rows, best, most = len(witnesses[0].codes), None, 0.0
    fewest = max(FEW_VALUES, (n_rows / _MOST_ROWS_A_VALUE) ** 0.5)
    candidates = [column for column in labels if fewest <= len(column.values) <= 0.6 * n_rows]
    candidates = [column for column in candidates if _is_spread(column, fewest)]
    candidates.sort(key=lambda c: (c.kind is Kind.CONTINUOUS, c.holds_numbers, -len(c.values)))
    for column in candidates[:_MOST_CANDIDATES]:
        n_values = len(column.values) * _MOST_CELLS / len(witnesses) / n_rows
        rows = np.flatnonzero((column.codes >= 0) & (column.codes < max(n_values, FEW_VALUES)))
        rows = rows[column.codes[rows].argsort(kind="stable")]
        shares = persistence.shares_between(_codes(witnesses, rows, column), column.codes[rows])
        is_even = 2 * (sizes := column.sizes()).var() < sizes.mean() - 1
        if column.holds_numbers and not (column.clock or is_even or _counts_up(column)):
            shares[shares < persistence.NEARLY_ALL] = 0
        # A cause with dozens of states moves a few columns. An id moves most, or looks like one.
        is_evident = is_even or column.kind is Kind.IDENTIFIER or len(column.values) >= _MANY_IDS
        n_needed = 2 if is_evident else max(2, len(shares) // 2)
        if np.count_nonzero(shares) >= n_needed and shares.sum() > 1.1 * most:
            best, most = column, shares.sum()
    return best


def _is_spread(column: Column, fewest: float) -> bool:
    """Whether it has that many values by Kish's formula. A few large ones are classes."""
    sizes = column.sizes().astype(float)
    n_values = sizes.sum() ** 2 / max(sizes @ sizes, 1)
    return bool(n_values >= max(0.9 * fewest, min(np.count_nonzero(sizes) / 2, _MANY_IDS)))


def _counts_up(column: Column) -> bool:
    """Whole numbers, with few left out between them."""
    values = column.values
    return are_whole(values) and bool(np.ptp(values.astype(float)) < 1.25 * len(values))
