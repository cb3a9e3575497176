"""A matrix of correlations, as coloured cells."""

import numpy as np
from matplotlib.axes import Axes

from credibly.display import percent
from credibly.errors import ModelError, listing, quoted
from credibly.plot import marks, naming
from credibly.plot.naming import Texts, labelled
from credibly.plot.style import (
    INK,
    MUTED,
    NORMAL,
    SMALL,
    as_typed,
    heading,
    label_axes,
    panel,
    wrapped,
)
from credibly.plot.surfaces import colour_bar
from credibly.regression import Fit
from credibly.stats.intervals import as_widths, median_and_interval
from credibly.views.asked import require_fit
from credibly.views.correlations import correlations_in

# Cells have room for their interval, or for their median alone, up to these numbers of them across.
_MOST_WITH_INTERVALS, _MOST_WITH_NUMBERS = 5, 12


@labelled
def correlations(
    fit: Fit,
    term: str | None = None,
    *,
    width: float = 0.95,
    labels: Texts = None,
    units: Texts = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the correlations among a subject's visits, a series' steps, or a group's effects.

    Args:
        fit: A fit with `unstr()`, `ar()` or correlated group effects.
        term: The term as the formula writes it; by default that of the errors, or else the first.
        width: The probability of the intervals, which are written in the cells if there is room.
        labels: The text to show for a column.
        units: A column's unit, for its axis.
        ax: The panel to draw in.
    """
    require_fit(fit)
    width, found = as_widths(width)[0], list(correlations_in(fit))
    if not found:
        raise ModelError(f"{fit.formula} has no correlations. unstr(), ar() and (x | g) have them.")
    wanted = "".join(str(term).split())
    view = next((v for v in found if term is None or "".join(v.term.split()) == wanted), None)
    if view is None:
        terms = listing([each.term for each in found])
        raise ModelError(
            f"The model has no correlations of {quoted(term)}. It has those of {terms}."
        )
    median, lower, upper = median_and_interval(view.draws[1:, :-1], width).transpose(2, 0, 1)
    size, ax = len(median), panel(ax, (6.4, 5.2))
    shown = np.where(np.tri(size, dtype=bool), median, np.nan)
    image = ax.imshow(shown, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto", gid="correlations")
    has_intervals = size <= _MOST_WITH_INTERVALS
    for i, j in zip(*np.tril_indices(size * (size <= _MOST_WITH_NUMBERS)), strict=True):
        text = (
            f"{median[i, j]:z.2f}" + f"\n{lower[i, j]:z.2f} to {upper[i, j]:z.2f}" * has_intervals
        )
        style = as_typed(NORMAL if size < 4 else SMALL, "white" if abs(median[i, j]) > 0.6 else INK)
        ax.text(float(j), float(i), text, ha="center", va="center", **style)
    names = [label if view.along else naming.parameter(label) for label in view.labels]
    marks.level_ticks(ax, names[:-1])
    ax.set_xlim(-0.5, size - 0.5)
    ax.set_yticks(
        range(size), [wrapped(n, 90, SMALL, 2) for n in names[1:]], **as_typed(SMALL, MUTED)
    )
    ax.spines[["left", "bottom"]].set_visible(False)
    if view.along:
        axis = (
            f"Steps in {naming.name(view.along)}"
            if view.is_series
            else naming.with_unit(view.along)
        )
        label_axes(ax, axis, axis)
    colour_bar(ax, image, "Correlation")
    notes = [*naming.doubts(fit), f"From {view.term}. Each cell is a posterior median"]
    note = " ".join(notes) + f", above its {percent(width)} interval" * has_intervals + "."
    return heading(ax, f"Correlations among the {naming.name(view.of)}", note)
