"""Lay a directed acyclic graph out in layers, after Sugiyama, Tagawa and Toda (1981).

Nodes go into layers, so that edges are short and all point one way. An edge that passes a layer
gets a waypoint in it, which keeps it clear of the nodes. Each layer is then ordered for few
crossings, and spread so that its members stand close to their neighbours.
"""

from bisect import bisect
from collections.abc import Sequence
from itertools import count, pairwise
from statistics import fmean, median

import networkx as nx
import numpy as np
from scipy.optimize import isotonic_regression, linprog

Edge = tuple[int, int]

_ORDERING_BUDGET = 4_000  # small graphs get many attempts, large ones a single one
_BARYCENTRE_SWEEPS = 8
_SPREADING_SWEEPS = 30


class Layers:
    """The order of a connected graph's nodes in each layer. Waypoints have negative numbers."""

    def __init__(self, dag: nx.DiGraph):
        self.depth = _depths(dag)
        self.routes: dict[Edge, list[int]] = {}
        self.graph = nx.empty_graph(dag, nx.DiGraph)
        numbers = count(-1, -1)
        for tail, head in dag.edges:
            passed = {next(numbers): d for d in range(self.depth[tail] + 1, self.depth[head])}
            self.depth |= passed
            self.routes[tail, head] = [tail, *passed, head]
            nx.add_path(self.graph, self.routes[tail, head])

        rng = np.random.default_rng(0)
        n_attempts = np.clip(_ORDERING_BUDGET // len(self.graph), 1, 2 * len(dag))
        self.rows = min((self._sorted_rows(rng) for _ in range(n_attempts)), key=self._crossings)

    def spread(self, breadths: Sequence[float], gap: float) -> dict[int, float]:
        """Each node's and waypoint's centre along its layer, given the breadth of each node."""
        offsets, place = [], dict[int, float]()
        for row in self.rows:
            widths = np.array([breadths[node] + gap if node >= 0 else gap for node in row])
            offsets.append(widths.cumsum() - widths / 2)
            place |= dict(zip(row, offsets[-1] - widths.sum() / 2, strict=True))
        around = {node: list(nx.all_neighbors(self.graph, node)) or [node] for node in self.graph}
        for _ in range(_SPREADING_SWEEPS):
            straight: dict[int, float] = {}  # the waypoints of an edge all aim at one place
            for route in self.routes.values():
                straight |= dict.fromkeys(route[1:-1], median(place[node] for node in route))
            for row, offset in zip(self.rows, offsets, strict=True):
                targets = [
                    straight[v] if v < 0 else fmean([place[w] for w in around[v]]) for v in row
                ]
                degrees = [len(around[node]) for node in row]
                # The closest places that keep the order and leave room for everyone.
                fitted = isotonic_regression(targets - offset, weights=degrees).x + offset
                place |= dict(zip(row, fitted.tolist(), strict=True))
        return place

    def _sorted_rows(self, rng: np.random.Generator) -> list[list[int]]:
        """From a random depth-first order, move each node to the mean place of its neighbours."""
        shuffled = nx.Graph(rng.permutation(list(self.graph.edges)).tolist())
        shuffled.add_nodes_from(self.graph)
        rows: list[list[int]] = [[] for _ in range(max(self.depth.values()) + 1)]
        for node in nx.dfs_preorder_nodes(shuffled):
            rows[self.depth[node]].append(node)
        place = {node: (i + 0.5) / len(row) for row in rows for i, node in enumerate(row)}
        sweeps = [(rows, self.graph.pred), (rows[::-1], self.graph.succ)] * _BARYCENTRE_SWEEPS
        for ordered, neighbours in sweeps:
            for row in ordered:
                row.sort(key=lambda v: fmean([place[w] for w in neighbours[v] or [v]]))
                place |= {node: (i + 0.5) / len(row) for i, node in enumerate(row)}
        return rows

    def _crossings(self, rows: list[list[int]]) -> int:
        total = 0
        for upper, lower in pairwise(rows):
            place = {node: i for i, node in enumerate(lower)}
            ends: list[int] = []
            for node in upper:
                for end in sorted(place[head] for head in self.graph[node]):
                    position = bisect(ends, end)
                    total += len(ends) - position
                    ends.insert(position, end)
        return total


def _depths(dag: nx.DiGraph) -> dict[int, int]:
    """The layers that make the edges shortest in all. The simplex lands on whole numbers."""
    spans = nx.incidence_matrix(dag, oriented=True).T  # times the depths: each edge's length
    least = np.ones(spans.shape[0])
    depths = linprog(spans.sum(axis=0), -spans, -least, method="highs-ds").x if dag.edges else [0]
    return dict(zip(dag, np.rint(depths - np.min(depths)).astype(int).tolist(), strict=True))
