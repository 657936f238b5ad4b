"""What a column holds: the one rule for discrete, continuous and identifier, and its states."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgmx._running import notice
from pgmx.data.names import check_known, list_names, name_order

MISSING = -1
UNSEEN = -2

# With fewer distinct values than this, their share of the rows says nothing.
FEW_VALUES = 20
# More distinct whole numbers than this are measurements, however long the table.
_MOST_INTEGER_CODES = 1_000
_TOTALS_TRIED = 20
_WRITTEN_NUMBER = re.compile(
    r"(?!\d\d?\.\d\d?\.)"  # not a date
    r"\s*[-+−(]?[$€£]?\s?\d[\d.,'\s]*([eE][-+]?\d+)?\s?[-%$€£)]?\s*"
)
_MISSING_MARKS = {"", "?", "*", ".", "..", "-", "--", "na", "n/a", "nan", "null"}


class Kind(Enum):
    DISCRETE = "discrete"
    CONTINUOUS = "continuous"
    IDENTIFIER = "identifier"


def check_frame(frame: Any) -> None:
    """Refuse anything but a DataFrame with rows, columns and distinct column names."""
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"The data must be a pandas DataFrame, not {type(frame).__name__}.")
    if frame.empty:
        raise ValueError(f"The table is empty: {len(frame)} rows and {frame.shape[1]} columns.")
    if any(name is None or name is pd.NA or name != name for name in frame.columns):
        raise ValueError("A column is named None or NaN, which a graph cannot hold. Rename it.")
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise ValueError(f"Duplicate column names: {list_names(repeated)}.")
    if frame.shape[1] == 1:
        _check_separator(frame.columns[0], f"{frame.index[0]}{frame.iat[0, 0]}")


def _check_separator(name: Hashable, first_row: str) -> None:
    for separator in ";\t|,":
        if isinstance(name, str) and separator in name and separator in first_row:
            raise ValueError(
                f"The table's only column is {name!r}. Was its file read without sep={separator!r}?"
            )


def point_out_misplaced_header(frame: pd.DataFrame) -> None:
    """Give notice where `read_csv` seems to have taken a title for the column names."""
    unnamed = [name for name in frame.columns[1:] if str(name).startswith("Unnamed: ")]
    unnamed = [name for name in unnamed if frame[name].count()]
    if 3 * len(unnamed) >= frame.shape[1]:
        notice(
            f"These columns have no name: {list_names(unnamed)}. If the names are not on the "
            "file's first line, read it with header= or skiprows=."
        )


def point_out_totals(frame: pd.DataFrame) -> None:
    """Give notice of a last row that holds the sums of the others, as under a spreadsheet."""
    numeric = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind in "iuf"][:_TOTALS_TRIED]
    if len(frame) < FEW_VALUES or not numeric:
        return
    head = frame.iloc[[*range(FEW_VALUES - 1), -1], numeric].to_numpy(float, na_value=np.nan)
    # A total of amounts is at least as large as any part of it, which spares most columns a sum.
    possible = np.compress((head[-1] > 1) & (head[-1] >= np.nansum(head[:-1], axis=0)), numeric)
    totals = [
        name
        for name, column in frame.iloc[:, possible].items()
        if column.iloc[:-1].any() and np.isclose(column.iloc[:-1].sum(), column.iloc[-1], rtol=1e-4)
    ]
    if 2 * len(totals) > np.count_nonzero(head[-1] > 1):
        notice(f"The last row holds the sums of {list_names(totals)}. Drop it if it is a total.")


def column_kind(column: pd.Series, counts: NDArray[np.float64] | None = None) -> Kind:
    """Decide what a column is, from its values and never from their order.

    Numbers with fractions are continuous. Everything else is discrete, unless most rows have a
    value of their own: then text and serial numbers identify rows, and other numbers measure.
    `counts` says how many rows each one stands for.
    """
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if is_categorical and len(column.dtype.categories) < FEW_VALUES:
        return Kind.DISCRETE
    n_known = column.count() if counts is None else counts[column.notna().to_numpy()].sum()
    if is_categorical:
        codes = column.array.codes
        values = pd.unique(codes[codes >= 0])
        return Kind.IDENTIFIER if _mostly_distinct(values, n_known) else Kind.DISCRETE
    values = distinct_values(column)[1]
    if values.dtype.kind not in "iuf":
        return Kind.IDENTIFIER if _mostly_distinct(values, n_known) else Kind.DISCRETE
    if not _whole(values):
        return Kind.CONTINUOUS
    if not _mostly_distinct(values, n_known):
        return Kind.CONTINUOUS if len(values) > _MOST_INTEGER_CODES else Kind.DISCRETE
    # Measurements this close together would collide, as birthdays do.
    crowded = float(values.max()) - float(values.min()) < len(values) ** 2 / 10
    return Kind.IDENTIFIER if crowded and len(values) == n_known else Kind.CONTINUOUS


def declared_kinds(
    known: Collection[Hashable],
    discrete: Collection[Hashable] | None,
    continuous: Collection[Hashable] | None,
    state_names: Collection[Hashable] | None = None,
) -> dict[Hashable, Kind]:
    """The kinds that the user has set, by name, checked against the `known` columns."""
    kinds: dict[Hashable, Kind] = {}
    roles = {"state_names": state_names, "discrete": discrete, "continuous": continuous}
    for role, names in roles.items():
        kind = Kind.CONTINUOUS if role == "continuous" else Kind.DISCRETE
        check_known(names := () if names is None else names, known, f"column in {role}")
        if both := [name for name in names if kinds.setdefault(name, kind) is not kind]:
            raise ValueError(f"Declared both discrete and continuous: {list_names(both)}.")
    return kinds


def encode_states(column: pd.Series) -> tuple[NDArray[np.int32], tuple[Hashable, ...]]:
    """Each cell's state number, or MISSING, and the states.

    Declared categories keep their order and their unused levels; other states are sorted.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = _plain(column.dtype.categories.to_numpy())
        return column.array.codes.astype(np.int32), tuple(categories)
    codes, values = distinct_values(column)
    found = _plain(values)
    states = sorted(found, key=name_order)
    number = {state: position for position, state in enumerate(states)}
    return np.array([*map(number.get, found), MISSING], dtype=np.int32)[codes], tuple(states)


def numeric_values(column: pd.Series) -> NDArray[np.float64]:
    """A continuous column as floats, with NaN for a missing cell."""
    try:
        if column.dtype.kind in "OU":
            column = column.astype(object).mask(column.astype(object).map(is_gap_mark))
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {column.name!r} cannot be continuous: {error}.") from error
    if np.isinf(values).any():
        raise ValueError(f"Column {column.name!r} holds an infinite value.")
    return values


def is_gap_mark(value: Any) -> bool:
    """Whether a value is text that, among numbers, stands for a missing cell."""
    return isinstance(value, str) and value.strip().casefold() in _MISSING_MARKS


def point_out_lookalikes(name: Hashable, states: Sequence[Hashable]) -> None:
    """Give notice of text that was probably meant as a number, a gap or another state."""
    texts = [state for state in states if isinstance(state, str)]
    if not texts:
        return
    keys = [_as_it_looks(str(state)) for state in states]
    if len(set(keys)) < len(keys):
        counts = Counter(keys)
        alike = [state for state, key in zip(states, keys, strict=True) if counts[key] > 1]
        notice(
            f"Column {name!r} has states that differ only by case, spaces or type: "
            f"{list_names(alike)}. They are kept apart."
        )
    words = [text for text in texts if not _WRITTEN_NUMBER.fullmatch(text)]
    gaps = [text for text in words if is_gap_mark(text) and (text != "-" or "+" not in words)]
    if len(texts) - len(words) > len(words) - len(gaps):
        cause = f", perhaps because of {list_names(words, 3)}" if words else ""
        notice(
            f"Column {name!r} holds numbers read as text{cause}. Each is kept as text: "
            "convert the column with pandas.to_numeric if they are quantities."
        )
    elif gaps:
        notice(f"Column {name!r} has {list_names(gaps)} as a state, not as a missing cell.")


def _as_it_looks(text: str) -> str:
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return "".join(filter(str.isprintable, " ".join(words))).removesuffix(".")


def distinct_values(column: pd.Series) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Codes in order of appearance, and the distinct values in their natural NumPy type."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    try:
        codes, distinct = column.array.factorize()
    except (TypeError, NotImplementedError) as error:
        raise TypeError(
            f"Column {column.name!r} holds cells that are not single values."
        ) from error
    if distinct.dtype.kind in "mM":
        return codes, np.asarray(distinct.astype(object))
    values = np.asarray(distinct)
    if values.dtype == object:
        held = pd.api.types.infer_dtype(values)
        if held in ("integer", "floating", "mixed-integer-float", "decimal"):
            values = pd.to_numeric(values)
    if values.dtype.kind == "f" and np.isnan(values).any():  # Arrow keeps NaN apart from null
        return distinct_values(pd.Series(np.append(values, np.nan)[codes], name=column.name))
    return codes, values


def _mostly_distinct(values: NDArray[Any], n_known: float) -> bool:
    return len(values) >= FEW_VALUES and 2 * len(values) > n_known


def _whole(values: NDArray[Any]) -> bool:
    if values.dtype.kind != "f":
        return True
    return bool(((values == np.round(values)) & (np.abs(values) < 2**53)).all())


def _plain(values: NDArray[Any]) -> list[Hashable]:
    """Python's own values, with whole numbers as integers whatever a gap did to their type."""
    if values.dtype.kind in "mM":
        return list(pd.Index(values))
    if values.dtype.kind == "f" and _whole(values):
        values = values.astype(np.int64)
    return values.tolist()
