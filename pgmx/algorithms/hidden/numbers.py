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
from pgmx.algorithms.hidden.graphs import FEWEST_CHILDREN, Rules, columns_below, kinds_of, sharing
from pgmx.algorithms.protocols import Edge, Floats, Integers

# A smaller loading is no edge at first. A factor needs a few of twice the size.
SALIENT = 0.15
# The time grows with the square of their number.
MOST_FACTORS = 30
# Of fitting and searching in turn, and the steps of each fit. Few graphs still change after that.
_MOST_ROUNDS, _STEPS_A_ROUND = 8, 60
# The numbers that a group may gain once each is behind all its children.
_MOST_ADDED = 2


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
    n_unnamed: int = 0
    """The edges that come as a block, and so need no naming."""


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
        if best.score <= none.score or not kinds_of(best.graph):
            return none
        for group in sharing(best.graph):
            best = self._dense(best, group)
        return best

    def _dense(self, sparse: Proposal, group: list[int]) -> Proposal:
        """Try as many numbers, or more, behind all of a group's children.

        Naming each edge has a price, which loses the weak ones where nearly all are there.
        """
        children = {child for v in group for child in columns_below(sparse.graph, v)}
        plain = self._rules.plain.to_undirected()
        columns = sorted(children | {v for v in plain if len(children.intersection(plain[v])) > 1})
        best, first = sparse, sum(sparse.fit.weights.shape)
        correlations = self._correlations[np.ix_(columns, columns)]
        for n_factors in range(max(len(group), 2), len(group) + _MOST_ADDED + 1):
            if (found := exploratory(correlations, self._n_samples, n_factors)).shape[
                1
            ] < n_factors:
                break
            nodes = range(first, first + n_factors)
            # A rotation can take so many loadings of each to zero, which also fixes it.
            kept = np.argsort(np.abs(found), axis=0)[n_factors - 1 :].T.tolist()
            edges = [(v, columns[k]) for v, own in zip(nodes, kept, strict=True) for k in own]
            edges += combinations(nodes, 2)
            graph = self._rules.replaced(sparse.graph, group, dict.fromkeys(nodes, Kind()), edges)
            weights = np.vstack([sparse.fit.weights, self._weights(columns, found)])
            fit = Factors.along(self._correlations, weights).fitted(graph.edges, self._n_samples)
            unnamed = sparse.n_unnamed + sum(graph.has_edge(*edge) for edge in edges)
            best = max(best, self._scored(graph, fit, unnamed), key=lambda own: own.score)
        return best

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
        found = found[:, np.argsort(-(found**2).sum(axis=0))[:MOST_FACTORS]]
        loadings = np.zeros((n, found.shape[1]))
        loadings[joined] = found
        graph = self._rules.bare(dict.fromkeys(range(n, n + loadings.shape[1]), Kind()))
        is_child = np.abs(loadings) > SALIENT
        edges = sorted(np.argwhere(is_child).tolist(), key=lambda own: -abs(loadings[*own]))
        self._rules.add(graph, [(n + factor, child) for child, factor in edges])
        self._rules.add(graph, combinations(kinds_of(graph), 2))
        has_cause = is_child.any(axis=1)
        # An edge into a child would deny that its other end is related to the cause.
        kept = [(v, u) if has_cause[v] else (u, v) for u, v in plain.edges]
        self._rules.add(graph, [(u, v) for u, v in kept if not has_cause[v]])
        return graph, Factors.along(self._correlations, self._weights(joined, found))

    def _weights(self, columns: list[int], loadings: Floats) -> Floats:
        """Bartlett's estimates of the factors, as sums over all the observed variables."""
        units = np.sqrt(np.linalg.inv(self._correlations[np.ix_(columns, columns)]).diagonal())
        weights = np.zeros((loadings.shape[1], len(self._correlations)))
        weights[:, columns] = np.linalg.pinv(loadings * units[:, None]) * units
        return weights

    def _improved(
        self, graph: nx.DiGraph, fit: Factors, pairs: set[Edge] | None = None
    ) -> Proposal:
        n = len(self._correlations)
        for _ in range(_MOST_ROUNDS):
            fit = fit.fitted(graph.edges, self._n_samples, _STEPS_A_ROUND)
            score = _ExpectedScore(fit.moments, n, self._n_samples, self._price)
            before = set(graph.edges)
            graph = self._rules.climb(score, graph, pairs or self._pairs(graph, score.moments))
            if set(graph.edges) == before:
                break
        else:
            fit = fit.fitted(graph.edges, self._n_samples, _STEPS_A_ROUND)
        return self._scored(graph, fit)

    def _scored(self, graph: nx.DiGraph, fit: Factors, n_unnamed: int = 0) -> Proposal:
        price = self._price * (graph.number_of_edges() + len(kinds_of(graph)))
        price -= n_unnamed * math.log(len(self._correlations))
        return Proposal(graph, fit, self._n_samples * fit.log_likelihood - price, n_unnamed)

    def _pairs(self, graph: nx.DiGraph, moments: Floats) -> set[Edge]:
        """The edges so far, and the pairs that are related given all the other variables."""
        precision = np.linalg.inv(moments)
        partial = precision**2 / np.outer(precision.diagonal(), precision.diagonal())
        related = np.argwhere(np.triu(partial * self._n_samples > self._price, 1)).tolist()
        pairs = {(u, v) for u, v in related if u in graph and v in graph}
        return {*graph.edges, *self._rules.plain.edges, *pairs, *combinations(kinds_of(graph), 2)}
