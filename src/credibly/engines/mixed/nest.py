"""Block elimination of nested random effects from Henderson's mixed-model equations.

The finest factor goes first, and the effects are then drawn by back-substitution.

Each level's effects meet only those of the levels that hold it and some shared columns, of which
the last is the outcome. So nothing fills in, and the work is linear in the levels. Arrays end in
points x levels, where a point is a proposal or a chain; what all points share has just one.
Precisions are in units of 1 / sigma².
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from credibly.arrays import Floats, Ints, dense
from credibly.engines import batched
from credibly.engines.mixed.factors import Factor, StructuredFactor
from credibly.engines.mixed.sums import SumsOfProducts


def summing(codes: Ints, count: int) -> Any:
    """Return the sparse matrix that adds up rows with the same code."""
    from scipy.sparse import csc_array

    return csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (count, len(codes)))


def summed(adder: Any, values: Floats) -> Floats:
    """Apply a matrix from `summing` along the last axis of `values`."""
    sums = adder @ values.reshape(-1, values.shape[-1]).T
    return np.ascontiguousarray(sums.T).reshape(*values.shape[:-1], -1)


class Patterns:
    """The sets of levels that have the same Z'Z, and so share a posterior covariance."""

    def __init__(self, products: Floats) -> None:
        flat = np.ascontiguousarray(products.reshape(-1, products.shape[-1]).T)
        keys = flat.view(f"V{flat.strides[0]}")[:, 0]
        _, first, self.codes, counts = np.unique(keys, True, True, True)
        self.products, self.counts = products.take(first, axis=-1), 1.0 * counts
        self.adder = summing(self.codes, len(first))


@dataclass(frozen=True, eq=False)
class Stage:
    """One factor of a nest, as a step of the elimination.

    `products` are of its own columns with themselves, with those of each factor `above`, and with
    the shared ones. `above` has, for each coarser factor, the level that holds each of its own.
    """

    factor: Factor
    products: Floats
    above: list[tuple[Factor, Ints]]

    @cached_property
    def patterns(self) -> Patterns:
        return Patterns(self.products[:, : self.factor.effects])

    @cached_property
    def effects_above(self) -> int:
        return sum(factor.effects for factor, _ in self.above)

    @cached_property
    def adder(self) -> Any:
        """The sparse matrix that sums its levels within those of the next coarser factor."""
        parent, codes = self.above[0]
        return summing(codes, parent.levels)

    def eliminated(
        self, products: Floats, whitener: Floats, carried: Floats | None
    ) -> tuple[Floats | None, Floats]:
        """Return what the Schur complement of its effects takes from the later columns' products.

        The first result is for the columns above, by level of the next factor, and includes what
        was `carried` from below. The second is for the shared columns, as points x shared x shared.
        """
        above = self.effects_above
        white = batched.product(whitener, products[:, self.factor.effects :])
        shared = white[:, above:].swapaxes(1, 2)
        of_shared = (shared @ shared.swapaxes(2, 3)).sum(axis=0)
        if not above:
            return None, of_shared
        explained = batched.inner(white[:, :above], white)
        if carried is not None:
            explained += carried[self.factor.effects :, self.factor.effects :]
        return summed(self.adder, explained), of_shared

    def rhs(self, products: Floats, effects: dict[Factor, Floats], shared: Floats) -> Floats:
        """Return Z'r for each level, where r is the outcome less the coarser and shared terms.

        `shared` is points x columns: minus their coefficients, and then 1.
        """
        own = products[:, -shared.shape[1] :]
        if products.shape[2] == 1:
            rhs = shared @ own[:, :, 0]
        else:
            rhs = np.einsum("icpl,pc->ipl", own, shared)
        start = self.factor.effects
        for factor, codes in self.above:
            theirs = effects[factor].take(codes, axis=-1)
            rhs -= batched.applied(products[:, start : start + factor.effects], theirs)
            start += factor.effects
        return rhs


def stages_of(
    sums: SumsOfProducts, nest: Sequence[Factor], crossed: Sequence[Factor] = ()
) -> list[Stage]:
    """Return a nest's stages, whose shared columns are the `crossed` factors' and then `sums`'."""
    stages = []
    for k, factor in enumerate(nest):
        if isinstance(factor, StructuredFactor):
            parts = [factor.spectrum[0][None, None]]
        else:
            parts = [sums.by_level(factor, np.vstack([each.z for each in nest[k:]]).T)]
        for table in sums.crossed([factor], crossed)[0]:
            parts.append(dense(table).reshape(factor.effects, factor.levels, -1).swapaxes(1, 2))
        parts.append(sums.by_level(factor, sums.columns))
        above = [(f, codes) for f in nest[k + 1 :] if (codes := factor.parents_in(f)) is not None]
        stages.append(Stage(factor, np.concatenate(parts, axis=1)[:, :, None], above))
    return stages


def draw_effects(whitener: Floats, rhs: Floats, sigma: Floats, rng: np.random.Generator) -> Floats:
    """Draw random effects from their full conditional, given Z'r as `rhs`.

    `whitener` is the inverse Cholesky factor of their posterior precision.
    """
    noise = rng.standard_normal(rhs.shape)
    noise *= sigma
    noise += batched.applied(whitener, rhs)
    return batched.applied(whitener.swapaxes(0, 1), noise)


def shared_root(precision: Floats, sigma: Floats) -> Floats:
    """Return the Cholesky factors of points x shared x shared, whose last column is the outcome's.

    The square of the last entry is sigma² more than the least sum of squares.
    """
    precision[:, -1, -1] += sigma**2
    try:
        return np.linalg.cholesky(precision)
    except np.linalg.LinAlgError:
        return batched.cholesky(precision.transpose(1, 2, 0)).transpose(2, 0, 1)


def draw_shared(root: Floats, sigma: Floats, rng: np.random.Generator) -> Floats:
    """Draw the shared columns' coefficients. Return a row for each point: minus those, then 1."""
    shared = sigma * rng.standard_normal(root.shape[:2])
    shared[:, -1] = root[:, -1, -1]
    batched.back_substitute(root, shared)
    return shared
