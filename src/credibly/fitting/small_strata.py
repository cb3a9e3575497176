"""Correcting the likelihood of a Cox model for the baselines of many small strata.

Each stratum's level is fitted to its own events, which steepens the baseline and inflates every log
hazard ratio, by up to 1 / m with m events (Neyman and Scott, 1948). The adjusted likelihood takes
that bias out of the profile score (McCullagh and Tibshirani, 1990): each event is discounted by its
leverage, which is its subject's share of the stratum's cumulative hazard. For Weibull times with no
censoring, this removes the one factor by which the likelihood differs from the marginal one.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from credibly.arrays import Floats
from credibly.families import Family, ParameterValues
from credibly.families.baseline_knots import event_times
from credibly.model import Model, Posterior
from credibly.rows import MEAN, Rows

# Discounting L of D events moves a coefficient by at most about L / (2 sqrt(D)) of its sd.
_HARMLESS = 0.4
# A row that is alone in its stratum must keep some weight.
_MOST_LEVERAGE = 0.9
DISCOUNTED = (
    "The strata are small, so each event was discounted by its share of its stratum's hazard. "
    "Otherwise their baselines would inflate the hazard ratios."
)


def drawn_for_strata(model: Model, draw: Callable[[Model], Posterior]) -> Posterior:
    """Return the model's draws, from the adjusted likelihood if its strata are small."""
    if (strata := model.rows.response.strata) is None:
        return draw(model)
    from credibly.engines.split.chains import centre_of

    _, has_event, weights = event_times(model.rows.response)
    harmless = _HARMLESS * np.sqrt(weights @ has_event)
    # A stratum's leverages come to at most one event of each cause.
    if (strata.max() + 1) * len(_hazards(model)) <= harmless:
        return draw(model)
    leverages = _leverages(model, centre_of(model) or draw(model).averaged())
    if weights @ leverages <= harmless:
        return draw(model)
    return replace(draw(replace(model, rows=_discounted(model, leverages))), notes=(DISCOUNTED,))


def _hazards(model: Model) -> list[str]:
    """Return the name of each cause's predictor."""
    others = (each for each in model.family.parameters(1) if each.prefix and each.source == MEAN)
    return [MEAN, *(each.name for each in others)]


def _leverages(model: Model, centre: Posterior) -> Floats:
    """Return each event's share of its stratum's cumulative hazard, and 0 for the other rows."""
    response, (times, has_event, weights) = model.rows.response, event_times(model.rows.response)
    assert response.strata is not None
    at = model.parameters_at(model.rows, centre, 0)
    leverages = np.zeros(len(times))
    for code, (family, own) in enumerate(model.family.by_cause(at)):
        ends = times, response.entry, response.first_entry
        reached, entered, begun = (_cumulative_hazard(family, each, own) for each in ends)
        totals = np.bincount(response.strata, weights * (reached - entered))
        is_own = has_event if response.causes is None else response.causes == code
        leverages += is_own * (reached - begun) / totals[response.strata].clip(1e-300)
    if response.subjects is not None and response.entry is not None:
        # An event after which its subject stays at risk takes no hazard from the stratum.
        unit = response.subjects * (response.strata.max() + 1) + response.strata
        leverages[np.isin(unit + 1j * model.rows.observed, unit + 1j * response.entry.clip(0))] = 0
    return leverages.clip(0, _MOST_LEVERAGE)


def _cumulative_hazard(family: Family, times: Floats | None, at: ParameterValues) -> Floats:
    """Return each row's cumulative hazard at its time, which is 0 with no time or at the origin."""
    if times is None:
        return np.zeros(len(at.eta))
    hazards = -family.log_tail(np.where(times > 0, times, 1)[:, None], at, True)[:, 0]
    return np.where(times > 0, hazards, 0)


def _discounted(model: Model, leverages: Floats) -> Rows:
    """Return the rows with their events weighted down, and offsets that restore their exposure."""
    rows, (_, has_event, weights) = model.rows, event_times(model.rows.response)
    strata, causes, offsets = rows.response.strata, rows.response.causes, dict(rows.offsets)
    assert strata is not None
    for code, name in enumerate(_hazards(model)):
        events = weights * (has_event if causes is None else causes == code)
        # A stratum's exposure falls as its events do, or else its level would.
        lost = np.bincount(strata, events * leverages) / np.bincount(strata, events).clip(1e-300)
        offsets[name] = offsets.get(name, 0) + np.log1p(-lost)[strata] - np.log1p(-leverages)
    return replace(rows, offsets=offsets).weighted(weights * (1 - leverages))
