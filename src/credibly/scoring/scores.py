"""The table of predictive scores, each with its standard error."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from credibly.display import Block, Grid, Table, Text, fixed, matching
from credibly.errors import counted
from credibly.predict.subjects import by_subject
from credibly.scoring.categories import for_categories
from credibly.scoring.censored import WITHHELD
from credibly.scoring.classification import binary_scores
from credibly.scoring.leave_one_out import left_out
from credibly.scoring.quantiles import check_losses
from credibly.scoring.row_scoring import require_posterior, scores_given_all
from credibly.scoring.scorable import Scorable, predictions_of
from credibly.scoring.soundness import NO_CRPS, NO_MEAN, has_crps, has_mean
from credibly.stats import weighted
from credibly.stats.outcome import Outcome
from credibly.stats.row_scores import RowScores

_COVERAGES = {"coverage_50": 0.5, "coverage_90": 0.9, "coverage_95": 0.95}
_BETTER = {
    "below": "near the quantile",
    **dict.fromkeys(["elpd", "r2", "accuracy", "auc"], "higher"),
    **dict.fromkeys(["rmse", "mae", "crps", "rps", "brier", "check_loss"], "lower"),
    **{name: f"near {width:.2f}" for name, width in _COVERAGES.items()},
}


def score(
    fit: Scorable, data: Any = None, seed: int | None = None, *, executor: Any = None
) -> Table:
    """Return a table of predictive scores, on the scale of the model's outcome.

    Its rows are `elpd r2 rmse mae crps coverage_50 coverage_90 coverage_95`. `estimate` and its
    `se` are leave-one-out, or held-out with `data`. `in_sample` is the same score on the fitted
    rows, which flatters the model. `elpd` is a sum over rows. `r2` (1 - RSS / TSS), `rmse` and
    `mae` are those of the predictive mean. For a discrete outcome, coverage is randomised, so that
    a right model reaches the nominal share. A score that a few extreme draws would decide is NaN,
    and the printout says why. `executor` is as in `loo`. A yes-or-no outcome also gets `brier` and
    `auc`. A quantile has `elpd`, its mean `check_loss`, and the share of the rows `below` it.
    """
    own = predictions_of(fit, None, seed)
    require_posterior(own)
    if data is None:
        without = left_out(own, executor=executor)
        scored, rows, kind = own, without.scores, without.result.scheme.title
        cautions = without.result.cautions()
    else:
        scored = predictions_of(fit, data, seed)
        rows, kind, cautions = scores_given_all(scored, executor=executor), "Held-out", []
    rows, in_sample = (
        _sound(rows, scored.outcome),
        _sound(scores_given_all(own, executor=executor), own.outcome),
    )
    is_censored = scored.outcome.is_partial or own.outcome.is_partial
    withheld = (
        [WITHHELD] if is_censored else [] if own.outcome.quantile else _reasons(rows, in_sample)
    )
    frame = pd.DataFrame.from_dict(
        for_categories(_totals(rows, scored.outcome), rows, scored),
        "index",
        columns=["estimate", "se"],
    )
    frame["in_sample"] = [
        value
        for value, _ in for_categories(_totals(in_sample, own.outcome), in_sample, own).values()
    ]
    if (subjects := by_subject(scored)) is not scored or by_subject(own) is not own:
        # A subject's rows are left out together, and count as one in the standard error.
        with_all = scores_given_all(by_subject(own), False, executor)
        found = left_out(subjects, False, executor) if data is None else None
        each = found.scores if found else scores_given_all(subjects, False, executor)
        in_all = float(weighted.total(with_all.elpd, by_subject(own).outcome.weights))
        frame.loc["elpd"] = [*_totals(each, subjects.outcome)["elpd"], in_all]
        cautions = found.result.cautions() if found else []
    if own.has_single_trials and scored.has_single_trials:
        given_all = (in_sample if data is None else rows).mean
        fitted = binary_scores(own.outcome, in_sample.mean, in_sample.mean)
        for name, pair in binary_scores(scored.outcome, rows.mean, given_all).items():
            frame.loc[name] = [*pair, fitted[name][0]]
    title = f"{kind} scores for {scored.outcome.label}, on {counted(len(rows.elpd), 'row')}"
    if scored.outcome.weights is not None:
        title += "; the rows count by their weights"
    elif own.outcome.weights is not None:
        title += "; the fitted rows count by their weights, and these have none"
    if incomplete := np.count_nonzero(~scored.usable):
        title += f" ({incomplete:,} more dropped for missing values, or for no weight or trials)"
    table = Table.of(
        frame,
        partial(_blocks, title=title, cautions=[*map(Text, withheld), *cautions]),
        own.trouble,
    )
    table.attrs["withheld"] = withheld
    table.attrs["kind"] = kind.lower()
    return table


def _sound(rows: RowScores, outcome: Outcome) -> RowScores:
    """Put NaN for the means, or the CRPS, if a few draws decide them or rows are censored."""
    unknown = np.full_like(rows.mean, np.nan)
    if outcome.is_partial:
        return replace(rows, mean=unknown, crps=unknown)
    return replace(
        rows,
        mean=rows.mean if has_mean(rows.mean, rows.mean_tail, outcome) else unknown,
        crps=rows.crps if has_crps(rows, outcome) else unknown,
    )


def _reasons(*columns: RowScores) -> list[str]:
    reasons = []
    if any(np.isnan(rows.mean).any() for rows in columns):
        reasons.append(f"Where r2, rmse and mae are not given, {NO_MEAN}.")
    if any(np.isnan(rows.crps).any() for rows in columns):
        reasons.append(f"Where crps is not given, {NO_CRPS}.")
    if reasons:
        reasons[-1] += " The elpd and coverage still hold. Tighter priors or more rows may help."
    return reasons


def _totals(rows: RowScores, outcome: Outcome) -> dict[str, tuple[float, float]]:
    """Return each score with its standard error, by the delta method for `r2` and `rmse`."""
    y, weights, average = outcome.values, outcome.weights, outcome.average
    elpd = float(weighted.total(rows.elpd, weights)), outcome.se_of_total(rows.elpd)
    if outcome.quantile is not None:
        losses, below = check_losses(rows.mean, outcome), 1.0 * (y < rows.mean)
        return {"elpd": elpd, "check_loss": average(losses), "below": average(below)}
    squared_error, squared_spread = (y - rows.mean) ** 2, (y - weighted.mean(y, weights)) ** 2
    (mse, mse_se), (spread, _) = average(squared_error), average(squared_spread)
    r2 = (math.nan, math.nan)
    if y.min() < y.max():
        r2 = 1 - mse / spread, average(squared_error - mse / spread * squared_spread)[1] / spread
    return {
        "elpd": elpd,
        "r2": r2,
        "rmse": (math.sqrt(mse), mse_se / (2 * math.sqrt(mse)) if mse else 0.0),
        "mae": average(np.abs(y - rows.mean)),
        "crps": average(rows.crps),
        **{
            name: average(1.0 * (np.abs(rows.pit - 0.5) <= width / 2))
            for name, width in _COVERAGES.items()
        },
    }


def _blocks(frame: pd.DataFrame, title: str, cautions: list[Text]) -> list[Block]:
    rows = []
    for name, *values in frame.itertuples():
        if name in {"rmse", "mae", "crps", "check_loss"}:
            cells = matching(values, values[1])
        else:
            cells = [fixed(value, 1 if name == "elpd" else 3) for value in values]
        rows.append([name, *cells, _BETTER[name]])
    return [Text(title), Grid(["", *frame.columns, "better"], rows), *cautions]
