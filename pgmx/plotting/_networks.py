"""Draw a network in layers, alone or against another."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from pgmx.data.columns import list_names, name_order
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
from pgmx.plotting._layers import Edge
from pgmx.plotting._network_layout import lay_out

MAX_NODES, MAX_EDGES = 2_000, 3_000
_PADDING = (1.2, 0.7)  # like every length here, in font sizes
_ARROW_LENGTH = 0.7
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


def plot_network(graph: nx.Graph, strengths: pd.DataFrame | None = None, ax: Any = None) -> Any:
    """Draw a graph in layers, with parents before their children.

    Parameters
    ----------
    graph : DAG, PDAG, Bayesian network, or undirected graph
    strengths : pandas.DataFrame, optional
        The columns ``source``, ``target`` and ``strength`` of `bootstrap_edges`. A weaker edge is
        thinner and paler, and one that is not listed has strength 0.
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
    if strengths is None:
        plain = {"color": "#55616d", "linewidth": 1.1}
        return _draw(graph, [(link, plain) for link in links.values()], {}, ax)
    strength = _read_strengths(strengths)
    styled = [(link, _strength_style(strength.get(pair, 0))) for pair, link in links.items()]
    legend = {"strength 1": _strength_style(1)}
    legend |= {f"{level:g}": _strength_style(level) for level in (0.8, 0.6, 0.4, 0.2)}
    return _draw(graph, styled, legend, ax)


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
    return _draw(true, [(links[pair], _VERDICTS[v]) for pair, v in verdicts.items()], legend, ax)


def _links(graph: Any, role: str) -> dict[frozenset[Hashable], _Link]:
    """One for each pair of neighbours. A PDAG holds an undirected edge as two arcs."""
    if not isinstance(graph, nx.Graph):
        raise TypeError(f"{role} must be a pgmpy or networkx graph, not {type(graph).__name__}.")
    if not graph:
        raise ValueError(f"{role} has no nodes.")
    if loops := list(nx.nodes_with_selfloops(graph)):
        raise ValueError(f"{role} has an edge from a node to itself: {list_names(loops)}.")
    links = {frozenset((u, v)): _Link(u, v, not graph.has_edge(v, u)) for u, v in graph.edges()}
    if len(graph) > MAX_NODES or len(links) > MAX_EDGES:
        raise ValueError(
            f"{role} has {len(graph):,} nodes and {len(links):,} edges. A picture is limited to "
            f"{MAX_NODES:,} and {MAX_EDGES:,}: draw a subgraph."
        )
    return links


def _verdict(found: _Link | None, real: _Link | None) -> str:
    if found is None or real is None:
        return "missing" if found is None else "extra"
    if found.directed != real.directed:
        return "undirected in one"
    return "reversed" if found.directed and found != real else "right"


def _read_strengths(strengths: Any) -> dict[frozenset[Hashable], float]:
    if not {"source", "target", "strength"} <= set(getattr(strengths, "columns", ())):
        raise TypeError(
            "strengths must be a DataFrame with the columns source, target and strength, like the "
            "edges of bootstrap_edges."
        )
    if not strengths["strength"].between(0, 1).all():
        raise ValueError("Every strength must be between 0 and 1.")
    rows = strengths.sort_values("strength")[["source", "target", "strength"]]
    return {frozenset((u, v)): strength for u, v, strength in rows.itertuples(index=False)}


def _strength_style(strength: float) -> Style:
    from matplotlib import colormaps

    return {"color": colormaps["magma"](0.85 - 0.75 * strength**2), "linewidth": 0.6 + strength}


def _draw(
    guide: nx.Graph, styled: Sequence[tuple[_Link, Style]], legend: Mapping[str, Style], ax: Any
) -> Any:
    """Draw the nodes of `guide` and the links, in layers that follow the arcs of `guide`."""
    from matplotlib.patches import FancyBboxPatch

    names = sorted(guide, key=name_order)
    number = {name: position for position, name in enumerate(names)}
    boxes = np.array([text_size(str(name)) for name in names]) + _PADDING
    own = _links(guide, "graph")
    arcs, other_arcs, lines = list[Edge](), list[Edge](), list[Edge]()
    for link, _ in styled:
        pair = frozenset((link.tail, link.head))
        tail, head, directed = own.get(pair, link)
        edge = number[tail], number[head]
        if directed:
            (arcs if pair in own else other_arcs).append(edge)
        else:
            lines.append((min(edge), max(edge)))
    layout = lay_out(boxes, sorted(arcs) + sorted(other_arcs), sorted(lines), room_in(ax))

    canvas = Canvas(ax, layout.size, legend)
    for (tail, head, directed), style in styled:
        _draw_edge(canvas, layout.curves[number[tail], number[head]], directed, style)
    outline = canvas.scaled({"facecolor": "#eef4f9", "edgecolor": GREY, "linewidth": 0.8})
    for node, (name, box) in enumerate(zip(names, boxes, strict=True)):
        corner = layout.centres[node] - box / 2
        shape = FancyBboxPatch(corner, box[0], box[1], "round,pad=0,rounding_size=0.5", **outline)
        canvas.ax.add_artist(shape)
        canvas.write(layout.centres[node], str(name))
    return canvas.ax


def _draw_edge(canvas: Canvas, curve: np.ndarray, directed: bool, style: Style) -> None:
    """The arrowhead is a shape of its own, because matplotlib would dash its outline too."""
    from matplotlib.patches import PathPatch, Polygon
    from matplotlib.path import Path

    if directed:
        tip, back = curve[-1], curve[-2] - curve[-1]
        back = _ARROW_LENGTH * back / np.linalg.norm(back)
        side = 0.45 * back[::-1] * (1, -1)
        corners = [tip, tip + back + side, tip + back - side]
        canvas.ax.add_artist(Polygon(corners, color=style["color"], linewidth=0))
        curve = np.vstack([curve[:-2], curve[-2:] + 0.9 * back])
    path = Path(curve, [Path.MOVETO] + [Path.CURVE4] * (len(curve) - 1))
    canvas.ax.add_artist(PathPatch(path, fill=False, **canvas.scaled(style)))
