"""A model's survival curves beside those of the data."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from credibly.arrays import Bools, Floats
from credibly.errors import ModelError, quoted
from credibly.estimates import Estimand, Estimates
from credibly.estimates.contrasts import as_mapping, encoded
from credibly.estimates.population import Population
from credibly.estimates.question import held_at
from credibly.fitting import FitRecord
from credibly.formula.follow_up import one_row_each
from credibly.predict.covariates import Covariate, covariate_named
from credibly.predict.transforms import WrittenOutcome
from credibly.regression import Fit
from credibly.stats.survival import aalen_johansen, kaplan_meier, nelson_aalen, turnbull
from credibly.views.asked import with_draws
from credibly.views.curves import MOST_GROUPS, split_by

_POINTS = 50
# Rows x curves x draws that the curves may take.
_MOST_CELLS, _FEWEST_DRAWS = 1_000_000, 200
_FEW_VALUES = 5


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Some fitted rows, which end at their `times` and count by their `weights`.

    They are at risk after their `entry`. Their curve moves from its `start` to `shares` at `steps`,
    and rows leave it at `censored`.
    """

    times: Floats
    weights: Floats
    steps: Floats
    shares: Floats
    censored: Floats
    entry: Floats
    start: float = 1.0

    def survival_at(self, times: Floats) -> Floats:
        """Return the curve's height at each time. An event at that very time has happened."""
        return np.r_[self.start, self.shares][np.searchsorted(self.steps, times, "right")]

    def at_risk(self, times: Floats) -> Floats:
        """Return how many were still followed, with no event, just before each time."""
        first = self.entry == self.entry.min()
        has_entered = ((self.entry < time) | (first & (self.entry == time)) for time in times)
        pairs = zip(times, has_entered, strict=True)
        return np.array([self.weights @ (rows & (self.times >= time)) for time, rows in pairs])


@dataclass(frozen=True, eq=False)
class SurvivalCurve:
    """An average survival, or a `cause`'s incidence, over the `grid`.

    The `band` is lower, median and upper x points. `observed` is None for a value of `by` that has
    no rows of its own.
    """

    label: str
    grid: Floats
    band: Floats
    observed: FollowUp | None
    cause: str | None = None


@dataclass(frozen=True, eq=False)
class SurvivalCurves:
    """The curves for each value of `by`, with an `answer` whose words say of whom they are.

    If they are `adjusted`, each is of all the rows set to its value, and else of its own rows.
    `others` are the predictors for which that makes a difference. With late entry, they are of
    those who had had no event by the time `since`.
    """

    label: str
    by: str | None
    estimator: str
    curves: list[SurvivalCurve]
    is_adjusted: bool
    others: list[str]
    answer: Estimates
    since: float | None = None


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
    entry = np.full(fit.n, -np.inf) if outcome.entry is None else outcome.entry
    entry = (
        np.where(entry > 0, scale.transform(entry.clip(0)), -np.inf) if entry.max() > 0 else entry
    )
    is_right = (
        np.zeros(fit.n, bool) if outcome.bounds is None else np.isposinf(outcome.bounds[:, 1])
    )
    since = _common_start(y, ~is_right, entry, [part.rows for part in parts])
    if since is not None and since < grid[-1]:
        grid = np.unique(np.r_[np.linspace(since, grid[-1], _POINTS // 2), grid[grid > since]])
        entry = entry.clip(since)
    else:
        since = None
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
        draws = answer.values
    else:
        draws = _of_their_own_rows(few, asked, parts)
        grouping = [by] if by and by in averages.roles.only_grouping else []
        answer = replace(asked.in_words(few, grouping), population="each curve's own fitted rows")

    causes, is_count = fit.model.family.causes, scale.average == "count"
    draws = draws.reshape(len(parts), len(causes) or 1, len(grid), -1)
    if since is not None and is_count:
        draws = draws - draws[:, :, :1]
    elif since is not None:
        first = draws[:, :, :1]
        draws = (
            (draws - first) / (1 - first.sum(axis=1, keepdims=True)) if causes else draws / first
        )
    bounds = np.column_stack([y, y]) if outcome.bounds is None else scale.transform(outcome.bounds)
    is_simple = np.array_equal(is_right, outcome.censored)
    weights, curves = outcome.weights_or_ones, []
    leaves = is_right & one_row_each(fit.frame.rows.response, last=True)
    for (place, part), (code, cause) in product(enumerate(parts), enumerate(causes or [None])):
        rows, observed, shown = part.rows & (y > entry), None, slice(None)
        if rows.any():
            if is_count:
                is_own = ~is_right if outcome.causes is None else outcome.causes == code
                steps = nelson_aalen(y[rows], is_own[rows], weights[rows], entry[rows])
            elif outcome.causes is not None:
                steps = aalen_johansen(
                    y[rows], outcome.causes[rows], code, weights[rows], entry[rows]
                )
            elif is_simple:
                steps = kaplan_meier(y[rows], ~is_right[rows], weights[rows], entry=entry[rows])
            else:
                steps = turnbull(bounds[rows], weights[rows])
            start = 0.0 if causes or is_count else 1.0
            observed = FollowUp(
                y[rows], weights[rows], *steps, y[rows & leaves], entry[rows], start
            )
            if horizon is None:
                # Each curve ends with its rows' follow-up.
                shown = slice(int(np.searchsorted(grid, y[rows].max())) + 1)
        band = np.quantile(
            draws[place, code, shown], [(1 - width) / 2, 0.5, (1 + width) / 2], axis=1
        )
        curves.append(SurvivalCurve(part.label, grid[shown], band, observed, cause))
    others = [name for name in averages.roles.predictors if name != by]
    estimator = "Aalen-Johansen" if causes else "Kaplan-Meier" if is_simple else "Turnbull"
    estimator = "Nelson-Aalen" if is_count else estimator
    return SurvivalCurves(scale.outcome, by, estimator, curves, is_adjusted, others, answer, since)


def _common_start(y: Floats, is_event: Bools, entry: Floats, parts: list[Bools]) -> float | None:
    """Return the time from which curves with late entry can be drawn, or None for the start.

    That is the first entry. But an early event with nobody else at risk takes a Kaplan-Meier curve
    to 0 for good, so it is after any such event.
    """
    since = float(entry.min())
    for rows in (rows for rows in parts if is_event[rows].any() and entry.max() > -np.inf):
        times, counts = np.unique(y[rows & is_event], return_counts=True)
        entered, left = (np.searchsorted(np.sort(ends[rows]), times) for ends in (entry, y))
        early = (entered - left == counts) & (times < np.median(y[rows & is_event]))
        since = times[early].max(initial=since)
    return since if since > -np.inf else None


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
        return [_Part(column.describe_range(rows), rows) for _, rows, _ in split_by(column)], False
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


def _of_their_own_rows(fit: FitRecord, estimand: Estimand, parts: list[_Part]) -> Floats:
    """Return each part's average over its own rows as they are, as parts x times x draws."""
    averages, whole = estimand.averages(fit), Population.of(fit.frame)
    at, draws = held_at(averages, estimand.at), []
    for places in (np.flatnonzero(part.rows) for part in parts):
        own = whole.take(places, whole.shares[places] / whole.shares[places].sum())
        draws.append(averages.mean(own.collapsed(averages.columns_read(at)), at)[0])
    return np.array(draws)
