"""Survival curves that assume no model, and the limits at which rows would have been censored."""

import numpy as np

from credibly.arrays import Bools, Floats, Ints

_MOST_STEPS, _SETTLED = 5000, 1e-7


def kaplan_meier(
    times: Floats,
    is_event: Bools,
    weights: Floats | None = None,
    ties_at_risk: bool = True,
    entry: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Return the times of events, and the share that survives each.

    A row that is censored at the time of an event counts as at risk of it, if `ties_at_risk`. It is
    at risk only after any `entry`.
    """
    steps, hazards = _hazards(times, is_event, weights, ties_at_risk, entry)
    return steps, np.cumprod(1 - hazards).clip(0)


def nelson_aalen(
    times: Floats, is_event: Bools, weights: Floats, entry: Floats
) -> tuple[Floats, Floats]:
    """Return the times of events, and the mean number of events by each (Aalen, 1978)."""
    steps, hazards = _hazards(times, is_event, weights, True, entry)
    return steps, hazards.cumsum()


def _hazards(
    times: Floats, is_event: Bools, weights: Floats | None, ties_at_risk: bool, entry: Floats | None
) -> tuple[Floats, Floats]:
    """Return the times of events, and the share of those at risk who have one at each."""
    distinct, places = np.unique(times, return_inverse=True)
    weights = np.ones(len(times)) if weights is None else weights
    events, leaving = np.bincount(places, weights * is_event), np.bincount(places, weights)
    later = leaving.sum() - leaving.cumsum()
    if entry is not None:
        entering = np.bincount(np.searchsorted(distinct, entry, "right"), weights, len(later) + 1)
        later -= entering[:0:-1].cumsum()[::-1]
    at_risk, has_event = later + (leaving if ties_at_risk else events), events > 0
    return distinct[has_event], events[has_event] / at_risk[has_event]


def aalen_johansen(
    times: Floats, causes: Ints, cause: int, weights: Floats, entry: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return the times of events, and one cause's cumulative incidence (Aalen and Johansen, 1978).

    Each fall of the Kaplan-Meier curve is shared among its events. A censored row's cause is -1.
    """
    is_event = causes >= 0
    steps, shares = kaplan_meier(times, is_event, weights, entry=entry)
    places, weights = np.searchsorted(steps, times[is_event]), weights[is_event]
    own = np.bincount(places, weights * (causes[is_event] == cause)) / np.bincount(places, weights)
    return steps, np.cumsum(-np.diff(shares, prepend=1) * own)


def turnbull(bounds: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """Return Turnbull's (1976) survival curve, for rows that lie in (lower, upper] or at a value.

    Where the data leave the place of a drop open, it is put at the latest.
    """
    weights = np.ones(len(bounds)) if weights is None else weights
    lower = np.where(bounds[:, 0] < bounds[:, 1], bounds[:, 0], np.nextafter(bounds[:, 0], -np.inf))
    # Only an upper end that follows a lower end can hold any probability.
    ends = np.unique(bounds[:, 1])
    ends = ends[np.unique(np.searchsorted(ends, lower, "right"))]
    first, past = (np.searchsorted(ends, each, "right") for each in (lower, bounds[:, 1]))
    masses = np.full(len(ends), 1 / len(ends))
    for _ in range(_MOST_STEPS):
        below = np.r_[0, masses.cumsum()]
        pull = weights / weights.sum() / (below[past] - below[first])
        steps = np.bincount(first, pull, len(below)) - np.bincount(past, pull, len(below))
        masses, before = masses * steps.cumsum()[:-1], masses
        if np.abs(masses - before).max() < _SETTLED:
            break
    return ends[np.isfinite(ends)], (1 - masses.cumsum()).clip(0)[np.isfinite(ends)]


class Limits:
    """The limits at which rows were censored from above, or would have been if they were larger.

    The latter is unknown. It is drawn from the Kaplan-Meier curve of the limits, given that it is
    no less than the row's value (Davison and Hinkley, 1997, section 3.5).
    """

    def __init__(self, values: Floats, is_censored: Bools) -> None:
        self.values, self.is_censored = values, is_censored
        self.limits, self.beyond = kaplan_meier(values, is_censored, ties_at_risk=False)

    def draw(self, rows: slice, count: int, rng: np.random.Generator) -> Floats:
        """Draw rows x `count` limits. That of a row which would never be censored is infinite."""
        values = self.values[rows, None]
        reached = np.r_[1, self.beyond][np.searchsorted(self.limits, values)]
        left = reached * rng.random((len(values), count))
        drawn = np.r_[self.limits, np.inf][np.searchsorted(-self.beyond, -left)]
        return np.where(self.is_censored[rows, None], values, np.maximum(drawn, values))
