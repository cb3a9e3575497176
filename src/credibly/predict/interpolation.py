"""A costly function of many rows in every draw, from its exact values at a few places.

Both methods test their own error, and decline unless it is far below Monte Carlo error.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeAlias

import numpy as np

from credibly.arrays import Floats, Ints

# Arrays by name: rows x draws, or for what all rows share, 1 x draws or just draws.
Inputs: TypeAlias = Mapping[str, Floats]
# From inputs to layers x rows x draws.
Function: TypeAlias = Callable[[Inputs], Floats]
# From a block of the rows to their values.
Interpolant: TypeAlias = Callable[[slice], Floats]

# As shares of the function's size: of a coefficient, and of a row's error over all trial draws.
_TOLERANCE, _SKELETON_TOLERANCE = 1e-7, 2e-5
# The bound on a sum's error in the worst of the extreme draws. Rows' errors mostly cancel, so the
# error of a typical draw is about a hundredth of it.
_WORST_SUM = 1e-3
# The nodes must be this many times fewer than the rows to be worth finding.
_LEAST_SAVING = 2
_FIRST_NODES, _FIRST_DRAWS = 8, 96


def rows_of(inputs: Inputs, which: slice | Ints) -> dict[str, Floats]:
    return {name: x[which] if varies(x) else x for name, x in inputs.items()}


def draws_of(inputs: Inputs, which: Ints) -> dict[str, Floats]:
    return {name: x[..., which] for name, x in inputs.items()}


def varies(values: Floats) -> bool:
    """Return True for an input that has a value for each row."""
    return values.ndim == 2 and len(values) > 1


def row_count(inputs: Inputs) -> int:
    return max(len(x) for x in inputs.values() if x.ndim == 2)


def chebyshev(function: Function, inputs: Inputs) -> Interpolant | None:
    """Return each draw's Chebyshev interpolant over the range of the one input that varies.

    The degree doubles until the last coefficients are negligible (Trefethen, 2013, chapter 8).
    """
    axes = [name for name, x in inputs.items() if varies(x)]
    if len(axes) != 1:
        return None
    x, count = inputs[axes[0]], _FIRST_NODES
    low, high = x.min(axis=0), x.max(axis=0)
    middle, half = (high + low) / 2, (high - low) / 2
    values = None
    while True:
        if _LEAST_SAVING * count > len(x):
            return None
        # Every second one of these Chebyshev points was also a point of the degree before.
        angles = np.pi * np.arange(count + 1) / count
        fresh = angles if values is None else angles[1::2]
        found = function({**inputs, axes[0]: middle + half * np.cos(fresh)[:, None]})
        if not np.isfinite(found).all():
            return None
        values = found if values is None else np.insert(values, np.arange(len(fresh)) + 1, found, 1)
        ends = np.r_[0.5, np.ones(count - 1), 0.5]
        transform = np.cos(np.outer(np.arange(count + 1), angles)) * np.outer(ends, ends)
        coefficients = transform @ values * (2 / count)
        matters = (np.abs(coefficients) > _TOLERANCE * _sizes(values)).any(axis=(0, 2))
        if not matters[-2:].any():
            break
        count *= 2
    # One more term than matters keeps small differences between rows accurate too.
    kept = coefficients[:, : np.flatnonzero(matters).max(initial=0) + 2]
    scale = 2 / np.where(half > 0, half, 1)

    def at(block: slice) -> Floats:
        twice = (x[block] - middle) * scale
        basis = np.empty((kept.shape[1], *twice.shape))
        basis[0], basis[1] = 1, twice / 2
        for degree in range(2, len(basis)):
            np.multiply(twice, basis[degree - 1], out=basis[degree])
            basis[degree] -= basis[degree - 2]
        return np.einsum("lnd,nrd->lrd", kept, basis)

    return at


def skeleton(function: Function, inputs: Inputs) -> Interpolant | None:
    """Return every row as a fixed weighted sum of a few rows, which alone meet all the draws.

    This is an interpolative decomposition (Cheng, Gimbutas, Martinsson and Rokhlin, 2005). It is
    found on trial draws, half of which are the most extreme ones, and tested on others like them.
    """
    rows, draws = row_count(inputs), next(iter(inputs.values())).shape[-1]
    if rows < _LEAST_SAVING * _FIRST_NODES or draws < 2 * _LEAST_SAVING * _FIRST_DRAWS:
        return None
    probes = np.vstack([np.atleast_2d(x)[[0, -1]] for x in inputs.values()])
    spreads = probes.std(axis=1, keepdims=True)
    distances = np.abs(probes - probes.mean(axis=1, keepdims=True)) / np.where(spreads, spreads, 1)
    extreme = np.argsort(-distances.max(axis=0), kind="stable")
    order = np.ravel([extreme, np.random.default_rng(0).permutation(extreme)], order="F")
    parts: list[Floats] = []
    tried, count = 0, _FIRST_DRAWS
    while 2 * _LEAST_SAVING * count <= draws:
        values = function(draws_of(inputs, order[tried:count]))
        if not np.isfinite(values).all():
            return None
        parts.append((values / _sizes(values)).transpose(2, 0, 1))
        chosen, weights, error = _decomposed(np.concatenate(parts))
        if _LEAST_SAVING * len(chosen) > rows:
            return None
        if error < _WORST_SUM:
            return partial(_combined, weights, function(rows_of(inputs, chosen)))
        tried, count = count, 2 * count
    return None


def _decomposed(values: Floats) -> tuple[Ints, Floats, float]:
    """Return the chosen rows of draws x layers x rows, all rows' weights, and the error.

    The error is the most by which a sum over the rows can be wrong in a tested draw, as a share of
    the sum of their sizes.
    """
    from scipy.linalg import qr, solve_triangular

    is_test = np.arange(len(values)) % 3 == 2
    trial, test = (values[which].reshape(-1, values.shape[2]) for which in (~is_test, is_test))
    triangle, pivots = qr(trial, mode="r", pivoting=True)
    if not (rank := int((np.abs(np.diag(triangle)) > _SKELETON_TOLERANCE).sum())):
        return pivots[:1], np.zeros((1, len(pivots))), float(np.abs(test).max())
    weights = np.empty((rank, len(pivots)))
    weights[:, pivots] = solve_triangular(triangle[:rank, :rank], triangle[:rank])
    errors = np.abs(test[:, pivots[:rank]] @ weights - test).sum(axis=1)
    sizes = np.maximum(np.abs(test).sum(axis=1), 1)
    return pivots[:rank], weights, float((errors / sizes).max())


def _combined(weights: Floats, exact: Floats, block: slice) -> Floats:
    return weights[:, block].T @ exact


def _sizes(values: Floats) -> Floats:
    """Return the size of each layer in each draw, though not one that is far below the others."""
    sizes = np.abs(values).max(axis=1, keepdims=True)
    return np.maximum(sizes, 1e-4 * sizes.max(axis=0) + 1e-300)
