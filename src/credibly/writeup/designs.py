"""What a reader expects to be told of survival times and of a meta-analysis."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.display import percent, with_interval
from credibly.errors import capitalised, counted, joined
from credibly.estimates import Estimand, Estimates
from credibly.estimates.contrasts import as_mapping
from credibly.estimates.pooling import pooled
from credibly.estimates.scales import has_original
from credibly.families.baseline_knots import event_times
from credibly.formula.follow_up import (
    Counts,
    changing_predictors,
    has_unnamed_subjects,
    one_row_each,
)
from credibly.predict.transforms import Transform, WrittenOutcome
from credibly.regression import Fit
from credibly.stats import weighted
from credibly.stats.intervals import median_and_interval
from credibly.writeup.accounts import Account, levels_of
from credibly.writeup.asked import in_original_times
from credibly.writeup.sentences import (
    Style,
    limits_of,
    quantity,
    sentence,
    size,
    time_in_words,
    where,
)

_MOST_LEVELS, _MOST_COURSES = 4, 6
_EARLY_AND_LATE = np.array([0.1, 0.5, 0.9])
# A time is named only while this share of the rows is still followed.
_STILL_FOLLOWED = 0.1


def events(fit: Fit, style: Style) -> str:
    """Return the sentence that counts the events and the censored times."""
    counts, (one, several) = Counts.of(fit.frame.rows.response, fit.frame.scope), style.voice[:2]
    verb, censored = one if counts.events == 1 else several, counts.censored
    opening = f"There {verb} {counts.events_in_words} in {counted(counts.units, counts.noun)}"
    if counts.remark is None:
        return f"{opening} of follow-up."
    number, verb = f"{censored:,}" if censored else "none", several if censored > 1 else one
    return f"{opening}; {number} {verb} censored{counts.remark}."


def course(account: Account, times: Any, style: Style) -> list[str]:
    """Return the sentences on a changing hazard ratio, at given times or early, midway and late."""
    fit, estimand = account.fit, account.estimand
    if not account.varies_with_time or len(account.estimates.rows) > _MOST_COURSES:
        return []
    ends, has_event, weights = event_times(fit.model.rows.response)
    original = in_original_times(fit, estimand)
    ends = (WrittenOutcome.of(fit.frame).transform.inverse() if original else Transform())(ends)
    if times is None:
        typical = weighted.quantiles(ends[has_event], weights[has_event], _EARLY_AND_LATE)
        unit = 10.0 ** math.floor(math.log10(np.ptp(typical) / 5 or typical[0]))
        steps = np.minimum(unit, 10.0 ** np.floor(np.log10(typical)))
        times = [float(f"{time:.6g}") for time in steps * np.floor(typical / steps + 1e-9)]
    terms = {account.term: account.values}
    found = replace(estimand, terms=terms, times=times, original=original).effects(fit)
    count, pairs = (
        len({row.time for row in found.rows}),
        zip(found.rows, limits_of(found, style.width), strict=True),
    )
    return [
        sentence(found, row, limits, style, follows=at % count > 0)
        for at, (row, limits) in enumerate(pairs)
    ]


def survival(account: Account, times: Any, style: Style) -> list[str]:
    """Return the sentences on survival at given or round `times`, by an account's levels."""
    fit, estimand, rows = account.fit, account.estimand, account.estimates.rows
    original, transform = in_original_times(fit, estimand), WrittenOutcome.of(fit.frame).transform
    followed = (transform.inverse() if original else Transform())(fit.model.rows.observed)
    followed = followed[one_row_each(fit.model.rows.response, last=True)]
    changing = changing_predictors(fit.design.formula, fit.frame.scope, fit.frame.rows.response)
    is_held = bool(changing) or has_unnamed_subjects(fit.frame.rows.response)
    if is_unasked := times is None:
        entry = fit.model.rows.response.entry
        origin = 0.0 if entry is None or original else max(float(entry.min()), 0.0)
        is_stated = estimand.horizon is not None and math.isfinite(estimand.horizon)
        times = [estimand.horizon] if is_stated else _round_times(followed, origin)
    if not np.size(times) or (original and transform.steps and not has_original(fit)):
        return []
    by = {}
    if not account.term and len(rows) <= _MOST_LEVELS:
        by = as_mapping("by", estimand.by)
    elif rows[0].low and not account.shapes and len({row.high for row in rows}) < _MOST_LEVELS:
        by = {account.term: account.values}
    if is_held and is_unasked and not (by and changing == list(by)):
        # These would be the chances of subjects who never change, though real ones did.
        return []
    own = replace(estimand, by=by, scale="difference", horizon=None, original=original)
    found = replace(own, times=times).means(fit)
    rows, limits, sentences = found.rows, limits_of(found, style.width), []
    times = list(dict.fromkeys(row.time for row in rows))
    for start in range(0, len(rows), len(times)):
        parts = [
            f"{'past' if found.average == 'survival' else 'by'} "
            f"{time_in_words(found.outcome, time, style.words)} {style.voice.one} "
            + size(found, limits[start + at], style)
            for at, time in enumerate(times)
        ]
        opening = ["over all the rows"] * bool(estimand.by and account.term)
        opening += ["had predictors been constant from the start"] * is_held
        opening += where(found, rows[start], style)
        what = "survival"
        if found.average != "survival":
            what = quantity(found, replace(rows[start], time=None), style)
        sentences.append(capitalised(", ".join([*opening, f"{what} {joined(parts)}."])))
    return sentences + [
        note for note in found.notes if note not in account.estimates.notes and "Follow-up" in note
    ]


def _round_times(followed: Floats, origin: float) -> list[float]:
    """Return a round time late in the follow-up, and one about halfway from its `origin`."""
    late = float(np.quantile(followed, 1 - _STILL_FOLLOWED, method="lower"))
    if late <= origin:
        return []
    unit = 10.0 ** math.floor(math.log10(late - origin))
    unit /= 5 if late - origin < 2 * unit else 1
    is_whole = not (followed % 1).any()
    unit = max(unit, 1) if is_whole else unit
    late = unit * math.floor(late / unit + 1e-9)
    half = (late + unit * math.ceil(origin / unit - 0.5)) / 2
    half = half // 1 if is_whole else half
    return [float(f"{time:.6g}") for time in (half, late) if time > origin]


def pooled_means(
    fit: Fit, estimand: Estimand, accounts: Sequence[Account], style: Style
) -> list[str]:
    """Return the sentences on the pooled mean of all the studies, and of each kind of them."""
    estimates = accounts[0].estimates
    overall = levels_of(estimand, estimates, {}).means(fit)
    free = [n for n in accounts[0].roles.predictors if n not in (estimand.at or {})]
    averaged = [f"averaged over {style.words.listed(free)}"] * bool(free)
    sentences = _each(overall, style, averaged)
    for account in accounts:
        rows = account.estimates.rows
        if rows[0].kind == "levels" and not rows[0].by and len(rows) <= _MOST_LEVELS:
            sentences += _each(account.means(), style)
    return sentences


def _each(means: Estimates, style: Style, conditions: Sequence[str] = ()) -> list[str]:
    pairs = zip(means.rows, limits_of(means, style.width), strict=True)
    return [sentence(means, row, limits, style, conditions) for row, limits in pairs]


def prediction_interval(fit: Fit, estimand: Estimand, width: float) -> list[str]:
    """Return the sentence on the true effect of a new study, at the estimand's moderators."""
    centre, new, _ = pooled(fit)
    if new is None:
        return []
    free = set(fit.design.formula.predictor_columns) - {*(estimand.at or {})}
    whose = "the fitted studies'"
    if estimand.at or estimand.data is not None or estimand.weights:
        rows = Estimand(at=estimand.at, data=estimand.data, weights=estimand.weights)
        own = rows.means(fit)
        if own.fitted_groups or not fit.model.link.is_identity:
            return []
        new, whose = new - centre + own.values[0], "these studies'"
    scale = estimand.averages(fit).scale
    limits = median_and_interval(scale.level(scale.transform(new)), width)
    _, lower, upper = with_interval(limits.tolist(), scale.is_logged)
    average = f", at {whose} average moderators," * bool(free)
    return [
        f"The {percent(width)} prediction interval for the true "
        f"{'ratio' if scale.is_logged else 'effect'} in a new study{average} is {lower} to {upper}."
    ]
