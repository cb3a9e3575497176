"""What a Cox model learns from the event times: its knots, and its functions of time."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from credibly.arrays import Bools, Floats
from credibly.columns import mean_and_sd
from credibly.errors import DataError
from credibly.families.weibull import LOG_SD
from credibly.rows import Response
from credibly.stats.survival import kaplan_meier

_MOST_KNOTS, _MOST_SHAPES = 10, 6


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
