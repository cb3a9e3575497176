"""Independence Metropolis on the hyperparameters of a linear normal model.

The coefficients and latent effects are integrated out, and then drawn exactly given each draw of
the hyperparameters.
"""

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.engines import metropolis
from credibly.engines.annealing import Annealing
from credibly.engines.driver import Budget, Sampler, Samplers
from credibly.engines.mixed.draws import Draws
from credibly.engines.mixed.likelihood import MarginalLikelihood, Values
from credibly.engines.mixed.plan import Plan
from credibly.engines.mixed.sums import SumsOfProducts
from credibly.engines.newton import WithValues, newton
from credibly.engines.proposals import Mixture
from credibly.model import Posterior
from credibly.workers import in_threads

# With more hyperparameters than this, even finding the mode by differences takes too long.
_MOST_SCALES = 100
# The evaluations that a draw needs grow about as the cube of the hyperparameters past this many.
_FEW_SCALES = 8
# A prior at odds with the data can give the sds a second mode, far above the first.
_STARTS = (1.0, 30.0)
_MOST_ROUNDS = 12
_PILOT_PER_SCALE, _LARGEST_PILOT = 250, 6000
_GOOD_EFFICIENCY = 0.8
_MOST_THINNING, _MOST_ANNEALING = 8, 256
# Past this cost of an evaluation, pilot runs are halved, and in a run of so many draws the
# hyperparameters may be held for two.
_COSTLY, _TO_HOLD = 25_000, 4000


def samplers(
    sums: SumsOfProducts, has_rival: bool, chains: int, rng: np.random.Generator
) -> Samplers:
    """Yield a sampler, unless another engine would cost less or no proposal comes near enough.

    The model `has_rival` if the collapsed Gibbs sampler can take it.
    """
    model, plan = sums.model, Plan.best(sums)
    _, cost = plan.work
    scales = len(model.layout.names) - len(model.mean.coefficients.names)
    # What one evaluation may cost, for this engine to be as quick as the next.
    affordable = allowed = 2.5e6 + 20 * len(sums.weights)
    # With no more rows than effects, sigma trades off against them, and Gibbs sampling crawls.
    if has_rival and sums.count > max(factor.size for factor in sums.factors):
        affordable = 6e4 * len(sums.factors) + 40 * sum(factor.size for factor in sums.factors)
        allowed = affordable / max(1, scales / _FEW_SCALES) ** 3
    if cost > allowed or scales > _MOST_SCALES:
        return
    likelihood = MarginalLikelihood(plan)
    if not scales:
        yield _Conjugate(likelihood, chains, rng)
        return
    sampler = _MarginalSampler(likelihood, cost, chains, rng)
    if sampler.fit_proposal(min(int(4 * affordable / cost), _MOST_ANNEALING)):
        yield sampler


class _Conjugate(Sampler):
    """Independent draws for a model with no hyperparameters, as a common-effect meta-analysis."""

    budget = Budget(most_thinning=4)

    def __init__(
        self, likelihood: MarginalLikelihood, chains: int, rng: np.random.Generator
    ) -> None:
        self.likelihood, self.chains, self.rng = likelihood, chains, rng

    def sample(self, label: str, draws: int, thin: int) -> Posterior | None:
        count = self.chains * draws
        values, room = self.likelihood.at(np.empty((0, count))), Draws(self.likelihood, count)
        room.fill(values, np.arange(count)[None], self.rng)
        return room.posterior(values, self.rng)


class _MarginalSampler(metropolis.IndependenceSampler):
    """The sampler for a likelihood of which one evaluation takes about `cost` nanoseconds."""

    proposal: Mixture

    def __init__(
        self, likelihood: MarginalLikelihood, cost: float, chains: int, rng: np.random.Generator
    ) -> None:
        super().__init__(chains, rng)
        self.likelihood, self.is_costly = likelihood, cost > _COSTLY
        self.annealing, self._may_hold = Annealing(0), False
        self._pilots: list[tuple[Floats, Floats]] = []

    def log_density(self, points: Floats) -> Floats:
        values = self.likelihood.at(points)
        return _total(values, self._log_likelihood(values))

    def _log_likelihood(self, values: Values) -> Floats:
        @np.errstate(all="ignore")
        def of_block(block: slice) -> Floats:
            return self.likelihood.eliminated(values.part(block)).log_likelihood

        return np.concatenate(in_threads("Sampling", of_block, self.likelihood.blocks(values)))

    def propose(self, count: int) -> tuple[Floats, Floats]:
        return self.annealing.run(self.proposal, self.log_density, count, self.rng)

    def sample(self, label: str, draws: int, thin: int) -> Posterior | None:
        """Run each chain from a new start, drawing the coefficients and effects anew every time.

        Where proposals are costly and nearly all accepted, they are made at every second draw.
        """
        holds = self._may_hold and thin == 1 and not draws % 2 and self.chains * draws >= _TO_HOLD
        self._places = np.arange(self.chains * draws).reshape(-1, 1 + holds).T
        self._room = Draws(self.likelihood, self._places.size)
        return super().sample(label, draws // (1 + holds), thin)

    def propose_run(self, count: int, last: Ints) -> tuple[Floats, Floats]:
        """Draw the rest at each of the `last` proposals too, while its factor is at hand."""
        self._drawn_at = np.full(len(last), -1) if self.annealing.steps else last
        if self.annealing.steps:
            return self.propose(count)
        points, others = self.proposal.draw(count, self.rng), np.delete(np.arange(count), last)
        values, log_likelihood = self.likelihood.at(points), np.empty(count)
        log_likelihood[others] = self._log_likelihood(values.part(others))
        log_likelihood[last] = self._room.fill(values.part(last), self._places, self.rng)
        return points, _total(values, log_likelihood) - self.proposal.log_density(points)

    def posterior(self, points: Floats, kept: Ints) -> Posterior | None:
        values = self.likelihood.at(points)
        if len(stale := np.flatnonzero(kept != self._drawn_at)):
            self._room.fill(values.part(kept[stale]), self._places[:, stale], self.rng)
        posterior = self._room.posterior(values.part(kept.repeat(len(self._places))), self.rng)
        self.is_stuck = posterior is None
        return posterior

    def warm_up(self, label: str, target_rate: float, is_repeat: bool) -> None:
        if is_repeat:
            self._may_hold = False
            self._adapt(*self.last_proposals)

    def fit_proposal(self, most_steps: int) -> bool:
        """Set the proposal, its annealing and the thinning by pilot runs. Return False if poor."""
        scales, density = self.likelihood.scales, WithValues(self.log_density)
        starts = _STARTS if self.likelihood.factors else _STARTS[:1]
        found = (newton(density, scales.start(each), np.eye(scales.size) / 10) for each in starts)
        modes = sorted((m for m in found if m.log_density > -np.inf), key=lambda m: -m.log_density)
        if not modes:
            return False
        centre, scale, top = modes[0]
        apart = (m for m in modes if np.abs(np.linalg.solve(scale, m.centre - centre)).max() > 1)
        self.proposal = Mixture.around([modes[0], *(m for m in apart if m.log_density > top - 30)])
        before, count = 0.0, min(_PILOT_PER_SCALE * scales.size, _LARGEST_PILOT)
        for _ in range(_MOST_ROUNDS):
            points, log_weights = self.propose(count // (1 + self.is_costly))
            if not (efficiency := metropolis.efficiency(log_weights)):
                return False
            self._adapt(points, log_weights)
            if efficiency > _GOOD_EFFICIENCY or 0.45 < efficiency < before + 0.05:
                break
            if before and efficiency < min(max(1.5 * before, 0.1), 0.45):
                steps = min(
                    max(self.annealing.steps, 2) * (2 if efficiency > 0.2 else 4), most_steps
                )
                if steps <= self.annealing.steps:
                    break
                self.annealing, efficiency = Annealing(steps), 0.0
            before = efficiency
        thin = 1 if efficiency > 0.7 or self.annealing.steps else 2 if efficiency > 0.5 else 4
        self.budget = Budget(thin, _MOST_THINNING)
        self._may_hold = self.is_costly and efficiency > _GOOD_EFFICIENCY
        return max(efficiency, before) > metropolis.MIN_EFFICIENCY

    def _adapt(self, points: Floats, log_weights: Floats) -> None:
        """Refit the proposal to all the runs so far, each weighted by its effective size."""
        share = metropolis.efficiency(log_weights)
        self._pilots = [each for each in self._pilots if each[1].mean() > share / 4]
        self._pilots.append((points, share * metropolis.normalised(log_weights)))
        points, weights = map(np.hstack, zip(*self._pilots, strict=True))
        self.proposal = self.proposal.refitted(points, weights / (weights.mean() or 1), self.rng)


def _total(values: Values, log_likelihood: Floats) -> Floats:
    """Return the log posterior density, which is -inf wherever it could not be computed."""
    total = values.log_prior + log_likelihood
    return np.where(np.isfinite(total), total, -np.inf)
