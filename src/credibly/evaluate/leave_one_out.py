"""Leave-one-out cross-validation: exact where the model allows, else by importance sampling."""

from collections.abc import Iterable
from dataclasses import replace

from credibly.errors import ModelError, require_choice
from credibly.evaluate.row_scoring import (
    importance_blocks,
    left_out_scores,
    require_posterior,
    scores_given_all,
)
from credibly.evaluate.scorable import Scorable, predictions_of
from credibly.fitting import Predictions
from credibly.stats import Loo
from credibly.stats.psis import PsisBlock, collect


def loo(fit: Scorable, method: str = "auto") -> Loo:
    """How well the model predicts each row from all the others.

    `"auto"` is exact where it can be; `"psis"` is Pareto-smoothed importance sampling. The design
    and the priors stay those of the full fit. With weights, one copy of a row is left out.
    """
    require_choice("method", method, ["auto", "exact", "psis"])
    predictions = predictions_of(fit)
    require_posterior(predictions)
    if method != "psis" and predictions.exact_left_out:
        elpd = left_out_scores(predictions, full=False).elpd
        p_loo = scores_given_all(predictions, full=False).elpd - elpd
        return Loo(elpd, p_loo, outcome=predictions.outcome)
    if method == "exact":
        raise ModelError("This model has no exact leave-one-out. Use method='auto'.")
    return psis_result(predictions, (psis for *_, psis in importance_blocks(predictions, False)))


def psis_result(predictions: Predictions, blocks: Iterable[PsisBlock]) -> Loo:
    result = collect(blocks, predictions.log_lik.draws)
    return replace(
        result, outcome=predictions.outcome, caveat=predictions.caveat, trouble=predictions.trouble
    )
