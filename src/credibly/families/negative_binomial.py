"""Counts with mean mu and variance mu + mu² / shape."""

import math
from types import MappingProxyType

import numpy as np
import pandas as pd

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.families.base import Batch, Family
from credibly.families.incomplete import beta_tail, log_beta_tail
from credibly.families.links import LOG, log_expit, log_mean_and_slope
from credibly.families.parameters import FamilyParameter, ParameterValues, precision_parameter
from credibly.families.poisson import poisson_draws
from credibly.families.runs import end_of_run, fill_log_means, fill_run
from credibly.families.special import digamma, log_add, log_gamma
from credibly.families.support import COUNTS
from credibly.seeds import Streams

# Past this shape, two log-gammas are too large to subtract.
_LARGE_SHAPE = 1e4
_FEW_FACTORS = 16
_MOST_FACTORS = 400


@compilable
def log_rising(shape: float, y: float, wants_gradient: bool) -> tuple[float, float]:
    """Return the log rising factorial, log Gamma(y + shape) / Gamma(shape), and d / d shape."""
    if y == 0:
        return 0.0, 0.0
    both = shape + y
    if shape < _LARGE_SHAPE and y <= _FEW_FACTORS:
        product, slope = 1.0, 0.0
        for k in range(int(y)):
            product, slope = product * (shape + k), slope + 1 / (shape + k)
        return math.log(product), slope
    if shape < _LARGE_SHAPE:
        slope = digamma(both) - digamma(shape) if wants_gradient else 0.0
        return log_gamma(both) - log_gamma(shape), slope
    growth, gap = math.log1p(y / shape), y / (shape * both)
    value = (both - 0.5) * growth + y * (math.log(shape) - 1) - gap / 12
    return value, growth + gap * (0.5 + (1 / shape + 1 / both) / 12)


@compilable
def negative_binomial_kernel(batch: Batch, wants_gradient: bool) -> None:
    y, log_shapes, log_lik, shapes = batch.y, batch.eta[1], batch.log_lik, batch.scratch
    d_mean, d_shape = batch.d_eta[0], batch.d_eta[1]
    eta, start = batch.eta[0], 0
    while start < len(y):
        stop, shape = end_of_run(log_shapes, start, len(y)), math.exp(log_shapes[start])
        count = rising = d_rising = 0.0
        while start < stop:
            # The counts are mostly in order, and a few more factors cost less than a log-gamma.
            if y[start] < count:
                count = rising = d_rising = 0.0
            more, d_more = log_rising(shape + count, y[start] - count, wants_gradient)
            count, rising, d_rising = y[start], rising + more, d_rising + d_more
            start = fill_run(batch, 1, start, end_of_run(y, start, stop), shape, rising, d_rising)
    # The loops are split so that they can be vectorised. d_mean holds log(mean / shape) at first.
    fill_log_means(batch)
    for i in range(len(y)):
        d_mean[i] -= log_shapes[i]
    for i in range(len(y)):
        log_sum, share = log_add(d_mean[i], 0.0)
        log_lik[i] += y[i] * d_mean[i] - (y[i] + shapes[i]) * log_sum
        d_mean[i] = y[i] - (y[i] + shapes[i]) * share
        d_shape[i] = shapes[i] * (d_shape[i] - log_sum) - d_mean[i]
    for i in range(len(y) if batch.link != LOG else 0):
        d_mean[i] *= log_mean_and_slope(batch.link, eta[i])[1]


def _total_log_rising(shape: Floats, y: Floats, copies: Floats) -> Floats:
    """Return the sum over rows of log Gamma(y + shape) - log Gamma(shape), for each shape."""
    from scipy.special import betaln, gammaln

    # All counts above k share the factor shape + k. Log-gammas give the rest of the largest counts.
    start = int(min(y[-1], _MOST_FACTORS))
    above = np.bincount(np.minimum(y, start).astype(np.intp), copies)[:0:-1].cumsum()[::-1]
    total = above @ np.log(np.arange(start)[:, None] + shape)
    rest, position = np.unique(y[y > start] - start, return_inverse=True)
    rising = gammaln(rest[:, None]) - betaln(shape + start, rest[:, None])
    return total + np.bincount(position, copies[y > start]) @ rising


class NegativeBinomial(Family):
    name = "negative_binomial"
    links = ("log", "identity", "sqrt")
    support = COUNTS
    unimodal = True
    differenced = (1,)
    remedies = MappingProxyType({"excess_zeros": ("zero_inflated_negative_binomial",)})

    def parameters(self, spread: float) -> list[FamilyParameter]:
        # The prior is narrower than a gamma's, since data that look Poisson set no upper limit.
        return [precision_parameter("shape", 1, 3, start=1.0)]

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        from scipy.special import betaln

        shape = at["shape"]
        log_odds = at.log_mu - np.log(shape)
        # With one shape for all rows, the costly part is the same for equal counts.
        position, counts = (None, y) if shape.ndim == 2 else pd.factorize(y.ravel(), False, False)
        counts = counts if position is None else counts[:, None]
        ways = -betaln(shape, counts + 1) - np.log(shape + counts)
        if position is not None:
            ways = ways[position].reshape(len(y), -1)
        return ways + y * log_odds + (y + shape) * log_expit(-log_odds)

    def total_log_density(self, y: Floats, at: ParameterValues, copies: Floats) -> Floats:
        from scipy.special import gammaln

        shape = at["shape"]
        if shape.ndim == 2:
            return super().total_log_density(y, at, copies)
        log_odds = at.log_mu - np.log(shape)
        total = (copies * y) @ log_odds + _total_log_rising(shape, y, copies)
        log_sum = np.log1p(np.exp(log_odds, out=log_odds), out=log_odds)
        return total - (copies * y) @ log_sum - shape * (copies @ log_sum) - copies @ gammaln(y + 1)

    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        from scipy.special import betainc

        shape = at["shape"]
        return np.where(y < 0, 0, betainc(shape, np.maximum(y + 1, 1), shape / (shape + at.mu)))

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        mixing = streams("mixing").standard_gamma(at["shape"], at.eta.shape)
        return poisson_draws(streams, at.mu * mixing / at["shape"])

    def variance(self, at: ParameterValues) -> Floats:
        return at.mu + at.mu**2 / at["shape"]

    kernel = staticmethod(negative_binomial_kernel)

    def log_tail(self, y: Floats, at: ParameterValues, is_upper: bool) -> Floats:
        return log_beta_tail(at["shape"], y + 1, np.log(at["shape"]) - at.log_mu, is_upper)

    @staticmethod
    def tail_kernel(batch: Batch, i: int, y: float, is_upper: bool, weight: float) -> float:
        log_mean, slope = log_mean_and_slope(batch.link, batch.eta[0, i])
        log_shape = batch.eta[1, i]
        value, d_log_odds = beta_tail(math.exp(log_shape), y + 1, log_shape - log_mean, is_upper)
        if weight != 0:
            batch.d_eta[0, i] -= weight * d_log_odds * slope
        return value


FAMILY = NegativeBinomial()
