"""Optimisation from many starting points at once, to the modes of a curve's posterior.

It is the method of Levenberg and Marquardt. Parameters that enter linearly are solved for at every
step, which is variable projection (Golub and Pereyra, 1973).
"""

from typing import NamedTuple

import numpy as np

from credibly.arrays import Bools, Floats, row_blocks
from credibly.engines.curves.space import CurveSpace, equilibrated, finite, gram, inverse, solved

_MOST_STEPS = 150
# After every so many steps, the worse half of the points are dropped.
_PATIENCE = 15
# A mode is dropped if its log mass and its log density are both this far below the best.
NEGLIGIBLE = 12.0
# Modes are apart if the log density between them dips by this much.
_DIP = 2.0


class Peak(NamedTuple):
    """A local maximum: its `point`, its log density or `height`, and the curve's `precision` there.

    `eta` is the curve in each row, and `information` is each row's Fisher information on eta.
    """

    point: Floats
    height: float
    precision: Floats
    eta: Floats
    information: Floats

    @property
    def log_mass(self) -> float:
        """The Laplace approximation to the log of its probability, less a constant."""
        unit, sizes = equilibrated(self.precision)
        return self.height - float(np.linalg.slogdet(unit)[1] / 2 + np.log(sizes).sum())


class Optimiser:
    """A maximiser of the log posterior, with the family's parameters held at their start.

    Where the outcome is the curve plus noise, it is least squares with sigma profiled out.
    """

    def __init__(self, space: CurveSpace) -> None:
        self.space, self.count = space, space.weights.sum()
        se = space.rows.response.se
        self.weights = space.weights[:, None] / (1 if se is None else se[:, None] ** 2)
        # Rounding leaves at least this much of a perfect fit.
        self.least_variance = 1e-32 * float(np.mean(self.weights * space.y**2)) + 1e-300
        self.linear = space.linear if space.model.has_additive_noise else []
        self.free = [j for j in space.in_curve if j not in self.linear]

    def variance(self, residuals: Floats) -> Floats:
        """Return the mean squared residual at each point, or 1 if standard errors are known."""
        if self.space.model.has_se:
            return np.ones(residuals.shape[1])
        return self.weights[:, 0] @ residuals**2 / self.count + self.least_variance

    def profiled(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the points with their linear parameters solved for, and their log densities."""
        blocks = row_blocks(points.shape[1], len(self.space.rows))
        moved, heights = zip(*(self._profiled(points[:, b].copy()) for b in blocks), strict=True)
        return np.hstack(moved), np.nan_to_num(np.concatenate(heights), nan=-np.inf, posinf=-np.inf)

    def _profiled(self, points: Floats) -> tuple[Floats, Floats]:
        space, linear = self.space, self.linear
        if not space.model.has_additive_noise:
            return points, space.log_density(points)
        eta, basis = space.linearised(points, linear)
        residuals = left = space.y - eta
        if linear:
            products = gram(basis, self.weights)
            pull = basis @ (self.weights * residuals).T[..., None]
            # The first pass all but ignores the priors, and finds the noise to weigh them by.
            for share in (1e-8, 1):
                ridge = share * self.variance(left)[:, None, None]
                precision = products + ridge * np.eye(len(linear))
                step = solved(precision, pull - ridge * points[linear].T[..., None])
                left = residuals - (step.swapaxes(1, 2) @ basis)[:, 0].T
            points[linear] += step[..., 0].T
        fit = self.count * np.log(self.variance(left))
        if space.model.has_se:
            fit = self.weights[:, 0] @ left**2
        return points, space.with_prior(points)[1] - fit / 2

    def expansion(self, points: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the gradient and Gauss-Newton precision by point, and eta with its information."""
        space = self.space
        eta, jacobian = space.linearised(points, space.in_curve)
        scores: Floats
        information: Floats
        if space.model.has_additive_noise:
            information = self.weights / self.variance(space.y - eta)
            scores = information * (space.y - eta)
        else:
            scores, information = space.scores(points)
        slope, curvature = space.prior_expansion(points)
        precision = gram(jacobian, information) + curvature[:, None] * np.eye(len(space.in_curve))
        gradient = slope + (jacobian @ scores.T[..., None])[..., 0]
        return np.nan_to_num(gradient, posinf=0, neginf=0), finite(precision), eta, information

    def maximise(self, points: Floats) -> list[Peak]:
        """Return the local maxima that some starting points lead to, the highest first."""
        places, (points, heights) = self.space.in_curve, self.profiled(points)
        is_damped = np.diag([float(j in self.free) for j in places])
        damping, is_done = np.full(len(heights), 0.01), np.zeros(len(heights), bool)
        active = np.flatnonzero(heights > -1e300)
        for step in range(1, _MOST_STEPS + 1):
            if not len(active):
                break
            gradient, precision, *_ = self.expansion(points[:, active])
            # Each point tries a bolder step and a more careful one, and keeps the better.
            tried = damping[active] * np.array([[0.1], [3]])
            damped = precision * (1 + tried[..., None, None] * is_damped)
            moves = solved(damped, gradient[..., None])[..., 0]
            moved = np.tile(points[:, active], 2)
            moved[places] += moves.reshape(-1, len(places)).T
            moved, reached = self.profiled(moved)
            better = reached.reshape(2, -1).argmax(axis=0) * len(active) + np.arange(len(active))
            gains = reached[better] - heights[active]
            rising = gains > 0
            points[:, active[rising]] = moved[:, better[rising]]
            heights[active[rising]] = reached[better[rising]]
            damping[active] = np.where(rising, tried.ravel()[better], 100 * damping[active])
            damping[active] = damping[active].clip(1e-14)
            newton = solved(precision, gradient[..., None])[..., 0]
            is_at_the_top = (newton * gradient).sum(axis=1) < 0.01
            is_done[active] = is_at_the_top | (damping[active] > 1e8) | (rising & (gains < 1e-5))
            active = active[~is_done[active]]
            if step % _PATIENCE == 0:
                active = active[np.argsort(-heights[active])[: max(2, len(active) // 2)]]
        is_done[heights.argmax()] = heights.max() > -1e300
        return self.peaks(points[:, is_done], heights[is_done])

    def peaks(self, points: Floats, heights: Floats) -> list[Peak]:
        """Return some points with their curvatures and fitted curves, the highest first."""
        if not len(heights):
            return []
        _, precisions, eta, information = self.expansion(points)
        parts = points.T, heights.tolist(), precisions, eta.T, information.T
        return sorted(map(Peak, *parts), key=lambda peak: -peak.height)

    def distinct(self, peaks: list[Peak]) -> list[Peak]:
        """Return the peaks that are not negligible, less any within about an sd of a higher one."""
        if not peaks:
            return []
        height, mass = max(p.height for p in peaks), max(p.log_mass for p in peaks)
        kept: list[Peak] = []
        for peak in sorted(peaks, key=lambda peak: -peak.height):
            matters = max(peak.height - height, peak.log_mass - mass) > -NEGLIGIBLE
            if matters and not is_near(self.space, peak.point, kept):
                kept.append(peak)
        return kept

    def are_apart(self, first: Peak, second: Peak) -> bool:
        """Return whether the density dips clearly on the way from one peak to another."""
        shares = np.linspace(0, 1, 13)
        between = np.outer(first.point, shares) + np.outer(second.point, 1 - shares)
        _, heights = self.profiled(between)
        return bool(heights.min() < min(heights[0], heights[-1]) - _DIP)


def is_near(space: CurveSpace, point: Floats, peaks: list[Peak]) -> bool:
    """Return whether a point is within an sd or so of any peak."""
    gaps = (((point - peak.point)[space.in_curve], peak.precision) for peak in peaks)
    return any(gap @ precision @ gap < 1 for gap, precision in gaps)


def points_of(peaks: list[Peak]) -> Floats:
    """Return the peaks as coordinates x points."""
    return np.transpose([peak.point for peak in peaks])


def is_sharp(space: CurveSpace, peak: Peak) -> Bools:
    """Return which of the curve's coordinates a peak pins down far better than the priors do."""
    curvature = space.prior_expansion(peak.point[:, None])[1][0]
    return inverse(peak.precision).diagonal() * np.maximum(curvature, 0.5) < 0.05
