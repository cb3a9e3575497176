"""The log-likelihood of the field, with the priors of its coefficients and constants.

Points are coordinates x lanes. The rows are taken a tile at a time, so that they stay in the cache.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from credibly.arrays import Floats
from credibly.engines.sampler.compiler import as_argument, compiled
from credibly.engines.sampler.packing import (
    batch_of,
    kernel_floats,
    kernel_ints,
    kernel_of,
    offsets_of,
)
from credibly.engines.sampler.space import kernel_space
from credibly.engines.split import lanes
from credibly.engines.split.field import Field
from credibly.families.base import Batch

_ROWS_PER_TILE = 4096
_DIFFERENCE = 1e-5


class Quadratic(NamedTuple):
    """A second-order expansion: its `centre`, its `slope` there, and minus its Hessian, H.

    H is bordered: `inner` is its sparse block, and `border` its columns for the dense part.
    """

    centre: Floats
    slope: Floats
    inner: Any
    border: Floats


class _Tile(NamedTuple):
    """A run of rows that is small enough to stay in the cache.

    Each of the `designs` is one predictor's dense columns, their places in the field, and then the
    rows, columns and values of its sparse entries.
    """

    batch: Batch
    weights: Floats
    offsets: Floats
    designs: list[tuple[Any, ...]]


class Likelihood:
    """The part of the log posterior that does not depend on the hyperparameters.

    It holds scratch space, so each thread needs its own.
    """

    def __init__(self, field: Field, tiles: list[_Tile] | None = None) -> None:
        self.field, predictors = field, field.model.predictors
        tiles = tiles or list(_tiles(field))
        more = max(len(tile.batch.scratch) for tile in tiles)
        spaces = {shape: kernel_space(shape, more) for shape in {t.offsets.shape for t in tiles}}
        self.tiles = [t._replace(batch=t.batch._replace(**spaces[t.offsets.shape])) for t in tiles]
        formulas = list(field.designs)
        self.slots = kernel_ints(
            [
                formulas.index(k) if p.blocks else -1 - p.link.code * p.is_constant
                for k, p in enumerate(predictors)
            ]
        )
        self.constants = np.flatnonzero([p.is_constant for p in predictors])
        self.places = kernel_ints(
            [field.dense_place(predictors[k].parameter) for k in self.constants]
        )
        self.kernel = as_argument(kernel_of(field.model))
        self.add_terms = compiled(lanes.add_log_likelihood)
        self.add_multiples = compiled(lanes.add_multiples) if field.sparse_size else None

    def __call__(self, x: Floats, offset: Any = None, slopes: Any = None) -> tuple[Floats, Floats]:
        """Return the log density in each lane, and its gradient.

        An `offset` is added to the formulas' etas. The list `slopes` gains the gradients in those,
        for each tile, averaged over the lanes.
        """
        field, count, x = self.field, x.shape[1], np.ascontiguousarray(x)
        first, dense = field.latent - field.sparse_size, x[field.sparse_size :].copy()
        dense[first:], log_prior, pull_back = field.scalars.with_prior(x[field.latent :])
        constants, totals = np.zeros((2, len(self.slots) + 1, count))
        constants[self.constants] = dense[self.places]
        gradient = np.zeros(x.shape)
        d_dense = gradient[field.sparse_size :]
        for tile in self.tiles:
            etas = np.empty((len(tile.designs), len(tile.weights), count))
            for eta, (matrix, places, rows, columns, values) in zip(
                etas, tile.designs, strict=True
            ):
                np.matmul(matrix, dense[places], out=eta)
                if self.add_multiples:
                    self.add_multiples(eta, rows, columns, values, x)
            if offset is not None:
                etas += offset[:, None, None]
            self.add_terms(self.kernel, *tile[:3], self.slots, etas, constants, totals)
            for eta, (matrix, places, rows, columns, values) in zip(
                etas, tile.designs, strict=True
            ):
                d_dense[places] += matrix.T @ eta
                if self.add_multiples:
                    self.add_multiples(gradient, columns, rows, values, eta)
            if slopes is not None:
                slopes.append(etas @ np.full(count, 1 / count))
        d_dense[self.places] += totals[self.constants]
        d_dense[first:] = pull_back(d_dense[first:])
        return totals[-1] + log_prior, gradient

    def quadratic(self, x: Floats, is_far: bool = False) -> tuple[float, Quadratic]:
        """Return the mean log density at some points, and the quadratic of its mean derivatives.

        For a skewed likelihood, as of a few counts, that is nearer than the expansion at a mode. If
        x `is_far` from the posterior, each row's curvatures are clipped to those of a concave
        function.
        """
        field, here = self.field, list[Floats]()
        first, scalars, (values, gradient) = field.sparse_size, field.scalars, self(x, slopes=here)
        inner, border = sparse.csr_array((first, first)), np.zeros((field.size, field.size - first))
        curvatures, count = [], len(field.designs)
        for offset in np.diag([_DIFFERENCE * field.spreads[k] for k in field.designs]):
            self(x, offset, there := list[Floats]())
            curvatures.append(np.nan_to_num(np.hstack(here) - np.hstack(there)) / offset.sum())
        if is_far and field.model.family.quantile is not None:
            # Only the rows at a kink curve, so as in Fisher scoring each takes the mean of all.
            shares = field.rows.weights_or_ones / field.rows.weights_or_ones.sum()
            curvatures = [each.sum(axis=1, keepdims=True) * shares for each in curvatures]
        roots = np.sqrt([curvatures[a][a].clip(0) for a in range(count)])
        for a, (k, right) in enumerate(field.designs.items()):
            limit = roots[a] * roots if is_far else np.inf
            own = curvatures[a].clip(-limit, limit)
            if is_far or field.model.predictors[k].latent:
                # A level's few rows could otherwise curve the wrong way, once its sd is large.
                own[a] = roots[a] ** 2
            for weights, left in zip(own, field.designs.values(), strict=True):
                weighted = right.dense * weights[:, None]
                border[np.ix_(first + left.places, right.places)] += left.dense.T @ weighted
                if left.sparse.nnz:
                    border[:first, right.places] += left.sparse.T @ weighted
                    inner += left.sparse.T @ _scaled(right.sparse, weights)

        # Change the coefficients to their coordinates, with normals standing in for their priors.
        own = np.arange(field.latent, field.size)
        border[own, own - first] += [
            p.arguments[-1] ** -2.0 if p.lower == -np.inf else 0 for p in scalars.priors
        ]
        border[own] *= scalars.unit[:, None]
        border[:, own - first] *= scalars.unit
        for j in np.union1d(field.latent + scalars.bounded, first + self.places):
            moved = x.copy()
            moved[j] += (step := 10 * _DIFFERENCE)
            border[:, j - first] = (gradient - self(moved)[1]).mean(axis=1) / step
            border[j] = border[first:, j - first]
        return values.mean(), Quadratic(x.mean(axis=1), gradient.mean(axis=1), inner, border)


def _scaled(matrix: Any, weights: Floats) -> Any:
    """Return a sparse matrix with each row multiplied by its weight."""
    values = matrix.data * weights.repeat(np.diff(matrix.indptr))
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def _tiles(field: Field) -> Iterator[_Tile]:
    """Yield the rows in runs of equal length, packed for the compiled code."""
    model, count = field.model, len(field.rows)
    offsets = offsets_of(model.predictors, field.rows)
    length = -(-count // -(-count // _ROWS_PER_TILE))
    for own in (slice(start, start + length) for start in range(0, count, length)):
        rows, designs = field.rows[own], []
        for design in field.designs.values():
            entries = design.sparse[own].tocoo()
            places = (each.astype(np.uint32) for each in entries.coords)
            designs.append((design.dense[own], design.places, *places, entries.data))
        weights = kernel_floats(rows.weights_or_ones)
        yield _Tile(batch_of(model, rows), weights, kernel_floats(offsets[:, own]), designs)
