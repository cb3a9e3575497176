"""A model's marginal likelihood, with every normalising constant."""

from collections.abc import Callable

import numpy as np

from credibly.engines.evidence.bridge import by_bridge_sampling
from credibly.engines.evidence.closed_form import has_closed_form, in_closed_form
from credibly.errors import ModelError
from credibly.model import Model, Posterior
from credibly.threads import one_blas_thread

_FEWEST_DRAWS, _DRAWS_PER_PARAMETER = 4000, 60


@one_blas_thread()
def log_marginal_likelihood(
    model: Model, draw: Callable[[int], Posterior], chains: int, rng: np.random.Generator
) -> tuple[float, float]:
    """Return log p(y) and its Monte Carlo error, which is 0 if it is exact.

    `draw` gives at least so many posterior draws, should they be needed.
    """
    if has_closed_form(model):
        return in_closed_form(model), 0.0
    posterior = draw(max(_FEWEST_DRAWS, _DRAWS_PER_PARAMETER * len(model.priors)))
    if posterior.trouble:
        raise ModelError(f"A model that the Bayes factor needs failed to fit. {posterior.trouble}")
    return by_bridge_sampling(model, posterior, chains, rng)
