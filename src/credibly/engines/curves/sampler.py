"""Independence Metropolis for a curve, from a mixture that adapts to its posterior.

A curve's posterior is often a thin, bent ridge, mostly because the best values of its linear
parameters move with the others. So each linear parameter is drawn as its distance from that best
value, in its own sds. The change of variables is exact, and leaves little for the mixture to learn.
"""

from dataclasses import replace

import numpy as np

from credibly.arrays import Floats, Ints, row_blocks
from credibly.engines.curves.search import Climber, Modes, Peak
from credibly.engines.curves.space import CurveSpace, gram, sound
from credibly.engines.driver import Budget
from credibly.engines.exact import perfect_fit
from credibly.engines.metropolis import IndependenceSampler, _states, efficiency, normalised
from credibly.engines.newton import Mode, WithValues, newton
from credibly.engines.proposals import Mixture, StudentT
from credibly.model import Posterior

# Past this many operations for each point, solving for the linear parameters costs too much.
_MOST_WORK = 200_000
_PILOT_PROPOSALS, _MOST_ROUNDS = 2000, 8
_GOOD_EFFICIENCY = 0.6
_MOST_THINNING, _BURN_IN = 96, 25
# These shares of the proposals come from the priors, and from long tails around the modes.
_PRIOR_SHARE, _MODES_SHARE = 0.04, 0.04


class CurveSampler(IndependenceSampler):
    """Chains for the `modes` of a curve. They keep away from any mirror images."""

    def __init__(self, space: CurveSpace, modes: Modes, chains: int, rng: np.random.Generator):
        super().__init__(chains, rng)
        self.space, self.modes, work = space, modes, len(space.rows) * len(space.linear) ** 2
        self.linear = space.linear if space.is_location and work <= _MOST_WORK else []
        with np.errstate(all="ignore"):
            self.laplace = [self._laplace(peak) for peak in modes.peaks]
        self.fitted = Mixture.around(self.laplace)
        self.budget = Budget(1, 32, most_runs=5, retunes=True)

    def _laplace(self, peak: Peak) -> Mode:
        """Return the normal approximation near a peak, now in all the parameters."""
        space, point, places = self.space, peak.point.copy(), self.space.in_curve
        if space.is_location and not space.model.has_se:
            climber = Climber(space)
            variance = float(climber.variance(space.y - peak.eta[:, None])[0])
            if variance < 1e3 * climber.least_variance and len(space.rows) > len(places):
                raise perfect_fit()
            point = space.start(np.sqrt(variance))
            point[places] = peak.point[places]
        covariance = 0.01 * np.eye(len(point))
        covariance[np.ix_(places, places)] = np.linalg.inv(peak.precision)
        point[self.linear] = covariance[self.linear] = covariance[:, self.linear] = 0
        covariance[self.linear, self.linear] = 1
        sds = np.sqrt(np.abs(covariance.diagonal()))
        values, vectors = np.linalg.eigh(covariance / sds / sds[:, None])
        mode = Mode(point, sds[:, None] * vectors * np.sqrt(values.clip(1e-14)), 0.0)
        return newton(WithValues(self.log_density), mode.centre, mode.scale)

    @np.errstate(all="ignore")
    def _unsheared(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the points in the space's own coordinates, and the change's log Jacobian."""
        space, linear, moved = self.space, self.linear, points.copy()
        log_jacobians = np.zeros(points.shape[1])
        # Measuring from the first peak keeps the digits of a very close fit.
        moved[linear] = origin = self.modes.peaks[0].point[linear, None]
        noise = space.model.predictor(str(space.model.family.dispersion)) if linear else None
        for block in row_blocks(points.shape[1], len(space.rows)) if noise else ():
            eta, basis = space.linearised(moved[:, block], linear)
            sigma = noise.values(space.rows, space.posterior(space.values(moved[:, block])[0]), 0)
            weights = space.weights[:, None] / sigma**2
            root = np.linalg.cholesky(sound(gram(basis, weights) + np.eye(len(linear))))
            pull = basis @ (weights * (space.y - eta)).T[..., None] - origin
            white = np.linalg.solve(root, pull) + points[linear, block].T[..., None]
            moved[linear, block] += np.linalg.solve(root.swapaxes(1, 2), white)[..., 0].T
            log_jacobians[block] = -np.log(root.diagonal(axis1=1, axis2=2)).sum(axis=1)
        return moved, log_jacobians

    @np.errstate(all="ignore")
    def log_density(self, points: Floats) -> Floats:
        moved, log_jacobians = self._unsheared(points)
        self._last = moved
        totals = self.space.log_density(moved) + log_jacobians
        return np.where(self._is_own(moved), totals, -np.inf)

    def _is_own(self, points: Floats) -> Floats:
        """Return which points lie on the first peak's side of each of its mirror images."""
        is_own, space, peak = np.ones(points.shape[1], bool), self.space, self.modes.peaks[0]
        values = space.values(points)[0][space.in_curve] if self.modes.mirrors else points
        for mirror in self.modes.mirrors:
            ends, slopes = space.values(np.column_stack([peak.point, mirror.point]))
            ends, slopes = ends[space.in_curve], slopes[space.in_curve]
            variances = [np.linalg.inv(each.precision).diagonal() for each in (peak, mirror)]
            across = (ends[:, 0] - ends[:, 1]) / (slopes.T**2 * variances).sum(axis=0)
            is_own &= across @ (values - ends.mean(axis=1, keepdims=True)) > 0
        return is_own

    def posterior(self, points: Floats, kept: Ints) -> Posterior:
        return self.space.posterior(self.space.values(self._last[:, kept])[0])

    def warm_up(self, label: str, target_rate: float, is_repeat: bool) -> None:
        """Refit the mixture to its own weighted draws, until it is efficient or stops improving."""
        count, best = _PILOT_PROPOSALS * (1 + 3 * is_repeat), (-1.0, self.fitted)
        if is_repeat:
            self._refit()
        for number in range(_MOST_ROUNDS):
            self.proposal = self._defended(self.fitted)
            self.last_proposals = self.propose(count)
            share = efficiency(self.last_proposals[1])
            best = max(best, (share * (1 + number / 4), self.fitted), key=lambda each: each[0])
            if share > _GOOD_EFFICIENCY:
                break
            self._refit()
        self.fitted = best[1] if share <= _GOOD_EFFICIENCY else self.fitted
        self.proposal = self._defended(self.fitted)
        self.least_thinning = int(np.clip(2.6 / max(share, 0.01), 3, 16))

    def _refit(self) -> None:
        points, log_weights = self.last_proposals
        if (weights := normalised(log_weights)).any():
            kept = weights > 1e-6
            try:
                self.fitted = self.fitted.refitted(points[:, kept], weights[kept], self.rng)
            except np.linalg.LinAlgError:
                self.is_stuck = True

    def _defended(self, mixture: Mixture) -> Mixture:
        """Return the mixture with parts that reach every mode's tails, and all of the priors."""
        size, parts = len(self.space.names), mixture.components
        centres = [*parts.centre, *(mode.centre for mode in self.laplace), np.zeros(size)]
        scales = [*parts.scale, *(1.5 * mode.scale for mode in self.laplace), np.eye(size)]
        added = [_MODES_SHARE / len(self.laplace)] * len(self.laplace) + [_PRIOR_SHARE]
        degrees = np.vstack([parts.degrees, np.full((len(added), 1), 3.0)])
        shares = np.r_[mixture.shares * (1 - sum(added)), added]
        return replace(
            mixture,
            shares=shares,
            components=StudentT(np.array(centres), np.array(scales), degrees),
        )

    def sample(self, label: str, draws: int, thin: int) -> Posterior:
        """Run each chain from a new start. Uneven weights lengthen the run, and never end it."""
        thin = min(thin * self.least_thinning, _MOST_THINNING)
        self.last_proposals = self.propose(self.chains * thin * (draws + _BURN_IN))
        states = _states(self.last_proposals[1], self.chains, self.rng)
        kept = states[:, thin - 1 :: thin][:, _BURN_IN:].ravel()
        return self.posterior(self.last_proposals[0], kept)
