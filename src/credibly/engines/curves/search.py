"""The search for a curve's modes, which needs no starting values.

Many candidates are drawn from the priors, and the best climb together by the method of Levenberg
and Marquardt. Parameters that enter linearly are solved for at every step, which is variable
projection (Golub and Pereyra, 1973). Later rounds also redraw a few parameters of the best modes
so far, as in basin hopping, and the search ends when those find nothing new.
"""

from dataclasses import dataclass, replace
from itertools import combinations, compress
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from credibly.arrays import Bools, Floats, row_blocks
from credibly.engines.curves.space import CurveSpace, equilibrated, finite, gram, inverse, solved
from credibly.errors import ModelError
from credibly.model import Model

_MOST_ROWS = 400
# For each parameter that is not linear: the candidates in a round, and how many of them climb.
_CANDIDATES, _CLIMBERS = 300, 10
_MOST_ROUNDS, _MOST_STEPS = 10, 150
# After every so many steps, the worse half of the climbers stop.
_PATIENCE = 15
_MOST_MODES, _MOST_PEAKS, _MOST_EXCHANGED = 6, 48, 8
# Two curves are the same if they differ by this many squared standard errors for each parameter.
_SAME_CURVE = 0.1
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
        unit, sizes = equilibrated(self.precision)
        return self.height - float(np.linalg.slogdet(unit)[1] / 2 + np.log(sizes).sum())


@dataclass(frozen=True, eq=False)
class Modes:
    """The `peaks` that matter, the likeliest first; any `mirrors`; and the `highest` peak.

    A mirror has the first peak's very curve from other parameters, as when two terms swap.
    """

    peaks: list[Peak]
    mirrors: list[Peak]
    highest: Peak
    # The peaks' side of each mirror is where `across` times the parameters exceeds `halfway`.
    across: Floats
    halfway: Floats

    def holds(self, space: CurveSpace, points: Floats) -> Bools:
        """Return which points are nearer to the first peak than to any of its mirrors."""
        if not self.mirrors:
            return np.ones(points.shape[1], bool)
        along = self.across @ space.values(points)[0][space.in_curve]
        return np.all(along > self.halfway, axis=0)


_FOUND: WeakKeyDictionary[Model, Modes] = WeakKeyDictionary()


def modes_of(model: Model) -> Modes:
    """Return the modes of a model's curve, with any latent effects at 0. It has a fixed seed."""
    if model not in _FOUND:
        with np.errstate(all="ignore"):
            _FOUND[model] = _search(CurveSpace(model), np.random.default_rng(0))
    return _FOUND[model]


def has_one_mode(model: Model) -> bool:
    """Return whether a sampler that starts at the first peak would miss none that was found."""
    return not (model.mean.curve and model.mean.curve.has_level) or len(modes_of(model).peaks) == 1


@np.errstate(all="ignore")
def modes_with(model: Model, points: Floats) -> Modes:
    """Return a model's modes, and remember them, with any more that some points climb to."""
    climber, known = Climber(CurveSpace(model)), modes_of(model)
    peaks = [*known.peaks, *known.mirrors, known.highest, *climber.climbed(points)]
    _FOUND[model] = _without_mirrors(climber, _with_images(climber, climber.distinct(peaks)))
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
                precision = products + ridge * np.eye(len(linear))
                step = solved(precision, pull - ridge * points[linear].T[..., None])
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
        scores: Floats
        information: Floats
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
        return gradient, finite(precision), eta, information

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
            moves = solved(damped, gradient[..., None])[..., 0]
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
            newton = solved(precision, gradient[..., None])[..., 0]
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
            matters = max(peak.height - height, peak.log_mass - mass) > -_NEGLIGIBLE
            if matters and not _is_near(self.space, peak.point, kept):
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
        best = peaks[0].height if peaks else -np.inf
        peaks = climber.distinct([*peaks, *climber.climbed(np.hstack(starts))])
        if not peaks or peaks[0].height > best + 0.5:
            rounds_left = 1 + is_rugged * min(size, 4) if size > 1 or not peaks else 1
        if not (rounds_left := rounds_left - bool(peaks)):
            break
    peaks = _with_images(climber, peaks) if is_rugged else peaks
    if space is not whole and peaks:
        climber = Climber(whole)
        peaks = climber.distinct(climber.climbed(_points(peaks[:12])))
    if not peaks:
        raise ModelError(
            "No values of the curve's parameters were found under which every row is possible "
            f"with the {space.model.link.name} link and these priors. Look for a log, root or "
            "power of something negative, or a mean that the family cannot have; and give "
            "priors that keep to the values which make sense."
        )
    return _without_mirrors(climber, peaks)


def _best(points: Floats, heights: Floats, count: int) -> Floats:
    """Return the highest points, and as many from the rest of the upper half, to vary more."""
    order = np.argsort(-heights, kind="stable")
    later = np.geomspace(count // 2 + 1, max(len(order) // 2, count // 2 + 1), count - count // 2)
    return points[:, order[np.unique([*range(count // 2), *later.astype(int)]) % len(order)]]


def _redrawn(
    climber: Climber, peaks: list[Peak], fresh: Floats, rng: np.random.Generator
) -> Floats:
    """Return copies of the highest peaks, each with a few coordinates of a `fresh` point."""
    points = _points(peaks[:3])[:, rng.integers(len(peaks[:3]), size=len(fresh.T))]
    if climber.free:
        keys = rng.random((len(climber.free), points.shape[1]))
        is_new = (keys == keys.min(axis=0)) | (keys < 1 / len(keys))
        points[climber.free] = np.where(is_new, fresh[climber.free], points[climber.free])
    return points


def _with_images(climber: Climber, peaks: list[Peak]) -> list[Peak]:
    """Return the peaks, with those that come of changing a value's sign or swapping two values."""
    space, free, tried = climber.space, climber.free[:_MOST_EXCHANGED], list[Peak]()
    while len(tried) < _MOST_PEAKS and (
        new := [p for p in peaks if not _is_near(space, p.point, tried)]
    ):
        images = []
        for peak in new[:_MOST_PEAKS]:
            values = space.values(peak.point[:, None])[0][:, 0]
            changes = [{j: -values[j]} for j in free]
            changes += [{j: values[k], k: values[j]} for j, k in combinations(free, 2)]
            for change in changes:
                images.append(point := peak.point.copy())
                point[list(change)] = [space.coordinates[j].at(v) for j, v in change.items()]
        tried += new
        if not images:
            break
        points, heights = climber.settled(np.transpose(images))
        high = (points[:, j] for j in np.flatnonzero(heights > peaks[0].height - _NEGLIGIBLE))
        if starts := [point for point in high if not _is_near(space, point, peaks)]:
            peaks = climber.distinct(
                [*peaks, *climber.climbed(np.transpose(starts[: 2 * _MOST_PEAKS]))]
            )
    return peaks


def _is_near(space: CurveSpace, point: Floats, peaks: list[Peak]) -> bool:
    """Return whether a point is within an sd or so of any peak."""
    gaps = (((point - peak.point)[space.in_curve], peak.precision) for peak in peaks)
    return any(gap @ precision @ gap < 1 for gap, precision in gaps)


def _without_mirrors(climber: Climber, peaks: list[Peak]) -> Modes:
    """Keep one of the images of the most probable peak: the one with most values above 0."""
    space, by_mass = climber.space, sorted(peaks, key=lambda peak: -peak.log_mass)

    def preference(peak: Peak) -> float:
        values = space.values(peak.point[:, None])[0][space.in_curve]
        return peak.height + 0.5 * float((values > 0).sum())

    first, *mirrors = sorted(_images(climber, by_mass), key=preference, reverse=True)
    centres, slopes = (x[space.in_curve].T for x in space.values(_points([first, *mirrors])))
    # In a metric that all the images share, each has the same part of the space nearest to it.
    variances = slopes**2 * [inverse(each.precision).diagonal() for each in (first, *mirrors)]
    across = (centres[0] - centres[1:]) / variances.sum(axis=0)
    halfway = (across * (centres[0] + centres[1:]) / 2).sum(axis=1, keepdims=True)
    modes = Modes([], mirrors, peaks[0], across, halfway)
    inside = list(compress(by_mass, modes.holds(space, _points(by_mass))))
    for peak in (each for each in by_mass if each.log_mass > first.log_mass - 3):
        if min(_distance(peak, each) for each in inside) > len(space.in_curve):
            # A mode with no image on this side shows that the symmetry is not the whole curve's.
            return Modes(by_mass[:_MOST_MODES], [], peaks[0], across[:0], halfway[:0])
    others = [peak for peak in inside if peak is not first][: _MOST_MODES - 1]
    return replace(modes, peaks=[first, *others], highest=max(inside, key=lambda p: p.height))


def _images(climber: Climber, peaks: list[Peak]) -> list[Peak]:
    """Return the first peak, and if it is sharp, any others with its curve at and between rows."""
    space, first, rng = climber.space, peaks[0], np.random.default_rng(0)
    free = [space.in_curve.index(j) for j in climber.free]
    if len(peaks) == 1 or not is_sharp(space, first)[free].all():
        return [first]
    rows, limit = space.model.rows, _SAME_CURVE * len(space.in_curve)
    shares, others = rng.random(len(rows)), rng.permutation(len(rows))
    mixed = {name: shares * x + (1 - shares) * x[others] for name, x in rows.offsets.items()}
    between = CurveSpace(replace(space.model, rows=replace(rows, offsets=mixed)))
    curves = np.nan_to_num(between.linearised(_points(peaks), [])[0])
    elsewhere = np.median(np.abs(curves - curves[:, :1]), axis=0) ** 2 * first.information.sum()
    alike = (p for p, gap in zip(peaks, elsewhere, strict=True) if gap < limit and p is not first)
    return [
        first,
        *(p for p in alike if _distance(first, p) < limit and climber.are_apart(first, p)),
    ]


def _distance(first: Peak, second: Peak) -> float:
    """Return the sum over the rows of the squared gaps between two curves, in standard errors."""
    return float(first.information @ (first.eta - second.eta) ** 2)


def _points(peaks: list[Peak]) -> Floats:
    return np.transpose([peak.point for peak in peaks])


def is_sharp(space: CurveSpace, peak: Peak) -> Bools:
    """Return which of the curve's coordinates a peak pins down far better than the priors do."""
    curvature = space.prior_expansion(peak.point[:, None])[1][0]
    return inverse(peak.precision).diagonal() * np.maximum(curvature, 0.5) < 0.05
