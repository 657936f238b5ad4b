"""Axes whose unit is the size of the font, so that a layout can make room for names."""

from collections.abc import Mapping
from typing import Any

import numpy as np

INK, GREY = "#22303c", "#8a949e"
# Okabe and Ito's colours, which colour-blind readers tell apart.
PALETTE = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"
BLUE, ORANGE, GREEN, PURPLE, SKY, RED = PALETTE

_FONT_POINTS = 10
_LARGEST_FIGURE = (40, 30)  # inches
_MARGIN = 1
_LEGEND_HEIGHT = 3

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


def room_in(ax: Any) -> np.ndarray:
    """The width and height of `ax` in points; without one, those of a page."""
    if ax is None:
        return np.array([12.0, 8.0]) * 72
    return ax.get_position(original=True).size * ax.figure.bbox.size * 72 / ax.figure.dpi


class Canvas:
    """Shows the rectangle from (0, 0) to `size`, y downwards, and a legend under it."""

    def __init__(self, ax: Any, size: np.ndarray, legend: Mapping[str, Style]):
        widths = [text_size(label)[0] + 5 for label in legend]
        # In one row, a long legend would shrink a narrow picture.
        n_rows = 2 if len(legend) > 4 and sum(widths) > size[0] else 1
        columns = [max(widths[k : k + n_rows]) for k in range(0, len(widths), n_rows)]
        height = _LEGEND_HEIGHT * (n_rows + 1) / 2 * bool(legend)
        extent = np.array([max(size[0], sum(columns)), size[1] + height])
        extent = extent + 2 * _MARGIN
        if ax is None:
            import matplotlib.pyplot as plt

            inches = extent * _FONT_POINTS / 72
            inches /= max(1, *(inches / _LARGEST_FIGURE))
            ax = plt.figure(figsize=inches).add_axes((0, 0, 1, 1))
        room = room_in(ax)
        self.ax, self.font = ax, min(*(room / extent), 1.2 * _FONT_POINTS)

        # Spare room goes to the margins, so that boxes stay the size of their text.
        width, height = room / self.font
        top = -_MARGIN - (height - extent[1]) / 2
        ax.set(xlim=((size[0] - width) / 2, (size[0] + width) / 2), ylim=(top + height, top))
        ax.set_aspect("equal")
        ax.set_axis_off()
        if legend:
            self._add_legend(legend, len(columns), (size[0] / 2, size[1] + _MARGIN))

    def scaled(self, style: Style) -> dict[str, Any]:
        """Lines thin out with the font."""
        return {**style, "linewidth": style["linewidth"] * self.font / _FONT_POINTS}

    def write(self, position: np.ndarray, text: str, scale: float = 1, **options: Any) -> None:
        """A dollar sign in a name starts no formula."""
        options = {"ha": "center", "va": "center_baseline", "color": INK, **options}
        self.ax.text(
            *position, text, size=scale * self.font, parse_math=False, usetex=False, **options
        )

    def _add_legend(
        self, legend: Mapping[str, Style], n_columns: int, top_centre: tuple[float, float]
    ) -> None:
        from matplotlib.lines import Line2D

        self.ax.legend(
            [Line2D([], [], **self.scaled(style)) for style in legend.values()],
            list(legend),
            loc="upper center",
            bbox_to_anchor=top_centre,
            bbox_transform=self.ax.transData,
            ncols=n_columns,
            fontsize=self.font,
            frameon=False,
        )
