"""Many moves under a quadratic likelihood, which need no pass over the rows, and one exact test.

This is the surrogate transition method (Liu, 2001, section 9.4). It is exact since the inner chain
is reversible, and since the quadratic depends only on what that chain leaves unchanged. It
keeps each coefficient within a range where the quadratic is close, and holds any that lie outside.
"""

import math

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.engines.sampler.compiled.density import Density
from credibly.engines.sampler.compiled.gibbs.hyperpriors import log_hyperprior
from credibly.engines.sampler.compiled.gibbs.moves import (
    assign,
    move_global_scale,
    proposed_sd,
    rescale,
    shift_scales,
)
from credibly.engines.sampler.compiled.gibbs.state import (
    Shrinkage,
    Tuning,
    Workspace,
    slab_precision,
    total_variance,
)
from credibly.engines.sampler.compiled.target import Target
from credibly.engines.sampler.compiled.vectors import add_multiple, copy
from credibly.families.base import Kernel

# The curvature that makes a coefficient stay where it is.
_FIXED = 1e100


@compilable
def _is_within(tuning: Tuning, j: int, value: float) -> bool:
    return bool(tuning.ranges[j, 0] < value < tuning.ranges[j, 2])


@compilable
def _gain(tuning: Tuning, scores: Floats, j: int, change: float, weight: float) -> float:
    """Return what a change in a coefficient adds to the quadratic, and update its slopes."""
    gain = change * (scores[j] - 0.5 * weight * tuning.products[j, j] * change)
    add_multiple(scores, -weight * change, tuning.products[j])
    return gain


@compilable
def _move_coefficients(
    shrunk: Shrinkage,
    tuning: Tuning,
    space: Workspace,
    rng: np.random.Generator,
    weight: float,
    log_noise: float,
) -> float:
    """Move each free coefficient and its sd, and try its swap. Return the quadratic's gain."""
    q, scales, scores, places = space.inner, space.inner_scales, space.scores, shrunk.places
    slab, total, gained = slab_precision(shrunk, scales), total_variance(scales), 0.0
    # A scan is reversible only if its two directions are equally likely.
    is_backward = rng.random() < 0.5
    for turn in range(2 * len(places)):
        j, is_swap = divmod(2 * len(places) - 1 - turn if is_backward else turn, 2)
        at, other, curvature = places[j], tuning.partners[j], weight * tuning.products[j, j]
        if space.curvatures[j] == _FIXED:
            continue
        if not is_swap:
            new_u, log_ratio, others = proposed_sd(shrunk, rng, scales, j, total, log_noise)
            before, after = math.exp(-2 * scales[j]) + slab, math.exp(-2 * new_u) + slab
            rhs = scores[j] + curvature * q[at]
            log_ratio += 0.5 * rhs * rhs * (1 / (curvature + after) - 1 / (curvature + before))
            log_ratio += 0.5 * math.log((1 + curvature / before) / (1 + curvature / after))
            if not (math.isfinite(log_ratio) and log_ratio > -rng.standard_exponential()):
                new_u, after = scales[j], before
            new = (rhs + rng.standard_normal() * math.sqrt(curvature + after)) / (curvature + after)
            if _is_within(tuning, j, new):
                gained += _gain(tuning, scores, j, new - q[at], weight)
                assign(shrunk, tuning, q, j, new)
                scales[j], total = new_u, others + math.exp(2 * new_u)
        elif other >= 0 and space.curvatures[other] < _FIXED and rng.random() < 0.5:
            here, there = tuning.signs[j] * q[places[other]], tuning.signs[j] * q[at]
            if not (_is_within(tuning, j, here) and _is_within(tuning, other, there)):
                continue
            copy(space.old_scores, scores)
            gain = _gain(tuning, scores, j, here - q[at], weight)
            gain += _gain(tuning, scores, other, there - q[places[other]], weight)
            if gain > -rng.standard_exponential():
                assign(shrunk, tuning, q, j, here)
                assign(shrunk, tuning, q, other, there)
                scales[j], scales[other], gained = scales[other], scales[j], gained + gain
            else:
                copy(scores, space.old_scores)
    return gained


@compilable
def _move_scales(
    shrunk: Shrinkage,
    tuning: Tuning,
    space: Workspace,
    rng: np.random.Generator,
    weight: float,
    log_noise: float,
) -> float:
    """Move the global scale, with the free coefficients following. Return the quadratic's gain."""
    q, scales, trial, proposed = space.inner, space.inner_scales, space.trial, space.trial_scales
    copy(trial, q)
    copy(proposed, scales)
    copy(space.old_scores, space.scores)
    log_ratio = shift_scales(
        shrunk, space.curvatures, rng, proposed, 0.5 * rng.standard_normal(), weight
    )
    log_ratio += rescale(shrunk, tuning, space.curvatures, trial, scales, proposed, weight)
    log_ratio += log_hyperprior(shrunk, proposed, log_noise)
    log_ratio -= log_hyperprior(shrunk, scales, log_noise)
    gain = 0.0
    for j in range(len(shrunk.places)):
        at = shrunk.places[j]
        gain += _gain(tuning, space.scores, j, trial[at] - q[at], weight)
        if space.curvatures[j] < _FIXED and not _is_within(tuning, j, trial[at]):
            log_ratio = -math.inf
    if log_ratio + gain > -rng.standard_exponential():
        copy(q, trial)
        copy(scales, proposed)
        return gain
    copy(space.scores, space.old_scores)
    return 0.0


@compilable
def move_by_surrogate(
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
    log_noise: float,
) -> None:
    """Move the scales and the free coefficients under the quadratic, then test exactly."""
    inner, places, scores = space.inner, shrunk.places, space.scores
    log_ratio = 0.0
    # One call site serves the centre, the start and the end, since each is compiled apart.
    for stage in range(3):
        if stage < 2:
            copy(inner, q)
        for j in range(len(places) if stage == 0 else 0):
            space.curvatures[j] = _FIXED
            if _is_within(tuning, j, q[places[j]]):
                space.curvatures[j] = tuning.own[j]
                assign(shrunk, tuning, inner, j, tuning.ranges[j, 1])
        for _ in range(tuning.inner_moves if stage == 2 else 0):
            kind = rng.random()
            if kind < 0.25:
                log_ratio -= _move_coefficients(shrunk, tuning, space, rng, weight, log_noise)
            elif kind < 0.75:
                log_ratio -= _move_scales(shrunk, tuning, space, rng, weight, log_noise)
            else:
                move_global_scale(shrunk, rng, space.inner_scales, log_noise)
        wanted = 0 if stage else len(q)
        log_p = density(kernel, target, inner, space.gradient[:wanted])
        if stage:
            log_ratio += log_p if stage == 2 else -log_p
            continue
        if log_p == -math.inf:
            return
        copy(space.inner_scales, scales)
        for j in range(len(places)):
            scores[j] = space.gradient[places[j]]
            scores[j] += tuning.shifts[j] * space.gradient[tuning.intercept]
        for j in range(len(places)):
            _gain(tuning, scores, j, q[places[j]] - inner[places[j]], weight)
    if log_ratio > -rng.standard_exponential():
        copy(q, inner)
        copy(scales, space.inner_scales)
