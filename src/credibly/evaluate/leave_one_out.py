"""Leave-one-out cross-validation: exact, or by importance sampling with refits where that fails."""

from dataclasses import replace

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.display.progress import Progress
from credibly.errors import ModelError, listing, require_choice
from credibly.evaluate.row_scoring import (
    describe,
    importance_blocks,
    require_posterior,
    scores_given_all,
)
from credibly.evaluate.scorable import Scorable, predictions_of
from credibly.fitting import Predictions
from credibly.stats import Loo
from credibly.stats.psis import collect
from credibly.stats.row_scores import RowScores

MOST_REFITS = 20


def loo(fit: Scorable, method: str = "auto") -> Loo:
    """How well the model predicts each row from all the others.

    `"auto"` is exact where it can be. Otherwise it uses Pareto-smoothed importance sampling, and
    refits without each row for which that is unreliable; past 20 such rows, without several at a
    time. `"psis"` never refits. The design and the priors stay those of the full fit. With
    weights, one copy of a row is left out.
    """
    require_choice("method", method, ["auto", "exact", "psis"])
    predictions = predictions_of(fit)
    require_posterior(predictions)
    if method == "psis":
        return _by_importance(predictions, full=False)[0]
    if predictions.exact_left_out:
        elpd = left_out_scores(predictions, full=False).elpd
        p_loo = scores_given_all(predictions, full=False).elpd - elpd
        return Loo(elpd, p_loo, outcome=predictions.outcome)
    if method == "exact":
        raise ModelError("This model has no exact leave-one-out. Use method='auto'.")
    return repaired(predictions, full=False)[0]


def left_out_scores(predictions: Predictions, full: bool = True) -> RowScores:
    """Unless `full`, only the elpd need be filled in."""
    require_posterior(predictions)
    if predictions.exact_left_out is None:
        return repaired(predictions, full)[1]
    scores = predictions.exact_left_out(full)
    if (undefined := np.isinf(scores.elpd)).any():
        rows = listing(predictions.outcome.index[undefined])
        raise ModelError(
            f"Leave-one-out is undefined: without row {rows}, the model fits the other rows "
            "exactly, so sigma would be 0 and that row impossible. Check the row's value, or give "
            "sigma a prior that rules out 0, such as a lognormal."
        )
    return scores


def left_out_means(predictions: Predictions) -> Floats:
    """For pictures, which plain importance sampling serves well enough."""
    if predictions.exact_left_out is not None or "full" in predictions.memo:
        return left_out_scores(predictions).mean
    require_posterior(predictions)
    blocks = importance_blocks(replace(predictions, independent_draws=True), keep_weights=True)
    return np.concatenate([np.average(each.mean(), 1, psis.weights) for _, each, psis in blocks])


def repaired(predictions: Predictions, full: bool) -> tuple[Loo, RowScores]:
    memo = predictions.memo
    if "full" in memo:
        return memo["full"]
    result, scores = _by_importance(predictions, full)
    assert result.psis is not None
    # A row whose likelihood never varies has no k, and needs no correction.
    doubtful = np.flatnonzero(result.psis.unreliable & (result.psis.mcse > 0))
    if len(doubtful) and predictions.refit and not predictions.trouble:
        if "refits" not in memo:
            memo["refits"] = _refits(predictions, doubtful)
        methods, mcse = np.full(len(scores.elpd), "psis", dtype=object), result.psis.mcse.copy()
        for rows, refitted, errors in memo["refits"]:
            methods[rows], mcse[rows] = "refit" if len(rows) == 1 else "joint refit", errors
            for name, values in vars(refitted).items():
                getattr(scores, name)[rows] = values
        result = replace(
            result,
            row_elpd=scores.elpd.copy(),
            row_p_loo=result.row_elpd + result.row_p_loo - scores.elpd,
            psis=replace(result.psis, mcse=mcse),
            row_methods=methods,
        )
    if full:
        memo["full"] = result, scores
    return result, scores


def _by_importance(predictions: Predictions, full: bool) -> tuple[Loo, RowScores]:
    scores, blocks = RowScores.empty(len(predictions.outcome.values)), []
    for block, each, psis in importance_blocks(predictions, keep_weights=full):
        scores.elpd[block] = psis.elpd
        if psis.weights is not None:
            describe(scores, block, predictions, each, psis.weights)
        blocks.append(replace(psis, weights=None))
    result = collect(blocks, predictions.log_lik.draws)
    return replace(
        result, outcome=predictions.outcome, caveat=predictions.caveat, trouble=predictions.trouble
    ), scores


def _refits(predictions: Predictions, rows: Ints) -> list[tuple[Ints, RowScores, Floats]]:
    """Each set of rows, its scores and their Monte Carlo errors. Neighbours are kept apart."""
    assert predictions.refit is not None
    sets = [rows[start::MOST_REFITS] for start in range(min(len(rows), MOST_REFITS))]
    results = []
    with Progress() as progress:
        for held in progress.over("Refitting without influential rows", sets):
            try:
                without = predictions.refit(held)
            except ModelError:  # Such as a perfect fit. The rows stay marked as unreliable.
                continue
            if not without.trouble:
                scores = scores_given_all(without)
                ratios = np.exp(without.log_lik.values[:, without.log_lik.usable] - scores.elpd)
                results.append((held, scores, ratios.std(axis=0) / np.sqrt(len(ratios))))
    return results
