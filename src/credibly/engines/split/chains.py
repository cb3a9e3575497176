"""The chains of split Hamiltonian Monte Carlo, and their warm-up.

Many short chains run side by side, since that makes the most of vector instructions. Each of a
fit's chains is several of them, end to end.
"""

import math
from itertools import chain
from statistics import NormalDist

import numpy as np

from credibly.arrays import Floats
from credibly.display.progress import Progress
from credibly.engines.driver import Budget, Sampler, Samplers
from credibly.engines.newton import Mode
from credibly.engines.proposals import Mixture
from credibly.engines.sampler.compiled.target import DIVERGENT_ENERGY
from credibly.engines.sampler.coordinates import posterior_of
from credibly.engines.sampler.packing import in_kernel_order, merged
from credibly.engines.sampler.starts import starts_of
from credibly.engines.split.field import Field
from credibly.engines.split.hyperparameters import Hyperparameters, Setting
from credibly.engines.split.likelihood import Likelihood
from credibly.engines.split.pattern import Pattern
from credibly.engines.split.reference import Reference
from credibly.engines.split.search import search
from credibly.engines.split.team import Record, Schedule, Team
from credibly.model import Model, Posterior
from credibly.threads import one_blas_thread
from credibly.workers import in_threads

_LANES = 32
# From this many rows, or a third as many coordinates, two threads gain more than they cost.
_ROWS_FOR_TWO_TEAMS = 2400
# Iterations in each window of warm-up, and whether it ends by refitting the reference.
_WINDOWS = ((3, False), (4, True), (5, False), (6, True), (6, False), (6, False))
_BURN_IN, _DRAWS_AT_ONCE = 8, 16
# A reference that needs this many steps, or proposals accepted so seldom, would not beat NUTS.
_MOST_STEPS, _LEAST_RATE = 24, 0.12
# A turn that carries a proposal may be accepted less often, by this factor.
_JOINT_SHARE = 0.75
# With fewer coordinates than this, rejections come from one or two that are far from normal.
_FEW_COORDINATES = 40


def samplers(model: Model, chains: int, rng: np.random.Generator) -> Samplers:
    """Yield the chains, unless no normal approximation is found."""
    with one_blas_thread(), Progress() as progress, np.errstate(all="ignore"):
        starts = starts_of(model)
        field = Field(model, in_kernel_order(model, merged(model.rows)), starts)
        prior, likelihood = Hyperparameters(field, starts), Likelihood(field)
        if found := search(likelihood, Pattern(field, prior), prior):
            yield _Chains(likelihood, *found, chains, rng, progress)


class _Chains(Sampler):
    budget = Budget(1, 4, acceptance_rates=(0.75, 0.93, 0.98), most_runs=4)

    def __init__(
        self,
        likelihood: Likelihood,
        reference: Reference,
        mode: Mode,
        chains: int,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        field, prior = self.field, self.prior = likelihood.field, reference.prior
        self.reference, self.chains, self.rng, self.progress = reference, chains, rng, progress
        teams = 1 + (len(field.rows) + 3 * field.size > _ROWS_FOR_TWO_TEAMS)
        self.teams = [Team(Likelihood(field, likelihood.tiles), each) for each in rng.spawn(teams)]
        self.lanes = _LANES // teams
        self.schedule = Schedule(math.ceil(1 + field.size**0.25 / 2), int(bool(prior.names)))
        centre, scale, _ = mode = prior.straightened(mode)
        self.proposal = Mixture.around([mode._replace(scale=1.1 * scale)]) if prior.names else None
        for team in self.teams:
            points = centre[:, None] + scale @ rng.uniform(-2, 2, (len(centre), self.lanes))
            team.start(reference, self._setting(points))

    def warm_up(self, label: str, target_rate: float, is_repeat: bool) -> None:
        seen, fewest, rate = Record(), 1, 1.0
        for window, (length, refits) in enumerate(self.progress.over(label, _WINDOWS)):
            record, steps = self._run(length * (1 + is_repeat)), self.schedule.steps
            wanted = target_rate * (1 if record.turns else _JOINT_SHARE)
            if self.field.size < _FEW_COORDINATES and record.turns:
                wanted = (1 + wanted) / 2
            needed = _steps_needed(steps, _chances(record.turns or record.proposals).mean(), wanted)
            if needed > steps and window > 1:
                fewest = steps + 1
            self.schedule = self.schedule._replace(steps=max(needed, fewest))
            if refits:
                self._refit_reference()
            if self.proposal and window:
                seen.points += record.points
                seen.proposals += record.proposals
                # Weighting both ends of each move by their chances wastes no rejected proposal.
                chances, points = _chances(seen.proposals), np.concatenate(seen.points, axis=2)
                weights, rate = np.r_[1 - chances, chances], _chances(record.proposals).mean()
                self.proposal = self.proposal.refitted(np.hstack(points), weights, self.rng)
            for team in self.teams:
                team.place(self.reference, self._setting(team.normal.points), team.state.x)
        if self.proposal and self.schedule.steps > 1:
            self.schedule = self.schedule._replace(proposals=math.ceil(0.6 / max(rate, 0.15)))
        self.is_stuck = self.schedule.steps >= _MOST_STEPS or rate < _LEAST_RATE

    def sample(self, label: str, draws: int, thin: int) -> Posterior | None:
        if self.is_stuck:
            return None
        field, total = self.field, self.chains * draws
        length = -(-total // _LANES)
        kept = np.empty((field.size + len(self.prior.names), len(self.teams), self.lanes, length))
        self._run(_BURN_IN * thin)
        self.divergences = 0
        for start in self.progress.over(label, range(0, length, _DRAWS_AT_ONCE)):
            own = kept[..., start : start + _DRAWS_AT_ONCE]
            record = self._run(own.shape[-1] * thin, own)
            self.divergences += int(
                (np.array(record.turns + record.finer) < -DIVERGENT_ENERGY).sum()
            )
        x, points = np.split(kept.reshape(len(kept), -1)[:, :total], [field.size])
        named = dict(zip(field.names, field.scalars.expanded(x[field.latent :])[0], strict=True))
        free = {b.key: x[field.spans[b.key]].reshape(-1, b.term.width, total) for b in field.terms}
        return posterior_of(field.model, named | self.prior.named(points), free)

    def _setting(self, points: Floats) -> Setting:
        """Return the hyperparameters at some points, with their density over the proposal's."""
        setting = self.prior.at(points)
        if self.proposal:
            setting.log_density[:] -= self.proposal.log_density(points)
        return setting

    def _refit_reference(self) -> None:
        x = np.hstack([team.state.x for team in self.teams])
        near = np.hstack([team.normal.points for team in self.teams]).mean(axis=1)
        value, quadratic = self.teams[0].likelihood.quadratic(x)
        if np.isfinite(value + quadratic.beside.sum()):
            self.reference = Reference(self.reference.pattern, self.prior, quadratic, near)

    def _run(self, iterations: int, kept: Floats | None = None) -> Record:
        """Move every team, and fill any array of coordinates x teams x lanes x draws."""
        count = iterations * self.schedule.proposals * self.lanes

        @np.errstate(all="ignore")
        def run(number: int) -> Record:
            team, record, states = self.teams[number], Record(), []
            if self.proposal:
                drawn = self._setting(self.proposal.draw(count, team.rng))
            proposed = (drawn.of(slice(at, at + self.lanes)) for at in range(0, count, self.lanes))
            for iteration in range(1, iterations + 1):
                team.iterate(self.schedule, proposed, record)
                if kept is not None and iteration * kept.shape[-1] % iterations == 0:
                    states.append(np.vstack([team.state.x, team.normal.points]))
            if kept is not None:
                kept[:, number] = np.moveaxis(np.array(states), 0, -1)
            return record

        records = (
            vars(each).values() for each in in_threads("Sampling", run, range(len(self.teams)))
        )
        return Record(*([*chain(*each)] for each in zip(*records, strict=True)))


def _chances(log_ratios: list[Floats]) -> Floats:
    return np.exp(np.minimum(np.hstack(log_ratios), 0))


def _steps_needed(steps: int, rate: float, target_rate: float) -> int:
    """Return the number of steps that should give the target rate of acceptance.

    The rate is 2 Φ(-s / 2) for an energy error of sd s, which grows with the square of the step
    size (Beskos, Pillai, Roberts, Sanz-Serna and Stuart, 2013).
    """
    error, wanted = (NormalDist().inv_cdf(np.clip(r, 0.01, 0.999) / 2) for r in (rate, target_rate))
    needed = math.ceil(steps * math.sqrt(error / wanted) - 0.1 - 0.1 * (steps > 1))
    return min(max(needed, steps // 2, 1), 2 * steps, _MOST_STEPS)
