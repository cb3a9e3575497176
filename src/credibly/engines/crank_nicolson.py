"""Metropolis by local steps, for a posterior that no independent proposal comes near enough.

The steps keep an adapted mixture of Student's t distributions, so they are rejected only for the
posterior's departure from it. Arrays are quick only for many points, so each chain is a set of
short ones, laid end to end. Those of one chain branch from one point, and R-hat therefore still
finds a start that was not forgotten (Margossian and others, 2024).
"""

import math
from collections.abc import Callable

import numpy as np

from credibly.arrays import Floats
from credibly.display.progress import Progress
from credibly.engines.driver import Budget, Sampler
from credibly.engines.proposals import Mixture
from credibly.model import Posterior

_WINDOWS, _TARGET_RATE = 6, 0.3
# A window of warm-up lasts so many autocorrelation times, within these numbers of steps.
_TIMES_PER_WINDOW, _WINDOW_STEPS = 6, (24, 200)
_LONGEST_TIME = 100
# One step in so many is an independent proposal, which can reach another mode.
_STEPS_PER_JUMP = 4


class CrankNicolson(Sampler):
    """Chains that start from coordinates x points, an equal number for each of the `chains`.

    `completed` gives the draws of every parameter at some points.
    """

    def __init__(
        self,
        log_density: Callable[[Floats], Floats],
        completed: Callable[[Floats], Posterior | None],
        mixture: Mixture,
        points: Floats,
        chains: int,
        rng: np.random.Generator,
    ) -> None:
        self.log_density, self.completed, self.mixture = log_density, completed, mixture
        self.points, self.chains, self.rng, self.step = points, chains, rng, 0.7
        self.branches = points.shape[1] // chains

    def adapt(self) -> bool:
        """Fit the mixture, the step and the thinning. Return False if the chains hardly move."""
        time = 3.0
        for window in range(_WINDOWS):
            if window == 1:
                self.points = self.points[:, :: self.branches].repeat(self.branches, axis=1)
            length = int(np.clip(_TIMES_PER_WINDOW * time, *_WINDOW_STEPS))
            seen = self._run("Warming up", length, 1, adapts=True)[:, :, length // 5 :]
            time = float(np.fmin(_autocorrelation_time(seen), _LONGEST_TIME))
            if window < _WINDOWS - 1:
                seen = seen[:, :, :: math.ceil(time / 3)].reshape(len(seen), -1)
                for _ in range(2):
                    self.mixture = self.mixture.refitted(seen, np.ones(seen.shape[1]), self.rng)
        thin = math.ceil(time / 2)
        self.budget = Budget(thin, 16 * thin)
        return time < _LONGEST_TIME

    def sample(self, label: str, draws: int, thin: int) -> Posterior | None:
        seen = self._run(label, -(-draws // self.branches), thin, adapts=False)
        by_chain = seen.reshape(len(seen), self.chains, -1)[:, :, :draws]
        posterior = self.completed(by_chain.reshape(len(seen), -1))
        self.is_stuck = posterior is None
        return posterior

    def _run(self, label: str, length: int, thin: int, adapts: bool) -> Floats:
        """Return coordinates x points x `length` states, each `thin` steps after the last."""
        points, mixture, rng, count = self.points, self.mixture, self.rng, self.points.shape[1]
        seen = np.empty((*points.shape, length))
        ratios = self.log_density(points) - mixture.log_density(points)
        with Progress() as progress:
            for done in range(length * thin):
                progress.show(label, done, length * thin)
                if jumps := not done % _STEPS_PER_JUMP:
                    moved = mixture.draw(count, rng)
                else:
                    steps = np.minimum(self.step * rng.lognormal(0, 0.5, count), 1)
                    moved = mixture.moved(points, steps, rng)
                theirs = self.log_density(moved) - mixture.log_density(moved)
                is_taken = theirs - ratios > -rng.exponential(size=count)
                points = np.where(is_taken, moved, points)
                ratios = np.where(is_taken, theirs, ratios)
                seen[:, :, done // thin] = points
                if adapts and not jumps:
                    self.step = min(self.step * math.exp((is_taken.mean() - _TARGET_RATE) / 2), 1)
        self.points = points
        return seen


@np.errstate(all="ignore")
def _autocorrelation_time(seen: Floats) -> float:
    """Return about how many steps give one effective draw of the slowest coordinate.

    It is that of an autoregression with the same correlation over one cycle of steps.
    """
    lag = _STEPS_PER_JUMP
    jumps = ((seen[:, :, lag:] - seen[:, :, :-lag]) ** 2).mean(axis=(1, 2))
    correlation = (1 - jumps / (2 * seen.var(axis=(1, 2)))).max().clip(0.01) ** (1 / lag)
    return float((1 + correlation) / (1 - correlation))
