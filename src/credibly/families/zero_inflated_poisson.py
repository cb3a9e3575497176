"""y is 0 with probability `zi`, and otherwise Poisson(mu)."""

from types import MappingProxyType

from credibly.families.base import Batch
from credibly.families.links import log_mean_and_slope
from credibly.families.poisson import Poisson, poisson_row
from credibly.families.zero_inflation import ZeroInflated, inflate, log_shares


class ZeroInflatedPoisson(ZeroInflated):
    name = "zero_inflated_poisson"
    counts = Poisson()
    remedies = MappingProxyType({"overdispersion": ("zero_inflated_negative_binomial",)})

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> float:
        zi = batch.others[0]
        log_zi, log_rest = log_shares(zi)
        total = 0.0
        for i in range(len(batch.y)):
            y, weight = batch.y[i], batch.weights[i]
            log_mean, slope = log_mean_and_slope(batch.link, batch.eta[i])
            value, d_log_mean = poisson_row(y, log_mean)
            value, counted = inflate(y, value, log_zi, log_rest)
            total += weight * value
            batch.d_eta[i] = weight * counted * slope * d_log_mean
            batch.d_others[0] += weight * ((1 - counted) / zi - counted / (1 - zi))
        return total
