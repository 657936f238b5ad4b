"""Axes whose unit is the size of the font, so that a layout can make room for names."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy.stats import binom

INK, GREY = "#22303c", "#8a949e"
# Okabe and Ito's colours, which colour-blind readers tell apart.
COLOURS = {
    "blue": "#0072b2", "orange": "#e69f00", "green": "#009e73", "purple": "#cc79a7",
    "sky": "#56b4e9", "red": "#d55e00",
}  # fmt: skip
# A dollar sign in a name starts no formula.
PLAIN_TEXT = {"parse_math": False, "usetex": False}

_FONT_POINTS = 10
# In inches. Past it the names shrink, so that the image still fits in memory.
_LARGEST_FIGURE = (40, 30)
# The places tried for a label along a curve, as the weights of its four control points.
_LABEL_PLACES = binom.pmf(np.arange(4), 3, np.array([[0.5], [0.35], [0.65], [0.15]]))

Style = Mapping[str, Any]  # color, linewidth and linestyle


def require_matplotlib() -> None:
    try:
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Install it with `pip install matplotlib`, or install pgmx "
            "with its extra, pgmx[plot]."
        ) from error


def text_size(text: str) -> tuple[float, float]:
    """Width and height, in font sizes."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font, lines = FontProperties(size=1), text.split("\n")
    widths = [text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines]
    return max(widths), 1.2 * len(lines)


def label_in_time(node: Any) -> str:
    name, step = node
    return f"{name} (t{step or ''})"


def room_in(ax: Any) -> np.ndarray:
    """The width and height of `ax` in points; without one, those of a page."""
    if ax is None:
        return np.array([12.0, 8.0]) * 72
    return ax.get_position(original=True).size * ax.figure.bbox.size * 72 / ax.figure.dpi


class Canvas:
    """Shows the rectangle from (0, 0) to `size`, y downwards, and a legend under it."""

    def __init__(self, ax: Any, size: np.ndarray, legend: Mapping[str, Style]):
        from matplotlib.lines import Line2D

        widths = [text_size(label)[0] + 5 for label in legend]
        # In one row, a long legend would shrink a narrow picture.
        n_rows = 2 if len(legend) > 4 and sum(widths) > size[0] else 1
        columns = [max(widths[k : k + n_rows]) for k in range(0, len(widths), n_rows)]
        height = 1.5 * (n_rows + 1) * bool(legend)
        extent = np.array([max(size[0], sum(columns)), size[1] + height]) + 2  # a margin all round
        if ax is None:
            import matplotlib.pyplot as plt

            inches = extent * _FONT_POINTS / 72
            inches /= max(1, *(inches / _LARGEST_FIGURE))
            ax = plt.figure(figsize=inches).add_axes((0, 0, 1, 1))
        room = room_in(ax)
        self.ax, self.font = ax, min(*(room / extent), 1.2 * _FONT_POINTS)

        # Spare room goes to the margins, so that boxes stay the size of their text.
        width, height = room / self.font
        top = -1 - (height - extent[1]) / 2
        ax.set(xlim=((size[0] - width) / 2, (size[0] + width) / 2), ylim=(top + height, top))
        ax.set_aspect("equal")
        ax.set_axis_off()
        if legend:
            ax.legend(
                [Line2D([], [], **self.scaled(style)) for style in legend.values()],
                list(legend),
                loc="upper center",
                bbox_to_anchor=(size[0] / 2, size[1] + 1),
                bbox_transform=ax.transData,
                ncols=len(columns),
                fontsize=self.font,
                frameon=False,
            )

    def scaled(self, style: Style) -> dict[str, Any]:
        """Lines thin out with the font."""
        return {**style, "linewidth": style["linewidth"] * self.font / _FONT_POINTS}

    def write(self, position: np.ndarray, text: str, scale: float = 1, **options: Any) -> None:
        options = {"ha": "center", "va": "center_baseline", "color": INK, **options, **PLAIN_TEXT}
        self.ax.text(*position, text, size=scale * self.font, **options)

    def draw(self, curve: np.ndarray, style: Style) -> Any:
        """Cubic Bézier curves, end to end."""
        from matplotlib.patches import PathPatch
        from matplotlib.path import Path

        path = Path(curve, [Path.MOVETO] + [Path.CURVE4] * (len(curve) - 1))
        return self.ax.add_artist(PathPatch(path, fill=False, **self.scaled(style)))

    def label_curves(self, labels: Iterable[tuple[np.ndarray, str, Any]]) -> None:
        """Write each label on its curve, clear of earlier labels. Short curves come first."""
        ground = {"facecolor": "white", "linewidth": 0, "alpha": 0.85, "pad": 0.5}
        taken = [np.full(2, np.inf)]
        for curve, text, colour in sorted(labels, key=lambda label: len(label[0])):
            segments = [curve[k : k + 4] for k in range(0, len(curve) - 1, 6)]
            places = np.vstack([_LABEL_PLACES @ segment for segment in segments])
            room = (np.abs(places[:, None] - taken) / text_size(text)).max(axis=2).min(axis=1)
            taken.append(places[room.clip(max=1).argmax()])
            self.write(taken[-1], text, 0.85, color=colour, bbox=ground)
