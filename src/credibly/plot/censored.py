"""Rows that are censored, which are drawn hollow."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from credibly.arrays import Bools, Floats
from credibly.plot import marks, naming
from credibly.plot.style import INK, MODEL, MUTED, Entry, heading, label_axes, line, panel
from credibly.scoring import Scorable
from credibly.views.fitted import quantile_residuals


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


def randomised_residuals(fit: Scorable, x: str | None, ax: Axes | None) -> Axes:
    view = quantile_residuals(fit)
    along, ax = view.along(x), panel(ax)
    places = marks.positions(along, along.values, spread=0.5)
    meaning = "Censored, at random within its bounds"
    legend = rows_and_censored(ax, places, view.y, view.censored, meaning)
    ax.axhline(0, color=MODEL, lw=1.5, zorder=3, gid="zero")
    for side in (-1, 1):
        ax.axhline(side, color=MUTED, lw=1, ls="--", zorder=3, gid="sigma")
    marks.x_axis(ax, along)
    label_axes(ax, y=f"Quantile residual of {naming.name(view.label)}")
    unplaced = np.count_nonzero(np.isnan(places))
    note = f"Rows without {naming.name(along.name)} are left out: {unplaced:,}." * bool(unplaced)
    legend.append((line(MUTED, lw=1, ls="--"), "± 1 sd"))
    return heading(ax, f"Residuals against {naming.name(x or '') or 'prediction'}", note, legend)
