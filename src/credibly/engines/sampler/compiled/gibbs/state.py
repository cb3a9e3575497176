"""The prior's settings, the tuning and the scratch space of a chain, and its vector of scales."""

import math
from typing import Any, NamedTuple

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.compilable import compilable
from credibly.engines.sampler.compiled.shapes import Matrix
from credibly.engines.sampler.compiled.target import Target

# The logs of the local sds are followed by those of the global scale and of the slab, which
# R2D2 ignores.
GLOBAL, SLAB = -2, -1
_MOST_DENSE = 200


class Shrinkage(NamedTuple):
    """A shrinkage prior on the coordinates at `places`, with sds in multiples of `spread`.

    `arguments` are the horseshoe's global scale per unit of noise and its slab, or R2D2's shapes
    and concentration. A `noise` of 0 stands for the scalar at `sigma`, which is -1 if none is.
    """

    is_horseshoe: bool
    arguments: Floats
    noise: float
    spread: float
    places: Ints
    sigma: int


class Tuning(NamedTuple):
    """The posterior's curvature where 1 / sigma² is `precision`. It affects only the speed.

    A move of a shrunk coefficient also moves the coordinate at `intercept`, by the coefficient's
    entry of `shifts`. `own` is its curvature with all else fixed. `curvature` is that of the
    scalars when the group effects follow them by `shear` (scalars x effects). A coefficient may
    swap with its partner, if that is not -1, times its sign. The step size adapts to any
    `target_rate`.

    The surrogate makes `inner_moves` under a quadratic whose matrix is `products`. `ranges` has
    each coefficient's lower limit, centre and upper limit there, and `exact_shares` its chance of
    an exact move in a sweep.
    """

    intercept: int
    shifts: Floats
    products: Matrix
    ranges: Matrix
    exact_shares: Floats
    inner_moves: int
    own: Floats
    curvature: Matrix
    shear: Matrix
    partners: Ints
    signs: Floats
    precision: float
    sigma_step: float
    step: float
    target_rate: float
    thin: int


class Workspace(NamedTuple):
    """One chain's scratch space. `root` is the mass matrix's factor for the scalars in `dense`."""

    eta: Matrix
    slopes: Matrix
    trial: Floats
    trial_scales: Floats
    inner: Floats
    inner_scales: Floats
    curvatures: Floats
    scores: Floats
    old_scores: Floats
    precisions: Floats
    gradient: Floats
    momentum: Floats
    velocity: Floats
    masses: Floats
    solved: Floats
    root: Matrix
    dense: Ints


def space_for(target: Target, shrunk: Shrinkage, size: int) -> Workspace:
    """Return new scratch space for a chain that has `size` coordinates."""
    count, places = len(target.priors.codes), shrunk.places
    rows = target.predictors[places].max() + 1, len(target.batch.y)
    dense = count - len(places) + min(len(places), _MOST_DENSE)
    shapes: list[Any] = [rows, rows, *[size, len(places) + 2] * 2, *[len(places)] * 3, count]
    shapes += [*[size] * 4, dense, (dense, dense)]
    return Workspace._make([*map(np.zeros, shapes), np.zeros(dense, dtype=np.int64)])


@compilable
def log_noise_of(shrunk: Shrinkage, sigma: float) -> float:
    """Return the log of the noise that scales the prior, in spreads of the outcome."""
    return math.log((shrunk.noise if shrunk.noise else sigma) / shrunk.spread)


@compilable
def slab_precision(shrunk: Shrinkage, scales: Floats) -> float:
    """Return what the horseshoe's slab adds to every coefficient's prior precision."""
    return math.exp(-2 * scales[SLAB]) if shrunk.is_horseshoe else 0.0


@compilable
def total_variance(scales: Floats) -> float:
    """Return the sum of the coefficients' local variances."""
    total = 0.0
    for j in range(len(scales) - 2):
        total += math.exp(2 * scales[j])
    return total
