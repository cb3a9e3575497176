"""The base of the hurdle families: y is 0 with probability `hu`, and otherwise above 0."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from credibly.arrays import Floats
from credibly.columns import mean_and_sd
from credibly.compilable import compilable
from credibly.errors import DataError
from credibly.families.base import Batch, Family
from credibly.families.parameters import FamilyParameter, ParameterValues, probability_parameter
from credibly.families.special import log_add
from credibly.families.support import COUNTS, Support
from credibly.rows import Rows
from credibly.seeds import Streams

AMOUNTS = Support("numbers that are 0 or more", lambda y: y >= 0)


@compilable
def add_hurdle(batch: Batch, zero: float) -> None:
    """Add the zeros to what the `positive` family's kernel has filled in. hu is the last parameter.

    `zero` is the working value of 0. That kernel's results for such rows are overwritten.
    """
    y, log_lik, last = batch.y, batch.log_lik, len(batch.eta) - 1
    log_odds, d_hu = batch.eta[last], batch.d_eta[last]
    for i in range(len(y)):
        log_sum, hu = log_add(log_odds[i], 0.0)
        if_zero, otherwise = log_odds[i], log_lik[i]
        log_lik[i] = (if_zero if y[i] == zero else otherwise) - log_sum
        d_hu[i] = (1.0 if y[i] == zero else 0.0) - hu
    for k in range(last):
        d_eta = batch.d_eta[k]
        for i in range(len(y)):
            slope = d_eta[i]
            d_eta[i] = 0.0 if y[i] == zero else slope


class Hurdle(Family):
    positive: ClassVar[Family]
    links: ClassVar[Sequence[str]] = ("log",)
    unimodal = True
    chance_of_zero = zero_parameter = "hu"

    def __init_subclass__(cls) -> None:
        """Derive all that follows from the `positive` family, so that the two cannot disagree."""
        cls.has_units, cls.models_logs = cls.positive.has_units, cls.positive.models_logs
        if cls.positive.discrete:
            cls.support = COUNTS
            cls.scope_of_mu = " for the counts past the hurdle, before truncation"
        else:
            cls.support, cls.piles, cls.scope_of_mu = AMOUNTS, (0.0,), " among values above 0"

    def parameters(self, spread: float) -> list[FamilyParameter]:
        return [*self.positive.parameters(spread), probability_parameter("hu")]

    def rows_for_mean(self, rows: Rows) -> Rows:
        rows = rows[np.flatnonzero(rows.observed)]
        if not len(rows):
            raise DataError(
                "The outcome is 0 in every row used, and a hurdle needs some values above 0. "
                "Check the outcome column."
            )
        if not (self.discrete or mean_and_sd(rows.observed, rows.weights)[1]):
            raise DataError(
                f"Above 0 the outcome is only ever {rows.observed[0]:g}, which leaves a hurdle "
                "no spread to fit. Write the outcome as I(y > 0), and use family='bernoulli'."
            )
        return rows

    def start(self, y: Floats) -> list[float]:
        is_zero = y == self.working(np.zeros(1))
        own = self.positive.start(y if is_zero.all() else y[~is_zero])
        return [*own, (float(is_zero.sum()) + 0.5) / (len(y) + 1)]

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        above = self.positive.log_density(np.where(y > 0, y, 1), at)
        return np.where(y > 0, np.log1p(-at["hu"]) + above, np.log(at["hu"]))

    def total_log_density(self, y: Floats, at: ParameterValues, copies: Floats) -> Floats:
        zeros, hu = int(np.searchsorted(y, 0, "right")), np.broadcast_to(at["hu"], at.eta.shape)
        total, rest = copies[:zeros] @ np.log(hu[:zeros]), slice(zeros, None)
        if zeros < len(y):
            total += copies[rest] @ np.log1p(-hu[rest])
            total += self.positive.total_log_density(y[rest], at.of_rows(rest), copies[rest])
        return total

    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        above = self.positive.cdf(np.where(y > 0, y, 1), at)
        return (y >= 0) * at["hu"] + (y > 0) * (1 - at["hu"]) * above

    def cdf_below(self, y: Floats, at: ParameterValues) -> Floats:
        return (y > 0) * super().cdf_below(y, at)

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        is_zero = streams("zeros").random(at.eta.shape) < at["hu"]
        # An amount that underflows must not pass for a zero.
        above = np.maximum(self.positive.simulate(streams, at), np.finfo(float).tiny)
        return np.where(is_zero, 0, above)

    def mean(self, at: ParameterValues) -> Floats:
        return (1 - at["hu"]) * self.positive.mean(at)

    def variance(self, at: ParameterValues) -> Floats:
        between = at["hu"] * self.positive.mean(at) ** 2
        return (1 - at["hu"]) * (self.positive.variance(at) + between)
