"""What a reader expects to be told of survival times and of a meta-analysis."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.display import percent, with_interval
from credibly.errors import counted, joined
from credibly.estimates import Estimand, Estimates
from credibly.estimates.contrasts import as_mapping
from credibly.estimates.pooling import pooled
from credibly.estimates.scales import has_original
from credibly.predict.transforms import Transform, WrittenOutcome
from credibly.regression import Fit
from credibly.stats import weighted
from credibly.writeup.accounts import Account, levels_of
from credibly.writeup.asked import in_original_times
from credibly.writeup.models import observations
from credibly.writeup.sentences import (
    Style,
    capitalised,
    limits_of,
    sentence,
    size,
    time_in_words,
    where,
)

_MOST_LEVELS = 4
# A time is named only while this share of the rows is still followed.
_STILL_FOLLOWED = 0.1


def events(fit: Fit, style: Style) -> str:
    """Return the sentence that counts the events and the censored times."""
    bounds, total = fit.frame.rows.response.bounds, observations(fit)
    is_open = np.zeros(fit.n) if bounds is None else 1.0 * np.isinf(bounds[:, 1])
    censored = round(float(weighted.total(is_open, fit.frame.rows.weights)))
    one, several = style.voice[:2]
    return (
        f"There {one if total - censored == 1 else several} {counted(total - censored, 'event')} "
        f"in {counted(total, 'observation')}; "
        f"{f'{censored:,}' if censored else 'none'} {several if censored > 1 else one} censored."
    )


def survival(account: Account, times: Any, style: Style) -> list[str]:
    """Return the sentences on survival at given or round `times`, by an account's levels."""
    fit, estimand, rows = account.fit, account.estimand, account.estimates.rows
    original, transform = in_original_times(fit, estimand), WrittenOutcome.of(fit.frame).transform
    followed = (transform.inverse() if original else Transform())(fit.model.rows.observed)
    if times is None:
        is_stated = estimand.horizon is not None and math.isfinite(estimand.horizon)
        times = [estimand.horizon] if is_stated else _round_times(followed)
    if not np.size(times) or (original and transform.steps and not has_original(fit)):
        return []
    by = {}
    if not account.term and len(rows) <= _MOST_LEVELS:
        by = as_mapping("by", estimand.by)
    elif rows[0].low and not account.shapes and len({row.high for row in rows}) < _MOST_LEVELS:
        by = {account.term: as_mapping("terms", estimand.terms)[account.term]}
    own = replace(estimand, by=by, scale="difference", horizon=None, original=original)
    found = replace(own, times=times).means(fit)
    rows, limits, sentences = found.rows, limits_of(found, style.width), []
    times = list(dict.fromkeys(row.time for row in rows))
    for start in range(0, len(rows), len(times)):
        parts = [
            f"past {time_in_words(found.outcome, time, style.words)} {style.voice.one} "
            + size(found, limits[start + at], style)
            for at, time in enumerate(times)
        ]
        opening = ["over all the rows"] * bool(estimand.by and account.term)
        opening += where(found, rows[start], style)
        sentences.append(capitalised(", ".join([*opening, f"survival {joined(parts)}."])))
    return sentences + [
        note for note in found.notes if note not in account.estimates.notes and "Follow-up" in note
    ]


def _round_times(followed: Floats) -> list[float]:
    """Return a round time late in the follow-up, and about half of it."""
    late = float(np.quantile(followed, 1 - _STILL_FOLLOWED, method="lower"))
    if late <= 0:
        return []
    unit = 10.0 ** math.floor(math.log10(late))
    unit /= 5 if late < 2 * unit else 1
    is_whole = not (followed % 1).any()
    unit = max(unit, 1) if is_whole else unit
    late = unit * math.floor(late / unit + 1e-9)
    half = late // 2 if is_whole else late / 2
    return [float(f"{time:.6g}") for time in (half, late) if time]


def pooled_means(
    fit: Fit, estimand: Estimand, accounts: Sequence[Account], style: Style
) -> list[str]:
    """Return the sentences on the pooled mean of all the studies, and of each kind of them."""
    estimates = accounts[0].estimates
    overall = levels_of(estimand, estimates, {}).means(fit)
    free = [n for n in accounts[0].roles.predictors if n not in (estimand.at or {})]
    averaged = [f"averaged over {joined(list(map(style.words.name, free)))}"] * bool(free)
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
    limits = np.quantile(scale.level(scale.transform(new)), [0.5, 0.5 - width / 2, 0.5 + width / 2])
    _, lower, upper = with_interval(limits.tolist(), scale.is_logged)
    average = f", at {whose} average moderators," * bool(free)
    return [
        f"The {percent(width)} prediction interval for the true "
        f"{'ratio' if scale.is_logged else 'effect'} in a new study{average} is {lower} to {upper}."
    ]
