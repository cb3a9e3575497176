"""The continuous ranked probability score (CRPS) of draws."""

import numpy as np
from numpy.typing import ArrayLike

from credibly.arrays import Floats
from credibly.errors import DataError, counted
from credibly.stats.columns import per_column, per_lazy_column
from credibly.stats.coordinates import row_order, rows_of
from credibly.stats.dimensions import by_row
from credibly.stats.inputs import as_floats, axes_of, checked
from credibly.stats.lazy import dask_array


def crps(draws: ArrayLike, y: ArrayLike) -> Floats | float:
    """Return the integral over t of (F(t) - [y <= t])^2, where F is the draws' empirical CDF.

    This is E|X - y| - E|X - X'| / 2, in the units of y; lower is better. Draws x observations,
    with one y for each observation, give an array. A vector of draws and one y give a float.
    Labelled observations are paired by label, and the scores are in the order of y.
    """
    named, observations = by_row(draws, "draws", rows_of(y))
    draws = named.pooled[:, 0] if named.further == () else named.pooled
    order = row_order(observations, rows_of(y), "draws", "y")
    layouts = ("draw", "observation"), ("draw",)
    lazy = dask_array(draws)
    values = as_floats(draws, "draws") if lazy is None else lazy
    axes_of(values.shape, "draws", layouts)
    observed = np.atleast_1d(checked(y, "y", ("observation",), ()))
    columns = values.reshape(len(values), -1)
    if len(observed) != columns.shape[1]:
        is_transposed = values.ndim == 2 and len(observed) == len(values)
        fix = "Transpose draws" if is_transposed else "Arrange them"
        raise DataError(
            f"y has {counted(len(observed), 'value')}, but draws, of shape {values.shape}, is for "
            f"{counted(columns.shape[1], 'observation')}. {fix} so that there is one column of "
            "draws for each value of y."
        )
    if order is not None:
        observed = observed[np.argsort(order)]

    def score(block: slice, rows: Floats) -> Floats:
        rows -= observed[block, None]
        rows.sort(axis=1)
        # What is not finite sorts to an end, which saves a pass to look for it.
        if not np.isfinite(rows[:, [0, -1]]).all():
            checked(draws, "draws", *layouts)
        return sorted_crps(rows)

    if lazy is None:
        scores = per_column("Scoring rows", score, columns, split=2)
    else:
        scores = per_lazy_column("Scoring rows", score, columns)
    scores = scores if order is None else scores[order]
    return scores if values.ndim == 2 else float(scores[0])


def sorted_crps(errors: Floats) -> Floats:
    """Return each row's CRPS from its sorted draws of X - y, which are overwritten.

    The i-th of S draws lies above i - 1 others and below S - i, so E|X - X'| is a weighted sum.
    With y taken off first, the two terms cancel by a factor of S at most.
    """
    draws = errors.shape[1]
    half_spread = errors @ ((2 * np.arange(draws) + 1 - draws) / draws**2)
    return np.abs(errors, out=errors) @ np.full(draws, 1 / draws) - half_spread
