"""Leave-one-out cross-validation: exact, or by importance sampling with refits where that fails."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.errors import ModelError, listing, require_choice
from credibly.predict import Predictions
from credibly.predict.subjects import by_subject
from credibly.scoring.cache import results_for
from credibly.scoring.folds import by_folds
from credibly.scoring.importance import LeftOut, by_importance, importance_means
from credibly.scoring.row_scoring import (
    exact_given_all,
    exact_spans,
    require_posterior,
    scores_given_all,
    with_finite_density,
)
from credibly.scoring.scorable import Scorable, predictions_of
from credibly.stats import Loo
from credibly.stats.bridge import bridged
from credibly.stats.row_scores import RowScores
from credibly.workers import Workers

MOST_REFITS, _MOST_SLOW_REFITS = 20, 5


def loo(fit: Scorable, method: str = "auto", *, executor: Any = None) -> Loo:
    """Return how well the model predicts each row from all the others.

    `"auto"` is exact where it can be. Otherwise it uses Pareto-smoothed importance sampling, with
    the effects of a row's own groups integrated out if those are small. Where Pareto k is still
    high it refits without the row; past 20 refits, without several rows at a time. `"psis"` is
    plain importance sampling on every draw, which flatters small groups. The design and the priors
    stay those of the full fit. With weights, one copy of a row is left out, and under a
    survey's design its whole cluster. `executor`, from
    `concurrent.futures` or a Dask client, takes the blocks of rows and the refits. With
    `cluster(id)`, a subject's rows are left out together, and the result is by subject.
    """
    require_choice("method", method, ["auto", "exact", "psis"])
    predictions = by_subject(predictions_of(fit))
    require_posterior(predictions)
    if method == "psis" and _folds(predictions) is not None:
        raise ModelError(
            "Importance sampling cannot leave rows out of a survey's or a quantile's draws, which "
            "do not follow the likelihood. Use method='auto'."
        )
    if method == "psis":
        predictions = copy(predictions)
        predictions.condensed = None
        return by_importance(Workers(predictions, executor), full=False, integrate=False).result
    if method == "exact" and predictions.exact is None:
        raise ModelError("This model has no exact leave-one-out. Use method='auto'.")
    # A copy, so that changes to one result's `pointwise` do not show in the next.
    return replace(left_out(predictions, False, executor).result)


def loo_without_refits(fit: Scorable, executor: Any = None) -> Loo:
    """Return `loo`'s result with no refits, so that rows with a high Pareto k stay unreliable."""
    predictions = by_subject(predictions_of(fit))
    if predictions.exact is not None or _folds(predictions) is not None:
        return loo(fit, executor=executor)
    return by_importance(Workers(predictions, executor), full=False, integrate=True).result


def left_out(predictions: Predictions, full: bool = True, executor: Any = None) -> LeftOut:
    """Score each row given the others, and cache it. Unless `full`, only the elpd is needed."""
    require_posterior(predictions)
    workers, memo = Workers(predictions, executor), results_for(predictions)
    key = "full" if full or "full" in memo else "elpd"
    if key not in memo and (folds := _folds(predictions)) is not None:
        memo[key] = by_folds(workers, folds, full)
    elif key not in memo:
        memo[key] = (_exactly if predictions.exact else _repaired)(workers, full)
    return memo[key]


def _folds(predictions: Predictions) -> Ints | None:
    return predictions.refits.folds if predictions.refits else None


def left_out_scores(predictions: Predictions) -> RowScores:
    return left_out(predictions).scores


def left_out_means(predictions: Predictions) -> Floats:
    """Return each row's mean when it is left out, for plots, which need no refits."""
    if predictions.exact or "full" in results_for(predictions) or _folds(predictions) is not None:
        return left_out_scores(predictions).mean
    require_posterior(predictions)
    if predictions.own_groups is not None and predictions.own_groups.in_small_group.any():
        return by_importance(Workers(predictions), full=True, integrate=True).scores.mean
    return importance_means(predictions)


def _exactly(workers: Workers[Predictions], full: bool) -> LeftOut:
    predictions = workers.shared
    task = partial(_exact_span, full=full)
    parts = workers.map("Leaving rows out", task, exact_spans(predictions))
    scores, given_all = map(RowScores.joined, zip(*parts, strict=True))
    if (undefined := np.isinf(scores.elpd)).any():
        rows = listing(predictions.outcome.index[undefined])
        raise ModelError(
            f"Leave-one-out is undefined: without row {rows}, the model fits the other rows "
            "exactly, so sigma would be 0 and that row impossible. Check the row's value, or give "
            "sigma a prior that rules out 0, such as a lognormal."
        )
    given_all = with_finite_density(given_all, predictions)
    result = Loo(scores.elpd, given_all.elpd - scores.elpd, outcome=predictions.outcome)
    return LeftOut(result, scores, given_all)


def _exact_span(predictions: Predictions, span: slice, full: bool) -> tuple[RowScores, RowScores]:
    assert predictions.exact is not None
    return predictions.exact.left_out(span, full), exact_given_all(predictions, span, full)


def _repaired(workers: Workers[Predictions], full: bool) -> LeftOut:
    predictions, first = workers.shared, by_importance(workers, full, integrate=True)
    result, scores, memo = first.result, first.scores, results_for(predictions)
    assert result.psis is not None
    # A row whose likelihood never varies has no k, and needs no correction.
    doubtful = np.flatnonzero(result.unreliable & (result.psis.mcse > 0))
    if not len(doubtful) or predictions.refits is None or predictions.trouble:
        return first
    # Neighbours are kept apart.
    most = _MOST_SLOW_REFITS if predictions.has_slow_refits else MOST_REFITS
    sets = [doubtful[start::most] for start in range(min(len(doubtful), most))]
    if "refits" not in memo:
        label = "Refitting without influential rows"
        memo["refits"] = workers.map(label, _refit, sets, threads=False)
    methods, mcse = result.pointwise["method"].to_numpy(object, copy=True), result.psis.mcse.copy()
    for rows, refit in zip(sets, memo["refits"], strict=True):
        if refit is not None:
            scores.put(rows, refit[0])
            methods[rows], mcse[rows] = "refit" if len(rows) == 1 else "joint refit", refit[1]
    result = replace(
        result,
        row_elpd=scores.elpd,
        row_p_loo=first.given_all.elpd - scores.elpd,
        psis=replace(result.psis, mcse=mcse),
        row_methods=methods,
    )
    return replace(first, result=result)


def _refit(predictions: Predictions, rows: Ints) -> tuple[RowScores, Floats] | None:
    """Return some rows' scores from a refit, with their Monte Carlo errors; None if it fails."""
    assert predictions.refits is not None
    try:
        without = predictions.refits.without(rows)
    except ModelError:  # Such as a perfect fit.
        return None
    if without.trouble:
        return None
    scores, log_lik = scores_given_all(without), without.log_lik
    if len(rows) == 1:
        ((block, fitted),) = predictions.distributions(slice(int(rows[0]), int(rows[0]) + 1))
        with_it = fitted.log_density(predictions.outcome.values[block])[0]
        scores.elpd[0], error = bridged(next(log_lik.source())[1][0], with_it)
        return scores, np.array([error])
    spreads = log_lik.per_row(lambda at, draws: np.exp(draws - scores.elpd[at, None]).std(axis=1))
    return scores, spreads[log_lik.usable] / np.sqrt(log_lik.draws)
