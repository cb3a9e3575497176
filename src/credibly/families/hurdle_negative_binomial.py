"""y is 0 with probability `hu`, and otherwise negative binomial given that it is above 0."""

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.families.base import Batch
from credibly.families.hurdle import Hurdle, add_hurdle
from credibly.families.links import log_expit
from credibly.families.negative_binomial import NegativeBinomial, negative_binomial_kernel
from credibly.families.parameters import ParameterValues
from credibly.families.poisson import poisson_draws
from credibly.families.special import log_add, log_any
from credibly.families.truncation import Truncated
from credibly.seeds import Streams


@compilable
def _truncated_kernel(batch: Batch, wants_gradient: bool) -> None:
    negative_binomial_kernel(batch, wants_gradient)
    # That kernel leaves each row's shape in the scratch space.
    eta, log_shapes, shapes = batch.eta[0], batch.eta[1], batch.scratch
    log_lik, d_mean, d_shape = batch.log_lik, batch.d_eta[0], batch.d_eta[1]
    for i in range(len(eta)):
        log_sum, share = log_add(eta[i] - log_shapes[i], 0.0)
        log_some, slope = log_any(shapes[i] * log_sum)
        log_lik[i] -= log_some
        d_mean[i] -= slope * shapes[i] * share
        d_shape[i] -= slope * shapes[i] * (log_sum - share)


class _Positive(Truncated):
    name = "truncated_negative_binomial"
    counts = NegativeBinomial()

    def log_hazard(self, at: ParameterValues) -> Floats:
        log_shape = np.log(at["shape"])
        log_odds = at.log_mu - log_shape
        # Below -37, the log of log(1 + odds) is the log of the odds to the last digit.
        held = np.maximum(log_odds, -37)
        return log_shape + np.log(-log_expit(-held)) + (log_odds - held)

    def hazard(self, at: ParameterValues) -> Floats:
        return at["shape"] * np.log1p(at.mu / at["shape"])

    def beyond(self, y: Floats, at: ParameterValues) -> Floats:
        from scipy.special import betainc

        return betainc(y + 1, at["shape"], at.mu / (at["shape"] + at.mu))

    def later_events(self, streams: Streams, left: Floats, at: ParameterValues) -> Floats:
        """Draw the later events. Given one event, the gamma of the row's rate has shape + 1."""
        mixing = streams("mixing").standard_gamma(at["shape"] + 1, at.eta.shape)
        return poisson_draws(streams, mixing * np.expm1(left / at["shape"]))

    kernel = staticmethod(_truncated_kernel)


class HurdleNegativeBinomial(Hurdle):
    name = "hurdle_negative_binomial"
    positive = _Positive()

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        _truncated_kernel(batch, wants_gradient)
        add_hurdle(batch, 0.0)


FAMILY = HurdleNegativeBinomial()
