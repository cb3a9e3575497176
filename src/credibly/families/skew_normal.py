"""Azzalini's skew normal with shape `alpha`, placed so that mu is its mean and sigma its sd."""

import math
from types import MappingProxyType
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.families.base import Batch, changes
from credibly.families.incomplete import log_rest, logged
from credibly.families.links import LINKS
from credibly.families.location_scale import LocationScale
from credibly.families.parameters import FamilyParameter, ParameterValues
from credibly.families.special import LOG_ROOT_TWO_PI, log_normal_cdf
from credibly.priors import PredictorScale, Prior
from credibly.seeds import Streams

_SHORT_TAIL = -3.0
_NODES, _WEIGHTS = (np.array(each) for each in np.polynomial.legendre.leggauss(24))
# A tail is integrated until its log density has fallen by this much.
_FALL = 36.0


@compilable
def _standard_moments(alpha: Any) -> tuple[Any, Any]:
    """Return the mean and sd of the skew normal with location 0 and scale 1."""
    mean = math.sqrt(2 / math.pi) * alpha / np.sqrt(1 + alpha * alpha)
    return mean, np.sqrt(1 - mean * mean)


@compilable
def _log_cdf(z: float, alpha: float) -> tuple[float, float]:
    """Return the standard skew normal's log CDF and its derivative, integrating the short tail."""
    edge, size = -abs(z), abs(alpha)
    log_tilt, d_tilt = log_normal_cdf(size * edge)
    slope, bend = size * d_tilt - edge, 1 + 2 / math.pi * size * size
    reach, total = 2 * _FALL / (slope + math.sqrt(slope * slope + 2 * _FALL * bend)), 0.0
    for k in range(len(_NODES)):
        step = reach * (_NODES[k] + 1) / 2
        fall = log_normal_cdf(size * (edge - step))[0] - log_tilt + step * (edge - step / 2)
        total += _WEIGHTS[k] * math.exp(fall)
    value = log_tilt - 0.5 * z * z - LOG_ROOT_TWO_PI + math.log(total * reach)
    if (alpha < 0) == (z <= 0):
        both = math.log(2) + log_normal_cdf(edge)[0]
        value = both + log_rest(value - both)
    if z > 0:
        value = log_rest(value)
    log_density = math.log(2) + log_normal_cdf(alpha * z)[0] - 0.5 * z * z - LOG_ROOT_TWO_PI
    return value, math.exp(log_density - value)


class SkewNormal(LocationScale):
    name = "skew_normal"
    remedies = MappingProxyType(
        {"heavy_tails": ("contaminated_normal",), "right_skew": ("lognormal",)}
    )

    def parameters(self, spread: float) -> list[FamilyParameter]:
        prior, scale = Prior("normal", (0, 4)), PredictorScale(0, 4, 1)
        return [
            *super().parameters(spread),
            FamilyParameter("alpha", LINKS["identity"], prior, scale),
        ]

    def start(self, y: Floats) -> list[float]:
        # The likelihood is flat at alpha = 0, so a search from there would not move.
        return [float(y.std() or 1), math.copysign(2, y.mean() - np.median(y))]

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        from scipy.special import log_ndtr

        z, scale = _standardised(y, at)
        return log_ndtr(at["alpha"] * z) - 0.5 * z * z + (np.log(2 / scale) - LOG_ROOT_TWO_PI)

    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        return self._standard_cdf(_standardised(y, at)[0], at["alpha"])

    @staticmethod
    def _standard_cdf(z: Floats, alpha: Floats) -> Floats:
        from scipy.special import ndtr, owens_t

        z, alpha = np.broadcast_arrays(z, alpha)
        result = ndtr(z) - 2 * owens_t(z, alpha)
        # In the short tail the two terms cancel, so integrate what is left of Owen's T instead.
        short = (alpha > 0) & (alpha * z < _SHORT_TAIL)
        squared, alpha = z[short] ** 2, alpha[short]
        nodes, weights = np.polynomial.laguerre.laggauss(24)
        x = np.sqrt(alpha**2 + 2 * nodes[:, None] / squared)
        integral = weights @ (1 / ((1 + x * x) * x))
        result[short] = np.exp(-squared * (1 + alpha**2) / 2) * integral / (np.pi * squared)
        return result

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        alpha, (mean, sd) = at["alpha"], _standard_moments(at["alpha"])
        folded, plain = (streams(name).standard_normal(at.eta.shape) for name in ("fold", "noise"))
        z = (alpha * np.abs(folded) + plain) / np.hypot(1, alpha)
        return at.mu + at["sigma"] * (z - mean) / sd

    def exponential_mean(self, t: float, at: ParameterValues) -> Floats:
        from scipy.special import log_ndtr

        alpha, (mean, sd) = at["alpha"], _standard_moments(at["alpha"])
        u = t * at["sigma"] / sd
        return 2 * np.exp(t * at.mu + u * (u / 2 - mean) + log_ndtr(u * alpha / np.hypot(1, alpha)))

    def variance(self, at: ParameterValues) -> Floats:
        return at["sigma"] ** 2

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        eta, d_eta = batch.eta, batch.d_eta
        mean = d_mean = d_log_sd = precision = log_precision = 0.0
        for i in range(len(batch.y)):
            alpha = eta[2, i]
            if changes(eta[1], i) or changes(eta[2], i):
                mean, sd = _standard_moments(alpha)
                d_mean = math.sqrt(2 / math.pi) * (1 + alpha * alpha) ** -1.5
                d_log_sd, log_precision = -mean * d_mean / (sd * sd), math.log(sd) - eta[1, i]
                precision = math.exp(log_precision)
            centred = (batch.y[i] - eta[0, i]) * precision
            z = centred + mean
            log_tilt, d_tilt = log_normal_cdf(alpha * z)
            batch.log_lik[i] = log_tilt - 0.5 * z * z + log_precision
            d_z = alpha * d_tilt - z
            d_eta[0, i] = -d_z * precision
            d_eta[1, i] = -(1 + d_z * centred)
            d_eta[2, i] = z * d_tilt + d_z * d_mean + d_log_sd * (1 + d_z * centred)

    def log_tail(self, y: Floats, at: ParameterValues, is_upper: bool) -> Floats:
        side = -1 if is_upper else 1
        z, alpha = side * _standardised(y, at)[0], side * at["alpha"]
        return logged(self._standard_cdf(z, alpha), _log_cdf, z, alpha)

    @staticmethod
    def tail_kernel(batch: Batch, i: int, y: float, is_upper: bool, weight: float) -> float:
        alpha, side = batch.eta[2, i], -1 if is_upper else 1
        mean, sd = _standard_moments(alpha)
        precision = sd * math.exp(-batch.eta[1, i])
        centred = (y - batch.eta[0, i]) * precision
        z, squares = centred + mean, 1 + alpha * alpha
        value, slope = _log_cdf(side * z, side * alpha)
        if weight != 0:
            d_z, d_mean = weight * side * slope, math.sqrt(2 / math.pi) * squares**-1.5
            d_alpha = -side * math.exp(-0.5 * z * z * squares - value) / (math.pi * squares)
            batch.d_eta[0, i] -= d_z * precision
            batch.d_eta[1, i] -= d_z * centred
            batch.d_eta[2, i] += weight * d_alpha + d_z * d_mean * (1 - centred * mean / (sd * sd))
        return value


def _standardised(y: Floats, at: ParameterValues) -> tuple[Floats, Floats]:
    mean, sd = _standard_moments(at["alpha"])
    scale = at["sigma"] / sd
    return (y - at.mu) / scale + mean, scale


FAMILY = SkewNormal()
