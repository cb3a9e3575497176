"""NUTS chains: their warm-up, which they share, and longer or finer runs when they fail."""

from dataclasses import replace
from functools import partial

import numpy as np

from credibly.arrays import Floats
from credibly.engines.diagnosis import MIN_ESS, Diagnosis
from credibly.engines.sampler.compiled import nuts
from credibly.engines.sampler.compiler import compiled
from credibly.engines.sampler.metric import first_metric, learnt, with_shape
from credibly.engines.sampler.mode import average_likelihood, find_mode
from credibly.engines.sampler.parallel import Runner
from credibly.engines.sampler.problem import Problem
from credibly.engines.sampler.space import with_own_space
from credibly.model import Model, Posterior

# Iterations per chain, with four chains. Each window but the last ends with a new metric.
_WINDOWS = (50, 75, 150, 75)
# After a run with divergences, the next aims at the next acceptance rate.
_GOALS = (0.85, 0.95, 0.99, 0.998)
_MOST_RUNS = 5
_MOST_THINNING = 8
_FINEST_STEP = 2.0 ** (1 - nuts.MAX_DEPTH)
_START_SPREAD = 2.0
# The draws over which the likelihood's curvature is averaged, and the posterior's.
_AVERAGED, _SHAPING = 48, 16
# An sd's mode, in units of the value from which it grows linearly.
_SOFT_MODE = 2.0
# A direction that is stretched more than this magnifies any change that the sds make to it.
_WIDEST = 30.0


def draw(model: Model, chains: int, draws: int, rng: np.random.Generator) -> Posterior:
    """Large terms are whitened level by level, and where that is too rough, by the whole factor."""
    problem = Problem(model)
    mode = find_mode(problem)
    if problem.wide_directions()[1].max(initial=0) > _WIDEST and (whole := _as_a_whole(problem)):
        problem, mode = whole, find_mode(whole)
    with Runner.started() as runner:
        posterior = _until_reliable(_Chains(problem, *mode, chains, rng, runner), draws, rng)
        if posterior.trouble and (whole := _as_a_whole(problem)):
            group = _Chains(whole, *find_mode(whole), chains, rng, runner)
            return _until_reliable(group, draws, rng)
        return posterior


def _as_a_whole(problem: Problem) -> Problem | None:
    """With the large terms in the factor; None if there are none, or if they would fill it in."""
    if problem.whitening is None:
        return None
    whole = Problem(problem.model, prefers_whole=True)
    return whole if whole.layout and not whole.layout.apart else None


def _until_reliable(group: "_Chains", draws: int, rng: np.random.Generator) -> Posterior:
    problem, chains, level, thin = group.problem, len(group.rngs), 0, 1
    before, earlier = np.inf, None
    for attempt in range(_MOST_RUNS):
        again = f", run {attempt + 1}" if attempt else ""
        if earlier is None:
            group.warm_up(f"Warming up{again}", _GOALS[level], 2 if attempt else 1)
            found, _, divergences = group.run(f"Sampling{again}", draws, 0.0, thin)
            found = problem.parameters(found, rng)
        else:
            found, _, divergences = group.run("Sampling for longer", draws, 0.0, thin // 2)
            halves = (
                each.reshape(-1, chains, draws)
                for each in (earlier, problem.parameters(found, rng))
            )
            found = np.concatenate([*halves], axis=2)[:, :, 1::2].reshape(len(earlier), -1).copy()
        posterior = replace(problem.named(found), divergences=divergences)
        diagnosis = Diagnosis.of_posterior(problem.model, posterior, chains)
        # Many divergences that a finer step hardly reduced, or a step too fine to cross the
        # posterior, will not yield to more of the same.
        if divergences > max(before / 2, chains * draws / 100) or group.step < _FINEST_STEP:
            break
        effort, before = (level, thin), divergences or np.inf
        if divergences:
            level = min(level + 1, len(_GOALS) - 1)
        if not diagnosis.mixes:
            thin = min(thin * (2 if diagnosis.ess[0] > MIN_ESS / 2 else 4), _MOST_THINNING)
        if (level, thin) == effort:
            break
        # A run that was only a little too short goes on, and keeps every other draw.
        earlier = found if not divergences and diagnosis.ess[0] > MIN_ESS / 2 else None
    return replace(posterior, trouble=diagnosis.trouble)


def _soften_sds(problem: Problem, centre: Floats, scale: Floats) -> None:
    """Let the large terms' sds grow in step with their coordinates, from about their mode up.

    Many levels bound an sd sharply from above, though perhaps not from 0. Its log would then have
    a long tail beside a wall, where trajectories diverge. The mode and scale are changed to match.
    """
    table = problem.target.priors
    for term in problem.layout.large if problem.layout else []:
        sds = map(problem.scalars.index, term.block.term.sd_names)
        for j in (j for j in sds if table.upper[j] == np.inf):
            table.is_soft[j], table.unit[j] = 1, table.unit[j] * np.exp(centre[j]) / _SOFT_MODE
            centre[j] = np.log(np.expm1(_SOFT_MODE))
            scale[j] *= _SOFT_MODE / -np.expm1(-_SOFT_MODE)


class _Chains:
    def __init__(
        self,
        problem: Problem,
        centre: Floats,
        scale: Floats,
        chains: int,
        rng: np.random.Generator,
        runner: Runner,
    ) -> None:
        _soften_sds(problem, centre, scale)
        self.problem, self.runner = problem, runner
        self.metric, self.step = first_metric(scale, problem.size), problem.size**-0.25
        self.rngs = rng.spawn(chains)
        self.targets = [with_own_space(problem.target) for _ in range(chains)]
        self.positions = [self._start(centre, rng) for rng in self.rngs]

    def _start(self, centre: Floats, rng: np.random.Generator) -> Floats:
        """Wider than the posterior, so that R-hat can tell, but not far down a cliff."""
        mode, noise = (
            np.r_[centre, np.zeros_like(self.metric.diagonal)],
            rng.standard_normal(self.problem.size),
        )
        noise[: len(centre)] = _START_SPREAD * self.metric.dense @ noise[: len(centre)]
        floor = self.problem.evaluate(mode[None])[0][0] - 20 - 10 * len(mode)
        for share in 0.5 ** np.arange(30):
            if self.problem.evaluate((mode + share * noise)[None])[0][0] > floor:
                return mode + share * noise
        return mode

    def warm_up(self, label: str, goal: float, stretch: int) -> None:
        stretch *= -(-4 // len(self.rngs))
        for window, length in enumerate(_WINDOWS[:-1]):
            draws, gradients, _ = self.run(label, stretch * length, goal)
            self.metric = learnt(self.metric, draws, gradients)
            if window < len(_WINDOWS) - 2 and len(self.metric.diagonal):
                self._whiten_again(draws)
        self.run(label, stretch * _WINDOWS[-1], goal)

    def _whiten_again(self, draws: Floats) -> None:
        """From the later part of each chain. The chains keep their z, so theta moves a little."""
        problem, chains = self.problem, len(self.rngs)
        by_chain = draws.reshape(len(draws), chains, -1)
        late = by_chain[:, :, by_chain.shape[2] // 3 :].reshape(len(draws), -1)
        points = late[:, np.linspace(0, late.shape[1] - 1, _AVERAGED).astype(int)].T
        average_likelihood(problem, points)
        self.targets = [with_own_space(problem.target) for _ in range(chains)]
        self.metric = with_shape(self.metric, problem, points[:: _AVERAGED // _SHAPING])

    def run(
        self, label: str, length: int, goal: float, thin: int = 1
    ) -> tuple[Floats, Floats, int]:
        """Coordinates x draws, their gradients while there is a `goal`, and the divergences."""
        problem, chains = self.problem, len(self.rngs)
        draws = np.empty((problem.size, chains * length))
        gradients = np.empty((problem.size, chains * length * bool(goal)))
        tuning = nuts.Tuning(self.metric, self.step, goal, thin)
        parts = (
            self.targets,
            self.rngs,
            self.positions,
            np.hsplit(draws, chains),
            np.hsplit(gradients, chains),
        )
        jobs = [
            partial(
                compiled(nuts.run_chain), problem.density, problem.kernel, target, tuning, *rest
            )
            for target, *rest in zip(*parts, strict=True)
        ]
        steps, divergences = zip(*self.runner.run(label, chains * length * thin, jobs), strict=True)
        self.step = float(np.exp(np.log(steps).mean()))
        return draws, gradients, sum(divergences)
