"""The real data beside data sets that the model made up."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from credibly.arrays import Floats
from credibly.display import significant
from credibly.errors import CrediblyError, require_choice
from credibly.plot import naming
from credibly.plot.discrete import rootogram
from credibly.plot.marks import histogram_edges
from credibly.plot.naming import Texts, labelled
from credibly.plot.style import (
    INK,
    MODEL,
    MUTED,
    Entry,
    as_typed,
    figure_heading,
    heading,
    label_axes,
    line,
    new_figure,
    panel,
    patch,
    styled,
    without_y_axis,
    wrapped,
)
from credibly.scoring import Scorable
from credibly.scoring.scorable import predictions_of
from credibly.stats.density import density_curve
from credibly.views.replicates import Replicates, replicate, replicated_statistic

_MOST_HISTOGRAMS = 48
_MOST_RUG_MARKS = 1_000
_MOST_SMOOTHED = 50_000
_EXTREMES = 10


@labelled
def replicates(
    fit: Scorable,
    kind: str | None = None,
    *,
    n: int | None = None,
    stat: str | Callable[[Floats], float] | None = None,
    seed: int | None = None,
    labels: Texts = None,
    units: Texts = None,
    ax: Axes | None = None,
    figure: Figure | None = None,
) -> Axes | Figure:
    """Draw the data beside replicates: data sets simulated from the fitted model.

    Args:
        fit: The model.
        kind: `"densities"` overlays them; `"histograms"` gives each a panel, and returns the
            figure; `"statistic"` shows where the data's `stat` falls among the replicates'.
            By default densities, or for a discrete outcome the `rootogram`.
        n: How many replicates: 50 densities, or 20 histograms.
        stat: `"min"` (the default), `"max"`, `"mean"`, `"median"`, `"sd"`, `"skew"`, `"zeros"`,
            or a function of an array. Giving it implies `kind="statistic"`.
        seed: Picks the replicates; by default it follows from the fit's.
        labels: The text to show for a column.
        units: A column's unit, for its axis.
        ax: The panel to draw in.
        figure: The figure to draw histograms in.
    """
    if kind is None and stat is None and predictions_of(fit).outcome.discrete:
        return rootogram(fit, seed=seed, ax=ax)
    kind = kind or "densities"
    require_choice("kind", kind, ["densities", "histograms", "statistic"])
    if kind == "statistic" or stat is not None:
        return _statistic(replicated_statistic(fit, stat or "min", seed), panel(ax))
    if kind == "densities":
        return _densities(replicate(fit, 50 if n is None else n, seed, _MOST_SMOOTHED), panel(ax))
    if ax is not None or (n or 0) > _MOST_HISTOGRAMS:
        raise CrediblyError(
            f"Histograms take a panel each: pass figure=, not ax=, and n up to {_MOST_HISTOGRAMS}."
        )
    return _histograms(replicate(fit, 20 if n is None else n, seed), figure)


def _note(view: Replicates, limits: tuple[float, float]) -> str:
    count = np.count_nonzero((view.simulated < limits[0]) | (view.simulated > limits[1]))
    notes = ["From the priors alone."] * view.from_prior
    notes += ["Replicates are censored as the data were."] * view.is_censored
    if view.everything is not None:
        notes.append(
            f"From a random {len(view.observed):,} of {len(view.everything):,} rows; ticks mark "
            f"the {_EXTREMES} lowest and highest of all."
        )
    return " ".join(notes + [f"Simulated values beyond the axis: {count:,}."] * bool(count))


def _densities(view: Replicates, ax: Axes) -> Axes:
    limits = view.limits
    observed, *curves = (_between_piles(y, view, limits) for y in (view.observed, *view.simulated))
    ax.add_collection(LineCollection(curves, colors=MODEL, alpha=0.2, lw=0.7, gid="replicates"))
    ax.plot(*observed.T, color=INK, lw=2, gid="observed")
    if len(view.observed) <= _MOST_RUG_MARKS:
        ax.plot(view.observed, np.zeros_like(view.observed), "|", color=INK, alpha=0.4, ms=9)
    elif view.everything is not None:
        ends = np.sort(view.everything)[np.arange(-_EXTREMES, _EXTREMES)]
        ax.plot(ends, np.zeros_like(ends), "|", color=INK, alpha=0.6, ms=9, gid="extremes")
    ax.set_ylim(bottom=0)
    without_y_axis(ax)
    label_axes(ax, naming.with_unit(view.label), "Density")
    if view.piles:
        _piles(view, limits, ax)
    legend = [(line(INK, lw=2), "The data"), (line(lw=0.7), f"{len(curves)} simulated data sets")]
    return heading(ax, "The data among its replicates", _note(view, limits), legend)


def _between_piles(y: Floats, view: Replicates, limits: tuple[float, float]) -> Floats:
    """Return points x 2 of the density, whose area is the share of the values in no pile."""
    rest = y[~np.isin(y, view.piles)]
    if not len(rest):
        return np.empty((0, 2))
    return np.column_stack(density_curve(rest, *limits)) * [1, len(rest) / len(y)]


def _piles(view: Replicates, limits: tuple[float, float], ax: Axes) -> None:
    """Draw each pile's share in each data set, beside the curves and on an axis of its own."""
    sets, width = np.vstack([view.observed, view.simulated]), (limits[1] - limits[0]) / 30
    shares = {value: (sets == value).mean(axis=1) for value in view.piles}
    scale = 0.9 * ax.get_ylim()[1] / (max(each.max() for each in shares.values()) or 1)
    for value, each in shares.items():
        side = -1 if value <= limits[0] else 1
        ends = value + side * width * np.array([0.3, 1.7])
        ax.hlines(scale * each[1:], ends[0], ends[1], colors=MODEL, alpha=0.3, lw=0.7, gid="piles")
        ax.plot(ends, [scale * each[0]] * 2, color=INK, lw=2, gid="observed pile")
    to_share, to_height = partial(np.multiply, 1 / scale), partial(np.multiply, scale)
    axis = ax.secondary_yaxis("right", functions=(to_share, to_height))
    axis.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axis.tick_params(colors=MUTED)
    axis.spines["right"].set_color(MUTED)
    places = " or ".join(f"{value:g}" for value in view.piles)
    axis.set_ylabel(f"Short bars: share at exactly {places}")


def _histograms(view: Replicates, figure: Figure | None) -> Figure:
    sets = [view.observed, *view.simulated]
    columns = min(len(sets), 3 if len(sets) <= 21 else 4)
    rows = -(-len(sets) // columns)
    figure = new_figure(figure, (7.2, 1.4 + 0.85 * rows))
    limits = view.limits
    bins = int(np.clip(3 * np.sqrt(len(view.observed)), 20, 50))
    edges = histogram_edges(*limits, bins, view.discrete)
    first = None
    for number, y in enumerate(sets):
        ax = styled(figure.add_subplot(rows, columns, number + 1, sharex=first, sharey=first))
        first = first or ax
        colour, gid = (MODEL, "replicate") if number else (INK, "observed")
        counts = np.histogram(y, edges)[0]
        ax.stairs(counts, edges, fill=True, color=colour, alpha=0.6 if number else 1, gid=gid)
        # A bar of one value among thousands would be too low to see.
        centres = ((edges[1:] + edges[:-1]) / 2)[(counts > 0) & (counts < counts.max() / 20)]
        ax.plot(centres, np.zeros_like(centres), "|", color=colour, ms=5)
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        ax.tick_params(labelbottom=number >= len(sets) - columns)
        without_y_axis(ax)
        if number == len(sets) - 1 - (columns - 1) // 2:
            ax.set_xlabel(wrapped(naming.with_unit(view.label), 150, 10), **as_typed())
    legend: list[Entry] = [
        (patch(INK, 1), "The data"),
        (patch(alpha=0.6), "Simulated from the model"),
    ]
    title = f"The data and {len(view.simulated)} replicates. {_note(view, limits)}".strip(". ")
    return figure_heading(figure, title, legend)


def _statistic(view: Replicates, ax: Axes) -> Axes:
    value, simulated = view.observed[0], view.simulated
    low, high = np.quantile(simulated, [0.02, 0.98])
    limits = (
        max(simulated.min(), min(value, 2 * low - high)),
        min(simulated.max(), max(value, 2 * high - low)),
    )
    is_whole = bool((simulated % 1 == 0).all()) and limits[1] - limits[0] > 1
    counts, edges = np.histogram(simulated, histogram_edges(*limits, 30, is_whole))
    ax.stairs(counts, edges, fill=True, color=MODEL, alpha=0.45, gid="replicates")
    ax.axvline(value, color=INK, lw=2, gid="observed")
    without_y_axis(ax)
    label_axes(ax, naming.name(view.label), "Replicates")
    below, above = np.count_nonzero(simulated < value), np.count_nonzero(simulated > value)
    note = f"Of {len(simulated):,} replicates, {below:,} fall below the data and {above:,} above."
    legend = [
        (line(INK, lw=2), f"The data: {significant(value)}"),
        (patch(alpha=0.45), "Replicates"),
    ]
    title = "A statistic of the data among its replicates"
    return heading(ax, title, f"{note} {_note(view, limits)}", legend)
