"""Zero-truncated counts, which are the positive part of a hurdle for counts.

A count is the number of events in a unit of time. The cumulative `hazard` is -log P(0).
"""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar

import numpy as np

from credibly.arrays import Floats
from credibly.families.base import Family
from credibly.families.links import LINKS
from credibly.families.parameters import FamilyParameter, ParameterValues
from credibly.families.support import Support
from credibly.seeds import Streams

# Below this log mean every count is 1, and the chance of any would underflow.
_LEAST_ETA = -300.0


class Truncated(Family):
    """The family `counts`, given that it is above 0. mu is its mean before truncation."""

    counts: ClassVar[Family]
    links = ("log",)
    support = Support("whole numbers, 1 or more", lambda y: (y >= 1) & (y % 1 == 0), "counts")
    unimodal = True

    @abstractmethod
    def log_hazard(self, at: ParameterValues) -> Floats: ...

    @abstractmethod
    def beyond(self, y: Floats, at: ParameterValues) -> Floats:
        """Return P(count > y) before truncation, for y of 1 or more."""

    @abstractmethod
    def later_events(self, streams: Streams, left: Floats, at: ParameterValues) -> Floats:
        """Draw the number of events after the first, given the cumulative hazard that is `left`."""

    def parameters(self, spread: float) -> list[FamilyParameter]:
        return self.counts.parameters(spread)

    def _log_any(self, at: ParameterValues) -> Floats:
        return LINKS["cloglog"].log_mean(self.log_hazard(at))

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        return np.where(y < 1, -np.inf, self.counts.log_density(y, at) - self._log_any(at))

    def total_log_density(self, y: Floats, at: ParameterValues, copies: Floats) -> Floats:
        some = copies @ np.log(-np.expm1(-self.hazard(at)))
        return self.counts.total_log_density(y, at, copies) - some

    def hazard(self, at: ParameterValues) -> Floats:
        return np.exp(self.log_hazard(at))

    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        """Return P(Y <= y), from whichever tail avoids cancellation."""
        at, count = _above_underflow(at), np.maximum(y, 1)
        hazard = np.exp(self.log_hazard(at))
        none, some = np.exp(-hazard), -np.expm1(-hazard)
        up_to = np.where(
            none < 0.5, self.counts.cdf(count, at) - none, some - self.beyond(count, at)
        )
        return np.where(y < 1, 0, np.clip(up_to / some, 0, 1))

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        """Draw the time of the first event and then count the later ones, so none is rejected."""
        hazard = np.exp(self.log_hazard(at))
        spent = -np.log1p(streams("first").random(at.eta.shape) * np.expm1(-hazard))
        return 1 + self.later_events(streams, np.maximum(hazard - spent, 0), at)

    def mean(self, at: ParameterValues) -> Floats:
        return np.exp(at.log_mu - self._log_any(at))

    def variance(self, at: ParameterValues) -> Floats:
        at = _above_underflow(at)
        mean, none = self.mean(at), np.exp(-np.exp(self.log_hazard(at)))
        return mean * np.maximum(self.counts.variance(at) / at.mu - mean * none, 0)


def _above_underflow(at: ParameterValues) -> ParameterValues:
    return replace(at, eta=np.maximum(at.eta, _LEAST_ETA))
