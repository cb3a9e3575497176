"""The no-U-turn sampler (Hoffman and Gelman, 2014), in its multinomial form (Betancourt, 2017)."""

import math
from typing import NamedTuple

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.compilable import compilable
from credibly.engines.sampler.compiled.density import PROGRESS, STOP, Density
from credibly.engines.sampler.compiled.shapes import Matrix, StridedMatrix
from credibly.engines.sampler.compiled.target import DIVERGENT_ENERGY, Target
from credibly.engines.sampler.compiled.vectors import add_multiple, copy, dot
from credibly.families.base import Kernel

MAX_DEPTH = 10
# What a subtree of the trajectory keeps: its end momenta, their sum, and its chosen point.
_FIRST, _LAST, _SUM, _POSITION, _GRADIENT = range(5)


class Metric(NamedTuple):
    """A square root of the inverse mass matrix, which maps a whitened step u to the coordinates.

    The scalars move by `dense` u. The rest, z, moves by `diagonal` u, lengthened along each of the
    orthonormal `directions` by its share in `stretches`; and by the scalars' move times `shear`,
    unless that is empty.
    """

    dense: Matrix
    diagonal: Floats
    shear: Matrix
    directions: Matrix
    stretches: Floats


class Tuning(NamedTuple):
    """The mass matrix, the leapfrog step size, and the thinning.

    The step size adapts by dual averaging to a `target_rate` of acceptance, unless that is 0.
    """

    metric: Metric
    step: float
    target_rate: float
    thin: int


def run_chain(
    density: Density,
    kernel: Kernel,
    target: Target,
    tuning: Tuning,
    rng: np.random.Generator,
    position: Floats,
    draws: StridedMatrix,
    gradients: StridedMatrix,
    control: Ints,
) -> tuple[float, int]:
    """Fill the columns of `draws`, and of whitened `gradients` if any, moving `position` along.

    Return the adapted step size and the number of divergences.
    """
    size = len(position)
    # Subtrees waiting to be merged, the whole trajectory first; and each end's q, p and whitened
    # gradient, and then scratch space.
    stack, ends = np.zeros((MAX_DEPTH + 2, 5, size)), np.zeros((3, 3, size))
    log_weights, log_ps = np.zeros(MAX_DEPTH + 2), np.zeros(MAX_DEPTH + 2)
    copy(stack[0, _POSITION], position)
    log_ps[0] = -math.inf
    log_step = centre = settled = math.log(tuning.step)
    shortfall, divergences = 0.0, 0

    # Iteration 0 is a step of no length, which finds the density and gradient at the start.
    for iteration in range(draws.shape[1] * tuning.thin + 1):
        step = math.exp(log_step) if iteration else 0.0
        acceptance, diverged = _transition(
            density, kernel, target, tuning, step, rng, stack, ends, log_weights, log_ps, control
        )
        if control[STOP]:
            break
        if not iteration:
            continue
        control[PROGRESS] += 1
        divergences += diverged
        if tuning.target_rate:
            shortfall += (tuning.target_rate - acceptance - shortfall) / (iteration + 10)
            log_step = centre - shortfall * math.sqrt(iteration) / 0.1
            settled += (log_step - settled) * iteration**-0.75
        if iteration % tuning.thin == 0:
            for j in range(size):
                draws[j, iteration // tuning.thin - 1] = stack[0, _POSITION, j]
                if gradients.shape[1]:
                    gradients[j, iteration // tuning.thin - 1] = stack[0, _GRADIENT, j]
    copy(position, stack[0, _POSITION])
    return math.exp(settled), divergences


@compilable
def _transition(
    density: Density,
    kernel: Kernel,
    target: Target,
    tuning: Tuning,
    step: float,
    rng: np.random.Generator,
    stack: Floats,
    ends: Floats,
    log_weights: Floats,
    log_ps: Floats,
    control: Ints,
) -> tuple[float, bool]:
    """Make one NUTS transition from the point in `stack[0]`, doubling until a U-turn.

    Return the mean acceptance probability, and whether the trajectory diverged.
    """
    momentum, scratch = stack[0, _SUM], ends[2, 0]
    for j in range(len(momentum)):
        momentum[j] = rng.standard_normal()
    energy = 0.5 * dot(momentum, momentum) - log_ps[0]
    for side in range(2):
        for part, source in enumerate((_POSITION, _SUM, _GRADIENT)):
            copy(ends[side, part], stack[0, source])
    log_weights[0] = 0.0
    accepted, steps = 0.0, 0

    for depth in range(MAX_DEPTH if step else 1):
        side = int(rng.random() < 0.5)
        q, p, gradient = ends[side, 0], ends[side, 1], ends[side, 2]
        copy(stack[0, _FIRST], ends[1 - side, 1])
        copy(stack[0, _LAST], p)
        signed, top = step if side else -step, 0
        for leaf in range(1, 2**depth + 1):
            add_multiple(p, signed / 2, gradient)
            _drift(tuning.metric, q, p, signed, scratch)
            top += 1
            log_ps[top] = density(kernel, target, q, scratch)
            _whiten(tuning.metric, gradient, scratch)
            add_multiple(p, signed / 2, gradient)
            log_weight = energy + log_ps[top] - 0.5 * dot(p, p)
            for part in range(5):
                copy(stack[top, part], p if part <= _SUM else q if part == _POSITION else gradient)
            steps += 1
            if not log_weight > -DIVERGENT_ENERGY or control[STOP]:
                return accepted / steps, True
            accepted += math.exp(min(log_weight, 0.0))
            log_weights[top] = log_weight

            # Each trailing zero of the leaf's number completes one more subtree.
            completed = leaf
            while top > 1 and completed % 2 == 0:
                top, completed = top - 1, completed // 2
                if _merge(stack, log_weights, log_ps, top, rng):
                    return accepted / steps, False
        if _merge(stack, log_weights, log_ps, 0, rng):
            break
    return accepted / steps, False


@compilable
def _merge(
    stack: Floats, log_weights: Floats, log_ps: Floats, at: int, rng: np.random.Generator
) -> bool:
    """Join the next subtree to the one `at`, and return whether they make a U-turn.

    The whole trajectory favours its newer half (biased progressive sampling), which carries the
    chain further.
    """
    old, new = stack[at], stack[at + 1]
    gap = log_weights[at + 1] - log_weights[at]
    joined = max(gap, 0.0) + math.log1p(math.exp(-abs(gap)))
    if rng.random() < math.exp(gap - joined if at else gap):
        copy(old[_POSITION], new[_POSITION])
        copy(old[_GRADIENT], new[_GRADIENT])
        log_ps[at] = log_ps[at + 1]
    log_weights[at] += joined

    # The whole, and each half with the nearest step of the other, must still be extending.
    a = b = c = d = e = f = 0.0
    first, last, total = old[_FIRST], old[_LAST], old[_SUM]
    new_first, new_last, new_total = new[_FIRST], new[_LAST], new[_SUM]
    for j in range(len(total)):
        whole = total[j] + new_total[j]
        early, late = total[j] + new_first[j], new_total[j] + last[j]
        a, b = a + whole * first[j], b + whole * new_last[j]
        c, d = c + early * first[j], d + early * new_first[j]
        e, f = e + late * last[j], f + late * new_last[j]
    add_multiple(total, 1.0, new_total)
    copy(last, new_last)
    return min(a, b, c, d, e, f) <= 0


@compilable
def _stretch(metric: Metric, z: Floats) -> None:
    """Lengthen z along the metric's wide directions, in place."""
    for k in range(len(metric.stretches)):
        add_multiple(z, metric.stretches[k] * dot(metric.directions[k], z), metric.directions[k])


@compilable
def _whiten(metric: Metric, into: Floats, gradient: Floats) -> None:
    """Put the gradient in whitened coordinates `into` a vector. `gradient` is overwritten."""
    count, diagonal = len(metric.dense), metric.diagonal
    own, d_z = into[count:], gradient[count:]
    for j in range(len(metric.shear)):
        gradient[j] += dot(metric.shear[j], d_z)
    for j in range(count):
        into[j] = 0.0
    for j in range(count):
        add_multiple(into[:count], gradient[j], metric.dense[j])
    _stretch(metric, d_z)
    for j in range(len(diagonal)):
        own[j] = diagonal[j] * d_z[j]


@compilable
def _drift(metric: Metric, q: Floats, p: Floats, step: float, move: Floats) -> None:
    """Make the position update of a leapfrog step. `move` is scratch space."""
    count, diagonal = len(metric.dense), metric.diagonal
    own, momentum = move[count:], p[count:]
    for j in range(count):
        move[j] = dot(metric.dense[j], p)
    for j in range(len(diagonal)):
        own[j] = diagonal[j] * momentum[j]
    _stretch(metric, own)
    for j in range(len(metric.shear)):
        add_multiple(own, move[j], metric.shear[j])
    add_multiple(q, step, move)
