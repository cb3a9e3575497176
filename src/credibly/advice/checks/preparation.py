"""From any fit, with its weights and spells, to the `FittedModel` that the checks examine."""

from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from credibly.advice.checks.fitted_model import FittedModel
from credibly.arrays import Floats
from credibly.errors import DataError, quoted
from credibly.foreign.drawn_counts import DrawnCounts
from credibly.formula import Frame
from credibly.formula.follow_up import earlier_rows, first_rows
from credibly.predict import Predictions
from credibly.predict.covariates import Covariate
from credibly.predict.point_model import PointModel
from credibly.regression import Fit
from credibly.scoring.leave_one_out import left_out_scores
from credibly.scoring.row_scoring import scores_given_all
from credibly.scoring.scorable import Scorable, predictions_of, refittable
from credibly.seeds import generator
from credibly.stats.outcome import Outcome


def fitted_model(model: Scorable, order: str | None, seed: int, labels: pd.Index) -> FittedModel:
    """Take a model at one value of its parameters, with a copy of a row for each weight."""
    predictions = predictions_of(model)
    outcome, table = predictions.outcome, predictions.table
    if fit := cast(Fit | None, refittable(model)):
        point = fit.at_a_point(seed)
        mean = point.mean
    else:
        mean = predictions.centre.per_row(lambda _, draws: draws.mean(axis=1))
        point = _from_draws(predictions, mean)
    fitted = FittedModel(model, point, outcome, table, labels, np.arange(len(table)), mean, order)
    if fit and fit.frame.rows.response.continued is not None:
        fitted = _by_spell(fitted, fit.frame)
    if order is not None:
        _require_time(fitted.column(order), outcome)
    if (copies := outcome.copies(generator(seed, "resampling"))) is None:
        return fitted
    copies = copies[fitted.positions]
    if copies.sum() > (most := max(200_000, len(table))):
        copies = generator(seed, "copies").binomial(copies, most / copies.sum())
    repeated = fitted.of_rows(np.arange(fitted.n).repeat(copies))
    if outcome.sampling is not None:
        return replace(repeated, as_sampled=fitted)
    # The copies of a censored row differ in their outcomes.
    return replace(repeated, point=repeated.point.completed())


def _by_spell(fitted: FittedModel, frame: Frame) -> FittedModel:
    """Join the rows that continue one another, so that cutting them up changes no check."""
    response, point = frame.rows.response, fitted.point
    assert response.entry is not None
    assert response.continued is not None
    first = first_rows(earlier_rows(frame.formula, frame.scope, response))
    point = replace(point, parameters=replace(point.parameters, entry=response.entry[first]))
    return replace(fitted, point=point.completed()).of_rows(np.flatnonzero(~response.continued))


def _require_time(time: Covariate, outcome: Outcome) -> None:
    if time.kind == "label" or np.isnan(time.values).any():
        raise DataError(f"order={quoted(time.name)} must hold a number or a date for every row.")
    if time.name == outcome.column:
        raise DataError(
            f"order={quoted(time.name)} is the outcome, and residuals in that order always look "
            "alike. Name the column that holds the time."
        )


def _from_draws(predictions: Predictions, mean: Floats) -> PointModel:
    """Return another sampler's model, with its prediction as the one predictor."""
    from scipy.special import ndtri

    x, y = np.column_stack([np.ones_like(mean), mean - mean.mean()]), predictions.outcome.values
    if predictions.outcome.discrete:
        return DrawnCounts.of(y, x, predictions.predictive)
    score = scores_given_all if "log_lik" in predictions.lacks else left_out_scores
    return PointModel.standard(ndtri(np.clip(score(predictions).pit, 1e-9, 1 - 1e-9)), x)
