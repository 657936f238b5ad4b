"""Any table of features as one matrix of numbers, read the same way at fit and at prediction.

Numbers pass through as they are, and times as seconds. Text, categories and columns declared
discrete become one indicator for each state. A missing number becomes its column's median, and is
marked in a further column if training had such gaps. A missing or unseen state sets no indicator.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from pgmx._running import notice
from pgmx._stored import stored_as
from pgmx.data import deciding, report
from pgmx.data.cells.gap_codes import are_placeholders, is_code
from pgmx.data.cleaning import Column
from pgmx.data.columns import UNSEEN, Kind, declared_kinds, encode_states, is_sparse_number
from pgmx.data.fields import Field
from pgmx.data.frames import as_frame, as_table, is_dict, one_row
from pgmx.data.names import check_known, list_names
from pgmx.data.rows.header import check_header
from pgmx.exceptions import DataWarning

Matrix = Any  # an array of floats, or a CSR matrix
Cells = Any  # a DataFrame, or a Matrix with NaN for a missing cell

# Past this many indicators the matrix is sparse, even if the table was not.
_MOST_DENSE_INDICATORS = 1_000


@stored_as("classifier features")
@dataclass(frozen=True, eq=False)
class Features:
    """How to read each column. Columns are known by their position in `names`."""

    names: pd.Index
    numeric: np.ndarray
    medians: np.ndarray
    gapped: np.ndarray
    """The places in `numeric` of the columns that had gaps in training."""
    fields: Mapping[int, Field]
    """By position. Sparse numbers have none, and nor have columns that are left out."""
    came_sparse: bool

    @cached_property
    def states(self) -> dict[int, tuple[Hashable, ...]]:
        return {position: field.states for position, field in self.fields.items() if field.states}

    @cached_property
    def _spans(self) -> np.ndarray:
        """Each number's least and greatest value in training, outside which a code may lie."""
        fields = (self.fields.get(position, Field(None)) for position in self.numeric.tolist())
        return np.array([field.span for field in fields]).reshape(-1, 2).T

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
        numbers = self._numbers(cells)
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

    def _numbers(self, cells: Cells) -> Matrix:
        numbers = as_numbers(cells, self.numeric, self.names, self.fields)
        if sparse.issparse(numbers):
            coded = [j for j, field in self.fields.items() if field.gap_codes and not field.states]
            for position in coded:
                is_gap = np.isin(numbers.data, self.fields[position].gap_codes)
                numbers.data[is_gap & (self.numeric[numbers.indices] == position)] = np.nan
            return numbers
        least, greatest = self._spans
        rows, places = np.nonzero((numbers < least) | (numbers > greatest))
        if not len(rows):
            return numbers
        values, which = np.unique(numbers[rows, places], return_inverse=True)
        may_be_code = np.array([*map(is_code, values)], bool) | are_placeholders(values)
        outside = np.unique(places[may_be_code[which]])
        numbers = numbers.copy() if len(outside) else numbers
        for place in outside:
            numbers[:, place] = self.fields[self.numeric[place]].without_codes(numbers[:, place])
        return numbers

    def _indicators(self, cells: Cells) -> sparse.csr_matrix:
        rows, columns, width, unseen = [], [], 0, []
        for position, states in self.states.items():
            column = column_of(cells, position, self.names)
            codes = self.fields[position].codes(column)
            if UNSEEN in codes:
                values = encode_states(column[codes == UNSEEN].astype(object))[1]
                unseen += [(column.name, value) for value in values]
            rows.append(np.flatnonzero(codes >= 0))
            columns.append(width + codes[rows[-1]])
            width += len(states)
        if unseen:
            notice(
                "These (column, value) pairs were not seen in training, and count as missing: "
                f"{list_names(unseen, 5)}.",
                DataWarning,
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
        notice(
            f"X came without column names {when}, so columns are matched by position.", DataWarning
        )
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
    """Decide how to read each column, with one notice of what was changed or left out."""
    names = column_names(cells)
    kinds = declared_kinds(names, discrete, continuous)
    positions = _positions_to_read(cells, {names.get_loc(name) for name in kinds})
    columns = _read_columns(cells, positions, kinds) if positions else []
    fields = _spans_of_array(cells) if isinstance(cells, np.ndarray) else {}
    is_numeric = np.ones(len(names), dtype=bool)
    for position, column in zip(positions, columns, strict=True):
        is_numeric[position] = column.kind is Kind.CONTINUOUS
        fields.pop(position, None)
        if not (field := deciding.field_of(column)).is_ignored:
            fields[position] = field
    left_out = [column.name for column in columns if column.kind is Kind.IDENTIFIER]
    report.say(report.changes(columns) + report.identifiers(left_out))

    numeric, none = np.flatnonzero(is_numeric), np.zeros(0, int)
    features = Features(names, numeric, none, none, dict(sorted(fields.items())), False)
    numbers = features._numbers(cells)
    gapped = np.unique(_find(numbers, np.isnan)[1])
    return replace(
        features, medians=_medians(numbers), gapped=gapped, came_sparse=sparse.issparse(numbers)
    )


def _positions_to_read(cells: Cells, declared: set[int]) -> list[int]:
    """A wide table is mostly sparse numbers, or an array, whose values need no closer look."""
    if isinstance(cells, pd.DataFrame):
        check_header(cells)
        dtypes = enumerate(cells.dtypes)
        return sorted(declared | {j for j, dtype in dtypes if not is_sparse_number(dtype)})
    if not sparse.issparse(cells):
        ends = {end for field in _spans_of_array(cells).values() for end in field.span}
        if any(is_code(end, alone=True) for end in ends - {-1}):
            return list(range(cells.shape[1]))
    return sorted(declared)


def _spans_of_array(cells: np.ndarray) -> dict[int, Field]:
    least, greatest = (end.reduce(cells).astype(float).tolist() for end in (np.fmin, np.fmax))
    return {j: Field(j, span=span) for j, span in enumerate(zip(least, greatest, strict=True))}


def _read_columns(
    cells: Cells, positions: list[int], kinds: Mapping[Hashable, Kind]
) -> list[Column]:
    """As for any table, except that whole numbers keep their order."""
    is_frame = isinstance(cells, pd.DataFrame)
    if is_frame:
        frame = cells.iloc[:, positions]
    else:
        chosen = cells[:, positions]
        frame = pd.DataFrame(
            chosen.toarray() if sparse.issparse(chosen) else chosen, None, positions
        )
    columns = deciding.read_columns(frame, kinds)
    # Digits that came as text may have been made so because they are codes.
    spelt = [column for column in deciding.whole_number_states(columns) if column.texts]
    deciding.find_quantities(spelt, columns, np.ones(len(frame)))
    for column in columns:
        is_plain = column.kind is Kind.DISCRETE and not column.is_declared
        is_plain &= bool(column.notation) or not column.texts
        held = pd.api.types.infer_dtype(column.values)
        if (is_plain and held in ("integer", "floating", "boolean", "empty")) or not (
            is_frame or column.is_declared
        ):
            column.kind = Kind.CONTINUOUS
        deciding.settle(column)
    return columns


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


def column_of(cells: Cells, position: int, names: pd.Index) -> pd.Series:
    if isinstance(cells, pd.DataFrame):
        column = cells.iloc[:, position]
    else:
        values = cells[:, [position]]
        column = pd.Series((values.toarray() if sparse.issparse(values) else values)[:, 0])
    column.name = names[position]
    return column


def as_numbers(
    cells: Cells, positions: np.ndarray, names: pd.Index, fields: Mapping[int, Field] | None = None
) -> Matrix:
    """These columns as floats, with NaN for a missing cell."""

    def floats(position: int) -> np.ndarray:
        field = (fields or {}).get(position) or Field(names[position])
        return field.floats(column_of(cells, position, names))

    dtypes = set(cells.dtypes.to_numpy()[positions]) if isinstance(cells, pd.DataFrame) else set()
    if not isinstance(cells, pd.DataFrame):
        chosen = cells if len(positions) == cells.shape[1] else cells[:, positions]
        if sparse.issparse(chosen):
            numbers = sparse.csr_matrix(chosen, dtype=np.float64, copy=True)
            numbers.sum_duplicates()
        else:
            numbers = np.ascontiguousarray(chosen, dtype=np.float64)
    elif any(isinstance(dtype, pd.SparseDtype) for dtype in dtypes):
        numbers = _sparse_numbers(cells, positions, floats)
    elif all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        chosen = cells if len(positions) == cells.shape[1] else cells.iloc[:, positions]
        numbers = np.array(chosen.to_numpy(np.float64), order="C")
    else:
        numbers = np.empty((len(cells), len(positions)))
        for place, position in enumerate(positions):
            numbers[:, place] = floats(position)
    if len(infinite := _find(numbers, np.isinf)[1]):
        raise ValueError(f"Column {names[positions[infinite[0]]]!r} holds an infinite value.")
    return numbers


def _sparse_numbers(
    frame: pd.DataFrame, positions: np.ndarray, read: Callable[[int], np.ndarray]
) -> sparse.csr_matrix:
    rows, values = [], []
    for position, (_, column) in zip(positions, frame.iloc[:, positions].items(), strict=True):
        if isinstance(column.dtype, pd.SparseDtype) and column.dtype.fill_value == 0:
            rows.append(column.array.sp_index.indices)
            values.append(column.array.sp_values.astype(np.float64))
        else:
            floats = read(position)
            rows.append(np.flatnonzero(floats))
            values.append(floats[rows[-1]])
    starts = np.cumsum([0, *map(len, rows)])
    parts = np.concatenate(values), np.concatenate(rows), starts
    return sparse.csc_matrix(parts, (len(frame), len(positions))).tocsr()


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
