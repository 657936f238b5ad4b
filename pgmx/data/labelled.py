"""Features and labels side by side, encoded for independence tests only when those ask."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pgmx._running import notice
from pgmx.data.columns import (
    Kind,
    check_frame,
    check_known,
    column_kind,
    encode_states,
    list_names,
    name_order,
)
from pgmx.data.features import as_cells
from pgmx.data.labels import label_frame
from pgmx.data.roles import check_count, check_label_column, check_roles, name_list
from pgmx.data.table import MAX_STATES, Table, cut, encode, quantile_edges

# Two bytes a cell, so 2 GB.
MAX_CELLS = 1_000_000_000
_CELLS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Encoding:
    """What the user has said about the columns."""

    state_names: Mapping[Hashable, Sequence[Hashable]] | None = None
    discrete: Collection[Hashable] | None = None
    continuous: Collection[Hashable] | None = None
    n_bins: int = 2

    def check(self, known: Collection[Hashable]) -> None:
        check_count(self.n_bins, "n_bins", least=2)
        if self.n_bins > MAX_STATES:
            raise ValueError(f"n_bins must be at most {MAX_STATES:,}, not {self.n_bins:,}.")
        for role in ("state_names", "discrete", "continuous"):
            if (names := getattr(self, role)) is not None:
                check_known(names, known, f"column in {role}")
        discrete = {*(self.state_names or ()), *_listed(self.discrete)}
        if both := [name for name in _listed(self.continuous) if name in discrete]:
            raise ValueError(f"Declared both discrete and continuous: {list_names(both)}.")

    def kinds(self) -> dict[Hashable, Kind]:
        discrete = [*(self.state_names or ()), *_listed(self.discrete)]
        continuous = dict.fromkeys(_listed(self.continuous), Kind.CONTINUOUS)
        return dict.fromkeys(discrete, Kind.DISCRETE) | continuous

    def within(self, names: Collection[Hashable]) -> "Encoding":
        """What it says about these columns."""
        return Encoding(
            {name: states for name, states in (self.state_names or {}).items() if name in names},
            [name for name in _listed(self.discrete) if name in names],
            [name for name in _listed(self.continuous) if name in names],
            self.n_bins,
        )

    def apply(self, frame: pd.DataFrame) -> Table:
        return encode(frame, **vars(self.within(set(frame.columns))))


class LabelledData:
    """X is a DataFrame, or a numeric matrix whose features are named by their column numbers."""

    def __init__(self, X: Any, Y: Any, encoding: Encoding, *, bin_labels: bool = False):
        self.X, self.Y, self.encoding = _as_features(X), label_frame(Y)[0], encoding
        if self.X.shape[0] != len(self.Y):
            raise ValueError(f"X has {self.X.shape[0]} rows but Y has {len(self.Y)}.")
        _point_out_reordered_rows(X, Y)
        self.labels = name_list(self.Y.columns, "labels")
        self.features = name_list(getattr(self.X, "columns", range(self.X.shape[1])), "features")
        encoding.check({*self.labels, *self.features})
        self._feature_position = {name: j for j, name in enumerate(self.features)}
        self._table: Table | None = None
        # Tables without names of their own both count their columns from 0.
        shared = [label for label in self.labels if label in self._feature_position]
        if not all(isinstance(name, int) for name in shared):
            raise ValueError(f"A label cannot also be a feature: {list_names(shared)}.")
        self._label_keys = [f"label {label}" if shared else label for label in self.labels]
        self.Y = self.Y.set_axis(_flat_index(self._label_keys), axis=1).reset_index(drop=True)
        kinds = encoding.kinds()
        for label, (key, column) in zip(self.labels, self.Y.items(), strict=True):
            check_label_column(column.rename(label), declared_discrete=bin_labels or key in kinds)

    @classmethod
    def from_frame(
        cls,
        data: pd.DataFrame,
        labels: Iterable[Hashable],
        features: Iterable[Hashable] | None,
        encoding: Encoding,
    ) -> "LabelledData":
        """Split a table. By default, every column that is not a label is a feature."""
        check_frame(data)
        position = {name: j for j, name in enumerate(name_list(data.columns, "columns"))}
        encoding.check(position)
        labels = name_list(labels, "labels")
        if features is None:
            features = sorted(position.keys() - set(labels), key=position.__getitem__)
        features = name_list(features, "features")
        check_roles(labels, features, position)
        X, Y = (data.iloc[:, [position[name] for name in names]] for names in (features, labels))
        return cls(X, Y, encoding.within({*labels, *features}))

    @property
    def table(self) -> Table:
        """Every feature and label."""
        if self._table is None:
            self._table = self._encode()
        return self._table

    def _encode(self) -> Table:
        n_rows, n_columns = len(self.Y), len(self.labels) + len(self.features)
        if n_rows * n_columns > MAX_CELLS:
            raise ValueError(
                f"{n_rows:,} rows and {n_columns:,} columns are past the limit of {MAX_CELLS:,} "
                "cells. Drop rare features, or use ILFCompo with conditioning='propensity'."
            )
        if isinstance(self.X, pd.DataFrame):
            X = self.X.set_axis(_flat_index(self.features), axis=1)
            return _encode_frames(X, self.Y, self.encoding)
        labels = self.label_table()
        codes = np.empty((n_columns, n_rows), dtype=np.int16)
        n_states = _encode_matrix(self.X, self.encoding, codes)
        codes[len(self.features) :] = labels.codes
        states = tuple(tuple(range(n)) for n in n_states) + labels.states
        return replace(labels, names=(*self.features, *labels.names), states=states, codes=codes)

    def named_labels(self) -> pd.DataFrame:
        """Y under the user's names, and with the index of X."""
        index = getattr(self.X, "index", self.Y.index)
        return self.Y.set_axis(_flat_index(self.labels), axis=1).set_axis(index)

    def label_table(self) -> Table:
        """The labels alone."""
        return self.encoding.apply(self.Y)

    def label_variables(self, table: Table) -> list[int]:
        return table.variables(self._label_keys)

    def feature_variables(self) -> list[int]:
        """In the table's order, so that the order of the columns changes nothing."""
        return sorted(self.table.variables(self.features))

    def feature_names(self, variables: Iterable[int]) -> list[Hashable]:
        """The features among these variables, in the user's order."""
        positions = {self._feature_position.get(self.table.names[v], -1) for v in variables}
        return [self.features[j] for j in sorted(positions - {-1})]


def _listed(names: Collection[Hashable] | None) -> list[Hashable]:
    return [] if names is None else list(names)


def _flat_index(names: Sequence[Hashable]) -> pd.Index:
    return pd.Index(names, dtype=object, tupleize_cols=False)


def _as_features(X: Any) -> Any:
    if isinstance(X, pd.DataFrame):
        return (as_cells(X) if X.shape[1] else X).copy(deep=False)
    return pd.DataFrame(X) if getattr(X, "shape", ())[1:] == (0,) else as_cells(X)


def _point_out_reordered_rows(X: Any, Y: Any) -> None:
    if not isinstance(X, pd.DataFrame) or not isinstance(Y, pd.DataFrame | pd.Series):
        return
    if not X.index.equals(Y.index) and set(X.index) == set(Y.index):
        notice("X and Y have the same index in different orders. Rows are matched by position.")


def _encode_frames(X: pd.DataFrame, Y: pd.DataFrame, encoding: Encoding) -> Table:
    """What `encode` gives, with a short cut for the thousands of 0/1 columns of a bag of words."""
    kinds = encoding.kinds()
    columns = {name: (codes, states) for name, codes, states in _flags(X) if name not in kinds}
    others = X.iloc[:, [j for j, name in enumerate(X.columns.tolist()) if name not in columns]]
    table = encoding.apply(pd.concat([others.set_axis(Y.index), Y], axis=1))
    columns.update(zip(table.names, zip(table.codes, table.states, strict=True), strict=True))
    names = tuple(sorted(columns, key=name_order))
    codes, states = zip(*map(columns.get, names), strict=True)
    return replace(table, names=names, states=states, codes=np.array(codes, dtype=np.int16))


def _flags(X: pd.DataFrame) -> Iterator[tuple[Hashable, NDArray[Any], tuple[Hashable, ...]]]:
    """The name, codes and states of each column that holds both 0 and 1, and nothing else."""
    names, type_codes = X.columns.tolist(), [dtype.kind for dtype in X.dtypes]
    numeric = np.flatnonzero(np.isin(type_codes, list("biuf")))
    width = max(1, _CELLS_AT_ONCE // len(X))
    for start in range(0, len(numeric), width):
        positions = numeric[start : start + width]
        values = X.iloc[:, positions].to_numpy(np.float64, na_value=np.nan).T
        is_set = values != 0
        found = (values == is_set).all(axis=1) & is_set.any(axis=1) & ~is_set.all(axis=1)
        for j, codes in zip(positions[found], is_set[found], strict=True):
            yield names[j], codes, (False, True) if type_codes[j] == "b" else (0, 1)


def _encode_matrix(X: Any, encoding: Encoding, codes: NDArray[np.int16]) -> list[int]:
    """Write each column's codes, and return its number of states. Far quicker than a DataFrame."""
    kinds = encoding.kinds()
    columns = sparse.csc_array(X, copy=True) if sparse.issparse(X) else X
    if sparse.issparse(X):
        columns.sum_duplicates()
    n_states = []
    for j in range(X.shape[1]):
        if sparse.issparse(X):
            stored = slice(*columns.indptr[j : j + 2])
            values = np.zeros(X.shape[0], dtype=X.dtype)
            values[columns.indices[stored]] = columns.data[stored]
        else:
            values = np.ascontiguousarray(X[:, j])
        if j in kinds:
            declared = encoding.apply(pd.DataFrame({j: values}))
            codes[j] = declared.codes[0]
            n_states.append(len(declared.states[0]))
            continue
        if np.array_equal(values, is_set := values != 0):
            codes[j] = is_set
            n_states.append(2)
            continue
        if np.isinf(values).any():
            raise ValueError(f"Column {j} of X holds an infinite value.")
        column = pd.Series(values, name=j, copy=False)
        if column_kind(column) is Kind.DISCRETE:
            found, states = encode_states(column)
        else:
            numbers = values.astype(np.float64)
            found, states = cut(numbers, quantile_edges(numbers, encoding.n_bins))
        n_states.append(max(len(states), 1))
        codes[j] = np.where(found < 0, n_states[-1], found)
    return n_states
