"""The forest plot and the funnel plot of a meta-analysis."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy

from credibly.arrays import Floats
from credibly.display import fixed, matching, percent, significant, with_interval
from credibly.errors import counted
from credibly.plot import marks, naming
from credibly.plot.margins import make_room, room_for, shortened, width_of
from credibly.plot.naming import Texts, labelled
from credibly.plot.ranges import ratio_axis
from credibly.plot.style import (
    FAINT,
    INK,
    MODEL,
    MUTED,
    SMALL,
    Entry,
    as_typed,
    heading,
    label_axes,
    line,
    panel,
    patch,
    ticks_across,
    without_y_axis,
)
from credibly.regression import Fit
from credibly.stats.intervals import as_widths
from credibly.views.studies import EffectAxis, Studies, funnel_of, studies_of

_MOST_NAMED = 150
# The rows of the table that more studies than that are squeezed into.
_CROWD_ROWS = 20
# Between the columns, in points.
_GAP = 10
# The panel's top, in rows, and the height of the header above it, in points.
_TOP, _HEADER = 0.6, 9


class _Row(NamedTuple):
    """A line of the table, at a height on the panel."""

    place: float
    name: str
    estimate: str = ""
    weight: str = ""
    is_bold: bool = False


def height_for_studies(count: int) -> float:
    """Return the height of a forest plot, in inches."""
    return 2.7 + 0.2 * (count if count <= _MOST_NAMED else _CROWD_ROWS)


def forest_of_studies(
    fit: Fit, width: float, scale: str | None, studies: str | Sequence[str] | None, ax: Axes | None
) -> Axes:
    """Draw a meta-analysis's forest plot. Too many studies to name go in order of estimate."""
    view = studies_of(fit, width, scale, studies)
    ax, is_named = panel(ax, (7.2, height_for_studies(fit.n))), fit.n <= _MOST_NAMED
    ax.axvline(int(view.axis.is_ratio), color=FAINT, lw=1, zorder=0, gid="no effect")
    named_by = ", ".join(map(naming.name, view.named_by))
    is_plain = len(view.named_by) < 2 and not naming.words().labels.keys() & view.named_by
    header = "Study" if is_plain else named_by
    rows = [_Row(_TOP, header, f"Estimate ({percent(width)} interval)", "Weight", is_bold=True)]
    if is_named:
        places = -np.arange(fit.n, dtype=float)
        rows += [
            _Row(place, name, _in_words(own, view), f"{fixed(100 * weight)}%")
            for place, name, own, weight in zip(
                places, view.names, view.own, view.weights, strict=True
            )
        ]
    else:
        places = view.own[:, 0].argsort().argsort() * (1 - _CROWD_ROWS) / fit.n
        rows.append(_Row(-_CROWD_ROWS / 2, f"{fit.n:,} estimates, in order"))
    legend = _draw_studies(ax, view, places, is_named)

    place, (median, lower, upper) = places.min() - 1.6, view.pooled
    corners = [lower, median, upper, median], place + np.array([0, 0.35, 0, -0.35])
    ax.fill(*corners, color=MODEL, lw=0, gid="pooled")
    ax.axvline(median, color=MODEL, lw=0.7, ls=":", zorder=0)
    rows.append(_Row(place, "Pooled", _in_words(view.pooled, view), "100.0%", is_bold=True))
    if view.new_study is not None:
        ends = view.new_study[1:]
        ax.hlines(place - 1, ends[0], ends[1], colors=MODEL, lw=4, alpha=0.5, gid="prediction")
        rows.append(
            _Row(place - 1, "Prediction interval", "({} to {})".format(*_digits(ends, view)))
        )
    ax.set_ylim(rows[-1].place - 0.8, _TOP)

    beside = _draw_table(ax, rows)
    _effect_axis(ax, view.axis)
    return heading(
        ax,
        f"Meta-analysis of {counted(fit.n, 'estimate')}",
        " ".join([*naming.doubts(fit), *_notes(view)]),
        legend,
        beside,
        gap=22,
    )


def _draw_studies(ax: Axes, view: Studies, places: Floats, is_named: bool) -> list[Entry]:
    apart, lw = 0.17 * (view.true is not None and is_named), 1.0 if is_named else 0.3
    estimate, lower, upper = view.own.T
    shade = INK if is_named else FAINT
    ax.hlines(places + apart, lower, upper, colors=shade, lw=lw, zorder=0.5, gid="study interval")
    areas = lw**2 * (45 * view.weights / view.weights.max()).clip(3)
    ax.scatter(estimate, places + apart, areas, INK, marker="s", lw=0, gid="study")
    legend: list[Entry] = [(line(INK, marker="s", ms=4, lw=1), "Own estimate, sized by weight")]
    if view.true is not None and is_named:
        median, lower, upper = view.true.T
        ax.hlines(places - apart, lower, upper, colors=MODEL, lw=0.8, gid="true interval")
        ax.scatter(median, places - apart, 9, MODEL, lw=0, gid="true")
        legend.append((line(marker="o", ms=3, lw=0.8), "True effect, given all the studies"))
    return legend


def _draw_table(ax: Axes, rows: list[_Row]) -> tuple[float, float]:
    """Write the names left of the panel, and the numbers right of it. Return the two widths."""
    estimates = _GAP + max(width_of([row.estimate], row.is_bold) for row in rows)
    weights = _GAP + max(width_of([row.weight], row.is_bold) for row in rows)
    longest = max(100, 0.45 * (room_for(ax).width - estimates - weights))
    names = [shortened(row.name, longest, row.is_bold) for row in rows]
    left = _GAP + max(width_of(names), width_of(names[:1], is_bold=True))
    without_y_axis(ax)
    make_room(ax, left, estimates + weights)
    for row, name in zip(rows, names, strict=True):
        style: dict[str, Any] = as_typed(SMALL) | {
            "weight": "bold" if row.is_bold else "normal",
            "va": "center",
        }
        for gid, text, side, shift in [
            ("name", name, 0, -left),
            ("estimate", row.estimate, 1, estimates),
            ("weight", row.weight, 1, estimates + weights),
        ]:
            offset = shift, _HEADER * (row is rows[0])
            at = offset_copy(ax.get_yaxis_transform(), ax.get_figure(True), *offset, "points")
            ax.text(
                side, row.place, text, transform=at, ha=["left", "right"][side], gid=gid, **style
            )
    return left, estimates + weights


def _digits(values: Floats, view: Studies) -> list[str]:
    """Return numbers with the decimals that the pooled effect needs, so that columns line up."""
    half = float(np.ptp(view.pooled)) / 2
    if view.axis.is_ratio:
        return matching(values.tolist(), min(half, 0.5))
    # The narrowest study's interval keeps one digit.
    half = min(half, 5 * float(np.ptp(view.own, axis=1).min()))
    if "e" in (unit := significant(half, 2)):
        return matching(values.tolist(), half)
    return [fixed(value, len(unit.partition(".")[2])) for value in values]


def _in_words(values: Floats, view: Studies) -> str:
    return "{} ({} to {})".format(*_digits(values, view))


def _notes(view: Studies) -> list[str]:
    notes = ["Pooled at the studies' average moderators; the weights are the regression's."]
    notes *= view.has_moderators
    if view.tau is not None:
        notes.append(
            "The sd of the true effects{}{} is {} ({} to {}).".format(
                " around the moderators' line" * view.has_moderators,
                ", on the log scale," * view.axis.is_ratio,
                *with_interval(view.tau.tolist()),
            )
        )
        notes.append("The prediction interval is for a new study's true effect.")
    return notes


def _quantity(axis: EffectAxis) -> str:
    if axis.is_ratio and not axis.ratio:
        return naming.ratio(axis.outcome)
    return naming.with_unit(axis.ratio if axis.is_ratio and axis.ratio else axis.outcome)


def _effect_axis(ax: Axes, axis: EffectAxis, quantity: str = "") -> None:
    if axis.is_ratio:
        ratio_axis(ax)
    else:
        ax.locator_params(axis="x", nbins=ticks_across(ax), min_n_ticks=2)
    label_axes(ax, (quantity or _quantity(axis)) + ", on a log scale" * axis.is_ratio)


@labelled
def funnel(
    fit: Fit,
    *,
    width: float = 0.95,
    scale: str | None = None,
    labels: Texts = None,
    units: Texts = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each study's estimate against its standard error, with the most precise at the top.

    A lopsided funnel means that small studies differ from large ones, as they do under publication
    bias. For a meta-regression, the points are the estimates less what their moderators predict.
    `scale` is as in `forest`.
    """
    share = as_widths(width)[0]
    view, ax = funnel_of(fit, share, scale), panel(ax)
    ax.fill_betweenx(view.grid, *view.by_chance, color=MODEL, alpha=0.15, lw=0, gid="funnel")
    ax.axvline(view.centre, color=MODEL, lw=1.2, gid="centre")
    legend: list[Entry] = [
        (marks.points(ax, view.values, view.se)[0], "Estimates"),
        (line(lw=1.2), "As the moderators predict" if view.are_residuals else "Pooled effect"),
        (patch(alpha=0.15), f"{percent(share)} limits of sampling error"),
    ]
    if view.with_tau is not None:
        ax.plot(view.with_tau.T, view.grid, color=MUTED, lw=1, ls="--", gid="with tau")
        legend.append((line(MUTED, lw=1, ls="--"), "With the spread of true effects"))
    ax.set_ylim(view.grid[-1], 0)
    quantity = _quantity(view.axis)
    if view.are_residuals:
        quantity = (
            f"{quantity} over its prediction" if view.axis.is_ratio else f"Residual of {quantity}"
        )
    _effect_axis(ax, view.axis, quantity)
    label_axes(ax, y="Standard error" + " of the logarithm" * view.axis.is_ratio)
    return heading(
        ax,
        "Funnel plot" + " of the residuals" * view.are_residuals,
        " ".join(naming.doubts(fit)),
        legend,
    )
