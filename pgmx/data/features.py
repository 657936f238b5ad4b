"""Any table of features as one matrix of numbers, read the same way at fit and at prediction.

Numbers pass through as they are, and times as seconds. Text, categories and columns declared
discrete become one indicator for each state. A missing number becomes its column's median, and is
marked in a further column if training had such gaps. A missing or unseen state sets no indicator.
"""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from pgmx._running import notice
from pgmx._stored import stored_as
from pgmx.data.columns import (
    Kind,
    check_frame,
    column_kind,
    declared_kinds,
    encode_states,
    numeric_values,
    point_out_lookalikes,
)
from pgmx.data.names import check_known, list_names
from pgmx.data.state_lookup import read_states

Matrix = Any  # an array of floats, or a CSR matrix
Cells = Any  # a DataFrame, or a Matrix with NaN for a missing cell

# Past this many indicators the matrix is sparse, even if the table was not.
_MOST_DENSE_INDICATORS = 1_000
_EPOCH = pd.Timestamp("1970", tz="UTC")
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}


@stored_as("classifier features")
@dataclass(frozen=True, eq=False)
class Features:
    """How to read each column. Columns are known by their position in `names`."""

    names: pd.Index
    numeric: np.ndarray
    medians: np.ndarray
    gapped: np.ndarray
    """The places in `numeric` of the columns that had gaps in training."""
    states: Mapping[int, tuple[Hashable, ...]]
    came_sparse: bool

    @property
    def origins(self) -> np.ndarray:
        """For each column of the matrix, the position of the feature that it comes from."""
        indicators = [[column] * len(states) for column, states in self.states.items()]
        return np.concatenate([self.numeric, self.numeric[self.gapped], *indicators]).astype(int)

    def matrix_columns(self, names: Iterable[Hashable]) -> np.ndarray:
        """The columns of the matrix that come from these features."""
        check_known(names, self.names, "feature")
        return np.flatnonzero(np.isin(self.origins, [self.names.get_loc(name) for name in names]))

    def align(self, X: Any, owner: str) -> Cells:
        return align(X, self.names, owner)

    def encode(self, cells: Cells) -> Matrix:
        """The matrix for aligned cells."""
        numbers = as_numbers(cells, self.numeric, self.names)
        rows, columns = _find(numbers, np.isnan)
        if len(rows):
            numbers = numbers.copy()
            values = numbers.data if sparse.issparse(numbers) else numbers
            values[np.isnan(values)] = self.medians[columns]
        blocks = [numbers]
        if len(self.gapped):
            missing = sparse.csr_matrix((np.ones(len(rows)), (rows, columns)), numbers.shape)
            blocks.append(missing[:, self.gapped])
        if self.states:
            blocks.append(self._indicators(cells))
        n_indicators = sum(map(len, self.states.values()))
        if self.came_sparse or sparse.issparse(numbers) or n_indicators > _MOST_DENSE_INDICATORS:
            return sparse.hstack([sparse.csr_matrix(block) for block in blocks], format="csr")
        if len(blocks) == 1:
            return numbers
        return np.hstack([numbers, *(block.toarray() for block in blocks[1:])])

    def with_state_numbers(self, matrix: Matrix) -> Matrix:
        """An encoded matrix with each category's indicators folded into one column of codes."""
        plain = sparse.identity(len(self.numeric) + len(self.gapped))
        codes = [np.arange(1.0, len(states) + 1)[:, None] for states in self.states.values()]
        return matrix @ sparse.block_diag([plain, *codes], format="csr") if codes else matrix

    def _indicators(self, cells: Cells) -> sparse.csr_matrix:
        rows, columns, width, unseen = [], [], 0, []
        for position, states in self.states.items():
            codes, strangers = read_states(column_of(cells, position, self.names), states)
            unseen += [(self.names[position], value) for value in strangers]
            rows.append(np.flatnonzero(codes >= 0))
            columns.append(width + codes[rows[-1]])
            width += len(states)
        if unseen:
            notice(
                "These (column, value) pairs were not seen in training, and count as missing: "
                f"{list_names(unseen, 5)}."
            )
        ones = np.concatenate(rows), np.concatenate(columns)
        return sparse.csr_matrix((np.ones(len(ones[0])), ones), (cells.shape[0], width))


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
        notice(f"X came without column names {when}, so columns are matched by position.")
    return cells


_positions = lru_cache(pd.RangeIndex)


def column_names(cells: Cells) -> pd.Index:
    return cells.columns if isinstance(cells, pd.DataFrame) else pd.RangeIndex(cells.shape[1])


def take_rows(cells: Cells, rows: np.ndarray) -> Cells:
    return cells.iloc[rows] if isinstance(cells, pd.DataFrame) else cells[rows]


def learn_features(
    cells: Cells,
    discrete: Collection[Hashable] | None = None,
    continuous: Collection[Hashable] | None = None,
) -> Features:
    """Decide how to read each column, and give notice of those that are left out."""
    named, names = isinstance(cells, pd.DataFrame), column_names(cells)
    kinds = declared_kinds(names, discrete, continuous)
    declared = {names.get_loc(name): kind for name, kind in kinds.items()}
    is_numeric = np.ones(len(names), dtype=bool)
    states, identifiers = {}, []
    # A wide table is mostly sparse numbers, which need no look at their values.
    dtypes = enumerate(cells.dtypes if named else ())
    doubtful = {position for position, dtype in dtypes if not _is_sparse_number(dtype)}
    for position in sorted(doubtful | declared.keys()):
        column = column_of(cells, position, names)
        kind = declared.get(position) or _feature_kind(column)
        is_numeric[position] = kind is Kind.CONTINUOUS
        if kind is Kind.CONTINUOUS:
            continue
        found = encode_states(column)[1]
        if not isinstance(column.dtype, pd.CategoricalDtype):
            point_out_lookalikes(column.name, found)
        if kind is Kind.IDENTIFIER:
            identifiers.append(column.name)
        else:
            states[position] = found
    if identifiers:
        notice(
            f"These columns are identifier-like, so they are left out: {list_names(identifiers)}. "
            "Name one in discrete= or continuous= to use it."
        )

    numeric = np.flatnonzero(is_numeric)
    numbers = as_numbers(cells, numeric, names)
    gapped = np.unique(_find(numbers, np.isnan)[1])
    return Features(names, numeric, _medians(numbers), gapped, states, sparse.issparse(numbers))


def as_cells(X: Any) -> Cells:
    """Check that `X` is a table with rows and columns, without copying it where possible."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return X  # scikit-learn's check would take longer than predicting one row
    if isinstance(X, Mapping) and not sparse.issparse(X):
        X = one_row(X)
    if not isinstance(X, pd.DataFrame) and hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if isinstance(X, pd.DataFrame):
        check_frame(X)
        return X
    if not sparse.issparse(X):
        # NumPy would turn the numbers in a list that also holds text into text.
        array = np.asarray(X)
        X = np.asarray(X, dtype=object) if array.dtype.kind in "US" else array
    X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")
    return X if X.dtype.kind in "biuf" else pd.DataFrame(X).infer_objects()


def read_weights(sample_weight: Any, cells: Cells) -> np.ndarray | None:
    """One weight for each row, by position."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(cells.shape[0], sample_weight)
    column = _for_each_row(sample_weight, cells, "sample_weight")
    weights = pd.to_numeric(column, errors="coerce").to_numpy(float, copy=True, na_value=np.nan)
    if len(wrong := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        raise ValueError(
            "sample_weight must hold finite numbers that are not negative. "
            f"See rows {list_names(wrong.tolist(), 5)}."
        )
    if not weights.any():
        raise ValueError("sample_weight must hold at least one non-zero weight.")
    return weights


def read_groups(groups: Any, cells: Cells) -> np.ndarray | None:
    """One number for each row, by position, which the rows of a group share."""
    if groups is None:
        return None
    numbers = pd.factorize(_for_each_row(groups, cells, "groups"))[0]
    if len(gaps := np.flatnonzero(numbers < 0)):
        raise ValueError(f"groups is missing in rows {list_names(gaps.tolist(), 5)}.")
    return numbers


def _for_each_row(values: Any, cells: Cells, role: str) -> pd.Series:
    array = np.asarray(values, dtype=object if isinstance(values, list) else None)
    if array.shape != cells.shape[:1]:
        raise ValueError(
            f"{role} must have one value for each of the {cells.shape[0]} rows, "
            f"not the shape {array.shape}."
        )
    return pd.Series(array)


def one_row(x: Any) -> Any:
    """A row given as a Series, a dict or a flat array, as a table."""
    if isinstance(x, pd.Series) or (isinstance(x, Mapping) and not sparse.issparse(x)):
        if several := [name for name, value in x.items() if np.ndim(value)]:
            raise TypeError(
                f"A dict is one row, but it gives {list_names(several, 3)} several values. "
                "Pass several rows as a DataFrame."
            )
        return pd.DataFrame({name: [value] for name, value in x.items()})
    if np.ndim(x) == 1:
        return x.reshape(1, -1) if hasattr(x, "reshape") else [x]
    return x


def column_of(cells: Cells, position: int, names: pd.Index) -> pd.Series:
    if isinstance(cells, pd.DataFrame):
        column = cells.iloc[:, position]
    else:
        values = cells[:, [position]]
        column = pd.Series((values.toarray() if sparse.issparse(values) else values)[:, 0])
    column.name = names[position]
    return column


def _is_sparse_number(dtype: Any) -> bool:
    return isinstance(dtype, pd.SparseDtype) and dtype.kind in "biuf"


def _feature_kind(column: pd.Series) -> Kind:
    """The rule for columns, except that whole numbers and times keep their order."""
    if column.dtype.kind in "mM":
        return Kind.CONTINUOUS
    if column.dtype.kind == "c":
        raise ValueError(f"Column {column.name!r} holds complex numbers.")
    kind = column_kind(column)
    holds_numbers = column.dtype.kind in "biuf" or pd.api.types.infer_dtype(column) in _NUMBERS
    return Kind.CONTINUOUS if kind is Kind.DISCRETE and holds_numbers else kind


def as_numbers(cells: Cells, positions: np.ndarray, names: pd.Index) -> Matrix:
    """These columns as floats, with NaN for a missing cell."""
    dtypes = set(cells.dtypes.to_numpy()[positions]) if isinstance(cells, pd.DataFrame) else set()
    if not isinstance(cells, pd.DataFrame):
        chosen = cells if len(positions) == cells.shape[1] else cells[:, positions]
        if sparse.issparse(chosen):
            numbers = sparse.csr_matrix(chosen, dtype=np.float64, copy=True)
            numbers.sum_duplicates()
        else:
            numbers = np.ascontiguousarray(chosen, dtype=np.float64)
    elif any(isinstance(dtype, pd.SparseDtype) for dtype in dtypes):
        numbers = _sparse_numbers(cells.iloc[:, positions])
    elif all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        chosen = cells if len(positions) == cells.shape[1] else cells.iloc[:, positions]
        numbers = np.array(chosen.to_numpy(np.float64), order="C")
    else:
        numbers = np.empty((len(cells), len(positions)))
        for place, position in enumerate(positions):
            numbers[:, place] = _floats(column_of(cells, position, names))
    if len(infinite := _find(numbers, np.isinf)[1]):
        raise ValueError(f"Column {names[positions[infinite[0]]]!r} holds an infinite value.")
    return numbers


def _floats(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "mM":  # as seconds, whatever the column's unit
        is_date = column.dtype.kind == "M"
        spans = pd.to_datetime(column, utc=True) - _EPOCH if is_date else column
        column = spans.dt.total_seconds()
    return numeric_values(column)


def _sparse_numbers(frame: pd.DataFrame) -> sparse.csr_matrix:
    rows, values = [], []
    for _, column in frame.items():
        if isinstance(column.dtype, pd.SparseDtype) and column.dtype.fill_value == 0:
            rows.append(column.array.sp_index.indices)
            values.append(column.array.sp_values.astype(np.float64))
        else:
            floats = _floats(column)
            rows.append(np.flatnonzero(floats))
            values.append(floats[rows[-1]])
    starts = np.cumsum([0, *map(len, rows)])
    parts = np.concatenate(values), np.concatenate(rows), starts
    return sparse.csc_matrix(parts, frame.shape).tocsr()


def _find(numbers: Matrix, condition: np.ufunc) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the cells that meet a condition, row by row."""
    if not sparse.issparse(numbers):
        rows, columns = np.nonzero(condition(numbers))
        return rows, columns
    found = np.flatnonzero(condition(numbers.data))
    return np.searchsorted(numbers.indptr, found, side="right") - 1, numbers.indices[found]


def _medians(numbers: Matrix) -> np.ndarray:
    medians = np.zeros(numbers.shape[1])
    columns = np.arange(numbers.shape[1])
    if sparse.issparse(numbers):  # the median of a column that is mostly zeros is zero
        columns = np.flatnonzero(2 * numbers.getnnz(axis=0) >= numbers.shape[0])
        numbers = numbers[:, columns].toarray()
    medians[columns] = pd.DataFrame(numbers).median().fillna(0)
    return medians
