"""A series with its forecast."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from credibly.errors import CrediblyError, joined
from credibly.plot import marks, naming
from credibly.plot.censored import hollow, hollow_dot
from credibly.plot.naming import Texts, labelled
from credibly.plot.ranges import draw_ranges, range_meanings
from credibly.plot.style import (
    ALERT,
    BAND_ALPHA,
    FAINT,
    INK,
    MODEL,
    NORMAL,
    Entry,
    as_typed,
    dot,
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
from credibly.views.forecasts import Forecast, Forecasts, forecasts

# A series with no more times than this has a dot at each.
_MOST_DOTTED = 60


@labelled
def forecast(
    fit: Fit,
    time: str | None = None,
    *,
    data: Any = None,
    steps: int | None = None,
    by: str | None = None,
    series: Any = None,
    width: Widths = (0.8, 0.95),
    original: bool = False,
    seed: int | None = None,
    labels: Texts = None,
    units: Texts = None,
    ax: Axes | None = None,
    figure: Figure | None = None,
) -> Axes | Figure:
    """Draw a series and, past its last time, the bands in which new observations should fall.

    One series takes `ax` and returns it. Several get a panel each, and return the figure.

    Args:
        fit: The result of `fit`, with or without ar().
        time: The column of numbers or dates; by default that of ar(), or the only one in the model.
        data: The future rows, which are needed if other predictors change with time. Rows that
            are not later than their series are passed over, and any outcomes are drawn.
        steps: Without `data`, how many times ahead; by default a fifth of the series.
        by: The column that tells the series apart; by default that of ar(), or one of the model's
            within which no time repeats.
        series: One or more values of `by` to draw; by default the first twelve.
        width: The share of new observations that each band holds.
        original: Use the units of the outcome's own column, where the formula transforms it.
        seed: Draws the new observations; by default it follows from the fit's.
        labels: The text to show for a column.
        units: A column's unit, for its axis.
        ax: The panel to draw one series in.
        figure: The figure to draw several in.
    """
    widths = sorted(as_widths(width), reverse=True)
    view = forecasts(fit, time, by, series, data, steps, widths, original, seed)
    count, title = len(view.series), f"Forecast of {naming.name(view.outcome)}"
    axis_names = naming.with_unit(view.time), naming.with_unit(view.outcome)
    notes = [*naming.doubts(fit), "The bands are for new observations."]
    notes += ["Errors are taken to be independent."] * (not fit.design.formula.serial)
    if view.given:
        notes.append(f"Future values of {joined(list(map(naming.name, view.given)))} are as given.")
    if count == 1 and figure is None:
        ax, (only,) = panel(ax), view.series
        _draw(ax, only, view)
        label_axes(ax, *axis_names)
        title += f", {naming.setting(view.by, only.label)}" if view.by else ""
        return heading(ax, title, " ".join(notes), _legend(view, widths))
    if ax is not None:
        raise CrediblyError(
            f"The {count} series take a panel each. Pass figure=, not ax=, or choose one with "
            f"series={view.series[0].label!r}."
        )
    columns = 1 if count <= 2 else 2 if count <= 6 else 3
    figure = new_figure(figure, (7.2, 1.7 + 1.7 * -(-count // columns)))
    first, room = None, 72 * figure.get_figwidth() / columns - 45
    for number, each in enumerate(view.series, 1):
        ax = styled(figure.add_subplot(-(-count // columns), columns, number, sharex=first))
        first = first or ax
        _draw(ax, each, view)
        name = naming.setting(view.by, each.label) if view.by else ""
        ax.set_title(wrapped(name, room, NORMAL, 2), loc="left", y=1, **as_typed())
        ax.locator_params(axis="y", nbins=4)
        label_axes(ax, axis_names[0] if number > count - columns else None)
    figure.supylabel(wrapped(axis_names[1], 50 * figure.get_figheight(), NORMAL), **as_typed())
    title += f" (the first {count} of {view.total:,} series)" * (count < view.total)
    return figure_heading(figure, title, _legend(view, widths), " ".join(notes))


def _draw(ax: Axes, series: Forecast, view: Forecasts) -> None:
    times, future = (marks.on_axis(each, view.has_dates) for each in (series.times, series.future))
    if len(times):
        ax.axvline(times[-1], color=FAINT, lw=1, zorder=0, gid="last time")
    if is_joined := bool(np.diff(times).all()):
        ax.plot(times, series.y, color=INK, lw=1, gid="observed")
    if not is_joined or len(times) <= _MOST_DOTTED:
        marks.points(ax, times[~series.censored], series.y[~series.censored], among=400)
    if series.censored.any():
        hollow(ax, times[series.censored], series.y[series.censored], len(times))
    if len(future) > 1 and np.diff(future).all():
        for lower, upper in series.ranges[:, :, 1:].transpose(1, 2, 0):
            ax.fill_between(future, lower, upper, color=MODEL, alpha=BAND_ALPHA, lw=0, gid="band")
        ax.plot(future, series.ranges[:, 0, 0], color=MODEL, lw=1.6, gid="median")
    else:
        draw_ranges(ax, future, series.ranges, MODEL, upright=True)
    if (known := ~np.isnan(series.actual)).any():
        ax.scatter(future[known], series.actual[known], 9, ALERT, lw=0, zorder=4, gid="actual")
    marks.time_ticks(ax, view.has_dates, is_whole=not (np.r_[times, future] % 1).any())


def _legend(view: Forecasts, widths: list[float]) -> list[Entry]:
    legend: list[Entry] = [(line(INK, lw=1), "The data")]
    legend += [(hollow_dot(), "Censored there")] * any(s.censored.any() for s in view.series)
    has_bands = any(len(s.future) > 1 and np.diff(s.future).all() for s in view.series)
    legend += range_meanings(widths, MODEL, BAND_ALPHA if has_bands else None)
    has_actual = not all(np.isnan(each.actual).all() for each in view.series)
    return legend + [(dot(ALERT), "Later data, not fitted")] * has_actual
