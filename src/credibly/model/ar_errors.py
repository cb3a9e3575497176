"""Stationary AR(1) errors: their density, and what a series says about its other times.

`sigma` is the sd of what is new at each step, and `ar` the correlation of errors one step apart.
An error depends on the rest of its series only through its two neighbours in time.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from credibly.arrays import Floats, Ints, row_blocks
from credibly.compilable import compilable
from credibly.families.base import Batch, Kernel, changes
from credibly.model.blocks import Form
from credibly.model.correlation import Conditional, Errors, ResidualCorrelation, Residuals
from credibly.model.posterior import Posterior
from credibly.priors import Parameter, Prior
from credibly.rows import Times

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


class Ar1(ResidualCorrelation):
    """Errors that follow a stationary first-order autoregression within each series."""

    kind = AR
    form = Form.AR1

    @property
    def kernel(self) -> Kernel:
        return ar_kernel

    @classmethod
    def at(cls, times: Times) -> Self:
        # A negative correlation has no meaning over a fraction of a step.
        lower = 0.0 if (times.steps % 1).any() else -1.0
        return cls(AR, (Parameter(AR, Prior("uniform", (lower, 1.0)), lower, 1),), times)

    def marginal_sd(self, sigma: Floats, posterior: Posterior) -> Floats:
        ar = posterior.constant(AR)
        return sigma / np.sqrt((1 - ar) * (1 + ar))

    def errors(self, times: Times, residuals: Residuals, posterior: Posterior) -> Errors:
        sd = self.marginal_sd(posterior.constant("sigma"), posterior)
        return _ArErrors(self.times, times, residuals, sd, posterior.constant(AR))


@dataclass(frozen=True, eq=False)
class _Neighbours:
    """Each row's nearest fitted row in one direction, and the steps to it (NaN if none)."""

    positions: Ints
    gaps: Floats


class _ArErrors(Errors):
    def __init__(
        self, fitted: Times, times: Times, residuals: Residuals, sd: Floats, ar: Floats
    ) -> None:
        self.series, self.steps, self.residuals = times.series, times.steps, residuals
        self.ar, self.sd = ar, sd
        self.before, self.after = (_nearest(fitted, times, way) for way in ("backward", "forward"))
        self.was_observed = _nearest(fitted, times, "backward", exact=True).gaps == 0

    def given_others(self, rows: slice | Ints) -> Conditional:
        on_before, on_after, sd = self._bridge(self.before.gaps[rows], self.after.gaps[rows])
        before, after = self.before.positions[rows], self.after.positions[rows]
        return Conditional([(before, on_before), (after, on_after)], sd)

    def given_earlier(self, rows: slice | Ints) -> Conditional:
        carried, fresh = transition(self.ar, np.nan_to_num(self.before.gaps[rows, None]))
        return Conditional([(self.before.positions[rows], carried)], self.sd * np.sqrt(fresh))

    def simulate(self, rng: np.random.Generator) -> Iterator[tuple[Ints, Floats]]:
        order = np.lexsort((self.steps, self.series, self.was_observed))
        is_repeat = self.was_observed[order]
        follows = (np.diff(self.series[order]) == 0) & (is_repeat[1:] == is_repeat[:-1])
        since_last = np.r_[np.nan, np.where(follows, np.diff(self.steps[order]), np.nan)]
        before, after = (
            np.where(is_repeat, np.nan, n.gaps[order]) for n in (self.before, self.after)
        )
        is_chained = ~np.isnan(since_last) & ~(before < since_last)

        last = np.zeros_like(self.sd)
        for block in row_blocks(len(order), len(last)):
            rows, chained = order[block], is_chained[block]
            gaps = np.where(chained, since_last[block], before[block])
            on_before, on_after, sd = self._bridge(gaps, after[block])
            errors = sd * rng.standard_normal(sd.shape)
            if not is_repeat[block].all():
                errors += on_after * self.residuals(self.after.positions[rows])
                errors += (
                    on_before * self.residuals(self.before.positions[rows]) * ~chained[:, None]
                )
            for i in range(len(rows)):
                if chained[i]:
                    errors[i] += on_before[i] * last
                last = errors[i]
            yield rows, errors

    def _bridge(self, before: Floats, after: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the coefficients of the errors so many steps before and after, and the sd left."""
        pairs, position = np.unique(
            np.nan_to_num([before, after], nan=np.inf), axis=1, return_inverse=True
        )
        a, b = self.ar ** pairs[:, :, None]
        shared = 1 - (a * b) ** 2
        sd = self.sd * np.sqrt((1 - a * a) * (1 - b * b) / shared)
        on_before, on_after = a * (1 - b * b) / shared, b * (1 - a * a) / shared
        position = position.ravel()
        return on_before[position], on_after[position], sd[position]


def _nearest(fitted: Times, times: Times, direction: str, exact: bool = False) -> _Neighbours:
    def table(part: Times) -> pd.DataFrame:
        return pd.DataFrame({"series": part.series, "steps": part.steps}).sort_values("steps")

    wanted, known = table(times), table(fitted)
    known = known.assign(position=known.index, found=known["steps"])
    matched = pd.merge_asof(
        wanted, known, on="steps", by="series", direction=direction, allow_exact_matches=exact
    )
    matched = matched.set_axis(wanted.index).sort_index()
    return _Neighbours(
        matched["position"].fillna(0).to_numpy(np.intp),
        (matched["steps"] - matched["found"]).abs().to_numpy(),
    )
