"""log y is logistic around eta, with scale 1 / shape. So mu is the median.

With a shape above 1 the hazard rises and then falls. The mean is finite only then, and the variance
only with a shape above 2.
"""

import math
from types import MappingProxyType

import numpy as np

from credibly.arrays import Floats
from credibly.families.base import Batch, Family
from credibly.families.links import LINKS, Link, log_expit
from credibly.families.parameters import FamilyParameter, ParameterValues, precision_parameter
from credibly.families.special import exp, log, log_add
from credibly.families.support import TIMES
from credibly.seeds import Streams

# This is the sd of log y at a shape of 1.
_LOG_SD = math.pi / math.sqrt(3)


class Loglogistic(Family):
    name = "loglogistic"
    title = "log-logistic"
    links = ("log",)
    support = TIMES
    unimodal = True
    mean_needs = "its shape is above 1"
    remedies = MappingProxyType({"left_skew": ("weibull", "cox"), "right_skew": ("cox",)})

    def parameters(self, spread: float) -> list[FamilyParameter]:
        return [precision_parameter("shape", 1, 2.5, start=1.5)]

    def ratios(self, link: Link, has_offset: bool) -> str:
        return "time ratios"

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        z = at["shape"] * (np.log(y) - at.eta)
        return np.log(at["shape"]) - np.log(y) + z + 2 * log_expit(-z)

    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        return np.exp(self.log_tail(y, at, False))

    def log_tail(self, y: Floats, at: ParameterValues, is_upper: bool) -> Floats:
        return log_expit((-1 if is_upper else 1) * at["shape"] * (np.log(y) - at.eta))

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        return np.exp(at.eta + streams("noise").logistic(size=at.eta.shape) / at["shape"])

    def mean(self, at: ParameterValues) -> Floats:
        return at.mu * _moment(1, at["shape"])

    def variance(self, at: ParameterValues) -> Floats:
        first = _moment(1, np.maximum(at["shape"], 2))
        return at.mu**2 * (_moment(2, at["shape"]) - first**2)

    def relative_sd(self, at: ParameterValues) -> Floats:
        return _LOG_SD / at["shape"]

    def location_and_scale(self, at: ParameterValues) -> tuple[Link, Floats, Floats]:
        return LINKS["log"], at.eta, self.relative_sd(at)

    def information_root(self, at: ParameterValues) -> Floats:
        return at["shape"] / math.sqrt(3)

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        for i in range(len(batch.y)):
            shape = exp(batch.eta[1, i])
            z = shape * (log(batch.y[i]) - batch.eta[0, i])
            log_sum, share = log_add(z, 0.0)
            batch.log_lik[i] = batch.eta[1, i] + z - 2 * log_sum
            batch.d_eta[0, i] = shape * (2 * share - 1)
            batch.d_eta[1, i] = 1 + z * (1 - 2 * share)

    @staticmethod
    def tail_kernel(batch: Batch, i: int, y: float, is_upper: bool, weight: float) -> float:
        rate = math.exp(batch.eta[1, i]) * (1.0 if is_upper else -1.0)
        z = rate * (math.log(y) - batch.eta[0, i])
        log_sum, share = log_add(z, 0.0)
        if weight != 0:
            batch.d_eta[0, i] += weight * share * rate
            batch.d_eta[1, i] -= weight * share * z
        return -log_sum


def _moment(order: int, shape: Floats) -> Floats:
    """Return E y^order at a median of 1, which is infinite unless the shape exceeds the order."""
    return np.where(shape > order, 1 / np.sinc(np.minimum(order / shape, 1)), np.inf)


FAMILY = Loglogistic()
