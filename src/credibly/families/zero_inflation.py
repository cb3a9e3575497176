"""The base of zero-inflated families: y is 0 with probability `zi`, else an ordinary count."""

from typing import ClassVar

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.families.base import Batch, Family
from credibly.families.parameters import FamilyParameter, ParameterValues, probability_parameter
from credibly.families.special import log_add
from credibly.families.support import COUNTS
from credibly.seeds import Streams


@compilable
def inflate(batch: Batch) -> None:
    """Add the extra zeros to what the counts' kernel has filled in. zi is the last parameter."""
    last = len(batch.eta) - 1
    y, log_odds, log_lik, d_zi = batch.y, batch.eta[last], batch.log_lik, batch.d_eta[last]
    # At first d_zi holds the chance that a row is an extra zero.
    for i in range(len(y)):
        counted = log_lik[i]
        either, extra = log_add(log_odds[i], counted)
        log_lik[i], d_zi[i] = either if y[i] == 0 else counted, extra if y[i] == 0 else 0.0
    for k in range(last):
        d_eta = batch.d_eta[k]
        for i in range(len(y)):
            d_eta[i] *= 1 - d_zi[i]
    for i in range(len(y)):
        log_sum, zi = log_add(log_odds[i], 0.0)
        log_lik[i], d_zi[i] = log_lik[i] - log_sum, d_zi[i] - zi


class ZeroInflated(Family):
    counts: ClassVar[Family]
    links = ("log", "identity", "sqrt")
    support = COUNTS
    zero_parameter = "zi"
    scope_of_mu = " apart from the extra zeros"

    def parameters(self, spread: float) -> list[FamilyParameter]:
        return [*self.counts.parameters(spread), probability_parameter("zi")]

    def start(self, y: Floats) -> list[float]:
        return [*self.counts.start(y), 0.05 + float(np.mean(y == 0)) / 2]

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        counted = np.log1p(-at["zi"]) + self.counts.log_density(y, at)
        return np.logaddexp(counted, np.log(at["zi"]), out=counted, where=y == 0)

    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        return (y >= 0) * at["zi"] + (1 - at["zi"]) * self.counts.cdf(y, at)

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        is_zero = streams("zeros").random(at.eta.shape) < at["zi"]
        return np.where(is_zero, 0, self.counts.simulate(streams, at))

    def mean(self, at: ParameterValues) -> Floats:
        return (1 - at["zi"]) * at.mu

    def variance(self, at: ParameterValues) -> Floats:
        return (1 - at["zi"]) * (self.counts.variance(at) + at["zi"] * at.mu**2)
