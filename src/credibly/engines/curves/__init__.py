"""The engine for curves without latent terms, in NumPy, and what every engine needs for a curve."""

import numpy as np

from credibly.engines.curves.sampler import CurveSampler
from credibly.engines.curves.search import has_one_mode
from credibly.engines.driver import MarkovEngine, Samplers
from credibly.model import Form, Model, Posterior
from credibly.threads import one_blas_thread

_MOST_PARAMETERS = 30
# Past either of these, Hamiltonian steps are far quicker for a model whose only curves are mo().
_FEW_PARAMETERS, _FEW_ROWS = 7, 500


class CurveMetropolis(MarkovEngine):
    name = "curve"
    method = "an independence Metropolis sampler with an adaptive mixture proposal"
    needs = frozenset({Form.CURVE})
    forms = MarkovEngine.forms | needs
    has_fallback = False

    def accepts(self, model: Model) -> bool:
        """Require few parameters, since a proposal that ignores the chain fails among many."""
        return super().accepts(model) and len(model.priors) <= _MOST_PARAMETERS

    def draw(
        self, model: Model, chains: int, draws: int, rng: np.random.Generator
    ) -> Posterior | None:
        """Leave a failure to the next engine, unless the curve has modes that it would not find."""
        is_small = len(model.priors) <= _FEW_PARAMETERS and len(model.rows) <= _FEW_ROWS
        if not (model.is_nonlinear or is_small) and has_one_mode(model):
            return None
        posterior = super().draw(model, chains, draws, rng)
        is_failure = posterior is not None and posterior.trouble
        return None if is_failure and has_one_mode(model) else posterior

    def samplers(self, model: Model, chains: int, rng: np.random.Generator) -> Samplers:
        with one_blas_thread():
            yield CurveSampler(model, chains, rng)
