"""Sums over rows within strata, a block of rows at a time. Rows are in order of their strata."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.workers import in_threads

# Threads share out the rows x draws, in pieces that do not depend on the machine.
_MOST_PIECES, _LEAST_PIECE = 16, 2**21


def in_blocks(
    total: Floats, strata: Ints, add: Callable[[Floats, slice, Ints], None], most_rows: int
) -> None:
    """Add sums over rows to `total`, which is strata x ... x draws, a block at a time.

    `add` takes sums of that kind, a block of up to `most_rows`, and those rows' places in the sums.
    """
    rows, draws = len(strata), total.shape[-1]

    def sum_over(span: slice) -> Floats:
        first = strata[span.start]
        own = np.zeros((strata[span.stop - 1] - first + 1, *total.shape[1:]))
        # What is not finite is reported once the sum is known.
        with np.errstate(invalid="ignore"):
            for block in _evenly(span, -((span.start - span.stop) // most_rows)):
                add(own, block, strata[block] - first)
        return own

    pieces = min(_MOST_PIECES, 1 + rows * draws // _LEAST_PIECE, -(-rows // most_rows))
    spans = _evenly(slice(0, rows), pieces)
    for span, own in zip(spans, in_threads("Averaging", sum_over, spans), strict=True):
        total[strata[span.start] : strata[span.stop - 1] + 1] += own


def _evenly(span: slice, pieces: int) -> list[slice]:
    ends = (span.start + (span.stop - span.start) * k // pieces for k in range(pieces + 1))
    return [slice(*pair) for pair in pairwise(ends)]


def accumulate(total: Floats, strata: Ints, weights: Floats, values: Floats) -> None:
    """Add weighted rows of `values`, their last axis but one, to their strata in `total`."""
    for stratum, rows in runs(strata):
        total[stratum] += weights[rows] @ values[..., rows, :]


def runs(strata: Ints) -> Iterator[tuple[int, slice]]:
    """Yield each stratum with its rows."""
    breaks = [] if strata[0] == strata[-1] else (np.flatnonzero(np.diff(strata)) + 1).tolist()
    for start, stop in pairwise([0, *breaks, len(strata)]):
        yield strata[start], slice(start, stop)
