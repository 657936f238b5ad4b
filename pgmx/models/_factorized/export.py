"""One row's p(y|x) as a pgmpy network.

Under a root with one state stands a node for each factor, whose states are its label combinations.
Each label is a deterministic child of its factor's node. The root keeps the network connected,
which belief propagation needs.
"""

from collections.abc import Sequence

import numpy as np
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

from pgmx.algorithms.multilabel.product import Product
from pgmx.data.labels import Labels
from pgmx.data.names import list_names


def as_network(product: Product, labels: Labels, most_in_chain: int) -> DiscreteBayesianNetwork:
    names = [str(name) for name in labels.names]
    if alike := [name for name in labels.names if names.count(str(name)) > 1]:
        raise ValueError(f"These labels have the same name as text: {list_names(alike)}.")
    root = _unused("root", names)
    network = DiscreteBayesianNetwork()
    cpds = [TabularCPD(root, 1, [[1.0]], state_names={root: ["given"]})]
    for number, (factor, members) in enumerate(
        zip(product.factors, product.partition, strict=True)
    ):
        node = _unused(f"factor_{number}", names)
        combinations, probabilities = factor.listing(most_in_chain)
        possible = probabilities[0] > 0
        combinations, probabilities = combinations[0, possible], probabilities[0, possible]
        states = [f"combination_{place}" for place in range(len(combinations))]
        table = (probabilities / probabilities.sum())[:, None]
        cpds.append(_child(node, states, table, root, ["given"]))
        for label, column in zip(members, combinations.T, strict=True):
            table = np.arange(len(labels.states[label]))[:, None] == column
            cpds.append(_child(names[label], labels.states[label], table, node, states))
    network.add_edges_from((cpd.variables[1], cpd.variable) for cpd in cpds[1:])
    network.add_cpds(*cpds)
    return network


def _child(
    name: str, states: Sequence, table: np.ndarray, parent: str, parent_states: list[str]
) -> TabularCPD:
    state_names = {name: list(states), parent: list(parent_states)}
    return TabularCPD(
        name, len(states), table.astype(float), [parent], [table.shape[1]], state_names
    )


def _unused(name: str, taken: Sequence[str]) -> str:
    while name in taken:
        name += "_"
    return name
