"""Features and labels side by side, encoded for independence tests only when those ask."""

from collections.abc import Hashable, Iterable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgmx.data.arguments import check_count, check_roles, name_list
from pgmx.data.cells.columns import Column, Kind, raw_columns
from pgmx.data.dataset import MAX_BYTES, Dataset
from pgmx.data.frames import as_frame, flat_index, snapshot
from pgmx.data.names import list_names
from pgmx.data.reading import report
from pgmx.data.reading.cleaning import clean_labels
from pgmx.data.reading.header import check_header
from pgmx.data.reading.kinds import check_classes, read_columns
from pgmx.data.reading.layout import observations, without_other_rows
from pgmx.data.rows.dependence import MOST_WITNESSES, with_dependence
from pgmx.data.rows.sampling_design import Design, group_keys, is_name, read_design
from pgmx.data.schema import Schema
from pgmx.data.supervised.features import learn_features
from pgmx.data.supervised.label_frames import check_rows, label_frame
from pgmx.data.supervised.matrices import Matrix, as_cells, take_rows
from pgmx.data.supervised.sample_weights import numbered_rows
from pgmx.data.table import MAX_STATES, Options, read_cells


class LabelledData:
    """X is a DataFrame, or a numeric matrix whose features are named by their column numbers.

    Labels hold classes and have no gaps, unless `allowed` is "numbers" or "gaps". `of_rows` are
    `groups`, `time` and `independent`.
    """

    def __init__(self, X: Any, Y: Any, options: Options, allowed: str = "", **of_rows: Any):
        check_count(n_bins := options.n_bins, "n_bins", least=2)
        if isinstance(n_bins, int) and n_bins > MAX_STATES:
            raise ValueError(f"n_bins must be at most {MAX_STATES:,}, not {n_bins:,}.")
        has_none = getattr(X, "shape", ())[1:] == (0,)
        self.X = snapshot(pd.DataFrame(X) if has_none else as_cells(X))
        self.Y, self.options, self._allowed = snapshot(label_frame(Y)[0]), options, allowed
        check_rows(self.X, Y, len(self.Y))
        self._unsaid, self.declared = self._leave_out_rows(of_rows)
        self._index = getattr(self.X, "index", pd.RangeIndex(len(self.Y)))
        self._said: set[str] = set()
        self._tables: dict[bool, Dataset] = {}
        self._rows: np.ndarray | None = None
        self.schema = Schema([])  # of the table that was last asked for
        self.labels = name_list(self.Y.columns, "labels")
        self.features = name_list(getattr(self.X, "columns", range(self.X.shape[1])), "features")
        self.kinds = options.kinds({*self.labels, *self.features})
        self._position = {name: j for j, name in enumerate(self.features)}
        # Tables without names of their own both count their columns from 0.
        shared = [label for label in self.labels if label in self._position]
        if not all(isinstance(name, int) for name in shared):
            raise ValueError(f"A label cannot also be a feature: {list_names(shared)}.")
        self.label_keys = [f"label {label}" if shared else label for label in self.labels]
        for label, column in zip(self.labels, self._label_columns(), strict=True):
            if allowed != "gaps" and (n_missing := np.count_nonzero(column.codes < 0)):
                raise ValueError(
                    f"Label {label!r} is missing in {n_missing} of {len(self.Y)} rows. "
                    "Drop those rows or fill them in."
                )
            if not allowed and column.name not in self.kinds:
                check_classes(replace(column, name=label))

    @classmethod
    def from_frame(
        cls, data: Any, labels: Any, features: Any, options: Options, **of_rows: Any
    ) -> "LabelledData":
        """Split a table. By default, every column that is not a label is a feature."""
        check_header(data := as_frame(data))
        position = {name: j for j, name in enumerate(name_list(data.columns, "columns"))}
        options.kinds(position)
        labels = name_list(labels, "labels")
        keys = *group_keys(of_rows.get("groups"), data), of_rows.get("time")
        named = [key for key in keys if is_name(key, data)]
        if features is None:
            features = sorted(position.keys() - {*labels, *named}, key=position.__getitem__)
        features = name_list(features, "features")
        check_roles(labels, features, position)
        if both := list_names(name for name in named if name in labels or name in features):
            raise ValueError(f"Named in groups or time, so no label or feature: {both}.")
        X, Y = (data.iloc[:, [position[n] for n in own]] for own in ([*features, *named], labels))
        return cls(X, Y, options.within({*labels, *features}), **of_rows)

    def take(self, rows: np.ndarray) -> "LabelledData":
        """A view whose tables have these rows, with the states and bins of all."""
        view = copy(self)
        view._rows = rows
        return view

    def table(self, mixed: bool = False) -> Dataset:
        """Every feature and label as states or bins, and if `mixed` also as any numbers."""
        if mixed not in self._tables:
            n_columns, most = len(self.labels) + len(self.features), MAX_BYTES // 2  # 16-bit codes
            if len(self.Y) * n_columns > most:
                raise ValueError(
                    f"{len(self.Y):,} rows and {n_columns:,} columns are past the limit of "
                    f"{most:,} cells. Drop rare features, or use ILFCompo with "
                    "conditioning='propensity'."
                )
            table = self._read(self._feature_columns(mixed), mixed)
            self._tables[mixed] = table if mixed else table.binned()
        return self._tables[mixed] if self._rows is None else self._tables[mixed].take(self._rows)

    def label_table(self) -> Dataset:
        table = self._read([], mixed=False).binned(quiet=True)
        return table if self._rows is None else table.take(self._rows)

    def feature_matrix(self, most_codes: int) -> Matrix:
        """The features as a classifier reads them."""
        cells = self.X if self._rows is None else take_rows(self.X, self._rows)
        if not self.features:
            return np.empty(cells.shape)
        kinds = self.options.within(set(self.features))
        discrete = [*(kinds.state_names or ()), *(kinds.discrete or ())]
        return learn_features(cells, discrete, kinds.continuous, most_codes).encode(cells)

    def named_labels(self) -> pd.DataFrame:
        """Y with the index of X."""
        return self.Y.set_axis(self._index)

    def feature_names(self, variables: Iterable[int]) -> list[Hashable]:
        """The features among these variables, in the user's order."""
        names = next(iter(self._tables.values())).names  # both tables number variables alike
        return self._in_order(names[v] for v in variables)

    def pooled(self, groups: Iterable[Iterable[Hashable]], used: Iterable[Any]) -> list[Any]:
        """For each group of labels, the features that are `used` by any of them."""
        by_label = dict(zip(self.labels, used, strict=True))
        return [self._in_order(name for label in g for name in by_label[label]) for g in groups]

    def _in_order(self, names: Iterable[Hashable]) -> list[Hashable]:
        return sorted(self._position.keys() & names, key=self._position.__getitem__)

    def _leave_out_rows(self, of_rows: dict[str, Any]) -> tuple[list[str], Design]:
        """Sentences on the rows that are no observations, and what the user says of the others."""
        if isinstance(self.X, pd.DataFrame):
            check_header(self.X)
            rows, sentences = observations(self.Y, self.X)
            self.X, design = read_design(self.X, rows, **of_rows)
        else:  # whose rows are matched by position, and have features even if labels are blank
            rows, sentences = observations(self.Y, keep_blank=True)
            plain = {k: v.array if isinstance(v, pd.Series) else v for k, v in of_rows.items()}
            design = read_design(numbered_rows(self.Y), rows, **plain)[1]
            self.X = without_other_rows(self.X, rows)
        self.Y = without_other_rows(self.Y, rows)
        return sentences, design

    def _label_columns(self) -> list[Column]:
        keyed = self.Y.set_axis(flat_index(self.label_keys), axis=1)
        return clean_labels(raw_columns(keyed), self.kinds)

    def _feature_columns(self, mixed: bool) -> list[Column]:
        """A matrix keeps its numbers only for tests that read them, and only as many as fit."""
        columns, n_kept = list(raw_columns(self.X)), len(self.features)
        if not mixed and not isinstance(self.X, pd.DataFrame):
            n_kept = 0
        elif sparse.issparse(self.X):
            n_kept = MAX_BYTES // 20 // len(self.Y)  # their floats take under half of it
            n_filled = np.asarray((self.X != 0).sum(axis=0)).ravel()
            columns = [columns[j] for j in np.argsort(-n_filled, kind="stable")]
        for column in columns[n_kept:]:
            column.keeps_numbers = False
        return columns

    def _read(self, features: list[Column], mixed: bool) -> Dataset:
        """These features and all labels, with one notice of what no earlier search has said."""
        columns, options = [*features, *self._label_columns()], self.options
        if self._allowed != "numbers":
            kinds = dict.fromkeys(self.label_keys, Kind.DISCRETE) | self.kinds
            options = options._replace(discrete=[n for n in kinds if kinds[n] is Kind.DISCRETE])
        options = options.within({column.name for column in columns})
        design = Design(is_independent=self.declared.is_independent)
        reading = read_cells(columns, options, design, mixed)
        self.schema, (design, signs) = reading.schema, self._dependence
        sentences = [*self._unsaid, *signs, *reading.changes, *reading.notes]
        report.say([s for s in sentences if s not in self._said])
        self._said.update(sentences)
        return replace(reading.table, groups=design.groups, times=design.times)

    @cached_property
    def _dependence(self) -> tuple[Design, list[str]]:
        """Sought once, in the labels and some of the features, so that every table has the same."""
        columns = self._label_columns()[:MOST_WITNESSES]
        if isinstance(self.X, pd.DataFrame):
            may_be_ids = np.argsort([dtype.kind == "f" for dtype in self.X.dtypes], kind="stable")
            columns += raw_columns(self.X.iloc[:, may_be_ids[:MOST_WITNESSES]])
        return with_dependence(read_columns(columns, self.kinds), self._index, self.declared)
