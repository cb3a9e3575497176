"""Leaving rows out of draws that have a sandwich covariance, by one step of Newton's method.

Importance sampling cannot do it, since such draws do not follow the likelihood.
"""

from dataclasses import replace

import numpy as np

from credibly.arrays import Ints
from credibly.fitting.row_derivatives import RowDerivatives
from credibly.model import Model, Posterior
from credibly.predict.condensing import condensed

# One step will not do for rows that hold this share of the information in some direction, or that
# move the estimates by this many squared sds for each observation.
_MOST_LEVERAGE, _LONGEST_STEP = 0.75, 0.05
_ROWS_FOR_FEWER_DRAWS = 1000


class NewtonStep:
    """A posterior without some of its model's rows. A large table's `is_condensed`."""

    def __init__(self, model: Model, posterior: Posterior) -> None:
        assert posterior.sandwich is not None
        self.model, self.bread = model, posterior.sandwich.bread
        self.derivatives = RowDerivatives(model, posterior)
        is_large = len(model.rows) >= _ROWS_FOR_FEWER_DRAWS and posterior.tables is None
        few = condensed(model, posterior) if is_large else None
        self.posterior, self.is_condensed = few or posterior, few is not None
        self.free = self.derivatives.parameters.of(self.posterior)

    def without(self, positions: Ints) -> Posterior | None:
        """Return the draws without one copy of some rows, or None if that takes a new fit."""
        every = self.model.rows
        rows = every[positions] if every.response.sampling else every[positions].weighted(None)
        scores, information, _ = self.derivatives.of(rows)
        total = scores.sum(axis=0) if rows.weights is None else rows.weights @ scores
        share = self.bread @ information
        if np.linalg.eigvals(share).real.max() > _MOST_LEVERAGE:
            return None
        step = np.linalg.solve(np.eye(len(total)) - share, self.bread @ total)
        if step @ total > _LONGEST_STEP * every.weights_or_ones.sum():
            return None
        moved = self.derivatives.parameters.put(self.free - step[:, None], self.posterior)
        return replace(moved, sandwich=None)
