"""Engines for linear mixed models: Gaussian or lognormal, with random effects. None compiles."""

import numpy as np

from credibly.engines.driver import MarkovEngine, Samplers
from credibly.engines.mixed import gibbs, marginal
from credibly.engines.mixed.sums import SumsOfProducts
from credibly.model import Form, Model, Posterior


class _Mixed(MarkovEngine):
    needs = frozenset({Form.EXCHANGEABLE})
    forms = MarkovEngine.forms | needs
    needs_linear_normal = True

    def draw(
        self, model: Model, chains: int, draws: int, rng: np.random.Generator
    ) -> Posterior | None:
        # Much of the time goes to drawing normals, at which this generator is the quickest.
        rng = np.random.Generator(np.random.SFC64(rng.integers(2**63, size=4)))
        # A proposal may lie where the density overflows, and is then rejected.
        with np.errstate(all="ignore"):
            try:
                return super().draw(model, chains, draws, rng)
            except np.linalg.LinAlgError:  # A covariance is singular to within rounding.
                return None


class MarginalMetropolis(_Mixed):
    name = "marginal"
    method = "an independence Metropolis sampler with the group effects integrated out"

    def samplers(self, model: Model, chains: int, rng: np.random.Generator) -> Samplers:
        return marginal.samplers(SumsOfProducts(model), chains, rng)


class CollapsedGibbs(_Mixed):
    name = "collapsed"
    method = "a collapsed Gibbs sampler"

    def samplers(self, model: Model, chains: int, rng: np.random.Generator) -> Samplers:
        return gibbs.samplers(SumsOfProducts(model), chains, rng)
