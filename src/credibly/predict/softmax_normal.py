"""The mean of a softmax over independent normal terms, in time linear in the categories.

A softmax is the chance that each eta plus Gumbel noise is the largest (McFadden, 1974). So category
k has the probability ∫ f_k(t) Π F_j(t) dt over the other j, where f and F are the density and the
distribution function of eta plus normal and Gumbel noise. Written as sums of Gaussians on a
lattice, the Gumbel's own f and F take on the normal term exactly. The error is about 1e-6.
"""

from functools import cache

import numpy as np

from credibly.arrays import Floats

# The lattice's spacing, and the sd of its Gaussians. The integral takes every second point.
_SPACING = 0.3
_SDS = 5.5
# Outside these, the largest of Gumbel variables has a negligible probability.
_BELOW, _ABOVE = 3.0, 14.0
_HALF_TABLE = 256
_CELLS = 512
# An eta so far under the largest is as good as impossible, and would only widen the lattice.
_FLOOR = 40.0


def mean_softmax(etas: Floats, sds: Floats) -> Floats:
    """Return categories x rows x draws, from the means and sds of the etas in the same shape."""
    result = np.empty(etas.shape)
    etas = etas - etas.max(axis=0)
    etas -= np.log(np.exp(etas).sum(axis=0))
    etas = np.maximum(etas, -_FLOOR - 2 * _SDS * sds.max(axis=0))
    # Draws of like sd share a lattice, so that a few wide ones do not slow the rest.
    order, step = np.argsort(sds.max(axis=(0, 1))), max(1, _CELLS // etas.shape[1])
    for draws in (order[start : start + step] for start in range(0, len(order), step)):
        own = (each[..., draws].reshape(len(etas), -1) for each in (etas, sds))
        result[..., draws] = _on_a_lattice(*own).reshape(*etas.shape[:2], -1)
    return result


def _on_a_lattice(etas: Floats, sds: Floats) -> Floats:
    centres, widths = etas / _SPACING, np.hypot(sds / _SPACING, 1)
    lows, highs = centres - _SDS * widths, centres + _SDS * widths
    first = int(lows.max(axis=0).min() - _BELOW / _SPACING)
    times = np.arange(first, int(max(highs.max(), _ABOVE / _SPACING) + 20), 2)
    table = _gumbel_table()
    below, density = np.empty((2, len(etas), len(times), etas.shape[1]))
    for k in range(len(etas)):
        points = np.arange(int(lows[k].min()) - 1, int(highs[k].max()) + 2)
        weights = (points[:, None] - centres[k]) / widths[k]
        weights = np.exp(-0.5 * np.square(weights, out=weights), out=weights)
        weights /= weights.sum(axis=0)
        places = np.clip(times[:, None] - points + _HALF_TABLE, 0, 2 * _HALF_TABLE - 1)
        below[k], density[k] = table[:, places] @ weights
    np.maximum(below, 1e-30, out=below)
    shares = np.einsum("ktc,tc->kc", np.divide(density, below, out=density), below.prod(axis=0))
    shares = np.maximum(shares, 1e-300)
    return shares / shares.sum(axis=0)


@cache
def _gumbel_table() -> Floats:
    """Return the weights of the Gaussians that interpolate the Gumbel's F and f on the lattice."""
    points = np.arange(-_HALF_TABLE, _HALF_TABLE)
    x = np.maximum(_SPACING * points, -30)
    gaussians = np.exp(-0.5 * (points[:, None] - points) ** 2.0)
    gaussians /= gaussians.sum(axis=1, keepdims=True)
    return np.linalg.solve(gaussians, np.exp([-np.exp(-x), -x - np.exp(-x)]).T).T
