"""Survival curves over those of the data, with the numbers at risk."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from credibly.arrays import Floats
from credibly.display import percent
from credibly.errors import joined
from credibly.estimates import Estimand
from credibly.formula import Groups
from credibly.plot import naming
from credibly.plot.margins import make_room, room_for, shortened, width_of
from credibly.plot.naming import Texts, labelled
from credibly.plot.style import (
    COLOURS,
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
)
from credibly.predict.survival import as_times
from credibly.regression import Fit
from credibly.stats.intervals import as_widths
from credibly.views.survival import FollowUp, SurvivalCurve, SurvivalCurves, survival_curves

_MOST_TICKS = 300
# More bands than this would hide each other, and are drawn fainter.
_MOST_BOLD_BANDS = 3
_MOST_OTHERS = 4
# In points: a line of the table, the gap beside its names, and the room that the y axis takes.
_LINE, _GAP, _Y_AXIS = 12.5, 10, 52
# The title and the y axis, by what is averaged.
_NAMES = {
    "survival": ("Survival", "probability of survival"),
    "incidence": ("Incidence of each cause", "cumulative incidence"),
    "count": ("Repeated events", "mean number of events"),
}


def height_for_curves(count: int) -> float:
    """Return the height of a survival plot with its numbers at risk, in inches."""
    return 4.9 + 0.22 * count


@labelled
def survival(
    fit: Fit,
    by: str | Mapping[str, Any] | None = None,
    *,
    adjusted: bool = True,
    at_risk: bool = True,
    times: Sequence[float] | None = None,
    width: float = 0.95,
    at: Mapping[str, Any] | None = None,
    data: Any = None,
    weights: str | None = None,
    groups: Groups | None = None,
    original: bool = False,
    horizon: float | None = None,
    labels: Texts = None,
    units: Texts = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the model's survival curves over the Kaplan-Meier ones, with the numbers at risk.

    Where rows are censored from the left or to intervals, the data's curve is Turnbull's, and the
    numbers at risk are not known. With competing risks it draws each cause's cumulative incidence,
    over the Aalen-Johansen curves. For a cluster-robust fit of repeated events it draws their mean
    number, over the Nelson-Aalen curves.

    Args:
        fit: The result of `fit`.
        by: A column, or `{predictor: values}`. A column that is no predictor, or that has many
            numbers, splits the rows, the latter into thirds.
        adjusted: Set every row to each value of `by` in turn, as `means` and `describe` do. With
            False each curve is of its own rows, and should follow their Kaplan-Meier curve.
        at_risk: Write how many are at risk under the time axis, each row counting by its weight.
        times: Where the axis is ticked, and those at risk are counted.
        width: The share that each band holds.
        at: Values for other predictors.
        data: The rows to average over, as in `means`.
        weights: A column of their shares.
        groups: As in `means`: by default, the population of groups.
        original: Use the units of the time's own column, where the formula rescales it. A log
            or a root is always undone.
        horizon: The time at which the curves end; by default, each one's longest follow-up.
        labels: The text to show for a column.
        units: A column's unit, for its axis.
        ax: The panel to draw in.
    """
    share = as_widths(width)[0]
    asked = Estimand(None, by, at, data, weights, groups, original=original, horizon=horizon)
    view = survival_curves(fit, asked, adjusted, share)
    ticks = None if times is None else np.unique(as_times(times))
    ax, by = panel(ax, (6.4, height_for_curves(len({c.label for c in view.curves})))), view.by
    legend = _draw_curves(ax, view, share)
    start, end = view.curves[0].grid[0], max(curve.grid[-1] for curve in view.curves)
    if ticks is None:
        ticks = _round_times(ax, view, start, end)
    ax.set(xlim=(start, end + 0.01 * (end - start)), ylim=(0, _top(view)))
    ax.set_xticks(ticks)
    if view.answer.average != "count":
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    is_counted = view.estimator != "Turnbull" and any(each.observed for each in view.curves)
    beside = _numbers_at_risk(ax, view, ticks) if at_risk and is_counted else None
    is_adjusted = bool(by and view.is_adjusted and view.others)
    title, quantity = _NAMES[view.answer.average]
    label_axes(
        ax, naming.with_unit(view.label), ("adjusted " * is_adjusted + quantity).capitalize()
    )
    title += f", by {naming.name(by)}" if by else ""
    return heading(ax, title, " ".join(_notes(view)), legend, beside)


def _top(view: SurvivalCurves) -> float:
    """Return the top of the axis, which leaves rare causes room to be seen."""
    seen = (curve.observed.shares for curve in view.curves if curve.observed)
    highest = max(each.max(initial=0) for each in [*seen, *(curve.band for curve in view.curves)])
    if view.answer.average == "count":
        return 1.05 * highest
    return min(1.02, 1.1 * highest) if view.answer.has_causes else 1.02


def _styled(view: SurvivalCurves) -> Iterator[tuple[SurvivalCurve, str, Any]]:
    """Yield each curve, its colour and its dashes. Colours are for `by`, or else for the causes."""
    causes = list(dict.fromkeys(curve.cause for curve in view.curves))
    for at, curve in enumerate(view.curves):
        part, cause = divmod(at, len(causes))
        dashes = (0, (2.5, 1, *(0.7, 1) * (cause - 1))) if view.by and cause else "-"
        yield curve, COLOURS[(part if view.by else cause) % len(COLOURS)], dashes


def _round_times(ax: Axes, view: SurvivalCurves, start: float, end: float) -> Floats:
    """Return as many round times as leave room for the largest count under each."""
    observed = [curve.observed for curve in view.curves if curve.observed]
    widest = width_of(f"{each.weights.sum():,.0f}" for each in observed)
    count = int(np.clip(0.6 * room_for(ax).width // (widest + _GAP), 2, 7))
    is_whole = bool(observed) and not any((each.times % 1).any() for each in observed)
    ticks = MaxNLocator(count, steps=[1, 2, 5, 10], integer=is_whole).tick_values(start, end)
    return np.array([time for time in ticks if start <= time <= end])


def _name(by: str | None, value: str) -> str:
    """Return a curve's name. A bare number needs its unit, or else its column."""
    if by is None:
        return "All"
    if naming.words().unit(by):
        return naming.words().amount(by, value)
    is_bare = re.fullmatch(r"[-\d. ]+( to [-\d.]+)?|True|False", value)
    return naming.setting(by, value) if is_bare else value


def _draw_curves(ax: Axes, view: SurvivalCurves, width: float) -> list[Entry]:
    observed = [curve.observed for curve in view.curves if curve.observed]
    has_marks = 0 < sum(len(np.unique(each.censored)) for each in observed) <= _MOST_TICKS
    alpha, legend = 0.2 if len(view.curves) <= _MOST_BOLD_BANDS else 0.08, list[Entry]()
    first_cause, causes = view.curves[0].cause, dict[str, Entry]()
    is_coloured = bool(view.by or first_cause)
    for curve, colour, dashes in _styled(view):
        lower, median, upper = curve.band
        ax.fill_between(curve.grid, lower, upper, color=colour, alpha=alpha, lw=0, gid="band")
        ax.plot(curve.grid, median, color=colour, lw=2, ls=dashes, gid="model")
        if curve.observed:
            ink = colour if is_coloured else INK
            _draw_steps(ax, curve.observed, curve.grid[0], ink, dashes, has_marks)
        if curve.cause is not None:
            name = "Cause " * curve.cause.isdigit() + curve.cause
            causes[name] = line(MUTED if view.by else colour, lw=2, ls=dashes), name
        if view.by and curve.cause == first_cause:
            legend.append((line(colour, lw=2), _name(view.by, curve.label)))
    model, data = (MUTED, MUTED) if is_coloured else (MODEL, INK)
    legend += list(causes.values()) or [(line(model, lw=2), "The model")]
    legend += [(patch(model, 0.2), f"{percent(width)} interval")]
    legend += [(line(data, lw=1), view.estimator)] * bool(observed)
    return legend + [(line(data, marker="|", ms=6, ls="none"), "Censored")] * has_marks


def _draw_steps(
    ax: Axes, rows: FollowUp, start: float, colour: str, dashes: Any, has_marks: bool
) -> None:
    times = np.r_[start, rows.steps, rows.censored.max(initial=rows.steps.max(initial=start))]
    ax.step(
        times, rows.survival_at(times), where="post", color=colour, lw=1, ls=dashes, gid="observed"
    )
    if has_marks:
        marks = np.unique(rows.censored)
        ax.plot(marks, rows.survival_at(marks), "|", color=colour, ms=6, gid="censored")


def _numbers_at_risk(ax: Axes, view: SurvivalCurves, times: Floats) -> tuple[float, float]:
    """Write a line for each curve beneath the axis's label, with each count under its tick.

    Return the points that the table takes left and right of the panel.
    """
    lines = [
        (
            shortened(_name(view.by, curve.label), 0.3 * room_for(ax).width),
            [f"{count:,.0f}" for count in curve.observed.at_risk(times)],
            colour if view.by else INK,
        )
        for curve, colour, _ in _styled(view)
        if curve.observed and curve.cause == view.curves[0].cause
    ]
    first = width_of(counts[0] for _, counts, _ in lines) / 2
    left = max(_Y_AXIS, width_of(name for name, _, _ in lines) + _GAP + first)

    def write(text: str, x: float, system: str, shift: float, number: int, **style: Any) -> None:
        offset = shift, -_LINE * number
        under = system, ax.xaxis.label
        style |= {"textcoords": "offset points", "va": "top", "annotation_clip": False}
        ax.annotate(text, (x, 0), offset, under, **style)

    write("Number at risk", 0, "axes fraction", -left, 0, weight="bold", **as_typed(SMALL))
    for number, (name, counts, colour) in enumerate(lines, 1):
        write(name, 0, "axes fraction", -left, number, **as_typed(SMALL, colour))
        for time, count in zip(times, counts, strict=True):
            write(count, time, "data", 0, number, ha="center", gid="at risk", **as_typed(SMALL))
    make_room(ax, left, _GAP, _LINE * (len(lines) + 1))
    return left, _GAP


def _notes(view: SurvivalCurves) -> list[str]:
    notes = naming.notes(view.answer)
    if view.since is not None and view.answer.average == "count":
        notes.insert(0, f"Rows entered late, so events are counted from {view.since:.6g}.")
    elif view.since is not None:
        notes = [note for note in notes if not note.startswith("Follow-up began")]
        notes.insert(
            0, f"Rows entered late, so the curves are of those with no event by {view.since:.6g}."
        )
    if not (view.by and view.others):
        return notes
    names = list(map(naming.name, view.others))
    others = joined(names) if len(names) <= _MOST_OTHERS else f"{len(names)} other predictors"
    if not view.is_adjusted:
        return [f"Not adjusted for {others}.", *notes]
    has_steps = any(curve.observed for curve in view.curves)
    steps = f"; the {view.estimator} curves are not" * has_steps
    return [f"The model's curves are adjusted for {others}{steps}.", *notes]
