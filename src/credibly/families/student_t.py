"""y ~ mu + sigma * t(nu). sigma is the scale, not the sd."""

import math
from types import MappingProxyType

import numpy as np

from credibly.arrays import Floats
from credibly.families.base import Batch
from credibly.families.incomplete import beta_tail, log_beta_tail
from credibly.families.links import LINKS, mean_and_slope
from credibly.families.location_scale import LocationScale, standardise
from credibly.families.parameters import FamilyParameter, ParameterValues
from credibly.families.runs import end_of_run, fill_run
from credibly.families.special import digamma, log1p, log_gamma
from credibly.priors import PredictorScale, Prior
from credibly.seeds import Streams
from credibly.stats.weighted import robust_sd

# This floor keeps the log of a standardised residual finite at 0.
_NEAR_ZERO = 1e-100


class StudentT(LocationScale):
    name = "student_t"
    title = "Student-t"
    links = ("identity", "log", "inverse")
    takes_se = True
    differenced = (2,)
    remedies = MappingProxyType(
        {
            "heavy_tails": ("contaminated_normal",),
            "right_skew": ("skew_normal",),
            "left_skew": ("skew_normal",),
        }
    )

    def parameters(self, spread: float) -> list[FamilyParameter]:
        return [
            *super().parameters(spread),
            FamilyParameter(
                "nu", LINKS["log"], Prior("gamma", (2, 0.1)), PredictorScale(2.5, 1.5, 0.5), lower=1
            ),
        ]

    def start(self, y: Floats) -> list[float]:
        return [robust_sd(y), 5.0]

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        from scipy.special import betaln

        nu, sigma = at["nu"], at["sigma"]
        constant = -betaln(nu / 2, 0.5) - np.log(np.sqrt(nu) * sigma)
        return constant - (nu + 1) / 2 * np.log1p(((y - at.mu) / sigma) ** 2 / nu)

    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        from scipy.special import stdtr

        return stdtr(at["nu"], (y - at.mu) / at["sigma"])

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        return at.mu + at["sigma"] * streams("noise").standard_t(at["nu"], at.eta.shape)

    def variance(self, at: ParameterValues) -> Floats:
        nu = at["nu"]
        return at["sigma"] ** 2 * np.divide(nu, nu - 2, np.full_like(nu, np.inf), where=nu > 2)

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        y, log_lik, nus = batch.y, batch.log_lik, batch.scratch
        log_sigmas, log_nus, start = batch.eta[1], batch.eta[2], 0
        d_mean, d_sigma, d_nu = batch.d_eta[0], batch.d_eta[1], batch.d_eta[2]
        while start < len(y):
            end, nu = end_of_run(log_nus, start, len(y)), math.exp(log_nus[start])
            constant = log_gamma((nu + 1) / 2) - log_gamma(nu / 2) - 0.5 * log_nus[start]
            d_constant = 0.5 * (nu * (digamma((nu + 1) / 2) - digamma(nu / 2)) - 1)
            start = fill_run(batch, 2, start, end, nu, constant, d_constant)
        standardise(batch)
        for i in range(len(y)):
            z, own = d_sigma[i], nus[i]
            log_tail, pull = log1p(z * z / own), (own + 1) * z / (own + z * z)
            log_lik[i] -= (own + 1) / 2 * log_tail + log_sigmas[i]
            d_mean[i] *= pull
            d_sigma[i] = pull * z - 1
            d_nu[i] += 0.5 * (pull * z - own * log_tail)

    def log_tail(self, y: Floats, at: ParameterValues, is_upper: bool) -> Floats:
        z, nu = (-1 if is_upper else 1) * (y - at.mu) / at["sigma"], at["nu"]
        log_odds = np.log(nu) - 2 * np.log(np.maximum(np.abs(z), _NEAR_ZERO))
        # Near the middle, the beta's argument is too close to 1 to keep its digits.
        outer = np.where(
            np.abs(z) < 1e-3,
            np.log(self.cdf(at.mu - np.minimum(np.abs(z), 1) * at["sigma"], at)),
            log_beta_tail(nu / 2, 0.5, log_odds, False) - math.log(2),
        )
        return np.where(z < 0, outer, np.log1p(-np.exp(outer)))

    @staticmethod
    def tail_kernel(batch: Batch, i: int, y: float, is_upper: bool, weight: float) -> float:
        mean, slope = mean_and_slope(batch.link, batch.eta[0, i])
        precision = (-1 if is_upper else 1) * math.exp(-batch.eta[1, i])
        z = (y - mean) * precision
        size, log_nu = max(abs(z), _NEAR_ZERO), batch.eta[2, i]
        value, d_odds = beta_tail(math.exp(log_nu) / 2, 0.5, log_nu - 2 * math.log(size), False)
        value, d_z = value - math.log(2), 2 * d_odds / size
        if z > 0:
            outer = math.exp(value)
            value, d_z = math.log1p(-outer), d_z * outer / (1 - outer)
        if weight != 0:
            batch.d_eta[0, i] -= weight * d_z * precision * slope
            batch.d_eta[1, i] -= weight * d_z * z
        return value


FAMILY = StudentT()
