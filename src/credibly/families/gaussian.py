"""y ~ normal(mu, sigma)."""

import numpy as np

from credibly.arrays import Floats
from credibly.families.base import Draws, Family, Streams
from credibly.priors import Parameter, Prior


class Gaussian(Family):
    name = "gaussian"
    links = ("identity",)

    def parameters(self, spread: float) -> list[Parameter]:
        default = Prior("exponential", (1 / spread,)) if spread > 0 else None
        return [Parameter("sigma", default, lower=0)]

    def log_density(self, y: Floats, draws: Draws) -> Floats:
        z = (y - draws["mu"]) / draws["sigma"]
        return -0.5 * z * z - np.log(np.sqrt(2 * np.pi) * draws["sigma"])

    def simulate(self, streams: Streams, draws: Draws) -> Floats:
        return draws["mu"] + draws["sigma"] * streams("noise").standard_normal(draws["mu"].shape)

    def variance(self, draws: Draws) -> Floats:
        return draws["sigma"] ** 2
