"""A model's survival curves beside those of the data."""

from dataclasses import dataclass

import numpy as np

from credibly.arrays import Bools, Floats
from credibly.errors import ModelError
from credibly.predict.covariates import Covariate
from credibly.predict.model_predictions import ModelPredictions
from credibly.predict.survival import survival_draws
from credibly.regression import Fit
from credibly.stats.intervals import as_widths
from credibly.stats.survival import kaplan_meier, turnbull
from credibly.views.curves import split_by
from credibly.views.fitted import draws_for

_POINTS, _MOST_DRAWS = 50, 1000


@dataclass(frozen=True, eq=False)
class SurvivalCurve:
    """Some rows' average survival over the `grid`, as lower, median and upper x points.

    The data's curve steps down to `shares` at `times`, and rows leave it at `censored`.
    """

    label: str
    grid: Floats
    band: Floats
    times: Floats
    shares: Floats
    censored: Floats

    def observed_at(self, times: Floats) -> Floats:
        return np.r_[1, self.shares][np.searchsorted(self.times, times, "right")]


@dataclass(frozen=True, eq=False)
class SurvivalCurves:
    label: str
    estimator: str
    curves: list[SurvivalCurve]
    from_prior: bool


def _named(column: Covariate, rows: Bools) -> str:
    values = column.values[rows]
    ends = dict.fromkeys(column.describe(float(end)) for end in (values.min(), values.max()))
    return " to ".join(ends)


def survival_curves(fit: Fit, by: str | None, width: float) -> SurvivalCurves:
    if not isinstance(fit, Fit):
        raise ModelError("This plot predicts at new times, so it needs the result of fit.")
    predictions = fit.predictions(draws=min(_MOST_DRAWS, draws_for(fit.n * _POINTS // 2)))
    assert isinstance(predictions, ModelPredictions)
    outcome, (share,) = predictions.outcome, as_widths(width)
    y, weights = outcome.values, np.ones(fit.n) if outcome.weights is None else outcome.weights
    bounds = np.column_stack([y, y]) if outcome.bounds is None else outcome.bounds
    is_right = np.isinf(bounds[:, 1])
    is_simple = np.array_equal(is_right, outcome.censored)

    start = 0.0 if y.min() > 0 and not fit.model.family.has_units else y.min()
    # Half of the points follow the data, which may crowd at the start.
    spread = np.quantile(y, np.linspace(0, 1, _POINTS // 2))
    grid = np.unique(np.r_[np.linspace(start, y.max(), _POINTS // 2), spread])
    parts: list[tuple[str, Bools]] = [("", np.ones(fit.n, bool))]
    if by is not None:
        column = Covariate.of(predictions.table, by)
        parts = [(_named(column, rows), rows) for _, rows, _ in split_by(column)]
    shares = np.array([weights * rows / weights[rows].sum() for _, rows in parts])
    totals = np.zeros((len(parts), len(grid), predictions.draws))
    for block, draws in survival_draws(predictions, grid).source():
        totals += np.tensordot(shares[:, block], draws, 1)

    curves = []
    for (label, rows), total in zip(parts, totals, strict=True):
        # Each curve ends with its rows' follow-up.
        shown = slice(int(np.searchsorted(grid, y[rows].max())) + 1)
        band = np.quantile(total[shown], [(1 - share) / 2, 0.5, (1 + share) / 2], axis=1)
        steps = (
            kaplan_meier(y[rows], ~is_right[rows], weights[rows])
            if is_simple
            else turnbull(bounds[rows], weights[rows])
        )
        curves.append(SurvivalCurve(label, grid[shown], band, *steps, y[rows & is_right]))
    estimator = "Kaplan-Meier" if is_simple else "Turnbull"
    return SurvivalCurves(outcome.label, estimator, curves, predictions.prior_only)
