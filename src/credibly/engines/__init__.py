"""A model to posterior draws, by the fastest engine that is right for it."""

import numpy as np

from credibly.engines import exact
from credibly.engines.exact import exact_scorer
from credibly.engines.model import ExactScorer, GroupDraws, Model, Posterior
from credibly.engines.prior import draw_prior
from credibly.errors import ModelError

__all__ = [
    "ENGINES",
    "ExactScorer",
    "GroupDraws",
    "Model",
    "Posterior",
    "draw_posterior",
    "draw_prior",
    "exact_scorer",
]

ENGINES = ("auto", "exact", "nuts")
# Fewer draws than this cannot show whether a sampler works, so short runs are cut from longer.
_DRAWS_TO_JUDGE = 2000


def draw_posterior(
    model: Model, engine: str, chains: int, draws: int, rng: np.random.Generator
) -> Posterior:
    is_simple = model.is_linear_normal and not model.rows.groups
    if is_simple and model.rows.steps is None and engine != "nuts":
        return exact.draw(model, chains * draws, rng)
    if engine == "exact":
        raise ModelError(
            "The exact engine takes Gaussian and lognormal models with normal priors on the "
            "coefficients, and no group terms, ar() or formula for sigma. Use engine='auto'."
        )
    run = max(draws, -(-_DRAWS_TO_JUDGE // chains))
    posterior = None
    if is_simple and engine == "auto":
        from credibly.engines import autoregressive

        posterior = autoregressive.draw(model, chains, run, rng)
    if posterior is None:
        from credibly.engines import sampler

        posterior = sampler.draw(model, chains, run, rng, nuts_only=engine == "nuts")
    return (
        posterior
        if run == draws
        else posterior.take(
            (run * np.arange(chains)[:, None] + np.arange(draws) * (run // draws)).ravel()
        )
    )
