"""What one training column's cells mean: gaps, numbers, times, and spellings of one state."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import NoReturn

import numpy as np
import pandas as pd

from pgmx.data.cells import numbers
from pgmx.data.cells.marks import gap_marks
from pgmx.data.cells.numbers import Notation, Written
from pgmx.data.cells.spellings import folded, usual_spellings
from pgmx.data.cells.times import likely_clocks
from pgmx.data.columns import (
    FEW_VALUES,
    Kind,
    are_whole,
)
from pgmx.data.names import list_names
from pgmx.data.raw_columns import Column

# A float holds no more digits, so longer runs of them are codes.
_MOST_DIGITS = 15
# Fewer may all have three decimals by chance.
_FEWEST_FRACTIONS = 5


def clean(column: Column, decimal_of_table: Callable[[], str]) -> None:
    """Read a column of text or objects as times, as numbers, or else as states."""
    had_marks = _drop_marks(column)
    if column.values.dtype.kind != "O" or not len(column.values) or _read_times(column):
        return
    if _read_numbers(column, decimal_of_table, had_marks):
        return
    if column.kind is Kind.CONTINUOUS:
        raise ValueError(
            f"Column {column.name!r} cannot be continuous: it holds {list_names(column.values, 3)}."
        )
    _merge_spellings(column, had_marks)


def clean_classes(column: Column) -> None:
    """Read a label, whose text stays text unless only its marks kept it from being numbers."""
    had_marks = _drop_marks(column)
    if had_marks and column.values.dtype.kind == "O" and not _are_names(column.values.tolist()):
        with suppress(TypeError, ValueError):
            column.replace(pd.to_numeric(column.values))
    if column.values.dtype.kind == "O":
        _merge_spellings(column, had_marks)


def _are_names(values: list[Hashable]) -> bool:
    """Whether these digits would lose their meaning as numbers."""
    written = [cell for cell in map(numbers.take_apart, values) if cell]
    return numbers.are_versions(values) or _are_codes(written)


def _drop_marks(column: Column) -> bool:
    """Make gaps of the marks for unknown, and say whether there were any."""
    values = column.values.tolist()
    if marks := gap_marks(values):
        column.replace([None if value in marks else value for value in values])
        column.changes.append(gaps_are(list_names(sorted(map(str, marks)), 5), len(marks)))
    return bool(marks)


def gaps_are(listing: str, count: int) -> str:
    return f"{listing} is a gap" if count == 1 else f"{listing} are gaps"


def _merge_spellings(column: Column, had_marks: bool) -> None:
    values = column.values.tolist()
    usual = usual_spellings(values, column.sizes().tolist())
    if changed := [(old, new) for old, new in zip(values, usual, strict=True) if old != new]:
        column.replace(usual)
        shown = ", ".join(f"{old!r} is {new!r}" for old, new in changed[:3])
        column.changes.append(shown + ", and so on" * (len(changed) > 3))
    keys = [folded(value) for value in column.values[:3]]
    if (had_marks or changed) and set(keys) == {"false", "true"}:  # as read_csv would have
        column.replace(np.array(keys) == "true")


def shown_decimal_mark(column: Column) -> str:
    """The decimal mark that a column of written numbers proves, if any."""
    sample = column.sample() if column.values.dtype.kind == "O" else []
    cells = [cell for cell in map(numbers.take_apart, sample) if cell]
    return numbers.shown_decimal_mark(cells) if 2 * len(cells) > len(sample) else ""


def check_thousands(column: Column, decimal_of_table: Callable[[], str]) -> None:
    """Refuse floats in which `read_csv` took the dot of 1.234 for a decimal point.

    The signs are a 950 among them, or decimal commas in the other columns.
    """
    values = np.abs(column.values)
    fractions = values[values != values.round()]
    if len(fractions) < _FEWEST_FRACTIONS or fractions.min() < 1 or values.max() >= 1_000:
        return
    is_short = fractions.round(2) == fractions
    if (fractions.round(3) != fractions).any() or is_short.mean() > 0.5:
        return
    has_hundreds = fractions.max() < 100 and ((values > 100) & (values % 10 > 0)).any()
    if has_hundreds or decimal_of_table() == ",":
        raise ValueError(
            f"Column {column.name!r} holds numbers such as {fractions[~is_short][0]:.3f}, whose "
            "dot seems to mark thousands. If it does, read the file with thousands='.' and "
            "decimal=','. Otherwise name the column in continuous=."
        )


def _read_times(column: Column) -> bool:
    if not (clocks := likely_clocks(column.sample())):
        return False
    values = column.values.tolist()
    readings = [clock.parse(values) for clock in clocks]
    best, *other = sorted(range(len(clocks)), key=lambda k: np.isnan(readings[k]).sum())
    seconds = readings[best]
    if odd := column.values[np.isnan(seconds)].tolist():
        return _keep_or_refuse(column, odd, f"{clocks[best].kind} values")
    if other and not np.isnan(readings[other[0]]).any():
        differing = column.values[seconds != readings[other[0]]]
        if len(differing):
            raise ValueError(
                f"Column {column.name!r} holds dates such as {differing[0]!r}, where either day "
                "or month may come first. Convert it with pandas.to_datetime and format= or "
                "dayfirst=, or name it in discrete=."
            )
    if clocks[best].spans_the_pivot(seconds):
        raise ValueError(
            f"Column {column.name!r} holds dates such as {column.values[seconds.argmax()]!r}, "
            "whose century is in doubt. Write the years in full, or name it in discrete=."
        )
    column.clock = clocks[best].with_step(seconds)
    column.replace(seconds)
    if any(isinstance(value, str) for value in values):
        column.changes.append(f"text is read as a {column.clock.kind}")
    return True


def _read_numbers(column: Column, decimal_of_table: Callable[[], str], had_marks: bool) -> bool:
    sample = column.sample()
    if 2 * sum(numbers.is_number(v) or bool(numbers.take_apart(v)) for v in sample) <= len(sample):
        return _read_booleans(column)
    values = column.values.tolist()
    if column.kind is None and numbers.are_versions(values):
        column.changes.append("version numbers are kept as states")
        return False
    cells = [numbers.take_apart(value) for value in values]
    written = [cell for cell in cells if cell]
    if column.kind is None and _are_codes(written):
        return False
    decimal = numbers.decimal_mark(written, decimal_of_table)
    notation = Notation(decimal, numbers.common_unit(values, cells))
    odd = {v: c for v, c in zip(values, cells, strict=True) if not numbers.fits(v, c, notation)}
    is_plain = not notation.unit and all(cell.digits.isdigit() for cell in written)
    if len(values) >= FEW_VALUES:
        odd.pop("None", None)  # among fewer it may be a state, and mean zero
    if odd and column.kind is None:
        # Letters after whole numbers make codes, such as seats. Other units make a mistake.
        n_codes = sum(cell is None or cell.digits.isdigit() for cell in odd.values())
        are_many = n_codes >= FEW_VALUES and (is_plain or 4 * n_codes >= len(values))
        if are_many or 2 * n_codes >= len(values):
            return False
    if odd:
        return _keep_or_refuse(column, list(odd), "numbers")
    floats = numbers.to_floats(values, cells, decimal)
    if doubtful := [v for v, c in zip(values, cells, strict=True) if c and c.is_ambiguous]:
        if not decimal:
            _refuse_ambiguous(column, doubtful[0])
        # Kept for queries only where it decided something.
        column.notation = notation
    if notation.unit or decimal == ",":
        column.notation = notation
    # But for its marks, read_csv would have made numbers of a plain column.
    if are_whole(floats) and len(written) == len(values) and not (had_marks and is_plain):
        order = column.sizes().argsort(kind="stable")
        column.texts = {floats[k]: values[k].strip() for k in order}
    column.replace(floats)
    if written:
        column.changes.append(
            "text is read as numbers" + f" in {notation.unit}" * bool(notation.unit)
        )
    return True


def _read_booleans(column: Column) -> bool:
    """True and False are numbers only where they are declared so."""
    if column.kind is not Kind.CONTINUOUS or pd.api.types.infer_dtype(column.values) != "boolean":
        return False
    column.replace(column.values.astype(float))
    return True


def _are_codes(cells: Sequence[Written]) -> bool:
    """Leading zeros make codes, such as 0012 and the diagnosis 008.45, but not 007.5 and 012.0."""
    padded = [cell.digits for cell in cells if cell.digits[0] == "0" and cell.digits[1:2].isdigit()]
    if padded and len({len(cell.digits.partition(".")[2]) for cell in cells}) > 1:
        return True
    long = [cell.digits for cell in cells if len(cell.digits) > _MOST_DIGITS]
    return any(map(str.isdigit, padded + long))


def _keep_or_refuse(column: Column, odd: Sequence[Hashable], what: str) -> bool:
    """A few values can be states, such as 1, 2 and "3 or more". Many must all be read."""
    n_rows = np.count_nonzero(column.codes >= 0)
    is_short = len(column.values) > FEW_VALUES / 2 and 2 * len(column.values) > n_rows
    if column.kind is None and len(column.values) < FEW_VALUES and not is_short:
        column.changes.append(f"{what} are kept as states, because of {list_names(odd, 3)}")
        return False
    raise ValueError(
        f"Column {column.name!r} holds {what}, but also {list_names(odd, 3)}. Correct such cells "
        "or make them gaps, as with na_values= in read_csv; or name the column in discrete=."
    )


def _refuse_ambiguous(column: Column, cell: Hashable) -> NoReturn:
    raise ValueError(
        f"Column {column.name!r} holds numbers such as {cell!r}, whose mark may be for thousands "
        "or for decimals. Read the file with thousands= or decimal=, or name it in discrete=."
    )
