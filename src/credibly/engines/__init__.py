"""A model to posterior draws."""

import numpy as np

from credibly.engines import exact
from credibly.engines.model import ExactScorer, Model, Posterior
from credibly.errors import require_choice

__all__ = ["ExactScorer", "Model", "Posterior", "draw_posterior", "draw_prior"]


def draw_posterior(
    model: Model, engine: str, chains: int, draws: int, rng: np.random.Generator
) -> Posterior:
    require_choice("engine", engine, ["auto", "exact"])
    return exact.draw(model, chains * draws, rng)


def draw_prior(model: Model, size: int, rng: np.random.Generator) -> Posterior:
    draws = {name: prior.draw(rng, size) for name, prior in model.priors.items()}
    return Posterior("exact", np.array([draws.pop(name) for name in model.coefficients]), draws)
