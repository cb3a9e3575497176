"""The coefficients of one or several models on one axis."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from credibly.errors import ModelError, require_choice
from credibly.plot import naming
from credibly.plot.naming import Texts, labelled
from credibly.plot.ranges import (
    MOST_ROWS,
    draw_ranges,
    name_ranges,
    range_meanings,
    ranges_of,
    ratio_axis,
)
from credibly.plot.studies import forest_of_studies
from credibly.plot.style import (
    COLOURS,
    FAINT,
    MARKERS,
    MODEL,
    MUTED,
    Entry,
    heading,
    label_axes,
    line,
    panel,
)
from credibly.regression import Fit
from credibly.stats.intervals import as_widths
from credibly.summaries import Widths
from credibly.views.coefficients import coefficient_draws


@labelled
def forest(
    fits: Fit | Sequence[Fit] | Mapping[str, Fit],
    parameters: str | Sequence[str] | None = None,
    *,
    width: Widths = 0.95,
    exponentiate: bool = False,
    scale: str | None = None,
    studies: str | Sequence[str] | None = None,
    labels: Texts = None,
    units: Texts = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the coefficients of one or several models on one axis, as medians and intervals.

    For one fit with se(), and no `parameters`, it is the forest plot of a meta-analysis: each
    study's estimate, interval and weight, the pooled effect, and the prediction interval for a new
    study's true effect.

    Args:
        fits: A fit, a list of fits, or `{name: fit}`.
        parameters: By default the coefficients of the mean, less the intercept.
        width: The share that each interval holds.
        exponentiate: Show odds ratios or rate ratios, on a log scale.
        scale: `"ratio"` says that the estimates are logarithms, and does as `exponentiate` does. It
            is the default for a meta-analysis whose formula takes one, as in `log(rr) | se(s)`;
            `"difference"` then keeps the logarithms.
        studies: One or more columns that name the studies; by default those of the group term.
        labels: The text to show for a column or a parameter.
        units: A column's unit.
        ax: The panel to draw in.
    """
    widths = sorted(as_widths(width), reverse=True)
    if scale is not None:
        require_choice("scale", scale, ["ratio"] if exponentiate else ["difference", "ratio"])
    exponentiate = exponentiate or scale == "ratio"
    if isinstance(fits, Fit) and fits.model.has_se and parameters is None:
        return forest_of_studies(fits, widths[0], "ratio" if exponentiate else scale, studies, ax)
    if studies is not None:
        raise ModelError("studies= names the rows of one meta-analysis, with no parameters=.")
    names, models = coefficient_draws(fits, parameters)
    if len(models) > len(COLOURS) or len(names) > MOST_ROWS:
        raise ModelError(
            f"A forest plot holds {len(COLOURS)} models and {MOST_ROWS} parameters, and there are "
            f"{len(models):,} and {len(names):,}. Choose some with parameters=, or pass fewer fits."
        )
    height = 1.7 + 0.18 * len(models) + len(names) * (0.17 + 0.11 * len(models))
    is_own_figure = ax is None
    ax, legend = panel(ax, (6.4, height)), list[Entry]()
    ax.axvline(int(exponentiate), color=FAINT, lw=1, zorder=0, gid="no effect")
    for number, (label, draws) in enumerate(models.items()):
        if draws:
            ranges = np.vstack([ranges_of(values[None], widths) for values in draws.values()])
            shift = (number - (len(models) - 1) / 2) * 0.65 / len(models)
            places = -np.array([names.index(name) for name in draws]) - shift
            ranges = np.exp(ranges.clip(-300, 300)) if exponentiate else ranges
            draw_ranges(ax, places, ranges, COLOURS[number], MARKERS[number])
        if len(models) > 1:
            legend.append(
                (line(COLOURS[number], marker=MARKERS[number], markersize=4), _in_words(label))
            )
    name_ranges(ax, [re.split("(?<=:)", naming.parameter(name)) for name in names])
    if exponentiate:
        ratio_axis(ax)
    label_axes(ax, "exp(coefficient), on a log scale" if exponentiate else "Coefficient")
    legend += range_meanings(widths, MUTED if legend else MODEL)
    title = "Coefficients" if len(models) > 1 else f"Coefficients of {_in_words(*models)}"
    if is_own_figure:
        # The names take their room first, so that the legend folds to the width that is left.
        ax.figure.draw_without_rendering()  # type: ignore[union-attr]
    return heading(ax, title, "", legend)


def _in_words(model: str) -> str:
    """Return a model's name, with the reader's labels for its columns if it is a formula."""
    return naming.words().name(f"({model})")[1:-1] if "~" in model else model
