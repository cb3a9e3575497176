"""Scores of a mixture of normals for each row.

`weights`, `means` and `sds` are rows x components, and each row's weights sum to 1.
"""

import math

import numpy as np

from credibly.arrays import Floats, row_blocks

# The relative error in a CRPS that either shortcut may cause.
_TOLERANCE = 5e-7
_ROOT_PI = math.sqrt(math.pi)


def normal_mixture_cdf(y: Floats, weights: Floats, means: Floats, sds: Floats) -> Floats:
    """Return P(X <= y) for each row's mixture."""
    from scipy.special import ndtr

    cdf = np.empty(len(y))
    for block in row_blocks(len(y), 4 * weights.shape[1]):
        cdf[block] = _dot(weights[block], ndtr((y[block, None] - means[block]) / sds[block]))
    return np.minimum(cdf, 1.0)


def normal_mixture_crps(y: Floats, weights: Floats, means: Floats, sds: Floats) -> Floats:
    """Return each row's CRPS, E|X - y| - E|X - X'| / 2, to a relative error below 1e-6."""
    scores = np.empty(len(y))
    for block in row_blocks(len(y), 8 * weights.shape[1]):
        scores[block] = _crps_at_zero(weights[block], means[block] - y[block, None], sds[block])
    return scores


def _crps_at_zero(weights: Floats, means: Floats, sds: Floats) -> Floats:
    distances = _mean_absolute(means, sds)
    distance = _dot(weights, distances)
    spread, error = _expanded_spread(weights, means, sds)
    rest = ~(error <= _TOLERANCE * (distance - spread))
    if rest.any():
        spread[rest] = _summed_spread(weights[rest], means[rest], sds[rest], distances[rest])
    return distance - spread


def _expanded_spread(weights: Floats, means: Floats, sds: Floats) -> tuple[Floats, Floats]:
    """Return E|X - X'| / 2 by an expansion about equal components, with a bound on its error.

    Let v be the mean variance. For two components, let 2v(1 + e) be the sum of their variances
    and 2vq the squared gap between their means. Then E|X - X'| / 2 is sqrt(v / pi) times
    1 + e/2 - e^2/8 + e^3/16 + q/2 - qe/4, give or take (e^4 + q^2) / 3 for any e and q. The means
    of these terms over pairs follow from the moments of single components.
    """
    variances = sds**2
    v = _dot(weights, variances)
    # A far component may overflow here, which only sends its row to the sum over pairs.
    with np.errstate(over="ignore", invalid="ignore"):
        a = variances / v[:, None] - 1
        b = (means - _dot(weights, means)[:, None]) ** 2 / v[:, None]
        squares = a * a
        weighted_squares, weighted_b = weights * squares, weights * b
        a2, b1 = _dot(weights, squares), _dot(weights, b)
        series = 1 - a2 / 16 + b1 / 2 + _dot(weighted_squares, a) / 64 - _dot(weighted_b, a) / 8
        e4 = (_dot(weighted_squares, squares) + 3 * a2**2) / 8
        q2 = (_dot(weighted_b, b) + 3 * b1**2) / 2
        scale = np.sqrt(v) / _ROOT_PI
        error = scale * (e4 + q2) / 3
        return np.where(np.isfinite(error), scale * series, np.nan), error


def _summed_spread(weights: Floats, means: Floats, sds: Floats, distances: Floats) -> Floats:
    """Return E|X - X'| / 2 as a sum over the pairs of components that matter.

    `distances` are the components' E|X|. By the triangle inequality, all the pairs with component
    i add at most w_i (E|X_i| + E|X|). The CRPS is at least the sum of w_i^2 CRPS_i.
    """
    stakes = weights * (distances + _dot(weights, distances)[:, None])
    allowance = _TOLERANCE * _dot(weights**2, distances - sds / _ROOT_PI)
    order = np.argsort(stakes, axis=1)
    at_stake = np.take_along_axis(stakes, order, axis=1).cumsum(axis=1)
    dropped = (at_stake <= allowance[:, None]).sum(axis=1)

    spread = _dot(weights**2, sds) / _ROOT_PI
    for start in np.unique(dropped):
        rows = np.flatnonzero(dropped == start)
        i, j = np.triu_indices(weights.shape[1] - start, 1)
        for block in row_blocks(len(rows), 8 * len(i)):
            kept = rows[block, None], order[rows[block], start:]
            w, m, v = weights[kept], means[kept], sds[kept] ** 2
            gaps = _mean_absolute(m[:, i] - m[:, j], np.sqrt(v[:, i] + v[:, j]))
            spread[rows[block]] += _dot(w[:, i] * w[:, j], gaps)
    return spread


def _mean_absolute(means: Floats, sds: Floats) -> Floats:
    """Return the mean absolute value of a normal variable."""
    from scipy.special import erf

    z = means / sds * math.sqrt(0.5)
    return means * erf(z) + math.sqrt(2 / math.pi) * sds * np.exp(-z * z)


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->i", a, b)
