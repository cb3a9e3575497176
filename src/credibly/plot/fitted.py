"""Outcomes and residuals against predictions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from credibly.display import percent, significant
from credibly.plot import marks, naming
from credibly.plot.censored import rows_and_censored
from credibly.plot.discrete import binned_residuals, calibration
from credibly.plot.naming import Texts, labelled
from credibly.plot.style import MODEL, MUTED, heading, label_axes, line, panel
from credibly.scoring import Scorable
from credibly.scoring.censored import require_exact
from credibly.scoring.scorable import closed_form, predictions_of
from credibly.views.fitted import fitted_rows, quantile_residuals

_MOST_INTERVALS = 2_000


@labelled
def observed(
    fit: Scorable,
    data: Any = None,
    *,
    labels: Texts = None,
    units: Texts = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each row's outcome against its prediction, on equal axes. `data` shows new rows.

    For the fitted rows of an outcome that is yes or no, or a category, this is `calibration`.
    """
    if data is None and not closed_form(fit) and _has_chances(fit):
        return calibration(fit, ax=ax)
    view = fitted_rows(fit, data)
    ax = panel(ax, (5.2, 5.4))
    rows = rows_and_censored(ax, view.mean, view.y, view.censored, "Censored there", view.weights)
    low, high = min(view.y.min(), view.mean.min()), max(view.y.max(), view.mean.max())
    margin = 0.04 * (high - low) or 0.5
    ends = low - margin, high + margin
    ax.plot(ends, ends, color=MODEL, lw=1.5, zorder=3, gid="equality")
    ax.set(xlim=ends, ylim=ends, aspect="equal", anchor="SW")
    outcome = naming.with_unit(view.label)
    label_axes(ax, f"Predicted {outcome}", f"Observed {outcome}")
    title = "Outcome against prediction" + ("" if data is None else ", held-out rows")
    return heading(ax, title, legend=[*rows, (line(), "Perfect prediction")])


def _has_chances(fit: Scorable) -> bool:
    predictions = predictions_of(fit)
    return predictions.has_single_trials or predictions.categories is not None


@labelled
def residuals(
    fit: Scorable,
    x: str | None = None,
    *,
    intervals: bool = False,
    width: float = 0.95,
    labels: Texts = None,
    units: Texts = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each row's outcome less its prediction, with lines at 0 and at plus and minus sigma.

    `x` is any column of the table, in the model or not; by default, the prediction. `intervals`
    adds each residual's uncertainty. Where rows differ in sd, residuals are divided by it.
    With no `intervals`, an outcome that is discrete or piles up at 0 gets `binned_residuals`.
    With censored rows they are quantile residuals, randomised for those rows.
    """
    if not closed_form(fit) and (outcome := predictions_of(fit).outcome).inexact.any():
        if intervals:
            require_exact(outcome, "A residual's interval")
        view, is_quantile = quantile_residuals(fit), True
    elif not intervals and not closed_form(fit) and predictions_of(fit).has_ties:
        return binned_residuals(fit, x, ax=ax)
    else:
        view, is_quantile = fitted_rows(fit, width=width if intervals else None), False
    along = view.along(x)
    ax = panel(ax)
    places = marks.positions(along, along.values, spread=0.5)
    is_scaled = is_quantile or (np.ndim(view.sd) > 0 and bool(np.isfinite(view.sd).all()))
    unit, sigma = (view.sd, 1.0) if is_scaled else (1.0, float(np.max(view.sd)))
    heights = view.y if is_quantile else view.residuals / unit
    meaning = "Censored, at random within its bounds"
    legend = rows_and_censored(ax, places, heights, view.censored, meaning, view.weights)

    notes = []
    if view.bounds is not None:
        every = -(-len(places) // _MOST_INTERVALS)
        upper, lower = (((view.y - bound) / unit)[::every] for bound in view.bounds)
        ax.vlines(places[::every], lower, upper, colors=MODEL, alpha=0.45, lw=1, gid="intervals")
        legend.append((line(alpha=0.45, lw=1), f"{percent(width)} interval for the residual"))
        notes += [f"Intervals are drawn for one row in {every:,}."] * (every > 1)
    if unplaced := np.count_nonzero(np.isnan(places)):
        notes.append(f"Rows without {naming.name(along.name)} are left out: {unplaced:,}.")

    ax.axhline(0, color=MODEL, lw=1.5, zorder=3, gid="zero")
    if np.isfinite(sigma):
        for side in (-1, 1):
            ax.axhline(side * sigma, color=MUTED, lw=1, ls="--", zorder=3, gid="sigma")
        meaning = "± 1 sd" if is_scaled else f"± the sd of the noise ({significant(sigma)})"
        legend.append((line(MUTED, lw=1, ls="--"), meaning))
    marks.x_axis(ax, along)
    name = naming.name(view.label)
    residual = f"Residual of {f'{name}, in sds' if is_scaled else naming.with_unit(view.label)}"
    label_axes(ax, y=f"Quantile residual of {name}" if is_quantile else residual)
    return heading(
        ax, f"Residuals against {naming.name(x or '') or 'prediction'}", " ".join(notes), legend
    )
