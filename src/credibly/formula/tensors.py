"""Tensor product smooths, te(x, z): surfaces over two axes in unlike units (Wood, 2006).

The basis is every product of a cubic spline in x and one in z. Roughness along each axis has its
own penalty. In the Demmler-Reinsch basis of each margin, both penalties are diagonal.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.columns import LatentTerm
from credibly.errors import DataError, FormulaError
from credibly.formula.curve_spec import CurveSpec, effective_df
from credibly.formula.latent import LargerBasis
from credibly.formula.matrix import MAX_CELLS
from credibly.formula.nodes import Binary, Call, Node, names_in
from credibly.formula.penalised import Axes, Spline
from credibly.formula.values import Scope
from credibly.rows import prefix_of
from credibly.stats import weighted
from credibly.structure import Diagonal, Hyperparameter

# The default size of each margin's basis, and its limits.
_MARGIN, _LEAST, _MOST = 7, 3, 30
# The straight functions of a margin are 1 and x, so four products have no roughness.
_STRAIGHT = 2


@dataclass(frozen=True)
class TensorSpec(CurveSpec):
    """A surface over two `axes`, whose margins have bases of the `sizes`, or else the default."""

    function = "te"

    sizes: tuple[int, ...] | None

    @classmethod
    def parse(cls, call: Node, parameter: str) -> list[Self]:
        assert isinstance(call, Call)
        axes, given = cls.arguments_of(call, (2,), ("k",))
        match given.get("k"):
            case None:
                return [cls(call, parameter, axes, None)]
            case Call("c", ((None, first), (None, second))):
                each = [first, second]
            case both:
                each = [both, both]
        sizes = tuple(cls.size_in(call, node, _LEAST, _MOST) for node in each)
        return [cls(call, parameter, axes, sizes)]

    @property
    def implied_terms(self) -> list[Node]:
        return [*self.axes, Binary(":", *self.axes)]

    @property
    def identity(self) -> object:
        return self.parameter, frozenset(self.axes), None, None

    def learn(self, key: str, scope: Scope, observations: Floats | None) -> Iterator["TensorTerm"]:
        learnt = scope.remember(f"basis of {self.call}", lambda: self._learn(scope, observations))
        margins = tuple(map(Margin.restored, learnt["margins"]))
        structure = Penalties(_roughness(margins) * learnt["size"] ** 2)
        yield TensorTerm(
            name=prefix_of(self.parameter) + self.label,
            levels=tuple(str(j + 1) for j in range(structure.roughness.shape[1])),
            structure=structure,
            spec=self,
            margins=margins,
            plane=np.array(learnt["plane"]),
        )

    def larger_bases(self, scope: Scope) -> list[LargerBasis]:
        x, (term,) = self.positions(scope), self.learn("", scope, None)
        has = max(term.sizes)
        k = min(2 * has, _MOST, *(len(np.unique(column)) for column in x.T))

        def columns(k: int, rows: Ints) -> Floats:
            return _products([Margin.learn(column, k) for column in x.T], x[rows])[1]

        return [LargerBasis(has, k, k + has, partial(columns, k), self.with_k)] * (k > has)

    def _learn(self, scope: Scope, observations: Floats | None) -> dict[str, Any]:
        """Learn the basis, scaled so that coefficients of sd 1 bend a typical row by about 1."""
        x, margins = self.positions(scope), []
        for at, (node, other) in enumerate(zip(self.axes, self.axes[::-1], strict=True)):
            count = len(Axes.of(x[:, [at]], None, None).distinct(x[:, [at]]))
            if count < _LEAST:
                raise DataError(
                    f"{self.call} needs {_LEAST} distinct values on each axis, and {node} has "
                    f"{count}. Write s({other}{f', by = factor({node})' * (count > 1)})."
                )
            if self.sizes and self.sizes[at] > count:
                raise DataError(
                    f"In {self.call}, {node} has only {count} distinct values. Lower its k, or "
                    "leave k out."
                )
            margins.append(
                Margin.learn(x[:, at], self.sizes[at] if self.sizes else min(count, _MARGIN))
            )
        if len(x) * _roughness(margins).shape[1] > MAX_CELLS:
            raise FormulaError(f"{self.call} has too many columns for {len(x):,} rows. Lower k.")
        straight, bent = _products(margins, x)
        roots = np.ones((len(x), 1)) if observations is None else np.sqrt(observations)[:, None]
        plane = np.linalg.lstsq(straight * roots, bent * roots, 1e-9)[0]
        variances = (bent - straight @ plane) ** 2 @ (0.5 / _roughness(margins).sum(axis=0))
        return {
            "margins": [margin.saved() for margin in margins],
            "plane": plane.tolist(),
            "size": float(np.sqrt(weighted.mean(variances, observations))) or 1.0,
        }


@dataclass(frozen=True, eq=False)
class Margin:
    """One axis's functions, which are orthonormal over its distinct values: two lines, then bends.

    `mixing` makes them from the straight and the penalised columns of the `spline`.
    """

    spline: Spline
    mixing: Floats
    roughness: Floats

    @classmethod
    def learn(cls, x: Floats, k: int) -> "Margin":
        axes = Axes.of(x[:, None], None, None)
        distinct = axes.distinct(x[:, None])
        spline = Spline.learn(axes, distinct, k)
        raw = cls(spline, np.eye(k), np.zeros(k)).columns(
            (distinct * axes.unit + axes.origin)[:, 0]
        )
        triangle = np.linalg.qr(raw / np.sqrt(len(raw))).R
        rotation, sizes, _ = np.linalg.svd(triangle[_STRAIGHT:, _STRAIGHT:])
        mixing = np.linalg.inv(triangle)
        mixing[:, _STRAIGHT:] = mixing[:, _STRAIGHT:] @ rotation
        return cls(spline, mixing, np.r_[np.zeros(_STRAIGHT), (sizes[0] / sizes) ** 2])

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Margin":
        return cls(Spline.restored(saved), np.array(saved["mixing"]), np.array(saved["roughness"]))

    def saved(self) -> dict[str, Any]:
        own = {"mixing": self.mixing.tolist(), "roughness": self.roughness.tolist()}
        return self.spline.saved() | own

    def columns(self, x: Floats) -> Floats:
        spline, places = self.spline, x[:, None]
        return np.hstack([spline.axes.straight(places), spline.columns(places)]) @ self.mixing


def _products(margins: Sequence[Margin], x: Floats) -> tuple[Floats, Floats]:
    """Return the products of the margins' functions that are straight, and those that bend."""
    first, second = (margin.columns(column) for margin, column in zip(margins, x.T, strict=True))
    products = (first[:, :, None] * second[:, None]).reshape(len(x), -1)
    bends = np.add.outer(margins[0].roughness, margins[1].roughness).ravel() > 0
    return products[:, ~bends], products[:, bends]


def _roughness(margins: Sequence[Margin]) -> Floats:
    """Return the roughness along each axis of each product that bends, as axes x products."""
    along = np.reshape(np.meshgrid(*(each.roughness for each in margins), indexing="ij"), (2, -1))
    return along[:, along.any(axis=0)]


@dataclass(frozen=True, eq=False)
class Penalties(Diagonal):
    """A tensor product's two penalties. `share` is the first axis's share of the wiggliness."""

    hyperparameters = (Hyperparameter("share", "beta(0.5, 0.5)", 0.5, 0, 1),)

    roughness: Floats

    def diagonals(self) -> Floats:
        return self.roughness

    def weights(self, *hyperparameters: Any) -> Sequence[Any]:
        (share,) = hyperparameters
        return [1 / share, 1 / (1 - share)]


@dataclass(frozen=True, eq=False, kw_only=True)
class TensorTerm(LatentTerm):
    """A tensor product's penalised columns, less the `plane` that fits them best."""

    is_basis = True
    reach = 4.0

    spec: TensorSpec
    margins: tuple[Margin, ...]
    plane: Floats
    structure: Penalties

    @property
    def sizes(self) -> list[int]:
        return [len(margin.roughness) for margin in self.margins]

    def values(self, scope: Scope) -> Floats:
        straight, bent = _products(self.margins, self.spec.positions(scope))
        return bent - straight @ self.plane

    @property
    def in_words(self) -> str:
        first, second = self.sizes
        return (
            f"a tensor product of penalised cubic splines with {first} and {second} basis "
            "functions, whose smoothness along each axis was estimated"
        )

    def edf(self, values: Floats, effects: Floats) -> float:
        bent = effective_df(self.structure.standardised(effects, *values), values)
        return _STRAIGHT**2 - 1 + bent

    def points_along(self, column: str, extent: float) -> float:
        each = zip(self.spec.axes, self.sizes, strict=True)
        return max((4.0 * size for axis, size in each if column in names_in(axis)), default=0.0)
