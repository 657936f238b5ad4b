"""ILF-DAG: label factors read off the structure of a Bayesian network."""

import math
from typing import Any

import networkx as nx
import numpy as np

from pgmx._running import notice
from pgmx.algorithms.label_factors.searches import composition_neighbourhood
from pgmx.data.names import list_names
from pgmx.data.table import to_frame
from pgmx.estimators._hybrid import H2PC
from pgmx.estimators._label_effects import PairEffects, add_effects
from pgmx.estimators._label_graph import split_graph
from pgmx.estimators._label_search import LabelFactorEstimator, Options
from pgmx.models.label_factorization import LabelFactorization


class ILFDAG(LabelFactorEstimator):
    """Irreducible label factors of a distribution faithful to a DAG.

    Labels are joined if they are adjacent in the DAG or have a child in common.

    Parameters
    ----------
    data, labels, features, state_names, discrete, continuous, n_bins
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
        max_factor_size : int, optional
            Split larger factors.
        n_jobs, random_state, show_progress
            As for `ILFCompo.estimate`.
        **h2pc_options
            Further arguments of `H2PC.estimate`, such as ``refine`` or ``expert_knowledge``.

        Returns
        -------
        LabelFactorization
            A DAG has no strengths. If it is learned, or a factor must be split, each edge gets the
            p-value and the effect size of its two labels given either one's Markov boundary.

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
            max_factor_size=max_factor_size,
            n_jobs=n_jobs,
            random_state=random_state,
            show_progress=show_progress,
        )
        if dag is None:
            whole = self._from_learned_dag(options, h2pc_options)
        elif h2pc_options:
            raise TypeError(f"With a given dag, these have no use: {list_names(h2pc_options)}.")
        else:
            whole = self._from_given_dag(dag)
        graph = whole.graph
        too_large = max_factor_size is not None and max(map(len, whole)) > max_factor_size
        if too_large or (dag is None and graph.edges):
            self._weigh_edges(graph, options)
        factors = split_graph(graph, max_factor_size)
        features = {
            label: group
            for factor, group in zip(whole.factors, whole.features or (), strict=True)
            for label in factor
        }
        return LabelFactorization(factors, [features[factor[0]] for factor in factors], graph)

    def _from_learned_dag(self, options: Options, more: dict[str, Any]) -> LabelFactorization:
        data, table = self._data, options.table(self._data)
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
            learned = H2PC(frame, discrete=states, continuous=numbers).estimate(
                ci_test=options.ci_test,
                significance_level=options.significance_level,
                n_jobs=options.n_jobs,
                random_state=options.random_state,
                show_progress=options.show_progress,
                **more,
            )
            dag.add_edges_from(learned.edges)
        keys = data.label_keys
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
            notice(f"Neither labels nor features, so taken as hidden: {list_names(hidden)}.")
        return LabelFactorization.from_model(dag, labels, features)

    def _weigh_edges(self, graph: nx.Graph, options: Options) -> None:
        labels, search = self._data.labels, self._search(options)
        found = options.run(composition_neighbourhood, search, range(len(labels)), "Strengths")
        log_p_values = np.array([neighbourhood.log_p_values for neighbourhood in found])
        position = {label: index for index, label in enumerate(labels)}
        for u, v, attributes in graph.edges(data=True):
            i, j = position[u], position[v]
            log_p = float(min(log_p_values[i, j], log_p_values[j, i]))
            attributes.update(p_value=math.exp(log_p), log_p_value=log_p)
        effects = PairEffects(options.table(self._data), search.labels, found)
        add_effects(graph, labels, log_p_values, effects.effect)
