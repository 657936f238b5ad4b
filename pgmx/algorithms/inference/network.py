"""A network as numbered variables and potentials, to which a question adds its own."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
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
    potentials: tuple[Any, ...]  # each a `Potential` or, in a mixed network, a `Density` or `Range`
    # In a Bayesian network, potential i is p(variable i | parents) and parents have lower ranks.
    ranks: tuple[int, ...] | None
    has_zeros: np.ndarray  # for each potential
    functions: dict[int, Function] = field(default_factory=dict)
    # In a conditional network, the variables whose own distribution means nothing.
    inputs: frozenset[int] = frozenset()
    models: Sequence[LocalModel] = ()  # in a mixed network, of each variable but the sensors

    @classmethod
    def of_tables(
        cls,
        sizes: Sequence[int],
        tables: Sequence[Potential],
        ranks: Sequence[int] | None,
        inputs: Iterable[int],
    ) -> "Network":
        has_zeros, functions = _have_zeros(tables), {}
        for index, (scope, values) in enumerate(tables):
            may_be_one = len(scope) == 2 and has_zeros[index]
            if may_be_one and (states := _certain_states(values[..., 0])) is not None:
                functions[scope[0]] = Function(scope[1], states, index)
        ranks = None if ranks is None else tuple(ranks)
        return cls(tuple(sizes), tuple(tables), ranks, has_zeros, functions, frozenset(inputs))

    @cached_property
    def is_density(self) -> np.ndarray:
        """For each potential."""
        return np.array([isinstance(potential, Density) for potential in self.potentials])

    @cached_property
    def entries(self) -> np.ndarray:
        """Two rows: a potential and a variable, for each variable of each scope."""
        scopes = [potential.scope for potential in self.potentials]
        holders = np.arange(len(scopes)).repeat([len(scope) for scope in scopes])
        return np.array([holders, [v for scope in scopes for v in scope]], np.intp)

    @cached_property
    def children_first(self) -> list[tuple[int, int]]:
        """Of a Bayesian network, each potential with each parent. Likelihoods are children too."""
        order = [*range(len(self.sizes), len(self.potentials)), *self.order[::-1].tolist()]
        return [(i, v) for i in order for v in self.potentials[i].scope if v != i]

    @cached_property
    def is_gaussian(self) -> bool:
        return all(model.is_normal and not model.nonlinear_parents for model in self.models)

    def drawn(self, rng: np.random.Generator) -> "Network":
        """With the models' parameters drawn from their posterior."""
        models = [model.drawn(rng) for model in self.models]
        potentials = tuple(
            own._replace(models=models) if isinstance(own, Density) else own
            for own in self.potentials
        )
        return replace(self, potentials=potentials, models=models)

    @cached_property
    def order(self) -> np.ndarray:
        """The variables of a Bayesian network, parents first, or else none."""
        return np.argsort(self.ranks or ())

    def with_roots(self, roots: Collection[int]) -> "Network":
        """Cut these variables from their parents, and give each of their values a weight of 1."""
        potentials, has_zeros = list(self.potentials), self.has_zeros.copy()
        for variable in roots:
            scope = (variable,) if self.sizes[variable] else ()
            potentials[variable] = Potential(scope, np.zeros((*(self.sizes[v] for v in scope), 1)))
            has_zeros[variable] = False
        functions = {v: function for v, function in self.functions.items() if v not in roots}
        return replace(self, potentials=tuple(potentials), has_zeros=has_zeros, functions=functions)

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
            has_zeros=np.insert(self.has_zeros, place, _have_zeros([potential])),
        )

    def with_likelihoods(self, likelihoods: Sequence[Potential]) -> "Network":
        return replace(
            self,
            potentials=(*self.potentials, *likelihoods),
            has_zeros=np.append(self.has_zeros, _have_zeros(likelihoods)),
        )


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
    return Network(
        tuple(sizes), tuple(densities), tuple(ranks), _have_zeros(densities), models=models
    )


def _have_zeros(potentials: Sequence[Any]) -> np.ndarray:
    """A density is taken to have none."""
    return np.array([isinstance(p, Potential) and p.values.min() == -np.inf for p in potentials])


def _certain_states(table: np.ndarray) -> np.ndarray | None:
    """For a `Function`, if the log-weights [state, state of the argument] are those of one."""
    is_certain = (table.max(axis=0) == 0) & ((table > -np.inf).sum(axis=0) == 1)
    loose = table[:, ~is_certain]
    if loose.shape[1] > 1 or (np.abs(np.exp(loose).sum(axis=0) - 1) > 1e-9).any():
        return None
    return np.where(is_certain, table.argmax(axis=0), -1)
