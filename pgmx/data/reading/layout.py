"""Rows of a file that are no observations: repeated headers, blank rows, totals and notes."""

import math
import re
from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from itertools import chain, islice, tee
from typing import Any

import numpy as np
import pandas as pd

from pgmx.data.cells.columns import Column, is_categorical, raw_columns
from pgmx.data.cells.numbers import as_plain_numbers, is_number, rough_numbers, split_number
from pgmx.data.cells.text import may_be_numeric
from pgmx.data.cells.times import clocks_of
from pgmx.data.names import list_names

# The first rows and columns in which headers and totals are sought. More take longer.
N_INSPECTED = 30
# Rows of totals or notes below the data. More would take longer, and risk real rows.
_MOST_SUMMARIES = 4
# Among fewer rows, one is easily the sum of the others by chance.
_FEWEST_SUMMED = 6
# The relative error of a printed sum, and of a mean, which is rounded more. Wider tolerances would
# match ordinary rows by chance.
_SUM_TOLERANCE, _MEAN_TOLERANCE = 1e-4, 1e-2
_SUBTOTAL = re.compile(r"\b((sub)?totals?|sum|(zwischen)?summe|gesamt|all)\b", re.IGNORECASE)
_SUMMARY = re.compile(
    r"\W*((?P<total>(grand\s+)?totals?|sum|summe|gesamt)|mean|average|avg|all|overall|total .*)\W*",
    re.IGNORECASE,
)


def is_value(cell: Hashable) -> bool:
    """Whether a cell is a number or a time, however it is written."""
    return may_be_numeric(cell) and (is_number(cell) or bool(split_number(cell) or clocks_of(cell)))


def observations(
    *frames: pd.DataFrame, keep_blank: bool = False, raw: Iterable[Column] | None = None
) -> tuple[np.ndarray, list[str]]:
    """The positions of the rows to keep, and sentences on the others. The frames share rows.

    Rows are named by the index of the last table. `raw` are the columns of a single frame, if
    they have been factorized already. Otherwise columns are factorized only as they are needed.
    """
    index = frames[-1].index
    lazy = (tee(columns, 3) for columns in ([raw] if raw else map(raw_columns, frames)))
    tables, for_blanks, for_names = zip(*lazy, strict=True)
    rows = np.arange(len(index))
    blank = _matching_rows(chain(*for_blanks), rows, are_names=False)
    has_names = sum(frame.shape[1] for frame in frames) > 1
    repeated = _matching_rows(chain(*for_names), rows, are_names=True) if has_names else rows[:0]
    if not len(rest := np.delete(rows, np.concatenate([blank, repeated]))):
        return rows, []
    heads = [list(islice(columns, N_INSPECTED)) for columns in tables]
    summaries = sorted({row for head in heads for row in _summaries(head, rest)})
    subtotals = {row for head in heads for row in _subtotals(head, rest, summaries)}
    left_out = {
        "blank": [] if keep_blank else blank.tolist(),
        "a repeated header": repeated.tolist(),
        "totals or notes": summaries,
        "subtotals": sorted(subtotals.difference(summaries)),
    }
    sentences = [
        f"These rows are {what}, so they are left out: {list_names(index[own].tolist(), 5)}."
        for what, own in left_out.items()
        if own
    ]
    return np.delete(rows, [*chain(*left_out.values())]), sentences


def without_other_rows(cells: Any, rows: np.ndarray) -> Any:
    """These rows of a table or a matrix, as if its file had held no others.

    A word in one of those keeps `read_csv` from parsing its whole column.
    """
    if len(rows) == cells.shape[0]:
        return cells
    if not isinstance(cells, pd.DataFrame):
        return cells[rows]
    kept = cells.take(rows)
    for position, dtype in enumerate(cells.dtypes):
        if dtype.kind in "OU" and not is_categorical(dtype):
            texts = cells.iloc[:, position].to_numpy(object, na_value=None)
            numbers = as_plain_numbers(texts[rows])
            if numbers is not None and as_plain_numbers(texts) is None:
                kept.isetitem(position, numbers)
    return kept


def _matching_rows(columns: Iterable[Column], rows: np.ndarray, are_names: bool) -> np.ndarray:
    """Those of these rows whose cells are all blank, or all their columns' names."""
    for column in columns:
        wanted, holds = str(column.name).strip() * are_names, np.zeros(len(column.values), bool)
        if column.holds_text:
            holds[:] = [isinstance(v, str) and v.strip() == wanted for v in column.values]
        if not len(rows := rows[column.by_row(holds, not are_names)[rows]]):
            break
    return rows


def _summaries(columns: Sequence[Column], rows: np.ndarray) -> list[int]:
    """The last few of these rows, or the first, if they sum up the others."""
    if len(rows) < _FEWEST_SUMMED or not any(c.holds_numbers or c.holds_text for c in columns):
        return []
    ends = np.append(rows[-_MOST_SUMMARIES:], rows[0])
    cells = dict(zip(ends.tolist(), zip(*(c.at(ends) for c in columns), strict=True), strict=True))
    numbers_of = cache(_numbers)

    @cache
    def largest(column: Column) -> float:
        first = column.at(rows[1 : min(N_INSPECTED, len(rows) - _MOST_SUMMARIES)])
        return np.fmax.reduce(np.abs(rough_numbers(list(set(first)))), initial=0)

    def is_summary(row: int, body: np.ndarray) -> bool:
        is_note, pairs = _is_note(cells[row]), list(zip(columns, cells[row], strict=True))
        labels = [
            label
            for column, cell in pairs
            if isinstance(cell, str) and ((label := _SUMMARY.fullmatch(cell)) or is_note)
            if column.codes[row] not in column.codes[body]
        ]
        if any(is_note or (label and label["total"]) for label in labels):
            return True
        sizes = zip(columns, np.abs(rough_numbers(cells[row])).tolist(), strict=True)
        numbers = [(column, size) for column, size in sizes if size >= 0]

        def sums_up(chosen: Iterable[Column], is_labelled: bool) -> bool:
            return _is_sum_or_mean(
                [(own[row], own[body]) for own in map(numbers_of, chosen)], is_labelled
            )

        # A total is far above the first rows, which spares most tables all other work.
        large = (column for column, size in numbers if size and size > 2 * largest(column))
        if not labels and not any(sums_up([column], False) for column in large):
            return False
        return sums_up((column for column, _ in numbers), bool(labels))

    for n_summaries in range(min(_MOST_SUMMARIES, len(rows) - _FEWEST_SUMMED + 1), 0, -1):
        body, tail = rows[:-n_summaries], rows[-n_summaries:].tolist()
        if all(is_summary(row, body) for row in tail):
            return tail
    return rows[:1].tolist() if is_summary(rows[0], rows[1:]) else []


def _is_note(row: Sequence[Hashable]) -> bool:
    """Whether the first cell has several words, and all others are empty."""
    is_text = isinstance(row[0], str) and " " in row[0].strip() and not is_value(row[0])
    return is_text and len(row) > 2 and all(cell is None for cell in row[1:])


def _is_sum_or_mean(columns: Sequence[tuple[float, np.ndarray]], is_labelled: bool) -> bool:
    """Whether most cells are their column's sum or mean. Means alone need a label."""
    n_sums = n_right = n_compared = 0
    for cell, parts in columns:
        if (parts := parts[np.isfinite(parts)]).any():
            is_sum = math.isclose(parts.sum(), cell, rel_tol=_SUM_TOLERANCE, abs_tol=1e-8)
            n_sums += is_sum and bool(abs(cell) > 2 * np.abs(parts).max())
            n_right += is_sum or math.isclose(
                parts.mean(), cell, rel_tol=_MEAN_TOLERANCE, abs_tol=1e-8
            )
            n_compared += 1
    return (is_labelled or n_sums > 0) and 2 * n_right >= n_compared > 0


def _subtotals(columns: Sequence[Column], rows: np.ndarray, summaries: list[int]) -> list[int]:
    """Those of these rows that are labelled as totals, wherever they stand, if they add up.

    The label alone is not enough: an operation may be "total" or "subtotal".
    """
    masks = []
    for column in (column for column in columns if column.holds_text):
        is_label = [isinstance(v, str) and bool(_SUBTOTAL.search(v)) for v in column.values]
        if any(is_label):
            masks.append(column.by_row(np.array(is_label), False)[rows])
    if not masks:
        return []
    numbers, is_data = list(map(_numbers, columns)), ~np.isin(rows, summaries)
    for is_labelled in [np.any(masks, axis=0), *masks]:
        if not (is_labelled & is_data).any():
            continue
        totals, parts = rows[is_labelled], rows[is_data & ~is_labelled]
        # The last group may have no subtotal.
        for own in parts, parts[parts < totals[-1]]:
            if any(_add_up(column[totals], column[own]) for column in numbers):
                return totals.tolist()
    return []


def _add_up(totals: np.ndarray, parts: np.ndarray) -> bool:
    """Whether the totals count each part once; or a few times, as totals of totals do."""
    totals, parts = totals[np.isfinite(totals)], parts[np.isfinite(parts)]
    if not len(totals) or not parts.sum() or np.abs(totals).max() <= np.abs(parts).max():
        return False
    if len(totals) > 1 and not np.ptp(totals):  # the doses of a balanced design may add up
        return False
    times = totals.sum() / parts.sum()
    is_whole = np.isclose(times, np.arange(1, _MOST_SUMMARIES), rtol=_SUM_TOLERANCE).any()
    # Most totals have two parts or more. Rows of ordinary size have one.
    return bool(is_whole and times * len(parts) > 1.5 * len(totals))


def _numbers(column: Column) -> np.ndarray:
    """Each row's number, or NaN."""
    if column.holds_text:
        return column.by_row(rough_numbers(column.values.tolist()), np.nan)
    is_plain = column.holds_numbers and not column.clock
    return column.floats() if is_plain else np.full(len(column.codes), np.nan)
