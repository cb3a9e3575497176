"""The latent field theta given the scalars: its prior, its whitening, and their gradients.

With prior precision Q, theta is about normal with precision A = H + Q = LL' and mean A⁻¹h. In a
collapsed model that is exact. Otherwise the sampler moves z, where theta = L'⁻¹(L⁻¹h + z). This is
a partially non-centred parameterisation (Papaspiliopoulos, Roberts and Sköld, 2007): it is exact
however rough H is, and leaves no funnel whether the groups have many rows or few.

Random effects with many levels stay out of that factor. `levels` has their whitening.
"""

from credibly.arrays import Floats, Ints
from credibly.compilable import compilable
from credibly.engines.sampler.compiled.sparse import (
    factorise,
    solve_lower,
    solve_upper,
    subtract_outer,
    unfactorise,
)
from credibly.engines.sampler.compiled.target import Entries, Latent, Work
from credibly.engines.sampler.compiled.vectors import add_multiple, copy, dot, fill


@compilable
def unwhiten(latent: Latent, work: Work, scale: float, z: Floats) -> float:
    """Fill in L, L⁻¹h and their part of theta, and return -log |L|. An empty z gives the mean.

    H and h are multiplied by `scale`.
    """
    starts, factor, solved, prior = latent.starts, work.factor, work.solved, latent.prior
    apart = len(latent.levels.linear)
    for a in range(len(factor)):
        factor[a] = scale * latent.curvature[a]
    for j in range(len(solved)):
        solved[j] = scale * latent.linear[j]
    fixed = len(solved) - len(latent.precision)
    for j in range(len(latent.precision)):
        factor[starts[fixed + j]] += latent.precision[j]
        solved[fixed + j] += latent.precision[j] * latent.mean[j]
    for k in range(len(work.weights)):
        for e in range(prior.starts[k], prior.starts[k + 1]):
            factor[prior.in_factor[e]] += work.weights[k] * prior.values[e]

    total = -factorise(starts, latent.rows, factor)
    solve_lower(starts, latent.rows, factor, solved)
    rest = work.theta[apart:]
    for j in range(len(rest)):
        rest[j] = solved[j] + (z[apart + j] if len(z) else 0.0)
    solve_upper(starts, latent.rows, factor, rest)
    return total


@compilable
def effects_prior(large: Ints, prior: Entries, work: Work) -> float:
    """Return -u'Qu / 2 for the latent effects u, and add its gradient to those in Q and theta."""
    total, theta, d_theta = 0.0, work.theta, work.d_theta
    for term in range(len(large)):
        start, levels, width = large[term]
        for i in range(width):
            own = slice(start + i * levels, start + (i + 1) * levels)
            for j in range(width):
                other = theta[start + j * levels : start + (j + 1) * levels]
                product, precision = dot(theta[own], other), work.precisions[term, i, j]
                add_multiple(d_theta[own], -precision, other)
                work.d_precisions[term, i, j] -= 0.5 * product
                total -= 0.5 * product * precision
    for k in range(len(work.weights)):
        weight, product = work.weights[k], 0.0
        for e in range(prior.starts[k], prior.starts[k + 1]):
            row, column = prior.rows[e], prior.columns[e]
            value = prior.values[e] * (0.5 if row == column else 1.0)
            product += value * theta[row] * theta[column]
            d_theta[row] -= weight * value * theta[column]
            d_theta[column] -= weight * value * theta[row]
        work.d_weights[k] -= product
        total -= weight * product
    return total


@compilable
def back_through_factor(latent: Latent, work: Work, d_z: Floats) -> None:
    """Carry the gradient in theta to z, and add to that in Q's weights what passes through L.

    A collapsed model has no z. `d_factor` is left with the gradient in A.
    """
    apart, prior = len(latent.levels.linear), latent.prior
    starts, d_factor, d_linear = latent.starts, work.d_factor, work.theta
    if len(d_z):
        d_linear = work.d_theta[apart:]
        solve_lower(starts, latent.rows, work.factor, d_linear)
        copy(d_z[apart:], d_linear)
    if not len(work.weights):
        return
    if len(d_z):
        solve_upper(starts, latent.rows, work.factor, d_linear)
    fill(d_factor, 0.0)
    subtract_outer(starts, latent.rows, d_factor, work.theta[apart:], d_z[apart:])
    subtract_outer(starts, latent.rows, d_factor, d_linear, work.solved)
    for j in range(len(work.solved)):
        d_factor[starts[j]] -= 1 / work.factor[starts[j]]
    unfactorise(starts, latent.rows, work.factor, d_factor)
    for k in range(len(work.weights)):
        total = 0.0
        for e in range(prior.starts[k], prior.starts[k + 1]):
            total += d_factor[prior.in_factor[e]] * prior.values[e]
        work.d_weights[k] += total
