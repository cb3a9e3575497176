"""y ~ gamma with mean mu and variance mu² / shape."""

import math
from types import MappingProxyType

import numpy as np

from credibly.arrays import Floats
from credibly.families.base import POSITIVE, Batch, Draws, Family, Streams
from credibly.families.links import log_mean_and_slope
from credibly.families.special import digamma, log_gamma
from credibly.priors import Parameter, Prior


class Gamma(Family):
    name = "gamma"
    links = ("log", "inverse", "identity")
    support = POSITIVE
    regular = True
    remedies = MappingProxyType({"heavy_tails": ("lognormal",), "right_skew": ("lognormal",)})

    def parameters(self, spread: float) -> list[Parameter]:
        return [Parameter("shape", Prior("gamma", (1, 0.02)), lower=0, stretches=True)]

    def start(self, y: Floats) -> list[float]:
        return [1.0]

    def log_density(self, y: Floats, draws: Draws) -> Floats:
        from scipy.special import gammaln

        shape, log_ratio = draws["shape"], np.log(y) - draws.log_mu
        constant = shape * np.log(shape) - gammaln(shape)
        return constant + shape * (log_ratio - np.exp(log_ratio)) - np.log(y)

    def cdf(self, y: Floats, draws: Draws) -> Floats:
        from scipy.special import gammainc

        return gammainc(draws["shape"], draws["shape"] * y / draws.mu)

    def simulate(self, streams: Streams, draws: Draws) -> Floats:
        shape = draws["shape"]
        return draws.mu / shape * streams("noise").standard_gamma(shape, draws.eta.shape)

    def variance(self, draws: Draws) -> Floats:
        return draws.mu**2 / draws["shape"]

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> float:
        shape = batch.others[0]
        count = fit = 0.0
        for i in range(len(batch.y)):
            weight = batch.weights[i]
            log_mean, slope = log_mean_and_slope(batch.link, batch.eta[i])
            log_ratio = math.log(batch.y[i]) - log_mean
            ratio = math.exp(log_ratio)
            count += weight
            fit += weight * (log_ratio - ratio)
            batch.d_eta[i] = weight * slope * shape * (ratio - 1)
        batch.d_others[0] = count * (math.log(shape) + 1 - digamma(shape)) + fit
        return count * (shape * math.log(shape) - log_gamma(shape)) + shape * fit
