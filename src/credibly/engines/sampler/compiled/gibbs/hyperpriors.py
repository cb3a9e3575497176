"""The log prior densities of the scales under two shrinkage priors.

They are the regularised horseshoe (Piironen and Vehtari, 2017) and R2D2 (Zhang, Naughton, Bondell
and Reich, 2022).
"""

import math

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.engines.sampler.compiled.gibbs.state import (
    GLOBAL,
    SLAB,
    Shrinkage,
    total_variance,
)
from credibly.priors.shrinkage import SLAB_DF


@compilable
def log_sech(x: float) -> float:
    """Return the log density of the logarithm of a half-Cauchy variable, less a constant."""
    return -abs(x) - math.log1p(math.exp(-2 * abs(x)))


@compilable
def _log_odds_prior(shrunk: Shrinkage, total: float, log_noise: float) -> float:
    """Return the part of R2D2's log prior that depends on the `total` of the variances."""
    a, b, concentration = shrunk.arguments[0], shrunk.arguments[1], shrunk.arguments[2]
    log_total = math.log(total)
    log_odds = log_total - 2 * log_noise
    dirichlet = concentration * len(shrunk.places) * log_total
    return a * log_odds - (a + b) * math.log1p(math.exp(log_odds)) - dirichlet


@compilable
def log_local_prior(
    shrunk: Shrinkage, u: float, overall: float, others: float, log_noise: float
) -> float:
    """Return the log prior of one log sd, u.

    The horseshoe's depends on the log global scale, `overall`, and R2D2's on the sum of the
    `others`' variances.
    """
    if shrunk.is_horseshoe:
        return log_sech(u - overall)
    total = others + math.exp(2 * u)
    return 2 * shrunk.arguments[2] * u + _log_odds_prior(shrunk, total, log_noise)


@compilable
def log_hyperprior(shrunk: Shrinkage, scales: Floats, log_noise: float) -> float:
    """Return the log prior of the scales, less the terms that a common rescaling leaves alone."""
    if not shrunk.is_horseshoe:
        total = total_variance(scales)
        dirichlet = shrunk.arguments[2] * len(shrunk.places) * math.log(total)
        return _log_odds_prior(shrunk, total, log_noise) + dirichlet
    slab = scales[SLAB] - math.log(shrunk.arguments[1] / shrunk.spread)
    overall = scales[GLOBAL] - log_noise - math.log(shrunk.arguments[0])
    return log_sech(overall) - SLAB_DF * (slab + 0.5 * math.exp(-2 * slab))
