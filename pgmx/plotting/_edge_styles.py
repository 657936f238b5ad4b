"""How the edges of a network look, given a table of their strengths or effects."""

import math
from collections.abc import Hashable
from typing import Any

import networkx as nx
import pandas as pd

from pgmx.models import MixedBayesianNetwork
from pgmx.models._measures import MEAN
from pgmx.plotting._canvas import COLOURS, GREY, Style

# A style for each pair of nodes, which may have a label; that of all other pairs; and the legend.
EdgeStyles = tuple[dict[frozenset[Hashable], Style], Style, dict[str, Style]]
# With more edges, the effects written on them would overlap.
_MOST_LABELS = 40


def edge_styles(graph: nx.Graph, table: Any) -> EdgeStyles:
    if table is None:
        return {}, {"color": "#55616d", "linewidth": 1.1}, {}
    columns = set(getattr(table, "columns", ()))
    if {"source", "target", "strength"} <= columns:
        return _by_strength(table)
    if {"source", "target", "effect", "low", "high", "nats", "measure", "contrast"} <= columns:
        return _by_effect(graph, table)
    raise TypeError(
        "strengths must be a DataFrame with the columns source, target and strength, like the "
        "edges of bootstrap_edges, or a network's summary()."
    )


def _by_strength(strengths: pd.DataFrame) -> EdgeStyles:
    from matplotlib import colormaps

    def style(strength: float) -> Style:
        return {"color": colormaps["magma"](0.85 - 0.75 * strength**2), "linewidth": 0.6 + strength}

    if not strengths["strength"].between(0, 1).all():
        raise ValueError("Every strength must be between 0 and 1.")
    rows = strengths.sort_values("strength")[["source", "target", "strength"]]
    styles = {frozenset((u, v)): style(strength) for u, v, strength in rows.itertuples(index=False)}
    legend = {"strength 1": style(1)} | {f"{s:g}": style(s) for s in (0.8, 0.6, 0.4, 0.2)}
    return styles, style(0), legend


def _by_effect(graph: nx.Graph, summary: pd.DataFrame) -> EdgeStyles:
    """Effects have units of their own, so the width is from the information, as a correlation."""
    states = graph.states if isinstance(graph, MixedBayesianNetwork) else {}
    colours = {"raises": COLOURS["blue"], "lowers": COLOURS["red"], "no one sign": GREY}
    styles: dict[frozenset[Hashable], Style] = {}
    for row in summary.itertuples(index=False):
        has_order = len(states.get(row.source, ())) < 3 or row.contrast.startswith("per ")
        has_order &= len(states.get(row.target, ())) < 3 or row.measure == MEAN
        is_signed = has_order and row.effect and not row.low <= 0 <= row.high
        sign = "no one sign" if not is_signed else "raises" if row.effect > 0 else "lowers"
        has_label = has_order and len(summary) <= _MOST_LABELS
        rounded = float(f"{row.effect:.2g}")
        styles[frozenset((row.source, row.target))] = {
            "color": colours[sign],
            "linewidth": 0.5 + 3 * (1 - math.exp(-2 * row.nats)) ** 0.5,
            "label": f"{rounded:+g}" if has_label else "",
        }
    legend: dict[str, Style] = {
        sign: {"color": own, "linewidth": 2} for sign, own in colours.items()
    }
    return styles, {"color": GREY, "linewidth": 0.5}, legend
