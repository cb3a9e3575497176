"""Independence Metropolis on a linear mixed model's variance components.

The coefficients and random effects are integrated out, and then drawn exactly given each draw of
sigma and the covariances.
"""

from collections.abc import Callable

import numpy as np

from credibly.arrays import Floats, Ints, blocks_of, row_blocks, row_spans
from credibly.engines import batched, metropolis
from credibly.engines.driver import Budget, Samplers
from credibly.engines.mixed import nest
from credibly.engines.mixed.finest import MOST_ENTRIES
from credibly.engines.mixed.likelihood import MarginalLikelihood
from credibly.engines.mixed.sums import Factor, SumsOfProducts
from credibly.engines.mixed.variances import Point
from credibly.engines.newton import WithValues, newton
from credibly.engines.proposals import Mixture
from credibly.model import Posterior
from credibly.workers import in_threads

# With more sds and correlations than this, no proposal comes near enough.
_MOST_SCALES = 12
# Past this, a sweep of the Gibbs sampler costs less than the proposals for a draw.
_MOST_CROSSED_EFFECTS = 80
# A prior at odds with the data can give the sds a second mode, far above the first.
_STARTS = (1.0, 30.0)
_MOST_ROUNDS = 6
_PILOT_PER_SCALE = 300
_GOOD_EFFICIENCY = 0.8
_MOST_THINNING = 8


def samplers(sums: SumsOfProducts, chains: int, rng: np.random.Generator) -> Samplers:
    """Yield a sampler, unless Gibbs sampling would cost less or no proposal comes near enough."""
    nested = max(map(sums.nest_from, sums.factors), key=lambda each: sum(f.size for f in each))
    if _is_cheap(sums, nested):
        sampler = _MarginalSampler(MarginalLikelihood(sums, nested), chains, rng)
        if sampler.fit_proposal():
            yield sampler


def _is_cheap(sums: SumsOfProducts, nested: list[Factor]) -> bool:
    """Return whether the marginal likelihood is cheap enough, and has few enough parameters."""
    crossed = sum(factor.size for factor in sums.factors if factor not in nested)
    scales = 1 + sum(len(block.names) for block in sums.model.latent)
    if scales > _MOST_SCALES or crossed > _MOST_CROSSED_EFFECTS:
        return False
    first, *rest = nested
    patterns = np.unique(sums.by_level(first, first.z.T).sum(axis=(0, 1))).size
    entries = patterns * first.effects**2 + sum(factor.size for factor in rest)
    return entries * (crossed + sums.columns.shape[1]) ** 2 <= MOST_ENTRIES


class _MarginalSampler(metropolis.IndependenceSampler):
    proposal: Mixture

    def __init__(
        self, likelihood: MarginalLikelihood, chains: int, rng: np.random.Generator
    ) -> None:
        super().__init__(chains, rng)
        self.likelihood = likelihood

    def log_density(self, points: Floats) -> Floats:
        def of_block(block: slice) -> Floats:
            with np.errstate(all="ignore"):
                return self.likelihood.log_density(points[:, block])

        blocks = list(row_blocks(points.shape[1], self.likelihood.cells))
        return np.concatenate(in_threads("Sampling", of_block, blocks))

    def posterior(self, points: Floats, kept: Ints) -> Posterior | None:
        posterior = _completed(self.likelihood, points[:, kept], self.rng)
        self.is_stuck = not self.likelihood.sums.resolves(posterior.constant("sigma"))
        return None if self.is_stuck else posterior

    def warm_up(self, label: str, target_rate: float, is_repeat: bool) -> None:
        if is_repeat:
            self._adapt(*self.last_proposals)

    def fit_proposal(self) -> bool:
        """Set the proposal and the thinning from pilot runs. Return False if the fit is poor."""
        scales, density = self.likelihood.scales, WithValues(self.log_density)
        found = (newton(density, scales.start(each), np.eye(scales.size) / 10) for each in _STARTS)
        modes = sorted((m for m in found if m.log_density > -np.inf), key=lambda m: -m.log_density)
        if not modes:
            return False
        centre, scale, top = modes[0]
        apart = (m for m in modes if np.abs(np.linalg.solve(scale, m.centre - centre)).max() > 1)
        self.proposal = Mixture.around([modes[0], *(m for m in apart if m.log_density > top - 30)])
        before = 0.0
        for _ in range(_MOST_ROUNDS):
            points, log_weights = self.propose(_PILOT_PER_SCALE * scales.size)
            if not (efficiency := metropolis.efficiency(log_weights)):
                return False
            self._adapt(points, log_weights)
            if efficiency > _GOOD_EFFICIENCY or 0.5 < efficiency < before + 0.05:
                break
            before = efficiency
        thin = 1 if efficiency > 0.7 else 2 if efficiency > 0.5 else 4
        self.budget = Budget(thin, _MOST_THINNING)
        return max(efficiency, before) > metropolis.MIN_EFFICIENCY

    def _adapt(self, points: Floats, log_weights: Floats) -> None:
        self.proposal = self.proposal.refitted(points, metropolis.normalised(log_weights), self.rng)


def _completed(
    likelihood: MarginalLikelihood, points: Floats, rng: np.random.Generator
) -> Posterior:
    """Return the whole posterior, by drawing the coefficients and effects given each point."""
    sums, count = likelihood.sums, points.shape[1]
    effects, shared = sums.empty_effects(count), np.empty((likelihood.shared_columns, count))

    def fill(block: slice, own_rng: np.random.Generator) -> None:
        own, drawn = likelihood.draw_coarser(likelihood.scales.at(points[:, block]), own_rng)
        shared[:, block] = own.T
        for factor, values in drawn.items():
            for term, place in factor.places:
                effects[term.key][:, :, block] = values[place].transpose(2, 0, 1)

    _each_with_a_generator(fill, list(row_blocks(count, likelihood.cells)), rng)
    point = likelihood.scales.at(points)
    _draw_finest(likelihood.stages[0], point, shared, effects, rng)
    roots = dict(zip(likelihood.factors, point.roots, strict=True))
    return sums.posterior(-shared[-len(sums.prior) : -1], point.sds[0], roots, effects)


def _draw_finest(
    stage: nest.Stage,
    point: Point,
    shared: Floats,
    effects: dict[str, Floats],
    rng: np.random.Generator,
) -> None:
    """Fill in the finest factor's effects. Being most of the draws, they are made in place."""
    factor, sigma, products = stage.factor, point.sds[0], stage.products[:, :, 0, :, None]
    prior = batched.precision_of(point.roots[0] / sigma)[:, :, None]

    def fill(span: slice, own_rng: np.random.Generator) -> None:
        for block in blocks_of(span, 4 * prior.size):
            own, start = products[:, :, block], factor.effects
            rhs = own[:, -len(shared) :, :, 0].swapaxes(1, 2) @ shared
            for above, codes in stage.above:
                for term in above.blocks:
                    theirs = effects[term.key][codes[block]].swapaxes(0, 1)
                    rhs -= batched.applied(own[:, start : start + len(theirs)], theirs)
                    start += len(theirs)
            whitener = batched.inverse_cholesky(own[:, : factor.effects] + prior)
            if np.isnan(whitener[-1, -1]).any():
                raise np.linalg.LinAlgError("A covariance is singular to within rounding.")
            drawn = nest.draw_effects(whitener, rhs, sigma, own_rng)
            for term, place in factor.places:
                effects[term.key][block] = drawn[place].swapaxes(0, 1)

    _each_with_a_generator(fill, row_spans(factor.levels, factor.effects * len(sigma)), rng)


def _each_with_a_generator(
    task: Callable[[slice, np.random.Generator], None],
    pieces: list[slice],
    rng: np.random.Generator,
) -> None:
    """Run a task on threads, with a generator for each piece, so that a seed repeats its draws."""
    jobs = list(zip(pieces, rng.spawn(len(pieces)), strict=True))
    in_threads("Drawing effects", np.errstate(all="ignore")(lambda job: task(*job)), jobs)
