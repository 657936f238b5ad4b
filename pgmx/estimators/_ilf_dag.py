"""ILF-DAG: label factors read off the structure of a Bayesian network."""

from collections.abc import Hashable
from typing import Any

import networkx as nx
import numpy as np

from pgmx._running import notice
from pgmx.algorithms.protocols import Mask
from pgmx.data.names import list_names
from pgmx.data.rows.pgmpy_frames import to_frame
from pgmx.estimators._hybrid import H2PC
from pgmx.estimators._label_graph import split_graph
from pgmx.estimators._label_search import LabelFactorEstimator, LabelSearch
from pgmx.exceptions import DataWarning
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
        data, running = self._data, (n_jobs, random_state, show_progress)
        correction = correction if dag is None else None
        call = LabelSearch(data, significance_level, running, ci_test, correction, max_factor_size)
        if dag is None:
            dag, names = _learned_dag(call, h2pc_options), data.label_keys
            found = _tested(call, dag, h2pc_options.get("expert_knowledge"))
            # A label's features are read without the edges that failed.
            joined = nx.relabel_nodes(found.graph, dict(zip(data.labels, names, strict=True)))
            dag.remove_edges_from([e for e in dag.subgraph(names).edges if e not in joined.edges])
            whole = LabelFactorization.from_model(dag, names, data.features)
        elif h2pc_options:
            raise TypeError(f"With a given dag, these have no use: {list_names(h2pc_options)}.")
        else:
            _check_dag(dag, [*(names := data.labels), *data.features])
            whole = LabelFactorization.from_model(dag, names, data.features)
            found = LabelFactorization(split_graph(whole.graph, None), None, whole.graph)
            if max_factor_size is not None and max(map(len, whole)) > max_factor_size:
                found = _as_joined(call, nx.to_numpy_array(whole.graph, names, dtype=bool))
        pairs = zip(whole.factors, whole.features or (), strict=True)
        needed = {name: features for factor, features in pairs for name in factor}
        return found._with(data.pooled(found, map(needed.get, names)))


def _learned_dag(call: LabelSearch, more: dict[str, Any]) -> nx.DiGraph:
    """On the table's own names."""
    table = call.table()
    frame = to_frame(table)
    for variable, values in table.numbers.items():
        frame.isetitem(variable, values)
    # The other columns have had their notice, and stay isolated unless knowledge names them.
    if more.get("expert_knowledge") is None:
        frame = frame.iloc[:, table.varying]
    dag = nx.empty_graph(table.names, create_using=nx.DiGraph)
    if frame.shape[1] > 1:
        learner = H2PC(
            frame,
            discrete=[name for name, dtype in frame.dtypes.items() if dtype.kind != "f"],
            continuous=[name for name, dtype in frame.dtypes.items() if dtype.kind == "f"],
            groups=table.groups,
            time=table.times,
            independent=not table.is_dependent,
            show_progress=False,
        )
        more = more | dict(
            zip(("n_jobs", "random_state", "show_progress"), call.running, strict=True)
        )
        level = call.significance_level
        dag.add_edges_from(
            learner.estimate(ci_test=call.ci_test, significance_level=level, **more).edges
        )
    return dag


def _tested(call: LabelSearch, dag: nx.DiGraph, knowledge: Any) -> LabelFactorization:
    """The pairs that a learned DAG joins, if they pass their test or are required."""
    data, keys = call.data, call.data.label_keys

    def joined_by(graph: nx.DiGraph) -> Mask:
        links = LabelFactorization.from_model(graph, keys, data.features).graph
        return nx.to_numpy_array(links, keys, dtype=bool)

    joined, required = joined_by(dag), nx.empty_graph(dag, create_using=nx.DiGraph)
    required.add_edges_from(getattr(knowledge, "required_edges", ()))
    if not call.confirms_edges:
        return _as_joined(call, joined, None if call.correction is None else joined_by(required))
    table = data.table(mixed=True)
    children = [set(table.variables(dag[key])) for key in keys]
    pairs = np.argwhere(np.triu(joined)).tolist()
    evidence = call.confirmation({(i, j): sorted(children[i] & children[j]) for i, j in pairs})
    return call.factorization(evidence, joined_by(required))


def _as_joined(call: LabelSearch, joined: Mask, kept: Mask | None = None) -> LabelFactorization:
    """Tested given boundaries, for their strengths. By default all `joined` pairs are kept."""
    evidence = call.given_boundaries(call.table())
    evidence.p_values.joinable[:] = joined
    return call.factorization(evidence, joined if kept is None else kept)


def _check_dag(dag: Any, names: list[Hashable]) -> None:
    if not isinstance(dag, nx.DiGraph):
        raise TypeError(f"dag must be a directed graph, not {type(dag).__name__}.")
    if absent := list_names(name for name in names if name not in dag):
        raise ValueError(f"dag has no node for {absent}. Add it, or leave it out of features=.")
    expected = {*names, *getattr(dag, "latents", ())}
    if hidden := list_names(node for node in dag if node not in expected):
        notice(f"Neither labels nor features, so taken as hidden: {hidden}.", DataWarning)
