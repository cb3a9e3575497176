"""Errors whose precision changes with the parameters: a formula for sigma, or a correlation.

The precision is a weighted sum of fixed sparse matrices, since rows of the same kind are whitened
alike. So is every sum of products that it weights, and the rows are read only once.
"""

from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Floats, Ints
from credibly.engines.mixed.sums import SumsOfProducts
from credibly.engines.mixed.variances import Scalar
from credibly.model import BlockDraws
from credibly.stats.distinct import distinct_rows

# A map with a smaller share of nonzero entries is quicker as a sparse matrix.
_SPARSE_SHARE = 0.1


class ErrorPrecision:
    """The errors' precision, in units of 1 / sigma², as a function of its `parameters`.

    Those are the coefficients of sigma's formula, and then the correlation's parameters. Entry k of
    the precision joins the rows `left[k]` and `right[k]`, and takes the weight `kinds[k]`.
    """

    def __init__(self, sums: SumsOfProducts) -> None:
        self.sums, model, count = sums, sums.model, len(sums.weights)
        self.sigma, self.correlation = model.predictor("sigma"), model.correlation
        self.parameters: list[Scalar] = []
        patterns = self._sigma_patterns() if self.sigma.blocks else np.zeros(count, np.intp)
        self._coefficients = len(self.parameters)
        rows: Ints = np.arange(count)[:, None]
        kinds: Ints = np.zeros(count, np.intp)
        if self.correlation:
            earlier, kinds = self.correlation.lags
            rows = np.column_stack([rows, earlier])
            self.parameters += [Scalar(name, 0.0, 1.0) for name in self.correlation.names]
        self._own = slice(self._coefficients, len(self.parameters))

        table = np.column_stack([kinds, np.where(rows >= 0, patterns[rows], -1)])
        distinct, codes = distinct_rows(table)
        self._kinds, self._patterns = distinct[:, 0].astype(int), distinct[:, 1:].astype(int)
        self._counts = np.bincount(codes, model.rows.weights).astype(float)
        # Whitening a row takes a multiple of each of its `rows`, and each pair makes an entry.
        is_pair = np.tril((self._patterns[:, :, None] >= 0) & (self._patterns[:, None] >= 0))
        self._pairs = np.nonzero(is_pair)
        numbers = np.where(is_pair, is_pair.cumsum().reshape(is_pair.shape) - 1, -1)
        numbers = np.maximum(numbers, numbers.swapaxes(1, 2))
        self.size, entries = len(self._pairs[0]), []
        roots = np.sqrt(sums.weights)
        for a, b in np.ndindex(rows.shape[1], rows.shape[1]):
            own = np.flatnonzero(numbers[codes, a, b] >= 0)
            entries.append((rows[own, a], rows[own, b], numbers[codes[own], a, b]))
        self.left, self.right, self.kinds = map(np.concatenate, zip(*entries, strict=True))
        self._entries = roots[self.left] * roots[self.right]
        y = np.abs(sums.columns[:, -1])
        self._squares = np.bincount(self.kinds, self._entries * y[self.left] * y[self.right])

    def _sigma_patterns(self) -> Ints:
        """Keep the distinct rows of sigma's formula, and return which of them each row has."""
        model, block = self.sums.model, self.sigma.coefficients
        x = model.rows.columns[block.key].values
        offset = model.rows.offsets.get("sigma", np.zeros(len(x)))
        distinct, patterns = distinct_rows(np.column_stack([x, offset]))
        self._x, self._offset = distinct[:, :-1], distinct[:, -1:]
        level = self.sigma.link.forward(self.sums.noise) - self._offset[:, 0]
        starts, sizes = np.linalg.lstsq(self._x, level)[0], np.sqrt((self._x**2).mean(axis=0))
        units = 1 / np.where(sizes > 0, sizes, 1)
        self.parameters += map(Scalar, block.names, starts, units)
        return patterns

    def is_independent_across(self, codes: Ints) -> bool:
        """Return whether errors in different levels of a factor are independent."""
        return np.array_equal(codes[self.left], codes[self.right])

    def at(self, values: Floats) -> tuple[Floats, Floats]:
        """Return kinds x points of weights, and half the log determinant of the precision."""
        shares: Floats = np.ones((1, 1, 1))
        if self.correlation:
            shares = self.correlation.whitening(values[self._own])[self._kinds]
        if self.sigma.blocks:
            sigmas = self.sigma.link.mean(self._x @ values[: self._coefficients] + self._offset)
            shares = shares * (self.sums.unit / sigmas)[self._patterns]
        log_determinant = self._counts @ np.log(shares[:, 0])
        if not self.correlation:
            return shares[:, 0] ** 2, log_determinant
        kinds, a, b = self._pairs
        return shares[kinds, a] * shares[kinds, b], log_determinant

    def least_sigma(self, weights: Floats) -> Floats:
        """Return the sigma below which rounding in the sums would decide the likelihood."""
        return np.sqrt(np.finfo(float).eps * (self._squares @ np.abs(weights)))

    def draws(self, values: Floats) -> dict[str, BlockDraws]:
        """Return the draws of its blocks, from values that start with its `parameters`'."""
        blocks = {}
        if self.sigma.blocks:
            blocks[self.sigma.coefficients.key] = BlockDraws.of(values[: self._coefficients])
        if self.correlation:
            blocks[self.correlation.key] = self.correlation.draws_of(values[self._own])
        return blocks

    def products(self, z: Floats, codes: Ints, columns: Floats) -> "WeightedSums":
        """Return the sums of each row of `z` times each of `columns`, within the levels `codes`."""
        from scipy.sparse import csr_array

        slots, keys = pd.factorize(codes[self.left] * self.size + self.kinds)
        order, starts = np.argsort(slots, kind="stable"), np.r_[0, np.bincount(slots).cumsum()]
        left, right, entries = self.left[order], self.right[order], self._entries[order]
        columns, sums = np.ascontiguousarray(columns), []
        for row in z:
            adder = csr_array((entries * row[left], right, starts), (len(keys), len(columns)))
            sums.append((adder @ columns).T)
        return WeightedSums(np.array(sums), keys // self.size, keys % self.size, self.size)


class WeightedSums:
    """A linear map from the weights of a `ErrorPrecision` to sums of products within some levels.

    The last axis of `sums` runs over the pairs of `levels` and `kinds` that have any entries.
    """

    def __init__(self, sums: Floats, levels: Ints, kinds: Ints, size: int) -> None:
        from scipy.sparse import coo_array

        self.shape = (*sums.shape[:2], int(levels.max()) + 1)
        rows = np.arange(sums[..., 0].size)[:, None] * self.shape[2] + levels
        self._map: Any
        if len(kinds) < _SPARSE_SHARE * size * self.shape[2]:
            places = rows.ravel(), np.tile(kinds, len(rows))
            self._map = coo_array((sums.ravel(), places), (np.prod(self.shape), size)).tocsr().T
        else:
            self._map = np.zeros((size, np.prod(self.shape)))
            self._map[kinds, rows] = sums.reshape(rows.shape)

    def at(self, weights: Floats) -> Floats:
        """Return effects x columns x points x levels, from kinds x points."""
        sums = np.ascontiguousarray(weights.T @ self._map)
        return sums.reshape(-1, *self.shape).transpose(1, 2, 0, 3)
