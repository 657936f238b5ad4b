"""Small networks, and their posteriors by enumeration."""

from itertools import pairwise, product

import numpy as np
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork


def bayesian_network(tables, states=None):
    """From {(child, *parents): values}, with an axis for each."""
    network = DiscreteBayesianNetwork()
    network.add_nodes_from([family[0] for family in tables])
    network.add_edges_from([(parent, family[0]) for family in tables for parent in family[1:]])
    for (child, *parents), values in tables.items():
        values = np.asarray(values, float)
        names = {} if states is None else {name: states[name] for name in (child, *parents)}
        table = values.reshape(len(values), -1)
        network.add_cpds(TabularCPD(child, len(table), table, parents, values.shape[1:], names))
    return network


def markov_network(tables, states=None):
    """From a list of (scope, values)."""
    network = DiscreteMarkovNetwork()
    for scope, values in tables:
        network.add_nodes_from(scope)
        network.add_edges_from([(a, b) for i, a in enumerate(scope) for b in scope[:i]])
        names = {} if states is None else {name: states[name] for name in scope}
        network.add_factors(DiscreteFactor(scope, np.shape(values), np.ravel(values), names))
    return network


def chain(n_labels, first, step):
    names = [f"y{i}" for i in range(n_labels)]
    return bayesian_network({(names[0],): first} | {(b, a): step for a, b in pairwise(names)})


def dense_markov_network(n_labels, strength=0.05):
    """Every pair is tied, so no order of elimination is cheap."""
    agree = np.exp(strength * np.eye(2))
    pairs = [((f"y{i}", f"y{j}"), agree) for i in range(n_labels) for j in range(i)]
    return markov_network(pairs + [((f"y{i}",), [1, 3]) for i in range(n_labels)])


def all_equal(n_states):
    """Once ab, bc and ac are 1, a = b = c, and that is the first state nine times in ten."""
    even, same = np.full(n_states, 1 / n_states), [1 - np.eye(n_states), np.eye(n_states)]
    roots = {("a",): even, ("c",): even, ("b",): np.r_[0.9, even[1:] * 0.1 / even[1:].sum()]}
    return bayesian_network(roots | {(pair, *pair): same for pair in ("ab", "bc", "ac")})


def random_network(rng, markov):
    """Up to eight variables of one to four states, with zeros, ties and functions in the tables."""
    sizes = rng.choice([1, 2, 3, 4], rng.integers(3, 9), p=[0.07, 0.58, 0.25, 0.1])
    names = [f"v{number}" for number in rng.permutation(len(sizes))]
    states = {
        name: [f"s{k}" for k in rng.permutation(n)] for name, n in zip(names, sizes, strict=True)
    }
    tables = {}
    for child in rng.permutation(len(sizes)):
        family = [child, *rng.permutation(child)[: rng.choice(4, p=[0.15, 0.5, 0.25, 0.1])]]
        shape, kind = sizes[family], rng.integers(4)
        values = rng.integers(0, 3, shape) if kind == 0 else rng.random(shape)
        peaks = np.moveaxis(np.eye(shape[0])[values.argmax(axis=0)], -1, 0)
        values = peaks if kind == 1 and len(family) > 1 else np.maximum(values, peaks)
        tables[tuple(names[v] for v in family)] = values if markov else values / values.sum(axis=0)
    if markov:
        return markov_network([*tables.items(), next(iter(tables.items()))], states)
    return bayesian_network(tables, states)


def random_question(rng, network):
    """Queried variables, evidence and virtual evidence. The other variables are hidden."""
    states = network.states
    names = [str(name) for name in rng.permutation(list(network))]
    n_queried = rng.integers(1, min(len(names), 5) + 1)
    observed = [name for name in names[n_queried:] if rng.random() < 0.5]
    evidence = {name: str(rng.choice(states[name])) for name in observed}
    virtual = []
    for name in names:
        if rng.random() < 0.1:
            own = [str(state) for state in rng.permutation(states[name])]
            virtual.append(DiscreteFactor([name], [len(own)], rng.random(len(own)), {name: own}))
    return names[:n_queried], evidence, virtual


def posterior(network, variables, evidence, virtual=()):
    """{states of `variables`: probability}, or None if the evidence is impossible."""
    states = network.states
    axis = {name: number for number, name in enumerate(network)}
    terms = []
    for table in [*(getattr(network, "cpds", None) or network.factors), *virtual]:
        places = [[table.state_names[v].index(s) for s in states[v]] for v in table.variables]
        terms += [table.values[np.ix_(*places)], [axis[v] for v in table.variables]]
    for name, state in evidence.items():
        terms += [np.equal(states[name], state).astype(float), [axis[name]]]
    joint = np.einsum(*terms, [axis[v] for v in variables]).ravel()
    if not joint.any():
        return None
    return dict(zip(product(*(states[v] for v in variables)), joint / joint.sum(), strict=True))


def expected_f(distribution, positives, predictions, beta=1.0):
    """The expected F-measure of each 0/1 row of `predictions`, from its definition."""
    truths = np.array([[s == p for s, p in zip(y, positives, strict=True)] for y in distribution])
    hits = truths.astype(float) @ np.transpose(predictions)
    total = beta**2 * truths.sum(axis=1)[:, None] + np.sum(predictions, axis=1)
    scores = np.divide((1 + beta**2) * hits, total, out=np.ones_like(hits), where=total > 0)
    return np.array(list(distribution.values())) @ scores


def weights(network, variables, row, do=None):
    """The full joint's weight of the row and each combination of `variables`, by their axes.

    A cell of `row` is a state, a set of states or None.
    """
    states, do = network.states, do or {}
    axis = {name: number for number, name in enumerate(network)}
    terms = []
    for table in getattr(network, "cpds", None) or network.factors:
        if getattr(table, "variable", None) not in do:
            places = [[table.state_names[v].index(s) for s in states[v]] for v in table.variables]
            terms += [table.values[np.ix_(*places)], [axis[v] for v in table.variables]]
    for name, cell in [*row.items(), *do.items()]:
        if cell is not None:
            allowed = cell if isinstance(cell, set) else {cell}
            terms += [np.array([float(state in allowed) for state in states[name]]), [axis[name]]]
    return np.einsum(*terms, [axis[v] for v in variables])


def random_rows(rng, network, columns, n_rows):
    """Cells that are states, gaps or sets of states."""
    states = network.states

    def cell(name):
        own = [str(state) for state in rng.permutation(states[name])]
        return [own[0], None, set(own[:2])][rng.choice(3, p=[0.5, 0.4, 0.1])]

    return [{name: cell(name) for name in columns} for _ in range(n_rows)]
