"""What the searches for label factors share: their data, their options and their tasks."""

import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd

from pgmx._running import notice, run_tasks
from pgmx._stored import Stored
from pgmx.algorithms.independence.counted import CountedTest
from pgmx.algorithms.independence.mixed import ResidualTest
from pgmx.algorithms.independence.weighed import unweighed
from pgmx.algorithms.label_factors.searches import Search, composition_neighbourhood
from pgmx.algorithms.label_factors.significance import (
    PValues,
    check_correction,
    judge,
)
from pgmx.algorithms.local_discovery.markov_boundary import check_method
from pgmx.algorithms.protocols import Mask
from pgmx.algorithms.residuals.all_features import GivenAllFeatures, Proposals
from pgmx.algorithms.residuals.effects import all_effects
from pgmx.algorithms.residuals.evidence import Evidence
from pgmx.ci_tests.batch import TESTS, batch_test, has_own_data
from pgmx.ci_tests.named import ChiSquare, GSq, PermutationGSq
from pgmx.data.arguments import check_count, check_level, draw_seed
from pgmx.data.dataset import Dataset
from pgmx.data.names import list_names
from pgmx.data.reading.report import without_notices
from pgmx.data.rows.copies import without_copies
from pgmx.data.supervised.labelled import LabelledData
from pgmx.data.table import Options
from pgmx.estimators._label_graph import split_graph
from pgmx.exceptions import DataWarning, ModelWarning
from pgmx.models._factorization_tests import PairTable
from pgmx.models.label_factorization import LabelFactorization

# Given more variables than this, nearly every row is a stratum of its own, and counts say nothing.
_MOST_CHECKED = 64


@dataclass(frozen=True)
class LabelSearch:
    """One call of a search: its arguments, checked before any work starts, and its usual steps."""

    data: LabelledData
    significance_level: float
    running: tuple[int | None, Any, bool]  # n_jobs, random_state and show_progress
    ci_test: Any = None
    correction: str | None = None
    max_factor_size: int | None = None
    boundary_method: str = "kiamb"

    def __post_init__(self) -> None:
        check_level(self.significance_level)
        check_correction(self.correction)
        check_method(self.boundary_method)
        if self.max_factor_size is not None:
            check_count(self.max_factor_size, "max_factor_size")

    @property
    def confirms_edges(self) -> bool:
        """Whether edges that were found given a few variables are tested given all features."""
        return self.correction is not None and self.ci_test is None

    def table(self) -> Dataset:
        """In bins for a test on counts, or one that reads its own data. Else with its numbers."""
        test = TESTS.get(self.ci_test.lower()) if isinstance(self.ci_test, str) else self.ci_test
        counts = (test if isinstance(test, type) else type(test)) in (
            GSq,
            ChiSquare,
            PermutationGSq,
        )
        return self.data.table(mixed=not counts and not has_own_data(test))

    def search(self, table: Dataset) -> Search:
        """Every other variable is a feature. The table's order makes the columns' order moot."""
        test = batch_test(self.ci_test, table, significance_level=self.significance_level)
        labels = table.variables(self.data.label_keys)
        return Search(
            test=test,
            labels=labels,
            features=sorted(set(range(table.n_variables)).difference(labels)),
            alpha=self.significance_level,
            boundary_method=self.boundary_method,
            seed=draw_seed(self.running[1]),
            most_checked=_MOST_CHECKED if _reads_table(test) else math.inf,
            drop_early=isinstance(unweighed(test), ResidualTest),
        )

    def run(self, task: Any, shared: Any, items: Any = None, *, description: str) -> list[Any]:
        """`task(shared, item)` for each item, by default for each label's position."""
        n_jobs, _, shown = self.running
        items = range(len(self.data.labels)) if items is None else items
        return run_tasks(
            task, shared, items, n_jobs=n_jobs, description=description, show_progress=shown
        )

    def evidence(self, task: Any, search: Search, table: Dataset, title: str) -> Evidence:
        """From a `task` that gives a label's `Neighbourhood`."""
        evidence = Evidence(table, search.labels, self.run(task, search, description=title))
        if _reads_table(search.test):
            self.point_out_lost_rows(evidence)
        return evidence

    def given_boundaries(self, table: Dataset) -> Evidence:
        """The published ILF-Compo."""
        return self.evidence(composition_neighbourhood, self.search(table), table, "ILF-Compo")

    def given_all_features(self) -> GivenAllFeatures:
        """ILF-Compo's default tests."""
        whole = self.data.table(mixed=True)
        labels = whole.variables(self.data.label_keys)
        # A row's copy would predict it, and leave no residual to test.
        table = whole if self.data.declared.is_independent else without_copies(whole, labels)
        if table is not whole:
            notice(f"Rows that repeat are tested once, which leaves {table.n_rows:,}.", DataWarning)
        search = self.search(table.binned(quiet=True))._replace(drop_early=True)
        evidence = GivenAllFeatures(table, search, self.run)
        evidence.p_values = evidence.p_values.with_copies(table.codes[labels])
        if evidence.doubtful is not None:
            self._refuse_undecided(evidence.doubtful, evidence.p_values, table)
        return evidence

    def confirmation(self, proposed: Proposals) -> Evidence:
        """The tests given all features, which decide on the edges that a search has proposed."""
        evidence = replace(self, boundary_method="iamb").given_all_features()
        evidence.confirm(proposed)
        return evidence

    def factorization(
        self, evidence: Evidence, kept: Mask | None = None, proposer: Evidence | None = None
    ) -> LabelFactorization:
        """Without features. The `kept` pairs (labels, labels) are joined in any case.

        An edge's effect is that in the test which proposed it, or else which gave its p-value.
        """
        labels, log_p = self.data.labels, evidence.p_values.log_p
        verdict = judge(evidence.p_values, self.significance_level, self.correction)
        if kept is not None:
            verdict.dependent[kept[np.triu_indices(len(kept), 1)]] = True
        graph, columns = nx.empty_graph(labels), verdict.columns
        for row, (i, j) in zip(np.flatnonzero(verdict.dependent), verdict.pairs, strict=True):
            edge = {key: float(values[row]) for key, values in columns.items()}
            pair = (i, j) if proposer or log_p[i, j] <= log_p[j, i] else (j, i)
            edge |= effect._asdict() if (effect := (proposer or evidence).effect(*pair)) else {}
            graph.add_edge(labels[i], labels[j], p_value=math.exp(edge["log_p_value"]), **edge)
        columns |= all_effects(map(evidence.residuals, range(len(labels))))
        found = LabelFactorization(split_graph(graph, self.max_factor_size), None, graph)
        return found._with(tests=PairTable(tuple(labels), columns))

    def with_features(self, evidence: Evidence) -> LabelFactorization:
        """The factorization, in which a factor has the features that any of its labels used."""
        found, used = self.factorization(evidence), map(self.data.feature_names, evidence.features)
        return found._with(self.data.pooled(found, used))

    def point_out_lost_rows(self, evidence: Evidence) -> None:
        """A feature with many gaps takes the power from every test that is given it."""
        if not (table := evidence.table).has_gaps or len(self.data.labels) < 2:
            return
        short_of_rows, n_gaps = [], np.zeros(table.n_variables, dtype=np.int64)
        for label, features in zip(self.data.labels, evidence.features, strict=True):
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

    def _refuse_undecided(self, doubtful: PValues, sure: PValues, table: Dataset) -> None:
        """A doubtful pair matters only if no sure edges put it in one factor."""
        labels, level = self.data.labels, self.significance_level
        graph = nx.empty_graph(len(labels))
        graph.add_edges_from(judge(sure, level, self.correction).pairs)
        for i, j in judge(doubtful, level, self.correction).pairs:
            if not nx.has_path(graph, i, j):
                raise ValueError(
                    f"The labels {labels[i]!r} and {labels[j]!r} go together, but with "
                    f"{len(self.data.features):,} features and {table.n_rows:,} rows no test can "
                    "tell whether the features explain that. Use more rows, or fewer features, "
                    "chosen without looking at the labels."
                )


def _reads_table(test: Any) -> bool:
    """Whether it is one of pgmx's own."""
    return isinstance(unweighed(test), CountedTest | ResidualTest)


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
        options = Options(state_names, discrete, continuous, n_bins)
        self._data = LabelledData.from_frame(
            data, labels, features, options, groups=groups, time=time, independent=independent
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
        estimator, options = cls.__new__(cls), Options(state_names, discrete, continuous, n_bins)
        estimator._data = LabelledData(
            X, Y, options, groups=groups, time=time, independent=independent
        )
        return estimator

    def _state(self) -> dict[str, Any]:
        """The arguments of `from_xy`, so that a pickle holds no internal class."""
        data, rows = self._data, self._data.declared
        of_rows = {"groups": rows.groups, "time": rows.times, "independent": rows.is_independent}
        return {"X": data.X, "Y": data.named_labels(), **data.options._asdict(), **of_rows}

    def _restore(self, state: dict[str, Any]) -> None:
        with without_notices():
            self._data = self.from_xy(**state)._data
