"""The one loop that runs Markov chains, tests their convergence, and runs them further."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import ClassVar, TypeAlias

import numpy as np

from credibly.arrays import Ints, row_blocks
from credibly.engines.base import Engine
from credibly.engines.diagnosis import MIN_ESS, Diagnosis
from credibly.model import Model, Posterior

# Fewer draws than this cannot show whether a sampler works, so short runs are cut from longer.
_DRAWS_TO_JUDGE = 2000


@dataclass(frozen=True)
class Budget:
    """The limits on a sampler's thinning, acceptance rates and number of runs.

    Divergences move it to the next of the target `acceptance_rates`. Poor mixing doubles the
    thinning; or, if it is very poor and the sampler `retunes`, quadruples it after a new warm-up.
    """

    first_thinning: int = 1
    most_thinning: int = 1
    acceptance_rates: tuple[float, ...] = (0.9, 0.97, 0.995)
    most_runs: int = 7
    retunes: bool = False


class Sampler(ABC):
    """A set of Markov chains for one model. It draws, and never judges convergence."""

    budget: Budget
    # The number of short Markov chains that lie end to end in each of the fit's chains.
    branches = 1
    # The number of divergent trajectories in the last call of `sample`.
    divergences = 0
    # Whether the last run showed that no further effort could help.
    is_stuck = False
    # The warning, if it also showed that no later engine could be relied on.
    verdict: str | None = None

    def warm_up(self, label: str, target_rate: float, is_repeat: bool) -> None:  # noqa: B027
        """Adapt the kernel, aiming any Hamiltonian steps at this acceptance rate."""

    @abstractmethod
    def sample(self, label: str, draws: int, thin: int) -> Posterior | None:
        """Return more draws from each chain, one in every `thin`, or None if they are unusable."""

    def sources(self, chains: int, draws: int) -> Ints:
        """Return the number of the Markov chain that makes each draw of such a sample.

        A sampler may run more chains than it was asked for, and put several end to end in each.
        """
        branch = np.arange(draws) // -(-draws // self.branches)
        return np.add.outer(self.branches * np.arange(chains), branch).ravel()


Samplers: TypeAlias = Generator[Sampler, None, None]


class MarkovEngine(Engine):
    """An engine whose draws are Markov chains."""

    # Whether a later engine takes its models. If so, it returns no draws that are unreliable.
    has_fallback: ClassVar[bool] = True

    @abstractmethod
    def samplers(self, model: Model, chains: int, rng: np.random.Generator) -> Samplers:
        """Yield samplers to try until one is reliable, or none if the model does not suit."""

    def draw(
        self, model: Model, chains: int, draws: int, rng: np.random.Generator
    ) -> Posterior | None:
        """Run each sampler in turn until one's draws are reliable, and return those."""
        length, posterior, verdict = max(draws, -(-_DRAWS_TO_JUDGE // chains)), None, None
        with closing(self.samplers(model, chains, rng)) as samplers:
            for sampler in samplers:
                posterior = self._until_reliable(sampler, model, chains, length)
                if posterior is not None and (verdict := sampler.verdict):
                    posterior = replace(posterior, trouble=verdict)
                if posterior is not None and (verdict or not posterior.trouble):
                    break
        if posterior is None or (posterior.trouble and self.has_fallback and not verdict):
            return None
        kept = length * np.arange(chains)[:, None] + np.arange(draws) * (length // draws)
        return posterior.take(kept.ravel()) if length > draws else posterior

    def _until_reliable(
        self, sampler: Sampler, model: Model, chains: int, draws: int
    ) -> Posterior | None:
        """Run a sampler until its draws pass, or its budget is spent. Return the last run."""
        budget, posterior = sampler.budget, None
        level, thin, divergences_before = 0, budget.first_thinning, np.inf
        for run in range(1, budget.most_runs + 1):
            if posterior is None:
                again = f", run {run}" * (run > 1)
                sampler.warm_up(f"Warming up{again}", budget.acceptance_rates[level], run > 1)
                posterior = sampler.sample(f"Sampling{again}", draws, thin)
                sources = sampler.sources(chains, draws)
            else:
                posterior, sources = _extended(posterior, sources, sampler, chains, thin)
            effort, divergences = (level, thin), sampler.divergences
            growth = 1 if divergences else 2
            if posterior is not None:
                diagnosis = Diagnosis.of(model, posterior, chains, divergences)
                posterior = replace(posterior, divergences=divergences, trouble=diagnosis.trouble)
                shortfall = diagnosis.ess[0] / (MIN_ESS / 2)
                if self.has_fallback and shortfall * budget.most_thinning < thin:
                    break
                growth = 1 if diagnosis.mixes else 4 if budget.retunes and shortfall <= 1 else 2
            level = min(level + bool(divergences), len(budget.acceptance_rates) - 1)
            thin = min(thin * growth, budget.most_thinning)
            # Many divergences that a smaller step hardly reduced will not yield to a smaller one.
            is_futile = divergences > max(divergences_before / 2, chains * draws / 100)
            if (level, thin) == effort or is_futile or sampler.is_stuck or run == budget.most_runs:
                break
            divergences_before = divergences or np.inf
            if divergences or growth > 2:
                posterior = None
        return posterior


def _extended(
    posterior: Posterior, sources: Ints, sampler: Sampler, chains: int, thin: int
) -> tuple[Posterior | None, Ints]:
    """Keep every second draw of each chain, and fill the room with new ones, one in every `thin`.

    The draws of each of the `sources` stay together. Apart, they would count as independent, and a
    longer run would gain effective draws though nothing had mixed. The arrays are overwritten,
    since the draws of many effects can fill much of the memory.
    """
    size, draws = posterior.size, posterior.size // chains
    if (more := sampler.sample("Sampling for longer", draws - draws // 2, thin)) is None:
        return None, sources
    kept = np.arange(size).reshape(chains, draws)[:, 1 + draws % 2 :: 2].ravel()
    sources = np.r_[sources[kept], sampler.sources(chains, draws - draws // 2)]
    order = np.argsort(sources, kind="stable")
    for key, block in posterior.blocks.items():
        for old, new in zip(vars(block).values(), vars(more.blocks[key]).values(), strict=True):
            old, new = old.reshape(-1, size), new.reshape(-1, more.size)
            for rows in row_blocks(len(old), size):
                old[rows] = np.hstack([old[rows, kept], new[rows]])[:, order]
    return posterior, sources[order]
