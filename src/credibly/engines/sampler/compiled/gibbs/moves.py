"""Metropolis moves of single coefficients, of the scales and of sigma."""

import math

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.engines.sampler.compiled.density import Density
from credibly.engines.sampler.compiled.gibbs.hyperpriors import (
    log_hyperprior,
    log_local_prior,
    log_sech,
)
from credibly.engines.sampler.compiled.gibbs.state import (
    GLOBAL,
    SLAB,
    Shrinkage,
    Tuning,
    Workspace,
    log_noise_of,
    slab_precision,
    total_variance,
)
from credibly.engines.sampler.compiled.target import Target
from credibly.engines.sampler.compiled.vectors import copy, total_of
from credibly.families.base import Kernel
from credibly.priors.kernels import log_kernel

# The moves before these are of the global scale.
_SLAB_MOVE, _RADIAL_MOVE, _SIGMA_MOVE = 4, 5, 6
_PRIOR_SHARE = 0.15


@compilable
def _log_likelihood(kernel: Kernel, target: Target) -> float:
    """Return the log-likelihood at the batch's eta, and leave its weighted gradient there."""
    batch, weights = target.batch, target.weights
    kernel(batch, True)
    log_lik = batch.log_lik
    for i in range(len(weights)):
        log_lik[i] *= weights[i]
        for k in range(len(batch.d_eta)):
            batch.d_eta[k, i] *= weights[i]
    return total_of(log_lik)


@compilable
def assign(shrunk: Shrinkage, tuning: Tuning, q: Floats, j: int, value: float) -> None:
    """Set the j-th shrunk coefficient, and move the intercept with it."""
    q[tuning.intercept] += tuning.shifts[j] * (value - q[shrunk.places[j]])
    q[shrunk.places[j]] = value


@compilable
def _shift(target: Target, shrunk: Shrinkage, tuning: Tuning, j: int, change: float) -> None:
    """Update eta for a change in the j-th shrunk coefficient, and so in the intercept."""
    at, units = shrunk.places[j], target.priors.unit
    eta, column = target.batch.eta[target.predictors[at]], target.x[at]
    own, common = change * units[at], change * tuning.shifts[j] * units[tuning.intercept]
    for i in range(len(eta)):
        eta[i] += own * column[i] + common


@compilable
def _slope(target: Target, shrunk: Shrinkage, tuning: Tuning, j: int, slopes: Floats) -> float:
    """Return the log-likelihood's derivative along the line of `_shift`."""
    at, units, total = shrunk.places[j], target.priors.unit, 0.0
    own, column = slopes[target.predictors[at]], target.x[at]
    unit, common = units[at], tuning.shifts[j] * units[tuning.intercept]
    for i in range(len(own)):
        total += own[i] * (unit * column[i] + common)
    return total


@compilable
def _intercept_ratio(target: Target, tuning: Tuning, q: Floats, change: float) -> float:
    """Return the log ratio of the intercept's prior, for a change in its coordinate."""
    if change == 0:
        return 0.0
    priors, at = target.priors, tuning.intercept
    (a, b, c), old = priors.arguments[at], priors.origin[at] + priors.unit[at] * q[at]
    new = log_kernel(priors.codes[at], old + priors.unit[at] * change, a, b, c)[0]
    return new - log_kernel(priors.codes[at], old, a, b, c)[0]


@compilable
def proposed_sd(
    shrunk: Shrinkage,
    rng: np.random.Generator,
    scales: Floats,
    j: int,
    total: float,
    log_noise: float,
) -> tuple[float, float, float]:
    """Return a new log sd, the log ratio of its prior and proposal, and the others' variance."""
    u, overall = scales[j], scales[GLOBAL]
    others = max(total - math.exp(2 * u), 1e-300)
    if rng.random() < 0.7:
        step = math.log(math.tan(0.5 * math.pi * (1 - rng.random())))
        if shrunk.is_horseshoe:  # This is a draw from the prior.
            return overall + step, 0.0, others
        centre = 0.5 * math.log(others / (2 * len(shrunk.places) - 2))
        new_u, log_ratio = centre + step, log_sech(u - centre) - log_sech(step)
    else:
        new_u, log_ratio = u + 2 * rng.standard_normal(), 0.0
    log_ratio += log_local_prior(shrunk, new_u, overall, others, log_noise)
    return new_u, log_ratio - log_local_prior(shrunk, u, overall, others, log_noise), others


@compilable
def _keep_or_restore(target: Target, space: Workspace, accepted: bool) -> None:
    """Keep the batch's eta and gradient if a move was accepted, or else put the old eta back."""
    for k in range(len(space.eta)):
        if accepted:
            copy(space.eta[k], target.batch.eta[k])
            copy(space.slopes[k], target.batch.d_eta[k])
        else:
            copy(target.batch.eta[k], space.eta[k])


@compilable
def move_coefficients(
    kernel: Kernel,
    target: Target,
    shrunk: Shrinkage,
    tuning: Tuning,
    space: Workspace,
    rng: np.random.Generator,
    q: Floats,
    scales: Floats,
    weight: float,
) -> None:
    """Move each shrunk coefficient together with its sd, and try a swap with its partner.

    In a normal model, this is a move of each sd with its coefficient integrated out.
    """
    places, slab = shrunk.places, slab_precision(shrunk, scales)
    log_noise = log_noise_of(shrunk, target.work.values[max(shrunk.sigma, 0)])
    log_p, total = _log_likelihood(kernel, target), total_variance(scales)
    _keep_or_restore(target, space, True)
    for j in range(len(places)):
        if rng.random() > tuning.exact_shares[j]:
            continue
        # A draw from the prior crosses the plateau that separation leaves in the likelihood.
        trust = 1.0 * (rng.random() > _PRIOR_SHARE)
        at, u, curvature = places[j], scales[j], trust * weight * tuning.own[j]
        new_u, log_ratio, others = proposed_sd(shrunk, rng, scales, j, total, log_noise)
        old, before, after = q[at], math.exp(-2 * u) + slab, math.exp(-2 * new_u) + slab
        rhs = trust * _slope(target, shrunk, tuning, j, space.slopes) + curvature * old
        noise = rng.standard_normal()
        new = (rhs + noise * math.sqrt(curvature + after)) / (curvature + after)
        _shift(target, shrunk, tuning, j, new - old)
        new_log_p = _log_likelihood(kernel, target)
        rhs = trust * _slope(target, shrunk, tuning, j, target.batch.d_eta) + curvature * new
        back = (old * (curvature + before) - rhs) ** 2 / (curvature + before)
        log_ratio += new_log_p - log_p + 0.5 * (before * old * old - after * new * new)
        log_ratio += 0.5 * (noise * noise - back)
        log_ratio += _intercept_ratio(target, tuning, q, tuning.shifts[j] * (new - old))
        log_ratio += 0.5 * math.log((1 + curvature / before) / (1 + curvature / after))
        accepted = math.isfinite(log_ratio) and log_ratio > -rng.standard_exponential()
        _keep_or_restore(target, space, accepted)
        if accepted:
            assign(shrunk, tuning, q, j, new)
            scales[j], log_p, total = new_u, new_log_p, others + math.exp(2 * new_u)

        # The prior treats all coefficients alike, so theirs has no part in judging a swap.
        other = tuning.partners[j]
        if other >= 0 and rng.random() < 0.5:
            here, there = tuning.signs[j] * q[places[other]], tuning.signs[j] * q[at]
            _shift(target, shrunk, tuning, j, here - q[at])
            _shift(target, shrunk, tuning, other, there - q[places[other]])
            new_log_p = _log_likelihood(kernel, target)
            change = tuning.shifts[j] * (here - q[at])
            change += tuning.shifts[other] * (there - q[places[other]])
            log_ratio = new_log_p - log_p + _intercept_ratio(target, tuning, q, change)
            accepted = log_ratio > -rng.standard_exponential()
            _keep_or_restore(target, space, accepted)
            if accepted:
                assign(shrunk, tuning, q, j, here)
                assign(shrunk, tuning, q, other, there)
                scales[j], scales[other], log_p = scales[other], scales[j], new_log_p


@compilable
def move_scales_alone(
    shrunk: Shrinkage, rng: np.random.Generator, q: Floats, scales: Floats, log_noise: float
) -> None:
    """Update each local sd given its coefficient, and then the global scale given those sds."""
    size, slab, total = len(shrunk.places), slab_precision(shrunk, scales), total_variance(scales)
    for j in range(size):
        u, others = scales[j], max(total - math.exp(2 * scales[j]), 1e-300)
        new_u = u + 1.5 * rng.standard_normal()
        before, after = math.exp(-2 * u) + slab, math.exp(-2 * new_u) + slab
        log_ratio = 0.5 * (math.log(after / before) - (after - before) * q[shrunk.places[j]] ** 2)
        log_ratio += log_local_prior(shrunk, new_u, scales[GLOBAL], others, log_noise)
        log_ratio -= log_local_prior(shrunk, u, scales[GLOBAL], others, log_noise)
        if log_ratio > -rng.standard_exponential():
            scales[j], total = new_u, others + math.exp(2 * new_u)
    move_global_scale(shrunk, rng, scales, log_noise)


@compilable
def move_global_scale(
    shrunk: Shrinkage, rng: np.random.Generator, scales: Floats, log_noise: float
) -> None:
    """Update the horseshoe's global scale given the local sds."""
    log_p, size = -math.inf, len(shrunk.places)
    for attempt in range(3 if shrunk.is_horseshoe else 0):
        # The first attempt stays where it is, to find the density there.
        old = scales[GLOBAL]
        scales[GLOBAL] += min(attempt, 1) * 3 / math.sqrt(size) * rng.standard_normal()
        new_log_p = log_hyperprior(shrunk, scales, log_noise)
        for j in range(size):
            new_log_p += log_sech(scales[j] - scales[GLOBAL])
        if new_log_p - log_p > -rng.standard_exponential():
            log_p = new_log_p
        else:
            scales[GLOBAL] = old


@compilable
def shift_scales(
    shrunk: Shrinkage,
    own: Floats,
    rng: np.random.Generator,
    scales: Floats,
    change: float,
    weight: float,
) -> float:
    """Add `change` to the log global scale and the log sds. Return that part of the log ratio.

    Under the horseshoe, an sd stays as it is with a chance that rises as the data pin it down.
    """
    log_ratio, growth = 0.0, math.exp(2 * change)
    for j in range(len(shrunk.places)):
        odds = weight * own[j] * math.exp(2 * scales[j]) if shrunk.is_horseshoe else 0.0
        if rng.random() * (1 + odds) < 1:
            scales[j] += change
            log_ratio += math.log((1 + odds) / (1 + odds * growth))
        else:
            local = scales[j] - scales[GLOBAL]
            log_ratio += log_sech(local - change) - log_sech(local)
    scales[GLOBAL] += change
    return log_ratio


@compilable
def rescale(
    shrunk: Shrinkage,
    tuning: Tuning,
    own: Floats,
    q: Floats,
    scales: Floats,
    proposed: Floats,
    weight: float,
) -> float:
    """Scale each coefficient as its conditional sd changes. Return that part of the log ratio.

    One whose `own` curvature is slight follows its prior sd, and one whose is great hardly moves.
    """
    old_slab, new_slab = slab_precision(shrunk, scales), slab_precision(shrunk, proposed)
    log_ratio = 0.0
    for j in range(len(shrunk.places)):
        old, curvature = q[shrunk.places[j]], weight * own[j]
        before, after = math.exp(-2 * scales[j]) + old_slab, math.exp(-2 * proposed[j]) + new_slab
        squared = (curvature + before) / (curvature + after)
        assign(shrunk, tuning, q, j, old * math.sqrt(squared))
        log_ratio += 0.5 * math.log(squared * after / before)
        log_ratio += 0.5 * (before - after * squared) * old * old
    return log_ratio


@compilable
def move_scales(
    density: Density,
    kernel: Kernel,
    target: Target,
    shrunk: Shrinkage,
    tuning: Tuning,
    space: Workspace,
    rng: np.random.Generator,
    q: Floats,
    scales: Floats,
    weight: float,
) -> float:
    """Update the global scale, the slab and sigma by partly non-centred moves. Return sigma.

    Move 0 stays where it is, to find the density there.
    """
    trial, proposed, size = space.trial, space.trial_scales, len(shrunk.places)
    log_p, sigma = -math.inf, 1.0
    for move in range(_SIGMA_MOVE + 3 * (shrunk.sigma >= 0)):
        is_spare = tuning.inner_moves > 0 and 1 < move < _SLAB_MOVE
        if is_spare or (move == _SLAB_MOVE and not shrunk.is_horseshoe):
            continue
        copy(trial, q)
        copy(proposed, scales)
        change, log_ratio = rng.standard_normal(), 0.0
        if move >= _SIGMA_MOVE:
            # In warm-up, sigma may be many of its own sds from where it belongs.
            reach = 8 ** (move - _SIGMA_MOVE) if tuning.target_rate else 1
            trial[shrunk.sigma] += change * tuning.sigma_step * reach
        elif move == _RADIAL_MOVE:
            # Near separation, the data fix the coefficients' ratios far better than their size.
            change *= 0.6 * rng.random()
            stretch = math.exp(change)
            for j in range(size + 2):
                proposed[j] += change
            for j in range(size):
                assign(shrunk, tuning, trial, j, stretch * q[shrunk.places[j]])
        elif move == _SLAB_MOVE:
            proposed[SLAB] += 0.8 * change
        elif move:
            log_ratio = shift_scales(
                shrunk, tuning.own, rng, proposed, (0.2 + 0.15 * move) * change, weight
            )
        if 0 < move < _RADIAL_MOVE:
            log_ratio += rescale(shrunk, tuning, tuning.own, trial, scales, proposed, weight)
        new_log_p = density(kernel, target, trial, trial[:0])
        new_sigma = target.work.values[shrunk.sigma] if shrunk.sigma >= 0 else 1.0
        new_log_p += log_hyperprior(shrunk, proposed, log_noise_of(shrunk, new_sigma))
        if not move or log_ratio + new_log_p - log_p > -rng.standard_exponential():
            log_p, sigma = new_log_p, new_sigma
            copy(q, trial)
            copy(scales, proposed)
    return sigma
