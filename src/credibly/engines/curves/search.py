"""The search for a curve's modes, which needs no starting values.

Many candidates are drawn from the priors, and the best climb together. Later rounds also redraw a
few parameters of the best modes so far, as in basin hopping, and the search ends when those find
nothing new. Of modes that give the very same curve, one is kept.
"""

from dataclasses import dataclass, replace
from itertools import combinations, compress
from weakref import WeakKeyDictionary

import numpy as np

from credibly.arrays import Bools, Floats
from credibly.engines.curves.climbing import (
    NEGLIGIBLE,
    Optimiser,
    Peak,
    is_near,
    is_sharp,
    points_of,
)
from credibly.engines.curves.space import CurveSpace, inverse
from credibly.errors import ModelError
from credibly.model import Model

_MOST_ROWS = 400
# For each parameter that is not linear: the candidates in a round, and how many of them climb.
_CANDIDATES, _STARTS = 300, 10
_MOST_ROUNDS = 10
_MOST_MODES, _MOST_PEAKS, _MOST_EXCHANGED = 6, 48, 8
# Two curves are the same if they differ by this many squared standard errors for each parameter.
_SAME_CURVE = 0.1
# A mode of mo() counts if the log of its mass is within this much of the largest.
_RIVAL = 6.0


@dataclass(frozen=True, eq=False)
class Modes:
    """A curve's `peaks`, the most probable first; the first one's `mirrors`; and the `highest`.

    A mirror gives the same curve from other parameter values, as when two terms swap.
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


@np.errstate(all="ignore")
def has_one_mode(model: Model) -> bool:
    """Return whether a sampler that starts at the first peak would miss none that was found."""
    if model.mean.curve is None:
        return True
    first, *others = modes_of(model).peaks
    if model.is_nonlinear:
        return not others
    # mo() has a rise and a fall. One is mostly negligible, or else no dip parts them.
    rivals = (peak for peak in others if peak.log_mass > first.log_mass - _RIVAL)
    return not any(Optimiser(CurveSpace(model)).are_apart(first, peak) for peak in rivals)


@np.errstate(all="ignore")
def modes_with(model: Model, points: Floats) -> Modes:
    """Add to a model's known modes any that some points lead to. Return them all."""
    optimiser, known = Optimiser(CurveSpace(model)), modes_of(model)
    peaks = [*known.peaks, *known.mirrors, known.highest, *optimiser.maximise(points)]
    _FOUND[model] = _without_mirrors(
        optimiser, _with_symmetric_peaks(optimiser, optimiser.distinct(peaks))
    )
    return _FOUND[model]


def prior_points(space: CurveSpace, count: int, rng: np.random.Generator) -> Floats:
    """Return rough draws from the priors, in half of which the values shrink up to 1,000-fold.

    A prior that is wide around 0 often says only that a parameter's magnitude is not known.
    """
    points = np.repeat(space.start()[:, None], count, axis=1)
    zeros = space.points(np.zeros((len(points), 1)))[:, 0]
    for j in space.in_curve:
        points[j], origin = rng.standard_normal(count), zeros[j]
        if space.coordinates.lower[j] == -np.inf and abs(origin) < 1:
            factors = 10 ** -rng.uniform(0, 3, count // 2)
            points[j, : count // 2] = origin + (points[j, : count // 2] - origin) * factors
    return points


def subsampled(space: CurveSpace) -> CurveSpace:
    """Return the space of at most a few hundred rows, which include each input's extremes."""
    if len(space.rows) <= _MOST_ROWS:
        return space
    ends = [end(x) for x in space.rows.offsets.values() for end in (np.argmin, np.argmax)]
    some = np.random.default_rng(0).choice(len(space.rows), _MOST_ROWS, replace=False)
    return space.of_rows(np.unique([*some, *ends]))


def _search(whole: CurveSpace, rng: np.random.Generator) -> Modes:
    """Return the modes that rounds of random starts find, or raise if no start is possible."""
    optimiser = Optimiser(space := subsampled(whole))
    size = max(len(optimiser.free), 1)
    # A monotonic term has no mode but those for a rise and a fall.
    is_multimodal = space.model.is_nonlinear
    count, kept = (min(size, 6) * n if is_multimodal else 4 for n in (_CANDIDATES, _STARTS))
    peaks: list[Peak] = []
    rounds_left = 1
    for _ in range(_MOST_ROUNDS):
        pools = [prior_points(space, count, rng)]
        pools += [_redrawn(optimiser, peaks, pools[0], rng)] if peaks else []
        starts = [_best(*optimiser.profiled(pool), kept // len(pools)) for pool in pools]
        best = peaks[0].height if peaks else -np.inf
        peaks = optimiser.distinct([*peaks, *optimiser.maximise(np.hstack(starts))])
        if not peaks or peaks[0].height > best + 0.5:
            rounds_left = 1 + is_multimodal * min(size, 4) if size > 1 or not peaks else 1
        if not (rounds_left := rounds_left - bool(peaks)):
            break
    peaks = _with_symmetric_peaks(optimiser, peaks) if is_multimodal else peaks
    if space is not whole and peaks:
        optimiser = Optimiser(whole)
        peaks = optimiser.distinct(optimiser.maximise(points_of(peaks[:12])))
    for pair in _early_and_late(whole):
        peaks = optimiser.distinct([*peaks, *Optimiser(whole).maximise(pair)])
    if not peaks:
        raise ModelError(
            "No values of the curve's parameters were found under which every row is possible "
            f"with the {space.model.link.name} link and these priors. Look for a log, root or "
            "power of something negative, or a mean that the family cannot have; and give "
            "priors that keep to the values which make sense."
        )
    return _without_mirrors(optimiser, peaks)


def _early_and_late(space: CurveSpace) -> list[Floats]:
    """Return two starts for each mo(), whose change comes in its first steps or in its last.

    Where the outcome turns, one leads to the mode for a fall, and the other to that for a rise.
    """
    starts = []
    for shares in space.coordinates.simplexes:
        if shares[0] in space.in_curve:
            starts.append(space.start()[:, None].repeat(2, axis=1))
            starts[-1][shares] = np.linspace([2, -4], [-4, 2], len(shares))
    return starts


def _best(points: Floats, heights: Floats, count: int) -> Floats:
    """Return `count` points: half the highest, and half spread over the rest of the upper half."""
    order = np.argsort(-heights, kind="stable")
    later = np.geomspace(count // 2 + 1, max(len(order) // 2, count // 2 + 1), count - count // 2)
    return points[:, order[np.unique([*range(count // 2), *later.astype(int)]) % len(order)]]


def _redrawn(
    optimiser: Optimiser, peaks: list[Peak], fresh: Floats, rng: np.random.Generator
) -> Floats:
    """Return copies of the highest peaks, each with a few coordinates of a `fresh` point."""
    points = points_of(peaks[:3])[:, rng.integers(len(peaks[:3]), size=len(fresh.T))]
    if optimiser.free:
        keys = rng.random((len(optimiser.free), points.shape[1]))
        is_new = (keys == keys.min(axis=0)) | (keys < 1 / len(keys))
        points[optimiser.free] = np.where(is_new, fresh[optimiser.free], points[optimiser.free])
    return points


def _with_symmetric_peaks(optimiser: Optimiser, peaks: list[Peak]) -> list[Peak]:
    """Return the peaks, with those that come of changing a value's sign or swapping two values."""
    space, free, tried = optimiser.space, optimiser.free[:_MOST_EXCHANGED], list[Peak]()
    while len(tried) < _MOST_PEAKS and (
        new := [p for p in peaks if not is_near(space, p.point, tried)]
    ):
        tried += new
        if not free:
            break
        images = [_reflected_and_swapped(space, peak.point, free) for peak in new[:_MOST_PEAKS]]
        points, heights = optimiser.profiled(np.hstack(images))
        high = (points[:, j] for j in np.flatnonzero(heights > peaks[0].height - NEGLIGIBLE))
        if starts := [point for point in high if not is_near(space, point, peaks)]:
            peaks = optimiser.distinct(
                [*peaks, *optimiser.maximise(np.transpose(starts[: 2 * _MOST_PEAKS]))]
            )
    return peaks


def _reflected_and_swapped(space: CurveSpace, point: Floats, free: list[int]) -> Floats:
    """Return copies of a point, each with one `free` value negated or with two of them swapped."""
    values, pairs = space.values(point[:, None])[0], [*combinations(free, 2)]
    changed = values.repeat(len(free) + len(pairs), axis=1)
    changed[free, range(len(free))] *= -1
    for at, (j, k) in enumerate(pairs, len(free)):
        changed[[j, k], at] = values[[k, j], 0]
    return np.where(changed == values, point[:, None], space.points(changed))


def _without_mirrors(optimiser: Optimiser, peaks: list[Peak]) -> Modes:
    """Return the modes, choosing among equivalent ones that with the most positive values."""
    space, by_mass = optimiser.space, sorted(peaks, key=lambda peak: -peak.log_mass)

    def preference(peak: Peak) -> float:
        values = space.values(peak.point[:, None])[0][space.in_curve]
        return peak.height + 0.5 * float((values > 0).sum())

    first, *mirrors = sorted(_equivalent_peaks(optimiser, by_mass), key=preference, reverse=True)
    centres, slopes = (x[space.in_curve].T for x in space.values(points_of([first, *mirrors])))
    # In a metric that all the images share, each has the same part of the space nearest to it.
    variances = slopes**2 * [inverse(each.precision).diagonal() for each in (first, *mirrors)]
    across = (centres[0] - centres[1:]) / variances.sum(axis=0)
    halfway = (across * (centres[0] + centres[1:]) / 2).sum(axis=1, keepdims=True)
    modes = Modes([], mirrors, peaks[0], across, halfway)
    inside = list(compress(by_mass, modes.holds(space, points_of(by_mass))))
    for peak in (each for each in by_mass if each.log_mass > first.log_mass - 3):
        if min(_distance(peak, each) for each in inside) > len(space.in_curve):
            # A mode with no image on this side shows that the symmetry is not the whole curve's.
            return Modes(by_mass[:_MOST_MODES], [], peaks[0], across[:0], halfway[:0])
    others = [peak for peak in inside if peak is not first][: _MOST_MODES - 1]
    return replace(modes, peaks=[first, *others], highest=max(inside, key=lambda p: p.height))


def _equivalent_peaks(optimiser: Optimiser, peaks: list[Peak]) -> list[Peak]:
    """Return the first peak and, if it is sharp, any others that give the same curve everywhere."""
    space, first, rng = optimiser.space, peaks[0], np.random.default_rng(0)
    free = [space.in_curve.index(j) for j in optimiser.free]
    if len(peaks) == 1 or not is_sharp(space, first)[free].all():
        return [first]
    rows, limit = space.model.rows, _SAME_CURVE * len(space.in_curve)
    shares, others = rng.random(len(rows)), rng.permutation(len(rows))
    mixed = {name: shares * x + (1 - shares) * x[others] for name, x in rows.offsets.items()}
    between = CurveSpace(replace(space.model, rows=replace(rows, offsets=mixed)))
    curves = np.nan_to_num(between.linearised(points_of(peaks), [])[0])
    elsewhere = np.median(np.abs(curves - curves[:, :1]), axis=0) ** 2 * first.information.sum()
    alike = (p for p, gap in zip(peaks, elsewhere, strict=True) if gap < limit and p is not first)
    return [
        first,
        *(p for p in alike if _distance(first, p) < limit and optimiser.are_apart(first, p)),
    ]


def _distance(first: Peak, second: Peak) -> float:
    """Return the sum over the rows of the squared gaps between two curves, in standard errors."""
    return float(first.information @ (first.eta - second.eta) ** 2)
