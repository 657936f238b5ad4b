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
from pgmx.algorithms.inference.planner import MAX_CELLS
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.mixed_inference.density import mixed_network
from pgmx.algorithms.mixed_inference.planner import MixedPlanner
from pgmx.algorithms.mixed_inference.simulation import simulate
from pgmx.data.bins import Bins
from pgmx.data.fields import Field
from pgmx.data.frames import frame_of
from pgmx.data.names import check_known
from pgmx.data.roles import check_count, draw_seed
from pgmx.data.schema import Schema
from pgmx.data.table import read_table
from pgmx.models import _json
from pgmx.models._asking import answers
from pgmx.models._asking.answers import EFFECTIVE_SIZE, EFFECTIVE_SIZE_TO_IMPUTE
from pgmx.models._asking.asker import Asker, Names, Values
from pgmx.models.mixed import storage
from pgmx.models.mixed.description import describe
from pgmx.models.mixed.discretizing import N_SIMULATED, discretize
from pgmx.models.mixed.fitting import fit_parts

MAX_SIMULATED_CELLS = 250_000_000  # 2 GB of floats


class MixedBayesianNetwork(Stored, DAG):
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
        if not nx.is_directed_acyclic_graph(self):
            raise ValueError("The graph must be acyclic.")
        schema, table, *_ = read_table(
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
        return self._fit(table, parents, schema, **options)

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

    def predict(
        self,
        rows: Any,
        variables: Names = None,
        *,
        do: Values = None,
        n_samples: int = EFFECTIVE_SIZE,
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
        question = self._asker(n_samples, seed).about_rows(
            rows, variables, do, among=range(len(self._fields)), show_progress=show_progress
        )
        with question.solving() as posterior:
            return question.finish(question.as_frame(answers.estimates(posterior)))

    def predict_probability(
        self,
        rows: Any,
        variables: Names = None,
        *,
        do: Values = None,
        n_samples: int = EFFECTIVE_SIZE,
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
        asker = self._asker(n_samples, seed)
        return answers.probabilities(
            asker.about_rows(rows, variables, do, show_progress=show_progress)
        )

    def predict_quantiles(
        self,
        rows: Any,
        variables: Names = None,
        q: float | Sequence[float] = (0.05, 0.95),
        *,
        do: Values = None,
        n_samples: int = EFFECTIVE_SIZE,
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
        levels = np.atleast_1d(q)
        is_numeric = levels.dtype.kind == "f" and levels.ndim == 1 and levels.size
        if not (is_numeric and ((levels > 0) & (levels < 1)).all()):
            raise ValueError(f"q must be numbers strictly between 0 and 1, not {q!r}.")
        numbers = [self._index[name] for name in self.numbers]
        question = self._asker(n_samples, seed).about_rows(
            rows, variables, do, among=numbers, show_progress=show_progress
        )
        return answers.quantiles(question, levels)

    def impute(
        self,
        rows: Any,
        *,
        do: Values = None,
        n_samples: int = EFFECTIVE_SIZE_TO_IMPUTE,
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
        return answers.imputed(self._asker(n_samples, seed), rows, do, show_progress=show_progress)

    def log_likelihood(
        self,
        rows: Any,
        *,
        do: Values = None,
        n_samples: int = EFFECTIVE_SIZE,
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
        question = self._asker(n_samples, seed).about_evidence(
            rows, do, show_progress=show_progress
        )
        return answers.log_probabilities(question, "log_likelihood")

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
        asker = self._asker(max(2 * n_samples, EFFECTIVE_SIZE), seed)
        question = asker.about_case(evidence, None, do, has_query=False, show_progress=False)
        with question.solving() as posterior:
            drawn, observed = simulate(posterior, n_samples), posterior.evidence.observed()
        index, columns = pd.RangeIndex(n_samples), []
        for v in self._index.values():
            field = self._fields[v]
            is_exact = field.states or v in observed
            columns.append(field.write(drawn[v] if is_exact else field.rounded(drawn[v]), index))
        return question.finish(frame_of(list(self._index), columns, index))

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
        return network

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

    def _asker(
        self,
        n_samples: int,
        seed: int | None,
        max_cells: int = MAX_CELLS,
        time_limit: float | None = None,
    ) -> Asker:
        self.check_model()
        check_count(n_samples, "n_samples")
        planner = MixedPlanner(
            self._network,
            max_cells,
            sample=False,
            n_samples=int(n_samples),
            seed=draw_seed(seed),
            time_limit=time_limit,
            models=self._models,
        )
        return Asker(self._schema, planner, list(self._index.values()))
