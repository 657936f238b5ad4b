"""A partition of the labels into factors that are independent given the features."""

from collections import Counter
from collections.abc import Hashable, Iterable

import networkx as nx

Groups = tuple[tuple[Hashable, ...], ...]


class LabelFactorization:
    """A split of p(y|x) into a product with one term for each group of labels."""

    def __init__(
        self,
        factors: Iterable[Iterable[Hashable]],
        features: Iterable[Iterable[Hashable]] | None = None,
        graph: nx.Graph | None = None,
    ) -> None:
        self.factors = _as_groups(factors, "factors")
        self.features = None if features is None else _as_groups(features, "features")
        if not self.factors or not all(self.factors):
            raise ValueError("factors needs at least one factor, and at least one label in each")
        if repeated := [label for label, count in Counter(self.labels).items() if count > 1]:
            raise ValueError(f"factors must be a partition, but it repeats {repeated}")
        self.graph = nx.Graph() if graph is None else nx.Graph(graph)
        self.graph.add_nodes_from(self.labels)

    @property
    def labels(self) -> tuple[Hashable, ...]:
        """Every label, factor by factor."""
        return tuple(label for factor in self.factors for label in factor)


def _as_groups(groups: Iterable[Iterable[Hashable]], role: str) -> Groups:
    listed = list(groups)
    if any(isinstance(group, str) or not isinstance(group, Iterable) for group in listed):
        raise TypeError(f"{role} must be a list of lists of names, like [['a', 'b'], ['c']]")
    return tuple(tuple(group) for group in listed)
