"""Draw how often each two labels share a factor, as a matrix."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from pgmx.models import LabelFactorization
from pgmx.plotting._canvas import COLOURS, INK, Canvas, require_matplotlib, text_size

# With more labels, their names are too small to read.
_MOST_LABELS = 500
# Shares are written in the cells for up to so many labels. That needs larger cells, in font sizes.
_MOST_WITH_NUMBERS = 20
_CELL, _CELL_WITH_NUMBER = 1.4, 3


def plot_factor_shares(together: Any, consensus: Any = None, ax: Any = None) -> Any:
    """Draw the shares of `bootstrap_factors`, with labels that go together side by side.

    Parameters
    ----------
    together : pandas.DataFrame, or the whole result of `bootstrap_factors`
    consensus : LabelFactorization, or list of lists of label names, optional
        Each of its factors is outlined.
    ax : matplotlib.axes.Axes, optional
        The names shrink to fit it. By default, a new figure is sized to fit the names.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import pandas as pd
    >>> together = pd.DataFrame([[1, 0.8], [0.8, 1]], ["cat", "dog"], ["cat", "dog"])
    >>> plot_factor_shares(together).images[0].get_array().tolist()
    [[1.0, 0.8], [0.8, 1.0]]
    """
    require_matplotlib()
    if isinstance(together, tuple) and len(together) == 2:
        together, consensus = together[0], together[1] if consensus is None else consensus
    shares, names = _read_shares(together), together.index.tolist()
    order = [0]
    if len(names) > 1:
        order = leaves_list(linkage(squareform(1 - shares, checks=False), "average")).tolist()
    factors = [] if consensus is None else sorted(LabelFactorization(consensus), key=len)[::-1]
    if factors:
        factor_of = {label: index for index, factor in enumerate(factors) for label in factor}
        if factor_of.keys() != set(names):
            raise ValueError("consensus and together must have the same labels.")
        order.sort(key=lambda position: factor_of[names[position]])
    shares, texts = shares[np.ix_(order, order)], [str(names[position]) for position in order]

    numbered = len(names) <= _MOST_WITH_NUMBERS
    cell = _CELL_WITH_NUMBER if numbered else _CELL
    start = max(text_size(text)[0] for text in texts) + cell / 4
    edges = start + cell * np.arange(len(names) + 1)
    centres, end = edges[:-1] + cell / 2, edges[-1]
    outline = {"color": COLOURS["orange"], "linewidth": 2.0}
    canvas = Canvas(ax, np.array([end + 6, end]), {"factor": outline} if factors else {})
    limits = {"xlim": canvas.ax.get_xlim(), "ylim": canvas.ax.get_ylim()}
    image = canvas.ax.imshow(shares, "Blues", vmin=0, vmax=1, extent=(start, end, end, start))
    canvas.ax.set(**limits)
    bar = canvas.ax.inset_axes([end + 1, start, 1, end - start], transform=canvas.ax.transData)
    canvas.ax.figure.colorbar(image, bar).set_label("share together", size=canvas.font)
    bar.tick_params(labelsize=canvas.font)
    for centre, text in zip(centres, texts, strict=True):
        place = np.array([start - cell / 4, centre])
        canvas.write(place, text, ha="right")
        canvas.write(place[::-1], text, ha="left", rotation=90, rotation_mode="anchor")
    if numbered:
        for (row, column), share in np.ndenumerate(shares):
            colour = "white" if share > 0.6 else INK
            canvas.write(centres[[column, row]], f"{share:.2f}", color=colour)
    bounds = edges[np.cumsum([0, *map(len, factors)])]
    for low, high in pairwise(bounds):
        corners = [low, high, high, low, low], [low, low, high, high, low]
        canvas.ax.plot(*corners, **canvas.scaled(outline))
    return canvas.ax


def _read_shares(together: Any) -> np.ndarray:
    if not isinstance(together, pd.DataFrame):
        raise TypeError(f"together must be a DataFrame, not {type(together).__name__}.")
    if together.empty or list(map(str, together.index)) != list(map(str, together.columns)):
        raise ValueError(
            "together must have the same labels as its index and as its columns. "
            "Read a saved one with index_col=0."
        )
    if len(together) > _MOST_LABELS:
        raise ValueError(f"A picture is limited to {_MOST_LABELS} labels, not {len(together):,}.")
    shares = together.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError("together must hold shares between 0 and 1.")
    return shares
