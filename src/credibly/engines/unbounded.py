"""Parameters on the real line, for code that works from their draws."""

from collections.abc import Sequence

import numpy as np

from credibly.arrays import Floats
from credibly.priors import Prior


class Unbounded:
    """The map of parameters x draws to the real line: by logs, or logits between two bounds."""

    def __init__(self, priors: Sequence[Prior]) -> None:
        self.bounds = [(j, p.lower, p.upper) for j, p in enumerate(priors) if p.lower > -np.inf]

    def points(self, values: Floats) -> Floats:
        points = values.copy()
        for j, lower, upper in self.bounds:
            points[j] = np.log((values[j] - lower) / (upper - values[j] if upper < np.inf else 1))
        return points

    def values(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the parameters, and each draw's log Jacobian less a constant."""
        values, log_jacobian = points.copy(), np.zeros(points.shape[1])
        for j, lower, upper in self.bounds:
            gap = np.exp(points[j])
            log_jacobian += points[j] - (2 * np.log1p(gap) if upper < np.inf else 0)
            values[j] = lower + (gap * (upper - lower) / (1 + gap) if upper < np.inf else gap)
        return values, log_jacobian
