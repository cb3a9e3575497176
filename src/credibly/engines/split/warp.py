"""Coordinates for hyperparameters in which a Student's t is a good proposal.

The log of an sd has an exponential tail where the data can hardly tell it from 0, and so has the
logit of a correlation that they leave unsure. These coordinates have normal tails there instead.
"""

import numpy as np
from scipy.special import expit, log_ndtr, ndtr, ndtri

from credibly.arrays import Bools, Floats, Ints
from credibly.engines.newton import Mode
from credibly.families.special import LOG_ROOT_TWO_PI


class Warp:
    """A map from new coordinates to logs and logits, whose Laplace approximation is `mode`.

    An sd, whose term has some `levels`, is the sinh of the integral of the normal CDF: so it is
    nearly linear over its posterior, with room for the long tail that few levels leave. A parameter
    that `is_boxed` between two bounds goes by its probit. Others, with 0 levels, are unchanged.
    """

    def __init__(self, mode: Mode, levels: Ints, is_boxed: Bools) -> None:
        self.sds, self.boxed, centre = (levels > 0) & ~is_boxed, is_boxed, mode.centre.copy()
        self.stretch, self.shift = 3 * levels[self.sds, None] ** 0.25, np.zeros(1)
        centre[self.sds] = 1 / np.linalg.norm(mode.scale[self.sds], axis=1).clip(max=1)
        centre[is_boxed] = ndtri(expit(centre[is_boxed].clip(-30, 30)))
        old, log_slopes = self(centre[:, None])
        self.shift = (mode.centre[:, None] - old)[self.sds]
        self.mode = mode._replace(centre=centre, scale=mode.scale / np.exp(log_slopes))

    def __call__(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the old coordinates x points, and the log of each one's slope in the new."""
        old, log_slopes, t = points.copy(), np.zeros_like(points), points[self.sds]
        angle = (t * ndtr(t) + np.exp(-(t**2) / 2 - LOG_ROOT_TWO_PI)) / self.stretch
        old[self.sds] = np.log(np.sinh(angle)) + self.shift
        log_slopes[self.sds] = log_ndtr(t) - np.log(self.stretch * np.tanh(angle))
        t = points[self.boxed]
        below, above = log_ndtr(t), log_ndtr(-t)
        old[self.boxed] = below - above
        log_slopes[self.boxed] = -(t**2) / 2 - LOG_ROOT_TWO_PI - below - above
        return old, log_slopes
