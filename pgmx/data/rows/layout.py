"""Rows of a file that are no observations: repeated headers, blank rows, totals and notes."""

import re
from collections.abc import Hashable, Sequence
from functools import cache

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable

from pgmx.data.cells.numbers import is_number, rough_numbers, take_apart
from pgmx.data.cells.spellings import folded
from pgmx.data.cells.times import clocks_of
from pgmx.data.columns import may_hold_text
from pgmx.data.names import list_names

# How far a header is looked for, how many columns are asked, and the rows that are compared.
LOOKED_AT = 30
_MOST_SUMMARIES = 4
# Subtotals are labelled at the left, and each column that is asked costs a pass over the rows.
_LABELLING_COLUMNS = 5
# Among fewer rows, one is easily the sum of the others by chance.
_FEWEST_SUMMED = 6
# How far a printed total may be from the sum of its printed parts.
_ROUNDING = 1e-4
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|summe|gesamt")
_SUBTOTAL = re.compile(r"\b((sub)?totals?|sum|(zwischen)?summe|gesamt|all)\b", re.IGNORECASE)
_OTHER_SUMMARY = re.compile(r"(mean|average|avg|all|overall|total .*):?")


def is_value(cell: Hashable) -> bool:
    return is_number(cell) or bool(take_apart(cell) or clocks_of(cell))


def observations(*frames: pd.DataFrame, keep_blank: bool = False) -> tuple[np.ndarray, list[str]]:
    """The positions of the rows to keep of tables side by side, and sentences on the others.

    Rows are named by the index of the last table.
    """
    left_out, index = _other_rows(*frames), frames[-1].index
    if keep_blank:
        left_out.pop("blank", None)
    sentences = [
        f"These rows are {what}, so they are left out: {list_names(index[rows].tolist(), 5)}."
        for what, rows in left_out.items()
    ]
    is_kept = np.ones(len(index), bool)
    for rows in left_out.values():
        is_kept[rows] = False
    return np.flatnonzero(is_kept), sentences


def _other_rows(*frames: pd.DataFrame) -> dict[str, np.ndarray]:
    """The positions of the rows to leave out, by what they are, for tables side by side."""
    blank = repeated = np.arange(len(frames[0]))
    for frame in frames:
        blank, repeated = _all_cells(frame, blank, False), _all_cells(frame, repeated, True)
    rest = np.delete(np.arange(len(frames[0])), np.concatenate([blank, repeated]))
    if not len(rest):
        return {}
    summaries = np.unique([row for frame in frames for row in _summaries(frame, rest)]).astype(int)
    subtotals = [row for frame in frames for row in _subtotals(frame, rest, summaries)]
    found = {
        "blank": blank,
        "a repeated header": repeated,
        "totals or notes": summaries,
        "subtotals": np.setdiff1d(subtotals, summaries),
    }
    return {what: rows for what, rows in found.items() if len(rows)}


def _all_cells(frame: pd.DataFrame, rows: np.ndarray, are_names: bool) -> np.ndarray:
    """Those of these rows whose cells are all blank, or all their columns' names."""
    if not len(rows) or (are_names and frame.shape[1] == 1):
        return rows[:0]
    for name, column in frame.items():
        if are_names and not may_hold_text(column.dtype):
            return rows[:0]
        cells = column if len(rows) == len(column) else column.iloc[rows]
        holds = np.zeros(len(rows), bool) if are_names else cells.isna().to_numpy()
        if may_hold_text(cells.dtype) and isinstance(name, str):
            texts = {cell for cell in _distinct(cells) if isinstance(cell, str)}
            wanted = [text for text in texts if text.strip() == (name.strip() * are_names)]
            holds = holds | cells.isin(wanted).to_numpy(bool) if wanted else holds
        if not len(rows := rows[holds]):
            break
    return rows


def _distinct(cells: pd.Series) -> Sequence[Hashable]:
    try:
        return cells.unique().tolist()
    except TypeError:  # lists in cells, which are refused later
        return []


def _summaries(frame: pd.DataFrame, rows: np.ndarray) -> list[int]:
    """The last few of these rows, or the first, if they sum up the others."""
    dtypes = frame.dtypes.tolist()[:LOOKED_AT]
    if len(rows) < _FEWEST_SUMMED or not any(d.kind in "iuf" or may_hold_text(d) for d in dtypes):
        return []
    ends = [*rows[-_MOST_SUMMARIES:].tolist(), int(rows[0])]
    first = rows[1 : min(LOOKED_AT, len(rows) - _MOST_SUMMARIES)]
    seen = _as_cells(frame.iloc[:, :LOOKED_AT], np.array([*ends, *first]))
    cells = dict(zip(ends, seen, strict=False))

    @cache
    def largest(place: int) -> float:
        return np.fmax.reduce(np.abs(rough_numbers(seen[len(ends) :, place])), initial=0)

    @cache
    def numbers_of(place: int) -> np.ndarray:
        return _column_numbers(frame.iloc[:, place])

    def is_summary(row: int, body: np.ndarray) -> bool:
        own = cells[row].tolist()
        labels = [
            folded(cell)
            for place, cell in enumerate(own)
            if isinstance(cell, str) and _is_label(cell, own)
            if cell not in _distinct(frame.iloc[body, place])
        ]
        if any(_TOTAL.fullmatch(label) for label in labels):
            return True
        if labels and _is_note(own):
            return True
        numbers = rough_numbers(cells[row])
        places = np.flatnonzero(~np.isnan(numbers)).tolist()

        def with_parts(places: list[int]) -> list[tuple[float, np.ndarray]]:
            return [(numbers_of(place)[row], numbers_of(place)[body]) for place in places]

        # A total is far above the first rows, which spares most tables all other work.
        large = [j for j in places if numbers[j] and abs(numbers[j]) > 2 * largest(j)]
        if not labels and not any(_sums_up([pair], False) for pair in with_parts(large)):
            return False
        return _sums_up(with_parts(places), is_labelled=bool(labels))

    for n_summaries in range(min(_MOST_SUMMARIES, len(rows) - _FEWEST_SUMMED + 1), 0, -1):
        body, tail = rows[:-n_summaries], rows[-n_summaries:].tolist()
        if all(is_summary(row, body) for row in tail):
            return tail
    return ends[-1:] if is_summary(ends[-1], rows[1:]) else []


def _subtotals(frame: pd.DataFrame, rows: np.ndarray, summaries: np.ndarray) -> list[int]:
    """Those of these rows that are labelled as totals, wherever they stand, if they add up.

    The label alone is not enough: an operation may be "total" or "subtotal".
    """
    dtypes = frame.dtypes.tolist()[:LOOKED_AT]
    texts = [place for place, dtype in enumerate(dtypes) if may_hold_text(dtype)]
    masks = []
    for place in texts[:_LABELLING_COLUMNS]:
        cells = frame.iloc[:, place]
        if labels := [c for c in _distinct(cells) if isinstance(c, str) and _SUBTOTAL.search(c)]:
            masks.append(cells.isin(labels).to_numpy(bool)[rows])
    if not masks:
        return []
    columns = [_column_numbers(frame.iloc[:, place]) for place in range(len(dtypes))]
    is_data = ~np.isin(rows, summaries)
    for is_labelled in [np.any(masks, axis=0), *masks]:
        if not (is_labelled & is_data).any():
            continue
        totals, parts = rows[is_labelled], rows[is_data & ~is_labelled]
        # The last group may have no subtotal.
        for own in parts, parts[parts < totals[-1]]:
            if any(_add_up(column[totals], column[own]) for column in columns):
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
    is_whole = np.isclose(times, np.arange(1, _MOST_SUMMARIES), rtol=_ROUNDING).any()
    # Most totals have two parts or more. Rows of ordinary size have one.
    return bool(is_whole and times * len(parts) > 1.5 * len(totals))


def _column_numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    if not may_hold_text(column.dtype) or not len(_distinct(column)):
        return np.full(len(column), np.nan)
    codes, values = column.factorize()
    return np.append(rough_numbers(values.to_numpy(object)), np.nan)[codes]


def _as_cells(frame: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
    """These rows as objects. pandas is slow to take rows of sparse columns."""
    if not any(isinstance(dtype, pd.SparseDtype) for dtype in frame.dtypes):
        return frame.iloc[rows].to_numpy(object)
    return np.array([np.asarray(cells.array)[rows] for _, cells in frame.items()], object).T


def _is_label(cell: str, row: Sequence[Hashable]) -> bool:
    text = folded(cell)
    return bool(_TOTAL.fullmatch(text) or _OTHER_SUMMARY.fullmatch(text)) or _is_note(row)


def _is_note(row: Sequence[Hashable]) -> bool:
    """Words in the first cell, and nothing in several others."""
    is_text = isinstance(row[0], str) and " " in row[0].strip() and not is_value(row[0])
    return is_text and len(row) > 2 and all(is_hashable(c) and pd.isna(c) for c in row[1:])


def _sums_up(columns: Sequence[tuple[float, np.ndarray]], is_labelled: bool) -> bool:
    """Whether most of these cells are their column's sum, or beside sums or a label its mean."""
    n_sums = n_right = n_telling = 0
    for cell, parts in columns:
        parts = parts[np.isfinite(parts)]
        if not parts.any():
            continue
        is_sum = bool(np.isclose(parts.sum(), cell, rtol=_ROUNDING))
        n_sums += is_sum and bool(abs(cell) > 2 * np.abs(parts).max())
        n_right += is_sum or bool(np.isclose(parts.mean(), cell, rtol=1e-2))
        n_telling += 1
    return (is_labelled or n_sums > 0) and 2 * n_right >= n_telling > 0
