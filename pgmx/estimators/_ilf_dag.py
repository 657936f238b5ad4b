"""ILF-DAG: label factors read off the structure of a Bayesian network."""

from typing import Any

import networkx as nx
import numpy as np

from pgmx._running import notice
from pgmx.algorithms.label_factors.searches import composition_neighbourhood
from pgmx.algorithms.protocols import Mask
from pgmx.algorithms.residuals.evidence import Evidence
from pgmx.data.names import list_names
from pgmx.data.pgmpy_frames import to_frame
from pgmx.estimators._hybrid import H2PC
from pgmx.estimators._label_graph import label_graph, split_graph
from pgmx.estimators._label_search import LabelFactorEstimator, Options
from pgmx.exceptions import DataWarning
from pgmx.models._factorization_tests import PairTable
from pgmx.models.label_factorization import LabelFactorization


class ILFDAG(LabelFactorEstimator):
    """Irreducible label factors of a distribution faithful to a DAG.

    Labels are joined if they are adjacent in the DAG or have a child in common.

    Parameters
    ----------
    data, labels, features, state_names, discrete, continuous, n_bins, groups, time, independent
        As for `ILFCompo`.

    References
    ----------
    Gasse (2017). Probabilistic Graphical Model Structure Learning: Application to Multi-Label
    Classification. PhD thesis, Université Lyon 1. Section 5.1.4, Algorithm 11 and Theorem 5.10.

    Examples
    --------
    >>> from pgmx.datasets import make_label_factors
    >>> X, Y, _ = make_label_factors(1000, (2, 1), n_features=2, n_states=3, random_state=3)
    >>> ILFDAG(X.join(Y), labels=list(Y)).estimate(show_progress=False).factors
    (('y0', 'y1'), ('y2',))
    """

    def estimate(
        self,
        significance_level: float = 0.01,
        *,
        dag: nx.DiGraph | None = None,
        ci_test: Any = None,
        correction: str | None = "holm",
        max_factor_size: int | None = None,
        n_jobs: int | None = -1,
        random_state: int | None = 0,
        show_progress: bool = True,
        **h2pc_options: Any,
    ) -> LabelFactorization:
        """Find the factors and their features.

        Parameters
        ----------
        significance_level : float, default 0.01
        dag : pgmpy DAG or Bayesian network, optional
            Must have every label and feature; its other nodes are hidden. By default `H2PC`
            learns one.
        ci_test : str, test or function, optional
        correction : str or None, default "holm"
            Two labels that a learned DAG joins must also pass their test in `ILFCompo`, under this
            method of statsmodels' ``multipletests`` over all pairs. With None the DAG alone
            decides, as published. A given DAG and required edges are taken at their word.
        max_factor_size : int, optional
            Split larger factors.
        n_jobs, random_state, show_progress
            As for `ILFCompo.estimate`.
        **h2pc_options
            Further arguments of `H2PC.estimate`, such as ``refine`` or ``expert_knowledge``.

        Returns
        -------
        LabelFactorization
            A DAG has no strengths. If it is learned, or a factor must be split, each pair gets the
            p-value and the effect size of its two labels given the features.

        Examples
        --------
        >>> import networkx as nx, pandas as pd
        >>> df = pd.DataFrame({"x": [0, 1], "a": [0, 1], "b": [1, 0]})
        >>> ILFDAG(df, ["a", "b"]).estimate(dag=nx.DiGraph([("a", "x"), ("b", "x")])).factors
        (('a', 'b'),)
        """
        options = Options(
            significance_level=significance_level,
            ci_test=ci_test,
            correction=correction if dag is None else None,
            max_factor_size=max_factor_size,
            n_jobs=n_jobs,
            random_state=random_state,
            show_progress=show_progress,
        )
        if dag is None:
            whole, tests = self._from_learned_dag(options, h2pc_options)
        elif h2pc_options:
            raise TypeError(f"With a given dag, these have no use: {list_names(h2pc_options)}.")
        else:
            whole, tests = self._from_given_dag(dag), None
            if max_factor_size is not None and max(map(len, whole)) > max_factor_size:
                kept = self._adjacency(whole)
                whole.graph, tests = self._tested(self._by_boundaries(options), options, kept, kept)
        graph = whole.graph
        factors = split_graph(graph, max_factor_size)
        features = {
            label: group
            for factor, group in zip(whole.factors, whole.features or (), strict=True)
            for label in factor
        }
        pooled = [set().union(*map(features.__getitem__, factor)) for factor in factors]
        needed = [[name for name in self._data.features if name in own] for own in pooled]
        return LabelFactorization(factors, needed, graph)._with_tests(tests)

    def _from_learned_dag(
        self, options: Options, more: dict[str, Any]
    ) -> tuple[LabelFactorization, PairTable]:
        data, dag = self._data, self._learned_dag(options, more)
        joined = kept = self._adjacency(self._read(dag))
        if options.correction is not None:
            required = nx.empty_graph(dag, create_using=nx.DiGraph)
            required.add_edges_from(getattr(more.get("expert_knowledge"), "required_edges", ()))
            kept = self._adjacency(self._read(required))
        if options.confirms_edges:
            table = data.mixed_table
            children = [set(table.variables(dag[key])) for key in data.label_keys]
            pairs = np.argwhere(np.triu(joined)).tolist()
            evidence = options.confirmation(
                data, {(i, j): sorted(children[i] & children[j]) for i, j in pairs}
            )
            joined = evidence.p_values.joinable
        else:
            evidence = self._by_boundaries(options)
        graph, tests = self._tested(evidence, options, joined, kept)
        # A label's features are read without the edges that failed.
        label = dict(zip(data.label_keys, data.labels, strict=True))
        between = dag.subgraph(label).edges
        dag.remove_edges_from(
            [(u, v) for u, v in between if not graph.has_edge(label[u], label[v])]
        )
        whole = self._read(dag)
        whole.graph = graph
        return whole, tests

    def _learned_dag(self, options: Options, more: dict[str, Any]) -> nx.DiGraph:
        table = options.table(self._data)
        frame = to_frame(table)
        for variable, values in table.numbers.items():
            frame.isetitem(variable, values)
        # The other columns have had their notice, and stay isolated unless knowledge names them.
        if more.get("expert_knowledge") is None:
            frame = frame.iloc[:, table.varying]
        dag = nx.empty_graph(table.names, create_using=nx.DiGraph)
        if frame.shape[1] > 1:
            numbers = [name for name, dtype in frame.dtypes.items() if dtype.kind == "f"]
            states = [name for name, dtype in frame.dtypes.items() if dtype.kind != "f"]
            of_rows: dict[str, Any] = {
                "groups": table.groups,
                "time": table.times,
                "independent": not table.is_dependent,
            }
            learned = H2PC(
                frame, discrete=states, continuous=numbers, show_progress=False, **of_rows
            ).estimate(
                ci_test=options.ci_test,
                significance_level=options.significance_level,
                n_jobs=options.n_jobs,
                random_state=options.random_state,
                show_progress=options.show_progress,
                **more,
            )
            dag.add_edges_from(learned.edges)
        return dag

    def _read(self, dag: nx.DiGraph) -> LabelFactorization:
        """From a DAG on the table's own names."""
        data, keys = self._data, self._data.label_keys
        found = LabelFactorization.from_model(dag, keys, data.features)
        label = dict(zip(keys, data.labels, strict=True))
        factors = [[label[key] for key in factor] for factor in found]
        return LabelFactorization(factors, found.features, nx.relabel_nodes(found.graph, label))

    def _from_given_dag(self, dag: nx.DiGraph) -> LabelFactorization:
        if not isinstance(dag, nx.DiGraph):
            raise TypeError(f"dag must be a directed graph, not {type(dag).__name__}.")
        labels, features = self._data.labels, self._data.features
        if absent := [name for name in [*labels, *features] if name not in dag]:
            raise ValueError(
                f"dag has no node for {list_names(absent)}. Add it, or leave it out of features=."
            )
        expected = {*labels, *features, *getattr(dag, "latents", ())}
        if hidden := [node for node in dag if node not in expected]:
            notice(
                f"Neither labels nor features, so taken as hidden: {list_names(hidden)}.",
                DataWarning,
            )
        return LabelFactorization.from_model(dag, labels, features)

    def _adjacency(self, found: LabelFactorization) -> Mask:
        return nx.to_numpy_array(found.graph, self._data.labels, dtype=bool)

    def _by_boundaries(self, options: Options) -> Evidence:
        search = self._search(options)
        found = options.run(
            composition_neighbourhood, search, range(len(search.labels)), "Strengths"
        )
        return Evidence.of(options.table(self._data), search.labels, found)

    def _tested(
        self, evidence: Evidence, options: Options, joined: Mask, kept: Mask
    ) -> tuple[nx.Graph, PairTable]:
        """The `joined` pairs that are dependent, and those that are `kept` in any case."""
        verdict = options.judge(evidence.p_values._replace(joinable=joined))
        dependent = verdict.dependent | kept[np.triu_indices(len(kept), 1)]
        return label_graph(self._data.labels, verdict._replace(dependent=dependent), evidence)
