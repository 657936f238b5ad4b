"""Propose hidden numbers, by a structural EM on the correlation matrix.

It starts from a factor analysis with too many factors. Each then has to beat the edges that the
plain graph has among its children, which is how a common cause is told from a chain or a hub.

A graph pays BIC's price for each edge, and each node pays for naming its children, as so many out
of all the columns. So a cause of nearly everything is cheap, and so is a hub.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.special import binom

from pgmx.algorithms.hidden.columns import Kind
from pgmx.algorithms.hidden.factors import Factors, exploratory, regress
from pgmx.algorithms.hidden.graphs import FEWEST_CHILDREN, Rules, columns_below, kinds_of
from pgmx.algorithms.protocols import Edge, Floats, Integers

# A factor needs a few loadings of this size. Smaller ones may be only the misfit of a line.
SALIENT = 0.15
# A loading of so many standard errors is an edge at first. The search drops edges more readily
# than it adds them.
_FIRST_EDGE = 2.5
# The core of a factor. A wider one is tried even without a cycle, as a habit of agreeing needs.
_FEW_COLUMNS = 5
# Of fitting and searching in turn, and the steps of each fit. Few graphs still change after that.
_MOST_ROUNDS, _STEPS_A_ROUND = 6, 40


@dataclass(frozen=True)
class _ExpectedScore:
    """On expected moments.

    A column costs half as much again as the parent of a hidden node or of its child. So where both
    would do, a hidden node is the cause, and its children are independent given it.
    """

    moments: Floats
    n_observed: int
    n_samples: float
    prices: Floats  # of each parent, and last of none

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        parents = np.column_stack([bases, extras])
        variances = regress(self.moments, children, parents)[1]
        is_hidden = parents >= self.n_observed
        has_cause = is_hidden.any(axis=1) | (children >= self.n_observed)
        prices = (self.prices[parents] * (1 + ~is_hidden * has_cause[:, None] / 2)).sum(axis=1)
        return -self.n_samples / 2 * np.log(variances) - prices


class Proposal(NamedTuple):
    graph: nx.DiGraph
    fit: Factors
    score: float


class NumberSearch:
    def __init__(self, correlations: Floats, n_samples: float, rules: Rules):
        self._correlations, self._n_samples, self._rules = correlations, n_samples, rules
        self._slope_price, self._n_observed = math.log(n_samples) / 2, len(correlations)
        self._edge_price = self._slope_price + math.log(self._n_observed)

    def run(self, is_checked: bool) -> Proposal:
        """If held-out rows will judge the result, it need not pay for naming its children."""
        nothing = Factors.along(self._correlations, np.empty((0, self._n_observed)))
        none = self._improved(self._rules.plain, nothing)
        best, tried = self._from_factors() or none, set[int]()
        while untried := kinds_of(best.graph).keys() - tried:
            node = max(untried)  # the weakest, as they were found
            tried.add(node)
            # No real table has an exact factor, so a near-clique's edges often fit a little better.
            children = salient_children(best, node)
            if any(map(self._rules.is_near_clique, (children[:_FEW_COLUMNS], children))):
                continue
            graph, pairs = self._rules.without(best.graph, node)
            rest = self._improved(graph, best.fit, pairs)
            if rest.score > best.score or not _has_children(best.graph, node):
                best = rest
                tried = {v for v in tried if v in best.graph and _has_children(best.graph, v)}
        best = self._improved(best.graph, best.fit)
        shortfall = is_checked * self._naming(best.graph, kinds_of(best.graph))
        return self._with_cliques(best if best.score + shortfall > none.score else none)

    def _from_factors(self) -> Proposal | None:
        """From all the factors that may be there."""
        plain = self._rules.plain
        joined = [v for v in plain if plain.degree(v) and v not in self._rules.roots]
        if len(joined) < FEWEST_CHILDREN:
            return None
        found = exploratory(self._correlations[np.ix_(joined, joined)], self._n_samples)
        found = found[:, [self._may_be_cause(joined, own) for own in np.abs(found.T)]]
        return self._improved(*self._start(joined, found)) if found.size else None

    def _may_be_cause(self, columns: list[int], loadings: Floats) -> bool:
        """Not if it loads on just a few columns, which the plain graph joins without a cycle."""
        salient = np.compress(loadings > SALIENT, columns).tolist()
        has_cycle = self._rules.plain.subgraph(salient).size() >= len(salient) > 0
        return has_cycle or len(salient) > _FEW_COLUMNS

    def _start(self, columns: list[int], loadings: Floats) -> tuple[nx.DiGraph, Factors]:
        n, rules = self._n_observed, self._rules
        graph = rules.bare(dict.fromkeys(range(n, n + loadings.shape[1]), Kind()))
        places = np.argwhere(np.abs(loadings) > _FIRST_EDGE / math.sqrt(self._n_samples)).tolist()
        places.sort(key=lambda place: -abs(loadings[*place]))
        rules.add(graph, [(n + factor, columns[child]) for child, factor in places])
        rules.add(graph, combinations(kinds_of(graph), 2))
        # An edge into a child would deny that its other end is related to the cause.
        children = {columns[child] for child, _ in places}
        edges = [edge for edge in rules.plain.edges if not children.issuperset(edge)]
        rules.add(graph, [(v, u) for u, v in edges if v in children] + edges)
        # Bartlett's estimates of the factors.
        units = np.sqrt(np.linalg.inv(self._correlations[np.ix_(columns, columns)]).diagonal())
        weights = np.zeros((loadings.shape[1], n))
        weights[:, columns] = np.linalg.pinv(loadings * units[:, None]) * units
        return graph, Factors.along(self._correlations, weights)

    def _with_cliques(self, best: Proposal) -> Proposal:
        """Try one more number behind each run of triangles that the columns still have.

        The plain graph may lack them, where its tables could afford only one parent each.
        """
        among = best.graph.subgraph(self._rules.plain.nodes - self._rules.roots).to_undirected()
        for columns in sorted(map(sorted, nx.community.k_clique_communities(among, 3))):
            node, weights = sum(best.fit.weights.shape), np.zeros(self._n_observed)
            leading = np.linalg.eigh(self._correlations[np.ix_(columns, columns)])[1][:, -1]
            weights[columns], edges = leading, [(node, column) for column in columns]
            graph = self._rules.replaced(best.graph, (), {node: Kind()}, edges)
            self._rules.add(graph, [(v, node) for v in kinds_of(best.graph)])
            fit = Factors.along(self._correlations, np.vstack([best.fit.weights, weights]))
            found = self._improved(graph, fit)
            if found.score > best.score and _has_children(found.graph, node):
                best = found
        return best

    def _improved(
        self, graph: nx.DiGraph, fit: Factors, pairs: set[Edge] | None = None
    ) -> Proposal:
        n = self._n_observed
        fit = fit.fitted(graph.edges, self._n_samples, _STEPS_A_ROUND)
        for _ in range(_MOST_ROUNDS):
            prices = np.append(np.full(sum(fit.weights.shape), self._edge_price), 0)
            for v in kinds_of(graph):
                n_below = len(columns_below(graph, v))
                prices[v] = self._slope_price + math.log(max((n - n_below) / (n_below + 1), 1))
            score, before = _ExpectedScore(fit.moments, n, self._n_samples, prices), graph
            graph = self._rules.climb(score, graph, pairs or self._pairs(graph, score.moments))
            if set(graph.edges) == set(before.edges):
                break
            fit = fit.fitted(graph.edges, self._n_samples, _STEPS_A_ROUND)
        n_below = sum(len(columns_below(graph, v)) for v in graph)
        # A hidden node has the price of a slope, so that it does not stand for a mere triangle.
        price = self._slope_price * (n_below + len(graph) - n) + self._naming(graph, graph)
        caused = {child for v in kinds_of(graph) for child in columns_below(graph, v)}
        n_rivals = graph.subgraph(caused).size()
        price += self._edge_price * (graph.size() - n_below + n_rivals / 2)
        return Proposal(graph, fit, self._n_samples * fit.log_likelihood - price)

    def _naming(self, graph: nx.DiGraph, nodes: Iterable[int]) -> float:
        sizes = [len(columns_below(graph, v)) for v in nodes]
        return float(np.log(binom(self._n_observed, sizes)).sum())

    def _pairs(self, graph: nx.DiGraph, moments: Floats) -> set[Edge]:
        """The edges so far, and the pairs that are related given all the other variables."""
        precision = np.linalg.inv(moments)
        partial = precision**2 / np.outer(precision.diagonal(), precision.diagonal())
        related = np.argwhere(np.triu(partial * self._n_samples > self._slope_price, 1)).tolist()
        pairs = {(u, v) for u, v in related if u in graph and v in graph}
        return {*graph.edges, *self._rules.plain.edges, *pairs, *combinations(kinds_of(graph), 2)}


def salient_children(proposal: Proposal, node: int) -> list[int]:
    """The columns below it that are well correlated with it, the closest first."""
    sizes = np.abs(proposal.fit.moments[node])
    children = [v for v in columns_below(proposal.graph, node) if sizes[v] > SALIENT]
    return sorted(children, key=lambda v: -sizes[v])


def _has_children(graph: nx.DiGraph, node: int) -> bool:
    return len(columns_below(graph, node)) >= FEWEST_CHILDREN
