"""What a Cox model learns from the event times: its knots, functions of time and their priors."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from credibly.arrays import Bools, Floats, Ints
from credibly.columns import mean_and_sd
from credibly.errors import DataError
from credibly.families.weibull import LOG_SD
from credibly.rows import Response
from credibly.stats.survival import kaplan_meier

_MOST_KNOTS, _MOST_SHAPES = 10, 6
# The sds that the strata's shapes may have, in scales of a half-normal prior.
_SPREADS = np.linspace(0.005, 4, 400)


def event_times(response: Response) -> tuple[Floats, Bools, Floats]:
    """Return each row's time, whether it ends in an event, and its weight."""
    assert response.values is not None
    # On a grid, only the hazard up to each of its times is known, so those are the knots.
    times = response.values if response.rounded is not None else response.typical_values
    if response.continued is not None and response.bounds is not None:
        times = np.where(response.continued, response.bounds[:, 0], times)
    ends = times if response.bounds is None else response.bounds[:, 1]
    weights = np.ones_like(times) if response.weights is None else response.weights
    return times, np.isfinite(ends), weights


def learn_baseline(response: Response) -> dict[str, Any]:
    """Choose knots at quantiles of the event times, and the outer shape and the prior's level."""
    assert response.values is not None
    bounds, is_rounded = response.bounds, response.rounded is not None
    times, has_event, weights = event_times(response)
    logs, copies = np.log(times[has_event]), weights[has_event]
    if np.ptp(logs) == 0:
        raise DataError(
            f"Every event is at the time {times[has_event][0]:g}, which says nothing of how the "
            "hazard changes. Model whether there was an event, with family='bernoulli'."
        )
    pieces = min(round(copies.sum() ** (1 / 3)), _MOST_KNOTS - 1)
    shares = np.arange(1, pieces) / pieces
    inner = np.quantile(logs, shares, weights=copies, method="inverted_cdf")
    end = bounds[np.isfinite(bounds)].max() if is_rounded and bounds is not None else None
    knots = np.unique([logs.min(), *inner, np.log(end or response.values.max())])
    entry = np.full(len(times), -np.inf) if response.entry is None else response.entry
    power = _weibull_slope(times, has_event, weights, entry) if is_rounded else None
    power = power or LOG_SD / mean_and_sd(logs, copies)[1]

    def exposure(rows: Bools, ends: Floats) -> float:
        return float(weights[rows] @ (np.maximum(np.log(ends[rows]) - knots[0], 0) + 1 / power))

    level = math.log(copies.sum() / (exposure(times > 0, times) - exposure(entry > 0, entry)))
    # The search for the mode starts from the events over the exposure around each knot.
    edges = np.exp(np.r_[knots[0] - 1 / power, (knots[1:] + knots[:-1]) / 2, knots[-1]])
    spans = (np.log(times.clip(a, b) / entry.clip(a, b)) @ weights for a, b in pairwise(edges))
    starts = np.log(
        (np.histogram(times[has_event], edges, weights=copies)[0] + 0.5)
        / (np.fromiter(spans, float) + 0.5)
    )
    learnt = {"knots": knots.tolist(), "power": power, "level": level, "starts": starts.tolist()}
    return learnt | ({"origin": float(entry.min())} if entry.min() > 0 else {})


def _weibull_slope(times: Floats, has_event: Bools, weights: Floats, entry: Floats) -> float | None:
    """Return the slope of the log cumulative hazard in log time, by Kaplan and Meier's curve.

    Rounding squeezes the early times together, so the sd of their logs would overstate it.
    """
    ends, shares = kaplan_meier(times, has_event, weights, entry=entry)
    ends, shares = ends[shares > 0], shares[shares > 0]
    if len(ends) < 2:
        return None
    events = -np.diff(shares, prepend=1)
    return float(np.polyfit(np.log(ends), np.log(-np.log(shares)), 1, w=np.sqrt(events))[0])


def learn_shapes(knots: Floats, response: Response, columns: int) -> list[list[float]]:
    """Return the functions of time along which `columns` may move the hazard, as knots x functions.

    They come from log time and the powers of a knot's rank. Over the events' times each has a mean
    of 0 and an sd of about 1, and they are uncorrelated. Their number grows with the events.
    """
    times, has_event, weights = event_times(response)
    events = weights[has_event].sum()
    count = round((events / (columns + 1)) ** (1 / 3) / 1.6)
    count = min(max(count, 1), _MOST_SHAPES, len(knots) - 1)
    hats = np.array([np.interp(np.log(times[has_event]), knots, own) for own in np.eye(len(knots))])
    shares = weights[has_event] / events
    # Half an event at each knot keeps one that no event is near in proportion.
    root = np.linalg.cholesky(hats * shares @ hats.T + 0.5 / events * np.eye(len(knots))).T
    powers = np.vander(np.linspace(-1, 1, len(knots)), count, increasing=True)
    q, r = np.linalg.qr(root @ np.insert(powers, 1, knots - knots.mean(), axis=1))
    shapes = np.linalg.solve(root, q * np.where(np.diag(r) < 0, -1, 1))[:, 1:]
    return (shapes - hats @ shares @ shapes).tolist()


def learn_spreads(knots: Floats, shapes: Floats, response: Response, strata: Ints) -> list[float]:
    """Return the sd of the strata's differences along each function of time, by empirical Bayes.

    Left free, the shapes of many small strata would fit noise, and inflate every log hazard ratio
    (Neyman and Scott, 1948). Each stratum's shape is estimated by one step of Newton's method, from
    a table of its events and exposure between the knots.
    """
    times, has_event, weights = event_times(response)
    logs = np.log(times.clip(1e-300))
    entry = -np.inf if response.entry is None else np.log(response.entry.clip(1e-300))
    pieces = np.searchsorted(knots[1:-1], logs)
    seen, along = np.zeros((strata.max() + 1, len(knots) - 1)), []
    np.add.at(seen, (strata, pieces), weights * has_event)
    spans = (logs.clip(*ends) - np.clip(entry, *ends) for ends in pairwise(knots))
    expected = np.array([np.bincount(strata, weights * span) for span in spans]).T + 1e-9
    for axis in (0, 1) * 20:
        expected *= (seen.sum(axis, keepdims=True) + 1e-9) / expected.sum(axis, keepdims=True)
    for j, shape in enumerate(shapes.T, 1):
        sums = np.bincount(pieces, weights * has_event * np.interp(logs, knots, shape), len(seen.T))
        centred = sums / (seen.sum(axis=0) + 1e-9)
        centred = centred - (expected @ centred / expected.sum(axis=1))[:, None]
        scores, information = (seen * centred).sum(axis=1), (expected * centred**2).sum(axis=1)
        # The first stratum is the one that the others differ from.
        sds = 2 * j**-1.5 * _SPREADS
        variances = np.outer(sds**2, np.arange(len(seen)) > 0)
        kept = 1 / (1 + variances * information)
        log_lik = np.sum(np.log(kept) + kept * variances * scores**2, axis=1)
        log_lik += (kept @ scores) ** 2 / (kept @ information + 1e-9)
        log_posterior = (log_lik - _SPREADS**2) / 2
        shares = np.exp(log_posterior - log_posterior.max())
        along.append(math.sqrt(np.average(sds**2, weights=shares)))
    return along
