"""Place a graph's boxes in layers, after Sugiyama, Tagawa and Toda (1981).

networkx's layouts know neither the size of a name nor a way around it. Here nodes go into layers,
so that edges are short and all point one way. An edge that passes a layer gets a waypoint in it,
which keeps it clear of the boxes. Each layer is then ordered for few crossings, and spread so that
its members stand close to their neighbours. In a dynamic graph, the layers are the steps of time.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import count, pairwise
from statistics import fmean, median
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from scipy.optimize import isotonic_regression, linprog

Edge = tuple[int, int]

# Between the boxes of a layer, and between layers, in font sizes. More makes the names smaller.
_GAP, _LAYER_GAP = 1.0, 3.4
# If names would be smaller than this, in points, the picture may run from left to right instead.
_LEGIBLE_POINTS = 8
# It does if they then grow by this factor. A smaller gain is not worth the unusual direction.
_SIDEWAYS_GAIN = 1.3
# Random starts of the ordering, times the nodes. More give fewer crossings, and take longer.
_ORDERING_BUDGET = 4_000
# Passes over the layers. More give fewer crossings and straighter edges, and take longer.
_ORDERING_SWEEPS, _SPREADING_SWEEPS = 8, 32


class Layout(NamedTuple):
    size: np.ndarray
    centres: dict[int, np.ndarray]
    curves: dict[Edge, np.ndarray]  # the control points of cubic Bézier curves, in one direction


def lay_out(boxes: np.ndarray, dag: nx.DiGraph, room: np.ndarray, label_room: float) -> Layout:
    """`boxes` holds each node's width and height. Connected components go side by side."""
    parts = sorted(map(sorted, nx.weakly_connected_components(dag)), key=len, reverse=True)
    layered = [_Layers(_depths(nodes, dag), list(dag.out_edges(nodes))) for nodes in parts]

    def placed(axes: slice, gap: float) -> Layout:
        layouts = [
            part.place(part.spread(boxes[:, axes], gap), boxes, axes, _LAYER_GAP + label_room / 2)
            for part in layered
        ]
        return _pack_components(layouts, room[0] / room[1])

    upright = placed(np.s_[:], _GAP + label_room)
    if (font := min(room / upright.size)) >= _LEGIBLE_POINTS:
        return upright
    sideways = placed(np.s_[::-1], _GAP / 2 + label_room)
    return sideways if min(room / sideways.size) > _SIDEWAYS_GAIN * font else upright


def lay_out_in_time(boxes: np.ndarray, nodes: Sequence[Any], edges: Sequence[Edge]) -> Layout:
    """A row for each variable, in an order in which the edges within a step point down."""
    variables = list(dict.fromkeys(name for name, _ in nodes))
    own = [variables.index(name) for name, _ in nodes]
    steps = np.unique([step for _, step in nodes], return_inverse=True)[1]
    within = [(u, v) for u, v in edges if steps[u] == steps[v]]
    order = acyclic(len(variables), [(own[u], own[v]) for u, v in within], [])
    pitch = boxes[:, 1].max() + 2 * _GAP
    along = dict(enumerate(pitch * np.argsort([*nx.lexicographical_topological_sort(order)])[own]))
    across = [(u, v) if steps[u] < steps[v] else (v, u) for u, v in edges if steps[u] != steps[v]]
    layers = _Layers(dict(enumerate(steps.tolist())), across)
    long = [route for route in layers.routes.values() if len(route) > 2]
    for k, (tail, *passed, head) in enumerate(long):  # each in a lane of its own between two rows
        side = np.copysign(pitch / 2, along[head] - along[tail])
        along |= dict.fromkeys(passed, along[tail] + side + _GAP * ((k + 0.5) / len(long) - 0.5))
    layout = layers.place(along, boxes, np.s_[::-1], max(2 * _LAYER_GAP, len(variables) / 2))
    for u, v in within:  # a bow on the right, wider as it is longer
        first, last = (layout.centres[node] + (boxes[node, 0] / 2, 0) for node in (u, v))
        reach = layout.centres[u][0] + boxes[:, 0].max() / 2 + _GAP + abs(last[1] - first[1]) / 4
        layout.curves[u, v] = np.array([first, (reach, first[1]), (reach, last[1]), last])
        layout.size[0] = max(layout.size[0], reach)
    return layout


def acyclic(n_nodes: int, arcs: Sequence[Edge], lines: Sequence[Edge]) -> nx.DiGraph:
    """Point lines away from the best-connected node, and reverse whatever would close a cycle."""
    undirected, rank = nx.Graph(lines), dict[int, int]()
    for start in sorted(undirected, key=undirected.degree, reverse=True):
        if start not in rank:
            rank |= {node: i for i, node in enumerate(nx.bfs_tree(undirected, start))}
    dag = nx.empty_graph(n_nodes, nx.DiGraph)
    for tail, head in [*arcs, *(sorted(line, key=rank.__getitem__) for line in lines)]:
        dag.add_edge(*((head, tail) if nx.has_path(dag, head, tail) else (tail, head)))
    return dag


def _depths(nodes: Sequence[int], dag: nx.DiGraph) -> dict[int, int]:
    """The layers that minimize the edges' total length. The linear program's optimum is whole."""
    if len(nodes) == 1:
        return {nodes[0]: 0}
    spans = nx.incidence_matrix(dag.subgraph(nodes), nodes, oriented=True).T  # times the depths
    depths = linprog(spans.sum(axis=0), -spans, -np.ones(spans.shape[0]), method="highs-ds").x
    return dict(zip(nodes, np.rint(depths - depths.min()).astype(int).tolist(), strict=True))


class _Layers:
    """A graph whose edges each join two neighbouring layers. Waypoints have negative numbers."""

    def __init__(self, depth: dict[int, int], edges: Sequence[Edge]):
        self.depth, self.routes = depth, dict[Edge, list[int]]()
        self.graph, numbers = nx.empty_graph(depth, nx.DiGraph), count(-1, -1)
        for tail, head in edges:
            passed = {next(numbers): d for d in range(depth[tail] + 1, depth[head])}
            depth |= passed
            self.routes[tail, head] = [tail, *passed, head]
            nx.add_path(self.graph, self.routes[tail, head])

    @cached_property
    def rows(self) -> list[list[int]]:
        """Each layer in order."""
        rng, n_attempts = np.random.default_rng(0), _ORDERING_BUDGET // len(self.graph)
        attempts = (
            self._barycentre_order(rng) for _ in range(1 + min(n_attempts, len(self.routes)))
        )
        return min(attempts, key=self._crossings)

    def _barycentre_order(self, rng: np.random.Generator) -> list[list[int]]:
        """From a random depth-first order, move each node to the mean place of its neighbours."""
        shuffled = nx.Graph(rng.permutation(list(self.graph.edges)).tolist())
        shuffled.add_nodes_from(self.graph)
        rows: list[list[int]] = [[] for _ in range(max(self.depth.values()) + 1)]
        for node in nx.dfs_preorder_nodes(shuffled):
            rows[self.depth[node]].append(node)
        place = {node: (i + 0.5) / len(row) for row in rows for i, node in enumerate(row)}
        down_and_up = [(rows, self.graph.pred), (rows[::-1], self.graph.succ)]
        for ordered, neighbours in down_and_up * _ORDERING_SWEEPS:
            for row in ordered:
                row.sort(key=lambda v: fmean([place[w] for w in neighbours[v] or [v]]))
                place |= {node: (i + 0.5) / len(row) for i, node in enumerate(row)}
        return rows

    def _crossings(self, rows: list[list[int]]) -> int:
        place = {node: i for row in rows for i, node in enumerate(row)}
        ends = ([(place[u], place[v]) for u, v in self.graph.edges(row)] for row in rows[:-1])
        return sum(((u[:, None] < u) & (v[:, None] > v)).sum() for u, v in map(np.transpose, ends))

    def spread(self, boxes: np.ndarray, gap: float) -> dict[int, float]:
        """Each node's and waypoint's centre along its layer."""
        offsets, place = [], dict[int, float]()
        for row in self.rows:
            widths = np.array([boxes[node, 0] + gap if node >= 0 else gap for node in row])
            offsets.append(widths.cumsum() - widths / 2)
            place |= dict(zip(row, offsets[-1] - widths.sum() / 2, strict=True))
        around = {node: list(nx.all_neighbors(self.graph, node)) or [node] for node in self.graph}
        for _ in range(_SPREADING_SWEEPS):
            straight: dict[int, float] = {}  # the waypoints of an edge all aim at one place
            for route in self.routes.values():
                straight |= dict.fromkeys(route[1:-1], median(place[node] for node in route))
            for row, offset in zip(self.rows, offsets, strict=True):
                aims = [straight[v] if v < 0 else fmean([place[w] for w in around[v]]) for v in row]
                # The closest places that keep the order and leave room for everyone.
                fitted = isotonic_regression(aims - offset, weights=[len(around[v]) for v in row])
                place |= dict(zip(row, (fitted.x + offset).tolist(), strict=True))
        return place

    def place(self, along: dict[int, float], boxes: np.ndarray, axes: slice, gap: float) -> Layout:
        """Works in (along the layer, across the layers), and then takes these `axes`."""
        sizes = {v: boxes[v, axes] if v >= 0 else np.zeros(2) for v in along}
        start = min(along[v] - sizes[v][0] / 2 for v in along)
        length = max(along[v] + sizes[v][0] / 2 for v in along) - start
        bands = np.zeros(max(self.depth.values()) + 1)
        np.maximum.at(bands, [self.depth[v] for v in along], [size[1] for size in sizes.values()])
        gap = max(gap, length / 25)  # long edges need height to be told apart
        middles = (bands + gap).cumsum() - gap - bands / 2
        centres = {v: np.array([along[v] - start, middles[self.depth[v]]]) for v in along}

        def port(node: int, other: int, side: int) -> np.ndarray:
            """Edges meet a box side by side, in the order of their other ends."""
            others = self.graph.succ[node] if side > 0 else self.graph.pred[node]
            rank = sorted(others, key=along.__getitem__).index(other) - (len(others) - 1) / 2
            thickness = sizes[node][1] if node >= 0 else bands[self.depth[node]]
            step = min(_GAP, sizes[node][0] / (len(others) + 1))
            return centres[node] + (step * rank, side * thickness / 2)

        curves, lead = {}, np.array([0, 0.4 * gap])
        for edge, route in self.routes.items():
            points: list[np.ndarray] = []
            for tail, head in pairwise(route):
                first, last = port(tail, head, 1), port(head, tail, -1)
                if points:  # straight past the layer of the waypoint
                    points += [points[-1], first]
                points += [first, first + lead, last - lead, last]
            curves[edge] = np.array(points)[:, axes]
        size = np.array([length, (bands + gap).sum() - gap])
        return Layout(size[axes], {v: c[axes] for v, c in centres.items() if v >= 0}, curves)


def _pack_components(parts: Sequence[Layout], aspect: float) -> Layout:
    """Put the components side by side, and start a new row whenever one is full."""
    area_of_rest = sum((part.size + 2 * _GAP).prod() for part in parts[1:])
    width = max(math.sqrt(4 * area_of_rest * aspect), *(part.size[0] for part in parts))
    corner, whole = np.zeros(2), Layout(np.zeros(2), {}, {})
    for part in parts:
        if corner[0] + part.size[0] > width:
            corner = np.array([0, whole.size[1] + 2 * _GAP])
        whole.centres.update({node: centre + corner for node, centre in part.centres.items()})
        whole.curves.update({edge: curve + corner for edge, curve in part.curves.items()})
        whole.size[:] = np.maximum(whole.size, corner + part.size)
        corner[0] += part.size[0] + 2 * _GAP
    return whole
