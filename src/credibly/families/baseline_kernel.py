"""The compiled likelihood of `cox`.

`constants` are the outer pieces' power, the number of knots, the knots, and then the basis of
effects that vary with time, knot by knot. `eta` has the mean's predictor, a baseline for each knot,
and a predictor for each function of that basis.
"""

import math

from credibly.compilable import compilable
from credibly.families.base import Batch
from credibly.families.links import CLOGLOG, log_probabilities


@compilable
def _integrals(rise: float) -> tuple[float, float]:
    """Return the integrals of exp(rise * s) and of s * exp(rise * s), for s from 0 to 1."""
    if abs(rise) < 1e-4:
        return 1 + rise * (1 / 2 + rise / 6), 1 / 2 + rise * (1 / 3 + rise / 8)
    grown, inverse = math.exp(rise), 1 / rise
    whole = (grown - 1) * inverse
    return whole, (grown - whole) * inverse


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
def _cumulative(batch: Batch, i: int, time: float) -> tuple[int, float, float, float, float, float]:
    """Return a log time's knot, its share of the way to the next, and row i's baseline there.

    Then come the cumulative hazard, and its derivatives in the baselines at the two knots.
    """
    _tabulate(batch, i)
    count, knots, kept = int(batch.constants[1]), batch.constants[2:], batch.scratch
    k = 0
    while k + 1 < count and time > knots[k + 1]:
        k += 1
    past, height = time - knots[k], _height(batch, i, k)
    share, rise = 0.0, batch.constants[0] * past
    if past <= 0:
        total = kept[1] * math.exp(rise)
        return 0, 0.0, height + rise, total, total, 0.0
    if k + 1 < count:
        share = past / (knots[k + 1] - knots[k])
        rise = share * (_height(batch, i, k + 1) - height)
    whole, moment = _integrals(rise)
    added, on_next = kept[4 * k] * past * whole, kept[4 * k] * past * share * moment
    on_own = kept[4 * k + 2] + added - on_next
    return k, share, height + rise, kept[4 * k + 1] + added, on_own, on_next


@compilable
def _add_slopes(batch: Batch, i: int, k: int, by: float, on_own: float, on_next: float) -> None:
    """Add the derivatives at the k-th knot and the next, and `by` times the hazard's before."""
    for knot in range(min(k + 2, int(batch.constants[1]))):
        slope = by * batch.scratch[4 * knot + 3] if knot < k else on_own if knot == k else on_next
        _add_to_height(batch, i, knot, slope)


@compilable
def cox_kernel(batch: Batch, wants_gradient: bool) -> None:
    eta, d_eta = batch.eta, batch.d_eta
    batch.scratch[4 * int(batch.constants[1])] = -1.0
    for k in range(1, len(eta) if wants_gradient else 0):
        for i in range(len(batch.y)):
            d_eta[k, i] = 0.0
    for i in range(len(batch.y)):
        k, share, height, total, on_own, on_next = _cumulative(batch, i, batch.y[i])
        risk = math.exp(eta[0, i])
        batch.log_lik[i] = height + eta[0, i] - risk * total
        if wants_gradient:
            d_eta[0, i] = 1 - risk * total
            _add_slopes(batch, i, k, -risk, 1 - share - risk * on_own, share - risk * on_next)


@compilable
def cox_tail_kernel(batch: Batch, i: int, y: float, is_upper: bool, weight: float) -> float:
    k, _, _, total, on_own, on_next = _cumulative(batch, i, y)
    if is_upper:
        by = -math.exp(batch.eta[0, i])
        value = slope = by * total
    else:
        value, _, slope, _ = log_probabilities(CLOGLOG, batch.eta[0, i] + math.log(total))
        by = slope / total
    if weight != 0:
        batch.d_eta[0, i] += weight * slope
        _add_slopes(batch, i, k, weight * by, weight * by * on_own, weight * by * on_next)
    return value
