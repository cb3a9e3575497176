"""The scores of a predicted quantile, which all follow from the check loss (Koenker, 2005)."""

from dataclasses import replace

import numpy as np

from credibly.arrays import Floats
from credibly.errors import ModelError
from credibly.stats import weighted
from credibly.stats.outcome import Outcome
from credibly.stats.row_scores import RowScores


def require_distribution(outcome: Outcome, what: str) -> None:
    """Raise if the model predicts only a quantile."""
    if outcome.quantile is not None:
        raise ModelError(
            f"{what} judges more of the outcome's distribution than the one quantile that this "
            "model predicts. score gives its check loss, and the share of the rows below it."
        )


def check_losses(predicted: Floats, outcome: Outcome) -> Floats:
    """Return each row's error, times q if the outcome is above the quantile and else 1 - q."""
    assert outcome.quantile is not None
    errors = outcome.values - predicted
    return errors * (outcome.quantile - (errors < 0))


def losses_as_elpd(losses: Floats, q: float, weights: Floats | None) -> Floats:
    """Return the asymmetric Laplace's log densities, with the mean loss as its scale.

    Their total falls as the mean loss rises, and depends on nothing else.
    """
    scale = max(float(weighted.mean(losses, weights)), 1e-300)
    return np.asarray(np.log(q * (1 - q) / scale) - losses / scale)


def quantile_scores(predicted: Floats, outcome: Outcome) -> RowScores:
    """Return the rows' scores, with the predicted quantile in place of the mean."""
    assert outcome.quantile is not None
    elpd = losses_as_elpd(check_losses(predicted, outcome), outcome.quantile, outcome.weights)
    return replace(RowScores.empty(len(elpd)), elpd=elpd, mean=predicted, mean_tail=0 * elpd)
