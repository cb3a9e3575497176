"""Counts with mean mu and variance mu + mu² / shape."""

import math
from types import MappingProxyType

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.families.base import COUNTS, Batch, Draws, Family, Streams
from credibly.families.links import log_expit, log_mean_and_slope
from credibly.families.poisson import poisson_draws
from credibly.families.special import digamma, log_add, log_gamma
from credibly.priors import Parameter, Prior


@compilable
def gamma_terms(x: float, wants_gradient: bool) -> tuple[float, float]:
    """The costly part of the log probability is this at y + shape, less this at shape."""
    return log_gamma(x), digamma(x) if wants_gradient else 0.0


@compilable
def mean_terms(y: float, log_odds: float, shape: float) -> tuple[float, float, float]:
    """The rest but for y!, at log(mean / shape), with its slopes in the log mean and in shape."""
    log_sum, share = log_add(log_odds, 0.0)
    d_log_mean = y - (y + shape) * share
    return y * log_odds - (y + shape) * log_sum, d_log_mean, -log_sum - d_log_mean / shape


class NegativeBinomial(Family):
    name = "negative_binomial"
    links = ("log", "identity", "sqrt")
    support = COUNTS
    discrete = regular = True
    remedies = MappingProxyType({"excess_zeros": ("zero_inflated_negative_binomial",)})

    def parameters(self, spread: float) -> list[Parameter]:
        return [Parameter("shape", Prior("exponential", (1.0,)), lower=0, stretches=True)]

    def start(self, y: Floats) -> list[float]:
        return [1.0]

    def log_density(self, y: Floats, draws: Draws) -> Floats:
        from scipy.special import betaln

        shape = draws["shape"]
        log_odds = draws.log_mu - np.log(shape)
        counts, position = np.unique(y, return_inverse=True)
        ways = -betaln(shape, counts[:, None] + 1) - np.log(shape + counts[:, None])
        return (
            ways[position.ravel()].reshape(len(y), -1)
            + y * log_odds
            + (y + shape) * log_expit(-log_odds)
        )

    def cdf(self, y: Floats, draws: Draws) -> Floats:
        from scipy.special import betainc

        shape = draws["shape"]
        return np.where(y < 0, 0, betainc(shape, np.maximum(y + 1, 1), shape / (shape + draws.mu)))

    def simulate(self, streams: Streams, draws: Draws) -> Floats:
        mixing = streams("mixing").standard_gamma(draws["shape"], draws.eta.shape)
        return poisson_draws(streams, draws.mu * mixing / draws["shape"])

    def variance(self, draws: Draws) -> Floats:
        return draws.mu + draws.mu**2 / draws["shape"]

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> float:
        shape = batch.others[0]
        y, weights, d_eta, log_shape = batch.y, batch.weights, batch.d_eta, math.log(shape)
        total = d_shape = shared = d_shared = 0.0
        base, d_base = gamma_terms(shape, wants_gradient)
        # Two loops, so that the second has no branch and can be vectorised. Between them, d_eta
        # holds the log mean.
        for i in range(len(y)):
            if i == 0 or y[i] != y[i - 1]:
                shared, d_shared = gamma_terms(y[i] + shape, wants_gradient)
                shared, d_shared = shared - base, d_shared - d_base
            total, d_shape = total + weights[i] * shared, d_shape + weights[i] * d_shared
            d_eta[i] = log_mean_and_slope(batch.link, batch.eta[i])[0]
        for i in range(len(y)):
            value, d_log_mean, slope = mean_terms(y[i], d_eta[i] - log_shape, shape)
            total, d_shape = total + weights[i] * value, d_shape + weights[i] * slope
            d_eta[i] = weights[i] * d_log_mean
        for i in range(len(y) if wants_gradient else 0):
            d_eta[i] *= log_mean_and_slope(batch.link, batch.eta[i])[1]
        batch.d_others[0] = d_shape
        return total
