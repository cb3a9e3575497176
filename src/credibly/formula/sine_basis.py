"""The sine waves on a box that approximate a Gaussian process, and their prior variances."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.structure import Diagonal, Hyperparameter

# A wave's variance is kept above this share of the process's, so that its precision is finite.
_FLOOR = 1e-12


@dataclass(frozen=True)
class Box:
    """The domain of a Gaussian process's sine basis.

    The data run from `lower` to `upper`, and predictions may reach a `margin` beyond. The walls are
    a `padding` further. The basis has every wave up to a `frequency`, and is resized to no more
    than about `most`. A `start` is a length scale from which to search.
    """

    lower: list[float]
    upper: list[float]
    margin: float
    padding: float
    frequency: float
    most: int
    start: float | None = None

    @property
    def extent(self) -> float:
        return float(np.subtract(self.upper, self.lower).max())

    @property
    def widths(self) -> Floats:
        return np.subtract(self.upper, self.lower) + 2 * (self.margin + self.padding)

    @property
    def k(self) -> int:
        """The number of waves along the longest axis."""
        return int(self.frequency * self.widths.max() / np.pi)

    @cached_property
    def waves(self) -> Floats:
        """Each wave's frequency along each axis, the slowest first."""
        each = [np.pi * np.arange(1, self.k + 1) / width for width in self.widths]
        waves = np.stack(np.meshgrid(*each, indexing="ij"), axis=-1).reshape(-1, len(each))
        speeds = np.linalg.norm(waves, axis=1)
        return waves[np.argsort(speeds, kind="stable")[: (speeds <= self.frequency).sum()]]

    def columns(self, x: Floats) -> Floats:
        result = np.full((len(x), len(self.waves)), np.sqrt(np.prod(2 / self.widths * self.extent)))
        from_wall = x - self.lower + self.margin + self.padding
        for along, frequencies in zip(from_wall.T, self.waves.T, strict=True):
            distinct, which = np.unique(frequencies, return_inverse=True)
            result *= np.sin(np.outer(along, distinct))[:, which]
        return result


@dataclass(frozen=True, eq=False)
class Spectrum(Diagonal):
    """The waves' variances, which are the spectral density of a kernel of smoothness `nu`."""

    box: Box
    nu: float

    @property
    def hyperparameters(self) -> tuple[Hyperparameter, ...]:  # type: ignore[override]
        # 98% of the prior lies between a thirtieth of the data's extent and about all of it.
        median = self.box.extent / 5
        prior = f"lognormal({math.log(median)}, 0.75)"
        return (Hyperparameter("lscale", prior, self.box.start or median, 0),)

    def diagonals(self) -> Floats:
        return np.eye(len(self.box.waves))

    def weights(self, *hyperparameters: Any) -> Sequence[Any]:
        # Lengths are in extents, so that no unit of the data overflows or underflows.
        length, nu, axes = hyperparameters[0] / self.box.extent, self.nu, len(self.box.lower)
        speeds, square = ((self.box.waves * self.box.extent) ** 2).sum(axis=1), length * length
        if nu == math.inf:
            peak = (2 * np.pi) ** (axes / 2) * length**axes
            return [1 / (peak * np.exp(square * (-s / 2)) + _FLOOR) for s in speeds.tolist()]
        power = nu + axes / 2
        peak = (2 * np.pi / nu) ** (axes / 2) * math.gamma(power) / math.gamma(nu) * length**axes
        return [(1 + square * (s / (2 * nu))) ** power / peak for s in speeds.tolist()]
