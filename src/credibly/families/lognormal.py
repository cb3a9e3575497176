"""log y ~ normal(mu, sigma). Predictions and scores are of y."""

from types import MappingProxyType

import numpy as np

from credibly.arrays import Floats
from credibly.families.gaussian import Gaussian
from credibly.families.parameters import ParameterValues
from credibly.families.support import POSITIVE
from credibly.seeds import Streams
from credibly.stats.tail_parts import TAIL

# exp(sigma^2 / 2) outgrows any posterior's tail, so, as with draws, the furthest tail is left out.
_NEGLIGIBLE_WEIGHT = 1e-6
# Below this sd of log y, the tail holds under a thousandth of the CRPS.
_WIDE = 3.0
_LARGEST_LOG = 600


class Lognormal(Gaussian):
    name = "lognormal"
    links = ("identity",)
    support = POSITIVE
    takes_se = False
    models_logs = True
    remedies = MappingProxyType({"left_skew": ("gamma",)})

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        return super().log_density(np.log(y), at) - np.log(y)

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        return np.exp(super().simulate(streams, at))

    def mean(self, at: ParameterValues) -> Floats:
        return np.exp(at.mu + at["sigma"] ** 2 / 2)

    def variance(self, at: ParameterValues) -> Floats:
        return np.expm1(at["sigma"] ** 2) * self.mean(at) ** 2

    def mixture_scores(
        self, y: Floats, weights: Floats, shifts: Floats, sds: Floats, sigma: Floats
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Score the mixture. In units of y, the CRPS is E min(X, X') + 1 - 2 E min(X, 1)."""
        from scipy.special import ndtr

        matters = (weights > _NEGLIGIBLE_WEIGHT).any(axis=0)
        weights, shifts, sds = (part[:, matters] for part in (weights, shifts, sds))
        weights = np.where(weights > _NEGLIGIBLE_WEIGHT, weights, 0)
        weights /= weights.sum(axis=1, keepdims=True)
        means = weights * np.exp(np.minimum(shifts + sds**2 / 2, _LARGEST_LOG))
        below_one = means * ndtr(-shifts / sds - sds) + weights * ndtr(shifts / sds)
        lesser = np.zeros_like(y)
        for k in range(weights.shape[1]):
            gap = shifts[:, k, None] - shifts - sds**2
            lesser += (
                2 * weights[:, k] * (means * ndtr(gap / np.hypot(sds, sds[:, k, None]))).sum(axis=1)
            )
        mean, crps = means.sum(axis=1), lesser + 1 - 2 * below_one.sum(axis=1)
        mean_tail = mean - _steady_mean(weights, shifts, sds, sigma[matters])
        crps_tail, wide = np.zeros_like(y), ((sds > _WIDE) & (weights > 0)).any(axis=1)
        crps_tail[wide] = _crps_tail(weights[wide], shifts[wide], sds[wide])
        with np.errstate(over="ignore"):
            return y * mean, y * crps, y * mean_tail, y * crps_tail


def _steady_mean(weights: Floats, shifts: Floats, sds: Floats, sigma: Floats) -> Floats:
    """Return the mean, with the upper tails of sigma and of mu given sigma winsorised."""
    from scipy.special import log_ndtr, ndtri

    spread, z = np.sqrt(np.maximum(sds**2 - sigma**2, 0)), -ndtri(TAIL)
    capped = np.logaddexp(spread**2 / 2 + log_ndtr(z - spread), z * spread + np.log(TAIL))
    last = (weights.cumsum(axis=1) < 1 - TAIL).sum(axis=1, keepdims=True)
    logs = np.take_along_axis(
        shifts + sigma**2 / 2 + capped, np.minimum(np.arange(len(sigma)), last), 1
    )
    return np.vecdot(weights, np.exp(np.minimum(logs, _LARGEST_LOG)))


def _crps_tail(weights: Floats, shifts: Floats, sds: Floats) -> Floats:
    """Return the integral of P(X > t)² over the upper tail, on a grid of log t."""
    from scipy.special import ndtr

    low = np.where(weights > 0, shifts, np.inf).min(axis=1)
    high = np.where(weights > 0, shifts + sds * (sds / 2 + 3), -np.inf).max(axis=1)
    grid, step = np.linspace(low, np.minimum(high, _LARGEST_LOG), 64, retstep=True)
    above = np.array([np.vecdot(weights, ndtr((shifts - at[:, None]) / sds)) for at in grid])
    return np.sum((above < TAIL) * above**2 * np.exp(grid), axis=0) * step


FAMILY = Lognormal()
