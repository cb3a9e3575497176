"""Whether the predictive distributions are as wide as they should be, and of the right shape."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from credibly import scoring
from credibly.display import percent, significant
from credibly.plot import marks, naming
from credibly.plot.naming import Texts, labelled
from credibly.plot.style import (
    ALERT,
    INK,
    MODEL,
    SMALL,
    as_typed,
    dot,
    heading,
    label_axes,
    line,
    panel,
    patch,
)
from credibly.scoring import Scorable
from credibly.views.calibration import sorted_pit
from credibly.views.single_row import row_forecast

_BAND = "95% simultaneous band for a right model"
_MOST_STEPS = 4_000


@labelled
def pit(
    fit: Scorable,
    *,
    seed: int | None = None,
    labels: Texts = None,
    units: Texts = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw leave-one-out PIT values, as their distribution function less the uniform one.

    A row's PIT is the probability, predicted from the other rows, of a value below its own. For
    a discrete outcome it is randomised over the probability of that very value.
    """
    view = sorted_pit(fit, seed)
    ax = panel(ax)
    ax.fill_between(*view.ecdf_band(), color=MODEL, alpha=0.2, lw=0, gid="band")
    ax.axhline(0, color=MODEL, lw=1)
    x, difference = view.ecdf_difference()
    every = len(x) // _MOST_STEPS + 1
    ax.plot(x[::every], difference[::every], color=INK, lw=1.3, gid="observed")
    ax.set_xlim(-0.01, 1.01)
    label_axes(
        ax, f"Leave-one-out PIT of {naming.name(view.label)}", "Share below, less the expected"
    )
    legend = [(line(INK, lw=1.3), "The data"), (patch(alpha=0.2), _BAND)]
    return heading(ax, "Calibration of the predictions", legend=legend)


@labelled
def qq(
    fit: Scorable,
    *,
    seed: int | None = None,
    labels: Texts = None,
    units: Texts = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a normal Q-Q plot of leave-one-out quantile residuals, with a simultaneous envelope.

    These are PIT values on the normal scale, so they are normal under a right model of any family.
    """
    view = sorted_pit(fit, seed)
    ax = panel(ax)
    x, lower, upper = view.normal_band()
    ax.fill_between(x, lower, upper, color=MODEL, alpha=0.2, lw=0, gid="band")
    ax.plot(x[[0, -1]], x[[0, -1]], color=MODEL, lw=1)
    expected, found, is_cut = view.normal_scores()
    # In the middle of a crowd neighbours coincide; the tails are what the plot is for.
    position = np.arange(len(found))
    shown = (np.minimum(position, position[::-1]) < 500) | (
        position % (len(found) // 1000 + 1) == 0
    )
    legend = [marks.points(ax, expected[shown & ~is_cut], found[shown & ~is_cut])]
    for side, marker, word in [(found < 0, "v", "Lower"), (found > 0, "^", "Higher")]:
        if (rows := is_cut & side).any():
            ax.scatter(expected[rows], found[rows], 30, ALERT, marker=marker, lw=0, gid="beyond")
            legend.append((dot(ALERT, marker), f"{word} still"))
    label_axes(ax, "Normal quantile", f"Quantile residual of {naming.name(view.label)}")
    return heading(ax, "Normal quantile plot", legend=[*legend, (patch(alpha=0.2), _BAND)])


def coverage(
    fit: Scorable,
    data: Any = None,
    *,
    width: float | Sequence[float] = (0.5, 0.9, 0.95),
    interval: str = "quantile",
    of: str = "predictive",
    seed: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the share of rows inside their intervals, against what a right model would give."""
    table = scoring.coverage(fit, data, width, interval, of, seed)
    ax = panel(ax, (6.4, 2.2 + 0.45 * len(table)))
    places = -np.arange(len(table))
    found, lower, upper = table[["coverage", "lower", "upper"]].to_numpy().T
    ax.barh(places, upper - lower, 0.4, lower, color=MODEL, alpha=0.25, gid="range")
    ax.vlines(table.attrs["attainable"], places - 0.2, places + 0.2, colors=MODEL, lw=1.2)
    misses = (found < lower) | (found > upper)
    ax.scatter(found, places, 34, np.where(misses, ALERT, INK), lw=0, zorder=3, gid="coverage")
    for share, place in zip(found, places, strict=True):
        ax.text(share, place + 0.24, f"{share:.0%}", ha="center", va="bottom", **as_typed(SMALL))
    ax.set_yticks(places, [percent(share) for share in table.index])
    ax.set(xlim=(-0.04, 1.04), ylim=(places[-1] - 0.5, 0.7))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    label_axes(ax, "Share of rows inside their interval", "Interval")
    legend = [(dot(), "The data")] * (not misses.all()) + [
        (dot(ALERT), "The data, out of range")
    ] * bool(misses.any())
    subject = "a new observation" if of == "predictive" else "the mean, which need not cover rows"
    note = f"Intervals for {subject}; {'in-sample' if data is None else 'held-out'}."
    return heading(ax, "Coverage", note, [*legend, (patch(), "A right model, 95% of the time")])


@labelled
def crps(
    fit: Scorable,
    row: Any = None,
    *,
    data: Any = None,
    of: str = "predictive",
    seed: int | None = None,
    labels: Texts = None,
    units: Texts = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one row's predicted distribution function against the step at its observed value.

    The CRPS is the integral of the squared gap. `row` is an index label; by default the first.
    """
    view = row_forecast(fit, row, data, of, seed)
    ax = panel(ax)
    ax.fill_between(
        view.x, view.predicted, view.observed, step="post", color=MODEL, alpha=0.2, lw=0, gid="gap"
    )
    ax.step(view.x, view.predicted, where="post", color=MODEL, lw=1.8, gid="predicted")
    ax.plot(
        [view.x[0], view.y, view.y, view.x[-1]], [0, 0, 1, 1], color=INK, lw=1.5, gid="observed"
    )
    ax.margins(x=0)
    label_axes(ax, naming.with_unit(view.label), "Probability of a value this low")
    legend = [
        (line(lw=1.8), "Predicted observation" if of == "predictive" else "Predicted mean"),
        (line(INK), f"Observed: {significant(view.y)}"),
        (patch(alpha=0.2), "Gap"),
    ]
    title = f"CRPS of row {view.row}: {significant(view.crps)}"
    return heading(
        ax, title, "The score is the integral of the gap squared; lower is better.", legend
    )
