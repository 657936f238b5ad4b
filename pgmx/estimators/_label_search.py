"""What the searches for label factors share: their data, their options and their tasks."""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import networkx as nx
import numpy as np
import pandas as pd
from scipy.sparse import issparse

from pgmx._running import notice, run_tasks
from pgmx._stored import Stored
from pgmx.algorithms.label_factors.searches import Neighbourhood, Search
from pgmx.algorithms.label_factors.significance import (
    PValues,
    Verdict,
    check_correction,
    judge,
    listed_pairs,
)
from pgmx.algorithms.local_discovery.markov_boundary import check_method
from pgmx.algorithms.residuals.evidence import Evidence, Proposals, confirming, given_all_features
from pgmx.ci_tests.batch import TESTS, batch_test, has_own_data
from pgmx.ci_tests.counted import CountedTest
from pgmx.ci_tests.mixed import ResidualTest
from pgmx.ci_tests.named import ChiSquare, GSq, PermutationGSq
from pgmx.ci_tests.weighed import unweighed
from pgmx.data.dataset import Dataset
from pgmx.data.label_frames import label_frame
from pgmx.data.labelled import Encoding, LabelledData
from pgmx.data.names import list_names
from pgmx.data.report import without_notices
from pgmx.data.roles import check_count, check_level, draw_seed, name_list
from pgmx.data.rows.copies import without_copies
from pgmx.exceptions import DataWarning, ModelWarning

Result = TypeVar("Result")

_ON_COUNTS = GSq, ChiSquare, PermutationGSq
_ON_A_TABLE = CountedTest, ResidualTest
# Given more variables than this, nearly every row is a stratum of its own, and counts say nothing.
_MOST_CHECKED = 64
# Every pair of labels has a test, and at this many they take a few GB.
MAX_LABELS = 5_000


@dataclass(frozen=True, kw_only=True)
class Options:
    """The arguments of one run, checked before any work starts."""

    significance_level: float
    ci_test: Any = None
    boundary_method: str = "kiamb"
    correction: str | None = None
    max_factor_size: int | None = None
    n_jobs: int | None
    random_state: Any
    show_progress: bool

    def __post_init__(self) -> None:
        check_level(self.significance_level)
        check_correction(self.correction)
        check_method(self.boundary_method)
        if self.max_factor_size is not None:
            check_count(self.max_factor_size, "max_factor_size")

    def table(self, data: LabelledData) -> Dataset:
        """In bins for a test on counts, or one that reads its own data. Else with its numbers."""
        test = self.ci_test
        if isinstance(test, str):
            test = TESTS.get(test.lower())
        counts = (test if isinstance(test, type) else type(test)) in _ON_COUNTS
        return data.table if counts or has_own_data(test) else data.mixed_table

    def search(self, table: Dataset, label_keys: Sequence[Hashable]) -> Search:
        """Every other variable is a feature. The table's order makes the columns' order moot."""
        test = batch_test(self.ci_test, table, significance_level=self.significance_level)
        labels = table.variables(label_keys)
        return Search(
            test=test,
            labels=labels,
            features=sorted(set(range(table.n_variables)).difference(labels)),
            alpha=self.significance_level,
            boundary_method=self.boundary_method,
            seed=draw_seed(self.random_state),
            most_checked=_MOST_CHECKED if isinstance(unweighed(test), _ON_A_TABLE) else math.inf,
            drop_early=isinstance(unweighed(test), ResidualTest),
        )

    def run(
        self, task: Callable[[Any, Any], Result], shared: Any, items: Iterable[Any], title: str
    ) -> list[Result]:
        return run_tasks(
            task,
            shared,
            items,
            n_jobs=self.n_jobs,
            description=title,
            show_progress=self.show_progress,
        )

    def neighbourhoods(
        self,
        task: Callable[[Search, int], Neighbourhood],
        search: Search,
        labels: Sequence[Hashable],
        title: str,
    ) -> list[Neighbourhood]:
        found = self.run(task, search, range(len(labels)), title)
        if isinstance(test := unweighed(search.test), _ON_A_TABLE):
            point_out_lost_rows(test.table, labels, [own.features for own in found])
        return found

    def judge(self, p_values: PValues) -> Verdict:
        return judge(p_values, self.significance_level, self.correction)

    @property
    def confirms_edges(self) -> bool:
        """Whether edges that were found given a few variables are tested given all features."""
        return self.correction is not None and self.ci_test is None

    def given_all_features(self, data: LabelledData) -> tuple[Evidence, Dataset]:
        """ILF-Compo's default tests, and the rows that they ran on."""
        # A row's copy would predict it, and leave no residual to test.
        labels = data.mixed_table.variables(data.label_keys)
        table = data.mixed_table
        table = table if data.declared.is_independent else without_copies(table, labels)
        if table is not data.mixed_table:
            notice(f"Rows that repeat are tested once, which leaves {table.n_rows:,}.", DataWarning)
        search = self.search(table.binned(quiet=True), data.label_keys)._replace(drop_early=True)
        evidence = given_all_features(table, search, self.run)
        p_values = evidence.p_values.with_copies(table.codes[labels])
        if evidence.doubtful is not None:
            _refuse_undecided(self.judge(evidence.doubtful), self.judge(p_values), data, table)
        return evidence._replace(p_values=p_values), table

    def confirmation(self, data: LabelledData, proposed: Proposals) -> Evidence:
        """The tests given all features, which decide on the edges that a search has proposed."""
        evidence, table = replace(self, boundary_method="iamb").given_all_features(data)
        labels = table.variables(data.label_keys)
        return evidence._replace(p_values=confirming(evidence, table, labels, proposed))


def _refuse_undecided(doubtful: Verdict, sure: Verdict, data: LabelledData, table: Dataset) -> None:
    """A doubtful pair matters only if no sure edges put it in one factor."""
    graph = nx.empty_graph(len(data.labels))
    graph.add_edges_from(listed_pairs(sure.dependent, len(graph)).tolist())
    for i, j in listed_pairs(doubtful.dependent, len(graph)).tolist():
        if not nx.has_path(graph, i, j):
            raise ValueError(
                f"The labels {data.labels[i]!r} and {data.labels[j]!r} go together, but with "
                f"{len(data.features):,} features and {table.n_rows:,} rows no test can tell "
                "whether the features explain that. Use more rows, or fewer features, chosen "
                "without looking at the labels."
            )


def point_out_lost_rows(
    table: Dataset, labels: Sequence[Hashable], used: Sequence[list[int]]
) -> None:
    """A feature with many gaps takes the power from every test that is given it."""
    if not table.has_gaps or len(labels) < 2:
        return
    short_of_rows, n_gaps = [], np.zeros(table.n_variables, dtype=np.int64)
    for label, features in zip(labels, used, strict=True):
        gaps = ~table.known[features]
        if 2 * gaps.any(axis=0).sum() > table.n_rows:
            short_of_rows.append(label)
            n_gaps[features] = gaps.sum(axis=1)
    if short_of_rows:
        worst = np.argsort(-n_gaps, kind="stable")[: np.count_nonzero(n_gaps)]
        notice(
            f"The tests of {list_names(short_of_rows)} lost most rows to missing cells in "
            f"{list_names(table.names[v] for v in worst)}, so they may miss dependencies. "
            "Fill those cells, or leave the features out.",
            ModelWarning,
        )


def _check_n_labels(count: int) -> None:
    if count > MAX_LABELS:
        raise ValueError(f"{count:,} labels are past the limit of {MAX_LABELS:,}. Drop rare ones.")


class LabelFactorEstimator(Stored):
    """The constructors of the four estimators."""

    def __init__(
        self,
        data: pd.DataFrame,
        labels: Iterable[Hashable],
        features: Iterable[Hashable] | None = None,
        *,
        state_names: Mapping[Hashable, Sequence[Hashable]] | None = None,
        discrete: Collection[Hashable] | None = None,
        continuous: Collection[Hashable] | None = None,
        n_bins: int = 2,
        groups: Any = None,
        time: Any = None,
        independent: bool = False,
    ) -> None:
        if isinstance(labels, pd.DataFrame):
            raise TypeError("labels must be a list of names. For two tables, use from_xy(X, Y).")
        encoding = Encoding(state_names, discrete, continuous, n_bins)
        labels = name_list(labels, "labels")
        _check_n_labels(len(labels))
        self._data = LabelledData.from_frame(
            data, labels, features, encoding, groups=groups, time=time, independent=independent
        )

    @classmethod
    def from_xy(
        cls,
        X: Any,
        Y: Any,
        *,
        state_names: Mapping[Hashable, Sequence[Hashable]] | None = None,
        discrete: Collection[Hashable] | None = None,
        continuous: Collection[Hashable] | None = None,
        n_bins: int = 2,
        groups: Any = None,
        time: Any = None,
        independent: bool = False,
    ) -> Self:
        """Take features and labels as scikit-learn does, with rows matched by position.

        Parameters
        ----------
        X, Y : DataFrame, array or sparse matrix
            The columns of an array or a matrix are named by their numbers.
        state_names, discrete, continuous, n_bins, groups, time, independent
            As for the constructor.

        Examples
        --------
        >>> from pgmx.estimators import ILFCompo
        >>> X, Y = [[0], [0], [1], [1]] * 25, [[0, 0, 0], [1, 1, 0], [0, 0, 1], [1, 1, 1]] * 25
        >>> ILFCompo.from_xy(X, Y).estimate(show_progress=False).factors
        ((0, 1), (2,))
        """
        # A sparse Y is refused before it is made dense.
        _check_n_labels(Y.shape[1] if issparse(Y) and Y.ndim == 2 else label_frame(Y)[0].shape[1])
        estimator = cls.__new__(cls)
        estimator._data = LabelledData(
            X,
            Y,
            Encoding(state_names, discrete, continuous, n_bins),
            groups=groups,
            time=time,
            independent=independent,
        )
        return estimator

    def _state(self) -> dict[str, Any]:
        """The arguments of `from_xy`, so that a pickle holds no internal class."""
        data = self._data
        rows = data.declared
        of_rows = {"groups": rows.groups, "time": rows.times, "independent": rows.is_independent}
        return {"X": data.X, "Y": data.named_labels(), **vars(data.encoding), **of_rows}

    def _restore(self, state: dict[str, Any]) -> None:
        with without_notices():
            self._data = self.from_xy(**state)._data

    def _search(self, options: Options) -> Search:
        return options.search(options.table(self._data), self._data.label_keys)

    def _pooled(
        self, groups: Iterable[Iterable[Hashable]], features: Sequence[list[int]]
    ) -> list[list[Hashable]]:
        """For each group of labels, the features that any of them used."""
        used = dict(zip(self._data.labels, features, strict=True))
        return [self._data.feature_names(v for label in g for v in used[label]) for g in groups]
