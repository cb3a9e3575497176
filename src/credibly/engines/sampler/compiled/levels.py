"""Whitening, level by level, of the random effects that have many levels, and its gradient.

A level's effects are about normal, with precision C + Omega. Their mean solves a linear system with
that matrix and the right-hand side `rhs`. Omega is Σ⁻¹, and follows the sds. C does not, and `rhs`
is linear in the effects of the level's parents and in the rest of theta: `whitening` finds both
once. With K the inverse of the precision's Cholesky factor, the effects are K'(K rhs + z). That
partially non-centred parameterisation is exact however rough C and `rhs` are, and costs a few
operations for each level.
"""

import math

from credibly.arrays import Floats, Ints
from credibly.compilable import compilable
from credibly.engines.sampler.compiled.shapes import Places
from credibly.engines.sampler.compiled.target import Levels, LevelWork
from credibly.engines.sampler.compiled.vectors import add_combination, add_product, copy, dot, fill
from credibly.families.special import log


@compilable
def _of(term: Ints, effect: int) -> slice:
    """Return the places of one effect, for all the levels of a term."""
    first = term[0] + effect * term[1]
    return slice(first, first + term[1])


@compilable
def invert_roots(curvature: Floats, terms: Ints, priors: Floats, work: LevelWork) -> float:
    """Fill in each level's K, a line at a time, and return the sum of log |K|."""
    total, inverse, line = 0.0, work.inverse, work.scratch
    for t in range(len(terms)):
        term = terms[t]
        for i in range(term[2]):
            own, first = _of(term, i), _of(term, 0)
            diagonal = inverse[i][own]
            copy(diagonal, curvature[i][own])
            for j in range(i):
                entry = line[j][first]
                fill(entry, 0.0)
                for k in range(j + 1):
                    known, data = inverse[k][_of(term, j)], curvature[k][own]
                    prior = priors[t, i, k]
                    for level in range(len(entry)):
                        entry[level] += known[level] * (data[level] + prior)
                add_product(diagonal, -1.0, entry, entry)
            prior = priors[t, i, i]
            for level in range(len(diagonal)):
                diagonal[level] = 1 / math.sqrt(diagonal[level] + prior)
                total += log(diagonal[level])
            for j in range(i):
                entry = inverse[j][own]
                fill(entry, 0.0)
                for k in range(j, i):
                    factor, known = line[k][first], inverse[j][_of(term, k)]
                    for level in range(len(entry)):
                        entry[level] -= diagonal[level] * factor[level] * known[level]
    return total


@compilable
def _add_k_times(
    into: Floats, inverse: Floats, term: Ints, vector: Floats, is_transposed: int
) -> None:
    """Add K or K' times a vector, in every level of one term."""
    for i in range(term[2]):
        for j in range(i + 1):
            row, column = (j, i) if is_transposed else (i, j)
            entries = inverse[j][_of(term, i)]
            add_product(into[_of(term, row)], 1.0, entries, vector[_of(term, column)])


@compilable
def _links_to(levels: Levels, term: int) -> tuple[Places, Places, Floats]:
    """Return the children, parents and weights of the links to one term's effects."""
    own = slice(levels.link_starts[term], levels.link_starts[term + 1])
    return levels.children[own], levels.parents[own], levels.links[own]


@compilable
def unwhiten_levels(levels: Levels, terms: Ints, work: LevelWork, z: Floats, theta: Floats) -> None:
    """Fill in these terms' part of theta, from the rest of it, parents before their children."""
    rhs, whitened = work.rhs, work.whitened
    copy(rhs, levels.linear)
    add_combination(rhs, -1.0, theta[len(rhs) :], levels.shift)
    fill(whitened, 0.0)
    fill(theta[: len(rhs)], 0.0)
    for t in range(len(terms) - 1, -1, -1):
        children, parents, weights = _links_to(levels, t)
        for a in range(len(weights)):
            rhs[children[a]] -= weights[a] * theta[parents[a]]
        own = slice(terms[t, 0], terms[t, 0] + terms[t, 1] * terms[t, 2])
        # K times the rhs; then K' times that plus z.
        for stage, (into, vector) in enumerate(((whitened, rhs), (theta, whitened))):
            _add_k_times(into, work.inverse, terms[t], vector, stage)
            total, noise = whitened[own], z[own]
            for j in range(0 if stage else len(total)):
                total[j] += noise[j]


@compilable
def back_through_levels(
    levels: Levels, terms: Ints, work: LevelWork, d_theta: Floats, d_z: Floats
) -> None:
    """Carry the gradient in these terms' effects to their z, and to the later places of theta."""
    d_rhs = work.rhs
    fill(d_rhs, 0.0)
    fill(d_z[: len(d_rhs)], 0.0)
    for t in range(len(terms)):
        for stage, (into, vector) in enumerate(((d_z, d_theta), (d_rhs, d_z))):
            _add_k_times(into, work.inverse, terms[t], vector, stage)
        children, parents, weights = _links_to(levels, t)
        for a in range(len(weights)):
            d_theta[parents[a]] -= weights[a] * d_rhs[children[a]]
    for j in range(len(levels.shift)):
        d_theta[len(d_rhs) + j] -= dot(levels.shift[j], d_rhs)


@compilable
def back_through_roots(
    terms: Ints, work: LevelWork, z: Floats, d_z: Floats, d_priors: Floats
) -> None:
    """Add to the gradient in Omega what passes through each level's K, which is -K'WK.

    With y for K rhs + z, W is symmetric, and for i >= j has the entries
    (d_z[i] (y[j] - z[j]) + d_z[j] y[i] + [i = j]) / 2. `scratch` holds a line of WK, and one of W.
    """
    inverse, line, y = work.inverse, work.scratch, work.whitened
    for t in range(len(terms)):
        term, first = terms[t], _of(terms[t], 0)
        entry = line[term[2]][first]
        for i in range(term[2]):
            for j in range(term[2]):
                high, low, one = _of(term, max(i, j)), _of(term, min(i, j)), 1.0 if i == j else 0.0
                d_high, d_low, y_high, y_low, z_low = d_z[high], d_z[low], y[high], y[low], z[low]
                for at in range(len(entry)):
                    entry[at] = d_high[at] * (y_low[at] - z_low[at]) + d_low[at] * y_high[at] + one
                fill(line[j][first], 0.0)
                for b in range(min(i, j) + 1):
                    add_product(line[b][first], 0.5, entry, inverse[b][_of(term, j)])
            for a in range(i + 1):
                for b in range(a + 1):
                    d_priors[t, a, b] -= dot(inverse[a][_of(term, i)], line[b][first])
                    d_priors[t, b, a] = d_priors[t, a, b]
