"""Leave-one-out for draws with a sandwich covariance: whole clusters, a fold of them at a time."""

from functools import partial

import numpy as np

from credibly.arrays import Ints
from credibly.errors import counted
from credibly.predict import Predictions
from credibly.scoring.importance import LeftOut
from credibly.scoring.monte_carlo import mcse_of_held_out
from credibly.scoring.quantiles import quantile_scores
from credibly.scoring.row_scoring import scores_given_all
from credibly.stats import Loo
from credibly.stats.loo_result import Scheme
from credibly.stats.outcome import Outcome
from credibly.stats.row_scores import RowScores
from credibly.workers import Workers


def units_left_out(outcome: Outcome) -> str:
    """Return what cross-validation predicts: rows, or under a design with clusters, those."""
    if outcome.sampling is None or not outcome.sampling.has_clusters:
        return Scheme().predicts
    return f"each of {counted(outcome.sampling.stages[0].count()[0], 'cluster')} from the others"


def by_folds(workers: Workers[Predictions], folds: Ints, full: bool) -> LeftOut:
    """Score each fold's rows from the posterior without them."""
    predictions = workers.shared
    outcome, scores = predictions.outcome, RowScores.empty(len(folds))
    sets = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
    parts = workers.map("Leaving rows out", partial(_of_fold, full=full), sets, threads=False)
    for rows, (own, _, _) in zip(sets, parts, strict=True):
        scores.put(rows, own)
    if outcome.quantile is not None:
        scores = quantile_scores(scores.mean, outcome)
    given_all, predicts = scores_given_all(predictions, full), units_left_out(outcome)
    title = Scheme().title if predicts == Scheme().predicts else "Leave-cluster-out"
    troubles = (f"In one refit: {trouble}" for _, _, trouble in parts if trouble)
    result = Loo(
        scores.elpd,
        given_all.elpd - scores.elpd,
        outcome=outcome,
        trouble=predictions.trouble or next(troubles, None),
        scheme=Scheme("folds", predicts, title, folds, f"in {len(sets)} folds"),
        folds_mcse=float(np.linalg.norm([error for _, error, _ in parts])),
    )
    return LeftOut(result, scores, given_all)


def _of_fold(
    predictions: Predictions, rows: Ints, full: bool
) -> tuple[RowScores, float, str | None]:
    """Return the rows' scores, their total's Monte Carlo error, and any trouble."""
    assert predictions.refits is not None
    without, copies = predictions.refits.without(rows), predictions.outcome.weights_or_ones[rows]
    scores = scores_given_all(without, full)
    return scores, mcse_of_held_out(without, scores.elpd, copies), without.trouble
