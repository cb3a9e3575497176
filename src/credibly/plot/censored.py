"""Rows that are censored, which are drawn hollow."""

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from credibly.arrays import Bools, Floats
from credibly.plot import marks
from credibly.plot.style import INK, MUTED, Entry, line


def rows_and_censored(
    ax: Axes, x: Floats, y: Floats, censored: Bools, meaning: str, weights: Floats | None = None
) -> list[Entry]:
    """Draw the rows, the censored ones hollow, and return the legend's entries."""
    if not censored.any():
        return [marks.cloud(ax, x, y, weights)]
    legend = [marks.points(ax, x[~censored], y[~censored], among=len(x))] * (not censored.all())
    hollow(ax, x[censored], y[censored], len(x))
    return [*legend, (hollow_dot(), meaning)]


def hollow(
    ax: Axes, x: Floats, y: Floats, among: int, colour: str = INK, marker: str = "o"
) -> None:
    marks.points(ax, x, y, colour, marker, among)
    ax.collections[-1].set(facecolor="none", edgecolor=colour, linewidth=0.7)


def hollow_dot() -> Artist:
    return line(MUTED, marker="o", ms=4, mfc="none", ls="none")
