"""Draw label factors around a ring, on which names never overlap however many they are."""

from collections.abc import Hashable, Sequence
from itertools import cycle
from typing import Any

import networkx as nx
import numpy as np

from pgmx.models import LabelFactorization
from pgmx.plotting._canvas import COLOURS, GREY, INK, Canvas, Style, require_matplotlib, text_size

_STEP, _LEAST_RADIUS = 1.8, 7  # between two labels along the ring, and of the ring, in font sizes
_MOST_HORIZONTAL_NAMES = 12  # more would overlap, so they point away from the centre
_THINNEST, _THICKEST = 0.3, 8.3  # in points, at effect sizes of 0 and 1
_CUT: Style = {"color": INK, "linewidth": 0.8, "linestyle": "--"}


def plot_factors(factorization: Any, ax: Any = None, *, annotate: bool = False) -> Any:
    """Draw the labels around a ring, with a band for each factor and a line for each dependence.

    A label that is a factor on its own is grey. A line's width is its effect size, and its halo
    reaches the far end of the 95% interval. It is dotted for a negative correlation, and dashed
    where it joins two factors. An edge without an effect size is as thick as it is well supported.

    Parameters
    ----------
    factorization : LabelFactorization, or list of lists of label names
    ax : matplotlib.axes.Axes, optional
        The names shrink to fit it. By default, a new figure is sized to fit the names.
    annotate : bool, default False
        Write each effect size and its interval on its line.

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
    from matplotlib.patheffects import Normal, Stroke

    if not isinstance(factorization, LabelFactorization):
        factorization = LabelFactorization(factorization)
    graph = factorization.graph
    factors = [_neighbours_together(f, graph) for f in sorted(factorization, key=len, reverse=True)]
    palette = cycle(COLOURS.values())
    colours = [next(palette) if len(factor) > 1 else GREY for factor in factors]
    factor_of = {label: index for index, factor in enumerate(factors) for label in factor}

    step = 2 * np.pi / (len(factor_of) + len(factors) / 2)  # half a step more between two factors
    angles = {v: step * (i + factor_of[v] / 2 + 0.5) - np.pi / 2 for i, v in enumerate(factor_of)}
    radius = max(_LEAST_RADIUS * (2.5 if annotate else 1), _STEP / step)
    is_horizontal = len(factor_of) <= _MOST_HORIZONTAL_NAMES
    longest = max(text_size(str(label))[0] for label in factor_of)
    outside = radius + _STEP * 2 / 3
    centre = outside + np.array([longest, 1.5 if is_horizontal else longest])

    def on_ring(angle: Any, distance: float = radius) -> np.ndarray:
        return centre + distance * np.stack([np.cos(angle), np.sin(angle)], axis=-1)

    canvas = Canvas(ax, 2 * centre, _legend(factorization))
    texts = []
    for u, v, edge in graph.edges(data=True):
        style = {"color": colours[factor_of[u]], "linewidth": _line_width(edge)}
        if factor_of[u] != factor_of[v]:
            style = {**_CUT, "linewidth": style["linewidth"]} if _has_effect(edge) else {**_CUT}
        elif edge.get("effect_size", 0) < 0:
            style["linestyle"] = ":"
        chord = _chord(on_ring(np.array([angles[u], angles[v]])), centre, radius)
        line = canvas.draw(chord, {**style, "alpha": 0.6})
        if _has_effect(edge):
            size, low, high = edge["effect_size"], edge["effect_low"], edge["effect_high"]
            halo = canvas.scaled({"linewidth": _effect_width(max(-low, high)), "alpha": 0.15})
            solid = {"dash_offset": 0, "dash_list": None}
            line.set_path_effects([Stroke(dashes=solid, **halo), Normal()])
            texts.append((chord, f"{size:.2f}\n[{low:.2f}, {high:.2f}]", INK))
    canvas.label_curves(texts if annotate else [])
    # Pale, and wider than any edge, so that it is not taken for one.
    pale = canvas.scaled({"linewidth": 15, "alpha": 0.2, "solid_capstyle": "round"})
    for factor, colour in zip(factors, colours, strict=True):
        band = np.linspace(angles[factor[0]], angles[factor[-1]], 200)
        canvas.ax.plot(*on_ring(band).T, color=colour, **pale)
        dots = on_ring(np.array([angles[label] for label in factor]))
        canvas.ax.plot(*dots.T, "o", color=colour, markersize=0.9 * canvas.font, markeredgewidth=0)
    for label, angle in angles.items():
        on_left = np.cos(angle) < 0
        canvas.write(
            on_ring(angle, outside),
            str(label),
            ha="right" if on_left else "left",
            rotation=0 if is_horizontal else 180 * on_left - np.degrees(angle),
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


def _has_effect(edge: Style) -> bool:
    return {"effect_size", "effect_low", "effect_high"} <= edge.keys()


def _effect_width(size: float) -> float:
    return np.interp(abs(size), [0, 1], [_THINNEST, _THICKEST])


def _line_width(edge: Style) -> float:
    """By effect size, or share of resamples, or from thin at a p-value of 1 to thick at 1e-40."""
    if _has_effect(edge):
        return _effect_width(edge["effect_size"])
    if "log_p_value" not in edge and isinstance(edge.get("strength"), float):
        return np.interp(edge["strength"], [0, 1], [0.5, 2.5])
    return np.interp(-edge.get("log_p_value", -30), [0, 40 * np.log(10)], [0.5, 2.5])


def _legend(factorization: LabelFactorization) -> dict[str, Style]:
    legend, blue = dict[str, Style](), COLOURS["blue"]
    edges = [edge for _, _, edge in factorization.graph.edges(data=True)]
    if any(map(_has_effect, edges)):
        legend["effect 0.1"] = {"color": blue, "linewidth": _effect_width(0.1)}
        legend["0.5"] = {"color": blue, "linewidth": _effect_width(0.5)}
    elif edges:
        legend["dependence"] = {"color": blue, "linewidth": 1.2}
    if any(edge.get("effect_size", 0) < 0 for edge in edges):
        legend["negative"] = {"color": blue, "linewidth": 2, "linestyle": ":"}
    if factorization.cut_edges:
        legend["cut"] = _CUT
    if any(len(factor) == 1 for factor in factorization):
        legend["on its own"] = {"color": GREY, "linewidth": 0, "marker": "o"}
    return legend


def _chord(ends: np.ndarray, centre: np.ndarray, radius: float) -> np.ndarray:
    """A Bézier curve's points. The farther apart its ends, the closer to the centre it passes."""
    closeness = min(1.0, float(np.linalg.norm(ends[1] - ends[0])) / radius)
    pull = (1 - closeness) * ends.mean(axis=0) + closeness * centre
    return np.array([ends[0], *(ends + 2 * pull) / 3, ends[1]])
