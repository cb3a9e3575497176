"""Hamiltonian Monte Carlo (Neal, 2011) for a few coordinates, in all chains at once."""

import math

import numpy as np

from credibly.arrays import Floats, matrix_power
from credibly.engines.mixed.conditional import FullConditional

# A little over a quarter period, after which a normal draw has forgotten its start.
_LENGTH = 1.8
_MOST_STEPS = 32
_DIVERGENT = 1000.0


class Hamiltonian:
    """A kernel of leapfrog trajectories, whose inverse mass matrix is `axes` times `axes`'."""

    def __init__(self, axes: Floats) -> None:
        self.axes = axes
        self.step, self.divergences = 0.7 * len(axes) ** -0.25, 0
        self._seen: list[tuple[Floats, Floats, float]] = []

    @property
    def is_stuck(self) -> bool:
        """Whether the step size is too small for a trajectory to cross the posterior."""
        return self.step * _MOST_STEPS < _LENGTH / 4

    def move(
        self,
        target: FullConditional,
        start: Floats,
        target_rate: float | None,
        rng: np.random.Generator,
    ) -> Floats:
        """Return the next coordinates x chains. With a `target_rate`, adapt the step size to it."""
        position, chains = start, start.shape[1]
        steps = min(round(_LENGTH / self.step), _MOST_STEPS)
        step = min(self.step, _LENGTH / steps) * rng.uniform(0.7, 1.2, chains)
        momentum = rng.standard_normal(position.shape)
        value, first = target.with_gradient(position, self.axes)
        energy, gradient = (momentum**2).sum(axis=0) / 2 - value, first
        momentum -= step / 2 * gradient
        for _ in range(steps):
            momentum += step * gradient
            position = position + step * (self.axes @ momentum)
            value, gradient = target.with_gradient(position, self.axes)
        momentum += step / 2 * gradient
        error = (momentum**2).sum(axis=0) / 2 - value - energy
        error[~np.isfinite(error)] = np.inf
        self.divergences += int((error > _DIVERGENT).sum())
        if target_rate is not None:
            self._seen.append((start, first, self.step))
            miss = np.exp(-np.maximum(error, 0)).mean() - target_rate
            change = math.exp(2 * miss / math.sqrt(len(self._seen) + 3))
            self.step = min(self.step * change, _LENGTH / 2)
        return np.where(error < rng.exponential(size=chains), position, start)

    def end_window(self, adapts_mass: bool) -> None:
        """Fix the step size at its average, and with `adapts_mass` adapt the mass matrix.

        The new one makes the whitened draws and gradients have the same covariance.
        """
        positions, gradients, steps = zip(*self._seen[len(self._seen) // 5 :], strict=True)
        self._seen = []
        self.step = float(np.exp(np.log(steps).mean()))
        white, slopes = np.linalg.solve(self.axes, np.hstack(positions)), np.hstack(gradients)
        if adapts_mass and np.isfinite(slopes).all():
            root, steepness = matrix_power(shrunk_covariance(white), 0.5), shrunk_covariance(slopes)
            self.axes = self.axes @ root @ matrix_power(root @ steepness @ root, -0.25)


def shrunk_covariance(values: Floats) -> Floats:
    """Return the covariance of whitened coordinates x draws, shrunk a little to the identity."""
    centred, kept = values - values.mean(axis=1, keepdims=True), 5 + len(values)
    return (centred @ centred.T + kept * np.eye(len(values))) / (values.shape[1] + kept)
