"""How one column's cells are encoded as arrays, and how answers are decoded to cells."""

import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgmx._running import notice
from pgmx._stored import stored_as
from pgmx.data.cells.bins import cut
from pgmx.data.cells.columns import (
    MISSING,
    UNSEEN,
    Column,
    Kind,
    as_states,
    encode_states,
    is_categorical,
    sorted_values,
    take_by_code,
)
from pgmx.data.cells.gap_codes import as_text, is_code, is_outlying, outlying_placeholders
from pgmx.data.cells.numbers import Notation, is_number
from pgmx.data.cells.states import find_states, match_states
from pgmx.data.cells.text import is_gap_mark
from pgmx.data.cells.times import DATE, Clock, clock_of_dtype, likely_clocks
from pgmx.data.frames import as_column, as_objects
from pgmx.data.names import list_names
from pgmx.exceptions import DataWarning

ORDERED = "ordered category"
# The one state of a column that is empty or identifies rows.
ANY_STATE = "any"
# The state that stands for all that are too rare to be kept, or were never seen.
RARE = "(rare)"
# A missing-value code that training lacked is a gap from this size on. A 99 might be real.
_EVIDENT_CODE = 999
# Numbers with more decimals count as not rounded. More would take chance digits for rounding.
_MOST_DECIMALS = 6
_ARROW_DECIMAL = re.compile(r"(decimal\d+)\((\d+), (-?\d+)\)\[pyarrow\]")


@stored_as("field")
class Field(NamedTuple):
    name: Hashable
    dtype: str = ""  # empty for a model that never saw a table
    states: tuple[Hashable, ...] | None = None  # None for a number. A last None is "not applicable"
    decimals: int | None = None  # that the table's values were rounded to
    bin_edges: tuple[float, ...] = ()
    is_quantity: bool = False  # whether its states are whole numbers that measure something
    span: tuple[float, float] = (-np.inf, np.inf)  # the table's least and greatest value
    notation: Notation | None = None  # of numbers that came as text
    clock: Clock | None = None
    gap_codes: tuple[float, ...] = ()
    is_binned: bool = False  # whether its states are the bins of a number
    is_declared: bool = False  # whether the user said what it is
    pools_rare: bool = False  # whether any cell that names no state is RARE

    @property
    def is_ignored(self) -> bool:
        """Whether the column was empty, or identified its rows."""
        return self.states == (ANY_STATE,)

    def codes(self, cells: Any) -> np.ndarray:
        """Of a Series or an array: each cell's state number, or MISSING, or UNSEEN."""
        if self.is_ignored:
            return np.where(pd.isna(cells), MISSING, 0)
        if self.is_binned and cells.dtype.kind in "iufmM":
            return self._bins(cells)
        codes, values = encode_states(cells, self.name)
        codes = take_by_code(codes, match_states(values, self.states or ()), MISSING)
        if self.pools_rare:
            return np.where(codes == UNSEEN, (self.states or ()).index(RARE), codes)
        if (others := codes == UNSEEN).any():
            read = self._bins if self.is_binned else self._by_number
            codes[others] = read(cells[others])
        return codes

    def numbers(self, cells: Any) -> np.ndarray:
        """Each cell as a finite float, with NaN for a gap or its code."""
        numbers = self.floats(cells)
        if np.isinf(numbers).any():
            raise ValueError(f"Column {self.name!r} holds an infinite value.")
        return self.without_codes(numbers)

    def floats(self, cells: Any) -> np.ndarray:
        """Each cell as a float, with NaN for a gap. Refuses any other cell."""
        numbers, unread = self._parse(cells)
        if unread.any():
            shown = list_names(dict.fromkeys(cells[unread].tolist()), 3)
            unit = f" in {self.notation.unit}" if self.notation and self.notation.unit else ""
            expected = f"a {self.clock.kind}" if self.clock else f"a number{unit}"
            raise ValueError(f"Column {self.name!r} holds {shown}, where it needs {expected}.")
        return numbers

    def without_codes(self, numbers: np.ndarray) -> np.ndarray:
        """The numbers, with NaN for the codes of gaps."""
        codes, (least, greatest) = list(self.gap_codes), self.span
        if least < greatest and len(outside := numbers[(numbers < least) | (numbers > greatest)]):
            codes += self._new_codes(np.setdiff1d(outside, codes))
        return np.where(np.isin(numbers, codes), np.nan, numbers) if codes else numbers

    def _new_codes(self, outside: np.ndarray) -> list[float]:
        """The evident codes among values outside the span, with a notice."""
        least, greatest = self.span
        if self.clock and self.clock.kind != DATE:
            return []
        if self.clock:
            codes = outlying_placeholders(outside, least, greatest, greatest - least)
        else:
            large = outside[np.abs(outside) >= _EVIDENT_CODE].tolist()
            codes = [v for v in large if is_code(v, alone=True) and is_outlying(v, least, greatest)]
        if codes:
            ends, shown = as_text(self.span, self.clock), as_text(codes, self.clock)
            read = "is read as a missing value" if len(shown) == 1 else "are read as missing values"
            notice(
                f"Column {self.name!r} ran from {ends[0]} to {ends[-1]}, so "
                f"{', '.join(shown)} {read}.",
                DataWarning,
            )
        return codes

    def _parse(self, cells: Any) -> tuple[np.ndarray, np.ndarray]:
        """The floats, and which cells are neither a number nor a gap."""
        if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf" and not self.clock:
            return np.array(cells, float), np.zeros(len(cells), bool)
        if own := clock_of_dtype(cells.dtype):
            clock = self.clock or (None if self.dtype else own)
            numbers = clock.parse(cells) if clock else np.full(len(cells), np.nan)
            return numbers, np.isnan(numbers) & ~np.asarray(pd.isna(cells))
        codes, distinct = sorted_values(cells, self.name)
        if distinct.dtype.kind in "biuf" and not self.clock:
            return take_by_code(codes, distinct.astype(float), np.nan), np.zeros(len(cells), bool)
        values = distinct.tolist()
        clock = self.clock or (None if self.dtype else _only(likely_clocks(values)))
        numbers = (clock or self.notation or Notation()).parse(values)
        unread = np.isnan(numbers)
        unread[unread] = [not is_gap_mark(v) and v != "None" for v in distinct[unread]]
        return take_by_code(codes, numbers, np.nan), take_by_code(codes, unread, False)

    def _bins(self, cells: Any) -> np.ndarray:
        numbers, unread = self._parse(cells)
        codes = cut(self.without_codes(numbers), np.array(self.bin_edges))[0]
        return np.where(unread | np.isinf(numbers), UNSEEN, codes)

    def _by_number(self, cells: Any) -> np.ndarray:
        """For cells that name no state: "$5" for 5, a code for a gap, or a count that is new."""
        codes = np.full(len(cells), UNSEEN)
        if not self.notation and not self.gap_codes and not all(map(is_number, self.states or ())):
            return codes
        states = (self.notation or Notation()).parse(self.states or ())
        numbers, unread = self._parse(cells)
        spanned = self._replace(span=(states.min(), states.max()))
        is_gap = np.isnan(spanned.without_codes(numbers)) & ~unread
        codes[is_gap] = MISSING
        if not self.notation and not self.is_quantity:
            return codes
        values, which = np.unique(numbers, return_inverse=True)
        nearest = np.array([np.abs(value - states).argmin() for value in values])[which]
        is_state = states[nearest] == numbers
        is_count = self.is_quantity & ~is_state & ~is_gap & np.isfinite(numbers)
        is_count &= numbers == numbers.round()
        if is_count.any():
            notice(
                f"Column {self.name!r} never held "
                f"{list_names(np.unique(numbers[is_count]).tolist(), 5)}, so the nearest value "
                "that it did stands in. To extrapolate, name it in continuous=.",
                DataWarning,
            )
        return np.where(is_state | is_count, nearest, codes)

    def write(self, values: np.ndarray, index: pd.Index) -> pd.Series:
        """State numbers or floats as a column of the table's dtype, if that can hold them."""
        if self.is_ignored:
            is_serial = self.dtype.lower().startswith(("int", "uint"))
            cells = pd.Series(range(len(index)) if is_serial else None, index, object)
            return _as_dtype(cells, self.dtype, is_lossless=True)
        if self.clock and self.states is None:
            return _as_dtype(self.clock.write(values).set_axis(index), self.dtype, is_lossless=True)
        if self.states is None:
            return _as_dtype(pd.Series(values, index), self.dtype)
        if self.states[-1] is None:  # the cells that do not apply are gaps
            applies, plain = values < len(self.states) - 1, self._replace(states=self.states[:-1])
            return plain.write(np.where(applies, values, 0), index).where(applies)
        return _taken(_typed_states(self.states, self.dtype, repr(self.states)), values, index)

    def estimates(self, values: np.ndarray, index: pd.Index) -> pd.Series:
        """As `write`, but means and quantiles of plain numbers stay floats."""
        if self.states is None:
            return self.write(values, index) if self.clock else pd.Series(values, index, float)
        return self.write(values.astype(np.intp), index)

    def rounded(self, values: np.ndarray) -> np.ndarray:
        """Drawn numbers, with no more digits than the table's, and within its integer type."""
        if self.decimals is not None:
            rounded = values.round(self.decimals) + 0.0
            values = np.where((rounded == 0) & (values > 0), 10.0**-self.decimals, rounded)
        with suppress(TypeError, ValueError):
            limits = np.iinfo(self.dtype.lower().removesuffix("[pyarrow]"))
            values = values.clip(limits.min, limits.max)
        return values

    def fill(self, column: pd.Series, gaps: np.ndarray, values: np.ndarray) -> pd.Series:
        """`column` with `values` in its gaps, typed and spelt as its other cells are.

        Outside the gaps, `values` holds what the cells were read as.
        """
        if self.states and self.states[-1] is None:
            stays = gaps & (values == len(self.states) - 1)
            if stays.any():
                plain, rows = self._replace(states=self.states[:-1]), np.flatnonzero(~stays)
                filled = plain.fill(column.iloc[rows], gaps[rows], values[rows]).set_axis(rows)
                return filled.reindex(range(len(column))).set_axis(column.index)
        if self.is_ignored or not gaps.any():
            return column.copy()
        is_typed = is_categorical(column.dtype) or not (self.dtype or column.dtype.kind == "f")
        if gaps.all() and not is_typed:  # an empty column's dtype says nothing
            return self.estimates(values, column.index)
        if column.dtype == np.float64 and not self.clock and (self.is_quantity or not self.states):
            numbers = np.array(self.states, float)[values.astype(int)] if self.states else values
            return pd.Series(np.where(gaps, numbers, column.array), column.index, name=column.name)
        if self.states and not (self.is_binned or self.is_quantity or self.pools_rare):
            # Quick, where another row already holds each state that is needed.
            codes, source = values.astype(np.intp), np.full(len(self.states), -1)
            source[codes[~gaps]] = np.flatnonzero(~gaps)
            if (rows := np.where(gaps, source[codes], np.arange(len(codes)))).min() >= 0:
                return _taken(column, rows, column.index)
        if self.states is None:
            column, imputed = self._imputed_numbers(column, gaps, values[gaps])
        else:
            imputed = self._spellings(column[~gaps])[values[gaps].astype(np.intp)]
        cells = column.to_numpy(dtype=object, copy=True)
        cells[gaps] = imputed
        filled = pd.Series(cells, column.index, object, column.name)
        if is_categorical(column.dtype):
            known = set(column.dtype.categories)
            added = [state for state in pd.unique(imputed) if state not in known]
            return filled.astype(column.cat.add_categories(added).dtype)
        with suppress(TypeError, ValueError, NotImplementedError):
            same = _cast(filled, column.dtype)
            if self.states is None or same.tolist() == filled.tolist():
                return same
        return filled.infer_objects()

    def _imputed_numbers(
        self, column: pd.Series, gaps: np.ndarray, numbers: np.ndarray
    ) -> tuple[pd.Series, np.ndarray]:
        if self.clock:
            known = column[~gaps].unique().tolist()
            own = clock_of_dtype(column.dtype) or _only(likely_clocks(known)) or self.clock
            return column, own._replace(step=self.clock.step).write(numbers).to_numpy(object)
        is_typed = is_categorical(column.dtype) or "decimal" in str(column.dtype)
        if column.dtype.kind in "OU" and not is_typed:  # text comes back as numbers
            column = pd.Series(self._parse(column)[0], column.index, name=column.name)
        return column, numbers.round() if column.dtype.kind in "iu" else numbers

    def _spellings(self, known: pd.Series) -> np.ndarray:
        """Each state in the type and spelling of these cells."""
        states: Sequence[Hashable] = self.states or ()
        spellings = [] if self.is_binned else known.drop_duplicates().tolist()
        if is_categorical(known.dtype):
            spellings = [*known.cat.categories, *spellings]
        elif pd.api.types.infer_dtype(known) == "boolean":
            spellings = [False, True]
        elif pd.api.types.is_numeric_dtype(known):
            numbers = pd.to_numeric(as_column(states), errors="coerce").dropna()
            spellings = [*numbers.tolist(), *spellings]
        spelt = dict(zip(find_states(spellings, states), spellings, strict=True))
        return as_objects([spelt.get(code, state) for code, state in enumerate(states)])


def field_of(column: Column) -> Field:
    """All that a model needs to know about a column that has been read."""
    name, dtype = column.name, _dtype_name(column.dtype)
    if column.kind is Kind.IDENTIFIER or not len(column.values):
        return Field(name, dtype, (ANY_STATE,))
    written: dict[str, Any] = {"notation": column.notation, "gap_codes": column.gap_codes}
    if column.kind is Kind.DISCRETE:
        is_quantity = column.is_ordered and not is_categorical(column.dtype)
        written["is_declared"] = column.is_declared
        return Field(name, dtype, as_states(column.values), is_quantity=is_quantity, **written)
    values = np.asarray(column.values, float)
    exact = (n for n in range(_MOST_DECIMALS + 1) if (values.round(n) == values).all())
    span = float(values[0]), float(values[-1])
    return Field(name, dtype, None, next(exact, None), span=span, clock=column.clock, **written)


def _dtype_name(dtype: Any) -> str:
    if is_categorical(dtype):
        return ORDERED if dtype.ordered else "category"
    if isinstance(dtype, pd.SparseDtype):
        return f"Sparse[{_numpy_name(dtype.subtype)}, {dtype.fill_value!r}]"
    return _numpy_name(dtype) if isinstance(dtype, np.dtype) else str(dtype)


_numpy_name = lru_cache(str)  # NumPy builds the name at each call, which slows wide tables


def _only(clocks: list[Clock]) -> Clock | None:
    return clocks[0] if len(clocks) == 1 else None


def _taken(cells: pd.Series, rows: np.ndarray, index: pd.Index) -> pd.Series:
    return pd.Series(cells.array.take(rows), index, cells.dtype, cells.name, copy=False)


@lru_cache(1_024)
def _typed_states(states: tuple[Hashable, ...], dtype: str, _: str) -> pd.Series:
    """The last argument is their repr, for the cache: 1 and True are equal, but differ in type."""
    cells = pd.Index(states, tupleize_cols=False)
    if dtype in ("category", ORDERED):
        return pd.Series(pd.Categorical.from_codes(np.arange(len(cells)), cells, dtype == ORDERED))
    return _as_dtype(pd.Series(cells), dtype)


def _as_dtype(cells: pd.Series, dtype: str, is_lossless: bool = False) -> pd.Series:
    """In this dtype, if it can hold them."""
    if dtype in ("", _dtype_name(cells.dtype)) or (dtype == "object" and cells.dtype.kind == "f"):
        return cells
    with suppress(TypeError, ValueError, ImportError, OverflowError, NotImplementedError):
        cast = _cast(cells, "category" if dtype == ORDERED else dtype)
        is_lossless |= cast.dtype.kind in "fmM" or bool(_ARROW_DECIMAL.fullmatch(dtype))
        if is_lossless or (cast.array == cells.array).all():
            return cast
    return cells


def _cast(column: pd.Series, dtype: Any) -> pd.Series:
    if not (decimal := _ARROW_DECIMAL.fullmatch(str(dtype))):
        return column.astype(dtype)
    import pyarrow  # pandas cannot make this type from its name

    maker, precision, scale = decimal[1], int(decimal[2]), int(decimal[3])
    exact = column.astype(object).map(lambda cell: round(Decimal(cell), scale), na_action="ignore")
    return exact.astype(pd.ArrowDtype(getattr(pyarrow, maker)(precision, scale)))
