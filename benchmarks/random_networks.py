"""Random networks, so that the defaults are not tuned to the public ones."""

from typing import NamedTuple

import numpy as np
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork


class Recipe(NamedTuple):
    n_variables: int
    mean_parents: float
    states: tuple[int, int]
    concentration: float
    """Of the Dirichlet behind each row of a table: small is near-deterministic, large is weak."""


RECIPES = {
    "random-plain": Recipe(50, 1.5, (2, 4), 1),
    "random-dense": Recipe(30, 2.6, (2, 3), 0.7),
    "random-many-state": Recipe(30, 1.4, (3, 14), 0.3),
    "random-near-deterministic": Recipe(50, 1.7, (2, 5), 0.08),
    "random-weak": Recipe(50, 1.5, (2, 4), 6),
}


def random_network(name: str, seed: int = 0) -> DiscreteBayesianNetwork:
    recipe, rng = RECIPES[name], np.random.default_rng(seed)
    # Shuffled, so that the order of the names says nothing of the graph.
    names = [f"v{number}" for number in rng.permutation(recipe.n_variables)]
    n_states = dict(
        zip(names, rng.integers(*recipe.states, len(names), endpoint=True), strict=True)
    )
    network = DiscreteBayesianNetwork()
    network.add_nodes_from(names)
    for position, child in enumerate(names):
        n_parents = min(position, rng.binomial(4, recipe.mean_parents / 4))
        parents = [names[i] for i in rng.permutation(position)[:n_parents]]
        sizes = [n_states[parent] for parent in parents]
        weights = np.full(n_states[child], recipe.concentration)
        table = rng.dirichlet(weights, int(np.prod(sizes))).T
        states = {v: [f"s{k}" for k in range(n_states[v])] for v in [child, *parents]}
        network.add_edges_from([(parent, child) for parent in parents])
        network.add_cpds(TabularCPD(child, len(table), table, parents, sizes, states))
    return network
