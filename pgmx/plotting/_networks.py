"""Draw a network in layers, alone or against another."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from scipy.stats import binom

from pgmx.data.names import list_names, name_order
from pgmx.data.rows.lags import Timeline, is_lagged
from pgmx.models import MixedBayesianNetwork
from pgmx.models._factorization_graphs import edges_by_kind
from pgmx.models._marked_network import arrows_of
from pgmx.plotting._canvas import (
    BLUE,
    GREY,
    ORANGE,
    PURPLE,
    RED,
    Canvas,
    Style,
    require_matplotlib,
    room_in,
    text_size,
)
from pgmx.plotting._edge_styles import edge_styles
from pgmx.plotting._layers import Edge
from pgmx.plotting._network_layout import lay_out
from pgmx.plotting._time_layout import label_in_time, lay_out_in_time

MAX_NODES, MAX_EDGES = 2_000, 3_000
_PADDING = (1.2, 0.7)  # like every length here, in font sizes
_ARROW_LENGTH = 0.7
_LABEL_SIZE = (3, 1)
# The weights of a cubic Bézier curve's points, at the places where a label may go.
_ALONG = binom.pmf(np.arange(4), 3, np.array([[0.5], [0.35], [0.65], [0.15]]))
_NODES: dict[str, Style] = {
    "number": {"facecolor": "#dcf1e4"},
    "states": {"facecolor": "#eef4f9"},
    "hidden": {"facecolor": "white", "linestyle": "--"},
}
_VERDICTS: dict[str, Style] = {
    "right": {"color": GREY, "linewidth": 1.1},
    "reversed": {"color": ORANGE, "linewidth": 2.0},
    "undirected in one": {"color": PURPLE, "linewidth": 2.0, "linestyle": "-."},
    "extra": {"color": RED, "linewidth": 2.0, "linestyle": ":"},
    "missing": {"color": BLUE, "linewidth": 2.0, "linestyle": "--"},
}


class _Link(NamedTuple):
    tail: Hashable
    head: Hashable
    directed: bool
    confounded: bool = False
    """Whether the two have a bidirected edge, alone or beside a directed one."""
    settled: bool = True
    label: str = ""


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
    styles = edge_styles(graph, strengths)
    styled = [
        (link._replace(label=styles.labels.get(pair, "")), styles.by_pair.get(pair, styles.default))
        for pair, link in links.items()
    ]
    return _draw(graph, styled, styles.legend, ax, _kinds(graph))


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
    return _draw(true, styled, legend, ax, _kinds(learned, true))


def _kinds(*graphs: nx.Graph) -> dict[Hashable, str]:
    """The nodes that are not drawn as states."""
    mixed = [graph for graph in graphs if isinstance(graph, MixedBayesianNetwork)]
    numbers = {node: "number" for graph in mixed for node in graph.numbers}
    return numbers | {node: "hidden" for graph in graphs for node in getattr(graph, "latents", ())}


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
    guide: nx.Graph,
    styled: Sequence[tuple[_Link, Style]],
    legend: Mapping[str, Style],
    ax: Any,
    kinds: Mapping[Hashable, str],
) -> Any:
    """Draw the nodes of `guide` and the links, in layers that follow the arcs of `guide`."""
    from matplotlib.patches import FancyBboxPatch

    names = sorted(guide, key=name_order)
    number = {name: position for position, name in enumerate(names)}
    in_time = Timeline.of(guide) and all(map(is_lagged, names))
    labels = list(map(label_in_time if in_time else str, names))
    boxes = np.array([text_size(label) for label in labels]) + _PADDING
    own = _links(guide, "graph")
    arcs, other_arcs, lines = list[Edge](), list[Edge](), list[Edge]()
    for link, _ in styled:
        pair = frozenset((link.tail, link.head))
        tail, head, directed, *_ = own.get(pair, link)
        edge = number[tail], number[head]
        if directed:
            (arcs if pair in own else other_arcs).append(edge)
        else:
            lines.append((min(edge), max(edge)))
    if in_time:
        layout = lay_out_in_time(names, boxes, sorted(arcs) + sorted(other_arcs) + sorted(lines))
    else:
        room, has_labels = room_in(ax), any(link.label for link, _ in styled)
        layout = lay_out(boxes, sorted(arcs) + sorted(other_arcs), sorted(lines), room, has_labels)

    shapes = [kinds.get(name, "states") for name in names]
    # Only a fitted network tells its numbers from its states.
    keys = [k for k in _NODES if k in shapes and (k != "states" or "number" in shapes)]
    legend = {**legend, **{kind: _key(kind) for kind in keys if len(set(shapes)) > 1}}
    canvas = Canvas(ax, layout.size, legend)
    for link, style in styled:
        curve = layout.curves[number[link.tail], number[link.head]]
        if link.directed or not link.confounded:
            _draw_edge(canvas, curve, link.directed and link.settled, style)
        if link.confounded:
            _draw_bidirected(canvas, curve, link.directed, style)
    outline = canvas.scaled({"edgecolor": GREY, "linewidth": 0.8})
    for node, (label, box, kind) in enumerate(zip(labels, boxes, shapes, strict=True)):
        rounding = f"round,pad=0,rounding_size={0.5 if kind == 'states' else min(box) / 2}"
        corner = layout.centres[node] - box / 2
        shape = FancyBboxPatch(corner, box[0], box[1], rounding, **outline, **_NODES[kind])
        canvas.ax.add_artist(shape)
        canvas.write(layout.centres[node], label)
    labelled = [(layout.curves[number[e.tail], number[e.head]], e.label, s) for e, s in styled]
    _write_labels(canvas, [own for own in labelled if own[1]])
    return canvas.ax


def _write_labels(canvas: Canvas, edges: Sequence[tuple[np.ndarray, str, Style]]) -> None:
    """Each goes where its edge is furthest from the labels so far. Short edges choose first."""
    ground = {"facecolor": "white", "linewidth": 0, "alpha": 0.85, "pad": 0.5}
    taken = [np.full(2, np.inf)]
    for curve, label, style in sorted(edges, key=lambda edge: len(edge[0])):
        places = np.vstack([_ALONG @ curve[k : k + 4] for k in range(0, len(curve) - 1, 6)])
        room = (np.abs(places[:, None] - taken) / _LABEL_SIZE).max(axis=2).min(axis=1)
        taken.append(places[room.clip(max=1).argmax()])
        canvas.write(taken[-1], label, 0.75, color=style["color"], bbox=ground)


def _key(kind: str) -> Style:
    marker, fill = "s" if kind == "states" else "o", _NODES[kind]["facecolor"]
    return {"color": GREY, "linewidth": 0, "marker": marker, "mfc": fill, "markersize": 10}


def _draw_bidirected(canvas: Canvas, curve: np.ndarray, aside: bool, style: Style) -> None:
    """It bows `aside` where a directed edge has the same ends."""
    if aside:
        normal = (curve[-1] - curve[0])[::-1] * (1, -1)
        curve = curve.copy()
        curve[1:-1] += 2 * normal / np.linalg.norm(normal)
    curve = _draw_head(canvas, curve[::-1], style)[::-1]
    _draw_edge(canvas, curve, True, {"linestyle": "--", **style})


def _draw_edge(canvas: Canvas, curve: np.ndarray, directed: bool, style: Style) -> None:
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    curve = _draw_head(canvas, curve, style) if directed else curve
    path = Path(curve, [Path.MOVETO] + [Path.CURVE4] * (len(curve) - 1))
    canvas.ax.add_artist(PathPatch(path, fill=False, **canvas.scaled(style)))


def _draw_head(canvas: Canvas, curve: np.ndarray, style: Style) -> np.ndarray:
    """A shape of its own, because matplotlib would dash its outline. Returns the shorter curve."""
    from matplotlib.patches import Polygon

    tip, back = curve[-1], curve[-2] - curve[-1]
    back = _ARROW_LENGTH * back / np.linalg.norm(back)
    side = 0.45 * back[::-1] * (1, -1)
    corners = [tip, tip + back + side, tip + back - side]
    canvas.ax.add_artist(Polygon(corners, color=style["color"], linewidth=0))
    return np.vstack([curve[:-2], curve[-2:] + 0.9 * back])
