"""Whatever a user passes as labels, as a DataFrame."""

import re
from collections.abc import Set
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgmx.data.cells.columns import N_SAMPLED, is_categorical
from pgmx.data.dataset import MAX_BYTES
from pgmx.data.frames import as_frame, as_table, is_dict, one_row

# The tests of all pairs of labels are held in memory: see docs/limits.md.
_MAX_LABELS = 5_000
_WRITTEN_LIST = re.compile(r"""[\[({]['"].*['"],?[\])}]""")
_ONE_COLUMN_A_LABEL = (
    "Y must have one column for each label. Turn lists of labels into columns with "
    "sklearn.preprocessing.MultiLabelBinarizer."
)


def label_frame(Y: Any) -> tuple[pd.DataFrame, str]:
    """`Y` as a DataFrame, and the form that it came in."""
    if Y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    Y = one_row(Y) if is_dict(Y) else as_table(Y)
    if isinstance(Y, pd.DataFrame):
        frame, form = Y, "frame"
    elif isinstance(Y, pd.Series):
        frame, form = Y.to_frame(), "series"
    elif sparse.issparse(Y):
        check_size(Y.shape[0], prod(Y.shape[1:]))  # before it is made dense
        frame = pd.DataFrame(Y.toarray(), copy=False)
        form = "sparse matrix" if sparse.isspmatrix(Y) else "sparse array"
    else:
        array = label_array(Y)
        frame, form = pd.DataFrame(array, copy=False), "vector" if array.ndim == 1 else "array"
    check_size(0, as_frame(frame).shape[1])
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O" and _holds_lists(frame.iloc[:, position]):
            raise ValueError(_ONE_COLUMN_A_LABEL)
    return frame, form


def label_array(Y: Any) -> np.ndarray:
    try:
        array = np.asarray(Y)
    except ValueError as error:
        raise ValueError(_ONE_COLUMN_A_LABEL) from error
    if isinstance(Y, np.ma.MaskedArray) and Y.mask.any():
        array = np.where(Y.mask, np.nan if array.dtype.kind in "iuf" else None, array)  # type: ignore[arg-type]
    elif array.dtype.kind in "US" and pd.isna(objects := np.asarray(Y, object)).any():
        array = objects  # NumPy would turn a list's gap into the text "nan"
    if array.ndim not in (1, 2):
        raise ValueError(f"Y must have rows and columns, not the shape {array.shape}.")
    return array


def _holds_lists(column: pd.Series) -> bool:
    """Also where a CSV file has turned them into text."""
    cells = column.cat.categories if is_categorical(column.dtype) else column
    return any(
        _WRITTEN_LIST.fullmatch(cell)
        if isinstance(cell, str)
        else isinstance(cell, list | tuple | Set | dict | np.ndarray)
        for cell in cells.dropna().array[:N_SAMPLED].tolist()
    )


def check_size(n_rows: int, n_labels: int, what: str = "labels") -> None:
    if n_labels > _MAX_LABELS:
        raise ValueError(
            f"{n_labels:,} {what} are past the limit of {_MAX_LABELS:,}. Drop rare ones."
        )
    check_label_cells(f"Rows × {what}", n_rows, n_labels)


def check_label_cells(what: str, *sizes: int) -> None:
    """Refuse a table of labels whose floats are too many to hold."""
    if (n_cells := prod(map(int, sizes))) > (most := MAX_BYTES // 8):
        raise ValueError(f"{what} is {n_cells:,}, past the limit of {most:,}.")


def check_rows(X: Any, Y: Any, n_rows: int, role: str = "Y") -> None:
    """Refuse a `Y` of so many rows, if their number or its index says that they are not X's."""
    if X.shape[0] != n_rows:
        raise ValueError(f"X has {X.shape[0]} rows but {role} has {n_rows}.")
    have_indexes = isinstance(X, pd.DataFrame) and isinstance(Y, pd.DataFrame | pd.Series)
    if have_indexes and not X.index.equals(Y.index) and set(X.index) == set(Y.index):
        raise ValueError(
            f"X and {role} have the same index in different orders. Pass {role}.loc[X.index] to "
            f"match rows by index, or {role}.set_axis(X.index) to match them by position."
        )
