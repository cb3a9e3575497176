"""A shortcut to `Stage.eliminated` for a nest's finest factor, whose Z'Z never changes.

What its effects explain is linear in its patterns' covariances, so the sums over its levels can be
taken once, as the matrices of that map.
"""

from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.engines.mixed.nest import Stage

# Entries in the map, past which it is no quicker than the sums that it saves.
MOST_ENTRIES = 4_000_000


class FinestStage:
    def __init__(self, stage: Stage) -> None:
        self.stage, size, above = stage, stage.factor.effects, stage.effects_above
        products, patterns = stage.products[:, size:, 0], stage.patterns
        shared = np.ascontiguousarray(products[:, above:].swapaxes(1, 2))
        self._width = width = shared.shape[2]
        sums = np.empty((size, size, len(patterns.counts), width, width))
        for i, j, column in np.ndindex(size, size, width):
            sums[i, j, :, column] = patterns.adder @ (shared[i, :, column, None] * shared[j])
        self._to_shared = sums.reshape(-1, width * width)
        self._to_above = self._map_to_above(products) if above else None

    def eliminated(self, covariances: Floats) -> tuple[Floats | None, Floats]:
        """Return what `Stage.eliminated` does, from each pattern's posterior covariance.

        `covariances` is effects x effects x points x patterns.
        """
        flat = covariances.swapaxes(2, 3).reshape(-1, covariances.shape[2])
        of_shared = (flat.T @ self._to_shared).reshape(-1, self._width, self._width)
        if self._to_above is None:
            return None, of_shared
        shape = self.stage.effects_above, -1, self.stage.above[0][0].levels, len(of_shared)
        return (self._to_above @ flat).reshape(shape).swapaxes(2, 3), of_shared

    def _map_to_above(self, products: Floats) -> Any:
        """Return the sparse linear map from the covariances to the coarser factors' products."""
        from scipy.sparse import coo_array

        (parent, codes), patterns = self.stage.above[0], self.stage.patterns
        size, above = len(products), self.stage.effects_above
        values = np.einsum("ial,jcl->acijl", products[:, :above], products)
        pairs = np.arange(above * products.shape[1]).reshape(above, -1, 1, 1, 1)
        entries = np.arange(size * size).reshape(size, size, 1)
        rows, columns = np.broadcast_arrays(
            pairs * parent.levels + codes, entries * len(patterns.counts) + patterns.codes
        )
        shape = pairs.size * parent.levels, len(self._to_shared)
        return coo_array((values.ravel(), (rows.ravel(), columns.ravel())), shape).tocsr()
