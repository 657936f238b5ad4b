"""Features and labels side by side, encoded for independence tests only when those ask."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgmx._memory import blocks
from pgmx.data import report
from pgmx.data.columns import Kind, declared_kinds
from pgmx.data.dataset import Dataset
from pgmx.data.deciding import read_columns
from pgmx.data.frames import as_frame, flat_index, snapshot
from pgmx.data.label_frames import check_row_order, clean_labels, label_frame
from pgmx.data.matrices import as_cells, take_rows
from pgmx.data.names import list_names
from pgmx.data.roles import check_count, check_label_column, check_roles, name_list
from pgmx.data.rows.dependence import with_dependence
from pgmx.data.rows.header import check_header
from pgmx.data.rows.layout import observations
from pgmx.data.rows.sampling_design import Design, group_keys, is_name, read_design
from pgmx.data.schema import Schema
from pgmx.data.table import MAX_STATES, Options, Reading, read_cells, side_by_side

# Two bytes a cell, so 2 GB.
MAX_CELLS = 1_000_000_000
# Eight bytes a cell. Past this, the emptiest columns of a sparse matrix keep only their bins.
_MOST_NUMBERS = 100_000_000
# Of the features, and of the labels, in which an id or a time is sought. They are read twice.
_MOST_SEARCHED = 32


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

    def read(self, frame: pd.DataFrame, mixed: bool = False, independent: bool = False) -> Reading:
        options = Options(**vars(self.within(set(frame.columns.tolist()))))
        return read_cells(
            frame, options, Design(is_independent=independent), mixed, keeps_rows=True
        )

    def in_blocks(self, X: Any) -> Iterator[Dataset]:
        return (self.read(frame).table.binned(quiet=True) for frame in _blocks(X))


class LabelledData:
    """X is a DataFrame, or a numeric matrix whose features are named by their column numbers."""

    def __init__(
        self, X: Any, Y: Any, encoding: Encoding, *, bin_labels: bool = False, **of_rows: Any
    ):
        """`of_rows` are `groups`, `time` and `independent`."""
        self.X, self.Y = snapshot(_as_features(X)), snapshot(label_frame(Y)[0])
        self.encoding = encoding
        if self.X.shape[0] != len(self.Y):
            raise ValueError(f"X has {self.X.shape[0]} rows but Y has {len(self.Y)}.")
        check_row_order(X, Y)
        self._said: set[str] = set()
        self._unsaid = self._leave_out_rows(of_rows)
        self.schema = Schema([])
        """Of a DataFrame's features and the labels, once a table has been asked for."""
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
        self.Y = self.Y.set_axis(flat_index(self.label_keys), axis=1).reset_index(drop=True)
        self.Y, cleaned = clean_labels(self.Y, self.kinds)
        self._unsaid += report.changes(cleaned)
        for label, (key, column) in zip(self.labels, self.Y.items(), strict=True):
            check_label_column(
                column.rename(label), declared_discrete=bin_labels or key in self.kinds
            )

    def _leave_out_rows(self, of_rows: dict[str, Any]) -> list[str]:
        if isinstance(self.X, pd.DataFrame):
            check_header(self.X)
            rows, sentences = observations(self.Y, self.X)
        else:  # a matrix has features in every row, so blank labels are missing ones
            rows, sentences = observations(self.Y, keep_blank=True)
        self.declared = Design()
        """What the user has said about the rows."""
        if isinstance(self.X, pd.DataFrame):
            self.X, self.declared = read_design(self.X, rows, **of_rows)
        else:  # whose rows are matched by position
            plain = {k: v.array if isinstance(v, pd.Series) else v for k, v in of_rows.items()}
            self.declared = read_design(pd.DataFrame(index=range(len(self.Y))), rows, **plain)[1]
            self.X = take_rows(self.X, rows) if sentences else self.X
        self.Y = self.Y.iloc[rows] if sentences else self.Y
        return sentences

    @cached_property
    def _dependence(self) -> tuple[Design, list[str]]:
        """Sought once, in the labels and some of the features, so that every table has the same."""
        frame, index = self.Y.iloc[:, :_MOST_SEARCHED], self.Y.index
        if isinstance(self.X, pd.DataFrame):
            may_be_ids = np.argsort([dtype.kind == "f" for dtype in self.X.dtypes], kind="stable")
            features, index = self.X.iloc[:, may_be_ids[:_MOST_SEARCHED]], self.X.index
            frame = pd.concat([features.set_axis(self.Y.index), frame], axis=1)
        return with_dependence(read_columns(frame, self.kinds), index, self.declared)

    def _with_dependence(self, table: Dataset) -> Dataset:
        design, sentences = self._dependence
        self._unsaid += sentences
        return replace(table, groups=design.groups, times=design.times)

    def _say(self, sentences: list[str]) -> None:
        """One notice, without what an earlier search on this table has said."""
        report.say([s for s in dict.fromkeys(self._unsaid + sentences) if s not in self._said])
        self._said.update(self._unsaid, sentences)

    @classmethod
    def from_frame(
        cls,
        data: pd.DataFrame,
        labels: Iterable[Hashable],
        features: Iterable[Hashable] | None,
        encoding: Encoding,
        **of_rows: Any,
    ) -> "LabelledData":
        """Split a table. By default, every column that is not a label is a feature."""
        check_header(data := as_frame(data))
        position = {name: j for j, name in enumerate(name_list(data.columns, "columns"))}
        encoding.kinds(position)
        labels = name_list(labels, "labels")
        named = [
            key
            for key in (*group_keys(of_rows.get("groups"), data), of_rows.get("time"))
            if is_name(key, data)
        ]
        if features is None:
            features = sorted(position.keys() - {*labels, *named}, key=position.__getitem__)
        features = name_list(features, "features")
        check_roles(labels, features, position)
        if both := [name for name in named if name in labels or name in features]:
            raise ValueError(
                f"Named in groups or time, so no label or feature: {list_names(both)}."
            )
        X, Y = (
            data.iloc[:, [position[name] for name in names]]
            for names in ([*features, *named], labels)
        )
        return cls(X, Y, encoding.within({*labels, *features}), **of_rows)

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
                reading = self._beside_labels(
                    self.X.set_axis(flat_index(self.features), axis=1), mixed
                )
                table, self.schema = self._with_dependence(reading.table), reading.schema
                self._say(reading.changes + reading.notes)
                self._tables[mixed] = table if mixed else table.binned()
            else:
                self._tables[mixed] = self._in_blocks(mixed)
        return self._tables[mixed]

    def _beside_labels(self, X: pd.DataFrame, mixed: bool) -> Reading:
        frame, encoding = pd.concat([X.set_axis(self.Y.index), self.Y], axis=1), self.encoding
        if not self._bin_labels:
            classes = [key for key in self.label_keys if key not in self.kinds]
            discrete = [name for name, kind in self.kinds.items() if kind is Kind.DISCRETE]
            encoding = replace(encoding, discrete=discrete + classes)
        return encoding.read(frame, mixed, self.declared.is_independent)

    def _in_blocks(self, mixed: bool) -> Dataset:
        """A matrix. With `mixed`, the labels help each block to tell quantities from codes."""
        kept = set(self.features)
        if sparse.issparse(self.X):
            n_filled = np.asarray((self.X != 0).sum(axis=0)).ravel()
            kept = set(np.argsort(-n_filled, kind="stable")[: _MOST_NUMBERS // len(self.Y)])
        labels = self._beside_labels(self.Y[[]], mixed)
        tables, changes = [labels.table if mixed else labels.table.binned()], []
        for frame in _blocks(self.X):
            reading = self._beside_labels(frame, mixed) if mixed else self.encoding.read(frame)
            table = reading.table.select(reading.table.variables(frame.columns.tolist()))
            numbers = {v: x for v, x in table.numbers.items() if mixed and table.names[v] in kept}
            tables.append(replace(table, numbers=numbers))
            changes += reading.changes
        table = self._with_dependence(side_by_side(tables))
        self._say(changes + labels.notes)
        return table

    def take(self, rows: np.ndarray) -> "LabelledData":
        """These rows, with the states and bins of all rows."""
        return _Rows(self, rows)

    def named_labels(self) -> pd.DataFrame:
        """Y under the user's names, and with the index of X."""
        index = getattr(self.X, "index", self.Y.index)
        return self.Y.set_axis(flat_index(self.labels), axis=1).set_axis(index)

    def label_table(self) -> Dataset:
        """The labels alone."""
        reading = self._beside_labels(self.Y[[]], mixed=False)
        table = self._with_dependence(reading.table)
        self._say(reading.notes)
        return table.binned(quiet=True)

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
        design, sentences = whole._dependence
        self._dependence = design.without(np.delete(np.arange(len(whole.Y)), rows)), sentences

    @property
    def X(self) -> Any:
        return take_rows(self._whole.X, self._rows)

    def _encoded(self, mixed: bool) -> Dataset:
        if mixed not in self._tables:
            self._tables[mixed] = self._whole._encoded(mixed).take(self._rows)
        return self._tables[mixed]


def _blocks(X: Any) -> Iterator[pd.DataFrame]:
    """A matrix a few columns at a time, so that a sparse one is never dense as a whole."""
    X = X.tocsc() if sparse.issparse(X) else X
    for columns in blocks(X.shape[1], X.shape[0]):
        cells = X[:, columns].toarray() if sparse.issparse(X) else X[:, columns]
        yield pd.DataFrame(cells, columns=pd.RangeIndex(columns.start, columns.stop))


def check_cells(n_rows: int, n_columns: int) -> None:
    if n_rows * n_columns > MAX_CELLS:
        raise ValueError(
            f"{n_rows:,} rows and {n_columns:,} columns are past the limit of {MAX_CELLS:,} "
            "cells. Drop rare features, or use ILFCompo with conditioning='propensity'."
        )


def _as_features(X: Any) -> Any:
    if isinstance(X, pd.DataFrame):
        return as_cells(X) if X.shape[1] else X
    return pd.DataFrame(X) if getattr(X, "shape", ())[1:] == (0,) else as_cells(X)
