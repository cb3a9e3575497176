"""Theta given the scalars: its prior precision, its normal approximation, and their slopes.

With prior precision Omega, theta is about normal with precision A = H + Omega = LL' and mean
A^-1 h. In a collapsed model that is exact. Otherwise the sampler moves z, where
theta = L'^-1 (L^-1 h + z): a change of variables that is exact however rough H is, and that
leaves no funnel whether the groups have many rows or few.
"""

import math

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.engines.sampler.compiled.sparse import clear, factorise, solve_lower, solve_upper
from credibly.engines.sampler.compiled.target import Target


@compilable
def _fill_root(root: Floats, values: Floats, first: int, size: int, correlations: int) -> None:
    """The covariance's Cholesky factor, from the sds and partial correlations at `first`."""
    partial = first + size
    for i in range(size):
        left = values[first + i]
        for j in range(i if correlations else 0):
            root[i, j] = values[partial] * left
            left *= math.sqrt(1 - values[partial] ** 2)
            partial += 1
        root[i, i] = left


@compilable
def condition(target: Target, scale: float) -> float:
    """Fill in L and L^-1 h, with H and h times `scale`. Returns log |Omega| / 2 - log |L|."""
    latent, work = target.latent, target.work
    starts, factor, solved = latent.starts, work.factor, work.solved
    for a in range(len(factor)):
        factor[a] = scale * latent.curvature[a]
    for j in range(len(solved)):
        solved[j] = scale * latent.linear[j]
    fixed = len(solved) - len(latent.precision)
    for j in range(len(latent.precision)):
        factor[starts[fixed + j]] += latent.precision[j]
        solved[fixed + j] += latent.precision[j] * latent.mean[j]

    total = 0.0
    for term in range(len(latent.terms)):
        start, levels, size, correlations, first = latent.terms[term]
        root, inverse, precision = work.roots[term], work.inverse_roots[term], work.precisions[term]
        _fill_root(root, work.values, first, size, correlations)
        for j in range(size):
            total -= levels * math.log(root[j, j])
            for i in range(j, size):
                entry = 1.0 if i == j else 0.0
                for k in range(j, i):
                    entry -= root[i, k] * inverse[k, j]
                inverse[i, j] = entry / root[i, i]
        for j in range(size):
            for i in range(j, size):
                entry = 0.0
                for k in range(i, size):
                    entry += inverse[k, i] * inverse[k, j]
                precision[i, j] = precision[j, i] = entry
                for level in range(levels):
                    factor[starts[start + level * size + j] + i - j] += entry
    total -= factorise(starts, latent.rows, factor)
    solve_lower(starts, latent.rows, factor, solved)
    return total


@compilable
def unwhiten(target: Target, z: Floats) -> None:
    """Fill in theta. An empty z gives the mean."""
    work = target.work
    for j in range(len(work.theta)):
        work.theta[j] = work.solved[j] + (z[j] if len(z) else 0.0)
    solve_upper(target.latent.starts, target.latent.rows, work.factor, work.theta)


@compilable
def effects_prior(target: Target) -> float:
    """-b'Omega b / 2 over the group effects b, whose slope is added to `d_theta`."""
    work, total = target.work, 0.0
    for term in range(len(target.latent.terms)):
        start, levels, size, _, _ = target.latent.terms[term]
        for at in range(start, start + levels * size, size):
            for i in range(size):
                pull = 0.0
                for j in range(size):
                    pull += work.precisions[term, i, j] * work.theta[at + j]
                total -= 0.5 * pull * work.theta[at + i]
                work.d_theta[at + i] -= pull
    return total


@compilable
def add_covariance_slopes(target: Target, prior_weight: float) -> None:
    """Carry the slopes in A, which `d_factor` holds, back to the sds and partial correlations.

    Those of log |Omega| / 2 are added, and `prior_weight` times those of `effects_prior`.
    """
    latent, work = target.latent, target.work
    for term in range(len(latent.terms)):
        start, levels, size, correlations, first = latent.terms[term]
        d_precision = work.d_precisions[term]
        for i in range(size):
            clear(d_precision[i])
        for at in range(start, start + levels * size, size):
            for j in range(size):
                for i in range(j, size):
                    slope = work.d_factor[latent.starts[at + j] + i - j] * (1.0 if i == j else 0.5)
                    d_precision[i, j] += (
                        slope - 0.5 * prior_weight * work.theta[at + i] * work.theta[at + j]
                    )
                    d_precision[j, i] = d_precision[i, j]

        # For the root R, with K = R^-1: dR = -2 Omega dOmega K', less levels / R on the diagonal.
        # By now d_theta has been used, and is free to hold a row of dR.
        root, d_root, partial = work.roots[term], work.d_theta, first + size
        for i in range(size):
            for j in range(i + 1):
                d_root[j] = -levels / root[i, i] if i == j else 0.0
                for a in range(size):
                    for b in range(j + 1):
                        d_root[j] -= (
                            2
                            * work.precisions[term, i, a]
                            * d_precision[a, b]
                            * work.inverse_roots[term, j, b]
                        )
            beyond = 0.0
            for j in range(i + 1):
                beyond += d_root[j] * root[i, j]
            left = work.values[first + i]
            work.slopes[first + i] += beyond / left
            for j in range(i if correlations else 0):
                value = work.values[partial]
                beyond -= d_root[j] * root[i, j]
                work.slopes[partial] += d_root[j] * left - beyond * value / (1 - value * value)
                left *= math.sqrt(1 - value * value)
                partial += 1
