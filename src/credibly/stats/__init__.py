"""Arrays in, numbers out: the mathematics of scoring, for draws from any sampler."""

from credibly.stats.convergence import ess_bulk, ess_mean, ess_tail, mcse_mean, rhat
from credibly.stats.crps import crps
from credibly.stats.intervals import interval
from credibly.stats.loo_result import Loo
from credibly.stats.psis import psis_loo
from credibly.stats.stacking import stacking_weights
from credibly.stats.waic import Waic, waic

__all__ = [
    "Loo",
    "Waic",
    "crps",
    "ess_bulk",
    "ess_mean",
    "ess_tail",
    "interval",
    "mcse_mean",
    "psis_loo",
    "rhat",
    "stacking_weights",
    "waic",
]
