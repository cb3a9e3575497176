"""The final answer to the first model's question, and its table beside the first answer."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from credibly.advice.checks import Checks
from credibly.advice.suggestion.candidates import Candidate
from credibly.advice.suggestion.correction import holds
from credibly.arrays import Floats
from credibly.display import Block, Grid, Table, Text, with_interval
from credibly.errors import listing
from credibly.estimates import Estimates
from credibly.priors.assignment import find_name
from credibly.stats.intervals import median_and_interval

_NO_DRAWS = np.full(1, np.nan)
_MOST_SHOWN = 12
_DETECTABLE = 0.01
_CORRECTED = "The estimate is corrected by the residuals, under a Bayesian bootstrap."
_COLUMNS = [f"{when}{part}" for when in ("before", "after") for part in ("", "_lower", "_upper")]


def is_in_doubt(model: Candidate, checked: Checks) -> bool:
    """Return whether a model's effects should be checked against the data's own averages.

    They are in doubt if a remedy chose the model's noise, or if it shows a misfit, even one too
    slight to harm predictions. But the data must not undo what a user's own prior does.
    """
    fit = model.fit
    has_new_noise = any(each.remedy and each.remedy.changes_the_noise for each in model.path)
    shows_misfit = bool(checked.findings) or (checked.table["p_value"] <= _DETECTABLE).any()
    own = fit.model.mean.coefficients.names
    has_own_priors = any(find_name(n, own) or fit.model.mean.curve for n in fit.request.priors)
    is_sensitive = any(caution.name == "prior_sensitivity" for caution in checked.cautions)
    heeds_priors = fit.model.shrinkage is not None or (has_own_priors and is_sensitive)
    return bool(has_new_noise or shows_misfit) and not heeds_priors


def corrected_answer(model: Candidate, checked: Checks) -> tuple[Estimates, str] | None:
    """Return the model's effects corrected where they fail their check, and a note; else None."""
    if not is_in_doubt(model, checked) or model.correction is None:
        return None
    correction, estimates = model.correction, model.correction.estimates
    # Rows that stand apart may be mistakes, and the model is there to discount them.
    has_outliers = any(finding.name == "outliers" for finding in model.path)
    terms = correction.contradicted if has_outliers else correction.unconfirmed
    if not terms:
        return None
    chosen = np.array([row.term in terms for row in estimates.rows])
    answer = replace(
        estimates, values=np.where(chosen[:, None], correction.corrected, estimates.values)
    )
    note = (
        f"For {listing(terms)}, the data's own averages do not bear out the model's interval, "
        "which rests on what it assumes about the noise. So the effect is corrected by the "
        "residuals, under a Bayesian bootstrap."
    )
    rows = tuple(
        replace(row, notes=(*row.notes, _CORRECTED)) if is_chosen else row
        for row, is_chosen in zip(estimates.rows, chosen, strict=True)
    )
    alone = greatest_move(estimates, answer)
    return replace(answer, rows=rows), note + f" That moves {alone}." * bool(alone)


def greatest_move(before: Estimates | None, after: Estimates | None) -> str | None:
    """Describe the effect that moved furthest outside its old interval, or return None."""
    if before is None or after is None:
        return None
    moved = np.flatnonzero(~holds(before.values, after.values))
    if not len(moved):
        return None
    old, new = (median_and_interval(each.values[moved], 0.95) for each in (before, after))
    at = np.argmax(np.abs(new - old).max(axis=1) / np.maximum(old[:, 2] - old[:, 1], 1e-300))
    row = before.rows[moved[at]]
    return (
        f"the effect of {row.term} ({', '.join([row.contrast, *row.where])}) from "
        f"{_in_words(old[at])} to {_in_words(new[at])}"
    )


def before_and_after(before: Estimates | None, after: Estimates | None, is_ordered: bool) -> Table:
    """Tabulate two answers to one question. An outcome that `is_ordered` may have a mean."""
    sides = [_draws_by_label(each, is_ordered) for each in (before, after)]
    rows = [
        [
            *key,
            *(x for _, side in sides for x in median_and_interval(side.get(key, _NO_DRAWS), 0.95)),
        ]
        for key in sides[0][1] or sides[1][1]
    ]
    frame = pd.DataFrame(rows, columns=["term", "contrast", *_COLUMNS])
    return Table.of(frame, partial(effect_blocks, title=sides[0][0] or sides[1][0]))


def _draws_by_label(
    estimates: Estimates | None, is_ordered: bool
) -> tuple[str, dict[tuple[str, str], Floats]]:
    """Return the title, and the draws by term and contrast. Numbered ratings give their mean."""
    if estimates is None:
        return "", {}
    categories = pd.Series([row.category for row in estimates.rows], dtype=object)
    scores = pd.to_numeric(categories, errors="coerce").to_numpy(float)
    has_mean = is_ordered and estimates.no_effect == 0 and not np.isnan(scores).any()
    draws: dict[tuple[str, str], Floats] = {}
    for row, score, values in zip(estimates.rows, scores, estimates.values, strict=True):
        where = replace(row, category=None).where if has_mean else row.where
        key = row.term, ", ".join([row.contrast, *where])
        draws[key] = draws.get(key, 0.0) + (score * values if has_mean else values)
    return f"Differences in the mean {estimates.outcome}" if has_mean else estimates.title, draws


def effect_blocks(frame: pd.DataFrame, title: str) -> list[Block]:
    if frame.empty:
        return [Text("The model has no effects to show.")]
    rows = [
        [f"{term}: {contrast}", _in_words(np.array(rest[:3])), _in_words(np.array(rest[3:]))]
        for term, contrast, *rest in frame.head(_MOST_SHOWN).itertuples(index=False)
    ]
    rest = len(frame) - len(rows)
    more = [Text(f"And {rest:,} more, which .effects holds.")] * bool(rest)
    return [Text(f"{title}, with 95% intervals:"), Grid(["", "before", "after"], rows), *more]


def _in_words(effect: Floats) -> str:
    if np.isnan(effect).any():
        return "-"
    return "{} ({} to {})".format(*with_interval(effect.tolist()))
