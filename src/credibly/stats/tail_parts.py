"""How much of a mean or a CRPS is owed to the furthest tail, which draws cannot pin down.

The tail part is what a figure loses when the outermost thousandth on each side is drawn in. It is
next to nothing where tails are light, and most of the figure where its true value is infinite.
"""

import math

import numpy as np

from credibly.arrays import Bools, Floats

TAIL = 1e-3
# A score is not given if the tail moves it by more than this share.
_LARGEST_TAIL = 0.1


def tail_decides(tail: Floats | float, steady: Floats | float) -> Bools:
    """Return whether a tail part is too large beside the `steady` figure without it, or is NaN."""
    return ~(np.isfinite(steady) & (np.abs(tail) <= _LARGEST_TAIL * steady))


def beyond_tails(values: Floats) -> Floats:
    """Return how far each of rows x draws lies outside its row's central range."""
    count, draws = _tail_draws(values), values.shape[1]
    ends = np.sort(values, axis=1)[:, [count, draws - 1 - count]]
    return values - values.clip(ends[:, :1], ends[:, 1:])


def crps_tail(ordered: Floats, weights: Floats | None = None) -> Floats:
    """Integrate the squared tail probability over both tails of rows x sorted draws."""
    count, total = _tail_draws(ordered), np.zeros(len(ordered))
    for way in (1, -1):
        gaps = np.abs(np.diff(ordered[:, ::way][:, : count + 1]))
        shares = (
            np.full(count, 1 / ordered.shape[1])
            if weights is None
            else weights[:, ::way][:, :count]
        )
        total += np.vecdot(gaps, shares.cumsum(axis=-1) ** 2)
    return total


def _tail_draws(values: Floats) -> int:
    return min(math.ceil(TAIL * values.shape[1]), (values.shape[1] - 1) // 2)
