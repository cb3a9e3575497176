"""The data with the fitted relation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patheffects import withStroke

from credibly.arrays import Floats
from credibly.display import percent
from credibly.estimates import Estimand
from credibly.formula import Groups
from credibly.least_squares import Ols
from credibly.plot import marks, naming
from credibly.plot.censored import hollow, hollow_dot
from credibly.plot.naming import Texts, labelled
from credibly.plot.ranges import ratio_axis, series_styles
from credibly.plot.style import (
    BAND_ALPHA,
    FAINT,
    INK,
    MODEL,
    MUTED,
    Entry,
    heading,
    label_axes,
    line,
    panel,
    patch,
)
from credibly.regression import Fit
from credibly.views.curves import Curve, Curves, regression_curves

_MOST_HELD = 6
_RUNAWAY = 5


@labelled
def regression(
    fit: Fit | Ols,
    x: str | None = None,
    *,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    of: str = "expected",
    width: float | Sequence[float] = 0.95,
    lines: int = 0,
    data: Any = None,
    weights: str | None = None,
    groups: Groups | None = None,
    scale: str = "difference",
    original: bool = False,
    horizon: float | None = None,
    seed: int | None = None,
    labels: Texts = None,
    units: Texts = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the data and the fitted relation along one predictor, averaged over the others.

    Args:
        fit: The result of `fit` or `ols`.
        x: A predictor's column; by default the first that takes more than two values.
        by: A predictor to draw one line and colour for each value of. Many numbers make thirds.
        at: Values for other predictors. Naming a group shows only its rows.
        of: `"expected"` for the uncertainty of the mean, `"predictive"` for a new observation's.
        width: The share that each band holds.
        lines: Draw this many single draws instead of bands.
        data: The rows to average over, as in `means`. The points are still the fitted rows.
        weights: A column of their shares.
        groups: As in `means`: the population of groups, `True` for each row's own, `False` for a
            typical one.
        scale: `"ratio"` for a meta-analysis of log ratios, or geometric means of a logged outcome.
            `"hazard_ratio"` is against the median of `x`, or its reference level.
        original: Use the units of the outcome's own column, where the formula transforms it.
        horizon: For survival, the time up to which the mean counts.
        seed: Picks the draws; by default it follows from the fit's.
        labels: The text to show for a column.
        units: A column's unit, for its axis.
        ax: The panel to draw in.
    """
    asked = Estimand(
        None, None, at, data, weights, groups, scale, original=original, horizon=horizon
    )
    view = regression_curves(fit, x, by, asked, of, width, lines, seed)
    ax = panel(ax)
    has_levels = marks.has_levels(view.x)
    slot = 0.7 / len(view.curves)
    places = marks.positions(view.x, view.x.values, spread=0.6 * slot)
    grid, label = marks.positions(view.x, view.grid), str(view.y.name)
    has_categories = view.curves[0].shares is not None
    has_points = view.reference is None
    y = np.zeros(1) if has_categories else view.y.to_numpy()

    if np.isin(y, (0, 1)).all():
        y = y + 0.06 * (marks.scattered(len(y), 0.754877666) - 0.5)

    legend, styles = list[Entry](), series_styles(len(view.curves))
    for number, curve in enumerate(view.curves):
        colour, marker = styles[number]
        shift = (number - (len(view.curves) - 1) / 2) * slot if has_levels else 0
        seen, censored = curve.rows & ~view.censored, curve.rows & view.censored & has_points
        sizes = None if view.weights is None else view.weights[seen]
        if censored.any():
            own = INK if by is None else colour
            hollow(ax, places[censored] + shift, y[censored], len(y), own, marker)
        if curve.shares is not None:
            at_x, shares = curve.shares
            marks.points(ax, marks.positions(view.x, at_x) + shift, shares, colour, marker)
            legend.append((line(colour, marker=marker, markersize=4), curve.label))
        elif not has_points:
            marks.rug(ax, places[curve.rows] + shift, colour)
            named = f"{naming.name(by)} = {curve.label}" if by else curve.label
            legend += [(line(colour, lw=2), named)] * bool(named)
        elif by is None:
            legend.append(marks.cloud(ax, places[seen], y[seen], sizes))
        else:
            marks.points(ax, places[seen] + shift, y[seen], colour, marker, len(y), sizes)
            legend.append(
                (line(colour, marker=marker, markersize=4), f"{naming.name(by)} = {curve.label}")
            )
        if has_levels:
            _at_levels(ax, grid + shift, curve, colour, 0.45 * slot)
        else:
            _along(ax, grid, curve, colour)

    marks.x_axis(ax, view.x)
    _y_axis(ax, view, float(np.nanmax(y)))
    colour = MODEL if by is None and len(view.curves) == 1 else MUTED
    legend += [(hollow_dot(), "Censored there")] * bool(has_points and view.censored.any())
    legend += _meanings(view, of, colour)
    note = "Points are observed shares. " * has_categories + _note(view)
    subject = _quantity(view) if _is_ratio(view) else naming.name(label)
    return heading(ax, f"{subject} against {naming.name(view.x.name)}", note, legend)


def _is_ratio(view: Curves) -> bool:
    return view.answer is not None and view.answer.average in ("hazard", "ratio")


def _y_axis(ax: Axes, view: Curves, highest: float) -> None:
    if is_log := _is_ratio(view):
        ax.axhline(1, color=FAINT, lw=1, zorder=0, gid="no effect")
        ratio_axis(ax, "y")
    # An exponential curve can run far above the data, and would flatten them against the axis.
    elif is_log := ax.dataLim.y0 >= 0 and ax.dataLim.y1 > _RUNAWAY * highest > _RUNAWAY**2:
        ax.set_yscale("symlog", linthresh=1, linscale=0.4)
        ax.yaxis.set_major_formatter("{x:g}")
        ax.autoscale_view()
    label_axes(ax, y=_quantity(view) + " (log scale)" * bool(is_log))


def _quantity(view: Curves) -> str:
    """Return the outcome's name, or where the curves are not just its mean, what they are."""
    answer, label = view.answer, str(view.y.name)
    if view.curves[0].shares is not None:
        return "Probability"
    if answer and (answer.horizon or answer.event or _is_ratio(view)):
        return naming.quantity(answer)
    return (
        naming.name(label)
        if answer and answer.average == "probability"
        else naming.with_unit(label)
    )


def _along(ax: Axes, grid: Floats, curve: Curve, colour: str) -> None:
    for lower, upper in curve.bands.values():
        ax.fill_between(grid, lower, upper, color=colour, alpha=BAND_ALPHA, lw=0, gid="band")
    if len(curve.lines):
        paths = [np.column_stack([grid, values]) for values in curve.lines]
        ax.add_collection(LineCollection(paths, colors=colour, alpha=0.25, lw=0.7, gid="draws"))
    halo = [withStroke(linewidth=3.2, foreground="white", alpha=0.8)]
    ax.plot(grid, curve.mean, color=colour, lw=2, zorder=3, path_effects=halo, gid="mean")


def _at_levels(ax: Axes, grid: Floats, curve: Curve, colour: str, half: float) -> None:
    for lower, upper in curve.bands.values():
        bars = ax.bar(
            grid, upper - lower, 2 * half, lower, color=colour, alpha=BAND_ALPHA, gid="band"
        )
        for bar in bars:
            bar.sticky_edges.y.clear()
    if len(curve.lines):
        left, right = (np.tile(grid + side, len(curve.lines)) for side in (-half, half))
        ax.hlines(curve.lines.ravel(), left, right, colors=colour, alpha=0.25, lw=0.7, gid="draws")
    ax.hlines(curve.mean, grid - half, grid + half, colors=colour, lw=2, zorder=3, gid="mean")


def _meanings(view: Curves, of: str, colour: str) -> list[Entry]:
    average, curve = view.answer.average if view.answer else "mean", view.curves[0]
    noun = {"hazard": "ratio", "probability": "mean"}.get(average, average)
    noun = (view.answer and view.answer.quantile) or noun
    subject = f"the {noun}" if of == "expected" else "a new observation"
    source = "Prior" if view.from_prior else "Fitted"
    entries: list[Entry] = [(line(colour, lw=2), f"{source} {noun}")]
    for depth, width in enumerate(sorted(curve.bands, reverse=True), 1):
        meaning = f" interval for {subject}" if depth == 1 else ""
        shade = 1 - (1 - BAND_ALPHA) ** depth
        entries.append((patch(colour, shade), percent(width) + meaning))
    if len(curve.lines):
        entries.append((line(colour, lw=0.7, alpha=0.5), f"{len(curve.lines)} draws of {subject}"))
    return entries


def _note(view: Curves) -> str:
    sentences, answer = [], view.answer
    rows = answer.population if answer else "the rows"
    # Which rows are averaged over matters only for their groups, and the columns named below.
    notes = naming.notes(answer, bool(answer.fitted_groups and not view.averaged)) if answer else []
    if view.reference is not None:
        sentences.append(f"Against {naming.setting(view.x.name, view.reference)}.")
    if view.chosen:
        group = " and ".join(naming.setting(name, value) for name, value in view.chosen.items())
        sentences.append(f"Only rows with {group}.")
    if view.held:
        held = [f"{naming.name(name)} at {value}" for name, value in view.held.items()]
        if len(held) > _MOST_HELD:
            held[_MOST_HELD - 1 :] = [f"and {len(held) - _MOST_HELD + 1} more likewise"]
        sentences.append(f"Holding {', '.join(held)}.")
    if names := list(map(naming.name, view.averaged)):
        if len(names) > _MOST_HELD:
            names = [*names[: _MOST_HELD - 1], f"and {len(names) - _MOST_HELD + 1} more"]
        sentences.append(f"Averaged over {rows}, each with its own {', '.join(names)}.")
    return " ".join([*sentences, *notes])
