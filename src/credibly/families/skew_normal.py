"""Azzalini's skew normal with shape `alpha`, placed so that mu is its mean and sigma its sd."""

import math
from types import MappingProxyType
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.families.base import REAL, Batch, Draws, Family, Streams, scale_parameter
from credibly.families.special import LOG_ROOT_TWO_PI, log_normal_cdf
from credibly.priors import Parameter, Prior

_SHORT_TAIL = -3.0


@compilable
def _standard_moments(alpha: Any) -> tuple[Any, Any]:
    """The mean and sd at location 0 and scale 1."""
    mean = math.sqrt(2 / math.pi) * alpha / np.sqrt(1 + alpha * alpha)
    return mean, np.sqrt(1 - mean * mean)


class SkewNormal(Family):
    name = "skew_normal"
    links = ("identity",)
    support = REAL
    has_units = True
    remedies = MappingProxyType(
        {"heavy_tails": ("contaminated_normal",), "right_skew": ("lognormal",)}
    )

    def parameters(self, spread: float) -> list[Parameter]:
        return [scale_parameter("sigma", spread), Parameter("alpha", Prior("normal", (0, 4)))]

    def start(self, y: Floats) -> list[float]:
        # The likelihood is flat at alpha = 0, so a search from there would not move.
        return [float(y.std() or 1), math.copysign(2, y.mean() - np.median(y))]

    def log_density(self, y: Floats, draws: Draws) -> Floats:
        from scipy.special import log_ndtr

        z, scale = _standardised(y, draws)
        return log_ndtr(draws["alpha"] * z) - 0.5 * z * z + (np.log(2 / scale) - LOG_ROOT_TWO_PI)

    def cdf(self, y: Floats, draws: Draws) -> Floats:
        from scipy.special import ndtr, owens_t

        z, alpha = np.broadcast_arrays(_standardised(y, draws)[0], draws["alpha"])
        result = ndtr(z) - 2 * owens_t(z, alpha)
        # In the short tail the two terms cancel, so integrate what is left of Owen's T instead.
        short = (alpha > 0) & (alpha * z < _SHORT_TAIL)
        squared, alpha = z[short] ** 2, alpha[short]
        nodes, weights = np.polynomial.laguerre.laggauss(24)
        x = np.sqrt(alpha**2 + 2 * nodes[:, None] / squared)
        integral = weights @ (1 / ((1 + x * x) * x))
        result[short] = np.exp(-squared * (1 + alpha**2) / 2) * integral / (np.pi * squared)
        return result

    def simulate(self, streams: Streams, draws: Draws) -> Floats:
        alpha, (mean, sd) = draws["alpha"], _standard_moments(draws["alpha"])
        folded, plain = (
            streams(name).standard_normal(draws.eta.shape) for name in ("fold", "noise")
        )
        z = (alpha * np.abs(folded) + plain) / np.hypot(1, alpha)
        return draws.mu + draws["sigma"] * (z - mean) / sd

    def variance(self, draws: Draws) -> Floats:
        return draws["sigma"] ** 2

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> float:
        sigma, alpha = batch.others
        mean, sd = _standard_moments(alpha)
        d_mean = math.sqrt(2 / math.pi) * (1 + alpha * alpha) ** -1.5
        d_log_sd, log_scale = -mean * d_mean / (sd * sd), math.log(sigma / sd)
        total = 0.0
        for i in range(len(batch.y)):
            weight, centred = batch.weights[i], (batch.y[i] - batch.eta[i]) * sd / sigma
            z = centred + mean
            log_tilt, d_tilt = log_normal_cdf(alpha * z)
            total += weight * (log_tilt - 0.5 * z * z - log_scale)
            d_z = alpha * d_tilt - z
            batch.d_eta[i] = -weight * d_z * sd / sigma
            batch.d_others[0] -= weight * (1 + d_z * centred) / sigma
            batch.d_others[1] += weight * (
                z * d_tilt + d_z * d_mean + d_log_sd * (1 + d_z * centred)
            )
        return total


def _standardised(y: Floats, draws: Draws) -> tuple[Floats, Floats]:
    mean, sd = _standard_moments(draws["alpha"])
    scale = draws["sigma"] / sd
    return (y - draws.mu) / scale + mean, scale
