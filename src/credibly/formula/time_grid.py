"""Survival times that were recorded on a coarse grid, such as whole years or planned visits.

An event that is recorded at t happened by t, and after the grid's time before. That is how Kaplan
and Meier (1958) count it, and under proportional hazards it is the grouped-time model of Prentice
and Gloeckler (1978).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.arrays import Bools, Floats

TIME_GRID = "time grid"
# Taking times as exact moves a survival curve by half of its step at a time. A grid is coarse where
# that passes this many of the curve's standard errors.
_HARMLESS_BIAS = 0.25
# Times that differ by less than this share of their size are the same time.
_TIED = 1e-9
# This many events at one time mark a visit, before which events could not have been recorded.
_VISIT = 3
# Beside a time with ten times their number, single events off the grid do not cut its step short.
_STRAYS = 0.1
# A row censored within the first step says nothing. It keeps this share of its time, since the
# likelihood and leave-one-out need a bound above 0.
_TOKEN_SHARE = 0.1
# At a joint between two rows the share would come off the later row's interval, so it is far less.
_CUT_SHARE = 1e-15


@dataclass(frozen=True)
class TimeGrid:
    """The `times` of the fitted events, the `starts` of their steps, and the usual `step`.

    A start of None is that of follow-up.
    """

    times: Sequence[float]
    starts: Sequence[float | None]
    step: float

    def last_seen_without_event(
        self, times: Floats, is_event: Bools, is_cut: Bools | bool = False
    ) -> Floats:
        """Return the time that each row is known to have outlived, or -inf if there is none.

        An event within a step is recorded only at its end. So a row that is censored before then
        is known to have outlived only the step's start. A time that `is_cut` is no censoring, but
        the joint between two rows.
        """
        ends, tied = np.r_[self.times, np.inf], _TIED * np.abs(times)
        starts = np.array([*self.starts, np.inf], float)
        starts[np.isnan(starts)] = -np.inf
        own = np.searchsorted(ends, times - tied)
        # Between the fitted events' steps, and beyond them, the grid goes on by its usual step.
        anchor = ends[np.maximum(own - 1, 0)]
        steps = np.floor((times - anchor + np.where(is_event, -tied, tied)) / self.step)
        lower = np.where(starts[own] < times - tied, starts[own], anchor + steps * self.step)
        if self.times[0] > 0:
            lower[lower <= tied] = -np.inf
        lower = np.where(~is_event & (ends[own] <= times + tied), times, np.minimum(lower, times))
        token = np.minimum(times, np.where(is_cut, _CUT_SHARE, _TOKEN_SHARE) * times)
        return np.where(~is_event & np.isinf(lower), token, lower)


def learn_grid(times: Floats, is_event: Bools, weights: Floats | None) -> dict[str, Any] | None:
    """Return the fields of the events' `TimeGrid`, or None if their ties are too few to matter."""
    events = np.flatnonzero(is_event)
    if not len(events) or np.ptp(times) <= _TIED * np.abs(times).max():
        return None
    events = events[np.argsort(times[events])]
    is_first = np.diff(times[events], prepend=-np.inf) > _TIED * np.abs(times[events])
    ends = times[events][np.r_[is_first[1:], True]]
    counts = np.bincount(is_first.cumsum() - 1, None if weights is None else weights[events])
    # A typical event ties with `ties` others, so the curve drops by ties / n. Its se is 0.5 / √n.
    ties = counts @ (counts - 1) / counts.sum()
    if ties <= _HARMLESS_BIAS * np.sqrt(counts.sum()) or counts.max() < _VISIT:
        return None

    origin = 0.0 if ends[0] > 0 else -np.inf
    shared = np.r_[origin, ends[counts > 1]]
    gaps = np.diff(shared)[np.isfinite(shared[:-1])]
    step = float(np.quantile(gaps, 0.5, method="lower") if len(gaps) else np.ptp(times))
    previous = np.r_[origin, ends[:-1]]
    starts = np.where(counts >= _VISIT, previous, np.maximum(previous, ends - step))
    last_shared = shared[np.searchsorted(shared, ends) - 1]
    strays = np.arange(len(ends)) - np.searchsorted(ends, last_shared, "right")
    skips = (strays <= _STRAYS * counts) & (ends - last_shared <= (1 + _STRAYS) * step)
    starts = np.where(skips, last_shared, starts)
    if len(ends) > 1 and counts[0] < counts[1] and ends[1] - ends[0] < (1 + _STRAYS) * step:
        # Events that are only setting in have not piled up since the start of follow-up.
        starts[0] = max(origin, ends[0] - step)
    known = [None if start <= origin + _TIED * step else start for start in starts.tolist()]
    return {"times": ends.tolist(), "starts": known, "step": step}
