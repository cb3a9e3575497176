"""The general engines: independence Metropolis in NumPy, and samplers on one compiled density.

Their modules are imported only to draw, since most of them load the compiler.
"""

import numpy as np

from credibly.engines.base import Engine
from credibly.model import Model, Posterior

_LOG_CONCAVE_PRIORS = {"normal", "laplace", "uniform", "exponential"}


class IndependenceMetropolis(Engine):
    name = "metropolis"
    method = "an independence Metropolis sampler"

    def accepts(self, model: Model) -> bool:
        """Proposals around one mode would never find a second, so there must be just one."""
        blocks = (each.coefficients for each in model.predictors if each.blocks)
        priors = (model.priors[name] for block in blocks for name in block.names)
        with_formulas = {n for n in model.family.formula_parameters if model.predictor(n).blocks}
        return (
            model.family.unimodal
            and (model.link.name == model.family.links[0] or model.link.is_to_probability)
            and not (model.latent or model.correlation)
            and with_formulas <= {model.family.chance_of_zero}
            and all(prior.name in _LOG_CONCAVE_PRIORS for prior in priors)
        )

    def draw(
        self, model: Model, chains: int, draws: int, rng: np.random.Generator
    ) -> Posterior | None:
        from credibly.engines.sampler import independence

        return independence.draw(model, chains, draws, rng)


class Gibbs(Engine):
    name = "gibbs"
    method = "a Gibbs sampler with Metropolis and Hamiltonian steps"

    def accepts(self, model: Model) -> bool:
        return model.shrinkage is not None

    def draw(self, model: Model, chains: int, draws: int, rng: np.random.Generator) -> Posterior:
        from credibly.engines.sampler import sweeps

        return sweeps.draw(model, chains, draws, rng)


class Nuts(Engine):
    name = "nuts"
    takes = "any model without a horseshoe or r2d2 prior"
    method = "the No-U-Turn sampler"
    never_declines = True

    def accepts(self, model: Model) -> bool:
        return model.shrinkage is None

    def draw(self, model: Model, chains: int, draws: int, rng: np.random.Generator) -> Posterior:
        from credibly.engines.sampler import chains as nuts_chains

        return nuts_chains.draw(model, chains, draws, rng)
