"""Whatever a user passes as labels, as a DataFrame of clean cells."""

import re
from collections.abc import Collection, Hashable
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgmx.data import cleaning
from pgmx.data.columns import is_categorical
from pgmx.data.deciding import drop_gap_codes
from pgmx.data.frames import as_frame, as_table, frame_of, is_dict, one_row
from pgmx.data.raw_columns import Column, raw_columns

# A limit on what the learners hold in memory: see docs/limits.md.
MAX_LABEL_CELLS = 250_000_000
_CONTAINERS = list, tuple, set, frozenset, dict, np.ndarray
_WRITTEN_LIST = re.compile(r"""[\[({]['"].*['"],?[\])}]""")
# A column of lists shows itself long before this.
_INSPECTED_CELLS = 1_000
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
        check_label_cells("Rows × labels", *Y.shape)
        frame = pd.DataFrame(Y.toarray(), copy=False)
        form = "sparse matrix" if sparse.isspmatrix(Y) else "sparse array"
    else:
        array = label_array(Y)
        frame, form = pd.DataFrame(array, copy=False), "vector" if array.ndim == 1 else "array"
    as_frame(frame)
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
    elif (
        array.dtype.kind in "US"
        and not isinstance(Y, np.ndarray)
        and pd.isna(np.asarray(Y, object)).any()
    ):
        array = np.asarray(Y, object)  # NumPy would turn a gap into the text "nan"
    if array.ndim not in (1, 2):
        raise ValueError(f"Y must have rows and columns, not the shape {array.shape}.")
    return array


def _holds_lists(column: pd.Series) -> bool:
    """Also where a CSV file has turned them into text."""
    cells = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return any(
        _WRITTEN_LIST.fullmatch(cell) if isinstance(cell, str) else isinstance(cell, _CONTAINERS)
        for cell in cells.dropna().array[:_INSPECTED_CELLS].tolist()
    )


def clean_labels(
    frame: pd.DataFrame, declared: Collection[Hashable]
) -> tuple[pd.DataFrame, list[Column]]:
    """The labels with gaps for their marks and one spelling a state, and those that changed."""
    places = [
        place
        for place, (name, dtype) in enumerate(zip(frame.columns, frame.dtypes, strict=True))
        if name not in declared and not is_categorical(dtype) and dtype.kind in "iufOU"
    ]
    chosen = frame if len(places) == frame.shape[1] else frame.iloc[:, places]
    changed = {}
    for place, column in zip(places, raw_columns(chosen, {}, {}), strict=True):
        if not column.holds_numbers:
            cleaning.clean_classes(column)
        drop_gap_codes([column], [])
        if column.changes:
            changed[place] = column
    if not changed:
        return frame, []
    columns = [
        changed[j].cells() if j in changed else cells for j, (_, cells) in enumerate(frame.items())
    ]
    cleaned = frame_of(frame.columns.tolist(), columns, frame.index).set_axis(frame.columns, axis=1)
    return cleaned, list(changed.values())


def check_label_cells(what: str, *sizes: int) -> None:
    """Refuse a table of labels that is too large to hold."""
    if (n_cells := prod(map(int, sizes))) > MAX_LABEL_CELLS:
        raise ValueError(f"{what} is {n_cells:,}, past the limit of {MAX_LABEL_CELLS:,}.")


def check_row_order(X: Any, Y: Any, role: str = "Y") -> None:
    """Refuse tables whose indexes say that their rows do not match by position."""
    if not isinstance(X, pd.DataFrame) or not isinstance(Y, pd.DataFrame | pd.Series):
        return
    if len(X) == len(Y) and not X.index.equals(Y.index) and set(X.index) == set(Y.index):
        raise ValueError(
            f"X and {role} have the same index in different orders. Pass {role}.loc[X.index] to "
            f"match rows by index, or {role}.set_axis(X.index) to match them by position."
        )
