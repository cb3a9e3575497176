"""The chains of split Hamiltonian Monte Carlo, and their warm-up.

Many short chains run side by side, since that makes the most of vector instructions. Each of a
fit's chains is several of them, end to end.
"""

import math
from statistics import NormalDist

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.display.progress import Progress
from credibly.engines.coordinates import posterior_of
from credibly.engines.driver import Budget, Sampler, Samplers
from credibly.engines.newton import Mode
from credibly.engines.proposals import Mixture
from credibly.engines.sampler.compiled.target import DIVERGENT_ENERGY
from credibly.engines.sampler.packing import in_kernel_order, merged
from credibly.engines.sampler.starts import starts_of
from credibly.engines.split.field import Field
from credibly.engines.split.hyperparameters import Hyperparameters
from credibly.engines.split.likelihood import Likelihood
from credibly.engines.split.lockstep import Acceptances, LockstepChains, Schedule
from credibly.engines.split.pattern import Pattern
from credibly.engines.split.proposal import Proposer
from credibly.engines.split.reference import Drift, Reference
from credibly.engines.split.search import search
from credibly.errors import quoted
from credibly.model import Form, Model, Posterior
from credibly.threads import one_blas_thread
from credibly.workers import in_threads

_LANES = 32
# A model's size is its rows plus three times its coordinates. Under the first, more precise draws
# cost nothing that a user would notice. Over the second, two threads gain more than they cost.
_SMALL, _LARGE = 1200, 2400
# Iterations that settle the number of steps; and those in each window over which mixing is judged.
_FIRST_WINDOWS, _WINDOWS = (3, 4, 4), (14, 28, 56)
# Repeated windows may take this many in all. The chains are travelling if their mean moves by so
# many of their sds in a window, which is three standard errors.
_SPARE_ITERATIONS, _TRAVEL = 140, 0.75
_BURN_IN, _DRAWS_AT_ONCE = 8, 16
# Draws are spaced so that their autocorrelation time is no longer than this.
_MOST_AUTOCORRELATION = 5.0
# A reference that needs this many steps, or proposals accepted so seldom, would not beat NUTS.
_MOST_STEPS, _LEAST_RATE = 24, 0.12
# An iteration makes enough proposals for this many to be accepted, on average; and up to three
# times as many in the later windows, which only chains that mix slowly reach.
_ACCEPTED, _MOST_PROPOSALS = 0.6, 8
# A trajectory that carries a proposal may be accepted less often, by this factor.
_JOINT_SHARE = 0.75
# With fewer coordinates than this, rejections come from one or two that are far from normal.
_FEW_COORDINATES = 40
_DIFFERENCE = 1e-3
# Chains mix if less than the first share of a variance is between them, and not past the second.
_MIXING, _SEPARATE = 0.5, 0.9


def samplers(model: Model, chains: int, rng: np.random.Generator) -> Samplers:
    """Yield the chains, unless no normal approximation is found."""
    with one_blas_thread(), Progress() as progress, np.errstate(all="ignore"):
        if found := _searched(model):
            yield _Chains(*found, chains, rng, progress)


def centre_of(model: Model) -> Posterior | None:
    """Return the centre of a normal approximation to the posterior, as one draw, if it has one."""
    with one_blas_thread(), np.errstate(all="ignore"):
        if not (found := _searched(model)):
            return None
        likelihood, reference, mode = found
        return _posterior(likelihood.field, reference.prior, reference.centre, mode.centre[:, None])


def _searched(model: Model) -> tuple[Likelihood, Reference, Mode] | None:
    starts = starts_of(model)
    field = Field(model, in_kernel_order(model, merged(model.rows)), starts)
    prior, likelihood = Hyperparameters(field, starts), Likelihood(field)
    found = search(likelihood, Pattern(field, prior), prior)
    return (likelihood, *found) if found else None


def _posterior(field: Field, prior: Hyperparameters, x: Floats, points: Floats) -> Posterior:
    named = dict(zip(field.names, field.scalars.with_prior(x[field.latent :])[0], strict=True))
    return posterior_of(field.model, named | prior.named(points), field.effects.by_term(x))


class _Chains(Sampler):
    """Batches of short chains, which share one reference and one proposer."""

    budget = Budget(1, 4, acceptance_rates=(0.75, 0.93, 0.98), most_runs=4, retunes=True)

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
        self.schedule = Schedule(math.ceil(1 + field.sparse_size**0.25 / 3), int(bool(prior.names)))
        centre, scale, _ = mode = prior.warped(mode)
        mixture = Mixture.around([mode._replace(scale=1.1 * scale)]) if prior.names else None
        self.proposer, size = Proposer(prior, mixture), len(field.rows) + 3 * field.size
        self.most_autocorrelation = _MOST_AUTOCORRELATION / (1 + (size < _SMALL))
        # Each of a baseline's knots, like any further parameter, adds to a row's cost.
        size += len(field.rows) * max(len(field.model.predictors) - 2, 0) // 4
        count, tiles = 1 + (size > _LARGE), likelihood.tiles
        starts = centre[:, None] + scale @ rng.uniform(-2, 2, (len(centre), _LANES))
        self.batches = [
            LockstepChains(Likelihood(field, tiles), reference, self.proposer, points, own)
            for points, own in zip(np.hsplit(starts, count), rng.spawn(count), strict=True)
        ]

    def warm_up(self, label: str, target_rate: float, is_repeat: bool) -> None:
        """Adapt in windows, each twice as long as the last, until the chains mix within one.

        The search can end far from the posterior, as where levels have few rows. A window is
        repeated while the chains are on their way, since its reference and proposals then lag.
        """
        self.target_rate, self.fewest_steps = target_rate, 1
        self.is_stuck, self.has_sampled = True, False
        scalars, spare = len(self.field.names) + len(self.prior.names), _SPARE_ITERATIONS
        for length in self.progress.over(label, () if is_repeat else _FIRST_WINDOWS):
            self._adapt(self._run(np.empty((scalars, _LANES, length))), Acceptances())
            self.fewest_steps = 1
        for length in self.progress.over(label, [each * (1 + is_repeat) for each in _WINDOWS]):
            traces = np.empty((scalars, _LANES, length))
            while True:
                rate, has_travelled = self._window(traces)
                is_hopeless = self.schedule.steps >= _MOST_STEPS
                if is_hopeless or not (spare >= length and (has_travelled or rate < _LEAST_RATE)):
                    break
                spare -= length
            if is_hopeless or rate < _LEAST_RATE:
                break
            time = length * _between_lane_shares(traces).max()
            # Chains that were long on their way have yet to spread out, and only seem to mix.
            is_long_enough = length >= min(_SPARE_ITERATIONS - spare, _WINDOWS[-1])
            if is_long_enough and time < _MOST_AUTOCORRELATION * length / _WINDOWS[0]:
                self.spacing, self.is_stuck = math.ceil(time / self.most_autocorrelation), False
                return
        if Form.CURVE in self.field.model.forms:
            self.verdict, self.spacing = self._on_modes_of_groups(), 1

    def _window(self, traces: Floats) -> tuple[float, bool]:
        """Refit the reference, and adapt while filling the `traces`.

        Return the proposals' last rate of acceptance, and whether the hyperparameters travelled.
        """
        self._refit_reference()
        before, seen = self._points, Acceptances()
        for into in (traces[..., : traces.shape[2] // 3], *np.split(traces, 2, axis=2)):
            if seen.proposals and self.reference.drift:
                self._refit_drift()
            self._adapt(record := self._run(into), seen)
            seen += record
        if not record.proposals:
            return 1.0, False
        rate, after = _acceptance_rates(record.proposals).mean(), self._points
        wanted = _ACCEPTED * min(traces.shape[2] / _WINDOWS[0], self.schedule.steps, 3)
        count = min(wanted / max(rate, _LEAST_RATE), _MOST_PROPOSALS)
        self.schedule = self.schedule._replace(proposals=math.ceil(count))
        return rate, bool((abs((after - before).mean(axis=1)) > _TRAVEL * after.std(axis=1)).any())

    @property
    def _points(self) -> Floats:
        """The chains' hyperparameters, as coordinates x lanes."""
        return np.hstack([batch.normal.points for batch in self.batches])

    def _on_modes_of_groups(self) -> str | None:
        """Return a warning if the chains keep to separate modes of some group, and mix in most.

        A group that hardly changed fits a curve that ended early, and one that has barely begun.
        NUTS would not cross between those either, and its few chains might all agree on one.
        """
        field, size = self.field, self.field.size + len(self.prior.names)
        self._run(traces := np.empty((size, _LANES, _WINDOWS[-1])))
        for block in (each for each in field.terms if each.is_exchangeable):
            shares = _between_lane_shares(traces[field.spans[block.key]])
            if np.median(shares) < _MIXING and shares.max() > _SEPARATE:
                name = quoted(block.effect_name(int(shares.argmax())))
                return (
                    f"Do not rely on this fit: {name} has separate modes, and the sampler does not "
                    "move between them. Very different curves fit that group's rows, as when it "
                    "hardly changed. Let fewer of the curve's parameters vary by group, or give "
                    "their sds narrower priors."
                )
        return None

    def sample(self, label: str, draws: int, thin: int) -> Posterior | None:
        if self.is_stuck and not self.verdict:
            return None
        thin *= self.spacing
        if self.has_sampled:
            # The chains have by now seen more of the posterior than warm-up did.
            self.warm_up(label, self.target_rate, is_repeat=True)
            if self.is_stuck and not self.verdict:
                return None
        self.has_sampled = True
        field, total, thin = self.field, self.chains * draws, max(thin, self.spacing)
        kept = np.empty((field.size + len(self.prior.names), _LANES, -(-total // _LANES)))
        self._run(kept[..., :_BURN_IN], thin)
        self.divergences = 0
        for start in self.progress.over(label, range(0, kept.shape[2], _DRAWS_AT_ONCE)):
            record = self._run(kept[..., start : start + _DRAWS_AT_ONCE], thin)
            ratios = np.array(record.trajectories + record.half_steps)
            self.divergences += int((ratios < -DIVERGENT_ENERGY).sum())
        x, points = np.split(kept.reshape(len(kept), -1)[:, :total], [field.size])
        return _posterior(field, self.prior, x, points)

    def sources(self, chains: int, draws: int) -> Ints:
        return np.arange(chains * draws) // -(-chains * draws // _LANES)

    def _run(self, into: Floats, thin: int = 1) -> Acceptances:
        """Move every batch of chains, and fill coordinates x lanes x draws."""
        jobs = list(zip(self.batches, np.hsplit(into, len(self.batches)), strict=True))
        records = in_threads("Sampling", lambda job: job[0].run(self.schedule, thin, job[1]), jobs)
        return sum(records, Acceptances())

    def _adapt(self, record: Acceptances, earlier: Acceptances) -> None:
        """Set the number of steps from a record, and the proposer from it and an earlier one."""
        steps, wanted = self.schedule.steps, self.target_rate
        if not record.trajectories:
            wanted *= _JOINT_SHARE
        elif self.field.size < _FEW_COORDINATES:
            wanted = (1 + wanted) / 2
        rate = _acceptance_rates(record.trajectories or record.proposals).mean()
        needed = _steps_needed(steps, rate, wanted)
        if needed > steps:
            self.fewest_steps = steps + 1
        self.schedule = self.schedule._replace(steps=max(needed, self.fewest_steps))
        if record.proposals:
            seen, guide = earlier + record, self.reference if steps == 1 else None
            ratios = np.hstack(seen.proposals)
            self.proposer = self.proposer.refitted(seen.points, ratios, guide, self.rng)
            self._update_batches()

    def _refit_reference(self) -> None:
        """Match the reference to the likelihood's mean slope and curvature over the chains."""
        x, points = np.hstack([batch.state.x for batch in self.batches]), self._points
        value, quadratic = self.batches[0].likelihood.quadratic(x)
        if not np.isfinite(value + quadratic.border.sum()):
            return
        self.reference = Reference(self.reference.pattern, self.prior, quadratic, points.mean(1))
        self._update_batches()
        if len(points) and self.schedule.steps > 1:
            self._refit_drift()

    def _refit_drift(self) -> None:
        """Estimate the reference's drift, or correct it by what the chains show that it misses."""
        points, old = self._points, self.reference.drift
        steps = _DIFFERENCE * (old.units[:, 0] if old else points.std(axis=1))
        slopes = np.dstack([batch.force_slopes(steps) for batch in self.batches]) / _DIFFERENCE
        new = Drift.of(points, np.hstack([batch.state.z for batch in self.batches]), slopes)
        # One chain whose force overflows would otherwise spoil the reference for all.
        if np.isfinite(new.means + new.log_sds).all():
            self.reference.drift = old.corrected(new) if old else new
            self._update_batches()

    def _update_batches(self) -> None:
        """Give every batch the present reference and proposer."""
        for batch in self.batches:
            batch.adopt(self.reference, self.proposer)


def _between_lane_shares(traces: Floats) -> Floats:
    """Return the share of the variance that is between lanes, for coordinates x lanes x iterations.

    Times the iterations, it is the autocorrelation time, by the method of batch means.
    """
    shares = traces.mean(axis=2).var(axis=1, ddof=1) / traces.var(axis=(1, 2))
    return np.nan_to_num(shares, nan=1)


def _acceptance_rates(log_ratios: list[Floats]) -> Floats:
    """Return the probability of accepting each move, from its log ratio."""
    return np.exp(np.minimum(np.hstack(log_ratios), 0))


def _steps_needed(steps: int, rate: float, target_rate: float) -> int:
    """Return the number of steps that should give the target rate of acceptance.

    The rate is 2 Φ(-s / 2) for an energy error of sd s, which grows with the square of the step
    size (Beskos, Pillai, Roberts, Sanz-Serna and Stuart, 2013).
    """
    error, wanted = (NormalDist().inv_cdf(np.clip(r, 0.01, 0.999) / 2) for r in (rate, target_rate))
    needed = math.ceil(steps * math.sqrt(error / wanted) - 0.1 - 0.1 * (steps > 1))
    return min(max(needed, steps // 2, 1), 2 * steps, _MOST_STEPS)
