"""Each row's predictive scores from its draws, as they are or reweighted."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from credibly.arrays import Floats, Ints, log_mean_exp, row_blocks, row_spans
from credibly.errors import ModelError
from credibly.predict import Predictions
from credibly.predict.predictions import RowDistribution
from credibly.scoring.cache import results_for
from credibly.scoring.categories import describe_categories
from credibly.scoring.quantiles import quantile_scores
from credibly.stats.crps import sorted_crps
from credibly.stats.row_scores import RowScores
from credibly.stats.tail_parts import beyond_tails, crps_tail
from credibly.workers import Workers

# A rank among fewer draws than this, on either side of y, is too coarse to be a probability. Only
# one side of this limit is noisy, so it lies well clear of a 95% interval's end in 4,000 draws.
_FEWEST_DRAWS_BESIDE = 140
# An exact score costs about as much as this many draws.
_EXACT_CELLS = 50
# The least effective share of the condensed draws, when they are weighted by a row's likelihood.
_LEAST_EVENNESS = 0.5


def require_posterior(predictions: Predictions) -> None:
    if predictions.prior_only:
        raise ModelError(
            "These draws come from the priors alone, so no row was fitted that could be left out. "
            "Use .update(prior_only=False)."
        )


def exact_spans(predictions: Predictions) -> list[slice]:
    return row_spans(len(predictions.outcome.values), _EXACT_CELLS)


def scores_given_all(
    predictions: Predictions, full: bool = True, executor: Any = None
) -> RowScores:
    """Score each row given all the fitted ones. Unless `full`, only the elpd is needed."""
    memo = results_for(predictions)
    if known := memo.get("full") or (not full and memo.get("elpd")):
        return known.given_all
    if (outcome := predictions.outcome).quantile is not None:
        expected = (predictions.condensed or predictions).expected
        means = expected.per_row(lambda _, draws: draws.mean(axis=1))
        return quantile_scores(means[expected.usable], outcome)
    run = partial(Workers(predictions, executor).map, "Scoring rows")
    if predictions.exact is None:
        return RowScores.joined(run(partial(_from_draws, full=full), spans_to_score(predictions)))
    parts = run(partial(exact_given_all, full=full), exact_spans(predictions))
    return with_finite_density(RowScores.joined(parts), predictions)


def exact_given_all(predictions: Predictions, span: slice, full: bool) -> RowScores:
    assert predictions.exact is not None
    return predictions.exact.given_all(span, full)


def with_finite_density(scores: RowScores, predictions: Predictions) -> RowScores:
    """Replace infinite exact densities, as of a coefficient for every row, by the draws' own.

    That is since sigma may be as small as it likes. The mean over the draws, which other tools
    report, stands in.
    """
    lacking = ~np.isfinite(scores.elpd)
    for span in predictions.spans if lacking.any() else ():
        if lacking[span].any():
            drawn = _from_draws(predictions, span, full=False).elpd
            np.copyto(scores.elpd[span], drawn, where=lacking[span])
    return scores


def spans_to_score(predictions: Predictions) -> list[slice]:
    return (predictions.condensed or predictions).spans


def _from_draws(predictions: Predictions, span: slice, full: bool) -> RowScores:
    if predictions.condensed is not None:
        return in_sample(predictions, np.arange(span.start, span.stop), full)
    blocks = predictions.distributions(span)
    return RowScores.joined(given_all(predictions, block, each, full) for block, each in blocks)


def given_all(
    predictions: Predictions, rows: slice | Ints, each: RowDistribution, full: bool
) -> RowScores:
    """Score some rows from their distribution `each`, with no draw reweighted."""
    y = predictions.outcome.values[rows]
    (scores,) = describe(predictions, y, each, [None]) if full else [RowScores.empty(len(y))]
    if "log_lik" not in predictions.lacks or not full:
        scores.elpd[:] = log_mean_exp(each.log_density(y))
    return scores


def in_sample(predictions: Predictions, rows: Ints, full: bool) -> RowScores:
    """Score fitted rows from the condensed draws, or from all if few of those make a row likely."""
    few, scores, is_rough = predictions.condensed, RowScores.empty(len(rows)), np.empty(len(rows))
    assert few is not None
    for block in row_blocks(len(rows), few.draws):
        each, y = few.of_rows(rows[block]), few.outcome.values[rows[block]]
        if full:
            scores.put(block, describe(few, y, each, [None])[0])
        with np.errstate(all="ignore"):
            log_lik = each.log_density(y)
            top = log_lik.max(axis=1)
            shares = np.exp(log_lik - top[:, None])
            mean = shares.mean(axis=1)
            scores.elpd[block] = top + np.log(mean)
            is_rough[block] = ~(_LEAST_EVENNESS * np.vecdot(shares, shares) <= few.draws * mean**2)
    rough = np.flatnonzero(is_rough)
    for block in row_blocks(len(rough), predictions.draws):
        again = rows[rough[block]]
        scores.put(rough[block], given_all(predictions, again, predictions.of_rows(again), full))
    return scores


# A draw beyond the computer's numbers leaves a tail part that is not a number, and so no score.
@np.errstate(over="ignore", invalid="ignore")
def describe(
    predictions: Predictions, y: Floats, each: RowDistribution, weightings: Sequence[Floats | None]
) -> list[RowScores]:
    """Return the mean, CRPS and PIT under each rows x draws of weights.

    Where a row has a probability, its PIT is drawn between P(Y < y) and P(Y <= y).
    """
    if predictions.categories is not None:
        shares, uniform = each.probabilities(), each.streams("pit").random(len(y))
        averages = (np.array([_average(share, w) for share in shares]) for w in weightings)
        return [describe_categories(average, y, uniform) for average in averages]
    results = [RowScores.empty(len(y)) for _ in weightings]
    means, uniform = each.mean(), each.streams("pit").random(len(y))
    beyond = None if predictions.is_binary else beyond_tails(means)
    for scores, weights in zip(results, weightings, strict=True):
        scores.mean[:] = _average(means, weights)
        scores.mean_tail[:] = 0 if beyond is None else _average(beyond, weights)
    if predictions.is_binary:
        for scores in results:
            p = scores.mean
            scores.crps[:], scores.crps_tail[:] = (y - p) ** 2, 0
            scores.pit[:] = np.where(y == 1, 1 - p + uniform * p, uniform * (1 - p))
        return results

    errors = each.simulate() - y[:, None]
    order = None
    if any(weights is not None for weights in weightings):
        order = np.argsort(errors, axis=1) + np.arange(len(y))[:, None] * errors.shape[1]
    errors = np.sort(errors, axis=1) if order is None else errors.take(order)
    is_below, is_above = errors < 0, errors > 0
    beside = np.minimum((~is_below).sum(axis=1), (~is_above).sum(axis=1))
    coarse, outcome = beside < _FEWEST_DRAWS_BESIDE, predictions.outcome
    coarse |= outcome.bounds is not None or predictions.is_condensed
    has_steps = outcome.discrete or outcome.masses is not None
    cdfs = [each.cdf_below, each.cdf] if has_steps else [each.cdf]
    ends = [cdf(y, coarse) for cdf in cdfs] if coarse.any() else []

    for scores, weights in zip(results, weightings, strict=True):
        ordered = None if weights is None or order is None else weights.take(order)
        scores.crps_tail[:] = crps_tail(errors, ordered)
        if ordered is None:
            scores.crps[:] = sorted_crps(errors.copy())
        else:
            middles = np.cumsum(ordered, axis=1) - ordered / 2
            scores.crps[:] = 2 * np.vecdot(ordered * errors, is_above - middles)
        if predictions.is_condensed:
            scores.crps[:] -= _excess_of_few(errors, ordered, scores.crps)
        below, up_to = _average(is_below, ordered), 1 - _average(is_above, ordered)
        if ends:
            kept = None if weights is None else weights[coarse]
            below[coarse], up_to[coarse] = _average(ends[0], kept), _average(ends[-1], kept)
        scores.pit[:] = below + uniform * (up_to - below)
    return results


def _excess_of_few(errors: Floats, weights: Floats | None, crps: Floats) -> Floats:
    """Return what the CRPS of draws gains from pairing each with itself, at a distance of 0."""
    own = 1 / errors.shape[1] if weights is None else np.vecdot(weights, weights)
    return (_average(np.abs(errors), weights) - crps) * own / (1 - own)


def _average(values: Any, weights: Floats | None) -> Floats:
    return values.mean(axis=1) if weights is None else np.vecdot(weights, values)
