"""Rows of a file that are no observations: titles, repeated headers, blank rows and totals."""

import re
from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable, is_string_dtype

from pgmx.data.cells.marks import is_gap_mark
from pgmx.data.cells.numbers import is_number, take_apart
from pgmx.data.cells.spellings import folded
from pgmx.data.cells.times import clocks_of
from pgmx.data.frames import SEPARATORS
from pgmx.data.names import list_names

# How far a header is looked for, how many columns are asked, and the rows that are compared.
_LOOKED_AT = 30
_MOST_SUMMARIES = 4
# Among fewer rows, one is easily the sum of the others by chance.
_FEWEST_SUMMED = 6
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|summe|gesamt")
_OTHER_SUMMARY = re.compile(r"(mean|average|avg|all|overall|total .*):?")


def check_header(frame: pd.DataFrame) -> None:
    """Refuse a table whose column names were taken from a line above its header."""
    dtypes, names = frame.dtypes.tolist()[:_LOOKED_AT], frame.columns[:_LOOKED_AT]
    if not (any(map(is_string_dtype, dtypes)) or _lacks_names(names)):
        return
    head = frame.iloc[:_LOOKED_AT, :_LOOKED_AT]
    is_cut = head.shape[1] == 1 or head.index.nlevels > 1
    if is_cut and head.index.dtype.kind == "O" and None in head.index.names:
        # Under a title with too few separators, read_csv makes an index of the first fields.
        levels = head.index.to_frame(index=False)
        head = pd.concat([levels, head.reset_index(drop=True)], axis=1, ignore_index=True)
    cells = head.to_numpy(object)
    is_known = pd.notna(cells)
    is_used = is_known.any(axis=0)
    names, rows = head.columns[is_used], np.where(is_known, cells, None)[:, is_used].tolist()  # type: ignore[call-overload]
    if len(names) == 1:
        rows = _split([row[0] for row in rows]) or []
    lacks_names = _lacks_names(names)
    for position, row in enumerate(rows):
        if _is_header(row, rows[position + 1 :], lacks_names or len(names) == 1):
            was_headless = frame.columns.equals(pd.RangeIndex(frame.shape[1]))
            line = position + (not was_headless)
            raise ValueError(
                f"The table's header seems to be the row {list_names(filter(None, row), 4)}. "
                f"Read the file with header={line}, or leave out the lines that hold neither "
                "names nor data with skiprows=."
            )
    if lacks_names and len(names) > 2:
        raise ValueError(
            f"Most columns have no name: {list_names(names, 4)}. Read the file with header= "
            "or skiprows= if its first line is not its header, or else name them."
        )


def _lacks_names(names: pd.Index) -> bool:
    unnamed = [str(name).startswith("Unnamed: ") for name in names.tolist()[1:]]
    return 2 * sum(unnamed) > len(unnamed)


def _split(lines: Sequence[Hashable]) -> list[list[str]] | None:
    """The fields of lines that were never split, because a title misled the reader."""
    for separator in SEPARATORS:
        rows = [str(line).split(separator) for line in lines]
        if len({len(row) for row in rows[len(rows) // 2 :]}) == 1 and len(rows[-1]) > 2:
            return [row if len(row) == len(rows[-1]) else [""] * len(rows[-1]) for row in rows]
    return None


def _is_header(row: list[Hashable], below: list[list[Hashable]], is_missed: bool) -> bool:
    """Words that stand above numbers; or, where a header `is_missed`, words that seldom recur."""
    names = {cell for cell in row if isinstance(cell, str) and not is_gap_mark(cell)}
    if len(below) < 3 or len(names) < max(2, len(row) - 2) or any(map(_is_value, names)):
        return False
    pairs = [
        (name, [cell for cell in column if cell is not None])
        for name, column in zip(row, zip(*below, strict=True), strict=True)
        if isinstance(name, str) and name in names
    ]
    if 2 * sum(name in map(str, own) for name, own in pairs) >= len(pairs):
        return False
    numeric = [name for name, own in pairs if 2 * sum(map(_is_value, own)) > len(own)]
    repeating = [own for _, own in pairs if 2 * len(set(map(str, own))) <= len(own)]
    return len(set(numeric)) >= 2 or (is_missed and bool(numeric or repeating))


def _is_value(cell: Hashable) -> bool:
    return is_number(cell) or bool(take_apart(cell) or clocks_of(cell))


def other_rows(*frames: pd.DataFrame) -> dict[str, np.ndarray]:
    """The positions of the rows to leave out, by what they are, for tables side by side."""
    blank = repeated = np.arange(len(frames[0]))
    for frame in frames:
        blank, repeated = _all_cells(frame, blank, False), _all_cells(frame, repeated, True)
    rest = np.setdiff1d(np.arange(len(frames[0])), [*blank, *repeated], assume_unique=True)
    if not len(rest):
        return {}
    summaries = np.unique([row for frame in frames for row in _summaries(frame, rest)])
    found = {"blank": blank, "a repeated header": repeated, "totals or notes": summaries}
    return {what: rows for what, rows in found.items() if len(rows)}


def _all_cells(frame: pd.DataFrame, rows: np.ndarray, are_names: bool) -> np.ndarray:
    """Those of these rows whose cells are all blank, or all their columns' names."""
    if are_names and frame.shape[1] == 1:
        return rows[:0]
    for name, column in frame.items():
        if not len(rows):
            break
        cells = column.iloc[rows]
        holds = np.zeros(len(rows), bool) if are_names else cells.isna().to_numpy()
        if is_string_dtype(cells.dtype) and isinstance(name, str):
            texts = {cell for cell in _distinct(cells) if isinstance(cell, str)}
            wanted = [text for text in texts if text.strip() == (name.strip() * are_names)]
            holds = holds | cells.isin(wanted).to_numpy(bool) if wanted else holds
        rows = rows[holds]
    return rows


def _distinct(cells: pd.Series) -> Sequence[Hashable]:
    try:
        return cells.unique().tolist()
    except TypeError:  # lists in cells, which are refused later
        return []


def _summaries(frame: pd.DataFrame, rows: np.ndarray) -> list[int]:
    """The last few of these rows, or the first, if they sum up the others."""
    dtypes = frame.dtypes.tolist()[:_LOOKED_AT]
    if len(rows) < _FEWEST_SUMMED or not any(d.kind in "iuf" or is_string_dtype(d) for d in dtypes):
        return []
    ends = [*rows[-_MOST_SUMMARIES:].tolist(), int(rows[0])]
    first = rows[1 : min(_LOOKED_AT, len(rows) - _MOST_SUMMARIES)]
    seen = _as_cells(frame.iloc[:, :_LOOKED_AT], np.array([*ends, *first]))
    cells = dict(zip(ends, seen, strict=False))

    @cache
    def largest(place: int) -> float:
        return np.fmax.reduce(np.abs(_numbers(seen[len(ends) :, place])), initial=0)

    @cache
    def numbers_of(place: int) -> np.ndarray:
        column = frame.iloc[:, place]
        return _numbers(
            column.to_numpy(float, na_value=np.nan)
            if column.dtype.kind in "iuf"
            else column.to_numpy(object)
        )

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
        numbers = _numbers(cells[row])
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
    is_text = isinstance(row[0], str) and " " in row[0].strip() and not _is_value(row[0])
    return is_text and len(row) > 2 and all(is_hashable(c) and pd.isna(c) for c in row[1:])


def _sums_up(columns: Sequence[tuple[float, np.ndarray]], is_labelled: bool) -> bool:
    """Whether most of these cells are their column's sum, or beside sums or a label its mean."""
    n_sums = n_right = n_telling = 0
    for cell, parts in columns:
        parts = parts[np.isfinite(parts)]
        if not parts.any():
            continue
        is_sum = bool(np.isclose(parts.sum(), cell, rtol=1e-4))
        n_sums += is_sum and bool(abs(cell) > 2 * np.abs(parts).max())
        n_right += is_sum or bool(np.isclose(parts.mean(), cell, rtol=1e-2))
        n_telling += 1
    return (is_labelled or n_sums > 0) and 2 * n_right >= n_telling > 0


def _numbers(cells: np.ndarray) -> np.ndarray:
    """NaN for each cell that is not a number."""
    if cells.dtype != object:
        return cells
    return np.array([_number(cell) for cell in cells.flat], float).reshape(cells.shape)


def _number(cell: Any) -> float:
    """Good enough to find a sum: where a mark is in doubt, the dot is decimal."""
    if isinstance(cell, int | float):
        return float(cell)
    if isinstance(cell, str):
        written = take_apart(cell)
        return float(written.plain(written.marks[0])) if written else np.nan
    return float(cell) if is_number(cell) else np.nan
