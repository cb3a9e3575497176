"""A linear mixed model, reduced to the sums of squares and products that the samplers need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from credibly.arrays import Floats, Ints, qr_triangle
from credibly.model import BlockDraws, Model, Posterior
from credibly.model.blocks import LatentBlock
from credibly.rows import MEAN

# Nearly all draws of sigma must lie this far above the least that can be computed with.
_MARGIN = 30


@dataclass(frozen=True, eq=False)
class Factor:
    """A grouping factor: the random-effect terms that share their levels.

    `codes` has each row's level, and `z` the terms' columns as effects x rows.
    """

    blocks: list[LatentBlock]
    codes: Ints
    z: Floats

    @property
    def levels(self) -> int:
        return len(self.blocks[0].term.levels)

    @property
    def effects(self) -> int:
        return len(self.z)

    @property
    def size(self) -> int:
        return self.levels * self.effects

    @cached_property
    def places(self) -> list[tuple[LatentBlock, slice]]:
        """Each term, with its slice of the factor's effects."""
        ends = np.cumsum([len(block.term.effects) for block in self.blocks]).tolist()
        return list(zip(self.blocks, map(slice, [0, *ends], ends), strict=False))

    def parents_in(self, other: "Factor") -> Ints | None:
        """Return the level of `other` that each level is nested in, or None if they are crossed."""
        parents = np.zeros(self.levels, np.intp)
        parents[self.codes] = other.codes
        return parents if np.array_equal(parents[self.codes], other.codes) else None

    @cached_property
    def design(self) -> Any:
        """The sparse matrix Z', with a row for each level of each effect in turn."""
        from scipy.sparse import csc_array

        # Narrow indices keep more of the tables of products in the processor's cache.
        kind = np.int32 if max(self.z.size, self.size) < 2**31 else np.int64
        places = (self.codes[:, None] + self.levels * np.arange(self.effects)).astype(kind)
        starts = self.effects * np.arange(len(self.codes) + 1, dtype=kind)
        return csc_array((self.z.T.ravel(), places.ravel(), starts), (self.size, len(self.codes)))


class SumsOfProducts:
    """A model's factors, and its `columns`: the coefficients' and then the outcome.

    Sums of products lose digits, so the coefficients are measured from a rough estimate, along
    axes that make their columns nearly orthogonal. Their log prior is -v'Pv / 2, where v is those
    coordinates followed by -1, and P is `prior`. `noise` is a rough upper guess at sigma.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.factors = model, _factors(model)
        rows, (means, sds) = model.linear_rows, model.normal_priors()
        self.weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        self.count = float(self.weights.sum())
        y, roots = rows.y_less_offset, np.sqrt(self.weights)
        spread = float(y.std() or np.abs(y).max() or 1)

        def scaled(block: slice, x: Floats) -> Floats:
            return np.column_stack([x * sds, y[block] - x @ means]) * roots[block, None] / spread

        stacked = np.vstack([qr_triangle(rows.x, scaled), np.eye(len(sds) + 1)])
        triangle = qr_triangle(stacked, lambda _, block: block)
        axes = np.linalg.inv(triangle[:-1, :-1])
        estimate = axes @ triangle[:-1, -1]
        self._origin, self._axes = means + sds * estimate, sds[:, None] * axes
        self.columns = np.column_stack([rows.x @ self._axes, y - rows.x @ self._origin])
        standardised = np.column_stack([axes, -estimate])
        self.prior = standardised.T @ standardised
        squares, eps = float(self.weights @ self.columns[:, -1] ** 2), float(np.finfo(float).eps)
        self.noise = float(np.sqrt(squares / self.count)) or spread
        # Below this, the rounding of the outcome or of its squares would decide the likelihood.
        self.least_sigma = max(float(np.sqrt(eps * squares)), 2 * eps * float(np.abs(y).max()))

    def resolves(self, sigma: Floats) -> bool:
        """Return whether sums of squares keep enough digits to measure so small a sigma."""
        return bool(np.quantile(sigma, 0.01) > _MARGIN * self.least_sigma)

    def nest_from(self, first: Factor) -> list[Factor]:
        """Return a factor and those that it is nested in, each within the next."""
        nest = [first]
        for other in self.factors[self.factors.index(first) + 1 :]:
            if nest[-1].parents_in(other) is not None:
                nest.append(other)
        return nest

    def by_level(self, factor: Factor, columns: Floats) -> Floats:
        """Return Z'W times `columns` for a factor, as effects x columns x levels."""
        sums = factor.design @ (columns * self.weights[:, None])
        return np.ascontiguousarray(sums.reshape(factor.effects, factor.levels, -1).swapaxes(1, 2))

    def crossed(self, first: Sequence[Factor], second: Sequence[Factor]) -> Any:
        """Return the sparse cross-product Z₁'WZ₂ of two lists of factors."""
        from scipy.sparse import vstack

        left, right = (vstack([each.design for each in side], "csr") for side in (first, second))
        right.data = right.data * self.weights[right.indices]
        return (left @ right.T).tocsc()

    def empty_effects(self, draws: int) -> dict[str, Floats]:
        """Return an empty array for each term's draws, shaped as a `Posterior` holds them."""
        terms = {block.key: block.term for block in self.model.latent}
        return {k: np.empty((len(t.levels), len(t.effects), draws)) for k, t in terms.items()}

    def posterior(
        self,
        coordinates: Floats,
        sigma: Floats,
        roots: Mapping[Factor, Floats],
        effects: Mapping[str, Floats],
    ) -> Posterior:
        coefficients = self._origin[:, None] + self._axes @ coordinates
        blocks = {MEAN: BlockDraws.of(coefficients), "sigma": BlockDraws.of(sigma[None])}
        for factor, root in roots.items():
            for block, own in factor.places:
                blocks[block.key] = block.draws_of(effects[block.key], root[own, own])
        return Posterior(blocks)


def _factors(model: Model) -> list[Factor]:
    """Return the model's grouping factors, those with the most levels first."""
    columns = model.rows.columns
    alike: dict[tuple[int, bytes], list[LatentBlock]] = {}
    for block in model.latent:
        key = len(block.term.levels), columns[block.key].levels.tobytes()
        alike.setdefault(key, []).append(block)
    factors = [
        Factor(
            each, columns[each[0].key].levels, np.vstack([columns[b.key].values.T for b in each])
        )
        for each in alike.values()
    ]
    return sorted(factors, key=lambda factor: -factor.levels)
