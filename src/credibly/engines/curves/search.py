"""The search for a curve's modes, which needs no starting values.

Many candidates are drawn from the priors, and the best climb together by the method of Levenberg
and Marquardt. Parameters that enter linearly are solved for at every step, which is variable
projection (Golub and Pereyra, 1973). Later rounds also redraw a few parameters of the best modes
so far, as in basin hopping, and the search ends when those find nothing new.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from credibly.arrays import Bools, Floats, row_blocks
from credibly.engines.curves.space import CurveSpace, gram, sound
from credibly.errors import ModelError
from credibly.model import Model

_MOST_ROWS = 400
# For each parameter that is not linear: the candidates in a round, and how many of them climb.
_CANDIDATES, _CLIMBERS = 300, 10
_MOST_ROUNDS, _MOST_STEPS = 10, 150
# After every so many steps, the worse half of the climbers stop.
_PATIENCE = 15
_MOST_MODES = 6
# A mode is dropped if its log mass and its log density are both this far below the best.
_NEGLIGIBLE = 12.0
# Modes are apart if the log density between them dips by this much.
_DIP = 2.0


class Peak(NamedTuple):
    """A mode: its coordinates, its log density, and the precision of those that are in the curve.

    `eta` is its curve in each row, and `information` each row's information on that.
    """

    point: Floats
    height: float
    precision: Floats
    eta: Floats
    information: Floats

    @property
    def log_mass(self) -> float:
        """The Laplace approximation to the log of its probability, less a constant."""
        return self.height - float(np.linalg.slogdet(self.precision)[1]) / 2


@dataclass(frozen=True, eq=False)
class Modes:
    """The `peaks` that matter, the highest first, and any `mirrors`.

    A mirror has other parameters than a peak but the very same curve, as when two terms swap.
    """

    peaks: list[Peak]
    mirrors: list[Peak]


_FOUND: WeakKeyDictionary[Model, Modes] = WeakKeyDictionary()


def modes_of(model: Model) -> Modes:
    """Return the modes of a model's curve, with any latent effects at 0. It has a fixed seed."""
    if model not in _FOUND:
        with np.errstate(all="ignore"):
            _FOUND[model] = _search(CurveSpace(model), np.random.default_rng(0))
    return _FOUND[model]


def from_the_prior(space: CurveSpace, count: int, rng: np.random.Generator) -> Floats:
    """Return points from about the priors. In half, values shrink by up to 1,000 times.

    A prior that is wide around 0 often says only that a parameter's magnitude is not known.
    """
    points = np.repeat(space.start()[:, None], count, axis=1)
    for j in space.in_curve:
        points[j], own = rng.standard_normal(count), space.coordinates[j]
        if own.prior.lower == -np.inf and abs(origin := float(own.at(0.0))) < 1:
            factors = 10 ** -rng.uniform(0, 3, count // 2)
            points[j, : count // 2] = origin + (points[j, : count // 2] - origin) * factors
    return points


def sample_of(space: CurveSpace) -> CurveSpace:
    """Return the space of a few hundred rows, with the extremes of each input, or else of all."""
    if len(space.rows) <= _MOST_ROWS:
        return space
    ends = [end(x) for x in space.rows.offsets.values() for end in (np.argmin, np.argmax)]
    some = np.random.default_rng(0).choice(len(space.rows), _MOST_ROWS, replace=False)
    return space.of_rows(np.unique([*some, *ends]))


class Climber:
    """The objective of the search: the log posterior with the family's parameters at their start.

    Where the outcome is the curve plus noise, it is least squares with sigma profiled out.
    """

    def __init__(self, space: CurveSpace) -> None:
        self.space, self.count = space, space.weights.sum()
        se = space.rows.response.se
        self.weights = space.weights[:, None] / (1 if se is None else se[:, None] ** 2)
        # Rounding leaves at least this much of a perfect fit.
        self.least_variance = 1e-32 * float(np.mean(self.weights * space.y**2)) + 1e-300
        self.linear = space.linear if space.is_location else []
        self.free = [j for j in space.in_curve if j not in self.linear]

    def variance(self, residuals: Floats) -> Floats:
        """Return the mean squared residual at each point, or 1 if standard errors are known."""
        if self.space.model.has_se:
            return np.ones(residuals.shape[1])
        return self.weights[:, 0] @ residuals**2 / self.count + self.least_variance

    def settled(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the points with their linear parameters solved for, and their heights."""
        blocks = row_blocks(points.shape[1], len(self.space.rows))
        moved, heights = zip(*(self._settled(points[:, b].copy()) for b in blocks), strict=True)
        return np.hstack(moved), np.nan_to_num(np.concatenate(heights), nan=-np.inf, posinf=-np.inf)

    def _settled(self, points: Floats) -> tuple[Floats, Floats]:
        space, linear = self.space, self.linear
        if not space.is_location:
            return points, space.log_density(points)
        eta, basis = space.linearised(points, linear)
        residuals = left = space.y - eta
        if linear:
            products, pull = (
                gram(basis, self.weights),
                basis @ (self.weights * residuals).T[..., None],
            )
            # The first pass all but ignores the priors, and finds the noise to weigh them by.
            for share in (1e-8, 1):
                ridge = share * self.variance(left)[:, None, None]
                precision = sound(products + ridge * np.eye(len(linear)))
                step = np.linalg.solve(precision, pull - ridge * points[linear].T[..., None])
                left = residuals - (step.swapaxes(1, 2) @ basis)[:, 0].T
            points[linear] += step[..., 0].T
        fit = self.count * np.log(self.variance(left))
        if space.model.has_se:
            fit = self.weights[:, 0] @ left**2
        return points, space.log_prior(*space.values(points)) - fit / 2

    def expansion(self, points: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the gradient and Gauss-Newton precision by point, and eta with its information."""
        space = self.space
        eta, jacobian = space.linearised(points, space.in_curve)
        if space.is_location:
            information = self.weights / self.variance(space.y - eta)
            scores = information * (space.y - eta)
        else:
            scores, information = space.scores(space.parameters(space.values(points)[0]))
        slope, curvature = space.prior_expansion(points)
        precision = gram(jacobian, information) + curvature[:, None] * np.eye(len(space.in_curve))
        gradient = np.nan_to_num(
            slope + (jacobian @ scores.T[..., None])[..., 0], posinf=0, neginf=0
        )
        return gradient, sound(precision), eta, information

    def climbed(self, points: Floats) -> list[Peak]:
        """Return the peaks that some points climb to, the highest first."""
        places, (points, heights) = self.space.in_curve, self.settled(points)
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
            moves = np.linalg.solve(damped, gradient[..., None])[..., 0]
            moved = np.tile(points[:, active], 2)
            moved[places] += moves.reshape(-1, len(places)).T
            moved, reached = self.settled(moved)
            better = reached.reshape(2, -1).argmax(axis=0) * len(active) + np.arange(len(active))
            gains = reached[better] - heights[active]
            rising = gains > 0
            points[:, active[rising]] = moved[:, better[rising]]
            heights[active[rising]] = reached[better[rising]]
            damping[active] = np.where(rising, tried.ravel()[better], 100 * damping[active])
            damping[active] = damping[active].clip(1e-14)
            newton = np.linalg.solve(precision, gradient[..., None])[..., 0]
            is_near = (newton * gradient).sum(axis=1) < 0.01
            is_done[active] = is_near | (damping[active] > 1e8) | (rising & (gains < 1e-5))
            active = active[~is_done[active]]
            if step % _PATIENCE == 0:
                active = active[np.argsort(-heights[active])[: max(2, len(active) // 2)]]
        is_done[heights.argmax()] = heights.max() > -1e300
        return self.peaks(points[:, is_done], heights[is_done])

    def peaks(self, points: Floats, heights: Floats) -> list[Peak]:
        """Return points as peaks, the highest first."""
        if not len(heights):
            return []
        _, precisions, eta, information = self.expansion(points)
        parts = points.T, heights.tolist(), precisions, eta.T, information.T
        return sorted(map(Peak, *parts), key=lambda peak: -peak.height)

    def distinct(self, peaks: list[Peak]) -> list[Peak]:
        """Return the peaks that matter, less those within an sd or so of a higher one."""
        if not peaks:
            return []
        height, mass = max(p.height for p in peaks), max(p.log_mass for p in peaks)
        kept: list[Peak] = []
        for peak in sorted(peaks, key=lambda peak: -peak.height):
            gaps = (((peak.point - p.point)[self.space.in_curve], p.precision) for p in kept)
            matters = max(peak.height - height, peak.log_mass - mass) > -_NEGLIGIBLE
            if matters and all(gap @ precision @ gap > 1 for gap, precision in gaps):
                kept.append(peak)
        return kept

    def are_apart(self, first: Peak, second: Peak) -> bool:
        """Return whether the density dips clearly on the way from one peak to another."""
        shares = np.linspace(0, 1, 13)
        heights = self.settled(np.outer(first.point, shares) + np.outer(second.point, 1 - shares))[
            1
        ]
        return bool(heights.min() < min(heights[0], heights[-1]) - _DIP)


def _search(whole: CurveSpace, rng: np.random.Generator) -> Modes:
    climber = Climber(space := sample_of(whole))
    size, curve = max(len(climber.free), 1), space.model.mean.curve
    # A monotonic term has no mode but those for a rise and a fall.
    is_rugged = curve is not None and curve.has_level
    count, climbers = (min(size, 6) * n if is_rugged else 4 for n in (_CANDIDATES, _CLIMBERS))
    peaks: list[Peak] = []
    rounds_left = 1
    for _ in range(_MOST_ROUNDS):
        pools = [from_the_prior(space, count, rng)]
        pools += [_redrawn(climber, peaks, pools[0], rng)] if peaks else []
        starts = [_best(*climber.settled(pool), climbers // len(pools)) for pool in pools]
        starts += [_exchanged(climber, peaks[0])] if peaks else []
        best = peaks[0].height if peaks else -np.inf
        peaks = climber.distinct([*peaks, *climber.climbed(np.hstack(starts))])
        if not peaks or peaks[0].height > best + 0.5:
            rounds_left = 1 + is_rugged * min(size, 4) if size > 1 or not peaks else 1
        if not (rounds_left := rounds_left - bool(peaks)):
            break
    if space is not whole and peaks:
        climber = Climber(whole)
        peaks = climber.distinct(climber.climbed(np.array([p.point for p in peaks[:12]]).T))
    if not peaks:
        raise ModelError(
            "No values of the curve's parameters were found under which every row is possible "
            f"with the {space.model.link.name} link and these priors. Look for a log, root or "
            "power of something negative, or a mean that the family cannot have; and give "
            "priors that keep to the values which make sense."
        )
    return _without_mirrors(climber, peaks, rng)


def _best(points: Floats, heights: Floats, count: int) -> Floats:
    """Return the highest points, and as many from the rest of the upper half, to vary more."""
    order = np.argsort(-heights, kind="stable")
    later = np.geomspace(count // 2 + 1, max(len(order) // 2, count // 2 + 1), count - count // 2)
    return points[:, order[np.unique([*range(count // 2), *later.astype(int)]) % len(order)]]


def _redrawn(
    climber: Climber, peaks: list[Peak], fresh: Floats, rng: np.random.Generator
) -> Floats:
    """Return copies of the highest peaks, each with a few coordinates of a `fresh` point."""
    points = np.array([p.point for p in peaks[:3]]).T[
        :, rng.integers(len(peaks[:3]), size=len(fresh.T))
    ]
    if climber.free:
        keys = rng.random((len(climber.free), points.shape[1]))
        is_new = (keys == keys.min(axis=0)) | (keys < 1 / len(keys))
        points[climber.free] = np.where(is_new, fresh[climber.free], points[climber.free])
    return points


def _exchanged(climber: Climber, peak: Peak) -> Floats:
    """Return the best few copies of a peak in which a value changes sign, or two change places."""
    space, free = climber.space, climber.free[:12]
    values = space.values(peak.point[:, None])[0][:, 0]
    changes = [{j: -values[j]} for j in free]
    changes += [{j: values[k], k: values[j]} for j, k in combinations(free, 2)]
    points = np.repeat(peak.point[:, None], len(changes) + 1, axis=1)
    for point, change in zip(points.T, changes, strict=False):
        point[list(change)] = [space.coordinates[j].at(value) for j, value in change.items()]
    points, heights = climber.settled(points)
    return points[:, np.argsort(-heights)[:6]]


def _without_mirrors(climber: Climber, peaks: list[Peak], rng: np.random.Generator) -> Modes:
    """Keep one of each set of peaks that give one curve: the one with most values above 0."""
    space, sets = climber.space, list[list[Peak]]()
    for peak in peaks:
        own = next((each for each in sets if _mirror(climber, each[0], peak, rng)), None)
        sets.append([peak]) if own is None else own.append(peak)

    def preference(peak: Peak) -> float:
        return peak.height + 0.5 * (space.values(peak.point[:, None])[0][space.in_curve] > 0).sum()

    first, *others = (sorted(each, key=preference, reverse=True) for each in sets)
    # Changes of sign do not depend on each other, so the search may have missed the best of them.
    values = space.values(first[0].point[:, None])[0][:, 0]
    for j in (j for j in climber.free if values[j] < 0 and len(first) > 1):
        point = first[0].point.copy()
        point[j] = space.coordinates[j].at(-values[j])
        for peak in climber.distinct(climber.peaks(*climber.settled(point[:, None]))):
            if preference(peak) > preference(first[0]) and _mirror(climber, first[0], peak, rng):
                first.insert(0, peak)
    lesser = sorted((each[0] for each in others), key=lambda peak: -peak.log_mass)
    mirrors = [peak for each in (first, *others) for peak in each[1:]]
    return Modes([first[0], *lesser[: _MOST_MODES - 1]], mirrors)


def _mirror(climber: Climber, first: Peak, second: Peak, rng: np.random.Generator) -> bool:
    """Return whether two sharp peaks are apart, yet give one curve at and between the rows."""
    space, points = climber.space, np.column_stack([first.point, second.point])
    if first.information @ (first.eta - second.eta) ** 2 > 0.2:
        return False
    if not (is_sharp(space, first).all() and is_sharp(space, second).all()):
        return False
    rows, shares = space.model.rows, rng.random(len(space.rows))
    others = rng.permutation(len(rows))
    mixed = {name: shares * x + (1 - shares) * x[others] for name, x in rows.offsets.items()}
    between = CurveSpace(replace(space.model, rows=replace(rows, offsets=mixed)))
    gaps = np.nan_to_num(np.diff(between.linearised(points, [])[0])[:, 0])
    spread = np.median(np.abs(gaps)) ** 2 * first.information.sum()
    return bool(spread < 1) and climber.are_apart(first, second)


def is_sharp(space: CurveSpace, peak: Peak) -> Bools:
    """Return which of the curve's coordinates a peak pins down far better than the priors do."""
    curvature = space.prior_expansion(peak.point[:, None])[1][0]
    return np.linalg.inv(peak.precision).diagonal() * np.maximum(curvature, 0.5) < 0.05
