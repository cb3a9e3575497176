"""y successes in some trials, each with probability mu. Predictions are counts."""

import numpy as np

from credibly.arrays import Floats
from credibly.families.base import COUNTS, Batch, Draws, Family, Streams, Support
from credibly.families.links import LOGIT, log_probabilities
from credibly.families.special import log_add


class Binomial(Family):
    name = "binomial"
    links = ("logit", "probit", "cloglog")
    support = Support("whole numbers from 0 to the number of trials", COUNTS.holds)
    discrete = has_trials = regular = True

    def log_density(self, y: Floats, draws: Draws) -> Floats:
        from scipy.special import betaln

        n = draws["trials"]
        ways = -np.log1p(n) - betaln(y + 1, n - y + 1)
        return ways + y * draws.log_mu + (n - y) * draws.log_rest

    def cdf(self, y: Floats, draws: Draws) -> Floats:
        from scipy.special import betainc

        n = draws["trials"]
        inside = betainc(np.maximum(n - y, 1), np.maximum(y + 1, 1), np.exp(draws.log_rest))
        return np.where(y < 0, 0, np.where(y >= n, 1, inside))

    def simulate(self, streams: Streams, draws: Draws) -> Floats:
        return streams("noise").binomial(draws["trials"].astype(np.int64), draws.mu).astype(float)

    def mean(self, draws: Draws) -> Floats:
        return draws["trials"] * draws.mu

    def variance(self, draws: Draws) -> Floats:
        return self.mean(draws) * np.exp(draws.log_rest)

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> float:
        total = 0.0
        if batch.link == LOGIT:
            # A loop with no branch, which the compiler can vectorise.
            y, trials, weights, eta, d_eta = (
                batch.y,
                batch.extra,
                batch.weights,
                batch.eta,
                batch.d_eta,
            )
            for i in range(len(y)):
                log_sum, p = log_add(eta[i], 0.0)
                total += weights[i] * (y[i] * eta[i] - trials[i] * log_sum)
                d_eta[i] = weights[i] * (y[i] - trials[i] * p)
            return total
        for i in range(len(batch.y)):
            successes = batch.weights[i] * batch.y[i]
            failures = batch.weights[i] * batch.extra[i] - successes
            log_p, log_q, d_log_p, d_log_q = log_probabilities(batch.link, batch.eta[i])
            total += successes * log_p + failures * log_q
            batch.d_eta[i] = successes * d_log_p + failures * d_log_q
        return total
