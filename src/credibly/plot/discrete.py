"""Plots for counts and yes-or-no outcomes."""

import numpy as np
from matplotlib.axes import Axes

from credibly.arrays import Floats
from credibly.display import percent
from credibly.errors import whole_number
from credibly.plot import marks, naming
from credibly.plot.naming import Texts, labelled
from credibly.plot.style import (
    COLOURS,
    INK,
    MARKERS,
    MODEL,
    MUTED,
    Entry,
    dot,
    heading,
    label_axes,
    line,
    panel,
    patch,
)
from credibly.scoring import Scorable
from credibly.scoring.scorable import predictions_of
from credibly.views.categories import calibration_by_category
from credibly.views.discrete import binned, count_frequencies


@labelled
def rootogram(
    fit: Scorable,
    *,
    seed: int | None = None,
    labels: Texts = None,
    units: Texts = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how often each count or category occurs, against the model, on a square-root scale."""
    view = count_frequencies(fit, seed)
    ax = panel(ax)
    places = np.arange(len(view.starts))
    ax.bar(places, view.observed, 0.8, color=MUTED, alpha=0.35, gid="observed")
    ax.vlines(places, view.lower, view.upper, colors=MODEL, lw=1.8, gid="interval")
    ax.scatter(places, view.expected, 22, MODEL, lw=0, zorder=3, clip_on=False, gid="expected")
    top = 1.08 * max(view.observed.max(), view.upper.max(), view.expected.max())
    ax.set_yscale("function", functions=(lambda y: np.sqrt(np.abs(y)), np.square))
    ticks = np.unique(
        [float(f"{value:.1g}") for value in np.round(np.linspace(0, top**0.5, 6) ** 2)]
    )
    ax.set_yticks(ticks, [f"{tick:,.0f}" for tick in ticks])
    ax.set_ylim(0, top)
    marks.level_ticks(ax, view.names)
    label_axes(ax, naming.with_unit(view.label), "Rows (square-root scale)")
    legend: list[Entry] = [
        (patch(MUTED, 0.35), "The data"),
        (line(marker="o", markersize=4), "Expected, with its 95% interval"),
    ]
    return heading(
        ax,
        f"How often each {'category' if view.categories else 'count'} occurs",
        "From the priors alone." * view.from_prior,
        legend,
    )


@labelled
def calibration(
    fit: Scorable,
    *,
    bins: int | None = None,
    labels: Texts = None,
    units: Texts = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the share of events against their leave-one-out probability, in bins of equal size.

    For an outcome in categories, each has a line of its own.
    """
    if predictions_of(fit).categories is not None:
        return _by_category(fit, bins and whole_number("bins", bins, 1), panel(ax, (5.2, 5.6)))
    view = binned(fit, None, bins and whole_number("bins", bins, 1), as_shares=True)
    ax = panel(ax, (5.2, 5.4))
    lower, upper = (np.clip(view.predicted + side * view.margins, 0, 1) for side in (-1, 1))
    legend = _against_range(ax, view.predicted, view.observed, lower, upper)
    low, high = min(lower.min(), view.observed.min()), max(upper.max(), view.observed.max())
    ends = low - 0.04 * (high - low), high + 0.04 * (high - low)
    ax.plot(ends, ends, color=MODEL, lw=1, gid="equality")
    _axes_of_shares(ax, ends)
    label_axes(ax, f"Predicted probability of {naming.name(view.label)}", "Observed share")
    return heading(ax, "Calibration of the probabilities", legend=legend)


def _by_category(fit: Scorable, bins: int | None, ax: Axes) -> Axes:
    views = calibration_by_category(fit, bins)
    commonest = sorted(views, key=lambda view: -view.observed.mean())[: len(COLOURS)]
    shown, legend, top = [view for view in views if view in commonest], list[Entry](), 0.0
    for view, colour, marker in zip(shown, COLOURS, MARKERS, strict=False):
        lower, upper = (np.clip(view.predicted + side * view.margins, 0, 1) for side in (-1, 1))
        ax.vlines(view.predicted, lower, upper, colors=colour, alpha=0.25, lw=3, gid="range")
        ax.plot(
            view.predicted, view.observed, color=colour, marker=marker, ms=4, lw=1, gid="points"
        )
        legend.append((line(colour, marker=marker, markersize=4, lw=1), view.category))
        top = max(top, upper.max(), view.observed.max())
    ends = -0.03 * top, 1.03 * top
    ax.plot(ends, ends, color=INK, lw=1, ls="--", gid="equality")
    _axes_of_shares(ax, ends)
    label_axes(
        ax, f"Predicted probability, by {naming.name(predictions_of(fit).label)}", "Observed share"
    )
    note = "A right model's points lie within their bars 95% of the time."
    note += f" Only the {len(shown)} commonest are drawn." * (len(shown) < len(views))
    return heading(ax, "Calibration by category", note, legend)


@labelled
def binned_residuals(
    fit: Scorable,
    x: str | None = None,
    *,
    bins: int | None = None,
    labels: Texts = None,
    units: Texts = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean leave-one-out residual in bins along the prediction, or the column `x`."""
    view = binned(fit, x, bins and whole_number("bins", bins, 1), as_shares=False)
    ax = panel(ax)
    places = marks.positions(view.along, view.places)
    # Where the noise grows with the mean, the last bins would squash all the others.
    is_scaled = view.margins.max() > 5 * view.margins.min()
    unit = view.margins / 1.96 if is_scaled else 1
    margins = view.margins / unit
    legend = _against_range(ax, places, (view.observed - view.predicted) / unit, -margins, margins)
    ax.axhline(0, color=MODEL, lw=1)
    marks.x_axis(ax, view.along)
    if x is None and is_scaled and places.min() > 0 and places.max() > 30 * places.min():
        marks.log_x_axis(ax)
    outcome = naming.name(view.label) + ", in standard errors" * bool(is_scaled)
    label_axes(ax, y=f"Mean residual of {outcome}")
    return heading(
        ax, f"Binned residuals against {naming.name(x or '') or 'prediction'}", legend=legend
    )


def _against_range(ax: Axes, x: Floats, y: Floats, lower: Floats, upper: Floats) -> list[Entry]:
    ax.vlines(x, lower, upper, colors=MODEL, alpha=0.3, lw=min(5, 60 / len(x)), gid="range")
    ax.scatter(x, y, 22, INK, lw=0, zorder=3, gid="points")
    return [(dot(), "A bin of rows"), (patch(), "A right model, 95% of the time")]


def _axes_of_shares(ax: Axes, ends: tuple[float, float]) -> None:
    ax.set(xlim=ends, ylim=ends, aspect="equal", anchor="SW")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(lambda share, _: percent(round(share, 6)))
