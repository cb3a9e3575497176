"""The log posterior and its gradient, for every model that the sampler takes."""

import math
from collections.abc import Callable

from credibly.arrays import Floats, Ints
from credibly.compilable import compilable
from credibly.engines.sampler.compiled.effects import (
    back_through_factor,
    effects_prior,
    unwhiten,
)
from credibly.engines.sampler.compiled.levels import (
    back_through_levels,
    back_through_roots,
    invert_roots,
    unwhiten_levels,
)
from credibly.engines.sampler.compiled.shapes import Matrix
from credibly.engines.sampler.compiled.tape import backpropagate, replay
from credibly.engines.sampler.compiled.target import Latent, Priors, Target
from credibly.engines.sampler.compiled.vectors import add_combination, copy, dot, fill, total_of
from credibly.engines.transforms import constrained
from credibly.families.base import Kernel
from credibly.families.links import eta_and_slope
from credibly.priors.kernels import log_kernel

Density = Callable[[Kernel, Target, Floats, Floats], float]
# Places in the array through which running code reports to its caller, and is stopped.
PROGRESS, STOP = 0, 1


def log_density(kernel: Kernel, target: Target, q: Floats, gradient: Floats) -> float:
    """Return the log posterior at q, or -inf outside its range; fill in any `gradient`."""
    priors, latent, work = target.priors, target.latent, target.work
    total, count, wants_gradient = 0.0, len(work.values), len(gradient) > 0
    for j in range(count):
        work.values[j] = _constrained(priors, j, q[j])[0]
        if priors.follows[j]:
            work.values[j] += work.values[j - 1]
        a, b, c = priors.arguments[j]
        value, work.slopes[j] = log_kernel(priors.codes[j], work.values[j], a, b, c)
        total += value
    has_theta, z, d_z = len(work.theta) > 0, q[count:], gradient[count:]
    large = latent.large
    sigma = work.values[target.constants[1]] if target.collapsed else 1.0
    scale = 1 / (sigma * sigma)
    if has_theta:
        replay(latent.tape.steps, work.registers, work.partials)
        fill(work.d_registers[count:], 0.0)
        total += work.registers[-1] + unwhiten(latent, work, scale, z)
    if len(large):
        total += invert_roots(latent.levels.curvature, large, work.precisions, work.levels)
        unwhiten_levels(latent.levels, large, work.levels, z, work.theta)
    if target.collapsed:
        total += 0.5 * (dot(work.solved, work.solved) - scale * target.squares)
        total -= target.observations * math.log(sigma)
    else:
        fill(work.d_theta, 0.0)
        total += _log_likelihood(kernel, target, wants_gradient)
        total += effects_prior(large, latent.prior, work)
        total += _coefficients_prior(latent, work.theta, work.d_theta)

    if has_theta and wants_gradient:
        if len(large):
            back_through_levels(latent.levels, large, work.levels, work.d_theta, d_z)
            back_through_roots(large, work.levels, z, d_z, work.d_precisions)
        back_through_factor(latent, work, d_z)
        if target.collapsed:
            d_scale = dot(work.d_factor, latent.curvature) + dot(work.theta, latent.linear)
            d_scale -= 0.5 * target.squares
            work.slopes[target.constants[1]] -= (target.observations + 2 * scale * d_scale) / sigma
        work.d_registers[-1] = 1.0
        backpropagate(latent.tape.steps, work.partials, work.d_registers)
    for j in range(count - 1, -1, -1):
        if priors.follows[j]:
            work.slopes[j - 1] += work.slopes[j]
        _, slope, d_log_slope = _constrained(priors, j, q[j])
        total += math.log(slope)
        if len(gradient):
            gradient[j] = work.slopes[j] * slope + d_log_slope
    return total if math.isfinite(total) else -math.inf


def log_densities(
    density: Density,
    kernel: Kernel,
    target: Target,
    points: Matrix,
    results: Floats,
    gradients: Matrix,
    control: Ints,
) -> None:
    """Fill `results` with the log density at each row of `points`.

    `gradients` has a row for each, which may be empty.

    If `results` is empty, each point is replaced by the scalars' values and theta instead.
    """
    values, theta = target.work.values, target.work.theta
    for i in range(len(points)):
        if control[STOP]:
            return
        result = density(kernel, target, points[i], gradients[i])
        if len(results):
            results[i] = result
        else:
            for j in range(points.shape[1]):
                points[i, j] = values[j] if j < len(values) else theta[j - len(values)]
        control[PROGRESS] += 1


@compilable
def _constrained(priors: Priors, j: int, q: float) -> tuple[float, float, float]:
    """Return scalar j at the coordinate q, its Jacobian, and the log Jacobian's derivative."""
    lower, upper = priors.lower[j], priors.upper[j]
    return constrained(q, lower, upper, priors.origin[j], priors.unit[j], priors.is_soft[j])


@compilable
def _coefficients_prior(latent: Latent, theta: Floats, d_theta: Floats) -> float:
    """Return the log prior of the coefficients in theta, and add its gradient to `d_theta`."""
    total, fixed = 0.0, len(theta) - len(latent.origin)
    for j in range(len(latent.origin)):
        a, b, c = latent.arguments[j]
        value, slope = log_kernel(latent.codes[j], latent.origin[j] + theta[fixed + j], a, b, c)
        d_theta[fixed + j] += slope
        total += value
    return total


@compilable
def _add_columns(etas: Floats, predictors: Ints, factors: Floats, columns: Floats) -> None:
    """Add each column, times its factor, to its predictor's eta."""
    start = 0
    for end in range(1, len(columns) + 1):
        if end == len(columns) or predictors[end] != predictors[start]:
            add_combination(etas[predictors[start]], 1.0, factors[start:end], columns[start:end])
            start = end


@compilable
def _add_effects(latent: Latent, theta: Floats, etas: Floats) -> None:
    for slot in range(len(latent.columns)):
        eta = etas[latent.predictors[slot]]
        values, columns = latent.values[slot], latent.columns[slot]
        if latent.all_ones[slot]:
            for i in range(len(eta)):
                eta[i] += theta[columns[i]]
        else:
            for i in range(len(eta)):
                eta[i] += values[i] * theta[columns[i]]


@compilable
def _add_theta_slopes(latent: Latent, d_etas: Floats, d_theta: Floats) -> None:
    for slot in range(len(latent.predictors)):
        d_eta, values = d_etas[latent.predictors[slot]], latent.values[slot]
        if slot >= len(latent.columns):
            d_theta[slot - len(latent.predictors)] += dot(values, d_eta)
            continue
        columns = latent.columns[slot]
        if latent.all_ones[slot]:
            for i in range(len(d_eta)):
                d_theta[columns[i]] += d_eta[i]
        else:
            for i in range(len(d_eta)):
                d_theta[columns[i]] += values[i] * d_eta[i]


@compilable
def _log_likelihood(kernel: Kernel, target: Target, wants_gradient: bool) -> float:
    """Return the log-likelihood, and add its gradient to those in the scalars and in theta."""
    batch, work, weights = target.batch, target.work, target.weights
    for k in range(len(target.links)):
        eta, constant = batch.eta[k], target.constants[k]
        if constant < 0:
            copy(eta, target.offsets[k])
        else:
            fill(eta, eta_and_slope(target.links[k], work.values[constant])[0])
    latent, indexed = target.latent, len(target.latent.columns)
    last = work.theta[len(work.theta) - len(latent.predictors) + indexed :]
    for predictors, factors, columns in (
        (target.predictors, work.values, target.x),
        (latent.predictors[indexed:], last, latent.values[indexed:]),
    ):
        _add_columns(batch.eta, predictors, factors, columns)
    _add_effects(latent, work.theta, batch.eta)
    linking = target.constants[len(target.links) :]
    for j in range(len(linking)):
        batch.scratch[j - len(linking)] = work.values[linking[j]]
    if len(batch.y):
        kernel(batch, wants_gradient)
    total = dot(weights, batch.log_lik) if len(weights) else total_of(batch.log_lik)
    if not wants_gradient:
        return total

    for k in range(len(target.links)):
        d_eta, at = batch.d_eta[k], target.constants[k]
        for i in range(len(weights)):
            d_eta[i] *= weights[i]
        if at >= 0:
            work.slopes[at] += total_of(d_eta) * eta_and_slope(target.links[k], work.values[at])[1]
    for j in range(len(linking)):
        work.slopes[linking[j]] += batch.scratch[j - 2 * len(linking)]
    for j in range(len(target.x)):
        work.slopes[j] += dot(target.x[j], batch.d_eta[target.predictors[j]])
    _add_theta_slopes(target.latent, batch.d_eta, work.d_theta)
    return total
