"""y ~ normal(mu, sigma), and a `share` of rows get an added normal(`shift`, `spread`) error."""

import math
from types import MappingProxyType

import numpy as np

from credibly.arrays import Floats
from credibly.families.base import Batch, changes
from credibly.families.gaussian import normal_log_density
from credibly.families.links import LINKS
from credibly.families.location_scale import LocationScale, scale_parameter
from credibly.families.parameters import FamilyParameter, ParameterValues
from credibly.families.special import log_add, log_normal_cdf
from credibly.priors import PredictorScale, Prior
from credibly.seeds import Streams
from credibly.stats.weighted import robust_sd


class ContaminatedNormal(LocationScale):
    name = "contaminated_normal"
    remedies = MappingProxyType(
        {
            "heavy_tails": ("student_t",),
            "right_skew": ("skew_normal",),
            "left_skew": ("skew_normal",),
        }
    )

    def parameters(self, spread: float) -> list[FamilyParameter]:
        return [
            *super().parameters(spread),
            FamilyParameter(
                "share",
                LINKS["logit"],
                Prior("beta", (1, 9)),
                PredictorScale(-2.5, 1.5, 0.5),
                0,
                0.5,
            ),
            FamilyParameter(
                "shift",
                LINKS["identity"],
                Prior("normal", (0, 2.5 * spread)) if spread > 0 else None,
                PredictorScale(0, 2.5 * spread, spread, is_measured=True),
            ),
            scale_parameter("spread", 2.5 * spread),
        ]

    def start(self, y: Floats) -> list[float]:
        return [robust_sd(y), 0.1, 0.0, 2 * float(y.std() or 1)]

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        clean = normal_log_density(y, at.mu, at["sigma"])
        wild = normal_log_density(y, at.mu + at["shift"], _wide_sd(at))
        return np.logaddexp(np.log1p(-at["share"]) + clean, np.log(at["share"]) + wild)

    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        from scipy.special import ndtr

        clean = ndtr((y - at.mu) / at["sigma"])
        wild = ndtr((y - at.mu - at["shift"]) / _wide_sd(at))
        return (1 - at["share"]) * clean + at["share"] * wild

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        noise = streams("noise").standard_normal(at.eta.shape)
        is_wild = streams("component").random(noise.shape) < at["share"]
        wild = at["shift"] + _wide_sd(at) * noise
        return at.mu + np.where(is_wild, wild, at["sigma"] * noise)

    def mean(self, at: ParameterValues) -> Floats:
        return at.mu + at["share"] * at["shift"]

    def exponential_mean(self, t: float, at: ParameterValues) -> Floats:
        wild = np.exp(t * at["shift"] + (t * at["spread"]) ** 2 / 2)
        return np.exp(t * at.mu + (t * at["sigma"]) ** 2 / 2) * (1 + at["share"] * (wild - 1))

    def variance(self, at: ParameterValues) -> Floats:
        share = at["share"]
        return at["sigma"] ** 2 + share * (at["spread"] ** 2 + (1 - share) * at["shift"] ** 2)

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        eta, d_eta = batch.eta, batch.d_eta
        sigma = wide = share = own_part = log_clean = log_wild = 0.0
        for i in range(len(batch.y)):
            if changes(eta[1], i) or changes(eta[2], i) or changes(eta[4], i):
                sigma = math.exp(eta[1, i])
                wide = math.hypot(sigma, math.exp(eta[4, i]))
                log_sum, share = log_add(eta[2, i], 0.0)
                log_clean, log_wild = -log_sum - eta[1, i], eta[2, i] - log_sum - math.log(wide)
                own_part = (sigma / wide) ** 2
            error = batch.y[i] - eta[0, i]
            z, z_wild = error / sigma, (error - eta[3, i]) / wide
            batch.log_lik[i], wild = log_add(
                log_wild - 0.5 * z_wild * z_wild, log_clean - 0.5 * z * z
            )
            d_log_wide = wild * (z_wild * z_wild - 1)
            d_eta[0, i] = (1 - wild) * z / sigma + wild * z_wild / wide
            d_eta[1, i] = (1 - wild) * (z * z - 1) + d_log_wide * own_part
            d_eta[2, i] = wild - share
            d_eta[3, i] = wild * z_wild / wide
            d_eta[4, i] = d_log_wide * (1 - own_part)

    def log_tail(self, y: Floats, at: ParameterValues, is_upper: bool) -> Floats:
        from scipy.special import log_ndtr

        side = -1 if is_upper else 1
        clean = log_ndtr(side * (y - at.mu) / at["sigma"])
        wild = log_ndtr(side * (y - at.mu - at["shift"]) / _wide_sd(at))
        return np.logaddexp(np.log1p(-at["share"]) + clean, np.log(at["share"]) + wild)

    @staticmethod
    def tail_kernel(batch: Batch, i: int, y: float, is_upper: bool, weight: float) -> float:
        eta, d_eta, side = batch.eta, batch.d_eta, -1 if is_upper else 1
        sigma = math.exp(eta[1, i])
        wide, own = math.hypot(sigma, math.exp(eta[4, i])), side * (y - eta[0, i])
        z, z_wild = own / sigma, (own - side * eta[3, i]) / wide
        (log_clean, d_z), (log_wild, d_z_wild) = log_normal_cdf(z), log_normal_cdf(z_wild)
        log_sum, share = log_add(eta[2, i], 0.0)
        value, wild = log_add(eta[2, i] + log_wild, log_clean)
        if weight != 0:
            on_clean, on_wild = weight * (1 - wild) * d_z, weight * wild * d_z_wild
            own_part = (sigma / wide) ** 2
            d_eta[0, i] -= side * (on_clean / sigma + on_wild / wide)
            d_eta[1, i] -= on_clean * z + on_wild * z_wild * own_part
            d_eta[2, i] += weight * (wild - share)
            d_eta[3, i] -= side * on_wild / wide
            d_eta[4, i] -= on_wild * z_wild * (1 - own_part)
        return value - log_sum


def _wide_sd(at: ParameterValues) -> Floats:
    return np.hypot(at["sigma"], at["spread"])


FAMILY = ContaminatedNormal()
