"""The rate and the normalising constant of a Conway-Maxwell-Poisson distribution with a given mean.

With eta the log of the mean mu, log P(y) = shape (y eta - mu - log y!) + y tilt + level. The tilt
and the level are 0 at a shape of 1, and smooth in eta and the shape. Each costs a series and
Newton's method, so both are interpolated by Chebyshev polynomials where that is exact to 1e-10.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from credibly.arrays import Floats, row_blocks
from credibly.compilable import compilable
from credibly.families.base import Batch
from credibly.families.special import log_gamma

# A series has at most this many terms. A longer one has so many whole numbers, whose weights taper
# off around the middle one, and the rest is an integral along log y.
_TERMS, _WHOLE, _MIDDLE, _TAPER, _FIRST = 160, 40, 22.0, 3.1, 6.0
_TOLERANCE, _SETTLED, _MOST_STEPS = 1e-10, 1e-8, 80
# Past these logs of the mean and of the shape, the series loses its digits.
_LARGEST_ETA, _LARGEST_LOG_SHAPE = 20.0, 8.0
_FEWEST_CELLS, _MOST_NODES, _MOST_SPLITS = 256, 96, 8
# One patch spans at most this much of the log shape.
_WIDEST = 3.0


@compilable
def window(mu: Any, shape: Any) -> tuple[Any, Any]:
    """Return the counts outside which the probabilities are lost in rounding."""
    reach = 9 * np.sqrt((mu + 1) / shape)
    upper = mu + np.minimum(reach + 24 / shape + 2, 40 * (mu + 1))
    return np.maximum(np.floor(mu - reach - 1), 0.0), np.ceil(upper)


def _nodes(lower: Floats, upper: Floats, is_long: bool) -> tuple[Floats, Floats | float]:
    """Return the points of each series and their weights, as terms x cells."""
    from scipy.special import erfc

    if not is_long:
        return lower + np.arange((upper - lower).max() + 1)[:, None], 1.0
    ends = np.log(np.maximum(lower, _FIRST)), np.log(upper)
    logs, step = np.linspace(*ends, _TERMS - _WHOLE, retstep=True)
    whole, rest = np.arange(_WHOLE)[:, None] + 0 * lower, np.exp(logs)
    weights = erfc((whole - _MIDDLE) / _TAPER), erfc((_MIDDLE - rest) / _TAPER) * rest * step
    return np.vstack([whole, rest]), np.vstack(weights) / 2


@np.errstate(all="ignore")
def solved(eta: Floats, shape: Floats) -> Floats:
    """Return the tilt, the level and the log of the variance, for flat arrays."""
    from scipy.special import gammaln

    result = np.full((3, len(eta)), np.nan)
    lower, upper = window(np.exp(eta), shape)
    is_sound = (eta < _LARGEST_ETA) & (np.abs(np.log(shape)) < _LARGEST_LOG_SHAPE)
    for is_long in (False, True):
        cells = np.flatnonzero(is_sound & ((upper - lower >= _TERMS) == is_long))
        for own in (cells[block] for block in row_blocks(len(cells), _TERMS)):
            at, nu, mu = eta[own], shape[own], np.exp(eta[own])
            k, weights = _nodes(lower[own], upper[own], is_long)
            logs = nu * (k * at - mu - gammaln(k + 1)) + np.log(weights)
            tilt, (low, high) = (nu - 1) * np.log1p(1 / mu), np.outer([-np.inf, np.inf], mu + 1)
            for _ in range(_MOST_STEPS):
                terms = logs + (k - mu) * tilt
                terms = np.exp(terms - (top := terms.max(axis=0)))
                total = terms.sum(axis=0)
                gap = (terms * (k - mu)).sum(axis=0) / total
                variance = (terms * (k - mu - gap) ** 2).sum(axis=0) / total
                if (
                    is_settled := np.abs(gap) <= _SETTLED * np.minimum(np.sqrt(variance), mu)
                ).all():
                    break
                low, high = np.where(gap < 0, tilt, low), np.where(gap > 0, tilt, high)
                moved = tilt - (np.log1p(gap / mu) * (mu + gap) / variance).clip(-2 - nu, 2 + nu)
                moved = np.where((low < moved) & (moved < high), moved, (low + high) / 2)
                tilt = np.where(is_settled, tilt, moved)
            tilt = tilt - np.nan_to_num(gap / variance).clip(-1, 1)
            result[:, own] = tilt, -top - np.log(total) - mu * tilt, np.log(variance)
    return result


@lru_cache(256)
def _patch(left: float, right: float, bottom: float, top: float) -> Floats | None:
    """Return Chebyshev coefficients of `solved` in eta and the log shape, or None if too many."""
    sizes, allowed = (
        np.array([16 if right - left < 2 else 24, 12]),
        _TOLERANCE * np.array([1, 1 + math.exp(right), 1e4]),
    )
    while sizes.max() <= _MOST_NODES:
        x, z = map(chebpts1, sizes)
        eta, logs = left + (right - left) * (x + 1) / 2, bottom + (top - bottom) * (z + 1) / 2
        values = solved(eta.repeat(len(z)), np.tile(np.exp(logs), len(x))).reshape(3, *sizes)
        across, up = (np.linalg.inv(chebvander(each, len(each) - 1)) for each in (x, z))
        coefficients = across @ values @ up.T
        matters = ~(np.abs(coefficients) < allowed[:, None, None]).all(axis=0)
        needed = np.array([np.flatnonzero(matters.any(axis=a)).max(initial=1) + 1 for a in (1, 0)])
        if (needed < sizes - 1).all():
            return coefficients[:, : needed[0], : needed[1]]
        sizes = np.where(needed < sizes - 1, sizes, 2 * sizes)
    return None


def _is_stepped(eta: Any, log_shape: Any) -> Any:
    """Return where a count hardly varies, so that the tilt climbs in steps, too sharp to fit."""
    return log_shape > np.maximum(eta, 0) + 3


def interpolant(eta: Floats, shape: Floats) -> tuple[Floats, Floats] | None:
    """Return eta on -1 to 1, and `solved`'s coefficients in that, as 3 x degrees x shapes."""
    logs = np.log(shape)
    ends = eta.min(), eta.max(), logs.min(), logs.max()
    if eta.size < _FEWEST_CELLS or not np.abs(ends).max() < 5 * _LARGEST_ETA:
        return None
    if ends[3] - ends[2] > _WIDEST or _is_stepped(ends[0], ends[3]):
        return None
    # The ends are rounded outwards, so that other blocks of rows and draws share the patch.
    steps = 2.0 ** np.floor(np.log2(np.maximum(np.diff(ends)[::2] / 2, 0.25))).repeat(2)
    left, right, bottom, top = (np.floor(ends / steps) + np.arange(4) % 2) * steps
    if (coefficients := _patch(left, right, bottom, top)) is None:
        return None
    up = chebvander((2 * logs - bottom - top) / (top - bottom), coefficients.shape[2] - 1)
    return (eta - (left + right) / 2) * (2 / (right - left)), np.inner(coefficients, up)


def corrections(eta: Floats, shape: Floats, which: slice, splits: int = 0) -> Floats:
    """Return some of the tilt, the level and the log variance, each with the shape of eta."""
    cells = np.broadcast_shapes(eta.shape, shape.shape)
    if found := interpolant(eta, shape):
        x, twice, total = found[0], 2 * found[0], np.zeros((len(range(3)[which]), *cells))
        coefficients = found[1][which].swapaxes(0, 1)
        before, here = x, np.ones(x.shape)
        for each in coefficients:
            total += each.reshape(len(each), *[1] * (len(cells) - shape.ndim), *shape.shape) * here
            before, here = here, twice * here - before
        return total
    eta, shape = (np.broadcast_to(each, cells).ravel() for each in (eta, shape))
    logs = np.log(shape)
    if len(eta) < 2 * _FEWEST_CELLS or splits == _MOST_SPLITS or _is_stepped(eta, logs).all():
        return solved(eta, shape)[which].reshape(-1, *cells)
    # A range that is too wide for one polynomial is halved.
    order = np.argsort(logs if np.ptp(logs) > _WIDEST / 2 else eta)
    parts = [
        corrections(eta[own], shape[own], which, splits + 1) for own in np.array_split(order, 2)
    ]
    return np.hstack(parts)[:, np.argsort(order)].reshape(-1, *cells)


@compilable
def _solve_one(eta: float, shape: float) -> tuple[float, float, float, float, float]:
    """Return the tilt and the level, mu over the variance, and the regression of log y! on y.

    The last is its intercept and then its slope, from which the gradient in the shape follows.
    """
    if not (eta < _LARGEST_ETA and abs(math.log(shape)) < _LARGEST_LOG_SHAPE):
        return math.nan, math.nan, math.nan, math.nan, math.nan
    mu = math.exp(eta)
    lower, upper = window(mu, shape)
    is_long, first = upper - lower >= _TERMS, math.log(max(lower, _FIRST))
    step = (math.log(upper) - first) / (_TERMS - _WHOLE - 1)
    centre, start = log_gamma(mu + 1), 0.0 if is_long or lower == 0 else log_gamma(lower + 1)
    tilt, low, high = (shape - 1) * math.log1p(1 / mu), -math.inf, math.inf
    total = gap = variance = logs = product = 0.0
    for _ in range(_MOST_STEPS):
        total = gap = variance = logs = product = 0.0
        factorial = start
        for j in range(_TERMS if is_long else int(upper - lower) + 1):
            k, weight = j if is_long else lower + j, 1.0
            if is_long and j >= _WHOLE:
                k = math.exp(first + (j - _WHOLE) * step)
                weight, factorial = (
                    math.erfc((_MIDDLE - k) / _TAPER) * k * step / 2,
                    log_gamma(k + 1),
                )
            else:
                factorial += math.log(k) if j else 0.0
                weight = math.erfc((k - _MIDDLE) / _TAPER) / 2 if is_long else 1.0
            away, excess = k - mu, factorial - centre
            term = weight * math.exp(away * (shape * eta + tilt) - shape * excess)
            total, gap, variance = total + term, gap + term * away, variance + term * away * away
            logs, product = logs + term * excess, product + term * excess * away
            if not is_long and away > 2 and term < 1e-15 * min(total, variance):
                break
        gap, logs = gap / total, logs / total
        variance, product = variance / total - gap * gap, product / total - gap * logs
        if not abs(gap) > _SETTLED * min(math.sqrt(variance), mu):
            break
        low, high = (tilt, high) if gap < 0 else (low, tilt)
        tilt -= max(min(math.log1p(gap / mu) * (mu + gap) / variance, 2 + shape), -2 - shape)
        tilt = tilt if low < tilt < high else (low + high) / 2
    tilt, slope = tilt - gap / variance, product / variance
    level = shape * (centre + mu - mu * eta) - math.log(total) - mu * tilt
    return tilt, level, mu / variance, centre + logs - slope * (mu + gap), slope


@compilable
def _fit_nodes(kept: Floats, count: int, middle: float, half: float, shape: float) -> int:
    """Store the Chebyshev coefficients of `_solve_one`. Return how many matter, or 0 if all do."""
    for place in range(5 * count):
        kept[place] = 0.0
    for node in range(count):
        x = math.cos(math.pi * (node + 0.5) / count)
        values, before, here = _solve_one(middle + half * x, shape), x, 1.0
        for degree in range(count):
            for f in range(5):
                kept[5 * degree + f] += values[f] * here * (2 if degree else 1) / count
            before, here = here, 2 * x * here - before
    needed, mu = count, math.exp(middle + half)
    while (
        needed > 1 and abs(kept[5 * needed - 5]) + abs(kept[5 * needed - 4]) / (1 + mu) < _TOLERANCE
    ):
        needed -= 1
    return needed if needed < count - 1 else 0


@compilable
def com_poisson_kernel(batch: Batch, wants_gradient: bool) -> None:
    y, eta, log_shapes, kept, start = batch.y, batch.eta[0], batch.eta[1], batch.scratch, 0
    while start < len(y):
        # Each run of rows with one shape has a polynomial, if it is long enough to repay that.
        stop, left, right = start + 1, eta[start], eta[start]
        while stop < len(y) and log_shapes[stop] == log_shapes[start]:
            stop, left, right = stop + 1, min(left, eta[stop]), max(right, eta[stop])
        shape, middle, half = math.exp(log_shapes[start]), (left + right) / 2, (right - left) / 2
        nodes, needed, factorial = 10 + half * (5 + 2 * math.sqrt(shape)), 0, 0.0
        while not needed and nodes <= min(len(kept) / 5, (stop - start) / 2, _MOST_NODES):
            needed, nodes = _fit_nodes(kept, int(nodes), middle, half, shape), 2 * nodes
        for i in range(start, stop):
            if needed:
                x = (eta[i] - middle) / half if half else 0.0
                tilt = level = ratio = base = slope = 0.0
                before, here = x, 1.0
                for at in range(0, 5 * needed, 5):
                    tilt, level = tilt + here * kept[at], level + here * kept[at + 1]
                    ratio, base = ratio + here * kept[at + 2], base + here * kept[at + 3]
                    slope, before, here = slope + here * kept[at + 4], here, 2 * x * here - before
            else:
                tilt, level, ratio, base, slope = _solve_one(eta[i], shape)
            if i == start or y[i] != y[i - 1]:
                factorial = log_gamma(y[i] + 1) if y[i] > 1 else 0.0
            mu = math.exp(eta[i])
            batch.log_lik[i] = shape * (y[i] * eta[i] - mu - factorial) + y[i] * tilt + level
            batch.d_eta[0, i] = (y[i] - mu) * ratio
            batch.d_eta[1, i] = shape * (base + slope * y[i] - factorial)
        start = stop
