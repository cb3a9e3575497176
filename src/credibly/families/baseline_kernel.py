"""The compiled likelihood of `cox`.

`constants` are the outer pieces' power, the number of knots, the knots, and then the basis of
effects that vary with time, knot by knot. `eta` has the mean's predictor, a baseline for each knot,
and a predictor for each function of that basis.
"""

import math

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.families.base import Batch
from credibly.families.special import exp


@compilable
def _integrals(rise: float) -> tuple[float, float]:
    """Return the integrals of exp(rise * s) and of s * exp(rise * s), for s from 0 to 1."""
    is_small = abs(rise) < 1e-3
    grown, inverse = exp(rise), 1 / (1.0 if is_small else rise)
    whole = 1 + rise * (1 / 2 + rise * (1 / 6 + rise / 24)) if is_small else (grown - 1) * inverse
    return whole, 1 / 2 + rise * (1 / 3 + rise / 8) if is_small else (grown - whole) * inverse


@compilable
def _height(batch: Batch, i: int, k: int) -> float:
    """Return row i's baseline at the k-th knot, with what its time-varying effects add."""
    count, value = int(batch.constants[1]), batch.eta[k + 1, i]
    shapes = len(batch.eta) - 1 - count
    for j in range(shapes):
        value += batch.constants[2 + count + k * shapes + j] * batch.eta[1 + count + j, i]
    return value


@compilable
def _add_to_height(batch: Batch, i: int, k: int, slope: float) -> None:
    """Add to `d_eta` a derivative in row i's baseline at the k-th knot."""
    count = int(batch.constants[1])
    shapes = len(batch.eta) - 1 - count
    batch.d_eta[k + 1, i] += slope
    for j in range(shapes):
        batch.d_eta[1 + count + j, i] += slope * batch.constants[2 + count + k * shapes + j]


@compilable
def _tabulate(batch: Batch, i: int) -> None:
    """Store four numbers for each knot in the scratch space, unless it has them for a like row.

    They are exp(baseline), the cumulative hazard, its derivative in the knot's own baseline, and
    the same derivative at any time past the next knot. The row's position follows them.
    """
    count, knots, kept = int(batch.constants[1]), batch.constants[2:], batch.scratch
    row = int(kept[4 * count])
    is_known = row >= 0
    for j in range(1 + count, len(batch.eta) if is_known else 0):
        is_known &= batch.eta[j, i] == batch.eta[j, row]
    if is_known:
        return
    kept[4 * count], before, total, on_own = i, 0.0, 0.0, 0.0
    for k in range(count):
        height = _height(batch, i, k)
        kept[4 * k] = math.exp(height)
        if k:
            area = kept[4 * k - 4] * (knots[k] - knots[k - 1])
            whole, moment = _integrals(height - before)
            kept[4 * k - 1] = on_own + area * (whole - moment)
            total, on_own = total + area * whole, area * moment
        else:
            total = on_own = kept[0] / batch.constants[0]
        kept[4 * k + 1], kept[4 * k + 2], before = total, on_own, height


@compilable
def _piece(batch: Batch, i: int, time: float) -> tuple[int, float, float, float, float]:
    """Return the knot from which a log time's piece runs, and that piece's two ends.

    Then come row i's slope there, and the inverse of the width, which is 0 outside the knots.
    """
    _tabulate(batch, i)
    count, knots, k = int(batch.constants[1]), batch.constants[2:], 0
    if time <= knots[0]:
        return 0, -math.inf, knots[0], batch.constants[0], 0.0
    while k + 1 < count and time > knots[k + 1]:
        k += 1
    if k + 1 == count:
        return k, knots[k], math.inf, batch.constants[0], 0.0
    inverse = 1 / (knots[k + 1] - knots[k])
    return (
        k,
        knots[k],
        knots[k + 1],
        (_height(batch, i, k + 1) - _height(batch, i, k)) * inverse,
        inverse,
    )


@compilable
def _add_run(batch: Batch, times: Floats, start: int, sign: float, wants_gradient: bool) -> int:
    """Add `sign` times the cumulative hazards of a run of rows, and any events' log hazards.

    The run's rows share a baseline and a piece of it, so its loops have no branch and are
    vectorised. Return where it stops.
    """
    eta, bounds, kept, count = batch.eta, batch.bounds, batch.scratch, int(batch.constants[1])
    k, low, high, slope, inverse = _piece(batch, start, times[start])
    has_bounds = len(bounds) > 0 and sign < 0
    stop, last = start + 1, min(len(batch.y), start + len(kept) - 4 * count - 1)
    while stop < last and low < times[stop] <= high:
        is_alike = True
        for j in range(1 + count, len(eta)):
            is_alike &= eta[j, stop] == eta[j, start]
        if not is_alike:
            break
        stop += 1
    knot, height = batch.constants[2 + k], _height(batch, start, k)
    level, before, on_own = kept[4 * k], kept[4 * k + 1], kept[4 * k + 2]
    own, log_lik, risks = eta[0, start:stop], batch.log_lik[start:stop], kept[4 * count + 1 :]
    d_mean, d_own = batch.d_eta[0, start:stop], batch.d_eta[k + 1, start:stop]
    d_next, run = batch.d_eta[min(k + 2, count), start:stop], times[start:stop]
    for i in range(len(own)):
        risks[i] = sign * exp(own[i])
    ends = bounds[start:stop, 1] if has_bounds else run
    for i in range(len(own)):
        past, event = run[i] - knot, 1.0 if sign < 0 and ends[i] == run[i] else 0.0
        whole, moment = _integrals(slope * past)
        added, share = level * past * whole, past * inverse
        on_next = event * share + risks[i] * level * past * share * moment
        log_lik[i] += event * (height + slope * past + own[i]) + risks[i] * (before + added)
        d_mean[i] += event + risks[i] * (before + added)
        d_own[i] += event + risks[i] * (on_own + added) - on_next
        d_next[i] += on_next
    for earlier in range(k if wants_gradient else 0):
        d_earlier, by = batch.d_eta[earlier + 1, start:stop], kept[4 * earlier + 3]
        for i in range(len(own)):
            d_earlier[i] += by * risks[i]
    return stop


@compilable
def cox_kernel(batch: Batch, wants_gradient: bool) -> None:
    """Fill in the log-likelihood of rows with any bounds and entries, or with none."""
    d_eta, bounds, rows, count = batch.d_eta, batch.bounds, len(batch.y), int(batch.constants[1])
    batch.scratch[4 * count], shapes = -1.0, len(d_eta) - 1 - count
    for k in range(-1, len(d_eta)):
        line = batch.log_lik if k < 0 else d_eta[k]
        for i in range(rows):
            line[i] = 0.0
    for column in range(0, bounds.shape[1] if len(bounds) else 1, 2):
        times, start = bounds[:, column] if len(bounds) else batch.y, 0
        while start < rows:
            is_open = times[start] == -math.inf
            start = (
                start + 1
                if is_open
                else _add_run(batch, times, start, column - 1.0, wants_gradient)
            )
    for j in range(shapes if wants_gradient else 0):
        for k in range(count):
            d_shape, d_knot = d_eta[1 + count + j], d_eta[1 + k]
            by = batch.constants[2 + count + k * shapes + j]
            for i in range(rows):
                d_shape[i] += by * d_knot[i]
    for i in range(rows if len(bounds) else 0):
        if bounds[i, 0] < bounds[i, 1] < math.inf:
            # The steps find the hazard over an interval, and then add its gradient at both ends.
            hazard = pull = 0.0
            for step in range(4 if wants_gradient else 2):
                sign, end = 1.0 - 2 * (step % 2), bounds[i, step % 2]
                value = (
                    cox_tail_kernel(batch, i, end, True, sign * pull) if end > -math.inf else 0.0
                )
                hazard += sign * value if step < 2 else 0.0
                pull = 1 / math.expm1(hazard) if step == 1 else pull
            batch.log_lik[i] += math.log(-math.expm1(-hazard))


@compilable
def cox_tail_kernel(batch: Batch, i: int, y: float, is_upper: bool, weight: float) -> float:
    """Return the log of row i's survival, and add its gradient. The lower tail is never needed."""
    (k, _, _, slope, inverse), kept = _piece(batch, i, y), batch.scratch
    past, risk = y - batch.constants[2 + k], math.exp(batch.eta[0, i])
    whole, moment = _integrals(slope * past)
    added, on_next = kept[4 * k] * past * whole, kept[4 * k] * past * past * inverse * moment
    total, on_own = kept[4 * k + 1] + added, kept[4 * k + 2] + added - on_next
    if past < 0:
        total = on_own = kept[1] * math.exp(slope * past)
    if weight != 0:
        batch.d_eta[0, i] -= weight * risk * total
        for knot in range(min(k + 2, int(batch.constants[1]))):
            on = kept[4 * knot + 3] if knot < k else on_own if knot == k else on_next
            _add_to_height(batch, i, knot, -weight * risk * on)
    return -risk * total
