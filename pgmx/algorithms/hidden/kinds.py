"""Propose classes: in the place of hidden numbers, and where the plain graph is dense.

To a correlation matrix, a class of k states looks like up to k - 1 numbers with the same children.
"""

import math
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import NamedTuple

import networkx as nx
import numpy as np

from pgmx.algorithms.gaps.rows import with_values
from pgmx.algorithms.hidden.classes import Cells, Mixture, fit_classes, fit_numbers
from pgmx.algorithms.hidden.columns import MOST_ROWS, MOST_STEPS, Kind, informative, is_nominal
from pgmx.algorithms.hidden.graphs import FEWEST_CHILDREN, Rules, columns_below, kinds_of
from pgmx.algorithms.hidden.numbers import SALIENT, Proposal, salient_children
from pgmx.algorithms.hidden.starts import gaps_of, residual_sizes, spread_factor
from pgmx.algorithms.protocols import Score, padded
from pgmx.data.dataset import Dataset

# Each further state and start costs time.
_MOST_CLASSES, _N_STARTS = 12, 4
# Within a class, so many numbers may be correlated. More would need too many parameters.
_MOST_CORRELATED = 12
# Of the pairs of states of two classes, one with a smaller share of the rows does not occur.
_EMPTY_SHARE = 0.01


class _Group(NamedTuple):
    columns: list[int]
    numbers: list[int]
    """The hidden numbers that a class would replace."""


class _Class(NamedTuple):
    group: _Group
    mixture: Mixture
    cells: Cells


def with_classes(
    table: Dataset,
    proposal: Proposal,
    rules: Rules,
    score_of: Callable[[Dataset], Score],
    rng: np.random.Generator,
) -> nx.DiGraph:
    """The proposal's graph, with a class wherever that explains more than normal numbers do."""
    table, graph = table.take(rng.permutation(table.n_rows)[:MOST_ROWS]), proposal.graph
    below, found = {v: set(salient_children(proposal, v)) for v in kinds_of(graph)}, []
    for group in _groups(below, rules):
        # A number has beaten the plain edges already.
        edges_gain = 0 if group.numbers else _gain(table, rules.plain, group.columns, score_of)
        if own := _class(table, group, edges_gain, rng):
            found.append(own)
    while pair := next((pair for pair in combinations(found, 2) if _are_one(*pair)), None):
        (first, _, _), (second, _, _) = pair
        group = _Group(sorted({*first.columns, *second.columns}), first.numbers + second.numbers)
        if not (joint := _class(table, group, 0, rng)):
            break
        found = [own for own in found if own.group not in (first, second)] + [joint]
    for group, mixture, _ in found:
        node = max(graph) + 1
        edges = [(node, column) for column in group.columns]
        if mixture.covariances is not None:
            order = nx.topological_sort(rules.plain.subgraph(group.columns))
            edges += combinations([v for v in order if v in table.numbers], 2)
        # No line does justice to a class, so other numbers took up weak edges to its children.
        weak = [(v, u) for v in below for u in {*group.columns} - below[v]]
        graph = nx.restricted_view(graph, [], weak)
        graph = rules.replaced(graph, group.numbers, {node: Kind(len(mixture.log_shares))}, edges)
    return graph


def _groups(below: dict[int, set[int]], rules: Rules) -> Iterator[_Group]:
    """The children of numbers that share most of them, and the triangles that are left."""
    sharing, plain = nx.empty_graph(below), rules.plain.to_undirected()
    plain.remove_nodes_from(rules.roots)
    for u, v in combinations(below, 2):
        if 2 * len(below[u] & below[v]) >= min(len(below[u]), len(below[v])):
            sharing.add_edge(u, v)
    left = set(plain).difference(*below.values())
    for numbers in nx.connected_components(sharing):
        columns = set[int]().union(*(below[v] for v in numbers))
        columns |= {v for v in left if len(columns.intersection(plain[v])) > 1}
        left -= columns
        yield _Group(sorted(columns), sorted(numbers))
    for columns in nx.community.k_clique_communities(plain.subgraph(left), FEWEST_CHILDREN):
        yield _Group(sorted(columns), [])


def _gain(
    table: Dataset, plain: nx.DiGraph, columns: list[int], score_of: Callable[[Dataset], Score]
) -> float:
    """Of the plain graph's edges among these columns, whose curves a class could mimic."""
    score, n = score_of(table.select(columns)), len(columns)
    parents = [[k for k, u in enumerate(columns) if plain.has_edge(u, v)] for v in columns]
    children, none = np.arange(n), np.full(n, -1)
    apart = score.families(children, none[:, None], none)
    return float((score.families(children, padded(parents), none) - apart).sum())


def _class(table: Dataset, group: _Group, least: float, rng: np.random.Generator) -> _Class | None:
    """The best class that gains more than `least`, and more than normal numbers do."""
    if len(columns := informative(table, group.columns)) < FEWEST_CHILDREN:
        return None
    cells, normal = Cells.of(table, columns), Cells.of(table, columns, as_normal=True)
    n_numbers, variants = max(len(group.numbers), 1), [(cells, False)]
    rival = fit_numbers(normal, n_numbers).gain(normal)
    if len(cells.numbers) > 1:
        filled = normal.without_gaps(rng)
        rival = max(rival, fit_classes(filled, 1, True, 1, rng).gain(filled))
        if len(cells.numbers) <= _MOST_CORRELATED:
            variants.append((cells.without_gaps(rng), True))
    best, most = None, max(rival, least, 0)
    for own, correlated in variants:
        before = 0.0
        for n_classes in range(2, _MOST_CLASSES + 1):
            gain = (mixture := fit_classes(own, n_classes, correlated, _N_STARTS, rng)).gain(own)
            if gain > most:
                best, most = _Class(group, mixture, own), gain
            # Each class gains less than the last, so the search ends when it cannot catch up.
            if gain <= before or (n_classes > n_numbers + 1 and 2 * gain - before < most):
                break
            before = gain
    # With more states, a class also has room for a cause that no number was found for.
    if best and len(best.mixture.log_shares) > n_numbers + 1:
        return best if most > fit_numbers(normal, n_numbers + 1).gain(normal) else None
    return best


def _are_one(first: _Class, second: _Class) -> bool:
    """Whether so few pairs of their states occur that they are one class, seen in two places."""
    chances = [own.mixture.posterior(own.cells)[0] for own in (first, second)]
    ones, others = (own / own.mean(axis=1, keepdims=True).clip(1e-12) for own in chances)
    shares = np.outer(*(own.mean(axis=1) for own in chances))
    for _ in range(MOST_STEPS):
        totals = (ones * (shares @ others)).sum(axis=0).clip(1e-300)
        shares *= (ones / totals) @ others.T / len(totals)
    is_empty = shares < _EMPTY_SHARE
    by_chance = np.outer(shares.sum(axis=1), shares.sum(axis=0))[is_empty].sum()
    return bool((~is_empty).sum() < sum(shares.shape) and by_chance > 5 * shares[is_empty].sum())


def with_spread(
    table: Dataset, graph: nx.DiGraph, rules: Rules, rng: np.random.Generator
) -> nx.DiGraph:
    """With one more number, if some rows are far from their traits in all their columns.

    In a survey, that is a taste for extreme answers. A plain graph has it in its interactions, so
    hidden numbers alone would predict worse.
    """
    numbers = [v for v, kind in kinds_of(graph).items() if not kind.n_states]
    children = informative(table, sorted({u for v in numbers for u in columns_below(graph, v)}))
    children = [v for v in children if not is_nominal(table, v) and table.n_states[v] > 2]
    if len(children) <= FEWEST_CHILDREN:
        return graph
    gaps = gaps_of(table, graph, rng)
    drawn = with_values(gaps.table, {v: gaps.values[v] for v in gaps.hidden})
    fit = spread_factor(residual_sizes(drawn, graph, children), drawn.row_weights)
    spread = np.compress(fit.moments[-1, :-1] > SALIENT, children).tolist()
    gain = drawn.n_samples * (fit.log_likelihood + len(children) / 2)
    price = len(children) * (math.log(drawn.n_samples) / 2 + math.log(drawn.n_variables))
    if gain <= price or 2 * len(spread) <= max(len(children), 2 * FEWEST_CHILDREN):
        return graph
    wider, node = graph.copy(), max(graph) + 1
    wider.add_node(node, kind=Kind(spreads=True))
    rules.add(wider, [(node, child) for child in spread])
    return wider if len(columns_below(wider, node)) >= FEWEST_CHILDREN else graph
