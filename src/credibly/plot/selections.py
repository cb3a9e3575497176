"""The path of a search for terms."""

import numpy as np
from matplotlib.axes import Axes

from credibly.advice import Selection
from credibly.errors import CrediblyError
from credibly.plot import naming
from credibly.plot.naming import Texts, labelled
from credibly.plot.style import (
    ALERT,
    MODEL,
    MUTED,
    SMALL,
    as_typed,
    dot,
    heading,
    label_axes,
    line,
    panel,
    wrapped,
)

_MOST_SIZES = 31


@labelled
def selection(
    result: Selection,
    *,
    labels: Texts = None,
    units: Texts = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how near each size of model comes to the whole one's elpd, as the terms enter."""
    if not isinstance(result, Selection):
        raise CrediblyError("This draws the result of credibly.select. Pass cr.select(fit).")
    size = len(result.terms)
    path = result.path.iloc[: max(_MOST_SIZES, size + 2)]
    ax = panel(ax, (6.4, max(3.2, 1.7 + 0.2 * len(path))))
    y, gap, se = np.arange(len(path)), path["elpd_diff"].to_numpy(), path["se_diff"].to_numpy()
    colours = [ALERT if each <= size else MODEL for each in y]
    ax.axvline(0, color=MUTED, lw=1, ls="--")
    ax.hlines(y, gap - se, gap + se, colours, lw=1.2)
    ax.scatter(gap, y, 22, colours, zorder=3, gid="path")
    names = [
        f"{'+ ' * bool(at)}{wrapped(naming.name(term), 150, SMALL, lines=1)} ({share:.0%})"
        if at
        else term
        for at, term, share in zip(y, path["term"], path["share"], strict=True)
    ]
    ax.set_yticks(y, names, **as_typed(SMALL))
    ax.set_ylim(len(path) - 0.4, -0.6)
    label_axes(ax, x="Cross-validated elpd, less the whole model's")
    legend = [(dot(ALERT), "Suggested"), (line(MUTED, lw=1, ls="--"), "Whole model")]
    note = "Bars are one standard error. In brackets: the folds that had the term by then."
    return heading(ax, "Predictions as terms are added", note, legend)
