"""y is 1 with probability mu, and otherwise 0: the binomial with one trial."""

import numpy as np

from credibly.arrays import Floats
from credibly.families.base import Draws, Streams, Support
from credibly.families.binomial import Binomial


class Bernoulli(Binomial):
    name = "bernoulli"
    support = Support("0 or 1", lambda y: (y == 0) | (y == 1))
    binary = True
    has_trials = False

    def log_density(self, y: Floats, draws: Draws) -> Floats:
        if draws.link.is_symmetric:
            return draws.link.log_mean((2 * y - 1) * draws.eta)
        return np.where(y == 1, draws.log_mu, draws.log_rest)

    def cdf(self, y: Floats, draws: Draws) -> Floats:
        return np.where(y < 0, 0, np.where(y >= 1, 1, np.exp(draws.log_rest)))

    def simulate(self, streams: Streams, draws: Draws) -> Floats:
        return (streams("noise").random(draws.eta.shape) < draws.mu).astype(float)

    def mean(self, draws: Draws) -> Floats:
        return draws.mu
