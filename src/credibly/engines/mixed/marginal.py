"""Metropolis sampling of the hyperparameters of a linear normal model.

The coefficients and latent effects are integrated out, and then drawn exactly given each draw of
the hyperparameters.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.engines import metropolis
from credibly.engines.crank_nicolson import CrankNicolson
from credibly.engines.driver import Budget, Sampler, Samplers
from credibly.engines.mixed.draws import ConditionalDraws
from credibly.engines.mixed.likelihood import MarginalLikelihood, Values
from credibly.engines.mixed.plan import Plan
from credibly.engines.mixed.sums import SumsOfProducts
from credibly.engines.newton import WithValues, newton
from credibly.engines.proposals import Mixture
from credibly.model import Posterior
from credibly.workers import in_threads

# Costs are in the nanoseconds of `Plan.work`.
_MOST_COST, _MOST_PER_ROW = 2.5e6, 20
_GIBBS_PER_FACTOR, _GIBBS_PER_EFFECT = 2.5e4, 40
# With more hyperparameters than this, even finding the mode by differences takes too long.
_MOST_HYPERPARAMETERS = 100
# The evaluations that a draw needs grow about as the cube of the hyperparameters past this many.
_FEW_HYPERPARAMETERS = 8
# With more than these, gradients are quicker on a table that is short beside that cube.
_MANY_HYPERPARAMETERS, _CUBE_PER_ROW = 30, 60
# A prior at odds with the data can give the sds a second mode, far above the first.
_STARTS = (1.0, 30.0)
_MOST_ROUNDS = 5
_PILOT_PER_COORDINATE, _LARGEST_PILOT = 250, 6000
_LEAST_EFFICIENCY, _FAIR_EFFICIENCY, _GOOD_EFFICIENCY, _EFFICIENCY_TO_HOLD = 0.55, 0.7, 0.8, 0.9
# Local steps need this many times the evaluations that independent proposals do.
_LOCAL_EFFORT = 3
# They move enough points at once to outweigh the cost of the calls.
_STEP_COST, _POINTS_PER_STEP = 1e6, (32, 128)
# Past this cost of an evaluation, pilot runs are halved, and in a run of so many draws the
# hyperparameters may be held for two.
_COSTLY, _TO_HOLD = 25_000, 4000


def samplers(
    sums: SumsOfProducts, suits_gibbs: bool, chains: int, rng: np.random.Generator
) -> Samplers:
    """Yield independence Metropolis and then local steps, each unless it would be too slow.

    The limit is lower if the model `suits_gibbs`, since the collapsed Gibbs sampler is then next.
    """
    model, plan = sums.model, Plan.best(sums)
    _, cost = plan.work
    size = len(model.layout.names) - len(model.mean.coefficients.names)
    # These are what one evaluation may cost, for this engine to be as quick as the next.
    allowed, affordable = _MOST_COST + _MOST_PER_ROW * len(sums.weights), np.inf
    if suits_gibbs and not sums.is_saturated:
        affordable = sum(_GIBBS_PER_FACTOR + _GIBBS_PER_EFFECT * f.size for f in sums.factors)
        allowed = affordable / max(1, size / _FEW_HYPERPARAMETERS) ** 3
    suits_gradients = not model.latent and len(sums.weights) < size**3 / _CUBE_PER_ROW
    if cost > allowed or size > (
        _MANY_HYPERPARAMETERS if suits_gradients else _MOST_HYPERPARAMETERS
    ):
        return
    likelihood = MarginalLikelihood(plan)
    completed = partial(_completed, likelihood, rng)
    if not size:
        yield _Conjugate(completed, chains)
        return
    sampler = _MarginalSampler(likelihood, cost > _COSTLY, chains, rng)
    if (efficiency := sampler.fit_proposal()) > _LEAST_EFFICIENCY:
        yield sampler
    if efficiency and sampler.resolves and _LOCAL_EFFORT * cost < affordable:
        branches = -(-int(np.clip(_STEP_COST / cost, *_POINTS_PER_STEP)) // chains)
        points = sampler.resampled(chains * branches)
        local = CrankNicolson(sampler.log_density, completed, sampler.proposal, points, chains, rng)
        if local.adapt():
            yield local


def _completed(
    likelihood: MarginalLikelihood, rng: np.random.Generator, points: Floats
) -> Posterior | None:
    """Return the whole posterior, by drawing the coefficients and effects given each point."""
    values, draws = likelihood.at(points), ConditionalDraws(likelihood, points.shape[1])
    draws.fill(values, np.arange(points.shape[1])[None], rng)
    return draws.posterior(values, rng)


class _Conjugate(Sampler):
    """Independent draws for a model with no hyperparameters, as a common-effect meta-analysis."""

    budget = Budget(most_thinning=4)

    def __init__(self, completed: Callable[[Floats], Posterior | None], chains: int) -> None:
        self.completed, self.chains = completed, chains

    def sample(self, label: str, draws: int, thin: int) -> Posterior | None:
        return self.completed(np.empty((0, self.chains * draws)))


class _MarginalSampler(metropolis.IndependenceSampler):
    """Independence Metropolis for the hyperparameters, with exact draws of the rest.

    `resolves` turns False if sigma is so small that rounding could matter.
    """

    proposal: Mixture

    def __init__(
        self, likelihood: MarginalLikelihood, is_costly: bool, chains: int, rng: np.random.Generator
    ) -> None:
        super().__init__(chains, rng)
        self.likelihood, self.is_costly = likelihood, is_costly
        self.resolves, self._may_hold = True, False
        self._pilots: list[tuple[Floats, Floats]] = []

    def log_density(self, points: Floats) -> Floats:
        values = self.likelihood.at(points)
        return _total(values, self._log_likelihood(values))

    def _log_likelihood(self, values: Values) -> Floats:
        @np.errstate(all="ignore")
        def of_block(block: slice) -> Floats:
            return self.likelihood.eliminated(values.part(block)).log_likelihood

        return np.concatenate(in_threads("Sampling", of_block, self.likelihood.blocks(values)))

    def sample(self, label: str, draws: int, thin: int) -> Posterior | None:
        """Run each chain from a new start, drawing the coefficients and effects anew every time.

        Where proposals are costly and nearly all accepted, they are made at every second draw.
        """
        holds = self._may_hold and thin == 1 and not draws % 2 and self.chains * draws >= _TO_HOLD
        self._places = np.arange(self.chains * draws).reshape(-1, 1 + holds).T
        self._draws = ConditionalDraws(self.likelihood, self._places.size)
        return super().sample(label, draws // (1 + holds), thin)

    def propose_run(self, count: int, thin: int, last: Ints) -> tuple[Floats, Floats]:
        """Return a run's proposals. At the `last` ones, draw the effects from the same factor."""
        self._drawn_at = last
        points, others = self.proposal.draw(count, self.rng), np.delete(np.arange(count), last)
        values, log_likelihood = self.likelihood.at(points), np.empty(count)
        log_likelihood[others] = self._log_likelihood(values.part(others))
        log_likelihood[last] = self._draws.fill(values.part(last), self._places, self.rng)
        return points, _total(values, log_likelihood) - self.proposal.log_density(points)

    def posterior(self, points: Floats, kept: Ints) -> Posterior | None:
        values = self.likelihood.at(points)
        if len(stale := np.flatnonzero(kept != self._drawn_at)):
            self._draws.fill(values.part(kept[stale]), self._places[:, stale], self.rng)
        posterior = self._draws.posterior(values.part(kept.repeat(len(self._places))), self.rng)
        self.is_stuck, self.resolves = posterior is None, posterior is not None
        return posterior

    def warm_up(self, label: str, target_rate: float, is_repeat: bool) -> None:
        if is_repeat:
            self._may_hold = False
            self._adapt(*self.last_proposals)

    def fit_proposal(self) -> float:
        """Set the proposal and the thinning by pilot runs, and return its efficiency in them."""
        variances, density = self.likelihood.variances, WithValues(self.log_density)
        starts = _STARTS if self.likelihood.factors else _STARTS[:1]
        guess = np.eye(variances.size) / 10
        found = [newton(density, variances.start(each), guess) for each in starts]
        modes = sorted((m for m in found if m.log_density > -np.inf), key=lambda m: -m.log_density)
        if not modes:
            return 0.0
        centre, scale, top = modes[0]
        apart = (m for m in modes if np.abs(np.linalg.solve(scale, m.centre - centre)).max() > 1)
        self.proposal = Mixture.around([modes[0], *(m for m in apart if m.log_density > top - 30)])
        count = min(_PILOT_PER_COORDINATE * variances.size, _LARGEST_PILOT) // (1 + self.is_costly)
        before = 0.0
        for _ in range(_MOST_ROUNDS):
            self.last_proposals = self.propose(count)
            efficiency = metropolis.efficiency(self.last_proposals[1])
            # Too few points would make a worse proposal than the one that drew them.
            if efficiency * count < 3 * variances.size ** (1 + (efficiency > _FAIR_EFFICIENCY)):
                break
            self._adapt(*self.last_proposals)
            # A fall means that the proposal had missed a region, which it now covers.
            if efficiency > _GOOD_EFFICIENCY or (before and abs(efficiency - before) < 0.05):
                break
            before = efficiency
        self.budget = Budget(1 if efficiency > _FAIR_EFFICIENCY else 2, most_thinning=2)
        self._may_hold = self.is_costly and efficiency > _EFFICIENCY_TO_HOLD
        return efficiency

    def resampled(self, count: int) -> Floats:
        """Return some of the last proposals, chosen in proportion to their weights."""
        points, log_weights = self.last_proposals
        weights = metropolis.normalised(log_weights)
        return points[:, self.rng.choice(len(weights), count, p=weights / weights.sum())]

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
