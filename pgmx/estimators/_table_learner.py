"""What a learner does with its table before and after a search: read it, and fit a graph to it."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import networkx as nx
import pandas as pd
from pgmpy.base import PDAG
from pgmpy.models import (
    DiscreteBayesianNetwork,
    DynamicBayesianNetwork,
    LinearGaussianBayesianNetwork,
)

from pgmx._compat import StructureEstimator
from pgmx._stored import Stored
from pgmx.data.cells.bins import Bins
from pgmx.data.frames import as_frame, snapshot
from pgmx.data.names import check_known, list_names
from pgmx.data.reading.report import without_notices
from pgmx.data.rows.pgmpy_frames import to_frame
from pgmx.data.table import read_table, with_chosen_bins
from pgmx.models._arrows import mark_unsettled, marked_edges
from pgmx.models._dynamic_network import as_dynamic_network, two_slices
from pgmx.models._fitted_network import fit_pgmpy_network
from pgmx.models.mixed.hidden import HiddenStates, latents_of
from pgmx.models.mixed.network import MixedBayesianNetwork

# The search holds arrays of variables × variables.
MAX_VARIABLES = 20_000
TABLE_ARGUMENTS = (
    "state_names", "discrete", "continuous", "n_bins", "counts", "weights", "interventions",
    "groups", "time", "independent", "lags",
)  # fmt: skip


def _check_dag(dag: Any) -> None:
    if not isinstance(dag, nx.DiGraph):
        raise TypeError(f"dag must be a DAG, not {type(dag).__name__}.")
    if isinstance(dag, PDAG) or not nx.is_directed_acyclic_graph(dag):
        raise ValueError("dag must be directed and acyclic. Use return_type='dag'.")


class TableLearner(Stored, StructureEstimator):
    """Holds a table that was read once."""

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
            TableLearner.__init__(self, **state, show_progress=False)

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
        >>> from pgmx.estimators import H2PC
        >>> df = pd.DataFrame({"rain": [0, 1] * 50, "depth": [0.5, 1.5, 2.5, None] * 25})
        >>> H2PC(df).describe()[["kind", "gaps"]]
                 kind  gaps
        rain   states  0.00
        depth  number  0.25
        """
        return pd.DataFrame(self._reading.facts, pd.Index(self.variables, tupleize_cols=False))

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
        >>> from pgmx.estimators import H2PC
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
        >>> from pgmx.estimators import H2PC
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
        >>> from pgmx.estimators import H2PC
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
