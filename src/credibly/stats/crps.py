"""The continuous ranked probability score (CRPS) of draws."""

import numpy as np
from numpy.typing import ArrayLike

from credibly.arrays import Floats
from credibly.errors import DataError, counted
from credibly.stats.columns import per_column
from credibly.stats.inputs import checked


def crps(draws: ArrayLike, y: ArrayLike) -> Floats | float:
    """The integral over t of (F(t) - [y <= t])^2, where F is the draws' empirical CDF.

    This is E|X - y| - E|X - X'| / 2, in the units of y; lower is better. Draws x observations,
    with one y for each observation, give an array. A vector of draws and one y give a float.
    """
    values = checked(draws, "draws", ("draw", "observation"), ("draw",))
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

    def score(block: slice, rows: Floats) -> Floats:
        rows.sort(axis=1)
        return sorted_crps(rows, observed[block])

    scores = per_column("Scoring rows", score, columns)
    return scores if values.ndim == 2 else float(scores[0])


def sorted_crps(sorted_rows: Floats, y: Floats) -> Floats:
    """Each row's CRPS, from rows x draws sorted along the draws.

    It is twice the mean quantile loss of the draws, the i-th of S at level (i - 1/2) / S. No term
    of that sum is negative, so nothing cancels.
    """
    draws = sorted_rows.shape[1]
    level = (np.arange(draws) + 0.5) / draws
    error = sorted_rows - y[:, None]
    over = np.maximum(error, 0.0) @ (1 - level)
    under = np.minimum(error, 0.0, out=error) @ level
    return (over - under) * (2 / draws)
