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
from pgmx.data.cells.columns import Column, Kind, is_sparse_number, unseen_values
from pgmx.data.cells.gap_codes import is_code
from pgmx.data.fields import Field, field_of
from pgmx.data.names import check_known, list_names
from pgmx.data.reading import report
from pgmx.data.reading.header import check_header
from pgmx.data.reading.kinds import find_quantities, read_columns, settle, whole_number_states
from pgmx.data.supervised.matrices import (
    Cells,
    Matrix,
    align,
    as_numbers,
    column_names,
    column_of,
    find_cells,
)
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

    def _indicators(self, cells: Cells) -> sparse.csr_matrix:
        rows, columns, width, unseen = [], [], 0, []
        for position, states in self.states.items():
            column = column_of(cells, position, self.names)
            codes = self.fields[position].codes(column)
            unseen += [(column.name, value) for value in unseen_values(column, codes)]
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


def learn_features(cells: Cells, discrete: Any = None, continuous: Any = None) -> Features:
    """Decide how to read each column, with one notice of what was changed or left out."""
    names = column_names(cells)
    kinds = Options(None, discrete, continuous).kinds(names)
    fields = _spans_of_array(cells) if isinstance(cells, np.ndarray) else {}
    positions = _positions_to_read(cells, {names.get_loc(name) for name in kinds}, fields)
    columns = _read_columns(cells, positions, kinds) if positions else []
    is_numeric = np.ones(len(names), dtype=bool)
    for position, column in zip(positions, columns, strict=True):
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


def _positions_to_read(cells: Cells, declared: set[int], spans: Mapping[int, Field]) -> list[int]:
    """A wide table is mostly sparse numbers, or an array, whose values need no closer look."""
    if isinstance(cells, pd.DataFrame):
        check_header(cells)
        dtypes = enumerate(cells.dtypes)
        return sorted(declared | {j for j, dtype in dtypes if not is_sparse_number(dtype)})
    ends = {end for field in spans.values() for end in field.span}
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
    frame = cells.iloc[:, positions] if is_frame else cells[:, positions]
    if not is_frame:
        frame = pd.DataFrame(frame.toarray() if sparse.issparse(frame) else frame, None, positions)
    columns = read_columns(frame, kinds)
    # Digits that came as text may have been made so because they are codes.
    spelt = [column for column in whole_number_states(columns) if column.texts]
    find_quantities(spelt, columns, np.ones(len(frame)))
    for column in columns:
        is_plain = column.kind is Kind.DISCRETE and not column.is_declared
        is_plain &= bool(column.notation) or not column.texts
        held = pd.api.types.infer_dtype(column.values)
        if (is_plain and held in ("integer", "floating", "boolean", "empty")) or not (
            is_frame or column.is_declared
        ):
            column.kind = Kind.CONTINUOUS
        settle(column)
    return columns


def _medians(numbers: Matrix) -> np.ndarray:
    medians = np.zeros(numbers.shape[1])
    columns = np.arange(numbers.shape[1])
    if sparse.issparse(numbers):  # the median of a column that is mostly zeros is zero
        columns = np.flatnonzero(2 * numbers.getnnz(axis=0) >= numbers.shape[0])
        numbers = numbers[:, columns].toarray()
    medians[columns] = pd.DataFrame(numbers).median().fillna(0)
    return medians
