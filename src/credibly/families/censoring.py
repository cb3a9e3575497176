"""Censoring, for every family that has tails: a row known only to lie between its bounds.

Such a row counts by the probability of lying above its lower bound, and at or below its upper one.
A row that entered late counts given that it outlived its entry, which is left truncation.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from credibly.arrays import Bools, Floats
from credibly.compilable import MARKED, compilable
from credibly.families.base import Batch, Family, Kernel, TailKernel
from credibly.families.parameters import ParameterValues
from credibly.rows import Response, is_censored
from credibly.seeds import Streams

_STEP = 1e-4
_LOG_HALF = math.log(0.5)
_MOST_DOUBLINGS, _HALVINGS = 200, 30
# In log time, how far back a late entrant's time may be moved.
_FARTHEST_BACK = 64.0


def open_ended(family: Family, bounds: Floats) -> Floats:
    """Return the bounds, with no lower one at or below the family's range, such as a time of 0."""
    bounds = bounds.copy()
    bounds[(bounds[:, 0] <= 0) & (not family.support.spans(0)), 0] = -np.inf
    return bounds


def working_bounds(family: Family, bounds: Floats) -> Floats:
    """Return the bounds on the scale on which the engines fit the outcome."""
    bounds = open_ended(family, bounds)
    bounds[np.isfinite(bounds)] = family.working(bounds[np.isfinite(bounds)])
    return bounds


def kernel_bounds(family: Family, response: Response) -> Floats:
    """Return a batch's bounds: the working ones, and then any entries and causes."""
    if response.bounds is None:
        return np.empty((0, 2))
    columns = [working_bounds(family, response.bounds)]
    if response.entry is not None or response.causes is not None:
        entry = np.zeros(len(response.bounds)) if response.entry is None else response.entry
        columns.append(working_bounds(family, entry[:, None]))
    return np.column_stack(columns if response.causes is None else [*columns, response.causes])


def _log_tails(family: Family, ends: Floats, at: ParameterValues, is_upper: bool) -> Floats:
    """Return each row's log probability of lying beyond its end, which may be infinite."""
    result = np.empty(at.eta.shape)
    result[:] = np.where((ends > 0) == is_upper, -np.inf, 0)[:, None]
    if (finite := np.isfinite(ends)).any():
        result[finite] = family.log_tail(ends[finite, None], at.of_rows(finite), is_upper)
    return result


@np.errstate(all="ignore")
def log_probability(family: Family, at: ParameterValues) -> Floats:
    """Return each row's log probability of lying within `at.bounds`.

    It is a difference of two tails, on the side where they are small.
    """
    assert at.bounds is not None
    lower, upper = open_ended(family, at.bounds).T
    above, below = _log_tails(family, lower, at, True), _log_tails(family, upper, at, False)
    result = np.minimum(above, below)
    if (both := np.isfinite(lower) & np.isfinite(upper)).any():
        at = at.of_rows(both)
        beyond = np.where(
            above[both] < below[both],
            _log_tails(family, upper[both], at, True),
            _log_tails(family, lower[both], at, False),
        )
        result[both] += np.log(-np.expm1(np.fmin(beyond - result[both], 0)))
    return result


def log_lik(family: Family, y: Floats, at: ParameterValues) -> Floats:
    """Return the log density of `y` (rows x 1), or for a censored row its log probability."""
    if at.causes is not None:
        return family.log_lik_of_causes(y, at)
    if at.entry is not None:
        return log_lik(family, y, replace(at, entry=None)) - log_entered(family, at)
    if at.bounds is None or not (censored := is_censored(at.bounds)).any():
        return family.log_density(y, at)
    result = np.empty(at.eta.shape)
    result[censored] = log_probability(family, at.of_rows(censored))
    if not censored.all():
        result[~censored] = family.log_density(y[~censored], at.of_rows(~censored))
    return result


def total_log_lik(family: Family, y: Floats, at: ParameterValues, copies: Floats) -> Floats:
    """Return each draw's total of `log_lik`, with the rows weighted by `copies` and sorted by y."""
    if at.bounds is None:
        return family.total_log_density(y, at, copies)
    total = family.total_log_lik(y, at, copies)
    return copies @ log_lik(family, y[:, None], at) if total is None else total


@np.errstate(all="ignore")
def log_entered(family: Family, at: ParameterValues) -> Floats:
    """Return each row's log probability of outliving its entry."""
    assert at.entry is not None
    return _log_tails(family, at.entry, at, True)


@np.errstate(all="ignore")
def cdf_at_bound(family: Family, at: ParameterValues, end: int) -> Floats:
    """Return the CDF, given any entry, at each row's lower bound (`end` 0) or its upper one."""
    assert at.bounds is not None
    ends = open_ended(family, at.bounds)[:, end]
    if at.entry is None:
        return np.exp(_log_tails(family, ends, at, False))
    return -np.expm1(np.fmin(_log_tails(family, ends, at, True) - log_entered(family, at), 0))


@np.errstate(all="ignore")
def completed(family: Family, y: Floats, at: ParameterValues, rng: np.random.Generator) -> Floats:
    """Return `y` as rows x draws, with each censored row imputed from within its bounds.

    A row that entered late gets the time that has the same quantile in a row that did not.
    """
    result = np.repeat(y, at.eta.shape[1], axis=1)
    if at.bounds is None:
        return result
    bounds, uniform = open_ended(family, at.bounds), rng.random(result.shape)
    has_floor = np.isfinite(bounds[:, 0])
    for is_upper in (True, False):
        if (rows := is_censored(bounds) & (has_floor == is_upper)).any():
            result[rows] = _within(family, at.of_rows(rows), bounds[rows], uniform[rows], is_upper)
    if at.entry is not None and (late := np.isfinite(at.entry)).any():
        result[late] = _from_the_start(family, result[late], at.of_rows(late))
    return result


def _from_the_start(family: Family, y: Floats, at: ParameterValues) -> Floats:
    """Return the times whose unconditional survival equals that of `y` given the row's entry."""
    wanted = family.log_tail(y, at, True) - log_entered(family, at)
    logs, step = np.log(y), _FARTHEST_BACK
    for _ in range(_HALVINGS):
        step /= 2
        logs -= step * (family.log_tail(np.exp(logs - step), at, True) < wanted)
    return np.exp(logs)


@np.errstate(all="ignore")
def simulated_after_entry(family: Family, at: ParameterValues, streams: Streams) -> Floats:
    """Draw each row's time, given that it outlives its entry."""
    assert at.entry is not None
    times = family.simulate(streams, at)
    if (late := np.isfinite(at.entry)).any():
        bounds = np.column_stack([at.entry[late], np.full(late.sum(), np.inf)])
        uniform = streams("entry").random((len(bounds), times.shape[1]))
        times[late] = _within(family, at.of_rows(late), bounds, uniform, True)
    return times


def _within(
    family: Family, at: ParameterValues, bounds: Floats, uniform: Floats, is_upper: bool
) -> Floats:
    """Draw from the distribution truncated to the bounds, by inverting its tail by bisection."""
    near, far = bounds.T if is_upper else bounds.T[::-1]
    wanted = np.logaddexp(
        np.log(uniform) + _log_tails(family, near, at, is_upper),
        np.log1p(-uniform) + _log_tails(family, far, at, is_upper),
    )
    side, near = 1 if is_upper else -1, near[:, None]
    # An outcome that is never negative is searched along its log, which has no edge at 0.
    by_logs = not (family.discrete or family.support.spans(-1))
    unit = 1 if by_logs or family.discrete else at["sigma"]

    def value(distance: Floats) -> Floats:
        if family.discrete:
            return near + np.ceil(side * distance)
        return near * np.exp(side * distance) if by_logs else near + side * unit * distance

    def falls_short(distance: Floats) -> Bools:
        y = value(distance)
        inside = family.support.holds(y) & np.isfinite(y)
        return inside & (family.log_tail(np.where(inside, y, near), at, is_upper) > wanted)

    low, high = np.zeros(wanted.shape), np.ones(wanted.shape)
    for _ in range(_MOST_DOUBLINGS):
        if not (short := falls_short(high)).any():
            break
        low, high = np.where(short, high, low), np.where(short, 4 * high, high)
    for _ in range(_HALVINGS):
        short = falls_short(middle := (low + high) / 2)
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return value(high if family.discrete and is_upper else low).clip(bounds[:, :1], bounds[:, 1:])


def censored_kernel(family: Family) -> Kernel:
    """Return the family's kernel for rows with bounds, of which the censored must come last."""
    return family.kernel if family.reads_bounds else _composed(*compilable_kernels(family))


def compilable_kernels(family: Family) -> tuple[Kernel, TailKernel]:
    """Return the family's kernel, and its tail's with every derivative, for others to call."""
    return _marked(family.kernel, family.tail_kernel, sum(2**k for k in family.differenced))


@cache
def _marked(plain: Kernel, tail: TailKernel, differenced: int) -> tuple[Kernel, TailKernel]:
    """Return two kernels as compilable. `differenced` has a bit for each numerical derivative."""
    for function in (each for each in (plain, tail) if each not in MARKED):
        compilable(function)

    @compilable
    def with_slopes(batch: Batch, i: int, y: float, is_upper: bool, weight: float) -> float:
        value = tail(batch, i, y, is_upper, weight)
        for k in range(len(batch.eta) if differenced and weight != 0 else 0):
            if differenced >> k & 1:
                eta = batch.eta[k, i]
                for side in range(-1, 2, 2):
                    batch.eta[k, i] = eta + side * _STEP
                    beside = tail(batch, i, y, is_upper, 0.0)
                    batch.d_eta[k, i] += weight * side * (beside - value) / (2 * _STEP)
                batch.eta[k, i] = eta
        return value

    return plain, with_slopes if differenced else tail


@cache
def _composed(plain: Kernel, tail: TailKernel) -> Kernel:
    """Build a censored kernel. Any third column of the bounds has the rows' entries."""

    def kernel(batch: Batch, wants_gradient: bool) -> None:
        bounds, seen = batch.bounds, len(batch.y)
        while seen and bounds[seen - 1, 0] < bounds[seen - 1, 1]:
            seen -= 1
        plain(_first_rows(batch, seen), wants_gradient)
        for i in range(seen, len(batch.y)):
            for k in range(len(batch.eta) if wants_gradient else 0):
                batch.d_eta[k, i] = 0.0
            is_upper = bounds[i, 0] > -math.inf
            is_interval = is_upper and bounds[i, 1] < math.inf
            near = far = 0.0
            # The steps share one call of the tail, since each is compiled separately. For an
            # interval they choose a side, evaluate the tail at both ends, and add both gradients.
            for step in range(1 if not is_interval else 5 if wants_gradient else 3):
                is_far, weight = step == 2 or step == 4, 0.0
                if wants_gradient and not is_interval:
                    weight = 1.0
                elif step > 2:
                    weight = (math.exp(far - near) if is_far else -1.0) / math.expm1(far - near)
                end = bounds[i, 1 if is_far == is_upper else 0]
                value = tail(batch, i, end, is_upper, weight)
                if is_far:
                    far = value
                else:
                    near = value
                if step == 0:
                    is_upper = near < _LOG_HALF
            batch.log_lik[i] = near + math.log(-math.expm1(far - near)) if is_interval else near
        for i in range(len(batch.y) if bounds.shape[1] > 2 else 0):
            if bounds[i, 2] > -math.inf:
                batch.log_lik[i] -= tail(batch, i, bounds[i, 2], True, -1.0 * wants_gradient)

    kernel.__qualname__ = f"censored.{plain.__qualname__}"
    return kernel


@compilable
def _first_rows(batch: Batch, count: int) -> Batch:
    """Return the batch cut to its first rows. Only `y` is cut, since kernels go by its length."""
    link, y, trials, correlation, eta, log_lik, d_eta, scratch, bounds, constants = batch
    return Batch(
        link, y[:count], trials, correlation, eta, log_lik, d_eta, scratch, bounds, constants
    )
