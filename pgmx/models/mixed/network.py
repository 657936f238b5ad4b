"""A Bayesian network of numbers and states."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from copy import deepcopy
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd
from pgmpy.base import DAG, PDAG
from pgmpy.models import DiscreteBayesianNetwork

from pgmx._stored import Stored
from pgmx.algorithms.inference.network import mixed_network
from pgmx.algorithms.inference.simulation import simulate
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.data.cells.bins import Bins
from pgmx.data.fields import Field
from pgmx.data.rows.lags import arguments_for
from pgmx.data.schema import Schema
from pgmx.data.table import Reading, read_table
from pgmx.models import _json
from pgmx.models._arrows import mark_unsettled, marked_edges
from pgmx.models.mixed import attributes, hidden, storage
from pgmx.models.mixed.description import describe
from pgmx.models.mixed.discretizing import N_SIMULATED, discretize
from pgmx.models.mixed.fitting import fit_parts
from pgmx.models.mixed.forecasts import Forecasts
from pgmx.models.mixed.questions import Questions
from pgmx.models.mixed.reports import Reports


class MixedBayesianNetwork(Questions, Forecasts, Reports, Stored, DAG):
    """A pgmpy DAG with a distribution at each node, for numbers and states alike.

    `fit` your own graph, or get one from `H2PC.to_mixed_network` or `from_json`. A variable with
    states has a table or a logit. A number has a regression that may curve, interact and change its
    spread, and point masses where values pile up. `describe` shows what each node got.

    Queries take raw rows, as `FLP` does: a missing cell or column is not observed, and a cell may
    be a set of states. They are exact where what is hidden is all states, or linear Gaussian. One
    hidden number is integrated on a grid. Anything else is sampled: `is_exact` then gives False,
    and there is a notice if the sample is too thin to trust.

    Parameters
    ----------
    ebunch : DAG, or list of (parent, child), optional
        The graph, which is copied.
    latents : set, optional
        The nodes that are in no column, beside the DAG's own `latents`. See `fit`.

    Attributes
    ----------
    states : dict
        The states of each discrete variable.
    numbers : list
        The other variables.

    References
    ----------
    Rigby and Stasinopoulos (2005). Generalized additive models for location, scale and shape.
    Applied Statistics 54(3).

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> df = pd.DataFrame({"area": rng.normal(80, 15, 1000)})
    >>> df["price"] = 3 * df.area + rng.normal(0, 10, 1000)
    >>> net = MixedBayesianNetwork([("area", "price")]).fit(df)
    >>> round(float(net.predict({"area": 90}, ["price"]).price[0]), -1)
    270.0
    """

    def __init__(self, ebunch: Any = None, *, latents: Collection[Hashable] = ()) -> None:
        if isinstance(ebunch, PDAG) or (isinstance(ebunch, nx.Graph) and not ebunch.is_directed()):
            raise ValueError("The graph must be directed and acyclic. Use return_type='dag'.")
        if isinstance(ebunch, pd.DataFrame):  # networkx would read it as a table of edges
            raise TypeError("Pass the graph here, and the table to fit.")
        if isinstance(ebunch, nx.DiGraph):  # pgmpy would clear its roles, in the original too
            super().__init__(list(ebunch.edges()))
            self.add_nodes_from(list(ebunch))
            attributes.copy(ebunch, self)
        else:
            super().__init__(ebunch)
        if latents:
            self.with_role("latents", latents, inplace=True)
        self._fields: Sequence[Field] = ()
        self._models: Sequence[LocalModel] = ()
        self._index: dict[Hashable, int] = {}  # in the order of the table's columns

    def fit(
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
        hidden_states: hidden.HiddenStates = None,
        n_jobs: int | None = -1,
        random_state: int | None = 0,
        show_progress: bool = True,
    ) -> Self:
        """Give each node the table, logit or regression that suits it. Gaps are handled by EM.

        Parameters
        ----------
        data : pandas.DataFrame
            A column for each node, and any others.
        state_names, discrete, continuous, counts, weights, interventions, groups, time, independent
            As for `H2PC`.
        lags : int, optional
            As for `H2PC`. By default, the most that the graph's (name, lag) nodes need.
        n_bins : int or dict, optional
            The bins that `to_discrete` uses by default. The fit keeps the numbers.
        hidden_states : dict, optional
            The number of states of each hidden class, which are 0, 1, ... from the largest. Any
            other hidden node is a number with a mean of 0 and a deviation of 1, which rises with
            the child that it is most correlated with. The hidden nodes are the graph's `latents`,
            and any empty column that has children.
        n_jobs, random_state, show_progress
            Workers (-1 for all), the seed of EM's draws, and whether to show a progress bar.

        Returns
        -------
        MixedBayesianNetwork
            This network, fitted.
        """
        if not nx.is_directed_acyclic_graph(self):
            raise ValueError("The graph must be acyclic.")
        reading = read_table(
            data,
            state_names=state_names,
            discrete=discrete,
            continuous=continuous,
            n_bins=n_bins,
            counts=counts,
            weights=weights,
            interventions=interventions,
            independent=independent,
            show_progress=show_progress,
            **arguments_for(self, data, lags, groups, time),
        )
        options = {"n_jobs": n_jobs, "random_state": random_state, "show_progress": show_progress}
        return self._fit(reading, self, hidden_states, **options)

    def _fit(
        self, reading: Reading, graph: nx.DiGraph, states: hidden.HiddenStates, **options: Any
    ) -> Self:
        """From a table that is already read, with the options of `fit_parts`."""
        table, schema, kinds = hidden.declare(reading, graph, states)
        parents = {name: list(graph.predecessors(name)) for name in graph}
        spreading = [name for name, kind in kinds.items() if kind.spreads]
        self._hold(*fit_parts(table, parents, schema, spreading=spreading, **options))
        attributes.copy(graph, self)
        self.graph.update(reading.attributes, n_samples=float(table.n_samples))
        hidden.mark(self, kinds)
        self._note_worth(table)
        return self

    def _hold(
        self, fields: Sequence[Field], models: Sequence[LocalModel], columns: Sequence[int]
    ) -> Self:
        self._models = models
        self._fields = fields
        self._schema = Schema(self._fields)
        self._network = mixed_network(models, [len(field.states or ()) for field in fields])
        self._index = {fields[v].name: v for v in columns}
        self.add_nodes_from(self._index)
        self.add_edges_from(self._fitted_edges())
        return self

    def _fitted_edges(self) -> list[tuple[Hashable, Hashable]]:
        fields, models = self._fields, self._models
        return [
            (fields[p].name, name) for name, v in self._index.items() for p in models[v].parents
        ]

    @property
    def states(self) -> dict[Hashable, tuple[Hashable, ...]]:
        """The states of each discrete variable."""
        return {name: own for name, v in self._index.items() if (own := self._fields[v].states)}

    @property
    def numbers(self) -> list[Hashable]:
        """The variables that are numbers."""
        return [name for name, v in self._index.items() if not self._fields[v].states]

    def describe(self) -> pd.DataFrame:
        """What was fitted, with a row for each variable.

        Returns
        -------
        DataFrame
            `parents` and `model`; a number's `point_masses`; how the `probabilities` of states or
            point masses are found; and a regression's `scale`, `location`, `spread` and `noise`.
        """
        rows = [describe(v, self._models, self._fields) for v in self._index.values()]
        return pd.DataFrame(rows, pd.Index(self._index, tupleize_cols=False))

    def to_discrete(self, n_bins: Bins = None) -> DiscreteBayesianNetwork:
        """A pgmpy network of tables, in which bins have names such as `40_to_65`.

        The names let `FLP` and `FGFM` read raw numbers, even after a round trip through a file.

        Parameters
        ----------
        n_bins : int or dict, optional
            A number of bins, or for some variables a number or cut points. The default is the bins
            of the learner that fitted the network.

        Returns
        -------
        pgmpy.models.DiscreteBayesianNetwork
        """
        prior = self._asker(1, 0).about_evidence({}, None, show_progress=False).posterior
        sample = simulate(prior, N_SIMULATED if self.numbers else 1)
        columns, rng = list(self._index.values()), np.random.default_rng(0)
        network = discretize(self._fields, self._models, columns, sample, n_bins, rng)
        self._schema.record(network.graph)
        mark_unsettled(network, marked_edges(self))
        network.latents = self.latents
        return network

    def to_json(self, path: _json.File) -> None:
        """Write the network exactly. If writing fails, an older file stays whole.

        Parameters
        ----------
        path : path or open text file
        """
        self.check_model()
        document = {**self._document(_json.encode), "attributes": attributes.to_json(self)}
        storage.FORMAT.write(path, document, indent=None)

    @classmethod
    def from_json(cls, path: _json.File) -> "MixedBayesianNetwork":
        """Read what `to_json` wrote. Nothing in the file is run as code.

        Parameters
        ----------
        path : path or open file

        Returns
        -------
        MixedBayesianNetwork

        Raises
        ------
        ValueError
            If the file is damaged, or from a newer pgmx.
        """

        def build(document: storage.Document) -> MixedBayesianNetwork:
            network = cls()._hold(*storage.from_document(document, _json.decode))
            attributes.from_json(document.get("attributes", {}), network)
            return network

        return storage.FORMAT.read(path, build)

    def check_model(self) -> bool:
        """True, or a ValueError if the graph is not the one that was fitted."""
        if not self._fields:
            raise ValueError("This network is not fitted. Call its fit with a table.")
        if set(self) != self._index.keys() or set(self.edges) != set(self._fitted_edges()):
            raise ValueError(
                "The graph was changed after fitting. Call fit again, or for "
                "an intervention pass do= to the query."
            )
        return True

    def copy(self) -> "MixedBayesianNetwork":
        """A copy, with its distributions."""
        return deepcopy(self)

    def _document(self, convert: storage.Convert) -> storage.Document:
        return storage.to_document(self._fields, self._models, list(self._index.values()), convert)

    def _state(self) -> dict[str, Any]:
        graph = self.graph, list(self.nodes(data=True)), list(self.edges(data=True))
        return {"document": self._document(lambda value: value), "graph": graph}

    def _restore(self, state: dict[str, Any]) -> None:
        MixedBayesianNetwork.__init__(self)
        if state["document"]["variables"]:
            self._hold(*storage.from_document(state["document"], lambda value: value))
        self.clear()
        self.graph, nodes, edges = state["graph"]
        self.add_nodes_from(nodes)
        for parent, child, own in edges:
            self.add_edge(parent, child)
            self.edges[parent, child].update(own)
