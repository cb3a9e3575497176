"""Engines for Gaussian and lognormal models with group terms. They need no compiler."""

from abc import abstractmethod

import numpy as np

from credibly.engines.base import Engine
from credibly.engines.mixed import gibbs, marginal
from credibly.engines.mixed.sums import Sums
from credibly.model import Model, Posterior


class _Mixed(Engine):
    def accepts(self, model: Model) -> bool:
        are_exchangeable = bool(model.latent) and all(b.is_exchangeable for b in model.latent)
        return model.is_linear_normal and are_exchangeable and not model.correlation

    def draw(
        self, model: Model, chains: int, draws: int, rng: np.random.Generator
    ) -> Posterior | None:
        # Much of the time goes to drawing normals, at which this generator is the quickest.
        rng = np.random.Generator(np.random.SFC64(rng.integers(2**63, size=4)))
        # A proposal may lie where the density overflows, and is then rejected.
        with np.errstate(all="ignore"):
            try:
                return self.from_sums(Sums(model), chains, draws, rng)
            except np.linalg.LinAlgError:  # The posterior is too thin for the computer's numbers.
                return None

    @staticmethod
    @abstractmethod
    def from_sums(
        sums: Sums, chains: int, draws: int, rng: np.random.Generator
    ) -> Posterior | None: ...


class MarginalMetropolis(_Mixed):
    name = "marginal"
    method = "an independence Metropolis sampler with the group effects integrated out"
    from_sums = staticmethod(marginal.draw)


class CollapsedGibbs(_Mixed):
    name = "collapsed"
    method = "a collapsed Gibbs sampler"
    from_sums = staticmethod(gibbs.draw)
