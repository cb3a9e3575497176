"""y ~ normal(mu, sigma)."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import ClassVar

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.families.base import REAL, Batch, Draws, Family, Streams, scale_parameter
from credibly.families.links import mean_and_slope
from credibly.families.special import LOG_ROOT_TWO_PI
from credibly.priors import Parameter
from credibly.stats.mixture import normal_mixture_crps


def normal_log_density(y: Floats, mean: Floats, sd: Floats) -> Floats:
    z = (y - mean) / sd
    return -0.5 * z * z - (np.log(sd) + LOG_ROOT_TWO_PI)


@compilable
def sigma_of_row(batch: Batch, row: int, log_shared: float) -> tuple[float, float]:
    """sigma and its log, whether the rows share one or each has its own."""
    if len(batch.log_sigma):
        return math.exp(batch.log_sigma[row]), batch.log_sigma[row]
    return batch.others[0], log_shared


@compilable
def add_log_sigma_slope(batch: Batch, row: int, slope: float) -> None:
    if len(batch.log_sigma):
        batch.d_log_sigma[row] = slope
    else:
        batch.d_others[0] += slope / batch.others[0]


class Gaussian(Family):
    name = "gaussian"
    links: ClassVar[Sequence[str]] = ("identity", "log", "inverse")
    support = REAL
    normal = has_units = takes_sigma_formula = takes_ar = regular = True
    remedies: ClassVar[Mapping[str, Sequence[str]]] = MappingProxyType(
        {
            "heavy_tails": ("student_t", "contaminated_normal"),
            "right_skew": ("skew_normal", "lognormal"),
            "left_skew": ("skew_normal",),
        }
    )

    def parameters(self, spread: float) -> list[Parameter]:
        return [scale_parameter("sigma", spread)]

    def start(self, y: Floats) -> list[float]:
        return [float(y.std() or 1)]

    def log_density(self, y: Floats, draws: Draws) -> Floats:
        return normal_log_density(y, draws.mu, draws["sigma"])

    def cdf(self, y: Floats, draws: Draws) -> Floats:
        from scipy.special import ndtr

        return ndtr((y - draws.mu) / draws["sigma"])

    def normal_scores(self, y: Floats, draws: Draws) -> Floats:
        return (self.working(y) - draws.mu) / draws["sigma"]

    def simulate(self, streams: Streams, draws: Draws) -> Floats:
        return draws.mu + draws["sigma"] * streams("noise").standard_normal(draws.eta.shape)

    def variance(self, draws: Draws) -> Floats:
        return draws["sigma"] ** 2

    def mixture_mean_and_crps(
        self, y: Floats, weights: Floats, shifts: Floats, sds: Floats
    ) -> tuple[Floats, Floats]:
        crps = normal_mixture_crps(np.zeros_like(y), weights, shifts, sds)
        return y + (weights * shifts).sum(axis=1), crps

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> float:
        total, log_shared = 0.0, math.log(batch.others[0])
        for i in range(len(batch.y)):
            weight = batch.weights[i]
            mean, slope = mean_and_slope(batch.link, batch.eta[i])
            sigma, log_sigma = sigma_of_row(batch, i, log_shared)
            z = (batch.y[i] - mean) / sigma
            total -= weight * (log_sigma + 0.5 * z * z)
            if wants_gradient:
                batch.d_eta[i] = weight * slope * z / sigma
                add_log_sigma_slope(batch, i, weight * (z * z - 1))
        return total
