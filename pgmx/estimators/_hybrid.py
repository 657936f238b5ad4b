"""H2PC and MMHC, as pgmpy structure estimators."""

from collections.abc import Hashable
from typing import Any, ClassVar

from pgmpy.base import DAG, PDAG, UndirectedGraph
from pgmpy.causal_discovery import ExpertKnowledge

from pgmx.algorithms.local_discovery.markov_boundary import markov_boundary
from pgmx.algorithms.local_discovery.parents_children import parents_children
from pgmx.ci_tests.batch import batch_test
from pgmx.data.arguments import check_level, draw_seed
from pgmx.estimators._hidden import add_hidden_causes, check_hidden
from pgmx.estimators._knowledge import read_knowledge
from pgmx.estimators._learned_graph import check_return_type, learned_graph, with_edges
from pgmx.estimators._structure_learning import Settings, learn_edges, learn_skeleton, local_search
from pgmx.estimators._table_learner import TableLearner


class HybridLearner(TableLearner):
    """What H2PC and MMHC share: they differ in their defaults alone."""

    _pc_method: ClassVar[str]
    _refine: ClassVar[bool]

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
        settings = self._settings(
            random_state,
            refine,
            pc_method,
            mb_method=mb_method,
            ci_test=ci_test,
            significance_level=significance_level,
            max_cond_vars=max_cond_vars,
            scoring_method=scoring_method,
            effort=effort,
            n_jobs=n_jobs,
            show_progress=show_progress,
        )
        constraints = read_knowledge(expert_knowledge, max_indegree, self._table)
        edges = learn_edges(self._table, settings, constraints)
        graph = learned_graph(self._reading, self._table, edges, settings, constraints, return_type)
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
        settings = self._settings(
            random_state,
            pc_method=pc_method,
            mb_method=mb_method,
            ci_test=ci_test,
            significance_level=significance_level,
            max_cond_vars=max_cond_vars,
            n_jobs=n_jobs,
            show_progress=show_progress,
        )
        constraints = read_knowledge(expert_knowledge, None, self._table)
        pairs = learn_skeleton(self._table, settings, constraints)
        return with_edges(UndirectedGraph(), self._reading, pairs)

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
        settings = self._settings(
            random_state,
            pc_method=pc_method,
            mb_method=mb_method,
            ci_test=ci_test,
            significance_level=significance_level,
            max_cond_vars=max_cond_vars,
        )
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

    def _settings(
        self,
        random_state: int | None,
        refine: bool | None = None,
        pc_method: str | None = None,
        **given: Any,
    ) -> Settings:
        return Settings(
            refine=self._refine if refine is None else refine,
            pc_method=self._pc_method if pc_method is None else pc_method,
            seed=draw_seed(random_state),
            **given,
        )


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
