"""Chains of NUTS, and the windowed warm-up in which they share a step size and a mass matrix."""

from functools import partial

import numpy as np

from credibly.arrays import Floats
from credibly.display.progress import Progress
from credibly.engines.driver import Budget, Sampler, Samplers
from credibly.engines.newton import backtrack
from credibly.engines.sampler.compiled import nuts
from credibly.engines.sampler.compiler import compiled
from credibly.engines.sampler.metric import adapted, first_metric, with_shape
from credibly.engines.sampler.mode import average_likelihood, find_mode
from credibly.engines.sampler.parallel import run_chains
from credibly.engines.sampler.problem import Problem
from credibly.engines.sampler.space import with_own_space
from credibly.engines.transforms import inverse_softplus, softplus
from credibly.model import Model, Posterior

# Iterations per chain, with four chains. Each window but the last ends with a new mass matrix.
_WINDOWS = (50, 75, 150, 75)
_FINEST_STEP = 2.0 ** (1 - nuts.MAX_DEPTH)
_START_SPREAD = 2.0
# The draws over which the likelihood's curvature is averaged, and the posterior's.
_AVERAGED, _SHAPING = 48, 16
# An sd's mode, in units of the value from which it grows linearly.
_SOFT_MODE = 2.0
# A direction that is stretched more than this magnifies any change that the sds make to it.
_WIDEST = 30.0


def samplers(model: Model, chains: int, rng: np.random.Generator) -> Samplers:
    """Yield chains that whiten large terms level by level, then chains that use one factor."""
    problem = Problem(model)
    mode = find_mode(problem)
    if problem.wide_directions()[1].max(initial=0) > _WIDEST and (whole := _as_a_whole(problem)):
        problem, mode = whole, find_mode(whole)
    with Progress() as progress:
        yield _Chains(problem, *mode, chains, rng, progress)
        if whole := _as_a_whole(problem):
            yield _Chains(whole, *find_mode(whole), chains, rng, progress)


def _as_a_whole(problem: Problem) -> Problem | None:
    """Return the problem with its large terms in the sparse Cholesky factor.

    Return None if it has no large terms, or if they would fill the factor in.
    """
    if problem.whitening is None:
        return None
    whole = Problem(problem.model, prefers_whole=True)
    return whole if whole.field and not whole.field.apart else None


def _soften_sds(problem: Problem, centre: Floats, scale: Floats) -> None:
    """Let the large terms' sds grow in step with their coordinates, from about their mode up.

    Many levels bound an sd sharply from above, though perhaps not from 0. Its log would then have
    a long tail beside a wall, where trajectories diverge. The mode and scale are changed to match.
    """
    table = problem.target.priors
    for term in problem.field.large if problem.field else []:
        sds = map(problem.scalars.index, term.block.term.sd_names)
        for j in (j for j in sds if table.upper[j] == np.inf):
            table.is_soft[j], table.unit[j] = 1, table.unit[j] * np.exp(centre[j]) / _SOFT_MODE
            centre[j] = inverse_softplus(_SOFT_MODE)
            scale[j] *= _SOFT_MODE / softplus(centre[j])[1]


class _Chains(Sampler):
    """Chains of NUTS that start around a mode, and adapt together."""

    budget = Budget(1, 8, acceptance_rates=(0.85, 0.95, 0.99, 0.998), most_runs=5, retunes=True)

    def __init__(
        self,
        problem: Problem,
        centre: Floats,
        scale: Floats,
        chains: int,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        _soften_sds(problem, centre, scale)
        self.problem, self.rng, self.progress = problem, rng, progress
        self.metric, self.step = first_metric(scale, problem.size), problem.size**-0.25
        self.rngs = rng.spawn(chains)
        self.targets = [with_own_space(problem.target) for _ in range(chains)]
        self.positions = [self._start(centre, rng) for rng in self.rngs]

    def _start(self, centre: Floats, rng: np.random.Generator) -> Floats:
        """Return an overdispersed start, so that R-hat can tell, unless its density is tiny."""
        mode = np.r_[centre, np.zeros_like(self.metric.diagonal)]
        noise = rng.standard_normal(self.problem.size)
        noise[: len(centre)] = _START_SPREAD * self.metric.dense @ noise[: len(centre)]
        floor = self.problem.log_density(mode) - 20 - 10 * len(mode)
        return backtrack(self.problem.log_density, mode, noise, floor)[0]

    def warm_up(self, label: str, target_rate: float, is_repeat: bool) -> None:
        stretch = (1 + is_repeat) * -(-4 // len(self.rngs))
        for window, length in enumerate(_WINDOWS[:-1]):
            draws, gradients = self._run(label, stretch * length, target_rate)
            self.metric = adapted(self.metric, draws, gradients)
            if window < len(_WINDOWS) - 2 and len(self.metric.diagonal):
                self._whiten_again(draws)
        self._run(label, stretch * _WINDOWS[-1], target_rate)

    def sample(self, label: str, draws: int, thin: int) -> Posterior:
        coordinates, _ = self._run(label, draws, 0.0, thin)
        self.is_stuck = self.step < _FINEST_STEP
        return self.problem.posterior(coordinates, self.rng)

    def _whiten_again(self, draws: Floats) -> None:
        """Refit the whitening of the latent effects to the later draws of each chain.

        The chains keep their z, so theta moves a little.
        """
        problem, chains = self.problem, len(self.rngs)
        by_chain = draws.reshape(len(draws), chains, -1)
        late = by_chain[:, :, by_chain.shape[2] // 3 :].reshape(len(draws), -1)
        points = late[:, np.linspace(0, late.shape[1] - 1, _AVERAGED).astype(int)].T
        average_likelihood(problem, points)
        self.targets = [with_own_space(problem.target) for _ in range(chains)]
        self.metric = with_shape(self.metric, problem, points[:: _AVERAGED // _SHAPING])

    def _run(
        self, label: str, length: int, target_rate: float, thin: int = 1
    ) -> tuple[Floats, Floats]:
        """Return coordinates x draws, and while the step size adapts, their whitened gradients."""
        problem, chains = self.problem, len(self.rngs)
        draws = np.empty((problem.size, chains * length))
        gradients = np.empty((problem.size, chains * length * bool(target_rate)))
        tuning = nuts.Tuning(self.metric, self.step, target_rate, thin)
        run = partial(compiled(nuts.run_chain), problem.density, problem.kernel)
        outputs = np.hsplit(draws, chains), np.hsplit(gradients, chains)
        each = zip(self.targets, self.rngs, self.positions, *outputs, strict=True)
        jobs = [partial(run, target, tuning, *rest) for target, *rest in each]
        self.step, self.divergences = run_chains(self.progress, label, length * thin, jobs)
        return draws, gradients
