"""The independence Metropolis sampler (Tierney, 1994), whose proposals ignore the chain's state.

It is exact for any proposal, and efficient for one that is near the posterior. All the proposals
of a run are drawn and evaluated at once. Points are coordinates x points.
"""

from abc import abstractmethod

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.engines.driver import Budget, Sampler
from credibly.engines.proposals import Proposal
from credibly.model import Posterior

_BURN_IN = 25
# A chain forgets its start about as fast as the largest weight is near the mean (Liu, 1996).
_LARGEST_WEIGHT = 20.0
MIN_EFFICIENCY = 0.3


class IndependenceSampler(Sampler):
    """Chains whose subclass gives the posterior's density, and first sets a `proposal`."""

    budget = Budget()
    proposal: Proposal

    def __init__(self, chains: int, rng: np.random.Generator) -> None:
        self.chains, self.rng = chains, rng

    @abstractmethod
    def log_density(self, points: Floats) -> Floats:
        """Return the log posterior density at each point, less a constant."""

    @abstractmethod
    def posterior(self, points: Floats, kept: Ints) -> Posterior | None:
        """Return the draws of every parameter, at the `kept` ones of the points last evaluated."""

    def propose(self, count: int) -> tuple[Floats, Floats]:
        """Return proposals and their log importance weights."""
        points = self.proposal.draw(count, self.rng)
        return points, self.log_density(points) - self.proposal.log_density(points)

    def propose_run(self, count: int, thin: int, last: Ints) -> tuple[Floats, Floats]:
        """Return the proposals of a run, in which a draw is kept after each of the `last` ones."""
        return self.propose(count)

    def sample(self, label: str, draws: int, thin: int) -> Posterior | None:
        """Run each chain from a new start. Return None if the weights are too uneven to trust."""
        count = self.chains * thin * (draws + _BURN_IN)
        last = np.arange(thin - 1, count, thin).reshape(self.chains, -1)[:, _BURN_IN:].ravel()
        self.last_proposals = points, log_weights = self.propose_run(count, thin, last)
        if not self.trusts(log_weights, thin):
            return None
        states = chain_states(log_weights, self.chains, self.rng)
        return self.posterior(points, states.ravel()[last])

    def trusts(self, log_weights: Floats, thin: int) -> bool:
        """Return whether a run's importance weights are even enough for its chains to mix."""
        share = efficiency(log_weights)
        self.is_stuck = thin > 2 and share < MIN_EFFICIENCY / 2
        return share >= MIN_EFFICIENCY and normalised(log_weights).max() <= _LARGEST_WEIGHT * thin


def normalised(log_weights: Floats) -> Floats:
    """Return the weights scaled to a mean of 1, or all 0 if no proposal has any density."""
    if not np.isfinite(log_weights.max()):
        return np.zeros_like(log_weights)
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.mean()


def efficiency(log_weights: Floats) -> float:
    """Return the effective sample size of importance weights, as a share of their number."""
    return 1 / float(np.mean(normalised(log_weights) ** 2) or np.inf)


def chain_states(log_weights: Floats, chains: int, rng: np.random.Generator) -> Ints:
    """Return the proposal at which each chain stands after each step, as chains x steps."""
    weights = log_weights.tolist()
    # Adding an exponential is subtracting the log of the uniform in the Metropolis test.
    raised = (log_weights + rng.exponential(size=len(weights))).tolist()
    length, states = len(weights) // chains, []
    for start in range(0, len(weights), length):
        current = start
        for proposal in range(start, start + length):
            if raised[proposal] > weights[current]:
                current = proposal
            states.append(current)
    return np.reshape(states, (chains, length))
