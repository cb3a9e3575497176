"""A model's survival curves beside those of the data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credibly.arrays import Bools, Floats
from credibly.errors import ModelError, quoted
from credibly.estimates import Estimand, Estimates
from credibly.estimates.contrasts import as_mapping, encoded
from credibly.estimates.population import Population
from credibly.estimates.question import held_at
from credibly.fitting import FitRecord
from credibly.predict.covariates import Covariate, covariate_named
from credibly.predict.transforms import WrittenOutcome
from credibly.regression import Fit
from credibly.stats.survival import kaplan_meier, turnbull
from credibly.views.asked import with_draws
from credibly.views.curves import MOST_GROUPS, split_by

_POINTS = 50
# Rows x curves x draws that the curves may take.
_MOST_CELLS, _FEWEST_DRAWS = 1_000_000, 200
_FEW_VALUES = 5


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Some fitted rows, which end at their `times` and count by their `weights`.

    Their curve falls to `shares` at `steps`, and rows leave it at `censored`.
    """

    times: Floats
    weights: Floats
    steps: Floats
    shares: Floats
    censored: Floats

    def survival_at(self, times: Floats) -> Floats:
        """Return the share that outlives each time. An event at that very time has happened."""
        return np.r_[1, self.shares][np.searchsorted(self.steps, times, "right")]

    def at_risk(self, times: Floats) -> Floats:
        """Return how many were still followed, with no event, just before each time."""
        return np.array([self.weights @ (self.times >= time) for time in times])


@dataclass(frozen=True, eq=False)
class SurvivalCurve:
    """An average survival over the `grid`, as lower, median and upper x points.

    `observed` is None for a value of `by` that has no rows of its own.
    """

    label: str
    grid: Floats
    band: Floats
    observed: FollowUp | None


@dataclass(frozen=True, eq=False)
class SurvivalCurves:
    """The curves for each value of `by`, with an `answer` whose words say of whom they are.

    If they are `adjusted`, each is of all the rows set to its value, and else of its own rows.
    `others` are the predictors for which that makes a difference.
    """

    label: str
    by: str | None
    estimator: str
    curves: list[SurvivalCurve]
    is_adjusted: bool
    others: list[str]
    answer: Estimates


@dataclass(frozen=True, eq=False)
class _Part:
    """A curve's name, its own rows, and the value of `by` that stands for it, if one does."""

    label: str
    rows: Bools
    value: Any = None


def survival_curves(fit: Fit, estimand: Estimand, adjusted: bool, width: float) -> SurvivalCurves:
    """Return the estimand's survival at many times, with the Kaplan-Meier curves of the rows."""
    if not isinstance(fit, Fit):
        raise ModelError("This plot predicts at new times, so it needs the result of fit.")
    original = estimand.original or bool(WrittenOutcome.of(fit.frame).transform.bends)
    horizon, estimand = estimand.horizon, replace(estimand, horizon=None, original=original)
    by, values = _one_column(estimand.by)
    averages = replace(estimand, times=[1.0]).averages(fit)
    if by in (estimand.at or {}):
        raise ModelError(f"{quoted(by)} is in both by= and at=. Take it out of one.")
    scale, outcome = averages.scale, fit.frame.outcome
    y = scale.transform(outcome.values)
    if horizon is not None:
        horizon = replace(estimand, horizon=horizon).averages(fit).scale.horizon
    grid = _grid(y, horizon or y.max(), starts_at_0=original or not fit.model.family.has_units)
    parts, can_be_set = _parts(fit, averages.roles.covariates, by, values)
    is_adjusted = can_be_set and (adjusted or values is not None)
    if not is_adjusted and (estimand.data is not None or estimand.weights is not None):
        raise ModelError(
            "Each curve here is of its own fitted rows, so data= and weights= do not apply. For "
            "curves over other rows, give by= a predictor's values, as in by={'age': [50, 70]}."
        )

    cost = fit.n * (len(parts) if is_adjusted else 1)
    few = with_draws(fit, max(_FEWEST_DRAWS, _MOST_CELLS // cost))
    asked = replace(estimand, times=grid)
    if is_adjusted:
        answer = replace(asked, by=by and {by: [part.value for part in parts]}).means(few)
        draws = answer.values.reshape(len(parts), len(grid), -1)
    else:
        draws = _of_their_own_rows(few, asked, parts)
        grouping = [by] if by and by in averages.roles.only_grouping else []
        answer = replace(asked.in_words(few, grouping), population="each curve's own fitted rows")

    bounds = np.column_stack([y, y]) if outcome.bounds is None else scale.transform(outcome.bounds)
    is_right = np.isposinf(bounds[:, 1])
    is_simple = np.array_equal(is_right, outcome.censored)
    weights, curves = np.ones(fit.n) if outcome.weights is None else outcome.weights, []
    for part, own in zip(parts, draws, strict=True):
        rows, observed, shown = part.rows, None, slice(None)
        if rows.any():
            steps = (
                kaplan_meier(y[rows], ~is_right[rows], weights[rows])
                if is_simple
                else turnbull(bounds[rows], weights[rows])
            )
            observed = FollowUp(y[rows], weights[rows], *steps, y[rows & is_right])
            if horizon is None:
                # Each curve ends with its rows' follow-up.
                shown = slice(int(np.searchsorted(grid, y[rows].max())) + 1)
        band = np.quantile(own[shown], [(1 - width) / 2, 0.5, (1 + width) / 2], axis=1)
        curves.append(SurvivalCurve(part.label, grid[shown], band, observed))
    others = [name for name in averages.roles.predictors if name != by]
    estimator = "Kaplan-Meier" if is_simple else "Turnbull"
    return SurvivalCurves(scale.outcome, by, estimator, curves, is_adjusted, others, answer)


def _one_column(by: Any) -> tuple[str | None, Any]:
    first, *rest = as_mapping("by", by).items() or [(None, None)]
    if rest:
        raise ModelError(
            f"Curves are split by one column. Hold {quoted(rest[0][0])} at a value with at=."
        )
    return first


def _grid(y: Floats, end: float, starts_at_0: bool) -> Floats:
    """Return times of which half are evenly spaced, and half are among the data's own."""
    start = 0.0 if starts_at_0 and y.min() > 0 else y.min()
    own = np.quantile(y, np.linspace(0, 1, _POINTS // 2), method="nearest")
    own = distinct if len(distinct := np.unique(y)) <= _POINTS // 2 else own
    return np.unique(np.r_[np.linspace(min(start, end), end, _POINTS // 2), own[own < end]])


def _parts(
    fit: Fit, predictors: dict[str, Covariate], by: str | None, values: Any
) -> tuple[list[_Part], bool]:
    """Return the curves to draw, and whether the model can set every row to each one's value."""
    if by is None:
        return [_Part("", np.ones(fit.n, bool))], True
    if values is None and not (by in predictors and predictors[by].has_few_values(_FEW_VALUES)):
        column = Covariate.of(fit.frame.used_table, by)
        return [_Part(_range_of(column, rows), rows) for _, rows, _ in split_by(column)], False
    column = covariate_named(by, predictors)
    chosen = column.distinct if values is None else encoded(column, values, "by")
    if len(chosen) > MOST_GROUPS:
        raise ModelError(
            f"{quoted(by)} would take {len(chosen):,} curves, and colours tell only {MOST_GROUPS} "
            f"apart. Choose some, as in by={{{by!r}: [{column.native(chosen[0])!r}]}}."
        )
    has_own = column.has_few_values(_FEW_VALUES)
    return [
        _Part(column.describe(value), (column.values == value) & has_own, column.native(value))
        for value in chosen
    ], True


def _range_of(column: Covariate, rows: Bools) -> str:
    values = column.values[rows]
    ends = dict.fromkeys(column.describe(float(end)) for end in (values.min(), values.max()))
    return " to ".join(ends)


def _of_their_own_rows(fit: FitRecord, estimand: Estimand, parts: list[_Part]) -> Floats:
    """Return each part's average over its own rows as they are, as parts x times x draws."""
    averages, whole = estimand.averages(fit), Population.of(fit.frame)
    at, draws = held_at(averages, estimand.at), []
    for places in (np.flatnonzero(part.rows) for part in parts):
        own = whole.take(places, whole.shares[places] / whole.shares[places].sum())
        draws.append(averages.mean(own.collapsed(averages.columns_read(at)), at)[0])
    return np.array(draws)
