"""Integration over sigma, on a grid that finds the posterior wherever it lies.

The grid is uniform in a coordinate t that stretches the prior's range over the real line:
log sigma, for most priors. There the density is smooth and vanishes at both ends, so the
trapezoid rule converges faster than any power of the step.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credibly.arrays import Floats
from credibly.engines.transforms import constrained
from credibly.errors import PriorError
from credibly.priors import Prior

# The grid ends where the log density lies this far below its mode.
_DROP = 36.0
# A lower mode is covered too if leaving out one ordinary row could raise it to matter.
MINOR_MODE = 100.0
_MOST_MODES = 4
_SCAN_STEP = 0.25
_SCAN_MARGIN = 45.0
_LARGEST_T = 340.0
_STEP_IN_SDS = 0.6
_LONGEST_STEP = 0.2
_TOLERANCE = 2e-5
_MOST_NODES = 2**15
_NODES_FOR_DRAWS = 2048
# With a smaller sd of t, as from 5,000 rows on, a few nodes do the work of the whole grid.
_NARROW = 0.01
_SHORT_NODES = 4
_ZOOM = np.linspace(0, 1, 65)


class _Mode(NamedTuple):
    t: float
    log_density: float
    step: float


@dataclass(frozen=True)
class Density:
    """A parameter's unnormalised posterior, `log_likelihood` with `prior`, in the coordinate t.

    `size` is the outcome's largest absolute value.
    """

    log_likelihood: Callable[[Floats], Floats]
    prior: Prior
    size: float

    @np.errstate(all="ignore")
    def _transformed(self, t: Floats) -> tuple[Floats, Floats, Floats]:
        # The shift makes t the log of the distance from the lower bound, wherever that is small.
        width = self.prior.upper - self.prior.lower
        q = t - np.log(width) if width < np.inf else t
        return constrained(q, self.prior.lower, self.prior.upper, 0.0, 1.0, False)

    def value(self, t: Floats) -> Floats:
        """Return the parameter at the coordinate t."""
        return self._transformed(t)[0]

    def __call__(self, t: Floats) -> Floats:
        """Return the log density of t, less a constant."""
        sigma, jacobian, _ = self._transformed(t)
        with np.errstate(all="ignore"):
            values = self.log_likelihood(sigma) + self.prior.log_kernel(sigma) + np.log(jacobian)
        return np.where(np.isfinite(values), values, -np.inf)

    @property
    def rounding(self) -> float:
        """The sigma below which noise cannot be told from the rounding of the outcome."""
        return 64 * float(np.finfo(float).eps) * self.size


@dataclass(frozen=True, eq=False)
class Grid:
    """A quadrature rule: nodes `sigma` with normalised `log_weights`.

    `log_mass` is the log of the density's integral.
    """

    density: Density
    t: Floats
    sigma: Floats
    log_weights: Floats
    log_mass: float

    @classmethod
    def over(cls, density: Density) -> "Grid":
        """Return the trapezoid rule over every mode that matters, halving its step until exact."""
        t, values = _scan(density)
        modes = _modes(density, t, values)
        level = min(mode.log_density for mode in modes) - _DROP
        step = min(mode.step for mode in modes)
        tops = [mode.t for mode in modes]

        low, high = _span(t, values, level, tops)
        while high - low > 256 * step:
            t, before = low + (high - low) * _ZOOM, high - low
            low, high = _span(t, density(t), level, tops)
            if high - low > before / 2:
                break
        while True:
            nodes = min(int((high - low) / step) + 3, _MOST_NODES)
            t, step = np.linspace(low, high, nodes, retstep=True)
            values = density(t)
            low, high = _span(t, values, level, tops)
            inside = (t >= low) & (t <= high)
            top = values.max()
            t, values = t[inside], values[inside] - top
            mass = np.exp(values)
            if abs(2 * mass[::2].sum() / mass.sum() - 1) < _TOLERANCE or nodes == _MOST_NODES:
                break
            step /= 2
        log_sum = np.log(mass.sum())
        return cls(density, t, density.value(t), values - log_sum, top + log_sum + np.log(step))

    @property
    def is_rounding_noise(self) -> bool:
        """Whether sigma heads for 0, as it does when the fit is perfect."""
        return bool(np.exp(self.log_weights[self.sigma < self.density.rounding]).sum() > 0.01)

    @cached_property
    def shortened(self) -> "Grid | None":
        """Four-point Gaussian quadrature for a narrow posterior, or None for a wide one.

        It is exact for polynomials of degree 7 in t (Golub and Welsch, 1969).
        """
        weights = np.exp(self.log_weights)
        mean = weights @ self.t
        sd = np.sqrt(weights @ (self.t - mean) ** 2)
        if not 0 < sd < _NARROW or len(self.t) < 4 * _SHORT_NODES:
            return None
        x = (self.t - mean) / sd
        basis = np.linalg.qr(np.sqrt(weights)[:, None] * np.vander(x, _SHORT_NODES, True))[0]
        nodes, vectors = np.linalg.eigh(basis.T @ (x[:, None] * basis))
        t = mean + sd * nodes
        return replace(self, t=t, sigma=self.density.value(t), log_weights=np.log(vectors[0] ** 2))

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        """Return independent draws, by inverting the distribution function on a finer grid."""
        cells = max(_NODES_FOR_DRAWS, 16 * len(self.t))
        edges = np.linspace(self.t[0], self.t[-1], cells + 1)
        values = self.density((edges[1:] + edges[:-1]) / 2)
        below = np.concatenate([[0], np.cumsum(np.exp(values - values.max()))])
        return self.density.value(np.interp(rng.random(size) * below[-1], below, edges))


def _scan(density: Density) -> tuple[Floats, Floats]:
    """Return a coarse grid of t over every size that sigma could have, and the log density."""
    middle = np.log(density.size or 1.0)
    width = density.prior.upper - density.prior.lower
    reach = [middle, *(np.log(x) for x in (density.prior.lower, width) if 0 < x < np.inf)]
    low, high = min(reach) - _DROP - _SCAN_MARGIN, max(reach) + _SCAN_MARGIN
    for end in (high, _LARGEST_T):
        t = np.arange(low, end, _SCAN_STEP)
        values = density(t)
        if values[-1] < values.max() - _DROP:
            return t, values
    raise PriorError(
        f"Under the prior {density.prior}, sigma has no posterior within the range of the "
        "computer's numbers. Choose a prior on the scale of the outcome."
    )


def _modes(density: Density, t: Floats, values: Floats) -> list[_Mode]:
    """Return the modes that matter. A prior at odds with the data can give sigma several."""
    padded = np.concatenate([[-np.inf], values, [-np.inf]])
    tops = np.flatnonzero((values > padded[:-2]) & (values >= padded[2:]))
    tops = tops[np.argsort(-values[tops])[:_MOST_MODES]]
    modes = [_zoom(density, t, values, int(top)) for top in tops]
    highest = max(mode.log_density for mode in modes)
    return [mode for mode in modes if mode.log_density >= highest - _DROP - MINOR_MODE]


def _zoom(density: Density, t: Floats, values: Floats, top: int) -> _Mode:
    """Refine the grid round a mode until its curvature shows, and choose a step to suit."""
    while 0 < top < len(t) - 1:
        spacing = t[1] - t[0]
        bend = 2 * values[top] - values[top - 1] - values[top + 1]
        if bend < 1 or spacing < 1e-12:
            step = _STEP_IN_SDS * spacing / np.sqrt(np.clip(bend, 1e-9, 1e9))
            return _Mode(t[top], values[top], min(step, _LONGEST_STEP))
        t = t[top - 1] + 2 * spacing * _ZOOM
        values = density(t)
        top = int(values.argmax())
    return _Mode(t[top], values[top], _LONGEST_STEP)


def _span(t: Floats, values: Floats, level: float, tops: list[float]) -> tuple[float, float]:
    """Return the nearest nodes outside both the modes and all that lies above `level`."""
    marked = np.concatenate([t[values > level], tops])
    first = np.searchsorted(t, marked.min(), side="left") - 1
    last = np.searchsorted(t, marked.max(), side="right")
    return float(t[max(first, 0)]), float(t[min(last, len(t) - 1)])
