"""Features and labels side by side, encoded for independence tests only when those ask."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgmx.data.columns import Kind, check_frame, declared_kinds
from pgmx.data.dataset import Dataset
from pgmx.data.features import as_cells
from pgmx.data.labels import check_row_order, label_frame
from pgmx.data.mixed_table import encode_mixed
from pgmx.data.names import list_names
from pgmx.data.roles import check_count, check_label_column, check_roles, name_list
from pgmx.data.table import CELLS_AT_ONCE, MAX_STATES, encode, side_by_side

# Two bytes a cell, so 2 GB.
MAX_CELLS = 1_000_000_000
# Eight bytes a cell. Past this, the emptiest columns of a sparse matrix keep only their bins.
_MOST_NUMBERS = 100_000_000


@dataclass(frozen=True)
class Encoding:
    """What the user has said about the columns."""

    state_names: Mapping[Hashable, Sequence[Hashable]] | None = None
    discrete: Collection[Hashable] | None = None
    continuous: Collection[Hashable] | None = None
    n_bins: int = 2

    def __post_init__(self) -> None:
        check_count(self.n_bins, "n_bins", least=2)
        if self.n_bins > MAX_STATES:
            raise ValueError(f"n_bins must be at most {MAX_STATES:,}, not {self.n_bins:,}.")

    def kinds(self, known: Collection[Hashable]) -> dict[Hashable, Kind]:
        """The declared kinds. Refuses a name that is not `known`."""
        return declared_kinds(known, self.discrete, self.continuous, self.state_names)

    def within(self, names: Collection[Hashable]) -> "Encoding":
        """What it says about these columns."""
        states = {name: s for name, s in (self.state_names or {}).items() if name in names}
        discrete, continuous = (
            [name for name in (() if listed is None else listed) if name in names]
            for listed in (self.discrete, self.continuous)
        )
        return Encoding(states, discrete, continuous, self.n_bins)

    def apply(self, frame: pd.DataFrame, quiet: bool = False) -> Dataset:
        return encode(frame, **vars(self.within(set(frame.columns))), quiet=quiet)

    def in_blocks(self, X: Any) -> Iterator[Dataset]:
        return (self.apply(frame, quiet=True) for frame in _blocks(X))


class LabelledData:
    """X is a DataFrame, or a numeric matrix whose features are named by their column numbers."""

    def __init__(self, X: Any, Y: Any, encoding: Encoding, *, bin_labels: bool = False):
        self.X, self.Y, self.encoding = _as_features(X), label_frame(Y)[0], encoding
        if self.X.shape[0] != len(self.Y):
            raise ValueError(f"X has {self.X.shape[0]} rows but Y has {len(self.Y)}.")
        check_row_order(X, Y)
        self.labels = name_list(self.Y.columns, "labels")
        self.features = name_list(getattr(self.X, "columns", range(self.X.shape[1])), "features")
        self.kinds = encoding.kinds({*self.labels, *self.features})
        self._feature_position = {name: j for j, name in enumerate(self.features)}
        self._tables: dict[bool, Dataset] = {}
        self._bin_labels = bin_labels
        # Tables without names of their own both count their columns from 0.
        shared = [label for label in self.labels if label in self._feature_position]
        if not all(isinstance(name, int) for name in shared):
            raise ValueError(f"A label cannot also be a feature: {list_names(shared)}.")
        self.label_keys = [f"label {label}" if shared else label for label in self.labels]
        self.Y = self.Y.set_axis(_flat_index(self.label_keys), axis=1).reset_index(drop=True)
        for label, (key, column) in zip(self.labels, self.Y.items(), strict=True):
            check_label_column(
                column.rename(label), declared_discrete=bin_labels or key in self.kinds
            )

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
        encoding.kinds(position)
        labels = name_list(labels, "labels")
        if features is None:
            features = sorted(position.keys() - set(labels), key=position.__getitem__)
        features = name_list(features, "features")
        check_roles(labels, features, position)
        X, Y = (data.iloc[:, [position[name] for name in names]] for names in (features, labels))
        return cls(X, Y, encoding.within({*labels, *features}))

    @property
    def table(self) -> Dataset:
        """Every feature and label, as states or bins."""
        return self._encoded(mixed=False)

    @property
    def mixed_table(self) -> Dataset:
        """The same variables, with the values of those that are numbers."""
        return self._encoded(mixed=True)

    def _encoded(self, mixed: bool) -> Dataset:
        """With `cached_property`, notices would point into functools."""
        if mixed not in self._tables:
            check_cells(len(self.Y), len(self.labels) + len(self.features))
            if isinstance(self.X, pd.DataFrame):
                X = self.X.set_axis(_flat_index(self.features), axis=1)
                self._tables[mixed] = self._beside_labels(X, mixed)
            else:
                blocks = self._mixed_blocks() if mixed else self.encoding.in_blocks(self.X)
                labels = self._beside_labels(self.Y[[]], mixed)
                self._tables[mixed] = side_by_side([*blocks, labels])
        return self._tables[mixed]

    def _beside_labels(self, X: pd.DataFrame, mixed: bool, quiet: bool = False) -> Dataset:
        frame = pd.concat([X.set_axis(self.Y.index), self.Y], axis=1)
        if not mixed:
            return self.encoding.apply(frame)
        declared = vars(self.encoding.within(set(frame.columns)))
        if not self._bin_labels:
            declared["discrete"] += [key for key in self.label_keys if key not in self.kinds]
        return encode_mixed(frame, **declared, quiet=quiet)

    def _mixed_blocks(self) -> Iterator[Dataset]:
        """Each is encoded beside the labels, which help to tell quantities from codes."""
        kept = set(self.features)
        if sparse.issparse(self.X):
            n_filled = np.asarray((self.X != 0).sum(axis=0)).ravel()
            kept = set(np.argsort(-n_filled, kind="stable")[: _MOST_NUMBERS // len(self.Y)])
        for frame in _blocks(self.X):
            table = self._beside_labels(frame, mixed=True, quiet=True)
            table = table.select(table.variables(frame.columns.tolist()))
            numbers = {v: values for v, values in table.numbers.items() if table.names[v] in kept}
            yield replace(table, numbers=numbers)

    def take(self, rows: np.ndarray) -> "LabelledData":
        """These rows, with the states and bins of all rows."""
        return _Rows(self, rows)

    def named_labels(self) -> pd.DataFrame:
        """Y under the user's names, and with the index of X."""
        index = getattr(self.X, "index", self.Y.index)
        return self.Y.set_axis(_flat_index(self.labels), axis=1).set_axis(index)

    def label_table(self) -> Dataset:
        """The labels alone."""
        return self.encoding.apply(self.Y)

    def feature_names(self, variables: Iterable[int]) -> list[Hashable]:
        """The features among these variables, in the user's order."""
        names = next(iter(self._tables.values())).names  # both tables number variables alike
        positions = {self._feature_position.get(names[v], -1) for v in variables}
        return [self.features[j] for j in sorted(positions - {-1})]


class _Rows(LabelledData):
    """Takes its rows of the features only in the form that a search asks for."""

    def __init__(self, whole: LabelledData, rows: np.ndarray):
        vars(self).update(vars(whole))
        self._whole, self._rows, self._tables = whole, rows, {}
        self.Y = whole.Y.iloc[rows].reset_index(drop=True)

    @property
    def X(self) -> Any:
        X = self._whole.X
        return (X.tocsr() if sparse.issparse(X) else getattr(X, "iloc", X))[self._rows]

    def _encoded(self, mixed: bool) -> Dataset:
        if mixed not in self._tables:
            self._tables[mixed] = self._whole._encoded(mixed).take(self._rows)
        return self._tables[mixed]


def _blocks(X: Any) -> Iterator[pd.DataFrame]:
    """A matrix a few columns at a time, so that a sparse one is never dense as a whole."""
    X = X.tocsc() if sparse.issparse(X) else X
    width = max(1, CELLS_AT_ONCE // X.shape[0])
    for start in range(0, X.shape[1], width):
        block = X[:, start : start + width]
        cells = block.toarray() if sparse.issparse(block) else block
        yield pd.DataFrame(cells, columns=pd.RangeIndex(start, start + block.shape[1]))


def check_cells(n_rows: int, n_columns: int) -> None:
    if n_rows * n_columns > MAX_CELLS:
        raise ValueError(
            f"{n_rows:,} rows and {n_columns:,} columns are past the limit of {MAX_CELLS:,} "
            "cells. Drop rare features, or use ILFCompo with conditioning='propensity'."
        )


def _flat_index(names: Sequence[Hashable]) -> pd.Index:
    return pd.Index(names, dtype=object, tupleize_cols=False)


def _as_features(X: Any) -> Any:
    if isinstance(X, pd.DataFrame):
        return (as_cells(X) if X.shape[1] else X).copy(deep=False)
    return pd.DataFrame(X) if getattr(X, "shape", ())[1:] == (0,) else as_cells(X)
