"""What one training column's cells mean: gaps, numbers, times, and spellings of one state."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import cache

import numpy as np
import pandas as pd

from pgmx._running import paced
from pgmx.data.cells import numbers
from pgmx.data.cells.columns import FEW_VALUES, Column, Kind, are_whole
from pgmx.data.cells.gap_codes import as_text, outlying_codes, placeholder_dates
from pgmx.data.cells.numbers import Notation
from pgmx.data.cells.text import commonest_spellings, gap_marks, may_be_numeric, normalized
from pgmx.data.cells.times import DATE, likely_clocks
from pgmx.data.names import list_names
from pgmx.data.reading.quantities import Covariates, is_top_code

# To take a dot for a thousands mark. Fewer numbers may all have three decimals by chance.
_FEWEST_FRACTIONS = 5


def clean(columns: Sequence[Column]) -> None:
    """Read the cells of all columns but those whose states were declared."""
    texts = [c for c in columns if c.values.dtype.kind == "O" and c.kind in (None, Kind.CONTINUOUS)]

    @cache
    def decimal_of_table() -> str:
        marks = {_shown_decimal_mark(column) for column in texts} - {""}
        return marks.pop() if len(marks) == 1 else ""

    for column in paced(texts, 40):
        _read_text(column, decimal_of_table)
    _drop_gap_codes([column for column in columns if not column.is_declared], columns)
    for column in columns:
        if column.kind is None and column.dtype.kind == "f":
            _check_thousands(column, decimal_of_table)
        if column.is_declared and column.kind is Kind.CONTINUOUS and not column.clock:
            _report_kept_codes(column)


def _read_text(column: Column, decimal_of_table: Callable[[], str]) -> None:
    """As times, as numbers, or else as states."""
    had_marks = _drop_marks(column)
    if column.values.dtype.kind != "O" or not len(column.values):
        return
    if any(map(may_be_numeric, column.sample())) and (
        _read_times(column) or _read_numbers(column, decimal_of_table, had_marks)
    ):
        return
    if column.kind is None:
        _merge_spellings(column, had_marks)
    elif pd.api.types.infer_dtype(column.values) == "boolean":  # numbers only if declared so
        column.replace(column.values.astype(float))
    else:
        raise ValueError(
            f"Column {column.name!r} cannot be continuous: it holds {list_names(column.values, 3)}."
        )


def clean_labels(raw: Iterable[Column], declared: Collection[Hashable]) -> list[Column]:
    """As `clean`, but text is not parsed: a prediction must be written as its label was."""
    labels = list(raw)
    for label in labels:
        if label.name in declared or label.is_declared or label.clock:
            continue
        if label.holds_text:
            had_marks = _drop_marks(label)
            if had_marks and (plain := numbers.as_plain_numbers(label.values)) is not None:
                label.replace(plain)  # only the marks kept `read_csv` from parsing it
            if label.holds_text:
                _merge_spellings(label, had_marks)
        _drop_gap_codes([label], [])
    return labels


def _drop_marks(column: Column) -> bool:
    """Make gaps of the marks for unknown, and say whether there were any."""
    values = column.values.tolist()
    if marks := gap_marks(values):
        column.replace([None if value in marks else value for value in values])
        column.changes.append(_gaps_sentence(list_names(sorted(map(str, marks)), 5), len(marks)))
    return bool(marks)


def _gaps_sentence(listing: str, count: int) -> str:
    return f"{listing} is a gap" if count == 1 else f"{listing} are gaps"


def _merge_spellings(column: Column, had_marks: bool) -> None:
    values = column.values.tolist()
    usual = commonest_spellings(values, column.sizes)
    if changed := [(old, new) for old, new in zip(values, usual, strict=True) if old != new]:
        column.replace(usual)
        shown = ", ".join(f"{old!r} is {new!r}" for old, new in changed[:3])
        column.changes.append(shown + ", and so on" * (len(changed) > 3))
    keys = [normalized(value) for value in column.values[:3]] if had_marks or changed else []
    if set(keys) == {"false", "true"}:
        column.replace(np.array(keys) == "true")  # as read_csv would have


def _shown_decimal_mark(column: Column) -> str:
    """The decimal mark that a column of written numbers proves, if any."""
    if column.notation:
        return column.notation.decimal
    sample = column.sample()
    cells = [cell for cell in map(numbers.split_number, sample) if cell]
    return numbers.shown_decimal_mark(cells) if 2 * len(cells) > len(sample) else ""


def _check_thousands(column: Column, decimal_of_table: Callable[[], str]) -> None:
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
    if clocks[best].has_ambiguous_century(seconds):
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
    n_numbers = sum(numbers.is_number(v) or bool(numbers.split_number(v)) for v in sample)
    if 2 * n_numbers <= len(sample):
        return False
    values = column.values.tolist()
    if column.kind is None and numbers.are_versions(values):
        column.changes.append("version numbers are kept as states")
        return False
    cells = [numbers.split_number(value) for value in values]
    written = [cell for cell in cells if cell]
    if column.kind is None and numbers.are_codes(written):
        return False
    decimal = numbers.decimal_mark(written, decimal_of_table)
    notation = Notation(decimal, numbers.common_unit(values, cells))
    odd = {
        v: c
        for v, c in zip(values, cells, strict=True)
        if not numbers.fits_notation(v, c, notation)
    }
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
    ambiguous = [v for v, c in zip(values, cells, strict=True) if c and c.is_ambiguous]
    if ambiguous and not decimal:
        raise ValueError(
            f"Column {column.name!r} holds numbers such as {ambiguous[0]!r}, whose mark may be "
            "for thousands or for decimals. Read the file with thousands= or decimal=, or "
            "name it in discrete=."
        )
    if ambiguous or notation.unit or decimal == ",":  # kept only where it decided something
        column.notation = notation
    # Digits in text may be codes, unless only marks for gaps kept read_csv from parsing them.
    if are_whole(floats) and len(written) == len(values) and not (had_marks and is_plain):
        order = column.sizes().argsort(kind="stable")
        column.texts = {floats[k]: values[k].strip() for k in order}
    column.replace(floats)
    if written:
        unit = f" in {notation.unit}" if notation.unit else ""
        column.changes.append(f"text is read as numbers{unit}")
    return True


def _keep_or_refuse(column: Column, odd: Sequence[Hashable], what: str) -> bool:
    """Keep a few values as states, such as 1, 2 and "3 or more". Among many, refuse odd cells."""
    n_rows = np.count_nonzero(column.codes >= 0)
    mostly_differ = len(column.values) > FEW_VALUES / 2 and 2 * len(column.values) > n_rows
    if column.kind is None and len(column.values) < FEW_VALUES and not mostly_differ:
        column.changes.append(f"{what} are kept as states, because of {list_names(odd, 3)}")
        return False
    raise ValueError(
        f"Column {column.name!r} holds {what}, but also {list_names(odd, 3)}. Correct such cells "
        "or make them gaps, as with na_values= in read_csv; or name the column in discrete=."
    )


def _drop_gap_codes(suspects: Sequence[Column], columns: Sequence[Column]) -> None:
    """Make gaps of codes such as -999, but not of a top code.

    A top code, such as 99999 for any higher income, shows in the other `columns`.
    """
    found = [(column, *_outlying_codes(column)) for column in suspects]
    before = [(column.codes, column.values) for column in suspects]
    for column, low, high in found:
        _drop_values(column, [*low, *high])
    covariates = Covariates(columns, None) if columns and any(high for *_, high in found) else None
    for (column, low, high), (codes, values) in zip(found, before, strict=True):
        if (
            covariates
            and high
            and is_top_code(column, codes >= values.searchsorted(min(high)), covariates)
        ):
            column.codes, column.values, high = codes, values, []
            _drop_values(column, low)
        if gaps := sorted([*low, *high]):
            column.gap_codes = tuple(gaps)
            column.clock = column.clock and column.clock.with_step(column.values)
            shown = as_text(gaps, column.clock)
            column.changes.append(_gaps_sentence(", ".join(shown), len(shown)))


def _outlying_codes(column: Column) -> tuple[list[float], list[float]]:
    """The low codes, which are gaps, and the high ones, which may be a top code."""
    if not column.holds_numbers or len(column.values) < 3:
        return [], []
    if column.clock:
        return placeholder_dates(column.values) if column.clock.kind == DATE else [], []
    return outlying_codes(column.values, has_many_values=len(column.values) >= FEW_VALUES)


def _drop_values(column: Column, values: Sequence[float]) -> None:
    if values:
        column.replace(np.where(np.isin(column.values, values), np.nan, column.values))


def _report_kept_codes(column: Column) -> None:
    if codes := as_text(sorted(np.concatenate(_outlying_codes(column)))):
        kept = "is kept as a value" if len(codes) == 1 else "are kept as values"
        column.changes.append(f"{', '.join(codes)} {kept}, since the column is declared")
