"""Each row's predictive scores: given all the fitted rows, or with the row left out."""

import numpy as np

from credibly.arrays import Floats
from credibly.errors import ModelError, listing
from credibly.fitting import Predictions
from credibly.stats.row_scores import RowScores


def require_posterior(predictions: Predictions) -> None:
    if predictions.prior_only:
        raise ModelError(
            "These draws come from the priors alone, so no row was fitted that could be left out. "
            "Use .update(prior_only=False)."
        )


def left_out_scores(predictions: Predictions, full: bool = True) -> RowScores:
    """Unless `full`, only the elpd is filled in."""
    require_posterior(predictions)
    assert predictions.exact_left_out is not None
    scores = predictions.exact_left_out(full)
    if (undefined := np.isinf(scores.elpd)).any():
        rows = listing(predictions.outcome.index[undefined])
        raise ModelError(
            f"Leave-one-out is undefined: without row {rows}, the model fits the other rows "
            "exactly, so sigma would be 0 and that row impossible. Check the row's value, or give "
            "sigma a prior that rules out 0, such as a lognormal."
        )
    return scores


def scores_given_all(predictions: Predictions, full: bool = True) -> RowScores:
    assert predictions.exact is not None
    scores = predictions.exact(full)
    # With a coefficient for every row, the in-sample density has no finite mean, since sigma may
    # be as small as it likes. The mean over the draws, which other tools report, stands in.
    if (unbounded := np.isinf(scores.elpd)).any():
        log_lik = predictions.log_lik
        from_draws = log_lik.per_row(lambda _, draws: _log_mean_exp(draws))[log_lik.usable]
        scores.elpd[unbounded] = from_draws[unbounded]
    return scores


def _log_mean_exp(values: Floats) -> Floats:
    top = values.max(axis=1)
    return top + np.log(np.exp(values - top[:, None]).mean(axis=1))
