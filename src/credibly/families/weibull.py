"""y ~ Weibull with mean mu. Its hazard rises with time if `shape` is above 1, else falls."""

import math
from types import MappingProxyType

import numpy as np

from credibly.arrays import Floats
from credibly.families.base import Batch, Family, changes
from credibly.families.links import CLOGLOG, LINKS, log_probabilities
from credibly.families.parameters import FamilyParameter, ParameterValues, precision_parameter
from credibly.families.special import digamma, log_gamma
from credibly.families.support import TIMES
from credibly.seeds import Streams

# This is the sd of log y at a shape of 1.
LOG_SD = math.pi / math.sqrt(6)


def log_tail_of(log_cumulative_hazard: Floats, is_upper: bool) -> Floats:
    if is_upper:
        return -np.exp(log_cumulative_hazard)
    return LINKS["cloglog"].log_mean(log_cumulative_hazard)


class Weibull(Family):
    name = "weibull"
    title = "Weibull"
    links = ("log",)
    support = TIMES
    unimodal = proportional_hazards = True
    remedies = MappingProxyType(
        {"heavy_tails": ("cox",), "right_skew": ("lognormal", "cox"), "left_skew": ("cox",)}
    )

    def parameters(self, spread: float) -> list[FamilyParameter]:
        # The prior is half as wide as a gamma's, whose shape goes with the square of this one.
        return [precision_parameter("shape", 1, 2.5, start=1.0)]

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        logs = _log_cumulative_hazard(y, at)
        return np.log(at["shape"]) - np.log(y) + logs - np.exp(logs)

    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        return -np.expm1(-np.exp(np.minimum(_log_cumulative_hazard(y, at), 700)))

    def log_tail(self, y: Floats, at: ParameterValues, is_upper: bool) -> Floats:
        return log_tail_of(_log_cumulative_hazard(y, at), is_upper)

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        noise = np.log(streams("noise").standard_exponential(at.eta.shape))
        return np.exp(_log_scale(at) + noise / at["shape"])

    def restricted_mean(self, horizon: float, at: ParameterValues) -> Floats:
        from scipy.special import gammainc

        logs = _log_cumulative_hazard(np.array(horizon), at)
        # Where the hazard underflows, nothing happens before the horizon.
        return np.where(logs < -40, horizon, at.mu * gammainc(1 / at["shape"], np.exp(logs)))

    def log_relative_hazard(self, at: ParameterValues) -> Floats:
        return -at["shape"] * at.eta

    def variance(self, at: ParameterValues) -> Floats:
        from scipy.special import gammaln

        power = 1 / at["shape"]
        return at.mu**2 * np.expm1(gammaln(1 + 2 * power) - 2 * gammaln(1 + power))

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        shape = shift = d_shift = 0.0
        for i in range(len(batch.y)):
            if changes(batch.eta[1], i):
                shape = math.exp(batch.eta[1, i])
                shift, d_shift = log_gamma(1 + 1 / shape), digamma(1 + 1 / shape)
            logs = shape * (math.log(batch.y[i]) - batch.eta[0, i] + shift)
            hazard = math.exp(logs)
            batch.log_lik[i] = batch.eta[1, i] + logs - hazard
            batch.d_eta[0, i] = shape * (hazard - 1)
            batch.d_eta[1, i] = 1 + (1 - hazard) * (logs - d_shift)

    @staticmethod
    def tail_kernel(batch: Batch, i: int, y: float, is_upper: bool, weight: float) -> float:
        # The scratch space caches the functions of the shape, keyed by the log shape.
        kept, log_shape = batch.scratch, batch.eta[1, i]
        if kept[0] != log_shape or kept[1] == 0:
            shape = math.exp(log_shape)
            kept[0], kept[1] = log_shape, shape
            kept[2], kept[3] = log_gamma(1 + 1 / shape), digamma(1 + 1 / shape)
        logs = kept[1] * (math.log(y) - batch.eta[0, i] + kept[2])
        if is_upper:
            value = slope = -math.exp(logs)
        else:
            value, _, slope, _ = log_probabilities(CLOGLOG, logs)
        if weight != 0:
            batch.d_eta[0, i] -= weight * slope * kept[1]
            batch.d_eta[1, i] += weight * slope * (logs - kept[3])
        return value


def _log_scale(at: ParameterValues) -> Floats:
    from scipy.special import gammaln

    return at.log_mu - gammaln(1 + 1 / at["shape"])


def _log_cumulative_hazard(y: Floats, at: ParameterValues) -> Floats:
    return at["shape"] * (np.log(y) - _log_scale(at))


FAMILY = Weibull()
