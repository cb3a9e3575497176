"""The mean over two predictors, as a map."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from credibly.arrays import Floats
from credibly.display import percent
from credibly.errors import require_choice
from credibly.estimates import Estimand
from credibly.formula import Groups
from credibly.plot import marks, naming
from credibly.plot.naming import Texts, labelled
from credibly.plot.style import (
    FAINT,
    MUTED,
    NORMAL,
    SMALL,
    as_typed,
    extent,
    heading,
    label_axes,
    panel,
    wrapped,
)
from credibly.regression import Fit
from credibly.stats.intervals import as_widths
from credibly.views.surfaces import STATISTICS, surface_of

_LEVELS = 10
# A positive quantity that spans more than this factor gets levels that multiply.
_WIDE = 30


@labelled
def surface(
    fit: Fit,
    x: str | None = None,
    y: str | None = None,
    *,
    show: str = "median",
    width: float = 0.95,
    too_far: float = 0.1,
    category: Any = None,
    at: Mapping[str, Any] | None = None,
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
    """Draw the mean over two predictors as contours, averaged over the others as `means` does.

    Args:
        fit: The result of `fit`.
        x: The predictor across; by default the first of a smooth or a product of two numbers.
        y: The predictor up.
        show: The column of `means` to draw: `"median"`, `"mean"`, or for the uncertainty `"sd"`,
            `"lower"` or `"upper"`.
        width: The share that the interval from `"lower"` to `"upper"` holds.
        too_far: Leave blank what is further than this from every row, on axes of length 1.
            Between rows, twice as far is allowed.
        category: For an outcome in categories, the one whose probability is drawn.
        at: Values for other predictors.
        data: The rows to average over, as in `means`.
        weights: A column of their shares.
        groups: As in `means`: by default, the population of groups.
        scale: As in `means`; or `"hazard_ratio"`, against the medians of `x` and `y`.
        original: Use the units of the outcome's own column, where the formula transforms it.
        horizon: For survival, the time up to which the mean counts.
        seed: Picks the draws; by default it follows from the fit's.
        labels: The text to show for a column.
        units: A column's unit, for its axis.
        ax: The panel to draw in.
    """
    require_choice("show", show, STATISTICS)
    asked = Estimand(
        None, None, at, data, weights, groups, scale, original=original, horizon=horizon
    )
    share = as_widths(width)[0]
    view, ax = surface_of(fit, x, y, asked, category, share, too_far, seed), panel(ax, (6.4, 5.4))
    across, up = marks.positions(view.x, view.across), marks.positions(view.y, view.up)
    values = np.ma.masked_array(view.statistics[show], ~view.near)
    levels = _levels(
        values.compressed(), view.answer.average in ("hazard", "ratio") and show != "sd"
    )
    # Levels get colours in even steps, however they are spaced.
    shades = colormaps["YlOrBr" if show == "sd" else "viridis"](
        np.linspace(0.25, 1, len(levels) - 1)
    )
    filled = ax.contourf(across, up, values, levels, colors=shades, gid="surface")
    ax.contour(across, up, values, levels, colors="white", linewidths=0.5, linestyles="solid")
    rows = marks.points(
        ax, marks.positions(view.x, view.x.values), marks.positions(view.y, view.y.values)
    )
    ax.collections[-1].set(sizes=[6], clip_on=False, in_layout=False)
    marks.x_axis(ax, view.x)
    label_axes(ax, y=naming.with_unit(view.y.name))
    if view.y.kind == "date":
        marks.date_ticks(ax, "y")

    quantity = naming.quantity(view.answer, category)
    part = {"sd": "Posterior sd", "lower": "Lower limit", "upper": "Upper limit"}.get(show)
    part = f"{part} of the {percent(share)} interval" if show in ("lower", "upper") else part
    colour_bar(ax, filled, part or quantity)

    against = ", ".join(naming.setting(*each) for each in view.reference.items())
    notes = [f"Against {against}."] * bool(against) + naming.notes(view.answer)
    notes += ["Blank where no row is near."] * (not view.near.all())
    title = f"{quantity}, by {naming.name(view.x.name)} and {naming.name(view.y.name)}"
    title += ": its uncertainty" * bool(part)
    return heading(ax, title, " ".join(notes), [rows])


def colour_bar(ax: Axes, shaded: Any, label: str) -> None:
    """Draw the key to a map's colours beside its panel."""
    bar = ax.figure.colorbar(shaded, ax.inset_axes((1.03, 0, 0.035, 1)), format="{x:.6g}")
    bar.set_label(wrapped(label, 0.9 * extent(ax)[1], NORMAL), **as_typed())
    bar.ax.tick_params(color=FAINT, labelcolor=MUTED, labelsize=SMALL, length=3)
    bar.ax.spines["outline"].set_visible(False)


def _levels(values: Floats, are_ratios: bool) -> Floats:
    """Return round levels that span the values: evenly spaced, or over a wide range 1, 2, 5, 10."""
    low, high = values.min(), values.max()
    is_skewed = high > _WIDE * low and np.median(values) < high / 8
    if low > 0 and (is_skewed or (are_ratios and high > 4 * low)):
        steps = (
            (1, 1.5, 2, 3, 5, 7)
            if high < _WIDE * 2 * low
            else (1, 2, 5)
            if high < 1e4 * low
            else (1,)
        )
        levels = np.asarray(LogLocator(subs=steps, numticks=999).tick_values(low, high))
        return levels[np.searchsorted(levels, low, "right") - 1 : np.searchsorted(levels, high) + 1]
    return np.asarray(MaxNLocator(_LEVELS, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high))
