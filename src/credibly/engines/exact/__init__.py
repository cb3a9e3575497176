"""The exact engine: independent draws for Gaussian models with normal coefficient priors."""

import numpy as np

from credibly.engines.exact.scores import Scorer
from credibly.engines.exact.spectrum import Spectrum
from credibly.engines.model import Model, Posterior
from credibly.errors import ModelError, PriorError, quoted


def draw(model: Model, size: int, rng: np.random.Generator) -> Posterior:
    """Sigma from its marginal posterior, then the coefficients from their normal one."""
    priors = [model.priors[name] for name in model.coefficients]
    for name, prior in zip(model.coefficients, priors, strict=True):
        if prior.name != "normal":
            raise PriorError(
                f"The prior for {quoted(name)} is {prior}, but coefficients take only normal "
                "priors. Write normal(mean, sd)."
            )
    means, sds = np.array([prior.arguments for prior in priors]).T
    spectrum = Spectrum.of(model.rows, model.scales.centres, means, sds)
    scorer = Scorer(spectrum, model.priors["sigma"])
    if scorer.grid.is_rounding_noise:
        raise ModelError(
            "The predictors give the outcome exactly, to the last digit, so there is no noise "
            "from which to estimate sigma. Look for a predictor that was computed from the "
            "outcome, or for weights on rows that are means and not single observations."
        )
    sigma = scorer.grid.draw(rng, size)
    return Posterior("exact", spectrum.draw_coefficients(sigma, rng), {"sigma": sigma}, scorer)
