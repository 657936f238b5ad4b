"""Draw label factors around a ring, on which names never overlap however many they are."""

from collections.abc import Hashable, Sequence
from itertools import cycle
from typing import Any

import networkx as nx
import numpy as np

from pgmx.models import LabelFactorization
from pgmx.plotting._canvas import GREY, INK, PALETTE, Canvas, Style, require_matplotlib, text_size

_STEP = 1.8  # between two labels along the ring, in font sizes
_GAP = 0.6  # between two factors, in steps
_LEAST_RADIUS = 7
_NAME_OFFSET = 1.2
_MOST_LEVEL_NAMES = 12  # more names than this point away from the centre
_CUT: Style = {"color": INK, "linewidth": 0.8, "linestyle": "--"}


def plot_factors(factorization: Any, ax: Any = None) -> Any:
    """Draw the labels around a ring, with a band for each factor and a line for each dependence.

    A label that is a factor on its own is grey. A line is thicker where its p-value is smaller,
    and dashed where it joins two factors.

    Parameters
    ----------
    factorization : LabelFactorization, or list of lists of label names
    ax : matplotlib.axes.Axes, optional
        The names shrink to fit it. By default, a new figure is sized to fit the names.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> ax = plot_factors([["cat", "dog"], ["night"]])
    >>> [text.get_text() for text in ax.texts]
    ['cat', 'dog', 'night']
    """
    require_matplotlib()
    if not isinstance(factorization, LabelFactorization):
        factorization = LabelFactorization(factorization)
    graph = factorization.graph
    factors = [_neighbours_together(f, graph) for f in sorted(factorization, key=len, reverse=True)]
    palette = cycle(PALETTE)
    colours = [next(palette) if len(factor) > 1 else GREY for factor in factors]
    home = {label: index for index, factor in enumerate(factors) for label in factor}

    step = 2 * np.pi / (len(home) + _GAP * len(factors))
    angles = {v: step * (i + _GAP * home[v] + 0.5) - np.pi / 2 for i, v in enumerate(home)}
    radius = max(_LEAST_RADIUS, _STEP / step)
    level = len(home) <= _MOST_LEVEL_NAMES
    longest = max(text_size(str(label))[0] for label in home)
    centre = radius + _NAME_OFFSET + np.array([longest, 1.5 if level else longest])

    def on_ring(angle: Any, distance: float = radius) -> np.ndarray:
        return centre + distance * np.stack([np.cos(angle), np.sin(angle)], axis=-1)

    canvas = Canvas(ax, 2 * centre, _legend(factorization))
    for u, v, width in _line_widths(graph):
        style = {"color": colours[home[u]], "linewidth": width} if home[u] == home[v] else _CUT
        _draw_chord(canvas, on_ring(angles[u]), on_ring(angles[v]), centre, radius, style)
    for factor, colour in zip(factors, colours, strict=True):
        band = np.linspace(angles[factor[0]], angles[factor[-1]], 200)
        canvas.ax.plot(*on_ring(band).T, color=colour, linewidth=0.45 * canvas.font)
        dots = on_ring(np.array([angles[label] for label in factor]))
        canvas.ax.plot(*dots.T, "o", color=colour, markersize=0.9 * canvas.font, markeredgewidth=0)
    for label, angle in angles.items():
        on_left = np.cos(angle) < 0
        canvas.write(
            on_ring(angle, radius + _NAME_OFFSET),
            str(label),
            ha="right" if on_left else "left",
            rotation=0 if level else 180 * on_left - np.degrees(angle),
            rotation_mode="anchor",
        )
    return canvas.ax


def _neighbours_together(factor: Sequence[Hashable], graph: nx.Graph) -> list[Hashable]:
    """Walk a tree of the strongest dependences, which keeps their lines short."""
    number = {label: position for position, label in enumerate(factor)}
    inside = nx.empty_graph(len(factor))
    edges = graph.edges(factor, data="log_p_value", default=0)
    inside.add_weighted_edges_from((number[u], number[v], w) for u, v, w in edges if v in number)
    return [factor[node] for node in nx.dfs_preorder_nodes(nx.minimum_spanning_tree(inside))]


def _line_widths(graph: nx.Graph) -> list[tuple[Hashable, Hashable, float]]:
    """From thin at a p-value near 1 to thick at 1e-40; in between for an edge without one."""
    return [
        (u, v, np.interp(-log_p, [0, 40 * np.log(10)], [0.5, 2.5]))
        for u, v, log_p in graph.edges(data="log_p_value", default=-30)
    ]


def _legend(factorization: LabelFactorization) -> dict[str, Style]:
    legend: dict[str, Style] = {}
    if factorization.graph.edges:
        legend["dependence"] = {"color": PALETTE[0], "linewidth": 1.2}
    if factorization.cut_edges:
        legend["cut"] = _CUT
    if any(len(factor) == 1 for factor in factorization):
        legend["on its own"] = {"color": GREY, "linewidth": 0, "marker": "o"}
    return legend


def _draw_chord(
    canvas: Canvas,
    start: np.ndarray,
    end: np.ndarray,
    centre: np.ndarray,
    radius: float,
    style: Style,
) -> None:
    """The farther apart its ends, the closer to the centre it passes."""
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    closeness = min(1.0, float(np.linalg.norm(end - start)) / radius)
    control_point = (1 - closeness) * (start + end) / 2 + closeness * centre
    path = Path([start, control_point, end], [Path.MOVETO, Path.CURVE3, Path.CURVE3])
    canvas.ax.add_artist(PathPatch(path, fill=False, alpha=0.6, **canvas.scaled(style)))
