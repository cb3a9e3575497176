"""Simulated outcomes as they would have been recorded, had they been censored as the data were."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from credibly.arrays import Floats
from credibly.predict.row_draws import RowDraws
from credibly.rows import is_censored
from credibly.seeds import generator
from credibly.stats.survival import Limits


def as_recorded(draws: RowDraws, bounds: Floats, seed: int) -> RowDraws:
    """Return the values as recorded: one past its row's limit becomes that limit.

    In a row that is an interval, it becomes the interval's upper end, or outside the interval the
    next of all the rows' ends.
    """
    lower, upper = bounds.T
    is_open = np.isinf(bounds)
    ceilings = Limits(np.where(is_open[:, 1], lower, upper), is_open[:, 1])
    floors = Limits(-np.where(is_open[:, 0], upper, lower), is_open[:, 0])
    is_rounded, ends = is_censored(bounds) & ~is_open.any(axis=1), np.unique(bounds[~is_open])
    if is_rounded.any() and is_censored(bounds).all():
        is_rounded[:] = True

    def source() -> Iterator[tuple[slice, Floats]]:
        rng = generator(seed, "limits")
        for rows, values in draws.source():
            assert isinstance(rows, slice)
            if is_rounded[rows].any():
                is_inside = (lower[rows, None] < values) & (values <= upper[rows, None])
                following = ends[np.minimum(np.searchsorted(ends, values), len(ends) - 1)]
                rounded = np.where(is_inside, upper[rows, None], following)
                values = np.where(is_rounded[rows, None], rounded, values)
            low, high = (each.draw(rows, draws.draws, rng) for each in (floors, ceilings))
            yield rows, values.clip(-low, high)

    return replace(draws, source=source)
