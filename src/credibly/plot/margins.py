"""Tables of text beside and beneath a panel."""

from collections.abc import Iterable

from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Bbox

from credibly.display import plain
from credibly.plot.style import PADS, SMALL

# However wide its tables, a panel keeps this share of the room.
_LEAST_SHARE = 0.15


def width_of(texts: Iterable[str], is_bold: bool = False) -> float:
    """Return the width of the longest line of some small texts, in points."""
    font = FontProperties(size=SMALL, weight="bold" if is_bold else "normal")
    lines = {line for text in texts for line in text.split("\n") if line}
    widths = (text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines)
    # Letters are set on whole pixels, which can make a line a little longer.
    return 1.04 * max(widths, default=0)


def room_for(ax: Axes) -> Bbox:
    """Return the box, in points, that a panel and its tables share: if it is alone, the page."""
    figure = ax.figure
    to_points = figure.transSubfigure + figure.dpi_scale_trans.inverted()
    box = Bbox(72 * ax.get_position(original=True).transformed(to_points).get_points())
    if len(figure.axes) == 1:
        box.intervalx = 72 * (to_points.transform([(0, 0), (1, 0)])[:, 0] + [PADS[0], -PADS[0]])
    return box


def make_room(ax: Axes, left: float, right: float = 0, below: float = 0) -> None:
    """Shrink a panel by some points, so that its tables fit even if nothing lays the figure out."""
    box, figure = room_for(ax), ax.figure
    width = max(box.width - left - right, _LEAST_SHARE * box.width)
    height = max(box.height - below, _LEAST_SHARE * box.height)
    inches = Bbox.from_bounds(*(v / 72 for v in (box.x0 + left, box.y1 - height, width, height)))
    is_laid_out = ax.get_in_layout()
    ax.set_position(inches.transformed(figure.dpi_scale_trans + figure.transSubfigure.inverted()))
    ax.set_in_layout(is_laid_out)


def shortened(text: str, points: float, is_bold: bool = False) -> str:
    """Return one line of small text, cut in its middle if need be: a name often ends in a year."""
    text = plain(text)
    if (width := width_of([text], is_bold)) <= points:
        return text
    kept = max(4, int(len(text) * points / width) - 2)
    return f"{text[: kept - kept // 3].rstrip()}…{text[-(kept // 3) :].lstrip()}"
