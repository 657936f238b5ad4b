"""One row's p(y|x) as a pgmpy network.

Under a root with one state stands a node for each factor, whose states are its label combinations.
Each label is a child of its factor's node, and is fixed by it, except in the state that spreads its
mass over all combinations. A long chain has no such node: its labels are each other's parents. The
root keeps the network connected, which belief propagation needs.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

from pgmx.algorithms.decision.product import Product
from pgmx.algorithms.decision.smoothed import SmoothedPowerset
from pgmx.algorithms.multilabel.chain import Chain
from pgmx.algorithms.multilabel.projection import project
from pgmx.data.names import list_names
from pgmx.data.supervised.labels import Labels
from pgmx.models._marked_network import MarkedNetwork


def as_network(product: Product, labels: Labels, most_combinations: int) -> DiscreteBayesianNetwork:
    names = [str(name) for name in labels.names]
    if alike := [name for name in labels.names if names.count(str(name)) > 1]:
        raise ValueError(f"These labels have the same name as text: {list_names(alike)}.")
    root = _unused("root", names)
    states: dict[str, Sequence[Hashable]] = dict(zip(names, labels.states, strict=True))
    states[root] = ["given"]

    def cpd(name: str, parents: list[str], table: np.ndarray) -> TabularCPD:
        own = {variable: list(states[variable]) for variable in (name, *parents)}
        sizes = [len(own[parent]) for parent in parents]
        return TabularCPD(name, len(table), table, parents or None, sizes or None, own)

    cpds = [cpd(root, [], np.ones((1, 1)))]
    for number, factor in enumerate(product.factors):
        members = [names[label] for label in product.partition[number]]
        if isinstance(factor, Chain):
            for label, parents, table in project(factor, most_combinations):
                cpds.append(cpd(members[label], [members[p] for p in parents] or [root], table))
        else:
            node = _unused(f"factor_{number}", names)
            states[node], shares, tables = _combinations(factor)
            cpds.append(cpd(node, [root], shares[:, None]))
            cpds += [cpd(name, [node], table) for name, table in zip(members, tables, strict=True)]
    network = DiscreteBayesianNetwork()
    if any(isinstance(factor, Chain) for factor in product.factors):
        network = MarkedNetwork()
        network.graph["is_exact"] = False
    network.add_edges_from((parent, c.variable) for c in cpds for parent in c.variables[1:])
    network.add_cpds(*cpds)
    return network


def _combinations(factor: Any) -> tuple[list[str], np.ndarray, list[np.ndarray]]:
    """The states of a factor's node, their probabilities, and each label's table given it."""
    listed = factor.listed if isinstance(factor, SmoothedPowerset) else factor
    possible = listed.probabilities[0] > 0
    shares, columns = listed.probabilities[0, possible], listed.combinations[possible].T
    states = [f"combination_{place}" for place in range(len(shares))]
    pairs = zip(listed.n_states, columns, strict=True)
    tables = [(np.arange(n)[:, None] == column).astype(float) for n, column in pairs]
    if isinstance(factor, SmoothedPowerset):
        states.append("any")
        shares = np.append(factor.shares[0] * shares, factor.shares[1])
        spread = zip(tables, factor.independent.probabilities[0], strict=True)
        tables = [np.column_stack([table, own[: len(table)]]) for table, own in spread]
    return states, shares / shares.sum(), tables


def _unused(name: str, taken: Sequence[str]) -> str:
    while name in taken:
        name += "_"
    return name
