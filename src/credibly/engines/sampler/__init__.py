"""The general engines: independence Metropolis in NumPy, and samplers on one compiled density.

Their modules are imported only to draw, since most of them load the compiler.
"""

import numpy as np

from credibly.engines.driver import MarkovEngine, Samplers
from credibly.model import Form, Model

_LOG_CONCAVE_PRIORS = {"normal", "laplace", "uniform", "exponential"}
# Many baseline hazards of different shapes are slow in NumPy, and too skewed for one proposal.
_MOST_SHAPES = 12


class IndependenceMetropolis(MarkovEngine):
    name = "metropolis"
    method = "an independence Metropolis sampler"

    def accepts(self, model: Model) -> bool:
        """Require a unimodal posterior, since proposals around one mode never find a second."""
        is_small = len(model.shape_names) <= _MOST_SHAPES
        return super().accepts(model) and _is_unimodal(model) and is_small

    def samplers(self, model: Model, chains: int, rng: np.random.Generator) -> Samplers:
        from credibly.engines.sampler import independence

        return independence.samplers(model, chains, rng)


def _is_unimodal(model: Model) -> bool:
    blocks = (each.coefficients for each in model.predictors if each.blocks)
    priors = (model.priors[name] for block in blocks for name in block.names)
    with_formulas = {n for n in model.family.formula_parameters if model.predictor(n).blocks}
    return (
        model.family.unimodal
        and (model.link.name == model.family.links[0] or model.link.is_to_probability)
        and with_formulas <= {model.family.chance_of_zero}
        and all(prior.name in _LOG_CONCAVE_PRIORS for prior in priors)
    )


class Nuts(MarkovEngine):
    name = "nuts"
    takes = "any model without a horseshoe or r2d2 prior"
    method = "the No-U-Turn sampler"
    forms = MarkovEngine.forms | {Form.EXCHANGEABLE, Form.LATENT, Form.CORRELATION}
    forms |= {Form.SHARED, Form.CURVE}
    has_fallback = False

    def samplers(self, model: Model, chains: int, rng: np.random.Generator) -> Samplers:
        from credibly.engines.sampler import chains as nuts_chains

        return nuts_chains.samplers(model, chains, rng)


class Gibbs(MarkovEngine):
    name = "gibbs"
    method = "a Gibbs sampler with Metropolis and Hamiltonian steps"
    needs = frozenset({Form.SHRINKAGE})
    forms = Nuts.forms | needs
    has_fallback = False

    def samplers(self, model: Model, chains: int, rng: np.random.Generator) -> Samplers:
        from credibly.engines.sampler import sweeps

        return sweeps.samplers(model, chains, rng)
