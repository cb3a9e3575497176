"""Compiled loops that serve many chains at once. The last axis of each array is the chain's lane.

The innermost loops run along the lanes, so even sparse algebra uses vector instructions. There is
little here, since a first fit waits for it to compile.
"""

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.engines.sampler.compiled.shapes import Cube, Matrix, PlaceMatrix, Places
from credibly.families.base import Batch, Kernel
from credibly.families.links import eta_and_slope


def add_multiples(into: Matrix, rows: Places, columns: Places, values: Floats, x: Matrix) -> None:
    """Add a sparse matrix times x, where the matrix is the same in every lane."""
    for e in range(len(rows)):
        i, j, value = rows[e], columns[e], values[e]
        for lane in range(into.shape[1]):
            into[i, lane] += value * x[j, lane]


def subtract_products(
    into: Matrix, rows: Places, columns: Places, values: Matrix, x: Matrix, is_reversed: bool
) -> None:
    """Subtract a sparse matrix times x, entry by entry, where each lane has its own `values`.

    If x is `into` itself, this is substitution in a triangular system with a unit diagonal.
    """
    for step in range(len(rows)):
        e = len(rows) - 1 - step if is_reversed else step
        i, j, at = rows[e], columns[e], abs(e)
        for lane in range(into.shape[1]):
            into[i, lane] -= values[at, lane] * x[j, lane]


def factorise(
    order: Places, spans: PlaceMatrix, rows: Places, lower: Matrix, pivots: Matrix, ratio: Floats
) -> None:
    """Replace a symmetric matrix by L and D, where it is LDL' and L has a unit diagonal.

    `pivots` is the diagonal, and `lower` has the entries below it, as a `Pattern` lists them.
    A negative pivot is used as if it were positive, so the factor is of some definite matrix.
    """
    lanes = len(ratio)
    for j in order:
        end = spans[1, j]
        for a in range(spans[0, j], end):
            target = rows[a]
            for lane in range(lanes):
                ratio[lane] = lower[a, lane] / abs(pivots[j, lane])
                pivots[target, lane] -= ratio[lane] * lower[a, lane]
            at, one = spans[0, target], np.uint32(1)
            for b in range(a + one, end):
                while rows[at] != rows[b]:
                    at += one
                for lane in range(lanes):
                    lower[at, lane] -= ratio[lane] * lower[b, lane]
            for lane in range(lanes):
                lower[a, lane] = ratio[lane]


def add_log_likelihood(
    kernel: Kernel,
    batch: Batch,
    weights: Floats,
    offsets: Matrix,
    slots: Ints,
    etas: Cube,
    constants: Matrix,
    totals: Matrix,
) -> None:
    """Run a family's kernel in each lane, and replace the `etas` by their gradients.

    Parameter k's eta is its `offsets`, plus the rows x lanes of `etas` at `slots[k]`. If that is
    negative, the parameter is line k of `constants`, and the slot is -1 less its link's code. Line
    k of `totals` then gains its gradient. The last line gains the log-likelihood.
    """
    for lane in range(totals.shape[1]):
        for k in range(len(slots)):
            eta, offset = batch.eta[k], offsets[k]
            if slots[k] < 0:
                constant = eta_and_slope(-1 - slots[k], constants[k, lane])[0]
                for i in range(len(eta)):
                    eta[i] = offset[i] + constant
            else:
                own = etas[slots[k]]
                for i in range(len(eta)):
                    eta[i] = offset[i] + own[i, lane]
        kernel(batch, True)
        for k in range(len(totals)):
            terms = batch.d_eta[k] if k < len(slots) else batch.log_lik
            if k < len(slots) and slots[k] >= 0:
                own = etas[slots[k]]
                for i in range(len(terms)):
                    own[i, lane] = weights[i] * terms[i]
                continue
            total = 0.0
            for i in range(len(terms)):
                total += weights[i] * terms[i]
            if k < len(slots):
                total *= eta_and_slope(-1 - slots[k], constants[k, lane])[1]
            totals[k, lane] += total
