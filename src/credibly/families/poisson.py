"""y ~ Poisson(mu)."""

import math
from types import MappingProxyType

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.families.base import COUNTS, Batch, Draws, Family, Streams
from credibly.families.links import log_mean_and_slope

# Past this, NumPy refuses to draw, and the noise is under a billionth of the mean.
_LARGEST_RATE = 1e18


def poisson_draws(streams: Streams, rate: Floats) -> Floats:
    counts = streams("noise").poisson(np.minimum(rate, _LARGEST_RATE))
    return np.where(rate > _LARGEST_RATE, rate, counts)


@compilable
def poisson_row(y: float, log_mean: float) -> tuple[float, float]:
    """The log probability times y!, and its slope in the log mean."""
    mean = math.exp(log_mean)
    return y * log_mean - mean, y - mean


class Poisson(Family):
    name = "poisson"
    links = ("log", "identity", "sqrt")
    support = COUNTS
    discrete = regular = True
    remedies = MappingProxyType(
        {"overdispersion": ("negative_binomial",), "excess_zeros": ("zero_inflated_poisson",)}
    )

    def log_density(self, y: Floats, draws: Draws) -> Floats:
        from scipy.special import gammaln

        return y * draws.log_mu - draws.mu - gammaln(y + 1)

    def cdf(self, y: Floats, draws: Draws) -> Floats:
        from scipy.special import gammaincc

        return np.where(y < 0, 0, gammaincc(np.maximum(y + 1, 1), draws.mu))

    def simulate(self, streams: Streams, draws: Draws) -> Floats:
        return poisson_draws(streams, draws.mu)

    def variance(self, draws: Draws) -> Floats:
        return draws.mu

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> float:
        total = 0.0
        for i in range(len(batch.y)):
            log_mean, slope = log_mean_and_slope(batch.link, batch.eta[i])
            value, d_log_mean = poisson_row(batch.y[i], log_mean)
            total += batch.weights[i] * value
            batch.d_eta[i] = batch.weights[i] * slope * d_log_mean
        return total
