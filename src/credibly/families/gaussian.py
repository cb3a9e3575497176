"""y ~ normal(mu, sigma)."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import ClassVar

import numpy as np

from credibly.arrays import Floats
from credibly.families.base import Batch
from credibly.families.links import mean_and_slope
from credibly.families.location_scale import LocationScale, standardise
from credibly.families.parameters import ParameterValues
from credibly.families.special import LOG_ROOT_TWO_PI, log_normal_cdf
from credibly.seeds import Streams
from credibly.stats.mixture import normal_mixture_crps


def normal_log_density(y: Floats, mean: Floats, sd: Floats) -> Floats:
    z = (y - mean) / sd
    return -0.5 * z * z - (np.log(sd) + LOG_ROOT_TWO_PI)


class Gaussian(LocationScale):
    name = "gaussian"
    title = "Gaussian"
    links: ClassVar[Sequence[str]] = ("identity", "log", "inverse")
    normal = takes_se = unimodal = True
    remedies: ClassVar[Mapping[str, Sequence[str]]] = MappingProxyType(
        {
            "heavy_tails": ("student_t", "contaminated_normal"),
            "right_skew": ("skew_normal", "lognormal"),
            "left_skew": ("skew_normal",),
        }
    )

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        return normal_log_density(y, at.mu, at["sigma"])

    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        from scipy.special import ndtr

        return ndtr(self.normal_scores(y, at))

    def normal_scores(self, y: Floats, at: ParameterValues) -> Floats:
        return (self.working(y) - at.mu) / at["sigma"]

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        return at.mu + at["sigma"] * streams("noise").standard_normal(at.eta.shape)

    def variance(self, at: ParameterValues) -> Floats:
        return at["sigma"] ** 2

    def mixture_scores(
        self, y: Floats, weights: Floats, shifts: Floats, sds: Floats, sigma: Floats
    ) -> tuple[Floats, Floats, Floats, Floats]:
        zeros = np.zeros_like(y)
        crps = normal_mixture_crps(zeros, weights, shifts, sds)
        return y + (weights * shifts).sum(axis=1), crps, zeros, zeros

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        standardise(batch)
        log_sigmas, log_lik, d_mean, d_sigma = (
            batch.eta[1],
            batch.log_lik,
            batch.d_eta[0],
            batch.d_eta[1],
        )
        for i in range(len(batch.y)):
            z = d_sigma[i]
            log_lik[i], d_mean[i], d_sigma[i] = (
                -log_sigmas[i] - 0.5 * z * z,
                d_mean[i] * z,
                z * z - 1,
            )

    def log_tail(self, y: Floats, at: ParameterValues, is_upper: bool) -> Floats:
        from scipy.special import log_ndtr

        return log_ndtr((-1 if is_upper else 1) * self.normal_scores(y, at))

    @staticmethod
    def tail_kernel(batch: Batch, i: int, y: float, is_upper: bool, weight: float) -> float:
        mean, slope = mean_and_slope(batch.link, batch.eta[0, i])
        precision = (-1 if is_upper else 1) * math.exp(-batch.eta[1, i])
        z = (y - mean) * precision
        value, d_z = log_normal_cdf(z)
        if weight != 0:
            batch.d_eta[0, i] -= weight * d_z * precision * slope
            batch.d_eta[1, i] -= weight * d_z * z
        return value


FAMILY = Gaussian()
