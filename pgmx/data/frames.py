"""Whatever a user passes as a table or a row, as a DataFrame."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgmx._memory import blocks
from pgmx.data.names import list_names

SEPARATORS = ";\t|,"


def as_table(data: Any) -> Any:
    """A Polars or Arrow table or column in pandas' form. Anything else as it is."""
    if isinstance(data, pd.DataFrame | pd.Series) or not hasattr(data, "to_pandas"):
        return data
    return data.to_pandas()


def as_frame(data: Any) -> pd.DataFrame:
    """Refuse anything but a table with rows, columns and distinct column names."""
    frame = as_table(data)
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(
            "The data must be a pandas DataFrame, or a Polars or Arrow table, "
            f"not {type(data).__name__}."
        )
    if frame.empty:
        raise ValueError(f"The table is empty: {len(frame)} rows and {frame.shape[1]} columns.")
    if any(name is None or name is pd.NA or name != name for name in frame.columns.tolist()):
        raise ValueError("A column is named None or NaN, which a graph cannot hold. Rename it.")
    check_distinct(frame.columns)
    if frame.shape[1] == 1:
        _check_separator(frame.columns[0], f"{frame.index[0]}{frame.iat[0, 0]}")
    return frame


def check_distinct(names: pd.Index) -> None:
    if names.has_duplicates:
        repeated = names[names.duplicated()].unique()
        raise ValueError(f"Duplicate column names: {list_names(repeated)}.")


def _check_separator(name: Hashable, first_row: str) -> None:
    for separator in SEPARATORS:
        if isinstance(name, str) and separator in name and separator in first_row:
            raise ValueError(
                f"The table's only column is {name!r}. Was its file read without sep={separator!r}?"
            )


def snapshot(data: Any) -> Any:
    """The data as it is now, whatever its owner does to it later."""
    data = as_table(data)
    if isinstance(data, pd.DataFrame | pd.Series):
        return data.copy(deep=pd.__version__.startswith("2."))  # pandas 3 copies on write
    if isinstance(data, dict):
        return {key: snapshot(value) for key, value in data.items()}
    is_mutable = isinstance(data, np.ndarray | list | set) or sparse.issparse(data)
    return data.copy() if is_mutable else data


def is_dict(x: Any) -> bool:
    return isinstance(x, Mapping) and not sparse.issparse(x)


def one_row(x: Any) -> Any:
    """A row given as a Series, a dict or a flat array, as a table."""
    if isinstance(x, pd.Series) or is_dict(x):
        if several := [name for name, value in x.items() if np.ndim(value)]:
            raise TypeError(
                f"A dict is one row, but it gives {list_names(several, 3)} several values. "
                "Pass several rows as a DataFrame."
            )
        return pd.DataFrame({name: [value] for name, value in x.items()})
    if np.ndim(x) == 1:
        return x.reshape(1, -1) if hasattr(x, "reshape") else [x]
    return x


def column_names(cells: Any) -> pd.Index:
    """The columns of an array or a sparse matrix are named by their numbers."""
    return cells.columns if isinstance(cells, pd.DataFrame) else pd.RangeIndex(cells.shape[1])


def column_arrays(cells: Any, positions: Sequence[int] | None = None) -> Iterator[Any]:
    """The array of each column, or of those at increasing `positions`: quicker than a Series."""
    if isinstance(cells, pd.DataFrame):
        if positions is None or len(positions) == cells.shape[1]:
            numbered = cells.copy(deep=False)
            numbered.columns = pd.RangeIndex(cells.shape[1])  # Arrow names are slow to look up
            columns = (column for _, column in numbered.items())
        else:
            columns = (cells.iloc[:, position] for position in positions)
        for column in columns:
            is_numpy = isinstance(dtype := column.dtype, np.dtype) and dtype.kind not in "mM"
            yield column.values if is_numpy else column.array
        return
    chosen = cells if positions is None else cells[:, positions]
    if not sparse.issparse(chosen):
        yield from chosen.T
        return
    by_column = chosen.tocsc()
    for block in blocks(chosen.shape[1], chosen.shape[0]):  # never dense as a whole
        yield from by_column[:, block].toarray().T


def as_objects(values: Any) -> np.ndarray:
    """An array of exactly these objects, even if they are tuples or lists."""
    return np.fromiter(values, object, len(values))


def as_column(values: Any, name: Hashable = None) -> pd.Series:
    return pd.Series(as_objects(values), dtype=object, name=name)


def flat_index(names: Any) -> pd.Index:
    return pd.Index(names, dtype=object, tupleize_cols=False)


def frame_of(names: list[Hashable], columns: list[Any], index: pd.Index) -> pd.DataFrame:
    """Columns in order, whatever their names and their own index."""
    rows = pd.RangeIndex(len(index))
    plain = [
        c.reset_index(drop=True) if isinstance(c, pd.Series) and not c.index.equals(rows) else c
        for c in columns
    ]
    frame = pd.DataFrame(dict(enumerate(plain)), rows)
    frame.index, frame.columns = index, pd.Index(names, tupleize_cols=False)
    return frame


def in_row(index: pd.Index | None, row: Any) -> str:
    """For a message: the row's label, and its position where that is different."""
    if index is None:
        return ""
    label = index[row : row + 1].tolist()[0]
    position = "" if isinstance(label, int) and label == row else f" (position {row})"
    return f" in row {label!r}{position}"
