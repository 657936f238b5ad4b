"""Keep the proposed hidden nodes that pay, under the score and the families of any other node.

The hidden columns are drawn, as gaps are, and the table is scored as if it were complete. Since
p(x) = p(x, h) / p(h | x) at any h, that score less the log-posterior of the draws stands for the
score of the observed columns alone (Cheeseman and Stutz 1996).
"""

import math
from collections.abc import Callable
from itertools import combinations

import networkx as nx
import numpy as np
from scipy.stats import norm

from pgmx.algorithms.families import FAMILIES
from pgmx.algorithms.gaps.em import drafted
from pgmx.algorithms.gaps.rows import Gaps, with_values
from pgmx.algorithms.hidden.columns import (
    Kind,
    correlations_of,
    informative,
    is_nominal,
    with_hidden,
)
from pgmx.algorithms.hidden.graphs import FEWEST_CHILDREN, Rules, columns_below, kinds_of, total
from pgmx.algorithms.hidden.numbers import SALIENT
from pgmx.algorithms.hidden.starts import residual_sizes, spread_factor, started
from pgmx.algorithms.protocols import FamilyScore, Floats, Integers, Score
from pgmx.data.dataset import Dataset

# Of drawing and searching. A round that drops a node leaves the others' draws out of date.
_MOST_ROUNDS = 3
# The drafts are not quite the score's models, which costs a node up to about this share of what the
# rows tell of it. One that stands for a near-clique is given it back.
_DOUBT = 0.08


class _Remembered:
    """A score that is asked for each family once."""

    def __init__(self, score: FamilyScore):
        self._score, self._known = score, dict[tuple[int, frozenset[int]], float]()

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        parents = np.column_stack([bases, extras]).tolist()
        keys = [
            (v, frozenset(own) - {-1}) for v, own in zip(children.tolist(), parents, strict=True)
        ]
        if new := [row for row, key in enumerate(keys) if key not in self._known]:
            scores = self._score.families(children[new], bases[new], extras[new])
            self._known.update(zip((keys[row] for row in new), scores.tolist(), strict=True))
        return np.array([self._known[key] for key in keys])


def numbered(graph: nx.DiGraph) -> nx.DiGraph:
    """With the hidden nodes right after the columns, in the order of their first children."""
    hidden = sorted(kinds_of(graph), key=lambda v: columns_below(graph, v))
    places = {v: place for place, v in enumerate(hidden, len(graph) - len(hidden))}
    return nx.relabel_nodes(graph, places)


def gaps_of(table: Dataset, graph: nx.DiGraph, rng: np.random.Generator) -> Gaps:
    """Of a `numbered` graph, with a start for each hidden node."""
    kinds = kinds_of(graph)
    table = with_hidden(table, {object(): kind for kind in kinds.values()})
    parents = [tuple(sorted(graph.pred[v])) for v in range(len(graph))]
    spreading = [v for v, kind in kinds.items() if kind.spreads]
    return started(Gaps.of(table, parents, rng), rng, spreading)


def selected(
    table: Dataset,
    graph: nx.DiGraph,
    rules: Rules,
    score_of: Callable[[Dataset], Score],
    rng: np.random.Generator,
) -> nx.DiGraph:
    """The graph with the hidden nodes that pay, and with the edges around them searched again."""
    graph = _with_plain_edges(numbered(graph), rules)
    # The score sees no ordered child's spread, and would trace it by edges among the children.
    if spread := _with_spread(table, graph, rules, rng):
        return spread
    for _ in range(_MOST_ROUNDS):
        graph = numbered(graph)
        gaps = gaps_of(table, graph, rng)
        # A draft's curves would put their own noise in the draws, which no graph is paid for.
        for own in (gaps.variables[v] for v in gaps.hidden if gaps.variables[v].is_number):
            own.bases = {name: own.bases[name] for name in ("line", "trend")}
        chains, models = drafted(gaps, FAMILIES, rng)
        surprises = {v: -chains.log_posteriors(v, models) for v in kinds_of(graph)}
        drawn = chains.table(models)
        score, nodes = _Remembered(score_of(drawn)), list(graph)
        # The score cannot tell a hidden node's parent from one more child.
        barred = {(u, v) for v in surprises for u in range(table.n_variables)} - set(graph.edges)
        graph = rules.climb(score, graph, _pairs(graph, rules), barred)
        for v in sorted(surprises, key=graph.out_degree):
            rest = rules.climb(score, *rules.without(graph, v), barred)
            gain = total(score, graph, nodes) - total(score, rest, nodes)
            information = -float(drawn.row_weights @ (surprises[v] + _log_marginals(drawn, v)))
            doubt = _DOUBT * rules.is_near_clique(columns_below(graph, v))
            gain -= information * (1 - doubt) + math.log(table.n_samples) / 2
            if gain <= 0 or len(columns_below(graph, v)) < FEWEST_CHILDREN:
                graph = rest
        if len(kinds_of(graph)) in (0, len(surprises)):
            break
    return graph if kinds_of(graph) else rules.plain


def _near(graph: nx.DiGraph) -> set[int]:
    return {u for v in kinds_of(graph) for u in (v, *graph[v])}


def _with_plain_edges(graph: nx.DiGraph, rules: Rules) -> nx.DiGraph:
    """Away from the hidden nodes, the plain search knew better than the correlations do."""
    near, found = _near(graph), rules.bare(kinds_of(graph))
    rules.add(found, [edge for edge in graph.edges if near.intersection(edge)])
    rules.add(found, [edge for edge in rules.plain.edges if near.isdisjoint(edge)])
    return found


def _pairs(graph: nx.DiGraph, rules: Rules) -> set[tuple[int, int]]:
    near, hidden = _near(graph), kinds_of(graph)
    pairs = {edge for edge in (*graph.edges, *rules.plain.edges) if near.intersection(edge)}
    for v in hidden:
        beside = (nx.all_neighbors(rules.plain, child) for child in columns_below(graph, v))
        pairs |= {(v, u) for own in beside for u in own}
    return pairs.union(combinations(hidden, 2))


def _log_marginals(table: Dataset, variable: int) -> Floats:
    values = table.column(variable)
    if variable in table.numbers:
        return np.asarray(norm.logpdf(values))
    return np.log(np.bincount(values, table.row_weights)[values] / table.n_samples)


def _with_spread(
    table: Dataset, graph: nx.DiGraph, rules: Rules, rng: np.random.Generator
) -> nx.DiGraph | None:
    """With one more number, if some rows are far from their traits in all their columns.

    In a survey, that is a taste for extreme answers. A plain graph has it in its interactions, so
    hidden numbers alone would predict worse.
    """
    numbers = [v for v, kind in kinds_of(graph).items() if not kind.n_states]
    children = informative(table, sorted({u for v in numbers for u in columns_below(graph, v)}))
    children = [v for v in children if not is_nominal(table, v) and table.n_states[v] > 2]
    if len(children) <= FEWEST_CHILDREN:
        return None
    gaps = gaps_of(table, graph, rng)
    drawn = with_values(gaps.table, {v: gaps.values[v] for v in gaps.hidden})
    correlations = correlations_of(residual_sizes(drawn, graph, children), drawn.row_weights)
    fit = spread_factor(correlations, drawn.n_samples)
    spread = np.compress((fit.weights @ correlations)[0] > SALIENT, children).tolist()
    gain = drawn.n_samples * (fit.log_likelihood + len(children) / 2)
    price = len(children) * (math.log(drawn.n_samples) / 2 + math.log(drawn.n_variables))
    if gain <= price or 2 * len(spread) <= max(len(children), 2 * FEWEST_CHILDREN):
        return None
    graph, node = graph.copy(), max(graph) + 1
    graph.add_node(node, kind=Kind(spreads=True))
    rules.add(graph, [(node, child) for child in spread])
    return graph if len(columns_below(graph, node)) >= FEWEST_CHILDREN else None
