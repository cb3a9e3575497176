"""One quiet style, set on each artist so that matplotlib's global settings stay as they are."""

import textwrap
from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, ScalarFormatter
from matplotlib.transforms import ScaledTranslation

from credibly.display import plain

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333", "#999999")
MARKERS = ("o", "^", "s", "D", "v", "P", "X", "*")
MODEL, ALERT = COLOURS[:2]
INK, MUTED, FAINT = "#222222", "#666666", "#BBBBBB"
BAND_ALPHA = 0.22
SMALL, NORMAL, LARGE = 8.5, 10.0, 11.5
SIZE = (6.4, 4.4)
# The margins beside and above a panel's labels, in inches.
PADS = (0.1, 0.08)

Entry = tuple[Artist, str]


def colours(count: int) -> list[str]:
    return list(islice(cycle(COLOURS), count))


def as_typed(size: float = NORMAL, colour: str = INK) -> dict[str, Any]:
    """Return text settings under which $x$ and the like are never typeset."""
    return {"fontsize": size, "color": colour, "parse_math": False, "usetex": False}


def wrapped(text: str, points: float, size: float, lines: int = 3) -> str:
    """Return text wrapped to a width in points, and cut short after some lines."""
    characters = max(8, int(points / (0.55 * size)))
    return textwrap.fill(plain(text), characters, max_lines=lines, placeholder=" ...")


def layout() -> ConstrainedLayoutEngine:
    return ConstrainedLayoutEngine(w_pad=PADS[0], h_pad=PADS[1])


class _ShownOnce(Figure):
    """Jupyter shows the value of a cell, and then each figure that pyplot still has open."""

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        import matplotlib.pyplot as plt

        if plt.get_backend().endswith("inline"):
            plt.close(self)
        # With nothing here, IPython goes on to draw it as it draws any figure.
        return {}


def new_figure(figure: Figure | None, size: tuple[float, float]) -> Figure:
    if figure is not None:
        return figure
    import matplotlib.pyplot as plt

    return plt.figure(figsize=size, layout=layout(), facecolor="white", FigureClass=_ShownOnce)


def panel(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    """Return `ax` in the plots' style, or else a panel on a new figure of this size."""
    return styled(new_figure(None, size).add_subplot() if ax is None else ax)


def styled(ax: Axes) -> Axes:
    ax.set_facecolor("white")
    ax.grid(False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set(color=FAINT, visible=True)
    ax.tick_params(color=FAINT, labelcolor=MUTED, labelsize=SMALL, length=3)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], min_n_ticks=3))
        formatter = ScalarFormatter(useMathText=False)
        formatter.set_powerlimits((-4, 6))
        axis.set_major_formatter(formatter)
        axis.get_offset_text().set(fontsize=SMALL, color=MUTED)
    return ax


def without_y_axis(ax: Axes) -> None:
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)


def extent(ax: Axes) -> tuple[float, float]:
    """Return the panel's width and height in points."""
    box = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    return box.width * 72 / ax.figure.dpi, box.height * 72 / ax.figure.dpi


def ticks_across(ax: Axes) -> int:
    """Return how many numbers the x axis has room for."""
    return int(np.clip(extent(ax)[0] // 36, 2, 7))


def label_axes(ax: Axes, x: str | None = None, y: str | None = None) -> None:
    width, height = extent(ax)
    if x is not None:
        ax.set_xlabel(wrapped(x, width, NORMAL), **as_typed())
    if y is not None:
        ax.set_ylabel(wrapped(y, 0.9 * height, NORMAL), **as_typed())


def line(colour: str = MODEL, **style: Any) -> Line2D:
    """Return a line to stand for a series in the legend."""
    return Line2D([], [], color=colour, **style)


def dot(colour: str = INK, marker: str = "o") -> Line2D:
    return line(colour, marker=marker, markersize=4, linestyle="none")


def patch(colour: str = MODEL, alpha: float = 0.25) -> Patch:
    return Patch(facecolor=colour, alpha=alpha, linewidth=0)


def _legend_options(entries: Sequence[Entry], width: float) -> dict[str, Any]:
    labels = [wrapped(label, width - 30, SMALL, lines=2) for _, label in entries]
    lengths = [0.55 * SMALL * max(map(len, label.split("\n"))) + 28 for label in labels]
    fitting = (
        count
        for count in range(len(labels), 1, -1)
        if sum(column.max() for column in np.array_split(lengths, count)) <= width + 12
    )
    return {
        "handles": [handle for handle, _ in entries],
        "labels": labels,
        "ncols": next(fitting, 1),
        "frameon": False,
        "prop": FontProperties(size=SMALL),
        "handlelength": 1.5,
        "handletextpad": 0.5,
        "columnspacing": 1.4,
        "labelspacing": 0.3,
        "borderpad": 0,
    }


def _set_as_typed(legend: Any) -> None:
    for text in legend.get_texts():
        text.set(**as_typed(SMALL))


def heading(
    ax: Axes,
    title: str,
    note: str = "",
    legend: Sequence[Entry] = (),
    table: tuple[float, float] | None = None,
    gap: float = 6,
) -> Axes:
    """Stack the legend, a note and the title above the panel, where they hide no data.

    They start `gap` points up, and span any `table` that takes so many points left and right.
    """
    left, right = table or (0, 0)
    width, height = left + extent(ax)[0] + right, gap
    # Making the ticks shows whether a common factor, such as 1e7, stands above the axis.
    if ax.get_yticklabels() and ax.yaxis.get_major_formatter().get_offset():
        height += SMALL + 2
    if legend:
        options = _legend_options(legend, width)
        made = ax.legend(loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0, **options)
        _set_as_typed(made)
        made.set_bbox_to_anchor((0, 1), _raised(ax, height, left))
        height += _height(made, ax) + 4
    if note:
        text = ax.text(
            0,
            1,
            wrapped(note, width, SMALL, lines=6),
            transform=_raised(ax, height, left),
            va="bottom",
            **as_typed(SMALL, MUTED),
        )
        height += _height(text, ax) + 3
    title = wrapped(title, width, LARGE, lines=2)
    made_title = ax.set_title(title, loc="left", y=1, pad=height + 3, **as_typed(LARGE))
    made_title.set_transform(_raised(ax, height + 3, left))
    if table and len(ax.figure.axes) == 1:
        _keep_on_the_page(ax, height + 3 + _height(made_title, ax))
    return ax


def figure_heading(
    figure: Figure, title: str, legend: Sequence[Entry] = (), note: str = ""
) -> Figure:
    """Put the title above all the panels, and the legend and a note beneath them."""
    width = figure.get_figwidth() * 72 - 20
    figure.suptitle(
        wrapped(title, width, LARGE), x=0.1 / figure.get_figwidth(), ha="left", **as_typed(LARGE)
    )
    if legend:
        made = figure.legend(loc="outside lower center", **_legend_options(legend, width))
        _set_as_typed(made)
        made.set_title(wrapped(note, width, SMALL, lines=5))
        made.get_title().set(**as_typed(SMALL, MUTED))
    return figure


def _keep_on_the_page(ax: Axes, heading: float) -> None:
    """Lower a lone panel's top to fit a heading of so many points, if no layout will."""
    box, is_laid_out = ax.get_position(original=True).frozen(), ax.get_in_layout()
    top = 1 - (heading / 72 + PADS[1]) * ax.figure.dpi / ax.figure.bbox.height
    if box.y0 < top < box.y1:
        ax.set_position((box.x0, box.y0, box.width, top - box.y0))
        ax.set_in_layout(is_laid_out)


def _raised(ax: Axes, points: float, left: float) -> Any:
    return ax.transAxes + ScaledTranslation(-left / 72, points / 72, ax.figure.dpi_scale_trans)


def _height(artist: Artist, ax: Axes) -> float:
    return artist.get_window_extent().height * 72 / ax.figure.dpi
