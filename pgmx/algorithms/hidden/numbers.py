"""Propose hidden numbers, by a structural EM on the correlation matrix.

It starts from a factor analysis with too many factors. Each then has to beat the edges that the
plain graph has among its children, which is how a common cause is told from a chain or a hub.
"""

import math
from dataclasses import dataclass
from itertools import combinations

import networkx as nx
import numpy as np

from pgmx.algorithms.hidden.columns import Kind
from pgmx.algorithms.hidden.factors import Factors, exploratory, regress
from pgmx.algorithms.hidden.graphs import FEWEST_CHILDREN, Rules, columns_below, kinds_of
from pgmx.algorithms.protocols import Edge, Floats, Integers

# A smaller loading is no edge at first. A factor needs a few of twice the size.
SALIENT = 0.15
# The time grows with the square of their number.
MOST_FACTORS = 30
# Of fitting and searching in turn, and the steps of each fit. Few graphs still change after that.
_MOST_ROUNDS, _STEPS_A_ROUND = 8, 60


@dataclass(frozen=True)
class _ExpectedScore:
    """BIC on expected moments. Where either direction would do, a hidden node is the parent."""

    moments: Floats
    n_observed: int
    n_samples: float
    price: float

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        parents = np.column_stack([bases, extras])
        variances = regress(self.moments, children, parents)[1]
        upwards = (parents < self.n_observed) & (children >= self.n_observed)[:, None]
        prices = self.price * (parents >= 0) * (1 + upwards)
        return -self.n_samples / 2 * np.log(variances) - prices.sum(axis=1)


@dataclass(frozen=True)
class Proposal:
    graph: nx.DiGraph
    fit: Factors
    score: float


class NumberSearch:
    def __init__(self, correlations: Floats, n_samples: float, rules: Rules):
        self._correlations, self._n_samples, self._rules = correlations, n_samples, rules
        # BIC's price of a slope, and that of naming its parent.
        self._price = math.log(n_samples) / 2 + math.log(len(correlations))

    def run(self) -> Proposal:
        plain = self._rules.plain
        nothing = Factors.along(self._correlations, np.empty((0, len(plain))))
        if not (start := self._start()):
            return Proposal(plain, nothing, 0)
        best, tried = self._widened(self._improved(*start)), set()
        while untried := kinds_of(best.graph).keys() - tried:
            # Those that are all but copies of a column, or of each other, go first.
            node = min(untried, key=lambda v: (self._support(best, v), v))
            graph, pairs = self._rules.without(best.graph, node)
            rest = self._improved(graph, best.fit, pairs)
            tried.add(node)
            if rest.score > best.score or len(columns_below(best.graph, node)) < FEWEST_CHILDREN:
                best = self._improved(rest.graph, rest.fit)
                tried = {v for v in tried if v in best.graph and self._has_children(best, v)}
        best, none = self._widened(best), self._improved(plain, nothing)
        return best if best.score > none.score and kinds_of(best.graph) else none

    def _widened(self, best: Proposal) -> Proposal:
        """Try each column that is joined to several of a node's children as one more child."""
        for node in kinds_of(best.graph):
            graph, children = best.graph.copy(), set(columns_below(best.graph, node))
            joined = graph.subgraph(range(len(self._correlations))).to_undirected()
            if added := {v for v in joined if len(children.intersection(joined[v])) > 1}:
                family = graph.subgraph({node, *children, *added})
                loose = {edge for edge in family.edges if added.intersection(edge)}
                graph.remove_edges_from(loose.difference(self._rules.constraints.required))
                self._rules.add(graph, [(node, v) for v in sorted(added)])
                best = max(best, self._improved(graph, best.fit), key=lambda own: own.score)
        return best

    def _has_children(self, proposal: Proposal, node: int) -> bool:
        return len(columns_below(proposal.graph, node)) >= FEWEST_CHILDREN

    def _support(self, proposal: Proposal, node: int) -> float:
        """The correlation with its fourth best child."""
        loadings = proposal.fit.moments[node, columns_below(proposal.graph, node)]
        return float(np.sort(np.append(np.abs(loadings), np.zeros(4)))[-4])

    def _start(self) -> tuple[nx.DiGraph, Factors] | None:
        plain, n = self._rules.plain, len(self._correlations)
        joined = [v for v in range(n) if plain.degree(v)]
        if len(joined) < FEWEST_CHILDREN:
            return None
        found = exploratory(self._correlations[np.ix_(joined, joined)], self._n_samples)
        found = found[:, (np.abs(found) > 2 * SALIENT).sum(axis=0) >= FEWEST_CHILDREN]
        if not found.size:
            return None
        loadings = np.zeros((n, min(found.shape[1], MOST_FACTORS)))
        loadings[joined] = found[:, np.argsort(-(found**2).sum(axis=0))[:MOST_FACTORS]]
        graph = self._rules.bare(dict.fromkeys(range(n, n + loadings.shape[1]), Kind()))
        is_child = np.abs(loadings) > SALIENT
        edges = sorted(np.argwhere(is_child).tolist(), key=lambda own: -abs(loadings[*own]))
        self._rules.add(graph, [(n + factor, child) for child, factor in edges])
        self._rules.add(graph, combinations(kinds_of(graph), 2))
        has_cause = is_child.any(axis=1)
        # An edge into a child would deny that its other end is related to the cause.
        kept = [(v, u) if has_cause[v] else (u, v) for u, v in plain.edges]
        self._rules.add(graph, [(u, v) for u, v in kept if not has_cause[v]])
        noise = 1 / np.linalg.inv(self._correlations).diagonal()
        weights = np.linalg.pinv(loadings / np.sqrt(noise)[:, None]) / np.sqrt(noise)
        return graph, Factors.along(self._correlations, weights)

    def _improved(
        self, graph: nx.DiGraph, fit: Factors, pairs: set[Edge] | None = None
    ) -> Proposal:
        n, hidden = len(self._correlations), list(kinds_of(graph))
        for _ in range(_MOST_ROUNDS):
            fit = fit.fitted(graph.edges, self._n_samples, _STEPS_A_ROUND)
            score = _ExpectedScore(fit.moments, n, self._n_samples, self._price)
            before = set(graph.edges)
            graph = self._rules.climb(score, graph, pairs or self._pairs(graph, score.moments))
            if set(graph.edges) == before:
                break
        else:
            fit = fit.fitted(graph.edges, self._n_samples, _STEPS_A_ROUND)
        price = self._price * (graph.number_of_edges() + len(hidden))
        return Proposal(graph, fit, self._n_samples * fit.log_likelihood - price)

    def _pairs(self, graph: nx.DiGraph, moments: Floats) -> set[Edge]:
        """The edges so far, and the pairs that are related given all the other variables."""
        precision = np.linalg.inv(moments)
        partial = precision**2 / np.outer(precision.diagonal(), precision.diagonal())
        related = np.argwhere(np.triu(partial * self._n_samples > self._price, 1)).tolist()
        pairs = {(u, v) for u, v in related if u in graph and v in graph}
        return {*graph.edges, *self._rules.plain.edges, *pairs, *combinations(kinds_of(graph), 2)}
