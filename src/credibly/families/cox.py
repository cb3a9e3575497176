"""Proportional hazards: a baseline hazard, times exp(eta).

`baseline[k]` is the log of time x hazard at the k-th knot, with the predictors at their means. It
has no units. Against log time it runs straight from knot to knot, where a Weibull's is one straight
line. So the cumulative hazard and its inverse are closed forms, and the posterior has one peak.

Strata and effects that vary with time move a row's baseline along a few smooth functions of time.
Each function has a linear predictor of its own, so all of this still holds.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.families.base import Remember
from credibly.families.baseline_kernel import cox_kernel, cox_tail_kernel
from credibly.families.baseline_knots import learn_baseline, learn_shapes, learn_spreads
from credibly.families.links import LINKS, Link
from credibly.families.parameters import FamilyParameter, ParameterValues
from credibly.families.restricted import Restricted
from credibly.families.support import TIMES
from credibly.families.weibull import log_tail_of
from credibly.priors import PredictorScale, Prior
from credibly.priors.defaults import WIDTH
from credibly.rows import OVER_TIME, Response
from credibly.seeds import Streams

# A power series of exp(x) is exact to rounding up to this size of x, with at most this many terms.
_SERIES_REACH, _MOST_TERMS = 6.0, 40
_FACTORIALS = np.cumprod(np.arange(1.0, _MOST_TERMS + 1))


class _Pieces(NamedTuple):
    """The linear pieces of each distinct baseline, as pieces x baselines x draws.

    Each has its values at its own knot. The first piece runs back from the first knot, and each
    other runs forward from its own. `kind` is each row's baseline, or one that all rows share.
    """

    knot: Floats
    height: Floats
    slope: Floats
    cumulative: Floats
    kind: Ints


class Cox(Restricted):
    """A proportional hazards model whose log baseline is a linear spline in log time.

    The `knots` are log times. Outside them the hazard is a Weibull's of the shape `power`, but it
    is 0 before the `origin`. `level` is the flat baseline that would give as many events as there
    were. Strata and tv() move the baseline along the `shapes`, which are knots x functions. Strata
    differ along each by one of the `spreads`, and tv() has so many `columns`, or at least one.
    """

    name = "cox"
    title = "Cox proportional hazards"
    links = ("log",)
    support = TIMES
    unimodal = proportional_hazards = takes_time_terms = reads_bounds = True
    # Each call of `total_log_lik` has a fixed cost, of tabulating the baseline.
    tile = 4096, 2**19
    has_intercept = False

    def __init__(
        self,
        knots: Sequence[float] = (),
        power: float = 1,
        level: float = 0,
        origin: float = 0,
        shapes: Sequence[Sequence[float]] = (),
        columns: int = 0,
        starts: Sequence[float] = (),
        spreads: Sequence[float] = (),
    ) -> None:
        self.knots, self.power, self.level = np.array(knots, float), power, level
        self.origin, self.columns, self.starts = origin, columns, starts or [level] * len(knots)
        self.spreads = spreads
        self.shapes = np.array(shapes, float) if columns else np.empty((len(knots), 0))
        self.constants = (power, len(knots), *knots, *self.shapes.ravel())
        self.horizon = math.exp(knots[-1]) if len(knots) else None
        self.details = (
            "The log of the baseline hazard was piecewise linear in log time, with "
            f"{len(knots)} knots at quantiles of the event times."
        )

    def adapted(self, response: Response, levels: Sequence[str], remember: Remember) -> Self:
        return type(self)(**remember(lambda: learn_baseline(response)))

    def over_time(
        self, response: Response, columns: int, strata: Ints | None, remember: Remember
    ) -> Self:
        def learn() -> dict[str, Any]:
            shapes = learn_shapes(self.knots, response, columns)
            if strata is None:
                return {"shapes": shapes}
            spreads = learn_spreads(self.knots, np.array(shapes), response, strata)
            return {"shapes": shapes, "spreads": spreads}

        own = self.knots.tolist(), self.power, self.level, self.origin
        of_tv = max(columns - (0 if strata is None else int(strata.max())), 1)
        return type(self)(*own, columns=of_tv, starts=self.starts, **remember(learn))

    def parameters(self, spread: float) -> list[FamilyParameter]:
        # The prior has twice an intercept's sd, since strong predictors set the outer knots apart.
        # So do many rows, whose first event comes very early.
        reach = max((abs(start - self.level) for start in self.starts), default=0)
        prior, link = Prior("normal", (self.level, max(5, 5 * (reach // 1.5)))), LINKS["identity"]
        found = [
            FamilyParameter(f"baseline[{k}]", link, prior, None, is_baseline=True, start=start)
            for k, start in enumerate(self.starts, 1)
        ]
        for j in range(1, self.shapes.shape[1] + 1):
            # The columns of tv() together move the log hazard by a prior sd of 1 along the
            # first function, and by less along each that bends more.
            scale = PredictorScale(0, 0, j**-1.5 / WIDTH / math.sqrt(self.columns))
            if self.spreads:
                scale = replace(scale, learnt=(f"tv[{j}]:strata(", self.spreads[j - 1]))
            name = OVER_TIME + f" {j}" * (j > 1)
            found += [
                FamilyParameter(name, link, None, scale, prefix=f"tv[{j}]:", source=OVER_TIME)
            ]
        return found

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

    @cached_property
    def _names(self) -> list[str]:
        return self.parameter_names

    def log_relative_hazards(self, times: Sequence[float], at: ParameterValues) -> Floats:
        layers = super().log_relative_hazards(times, at)
        for name, shape in zip(self._names[len(self.knots) :], self.shapes.T, strict=True):
            if len(times):
                layers += np.interp(np.log(times), self.knots, shape)[:, None, None] * at[name]
        return layers

    def _pieces(self, at: ParameterValues) -> _Pieces:
        if self in at.memo:
            return at.memo[self]
        values, kind = [np.atleast_2d(at[name]) for name in self._names], np.zeros(1, np.intp)
        if varied := [x for x in values if len(x) > 1]:
            # Rows have the same baseline if an arbitrary sum over its draws is the same.
            sums = sum(x @ np.cos(np.arange(x.shape[1]) + j / 7) for j, x in enumerate(varied))
            _, firsts, kind = np.unique(sums, return_index=True, return_inverse=True)
            values = [x[firsts] if len(x) > 1 else x for x in values]
        mixing = np.hstack([np.eye(len(self.knots)), self.shapes])
        heights = np.tensordot(mixing, np.array(np.broadcast_arrays(*values)), 1)
        widths, rises = np.diff(self.knots)[:, None, None], np.diff(heights, axis=0)
        outer, first = np.full_like(heights[:1], self.power), np.exp(heights[:1]) / self.power
        totals = np.cumsum([*first, *(widths * np.exp(heights[:-1]) * _exprel(rises))], axis=0)
        at.memo[self] = _Pieces(
            np.r_[self.knots[0], self.knots],
            np.vstack([heights[:1], heights]),
            np.vstack([outer, rises / widths, outer]),
            np.vstack([first, totals]),
            kind,
        )
        return at.memo[self]

    def _within(self, times: Floats, pieces: _Pieces, cell: Any) -> tuple[Floats, Floats]:
        """Return the baseline and its log cumulative hazard, at log times in given pieces."""
        past = times - pieces.knot[cell[0]].reshape(len(cell[0]), -1)
        height, rise = pieces.height[cell], pieces.slope[cell] * past
        added = np.exp(height) * np.maximum(past, 0) * _exprel(rise)
        return height + rise, np.log(pieces.cumulative[cell] + added) + self.power * past.clip(
            max=0
        )

    def _baseline(self, times: Floats, at: ParameterValues) -> tuple[Floats, Floats]:
        """Return each row's baseline and the log of its cumulative hazard, at log times."""
        pieces, times = self._pieces(at), np.atleast_2d(times)
        if times.shape[1] > 1:
            own = np.searchsorted(self.knots, times)
            cell = own, pieces.kind[:, None], np.arange(pieces.height.shape[2])
            baseline, logs = self._within(times, pieces, cell)
        else:
            # Rows with one time and one baseline are computed once.
            pairs, places = np.unique(times[:, 0] + 1j * pieces.kind, return_inverse=True)
            own, kind = np.searchsorted(self.knots, pairs.real), pairs.imag.astype(np.intp)
            baseline, logs = (
                x[places] for x in self._within(pairs.real[:, None], pieces, (own, kind))
            )
        if self.origin:
            gap = np.log(self._before_the_origin(pieces)) - logs
            with np.errstate(divide="ignore"):
                logs = logs + np.log(-np.expm1(np.minimum(gap, 0)))
        return baseline, logs

    def _before_the_origin(self, pieces: _Pieces) -> Floats:
        """Return the cumulative hazard that the first piece would have reached at the origin."""
        share = (self.origin / math.exp(self.knots[0])) ** self.power
        return share * pieces.cumulative[0][pieces.kind]

    def cumulative_hazards(self, times: Floats, at: ParameterValues) -> Iterator[Floats]:
        pieces, logs = self._pieces(at), np.log(times)
        if len(pieces.kind) == 1:
            # With one baseline for all rows, the times can take the rows' place.
            return (at.mu * each for each in np.exp(self._baseline(logs[:, None], at)[1]))
        return (at.mu * np.exp(self._baseline(each, at)[1]) for each in logs)

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        baseline, logs = self._baseline(np.log(y), at)
        return baseline - np.log(y) + at.eta - np.exp(logs + at.eta)

    def log_tail(self, y: Floats, at: ParameterValues, is_upper: bool) -> Floats:
        return log_tail_of(self._baseline(np.log(y), at)[1] + at.eta, is_upper)

    def total_log_density(self, y: Floats, at: ParameterValues, copies: Floats) -> Floats:
        return self.total_log_lik(y, at, copies)

    def total_log_lik(self, y: Floats, at: ParameterValues, copies: Floats) -> Floats:
        """Sum the events' log hazards, less every row's cumulative hazard while it was followed."""
        lower, upper = (y, y) if at.bounds is None else at.bounds.T
        pieces, is_exact = self._pieces(at), lower == upper
        kinds, draws = np.broadcast_to(pieces.kind, len(y)), pieces.height.shape[2]
        logs, weights = np.log(y[is_exact]), copies[is_exact]
        own = np.searchsorted(self.knots, logs)
        cells = own * pieces.height.shape[1] + kinds[is_exact]
        total = (copies * is_exact) @ at.eta - weights @ logs
        for values, size in ((pieces.height, 1), (pieces.slope, logs - pieces.knot[own])):
            total += np.bincount(cells, weights * size, values.size // draws) @ values.reshape(
                -1, draws
            )
        if (rows := ~is_exact & np.isfinite(upper)).any():
            some = at.of_rows(rows)
            ends = (np.log(each[rows, None].clip(1e-300)) for each in (lower, upper))
            before, after = (np.exp(self._baseline(end, some)[1]) for end in ends)
            total += copies[rows] @ np.log(-np.expm1(some.mu * (before - after)))
        # The hazard before the origin is in both of these terms.
        risks = np.exp(at.eta, out=at.eta if at.eta.flags.writeable else None)
        total -= self._exposure(lower, pieces, risks, copies)
        return (
            total if at.entry is None else total + self._exposure(at.entry, pieces, risks, copies)
        )

    def _exposure(
        self, times: Floats, pieces: _Pieces, risks: Floats, copies: Floats
    ) -> Floats | float:
        """Return the weighted sum of the rows' cumulative hazards at their times.

        Within a piece the cumulative hazard is a power series in log time. So the rows enter
        through one matrix product, of their times' powers and their risks.
        """
        rows = np.flatnonzero(times > 0)
        if not len(rows):
            return 0.0
        kinds, logs = np.broadcast_to(pieces.kind, len(times))[rows], np.log(times[rows])
        weights = copies[rows] * np.exp(self.power * (logs - self.knots[0]).clip(max=0))
        logs = logs.clip(self.knots[0])
        own = np.searchsorted(self.knots, logs)
        order = np.lexsort((own, kinds))
        rows, kinds, own = rows[order], kinds[order], own[order]
        logs, weights = logs[order], weights[order]
        starts = np.flatnonzero(np.diff(own, prepend=-1) | np.diff(kinds, prepend=-1))
        low, high = np.minimum.reduceat(logs, starts), np.maximum.reduceat(logs, starts)
        cell, centres = (own[starts], kinds[starts]), (low + high) / 2
        slopes = pieces.slope[cell]
        reach = np.max(np.abs(slopes).max(axis=1) * (high - centres))
        if not reach < _SERIES_REACH or 3 * len(starts) > len(rows):
            hazards = np.exp(self._within(logs[:, None], pieces, (own, kinds))[1])
            return weights @ (risks[rows] * hazards)
        terms = int(np.argmax(reach ** np.arange(_MOST_TERMS) < 1e-14 * _FACTORIALS)) or _MOST_TERMS
        steps = logs - centres.repeat(np.diff(starts, append=len(rows)))
        powers = np.vander(steps, terms + 1, increasing=True).T * weights
        powers[1:] /= _FACTORIALS[:terms, None]
        sums = np.empty((terms + 1, len(starts), risks.shape[1]))
        for place, (start, stop) in enumerate(zip(starts, [*starts[1:], len(rows)], strict=True)):
            first, last = rows[start], rows[stop - 1]
            which = slice(first, last + 1) if last - first < stop - start else rows[start:stop]
            sums[:, place] = powers[:, start:stop] @ risks[which]
        series = sums[-1]
        for term in sums[-2:0:-1]:
            series = series * slopes + term
        baseline, cumulative = self._within(centres[:, None], pieces, cell)
        return np.sum(np.exp(cumulative) * sums[0] + np.exp(baseline) * series, axis=0)

    @np.errstate(all="ignore")
    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        pieces = self._pieces(at)
        reached = streams("noise").standard_exponential(at.eta.shape) * np.exp(-at.eta)
        reached += self._before_the_origin(pieces)
        own = np.sum([reached > each[pieces.kind] for each in pieces.cumulative[1:]], axis=0)
        cell = own, pieces.kind[:, None], np.arange(pieces.height.shape[2])
        flat = (reached - pieces.cumulative[cell]) * np.exp(-pieces.height[cell])
        slope = pieces.slope[cell]
        past = np.where(slope == 0, flat, np.log1p(np.maximum(slope * flat, -1 + 1e-16)) / slope)
        early = np.log(reached / pieces.cumulative[0][pieces.kind]) / self.power
        return np.exp(pieces.knot[own] + np.where(own == 0, early, past))

    kernel = staticmethod(cox_kernel)
    tail_kernel = staticmethod(cox_tail_kernel)


def _exprel(x: Floats) -> Floats:
    """Return (exp(x) - 1) / x, several times as quickly as SciPy does."""
    return np.divide(np.expm1(x), x, np.ones_like(x), where=x != 0)


FAMILY = Cox()
