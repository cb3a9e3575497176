"""y ~ normal(mu, sigma), and a `share` of rows get an added normal(`shift`, `spread`) error."""

import math
from types import MappingProxyType

import numpy as np

from credibly.arrays import Floats
from credibly.families.base import REAL, Batch, Draws, Family, Streams, scale_parameter
from credibly.families.gaussian import normal_log_density
from credibly.families.special import log_add
from credibly.priors import Parameter, Prior
from credibly.stats.weighted import robust_sd


class ContaminatedNormal(Family):
    name = "contaminated_normal"
    links = ("identity",)
    support = REAL
    has_units = True
    remedies = MappingProxyType(
        {
            "heavy_tails": ("student_t",),
            "right_skew": ("skew_normal",),
            "left_skew": ("skew_normal",),
        }
    )

    def parameters(self, spread: float) -> list[Parameter]:
        return [
            scale_parameter("sigma", spread),
            Parameter("share", Prior("beta", (1, 9)), lower=0, upper=0.5),
            Parameter("shift", Prior("normal", (0, 2.5 * spread)) if spread > 0 else None),
            scale_parameter("spread", 2.5 * spread),
        ]

    def start(self, y: Floats) -> list[float]:
        return [robust_sd(y), 0.1, 0.0, 2 * float(y.std() or 1)]

    def log_density(self, y: Floats, draws: Draws) -> Floats:
        clean = normal_log_density(y, draws.mu, draws["sigma"])
        wild = normal_log_density(y, draws.mu + draws["shift"], _wide_sd(draws))
        return np.logaddexp(np.log1p(-draws["share"]) + clean, np.log(draws["share"]) + wild)

    def cdf(self, y: Floats, draws: Draws) -> Floats:
        from scipy.special import ndtr

        clean = ndtr((y - draws.mu) / draws["sigma"])
        wild = ndtr((y - draws.mu - draws["shift"]) / _wide_sd(draws))
        return (1 - draws["share"]) * clean + draws["share"] * wild

    def simulate(self, streams: Streams, draws: Draws) -> Floats:
        noise = streams("noise").standard_normal(draws.eta.shape)
        is_wild = streams("component").random(noise.shape) < draws["share"]
        wild = draws["shift"] + _wide_sd(draws) * noise
        return draws.mu + np.where(is_wild, wild, draws["sigma"] * noise)

    def mean(self, draws: Draws) -> Floats:
        return draws.mu + draws["share"] * draws["shift"]

    def variance(self, draws: Draws) -> Floats:
        share = draws["share"]
        return draws["sigma"] ** 2 + share * (
            draws["spread"] ** 2 + (1 - share) * draws["shift"] ** 2
        )

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> float:
        sigma, share, shift, spread = batch.others
        wide = math.hypot(sigma, spread)
        log_clean, log_wild = math.log((1 - share) / sigma), math.log(share / wide)
        total = 0.0
        for i in range(len(batch.y)):
            weight, error = batch.weights[i], batch.y[i] - batch.eta[i]
            z, z_wild = error / sigma, (error - shift) / wide
            value, wild = log_add(log_wild - 0.5 * z_wild * z_wild, log_clean - 0.5 * z * z)
            total += weight * value
            clean, wild = weight * (1 - wild), weight * wild
            d_wide = wild * (z_wild * z_wild - 1) / wide
            batch.d_eta[i] = clean * z / sigma + wild * z_wild / wide
            batch.d_others[0] += clean * (z * z - 1) / sigma + d_wide * sigma / wide
            batch.d_others[1] += wild / share - clean / (1 - share)
            batch.d_others[2] += wild * z_wild / wide
            batch.d_others[3] += d_wide * spread / wide
        return total


def _wide_sd(draws: Draws) -> Floats:
    return np.hypot(draws["sigma"], draws["spread"])
