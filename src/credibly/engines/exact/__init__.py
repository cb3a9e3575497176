"""The exact engine: independent draws for Gaussian models with normal coefficient priors."""

import numpy as np

from credibly.engines.exact.scores import Scorer
from credibly.engines.exact.spectrum import Spectrum
from credibly.engines.model import Model, Posterior
from credibly.errors import ModelError


def draw(model: Model, size: int, rng: np.random.Generator) -> Posterior:
    """Sigma from its marginal posterior, then the coefficients from their normal one."""
    scorer = exact_scorer(model)
    if scorer.grid.is_rounding_noise:
        raise perfect_fit()
    sigma = scorer.grid.draw(rng, size)
    return Posterior(
        "exact", scorer.spectrum.draw_coefficients(sigma, rng), {"sigma": sigma}, scorer=scorer
    )


def exact_scorer(model: Model) -> Scorer:
    spectrum = Spectrum.of(model.working_rows, model.scales.centres, *model.normal_priors())
    return Scorer(spectrum, model.priors["sigma"], model.family, model.rows.observed)


def perfect_fit() -> ModelError:
    return ModelError(
        "The predictors give the outcome exactly, to the last digit, so there is no noise from "
        "which to estimate sigma. Look for a predictor that was computed from the outcome, or for "
        "weights on rows that are means and not single observations."
    )
