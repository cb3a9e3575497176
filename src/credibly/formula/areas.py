"""Areas that are like their neighbours, car(W, area): the BYM2 model (Riebler et al., 2016).

An area's effect is sd x (sqrt(share) x a spatial field + sqrt(1 - share) x independent noise). The
field is an intrinsic conditional autoregression. In each connected part of the map it sums to 0
and has a typical variance of 1, and on an island it is noise (Freni-Sterrantino et al., 2018).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from credibly.arrays import Floats, Ints, conjugate_gradients, row_blocks
from credibly.errors import DataError, FormulaError
from credibly.formula.nodes import Call, Literal, Node, Tag, names_in
from credibly.formula.related import RelatedSpec, matrix_tag
from credibly.formula.terms import Terms
from credibly.structure import Hyperparameter, Label, Noise, Structure
from credibly.tables.matrices import LabelledMatrix

# An area's precision given the others is interpolated over this grid of the share's logit.
_LOGIT_STEP = 0.2
_TOLERANCE = 1e-7
_SMALLEST_BLOCK = 64


@dataclass(frozen=True)
class CarSpec(RelatedSpec):
    """An intercept for each area of a map, including those that no row is in."""

    function = "car"

    @classmethod
    def tagged(cls, call: Node) -> Node:
        assert isinstance(call, Call)
        place = next((at for at, (key, _) in enumerate(call.arguments) if key in (None, "M")), -1)
        each = enumerate(call.arguments)
        return Call("car", tuple((k, matrix_tag(n) if at == place else n) for at, (k, n) in each))

    @classmethod
    def parse(cls, call: Node, parameter: str) -> list[Self]:
        assert isinstance(call, Call)
        if ("type", Literal("bym2")) not in call.arguments and "type" in dict(call.arguments):
            raise FormulaError(f"In {call}: the one type is 'bym2'. Leave type out.")
        match [argument for argument in call.arguments if argument[0] != "type"]:
            case [(None | "M", Tag(matrix)), (None | "gr", area)] if names_in(area):
                return [cls(call, parameter, (area,), Terms(True, (), ()), True, None, matrix)]
        raise FormulaError(
            f"In {call}: give the name of the neighbours' matrix and then the column of areas, as "
            "in car(W, area)."
        )

    @property
    def is_sample(self) -> bool:
        """A map has all of its areas, so there is no larger population of them."""
        return False

    @property
    def fitted_levels(self) -> str:
        return "areas, with their fitted effects"

    @property
    def levels_key(self) -> str:
        return f"areas of {self.name} in {self.matrix}"

    @property
    def full_name(self) -> str:
        return f"car({self.matrix}, {self.name})"

    @property
    def relation(self) -> str:
        return (
            f"and alike among the neighbours in {self.matrix}: the sum of a scaled intrinsic "
            "conditional autoregression and independent noise, with the spatial share of their "
            "variance estimated (BYM2; Riebler et al., 2016)"
        )

    def other_levels(self, matrix: LabelledMatrix, seen: Ints) -> list[str]:
        return [matrix.labels[at] for at in np.setdiff1d(np.arange(len(matrix.labels)), seen)]

    def related(self, matrix: LabelledMatrix, levels: Ints) -> Structure:
        return Bym2(matrix, _adjacency(matrix)[levels][:, levels])


@dataclass(frozen=True, eq=False)
class Bym2(Structure):
    """The nodes are each area's noise and then its field, and an area's effect is their sum."""

    hyperparameters = (Hyperparameter("share", "beta(1, 1)", 0.5, 0, 1),)

    matrix: LabelledMatrix
    neighbours: Any

    def matrices(self) -> Sequence[Any]:
        from scipy import sparse

        one, none = sparse.eye_array(self.size), sparse.coo_array((self.size, self.size))
        return [sparse.block_diag(blocks, "csr") for blocks in ([one, none], [none, self.field])]

    def loadings(self) -> Any:
        from scipy import sparse

        return sparse.hstack([sparse.eye_array(self.size)] * 2, format="csr")

    def weights(self, *hyperparameters: Any) -> Sequence[Any]:
        (share,) = hyperparameters
        return [1 / (1 - share), 1 / share]

    def log_determinant(self, *hyperparameters: Any) -> Any:
        (share,) = hyperparameters
        return -self.size * np.log(1 - share) - (self.size - len(self._mainlands)) * np.log(share)

    def constraints(self) -> Sequence[Floats]:
        return [np.r_[np.zeros(self.size), self.parts == part] for part in self._mainlands]

    def extend(self, label: Label, effects: Floats, noise: Noise, *hyperparameters: Any) -> Floats:
        raise DataError(self.matrix.lacks([":".join(label)], "the map"))

    has_conditionals = True

    def given_others(self, effects: Floats, *hyperparameters: Any) -> tuple[Floats, Floats]:
        """Use the effects' own precision, GF + C / (1 - s), with the field integrated out.

        F is the field's precision, s the share, G the inverse of (1 - s)F + sI, and C takes the
        mean of each part.
        """
        from scipy import sparse
        from scipy.interpolate import CubicSpline
        from scipy.special import expit, logit

        shares, sizes = hyperparameters[0].clip(1e-9, 1 - 1e-9), np.bincount(self.parts)[self.parts]
        in_mean, logits = (sizes > 1) / sizes, logit(shares)
        grid = np.arange(logits.min() - _LOGIT_STEP, logits.max() + 2 * _LOGIT_STEP, _LOGIT_STEP)
        one = sparse.eye_array(self.size, format="csr")
        diagonals = [
            (1 - s * _inverse_diagonal((1 - s) * self.field + s * one) + in_mean) / (1 - s)
            for s in expit(grid)
        ]
        log_precisions = CubicSpline(grid, np.log(diagonals))
        members = sparse.csr_array((np.ones(self.size), (self.parts, np.arange(self.size))))
        means, variances = np.empty_like(effects), np.empty((self.size, len(shares)))
        order = np.argsort(shares)  # Like shares need as many steps to solve.
        for draws in (order[block] for block in row_blocks(len(order), self.size)):
            areas, share = effects[:, 0, draws], shares[draws]
            pull = self._solved(self.field @ areas, share)
            pull += in_mean[:, None] * (members @ areas)[self.parts] / (1 - share)
            variances[:, draws] = np.exp(-log_precisions(logits[draws]).T)
            means[:, 0, draws] = areas - pull * variances[:, draws]
        return means, variances

    def _solved(self, right: Floats, shares: Floats) -> Floats:
        """Solve ((1 - s)F + sI) x = `right`, with an s for each column, by conjugate gradients."""
        return conjugate_gradients(
            lambda x: (1 - shares) * (self.field @ x) + shares * x, right, _TOLERANCE**2
        )

    @property
    def size(self) -> int:
        return int(self.neighbours.shape[0])

    @cached_property
    def parts(self) -> Ints:
        """The number of the connected part of the map that each area is in."""
        from scipy.sparse.csgraph import connected_components

        return np.asarray(connected_components(self.neighbours, directed=False)[1])

    @cached_property
    def _mainlands(self) -> Ints:
        return np.flatnonzero(np.bincount(self.parts) > 1)

    @cached_property
    def field(self) -> Any:
        """The precision of the spatial field, with each part scaled (Sørbye and Rue, 2014)."""
        from scipy import sparse

        degrees = self.neighbours.sum(axis=1)
        laplacian = sparse.diags_array(degrees) - self.neighbours
        scales = sparse.diags_array(scaling_factors(laplacian, self.parts)[self.parts])
        return sparse.csr_array(scales @ laplacian + sparse.diags_array(1.0 * (degrees == 0)))


def scaling_factors(laplacian: Any, parts: Ints) -> Floats:
    """Return the geometric mean of the variances in each part of a field that sums to 0 there.

    A field that is tied down at one area of each part has the same law once it is centred.
    """
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    sizes, is_tied = np.bincount(parts), np.zeros(len(parts))
    is_tied[np.unique(parts, return_index=True)[1]] = 1
    precision = sparse.csr_array(laplacian + sparse.diags_array(is_tied))
    with_mean = spsolve(precision.tocsc(), 1 / sizes[parts])
    of_mean = np.bincount(parts, with_mean) / sizes
    variances = _inverse_diagonal(precision) - 2 * with_mean + of_mean[parts]
    return np.exp(np.bincount(parts, np.log(np.where(sizes[parts] > 1, variances, 1))) / sizes)


def _inverse_diagonal(precision: Any) -> Floats:
    """Return the diagonal of an inverse, by Takahashi's recursion on a block-tridiagonal order."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    order = reverse_cuthill_mckee(precision, symmetric_mode=True)
    banded = precision[order][:, order]
    step = max(int(np.abs(np.subtract(*banded.nonzero())).max()), _SMALLEST_BLOCK)
    inverses, gains, explained = [], [], np.zeros(())
    for start in range(0, len(order), step):
        own, following = slice(start, start + step), slice(start + step, start + 2 * step)
        inverses.append(np.linalg.inv(banded[own, own].toarray() - explained))
        gains.append(inverses[-1] @ banded[own, following])
        explained = banded[following, own] @ gains[-1]
    diagonals, covariance = [], np.zeros((0, 0))
    for inverse, gain in zip(inverses[::-1], gains[::-1], strict=True):
        covariance = inverse + gain @ covariance @ gain.T
        diagonals.append(covariance.diagonal())
    return np.concatenate(diagonals[::-1])[np.argsort(order)]


def _adjacency(matrix: LabelledMatrix) -> Any:
    """Return the sparse matrix that is 1 for neighbours. Rows may have been scaled to sum to 1."""
    from scipy import sparse

    entries = sparse.coo_array(matrix.values)
    is_pair = (entries.row != entries.col) & (entries.data != 0)
    rows, columns, values = entries.row[is_pair], entries.col[is_pair], entries.data[is_pair]
    if not len(rows):
        raise DataError(
            f"In the matrix {matrix.name} no area has a neighbour. For areas that are unrelated, "
            "write a group term such as (1 | area)."
        )
    is_scaled = np.isclose(values * np.bincount(rows)[rows], 1, atol=0.05)
    for at in np.flatnonzero((values != 1) & ~is_scaled.all())[:1]:
        raise DataError(
            f"In the matrix {matrix.name}, {matrix.entry(rows[at], columns[at])}, and car() needs "
            "1 for neighbours and 0 for other areas. For a covariance write (1 | gr(area, cov = "
            f"{matrix.name})), and for distances gp(x, y)."
        )
    neighbours = sparse.csr_array((np.ones(len(rows)), (rows, columns)), entries.shape)
    for i, j in np.transpose((neighbours > neighbours.T).nonzero())[:1]:
        raise DataError(
            f"The matrix {matrix.name} is not symmetric: {matrix.entry(i, j)}, but "
            f"{matrix.entry(j, i)}. Make each area a neighbour of its own neighbours."
        )
    return neighbours
