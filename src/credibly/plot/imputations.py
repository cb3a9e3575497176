"""Imputed values beside the observed ones."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from credibly.arrays import Floats
from credibly.plot import naming
from credibly.plot.naming import Texts, labelled
from credibly.plot.style import (
    INK,
    MODEL,
    MUTED,
    SMALL,
    as_typed,
    figure_heading,
    label_axes,
    line,
    new_figure,
    styled,
    wrapped,
)
from credibly.regression import Fit
from credibly.views.imputed import Imputed, imputed_columns

_MOST_PANELS, _ACROSS, _MOST_TABLES, _POINTS = 9, 3, 40, 200


@labelled
def imputed(
    fit: Fit,
    column: str | None = None,
    *,
    labels: Texts = None,
    units: Texts = None,
    figure: Figure | None = None,
) -> Figure:
    """Draw the distribution of each column's imputed values beside that of its observed ones.

    They need not match: they differ if the rows with gaps differ from the rest. Look for values
    that could not be true.
    """
    found = imputed_columns(fit, column)
    shown = found[:_MOST_PANELS]
    across = 2 if len(shown) == 4 else min(len(shown), _ACROSS)
    down = -(-len(shown) // across)
    figure = new_figure(
        figure, (6.4 if across == 1 else 7.2, 4.4 if across == 1 else 1.2 + 2.4 * down)
    )
    for place, each in enumerate(shown):
        ax = styled(figure.add_subplot(down, across, place + 1))
        if (levels := each.levels) is None:
            _distributions(ax, each)
        else:
            _shares(ax, each, levels)
        missing = f"{each.drawn.shape[1]:,} missing"
        ax.set_title(missing, **as_typed(SMALL, MUTED))
        label_axes(
            ax,
            naming.with_unit(each.column.name),
            "Share at or below" if levels is None else "Share",
        )
    title = "Imputed values beside the observed"
    title += f" (the {len(shown)} emptiest of {len(found)} columns)" * (len(found) > len(shown))
    legend = [(line(INK, lw=2), "Observed"), (line(alpha=0.5), "Each imputation")]
    return figure_heading(figure, title, legend, " ".join(naming.doubts(fit)))


def _distributions(ax: Axes, each: Imputed) -> None:
    """Draw the empirical distribution functions."""

    def steps(values: Floats, **style: object) -> None:
        places = np.unique(np.linspace(0, len(values) - 1, _POINTS).round().astype(np.intp))
        x = np.sort(values)[np.r_[0, places]]
        x = each.column.decode(x) if each.column.kind == "date" else x
        ax.step(x, np.r_[0, places + 1] / len(values), where="post", **style)  # type: ignore[arg-type]

    for values in each.drawn[:_MOST_TABLES]:
        steps(values, color=MODEL, alpha=0.25, lw=0.7, gid="imputed")
    if len(each.observed):
        steps(each.observed, color=INK, lw=1.8, gid="observed")
    ax.locator_params(axis="x", nbins=5)


def _shares(ax: Axes, each: Imputed, levels: Floats) -> None:
    """Draw a mark at each level's share."""
    (observed, drawn), places = each.shares(levels), np.arange(len(levels))
    drawn, at = drawn[:_MOST_TABLES], np.tile(places, min(len(drawn), _MOST_TABLES))
    ax.hlines(drawn.ravel(), at - 0.25, at + 0.25, MODEL, alpha=0.25, lw=0.9, gid="imputed")
    ax.hlines(observed, places - 0.35, places + 0.35, INK, lw=1.8, gid="observed")
    names = [wrapped(each.column.describe(level), 70, SMALL, lines=1) for level in levels]
    is_crowded = len(names) * max(map(len, names)) > 24
    ax.set_xticks(places, names, rotation=90 * is_crowded, **as_typed(SMALL))
    ax.set(xlim=(-0.6, len(levels) - 0.4), ylim=(0, None))
