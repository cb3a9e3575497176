"""Split Hamiltonian Monte Carlo, for models whose field is nearly normal given the sds.

Its modules are imported only to draw, since they load the compiler.
"""

import numpy as np

from credibly.engines.driver import MarkovEngine, Samplers
from credibly.model import Form, Model

# With more sds and correlations than this, no proposal comes near enough.
_MOST_HYPERPARAMETERS = 12


class SplitHamiltonian(MarkovEngine):
    name = "hmc"
    method = "split Hamiltonian Monte Carlo, with Metropolis updates of any variance components"
    forms = MarkovEngine.forms | {Form.EXCHANGEABLE, Form.LATENT, Form.SHARED, Form.CURVE}

    def accepts(self, model: Model) -> bool:
        count = sum(len(block.names) for block in model.latent)
        return super().accepts(model) and count <= _MOST_HYPERPARAMETERS

    def samplers(self, model: Model, chains: int, rng: np.random.Generator) -> Samplers:
        from credibly.engines.split import chains as split_chains

        return split_chains.samplers(model, chains, rng)
