"""Independence Metropolis for a curve, from a mixture that adapts to its posterior.

A curve's posterior is often a thin, bent ridge, mostly because the best values of its linear
parameters move with the others. So each linear parameter is drawn as its distance from that best
value, in its own sds. The change of variables is exact, and leaves little for the mixture to learn.
"""

from contextlib import suppress

import numpy as np

from credibly.arrays import Floats, Ints, row_blocks
from credibly.engines.curves.climbing import Optimiser, Peak
from credibly.engines.curves.search import Modes, has_one_mode, modes_of, modes_with
from credibly.engines.curves.space import CurveSpace, equilibrated, gram, inverse
from credibly.engines.driver import Budget
from credibly.engines.exact import perfect_fit
from credibly.engines.metropolis import IndependenceSampler, efficiency, normalised
from credibly.engines.newton import Mode, WithValues, newton
from credibly.engines.proposals import Mixture, StudentT
from credibly.model import Model, Posterior

# Past this many operations for each point, solving for the linear parameters costs too much.
_MOST_WORK = 200_000
_PILOT_PROPOSALS, _MOST_ROUNDS = 2000, 8
_GOOD_EFFICIENCY, _POOR_EFFICIENCY, _FEW_PARAMETERS = 0.6, 0.25, 7
_MOST_THINNING = 96
# A table of more rows than this affords less thinning, in proportion.
_FEW_ROWS = 50
# These shares of the proposals come from the priors, and from long tails around the modes.
_PRIOR_SHARE, _MODES_SHARE = 0.04, 0.07
# A proposal with this many times the mean weight may lie in a mode that the search missed.
_SUSPECT_WEIGHT = 200
# A run is tried again if a chain could be expected to keep one point this many times.
_LONGEST_STAY, _MOST_TRIES = 3, 3


class CurveSampler(IndependenceSampler):
    """Independence Metropolis over a curve's modes, but for those that mirror the first."""

    def __init__(self, model: Model, chains: int, rng: np.random.Generator) -> None:
        super().__init__(chains, rng)
        space = self.space = CurveSpace(model)
        is_cheap = len(space.rows) * len(space.linear) ** 2 <= _MOST_WORK
        self.linear = space.linear if space.model.has_additive_noise and is_cheap else []
        affordable = _MOST_THINNING * _FEW_ROWS / len(space.rows)
        self.most_thinning = int(np.clip(affordable, 6, _MOST_THINNING))
        self.budget = Budget(1, self.most_thinning // 3, most_runs=5, retunes=True)
        self._start(modes_of(model))

    @np.errstate(all="ignore")
    def _start(self, modes: Modes) -> None:
        """Propose from a normal approximation at each peak that holds any of the posterior."""
        self.modes, self.outliers = modes, list[Mode]()
        found = [self._laplace(peak) for peak in modes.peaks]
        largest = max(mode.log_mass for mode in found)
        self.laplace = [mode for mode in found if mode.log_mass >= largest - 15]
        self.fitted = Mixture.around(self.laplace)

    def _laplace(self, peak: Peak) -> Mode:
        """Return the normal approximation near a peak, now in all the parameters."""
        space, point, places = self.space, peak.point.copy(), self.space.in_curve
        if space.model.has_additive_noise and not space.model.has_se:
            optimiser = Optimiser(space)
            variance = float(optimiser.variance(space.y - peak.eta[:, None])[0])
            if variance < 1e3 * optimiser.least_variance and len(space.rows) > len(places):
                raise perfect_fit()
            point = space.start(np.sqrt(variance))
            point[places] = peak.point[places]
        covariance = 0.04 * np.eye(len(point))
        covariance[np.ix_(places, places)] = inverse(peak.precision)
        point[self.linear] = covariance[self.linear] = covariance[:, self.linear] = 0
        covariance[self.linear, self.linear] = 1
        sds = np.sqrt(np.abs(covariance.diagonal()))
        values, vectors = np.linalg.eigh(covariance / sds / sds[:, None])
        root = sds[:, None] * vectors * np.sqrt(values.clip(1e-12))
        # Whitened, since the search for the mode limits its steps in absolute terms.
        density = WithValues(lambda white: self.log_density(point[:, None] + root @ white))
        centre, scale, height = newton(density, np.zeros(len(point)), np.eye(len(point)))
        return Mode(point + root @ centre, root @ scale, height)

    @np.errstate(all="ignore")
    def _in_space(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the sampler's points in the space's coordinates, and the change's log Jacobian.

        The sampler measures a linear parameter in conditional sds from its conditional mean.
        """
        space, linear, moved = self.space, self.linear, points.copy()
        log_jacobians = np.zeros(points.shape[1])
        if not linear:
            return moved, log_jacobians
        # Measuring from the first peak keeps the digits of a very close fit.
        moved[linear] = origin = self.modes.peaks[0].point[linear, None]
        noise = space.model.predictor(str(space.model.family.dispersion))
        for block in row_blocks(points.shape[1], len(space.rows)):
            eta, basis = space.linearised(moved[:, block], linear)
            sigma = noise.values(space.rows, space.posterior(moved[:, block]), 0)
            weights = space.weights[:, None] / sigma**2
            unit, sizes = equilibrated(gram(basis, weights) + np.eye(len(linear)))
            root = np.linalg.cholesky(unit)
            pull = basis @ (weights * (space.y - eta)).T[..., None] - origin
            white = np.linalg.solve(root, pull / sizes) + points[linear, block].T[..., None]
            moved[linear, block] += (np.linalg.solve(root.swapaxes(1, 2), white) / sizes)[..., 0].T
            log_jacobians[block] = -np.log(root.diagonal(0, 1, 2) * sizes[..., 0]).sum(axis=1)
        return moved, log_jacobians

    @np.errstate(all="ignore")
    def log_density(self, points: Floats) -> Floats:
        self.last_points, log_jacobians = self._in_space(points)
        totals = self.space.log_density(self.last_points) + log_jacobians
        return np.where(self.modes.holds(self.space, self.last_points), totals, -np.inf)

    def posterior(self, points: Floats, kept: Ints) -> Posterior:
        return self.space.posterior(self.last_points[:, kept])

    def warm_up(self, label: str, target_rate: float, is_repeat: bool) -> None:
        """Refit the mixture to its own weighted draws, until it is efficient or the rounds end."""
        if is_repeat:
            self._refit()
        best = -1.0, self.fitted, self.modes
        for number in range(_MOST_ROUNDS):
            self.proposal = self._with_defensive_components(self.fitted)
            self.last_proposals = self.propose(_PILOT_PROPOSALS * (1 + 3 * is_repeat))
            share = efficiency(self.last_proposals[1])
            # A later mixture has seen more of the tails, so it is preferred.
            if (merit := share * (1 + number / 4)) > best[0] or best[2] is not self.modes:
                best, self.share = (merit, self.fitted, self.modes), share
            if share > _GOOD_EFFICIENCY or number == _MOST_ROUNDS - 1:
                break
            self._refit()
        self.fitted = best[1]
        self.proposal = self._with_defensive_components(self.fitted)

    def _refit(self) -> None:
        """Refit the mixture to the last proposals; or start again, if they reveal a new mode."""
        points, weights = self.last_proposals[0], normalised(self.last_proposals[1])
        if weights.max() > _SUSPECT_WEIGHT:
            known, suspects = self.modes, self.last_points[:, np.argsort(-weights)[:4]]
            modes = modes_with(self.space.model, suspects)
            if (
                len(modes.mirrors) > len(known.mirrors)
                or modes.highest.height > known.highest.height + 1
            ):
                self._start(modes)
                return
        if (kept := weights > 1e-6).any():
            with suppress(np.linalg.LinAlgError):
                self.fitted = self.fitted.refitted(points[:, kept], weights[kept], self.rng)

    def _with_defensive_components(self, mixture: Mixture) -> Mixture:
        """Return the mixture with components added to cover each mode's tails and the priors."""
        size, parts = len(self.space.names), mixture.components
        modes = [*self.laplace, *self.outliers]
        centres = [*parts.centre, *(mode.centre for mode in modes), np.zeros(size)]
        scales = [*parts.scale, *(2 * mode.scale for mode in modes), np.eye(size)]
        added = [_MODES_SHARE / len(self.laplace)] * len(self.laplace)
        added += [_PRIOR_SHARE / 2] * len(self.outliers) + [_PRIOR_SHARE]
        degrees = np.vstack([parts.degrees, np.full((len(added), 1), 3.0)])
        shares = np.r_[mixture.shares * (1 - sum(added)), added]
        return Mixture(shares, StudentT(np.array(centres), np.array(scales), degrees))

    def sample(self, label: str, draws: int, thin: int) -> Posterior | None:
        """Run each chain from a new start, with more thinning where the weights are uneven."""
        is_large = len(self.space.names) > _FEW_PARAMETERS
        if is_large and self.share < _POOR_EFFICIENCY and has_one_mode(self.space.model):
            self.is_stuck = True  # Gradients will do better.
            return None
        # Where proposals are cheap, more of them keep one far draw from being kept several times.
        least = np.interp(np.log(len(self.space.rows)), np.log([_FEW_ROWS, 2000]), [6, 1.3])
        thin = min(thin * round(least / max(self.share, 0.25)), self.most_thinning)
        return super().sample(label, draws, thin)

    def trusts(self, log_weights: Floats, thin: int) -> bool:
        """Leave the judgement to R-hat and ESS, since no other engine moves between modes."""
        return True

    def propose_run(self, count: int, thin: int, last: Ints) -> tuple[Floats, Floats]:
        """Return a run's proposals, drawn again with a further component at any heavy one."""
        for tries_left in reversed(range(_MOST_TRIES if thin <= _MOST_THINNING / 4 else 1)):
            points, log_weights = self.propose(count)
            if not tries_left or (weights := normalised(log_weights)).max() < _LONGEST_STAY * thin:
                break
            # A chain would stay at so rare a point for long, so more proposals go near it.
            scale = self.fitted.components.scale[-1]
            self.outliers.append(Mode(points[:, weights.argmax()], scale / 2, 0.0))
            self.proposal = self._with_defensive_components(self.fitted)
        return points, log_weights
