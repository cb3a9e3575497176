"""y is 0 with probability `hu`, and otherwise Poisson(mu) given that it is above 0."""

import math
from types import MappingProxyType

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.families.base import Batch
from credibly.families.hurdle import Hurdle, add_hurdle
from credibly.families.parameters import ParameterValues
from credibly.families.poisson import Poisson, poisson_draws
from credibly.families.special import log_any
from credibly.families.truncation import Truncated
from credibly.seeds import Streams


@compilable
def _truncated_kernel(batch: Batch, wants_gradient: bool) -> None:
    y, eta, log_lik, d_eta = batch.y, batch.eta[0], batch.log_lik, batch.d_eta[0]
    rates = batch.scratch
    # The loop is split so that its second half calls no library and can be vectorised.
    for i in range(len(y)):
        rates[i] = math.exp(eta[i])
    for i in range(len(y)):
        log_some, slope = log_any(rates[i])
        log_lik[i] = y[i] * eta[i] - rates[i] - log_some
        d_eta[i] = y[i] - rates[i] * (1 + slope)


class _Positive(Truncated):
    name = "truncated_poisson"
    counts = Poisson()
    remedies = MappingProxyType({"overdispersion": ("hurdle_negative_binomial",)})

    def log_hazard(self, at: ParameterValues) -> Floats:
        return at.log_mu

    def beyond(self, y: Floats, at: ParameterValues) -> Floats:
        from scipy.special import gammainc

        return gammainc(y + 1, at.mu)

    def later_events(self, streams: Streams, left: Floats, at: ParameterValues) -> Floats:
        return poisson_draws(streams, left)

    kernel = staticmethod(_truncated_kernel)


class HurdlePoisson(Hurdle):
    name = "hurdle_poisson"
    title = "hurdle Poisson"
    positive = _Positive()

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        _truncated_kernel(batch, wants_gradient)
        add_hurdle(batch, 0.0)


FAMILY = HurdlePoisson()
