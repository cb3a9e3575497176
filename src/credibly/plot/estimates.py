"""Means and effects as pictures."""

from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import date2num
from matplotlib.figure import Figure

from credibly import estimates
from credibly.errors import ModelError, listing
from credibly.estimates import Estimate, Estimates
from credibly.plot import marks, naming
from credibly.plot.naming import Texts, labelled
from credibly.plot.ranges import (
    MOST_ROWS,
    draw_ranges,
    name_ranges,
    range_meanings,
    ranges_of,
    ratio_axis,
    series_styles,
)
from credibly.plot.style import (
    BAND_ALPHA,
    COLOURS,
    FAINT,
    MODEL,
    MUTED,
    NORMAL,
    SMALL,
    Entry,
    as_typed,
    figure_heading,
    heading,
    label_axes,
    line,
    new_figure,
    panel,
    styled,
    wrapped,
)
from credibly.regression import Fit
from credibly.stats.intervals import as_widths
from credibly.summaries import Widths

_MOST_PANELS = 12
# With more values of a number than this, means are a curve.
_MOST_POINTS = 10
_DOUBT = " *"


@labelled
def effects(
    fit: Fit | Estimates,
    terms: Any = None,
    *,
    width: Widths | None = None,
    labels: Texts = None,
    units: Texts = None,
    figure: Figure | None = None,
    **options: Any,
) -> Figure:
    """Draw each effect's median and interval, in a panel for each term, with no effect marked.

    `fit` is the result of `credibly.effects`, or a fit, for which the other arguments are passed
    to it. Unless they are named, the first twelve terms are drawn.
    """
    found = _estimates(fit, "effects", terms, options)
    widths = sorted(as_widths(found.width if width is None else width), reverse=True)
    by_term = [
        list(own) for _, own in groupby(range(len(found.rows)), lambda i: found.rows[i].term)
    ]
    shown = by_term if terms is not None else by_term[:_MOST_PANELS]
    if (count := sum(map(len, shown))) > MOST_ROWS:
        raise ModelError(
            f"There are {count:,} effects, and a picture holds {MOST_ROWS}. Choose some with "
            "terms=, or use .summary()."
        )
    heights = [0.35 + 0.24 * len(own) for own in shown]
    note = _note(found)
    figure = new_figure(figure, (6.8, 1.5 + sum(heights) + 0.5 * len(shown)))
    panels = figure.subplots(len(shown), 1, height_ratios=heights, squeeze=False)[:, 0]
    ranges = ranges_of(found.values, widths)
    for ax, own in zip(map(styled, panels), shown, strict=True):
        ax.axvline(found.no_effect or 0, color=FAINT, lw=1, zorder=0, gid="no effect")
        draw_ranges(ax, -np.arange(len(own)), ranges[own], MODEL)
        name_ranges(ax, [_row_name(found.rows[at]) for at in own])
        if found.scale != "difference":
            ratio_axis(ax)
        ax.set_title(
            wrapped(naming.with_unit(found.rows[own[0]].term), 300, NORMAL, 1),
            loc="left",
            **as_typed(),
        )
    # Under the last panel it takes its own room, which the figure's legend would not leave it.
    panels[-1].set_xlabel(wrapped(note, 300, SMALL, 5), labelpad=8, **as_typed(SMALL, MUTED))
    title = naming.quantity(found)
    if len(shown) < len(by_term):
        title += f" (the first {len(shown)} of {len(by_term)} terms)"
    return figure_heading(figure, title, range_meanings(widths, MODEL))


@labelled
def means(
    fit: Fit | Estimates,
    by: Any = None,
    *,
    width: Widths | None = None,
    labels: Texts = None,
    units: Texts = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw each mean's median and interval: the first of `by` on the axis, the rest in colours.

    `fit` is the result of `credibly.means`, or a fit, for which the other arguments are passed
    to it.
    """
    found = _estimates(fit, "means", by, options)
    widths = sorted(as_widths(found.width if width is None else width), reverse=True)
    first, *rest = found.by or [""]
    series: dict[str, list[int]] = {}
    for at, row in enumerate(found.rows):
        series.setdefault(", ".join(_where(row)[bool(first) :]), []).append(at)
    if rest and len(series) > len(COLOURS):
        raise ModelError(
            f"{listing(rest)} would take {len(series):,} colours, and only {len(COLOURS)} can be "
            "told apart. Put the column with the most values first in by."
        )
    styles, has_series = series_styles(len(series)), len(series) > 1
    ax, ranges, legend = panel(ax), ranges_of(found.values, widths), list[Entry]()
    along = [found.rows[at] for at in next(iter(series.values()))]
    values = [row.by.get(first, "") for row in along]
    is_date = isinstance(values[0], pd.Timestamp)
    is_number = (is_date or isinstance(values[0], float)) and len(values) > 2
    places = (
        np.array(date2num(values) if is_date else values) if is_number else np.arange(len(values))
    )
    is_curve, order = is_number and len(values) > _MOST_POINTS, np.argsort(places)
    slot = 0.0 if len(places) < 2 else float(np.diff(places[order]).min())
    slot = min(0.5 * (slot or 1) / len(series), 0.025 * (np.ptp(places) + (not is_number)))
    for number, (label, own) in enumerate(series.items()):
        (colour, marker), part = styles[number], ranges[own][order]
        x = places[order] + (not is_curve) * slot * (number - (len(series) - 1) / 2)
        if is_curve:
            for lower, upper in part[:, :, 1:].transpose(1, 2, 0):
                ax.fill_between(x, lower, upper, color=colour, alpha=BAND_ALPHA, lw=0, gid="band")
            ax.plot(x, part[:, 0, 0], color=colour, lw=2, gid="median")
        else:
            if is_number or has_series:
                ax.plot(x, part[:, 0, 0], color=colour, lw=1, alpha=0.4, gid="join")
            draw_ranges(ax, x, part, colour, marker, upright=True)
        if doubtful := [k for k, at in enumerate(np.array(own)[order]) if found.rows[at].notes]:
            ax.scatter(x[doubtful], part[doubtful, 0, 2], 50, MUTED, marker="*", lw=0, gid="doubt")
        if has_series:
            legend.append((line(colour, marker="" if is_curve else marker, markersize=4), label))
    if not is_number:
        marks.level_ticks(ax, [row.by_in_words.get(first, "All rows") for row in along])
    elif is_date:
        marks.date_ticks(ax)
    if found.average == "ratio":
        ratio_axis(ax, "y")
    label_axes(ax, naming.with_unit(first), naming.quantity(found))
    legend += range_meanings(
        widths, MUTED if has_series else MODEL, BAND_ALPHA if is_curve else None
    )
    title = naming.quantity(found)
    title += f", by {' and '.join(map(naming.name, found.by))}" * bool(found.by)
    return heading(ax, title, _note(found), legend)


def _estimates(given: Fit | Estimates, kind: str, names: Any, options: dict[str, Any]) -> Estimates:
    if not isinstance(given, Estimates):
        return getattr(estimates, kind)(given, names, **options)
    if (given.scale is None) != (kind == "means"):
        other = "effects" if kind == "means" else "means"
        raise ModelError(f"These are {other}, not {kind}. Draw them with plot.{other}.")
    if names is not None or options:
        raise ModelError(
            f"These {kind} are already computed. Give the other arguments to credibly.{kind}, or "
            "pass the fit."
        )
    return given


def _where(row: Estimate) -> list[str]:
    settings = [naming.setting(*each) for each in row.by_in_words.items()]
    return settings + row.where[len(settings) :]


def _row_name(row: Estimate) -> list[str]:
    by = ", ".join(_where(row))
    contrast = row.contrast + _DOUBT * bool(row.notes)
    return [f"{contrast}, ", by] if by else [contrast]


def _note(found: Estimates) -> str:
    marked = ["* Has a note in the printed table."] * any(row.notes for row in found.rows)
    return " ".join([*marked, *naming.notes(found)])
