"""y ~ mu + sigma * t(nu). sigma is the scale, not the sd."""

import math
from types import MappingProxyType

import numpy as np

from credibly.arrays import Floats
from credibly.families.base import REAL, Batch, Draws, Family, Streams, scale_parameter
from credibly.families.gaussian import add_log_sigma_slope, sigma_of_row
from credibly.families.links import mean_and_slope
from credibly.families.special import digamma, log_gamma
from credibly.priors import Parameter, Prior
from credibly.stats.weighted import robust_sd


class StudentT(Family):
    name = "student_t"
    links = ("identity", "log", "inverse")
    support = REAL
    has_units = takes_sigma_formula = True
    remedies = MappingProxyType(
        {
            "heavy_tails": ("contaminated_normal",),
            "right_skew": ("skew_normal",),
            "left_skew": ("skew_normal",),
        }
    )

    def parameters(self, spread: float) -> list[Parameter]:
        return [
            scale_parameter("sigma", spread),
            Parameter("nu", Prior("gamma", (2, 0.1)), lower=1),
        ]

    def start(self, y: Floats) -> list[float]:
        return [robust_sd(y), 5.0]

    def log_density(self, y: Floats, draws: Draws) -> Floats:
        from scipy.special import betaln

        nu, sigma = draws["nu"], draws["sigma"]
        constant = -betaln(nu / 2, 0.5) - np.log(np.sqrt(nu) * sigma)
        return constant - (nu + 1) / 2 * np.log1p(((y - draws.mu) / sigma) ** 2 / nu)

    def cdf(self, y: Floats, draws: Draws) -> Floats:
        from scipy.special import stdtr

        return stdtr(draws["nu"], (y - draws.mu) / draws["sigma"])

    def simulate(self, streams: Streams, draws: Draws) -> Floats:
        return draws.mu + draws["sigma"] * streams("noise").standard_t(draws["nu"], draws.eta.shape)

    def variance(self, draws: Draws) -> Floats:
        nu = draws["nu"]
        return draws["sigma"] ** 2 * np.divide(nu, nu - 2, np.full_like(nu, np.inf), where=nu > 2)

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> float:
        log_shared, nu = math.log(batch.others[0]), batch.others[1]
        constant = log_gamma((nu + 1) / 2) - log_gamma(nu / 2) - 0.5 * math.log(nu)
        d_constant = 0.5 * (digamma((nu + 1) / 2) - digamma(nu / 2) - 1 / nu)
        total = 0.0
        for i in range(len(batch.y)):
            weight = batch.weights[i]
            mean, slope = mean_and_slope(batch.link, batch.eta[i])
            sigma, log_sigma = sigma_of_row(batch, i, log_shared)
            z = (batch.y[i] - mean) / sigma
            log_tail = math.log1p(z * z / nu)
            total += weight * (constant - log_sigma - (nu + 1) / 2 * log_tail)
            if wants_gradient:
                pull = (nu + 1) * z / (nu + z * z)
                batch.d_eta[i] = weight * slope * pull / sigma
                add_log_sigma_slope(batch, i, weight * (pull * z - 1))
                batch.d_others[1] += weight * (d_constant + 0.5 * (pull * z / nu - log_tail))
        return total
