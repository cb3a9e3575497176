"""The no-U-turn sampler (Hoffman and Gelman, 2014), in its multinomial form (Betancourt, 2017)."""

import math
from typing import NamedTuple

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.compilable import compilable
from credibly.engines.sampler.compiled.density import PROGRESS, STOP, Density, Kernel
from credibly.engines.sampler.compiled.target import Target

MAX_DEPTH = 10
_DIVERGENT_ENERGY = 1000.0
# What a stretch of trajectory keeps: its end momenta, their sum, and its chosen point.
_FIRST, _LAST, _SUM, _POSITION, _GRADIENT = range(5)


class Tuning(NamedTuple):
    """A whitened step u moves the scalars by `dense` u and the rest by `diagonal` u.

    With a `goal` for the acceptance rate, the step adapts by dual averaging; with 0 it is fixed.
    """

    dense: Floats
    diagonal: Floats
    step: float
    goal: float
    thin: int


def run_chain(
    density: Density,
    kernel: Kernel,
    target: Target,
    tuning: Tuning,
    rng: np.random.Generator,
    position: Floats,
    draws: Floats,
    gradients: Floats,
    control: Ints,
) -> tuple[float, int]:
    """Fill the columns of `draws`, and of `gradients` if it has any, moving `position` along.

    Returns the adapted step and the number of divergences.
    """
    size = len(position)
    # Stretches waiting to be merged, the whole trajectory first; and each end's q, p and gradient.
    stack, ends = np.zeros((MAX_DEPTH + 2, 5, size)), np.zeros((2, 3, size))
    log_weights, heights = np.zeros(MAX_DEPTH + 2), np.zeros(MAX_DEPTH + 2)
    _copy(stack[0, _POSITION], position)
    heights[0] = density(kernel, target, position, stack[0, _GRADIENT])
    log_step = centre = settled = math.log(tuning.step)
    shortfall, divergences = 0.0, 0

    for iteration in range(1, draws.shape[1] * tuning.thin + 1):
        acceptance, diverged = _transition(
            density,
            kernel,
            target,
            tuning,
            math.exp(log_step),
            rng,
            stack,
            ends,
            log_weights,
            heights,
            control,
        )
        if control[STOP]:
            break
        control[PROGRESS] += 1
        divergences += diverged
        if tuning.goal:
            shortfall += (tuning.goal - acceptance - shortfall) / (iteration + 10)
            log_step = centre - shortfall * math.sqrt(iteration) / 0.1
            settled += (log_step - settled) * iteration**-0.75
        if iteration % tuning.thin == 0:
            for j in range(size):
                draws[j, iteration // tuning.thin - 1] = stack[0, _POSITION, j]
                if gradients.shape[1]:
                    gradients[j, iteration // tuning.thin - 1] = stack[0, _GRADIENT, j]
    _copy(position, stack[0, _POSITION])
    return math.exp(settled), divergences


@compilable
def _copy(into: Floats, values: Floats) -> None:
    for j in range(len(into)):
        into[j] = values[j]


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
    heights: Floats,
    control: Ints,
) -> tuple[float, bool]:
    """Move the point of `stack[0]`. Returns the mean acceptance, and whether it diverged."""
    energy = -heights[0]
    for j in range(stack.shape[2]):
        momentum = rng.standard_normal()
        energy += 0.5 * momentum * momentum
        stack[0, _SUM, j] = momentum
        for side in range(2):
            ends[side, 0, j], ends[side, 1, j], ends[side, 2, j] = (
                stack[0, _POSITION, j],
                momentum,
                stack[0, _GRADIENT, j],
            )
    log_weights[0] = 0.0
    accepted, steps = 0.0, 0

    for depth in range(MAX_DEPTH):
        side = int(rng.random() < 0.5)
        q, p, gradient = ends[side, 0], ends[side, 1], ends[side, 2]
        _copy(stack[0, _FIRST], ends[1 - side, 1])
        _copy(stack[0, _LAST], p)
        signed, top = step if side else -step, 0
        for leaf in range(1, 2**depth + 1):
            _kick(tuning, p, gradient, signed / 2)
            _drift(tuning, q, p, signed)
            top += 1
            heights[top] = density(kernel, target, q, gradient)
            _kick(tuning, p, gradient, signed / 2)
            gain = energy + heights[top]
            for j in range(len(p)):
                gain -= 0.5 * p[j] * p[j]
                stack[top, _FIRST, j] = stack[top, _LAST, j] = stack[top, _SUM, j] = p[j]
                stack[top, _POSITION, j], stack[top, _GRADIENT, j] = q[j], gradient[j]
            steps += 1
            if not gain > -_DIVERGENT_ENERGY or control[STOP]:
                return accepted / steps, True
            accepted += math.exp(min(gain, 0.0))
            log_weights[top] = gain

            # Each trailing zero of the leaf's number completes one more stretch.
            completed = leaf
            while top > 1 and completed % 2 == 0:
                top, completed = top - 1, completed // 2
                if _merge(stack, log_weights, heights, top, rng):
                    return accepted / steps, False
        if _merge(stack, log_weights, heights, 0, rng):
            break
    return accepted / steps, False


@compilable
def _merge(
    stack: Floats, log_weights: Floats, heights: Floats, at: int, rng: np.random.Generator
) -> bool:
    """Join the next stretch to the one `at`, and say whether the two turn back on themselves.

    The whole trajectory favours its newer half, which carries the chain further.
    """
    old, new = stack[at], stack[at + 1]
    gap = log_weights[at + 1] - log_weights[at]
    joined = max(gap, 0.0) + math.log1p(math.exp(-abs(gap)))
    if rng.random() < math.exp(gap - joined if at else gap):
        _copy(old[_POSITION], new[_POSITION])
        _copy(old[_GRADIENT], new[_GRADIENT])
        heights[at] = heights[at + 1]
    log_weights[at] += joined

    # The whole, and each half with the nearest step of the other, must still be extending.
    a = b = c = d = e = f = 0.0
    for j in range(old.shape[1]):
        whole = old[_SUM, j] + new[_SUM, j]
        early, late = old[_SUM, j] + new[_FIRST, j], new[_SUM, j] + old[_LAST, j]
        a, b = a + whole * old[_FIRST, j], b + whole * new[_LAST, j]
        c, d = c + early * old[_FIRST, j], d + early * new[_FIRST, j]
        e, f = e + late * old[_LAST, j], f + late * new[_LAST, j]
        old[_SUM, j], old[_LAST, j] = whole, new[_LAST, j]
    return min(a, b, c, d, e, f) <= 0


@compilable
def _kick(tuning: Tuning, p: Floats, gradient: Floats, step: float) -> None:
    count = len(tuning.dense)
    for i in range(count):
        for j in range(count):
            p[j] += step * tuning.dense[i, j] * gradient[i]
    for j in range(len(tuning.diagonal)):
        p[count + j] += step * tuning.diagonal[j] * gradient[count + j]


@compilable
def _drift(tuning: Tuning, q: Floats, p: Floats, step: float) -> None:
    count = len(tuning.dense)
    for i in range(count):
        move = 0.0
        for j in range(count):
            move += tuning.dense[i, j] * p[j]
        q[i] += step * move
    for j in range(len(tuning.diagonal)):
        q[count + j] += step * tuning.diagonal[j] * p[count + j]
