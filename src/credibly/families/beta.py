"""y ~ beta(mu * phi, (1 - mu) * phi), for shares strictly between 0 and 1."""

import math

import numpy as np

from credibly.arrays import Floats
from credibly.families.base import Batch, Family, changes
from credibly.families.incomplete import beta_tail, log_beta_tail
from credibly.families.links import log_probabilities
from credibly.families.parameters import FamilyParameter, ParameterValues, precision_parameter
from credibly.families.special import digamma, log_gamma
from credibly.families.support import Support
from credibly.seeds import Streams


class Beta(Family):
    name = "beta"
    links = ("logit", "probit", "cloglog")
    support = Support("numbers strictly between 0 and 1", lambda y: (y > 0) & (y < 1))
    unimodal = True
    differenced = (0, 1)

    def parameters(self, spread: float) -> list[FamilyParameter]:
        return [precision_parameter("phi", 2, 5, start=2.0)]

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        from scipy.special import betaln

        a, b = beta_shapes(at)
        return (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - betaln(a, b)

    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        from scipy.special import betainc

        return betainc(*beta_shapes(at), y)

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        return streams("noise").beta(*beta_shapes(at))

    def variance(self, at: ParameterValues) -> Floats:
        return np.exp(at.log_mu + at.log_rest) / (1 + at["phi"])

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        phi = constant = d_constant = 0.0
        for i in range(len(batch.y)):
            if changes(batch.eta[1], i):
                phi = math.exp(batch.eta[1, i])
                constant, d_constant = log_gamma(phi), phi * digamma(phi)
            if not 0 < batch.y[i] < 1:
                continue  # The ordered beta's kernel handles the rows at 0 and 1.
            log_y, log_rest = math.log(batch.y[i]), math.log1p(-batch.y[i])
            log_p, log_q, d_log_p, d_log_q = log_probabilities(batch.link, batch.eta[0, i])
            a, b = phi * math.exp(log_p), phi * math.exp(log_q)
            batch.log_lik[i] = constant - log_gamma(a) - log_gamma(b) + a * log_y + b * log_rest
            if wants_gradient:
                d_log_a, d_log_b = a * (log_y - digamma(a)), b * (log_rest - digamma(b))
                batch.d_eta[0, i] = d_log_a * d_log_p + d_log_b * d_log_q
                batch.d_eta[1, i] = d_constant + d_log_a + d_log_b

    def log_tail(self, y: Floats, at: ParameterValues, is_upper: bool) -> Floats:
        return log_beta_tail(*beta_shapes(at), np.log(y) - np.log1p(-y), is_upper)

    @staticmethod
    def tail_kernel(batch: Batch, i: int, y: float, is_upper: bool, weight: float) -> float:
        log_p, log_q, _, _ = log_probabilities(batch.link, batch.eta[0, i])
        a, b = math.exp(batch.eta[1, i] + log_p), math.exp(batch.eta[1, i] + log_q)
        return beta_tail(a, b, math.log(y) - math.log1p(-y), is_upper)[0]


def beta_shapes(at: ParameterValues) -> tuple[Floats, Floats]:
    least = np.finfo(float).tiny
    return (
        np.maximum(at["phi"] * np.exp(at.log_mu), least),
        np.maximum(at["phi"] * np.exp(at.log_rest), least),
    )


FAMILY = Beta()
