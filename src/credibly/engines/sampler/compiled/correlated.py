"""The compiled likelihood of any residual correlation, with normal or multivariate t errors.

The rows are in order of series and time, so a row's neighbours are those just before it. For each
pattern of neighbours, the last row c of the inverse Cholesky factor of their covariance K whitens
the row. A tape gives the entries of K, so a new kind of correlation needs no new code here.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.compilable import compilable
from credibly.engines.sampler.compiled.tape import backpropagate, replay
from credibly.engines.sampler.compiled.vectors import copy, dot, fill
from credibly.families.base import Batch
from credibly.families.special import digamma, log_gamma


class Plan(NamedTuple):
    """What the kernel knows of a correlation, which reaches it `packed` into `Batch.correlation`.

    `settings` has the number of its parameters, and 1 if the errors are t. Each row has a code in
    `patterns`. A pattern's c begins at its `starts`, and the lower triangle of its K at its
    `corners`. `entries` has the register of each entry of each K.
    """

    settings: Ints
    patterns: Ints
    starts: Ints
    corners: Ints
    entries: Ints
    steps: Ints
    registers: Floats

    def packed(self) -> Floats:
        """Return the arrays end to end as the bits of floats, after the places where they end."""
        parts = [np.ravel(part).astype(np.int64).view(float) for part in self[:-1]]
        ends = np.cumsum([len(self), *map(len, parts)]).astype(np.int64)
        return np.concatenate([ends.view(float), *parts, self.registers])

    @property
    def space(self) -> int:
        """The length of `Batch.scratch` that the kernel and its parameters take."""
        tape = 2 * len(self.registers) + 2 * len(self.steps)
        tables = 2 * self.starts[-1] + self.corners[-1] + 2 * len(self.patterns)
        return int(tape + tables + 2 * self.settings[0])


def correlated_kernel(batch: Batch, wants_gradient: bool) -> None:
    """Fill in the log-likelihood and its gradient.

    The correlation's parameters end `scratch`, and their gradient is left just before them.
    """
    words = batch.correlation.view(np.int64)
    count, is_student = words[words[0]], words[words[0] + 1]
    patterns, starts = words[words[1] : words[2]], words[words[2] : words[3]]
    corners, entries = words[words[3] : words[4]], words[words[4] : words[5]]
    steps, initial = words[words[5] : words[6]].reshape((-1, 4)), batch.correlation[words[6] :]
    free, values = _split(batch.scratch, count)
    free, d_values = _split(free, count)
    free, registers = _split(free, len(initial))
    free, d_registers = _split(free, len(initial))
    free, partials = _split(free, 2 * len(steps))
    free, c = _split(free, starts[-1])
    free, d_c = _split(free, starts[-1])
    free, factors = _split(free, corners[-1])
    free, z = _split(free, len(patterns))
    free, white = _split(free, len(patterns))

    copy(registers, initial)
    copy(registers[:count], values)
    replay(steps, registers, partials.reshape((-1, 2)))
    for k in range(len(starts) - 1):
        own, factor = c[starts[k] : starts[k + 1]], factors[corners[k] : corners[k + 1]]
        _factor(factor, len(own), registers, entries[corners[k] : corners[k + 1]])
        fill(own, 0.0)
        own[-1] = 1.0
        _solve_transposed(factor, own)
        # This saves a logarithm in each row, until the gradient needs the place.
        d_c[starts[k]] = math.log(own[-1])

    log_sigmas, d_z, precisions = batch.eta[1], batch.d_eta[0], batch.d_eta[1]
    precision, log_sigma = 0.0, math.nan
    for i in range(len(z)):
        if log_sigmas[i] != log_sigma:
            log_sigma, precision = log_sigmas[i], math.exp(-log_sigmas[i])
        precisions[i], z[i] = precision, (batch.y[i] - batch.eta[0, i]) * precision
        start, stop, total = starts[patterns[i]], starts[patterns[i] + 1], 0.0
        for a in range(start, stop):
            total += c[a] * z[i + 1 + a - stop]
        white[i] = total
        batch.log_lik[i] = d_c[start] - log_sigma - 0.5 * total * total * (1 - is_student)
    if is_student:
        _weigh_by_series(batch, patterns, starts, white)
    if not wants_gradient:
        return

    fill(d_z, 0.0)
    fill(d_c, 0.0)
    for i in range(len(z) - 1, -1, -1):
        start, stop = starts[patterns[i]], starts[patterns[i] + 1]
        for a in range(start, stop):
            d_z[i + 1 + a - stop] -= white[i] * c[a]
            d_c[a] -= white[i] * z[i + 1 + a - stop]
        d_c[stop - 1] += 1 / c[stop - 1]
        batch.d_eta[0, i], batch.d_eta[1, i] = -d_z[i] * precisions[i], -d_z[i] * z[i] - 1
    fill(d_registers, 0.0)
    for k in range(len(starts) - 1):
        own, u = c[starts[k] : starts[k + 1]], d_c[starts[k] : starts[k + 1]]
        # The gradient in K is (c'g / 2) cc' - uc', where g is that in c, and Ku = g.
        half, at = 0.5 * dot(own, u), corners[k]
        _solve(factors[at : corners[k + 1]], u)
        _solve_transposed(factors[at : corners[k + 1]], u)
        for a in range(len(own)):
            for b in range(a + 1):
                both = (2 * half * own[a] - u[a]) * own[b] - u[b] * own[a]
                d_registers[entries[at]] += both if b < a else both / 2
                at += 1
    backpropagate(steps, partials.reshape((-1, 2)), d_registers)
    copy(d_values, d_registers[:count])


@compilable
def _split(space: Floats, size: Any) -> tuple[Floats, Floats]:
    return space[: len(space) - size], space[len(space) - size :]


@compilable
def _factor(factor: Floats, size: int, registers: Floats, entries: Ints) -> None:
    """Fill in a Cholesky factor row after row, with the reciprocals of its diagonal."""
    for a in range(size):
        row = a * (a + 1) // 2
        for b in range(a + 1):
            other, total = b * (b + 1) // 2, registers[entries[row + b]]
            for j in range(b):
                total -= factor[row + j] * factor[other + j]
            factor[row + b] = total * factor[other + b] if b < a else 1 / math.sqrt(total)


@compilable
def _solve(factor: Floats, x: Floats) -> None:
    for a in range(len(x)):
        row = a * (a + 1) // 2
        for b in range(a):
            x[a] -= factor[row + b] * x[b]
        x[a] *= factor[row + a]


@compilable
def _solve_transposed(factor: Floats, x: Floats) -> None:
    for a in range(len(x) - 1, -1, -1):
        row = a * (a + 1) // 2
        x[a] *= factor[row + a]
        for b in range(a):
            x[b] -= factor[row + b] * x[a]


@compilable
def _weigh_by_series(batch: Batch, patterns: Ints, starts: Ints, white: Floats) -> None:
    """Add each series' multivariate t density to its last row, and weigh its whitened errors."""
    nu, first, size, constant, d_constant = math.exp(batch.eta[2, 0]), 0, 0, 0.0, 0.0
    fill(batch.d_eta[2], 0.0)
    for stop in range(1, len(white) + 1):
        # Only the first row of a series has no neighbour.
        if stop < len(white) and starts[patterns[stop] + 1] - starts[patterns[stop]] > 1:
            continue
        if stop - first != size:
            size = stop - first
            constant = log_gamma((nu + size) / 2) - log_gamma(nu / 2) - size / 2 * math.log(nu)
            d_constant = (nu * (digamma((nu + size) / 2) - digamma(nu / 2)) - size) / 2
        squares = dot(white[first:stop], white[first:stop])
        log_tail, weight = math.log1p(squares / nu), (nu + size) / (nu + squares)
        batch.log_lik[stop - 1] += constant - (nu + size) / 2 * log_tail
        batch.d_eta[2, stop - 1] = d_constant + (weight * squares - nu * log_tail) / 2
        for i in range(first, stop):
            white[i] *= weight
        first = stop
