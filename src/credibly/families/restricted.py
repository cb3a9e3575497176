"""The base of families for times whose mean is restricted to the end of follow-up."""

import math

import numpy as np

from credibly.arrays import Floats
from credibly.families.base import Family
from credibly.families.parameters import ParameterValues

# A mean is integrated with this many Gauss-Legendre nodes between each two knots.
_NODES = 6


class Restricted(Family):
    """A family whose survival function is smooth between its `knots`, which are log times.

    The last knot is the `horizon`, past which the data say nothing of the hazard.
    """

    knots: Floats

    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        with np.errstate(over="ignore"):
            return -np.expm1(self.log_tail(y, at, True))

    def _moment(self, at: ParameterValues, order: int, horizon: float = math.inf) -> Floats:
        """Return E min(T, horizon)^order, by integrating the survival function."""
        nodes, weights = np.polynomial.legendre.leggauss(_NODES)
        knots = np.unique(np.minimum(self.knots, math.log(horizon)))
        nodes, weights, widths = (nodes + 1) / 2, weights / 2, np.diff(knots)[:, None]
        start = min(self.origin, horizon)
        first, later = math.exp(knots[0]) - start, np.exp(knots[:-1, None] + widths * nodes)
        # Squaring the nodes crowds them near the start, where a falling hazard is steepest.
        times = np.r_[start + first * nodes**2, later.ravel()]
        sizes = np.r_[2 * first * nodes * weights, (later * widths * weights).ravel()]
        total = np.full(at.eta.shape, start**order, float)
        sizes *= order * times ** (order - 1)
        for term, size in zip(self.cumulative_hazards(times, at), sizes, strict=True):
            total += np.exp(np.subtract(np.log(size) if size > 0 else -np.inf, term, term), term)
        return total

    def mean(self, at: ParameterValues) -> Floats:
        """Return the mean of the time restricted to the horizon."""
        return self._moment(at, 1)

    def restricted_mean(self, horizon: float, at: ParameterValues) -> Floats:
        return self._moment(at, 1, horizon)

    def variance(self, at: ParameterValues) -> Floats:
        """Return the variance of the time restricted to the horizon."""
        return np.maximum(self._moment(at, 2) - self._moment(at, 1) ** 2, 0)
