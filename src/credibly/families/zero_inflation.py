"""What the zero-inflated families share: y is 0 with probability `zi`, else an ordinary count."""

import math
from typing import ClassVar

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.families.base import COUNTS, Draws, Family, Streams
from credibly.families.special import log_add
from credibly.priors import Parameter, Prior


@compilable
def inflate(y: float, log_count: float, log_zi: float, log_rest: float) -> tuple[float, float]:
    """The log probability, and the chance that the row came from the counts."""
    if y > 0:
        return log_rest + log_count, 1.0
    return log_add(log_rest + log_count, log_zi)


@compilable
def log_shares(zi: float) -> tuple[float, float]:
    return math.log(zi), math.log1p(-zi)


class ZeroInflated(Family):
    counts: ClassVar[Family]
    links = ("log", "identity", "sqrt")
    support = COUNTS
    discrete = True

    def parameters(self, spread: float) -> list[Parameter]:
        return [*self.counts.parameters(spread), Parameter("zi", Prior("beta", (1, 1)), 0, 1)]

    def start(self, y: Floats) -> list[float]:
        return [*self.counts.start(y), 0.05 + float(np.mean(y == 0)) / 2]

    def log_density(self, y: Floats, draws: Draws) -> Floats:
        counted = np.log1p(-draws["zi"]) + self.counts.log_density(y, draws)
        return np.logaddexp(counted, np.log(draws["zi"]), out=counted, where=y == 0)

    def cdf(self, y: Floats, draws: Draws) -> Floats:
        return (y >= 0) * draws["zi"] + (1 - draws["zi"]) * self.counts.cdf(y, draws)

    def simulate(self, streams: Streams, draws: Draws) -> Floats:
        is_zero = streams("zeros").random(draws.eta.shape) < draws["zi"]
        return np.where(is_zero, 0, self.counts.simulate(streams, draws))

    def mean(self, draws: Draws) -> Floats:
        return (1 - draws["zi"]) * draws.mu

    def variance(self, draws: Draws) -> Floats:
        return (1 - draws["zi"]) * (self.counts.variance(draws) + draws["zi"] * draws.mu**2)
