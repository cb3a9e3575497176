"""Posterior draws: densities, traces, ranks and intervals."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from credibly.arrays import Floats
from credibly.display import matching, percent
from credibly.errors import require_choice
from credibly.plot import naming
from credibly.plot.naming import Texts, labelled
from credibly.plot.style import (
    FAINT,
    INK,
    MODEL,
    MUTED,
    NORMAL,
    Entry,
    as_typed,
    colours,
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
from credibly.regression import Fit
from credibly.stats import interval as interval_of
from credibly.stats.density import density_curve
from credibly.stats.intervals import as_widths
from credibly.summaries import INTERVALS, describe
from credibly.views.chains import RANK_BINS, metric_draws, parameter_draws, rank_shares

_MOST_PANELS = 12
_DASHES = ("-", "--", "-.", ":")

Names = str | Sequence[str] | None


@labelled
def posterior(
    fit: Fit,
    parameters: Names = None,
    *,
    by_chain: bool = True,
    labels: Texts = None,
    units: Texts = None,
    figure: Figure | None = None,
) -> Figure:
    """Draw each parameter's posterior density by chain, by default for the first twelve."""
    draws, total = parameter_draws(fit, parameters, _MOST_PANELS)

    def draw(ax: Axes, chains: Floats) -> list[Entry]:
        return _densities(ax, list(chains) if by_chain else [chains.ravel()])

    return _panels(draws, total, "Posterior densities", draw, figure, columns=3)


@labelled
def trace(
    fit: Fit,
    parameters: Names = None,
    *,
    kind: str = "trace",
    labels: Texts = None,
    units: Texts = None,
    figure: Figure | None = None,
) -> Figure:
    """Draw each chain's draws in order; or with `kind="rank"`, where its draws rank among all."""
    require_choice("kind", kind, ["trace", "rank"])
    draws, total = parameter_draws(fit, parameters, _MOST_PANELS)
    if kind == "rank":
        title = "Ranks of each chain's draws: level if the chains agree"
        return _panels(draws, total, title, _ranks, figure, 2, "Rank among all draws")
    return _panels(
        draws, total, "Draws in order", _traces, figure, 1 + (len(draws) > 4), "Iteration"
    )


@labelled
def intervals(
    fit: Fit,
    parameters: Names = None,
    *,
    width: float | Sequence[float] = (0.8, 0.95),
    interval: str = "quantile",
    by_chain: bool = False,
    labels: Texts = None,
    units: Texts = None,
    figure: Figure | None = None,
) -> Figure:
    """Draw each parameter's median and intervals on its own scale, with 0 marked if near."""
    require_choice("interval", interval, INTERVALS)
    widths = sorted(as_widths(width), reverse=True)
    draws, total = parameter_draws(fit, parameters, _MOST_PANELS)
    weights = np.linspace(1.2, 4, len(widths)) if len(widths) > 1 else [2.0]
    meanings = [(line(MUTED, lw=lw), percent(w)) for w, lw in zip(widths, weights, strict=True)]

    def draw(ax: Axes, chains: Floats) -> list[Entry]:
        described = describe(chains if by_chain else chains.reshape(1, -1), widths, interval)
        places, shades = -np.arange(len(described)), colours(len(described))
        for (lower, upper), lw in zip(described[:, :, 3:].transpose(1, 2, 0), weights, strict=True):
            ax.hlines(places, lower, upper, colors=shades, lw=lw, gid="interval")
        ax.scatter(
            described[:, 0, 2], places, 26, "white", edgecolors=shades, zorder=3, gid="median"
        )
        low, high = described[:, 0, 3].min(), described[:, 0, 4].max()
        if 2 * low - high < 0 < 2 * high - low:
            ax.axvline(0, color=FAINT, lw=1, zorder=0)
        ax.set_ylim(places[-1] - 0.8, 0.8)
        without_y_axis(ax)
        return [
            (line(MUTED, marker="o", mfc="white", ms=5, ls="none"), "Median"),
            *meanings,
            *_chain_entries(len(described)),
        ]

    title = f"Medians and {INTERVALS[interval]} intervals"
    return _panels(
        draws, total, title, draw, figure, 1 + (len(draws) > 4), height=0.75 + 0.3 * by_chain
    )


def metric(draws: object, by_chain: bool = False, *, ax: Axes | None = None) -> Axes:
    """Draw the density of a per-draw Series, such as `r2(fit)`, with its median and interval."""
    name, chains = metric_draws(draws, by_chain)
    ax = panel(ax, (6.4, 3.8))
    legend = _densities(ax, chains)
    pooled = np.concatenate(chains)
    lower, upper = interval_of(pooled, 0.95)
    median = float(np.median(pooled))
    middle, low, high = matching([median, lower, upper], (upper - lower) / 4)
    ax.axvline(median, color=INK, lw=1, gid="median")
    label_axes(ax, name, "Density")
    note = f"Median {middle}; 95% of {len(pooled):,} draws lie from {low} to {high}."
    return heading(ax, f"Posterior of {name}", note, [*legend, (line(INK, lw=1), "Median")])


def _panels(
    draws: dict[str, Floats],
    total: int,
    title: str,
    draw: Callable[[Axes, Floats], list[Entry]],
    figure: Figure | None,
    columns: int,
    x_label: str | None = None,
    height: float = 1.6,
) -> Figure:
    columns = 2 if columns == 3 and len(draws) == 4 else min(columns, len(draws))
    rows = -(-len(draws) // columns)
    figure = new_figure(figure, (7.2, 1.2 + height * rows))
    room = 72 * figure.get_figwidth() / columns - 45
    for number, (name, chains) in enumerate(draws.items()):
        ax = styled(figure.add_subplot(rows, columns, number + 1))
        ax.xaxis.set_major_locator(
            MaxNLocator(int(room // 45) + 1, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3)
        )
        legend = draw(ax, chains)
        ax.set_title(
            wrapped(naming.parameter(name), room, NORMAL, lines=2), loc="left", y=1, **as_typed()
        )
        if number >= len(draws) - columns:
            label_axes(ax, x_label)
    if len(draws) < total:
        title += f" (the first {len(draws)} of {total:,} parameters)"
    return figure_heading(figure, title, legend)


def _chain_entries(chains: int, dashed: bool = False) -> list[Entry]:
    return [
        (line(colour, ls=_DASHES[number % 4] if dashed else "-"), f"Chain {number + 1}")
        for number, colour in enumerate(colours(chains) if chains > 1 else [])
    ]


def _densities(ax: Axes, chains: list[Floats]) -> list[Entry]:
    # One stray draw in a heavy tail would otherwise squash the whole curve.
    least, low, high, most = np.quantile(np.concatenate(chains), [0, 0.01, 0.99, 1])
    limits = max(least, low - (high - low) / 2), min(most, high + (high - low) / 2)
    for number, (values, colour) in enumerate(zip(chains, colours(len(chains)), strict=True)):
        x, density = density_curve(values, *limits)
        ax.plot(x, density, color=colour, lw=1.3, ls=_DASHES[number % 4], gid="density")
    ax.set_ylim(bottom=0)
    without_y_axis(ax)
    if len(chains) > 1:
        return _chain_entries(len(chains), dashed=True)
    lower, upper = interval_of(chains[0], 0.95)
    inside = (x >= lower) & (x <= upper)
    ax.fill_between(x[inside], density[inside], color=MODEL, alpha=0.25, lw=0)
    return [(patch(), "Central 95%")]


def _traces(ax: Axes, chains: Floats) -> list[Entry]:
    iterations = np.arange(1, chains.shape[1] + 1)
    for values, colour in zip(chains, colours(len(chains)), strict=True):
        ax.plot(iterations, values, color=colour, lw=0.5, alpha=0.65, rasterized=True, gid="trace")
    ax.margins(x=0.01)
    ax.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    return _chain_entries(len(chains))


def _ranks(ax: Axes, chains: Floats) -> list[Entry]:
    shares = rank_shares(chains)
    edges = np.linspace(0, chains.size, RANK_BINS + 1)
    for values, colour in zip(shares, colours(len(chains)), strict=True):
        ax.stairs(values, edges, baseline=None, color=colour, lw=1.2, gid="ranks")
    ax.axhline(1 / RANK_BINS, color=MUTED, lw=1, ls="--")
    ax.set_ylim(0, max(2.1 / RANK_BINS, 1.05 * shares.max()))
    ax.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return [*_chain_entries(len(chains)), (line(MUTED, lw=1, ls="--"), "An even share")]
