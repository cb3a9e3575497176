"""Each row's outcome beside its prediction."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats
from credibly.errors import ModelError
from credibly.predict import Predictions
from credibly.predict.covariates import Covariate
from credibly.scoring.cache import results_for
from credibly.scoring.categories import on_an_axis, require_numbers
from credibly.scoring.row_scoring import scores_given_all
from credibly.scoring.scorable import ClosedForm, Scorable, closed_form, predictions_of
from credibly.stats.intervals import as_widths

# Past this many rows x draws, a picture is made from a random share of the draws.
MOST_CELLS = 20_000_000
_FEWEST_DRAWS, _FEWEST_TO_REWEIGHT = 50, 200


@dataclass(frozen=True, eq=False)
class Fitted:
    """Each row's outcome `y` beside its predicted `mean`, which any `bounds` are for.

    `sd` is that of the noise, and is one number if it is the same for all rows.
    """

    label: str
    table: pd.DataFrame
    y: Floats
    mean: Floats
    sd: Floats
    censored: Bools
    bounds: tuple[Floats, Floats] | None = None
    weights: Floats | None = None

    @property
    def residuals(self) -> Floats:
        return self.y - self.mean

    def along(self, x: str | None) -> Covariate:
        """Return a column of the table, in the model or not; by default, the prediction."""
        if x is None:
            return Covariate(f"Predicted {self.label}", "number", self.mean)
        return Covariate.of(self.table, x)


def draws_for(rows: int) -> int:
    """Return how many draws a plot of so many rows can afford."""
    return max(_FEWEST_DRAWS, MOST_CELLS // rows)


def thinned_predictions(
    model: Scorable, data: Any = None, seed: int | None = None, fewest: int = 0
) -> Predictions:
    predictions = predictions_of(model, data, seed)
    draws = max(fewest, draws_for(len(predictions.outcome.values)))
    is_large = draws < predictions.draws
    return predictions_of(model, data, seed, draws) if is_large else predictions


def predictions_to_leave_out(model: Scorable, seed: int | None = None) -> Predictions:
    """Return thinned predictions, unless leave-one-out is exact or cached and so costs nothing."""
    predictions = predictions_of(model, None, seed)
    if predictions.exact or "full" in results_for(predictions):
        return predictions
    return thinned_predictions(model, None, seed, _FEWEST_TO_REWEIGHT)


def _typical_sd(_: object, variances: Floats) -> Floats:
    """Return the mean over draws, or with tails so long that some are infinite, the median."""
    sds = np.sqrt(variances)
    return sds.mean(axis=1) if np.isfinite(sds).all() else np.median(sds, axis=1)


def fitted_rows(model: Scorable, data: Any = None, width: float | None = None) -> Fitted:
    if least_squares := closed_form(model):
        return _least_squares(least_squares, data, width)
    predictions = thinned_predictions(model, data, fewest=_FEWEST_TO_REWEIGHT * (width is not None))
    require_numbers(predictions, "A prediction on an axis", order_will_do=True)
    if width is not None:
        require_numbers(predictions, "A residual's interval")
    outcome, expected = predictions.outcome, predictions.expected
    label, first = on_an_axis(predictions)
    usable = expected.usable
    if outcome.quantile is not None:
        sd = np.full(1, np.nan)
    elif predictions.exact_variance:
        sd = predictions.variance.per_row(_typical_sd)[usable]
    else:
        sd = (
            np.full(1, np.nan)
            if "predictive" in predictions.lacks
            else np.sqrt([predictions.variance.per_row(lambda _, d: d.mean(axis=1)).mean()])
        )
    mean = predictions.centre.per_row(lambda _, draws: draws.mean(axis=1))[usable]
    bounds = None
    if width is not None:
        summary = expected.summary(as_widths(width)[0])[usable]
        bounds = summary["lower"].to_numpy(), summary["upper"].to_numpy()
    is_constant = np.allclose(sd, sd[0], rtol=1e-9, atol=0, equal_nan=True)
    return Fitted(
        label,
        expected.table[usable],
        first + outcome.values,
        first + mean,
        sd[0] if is_constant else sd,
        outcome.censored,
        bounds,
        outcome.unequal_weights,
    )


def quantile_residuals(model: Scorable) -> Fitted:
    """Return quantile residuals in the outcome's place, standard normal under the model."""
    from scipy.special import ndtri

    predictions = thinned_predictions(model)
    outcome, scores = predictions.outcome, scores_given_all(predictions)
    residuals = ndtri(scores.pit.clip(1e-15, 1 - 1e-15))
    table = predictions.table
    return Fitted(outcome.label, table, residuals, scores.mean, np.ones(()), outcome.censored)


def _least_squares(model: ClosedForm, data: Any, width: float | None) -> Fitted:
    table = model.augment(data, "confidence", width or 0.95)
    if ".resid" not in table or table[".resid"].isna().all():
        raise ModelError(f"The new rows need the outcome, {model.observed.name}, for this plot.")
    table = table.dropna(subset=".resid")
    mean, residuals, lower, upper = (
        table[name].to_numpy() for name in (".fitted", ".resid", ".lower", ".upper")
    )
    return Fitted(
        str(model.observed.name),
        table,
        mean + residuals,
        mean,
        model.glance()["sigma"].to_numpy()[0] / np.sqrt(model.precisions if data is None else 1),
        np.zeros(len(mean), bool),
        (lower, upper) if width else None,
    )
