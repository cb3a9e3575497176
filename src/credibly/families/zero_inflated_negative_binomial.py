"""y is 0 with probability `zi`, and otherwise negative binomial with mean mu."""

import math

from credibly.families.base import Batch
from credibly.families.links import log_mean_and_slope
from credibly.families.negative_binomial import NegativeBinomial, gamma_terms, mean_terms
from credibly.families.zero_inflation import ZeroInflated, inflate, log_shares


class ZeroInflatedNegativeBinomial(ZeroInflated):
    name = "zero_inflated_negative_binomial"
    counts = NegativeBinomial()

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> float:
        shape, zi = batch.others
        log_shape, (log_zi, log_rest) = math.log(shape), log_shares(zi)
        total = shared = d_shared = 0.0
        base, d_base = gamma_terms(shape, wants_gradient)
        for i in range(len(batch.y)):
            y, weight = batch.y[i], batch.weights[i]
            if i == 0 or y != batch.y[i - 1]:
                shared, d_shared = gamma_terms(y + shape, wants_gradient)
                shared, d_shared = shared - base, d_shared - d_base
            log_mean, slope = log_mean_and_slope(batch.link, batch.eta[i])
            value, d_log_mean, d_shape = mean_terms(y, log_mean - log_shape, shape)
            value, counted = inflate(y, shared + value, log_zi, log_rest)
            total += weight * value
            batch.d_eta[i] = weight * counted * slope * d_log_mean
            batch.d_others[0] += weight * counted * (d_shared + d_shape)
            batch.d_others[1] += weight * ((1 - counted) / zi - counted / (1 - zi))
        return total
