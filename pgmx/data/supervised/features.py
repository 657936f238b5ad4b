"""Any table of features as one matrix of numbers, read the same way at fit and at prediction.

Numbers pass through as they are, and times as seconds. Text, categories and columns declared
discrete become one indicator for each state. A missing number becomes its column's median, and is
marked in a further column if training had such gaps. A missing or unseen state sets no indicator.
"""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgmx._running import notice
from pgmx._stored import stored_as
from pgmx.data.cells.columns import Column, Kind, unseen_values
from pgmx.data.cells.gap_codes import is_code
from pgmx.data.fields import Field, field_of
from pgmx.data.frames import column_arrays, column_names
from pgmx.data.names import check_known, list_names
from pgmx.data.reading import report
from pgmx.data.reading.header import check_header
from pgmx.data.reading.kinds import find_quantities, read_columns, settle, whole_number_states
from pgmx.data.supervised.matrices import Cells, Matrix, align, as_numbers, find_cells
from pgmx.data.table import Options
from pgmx.exceptions import DataWarning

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

    def matrix_columns(self, names: Iterable[Hashable]) -> np.ndarray:
        """The columns of the matrix that come from these features."""
        check_known(names, self.names, "feature")
        indicators = [[column] * len(states) for column, states in self.states.items()]
        origins = np.concatenate([self.numeric, self.numeric[self.gapped], *indicators])
        return np.flatnonzero(np.isin(origins, [self.names.get_loc(name) for name in names]))

    def align(self, X: Any, owner: str) -> Cells:
        return align(X, self.names, owner)

    def encode(self, cells: Cells) -> Matrix:
        """The matrix for aligned cells."""
        numbers = self._numbers(cells)
        rows, columns = find_cells(numbers, np.isnan)
        if len(rows):
            numbers = numbers.copy()
            values = numbers.data if sparse.issparse(numbers) else numbers
            values[np.isnan(values)] = self.medians[columns]
        width = len(self.gapped) + sum(map(len, self.states.values()))
        is_sparse = self.came_sparse or sparse.issparse(numbers)
        if not width:
            return sparse.csr_matrix(numbers) if is_sparse else numbers
        is_marked = np.isin(columns, self.gapped)
        marks = rows[is_marked], self.gapped.searchsorted(columns[is_marked])
        ones, shape = np.hstack([marks, *self._indicators(cells)]), (cells.shape[0], width)
        if is_sparse or width - len(self.gapped) > _MOST_DENSE_INDICATORS:
            flags = sparse.csr_matrix((np.ones(ones.shape[1]), ones), shape)
            return sparse.hstack([sparse.csr_matrix(numbers), flags], format="csr")
        flags = np.zeros(shape)
        flags[*ones] = 1
        return np.hstack([numbers, flags])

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
        # Most new rows leave some span, and a look at those cells alone is far quicker.
        fields = {place: self.fields[self.numeric[place]] for place in set(places.tolist())}
        outside = set(zip(places.tolist(), numbers[rows, places].tolist(), strict=True))
        suspect = {place for place, value in outside if fields[place].clock or is_code(value)}
        numbers = numbers.copy() if suspect else numbers
        for place in sorted(suspect):
            numbers[:, place] = fields[place].without_codes(numbers[:, place])
        return numbers

    def _indicators(self, cells: Cells) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each column of states, the rows and columns of its ones, counted from the marks'."""
        ones, start, unseen = [], len(self.gapped), []
        columns = column_arrays(cells, list(self.states))
        for (position, states), column in zip(self.states.items(), columns, strict=True):
            field = self.fields[position]
            codes = field.codes(column)
            unseen += [(field.name, value) for value in unseen_values(column, codes)]
            ones.append((np.flatnonzero(codes >= 0), start + codes[codes >= 0]))
            start += len(states)
        if unseen:
            notice(
                "These (column, value) pairs were not seen in training, and count as missing: "
                f"{list_names(unseen, 5)}.",
                DataWarning,
            )
        return ones


def learn_features(
    cells: Cells, discrete: Any = None, continuous: Any = None, most_codes: int = 0
) -> Features:
    """Decide how to read each column, with one notice of what was changed or left out.

    Whole numbers stay numbers, unless they have from three to `most_codes` values.
    """
    names = column_names(cells)
    kinds = Options(None, discrete, continuous).kinds(names)
    fields: dict[int, Field] = {}
    is_read = np.zeros(len(names), bool)
    # A wide table is mostly sparse numbers, or an array, whose values need no closer look.
    if is_frame := isinstance(cells, pd.DataFrame):
        check_header(cells)
        is_read[:] = [
            not (isinstance(t, pd.SparseDtype) and t.kind in "biuf") for t in cells.dtypes
        ]
    elif isinstance(cells, np.ndarray):
        ends = np.array([np.fmin.reduce(cells), np.fmax.reduce(cells)], float)
        fields = {j: Field(j, span=(low, high)) for j, (low, high) in enumerate(ends.T.tolist())}
        is_read[:] = most_codes or any(is_code(end, alone=True) for end in set(ends.flat) - {-1})
    is_read[[names.get_loc(name) for name in kinds]] = True
    positions = np.flatnonzero(is_read).tolist()
    raw = map(Column.of, names[positions].tolist(), column_arrays(cells, positions))
    columns = read_columns(raw, kinds)
    # Digits that came as text may have been made so because they are codes.
    spelt = [column for column in whole_number_states(columns) if column.texts]
    find_quantities(spelt, columns, np.ones(cells.shape[0]))
    is_numeric = np.ones(len(names), dtype=bool)
    for position, column in zip(positions, columns, strict=True):
        if _stays_number(column, most_codes) or (column.kind is Kind.IDENTIFIER and not is_frame):
            column.kind = Kind.CONTINUOUS
        settle(column)
        is_numeric[position] = column.kind is Kind.CONTINUOUS
        fields.pop(position, None)
        if not (field := field_of(column)).is_ignored:
            fields[position] = field
    left_out = [column.name for column in columns if column.kind is Kind.IDENTIFIER]
    report.say(report.changes(columns) + report.identifiers(left_out))

    numeric, none = np.flatnonzero(is_numeric), np.zeros(0, int)
    features = Features(names, numeric, none, none, dict(sorted(fields.items())), False)
    numbers = features._numbers(cells)
    gapped = np.unique(find_cells(numbers, np.isnan)[1])
    return replace(
        features, medians=_medians(numbers), gapped=gapped, came_sparse=sparse.issparse(numbers)
    )


def _stays_number(column: Column, most_codes: int) -> bool:
    """Whether its states are plain numbers or booleans, which a learner takes by their values."""
    if column.kind is not Kind.DISCRETE or column.is_declared:
        return False
    if column.dtype.kind in "iuf":
        return not 2 < len(column.values) <= most_codes
    held = pd.api.types.infer_dtype(column.values)
    is_plain = held in ("integer", "floating", "boolean", "empty")
    return is_plain and (bool(column.notation) or not column.texts)


def _medians(numbers: Matrix) -> np.ndarray:
    medians = np.zeros(numbers.shape[1])
    columns = np.arange(numbers.shape[1])
    if sparse.issparse(numbers):  # the median of a column that is mostly zeros is zero
        columns = np.flatnonzero(2 * numbers.getnnz(axis=0) >= numbers.shape[0])
        numbers = numbers[:, columns].toarray()
    medians[columns] = pd.DataFrame(numbers).median().fillna(0)
    return medians
