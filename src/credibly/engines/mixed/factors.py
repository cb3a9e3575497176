"""A linear mixed model's latent terms, as the blocks of columns Z that the samplers work with."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from credibly.arrays import Floats, Ints, SparseFactor, dense
from credibly.model import Model
from credibly.model.blocks import LatentBlock
from credibly.structure import Diagonal
from credibly.threads import one_blas_thread

# A precision with a larger share of nonzero entries is factored as a dense matrix.
_DENSE_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Factor:
    """A grouping factor: the random-effect terms that share their levels.

    `codes` has each row's level, and `z` the terms' columns as effects x rows.
    """

    is_grouping: ClassVar[bool] = True

    blocks: list[LatentBlock]
    codes: Ints
    z: Floats

    @property
    def levels(self) -> int:
        """The number of levels that are drawn."""
        return len(self.blocks[0].term.levels)

    @property
    def effects(self) -> int:
        """The number of effects in each level."""
        return len(self.z)

    @property
    def size(self) -> int:
        """The number of effects in all the levels."""
        return self.levels * self.effects

    @cached_property
    def places(self) -> list[tuple[LatentBlock, slice]]:
        """Each term, with its slice of the factor's effects."""
        ends = np.cumsum([block.term.width for block in self.blocks]).tolist()
        return list(zip(self.blocks, map(slice, [0, *ends], ends), strict=False))

    @property
    def has_diagonal_prior(self) -> bool:
        """Whether the coordinates that are drawn are all independent in the prior."""
        term = self.blocks[0].term
        return self.effects == 1 and (
            not term.hyperparameters or isinstance(term.structure, Diagonal)
        )

    def parents_in(self, other: "Factor") -> Ints | None:
        """Return the level of `other` that each level is nested in, or None if they are crossed."""
        if not (self.is_grouping and other.is_grouping):
            return None
        parents = np.zeros(self.levels, np.intp)
        parents[self.codes] = other.codes
        return parents if np.array_equal(parents[self.codes], other.codes) else None

    @cached_property
    def design(self) -> Any:
        """The matrix Z', with a row for each of the term's levels, for each effect in turn."""
        from scipy.sparse import csc_array

        if (term := self.blocks[0].term).is_basis:
            return self.z
        # Narrow indices keep more of the tables of products in the processor's cache.
        levels, rows = len(term.levels), len(self.codes)
        kind = np.int32 if self.effects * max(rows, levels) < 2**31 else np.int64
        places = (self.codes[:, None] + levels * np.arange(self.effects)).astype(kind)
        starts = self.effects * np.arange(rows + 1, dtype=kind)
        return csc_array((self.z.T.ravel(), places.ravel(), starts), (self.effects * levels, rows))

    def on_axes(self, products: Any) -> Any:
        """Turn rows that follow `design` into rows for the coordinates that are drawn."""
        return products

    def effects_from(self, drawn: Floats) -> Floats:
        """Return a term's effects from the coordinates drawn, each as levels x effects x draws."""
        return drawn


@dataclass(frozen=True, eq=False)
class StructuredFactor(Factor):
    """A latent term with related levels, as a smooth has. Its effects are u = Tv, and v is drawn.

    Where its structure has no hyperparameters, T gives v independent levels and makes Z'WZ diagonal
    (Demmler and Reinsch, 1975), so that it can be treated as a grouping factor. W has the rows'
    `weights`. A basis has its columns in `z`, and no use for `codes`.
    """

    is_grouping = False

    weights: Floats

    @property
    def levels(self) -> int:
        term = self.blocks[0].term
        return term.free_levels if term.hyperparameters else min(term.free_levels, len(term.levels))

    @property
    def effects(self) -> int:
        return self.blocks[0].term.width

    @property
    def is_diagonal(self) -> bool:
        """Whether its levels are independent of each other in the likelihood, as in the prior."""
        return self.effects == 1 and not self.blocks[0].term.hyperparameters

    @cached_property
    def has_row(self) -> Any:
        """Whether it adds anything to each row."""
        return self.z.any(axis=0)

    def shares_rows_with(self, other: "StructuredFactor") -> bool:
        """Return whether they share a row. The curves of a smooth with `by` share none."""
        return bool((self.has_row & other.has_row).any())

    @cached_property
    def spectrum(self) -> tuple[Floats, Floats]:
        """The diagonal of T'Z'WZT, and T, for a structure with no hyperparameters."""
        from scipy.linalg import eigh

        with one_blas_thread():
            root = _covariance_root(self.blocks[0].term.structure, self.levels)
        if self.effects > 1:
            return np.empty(0), root
        products: Floats
        if self.blocks[0].term.is_basis:
            products = root.T @ ((self.z * self.weights) @ self.z.T) @ root
        else:
            squares = np.bincount(self.codes, self.z[0] ** 2 * self.weights, len(root))
            scaled = root * np.sqrt(squares)[:, None]
            products = scaled.T @ scaled
            del scaled
        with one_blas_thread():
            values, vectors = eigh(products.T, overwrite_a=True, driver="evd")
        return values.clip(0), root @ vectors

    @property
    def _axes(self) -> Any:
        term = self.blocks[0].term
        return term.structure.null_space if term.hyperparameters else self.spectrum[1]

    def on_axes(self, products: Any) -> Any:
        if self._axes is None:
            return products
        levels = self._axes.shape[0]
        parts = (products[k * levels : (k + 1) * levels] for k in range(self.effects))
        return np.vstack([dense(self._axes.T @ part) for part in parts])

    def effects_from(self, drawn: Floats) -> Floats:
        if self._axes is None:
            return drawn
        return (self._axes @ drawn.reshape(len(drawn), -1)).reshape(-1, *drawn.shape[1:])


def _covariance_root(structure: Any, columns: int) -> Floats:
    """Return F, as levels x `columns`, such that FF' is a structure's covariance among levels."""
    from scipy.linalg import LinAlgError, lapack

    precision = structure.free_precision(structure.weights())
    size = precision.shape[0]
    if size == columns and (size < 1 / _DENSE_SHARE or precision.nnz > _DENSE_SHARE * size**2):
        upper, failed = lapack.dpotrf(precision.toarray("F"), overwrite_a=True)
        if failed:
            raise LinAlgError("A structure's precision is singular to within rounding.")
        return structure.constrained(lapack.dtrtri(upper, overwrite_c=True)[0])
    basis = structure.null_space
    solved = SparseFactor(precision).solve(np.eye(size) if basis is None else basis.T.toarray())
    # Constraints leave the covariance singular, which Cholesky's method bears if it pivots.
    upper, order, rank, _ = lapack.dpstrf(structure.constrained(solved).T, overwrite_a=True)
    upper[rank:] = 0
    return np.triu(upper[:columns]).T[np.argsort(order)]


def factors_of(model: Model, weights: Floats) -> list[Factor]:
    """Return the model's latent terms as factors, those with the most levels first."""
    columns, factors = model.rows.columns, list[Factor]()
    alike: dict[tuple[int, bytes], list[LatentBlock]] = {}
    for block in model.latent:
        own, term = columns[block.key], block.term
        if block.is_exchangeable:
            alike.setdefault((len(term.levels), own.levels.tobytes()), []).append(block)
        elif term.is_basis:
            by_effect = np.arange(term.size).reshape(-1, term.width).T.ravel()
            z = own.values.T if term.width == 1 else own.values.T[by_effect]
            factors.append(StructuredFactor([block], np.empty(0, np.intp), z, weights))
        else:
            factors.append(StructuredFactor([block], own.levels, own.values.T, weights))
    for each in alike.values():
        z = np.vstack([columns[block.key].values.T for block in each])
        factors.append(Factor(each, columns[each[0].key].levels, z))
    return sorted(factors, key=lambda factor: -factor.levels)
