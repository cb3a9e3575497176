"""Annealed importance sampling (Neal, 2001), to mend proposals that are far from the posterior.

Each proposal takes some Metropolis steps, along densities that lead from the proposal's to the
posterior. Its weight is then more even, and is a true importance weight for its whole path. So
independence Metropolis on these weights is exact (Andrieu, Doucet and Holenstein, 2010), and all
the proposals of a run still move at once.
"""

from collections.abc import Callable

import numpy as np

from credibly.arrays import Floats
from credibly.engines.proposals import Mixture

_TARGET_RATE = 0.35


class Annealing:
    """A path of so many `steps`. With none, the weights are those of plain importance sampling."""

    def __init__(self, steps: int) -> None:
        self.steps, self._sizes = steps, np.full(steps, 0.7)

    def run(
        self,
        proposal: Mixture,
        log_density: Callable[[Floats], Floats],
        count: int,
        rng: np.random.Generator,
    ) -> tuple[Floats, Floats]:
        """Return where `count` draws of the proposal end, and their log weights.

        Each step's size adapts to its acceptance rate, but only for the next run.
        """
        # The first powers are small, since the proposal's tails have log ratios far below the rest.
        powers = np.linspace(0, 1, self.steps + 2) ** 1.5
        points = proposal.draw(count, rng)
        ratios = log_density(points) - proposal.log_density(points)
        log_weights = powers[1] * ratios
        for k, (power, rise) in enumerate(zip(powers[1:-1], np.diff(powers)[1:], strict=True)):
            moved = proposal.moved(points, self._sizes[k], rng)
            theirs = log_density(moved) - proposal.log_density(moved)
            is_taken = power * (theirs - ratios) > -rng.exponential(size=len(ratios))
            points, ratios = np.where(is_taken, moved, points), np.where(is_taken, theirs, ratios)
            log_weights += rise * ratios
            self._sizes[k] = min(self._sizes[k] * np.exp(2 * (is_taken.mean() - _TARGET_RATE)), 1)
        return points, log_weights
