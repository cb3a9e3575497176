"""A costly function of many rows in every draw, from its exact values at a few places.

Both methods test their own error, and decline unless it is far below Monte Carlo error.
"""

import math
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from credibly.arrays import Floats

# Arrays by name: rows x draws, or for what all rows share, 1 x draws or just draws.
Inputs: TypeAlias = Mapping[str, Floats]
# From inputs to layers x rows x draws.
Function: TypeAlias = Callable[[Inputs], Floats]
# From a block of the rows to their values.
Interpolant: TypeAlias = Callable[[slice], Floats]

# As a share of the function's size.
_TOLERANCE = 1e-7
# The nodes must be this many times fewer than the rows to be worth finding.
_LEAST_SAVING = 2
_FIRST_NODES, _MOST_AXES = 8, 2
_TRIAL_DRAWS, _FEWEST_ROWS = 96, 16


def rows_of(inputs: Inputs, which: object) -> dict[str, Floats]:
    return {name: x[which] if varies(x) else x for name, x in inputs.items()}  # type: ignore[call-overload]


def draws_of(inputs: Inputs, which: object) -> dict[str, Floats]:
    return {name: x[..., which] for name, x in inputs.items()}  # type: ignore[index]


def varies(values: Floats) -> bool:
    """Return True for an input that has a value for each row."""
    return values.ndim == 2 and len(values) > 1


def row_count(inputs: Inputs) -> int:
    return max(len(x) for x in inputs.values() if x.ndim == 2)


def chebyshev(function: Function, inputs: Inputs) -> Interpolant | None:
    """Return each draw's Chebyshev interpolant over the range of one or two inputs that vary.

    The degree doubles until the last coefficients are negligible (Trefethen, 2013, chapter 8).
    """
    axes = [name for name, x in inputs.items() if varies(x)]
    if not 0 < len(axes) <= _MOST_AXES:
        return None
    lows, highs = ([end(inputs[name], axis=0) for name in axes] for end in (np.min, np.max))
    middles, halves = (np.add(highs, lows) / 2), (np.subtract(highs, lows) / 2)
    counts = [_FIRST_NODES] * len(axes)
    while _LEAST_SAVING * math.prod(counts) <= row_count(inputs):
        angles = [np.pi * (np.arange(count) + 0.5) / count for count in counts]
        grid = np.reshape(np.meshgrid(*map(np.cos, angles), indexing="ij"), (len(axes), -1, 1))
        nodes = dict(zip(axes, middles[:, None] + halves[:, None] * grid, strict=True))
        values = function({**inputs, **nodes})
        if not np.isfinite(values).all():
            return None
        coefficients = values.reshape(len(values), *counts, -1)
        for axis, own in enumerate(angles, 1):
            cosines = np.cos(np.outer(np.arange(len(own)), own)) * 2 / len(own)
            cosines[0] /= 2
            coefficients = np.moveaxis(np.tensordot(cosines, coefficients, (1, axis)), 0, axis)
        sizes = _sizes(values).reshape(len(values), *[1] * len(axes), -1)
        matters = (np.abs(coefficients) > _TOLERANCE * sizes).any(axis=(0, -1))
        needed = [int(degrees.max(initial=0)) + 1 for degrees in np.nonzero(matters)]
        if all(need < count for need, count in zip(needed, counts, strict=True)):
            break
        counts = [count * (1 + (need == count)) for need, count in zip(needed, counts, strict=True)]
    else:
        return None
    # Two more terms than matter keep small differences between rows accurate too.
    kept = np.ascontiguousarray(coefficients[:, *(slice(need + 2) for need in needed)])
    scales = 1 / np.where(halves > 0, halves, 1)

    def at(block: slice) -> Floats:
        bases = [
            _polynomials((inputs[name][block] - middle) * scale, count)
            for name, middle, scale, count in zip(
                axes, middles, scales, kept.shape[1:], strict=False
            )
        ]
        if len(bases) == 1:
            return np.einsum("lnd,nrd->lrd", kept, bases[0])
        return np.einsum("lnrd,nrd->lrd", np.einsum("lnmd,mrd->lnrd", kept, bases[1]), bases[0])

    return at


def _polynomials(x: Floats, count: int) -> Floats:
    """Return the first Chebyshev polynomials at x, by their recurrence."""
    basis, twice = np.empty((count, *x.shape)), 2 * x
    basis[0], basis[1] = 1, x
    for degree in range(2, count):
        np.multiply(twice, basis[degree - 1], out=basis[degree])
        basis[degree] -= basis[degree - 2]
    return basis


def skeleton(function: Function, inputs: Inputs) -> Interpolant | None:
    """Return every row as a fixed weighted sum of a few rows, which alone meet all the draws.

    This is an interpolative decomposition (Cheng, Gimbutas, Martinsson and Rokhlin, 2005). It is
    found on trial draws that include the most extreme ones, and tested on as many others.
    """
    from scipy.linalg import qr, solve_triangular

    rows, draws = row_count(inputs), next(iter(inputs.values())).shape[-1]
    if rows < _FEWEST_ROWS or draws < 4 * _LEAST_SAVING * _TRIAL_DRAWS:
        return None
    probes = np.vstack([np.atleast_2d(x)[[0, -1]] for x in inputs.values()])
    spreads = probes.std(axis=1, keepdims=True)
    distances = np.abs(probes - probes.mean(axis=1, keepdims=True)) / np.where(spreads, spreads, 1)
    order = np.argsort(-distances.max(axis=0), kind="stable")
    others = np.linspace(_TRIAL_DRAWS, draws - 1, _TRIAL_DRAWS).astype(np.intp)
    values = function(draws_of(inputs, order[np.r_[:_TRIAL_DRAWS, others]]))
    if not np.isfinite(values).all():
        return None
    values = (values / _sizes(values)[:, None]).swapaxes(1, 2)
    is_test = np.arange(2 * _TRIAL_DRAWS) % 3 == 2
    trial, test = (values[:, which].reshape(-1, rows) for which in (~is_test, is_test))
    triangle, pivots = qr(trial, mode="r", pivoting=True)
    rank = max(1, int((np.abs(np.diag(triangle)) > 10 * _TOLERANCE).sum()))
    weights = np.empty((rank, rows))
    weights[:, pivots] = solve_triangular(triangle[:rank, :rank], triangle[:rank])
    error = np.abs(test[:, pivots[:rank]] @ weights - test).max()
    if _LEAST_SAVING * rank > rows or not error < 1000 * _TOLERANCE:
        return None
    exact = function(rows_of(inputs, pivots[:rank]))
    return lambda block: weights[:, block].T @ exact


def _sizes(values: Floats) -> Floats:
    """Return the size of each layer in each draw, though not one that is far below the others."""
    sizes = np.abs(values).max(axis=1)
    return np.maximum(sizes, 1e-4 * sizes.max(axis=0) + 1e-300)
