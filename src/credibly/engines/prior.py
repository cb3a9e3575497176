"""Independent draws from the priors alone."""

import numpy as np

from credibly.engines.covariance import partial_priors, root_and_correlations
from credibly.engines.model import GroupDraws, Model, Posterior


def draw_prior(model: Model, size: int, rng: np.random.Generator) -> Posterior:
    priors = dict(model.priors)
    terms = [group.term for group in model.rows.groups]
    for term in terms:
        priors |= partial_priors(term, priors)
    draws = {name: prior.draw(rng, size) for name, prior in priors.items()}
    groups = []
    for term in terms:
        root, correlations = root_and_correlations(term, draws)
        draws |= correlations
        noise = rng.standard_normal((len(term.levels), *root.shape[1:]))
        groups.append(GroupDraws(np.einsum("abd,lbd->lad", root, noise), root))
    coefficients = np.array([draws.pop(name) for name in model.coefficients])
    return Posterior("exact", coefficients, draws, tuple(groups))
