"""Any family's kernel, behind a model's curves. The curves are data, so a new one compiles nothing.

The batch has an eta for each of the model's predictors, which is its sum of blocks. The wrapper
adds each curve to its parameter's eta, calls the family's kernel, and applies the chain rule.
"""

import math
from functools import cache

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import MARKED, compilable
from credibly.expression import ADD, DIVIDE, EXP, MULTIPLY, SUBTRACT, partial_of, result_of
from credibly.families.base import Batch, Kernel
from credibly.model import Model
from credibly.rows import Rows

# Each step runs over this many rows at a time, so that it is chosen once for all of them.
_ROWS = 144
# A leaf is the eta of a predictor, a column of data in the plan, or a number.
_ETA, _DATA, _NUMBER = range(3)


def packed_curves(model: Model, rows: Rows) -> tuple[Floats, int]:
    """Return the plan, which goes before the family's constants, and the scratch space it needs.

    The plan starts with its length, the number of the family's etas, the number of curves and the
    space. A curve is its eta and its numbers of leaves and steps; then two entries for each leaf,
    and five for each step. The last two of those say which operands need a derivative.
    """
    names, plan, data = [each.parameter for each in model.predictors], list[float](), list[Floats]()
    curved = [each for each in model.own_predictors if each.curve]
    flat = [each.expression.steps for each in curved]
    start = 4 + sum(3 + 2 * len(each.leaves) + 5 * len(each.steps) for each in flat)
    for predictor, (leaves, steps) in zip(curved, flat, strict=True):
        plan += [names.index(predictor.parameter), len(leaves), len(steps)]
        for leaf in leaves:
            if not isinstance(leaf, str):
                plan += [_NUMBER, leaf]
            elif leaf in names:
                plan += [_ETA, names.index(leaf)]
            else:
                plan += [_DATA, start + len(rows) * len(data)]
                data.append(rows.offsets[leaf])
        reads = predictor.expression.steps.reading([each.parameter for each in predictor.inner])
        for operation, x, y in steps:
            plan += [operation, x, y, reads[x], reads[y] and operation < EXP]
    space = len(curved) * len(rows) + 2 * _ROWS * max(len(e.leaves) + len(e.steps) for e in flat)
    head = [start + len(rows) * len(data), len(model.own_predictors), len(curved), space]
    return np.concatenate([head, plan, *data]), space


@cache
def curved_kernel(inner: Kernel) -> Kernel:
    """Return a kernel for batches whose constants start with `packed_curves`."""
    if inner not in MARKED:
        compilable(inner)

    def kernel(batch: Batch, wants_gradient: bool) -> None:
        link, y, trials, correlation, eta, log_lik, d_eta, scratch, bounds, plan = batch
        own, curves, space, count = int(plan[1]), int(plan[2]), int(plan[3]), len(y)
        at = 4
        for c in range(curves):
            kept = scratch[c * count : (c + 1) * count]
            _add_curve(plan, at, eta, d_eta, kept, scratch[curves * count : space], wants_gradient)
            at += 3 + 2 * int(plan[at + 1]) + 5 * int(plan[at + 2])
        rest, constants = scratch[space:], plan[int(plan[0]) :]
        inner(
            Batch(
                link,
                y,
                trials,
                correlation,
                eta[:own],
                log_lik,
                d_eta[:own],
                rest,
                bounds,
                constants,
            ),
            wants_gradient,
        )
        at = 4
        for c in range(curves):
            k = int(plan[at])
            for i in range(count):
                eta[k, i] = scratch[c * count + i]
            for leaf in range(int(plan[at + 1]) if wants_gradient else 0):
                j = int(plan[at + 4 + 2 * leaf]) if plan[at + 3 + 2 * leaf] == _ETA else k
                for i in range(count if j != k else 0):
                    d_eta[j, i] *= d_eta[k, i]
            at += 3 + 2 * int(plan[at + 1]) + 5 * int(plan[at + 2])

    kernel.__qualname__ = f"curved.{inner.__qualname__}"
    return kernel


@compilable
def _add_curve(
    plan: Floats, at: int, eta: Floats, d_eta: Floats, kept: Floats, free: Floats, wants: bool
) -> None:
    """Add one curve to its eta, whose old values are `kept`. Leave its slopes in `d_eta`."""
    k, leaves, steps = int(plan[at]), int(plan[at + 1]), int(plan[at + 2])
    first, size = at + 3 + 2 * leaves, leaves + steps
    for start in range(0, len(kept), _ROWS):
        n = min(_ROWS, len(kept) - start)
        values = free[: size * n].reshape((size, n))
        for leaf in range(leaves):
            kind, entry, own = plan[at + 3 + 2 * leaf], plan[at + 4 + 2 * leaf], values[leaf]
            if kind == _NUMBER:
                for i in range(n):
                    own[i] = entry
            else:
                source = eta[int(entry)][start:] if kind == _ETA else plan[int(entry) + start :]
                for i in range(n):
                    own[i] = source[i]
        for s in range(steps):
            step = plan[first + 5 * s :]
            x, y = values[int(step[1])], values[int(step[2])]
            _forward(int(step[0]), x, y, values[leaves + s])
        result, target, saved = values[size - 1], eta[k][start:], kept[start:]
        for i in range(n):
            # An infinite curve is as undefined as NaN is.
            saved[i], target[i] = target[i], result[i] if abs(result[i]) < math.inf else math.nan
        if not wants:
            continue
        for i in range(size * n):
            free[size * n + i] = 1.0 * (i >= (size - 1) * n)
        slopes = free[size * n : 2 * size * n].reshape((size, n))
        for s in range(steps - 1, -1, -1):
            step, upstream = plan[first + 5 * s :], slopes[leaves + s]
            x, y = values[int(step[1])], values[int(step[2])]
            for side in range(2):
                if step[3 + side]:
                    own, result = slopes[int(step[1 + side])], values[leaves + s]
                    _backward(int(step[0]), side == 0, x, y, result, upstream, own)
        for leaf in range(leaves):
            if plan[at + 3 + 2 * leaf] == _ETA:
                target, own = d_eta[int(plan[at + 4 + 2 * leaf])][start:], slopes[leaf]
                for i in range(n):
                    target[i] = own[i]


@compilable
def _forward(operation: int, x: Floats, y: Floats, result: Floats) -> None:
    """Run one step. Arithmetic has loops of its own, which use vector instructions."""
    if operation == ADD:
        for i in range(len(result)):
            result[i] = x[i] + y[i]
    elif operation == SUBTRACT:
        for i in range(len(result)):
            result[i] = x[i] - y[i]
    elif operation == MULTIPLY:
        for i in range(len(result)):
            result[i] = x[i] * y[i]
    elif operation == DIVIDE:
        for i in range(len(result)):
            result[i] = x[i] / y[i]
    else:
        for i in range(len(result)):
            if i and x[i] == x[i - 1] and y[i] == y[i - 1]:
                result[i] = result[i - 1]
            else:
                result[i] = math.exp(x[i]) if operation == EXP else result_of(operation, x[i], y[i])


@compilable
def _backward(
    operation: int, is_x: bool, x: Floats, y: Floats, result: Floats, upstream: Floats, own: Floats
) -> None:
    """Add a step's part to the slope in one operand. As on arrays, 0 times infinity is 0."""
    if operation <= SUBTRACT:
        sign = 1.0 if is_x or operation == ADD else -1.0
        for i in range(len(own)):
            own[i] += sign * upstream[i]
    elif operation == MULTIPLY or operation == EXP:  # noqa: SIM109
        factor = result if operation == EXP else y if is_x else x
        for i in range(len(own)):
            part = upstream[i] * factor[i]
            own[i] += part if part == part else 0.0
    else:
        for i in range(len(own)):
            part = upstream[i] * partial_of(operation, is_x, x[i], y[i], result[i])
            own[i] += part if part == part else 0.0
