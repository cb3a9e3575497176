"""Newton's method for the mode of a log density, and the Laplace approximation there.

The Hessian comes from finite differences, taken along axes that each step whitens further, so the
parameters' units do not matter. Its eigenvalues are made positive, so that every step goes uphill
(Nocedal and Wright, 2006, section 3.4).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from credibly.arrays import Bools, Floats

# It takes points x coordinates, and gives the log density and its gradient at each.
Evaluate = Callable[[Floats], tuple[Floats, Floats]]
# In one step a scale may grow this much, so that a flat direction cannot run away.
MOST_GROWTH = 10.0
_LONGEST_LOG_STEP = 3.0


class Mode(NamedTuple):
    """A Laplace approximation: `centre` plus `scale` times a standard normal."""

    centre: Floats
    scale: Floats
    log_density: float

    @property
    def log_mass(self) -> float:
        """The log of the approximation's integral, less a constant."""
        return self.log_density + float(np.linalg.slogdet(self.scale)[1])


@dataclass(frozen=True)
class WithGradients:
    """A log density that has a gradient. `is_log` marks the coordinates that are logarithms."""

    evaluate: Evaluate
    is_log: Bools
    difference, most_steps = 1e-3, 100
    # The search may end once the Newton decrement, or a step's gain, is below these; but only if
    # the curvatures have changed by less than the last, on the log scale.
    small_decrement, small_gain, small_change = 1e-3, 0.0, 2.0

    def limited(self, scale: Floats) -> Floats:
        """Shorten any axis along which the density is all but flat."""
        return scale * np.minimum(1, 1e3 / np.abs(scale).max(axis=0))

    def expansion(self, point: Floats, scale: Floats) -> tuple[float, Floats, Floats] | None:
        """Return the value, the gradient, and minus the Hessian along the columns of `scale`."""
        values, gradients = self.evaluate(np.vstack([point, point + self.difference * scale.T]))
        if not (np.isfinite(values).all() and np.isfinite(gradients).all()):
            return None
        curvature = (gradients[0] - gradients[1:]) @ scale / self.difference
        return values[0], gradients[0], (curvature + curvature.T) / 2

    def line_search(self, point: Floats, step: Floats, value: float) -> tuple[Floats, float]:
        """Halve the step until it gains on `value`. Return the point reached, and its value."""
        step = step / max(1, np.abs(step[self.is_log]).max(initial=0) / _LONGEST_LOG_STEP)
        return backtrack(lambda x: self.evaluate(x[None])[0][0], point, step, value)


@dataclass(frozen=True)
class WithValues:
    """A log density of coordinates x points that has no gradient, but is cheap for many points.

    Its mode is found only roughly, to guide a sampler.
    """

    log_density: Callable[[Floats], Floats]
    difference, most_steps = 0.1, 40
    small_decrement, small_gain, small_change = 0.0, 0.05, np.inf

    def limited(self, scale: Floats) -> Floats:
        """Cap the sd in every direction, since a proposal takes its shape from this scale."""
        directions, widths, _ = np.linalg.svd(scale)
        return directions * np.minimum(widths, 3.0)

    def expansion(self, point: Floats, scale: Floats) -> tuple[float, Floats, Floats] | None:
        """Return the value, the gradient, and minus the Hessian along the columns of `scale`."""
        eye, (rows, columns) = np.eye(len(point)), np.tril_indices(len(point), -1)
        stencil = np.hstack([0 * eye[:, :1], eye, -eye, eye[:, rows] + eye[:, columns]])
        values = self.log_density(point[:, None] + self.difference * scale @ stencil)
        if not np.isfinite(values).all():
            return None
        up, down, both = np.split(values[1:] - values[0], [len(point), 2 * len(point)])
        hessian = np.diag(up + down)
        hessian[rows, columns] = hessian[columns, rows] = both - up[rows] - up[columns]
        gradient = np.linalg.solve(scale.T, (up - down) / (2 * self.difference))
        return values[0], gradient, -hessian / self.difference**2

    def line_search(self, point: Floats, step: Floats, value: float) -> tuple[Floats, float]:
        """Try many multiples of the step at once. Return the best point, and its value."""
        tried = point[:, None] + np.outer(step, 2.0 ** np.arange(2, -10, -1))
        values = self.log_density(tried)
        return (tried[:, values.argmax()], values.max()) if values.max() > value else (point, value)


def backtrack(
    log_density: Callable[[Floats], float], point: Floats, step: Floats, floor: float
) -> tuple[Floats, float]:
    """Halve a step until the log density exceeds `floor`. Return the point reached, and its value.

    If no step is short enough, they are `point` and `floor`.
    """
    for share in 0.5 ** np.arange(40):
        if (found := log_density(moved := point + share * step)) > floor:
            return moved, found
    return point, floor


def newton(
    density: WithGradients | WithValues, point: Floats, scale: Floats, steps: int | None = None
) -> Mode:
    """Climb to a mode from `point`, where `scale` is a guess at the root of the covariance."""
    value = -np.inf
    for _ in range((steps or density.most_steps) if len(point) else 0):
        if (expansion := density.expansion(point, scale)) is None:
            scale = scale / MOST_GROWTH
            continue
        value, gradient, curvature = expansion
        eigenvalues, vectors = np.linalg.eigh(curvature)
        eigenvalues = np.clip(np.abs(eigenvalues), MOST_GROWTH**-2, None)
        scale = density.limited(scale @ vectors / np.sqrt(eigenvalues))
        whitened = gradient @ scale
        is_settled = np.abs(np.log(eigenvalues)).max() < density.small_change
        if is_settled and whitened @ whitened < density.small_decrement:
            break
        before, (point, value) = value, density.line_search(point, scale @ whitened, value)
        if is_settled and value - before <= density.small_gain:
            break
    return Mode(point, scale, float(value))
