"""Split a query into factors that are independent given the evidence.

In a Bayesian network, only the ancestors of the query and of the evidence matter. Once the observed
variables are fixed, the potentials that are left fall into groups with no variable in common, and
the posterior is the product of the groups. A group without a queried variable cannot change the
answer, but its zeros can still make the evidence impossible.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from pgmx.algorithms.decision.top_k import log
from pgmx.algorithms.inference.densities.density import Density
from pgmx.algorithms.inference.potentials import Potential, flat
from pgmx.algorithms.local_models.distributions import LocalModel


class Function(NamedTuple):
    """A variable whose state follows from that of one other, except in one state at most."""

    argument: int
    states: np.ndarray  # for each state of the argument; negative where it is random
    potential: int  # the index of the table that defines it


@dataclass(frozen=True, eq=False)
class Network:
    """Potentials over the variables 0..n-1. One with a single state is alone in a table's scope."""

    sizes: tuple[int, ...]  # 0 for a number
    # Each is a `Potential` or, as in a mixed network, anything with its `scope` and `observe`.
    potentials: tuple[Any, ...]
    # In a Bayesian network, potential i is p(variable i | parents) and parents have lower ranks.
    ranks: tuple[int, ...] | None
    has_zeros: tuple[bool, ...]
    functions: dict[int, Function]
    # In a conditional network, the variables whose own distribution means nothing.
    inputs: frozenset[int]

    @classmethod
    def build(
        cls,
        sizes: Sequence[int],
        potentials: Sequence[Any],
        ranks: Sequence[int] | None,
        inputs: Iterable[int],
    ) -> "Network":
        has_zeros = tuple(map(_has_zeros, potentials))
        functions = {}
        for index, potential in enumerate(potentials):
            if len(potential.scope) == 2 and has_zeros[index]:
                scope, values = potential
                if (states := _certain_states(values[..., 0])) is not None:
                    functions[scope[0]] = Function(scope[1], states, index)
        ranks = None if ranks is None else tuple(ranks)
        return cls(tuple(sizes), tuple(potentials), ranks, has_zeros, functions, frozenset(inputs))

    @cached_property
    def is_tabular(self) -> bool:
        return all(isinstance(potential, Potential) for potential in self.potentials)

    @cached_property
    def order(self) -> np.ndarray:
        """The variables of a Bayesian network, parents first, or else none."""
        return np.argsort(self.ranks or ())

    def with_roots(self, roots: Collection[int]) -> "Network":
        """Cut these variables from their parents, and give each of their values a weight of 1."""
        potentials, has_zeros = list(self.potentials), list(self.has_zeros)
        for variable in roots:
            scope = (variable,) if self.sizes[variable] else ()
            potentials[variable] = Potential(scope, np.zeros((*(self.sizes[v] for v in scope), 1)))
            has_zeros[variable] = False
        functions = {v: function for v, function in self.functions.items() if v not in roots}
        return replace(
            self, potentials=tuple(potentials), has_zeros=tuple(has_zeros), functions=functions
        )

    def with_sensor(self, variable: int, allowed: np.ndarray) -> "Network":
        """Add a child whose state j, once observed, leaves `variable` the states `allowed[j]`.

        Evidence that is a set of states, and differs from row to row, is then plain evidence.
        A state may be allowed in part.
        """
        sensor, values = len(self.sizes), log(1.0 * allowed)
        potential = Potential((sensor, variable), values[..., None])
        if self.sizes[variable] == 1:
            potential = Potential((sensor,), values)
        return self.with_variable(len(allowed), potential)

    def with_variable(self, size: int, potential: Any = None) -> "Network":
        """Add one, with its own potential: by default, a flat one."""
        new = len(self.sizes)
        potential = potential or flat(new, size)
        place = len(self.potentials) if self.ranks is None else new
        return replace(
            self,
            sizes=(*self.sizes, size),
            potentials=(*self.potentials[:place], potential, *self.potentials[place:]),
            ranks=None if self.ranks is None else (*self.ranks, new),
            has_zeros=(*self.has_zeros[:place], _has_zeros(potential), *self.has_zeros[place:]),
        )

    def with_likelihoods(self, likelihoods: Sequence[Potential]) -> "Network":
        return replace(
            self,
            potentials=(*self.potentials, *likelihoods),
            has_zeros=(*self.has_zeros, *map(_has_zeros, likelihoods)),
        )


class Factor(NamedTuple):
    labels: tuple[int, ...]  # queried
    hidden: tuple[int, ...]  # neither queried nor observed
    potentials: tuple[int, ...]


def split_query(
    network: Network, query: Collection[int], observed: Collection[int]
) -> tuple[list[Factor], list[Factor]]:
    """The factors of the query, and those that only decide whether the evidence is possible."""
    query = set(query)
    groups = list(_groups(network, _relevant(network, query, observed), query, observed))
    factors = [group for group in groups if group.labels]
    rest = (index for group in groups if not group.labels for index in group.potentials)
    with_zeros = [index for index in rest if network.has_zeros[index]]
    return sorted(factors), list(_groups(network, with_zeros, query, observed))


def split_evidence(network: Network, observed: Collection[int]) -> list[Factor]:
    """The factors whose totals multiply to the probability of the evidence."""
    return list(_groups(network, _relevant(network, (), observed), set(), observed))


def _relevant(network: Network, query: Collection[int], observed: Collection[int]) -> list[int]:
    everything = range(len(network.potentials))
    if network.ranks is None:
        return list(everything)
    likelihoods = everything[len(network.sizes) :]
    kept: set[int] = set()
    newest = {*query, *likelihoods, *observed}
    while newest:
        kept |= newest
        newest = {v for index in newest for v in network.potentials[index].scope} - kept
    return sorted(kept)


def _groups(
    network: Network, indices: Iterable[int], query: set[int], observed: Collection[int]
) -> Iterator[Factor]:
    """The connected groups of potentials. This runs for every query: networkx would triple it."""
    free = {i: [v for v in network.potentials[i].scope if v not in observed] for i in indices}
    holders = defaultdict(list)
    for index, scope in free.items():
        for variable in scope:
            holders[variable].append(index)

    if constants := tuple(index for index, scope in free.items() if not scope):
        yield Factor((), (), constants)
    while holders:
        start, members = holders.popitem()
        variables = {start}
        for index in members:  # which grows as the group is explored
            for variable in free.pop(index, ()):
                if variable in holders:
                    variables.add(variable)
                    members += holders.pop(variable)
        labels, hidden = sorted(variables & query), sorted(variables - query)
        yield Factor(tuple(labels), tuple(hidden), tuple(sorted(set(members))))


def _certain_states(table: np.ndarray) -> np.ndarray | None:
    """For a `Function`, if the log-weights [state, state of the argument] are those of one."""
    is_certain = (table.max(axis=0) == 0) & ((table > -np.inf).sum(axis=0) == 1)
    loose = table[:, ~is_certain]
    if loose.shape[1] > 1 or (np.abs(np.exp(loose).sum(axis=0) - 1) > 1e-9).any():
        return None
    return np.where(is_certain, table.argmax(axis=0), -1)


def _has_zeros(potential: Any) -> bool:
    return isinstance(potential, Potential) and bool(potential.values.min() == -np.inf)


def mixed_network(models: Sequence[LocalModel], sizes: Sequence[int]) -> Network:
    """`sizes` are the numbers of states, or 0 for a number."""
    densities = [Density(models, (v, *model.parents)) for v, model in enumerate(models)]
    causes = nx.empty_graph(len(models), nx.DiGraph)
    causes.add_edges_from((v, p) for v, model in enumerate(models) for p in model.parents)
    # States come as early as they can, and then numbers on a step. What is drawn last can then be
    # placed freely, to meet a tight child.
    coarse_first = sorted(causes, key=lambda v: (not sizes[v], -models[v].step))
    causes.add_edges_from((-1, v) for v in coarse_first)
    ranks = np.argsort(list(nx.dfs_postorder_nodes(causes, -1))[:-1]).tolist()
    return Network.build(sizes, densities, ranks, inputs=())
