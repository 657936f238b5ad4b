"""Draw one relation of a fitted network."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from pgmx.data.cells.times import DATE
from pgmx.data.fields import Field
from pgmx.data.names import check_known
from pgmx.data.rows.lags import is_lagged
from pgmx.models import MixedBayesianNetwork
from pgmx.models._measures import MEAN, check_confidence, measures
from pgmx.plotting._canvas import COLOURS, GREY, PLAIN_TEXT, label_in_time, require_matplotlib


def plot_effect(
    network: MixedBayesianNetwork,
    source: Hashable,
    target: Hashable,
    ax: Any = None,
    *,
    confidence: float = 0.95,
    seed: int | None = 0,
) -> Any:
    """Draw how `target` changes with `source`: the curve, its band, and where the data lie.

    Parameters
    ----------
    network : MixedBayesianNetwork
    source, target : variable
        If `source` is a parent of `target`, the other parents are held and averaged over.
        Otherwise the picture is of their association, with nothing held, and its title says so.
        A number has its mean drawn, and states their probabilities: the six that change most.
    ax : matplotlib.axes.Axes, optional
    confidence : float
        The level of the band, at each value of `source`.
    seed : int, optional
        Of the simulated rows. The grey bars are their values of `source`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from pgmx.models import MixedBayesianNetwork
    >>> df = pd.DataFrame({"dose": np.linspace(0, 1, 200)})
    >>> df["cured"] = df.dose > np.random.default_rng(0).random(200)
    >>> net = MixedBayesianNetwork([("dose", "cured")]).fit(df)
    >>> plot_effect(net, "dose", "cured").get_ylabel()
    'cured: P(True)'
    """
    require_matplotlib()
    if not isinstance(network, MixedBayesianNetwork):
        raise TypeError(
            f"network must be a fitted MixedBayesianNetwork, not {type(network).__name__}."
        )
    check_confidence(confidence)
    simulated = network._simulated(seed)
    check_known([source, target], network._index, "variable")
    if source == target:
        raise ValueError(f"source and target are both {source!r}.")
    x, y = network._index[source], network._index[target]
    cause, effect = network._fields[x], network._fields[y]
    is_edge = network.has_edge(source, target)
    curve = simulated.curve(y, x, simulated.places(x)) if is_edge else simulated.association(y, x)
    places, means, draws = curve
    labels = list(measures(effect)) if effect.states else [MEAN]
    ends = (source, target) if is_edge else (target, source)
    margins = network._margin(*ends, confidence) * draws.std(axis=0)
    lines = np.array([means, means - margins, means + margins])
    if labels != [MEAN]:
        lines = lines.clip(0, 1)
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]

    moving = np.argsort(-np.nanvar(means, axis=1), kind="stable")[: len(COLOURS)]
    for colour, k in zip(COLOURS.values(), sorted(moving), strict=False):
        middle, low, high = (_shown(effect, own) for own in lines[:, k])
        along = _shown(cause, places)
        ax.plot(along, middle, "o" if cause.states else "-", color=colour, label=labels[k])
        if cause.states:
            ax.vlines(along, low, high, color=colour)
        else:
            ax.fill_between(along, low, high, color=colour, alpha=0.2, linewidth=0)
    _draw_frequencies(ax, cause, simulated.pool[x], places)
    if cause.clock:
        ax.tick_params("x", labelrotation=30)
    label = label_in_time if simulated.past and is_lagged(source) and is_lagged(target) else str
    ax.set_xlabel(label(source), **PLAIN_TEXT)
    ax.set_ylabel(
        f"{label(target)}: {labels[0] if len(labels) == 1 else 'probability'}", **PLAIN_TEXT
    )
    if len(labels) > 1:
        for text in ax.legend(frameon=False).texts:
            text.set(**PLAIN_TEXT)
    if not is_edge:
        ax.set_title("Association: no edge leads this way", loc="left", size="medium")
    return ax


def _shown(field: Field, values: np.ndarray) -> np.ndarray:
    """Dates as dates; durations and times of day stay seconds."""
    is_date = field.clock and field.clock.kind == DATE
    return (values * 1e3).astype("M8[ms]") if is_date else values


def _draw_frequencies(ax: Any, field: Field, values: np.ndarray, places: np.ndarray) -> None:
    """Bars along the bottom, under the curves."""
    if field.states:
        edges = np.arange(len(places) + 1) - 0.5
        names = [str(state) for state in field.states[: len(places)]]
        ax.set_xticks(places, names, rotation=90 * (len("".join(names)) > 50), **PLAIN_TEXT)
    else:
        edges = np.linspace(places[0], places[-1], min(len(np.unique(values)), 30) + 1)
    counts = np.histogram(values, edges)[0]
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom - 0.15 * (top - bottom), top)
    heights, across = 0.12 * counts / counts.max(), ax.get_xaxis_transform()
    along = ax.convert_xunits(_shown(field, edges))
    style = {"color": GREY, "alpha": 0.4, "transform": across}
    ax.bar((along[:-1] + along[1:]) / 2, heights, 0.9 * np.diff(along), **style)
