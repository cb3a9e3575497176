"""Bridge sampling (Meng and Wong, 1996; Gronau and others, 2017).

The first half of each chain shapes a proposal, and the second half is bridged with draws from it.
"""

import numpy as np

from credibly.arrays import Floats
from credibly.display.progress import Progress
from credibly.engines.coordinates import posterior_of
from credibly.engines.evidence.effects import Effects
from credibly.engines.evidence.joint import Scalars
from credibly.engines.evidence.region import is_inside, log_prior_mass, require_one_mode
from credibly.engines.proposals import Mixture
from credibly.errors import ModelError
from credibly.families.links import expit
from credibly.model import Model, Posterior
from credibly.stats.bridge import bridged
from credibly.stats.convergence import mcse_mean

_POINTS_AT_ONCE = 500
# Past this error, the two densities share so few draws that the error itself is unsure.
_LARGEST_ERROR = 0.5


@np.errstate(all="ignore")
def by_bridge_sampling(
    model: Model, posterior: Posterior, chains: int, rng: np.random.Generator
) -> tuple[float, float]:
    """Return log p(y) and its Monte Carlo error, which allows for the chains' autocorrelation."""
    require_one_mode(model)
    first, second = np.array_split(np.arange(posterior.size).reshape(chains, -1), 2, axis=1)
    shaping, bridging = posterior.take(first.ravel()), posterior.take(second.ravel())
    scalars, effects = Scalars(model), Effects(model, shaping) if model.latent else None
    points = scalars.points(shaping)
    proposal = Mixture.of(
        np.ones(1), points.mean(axis=1)[None], np.atleast_2d(np.cov(points))[None]
    )
    proposal = proposal.refitted(points, np.ones(shaping.size), rng)

    def log_ratios(points: Floats, given: Posterior | None) -> Floats:
        named, total = scalars.at(points)
        free, ratios = effects.completed(named, given, rng) if effects else ({}, 0.0)
        whole = posterior_of(model, named, free)
        total += ratios + model.log_likelihood(model.rows, whole)
        # A mixture's density lacks its power of pi.
        total -= proposal.log_density(points) - len(points) / 2 * np.log(np.pi)
        return np.where(np.isfinite(total) & is_inside(model, whole), total, -np.inf)

    runs, found = np.array_split(np.arange(second.size), -(-second.size // _POINTS_AT_ONCE)), []
    with Progress() as progress:
        for part in map(bridging.take, progress.over("Bridge sampling", runs)):
            proposed = log_ratios(proposal.draw(part.size, rng), None)
            found.append([proposed, log_ratios(scalars.points(part), part)])
    proposed, drawn = np.hstack(found)
    error = np.inf
    if np.isfinite(proposed).any() and np.isfinite(drawn).all():
        estimate, error = bridged(proposed, drawn)
        terms = expit(proposed - estimate), expit(estimate - drawn).reshape(second.shape)
        error = max(error, float(np.hypot(*(mcse_mean(each) / each.mean() for each in terms))))
    mass, mass_error = log_prior_mass(model, rng)
    if not (error := float(np.hypot(error, mass_error))) <= _LARGEST_ERROR:
        raise ModelError(
            "Bridge sampling cannot measure this model's marginal likelihood, since the posterior "
            "is too far from normal. Fit it with more draws, or use credibly.compare."
        )
    return estimate - mass, error
