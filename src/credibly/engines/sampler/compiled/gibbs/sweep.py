"""The sweep of the Gibbs sampler, which makes each move in turn and records the draws."""

import math

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.engines.sampler.compiled.density import PROGRESS, STOP, Density
from credibly.engines.sampler.compiled.gibbs.hamiltonian import hamiltonian_step, set_metric
from credibly.engines.sampler.compiled.gibbs.moves import (
    move_coefficients,
    move_scales,
    move_scales_alone,
)
from credibly.engines.sampler.compiled.gibbs.state import (
    GLOBAL,
    SLAB,
    Shrinkage,
    Tuning,
    Workspace,
    log_noise_of,
    total_variance,
)
from credibly.engines.sampler.compiled.gibbs.surrogate import move_by_surrogate
from credibly.engines.sampler.compiled.shapes import StridedMatrix
from credibly.engines.sampler.compiled.target import DIVERGENT_ENERGY, Target
from credibly.families.base import Kernel


def run_sweeps(
    density: Density,
    kernel: Kernel,
    target: Target,
    shrunk: Shrinkage,
    tuning: Tuning,
    space: Workspace,
    rng: np.random.Generator,
    q: Floats,
    scales: Floats,
    draws: StridedMatrix,
    control: Ints,
) -> tuple[float, int]:
    """Fill the columns of `draws` with q and then two hyperparameters, moving q and `scales` along.

    Return the adapted step size and the number of divergences.
    """
    step, divergences = tuning.step, 0
    for sweep in range(1, draws.shape[1] * tuning.thin + 1):
        if control[STOP]:
            break
        control[PROGRESS] += 1
        density(kernel, target, q, q[:0])
        sigma = target.work.values[shrunk.sigma] if shrunk.sigma >= 0 else 1.0
        weight = 1 / (sigma * sigma * tuning.precision)
        move_coefficients(kernel, target, shrunk, tuning, space, rng, q, scales, weight)
        log_noise = log_noise_of(shrunk, sigma)
        if tuning.inner_moves:
            move_by_surrogate(
                density, kernel, target, shrunk, tuning, space, rng, q, scales, weight, log_noise
            )
        move_scales_alone(shrunk, rng, q, scales, log_noise)
        sigma = move_scales(density, kernel, target, shrunk, tuning, space, rng, q, scales, weight)
        weight = 1 / (sigma * sigma * tuning.precision)
        size = set_metric(target, shrunk, tuning, space, scales, weight)
        log_ratio = hamiltonian_step(density, kernel, target, tuning, space, size, step, rng, q)
        divergences += not log_ratio > -DIVERGENT_ENERGY
        if tuning.target_rate:
            acceptance = math.exp(min(log_ratio, 0.0)) if log_ratio > -DIVERGENT_ENERGY else 0.0
            step *= math.exp(2 * (acceptance - tuning.target_rate) / math.sqrt(sweep + 2))
            step = min(max(step, 1e-4), 1.0)
        if sweep % tuning.thin == 0:
            column = draws[:, sweep // tuning.thin - 1]
            for j in range(len(q)):
                column[j] = q[j]
            if shrunk.is_horseshoe:
                column[GLOBAL] = math.exp(scales[GLOBAL]) * shrunk.spread
                column[SLAB] = math.exp(scales[SLAB]) * shrunk.spread
            else:
                noise = math.exp(2 * log_noise_of(shrunk, sigma))
                column[GLOBAL] = 1 / (1 + noise / total_variance(scales))
    return step, divergences
