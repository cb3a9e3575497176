"""The conditional density of one factor's covariance, with its random effects integrated out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credibly.arrays import Floats, row_blocks
from credibly.engines import batched
from credibly.engines.mixed.variances import Point, VarianceComponents

_DIFFERENCE = 1e-6


@dataclass(frozen=True, eq=False)
class FullConditional:
    """The target of one step of the collapsed Gibbs sampler.

    Arrays are effects x effects x chains x patterns, and a pattern stands for `counts` levels.
    `products` is a level's Z'Z. `rhs_squares` sums the outer products of the levels' Z'r, for the
    residuals r before these effects are taken from them. If `sigma` is None it is among the
    coordinates, and `squares` and `count` are then r'r and the number of rows.
    """

    variances: VarianceComponents
    products: Floats
    rhs_squares: Floats
    counts: Floats
    sigma: Floats | None = None
    squares: Floats | float = 0.0
    count: float = 0.0

    def log_density(self, coordinates: Floats) -> Floats:
        """Return the log density as points x chains, from coordinates x points x chains."""
        values = np.empty(coordinates.shape[1:])
        products, rhs_squares = self.products[:, :, None], self.rhs_squares[:, :, None]
        for block in row_blocks(len(values), self.rhs_squares.size):
            point = self.variances.at(coordinates[:, block].reshape(len(coordinates), -1))
            log_prior, roots, sigmas = self._by_chain(point)
            values[block] = log_prior + self._likelihood(roots, sigmas, products, rhs_squares)[0]
        values[~np.isfinite(values)] = -np.inf
        return values

    def with_gradient(self, coordinates: Floats, axes: Floats) -> tuple[Floats, Floats]:
        """Return the log density at each chain's point, and its gradient along each of `axes`.

        The likelihood's gradient is in closed form. The priors and the map from the coordinates
        are cheap, and are differenced: an error there could only lower the acceptance rate.
        """
        size = len(coordinates)
        points = np.repeat(coordinates[:, None], size + 1, axis=1)
        points[:, 1:] += _DIFFERENCE * axes[:, :, None]
        log_prior, roots, sigmas = self._by_chain(self.variances.at(points.reshape(size, -1)))
        value, inverse, precision, covariances, solved, left = self._likelihood(
            roots[:, :, 0], sigmas[0], self.products, self.rhs_squares
        )
        # The effects' expected sum of outer products, over sigma².
        moments = covariances @ self.counts
        moments += np.einsum("ijcp,jkcp->ikc", solved, covariances) / sigmas[0] ** 2
        excess = batched.product(precision, moments) - self._levels
        slopes = batched.product(excess, inverse.swapaxes(0, 1))
        changes = np.einsum("ijc,ijpc->pc", slopes, roots[:, :, 1:] - roots[:, :, :1])
        changes += log_prior[1:] - log_prior[0]
        if self.sigma is None:
            changes += (left - self.count) * (sigmas[1:] / sigmas[0] - 1)
        return value + log_prior[0], changes / _DIFFERENCE

    @cached_property
    def _levels(self) -> Floats:
        """The number of levels, times the identity matrix."""
        return self.counts.sum() * np.eye(len(self.rhs_squares))[:, :, None]

    def _by_chain(self, point: Point) -> tuple[Floats, Floats, Floats]:
        """Return the log prior, the root of Σ / sigma², and sigma, each by points x chains."""
        (root,), chains = point.roots, self.rhs_squares.shape[2]
        sigmas = point.sds[0].reshape(-1, chains) if self.sigma is None else self.sigma[None]
        roots = root.reshape(len(root), len(root), -1, chains) / sigmas
        return point.log_prior.reshape(-1, chains), roots, sigmas

    def _likelihood(
        self, root: Floats, sigma: Floats, products: Floats, rhs_squares: Floats
    ) -> tuple[Floats, ...]:
        """Return the log-likelihood, and then the intermediate results that its gradient needs."""
        inverse = batched.triangular_inverse(root)
        precision = batched.inner(inverse, inverse)
        covariances, log_determinants = batched.inverse(products + precision[..., None])
        solved = batched.product(covariances, rhs_squares)
        left = (self.squares - np.einsum("ii...p->...", solved)) / sigma**2
        value = self.counts.sum() * batched.log_diagonal(inverse) - self.count * np.log(sigma)
        value -= (log_determinants @ self.counts + left) / 2
        return value, inverse, precision, covariances, solved, left
