"""Features in the form that they came in: a DataFrame, an array or a sparse matrix."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from pgmx._running import notice
from pgmx.data.fields import Field
from pgmx.data.frames import as_frame, as_table, column_arrays, is_dict, one_row
from pgmx.data.names import list_names
from pgmx.exceptions import DataWarning

Matrix = Any  # an array of floats, or a CSR matrix
Cells = Any  # a DataFrame, or a Matrix with NaN for a missing cell

_positions = lru_cache(pd.RangeIndex)


def as_cells(X: Any) -> Cells:
    """Check that `X` is a table with rows and columns, without copying it where possible."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return X  # scikit-learn's check would take longer than predicting one row
    X = one_row(X) if is_dict(X) else as_table(X)
    if isinstance(X, pd.DataFrame):
        return as_frame(X)
    if not sparse.issparse(X):
        # NumPy would turn the numbers in a list that also holds text into text.
        array = np.asarray(X)
        X = np.asarray(X, dtype=object) if array.dtype.kind in "US" else array
    X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")
    return X if X.dtype.kind in "biuf" else pd.DataFrame(X).infer_objects()


def align(X: Any, names: pd.Index, owner: str) -> Cells:
    """The columns of `X` in their training order: by name where both have names."""
    cells = as_cells(X)
    has_names = isinstance(cells, pd.DataFrame) and (hasattr(X, "columns") or hasattr(X, "keys"))
    if has_names and cells.columns.equals(names):
        return cells
    had_names = not names.equals(_positions(len(names)))
    if cells.shape[1] != len(names) and not (had_names and has_names):
        raise ValueError(
            f"X has {cells.shape[1]} features, but {owner} is expecting {len(names)} "
            "features as input."
        )
    if has_names:
        places = cells.columns.get_indexer(names)
        if (places >= 0).all():
            return cells.iloc[:, places]
        if had_names or (places >= 0).any():
            raise ValueError(f"X lacks the features {list_names(names[places < 0])}.")
    if had_names or has_names:
        when = "now" if had_names else "in training"
        notice(
            f"X came without column names {when}, so columns are matched by position.", DataWarning
        )
    return cells


def take_rows(cells: Cells, rows: np.ndarray) -> Cells:
    return cells.iloc[rows] if isinstance(cells, pd.DataFrame) else cells[rows]


def as_numbers(
    cells: Cells, positions: np.ndarray, names: pd.Index, fields: Mapping[int, Field] | None = None
) -> Matrix:
    """These columns as floats, with NaN for a missing cell. Plain numbers need no `Field`."""
    is_frame = isinstance(cells, pd.DataFrame)
    if len(positions) < cells.shape[1]:
        cells = cells.take(positions, axis=1) if is_frame else cells[:, positions]
    dtypes = set(cells.dtypes.to_numpy()) if is_frame else set()
    if sparse.issparse(cells):
        numbers = sparse.csr_matrix(cells, dtype=np.float64, copy=True)
        numbers.sum_duplicates()
    elif all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        numbers = np.array(cells.to_numpy(np.float64), order="C") if is_frame else cells
        numbers = np.ascontiguousarray(numbers, np.float64)
    else:
        readers = [(fields or {}).get(j) or Field(names[j]) for j in positions.tolist()]
        columns = zip(readers, column_arrays(cells), strict=True)
        if any(isinstance(dtype, pd.SparseDtype) for dtype in dtypes):
            numbers = _sparse_numbers(columns, cells.shape)
        else:
            numbers = np.column_stack([field.floats(column) for field, column in columns])
    if len(infinite := find_cells(numbers, np.isinf)[1]):
        raise ValueError(f"Column {names[positions[infinite[0]]]!r} holds an infinite value.")
    return numbers


def _sparse_numbers(columns: Iterable[tuple[Field, Any]], shape: Any) -> sparse.csr_matrix:
    rows, values = [], []
    for field, column in columns:
        if isinstance(column.dtype, pd.SparseDtype) and column.dtype.fill_value == 0:
            rows.append(column.sp_index.indices)
            values.append(column.sp_values.astype(np.float64))
        else:
            floats = field.floats(column)
            rows.append(np.flatnonzero(floats))
            values.append(floats[rows[-1]])
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csc_matrix((np.concatenate(values), np.concatenate(rows), starts), shape).tocsr()


def find_cells(numbers: Matrix, condition: Any) -> tuple[np.ndarray, ...]:
    """The rows and columns of the cells that meet a condition, row by row."""
    if not sparse.issparse(numbers):
        return condition(numbers).nonzero()
    found = np.flatnonzero(condition(numbers.data))
    return np.searchsorted(numbers.indptr, found, side="right") - 1, numbers.indices[found]
