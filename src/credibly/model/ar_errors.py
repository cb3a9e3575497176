"""Errors that follow a stationary autoregression.

`sigma` is the sd of what is new at each step. The values that are drawn are the partial
autocorrelations, which keeps the series stationary; a fit reports the coefficients.
"""

import math
from typing import Any, Self

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.families.base import Batch, Kernel, changes
from credibly.model.blocks import BlockDraws
from credibly.model.correlation import ResidualCorrelation
from credibly.priors import Parameter, Prior
from credibly.rows import Times
from credibly.stats.autoregression import autocorrelations, coefficient_names, durbin_levinson

AR = "ar"


@compilable
def transition(ar: Any, gap: Any) -> tuple[Any, Any]:
    """Return the correlation of errors across a gap, and the share of variance that it leaves.

    A gap of 0 starts a series. Over a fraction of a step, 1 - carried² would round to 0.
    """
    follows = gap > 0
    log_size = np.log(np.maximum(np.abs(ar), 1e-300))
    return follows * ar**gap, (1 - follows) - np.expm1(2 * gap * log_size)


def ar_kernel(batch: Batch, wants_gradient: bool) -> None:
    """Fill in the log-likelihood of rows in time order, and its gradient; ar is a third eta."""
    log_sigma, ar = batch.eta[1, 0], batch.eta[2, 0]
    before = carried = d_carried = precision = constant = d_log_sd = 0.0
    for i in range(len(batch.y)):
        gap, error = batch.gaps[i], batch.y[i] - batch.eta[0, i]
        if changes(batch.gaps, i):
            carried, fresh = transition(ar, gap)
            d_carried = gap * ar ** (gap - 1) if gap else 0.0
            precision = (1 - ar * ar) / fresh * math.exp(-2 * log_sigma)
            constant = 0.5 * math.log(precision)
            d_log_sd = ar / (1 - ar * ar) - carried * d_carried / fresh
        surprise = error - carried * before
        pull = surprise * precision
        batch.log_lik[i] = constant - 0.5 * pull * surprise
        batch.d_eta[0, i] = pull
        if gap:
            batch.d_eta[0, i - 1] -= carried * pull
        batch.d_eta[1, i] = pull * surprise - 1
        batch.d_eta[2, i] = (pull * surprise - 1) * d_log_sd + pull * d_carried * before
        before = error


class Autoregression(ResidualCorrelation):
    """Errors that depend on the last few in their series, as many as the `order` of its times."""

    kind = "ar"
    is_stationary = True

    @classmethod
    def at(cls, times: Times) -> Self:
        # A negative correlation has no meaning over a fraction of a step.
        lower = 0.0 if (times.steps % 1).any() else -1.0
        prior, drawn = Prior("uniform", (lower, 1.0)), "partial autocorrelation" * (times.order > 1)
        names = coefficient_names(times.order)
        return cls(
            cls.kind, tuple(Parameter(n, prior, lower, 1, drawn_as=drawn) for n in names), times
        )

    @property
    def kernel(self) -> Kernel:
        return ar_kernel

    @property
    def memory(self) -> int:
        return self.times.order

    def pair_codes(self, first: Floats, second: Floats) -> Floats:
        return np.abs(first - second)

    def covariances(self, values: Floats, codes: Floats) -> Floats:
        return autocorrelations(values, codes) / durbin_levinson(values)[-1][1]

    def reported(self, draws: BlockDraws) -> Floats:
        return durbin_levinson(draws.values)[-1][0]
