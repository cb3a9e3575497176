"""Independence Metropolis for a unimodal posterior, proposing from its Laplace approximation."""

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.engines.driver import Budget, Samplers
from credibly.engines.metropolis import MIN_EFFICIENCY, IndependenceSampler, efficiency, normalised
from credibly.engines.newton import WithGradients, newton
from credibly.engines.proposals import StudentT
from credibly.engines.sampler.array_density import ArrayDensity
from credibly.model import Model, Posterior
from credibly.threads import one_blas_thread

_PILOT_PROPOSALS = 300
_GOOD_EFFICIENCY = 0.8
_EFFICIENCY_FOR_EVERY_STEP = 0.92
_THINNING = 3
# In sds from the mode: how far proposals go, and how far the posterior is probed.
_PROPOSED, _PROBED = 6, 40
_MOST_MASS_MISSED = 1e-3


def samplers(model: Model, chains: int, rng: np.random.Generator) -> Samplers:
    """Yield a sampler, unless no Student's t comes near enough to the posterior."""
    with one_blas_thread():
        sampler = _LaplaceSampler(ArrayDensity(model), chains, rng)
        if sampler.fit_proposal() and not sampler.misses_a_tail():
            yield sampler


class _LaplaceSampler(IndependenceSampler):
    """Independence Metropolis from a Student's t at the posterior's mode."""

    proposal: StudentT

    def __init__(self, density: ArrayDensity, chains: int, rng: np.random.Generator) -> None:
        super().__init__(chains, rng)
        self.density = density

    def log_density(self, points: Floats) -> Floats:
        return self.density.log_density(points.T)

    def posterior(self, points: Floats, kept: Ints) -> Posterior:
        coordinates = self.density.coordinates
        return coordinates.posterior(coordinates.constrained(points[:, kept])[0])

    def fit_proposal(self) -> bool:
        """Set the proposal and the thinning from pilot runs. Return False if the fit is poor."""
        coordinates = self.density.coordinates
        values, size = self.log_density(coordinates.guesses.T), coordinates.guesses.shape[1]
        if not np.isfinite(values.max()):
            return False
        target = WithGradients(self.density.with_gradients, np.isfinite(coordinates.lower))
        centre, scale, _ = newton(target, coordinates.guesses[values.argmax()], np.eye(size))
        # Rounding decides which way the search's axes point. A triangle has no such choice to make.
        triangle = np.asarray(np.linalg.qr(scale.T, mode="r")).T
        scale = triangle * np.sign(np.diag(triangle))

        self.proposal = StudentT(centre, scale, 10.0 + 4 * size)
        share = efficiency(self.propose(_PILOT_PROPOSALS)[1])
        thin = 1 if share > _EFFICIENCY_FOR_EVERY_STEP else _THINNING
        self.budget = Budget(thin, most_thinning=thin)
        if share >= _GOOD_EFFICIENCY:
            return True
        # The posterior is skewed. Match its mean and covariance, and propose heavier tails.
        self.proposal = pilot = StudentT(centre, scale, 4.0 + size)
        points, log_weights = self.propose(4 * _PILOT_PROPOSALS)
        if efficiency(log_weights) < max(10 * size / len(log_weights), MIN_EFFICIENCY / 2):
            return False
        white, weights = pilot.inverse_scale @ (points - centre[:, None]), normalised(log_weights)
        scale = scale @ np.linalg.cholesky(np.atleast_2d(np.cov(white, aweights=weights)))
        self.proposal = StudentT(np.average(points, 1, weights), scale, pilot.degrees)
        return True

    def misses_a_tail(self) -> bool:
        """Return whether a family's parameter has mass where no proposal would go to find it.

        A negative binomial's likelihood levels off as its shape grows, however sharp its mode.
        """
        centre, scale = self.proposal.centre[:, None], self.proposal.scale
        steps = np.arange(-_PROBED, _PROBED + 1)
        for at in self.density.constants:
            direction = scale @ scale[at] / np.linalg.norm(scale[at])
            mass = normalised(self.log_density(centre + np.outer(direction, steps)))
            if mass[np.abs(steps) > _PROPOSED].sum() > _MOST_MASS_MISSED * mass.sum():
                return True
        return False
