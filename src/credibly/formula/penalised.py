"""Penalised splines in mixed-model form (Wood, 2017, chapter 5).

The columns are scaled so that a curve's roughness is the sum of its squared coefficients. Curves
with no roughness, which are straight, are left to ordinary columns.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from credibly.arrays import Floats, row_blocks
from credibly.columns import mean_and_sd

# Values that agree to this many decimals of their sd differ only by rounding.
_DECIMALS = 9
# A surface keeps the smoothest k shapes of a spline with this many times k knots.
_KNOTS_PER_SHAPE = 4


@dataclass(frozen=True, eq=False)
class Axes:
    """A map from rows x axes to places that have no origin or unit. A cycle runs from 0 to 1."""

    origin: Floats
    unit: Floats
    is_cyclic: bool

    @classmethod
    def of(cls, x: Floats, period: float | None, weights: Floats | None) -> "Axes":
        units = [period or mean_and_sd(column, weights)[1] or 1.0 for column in x.T]
        return cls(x.min(axis=0), np.array(units), period is not None)

    def places(self, x: Floats) -> Floats:
        places = (x - self.origin) / self.unit
        return places % 1 if self.is_cyclic else places

    def distinct(self, x: Floats) -> Floats:
        places = self.places(x).round(_DECIMALS)
        if x.shape[1] > 1:
            return np.unique(places, axis=0)
        return np.unique(places % 1 if self.is_cyclic else places)[:, None]

    def straight(self, x: Floats) -> Floats:
        """Return the columns of the penalty's null space: the curves that have no roughness."""
        constant = np.ones((len(x), 1))
        return constant if self.is_cyclic else np.hstack([constant, self.places(x)])


@dataclass(frozen=True, eq=False)
class Spline:
    """A cubic spline on one axis, or a thin plate on two. It is straight beyond its `knots`.

    Each column of `shapes` is a curve's values at the knots, or a surface's weights on them.
    """

    axes: Axes
    knots: Floats
    shapes: Floats

    @classmethod
    def learn(cls, axes: Axes, distinct: Floats, k: int) -> "Spline":
        """Return a basis of `k` functions, for at least as many `distinct` places."""
        if distinct.shape[1] > 1:
            knots = _spread_out(distinct, _KNOTS_PER_SHAPE * k)
            return cls(axes, knots, _smoothest_plates(knots, k))
        places = np.r_[distinct[:, 0], [1.0] * axes.is_cyclic]
        knots = np.quantile(places, np.linspace(0, 1, k + axes.is_cyclic))
        return cls(axes, knots[:, None], _curves(np.diff(knots), axes.is_cyclic))

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Spline":
        axes = Axes(np.array(saved["origin"]), np.array(saved["unit"]), saved["is_cyclic"])
        return cls(axes, np.array(saved["knots"]), np.array(saved["shapes"]))

    def saved(self) -> dict[str, Any]:
        parts = vars(self.axes) | {"knots": self.knots, "shapes": self.shapes}
        return {name: np.asarray(values).tolist() for name, values in parts.items()}

    def columns(self, x: Floats) -> Floats:
        places = self.axes.places(x)
        inside = places.clip(self.knots.min(axis=0), self.knots.max(axis=0))
        beyond = places - inside
        if x.shape[1] > 1:
            result = np.empty((len(x), self.shapes.shape[1]))
            for rows in row_blocks(len(x), 8 * len(self.knots)):
                result[rows] = _plates(inside[rows], self.knots, beyond[rows]) @ self.shapes
            return result
        result, outside = self._cubic(inside[:, 0]), np.flatnonzero(beyond)
        result[outside] += beyond[outside] * self._cubic(inside[outside, 0], 1)
        return result

    @cached_property
    def _cubic(self) -> Any:
        from scipy.interpolate import CubicSpline

        ends = "periodic" if self.axes.is_cyclic else "natural"
        return CubicSpline(self.knots[:, 0], self.shapes, bc_type=ends)


def _curves(gaps: Floats, is_cyclic: bool) -> Floats:
    """Return the values at the knots of curves whose second derivatives are orthonormal.

    A cubic spline with values f has second derivatives c, where `overlaps` c = `bends` f, and its
    roughness is c' `overlaps` c.
    """
    size = len(gaps) + (not is_cyclic)
    bends, overlaps = np.zeros((2, size, size))
    for left, gap in enumerate(gaps):
        ends = np.ix_(*[[left, (left + 1) % size]] * 2)
        bends[ends] += np.array([[-1, 1], [1, -1]]) / gap
        overlaps[ends] += np.array([[2, 1], [1, 2]]) * gap / 6
    free = slice(None) if is_cyclic else slice(1, -1)
    root = np.linalg.solve(np.linalg.cholesky(overlaps[free, free]), bends[free])
    _, roughness, shapes = np.linalg.svd(root, full_matrices=False)
    values = (shapes / roughness.clip(1e-300)[:, None])[: len(gaps) - 1][::-1].T
    return np.vstack([values, values[:1]]) if is_cyclic else values


def _spread_out(places: Floats, count: int) -> Floats:
    """Return some of the places, by farthest-point sampling."""
    if len(places) <= count:
        return places
    chosen, distances = [0], np.full(len(places), np.inf)
    while len(chosen) < count:
        distances = np.minimum(distances, ((places - places[chosen[-1]]) ** 2).sum(axis=1))
        # On a grid there are ties, which rounding must not decide.
        chosen.append(int((distances >= distances.max() * (1 - 1e-6)).argmax()))
    # The extremes are knots, so that the surface is straight only past the data.
    return places[np.union1d(chosen, [*places.argmin(axis=0), *places.argmax(axis=0)])]


def _plates(places: Floats, knots: Floats, beyond: Floats) -> Floats:
    """Return r^2 log r at the distance r from each knot, carried `beyond` along its tangent."""
    across, up = (places[:, [axis]] - knots[:, axis] for axis in (0, 1))
    squares = across**2 + up**2
    logs = np.log(np.maximum(squares, 1e-300))
    return squares * logs / 2 + (across * beyond[:, :1] + up * beyond[:, 1:]) * (logs + 1)


def _smoothest_plates(knots: Floats, k: int) -> Floats:
    """Return weights on the knots for the k - 3 surfaces that bend least, each of roughness 1."""
    flat = np.column_stack([np.ones(len(knots)), knots])
    allowed = np.linalg.qr(flat, mode="complete").Q[:, 3:]
    energy = allowed.T @ _plates(knots, knots, np.zeros_like(knots)) @ allowed
    values, vectors = np.linalg.eigh(energy)
    kept = np.flatnonzero(values > 1e-12 * values[-1])[::-1][: k - 3]
    return allowed @ vectors[:, kept] / np.sqrt(values[kept])
