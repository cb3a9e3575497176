"""Estimates as a point on one or more intervals."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from credibly.arrays import Floats, Ints
from credibly.display import percent
from credibly.plot.style import (
    COLOURS,
    MARKERS,
    SMALL,
    Entry,
    as_typed,
    dot,
    line,
    patch,
    ticks_across,
    wrapped,
)
from credibly.summaries import describe

MOST_ROWS = 90
_NAME_POINTS = 190
_RATIO_STEPS = ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3))


def series_styles(count: int) -> list[tuple[str, str]]:
    """Return a colour and a marker for each series. Too many to tell apart form a ramp."""
    if count <= len(COLOURS):
        return list(zip(COLOURS, MARKERS, strict=True))[:count]
    return [(to_hex(shade), "o") for shade in colormaps["viridis"](np.linspace(0, 0.9, count))]


def ranges_of(draws: Floats, widths: Sequence[float]) -> Floats:
    """Return the draws' medians and intervals, as estimates x widths x (median, lower, upper)."""
    return describe(draws, widths, "quantile")[:, :, 2:]


def draw_ranges(
    ax: Axes,
    places: Floats | Ints,
    ranges: Floats,
    colour: str,
    marker: str = "o",
    upright: bool = False,
) -> None:
    """Draw each median on its intervals, of which the widest comes first and is the thinnest."""
    bounds = ranges[:, :, 1:].transpose(1, 2, 0)
    for (lower, upper), lw in zip(bounds, _thicknesses(len(bounds)), strict=True):
        draw = ax.vlines if upright else ax.hlines
        draw(places, lower, upper, colors=colour, lw=lw, gid="interval")
    x, y = (places, ranges[:, 0, 0]) if upright else (ranges[:, 0, 0], places)
    ax.scatter(x, y, 38, colour, marker=marker, edgecolors="white", lw=0.6, zorder=3, gid="median")


def name_ranges(ax: Axes, names: Sequence[Sequence[str]]) -> None:
    """Label rows that stand at 0, -1, -2 and so on. A name's parts share a line if they fit."""
    labels = [_folded(name) for name in names]
    ax.set_yticks(-np.arange(len(names)), labels, **as_typed(SMALL))
    ax.set_ylim(0.4 - len(names), 0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def _folded(parts: Sequence[str]) -> str:
    whole = wrapped("".join(parts), _NAME_POINTS, SMALL, lines=2)
    if "\n" not in whole or len(parts) == 1:
        return whole
    return "\n".join(wrapped(p, _NAME_POINTS, SMALL, 1) for p in (parts[0], "".join(parts[1:])))


def ratio_axis(ax: Axes, along: str = "x") -> None:
    """Give an axis a log scale, on which a half and a double are equally far from 1."""
    ax.set(**{f"{along}scale": "log"})
    ax.autoscale_view()
    axis, most = (ax.xaxis, ticks_across(ax)) if along == "x" else (ax.yaxis, 9)
    low, high = axis.get_view_interval()
    if high < 3.5 * low:
        axis.set_major_locator(MaxNLocator(min(most, 6), steps=[1, 2, 5, 10]))
    else:
        decades = np.log10(high / low)
        steps = next((each for each in _RATIO_STEPS if len(each) * decades <= most + 1), (1,))
        # Only whole decades are thinned, and the locator would drop all ticks that it cannot thin.
        count = most + 1 if len(steps) == 1 else 99
        axis.set_major_locator(LogLocator(subs=steps, numticks=count))
    axis.set_major_formatter("{x:.8g}")
    axis.set_minor_locator(NullLocator())


def range_meanings(widths: Sequence[float], colour: str, shade: float | None = None) -> list[Entry]:
    """Return the legend for points on lines, or with a `shade` for a curve in bands."""
    entries: list[Entry] = [(line(colour, lw=2) if shade else dot(colour), "Median")]
    for depth, (width, lw) in enumerate(zip(widths, _thicknesses(len(widths)), strict=True), 1):
        mark = patch(colour, 1 - (1 - shade) ** depth) if shade else line(colour, lw=lw)
        entries.append((mark, f"{percent(width)} interval"))
    return entries


def _thicknesses(count: int) -> list[float]:
    return np.linspace(1.3, 3.6, count).tolist() if count > 1 else [1.8]
