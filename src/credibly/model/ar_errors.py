"""Errors that follow a stationary autoregression.

`sigma` is the sd of what is new at each step. The values that are drawn are the partial
autocorrelations, which keeps the series stationary; a fit reports the coefficients.
"""

from typing import Self

import numpy as np

from credibly.arrays import Floats
from credibly.model.blocks import BlockDraws
from credibly.model.correlation import ResidualCorrelation
from credibly.priors import Parameter, Prior
from credibly.rows import Times
from credibly.stats.autoregression import autocorrelations, coefficient_names, durbin_levinson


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
    def memory(self) -> int:
        return self.times.order

    def pair_codes(self, first: Floats, second: Floats) -> Floats:
        return np.abs(first - second)

    def covariances(self, values: Floats, codes: Floats) -> Floats:
        return autocorrelations(values, codes) / durbin_levinson(values)[-1][1]

    def reported(self, draws: BlockDraws) -> Floats:
        return durbin_levinson(draws.values)[-1][0]
