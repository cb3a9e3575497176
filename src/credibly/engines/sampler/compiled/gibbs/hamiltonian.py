"""Hamiltonian Monte Carlo for all but sigma and the scales. Its mass matrix follows those."""

import math

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.engines.sampler.compiled.density import Density
from credibly.engines.sampler.compiled.gibbs.state import (
    Shrinkage,
    Tuning,
    Workspace,
    slab_precision,
)
from credibly.engines.sampler.compiled.target import Target
from credibly.engines.sampler.compiled.vectors import copy
from credibly.families.base import Kernel

_MOST_LEAPFROGS = 64
# A coefficient joins the mass matrix's dense part if the data weigh this much against its prior.
_INFORMED = 0.05


@compilable
def set_metric(
    target: Target,
    shrunk: Shrinkage,
    tuning: Tuning,
    space: Workspace,
    scales: Floats,
    weight: float,
) -> int:
    """Fill in the prior `precisions`, and the mass matrix: a dense factor and diagonal `masses`.

    It depends only on what a trajectory leaves unchanged. Return the size of the dense part.
    """
    count, precisions = len(tuning.curvature), space.precisions
    slab = slab_precision(shrunk, scales)
    if len(space.masses) > count:
        # Group effects were whitened for one sigma, and do not loosen as it grows.
        weight = max(weight, 1.0)
    for j in range(len(shrunk.places)):
        precisions[shrunk.places[j]] = math.exp(-2 * scales[j]) + slab
    for j in range(len(space.masses)):
        space.masses[j] = weight
    size, least = len(space.dense) + 1, _INFORMED / 2
    while size > len(space.dense):
        size, least = 0, 2 * least
        for j in range(count):
            own = weight * tuning.curvature[j, j]
            space.masses[j] = own + precisions[j]
            if j == shrunk.sigma:
                space.masses[j] = 0.0
            elif not precisions[j] or own > least * precisions[j]:
                space.dense[min(size, len(space.dense) - 1)], space.masses[j] = j, 0.0
                size += 1
    root, stretch = space.root, space.solved
    for a in range(size):
        stretch[a] = math.sqrt(weight) if target.priors.lower[space.dense[a]] == -math.inf else 1.0
    for a in range(size):
        for b in range(a + 1):
            entry = stretch[a] * stretch[b] * tuning.curvature[space.dense[a], space.dense[b]]
            left, right = root[a], root[b]
            for c in range(b):
                entry -= left[c] * right[c]
            if b < a:
                root[a, b] = entry / root[b, b]
            else:
                root[a, a] = math.sqrt(max(entry, 1e-12) + precisions[space.dense[a]])
    return size


@compilable
def _set_velocity(space: Workspace, size: int) -> float:
    """Set the velocity to the inverse mass matrix times the momentum. Return the kinetic energy."""
    root, solved, energy = space.root, space.solved, 0.0
    for j in range(len(space.masses)):
        space.velocity[j] = space.momentum[j] / space.masses[j] if space.masses[j] else 0.0
        energy += space.velocity[j] * space.momentum[j]
    for a in range(size):
        entry, row = space.momentum[space.dense[a]], root[a]
        for b in range(a):
            entry -= row[b] * solved[b]
        solved[a] = entry / row[a]
        energy += solved[a] * solved[a]
    for a in range(size - 1, -1, -1):
        row = root[a]
        space.velocity[space.dense[a]] = value = solved[a] / row[a]
        for b in range(a):
            solved[b] -= row[b] * value
    return 0.5 * energy


@compilable
def hamiltonian_step(
    density: Density,
    kernel: Kernel,
    target: Target,
    tuning: Tuning,
    space: Workspace,
    size: int,
    step: float,
    rng: np.random.Generator,
    q: Floats,
) -> float:
    """Run one leapfrog trajectory of about a quarter period. Return its log Metropolis ratio."""
    trial, momentum, gradient = space.trial, space.momentum, space.gradient
    count = len(tuning.shear)
    copy(trial, q)
    for j in range(len(q)):
        momentum[j] = math.sqrt(space.masses[j]) * rng.standard_normal()
    for b in range(size):
        noise = rng.standard_normal()
        for a in range(b, size):
            momentum[space.dense[a]] += space.root[a, b] * noise
    step *= 0.6 + 0.4 * rng.random()
    leapfrogs = min(int((1.2 + rng.random()) / step) + 1, _MOST_LEAPFROGS)
    start = end = 0.0
    for leap in range(leapfrogs + 1):
        log_p = density(kernel, target, trial, gradient)
        if log_p == -math.inf:
            return -math.inf
        for j in range(count):
            log_p -= 0.5 * space.precisions[j] * trial[j] ** 2
            slope, shear = gradient[j] - space.precisions[j] * trial[j], tuning.shear[j]
            for e in range(len(shear)):
                slope -= shear[e] * gradient[count + e]
            gradient[j] = slope
        if not leap:
            start = log_p - _set_velocity(space, size)
        for j in range(len(q)):
            momentum[j] += (step if 0 < leap < leapfrogs else step / 2) * gradient[j]
        end = log_p - _set_velocity(space, size)
        for j in range(len(q) if leap < leapfrogs else 0):
            trial[j] += step * space.velocity[j]
        for j in range(count if leap < leapfrogs else 0):
            move, shear = step * space.velocity[j], tuning.shear[j]
            for e in range(len(shear)):
                trial[count + e] -= shear[e] * move
    if end - start > -rng.standard_exponential():
        copy(q, trial)
    return end - start
