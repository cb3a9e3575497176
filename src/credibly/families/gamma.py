"""y ~ gamma with mean mu and variance mu² / shape."""

import math
from types import MappingProxyType

import numpy as np

from credibly.arrays import Floats
from credibly.families.base import Batch, Family
from credibly.families.incomplete import gamma_tail, log_gamma_tail
from credibly.families.links import LOG, log_mean_and_slope
from credibly.families.parameters import FamilyParameter, ParameterValues, precision_parameter
from credibly.families.runs import end_of_run, fill_log_means, fill_run
from credibly.families.special import digamma, exp, log, log_gamma
from credibly.families.support import POSITIVE
from credibly.seeds import Streams


class Gamma(Family):
    name = "gamma"
    links = ("log", "inverse", "identity")
    support = POSITIVE
    unimodal = True
    differenced = (1,)
    remedies = MappingProxyType({"heavy_tails": ("lognormal",), "right_skew": ("lognormal",)})

    def parameters(self, spread: float) -> list[FamilyParameter]:
        return [precision_parameter("shape", 2, 5, start=1.0)]

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        from scipy.special import gammaln

        shape, log_ratio = at["shape"], np.log(y) - at.log_mu
        constant = shape * np.log(shape) - gammaln(shape)
        return constant + shape * (log_ratio - np.exp(log_ratio)) - np.log(y)

    def total_log_density(self, y: Floats, at: ParameterValues, copies: Floats) -> Floats:
        from scipy.special import gammaln

        shape = at["shape"]
        if shape.ndim == 2 or not at.link.is_log:
            return super().total_log_density(y, at, copies)
        logs, constant = copies @ np.log(y), shape * np.log(shape) - gammaln(shape)
        total = copies.sum() * constant + shape * (logs - copies @ at.eta) - logs
        return total - shape * ((copies * y) @ np.exp(np.negative(at.eta, out=at.eta), out=at.eta))

    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        from scipy.special import gammainc

        return gammainc(at["shape"], at["shape"] * y / at.mu)

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        shape = at["shape"]
        return at.mu / shape * streams("noise").standard_gamma(shape, at.eta.shape)

    def restricted_mean(self, horizon: float, at: ParameterValues) -> Floats:
        from scipy.special import gammainc, gammaincc

        shape, x = at["shape"], at["shape"] * horizon / at.mu
        return at.mu * gammainc(shape + 1, x) + horizon * gammaincc(shape, x)

    def variance(self, at: ParameterValues) -> Floats:
        return at.mu**2 / at["shape"]

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        y, log_shapes, log_lik, shapes = batch.y, batch.eta[1], batch.log_lik, batch.scratch
        eta, d_mean, d_shape = batch.eta[0], batch.d_eta[0], batch.d_eta[1]
        start = 0
        while start < len(y):
            end, shape = end_of_run(log_shapes, start, len(y)), math.exp(log_shapes[start])
            constant = shape * (log_shapes[start] - 1) - log_gamma(shape)
            d_constant = shape * (log_shapes[start] - digamma(shape))
            start = fill_run(batch, 1, start, end, shape, constant, d_constant)
        fill_log_means(batch)
        for i in range(len(y)):
            log_ratio = log(y[i]) - d_mean[i]
            excess = exp(log_ratio) - 1
            log_lik[i] += shapes[i] * (log_ratio - excess)
            d_shape[i] += shapes[i] * (log_ratio - excess)
            d_mean[i] = shapes[i] * excess
        for i in range(len(y) if batch.link != LOG else 0):
            d_mean[i] *= log_mean_and_slope(batch.link, eta[i])[1]

    def log_tail(self, y: Floats, at: ParameterValues, is_upper: bool) -> Floats:
        return log_gamma_tail(at["shape"], np.log(at["shape"] * y) - at.log_mu, is_upper)

    @staticmethod
    def tail_kernel(batch: Batch, i: int, y: float, is_upper: bool, weight: float) -> float:
        log_mean, slope = log_mean_and_slope(batch.link, batch.eta[0, i])
        log_x = batch.eta[1, i] + math.log(y) - log_mean
        value, d_log_x = gamma_tail(math.exp(batch.eta[1, i]), log_x, is_upper)
        if weight != 0:
            batch.d_eta[0, i] -= weight * d_log_x * slope
        return value


FAMILY = Gamma()
