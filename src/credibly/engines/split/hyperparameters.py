"""The latent terms' sds, correlations and other hyperparameters, and the precision Q they give."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from credibly.arrays import Floats
from credibly.engines.batched import log_diagonal, precision_of
from credibly.engines.newton import Mode
from credibly.engines.sampler.coordinates import Coordinates
from credibly.engines.sampler.starts import Starts
from credibly.engines.split.field import Field
from credibly.engines.split.warp import Warp
from credibly.model.covariance import cholesky_root, partial_priors


class Setting(NamedTuple):
    """Some `points`, as coordinates x points, and the `weights` of Q's parts at each.

    `log_density` is the log of their prior density, plus log |Q| / 2.
    """

    points: Floats
    weights: Floats
    log_density: Floats

    def of(self, which: Any) -> "Setting":
        return Setting(*(each[..., which] for each in self))


class Hyperparameters:
    """The hyperparameters' coordinates, and the precision Q as a weighted sum of fixed matrices.

    `diagonal` takes the weights to Q's diagonal, and `below` to its entries at `rows`, `columns`.
    """

    def __init__(self, field: Field, starts: Starts) -> None:
        self.terms, priors = field.terms, dict(field.model.priors)
        self.names = [name for block in self.terms for name in block.names]
        parts = [(np.zeros(0, int),) * 4]
        for block in self.terms:
            priors |= partial_priors(block.term, priors)
            first, width = field.spans[block.key].start, block.term.width
            for matrix in block.term.structure.free_matrices:
                for a, b in np.ndindex(width, width):
                    rows, columns = first + matrix.row * width + a, first + matrix.col * width + b
                    entries = rows, columns, matrix.data, np.full(len(rows), len(parts) - 1)
                    is_used = (rows >= columns) & (a == b or block.term.correlated)
                    parts.append(tuple(each[is_used] for each in entries))
        self.coordinates = Coordinates(field.model, self.names, priors, starts)
        self._warp: Warp | None = None

        rows, columns, values, which = map(np.concatenate, zip(*parts, strict=True))
        on, count = rows == columns, len(parts) - 1
        self.diagonal = sparse.csr_array((values[on], (rows[on], which[on])), (field.size, count))
        keys, entry = np.unique(columns[~on] * field.size + rows[~on], return_inverse=True)
        self.columns, self.rows = np.divmod(keys, field.size)
        self.below = sparse.csr_array((values[~on], (entry, which[~on])), (len(keys), count))

    def straightened(self, mode: Mode) -> Mode:
        """Change to coordinates whose posterior is nearer to normal. Return the mode in those."""
        levels = {name: b.term.free_levels for b in self.terms for name in b.term.sd_names}
        counts = np.array([levels.get(name, 0) for name in self.names])
        self._warp = Warp(mode, counts, np.isfinite(self.coordinates.table.upper))
        return self._warp.mode

    def _values(self, points: Floats) -> tuple[dict[str, Floats], Floats]:
        """Return the hyperparameters by name, and the log prior density of the points."""
        q, log_slopes = self._warp(points) if self._warp else (points, 0 * points)
        values, log_prior, _ = self.coordinates.expanded(q)
        return dict(zip(self.names, values, strict=True)), log_prior + log_slopes.sum(axis=0)

    def named(self, points: Floats) -> dict[str, Floats]:
        """Return each hyperparameter's values. A correlation's is its partial correlation."""
        return self._values(points)[0]

    def at(self, points: Floats) -> Setting:
        (named, log_density), weights = self._values(points), [points[:0]]
        for term in (block.term for block in self.terms):
            own, root = [named[name] for name in term.hyperparameters], cholesky_root(term, named)
            within = precision_of(root).reshape(-1, points.shape[1])
            weights += [weight * within for weight in term.structure.weights(*own)]
            log_density += term.width / 2 * term.structure.log_determinant(*own)
            log_density -= term.free_levels * log_diagonal(root)
        return Setting(points, np.vstack(weights), log_density)
