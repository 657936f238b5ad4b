"""Random small networks, and their posteriors as sums of the complete rows' likelihood."""

import warnings
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import logsumexp

from pgmx.models import MixedBayesianNetwork

CURVES = (lambda x: x, lambda x: x, lambda x: np.tanh(1.5 * x), lambda x: x**2 / 1.5)
KINDS = (
    "state",
    "state",
    "number",
    "number",
    "number",
    "skewed",
    "count",
    "often zero",
    "two modes",
)
NAMES = list("abcde")


def random_network(seed, noise, n_rows=600):
    """A fitted network and its table. Half of the numbers follow their parents within `noise`."""
    rng, graph, causes, table = np.random.default_rng(seed), nx.DiGraph(), {}, {}
    for place, name in enumerate(NAMES):
        parents = rng.permutation(NAMES[:place])[: rng.integers(1, 3)].tolist()
        graph.add_node(name)
        graph.add_edges_from((parent, name) for parent in parents)
        signal = sum(CURVES[rng.integers(len(CURVES))](causes[p]) for p in parents)
        kind, is_tight = rng.choice(KINDS), parents and rng.random() < 0.5
        value = signal + rng.normal(0, noise if is_tight and kind != "state" else 0.8, n_rows)
        value = (value - value.mean()) / value.std()
        column = {
            "state": np.digitize(value, [-0.5, 0.7][: rng.integers(1, 3)]),
            "number": value,
            "skewed": np.exp(value / 2),
            "count": (20 + 4 * value).round(),
            "often zero": np.maximum(value + 0.5, 0),
            "two modes": value + 4 * (rng.random(n_rows) < 0.25),
        }[kind]
        causes[name] = (column - column.mean()) / column.std()
        table[name] = pd.Categorical(column) if kind == "state" else column
    table = pd.DataFrame(table)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return MixedBayesianNetwork(graph).fit(table, n_jobs=1, show_progress=False), table


def arrangements(net):
    """The sets of two to four variables that hold one or two numbers."""
    sets = (own for n in (2, 3, 4) for own in combinations(NAMES, n))
    return [list(own) for own in sets if 1 <= len(set(own) & set(net.numbers)) <= 2]


def grid(drawn, states, n_cells):
    """Values to sum over, and the width that each stands for, from a simulated column."""
    if states:
        return np.array(states), np.ones(len(states))
    values, counts = np.unique(drawn.to_numpy(float), return_counts=True)
    if (values == values.round()).all():
        values = np.arange(values[0], values[-1] + 1)
        return values, np.ones(len(values))
    masses, rest = values[counts > 200], values[counts <= 200]
    # Cells are even in a blend of the values and their ranks, so that they reach far and are fine.
    ranks = np.linspace(0, 1, len(rest)) + (rest - rest[0]) / np.ptp(rest)
    edges = np.interp(np.linspace(0, 2, n_cells + 1), ranks, rest)
    return np.r_[masses, (edges[1:] + edges[:-1]) / 2], np.r_[np.ones(len(masses)), np.diff(edges)]


def errors(net, row, hidden, n_cells):
    """Of the log-likelihood, of the worst probability, and of the worst mean in its deviations."""
    n_cells = n_cells if len(set(hidden) & set(net.numbers)) > 1 else 10 * n_cells
    drawn = net.simulate(20_000, seed=0)
    values, widths = zip(
        *(grid(drawn[name], net.states.get(name), n_cells) for name in hidden), strict=True
    )
    cells = pd.MultiIndex.from_product(values, names=hidden).to_frame(index=False)
    seen = row.drop(hidden).to_dict()
    logs = net.log_likelihood(cells.assign(**seen), show_progress=False).to_numpy()
    logs = logs + sum(map(np.log, np.meshgrid(*widths, indexing="ij"))).ravel()
    weights = np.exp(logs - logsumexp(logs))
    found = {"log-likelihood": abs(net.log_likelihood(seen)[0] - logsumexp(logs))}
    if states := [name for name in hidden if name in net.states]:
        right = [weights @ (cells[name] == s) for name in states for s in net.states[name]]
        found["probability"] = np.abs(net.predict_probability(seen, states).iloc[0] - right).max()
    numbers = cells.drop(columns=states)
    means = weights @ numbers
    # A value that is all but certain has no deviation to measure by.
    deviations = np.sqrt(weights @ (numbers - means) ** 2) + 0.002 * numbers.std()
    found["mean"] = np.abs((net.predict(seen, list(numbers)).iloc[0] - means) / deviations).max()
    return found
