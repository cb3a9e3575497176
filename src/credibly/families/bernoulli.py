"""y is 1 with probability mu, and otherwise 0: the binomial with one trial."""

import numpy as np

from credibly.arrays import Floats
from credibly.families.binomial import Binomial
from credibly.families.parameters import ParameterValues
from credibly.families.support import Support
from credibly.seeds import Streams


class Bernoulli(Binomial):
    name = "bernoulli"
    title = "Bernoulli"
    support = Support("0 or 1", lambda y: (y == 0) | (y == 1), "binary")

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        if at.link.is_symmetric:
            return at.link.log_mean((2 * y - 1) * at.eta)
        return np.where(y == 1, at.log_mu, at.log_rest)

    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        return np.where(y < 0, 0, np.where(y >= 1, 1, np.exp(at.log_rest)))

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        return (streams("noise").random(at.eta.shape) < at.mu).astype(float)

    def mean(self, at: ParameterValues) -> Floats:
        return at.mu


FAMILY = Bernoulli()
