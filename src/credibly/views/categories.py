"""An outcome in categories: how often each occurs, against its predicted probability."""

from dataclasses import dataclass

import numpy as np

from credibly.arrays import Floats
from credibly.predict import Predictions
from credibly.scoring.row_scoring import require_posterior
from credibly.scoring.scorable import Scorable
from credibly.stats.intervals import quantile_bins
from credibly.stats.psis import psis_block
from credibly.views.fitted import predictions_to_leave_out
from credibly.workers import in_threads


@dataclass(frozen=True, eq=False)
class CategoryBins:
    """Per bin of rows: the category's predicted and observed share, and 2 standard errors."""

    category: str
    predicted: Floats
    observed: Floats
    margins: Floats


def calibration_by_category(model: Scorable, bins: int | None) -> list[CategoryBins]:
    predictions = predictions_to_leave_out(model)
    require_posterior(predictions)
    assert predictions.categories is not None
    y = predictions.outcome.values
    weights = predictions.outcome.effective_weights(y)
    count = bins or int(np.clip(np.sqrt(weights.sum()) / 4, 3, 10))
    left_out, fitted = _probabilities(predictions)
    found = []
    for code, name in enumerate(predictions.categories):
        # Among equal rows, left-out predictions differ only by the row's own outcome.
        p, key = left_out[code], (left_out if predictions.rows_are_linked else fitted)[code]
        places = quantile_bins(key, count)
        size, predicted, observed, variance = (
            np.bincount(places, weights * values) for values in (1, p, y == code, p * (1 - p))
        )
        margins = 1.96 * np.sqrt(variance) / size
        found.append(CategoryBins(str(name), predicted / size, observed / size, margins))
    return found


def _probabilities(predictions: Predictions) -> Floats:
    """Return the probabilities as categories x rows, twice: with each row left out, and fitted."""

    def of_span(span: slice) -> Floats:
        parts = []
        for block, each in predictions.distributions(span):
            log_lik, shares = (
                each.log_density(predictions.outcome.values[block]),
                each.probabilities(),
            )
            weights = psis_block(log_lik, keep_weights=True, first_row=block.start).weights
            assert weights is not None
            parts.append([(shares * weights).sum(axis=2), shares.mean(axis=2)])
        return np.concatenate(parts, axis=2)

    return np.concatenate(in_threads("Leaving rows out", of_span, predictions.spans), axis=2)
