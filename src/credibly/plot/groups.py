"""The effects of groups."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from credibly.arrays import Ints
from credibly.display import percent
from credibly.errors import ModelError, did_you_mean, listing, quoted
from credibly.plot import naming
from credibly.plot.marks import MANY
from credibly.plot.naming import Texts, labelled
from credibly.plot.style import (
    FAINT,
    INK,
    MODEL,
    SMALL,
    as_typed,
    dot,
    figure_heading,
    label_axes,
    line,
    new_figure,
    styled,
    without_y_axis,
    wrapped,
)
from credibly.regression import Fit
from credibly.stats.intervals import as_widths
from credibly.views.asked import require_fit

_MOST_NAMED = 90
_MOST_EFFECTS = 4
_SPACED, _EXTREMES = 200, 20


def height_for(levels: int) -> float:
    """Return a panel's height in inches: enough to name every level, unless there are too many."""
    return 1.8 + 0.15 * max(levels, 8) if levels <= _MOST_NAMED else 4.8


def _shown(table: pd.DataFrame, levels: pd.Index, effects: list[str]) -> Ints:
    """Return the places of the levels to draw, since very many would merge into one blot."""
    if len(levels) <= MANY:
        return np.arange(len(levels))
    places = [np.linspace(0, len(levels) - 1, _SPACED).astype(np.intp)]
    for effect in effects:
        order = np.argsort(table.xs(effect, level="effect").loc[levels, "mean"].to_numpy())
        places += [order[:_EXTREMES], order[-_EXTREMES:]]
    return np.unique(np.concatenate(places))


@labelled
def group_effects(
    fit: Fit,
    group: str | None = None,
    *,
    width: float = 0.95,
    labels: Texts = None,
    units: Texts = None,
    figure: Figure | None = None,
) -> Figure:
    """Draw the effects of a grouping's levels in order of size, by default the first grouping's."""
    require_fit(fit)
    width = as_widths(width)[0]
    table = fit.group_effects(width)
    known = list(table.index.unique("group"))
    group = known[0] if group is None else group
    if group not in known:
        raise ModelError(
            f"The model has no groups {quoted(group)}.{did_you_mean(group, known)} "
            f"It has {listing(known)}."
        )
    table = table.loc[group]
    effects = list(table.index.unique("effect"))
    levels = table.xs(effects[0], level="effect").sort_values("mean").index
    is_named = len(levels) <= _MOST_NAMED
    figure = new_figure(figure, (6.8, height_for(len(levels))))
    places = _shown(table, levels, effects[:_MOST_EFFECTS])
    panels = figure.subplots(1, min(len(effects), _MOST_EFFECTS), sharey=True, squeeze=False)[0]
    for ax, effect in zip(map(styled, panels), effects, strict=False):
        rows = table.xs(effect, level="effect").loc[levels[places]]
        ax.axvline(0, color=FAINT, lw=1)
        ax.hlines(
            places,
            rows["lower"],
            rows["upper"],
            colors=MODEL,
            alpha=0.5,
            lw=1.4 if is_named else 0.4,
            gid="interval",
        )
        ax.scatter(
            rows["mean"],
            places,
            14 if is_named else 3,
            INK,
            lw=0,
            zorder=3,
            gid="mean",
        )
        ax.locator_params(axis="x", nbins=7 - len(panels))
        label_axes(ax, naming.parameter(effect))
    if is_named:
        panels[0].set_yticks(
            places, [wrapped(name, 120, SMALL, lines=1) for name in levels], **as_typed(SMALL)
        )
        panels[0].set_ylim(-0.8, len(levels) - 0.2)
    else:
        for ax in panels:
            without_y_axis(ax)
        label_axes(panels[0], y=f"{len(levels):,} levels, in order")
    title = f"How each {naming.name(group)} differs from the population"
    if len(effects) > len(panels):
        title += f" (the first {len(panels)} of {len(effects)} effects)"
    if len(places) < len(levels):
        title += f" ({len(places):,} are drawn: the most extreme, and others evenly spaced)"
    return figure_heading(
        figure, title, [(dot(), "Mean"), (line(alpha=0.5), f"{percent(width)} interval")]
    )
