"""Laying out theta, the group effects and coefficients, for the sparse Cholesky factor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.rows import GroupRows

# The factor may cost this many operations per entry of the design, or this many in all.
_WORK_PER_ENTRY = 30
_FREE_WORK = 1_000_000


class Layout:
    """Terms with most levels come first, and the coefficients last, which keeps the factor sparse.

    Large crossed terms fill it in whatever the order. Then the blocks between terms are left out
    of the curvature, `is_whole` is False, and the factor serves only to whiten.
    """

    def __init__(self, groups: Sequence[GroupRows], x: Floats) -> None:
        from scipy import sparse

        self.groups = sorted(groups, key=lambda group: -len(group.term.levels))
        sizes = [len(g.term.levels) * len(g.term.effects) for g in self.groups]
        self.firsts = np.cumsum([0, *sizes])
        self.size = int(self.firsts[-1]) + x.shape[1]
        places = [
            first + g.codes[:, None] * g.z.shape[1] + np.arange(g.z.shape[1])
            for first, g in zip(self.firsts, self.groups, strict=False)
        ]
        places.append(np.broadcast_to(np.arange(self.firsts[-1], self.size), x.shape))
        self.columns = np.ascontiguousarray(np.hstack(places), dtype=np.int64)
        self.values = np.ascontiguousarray(np.hstack([*(g.z for g in self.groups), x]))

        def matrix(values: Floats) -> Any:
            starts = np.arange(len(x) + 1) * values.shape[1]
            return sparse.csr_array(
                (values.ravel(), self.columns.ravel(), starts), (len(x), self.size)
            )

        self.design, ones = matrix(self.values), matrix(np.ones_like(self.values))
        # A level whose rows are all held out still has its prior.
        own = [
            sparse.kron(sparse.eye_array(len(g.term.levels)), np.ones((g.z.shape[1],) * 2), "coo")
            for g in self.groups
        ]
        priors = sparse.block_diag([*own, sparse.coo_array((x.shape[1],) * 2)])
        touching = sparse.tril(ones.T @ ones + priors).tocoo()
        # The coefficients share a block with the largest term.
        self.block = np.r_[np.arange(len(sizes)).repeat(sizes), np.zeros(x.shape[1], dtype=int)]
        budget = max(_FREE_WORK, _WORK_PER_ENTRY * self.values.size) if len(sizes) > 1 else np.inf
        pattern = _filled_in(touching.tocsc(), budget)
        self.is_whole = pattern is not None
        if pattern is None:
            touching.data *= self.block[touching.row] == self.block[touching.col]
            touching.eliminate_zeros()
            pattern = _filled_in(touching.tocsc(), np.inf)
        assert pattern is not None
        self.starts, self.rows = pattern

    def quadratic(self, weights: Floats, at: Floats) -> tuple[Floats, Floats]:
        """H = W' diag(weights) W on the factor's pattern, and H times `at`."""
        from scipy import sparse

        product = (self.design.T @ self.design.multiply(weights[:, None])).tocsr()
        columns = np.arange(self.size).repeat(np.diff(self.starts))
        entries = np.asarray(product[self.rows, columns]).ravel()
        lower = self.triangle(entries)
        return entries, (lower + sparse.triu(lower.T, 1)) @ at

    def triangle(self, entries: Floats) -> Any:
        from scipy import sparse

        return sparse.csc_array((entries, self.rows, self.starts), (self.size, self.size))


def _filled_in(lower: Any, budget: float) -> tuple[Ints, Ints] | None:
    """The factor's pattern: each column passes its rows on to the first of them."""
    inherited: dict[int, set[int]] = {}
    starts, indices = lower.indptr.tolist(), lower.indices.tolist()
    columns = []
    for j in range(lower.shape[0]):
        column = sorted(inherited.pop(j, set()).union(indices[starts[j] : starts[j + 1]]))
        columns.append(column)
        budget -= len(column) ** 2 / 2
        if budget < 0:
            return None
        if len(column) > 1:
            inherited.setdefault(column[1], set()).update(column[1:])
    return np.cumsum([0, *map(len, columns)], dtype=np.int64), np.concatenate(
        columns, dtype=np.int64
    )
