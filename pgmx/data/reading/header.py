"""Whether a table's column names are its file's header, and not a title or a row of data."""

import re
from collections.abc import Hashable, Iterable, Sequence
from itertools import islice

import numpy as np
import pandas as pd

from pgmx.data.cells.columns import N_SAMPLED, Column, raw_columns
from pgmx.data.cells.numbers import rough_numbers
from pgmx.data.cells.text import is_gap_mark, normalized
from pgmx.data.cells.times import clocks_of
from pgmx.data.frames import SEPARATORS
from pgmx.data.names import list_names
from pgmx.data.reading.layout import N_INSPECTED, is_value
from pgmx.data.reading.report import is_read_again


def check_header(frame: pd.DataFrame, raw: Iterable[Column] | None = None) -> None:
    """Refuse a table whose column names were taken from another line than its header.

    `raw` are the frame's columns, if they have been factorized already.
    """
    if is_read_again.get():  # what was stored must open
        return
    columns = list(islice(raw or raw_columns(frame.iloc[:N_SAMPLED, :N_INSPECTED]), N_INSPECTED))
    names, has_text = [c.name for c in columns], any(c.holds_text for c in columns)
    if has_text or _lacks_names(names):
        _check_lines_below(columns, frame.index[:N_INSPECTED])
    if frame.shape[1] <= 2 and len(frame) <= N_INSPECTED and _are_notes(columns):
        raise ValueError(
            f"The table holds only a few notes, under {list_names(names)}. If they are the cover "
            "of a workbook, read its data with sheet_name=."
        )
    # Without text, a row of data is numbers from its start, but for a few gaps.
    may_be_cells = has_text or any(map(is_value, names[:5]))
    if may_be_cells and frame.columns.dtype.kind not in "iu" and _names_are_cells(columns):
        raise ValueError(
            f"The column names {list_names(names, 4)} seem to be a row of data. Read the file "
            "with header=None and names=, or else rename the columns."
        )


def _are_notes(columns: Sequence[Column]) -> bool:
    """Whether all cells are text that never repeats, with a sentence among them."""
    cells = [cell for column in columns for cell in (column.name, *column.values)]
    is_text = all(column.holds_text and column.sizes().max(initial=0) < 2 for column in columns)
    return is_text and any(len(str(cell).split()) > 2 for cell in cells)


def _check_lines_below(columns: Sequence[Column], index: pd.Index) -> None:
    """Refuse a table whose real header is one of its first rows, or that has few names."""
    names = [column.name for column in columns]
    was_headless = names == list(range(len(names)))
    if (len(names) == 1 or index.nlevels > 1) and index.dtype.kind == "O" and None in index.names:
        # Under a title with too few separators, read_csv makes an index of the first fields.
        columns = [*raw_columns(index.to_frame(False, range(index.nlevels))), *columns]
        names = list(range(len(columns)))
    cells = [column.at(slice(N_INSPECTED)) for column in columns]
    used = [(name, own) for name, own in zip(names, cells, strict=True) if set(own) != {None}]
    names, cells = [name for name, _ in used], [own for _, own in used]
    lacks_names = _lacks_names(names)
    lacks_header = lacks_names or len(names) == 1
    if not lacks_header and sum(any(map(is_value, set(own))) for own in cells) < 2:
        return  # no words stand above numbers
    rows = _split_lines(cells[0]) if len(cells) == 1 else list(zip(*cells, strict=True))
    for position, row in enumerate(rows):
        if _is_header(row, rows[position + 1 :], lacks_header):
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


def _lacks_names(names: Sequence[Hashable]) -> bool:
    unnamed = [str(name).startswith("Unnamed: ") for name in names[1:]]
    return 2 * sum(unnamed) > len(unnamed)


def _split_lines(lines: Sequence[Hashable]) -> list[Sequence[Hashable]]:
    """The fields of lines that were never split, because a title misled the reader."""
    for separator in SEPARATORS:
        rows = [str(line).split(separator) for line in lines]
        if len({len(row) for row in rows[len(rows) // 2 :]}) == 1 and len(rows[-1]) > 2:
            return [row if len(row) == len(rows[-1]) else [""] * len(rows[-1]) for row in rows]
    return []


def _is_header(
    row: Sequence[Hashable], below: Sequence[Sequence[Hashable]], lacks_header: bool
) -> bool:
    """Whether the row is words above numbers or, if the table `lacks_header`, above states."""
    names = {cell for cell in row if isinstance(cell, str)}
    if len(below) < 3 or any(map(is_value, names)):
        return False
    if len(names := names - set(filter(is_gap_mark, names))) < max(2, len(row) - 2):
        return False
    pairs = [
        (name, [cell for cell in column if cell is not None])
        for name, column in zip(row, zip(*below, strict=True), strict=True)
        if isinstance(name, str) and name in names
    ]
    if 2 * sum(name in map(str, own) for name, own in pairs) >= len(pairs):
        return False
    numeric = [name for name, own in pairs if 2 * sum(map(is_value, own)) > len(own)]
    repeating = [own for _, own in pairs if 2 * len(set(map(str, own))) <= len(own)]
    return len(set(numeric)) >= 2 or (lacks_header and bool(numeric or repeating))


def _names_are_cells(columns: Sequence[Column]) -> bool:
    """Whether the names are what their columns hold, as after reading a file with no header."""
    given = [column.name for column in columns]
    names = [_before_renaming(name, given[:place]) for place, name in enumerate(given)]
    if all(isinstance(name, str) and len(name) == 1 and name.isalpha() for name in given):
        return False  # distinct letters, which may stand above grades
    numbers = rough_numbers(names)
    n_alike = n_unlike = n_states = 0
    for name, number, column in zip(names, numbers, columns, strict=True):
        if is_gap_mark(name) or str(name).startswith("Unnamed: "):
            continue
        if column.dtype.kind in "iuf" and np.isnan(number):
            return False
        is_alike = _could_be_cell(name, number, column)
        n_alike, n_unlike = n_alike + (is_alike is True), n_unlike + (is_alike is False)
        n_states += bool(is_alike and np.isnan(number))
        if 5 * n_unlike > len(names):  # a few cells of a row may be rare ones
            return False
    if n_alike < max(2, 4 * n_unlike) or (n_states and _is_repeated(names, columns)):
        return False
    return bool(n_states) or not _are_numeric_names(given, numbers)


def _before_renaming(name: Hashable, earlier: Sequence[Hashable]) -> Hashable:
    """`read_csv` tells equal names apart as "0", "0.1" and "0.2"."""
    found = re.fullmatch(r"(.+)\.\d+", name) if isinstance(name, str) else None
    return found[1] if found and found[1] in map(str, earlier) else name


def _could_be_cell(name: Hashable, number: float, column: Column) -> bool | None:
    """Whether the name could be one of the column's first cells. None where they cannot tell."""
    codes = column.codes[:N_SAMPLED]
    sizes = np.bincount(codes[codes >= 0])
    cells, sizes = column.values[np.flatnonzero(sizes)].tolist(), sizes[sizes > 0]
    if not cells or column.is_declared:
        return None
    if column.clock or clocks_of(cells[0]):
        return bool(clocks_of(name))
    values = np.zeros(0) if np.isnan(number) else rough_numbers(cells).repeat(sizes)
    if 2 * len(values := values[np.isfinite(values)]) > sizes.sum():
        is_whole = (values == values.round()).all()
        is_near = values.min() - np.ptp(values) <= number <= values.max() + np.ptp(values)
        return bool(is_near and (number.is_integer() or not is_whole))
    if 2 * len(cells) > sizes.sum():
        return None
    text, states = normalized(name), set(map(normalized, cells))
    # A column "smoker" may well hold "smoker" and "non-smoker", or "smoker" and "no".
    others = states - {text}
    if text in states and (len(others) < 2 or any(text in other for other in others)):
        return True if text in ("yes", "no", "y", "n", "true", "false") and others else None
    return text in states


def _is_repeated(names: Sequence[Hashable], columns: Sequence[Column]) -> bool:
    """Whether the names occur in their columns only in repeats of the header."""
    cells = np.array([[*map(str, column.at(slice(N_SAMPLED)))] for column in columns], object)
    is_name = np.array([*map(str, names)], object) == cells.T
    return bool(is_name.any() and (is_name.all(axis=1) == is_name.any(axis=1)).all())


def _are_numeric_names(given: Sequence[Hashable], numbers: np.ndarray) -> bool:
    """Whether numbers are real names: years, wavelengths, doses, or a form's items 1, 1.1 and 2.

    `numbers` are those of the names as they were before `read_csv` told equal ones apart.
    """
    is_number = ~np.isnan(numbers)
    steps, numbers = np.diff(rough_numbers(given)[is_number]), numbers[is_number]
    if np.ptp(numbers) == 0:
        return False
    if (steps > 0).all() or (len(steps) > 3 and (steps < 0).all()):
        return True
    is_whole = (numbers == numbers.round()).all()
    return bool(is_whole and len(set(numbers)) == len(numbers) and numbers.max() < 100)
