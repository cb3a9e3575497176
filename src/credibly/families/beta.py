"""y ~ beta(mu * phi, (1 - mu) * phi), for shares strictly between 0 and 1."""

import math

import numpy as np

from credibly.arrays import Floats
from credibly.families.base import Batch, Draws, Family, Streams, Support
from credibly.families.links import log_probabilities
from credibly.families.special import digamma, log_gamma
from credibly.priors import Parameter, Prior


class Beta(Family):
    name = "beta"
    links = ("logit", "probit", "cloglog")
    support = Support("numbers strictly between 0 and 1", lambda y: (y > 0) & (y < 1))
    regular = True

    def parameters(self, spread: float) -> list[Parameter]:
        return [Parameter("phi", Prior("gamma", (1, 0.02)), lower=0, stretches=True)]

    def start(self, y: Floats) -> list[float]:
        return [2.0]

    def log_density(self, y: Floats, draws: Draws) -> Floats:
        from scipy.special import betaln

        a, b = _shapes(draws)
        return (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - betaln(a, b)

    def cdf(self, y: Floats, draws: Draws) -> Floats:
        from scipy.special import betainc

        return betainc(*_shapes(draws), y)

    def simulate(self, streams: Streams, draws: Draws) -> Floats:
        return streams("noise").beta(*_shapes(draws))

    def variance(self, draws: Draws) -> Floats:
        return np.exp(draws.log_mu + draws.log_rest) / (1 + draws["phi"])

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> float:
        phi = batch.others[0]
        constant, d_constant = log_gamma(phi), digamma(phi)
        total = 0.0
        for i in range(len(batch.y)):
            weight, log_y, log_rest = (
                batch.weights[i],
                math.log(batch.y[i]),
                math.log1p(-batch.y[i]),
            )
            log_p, log_q, d_log_p, d_log_q = log_probabilities(batch.link, batch.eta[i])
            a, b = phi * math.exp(log_p), phi * math.exp(log_q)
            total += weight * (constant - log_gamma(a) - log_gamma(b) + a * log_y + b * log_rest)
            if wants_gradient:
                d_log_a, d_log_b = a * (log_y - digamma(a)), b * (log_rest - digamma(b))
                batch.d_eta[i] = weight * (d_log_a * d_log_p + d_log_b * d_log_q)
                batch.d_others[0] += weight * (d_constant + (d_log_a + d_log_b) / phi)
        return total


def _shapes(draws: Draws) -> tuple[Floats, Floats]:
    least = np.finfo(float).tiny
    return (
        np.maximum(draws["phi"] * np.exp(draws.log_mu), least),
        np.maximum(draws["phi"] * np.exp(draws.log_rest), least),
    )
