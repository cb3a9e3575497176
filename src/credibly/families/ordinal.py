"""The cumulative link model: P(y <= category k) = F(`threshold[k]` - eta), F the inverse link."""

import math
from types import MappingProxyType

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.families.base import Batch
from credibly.families.categories import Categories
from credibly.families.links import LINKS, LOGIT, log_probabilities, total_log1p
from credibly.families.parameters import FamilyParameter, ParameterValues
from credibly.families.special import log_add
from credibly.families.support import COUNTS
from credibly.priors import Prior
from credibly.seeds import Streams


@compilable
def _logit_rows(batch: Batch, start: int, stop: int) -> None:
    """Fill in one category's rows, by the logit's F(b) - F(a) = F(b) (1 - F(a)) (1 - e^(a - b))."""
    code, last = int(batch.y[start]), len(batch.eta) - 1
    eta, log_lik, d_eta = (
        batch.eta[0, start:stop],
        batch.log_lik[start:stop],
        batch.d_eta[0, start:stop],
    )
    constant = d_gap = 0.0
    if 0 < code < last:
        gap = batch.eta[code + 1, start] - batch.eta[code, start]
        constant, d_gap = math.log(-math.expm1(-gap)), 1 / math.expm1(gap)
    for i in range(len(eta)):
        log_lik[i], d_eta[i] = constant, 0.0
    for k in range(max(code, 1), min(code + 1, last) + 1):
        side, threshold = 1.0 if k > code else -1.0, batch.eta[k, start]
        d_threshold = batch.d_eta[k, start:stop]
        for i in range(len(eta)):
            log_sum, beyond = log_add(side * (eta[i] - threshold), 0.0)
            log_lik[i] -= log_sum
            d_eta[i] -= side * beyond
            d_threshold[i] = side * (beyond + d_gap)


@compilable
def _row(batch: Batch, i: int) -> None:
    """Fill in one row for any link, by a difference of probabilities in their smaller tail."""
    code, last, eta = int(batch.y[i]), len(batch.eta) - 1, batch.eta[0, i]
    low, high = (-math.inf, 0.0, 0.0, 0.0), (0.0, -math.inf, 0.0, 0.0)
    if code > 0:
        low = log_probabilities(batch.link, batch.eta[code, i] - eta)
    if code < last:
        high = log_probabilities(batch.link, batch.eta[code + 1, i] - eta)
    if low[1] < high[0]:
        rest = -math.expm1(high[1] - low[1])
        value, d_low, d_high = low[1], low[3], -(1 - rest) * high[3]
    else:
        rest = -math.expm1(low[0] - high[0])
        value, d_low, d_high = high[0], -(1 - rest) * low[2], high[2]
    batch.log_lik[i], batch.d_eta[0, i] = value + math.log(rest), -(d_low + d_high) / rest
    if code > 0:
        batch.d_eta[code, i] = d_low / rest
    if code < last:
        batch.d_eta[code + 1, i] = d_high / rest


class Ordinal(Categories):
    name = "ordinal"
    links = ("logit", "probit", "cloglog")
    support = COUNTS._replace(kind="ordered")
    coding = "in rising order"
    scope_of_mu = " for a higher category"
    has_intercept = False
    remedies = MappingProxyType({"proportional_odds": ("categorical",)})

    def parameters(self, spread: float) -> list[FamilyParameter]:
        # The prior has twice an intercept's sd, since strong predictors spread the thresholds out.
        prior, link = Prior("normal", (0, 5)), LINKS["identity"]
        return [
            FamilyParameter(f"threshold[{k}]", link, prior, None, follows=k > 1, is_threshold=True)
            for k in range(1, len(self.levels))
        ]

    def start(self, y: Floats) -> list[float]:
        counts = np.bincount(y.astype(np.intp), minlength=len(self.levels)) + 0.5
        return (LINKS["logit"].forward(np.cumsum(counts)[:-1] / counts.sum()) / 2).tolist()

    def probabilities(self, at: ParameterValues) -> Floats:
        """Return differences of cumulative probabilities, each from its more exact tail."""
        assert at.link.log_rest is not None
        below, above = np.zeros((2, len(self.levels) + 1, *at.eta.shape))
        below[-1] = above[0] = 1
        for k, name in enumerate(self.parameter_names, 1):
            gap = at[name] - at.eta
            below[k] = at.link.mean(gap)
            above[k] = at.link.mean(-gap) if at.link.is_symmetric else np.exp(at.link.log_rest(gap))
        return np.where(above[:-1] < below[1:], above[:-1] - above[1:], below[1:] - below[:-1])

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        latent = at.eta + at.link.forward(streams("noise").random(at.eta.shape))
        return np.sum([latent > at[name] for name in self.parameter_names], axis=0, dtype=float)

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        assert at.link.log_rest is not None
        thresholds = np.array([at[name] for name in self.parameter_names])
        codes, draws = y.astype(np.intp), np.arange(thresholds.shape[1])
        low = thresholds[np.maximum(codes - 1, 0), draws] - at.eta
        high = thresholds[np.minimum(codes, len(thresholds) - 1), draws] - at.eta
        is_first, is_last = codes == 0, codes == len(thresholds)
        up_to = np.where(is_last, 0, at.link.log_mean(high))
        from_here = np.where(is_first, 0, at.link.log_rest(low))
        if at.link.code == LOGIT:
            return (
                up_to + from_here + np.log(np.where(is_first | is_last, 1, -np.expm1(low - high)))
            )
        below = np.where(is_first, -np.inf, at.link.log_mean(low))
        above = np.where(is_last, -np.inf, at.link.log_rest(high))
        is_upper = from_here < up_to
        larger, smaller = np.where(is_upper, from_here, up_to), np.where(is_upper, above, below)
        with np.errstate(divide="ignore"):
            return larger + np.log(-np.expm1(smaller - larger))

    def total_log_density(self, y: Floats, at: ParameterValues, copies: Floats) -> Floats:
        if at.link.code != LOGIT:
            return super().total_log_density(y, at, copies)
        thresholds, total = [at[name] for name in self.parameter_names], np.zeros(at.eta.shape[1])
        ends = np.searchsorted(y, np.arange(len(self.levels) + 1))
        odds = np.exp(at.eta, out=at.eta)
        for code in np.flatnonzero(np.diff(ends)):
            own = slice(ends[code], ends[code + 1])
            if code > 0:
                total -= total_log1p(np.exp(thresholds[code - 1]) / odds[own], copies[own])
            if code < len(thresholds):
                odds[own] *= np.exp(-thresholds[code])
                total -= total_log1p(odds[own], copies[own])
            if 0 < code < len(thresholds):
                gap = thresholds[code] - thresholds[code - 1]
                total += copies[own].sum() * np.log(-np.expm1(-gap))
        return total

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        y, start = batch.y, 0
        for k in range(1, len(batch.eta) if wants_gradient else 0):
            for i in range(len(y)):
                batch.d_eta[k, i] = 0.0
        for i in range(len(y)):
            if batch.link != LOGIT:
                _row(batch, i)
            elif i + 1 == len(y) or y[i + 1] != y[i]:
                _logit_rows(batch, start, i + 1)
                start = i + 1


FAMILY = Ordinal()
