"""Weighing the priors against what a design's rows know, where their likelihood claims more.

The rule is the same for every parameter. On the real line, which for a bounded one is its log or
logit, the rows' estimate is normal with the sandwich covariance. The prior multiplies that once.
"""

import numpy as np

from credibly.arrays import Floats, with_eigenvalues
from credibly.engines.transforms import constrained
from credibly.fitting.row_derivatives import RowDerivatives

_MOST_ROUNDS, _SETTLED = 100, 1e-3
# On the log or logit scale, a prior's shape at one point holds for about this far.
_LONGEST_STEP = 0.5


class NormalPriors:
    """The normal approximations of a model's priors, about its whitened draws `z`."""

    def __init__(self, at: RowDerivatives, z: Floats) -> None:
        coordinates = at.parameters.coordinates
        self.priors, free = coordinates.priors, at.free[: len(coordinates.priors)]
        self.is_bounded = np.array([np.isfinite(each.lower) for each in self.priors], bool)
        # A threshold's prior is for its value, and not for its gap above the one before.
        points = np.where(self.is_bounded[:, None], free, coordinates.constrained(free)[0])
        self.centre, self.sds = points.mean(axis=1), points.std(axis=1)
        self.loadings = points @ z.T / z.shape[1]
        self.slopes, bends = self._shapes(self.centre, self.sds)
        self.precision = (self.loadings.T * bends) @ self.loadings

    def reweighed(
        self, curvature: Floats, prior: Floats, noise: Floats, share: float
    ) -> tuple[Floats, Floats, Floats]:
        """Return the estimates' gain on the scores, their covariance from the priors, and a shift.

        Where the scores' `noise` exceeds the likelihood's curvature L by E, the rows hold only the
        information L (L + E)⁻¹ L. A noise from few clusters is too small in some directions by
        chance, so the rows never count for more than independent ones, whose likelihood was
        tempered by `share`. With flat priors this is the plain sandwich.
        """
        loadings, claimed = self.loadings, curvature - prior
        excess = with_eigenvalues(noise - share * claimed, lambda each: each.clip(0))
        held = with_eigenvalues(curvature - self.precision, lambda each: each.clip(1e-9))
        known = with_eigenvalues(held + excess + (share - 1) * claimed, lambda e: e.clip(1e-9))
        kept = np.linalg.solve(known, held).T
        before = np.vecdot(loadings @ np.linalg.inv(held + self.precision), loadings)
        # A prior that is not normal has another shape over the range to which the draws move.
        shift, widths = np.zeros(len(held)), self.sds
        for _ in range(_MOST_ROUNDS):
            slopes, bends = self._shapes(self.centre + loadings @ shift, widths)
            precision = (loadings.T * bends) @ loadings
            inverse = np.linalg.inv(precision + kept @ held)
            step = inverse @ (
                loadings.T @ slopes - kept @ (loadings.T @ self.slopes + held @ shift)
            )
            wanted = self.sds * np.sqrt(np.vecdot(loadings @ inverse, loadings) / before)
            moves = np.abs(loadings @ step)
            if (moves + np.abs(wanted - widths) <= _SETTLED * widths).all():
                break
            shift += step / max(2, moves[self.is_bounded].max(initial=0) / _LONGEST_STEP)
            widths = np.sqrt(widths * wanted.clip(widths / 4, 4 * widths))
        gain = inverse @ kept
        return gain, gain @ (prior - self.precision) @ gain.T + inverse @ precision @ inverse, shift

    @np.errstate(all="ignore")
    def _shapes(self, centre: Floats, sds: Floats) -> tuple[Floats, Floats]:
        """Return each log prior's slope and precision on the real line, over a normal range."""
        steps, logs = np.sqrt(3) * sds, np.empty((len(sds), 3))
        for j, prior in enumerate(self.priors):
            points = centre[j] + steps[j] * np.array([-1, 0, 1])
            values, jacobian, _ = constrained(points, prior.lower, prior.upper, 0.0, 1.0, False)
            logs[j] = prior.log_kernel(values) + np.log(jacobian)
        low, middle, high = logs.T
        slopes, bends = np.nan_to_num([high - low, 2 * middle - low - high], posinf=0, neginf=0)
        return slopes / (2 * steps), bends.clip(0) / steps**2
