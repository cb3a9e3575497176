"""The log posterior and its gradient, for every model that the sampler takes."""

import math
from collections.abc import Callable

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.compilable import compilable
from credibly.engines.sampler.compiled.effects import (
    add_covariance_slopes,
    condition,
    effects_prior,
    unwhiten,
)
from credibly.engines.sampler.compiled.sparse import (
    clear,
    solve_lower,
    solve_upper,
    subtract_outer,
    unfactorise,
)
from credibly.engines.sampler.compiled.target import Priors, Target
from credibly.families.base import Batch
from credibly.priors.kernels import log_kernel

Kernel = Callable[[Batch, bool], float]
Density = Callable[[Kernel, Target, Floats, Floats], float]
# Places in the array through which running code reports to its caller, and is stopped.
PROGRESS, STOP = 0, 1


def log_density(kernel: Kernel, target: Target, q: Floats, gradient: Floats) -> float:
    """-inf outside the model's range. `gradient` is filled in unless it is empty."""
    priors, work = target.priors, target.work
    total, count = 0.0, len(work.values)
    for j in range(count):
        work.values[j] = _constrained(priors, j, q[j])[0]
        value, work.slopes[j] = _log_prior(priors, j, work.values[j])
        total += value
    if target.collapsed:
        total += _collapsed(target, len(gradient) > 0)
    else:
        total += _joint(kernel, target, q[count:], gradient[count:], len(gradient) > 0)
    for j in range(count):
        _, slope, d_log_slope = _constrained(priors, j, q[j])
        total += math.log(slope)
        if len(gradient):
            gradient[j] = work.slopes[j] * slope + d_log_slope
    return total if math.isfinite(total) else -math.inf


def log_densities(
    density: Density,
    kernel: Kernel,
    target: Target,
    points: Floats,
    results: Floats,
    gradients: Floats,
    control: Ints,
) -> None:
    """For each row of `points`. `gradients` has a row for each, which may be empty."""
    for i in range(len(points)):
        if control[STOP]:
            return
        results[i] = density(kernel, target, points[i], gradients[i])
        control[PROGRESS] += 1


def to_parameters(target: Target, draws: Floats) -> None:
    """Replace each column of coordinates, z included, by the scalars' values and theta."""
    work, count = target.work, len(target.work.values)
    z = np.empty(len(work.theta))
    for draw in range(draws.shape[1]):
        for j in range(count):
            work.values[j] = draws[j, draw] = _constrained(target.priors, j, draws[j, draw])[0]
        if len(z):
            for j in range(len(z)):
                z[j] = draws[count + j, draw]
            condition(target, work.values[0] ** -2 if target.collapsed else 1.0)
            unwhiten(target, z)
            for j in range(len(z)):
                draws[count + j, draw] = work.theta[j]


def ar_kernel(batch: Batch, wants_gradient: bool) -> float:
    """Stationary AR(1) errors, for rows in time order. A gap of 0 starts a series."""
    sigma, ar = batch.others
    total = before = carried = d_carried = kept = constant = 0.0
    for i in range(len(batch.y)):
        gap, error = batch.extra[i], batch.y[i] - batch.eta[i]
        if i == 0 or gap != batch.extra[i - 1]:
            carried = ar**gap if gap else 0.0
            d_carried = gap * ar ** (gap - 1) if gap else 0.0
            kept = 1 - carried * carried
            constant = 0.5 * math.log((1 - ar * ar) / kept) - math.log(sigma)
        surprise = error - carried * before
        pull = surprise * (1 - ar * ar) / (kept * sigma * sigma)
        total += constant - 0.5 * pull * surprise
        batch.d_eta[i] = pull
        if gap:
            batch.d_eta[i - 1] -= carried * pull
        d_log_sd = ar / (1 - ar * ar) - carried * d_carried / kept
        batch.d_others[0] += (pull * surprise - 1) / sigma
        batch.d_others[1] += (pull * surprise - 1) * d_log_sd + pull * d_carried * before
        before = error
    return total


@compilable
def _constrained(priors: Priors, j: int, q: float) -> tuple[float, float, float]:
    """The value at the coordinate q, its slope, and the slope of the log of that."""
    lower, upper = priors.lower[j], priors.upper[j]
    if lower == -math.inf:
        return priors.origin[j] + priors.unit[j] * q, priors.unit[j], 0.0
    if upper == math.inf:
        above = priors.unit[j] * math.exp(q)
        return lower + above, above, 1.0
    share, rest = 1 / (1 + math.exp(-q)), 1 / (1 + math.exp(q))
    return lower + (upper - lower) * share, (upper - lower) * share * rest, rest - share


@compilable
def _log_prior(priors: Priors, j: int, value: float) -> tuple[float, float]:
    a, b, c = priors.arguments[j]
    return log_kernel(priors.codes[j], value, a, b, c)


@compilable
def _add_product(result: Floats, matrix: Floats, values: Floats, first: int) -> None:
    for j in range(len(matrix)):
        column, value = matrix[j], values[first + j]
        for i in range(len(result)):
            result[i] += value * column[i]


@compilable
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@compilable
def _joint(kernel: Kernel, target: Target, z: Floats, d_z: Floats, wants_gradient: bool) -> float:
    batch, latent, work = target.batch, target.latent, target.work
    eta, sigma_first = batch.eta, len(target.x)
    others_first = sigma_first + len(target.sigma_x) - target.first_other
    total = 0.0
    for i in range(len(eta)):
        eta[i] = target.offset[i]
    _add_product(eta, target.x, work.values, 0)
    if len(z):
        total += condition(target, 1.0)
        unwhiten(target, z)
        for i in range(len(eta)):
            for k in range(latent.columns.shape[1]):
                eta[i] += latent.values[i, k] * work.theta[latent.columns[i, k]]
    clear(batch.log_sigma)
    _add_product(batch.log_sigma, target.sigma_x, work.values, sigma_first)
    for k in range(target.first_other, len(batch.others)):
        batch.others[k] = work.values[others_first + k]
    clear(batch.d_others)
    total += kernel(batch, wants_gradient)

    clear(work.d_theta)
    total += effects_prior(target)
    fixed = len(z) - len(latent.precision)
    for j in range(len(latent.precision)):
        value, work.d_theta[fixed + j] = _log_prior(
            latent.priors, j, latent.priors.origin[j] + work.theta[fixed + j]
        )
        total += value
    if not wants_gradient:
        return total

    for j in range(len(target.x)):
        work.slopes[j] += _dot(target.x[j], batch.d_eta)
    for j in range(len(target.sigma_x)):
        work.slopes[sigma_first + j] += _dot(target.sigma_x[j], batch.d_log_sigma)
    for k in range(target.first_other, len(batch.others)):
        work.slopes[others_first + k] += batch.d_others[k]
    if len(z):
        for i in range(len(eta)):
            for k in range(latent.columns.shape[1]):
                work.d_theta[latent.columns[i, k]] += latent.values[i, k] * batch.d_eta[i]
        solve_lower(latent.starts, latent.rows, work.factor, work.d_theta)
        for j in range(len(z)):
            d_z[j] = work.d_theta[j]
        solve_upper(latent.starts, latent.rows, work.factor, work.d_theta)
        clear(work.d_factor)
        subtract_outer(latent.starts, latent.rows, work.d_factor, work.theta, d_z)
        _back_through_factor(target, work.d_theta, 1.0)
    return total


@compilable
def _collapsed(target: Target, wants_gradient: bool) -> float:
    latent, work = target.latent, target.work
    sigma = work.values[0]
    scale = 1 / (sigma * sigma)
    total = condition(target, scale) - target.observations * math.log(sigma)
    total += 0.5 * (_dot(work.solved, work.solved) - scale * target.squares)
    if wants_gradient:
        unwhiten(target, work.theta[:0])
        clear(work.d_factor)
        _back_through_factor(target, work.theta, 0.0)
        d_scale = (
            _dot(work.d_factor, latent.curvature)
            + _dot(work.theta, latent.linear)
            - 0.5 * target.squares
        )
        work.slopes[0] -= (target.observations + 2 * scale * d_scale) / sigma
    return total


@compilable
def _back_through_factor(target: Target, d_linear: Floats, prior_weight: float) -> None:
    """Add the slopes that pass through L^-1 h and -log |L|, given the slope in h."""
    latent, work = target.latent, target.work
    subtract_outer(latent.starts, latent.rows, work.d_factor, d_linear, work.solved)
    for j in range(len(work.solved)):
        work.d_factor[latent.starts[j]] -= 1 / work.factor[latent.starts[j]]
    unfactorise(latent.starts, latent.rows, work.factor, work.d_factor)
    add_covariance_slopes(target, prior_weight)
