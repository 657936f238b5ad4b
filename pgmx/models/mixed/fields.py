"""Each variable as the user knows it, and the way from their values to arrays and back."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgmx._running import notice
from pgmx.data.columns import MISSING, UNSEEN, is_gap_mark, numeric_values
from pgmx.data.names import list_names
from pgmx.data.state_lookup import read_states, reading
from pgmx.data.table import ANY_STATE

ORDERED = "ordered category"
# The square of a residual must still be a float.
_LARGEST = 1e100
# A value gets a notice if it is so many times the table's range outside it.
_FAR = 3


class Field(NamedTuple):
    name: Hashable
    dtype: str
    states: tuple[Hashable, ...] | None = None  # None for a number
    decimals: int | None = None  # that the table's values were rounded to
    bin_edges: tuple[float, ...] = ()
    is_quantity: bool = False  # whether its states are whole numbers that measure something
    span: tuple[float, float] = (-np.inf, np.inf)  # the table's least and greatest value

    @property
    def is_ignored(self) -> bool:
        """Whether the column was empty, or identified its rows."""
        return self.states == (ANY_STATE,)

    def read(self, column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """State numbers or floats, and which of them are known."""
        if self.is_ignored:
            return np.zeros(len(column), np.intp), np.ones(len(column), bool)
        if self.states is None:
            values = numeric_values(column.mask(column.isna(), np.nan))
            if (np.abs(values) > _LARGEST).any():
                raise ValueError(
                    f"Column {self.name!r} holds a value past the limit of {_LARGEST}."
                )
            self._notice_strays(values)
            return values, ~np.isnan(values) & column.notna().to_numpy()
        codes, unseen = read_states(column, self.states)
        unseen = [value for value in unseen if not is_gap_mark(value)]
        if unseen and self.is_quantity and all(map(_is_whole, unseen)):
            codes[codes == UNSEEN] = self._nearest(numeric_values(column[codes == UNSEEN]))
        elif unseen:
            raise ValueError(
                f"Unknown state of {self.name!r}: {list_names(unseen, 5)}. Its states are "
                f"{list_names(self.states)}. Declare others in state_names= when learning."
            )
        return codes.astype(np.intp), codes >= 0

    def _nearest(self, values: np.ndarray) -> np.ndarray:
        """New rows often hold a count that the table lacked."""
        states, known = np.array(self.states, float), ~np.isnan(values)
        notice(
            f"Column {self.name!r} never held {list_names(np.unique(values[known]).tolist(), 5)}, "
            "so the nearest value that it did stands in. To extrapolate, name it in continuous=."
        )
        return np.where(known, np.abs(values[:, None] - states).argmin(axis=1), MISSING)

    def _notice_strays(self, values: np.ndarray) -> None:
        least, greatest = self.span
        margin = _FAR * (greatest - least)
        is_stray = (values < least - margin) | (values > greatest + margin)
        if least == 0 or (least > 0 and self.decimals == 0):
            is_stray |= values < 0
        if margin and is_stray.any():
            notice(
                f"Column {self.name!r} ran from {least:g} to {greatest:g}, so answers given "
                f"{list_names(np.unique(values[is_stray]).tolist(), 5)} are extrapolated. If that "
                "stands for a missing value, replace it with NaN."
            )

    def write(self, values: np.ndarray, index: pd.Index) -> pd.Series:
        """State numbers or floats as a column of the table's dtype, if that can hold them."""
        if self.is_ignored:
            is_serial = self.dtype.lower().startswith(("int", "uint"))
            column = pd.Series(range(len(index)) if is_serial else None, index, object)
        elif self.states is None:
            column = pd.Series(values, index)
        elif self.dtype in ("category", ORDERED):
            states = pd.Index(self.states, tupleize_cols=False)
            return pd.Series(
                pd.Categorical.from_codes(values, states, self.dtype == ORDERED), index
            )
        else:
            column = pd.Series(pd.Index(self.states, tupleize_cols=False).take(values), index)
        with suppress(TypeError, ValueError, ImportError, OverflowError):
            cast = column.astype("category" if self.dtype == ORDERED else self.dtype)
            if self.is_ignored or cast.dtype.kind in "fmM" or (cast == column).all():
                return cast
        return column

    def rounded(self, values: np.ndarray) -> np.ndarray:
        """Drawn numbers, with no more digits than the table's, and within its integer type."""
        if self.decimals is not None:
            rounded = values.round(self.decimals) + 0.0
            values = np.where((rounded == 0) & (values > 0), 10.0**-self.decimals, rounded)
        with suppress(TypeError, ValueError):
            limits = np.iinfo(self.dtype.lower().removesuffix("[pyarrow]"))
            values = values.clip(limits.min, limits.max)
        return values


def _is_whole(value: Hashable) -> bool:
    number = reading(value)
    return isinstance(number, Decimal) and number == number.to_integral_value()


def dtype_name(dtype: Any) -> str:
    return ORDERED if getattr(dtype, "ordered", False) else str(dtype)


def as_frame(rows: Any, role: str = "rows") -> pd.DataFrame:
    """A dict or a Series stands for one row."""
    if isinstance(rows, pd.Series | Mapping):
        for name, value in rows.items():
            if not pd.api.types.is_hashable(value):
                raise TypeError(f"{role} must give {name!r} one value, not {value!r}.")
        cells = [pd.Series([value], dtype=object) for _, value in rows.items()]
        rows = frame_of(list(rows.keys()), cells, pd.RangeIndex(1))
    if not isinstance(rows, pd.DataFrame):
        raise TypeError(f"{role} must be a DataFrame or a dict, not {type(rows).__name__}.")
    if rows.columns.has_duplicates:
        repeated = rows.columns[rows.columns.duplicated()].unique()
        raise ValueError(f"Duplicate column names: {list_names(repeated)}.")
    return rows


def frame_of(names: list[Hashable], columns: list[Any], index: pd.Index) -> pd.DataFrame:
    """Columns in order, whatever their names and their own index."""
    plain = [c.reset_index(drop=True) if isinstance(c, pd.Series) else c for c in columns]
    frame = pd.DataFrame(dict(enumerate(plain)), pd.RangeIndex(len(index)))
    return frame.set_axis(index).set_axis(pd.Index(names, tupleize_cols=False), axis=1)


def filled(column: pd.Series, gaps: np.ndarray, guesses: pd.Series) -> pd.Series:
    """`column` with `guesses` in its gaps. It keeps its dtype if that can hold them."""
    is_text = column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype)
    if is_text and guesses.dtype.kind == "f":  # numbers that a mark for gaps had turned into text
        with suppress(TypeError, ValueError):
            column = pd.to_numeric(column.mask(gaps))
    if column.dtype.kind in "iu" and guesses.dtype.kind == "f":
        guesses = guesses.round()
    cells = column.to_numpy(dtype=object, copy=True)
    cells[gaps] = guesses.to_numpy(dtype=object)
    result = pd.Series(cells, column.index, object)
    if isinstance(column.dtype, pd.CategoricalDtype):
        new = pd.Index(guesses.unique().tolist()).difference(column.dtype.categories, sort=False)
        return result.astype(column.cat.add_categories(new).dtype)
    if gaps.all():  # the dtype of an empty column says nothing
        return guesses.set_axis(column.index)
    with suppress(TypeError, ValueError):
        return result.astype(column.dtype)
    return result.infer_objects()
