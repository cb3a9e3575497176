"""Proposal distributions that ignore a chain's state. Points are coordinates x points."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.engines.newton import Mode

# A defensive component, wide and heavy-tailed, keeps the weights bounded (Hesterberg, 1995).
_WIDE_DEGREES, _WIDE_SHARE, _WIDE_SCALE = 3, 0.06, 1.5
_MOST_COMPONENTS = 6
_EM_STEPS = 4


def _degrees(size: int) -> float:
    """Return a component's degrees of freedom. In many dimensions few would spread it too thin."""
    return max(10.0, size)


class Proposal(Protocol):
    """A distribution that can be drawn from and evaluated."""

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Return `count` independent points."""

    def log_density(self, points: Floats) -> Floats:
        """Return the log density at each point, less a constant."""


@dataclass(frozen=True, eq=False)
class StudentT:
    """The multivariate Student's t distribution of `centre` plus `scale` times a standard one.

    For its density, the fields may be stacked along a first axis, with `degrees` as a column.
    """

    centre: Floats
    scale: Floats
    degrees: Floats | float

    @cached_property
    def inverse_scale(self) -> Floats:
        return np.linalg.inv(self.scale)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((count, len(self.centre)))
        noise /= np.sqrt(rng.chisquare(self.degrees, (count, 1)) / self.degrees)
        return self.centre[:, None] + self.scale @ noise.T

    def distances(self, points: Floats) -> Floats:
        """Return each point's squared Mahalanobis distance from the centre."""
        white = self.inverse_scale @ (points - self.centre[..., None])
        return np.einsum("...ip,...ip->...p", white, white)

    def log_density_at(self, distances: Floats) -> Floats:
        """Return the log density at some squared Mahalanobis distances, less a constant."""
        return -(self.degrees + self.centre.shape[-1]) / 2 * np.log1p(distances / self.degrees)

    def log_density(self, points: Floats) -> Floats:
        return self.log_density_at(self.distances(points))


@dataclass(frozen=True, eq=False)
class Mixture:
    """A mixture of Student's t distributions, of which the last is the defensive one.

    It adapts to a density by population Monte Carlo (Cappé, Douc, Guillin, Marin and Robert, 2008).
    """

    shares: Floats
    components: StudentT

    @classmethod
    def of(cls, shares: Floats, centres: Floats, covariances: Floats) -> "Mixture":
        """Return the mixture of these components and a defensive one that covers them all."""
        shares = shares / shares.sum()
        gaps = centres - (mean := shares @ centres)
        whole = np.tensordot(shares, covariances, 1) + gaps.T * shares @ gaps
        scales = np.linalg.cholesky([*covariances, _WIDE_SCALE**2 * whole])
        degrees = np.r_[np.full(len(shares), _degrees(len(mean))), _WIDE_DEGREES][:, None]
        shares = np.r_[shares * (1 - _WIDE_SHARE), _WIDE_SHARE]
        return cls(shares, StudentT(np.vstack([centres, mean]), scales, degrees))

    @classmethod
    def around(cls, modes: Sequence[Mode]) -> "Mixture":
        """Return a component for each mode, weighted by the Laplace approximation to its mass."""
        masses = np.array([mode.log_mass for mode in modes])
        centres, scales = np.array([m.centre for m in modes]), np.array([m.scale for m in modes])
        return cls.of(np.exp(masses - masses.max()), centres, scales @ scales.swapaxes(1, 2))

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        parts, which = self.components, rng.choice(len(self.shares), count, p=self.shares)
        degrees = np.ravel(parts.degrees)[which]
        noise = rng.standard_normal((parts.centre.shape[1], count))
        noise *= np.sqrt(degrees / rng.chisquare(degrees))
        return parts.centre[which].T + self._scaled(noise, which)

    def moved(self, points: Floats, steps: Floats, rng: np.random.Generator) -> Floats:
        """Return the points after a reversible move that keeps this distribution.

        Given a point's component and the scale that makes that normal, it is a preconditioned
        Crank-Nicolson step (Cotter and others, 2013). A step of 1 forgets all but those two.
        """
        parts, (size, count) = self.components, points.shape
        distances = parts.distances(points)
        which = (self._log_terms(distances) + rng.gumbel(size=distances.shape)).argmax(axis=0)
        degrees, centres = np.ravel(parts.degrees)[which], parts.centre[which].T
        spreads = (degrees + distances[which, np.arange(count)]) / rng.chisquare(degrees + size)
        noise = self._scaled(rng.standard_normal(points.shape) * np.sqrt(spreads), which)
        return centres + np.sqrt(1 - steps**2) * (points - centres) + steps * noise

    def _scaled(self, noise: Floats, which: Ints) -> Floats:
        """Multiply each column of `noise` by the scale of its own component, in place."""
        for k, scale in enumerate(self.components.scale):
            own = np.flatnonzero(which == k)
            noise[:, own] = scale @ noise[:, own]
        return noise

    def log_density(self, points: Floats) -> Floats:
        terms = self._log_terms(self.components.distances(points))
        top = terms.max(axis=0)
        return top + np.log(np.exp(terms - top).sum(axis=0))

    def _log_terms(self, distances: Floats) -> Floats:
        """Return the log of each component's share times its density, as components x points."""
        parts, size = self.components, self.components.centre.shape[1]
        constants = np.log(self.shares) - np.linalg.slogdet(parts.scale)[1]
        constants += [
            math.lgamma((v + size) / 2) - math.lgamma(v / 2) - size / 2 * math.log(v)
            for v in np.ravel(parts.degrees)
        ]
        return constants[:, None] + parts.log_density_at(distances)

    def refitted(self, points: Floats, weights: Floats, rng: np.random.Generator) -> "Mixture":
        """Return the mixture fitted to weighted points by EM. More points allow more components."""
        # Truncation keeps a few points from deciding the next proposal (Ionides, 2008).
        size, weights = len(points), np.minimum(weights, np.sqrt(len(weights)))
        weights = weights * weights.sum() / (weights @ weights)
        mixture = self._split(
            int(min(weights.sum() / size / max(25, 2.5 * size), _MOST_COMPONENTS)), rng
        )
        for _ in range(_EM_STEPS):
            parts = mixture.components
            terms = mixture._log_terms(distances := parts.distances(points))[:-1]
            owned = np.exp(terms - terms.max(axis=0))
            owned *= weights / owned.sum(axis=0)
            robust = owned * (_degrees(size) + size) / (_degrees(size) + distances[:-1])
            # Each component keeps a few points' worth of what it was, so none can collapse.
            kept, counts, scales = size + 2, owned.sum(axis=1), parts.scale[:-1]
            centres = robust @ points.T + kept * parts.centre[:-1]
            centres /= (robust.sum(axis=1) + kept)[:, None]
            gaps = points - centres[:, :, None]
            spreads = gaps * robust[:, None] @ gaps.swapaxes(1, 2)
            spreads += kept * scales @ scales.swapaxes(1, 2)
            mixture = Mixture.of(counts + 1, centres, spreads / (counts + kept)[:, None, None])
        return mixture

    def _split(self, wanted: int, rng: np.random.Generator) -> "Mixture":
        """Split the largest components in two until there are as many as `wanted`."""
        parts = self.shares, self.components.centre, self.components.scale
        shares, centres, scales = (list(each[:-1]) for each in parts)
        while len(shares) < wanted:
            k, direction = int(np.argmax(shares)), rng.standard_normal(len(centres[0]))
            shift = 0.6 * scales[k] @ direction / np.linalg.norm(direction)
            shares[k], centres[k] = shares[k] / 2, centres[k] - shift
            shares.append(shares[k])
            centres.append(centres[k] + 2 * shift)
            scales.append(scales[k])
        return Mixture.of(np.array(shares), np.array(centres), np.array([s @ s.T for s in scales]))
