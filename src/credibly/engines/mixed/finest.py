"""A shortcut to `Stage.eliminated` for a nest's finest factor, whose Z'Z never changes.

What its effects explain is linear in its patterns' covariances, so the sums over its levels can be
taken once, as the matrices of that map. Symmetric matrices are packed as their lower triangles.
"""

from collections.abc import Iterator

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.engines import batched
from credibly.engines.mixed.nest import Stage, summing

# Entries in the map, past which it is no quicker than the sums that it saves.
MOST_ENTRIES = 6_000_000
_MOST_ENTRIES_PER_EFFECT = 1500


def map_size(effects: int, patterns: int, levels: int, width: int) -> int | None:
    """Return the entries in the map to `width` shared columns, or None if it would save no time."""
    entries = patterns * effects * (effects + 1) * width * (width + 1) // 4
    is_quicker = entries <= min(MOST_ENTRIES, _MOST_ENTRIES_PER_EFFECT * effects * levels)
    return entries if is_quicker else None


class FinestStage:
    """The linear map from the finest factor's posterior covariances to its Schur complement."""

    def __init__(self, stage: Stage) -> None:
        self.stage, size, above = stage, stage.factor.effects, stage.effects_above
        products, patterns = stage.products[:, size:, 0], stage.patterns
        shared = np.ascontiguousarray(products[:, above:].swapaxes(1, 2))
        self._pairs, width = np.tril_indices(size), shared.shape[2]
        low, high = np.sort(np.indices((width, width)), axis=0)
        self._unpacked = high * (high + 1) // 2 + low
        sums = np.zeros((size * (size + 1) // 2, len(patterns.counts), width * (width + 1) // 2))
        for i, j, column in np.ndindex(size, size, width):
            pair, start = max(i, j) * (max(i, j) + 1) // 2 + min(i, j), self._unpacked[column, 0]
            terms = shared[i, :, column, None] * shared[j, :, : column + 1]
            sums[pair, :, start : start + column + 1] += patterns.adder @ terms
        self._to_shared = sums.reshape(-1, sums.shape[2])
        self._to_above = list(self._maps_to_above(products)) if above else []
        if size == 2:
            # The adjugate and the determinant of a sum are linear in those of its terms.
            (a, _), (b, c) = patterns.products[:, :, 0]
            o, one = 0 * a, 0 * a + 1
            adjugate = [[c, o, o, one, o], [-b, o, -one, o, o], [a, one, o, o, o]]
            self._to_adjugate = np.hstack([*adjugate, [a * c - b * b, c, -2 * b, a, one]]).T

    @classmethod
    def of(cls, stage: Stage) -> "FinestStage | None":
        """Return the map for a stage, or None if it would save no time."""
        factor, patterns = stage.factor, len(stage.patterns.counts)
        width = stage.products.shape[1] - factor.effects - stage.effects_above
        return cls(stage) if map_size(factor.effects, patterns, factor.levels, width) else None

    def at(self, prior: Floats) -> tuple[Floats | None, Floats, Floats]:
        """Return the results of `Stage.eliminated`, and the log determinant of the precisions.

        `prior` is a level's prior precision, as effects x effects x points.
        """
        patterns, points = self.stage.patterns, prior.shape[2]
        if len(prior) == 2:
            (a, _), (b, c) = prior
            terms = self._to_adjugate @ np.array([np.ones(points), a, b, c, a * c - b * b])
            terms = terms.reshape(4, -1, points)
            packed, log_determinants = terms[:3], np.log(terms[3])
            packed *= np.reciprocal(terms[3], out=terms[3])
        else:
            precisions = patterns.products[:, :, 0, :, None] + prior[:, :, None]
            covariances, log_determinants = batched.inverse(precisions)
            packed = covariances[self._pairs]
        return *self._applied(packed.reshape(-1, points)), patterns.counts @ log_determinants

    def eliminated(self, covariances: Floats) -> tuple[Floats | None, Floats]:
        """Return the results of `Stage.eliminated`, from effects x effects x points x patterns."""
        packed = covariances[self._pairs].swapaxes(1, 2)
        return self._applied(packed.reshape(-1, packed.shape[2]))

    def _applied(self, packed: Floats) -> tuple[Floats | None, Floats]:
        of_shared = (packed.T @ self._to_shared).take(self._unpacked, axis=1)
        if not self._to_above:
            return None, of_shared
        levels, points = self.stage.above[0][0].levels, packed.shape[1]
        sums = np.empty((levels, self._to_above[0][2].shape[1], points))
        for parents, places, matrices in self._to_above:
            sums[parents] = matrices @ packed.take(places, axis=0)
        shape = levels, self.stage.effects_above, -1, points
        return sums.reshape(shape).transpose(1, 2, 3, 0), of_shared

    def _maps_to_above(self, products: Floats) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Yield the map to the next factor's products, for its levels of about one size at a time.

        With those levels come the places of the covariances that each needs, and its dense matrix.
        """
        (parent, codes), patterns = self.stage.above[0], self.stage.patterns
        (i, j), count = self._pairs, len(patterns.counts)
        values = np.einsum("ial,jcl->lijac", products[:, : self.stage.effects_above], products)
        values = values[:, i, j] + values[:, j, i] * (i != j)[:, None, None]
        keys, slots = np.unique(codes * count + patterns.codes, return_inverse=True)
        values = summing(slots, len(keys)) @ values.reshape(len(slots), -1)
        sizes = np.bincount(keys // count, minlength=parent.levels)
        starts, classes = sizes.cumsum() - sizes, np.ceil(np.log2(sizes + 1))
        for parents in (np.flatnonzero(classes == each) for each in np.unique(classes)):
            steps = np.arange(sizes[parents].max())
            is_used = steps < sizes[parents, None]
            own = (starts[parents, None] + steps) * is_used
            places = (keys[own] % count)[..., None] + count * np.arange(len(i))
            matrices = (values[own] * is_used[..., None]).reshape(len(parents), places[0].size, -1)
            yield parents, places.reshape(len(parents), -1), matrices.swapaxes(1, 2)
