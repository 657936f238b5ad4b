"""H2PC with scikit-learn's `fit`."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from pgmpy.causal_discovery import ExpertKnowledge
from pgmpy.metrics import CorrelationScore
from sklearn.utils.validation import check_array

from pgmx import estimators
from pgmx._compat import BaseCausalDiscovery
from pgmx._stored import Stored
from pgmx.ci_tests import MixedTest
from pgmx.data.cells.bins import Bins
from pgmx.data.frames import as_table
from pgmx.data.reading.report import without_notices
from pgmx.data.rows.pgmpy_frames import to_frame
from pgmx.data.table import Options, read_table
from pgmx.estimators._table_learner import TABLE_ARGUMENTS


@dataclass(eq=False, repr=False)
class H2PC(Stored, BaseCausalDiscovery):
    """Learn a Bayesian network's structure with `fit`.

    As in pgmpy, the columns of an array are named `x0`, `x1` and so on.

    Parameters
    ----------
    ci_test, scoring_method, significance_level, refine, max_cond_vars, max_indegree
        As for `pgmx.estimators.H2PC.estimate`.
    expert_knowledge, n_jobs, random_state, show_progress, pc_method, mb_method, effort
        As for `pgmx.estimators.H2PC.estimate`.
    return_type : {"pdag", "cpdag", "dag"}
        As in pgmpy, the default is the equivalence class.
    state_names, discrete, continuous, n_bins, counts, weights, interventions
        As for `pgmx.estimators.H2PC`.
    groups, time, independent
        As for `pgmx.estimators.H2PC`.

    Attributes
    ----------
    causal_graph_ : pgmpy.base.DAG or PDAG
        The learned graph.
    adjacency_matrix_ : pandas.DataFrame
        1 where the row's variable points to the column's; both ways for an undirected edge.

    References
    ----------
    Gasse, Aussem and Elghazel (2014). A hybrid algorithm for Bayesian network structure learning
    with application to multi-label learning. Expert Systems with Applications 41(15).

    Examples
    --------
    >>> import pandas as pd
    >>> df = pd.DataFrame({"rain": [0, 1] * 50, "wet": [0, 1] * 50, "day": [0, 0, 1, 1] * 25})
    >>> int(H2PC().fit(df).adjacency_matrix_.loc["rain", "wet"])
    1
    """

    ci_test: Any = None
    scoring_method: Any = None
    significance_level: float = 0.05
    refine: bool = True
    max_cond_vars: int | None = 5
    max_indegree: int | None = None
    expert_knowledge: ExpertKnowledge | None = None
    n_jobs: int | None = -1
    random_state: int | None = 0
    show_progress: bool = True
    _: KW_ONLY
    return_type: str = "pdag"
    pc_method: str | None = None
    mb_method: str | None = None
    state_names: Mapping[Hashable, Sequence[Hashable]] | None = None
    discrete: Collection[Hashable] | None = None
    continuous: Collection[Hashable] | None = None
    n_bins: Bins = None
    counts: Any = None
    weights: Any = None
    interventions: pd.DataFrame | None = None
    effort: int = 1
    groups: Any = None
    time: Any = None
    independent: bool = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        counts: Any = None,
        weights: Any = None,
        interventions: pd.DataFrame | None = None,
        groups: Any = None,
        time: Any = None,
    ) -> "H2PC":
        """Learn the graph of `X`.

        Parameters
        ----------
        X : DataFrame or array
        y : ignored
        counts, weights, interventions, groups, time : optional
            For these rows, in place of the constructor's.

        Returns
        -------
        self

        Examples
        --------
        >>> import pandas as pd
        >>> df = pd.DataFrame({"rain": [0, 1] * 50, "wet": [0, 1] * 50})
        >>> H2PC().fit(df).n_features_in_
        2
        """
        # pgmpy's own check reads every cell in Python, and refuses missing ones.
        X = _as_frame(X)
        of_rows = {"counts": counts, "weights": weights, "interventions": interventions}
        of_rows |= {"groups": groups, "time": time}
        options = self.get_params(deep=False) | {k: v for k, v in of_rows.items() if v is not None}
        learner = estimators.H2PC(
            X,
            **{name: options.pop(name, None) for name in TABLE_ARGUMENTS},
            show_progress=self.show_progress,
        )
        self.causal_graph_ = learner.estimate(**options)
        adjacency = nx.to_numpy_array(self.causal_graph_, weight=None, dtype=int)
        names = X.columns[[name in self.causal_graph_ for name in X.columns]]
        self.adjacency_matrix_ = pd.DataFrame(adjacency, index=names, columns=names)
        self.n_features_in_ = X.shape[1]
        self.feature_names_in_ = np.asarray(X.columns, dtype=object)
        return self

    def score(self, X: Any = None, true_graph: Any = None, metric: Any = None) -> Any:
        """Judge the graph with a metric of pgmpy, against a table or the true graph.

        Parameters
        ----------
        X : DataFrame or array, optional
            It is read as `fit` reads it. Where it has gaps, the default metric tests each pair on
            the rows that know both, and any other metric gets the complete rows.
        true_graph : pgmpy.base.DAG, optional
        metric : str or metric, optional

        Returns
        -------
        float, or what the metric returns
        """
        if X is None:
            return super().score(X, true_graph, metric)
        X = _as_frame(X)
        options = {name: getattr(self, name) for name in Options._fields}
        with without_notices():
            reading = read_table(X, **options)
            if reading.changes or reading.table.n_rows < len(X) or X.isna().any(axis=None):
                X = to_frame(reading.table, MixedTest)[list(X.columns)]
                if metric is None:
                    metric = CorrelationScore(ci_test=MixedTest(X))
                    return metric.evaluate(X, self.causal_graph_)
        return super().score(X.dropna(), true_graph, metric)


def _as_frame(X: Any) -> pd.DataFrame:
    if isinstance(X := as_table(X), pd.DataFrame):
        return X
    return pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False)).add_prefix("x")
