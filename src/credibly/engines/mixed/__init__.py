"""Engines for models that are linear and normal given their hyperparameters. None compiles."""

import numpy as np

from credibly.engines.driver import MarkovEngine, Samplers
from credibly.engines.mixed import gibbs, marginal
from credibly.engines.mixed.plan import MOST_FIELD_LEVELS
from credibly.engines.mixed.sums import SumsOfProducts
from credibly.model import Form, Model, Posterior


class _Mixed(MarkovEngine):
    """An engine that works from a linear normal model's sums of products."""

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
    """Metropolis for the hyperparameters alone, with all else integrated out."""

    name = "marginal"
    method = "a Metropolis sampler with the coefficients and any latent terms integrated out"
    forms = MarkovEngine.forms | {Form.EXCHANGEABLE, Form.LATENT, Form.CORRELATION}

    def accepts(self, model: Model) -> bool:
        """Require normal errors, whose covariance has no latent effects of its own."""
        return (
            super().accepts(model)
            and model.has_linear_normal_mean
            and len(model.latent) == len(model.mean.latent)
        )

    def samplers(self, model: Model, chains: int, rng: np.random.Generator) -> Samplers:
        suits_gibbs = CollapsedGibbs().accepts(model)
        return marginal.samplers(SumsOfProducts(model), suits_gibbs, chains, rng)


class CollapsedGibbs(_Mixed):
    """Gibbs sampling of one nest of factors at a time, for large crossed factors."""

    name = "collapsed"
    method = "a collapsed Gibbs sampler"
    forms = MarkovEngine.forms | {Form.EXCHANGEABLE, Form.LATENT}
    needs_linear_normal = True

    def accepts(self, model: Model) -> bool:
        """Require latent terms, each of which is a grouping or can be diagonalised into one."""
        fields = [block.term for block in model.latent if not block.is_exchangeable]
        size = sum(block.term.size for block in model.latent)
        return (
            super().accepts(model)
            and bool(model.latent)
            and all(term.width == 1 and not term.hyperparameters for term in fields)
            and sum(term.size for term in fields) * size <= MOST_FIELD_LEVELS**2
        )

    def samplers(self, model: Model, chains: int, rng: np.random.Generator) -> Samplers:
        return gibbs.samplers(SumsOfProducts(model), chains, rng)
