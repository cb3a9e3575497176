"""Shares from 0 to 1, the ends included (Kubinec, 2023).

With F the logistic function, y is 0 with probability F(`cutpoint[1]` - eta), 1 with probability
F(eta - `cutpoint[2]`), and otherwise beta with mean mu.
"""

import math
from collections.abc import Sequence

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.errors import DataError
from credibly.families.base import Batch, Family, Remember, changes
from credibly.families.beta import Beta
from credibly.families.links import LINKS, log_expit
from credibly.families.parameters import FamilyParameter, ParameterValues
from credibly.families.special import log_add
from credibly.families.support import Support
from credibly.priors import Prior
from credibly.rows import Response
from credibly.seeds import Streams

_LOW, _HIGH = "cutpoint[1]", "cutpoint[2]"
_BETWEEN = Beta()
_beta_kernel = compilable(Beta.kernel)


class OrderedBeta(Family):
    name = "ordered_beta"
    scope_of_mu = " for passing a cutpoint, and for the mean between 0 and 1"
    links = ("logit",)
    support = Support("numbers from 0 to 1", lambda y: (y >= 0) & (y <= 1))
    piles = (0.0, 1.0)
    unimodal = True

    def adapted(self, response: Response, levels: Sequence[str], remember: Remember) -> Family:
        assert response.values is not None
        inside = response.values[_BETWEEN.support.holds(response.values)]
        if not len(inside):
            raise DataError(
                f"The outcome is only ever 0 or 1, and the {self.name} family needs some values in "
                "between. Use family='bernoulli'."
            )
        if not np.ptp(inside):
            raise DataError(
                f"Between 0 and 1 the outcome is only ever {inside[0]:g}, which leaves the "
                f"{self.name} family no spread to fit. Write the outcome as factor(y), and "
                "use family='ordinal'."
            )
        return self

    def parameters(self, spread: float) -> list[FamilyParameter]:
        prior, link = Prior("normal", (0, 5)), LINKS["identity"]
        return [
            *_BETWEEN.parameters(spread),
            FamilyParameter(_LOW, link, prior, None),
            FamilyParameter(_HIGH, link, prior, None, follows=True),
        ]

    def start(self, y: Floats) -> list[float]:
        shares = (np.array([np.sum(y == 0) + 0.5, np.sum(y < 1) + 1])) / (len(y) + 1.5)
        return [*_BETWEEN.start(y), *LINKS["logit"].forward(shares).tolist()]

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        zero, between, one = _log_chances(at)
        inside = between + _BETWEEN.log_density(np.where((y > 0) & (y < 1), y, 0.5), at)
        return np.where(y == 0, zero, np.where(y == 1, one, inside))

    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        return np.where(y >= 1, 1, (y >= 0) * self._short_of_one(y, at))

    def cdf_below(self, y: Floats, at: ParameterValues) -> Floats:
        return np.where(y > 1, 1, (y > 0) * self._short_of_one(y, at))

    def _short_of_one(self, y: Floats, at: ParameterValues) -> Floats:
        zero, between, _ = np.exp(_log_chances(at))
        return zero + between * _BETWEEN.cdf(np.clip(y, 0, 1), at)

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        latent = at.eta + streams("ends").logistic(size=at.eta.shape)
        # A share that rounds to an end must not pass for one.
        inside = _BETWEEN.simulate(streams, at).clip(np.finfo(float).tiny, np.nextafter(1, 0))
        return np.where(latent < at[_LOW], 0, np.where(latent > at[_HIGH], 1, inside))

    def mean(self, at: ParameterValues) -> Floats:
        above_zero, one = (at.link.mean(at.eta - at[name]) for name in (_LOW, _HIGH))
        return (above_zero - one) * at.mu + one

    def variance(self, at: ParameterValues) -> Floats:
        (zero, between, one), mean = np.exp(_log_chances(at)), self.mean(at)
        inside = _BETWEEN.variance(at) + (at.mu - mean) ** 2
        return zero * mean**2 + between * inside + one * (1 - mean) ** 2

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        _beta_kernel(batch, wants_gradient)
        y, eta, low, high = batch.y, batch.eta[0], batch.eta[2], batch.eta[3]
        log_gap = d_gap = 0.0
        for i in range(len(y)):
            if changes(low, i) or changes(high, i):
                log_gap = math.log(-math.expm1(low[i] - high[i]))
                d_gap = 1 / math.expm1(high[i] - low[i])
            low_sum, zero = log_add(low[i] - eta[i], 0.0)
            high_sum, one = log_add(eta[i] - high[i], 0.0)
            if 0 < y[i] < 1:
                batch.log_lik[i] += log_gap - low_sum - high_sum
                d_low, d_high = -zero - d_gap, one + d_gap
            else:
                batch.d_eta[0, i] = batch.d_eta[1, i] = 0.0
                if y[i] == 0:
                    batch.log_lik[i], d_low, d_high = low[i] - eta[i] - low_sum, 1 - zero, 0.0
                else:
                    batch.log_lik[i], d_low, d_high = eta[i] - high[i] - high_sum, 0.0, one - 1
            batch.d_eta[0, i] -= d_low + d_high
            batch.d_eta[2, i], batch.d_eta[3, i] = d_low, d_high


def _log_chances(at: ParameterValues) -> tuple[Floats, Floats, Floats]:
    """Return the log probabilities of 0, of a value between 0 and 1, and of 1."""
    low, high = at[_LOW] - at.eta, at.eta - at[_HIGH]
    between = log_expit(-low) + log_expit(-high) + np.log(-np.expm1(at[_LOW] - at[_HIGH]))
    return log_expit(low), between, log_expit(high)


FAMILY = OrderedBeta()
