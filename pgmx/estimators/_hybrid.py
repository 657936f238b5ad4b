"""H2PC and MMHC, as pgmpy structure estimators."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import fields
from functools import cached_property
from typing import Any, ClassVar

import networkx as nx
import pandas as pd
from pgmpy.base import DAG, PDAG, UndirectedGraph
from pgmpy.causal_discovery import ExpertKnowledge
from pgmpy.models import (
    DiscreteBayesianNetwork,
    DynamicBayesianNetwork,
    LinearGaussianBayesianNetwork,
)

from pgmx._compat import StructureEstimator
from pgmx._stored import Stored
from pgmx.algorithms.local_discovery.markov_boundary import markov_boundary
from pgmx.algorithms.local_discovery.parents_children import parents_children
from pgmx.algorithms.protocols import Edge
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.algorithms.structure.directions import unsettled_edges
from pgmx.algorithms.structure.equivalence import reversible_edges
from pgmx.ci_tests.batch import batch_test
from pgmx.data.arguments import check_level, draw_seed
from pgmx.data.cells.bins import Bins
from pgmx.data.frames import as_frame, snapshot
from pgmx.data.names import check_known, list_names
from pgmx.data.reading.report import without_notices
from pgmx.data.rows.pgmpy_frames import to_frame
from pgmx.data.table import read_table, with_chosen_bins
from pgmx.estimators._hidden import add_hidden_causes, check_hidden
from pgmx.estimators._knowledge import read_knowledge
from pgmx.estimators._structure_learning import Settings, learn_edges, learn_skeleton, local_search
from pgmx.models._arrows import LearnedDAG, mark_unsettled, marked_edges
from pgmx.models._dynamic_network import as_dynamic_network, two_slices
from pgmx.models._fitted_network import fit_pgmpy_network
from pgmx.models.mixed.hidden import HiddenStates, latents_of
from pgmx.models.mixed.network import MixedBayesianNetwork
from pgmx.structure_score.batch import default_score

# The search holds arrays of variables × variables.
MAX_VARIABLES = 20_000
TABLE_ARGUMENTS = (
    "state_names", "discrete", "continuous", "n_bins", "counts", "weights", "interventions",
    "groups", "time", "independent", "lags",
)  # fmt: skip


def check_return_type(return_type: str) -> None:
    if str(return_type).lower() not in ("dag", "pdag", "cpdag"):
        raise ValueError(f"return_type must be 'dag', 'pdag' or 'cpdag', not {return_type!r}.")


def _check_dag(dag: Any) -> None:
    if not isinstance(dag, nx.DiGraph):
        raise TypeError(f"dag must be a DAG, not {type(dag).__name__}.")
    if isinstance(dag, PDAG) or not nx.is_directed_acyclic_graph(dag):
        raise ValueError("dag must be directed and acyclic. Use return_type='dag'.")


class HybridLearner(Stored, StructureEstimator):
    """What H2PC and MMHC share: they differ in their defaults alone."""

    _pc_method: ClassVar[str]
    _refine: ClassVar[bool]

    # pgmpy's own __init__ would copy the table, at eight times its size.
    def __init__(
        self,
        data: pd.DataFrame,
        state_names: Mapping[Hashable, Sequence[Hashable]] | None = None,
        discrete: Collection[Hashable] | None = None,
        continuous: Collection[Hashable] | None = None,
        n_bins: Bins = None,
        *,
        counts: Any = None,
        weights: Any = None,
        interventions: pd.DataFrame | None = None,
        groups: Any = None,
        time: Any = None,
        independent: bool = False,
        lags: int | None = None,
        show_progress: bool = True,
    ):
        data = as_frame(data)
        if data.shape[1] > MAX_VARIABLES:
            raise ValueError(
                f"The table has {data.shape[1]:,} columns, past the limit of {MAX_VARIABLES:,}."
            )
        given = state_names, discrete, continuous, n_bins, counts, weights, interventions
        rows = groups, time, independent, lags
        options: dict[str, Any] = dict(zip(TABLE_ARGUMENTS, (*given, *rows), strict=True))
        self._reading = read_table(data, show_progress=show_progress, **options)
        self._table = table = with_chosen_bins(self._reading.table, n_bins)
        # A pickle holds these, and must not follow the caller's later edits.
        self._arguments = {name: snapshot(value) for name, value in options.items()}
        self._arguments["data"] = snapshot(data)
        self.independencies = None
        self.variables = list(self._reading.schema.names)
        self.state_names = {name: list(table.states[table.index[name]]) for name in self.variables}
        self.bin_edges = self._reading.bin_edges

    def _state(self) -> dict[str, Any]:
        return self._arguments

    def _restore(self, state: dict[str, Any]) -> None:
        with without_notices():  # they were given when the table was first read
            HybridLearner.__init__(self, **state, show_progress=False)

    @cached_property
    def data(self) -> pd.DataFrame:
        """The table as it is learned from: categoricals, or floats for a Gaussian network."""
        return to_frame(self._table)[self.variables]

    def describe(self) -> pd.DataFrame:
        """How each column was read. To overrule it, use `state_names`, `discrete` or `continuous`.

        Returns
        -------
        DataFrame
            A row for each column: its `kind`, its number of distinct `values`, its share of
            `gaps`, and the `changes` that were made in reading its cells.

        Examples
        --------
        >>> import pandas as pd
        >>> df = pd.DataFrame({"rain": [0, 1] * 50, "depth": [0.5, 1.5, 2.5, None] * 25})
        >>> H2PC(df).describe()[["kind", "gaps"]]
                 kind  gaps
        rain   states  0.00
        depth  number  0.25
        """
        return pd.DataFrame(self._reading.facts, pd.Index(self.variables, tupleize_cols=False))

    def estimate(
        self,
        ci_test: Any = None,
        scoring_method: Any = None,
        significance_level: float = 0.05,
        refine: bool | None = None,
        max_cond_vars: int | None = 5,
        max_indegree: int | None = None,
        expert_knowledge: ExpertKnowledge | None = None,
        n_jobs: int | None = -1,
        random_state: int | None = 0,
        show_progress: bool = True,
        *,
        return_type: str = "dag",
        pc_method: str | None = None,
        mb_method: str | None = None,
        effort: int = 1,
        hidden: bool = False,
    ) -> DAG | PDAG:
        """Learn a graph in which every column is a node.

        Parameters
        ----------
        ci_test : str, test or function, optional
            A name or test from `pgmx.ci_tests` or pgmpy, or a function
            `(X, Y, Z, significance_level)` that says whether X and Y are independent. The default
            is `"g_sq"` for states, `"fisher_z"` for a Gaussian table, and otherwise `"mixed"`.
        scoring_method : str or score, optional
            A name or score from `pgmx.structure_score` or pgmpy. With refinement the default is
            BDeu averaged over its equivalent sample size, less a penalty on each edge; without,
            `"bdeu"`. A Gaussian table gets the Gaussian BIC in BDeu's place, and any other table
            with numbers gets `"mixed"`.
        significance_level : float
            The level of each test.
        refine : bool, optional
            Whether the search may leave the skeleton. False is the published algorithm. The
            default is True for H2PC and False for MMHC.
        max_cond_vars : int or None
            The largest subset that is tried as a separator of two neighbours. With refinement,
            the score judges edges, and subsets stop at one (two with another method).
        max_indegree : int, optional
            The most parents that a node may have.
        expert_knowledge : pgmpy.causal_discovery.ExpertKnowledge, optional
            Required and forbidden edges, a temporal order and a search space.
        n_jobs, random_state, show_progress
            Workers (-1 for all), the seed of the search, and whether to show progress bars.
        return_type : {"dag", "pdag", "cpdag"}
            The last two give the equivalence class, with the directions that knowledge or
            interventions fix.
        pc_method : {"hpc", "iapc", "mmpc", "cmmpc"}, optional
            How each variable's neighbours are found.
        mb_method : {"iamb", "iamb-fdr", "kiamb"}, optional
            How HPC (by default `"iamb-fdr"`) or IAPC (`"iamb"`) finds Markov boundaries.
        effort : int
            Each unit past the first adds candidate parents and a restart. For one table
            and `random_state`, more effort never gives a lower score.
        hidden : bool
            Whether to add the hidden numbers and classes that pay, as common causes of three or
            more columns. They are the DAG's `latents`, named `hidden_1`, `hidden_2`, and so on.

        Returns
        -------
        pgmpy.base.DAG or PDAG
            In a DAG, an arrow that neither the data nor knowledge settled has the edge attribute
            `unsettled`. A network fitted on it refuses a `do=` that depends on such an arrow.

        Examples
        --------
        >>> import pandas as pd
        >>> df = pd.DataFrame({"rain": [0, 1] * 50, "wet": [0, 1] * 50})
        >>> H2PC(df).estimate(return_type="pdag").has_undirected_edge("rain", "wet")
        True
        """
        check_return_type(return_type)
        check_hidden(hidden, self._table, return_type)
        settings = self._settings(locals())
        constraints = read_knowledge(expert_knowledge, max_indegree, self._table)
        edges = learn_edges(self._table, settings, constraints)
        graph = self._result(edges, settings, constraints, return_type)
        if hidden:
            add_hidden_causes(graph, self._table, settings, constraints)
        return graph

    def skeleton(
        self,
        ci_test: Any = None,
        significance_level: float = 0.05,
        *,
        max_cond_vars: int | None = 5,
        expert_knowledge: ExpertKnowledge | None = None,
        pc_method: str | None = None,
        mb_method: str | None = None,
        n_jobs: int | None = -1,
        random_state: int | None = 0,
        show_progress: bool = True,
    ) -> UndirectedGraph:
        """The pairs of variables that each find the other a neighbour.

        Parameters
        ----------
        ci_test, significance_level, max_cond_vars, expert_knowledge, pc_method, mb_method
            As for `estimate`.
        n_jobs, random_state, show_progress
            As for `estimate`.

        Returns
        -------
        pgmpy.base.UndirectedGraph

        Examples
        --------
        >>> import pandas as pd
        >>> df = pd.DataFrame({"rain": [0, 1] * 50, "wet": [0, 1] * 50})
        >>> list(H2PC(df).skeleton().edges())
        [('rain', 'wet')]
        """
        settings = self._settings(locals())
        constraints = read_knowledge(expert_knowledge, None, self._table)
        return self._graph(UndirectedGraph(), learn_skeleton(self._table, settings, constraints))

    def parents_children(
        self,
        variable: Hashable,
        ci_test: Any = None,
        significance_level: float = 0.05,
        *,
        max_cond_vars: int | None = 5,
        pc_method: str | None = None,
        mb_method: str | None = None,
        random_state: int | None = 0,
    ) -> set[Hashable]:
        """The neighbours of one variable, without learning the whole graph.

        Parameters
        ----------
        variable : column name
        ci_test, significance_level, max_cond_vars, pc_method, mb_method, random_state
            As for `estimate`.

        Returns
        -------
        set of column names

        Examples
        --------
        >>> import pandas as pd
        >>> df = pd.DataFrame({"rain": [0, 1] * 50, "wet": [0, 1] * 50})
        >>> H2PC(df).parents_children("rain")
        {'wet'}
        """
        [target] = self._table.variables([variable])
        settings = self._settings(locals())
        found = parents_children(local_search(self._table, settings), target)
        return {self._table.names[v] for v in found}

    def markov_boundary(
        self,
        variable: Hashable,
        ci_test: Any = None,
        significance_level: float = 0.05,
        *,
        mb_method: str = "iamb-fdr",
        random_state: int | None = 0,
    ) -> set[Hashable]:
        """The parents, children and spouses of one variable.

        A whole boundary makes sparse tables, so the default test is `"permutation_g_sq"`, and no
        test is skipped for want of rows.

        Parameters
        ----------
        variable : column name
        ci_test, significance_level, mb_method, random_state
            As for `estimate`.

        Returns
        -------
        set of column names

        Examples
        --------
        >>> import pandas as pd
        >>> df = pd.DataFrame({"rain": [0, 1] * 50, "wet": [0, 1] * 50})
        >>> H2PC(df).markov_boundary("rain")
        {'wet'}
        """
        table = self._table
        [target] = table.variables([variable])
        check_level(significance_level)
        seed = draw_seed(random_state)
        test = batch_test(ci_test, table, significance_level=significance_level)
        found = markov_boundary(test, target, table.varying, significance_level, mb_method, seed)
        return {table.names[v] for v in found}

    def to_bayesian_network(
        self, dag: nx.DiGraph, equivalent_sample_size: float | None = None
    ) -> DiscreteBayesianNetwork | LinearGaussianBayesianNetwork:
        """Fit the parameters of `dag` to the table.

        The tables are those that `to_mixed_network` would fit, with numbers as ordered bins. A
        continuous table gives a linear Gaussian network, unless some column is a curve in its
        parents. Where there are gaps, both are fitted by EM.

        Parameters
        ----------
        dag : pgmpy.base.DAG
            On some or all of the columns.
        equivalent_sample_size : float, optional
            Smooth every table with a BDeu prior of so many rows, in place of the learned prior.

        Returns
        -------
        pgmpy.models.DiscreteBayesianNetwork or LinearGaussianBayesianNetwork

        Examples
        --------
        >>> import pandas as pd
        >>> df = pd.DataFrame({"rain": [0, 1] * 50, "wet": [0, 1] * 50})
        >>> learner = H2PC(df)
        >>> learner.to_bayesian_network(learner.estimate()).check_model()
        True
        """
        network = fit_pgmpy_network(self._table, self._parents(dag), equivalent_sample_size)
        self._reading.schema.record(network.graph)
        mark_unsettled(network, marked_edges(dag))
        return network

    def to_mixed_network(
        self,
        dag: nx.DiGraph,
        *,
        hidden_states: HiddenStates = None,
        n_jobs: int | None = -1,
        random_state: int | None = 0,
        show_progress: bool = True,
    ) -> MixedBayesianNetwork:
        """Fit a network in which numbers stay numbers.

        Each node gets the table, logit or regression that suits it. Gaps are handled by EM.

        Parameters
        ----------
        dag : pgmpy.base.DAG
            On some or all of the columns, and on its `latents`, which are hidden.
        hidden_states : dict, optional
            The number of states of each hidden class: see `MixedBayesianNetwork.fit`. A DAG from
            `estimate(hidden=True)` knows its own.
        n_jobs, random_state, show_progress
            Workers (-1 for all), the seed of EM's draws, and whether to show a progress bar.

        Returns
        -------
        pgmx.models.MixedBayesianNetwork

        Examples
        --------
        >>> import numpy as np, pandas as pd
        >>> df = pd.DataFrame({"dose": np.linspace(0, 1, 200)})
        >>> df["cured"] = df.dose > np.random.default_rng(0).random(200)
        >>> learner = H2PC(df)
        >>> learner.to_mixed_network(learner.estimate()).predict({"dose": 0.9}).cured.tolist()
        [True]
        """
        _check_dag(dag)
        return MixedBayesianNetwork()._fit(
            self._reading,
            dag,
            hidden_states,
            n_jobs=n_jobs,
            random_state=random_state,
            show_progress=show_progress,
        )

    def to_dynamic_network(
        self, dag: nx.DiGraph, *, show_progress: bool = True
    ) -> DynamicBayesianNetwork:
        """Fit a graph with one lag as pgmpy's dynamic network, in which numbers are bins.

        Parameters
        ----------
        dag : pgmpy.base.DAG
            Its `(name, -1)` becomes pgmpy's `(name, 0)`, and its `(name, 0)` pgmpy's `(name, 1)`.
        show_progress : bool

        Returns
        -------
        pgmpy.models.DynamicBayesianNetwork

        Examples
        --------
        >>> import pandas as pd
        >>> learner = H2PC(pd.DataFrame({"rain": ([0] * 5 + [1] * 5) * 20}), lags=1)
        >>> learner.to_dynamic_network(learner.estimate()).check_model()
        True
        """
        _check_dag(dag)
        graph = two_slices(dag, self._table.n_lags)
        fitted = self.to_mixed_network(graph, show_progress=show_progress)
        return as_dynamic_network(fitted.to_discrete())

    def _parents(self, dag: nx.DiGraph) -> dict[Hashable, list[Hashable]]:
        _check_dag(dag)
        if hidden := [name for name in latents_of(dag) if name not in self._table.index]:
            raise ValueError(
                f"dag has hidden nodes: {list_names(hidden)}. Fit it with to_mixed_network, whose "
                "to_discrete gives a network of tables."
            )
        check_known(dag.nodes, self._table.index, "variable in dag")
        return {name: list(dag.predecessors(name)) for name in dag}

    def _settings(self, arguments: Mapping[str, Any]) -> Settings:
        """From the arguments of a call, among which some are for other uses."""
        given = {f.name: arguments[f.name] for f in fields(Settings) if f.name in arguments}
        for name, default in ("refine", self._refine), ("pc_method", self._pc_method):
            given[name] = default if given.get(name) is None else given[name]
        return Settings(**given, seed=draw_seed(arguments["random_state"]))

    def _named(self, edges: Collection[Edge]) -> list[tuple[Hashable, Hashable]]:
        return [(self._table.names[u], self._table.names[v]) for u, v in sorted(edges)]

    def _graph(self, graph: Any, edges: Collection[Edge]) -> Any:
        graph.graph.update(self._reading.attributes)
        graph.add_nodes_from(self.variables)
        graph.add_edges_from(self._named(edges))
        return graph

    def _result(
        self,
        edges: Collection[Edge],
        settings: Settings,
        constraints: Constraints,
        return_type: str,
    ) -> DAG | PDAG:
        if return_type.lower() == "dag":
            dag = self._graph(LearnedDAG(), edges)
            is_default = settings.refine and settings.scoring_method is None
            score_of = settings.score_of if is_default else default_score
            unsettled = unsettled_edges(self._table, edges, constraints, score_of)
            mark_unsettled(dag, self._named(unsettled))
            return dag
        undirected = reversible_edges(edges, constraints.fixed_directions(edges))
        pdag = self._graph(PDAG(), {*edges, *((v, u) for u, v in undirected)})
        pdag.directed_edges = set(self._named(set(edges) - undirected))
        pdag.undirected_edges = set(self._named(undirected))
        return pdag


class H2PC(HybridLearner):
    """Learn a Bayesian network's structure: HPC finds neighbours, then a search orients them.

    Parameters
    ----------
    data : pandas.DataFrame, or a Polars or Arrow table
        A column for each variable. Cells may be missing. Each column is read as states, ordered
        states or a number: see `describe`.
    state_names : dict, optional
        The states of some columns, in order, including any that the data lacks.
    discrete, continuous : list, optional
        Columns whose kind you set yourself. Every value of a discrete one is a state.
    n_bins : int or dict, optional
        Learn from bins in place of numbers: so many for every column, or a number or cut points
        for each column named. Without it, only a discrete network has bins, 4 for each number.
    counts : column name or array, optional
        How many times each row was observed.
    weights : column name or array, optional
        Sampling weights. Their scale means nothing; their effective sample size does.
    interventions : pandas.DataFrame, optional
        Some of the table's columns, True where the experimenter set the value.
    groups : name, list of names or array, optional
        Which rows belong together, as those of one person do. They count as less evidence.
    time : name or array, optional
        Each row's date or number. Rows that are close in time count as less evidence. A column
        that `groups` or `time` names is no variable. Without them, both are looked for.
    independent : bool
        Take every row for new evidence, and look for no groups, time or copies.
    lags : int, optional
        Learn a dynamic network, whose nodes are `(name, 0)`, `(name, -1)`, ... to this lag, and
        whose edges end in the present. Without `time`, the index or the rows' order is the time.
    show_progress : bool
        Whether to show a progress bar while a large table is read.

    Attributes
    ----------
    state_names : dict
        Each column's states.
    bin_edges : dict
        For each number, the upper end of each bin but the last.

    References
    ----------
    Gasse, Aussem and Elghazel (2014). A hybrid algorithm for Bayesian network structure learning
    with application to multi-label learning. Expert Systems with Applications 41(15).

    Examples
    --------
    >>> import pandas as pd
    >>> df = pd.DataFrame({"rain": [0, 1] * 50, "wet": [0, 1] * 50, "day": [0, 0, 1, 1] * 25})
    >>> [sorted(edge) for edge in H2PC(df).estimate().edges()]
    [['rain', 'wet']]
    """

    _pc_method, _refine = "hpc", True


class MMHC(HybridLearner):
    """Max-Min Hill-Climbing: `H2PC` with corrected MMPC in HPC's place, and no refinement.

    Parameters
    ----------
    data, state_names, discrete, continuous, n_bins, counts, weights, interventions
        As for `H2PC`.
    groups, time, independent, lags, show_progress
        As for `H2PC`.

    References
    ----------
    Tsamardinos, Brown and Aliferis (2006). The max-min hill-climbing Bayesian network structure
    learning algorithm. Machine Learning 65(1).

    Examples
    --------
    >>> import pandas as pd
    >>> df = pd.DataFrame({"rain": [0, 1] * 50, "wet": [0, 1] * 50, "day": [0, 0, 1, 1] * 25})
    >>> [sorted(edge) for edge in MMHC(df).estimate().edges()]
    [['rain', 'wet']]
    """

    _pc_method, _refine = "cmmpc", False
