"""y ~ Poisson(mu)."""

import math
from types import MappingProxyType

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.families.base import Batch, Family
from credibly.families.incomplete import gamma_tail, log_gamma_tail
from credibly.families.links import LOG, log_mean_and_slope
from credibly.families.parameters import ParameterValues
from credibly.families.special import exp
from credibly.families.support import COUNTS
from credibly.seeds import Streams

# Past this, NumPy refuses to draw, and the noise is under a billionth of the mean.
_LARGEST_RATE = 1e18


def poisson_draws(streams: Streams, rate: Floats) -> Floats:
    counts = streams("noise").poisson(np.minimum(rate, _LARGEST_RATE))
    return np.where(rate > _LARGEST_RATE, rate, counts)


@compilable
def poisson_kernel(batch: Batch, wants_gradient: bool) -> None:
    y, eta, log_lik, d_eta = batch.y, batch.eta[0], batch.log_lik, batch.d_eta[0]
    if batch.link == LOG:
        # This loop has no branch, so the compiler can vectorise it.
        for i in range(len(y)):
            mean = exp(eta[i])
            log_lik[i], d_eta[i] = y[i] * eta[i] - mean, y[i] - mean
        return
    for i in range(len(y)):
        log_mean, slope = log_mean_and_slope(batch.link, eta[i])
        mean = math.exp(log_mean)
        log_lik[i], d_eta[i] = y[i] * log_mean - mean, slope * (y[i] - mean)


class Poisson(Family):
    name = "poisson"
    title = "Poisson"
    links = ("log", "identity", "sqrt")
    support = COUNTS
    unimodal = True
    remedies = MappingProxyType(
        {"overdispersion": ("negative_binomial",), "excess_zeros": ("zero_inflated_poisson",)}
    )

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        from scipy.special import gammaln

        return y * at.log_mu - at.mu - gammaln(y + 1)

    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        from scipy.special import gammaincc

        return np.where(y < 0, 0, gammaincc(np.maximum(y + 1, 1), at.mu))

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        return poisson_draws(streams, at.mu)

    def variance(self, at: ParameterValues) -> Floats:
        return at.mu

    kernel = staticmethod(poisson_kernel)

    def log_tail(self, y: Floats, at: ParameterValues, is_upper: bool) -> Floats:
        return log_gamma_tail(y + 1, at.log_mu, not is_upper)

    @staticmethod
    def tail_kernel(batch: Batch, i: int, y: float, is_upper: bool, weight: float) -> float:
        log_mean, slope = log_mean_and_slope(batch.link, batch.eta[0, i])
        value, d_log_mean = gamma_tail(y + 1, log_mean, not is_upper)
        if weight != 0:
            batch.d_eta[0, i] += weight * d_log_mean * slope
        return value


FAMILY = Poisson()
