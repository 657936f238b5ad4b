"""Place the boxes and edges of any graph: each connected part in layers, the parts on shelves."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import networkx as nx
import numpy as np

from pgmx.plotting._layers import Edge, Layers

_NODE_GAP = 0.9
_LAYER_GAP = 3.4
_LABEL_GAP = 2.5
_PART_GAP = 1.5
_MIN_SHELF_WIDTH = 40
_SIDEWAYS_GAIN = 1.3  # how much larger the names must come out to turn the picture on its side


class Layout(NamedTuple):
    size: np.ndarray
    centres: dict[int, np.ndarray]
    curves: dict[Edge, np.ndarray]  # the control points of cubic Bézier curves, from tail to head


def lay_out(
    boxes: np.ndarray,
    arcs: Sequence[Edge],
    lines: Sequence[Edge],
    room: np.ndarray,
    has_labels: bool,
) -> Layout:
    """`boxes` holds each node's width and height. Earlier `arcs` are the first to point down."""
    dag = acyclic(len(boxes), arcs, lines)
    groups = sorted(map(sorted, nx.weakly_connected_components(dag)), key=len, reverse=True)
    parts = [Layers(_induced(dag, nodes)) for nodes in groups]
    upright, sideways = (
        _shelve([_place(part, boxes, turned, has_labels) for part in parts], room[0] / room[1])
        for turned in (False, True)
    )
    cramped = min(room / upright.size) < 8  # points
    turn = cramped and min(room / sideways.size) > _SIDEWAYS_GAIN * min(room / upright.size)
    layout = sideways if turn else upright
    backwards = {(head, tail): curve[::-1] for (tail, head), curve in layout.curves.items()}
    return layout._replace(curves=layout.curves | backwards)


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


def _induced(dag: nx.DiGraph, nodes: Sequence[int]) -> nx.DiGraph:
    part = nx.empty_graph(nodes, nx.DiGraph)
    part.add_edges_from(dag.out_edges(nodes))
    return part


def _place(layers: Layers, boxes: np.ndarray, turned: bool, has_labels: bool) -> Layout:
    """Works in (along the layer, across the layers), and swaps them at the end if `turned`."""
    axes = slice(None, None, -1 if turned else 1)
    breadths, thicknesses = boxes[:, axes].T
    along = layers.spread(breadths, _NODE_GAP / (1 + turned) + _LABEL_GAP * has_labels)
    halves = {node: breadths[node] / 2 if node >= 0 else 0 for node in along}
    start = min(along[node] - halves[node] for node in along)
    length = max(along[node] + halves[node] for node in along) - start
    bands = np.array(
        [thicknesses[[v for v in row if v >= 0]].max(initial=0) for row in layers.rows]
    )
    gap = max(
        _LAYER_GAP + _LABEL_GAP * has_labels / 2, length / 25
    )  # long edges need height to be told apart
    middles = (bands + gap).cumsum() - gap - bands / 2
    centres = {v: np.array([along[v] - start, middles[layers.depth[v]]]) for v in along}

    def port(node: int, other: int, side: int) -> np.ndarray:
        """Edges meet a box side by side, in the order of their other ends."""
        if node < 0:
            return centres[node] + (0, side * bands[layers.depth[node]] / 2)
        others = sorted(
            (layers.graph.succ if side > 0 else layers.graph.pred)[node], key=along.__getitem__
        )
        step = min(1.1, breadths[node] / (len(others) + 1))
        shift = step * (others.index(other) - (len(others) - 1) / 2)
        return centres[node] + (shift, side * thicknesses[node] / 2)

    curves = {}
    for edge, route in layers.routes.items():
        points: list[np.ndarray] = []
        for tail, head in pairwise(route):
            first, last = port(tail, head, 1), port(head, tail, -1)
            lead = np.array([0, 0.4 * gap])
            if points:  # straight past the layer of the waypoint
                points += [points[-1], first]
            points += [first, first + lead, last - lead, last]
        curves[edge] = np.array(points)[:, axes]
    size = np.array([length, (bands + gap).sum() - gap])
    return Layout(size[axes], {v: c[axes] for v, c in centres.items() if v >= 0}, curves)


def _shelve(parts: Sequence[Layout], aspect: float) -> Layout:
    """Put the parts side by side, and start a new shelf whenever one is full."""
    area_of_rest = sum((part.size + _PART_GAP).prod() for part in parts[1:])
    width = max(_MIN_SHELF_WIDTH, math.sqrt(2 * area_of_rest * aspect), *(p.size[0] for p in parts))
    corner, whole = np.zeros(2), Layout(np.zeros(2), {}, {})
    for part in parts:
        if corner[0] + part.size[0] > width:
            corner = np.array([0, whole.size[1] + _PART_GAP])
        whole.centres.update({node: centre + corner for node, centre in part.centres.items()})
        whole.curves.update({edge: curve + corner for edge, curve in part.curves.items()})
        whole.size[:] = np.maximum(whole.size, corner + part.size)
        corner[0] += part.size[0] + _PART_GAP
    return whole
