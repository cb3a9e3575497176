"""Leave-one-out results: which rows matter most, and where models differ."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from credibly.arrays import Floats
from credibly.display import fixed
from credibly.errors import CrediblyError, ModelError, require_choice
from credibly.plot import marks
from credibly.plot.style import (
    ALERT,
    COLOURS,
    INK,
    MARKERS,
    MODEL,
    MUTED,
    SMALL,
    Entry,
    as_typed,
    dot,
    heading,
    label_axes,
    line,
    new_figure,
    panel,
    patch,
    styled,
    wrapped,
)
from credibly.scoring import Scorable, loo
from credibly.scoring import compare as comparison_of
from credibly.scoring.comparison import SMALL_DIFFERENCE, differences_by_row, loo_results
from credibly.stats import Loo

_NAMED_ROWS = 3


def influence(fit: Scorable | Loo, *, ax: Axes | None = None) -> Axes:
    """Draw each row's influence: its Pareto k, or where leave-one-out is exact, its p_loo.

    For the Pareto k of a model with exact leave-one-out, pass `loo(fit, method="psis")`.
    """
    result = fit if isinstance(fit, Loo) else loo(fit)
    ax = panel(ax)
    index = result.pointwise.index
    x = _row_axis(ax, index)
    values = result.row_p_loo if result.psis is None else result.psis.pareto_k
    known = np.isfinite(values)
    marks.points(ax, x[known], values[known])
    legend: list[Entry] = []
    if result.psis is None:
        label_axes(ax, y="p_loo of the row")
        title, note = (
            "Influence of each row",
            "How much better a row is predicted once it is fitted.",
        )
    else:
        limit = result.psis.k_threshold
        ax.axhline(limit, color=ALERT, lw=1, ls="--", gid="threshold")
        legend.append((line(ALERT, lw=1, ls="--"), f"Reliable up to {fixed(limit, 2)}"))
        if not known.all():
            top = np.full(np.count_nonzero(~known), values[known].max(initial=limit) + 0.2)
            ax.scatter(x[~known], top, 30, ALERT, marker="x", lw=1.2, gid="unknown")
            legend.append((dot(ALERT, "x"), "Could not be estimated"))
        label_axes(ax, y="Pareto k")
        title, note = "Pareto k of each row", "A high k marks a row that the fit leans on."
    largest = np.flatnonzero(known)[np.argsort(-values[known])[:_NAMED_ROWS]]
    marks.name_rows(ax, x, values, index, list(largest))
    return heading(ax, title, note, legend)


def compare(
    models: Mapping[str, Scorable | Loo],
    kind: str = "both",
    *,
    ax: Axes | None = None,
    figure: Figure | None = None,
) -> Axes | Figure:
    """Draw each model's elpd less the best one's: in `"total"`, by `"rows"`, or `"both"`."""
    require_choice("kind", kind, ["both", "total", "rows"])
    results = loo_results(models)
    if len(results) < 2:
        raise ModelError("plot.compare needs two models or more.")
    table = comparison_of(results)
    height = 1.7 + 0.35 * len(table)
    if kind == "total":
        return _totals(panel(ax, (6.4, height)), table)
    if kind == "rows":
        return _by_row(panel(ax), table, differences_by_row(results))
    if ax is not None:
        raise CrediblyError("Both views need two panels. Pass figure=, or kind='total' or 'rows'.")
    figure = new_figure(figure, (6.8, height + 3.8))
    top, bottom = map(styled, figure.subplots(2, height_ratios=[height - 1.4, 2.8]))
    _totals(top, table)
    _by_row(bottom, table, differences_by_row(results))
    return figure


def _row_axis(ax: Axes, index: pd.Index) -> Floats:
    """Label the axis of rows, and return their places: their index if it is whole numbers."""
    by_label = pd.api.types.is_integer_dtype(index) and index.is_unique
    label_axes(ax, "Row" if by_label else "Row, counted from 1")
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    return index.to_numpy(float) if by_label else np.arange(1.0, len(index) + 1)


def _totals(ax: Axes, table: pd.DataFrame) -> Axes:
    places = -np.arange(len(table))
    gap, se = table[["elpd_diff", "se_diff"]].fillna(0).to_numpy().T
    ax.axvspan(-SMALL_DIFFERENCE, 0, color=MUTED, alpha=0.15, lw=0)
    ax.hlines(places, gap - 2 * se, gap + 2 * se, colors=MODEL, lw=1.8, gid="interval")
    ax.scatter(gap, places, 34, INK, lw=0, zorder=3, gid="difference")
    names = [wrapped(str(name), 110, SMALL, lines=2) for name in table.index]
    ax.set_yticks(places, names, **as_typed(SMALL))
    ax.set_ylim(places[-1] - 0.6, 0.6)
    ax.use_sticky_edges = False
    best = str(table.index[0])
    label_axes(ax, f"elpd less that of {best if len(best) <= 20 else 'the best'}")
    legend = [(line(lw=1.8), "± 2 standard errors"), (patch(MUTED, 0.15), "No clear difference")]
    return heading(ax, "Comparison of the models", "Further right predicts better.", legend)


def _by_row(ax: Axes, table: pd.DataFrame, differences: pd.DataFrame) -> Axes:
    best, *others = table.index[: len(COLOURS) + 1]
    x = _row_axis(ax, differences.index)
    legend: list[Entry] = []
    # The worst model has the widest cloud, so it goes underneath.
    for name, colour, marker in reversed(list(zip(others, COLOURS, MARKERS, strict=False))):
        marks.points(ax, x, differences[name].to_numpy(), colour, marker)
        legend.insert(0, (dot(colour, marker), str(name)))
    ax.axhline(0, color=MUTED, lw=1)
    values = differences[others].to_numpy()
    furthest = values[np.arange(len(x)), np.abs(values).argmax(axis=1)]
    marks.name_rows(ax, x, furthest, differences.index, [int(np.abs(furthest).argmax())])
    label_axes(ax, y="Difference in elpd")
    note = f"Below 0, a row is predicted worse than by {best}."
    if len(others) < len(table) - 1:
        note += f" Only the next {len(others)} models are shown."
    return heading(ax, "The difference, row by row", note, legend)
