"""y successes in some trials, each with probability mu. Predictions are counts."""

from types import MappingProxyType

import numpy as np

from credibly.arrays import Floats
from credibly.families.base import Batch, Family
from credibly.families.links import LOGIT, PROBIT, log_probabilities, total_log1p
from credibly.families.parameters import ParameterValues
from credibly.families.special import log_add, log_normal_cdf
from credibly.families.support import COUNTS, Support
from credibly.seeds import Streams


def _log_ways(y: Floats, trials: Floats | float) -> Floats:
    from scipy.special import betaln

    return -np.log1p(trials) - betaln(y + 1, trials - y + 1)


class Binomial(Family):
    name = "binomial"
    links = ("logit", "probit", "cloglog")
    support = Support("whole numbers from 0 to the number of trials", COUNTS.holds, "trials")
    unimodal = True
    remedies = MappingProxyType({"overdispersion": ("beta_binomial",)})

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        return _log_ways(y, at.trials) + y * at.log_mu + (at.trials - y) * at.log_rest

    def total_log_density(self, y: Floats, at: ParameterValues, copies: Floats) -> Floats:
        if at.link.code != LOGIT:
            return super().total_log_density(y, at, copies)
        trials = np.ravel(at.trials)
        ways = 0 if self.kind == "binary" else copies @ _log_ways(y, trials)
        total = (copies * y) @ at.eta + ways
        return total - total_log1p(np.exp(at.eta, out=at.eta), copies * trials)

    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        from scipy.special import betainc

        n = at.trials
        inside = betainc(np.maximum(n - y, 1), np.maximum(y + 1, 1), np.exp(at.log_rest))
        return np.where(y < 0, 0, np.where(y >= n, 1, inside))

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        return streams("noise").binomial(np.asarray(at.trials, np.int64), at.mu).astype(float)

    def mean(self, at: ParameterValues) -> Floats:
        return at.trials * at.mu

    def variance(self, at: ParameterValues) -> Floats:
        return self.mean(at) * np.exp(at.log_rest)

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        y, trials, eta = batch.y, batch.trials, batch.eta[0]
        log_lik, d_eta = batch.log_lik, batch.d_eta[0]
        if batch.link == LOGIT:
            # This loop has no branch, so the compiler can vectorise it.
            for i in range(len(y)):
                log_sum, p = log_add(eta[i], 0.0)
                log_lik[i] = y[i] * eta[i] - trials[i] * log_sum
                d_eta[i] = y[i] - trials[i] * p
            return
        for i in range(len(y)):
            if batch.link == PROBIT and (y[i] == 0 or y[i] == trials[i]):
                side = 1.0 if y[i] else -1.0
                log_p, slope = log_normal_cdf(side * eta[i])
                log_lik[i], d_eta[i] = trials[i] * log_p, side * trials[i] * slope
                continue
            log_p, log_q, d_log_p, d_log_q = log_probabilities(batch.link, eta[i])
            log_lik[i] = y[i] * log_p + (trials[i] - y[i]) * log_q
            d_eta[i] = y[i] * d_log_p + (trials[i] - y[i]) * d_log_q


FAMILY = Binomial()
