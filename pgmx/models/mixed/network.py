"""A Bayesian network of numbers and states."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd
from pgmpy.base import DAG, PDAG
from pgmpy.models import DiscreteBayesianNetwork

from pgmx._running import notice
from pgmx._stored import Stored
from pgmx.algorithms.decision.rules import Marginals
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.mixed_inference.components import Network
from pgmx.algorithms.mixed_inference.queries import Queries
from pgmx.data.bins import Bins
from pgmx.data.columns import check_frame
from pgmx.data.mixed_table import encode_mixed
from pgmx.data.names import check_known, list_names
from pgmx.data.roles import check_count, draw_seed, name_list
from pgmx.models import _json
from pgmx.models.mixed import storage
from pgmx.models.mixed.description import describe
from pgmx.models.mixed.discretizing import N_SIMULATED, discretize
from pgmx.models.mixed.fields import Field, as_frame, filled, frame_of
from pgmx.models.mixed.fitting import fit_parts

Values = Mapping[Hashable, Any] | None
Names = Iterable[Hashable] | None

MAX_SIMULATED_CELLS = 250_000_000


class MixedBayesianNetwork(Stored, DAG):
    """A pgmpy DAG with a distribution at each node, for numbers and states alike.

    `fit` your own graph, or get one from `H2PC.to_mixed_network` or `from_json`. A variable with
    states has a table or a logit. A number has a regression that may curve, interact and change its
    spread, and point masses where values pile up. `describe` shows what each node got.

    Queries take raw rows, in which a missing cell or column is not observed. They are exact where
    what is hidden is all states, or linear Gaussian. One hidden number is integrated on a grid.
    Anything else is sampled, with a notice if the sample is too thin to trust.

    Parameters
    ----------
    ebunch : DAG, or list of (parent, child), optional
        The graph, which is copied.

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

    def __init__(self, ebunch: Any = None) -> None:
        if isinstance(ebunch, PDAG) or (isinstance(ebunch, nx.Graph) and not ebunch.is_directed()):
            raise ValueError("The graph must be directed and acyclic. Use return_type='dag'.")
        if isinstance(ebunch, pd.DataFrame):  # networkx would read it as a table of edges
            raise TypeError("Pass the graph here, and the table to fit.")
        if isinstance(ebunch, nx.DiGraph):  # pgmpy would clear its roles, in the original too
            super().__init__(list(ebunch.edges()))
            self.add_nodes_from(list(ebunch))
            nx.set_node_attributes(self, {v: deepcopy(own) for v, own in ebunch.nodes.items()})
        else:
            super().__init__(ebunch)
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
        n_jobs: int | None = -1,
        random_state: int | None = 0,
        show_progress: bool = True,
    ) -> Self:
        """Give each node the table, logit or regression that suits it. Gaps are handled by EM.

        Parameters
        ----------
        data : pandas.DataFrame
            A column for each node, and any others.
        state_names, discrete, continuous, counts, weights, interventions
            As for `H2PC`.
        n_bins : int or dict, optional
            The bins that `to_discrete` uses by default. The fit keeps the numbers.
        n_jobs, random_state, show_progress
            Workers (-1 for all), the seed of EM's draws, and whether to show a progress bar.

        Returns
        -------
        MixedBayesianNetwork
            This network, fitted.
        """
        check_frame(data)
        if not nx.is_directed_acyclic_graph(self):
            raise ValueError("The graph must be acyclic.")
        table = encode_mixed(
            data,
            state_names=state_names,
            discrete=discrete,
            continuous=continuous,
            n_bins=n_bins,
            counts=counts,
            weights=weights,
            interventions=interventions,
        )
        check_known(self.nodes, table.index, "variable in the graph")
        parents = {name: list(self.predecessors(name)) for name in self}
        options = {"n_jobs": n_jobs, "random_state": random_state, "show_progress": show_progress}
        return self._fit(table, parents, data.dtypes.to_dict(), **options)

    def _fit(self, *arguments: Any, **options: Any) -> Self:
        """From a table that is already read, with the arguments of `fit_parts`."""
        return self._hold(*fit_parts(*arguments, **options))

    def _hold(
        self, fields: Sequence[Field], models: Sequence[LocalModel], columns: Sequence[int]
    ) -> Self:
        self._models = models
        self._fields = [
            field if knots is None else field._replace(span=(knots[0], knots[-1]))
            for field, knots in zip(fields, (model.knots for model in models), strict=True)
        ]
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

    def predict(
        self,
        rows: Any,
        variables: Names = None,
        *,
        do: Values = None,
        n_samples: int = 1_000,
        seed: int | None = 0,
        show_progress: bool = True,
    ) -> pd.DataFrame:
        """The expected value of each number, and the most probable combination of states.

        Parameters
        ----------
        rows : DataFrame, or dict for one row
        variables : list, optional
            By default, those that `rows` lacks. What `rows` holds for them is left aside.
        do : dict, optional
            Values set by intervention, in every row. They take the place of the rows' own.
        n_samples : int
            The effective sample size to reach, where sampling is needed.
        seed : int, optional
        show_progress : bool

        Returns
        -------
        DataFrame
            With the index of `rows`.
        """
        rows = as_frame(rows)
        query = self._query(variables, rows, do)
        with self._asking(rows, query, do, n_samples, seed, show_progress) as queries:
            guesses = self._guesses(queries, queries.mask(query))
        columns = [self._guessed(v, guesses[v]) for v in query]
        return frame_of([self._fields[v].name for v in query], columns, rows.index)

    def predict_probability(
        self,
        rows: Any,
        variables: Names = None,
        *,
        do: Values = None,
        n_samples: int = 1_000,
        seed: int | None = 0,
        show_progress: bool = True,
    ) -> pd.DataFrame:
        """The probability of each state of each variable.

        Parameters
        ----------
        rows, variables, do, n_samples, seed, show_progress
            As for `predict`, with discrete variables only.

        Returns
        -------
        DataFrame
            A column `f"{variable}_{state}"` for each state.
        """
        rows = as_frame(rows)
        query = self._query(variables, rows, do, discrete=True)
        fields = [self._fields[v] for v in query]
        names: list[Hashable] = [f"{f.name}_{state}" for f in fields for state in f.states or ()]
        with self._asking(rows, query, do, n_samples, seed, show_progress) as queries:
            marginals = (
                queries.decide(Marginals(), query) if len(rows) else [np.empty((0, len(names)))]
            )
        return frame_of(names, list(np.hstack(marginals).T), rows.index)

    def predict_quantiles(
        self,
        rows: Any,
        variables: Names = None,
        q: float | Sequence[float] = (0.05, 0.95),
        *,
        do: Values = None,
        n_samples: int = 1_000,
        seed: int | None = 0,
        show_progress: bool = True,
    ) -> pd.DataFrame:
        """Quantiles of each number. By default, the ends of a 90% interval.

        Parameters
        ----------
        rows, variables, do, n_samples, seed, show_progress
            As for `predict`, with numbers only, or variables whose states are numbers.
        q : float or list of float
            Between 0 and 1.

        Returns
        -------
        DataFrame
            A column `f"{variable}_{level}"` for each level.
        """
        rows, levels = as_frame(rows), np.atleast_1d(q)
        is_numeric = levels.dtype.kind == "f" and levels.ndim == 1 and levels.size
        if not (is_numeric and ((levels > 0) & (levels < 1)).all()):
            raise ValueError(f"q must be numbers strictly between 0 and 1, not {q!r}.")
        query = self._query(variables, rows, do, discrete=False)
        with self._asking(rows, query, do, n_samples, seed, show_progress) as queries:
            found = queries.quantiles(
                queries.mask([v for v in query if not self._fields[v].states]), levels
            )
            for v in query:
                if len(rows) and (states := self._fields[v].states):
                    order = np.argsort(values := np.array(states, float))
                    cumulative = queries.decide(Marginals(), [v])[0][:, order].cumsum(axis=1)
                    found[v] = values[order][(cumulative[:, :-1, None] < levels).sum(axis=1)]
        names: list[Hashable] = [
            f"{self._fields[v].name}_{p}" for v in query for p in levels.tolist()
        ]
        return frame_of(names, [column for v in query for column in found[v].T], rows.index)

    def impute(
        self,
        rows: pd.DataFrame,
        *,
        do: Values = None,
        n_samples: int = 250,
        seed: int | None = 0,
        show_progress: bool = True,
    ) -> pd.DataFrame:
        """A copy of `rows` with each gap filled as `predict` would fill it.

        Parameters
        ----------
        rows, do, n_samples, seed, show_progress
            As for `predict`. In a column of an integer dtype, expected values are rounded.

        Returns
        -------
        DataFrame
        """
        rows = as_frame(rows)
        with self._asking(rows, [], do, n_samples, seed, show_progress) as queries:
            variables = [self._index[name] for name in rows.columns]
            guesses = self._guesses(queries, queries.mask(variables) & ~queries.known)
        columns = [column for _, column in rows.items()]
        for position, (v, column) in enumerate(zip(variables, columns, strict=True)):
            gaps = column.isna().to_numpy() | ~queries.known[v]
            if gaps.any() and not self._fields[v].is_ignored:
                values = np.where(queries.known[v], queries.values[v], guesses[v])[gaps]
                columns[position] = filled(column, gaps, self._guessed(v, values))
        return frame_of(list(rows.columns), columns, rows.index).set_axis(rows.columns, axis=1)

    def log_likelihood(
        self,
        rows: Any,
        *,
        do: Values = None,
        n_samples: int = 1_000,
        seed: int | None = 0,
        show_progress: bool = True,
    ) -> pd.Series:
        """The log-likelihood of each row, with its gaps summed out.

        It is in the columns' own units: a probability for a state, a whole number or a point mass,
        and a density for any other number.

        Parameters
        ----------
        rows, do, n_samples, seed, show_progress
            As for `predict`.

        Returns
        -------
        Series
        """
        rows = as_frame(rows)
        with self._asking(rows, [], do, n_samples, seed, show_progress) as queries:
            return pd.Series(queries.log_likelihood(), rows.index, name="log_likelihood")

    def simulate(
        self, n_samples: int = 10, evidence: Values = None, do: Values = None, seed: int | None = 0
    ) -> pd.DataFrame:
        """Draw rows, with the table's own columns, dtypes and decimals.

        Parameters
        ----------
        n_samples : int
        evidence : dict, optional
            Values that are observed, and so tell about their causes too.
        do : dict, optional
            Values that are set, and so change only their effects.
        seed : int, optional

        Returns
        -------
        DataFrame
        """
        check_count(n_samples, "n_samples")
        if n_samples * len(self._fields) > MAX_SIMULATED_CELLS:
            raise ValueError(
                f"{n_samples:,} rows are past the limit of {MAX_SIMULATED_CELLS:,} cells. "
                "Simulate them in parts, with different seeds."
            )
        row = as_frame({} if evidence is None else evidence, "evidence")
        if len(row) != 1:
            raise ValueError(f"evidence must be one row, not {len(row)}.")
        if both := [name for name in self._settings(do) if name in row.dropna(axis=1).columns]:
            raise ValueError(f"Both in evidence and in do: {list_names(both)}.")
        with self._asking(row, [], do, max(2 * n_samples, 1_000), seed, False) as queries:
            drawn = queries.draw(n_samples)
        index, columns = pd.RangeIndex(n_samples), []
        for v in self._index.values():
            field = self._fields[v]
            is_exact = field.states or queries.known[v, 0]
            columns.append(field.write(drawn[v] if is_exact else field.rounded(drawn[v]), index))
        return frame_of(list(self._index), columns, index)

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
        with self._asking(as_frame({}), [], None, 1, 0, False) as queries:
            sample = queries.draw(N_SIMULATED if self.numbers else 1)
        columns, rng = list(self._index.values()), np.random.default_rng(0)
        return discretize(self._fields, self._models, columns, sample, n_bins, rng)

    def to_json(self, path: _json.File) -> None:
        """Write the network exactly. If writing fails, an older file stays whole.

        Parameters
        ----------
        path : path or open text file
        """
        self.check_model()
        storage.FORMAT.write(path, self._document(_json.encode), indent=None)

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
        return storage.FORMAT.read(
            path, lambda document: cls()._hold(*storage.from_document(document, _json.decode))
        )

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
        for parent, child, attributes in edges:
            self.add_edge(parent, child)
            self.edges[parent, child].update(attributes)

    def _settings(self, do: Values) -> pd.DataFrame:
        settings = as_frame({} if do is None else do, "do")
        check_known(settings.columns, self._index, "variable in do")
        if len(settings) != 1 or settings.isna().any(axis=None):
            raise ValueError(f"do must give each of its variables one value, not {do!r}.")
        return settings

    def _query(
        self, variables: Names, rows: pd.DataFrame, do: Values, discrete: bool | None = None
    ) -> list[int]:
        """The variables asked for. They must have states, or be numeric, if `discrete` says so."""
        self.check_model()
        states, settings = self.states, self._settings(do)
        suitable = states if discrete else self.numbers if discrete is False else self._index
        if variables is None:
            variables = [n for n in suitable if n not in rows.columns and n not in settings.columns]
        if not (names := name_list(variables, "variables")):
            raise ValueError("There is nothing to predict: name the variables in variables=.")
        check_known(names, self._index, "variable")
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"variables repeats {list_names(repeated)}.")
        if both := [name for name in names if name in settings.columns]:
            raise ValueError(f"Both queried and set by do: {list_names(both)}.")
        if discrete and (wrong := [name for name in names if name not in states]):
            raise ValueError(
                f"These are numbers, which have no states: {list_names(wrong)}. Use the network's "
                "predict or predict_quantiles, or bin them with to_discrete."
            )
        wrong = [n for n in names if any(type(s) not in (int, float) for s in states.get(n, ()))]
        if discrete is False and wrong:
            raise ValueError(
                f"States have no quantiles: {list_names(wrong)}. Use predict_probability."
            )
        return [self._index[name] for name in names]

    @contextmanager
    def _asking(
        self,
        rows: pd.DataFrame,
        query: Sequence[int],
        do: Values,
        n_samples: int,
        seed: int | None,
        show_progress: bool,
    ) -> Iterator[Queries]:
        """Read the evidence, and afterwards give notice of thin samples."""
        self.check_model()
        check_count(n_samples, "n_samples")
        check_known(rows.columns, self._index, "variable in the evidence")
        fields, settings = self._fields, self._settings(do)
        values = [np.zeros(len(rows), np.intp if field.states else float) for field in fields]
        known = np.zeros((len(fields), len(rows)), bool)
        for name, column in rows.items():
            if (v := self._index[name]) not in query and name not in settings.columns:
                values[v][:], known[v] = fields[v].read(column)
        for name, column in settings.items():
            v = self._index[name]
            values[v][:], known[v] = fields[v].read(column)
            if not known[v].all():
                raise ValueError(f"do must give {name!r} a value, not {column.iloc[0]!r}.")
        sizes = [len(field.states or ()) for field in fields]
        forced = frozenset(self._index[name] for name in settings.columns)
        network = Network(self._models, sizes, forced)
        queries = Queries(network, values, known, n_samples, draw_seed(seed), show_progress)
        yield queries
        if queries.thin.any():
            notice(
                f"The sample is too thin to trust in {queries.thin.sum():,} of {len(rows):,} rows "
                f"({list_names(rows.index[queries.thin].tolist(), 5)}), as the evidence is "
                "unlikely or ties hidden variables tightly. A larger n_samples may help."
            )

    def _guesses(self, queries: Queries, wanted: np.ndarray) -> np.ndarray:
        is_number = np.array([[not field.states] for field in self._fields])
        return queries.means(wanted & is_number) + queries.modes(wanted & ~is_number)

    def _guessed(self, variable: int, values: np.ndarray) -> pd.Series:
        field = self._fields[variable]
        if not field.states:
            return pd.Series(values, dtype=float)
        return field.write(values.astype(np.intp), pd.RangeIndex(len(values)))
