"""Group effects with a known covariance, (1 | gr(g, cov = A)): a phylogeny or a pedigree.

The effects have the covariance sd² A. A dense A often has a sparse precision once ancestors are
counted among the nodes (Hadfield and Nakagawa, 2010), and then that is used.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from credibly.arrays import Floats, Ints, dense, row_blocks
from credibly.errors import DataError, FormulaError, quoted
from credibly.formula.groups import GroupSpec
from credibly.formula.nodes import Binary, Brackets, Call, Node, Tag
from credibly.formula.related import RelatedSpec, matrix_tag
from credibly.structure import Label, Noise, Structure
from credibly.tables.matrices import LabelledMatrix

MOST_LEVELS = 20_000
# Entries that differ by less than this share of the largest variance differ only by rounding.
_ROUNDING = 1e-6
# A level's variance given the others is at least this share of its own.
_LEAST_VARIANCE = 1e-10
# A partial correlation below the first is rounding in the inverse. One below the second may be
# rounding in a file, and is taken for that if the matrix times what is left is still the identity.
_NEGLIGIBLE, _SMALL = 1e-10, 1e-4
_SPARSE = 0.2


@dataclass(frozen=True)
class KinshipSpec(RelatedSpec):
    """Random effects whose covariance among levels is a multiple of a known matrix."""

    function = "gr"

    @classmethod
    def tagged(cls, call: Node) -> Node:
        match call:
            case Brackets(Binary(bar, effects, Call("gr", given))):
                given = tuple((k, matrix_tag(n) if k == "cov" else n) for k, n in given)
                return super().tagged(Brackets(Binary(bar, effects, Call("gr", given))))
        return call

    @classmethod
    def parse(cls, call: Node, parameter: str) -> Sequence[GroupSpec]:
        match call:
            case Brackets(Binary(bar, effects, Call("gr", ((None, group), *rest)))):
                plain = GroupSpec.parse(Brackets(Binary(bar, effects, group)), parameter)
                match rest, plain:
                    case [], _:
                        return [replace(spec, call=call) for spec in plain]
                    case [("cov", Tag(matrix))], [spec]:
                        return [cls(**{**vars(spec), "call": call}, matrix=matrix)]
        raise FormulaError(
            f"In {call}: gr() stands after the bar of a group term, with one column and the name "
            "of a covariance matrix, as in (1 | gr(species, cov = A))."
        )

    @property
    def full_name(self) -> str:
        return f"gr({self.name}, cov = {self.matrix})"

    @property
    def relation(self) -> str:
        return f"with a covariance among levels that was proportional to the matrix {self.matrix}"

    def related(self, matrix: LabelledMatrix, levels: Ints) -> Structure:
        return Kinship(matrix, levels, matrix.once("precision", lambda: _precision(matrix)))


@dataclass(frozen=True, eq=False)
class Kinship(Structure):
    """The structure of some `levels`, which are rows of a known covariance `matrix`.

    `precision` is the inverse of the whole matrix.
    """

    matrix: LabelledMatrix
    levels: Ints
    precision: Any

    def matrices(self) -> Sequence[Any]:
        return [self._nodes[0]]

    def loadings(self) -> Any:
        from scipy import sparse

        precision, own = self._nodes
        if np.array_equal(own, np.arange(precision.shape[0])):
            return None
        return sparse.eye_array(precision.shape[0], format="csr")[own]

    @cached_property
    def variance(self) -> float:  # type: ignore[override]
        return float(self.matrix.values.diagonal()[self.levels].mean())

    def extend(self, label: Label, effects: Floats, noise: Noise, *hyperparameters: Any) -> Floats:
        if (row := self.matrix.positions([":".join(label)])[0]) < 0:
            raise DataError(self.matrix.lacks([":".join(label)], "the groups"))
        others, slopes, root = self._regression
        if row not in others:
            return effects[np.flatnonzero(self.levels == row)[0]]
        at = others.searchsorted(row)
        mean = (slopes[[at]] @ effects.reshape(len(effects), -1)).reshape(effects.shape[1:])
        shares = root[[at]].tocoo()
        each = zip(shares.data, others[shares.col], strict=True)
        return sum((share * noise((self.matrix.labels[k],)) for share, k in each), mean)

    has_conditionals = True

    def given_others(self, effects: Floats, *hyperparameters: Any) -> tuple[Floats, Floats]:
        precision, flat = self._among_levels(), effects.reshape(len(effects), -1)
        variances = 1 / precision.diagonal()[:, None]
        pull = precision @ flat
        pull *= -variances
        pull += flat
        return pull.reshape(effects.shape), variances

    def _among_levels(self) -> Any:
        """Return the inverse of the levels' own covariance."""
        if len(self.levels) == len(self.matrix.labels):
            return _part(self.precision, self.levels, self.levels)
        return np.linalg.inv(dense(_part(self.matrix.values, self.levels, self.levels)))

    @cached_property
    def _nodes(self) -> tuple[Any, Ints]:
        """The sparsest precision that was found, and each level's node in it."""
        from scipy import sparse

        levels, size = self.levels, len(self.matrix.labels)
        if sparse.issparse(self.precision) and self.precision.nnz < _SPARSE * len(levels) ** 2:
            order = np.r_[levels, np.setdiff1d(np.arange(size), levels)]
            return _part(self.precision, order, order), np.arange(len(levels))
        tree = _tree(dense(_part(self.matrix.values, levels, levels)))
        return tree or (sparse.csr_array(self._among_levels()), np.arange(len(levels)))

    @cached_property
    def _regression(self) -> tuple[Ints, Any, Any]:
        """The matrix's other rows, their slopes on the levels, and a root of what that leaves."""
        from scipy import sparse
        from scipy.linalg import solve_triangular

        others = np.setdiff1d(np.arange(len(self.matrix.labels)), self.levels)
        factor = np.linalg.cholesky(dense(_part(self.precision, others, others)))
        root = solve_triangular(factor, np.eye(len(others)), lower=True).T
        slopes = -root @ (root.T @ _part(self.precision, others, self.levels))
        slopes[np.abs(slopes) < _NEGLIGIBLE] = 0
        root[np.abs(root) < _NEGLIGIBLE * root.diagonal()[:, None]] = 0
        return others, sparse.csr_array(slopes), sparse.csr_array(root)


def _part(values: Any, rows: Ints, columns: Ints) -> Any:
    return values[np.ix_(rows, columns)]


def _precision(matrix: LabelledMatrix) -> Any:
    """Check a covariance matrix, and return its inverse: sparse, if most of it is 0."""
    from scipy import sparse
    from scipy.linalg.lapack import dpotrf, dpotri

    name, size = matrix.name, len(matrix.labels)
    if size > MOST_LEVELS:
        raise DataError(
            f"The matrix {name} has {size:,} levels, and the limit is {MOST_LEVELS:,}. Keep only "
            "those that are in the data or are to be predicted, with their ancestors."
        )
    values = dense(matrix.values)
    _require_covariances(matrix, values)
    # LAPACK works on the transpose, which is in its own order, so `inverse` is the only copy.
    inverse, failed = dpotrf(values.T, lower=True)
    pivots = inverse.diagonal()[: failed - 1 if failed else size]
    too_small = np.flatnonzero(pivots**2 < _LEAST_VARIANCE * values.diagonal()[: len(pivots)])
    if failed or len(too_small):
        raise _not_positive_definite(matrix, values, int(min([*too_small, len(pivots)])))
    inverse = dpotri(inverse, lower=True, overwrite_c=True)[0].T
    scales = np.sqrt(inverse.diagonal())
    for least in (_NEGLIGIBLE, _SMALL):
        rows, count = [], 0
        for block in row_blocks(size, size):
            is_kept = np.abs(inverse[block]) > least * scales[block, None] * scales
            if (count := count + 2 * int(is_kept.sum())) > _SPARSE * size**2:
                break
            rows.append(sparse.csr_array(inverse[block] * is_kept))
        else:
            upper = sparse.vstack(rows)
            result = sparse.csr_array(upper + sparse.triu(upper, 1).T)
            # Rounding leaves many entries just above the first limit, and a pedigree has few.
            is_lean = least == _NEGLIGIBLE and count < 20 * size
            if is_lean or (least == _SMALL and _is_inverse(result, values)):
                return result
    return inverse + np.triu(inverse, 1).T


def _is_inverse(precision: Any, values: Floats) -> bool:
    size = len(values)
    products = ((block, precision[block] @ values) for block in row_blocks(size, size))
    return all(np.abs(p - np.eye(len(p), size, b.start)).max() < _SMALL for b, p in products)


def _require_covariances(matrix: LabelledMatrix, values: Floats) -> None:
    name, variances = matrix.name, values.diagonal()
    for at in np.flatnonzero(variances <= 0)[:1]:
        raise DataError(
            f"The matrix {name} is not positive definite: {matrix.entry(at, at)}, and a variance "
            "must be above 0. gr() needs covariances or correlations, and not distances. For "
            f"neighbours, write car({name}, area)."
        )
    for block in row_blocks(*values.shape):
        differences = np.abs(values[block] - values[:, block].T)
        for row, j in np.argwhere(differences > _ROUNDING * variances.max())[:1]:
            i = block.start + row
            raise DataError(
                f"The matrix {name} is not symmetric: {matrix.entry(i, j)}, but "
                f"{matrix.entry(j, i)}. Check that each row has its own label."
            )


def _not_positive_definite(matrix: LabelledMatrix, values: Floats, at: int) -> DataError:
    """Return the error for a matrix whose Cholesky factor failed in row `at`."""
    correlations = values[at, :at] / np.sqrt(values[at, at] * values.diagonal()[:at])
    other, level = int(np.abs(correlations).argmax()), quoted(matrix.labels[at])
    if abs(correlations[other]) > 1 - _ROUNDING:
        cause = (
            f"{quoted(matrix.labels[other])} and {level} have a correlation of "
            f"{correlations[other]:.3g}. Correct that or, if they are the same, give them one label"
        )
    else:
        cause = (
            f"the levels before {level} leave it no variance of its own. If it was rounded, save "
            "it with more digits. If it comes from centred markers, add 0.01 to its diagonal"
        )
    return DataError(f"The matrix {matrix.name} is not positive definite: {cause}.")


def _tree(covariance: Floats) -> tuple[Any, Ints] | None:
    """Return the precision of Brownian motion on a tree with this covariance, and the tips' nodes.

    Two tips' covariance is then the depth at which they part, so single linkage finds the tree.
    Return None if there is no such tree.
    """
    from scipy import sparse
    from scipy.cluster.hierarchy import cophenet, linkage
    from scipy.spatial.distance import squareform

    tips, top = len(covariance), covariance.diagonal().max()
    distances = top - squareform(covariance, checks=False)
    if distances.min() < 0:
        return None
    merges = linkage(distances, "single")
    depths, parents = np.r_[covariance.diagonal(), top - merges[:, 2]], np.full(2 * tips - 1, -1)
    parents[merges[:, :2].astype(np.intp)] = np.arange(tips, 2 * tips - 1)[:, None]
    lengths = depths - np.where(parents < 0, 0, depths[parents])
    tolerance = min(_ROUNDING * top, _SMALL * lengths[:tips].min())
    if not (tolerance > 0 and lengths[-1] > -tolerance):
        return None
    if np.abs(cophenet(merges) - distances).max() > tolerance:
        return None
    # A branch of no length joins two nodes in one. Parents follow their children.
    is_kept = lengths > tolerance
    for node in np.flatnonzero(parents >= 0)[::-1]:
        if not is_kept[parents[node]]:
            parents[node] = parents[parents[node]]
    # The last row is for the root's parent, -1, which stays at 0.
    nodes = sparse.eye_array(2 * tips, 2 * tips - 1, format="csc")[:, is_kept].tocsr()
    kept = np.flatnonzero(is_kept)
    steps = nodes[kept] - nodes[parents[kept]]
    lengths = depths[kept] - np.r_[depths, 0][parents[kept]]
    return sparse.csr_array(steps.T @ sparse.diags_array(1 / lengths) @ steps), np.arange(tips)
