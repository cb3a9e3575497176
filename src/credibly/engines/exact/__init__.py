"""The exact engine: independent draws for Gaussian models with normal coefficient priors."""

import numpy as np

from credibly.engines.base import Engine
from credibly.engines.exact.scores import Scorer
from credibly.engines.exact.spectrum import Spectrum
from credibly.errors import ModelError
from credibly.model import BlockDraws, Model, Posterior
from credibly.rows import MEAN


class Exact(Engine):
    name = "exact"
    takes = (
        "Gaussian and lognormal models with normal priors on the coefficients, and no group "
        "terms, smooths, correlated errors or formula for sigma"
    )
    independent = needs_linear_normal = True

    def draw(self, model: Model, chains: int, draws: int, rng: np.random.Generator) -> Posterior:
        """Draw sigma from its marginal posterior, and the coefficients from a normal given it."""
        scorer = self.scorer(model)
        if scorer.grid.is_rounding_noise:
            raise perfect_fit()
        sigma = scorer.grid.draw(rng, chains * draws)
        drawn = {MEAN: scorer.spectrum.draw_coefficients(sigma, rng), "sigma": sigma[None]}
        return Posterior({key: BlockDraws.of(v) for key, v in drawn.items()}, scorer=scorer)

    def scorer(self, model: Model) -> Scorer:
        spectrum = Spectrum.of(model.linear_rows, *model.normal_priors())
        return Scorer(spectrum, model.priors["sigma"], model.family, model.rows.observed)


def perfect_fit() -> ModelError:
    """Return the error for a model whose residuals are all 0."""
    return ModelError(
        "The predictors give the outcome exactly, to the last digit, so there is no noise from "
        "which to estimate sigma. Look for a predictor that was computed from the outcome, or for "
        "weights on rows that are means and not single observations."
    )
