"""A partition of the labels into factors that are independent given the features."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from numbers import Real
from typing import Any

import networkx as nx
import pandas as pd
from pgmpy.models import DiscreteBayesianNetwork

from pgmx._stored import Stored
from pgmx.data.arguments import name_list
from pgmx.data.names import check_known, list_names
from pgmx.data.table import Options
from pgmx.models import _factorization_display as display
from pgmx.models import _factorization_json as json_format
from pgmx.models import _factorization_pgmpy as networks
from pgmx.models._factorization_graphs import read_model
from pgmx.models._factorization_tests import PairTable

Groups = tuple[tuple[Hashable, ...], ...]


class LabelFactorization(Stored):
    """A split of p(y|x) into a product with one term for each group of labels.

    Iterating over it gives the factors.

    Parameters
    ----------
    factors : list of lists of names
        A partition of the labels.
    features : list of lists of names, optional
        The features that each factor needs.
    graph : networkx.Graph, optional
        The dependencies between labels. It is copied.

    Attributes
    ----------
    factors : tuple of tuples of names
    features : tuple of tuples of names, or None if they were not sought
    graph : networkx.Graph
        Has every label as a node. Edges found by an estimator carry ``cut``; those found by a
        test ``p_value`` and ``log_p_value``; and after a correction ``adjusted_p_value``.
        The ILF searches add ``effect_size``, its 95% interval from ``effect_low`` to
        ``effect_high``, and ``effect_measure``: the partial correlation of two binary labels, or
        Cramér's V where they have more states or their correlation changes sign with x.

    References
    ----------
    Gasse (2017). Probabilistic Graphical Model Structure Learning: Application to Multi-Label
    Classification. PhD thesis, Université Lyon 1. Chapter 5.

    Examples
    --------
    >>> LabelFactorization([["cat", "dog"], ["night"]], features=[["fur"], ["light"]])
    LabelFactorization: 3 labels in 2 factors
      0: 'cat', 'dog' | 'fur'
      1: 'night' | 'light'
    """

    def __init__(
        self,
        factors: Iterable[Iterable[Hashable]],
        features: Iterable[Iterable[Hashable]] | None = None,
        graph: nx.Graph | None = None,
    ) -> None:
        self.factors = _as_groups(factors, "factors")
        self.features = None if features is None else _as_groups(features, "features")
        if not self.factors or not all(self.factors):
            raise ValueError("factors needs at least one factor, and at least one label in each.")
        if repeated := [label for label, count in Counter(self.labels).items() if count > 1]:
            raise ValueError(f"factors must be a partition, but repeats {list_names(repeated)}.")
        if self.features is not None and len(self.features) != len(self.factors):
            raise ValueError(
                f"features needs one list for each of the {len(self.factors)} factors, "
                f"not {len(self.features)}."
            )
        self.graph = nx.Graph() if graph is None else nx.Graph(graph)
        check_known(self.graph, set(self.labels), "label in graph")
        _check_numbers(self.graph)
        self.graph.add_nodes_from(self.labels)
        self._tests: PairTable | None = None

    def _with(self, features: Any = None, tests: PairTable | None = None) -> "LabelFactorization":
        """For a search to fill in what it finds once the factors are known."""
        self.features = self.features if features is None else _as_groups(features, "features")
        self._tests = tests or self._tests
        return self

    @property
    def labels(self) -> tuple[Hashable, ...]:
        """Every label, factor by factor.

        Examples
        --------
        >>> LabelFactorization([["a", "c"], ["b"]]).labels
        ('a', 'c', 'b')
        """
        return tuple(label for factor in self.factors for label in factor)

    @property
    def cut_edges(self) -> list[tuple[Hashable, Hashable]]:
        """The dependencies that join two factors, as `max_factor_size` leaves; strongest first.

        Examples
        --------
        >>> import networkx as nx
        >>> LabelFactorization([["a", "b"], ["c"]], graph=nx.path_graph("abc")).cut_edges
        [('b', 'c')]
        """
        home = homes(self.factors)
        return [(u, v) for u, v, _ in self._strongest_first() if home[u] != home[v]]

    @property
    def edges(self) -> pd.DataFrame:
        """A row for each edge, best supported first: ``source``, ``target`` and its attributes.

        Examples
        --------
        >>> import networkx as nx
        >>> graph = nx.Graph([("a", "b", {"p_value": 0.001})])
        >>> LabelFactorization([["a", "b"]], graph=graph).edges
          source target  p_value
        0      a      b    0.001
        """
        return _edge_table(self._strongest_first())

    @property
    def tests(self) -> pd.DataFrame:
        """A row for every pair of labels, best supported first.

        It has ``source``, ``target``, what the search measured (as in `edges`), and ``is_edge``.
        Where a pair was never tested, as in a partition that was given, its values are NaN.

        Examples
        --------
        >>> import networkx as nx
        >>> graph = nx.Graph([("b", "c", {"p_value": 0.001})])
        >>> LabelFactorization([["a"], ["b", "c"]], graph=graph).tests
          source target  p_value  effect_size  is_edge
        0      b      c    0.001          NaN     True
        1      a      b      NaN          NaN    False
        2      a      c      NaN          NaN    False
        """
        return (self._tests or PairTable(self.labels, {})).to_frame(self.graph)

    def why(self, first: Hashable, second: Hashable) -> pd.DataFrame:
        """The path of edges that puts two labels in one factor, as rows like those of `edges`.

        Of all paths it has the best supported weakest edge, and then the fewest edges.

        Parameters
        ----------
        first, second : names of labels

        Raises
        ------
        ValueError
            If they are in different factors, or no path in `graph` joins them.

        Examples
        --------
        >>> import networkx as nx
        >>> LabelFactorization([["a", "b", "c"]], graph=nx.path_graph("abc")).why("c", "a")
          source target
        0      c      b
        1      b      a
        """
        check_known([first, second], set(self.labels), "label")
        factor = next(set(factor) for factor in self if first in factor)
        if second not in factor:
            raise ValueError(f"{first!r} and {second!r} are in different factors.")
        inside = [edge for edge in self._strongest_first() if factor.issuperset(edge[:2])]
        strong, parts = nx.empty_graph([first, second]), nx.utils.UnionFind()
        for _, equals in groupby(inside, key=_weakness):
            if parts[first] == parts[second]:
                break
            for u, v, _ in equals:
                strong.add_edge(u, v)
                parts.union(u, v)
        if parts[first] != parts[second]:
            raise ValueError(
                f"No path of edges joins {first!r} and {second!r}: their factor was given, or "
                "chosen because it predicts well."
            )
        path = pairwise(nx.shortest_path(strong, first, second))
        return _edge_table([(u, v, self.graph.edges[u, v]) for u, v in path])

    def _strongest_first(self) -> list[display.Edge]:
        return sorted(self.graph.edges(data=True), key=_weakness)

    @classmethod
    def from_model(
        cls, model: nx.Graph, labels: Iterable[Hashable], observed: Iterable[Hashable] = ()
    ) -> "LabelFactorization":
        """Read the factors and their features off the graph of a model.

        They are always label factors, and irreducible if the model is faithful to its graph.

        Parameters
        ----------
        model : pgmpy or networkx graph
            A Bayesian network, ``DAG`` or ``PDAG`` is read by d-separation, and a ``MAG`` or
            ``ADMG`` by m-separation. A Markov network, factor graph or junction tree is read by
            plain separation. Any other class is refused.
        labels : list of names
        observed : list of names, optional
            The features. Variables that are neither labels nor observed are hidden, and so are the
            model's `latents`. A network from `to_bayesian_network` needs its features observed.

        Examples
        --------
        >>> from pgmpy.base import DAG
        >>> dag = DAG([("x", "a"), ("x", "b")])
        >>> LabelFactorization.from_model(dag, ["a", "b"], observed=["x"]).factors
        (('a',), ('b',))
        >>> LabelFactorization.from_model(dag, ["a", "b"]).factors
        (('a', 'b'),)
        """
        return cls(*read_model(model, labels, observed))

    def to_bayesian_network(
        self,
        data: pd.DataFrame,
        *,
        equivalent_sample_size: float = 1,
        max_cells: int = networks.DEFAULT_MAX_CELLS,
        state_names: Mapping[Hashable, Sequence[Hashable]] | None = None,
        discrete: Collection[Hashable] | None = None,
        continuous: Collection[Hashable] | None = None,
        n_bins: int = 2,
    ) -> DiscreteBayesianNetwork:
        """Fit p(y|x) in tables, as a pgmpy ``DiscreteBayesianNetwork``.

        A label's parents are its factor's features and the labels before it in the factor. The
        features are roots, so the network knows nothing of p(x), and is marked as conditional.

        Parameters
        ----------
        data : pandas.DataFrame
            Labels and features. If `features` is None, every factor gets every other column.
        equivalent_sample_size : float, default 1
            The weight of the BDeu prior that smooths the tables.
        max_cells : int, default 10,000,000
            A factor whose largest table would pass this size is refused.
        state_names, discrete, continuous, n_bins
            As for `ILFCompo`.

        Examples
        --------
        >>> import pandas as pd
        >>> df = pd.DataFrame({"x": [0, 1, 1], "a": [0, 1, 0], "b": [1, 1, 0]})
        >>> sorted(LabelFactorization([["a", "b"]]).to_bayesian_network(df).edges)
        [('a', 'b'), ('x', 'a'), ('x', 'b')]
        """
        options = Options(state_names, discrete, continuous, n_bins)
        return networks.conditional_network(
            self.factors, self.features, data, options, equivalent_sample_size, max_cells
        )

    def to_json(self, path: json_format.File) -> None:
        """Store the factors, features, graph and tests, keeping the types of the names.

        Parameters
        ----------
        path : path or open text file

        Examples
        --------
        >>> import io, json
        >>> file = io.StringIO()
        >>> LabelFactorization([["a", "b"], ["c"]]).to_json(file)
        >>> json.loads(file.getvalue())["factors"]
        [['a', 'b'], ['c']]
        """
        json_format.write(path, self.factors, self.features, self.graph, self._tests)

    @classmethod
    def from_json(cls, path: json_format.File) -> "LabelFactorization":
        """Read what `to_json` stored. A damaged file, or a newer format, is a ValueError.

        Parameters
        ----------
        path : path or open file

        Examples
        --------
        >>> import io
        >>> file = io.StringIO()
        >>> LabelFactorization([["a", "b"], ["c"]]).to_json(file)
        >>> LabelFactorization.from_json(io.StringIO(file.getvalue())).factors
        (('a', 'b'), ('c',))
        """
        return json_format.read(path, cls)

    def __iter__(self) -> Iterator[tuple[Hashable, ...]]:
        return iter(self.factors)

    def __len__(self) -> int:
        return len(self.factors)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LabelFactorization):
            return NotImplemented
        same_groups = (self.factors, self.features) == (other.factors, other.features)
        return same_groups and nx.utils.graphs_equal(self.graph, other.graph)

    def __hash__(self) -> int:
        return hash(self.factors)

    def _state(self) -> dict[str, Any]:
        """Plain containers, so that a pickle does not depend on the insides of networkx."""
        return {
            "factors": self.factors,
            "features": self.features,
            "attributes": self.graph.graph,
            "nodes": list(self.graph.nodes(data=True)),
            "edges": list(self.graph.edges(data=True)),
            "tests": self._tests,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.factors, self.features, self.graph = state["factors"], state["features"], nx.Graph()
        self.graph.graph.update(state["attributes"])
        self.graph.add_nodes_from(state["nodes"])
        self.graph.add_edges_from(state["edges"])
        self._tests = state["tests"]

    def __repr__(self) -> str:
        return display.as_text(self.factors, self.features, len(self.cut_edges))

    def _repr_html_(self) -> str:
        table = display.as_html(self.factors, self.features, len(self.cut_edges))
        return table + display.edges_as_html(self._strongest_first())


def homes(factors: Iterable[Iterable[Hashable]]) -> dict[Hashable, int]:
    """The number of each label's factor."""
    return {label: index for index, factor in enumerate(factors) for label in factor}


def _weakness(edge: display.Edge) -> tuple[float, float, float]:
    attributes = edge[2]
    p_values = attributes.get("log_p_value", 0), attributes.get("p_value", 1)
    strength = attributes.get("strength", 0)  # a user's graph may mean anything by it
    return *p_values, -float(strength) if isinstance(strength, Real) else 0


def _edge_table(edges: list[display.Edge]) -> pd.DataFrame:
    rows = [{"source": u, "target": v} | attributes for u, v, attributes in edges]
    return pd.DataFrame(rows, columns=None if rows else ["source", "target"])


def _check_numbers(graph: nx.Graph) -> None:
    for key in ("p_value", "log_p_value", "adjusted_p_value", *display.EFFECT):
        for u, v, value in graph.edges(data=key, default=0):
            if not isinstance(value, Real) or value != value:
                raise ValueError(f"The {key} of the edge {(u, v)} is {value!r}, not a number.")


def _as_groups(groups: Any, role: str) -> Groups:
    listed = list(groups) if isinstance(groups, Iterable) else [groups]
    if any(isinstance(group, str) or not isinstance(group, Iterable) for group in listed):
        raise TypeError(f"{role} must be a list of lists of names, like [['a', 'b'], ['c']].")
    named = tuple(tuple(name_list(group, role)) for group in listed)
    if not all(isinstance(name, Hashable) for group in named for name in group):
        raise TypeError(f"{role} must hold names, and a list cannot be one.")
    return named
