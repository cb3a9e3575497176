"""Proportional hazards: a baseline hazard, times exp(eta).

`baseline[k]` is the log of time x hazard at the k-th knot, with the predictors at their means. It
has no units. Against log time it runs straight from knot to knot, where a Weibull's is one straight
line. So the cumulative hazard and its inverse are closed forms, and the posterior has one peak.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from credibly.arrays import Bools, Floats
from credibly.columns import mean_and_sd
from credibly.compilable import compilable
from credibly.errors import DataError
from credibly.families.base import (
    Batch,
    Family,
    FamilyParameter,
    ParameterValues,
    Remember,
    Streams,
)
from credibly.families.links import CLOGLOG, LINKS, Link, log_probabilities
from credibly.families.support import TIMES
from credibly.families.weibull import LOG_SD, log_tail_of
from credibly.priors import Prior
from credibly.rows import Response
from credibly.stats.survival import kaplan_meier

_MOST_KNOTS = 10
# A mean is integrated with this many Gauss-Legendre nodes between each two knots.
_NODES = 6


def _learn(response: Response) -> dict[str, Any]:
    """Choose knots at quantiles of the event times, and the outer shape and the prior's level."""
    assert response.values is not None
    bounds, is_rounded = response.bounds, response.rounded is not None
    # On a grid, only the hazard up to each of its times is known, so those are the knots.
    times = response.values if is_rounded else response.typical_values
    weights = np.ones_like(times) if response.weights is None else response.weights
    has_event = np.ones(len(times), bool) if bounds is None else np.isfinite(bounds[:, 1])
    logs, copies = np.log(times[has_event]), weights[has_event]
    if np.ptp(logs) == 0:
        raise DataError(
            f"Every event is at the time {times[has_event][0]:g}, which says nothing of how the "
            "hazard changes. Model whether there was an event, with family='bernoulli'."
        )
    pieces = min(round(copies.sum() ** (1 / 3)), _MOST_KNOTS - 1)
    shares = np.arange(1, pieces) / pieces
    inner = np.quantile(logs, shares, weights=copies, method="inverted_cdf")
    end = bounds[np.isfinite(bounds)].max() if is_rounded and bounds is not None else None
    knots = np.unique([logs.min(), *inner, np.log(end or response.values.max())])
    power = _weibull_slope(times, has_event, weights) if is_rounded else None
    power = power or LOG_SD / mean_and_sd(logs, copies)[1]
    at_risk = weights @ (np.maximum(np.log(times) - knots[0], 0) + 1 / power)
    return {"knots": knots.tolist(), "power": power, "level": math.log(copies.sum() / at_risk)}


def _weibull_slope(times: Floats, has_event: Bools, weights: Floats) -> float | None:
    """Return the slope of the log cumulative hazard in log time, by Kaplan and Meier's curve.

    Rounding squeezes the early times together, so the sd of their logs would overstate it.
    """
    ends, shares = kaplan_meier(times, has_event, weights)
    ends, shares = ends[shares > 0], shares[shares > 0]
    if len(ends) < 2:
        return None
    events = -np.diff(shares, prepend=1)
    return float(np.polyfit(np.log(ends), np.log(-np.log(shares)), 1, w=np.sqrt(events))[0])


class _Pieces(NamedTuple):
    """The linear pieces of the baseline, as pieces x draws, with their values at their own knots.

    The first piece runs back from the first knot, and each other runs forward from its own.
    """

    knot: Floats
    height: Floats
    slope: Floats
    cumulative: Floats


@compilable
def _integrals(rise: float) -> tuple[float, float]:
    """Return the integrals of exp(rise * s) and of s * exp(rise * s), for s from 0 to 1."""
    if abs(rise) < 1e-4:
        return 1 + rise * (1 / 2 + rise / 6), 1 / 2 + rise * (1 / 3 + rise / 8)
    grown = math.expm1(rise)
    return grown / rise, (grown + 1 - grown / rise) / rise


@compilable
def _tabulate(batch: Batch) -> None:
    """Store four numbers for each knot in the scratch space.

    They are exp(baseline), the cumulative hazard, its derivative in the knot's own baseline, and
    the same derivative at any time past the next knot.
    """
    power, knots, kept = batch.constants[0], batch.constants[1:], batch.scratch
    total = on_next = math.exp(batch.eta[1, 0]) / power
    for k in range(len(knots)):
        height = math.exp(batch.eta[k + 1, 0])
        kept[4 * k], kept[4 * k + 1], kept[4 * k + 2] = height, total, on_next
        if k + 1 < len(knots):
            area = height * (knots[k + 1] - knots[k])
            whole, moment = _integrals(batch.eta[k + 2, 0] - batch.eta[k + 1, 0])
            kept[4 * k + 3] = on_next + area * (whole - moment)
            total, on_next = total + area * whole, area * moment


@compilable
def _cumulative(batch: Batch, time: float) -> tuple[int, float, float, float, float]:
    """Return a log time's knot, its share of the way to the next, and the cumulative hazard.

    The last two results are that hazard's derivatives in the baselines at the two knots.
    """
    power, knots, kept = batch.constants[0], batch.constants[1:], batch.scratch
    k = 0
    while k + 1 < len(knots) and time > knots[k + 1]:
        k += 1
    past = time - knots[k]
    if past <= 0:
        total = kept[1] * math.exp(power * past)
        return 0, 0.0, total, total, 0.0
    share, rise = 0.0, power * past
    if k + 1 < len(knots):
        share = past / (knots[k + 1] - knots[k])
        rise = share * (batch.eta[k + 2, 0] - batch.eta[k + 1, 0])
    whole, moment = _integrals(rise)
    added, on_next = kept[4 * k] * past * whole, kept[4 * k] * past * share * moment
    return k, share, kept[4 * k + 1] + added, kept[4 * k + 2] + added - on_next, on_next


@compilable
def _add_slopes(batch: Batch, i: int, k: int, on_own: float, on_next: float, by: float) -> None:
    """Add to `d_eta` the gradient of a cumulative hazard past the k-th knot, times `by`."""
    for before in range(k):
        batch.d_eta[before + 1, i] += by * batch.scratch[4 * before + 3]
    batch.d_eta[k + 1, i] += by * on_own
    if k + 2 < len(batch.eta):
        batch.d_eta[k + 2, i] += by * on_next


class Cox(Family):
    """A proportional hazards model whose log baseline is a linear spline in log time.

    The `knots` are log times. Outside them the hazard is a Weibull's of the shape `power`.
    `level` is the flat baseline that would give as many events as there were.
    """

    name = "cox"
    title = "Cox proportional hazards"
    links = ("log",)
    support = TIMES
    unimodal = proportional_hazards = True
    has_intercept = False

    def __init__(self, knots: Sequence[float] = (), power: float = 1, level: float = 0) -> None:
        self.knots, self.power, self.level = np.array(knots, float), power, level
        self.constants = (power, *knots)
        self.horizon = math.exp(knots[-1]) if len(knots) else None
        self.details = (
            "The log of the baseline hazard was piecewise linear in log time, with "
            f"{len(knots)} knots at quantiles of the event times."
        )

    def adapted(self, response: Response, levels: Sequence[str], remember: Remember) -> Self:
        return type(self)(**remember(lambda: _learn(response)))

    def parameters(self, spread: float) -> list[FamilyParameter]:
        # The prior has twice an intercept's sd, since strong predictors set the outer knots apart.
        prior, link, level = Prior("normal", (self.level, 5)), LINKS["identity"], self.level
        return [
            FamilyParameter(f"baseline[{k}]", link, prior, None, is_baseline=True, start=level)
            for k in range(1, len(self.knots) + 1)
        ]

    def scale_of_eta(self, link: Link) -> str:
        return "log hazard"

    def ratios(self, link: Link, has_offset: bool) -> str:
        return "hazard ratios"

    def noise_in_eta(self, at: ParameterValues) -> float:
        return 1.0

    def information_root(self, at: ParameterValues) -> float:
        """Return -1, since a row's cumulative hazard is a standard exponential at any eta."""
        return -1.0

    def working(self, y: Floats) -> Floats:
        return np.log(y)

    def log_working_slope(self, y: Floats) -> Floats:
        return -np.log(y)

    def _pieces(self, at: ParameterValues) -> _Pieces:
        from scipy.special import exprel

        heights = np.array([at[name] for name in self.parameter_names])
        widths, rises = np.diff(self.knots)[:, None], np.diff(heights, axis=0)
        outer, first = np.full_like(heights[:1], self.power), np.exp(heights[:1]) / self.power
        totals = np.cumsum([*first, *(widths * np.exp(heights[:-1]) * exprel(rises))], axis=0)
        return _Pieces(
            np.r_[self.knots[0], self.knots],
            np.vstack([heights[:1], heights]),
            np.vstack([outer, rises / widths, outer]),
            np.vstack([first, totals]),
        )

    def _baseline(self, times: Floats, at: ParameterValues) -> tuple[Floats, Floats]:
        """Return the baseline and the log of its cumulative hazard, at some log times."""
        from scipy.special import exprel

        pieces, own = self._pieces(at), np.searchsorted(self.knots, times)
        cell = own, np.arange(pieces.height.shape[1])
        past, height, slope = times - pieces.knot[own], pieces.height[cell], pieces.slope[cell]
        added = np.exp(height) * np.maximum(past, 0) * exprel(slope * past)
        logs = np.log(pieces.cumulative[cell] + added) + self.power * np.minimum(past, 0)
        return height + slope * past, logs

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        baseline, logs = self._baseline(np.log(y), at)
        return baseline - np.log(y) + at.eta - np.exp(logs + at.eta)

    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        with np.errstate(over="ignore"):
            return -np.expm1(self.log_tail(y, at, True))

    def log_tail(self, y: Floats, at: ParameterValues, is_upper: bool) -> Floats:
        return log_tail_of(self._baseline(np.log(y), at)[1] + at.eta, is_upper)

    @np.errstate(all="ignore")
    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        pieces = self._pieces(at)
        reached = streams("noise").standard_exponential(at.eta.shape) * np.exp(-at.eta)
        own = np.sum([reached > each for each in pieces.cumulative[1:]], axis=0)
        cell = own, np.arange(pieces.height.shape[1])
        flat = (reached - pieces.cumulative[cell]) * np.exp(-pieces.height[cell])
        slope = pieces.slope[cell]
        past = np.where(slope == 0, flat, np.log1p(np.maximum(slope * flat, -1 + 1e-16)) / slope)
        early = np.log(reached / pieces.cumulative[0]) / self.power
        return np.exp(pieces.knot[own] + np.where(own == 0, early, past))

    def _moment(self, at: ParameterValues, order: int, horizon: float = math.inf) -> Floats:
        """Return E min(T, horizon)^order, by integrating the survival function."""
        nodes, weights = np.polynomial.legendre.leggauss(_NODES)
        knots = np.unique(np.minimum(self.knots, math.log(horizon)))
        nodes, weights, widths = (nodes + 1) / 2, weights / 2, np.diff(knots)[:, None]
        # Squaring the nodes crowds them near time 0, where a falling hazard is steepest.
        early = knots[0] + 2 * np.log(nodes)
        times = np.r_[early, (knots[:-1, None] + widths * nodes).ravel()]
        sizes = np.r_[2 * weights / nodes, (widths * weights).ravel()] * np.exp(order * times)
        risk, total, term = -at.mu, np.zeros(at.eta.shape), np.empty(at.eta.shape)
        for size, logs in zip(order * sizes, self._baseline(times[:, None], at)[1], strict=True):
            np.exp(np.multiply(risk, np.exp(logs), out=term), out=term)
            total += np.multiply(term, size, out=term)
        return total

    def mean(self, at: ParameterValues) -> Floats:
        """Return the restricted mean, since the data say nothing of the hazard past the horizon."""
        return self._moment(at, 1)

    def restricted_mean(self, horizon: float, at: ParameterValues) -> Floats:
        return self._moment(at, 1, horizon)

    def variance(self, at: ParameterValues) -> Floats:
        """Return the variance of the time restricted to the horizon."""
        return np.maximum(self._moment(at, 2) - self._moment(at, 1) ** 2, 0)

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        eta, d_eta, power, knots = batch.eta, batch.d_eta, batch.constants[0], batch.constants[1:]
        if len(batch.log_lik):
            _tabulate(batch)
        for k in range(1, len(eta) if wants_gradient else 0):
            for i in range(len(batch.y)):
                d_eta[k, i] = 0.0
        for i in range(len(batch.y)):
            k, share, total, on_own, on_next = _cumulative(batch, batch.y[i])
            risk, after = math.exp(eta[0, i]), min(k + 2, len(knots))
            rise = share * (eta[after, 0] - eta[k + 1, 0])
            if share == 0:
                rise = power * (batch.y[i] - knots[k])
            batch.log_lik[i] = eta[k + 1, 0] + rise + eta[0, i] - risk * total
            if wants_gradient:
                d_eta[0, i] = 1 - risk * total
                d_eta[k + 1, i] += 1 - share
                d_eta[after, i] += share
                _add_slopes(batch, i, k, on_own, on_next, -risk)

    @staticmethod
    def tail_kernel(batch: Batch, i: int, y: float, is_upper: bool, weight: float) -> float:
        k, _, total, on_own, on_next = _cumulative(batch, y)
        if is_upper:
            value = slope = -math.exp(batch.eta[0, i]) * total
        else:
            value, _, slope, _ = log_probabilities(CLOGLOG, batch.eta[0, i] + math.log(total))
        if weight != 0:
            batch.d_eta[0, i] += weight * slope
            _add_slopes(batch, i, k, on_own, on_next, weight * slope / total)
        return value


FAMILY = Cox()
