"""Place a dynamic graph on a grid: a row for each variable, and time from left to right."""

from collections.abc import Sequence
from typing import Any

import networkx as nx
import numpy as np

from pgmx.plotting._layers import Edge
from pgmx.plotting._network_layout import Layout, acyclic

_ROW_GAP, _COLUMN_GAP = 1.6, 7


def label_in_time(node: Any) -> str:
    name, step = node
    return f"{name} (t{step or ''})"


def lay_out_in_time(nodes: Sequence[Any], boxes: np.ndarray, edges: Sequence[Edge]) -> Layout:
    """Rows are in an order in which the edges within a step point down."""
    variables = list(dict.fromkeys(name for name, _ in nodes))
    own = [variables.index(name) for name, _ in nodes]
    columns = np.unique([step for _, step in nodes], return_inverse=True)[1]
    within = [(own[u], own[v]) for u, v in edges if columns[u] == columns[v]]
    order = list(nx.lexicographical_topological_sort(acyclic(len(variables), within, [])))
    cell = boxes.max(axis=0)
    pitch = cell + np.array([max(_COLUMN_GAP, len(variables) / 2), _ROW_GAP])
    centres = np.column_stack([columns, np.argsort(order)[own]]) * pitch + cell / 2

    def port(node: int, side: int, towards: float) -> np.ndarray:
        """On the left or right of a box, and higher for an edge from above."""
        shift = 0.4 * np.tanh((towards - centres[node, 1]) / pitch[1] / 2)
        return np.asarray(centres[node] + boxes[node] * (side / 2, shift))

    curves = {}
    for u, v in (sorted(edge, key=columns.__getitem__) for edge in edges):
        rise, n_steps = centres[v, 1] - centres[u, 1], columns[v] - columns[u]
        first, last = port(u, 1, centres[v, 1]), port(v, -1 if n_steps else 1, centres[u, 1])
        lead = np.array([0.4 * (pitch[0] - cell[0]), 0])
        if not n_steps:  # a bow on the right, wider as it is longer
            reach = centres[u, 0] + cell[0] / 2 + 1.5 + abs(rise) / 4
            points = [first, (reach, first[1]), (reach, last[1]), last]
        elif n_steps == 1:
            points = [first, first + lead, last - lead, last]
        else:  # between two rows, past the steps that it skips
            lane = centres[u, 1] + np.copysign(pitch[1] / 2, rise)
            enter = np.array([centres[u, 0] + pitch[0] - cell[0] / 2, lane])
            leave = np.array([centres[v, 0] - pitch[0] + cell[0] / 2, lane])
            points = [first, first + lead, enter - lead, enter, enter, leave, leave]
            points += [leave + lead, last - lead, last]
        curves[u, v] = np.array(points)
        curves[v, u] = curves[u, v][::-1]
    size = np.vstack([centres + cell / 2, *curves.values()]).max(axis=0)
    return Layout(size, dict(enumerate(centres)), curves)
