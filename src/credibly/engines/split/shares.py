"""Coordinates for the shares of a simplex, in which their posterior is nearly normal.

The log of a share that may be 0 has a long tail on one side and a wall on the other, at which
trajectories diverge. So the shares are split in two, and each part again, as in stick-breaking.
A split's coordinate is the probit of the fraction that goes to its first part.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy.special import log_ndtr, ndtri

from credibly.arrays import Floats
from credibly.engines.sampler.starts import ScaledCoordinates, Starts
from credibly.families.special import LOG_ROOT_TWO_PI
from credibly.model import Model


class FieldCoordinates(ScaledCoordinates):
    """Scaled coordinates, in which each simplex has its log total and its splits instead of logs.

    `_parts` marks the shares in each split's two parts, and is 2 x parameters x splits.
    """

    def __init__(self, model: Model, names: Sequence[str], starts: Starts) -> None:
        super().__init__(model, names, starts)
        splits = [split for own in self.simplexes for split in _splits(own)]
        self._places = [second[0] for _, second in splits]
        self._parts = np.zeros((2, len(names), len(splits)))
        for k, (first, second) in enumerate(splits):
            self._parts[0, first, k] = self._parts[1, second, k] = 1
        values = self.constrained(self.guesses.T)[0].T
        for own in self.simplexes:
            self.guesses[:, own[0]] = np.log(values[:, own].sum(axis=1))
        sums = values @ self._parts
        self.guesses[:, self._places] = ndtri(sums[0] / sums.sum(axis=0))

    @np.errstate(all="ignore")
    def with_prior(self, q: Floats) -> tuple[Floats, Floats, Callable[[Floats], Floats]]:
        if not self.simplexes:
            return super().with_prior(q)
        logs, t = q.copy(), q[self._places]
        for own in self.simplexes:
            logs[own] = q[own[0]] - np.log(self.unit[own, None])
        fractions, log_normal = log_ndtr([t, -t]), -(t**2) / 2 - LOG_ROOT_TWO_PI
        logs += (self._parts @ fractions).sum(axis=0)
        values, log_prior, to_logs = super().with_prior(logs)

        def pull_back(gradient: Floats) -> Floats:
            gradient = to_logs(gradient)
            rates = np.exp(log_normal - fractions)
            first, second = rates * (self._parts.swapaxes(1, 2) @ gradient - 1)
            for own in self.simplexes:
                gradient[own[0]] = gradient[own].sum(axis=0)
            gradient[self._places] = first - second - t
            return gradient

        return values, log_prior + (log_normal - fractions.sum(axis=0)).sum(axis=0), pull_back


def _splits(shares: list[int]) -> Iterator[tuple[list[int], list[int]]]:
    """Yield the two halves of some shares, and then those of each half."""
    if half := len(shares) // 2:
        yield shares[:half], shares[half:]
        yield from _splits(shares[:half])
        yield from _splits(shares[half:])
