"""Each row's predictive scores: given all the fitted rows, or with the row left out."""

from collections.abc import Iterator

import numpy as np

from credibly.arrays import Floats
from credibly.errors import ModelError
from credibly.fitting import Predictions
from credibly.fitting.predictions import Distributions
from credibly.stats.psis import PsisBlock, psis_block, relative_efficiency
from credibly.stats.row_scores import RowScores

# A rank among fewer draws than this, on either side of y, is too coarse to be a probability.
_FEWEST_DRAWS_BESIDE = 100


def require_posterior(predictions: Predictions) -> None:
    if predictions.prior_only:
        raise ModelError(
            "These draws come from the priors alone, so no row was fitted that could be left out. "
            "Use .update(prior_only=False)."
        )


def importance_blocks(
    predictions: Predictions, keep_weights: bool
) -> Iterator[tuple[slice, Distributions, PsisBlock]]:
    for block, each in predictions.distributions():
        log_lik = each.log_density(predictions.outcome.values[block])
        r_eff: Floats | float = 1.0
        if not predictions.independent_draws:
            r_eff = relative_efficiency(log_lik, predictions.log_lik.chains)
        yield (
            block,
            each,
            psis_block(log_lik, r_eff, keep_weights=keep_weights, first_row=block.start),
        )


def scores_given_all(predictions: Predictions, full: bool = True) -> RowScores:
    y = predictions.outcome.values
    scores = predictions.exact(full) if predictions.exact else RowScores.empty(len(y))
    # With a coefficient for every row, the exact in-sample density is infinite, since sigma may be
    # as small as it likes. The mean over the draws, which other tools report, stands in.
    lacking = ~np.isfinite(scores.elpd)
    for block, each in predictions.distributions() if lacking.any() else ():
        if "log_lik" not in predictions.lacks or not full:
            np.copyto(
                scores.elpd[block], _log_mean_exp(each.log_density(y[block])), where=lacking[block]
            )
        if predictions.exact is None and full:
            size = predictions.log_lik.draws
            describe(scores, block, predictions, each, np.full((len(y[block]), size), 1 / size))
    return scores


def describe(
    scores: RowScores, block: slice, predictions: Predictions, each: Distributions, weights: Floats
) -> None:
    """The mean, CRPS and PIT under rows x draws of weights. A discrete PIT is randomised."""
    y, discrete = predictions.outcome.values[block], predictions.outcome.discrete
    scores.mean[block] = (weights * each.mean()).sum(axis=1)
    errors = each.simulate() - y[:, None]
    below, up_to = (weights * (errors < 0)).sum(axis=1), (weights * (errors <= 0)).sum(axis=1)

    order = np.argsort(errors, axis=1)
    errors, ordered = np.take_along_axis(errors, order, 1), np.take_along_axis(weights, order, 1)
    middles = np.cumsum(ordered, axis=1) - ordered / 2
    scores.crps[block] = 2 * (ordered * errors * ((errors > 0) - middles)).sum(axis=1)

    coarse = np.minimum(up_to, 1 - below) * weights.shape[1] < _FEWEST_DRAWS_BESIDE
    if coarse.any():
        up_to[coarse] = (weights[coarse] * each.cdf(y, coarse)).sum(axis=1)
        below[coarse] = (
            (weights[coarse] * each.cdf(y - 1, coarse)).sum(axis=1) if discrete else up_to[coarse]
        )
    scores.pit[block] = below + each.streams("pit").random(len(y)) * (up_to - below)


def _log_mean_exp(values: Floats) -> Floats:
    top = np.maximum(values.max(axis=1), np.finfo(float).min)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(values - top[:, None]).mean(axis=1))
