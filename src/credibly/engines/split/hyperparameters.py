"""The latent terms' sds, correlations and other hyperparameters, and the precision Q they give."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from credibly.arrays import Floats
from credibly.engines.newton import Mode
from credibly.engines.sampler.starts import ScaledCoordinates, Starts
from credibly.engines.split.field import Field
from credibly.engines.split.warp import Warp


class PriorPoints(NamedTuple):
    """Values of the hyperparameters, as coordinates x `points`, with Q's `weights` at each.

    `log_density` is the log of their prior density, plus log |Q| / 2.
    """

    points: Floats
    weights: Floats
    log_density: Floats

    def of(self, which: Any) -> "PriorPoints":
        """Return the values at some of the points."""
        return PriorPoints(*(each[..., which] for each in self))


class Hyperparameters:
    """The hyperparameters' coordinates, and the precision Q as a weighted sum of fixed matrices.

    `diagonal` takes the weights to Q's diagonal, and `below` to its entries at `rows`, `columns`.
    """

    def __init__(self, field: Field, starts: Starts) -> None:
        self.terms, self.effects = field.terms, field.effects
        self.names = [name for block in self.terms for name in block.names]
        self.coordinates = ScaledCoordinates(field.model, self.names, starts)
        self._warp: Warp | None = None

        rows, columns, entries = self.effects.precision_map()
        on, below = np.flatnonzero(rows == columns), np.flatnonzero(rows != columns)
        picks = sparse.csr_array((np.ones(len(on)), (rows[on], on)), (field.size, len(rows)))
        self.rows, self.columns = rows[below], columns[below]
        self.diagonal, self.below = picks @ entries, entries[below]

    def warped(self, mode: Mode) -> Mode:
        """Change to coordinates whose posterior is nearer to normal. Return the mode in those."""
        levels = {name: b.term.free_levels for b in self.terms for name in b.term.sd_names}
        counts = np.array([levels.get(name, 0) for name in self.names])
        self._warp = Warp(mode, counts, np.isfinite(self.coordinates.upper))
        return self._warp.mode

    def _values(self, points: Floats) -> tuple[dict[str, Floats], Floats]:
        """Return the hyperparameters by name, and the log prior density of the points."""
        q, log_slopes = self._warp(points) if self._warp else (points, 0 * points)
        values, log_prior, _ = self.coordinates.with_prior(q)
        return dict(zip(self.names, values, strict=True)), log_prior + log_slopes.sum(axis=0)

    def named(self, points: Floats) -> dict[str, Floats]:
        """Return each hyperparameter's values. A correlation's is its partial correlation."""
        return self._values(points)[0]

    def at(self, points: Floats) -> PriorPoints:
        """Return Q's weights and the log prior density at coordinates x points."""
        named, log_prior = self._values(points)
        weights, half_log_determinant = self.effects.precision_weights(named, points.shape[1])
        return PriorPoints(points, weights, log_prior + half_log_determinant)
