"""Draw a network in layers, alone or against another."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from pgmx.data.names import list_names, name_order
from pgmx.data.rows.lags import Timeline, is_lagged
from pgmx.models import MixedBayesianNetwork
from pgmx.models._factorization_graphs import edges_by_kind
from pgmx.models._marked_network import arrows_of
from pgmx.plotting import _canvas
from pgmx.plotting._canvas import COLOURS, GREY, Canvas, Style, require_matplotlib, text_size
from pgmx.plotting._edge_styles import edge_styles
from pgmx.plotting._layout import acyclic, lay_out, lay_out_in_time

# Larger graphs are slow to lay out, and their names too small to read.
MAX_NODES, MAX_EDGES = 2_000, 3_000
_PADDING, _ARROW_LENGTH = (1.2, 0.7), 0.7  # in font sizes
_NODES: dict[str, Style] = {
    "number": {"facecolor": "#dcf1e4"},
    "states": {"facecolor": "#eef4f9"},
    "hidden": {"facecolor": "white", "linestyle": "--"},
}
_VERDICTS: dict[str, Style] = {
    "right": {"color": GREY, "linewidth": 1.1},
    "reversed": {"color": COLOURS["orange"], "linewidth": 2.0},
    "undirected in one": {"color": COLOURS["purple"], "linewidth": 2.0, "linestyle": "-."},
    "extra": {"color": COLOURS["red"], "linewidth": 2.0, "linestyle": ":"},
    "missing": {"color": COLOURS["blue"], "linewidth": 2.0, "linestyle": "--"},
}


class _Link(NamedTuple):
    tail: Hashable
    head: Hashable
    directed: bool
    confounded: bool = False
    """Whether the two have a bidirected edge, alone or beside a directed one."""
    settled: bool = True


def plot_network(graph: nx.Graph, strengths: pd.DataFrame | None = None, ax: Any = None) -> Any:
    """Draw a graph in layers, with parents before their children. A dynamic one runs in time.

    Parameters
    ----------
    graph : DAG, PDAG, MAG, ADMG, Bayesian network, or undirected graph
        The numbers of a `MixedBayesianNetwork` are in green ovals, and hidden nodes have dashed
        outlines. An unsettled arrow has no head, and a bidirected edge is dashed.
    strengths : pandas.DataFrame, optional
        The columns ``source``, ``target`` and ``strength`` of `bootstrap_edges`. A weaker edge is
        thinner and paler, and one that is not listed has strength 0. Or a network's `summary()`:
        an edge then has its sign as its colour, its information as its width, and its effect.
    ax : matplotlib.axes.Axes, optional
        The names shrink to fit it. By default, a new figure is sized to fit the names.

    Returns
    -------
    matplotlib.axes.Axes

    References
    ----------
    .. [1] K. Sugiyama, S. Tagawa and M. Toda, "Methods for visual understanding of hierarchical
       system structures", IEEE Transactions on Systems, Man, and Cybernetics 11, 1981.

    Examples
    --------
    >>> from pgmpy.base import DAG
    >>> ax = plot_network(DAG([("rain", "wet"), ("sprinkler", "wet")]))
    >>> [text.get_text() for text in ax.texts]
    ['rain', 'sprinkler', 'wet']
    """
    require_matplotlib()
    links = _links(graph, "graph")
    styles, default, legend = edge_styles(graph, strengths)
    styled = [(link, styles.get(pair, default)) for pair, link in links.items()]
    return _draw([graph], styled, links, legend, ax)


def plot_comparison(learned: nx.Graph, true: nx.Graph, ax: Any = None) -> Any:
    """Draw the right, reversed, extra and missing edges of a learned graph.

    Arrows point as in `learned`. Edges are compared as they stand: to ignore the directions that
    no data can tell, pass ``learned.to_pdag()`` and ``true.to_pdag()``.

    Parameters
    ----------
    learned, true : DAG, PDAG, Bayesian network, or undirected graph
        They must have the same nodes.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from pgmpy.base import DAG
    >>> ax = plot_comparison(DAG([("a", "b"), ("c", "b")]), DAG([("a", "b"), ("b", "c")]))
    >>> [text.get_text() for text in ax.get_legend().texts]
    ['right (1)', 'reversed (1)', 'extra (0)', 'missing (0)']
    """
    require_matplotlib()
    found, real = _links(learned, "learned"), _links(true, "true")
    if odd := sorted(set(learned) ^ set(true), key=name_order):
        raise ValueError(f"These nodes are in only one of the graphs: {list_names(odd)}.")
    links = real | found
    verdicts = {pair: _verdict(found.get(pair), real.get(pair)) for pair in links}
    counts = Counter(verdicts.values())
    legend = {
        f"{verdict} ({counts[verdict]})": style
        for verdict, style in _VERDICTS.items()
        if counts[verdict] or verdict != "undirected in one"
    }
    styled = [(links[pair], _VERDICTS[verdict]) for pair, verdict in verdicts.items()]
    return _draw([learned, true], styled, real, legend, ax)


def _links(graph: Any, role: str) -> dict[frozenset[Hashable], _Link]:
    """One for each pair of neighbours. A PDAG holds an undirected edge as two arcs."""
    if not isinstance(graph, nx.Graph):
        raise TypeError(f"{role} must be a pgmpy or networkx graph, not {type(graph).__name__}.")
    if not graph:
        raise ValueError(f"{role} has no nodes.")
    if loops := list(nx.nodes_with_selfloops(graph)):
        raise ValueError(f"{role} has an edge from a node to itself: {list_names(loops)}.")
    directed, bidirected, undirected = edges_by_kind(graph)
    arcs = set(directed)
    links = {frozenset(ends): _Link(*ends, False) for ends in bidirected + undirected}
    links |= {frozenset((u, v)): _Link(u, v, (v, u) not in arcs) for u, v in directed}
    links |= {pair: links[pair]._replace(confounded=True) for pair in map(frozenset, bidirected)}
    unsettled = map(frozenset, arrows_of(graph).unsettled)
    links |= {pair: links[pair]._replace(settled=False) for pair in unsettled}
    if len(graph) > MAX_NODES or len(links) > MAX_EDGES:
        raise ValueError(
            f"{role} has {len(graph):,} nodes and {len(links):,} edges. A picture is limited to "
            f"{MAX_NODES:,} and {MAX_EDGES:,}: draw a subgraph."
        )
    return links


def _verdict(found: _Link | None, real: _Link | None) -> str:
    if found is None or real is None:
        return "missing" if found is None else "extra"
    if (found.directed, found.confounded) != (real.directed, real.confounded):
        return "undirected in one"
    return "reversed" if found.directed and found.tail != real.tail else "right"


def _draw(
    graphs: Sequence[nx.Graph],
    styled: Sequence[tuple[_Link, Style]],
    preferred: Mapping[frozenset[Hashable], _Link],
    legend: Mapping[str, Style],
    ax: Any,
) -> Any:
    """Draw the nodes of the graphs and the links, in layers that suit the `preferred` links."""
    from matplotlib.patches import FancyBboxPatch

    names = sorted(graphs[-1], key=name_order)
    number = {name: position for position, name in enumerate(names)}
    in_time = Timeline.of(graphs[-1]) and all(map(is_lagged, names))
    labels = list(map(_canvas.label_in_time if in_time else str, names))
    boxes = np.array([text_size(label) for label in labels]) + _PADDING
    links = [preferred.get(frozenset(link[:2]), link) for link, _ in styled]
    links.sort(key=lambda e: (frozenset(e[:2]) not in preferred, number[e.tail], number[e.head]))
    arcs = [(number[e.tail], number[e.head]) for e in links if e.directed]
    lines = [(number[e.tail], number[e.head]) for e in links if not e.directed]
    if in_time:
        layout = lay_out_in_time(boxes, names, arcs + lines)
    else:
        label_room = max((text_size(style.get("label", ""))[0] for _, style in styled), default=0)
        layout = lay_out(boxes, acyclic(len(names), arcs, lines), _canvas.room_in(ax), label_room)
    curves = layout.curves | {(v, u): curve[::-1] for (u, v), curve in layout.curves.items()}
    drawn = [(curves[number[link.tail], number[link.head]], link, style) for link, style in styled]

    kinds = _kinds(names, graphs)
    canvas = Canvas(ax, layout.size, {**legend, **_node_legend(set(kinds))})
    for curve, link, style in drawn:
        _draw_link(canvas, curve, link, style)
    outline = canvas.scaled({"edgecolor": GREY, "linewidth": 0.8})
    for node, (label, box, kind) in enumerate(zip(labels, boxes, kinds, strict=True)):
        rounding = f"round,pad=0,rounding_size={0.5 if kind == 'states' else min(box) / 2}"
        corner = layout.centres[node] - box / 2
        canvas.ax.add_artist(
            FancyBboxPatch(corner, box[0], box[1], rounding, **outline, **_NODES[kind])
        )
        canvas.write(layout.centres[node], label)
    canvas.label_curves((curve, s["label"], s["color"]) for curve, _, s in drawn if s.get("label"))
    return canvas.ax


def _kinds(names: Sequence[Hashable], graphs: Sequence[nx.Graph]) -> list[str]:
    mixed = [graph for graph in graphs if isinstance(graph, MixedBayesianNetwork)]
    kinds = {node: "number" for graph in mixed for node in graph.numbers}
    kinds |= {node: "hidden" for graph in graphs for node in getattr(graph, "latents", ())}
    return [kinds.get(name, "states") for name in names]


def _node_legend(kinds: set[str]) -> dict[str, Style]:
    """For the legend. Only a fitted network tells its numbers from its states."""
    key = {"color": GREY, "linewidth": 0, "markersize": 10}
    return {
        kind: {**key, "marker": "s" if kind == "states" else "o", "mfc": style["facecolor"]}
        for kind, style in _NODES.items()
        if kind in kinds and len(kinds) > 1 and (kind != "states" or "number" in kinds)
    }


def _draw_link(canvas: Canvas, curve: np.ndarray, link: _Link, style: Style) -> None:
    if link.directed or not link.confounded:
        has_head = link.directed and link.settled
        canvas.draw(_draw_head(canvas, curve, style) if has_head else curve, style)
    if link.confounded:
        if link.directed:  # so it bows aside
            normal, curve = (curve[-1] - curve[0])[::-1] * (1, -1), curve.copy()
            curve[1:-1] += 2 * normal / np.linalg.norm(normal)
        curve = _draw_head(canvas, _draw_head(canvas, curve[::-1], style)[::-1], style)
        canvas.draw(curve, {"linestyle": "--", **style})


def _draw_head(canvas: Canvas, curve: np.ndarray, style: Style) -> np.ndarray:
    """A shape of its own, because matplotlib would dash its outline. Returns the shorter curve."""
    from matplotlib.patches import Polygon

    tip, back = curve[-1], curve[-2] - curve[-1]
    back = _ARROW_LENGTH * back / np.linalg.norm(back)
    side = 0.45 * back[::-1] * (1, -1)
    corners = [tip, tip + back + side, tip + back - side]
    canvas.ax.add_artist(Polygon(corners, color=style["color"], linewidth=0))
    return np.vstack([curve[:-2], curve[-2:] + 0.9 * back])
