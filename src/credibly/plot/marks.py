"""Marks that several plots share: clouds of points, axes of levels, and labelled rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.ticker import NullLocator

from credibly.arrays import Floats, Ints
from credibly.plot import naming
from credibly.plot.style import (
    INK,
    MUTED,
    SMALL,
    Entry,
    as_typed,
    dot,
    extent,
    label_axes,
    ticks_across,
    wrapped,
)
from credibly.predict.covariates import Covariate

# Past these numbers of points, vector files grow large, and then single dots merge.
MANY = 1_000
CROWD = 10_000
_SHADES = LinearSegmentedColormap.from_list("rows", ["#C8C8C8", "#3A3A3A"])


def points(
    ax: Axes,
    x: Floats,
    y: Floats,
    colour: str = INK,
    marker: str = "o",
    among: int = 0,
    weights: Floats | None = None,
) -> Entry:
    """Draw a dot for each row, smaller and fainter the more there are in the whole panel.

    In a crowd, dots that others would hide are left out, so that the lone ones can stay bold.
    """
    count = max(among, len(x), 1)
    shown = _uncrowded(x, y) if count > CROWD and len(x) else slice(None)
    ax.scatter(
        x[shown],
        y[shown],
        s=np.clip(300 / np.sqrt(count), 7, 20) * (1 if weights is None else weights[shown]),
        alpha=float(np.clip(12 / np.sqrt(count), 0.35, 0.75)),
        color=colour,
        marker=marker,
        linewidths=0,
        rasterized=count > MANY,
        zorder=2,
        gid="points",
    )
    return dot(colour, marker), "Rows" + ", sized by their weights" * (weights is not None)


def rug(ax: Axes, x: Floats, colour: str) -> None:
    """Mark the rows along the foot of the panel: of very many, some evenly spaced in rank."""
    x = np.sort(x)[:: len(x) // MANY + 1]
    foot = ax.get_xaxis_transform()
    ax.plot(x, np.zeros(len(x)), "|", color=colour, alpha=0.4, ms=12, transform=foot, gid="rug")


def _uncrowded(x: Floats, y: Floats) -> Ints:
    """Return the positions of up to two points from each cell of a fine grid."""
    order = np.argsort(scattered(len(x)))
    across, up = (pd.cut(values[order], 70, labels=False) for values in (x, y))
    return order[pd.Series(order).groupby([across, up]).cumcount() < 2]


def scattered(count: int, step: float = 0.618033988749895) -> Floats:
    """Return numbers that fill the unit interval evenly, as multiples of an irrational `step`."""
    return (np.arange(count) * step) % 1


def cloud(ax: Axes, x: Floats, y: Floats, weights: Floats | None = None) -> Entry:
    """Draw dots, or for a crowd, cells shaded by count, in which a lone outlier still shows."""
    known = np.isfinite(x) & np.isfinite(y)
    if len(x) <= CROWD or np.ptp(x[known]) == 0:
        return points(ax, x, y, weights=weights)
    ax.hexbin(
        x[known],
        y[known],
        None if weights is None else weights[known],
        reduce_C_function=np.sum,
        gridsize=(80, 34),
        mincnt=1,
        cmap=_SHADES,
        norm=LogNorm(),
        linewidths=0.2,
        rasterized=True,
        zorder=0.5,
        gid="points",
    )
    return dot(
        MUTED, "h"
    ), f"Rows (darker where there {'are more' if weights is None else 'is more weight'})"


def x_axis(ax: Axes, predictor: Covariate) -> None:
    """Name the axis, and tick it with levels or dates if that is what it holds."""
    label_axes(ax, x=naming.with_unit(predictor.name))
    if has_levels(predictor):
        level_ticks(ax, [predictor.describe(value) for value in predictor.distinct])
    elif predictor.kind == "date":
        date_ticks(ax)


def date_ticks(ax: Axes, along: str = "x") -> None:
    axis = ax.xaxis if along == "x" else ax.yaxis
    is_wide = extent(ax)[0] > 250
    locator = AutoDateLocator(minticks=3 if is_wide else 2, maxticks=7 if is_wide else 5)
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator))


def time_ticks(ax: Axes, has_dates: bool, is_whole: bool) -> None:
    """Tick the x axis with dates, or with as many numbers as fit: whole ones, if the times are."""
    if has_dates:
        date_ticks(ax)
    else:
        ax.locator_params(axis="x", nbins=ticks_across(ax), integer=is_whole)


def log_x_axis(ax: Axes) -> None:
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(NullLocator())


def has_levels(predictor: Covariate) -> bool:
    return predictor.is_factor or (len(predictor.distinct) == 2 and predictor.kind == "number")


def on_axis(values: Floats, are_days: bool) -> Floats:
    """Return numbers as they are, and days since 1970 as matplotlib counts them."""
    return values + (date2num(np.datetime64(0, "D")) if are_days else 0)


def positions(predictor: Covariate, values: Floats, spread: float = 0) -> Floats:
    """Return the places of `values` on the axis. Those at one level are scattered over `spread`."""
    if not has_levels(predictor):
        return on_axis(values, predictor.kind == "date")
    jitter = scattered(len(values)) - 0.5
    places = np.searchsorted(predictor.distinct, values) + spread * jitter
    return np.where(np.isnan(values), np.nan, places)


def level_ticks(ax: Axes, labels: Sequence[str]) -> None:
    width, _ = extent(ax)
    room = width / len(labels)
    longest_word = max(len(word) for label in labels for word in label.split() or [""])
    upright = room >= 0.62 * SMALL * min(longest_word + 1, 16)
    every = 1 if upright else int(np.ceil(1.3 * SMALL / room))
    texts = [
        wrapped(label, 0.9 * room, SMALL) if upright else wrapped(label, 90, SMALL, lines=1)
        for label in labels[::every]
    ]
    places = range(0, len(labels), every)
    ax.set_xticks(places, texts, rotation=0 if upright else 90, **as_typed(SMALL, MUTED))
    ax.set_xlim(-0.6, len(labels) - 0.4)


def name_rows(ax: Axes, x: Floats, y: Floats, labels: Any, chosen: Sequence[int]) -> None:
    """Write the chosen rows' labels beside their points, leaving out any that would collide."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    taken: list[tuple[float, float]] = []
    for row in chosen:
        across, up = (x[row] - left) / (right - left), (y[row] - bottom) / (top - bottom)
        if any(abs(across - a) < 0.3 and abs(up - b) < 0.06 for a, b in taken):
            continue
        taken.append((across, up))
        side = -1 if across > 0.7 else 1
        ax.annotate(
            wrapped(
                labels[row] if isinstance(labels[row], str) else f"row {labels[row]}",
                110,
                SMALL,
                lines=1,
            ),
            (x[row], y[row]),
            xytext=(5 * side, 0),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            **as_typed(SMALL, MUTED),
        )


def histogram_edges(low: float, high: float, bins: int, whole: bool = False) -> Floats:
    """Return the edges of the bins. With `whole`, each holds the same number of whole values."""
    if whole:
        step = max(1, np.ceil((high - low + 1) / bins))
        return np.arange(np.floor(low) - 0.5, high + step, step)
    return np.linspace(low, high, bins + 1) if low < high else np.array([low - 0.5, low + 0.5])
