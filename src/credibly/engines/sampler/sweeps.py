"""Chains of the Gibbs sampler for a shrinkage prior, and their warm-up."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from credibly.arrays import Floats, with_eigenvalues
from credibly.display.progress import Progress
from credibly.engines.driver import Budget, Sampler, Samplers
from credibly.engines.exact import perfect_fit
from credibly.engines.sampler.compiled import gibbs
from credibly.engines.sampler.compiler import compiled
from credibly.engines.sampler.mode import best_guess, step_in_theta
from credibly.engines.sampler.parallel import run_chains
from credibly.engines.sampler.problem import Problem
from credibly.engines.sampler.space import with_own_space
from credibly.engines.sampler.surrogates import is_long, with_surrogate
from credibly.model import BlockDraws, Model, Posterior, ShrinkageBlock
from credibly.priors.shrinkage import R2D2, Horseshoe

# Sweeps per chain. Each early window starts from a new estimate of the Hessian, and the late
# ones from the average of their estimates.
_EARLY, _LATE = (5, 5, 10, 20, 30, 40), (30, 30, 30, 100)
_DIFFERENCE = 1e-6
# The correlation from which two columns may take each other's place.
_ALIKE = 0.7


def samplers(model: Model, chains: int, rng: np.random.Generator) -> Samplers:
    """Yield chains whose target gives the shrunk coefficients flat priors."""
    block = model.shrinkage
    assert block is not None
    others = tuple(each for each in model.layout.blocks if each is not block)
    problem = Problem(replace(model, layout=replace(model.layout, blocks=others)))
    with Progress() as progress:
        yield _Chains(problem, block, chains, rng, progress)


def _standardised(problem: Problem, block: ShrinkageBlock) -> gibbs.Shrinkage:
    """Make each shrunk coordinate the effect of one sd of its column, in spreads of the outcome."""
    model, table, prior = problem.model, problem.target.priors, block.prior
    place = {name: j for j, name in enumerate(problem.scalars)}
    places = np.array([place[name] for name in block.units], dtype=np.int64)
    spread = model.scale.predictor.spread
    table.origin[places], table.unit[places] = 0, spread / np.array(list(block.units.values()))
    problem.guesses[:, places] = 0
    if isinstance(prior, Horseshoe):
        arguments = [prior.global_scale(1), prior.slab, 0.0]
    else:
        assert isinstance(prior, R2D2)
        arguments = [*prior.shapes, prior.concentration]
    sigma = place.get("sigma", -1) if model.family.has_units else -1
    return gibbs.Shrinkage(
        isinstance(prior, Horseshoe), np.array(arguments), prior.noise or 0.0, spread, places, sigma
    )


class _Chains(Sampler):
    """Chains of Gibbs sweeps, which share one tuning."""

    def __init__(
        self,
        problem: Problem,
        block: ShrinkageBlock,
        chains: int,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self.problem, self.block, self.rng, self.progress = problem, block, rng, progress
        self.shrunk = _standardised(problem, block)
        self.rngs, self.step = rng.spawn(chains), 0.3
        self.targets = [with_own_space(problem.target) for _ in range(chains)]
        self.spaces = [
            gibbs.space_for(problem.target, self.shrunk, problem.size) for _ in self.rngs
        ]
        start, size = best_guess(problem), len(self.shrunk.places)
        self.positions = np.zeros((chains, problem.size))
        self.positions[:, : len(start)] = start
        # Chains start from very different amounts of shrinkage, so that R-hat can tell.
        levels = rng.uniform(-3, 0, (chains, 1)) - math.log(size) / 2
        self.scales = levels + rng.standard_normal((chains, size + 2))
        if self.shrunk.is_horseshoe:
            self.scales[:, gibbs.SLAB] = math.log(self.shrunk.arguments[1] / self.shrunk.spread)
        self.tuning: gibbs.Tuning
        # A long table's sweeps are dear, and with the surrogate each goes further.
        self.budget = Budget(first_thinning=1 if is_long(problem, size) else 2, most_thinning=32)

    def warm_up(self, label: str, target_rate: float, is_repeat: bool) -> None:
        if is_repeat:
            self._run(label, 3 * _LATE[-1], target_rate)
            return
        problem, count = self.problem, len(self.problem.scalars)
        theta: Floats = np.zeros(problem.size - count)
        for length in _EARLY:
            if len(theta):
                for _ in range(3):
                    theta, _ = step_in_theta(problem, self.positions[:, :count].mean(axis=0), theta)
                self.positions[:, count:] = [rng.normal(0, 0.5, len(theta)) for rng in self.rngs]
                self.targets = [with_own_space(problem.target) for _ in self.rngs]
            self._tune([self._curvatures()])
            self._run(label, length, target_rate)
        measures = []
        for length in _LATE:
            measures.append(self._curvatures())
            self._tune(measures)
            draws = self._run(label, length, target_rate)
        points = draws[: gibbs.GLOBAL].reshape(problem.size, -1).T
        self.tuning = with_surrogate(self.tuning, problem, self.shrunk.places, points)

    def sample(self, label: str, draws: int, thin: int) -> Posterior:
        found = self._run(label, draws, 0.0, thin).reshape(-1, len(self.rngs) * draws)
        own = BlockDraws.of(found[gibbs.GLOBAL :][: len(self.block.names)].copy())
        rest = self.problem.posterior(found[: gibbs.GLOBAL], self.rng).blocks
        return Posterior(rest | {self.block.key: own})

    def _run(self, label: str, length: int, target_rate: float, thin: int = 1) -> Floats:
        """Return the coordinates and then the hyperparameters, as those x chains x draws."""
        problem, chains = self.problem, len(self.rngs)
        draws = np.zeros((problem.size + 2, chains, length))
        tuning = self.tuning._replace(step=self.step, target_rate=target_rate, thin=thin)
        sweeps = partial(compiled(gibbs.run_sweeps), problem.density, problem.kernel)
        parts = self.spaces, self.rngs, self.positions, self.scales, draws.swapaxes(0, 1)
        jobs = [
            partial(sweeps, target, self.shrunk, tuning, *rest)
            for target, *rest in zip(self.targets, *parts, strict=True)
        ]
        self.step, self.divergences = run_chains(self.progress, label, length * thin, jobs)
        return draws

    def _curvatures(self) -> tuple[Floats, float]:
        """Return the scalars' rows of minus the Hessian, and 1 / sigma², averaged over chains."""
        problem, at = self.problem, self.shrunk.sigma
        count, precisions = len(problem.scalars), []
        curvatures = np.zeros((count, problem.size))
        for position in self.positions:
            slope = problem.evaluate(position[None])[1]
            sigma = problem.target.work.values[at] if at >= 0 else 1.0
            if at >= 0 and sigma < 1e-9 * problem.target.priors.unit[at]:
                raise perfect_fit()
            slopes = problem.evaluate(position + _DIFFERENCE * np.eye(count, problem.size))[1]
            curvatures += np.nan_to_num((slope - slopes) / _DIFFERENCE, posinf=0, neginf=0)
            precisions.append(sigma**-2)
        return curvatures / len(precisions), float(np.mean(precisions))

    def _tune(self, measures: list[tuple[Floats, float]]) -> None:
        """Set the mass matrix, the proposals' scales and the swaps from the mean of `measures`."""
        table, places, at = self.problem.target.priors, self.shrunk.places, self.shrunk.sigma
        whole, precision = (np.mean(each, axis=0) for each in zip(*measures, strict=True))
        held, shear = np.hsplit(whole, [len(whole)])
        held = (held + held.T) / 2
        # How a scale trades off against the coefficients changes from one draw to the next.
        is_scale = np.isfinite(table.lower) & (table.follows == 0)
        is_scale[: len(self.problem.target.x)] = False
        shear[is_scale] = 0
        curvature = (held - shear @ shear.T) * (is_scale[:, None] == is_scale)
        # A bounded parameter's coordinate is a log, which is seldom wider than this.
        floor = np.where(np.isfinite(table.lower), 0.5, 1e-6)
        sizes = np.sqrt(np.maximum(np.abs(curvature.diagonal()), floor))
        curvature = with_eigenvalues(curvature / sizes / sizes[:, None], np.abs)
        curvature = curvature * sizes * sizes[:, None] + np.diag(floor)

        intercept, shifts = self._intercept_shifts(held)
        row = held[intercept]
        crossed = np.outer(shifts, row[places] + row[intercept] * shifts / 2)
        products = held[np.ix_(places, places)] + (crossed + crossed.T)
        own = np.abs(products.diagonal()) + floor[places]
        np.fill_diagonal(products, own)
        alike = products / np.sqrt(np.outer(own, own))
        np.fill_diagonal(alike, 0)
        partners = np.abs(alike).argmax(axis=1)
        nearest = alike[np.arange(len(places)), partners]
        self.tuning = gibbs.Tuning(
            intercept=intercept,
            shifts=shifts,
            products=products,
            ranges=np.zeros((len(places), 3)),
            exact_shares=np.ones(len(places)),
            inner_moves=0,
            own=own,
            curvature=np.ascontiguousarray(curvature),
            shear=np.ascontiguousarray(shear),
            partners=np.where(np.abs(nearest) > _ALIKE, partners, -1),
            signs=np.sign(nearest),
            precision=float(precision),
            sigma_step=2.4 / float(sizes[at]),
            step=self.step,
            target_rate=0.0,
            thin=1,
        )

    def _intercept_shifts(self, curvature: Floats) -> tuple[int, Floats]:
        """Return the intercept's place, and how far its mode moves with each shrunk coefficient.

        Columns are centred on all the rows, but the likelihood may rest on a few, as with rare
        events or separation. Nothing moves an intercept that is bounded, or among the effects.
        """
        target, places = self.problem.target, self.shrunk.places
        for at in np.flatnonzero((target.x == 1).all(axis=1)).tolist():
            is_alike = target.predictors[places] == target.predictors[at]
            is_usable = target.priors.lower[at] == -np.inf and at not in places
            if is_usable and is_alike.any() and curvature[at, at] > 0:
                return at, -curvature[at, places] / curvature[at, at] * is_alike
        return 0, np.zeros(len(places))
