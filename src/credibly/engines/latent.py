"""The sparse design Z and prior precision Q of latent terms, in their unconstrained coordinates."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.columns import LatentTerm
from credibly.engines.batched import log_diagonal, precision_of
from credibly.model import LatentBlock, Predictor
from credibly.model.covariance import cholesky_root
from credibly.rows import Rows


def precision_entries(
    term: LatentTerm, places: Ints
) -> Iterator[tuple[tuple[int, int, int], Ints, Ints, Floats]]:
    """Yield the rows, columns and values in Q's lower triangle that each of its weights scales.

    A weight belongs to a matrix k of the structure and a pair of effects (a, b), which come first.
    `places` has the row of Q for each level and effect.
    """
    for k, matrix in enumerate(term.structure.free_matrices):
        for a, b in np.ndindex(term.width, term.width):
            rows, columns = places[matrix.row, a], places[matrix.col, b]
            is_used = (rows >= columns) & (a == b or term.correlated)
            yield (k, a, b), rows[is_used], columns[is_used], matrix.data[is_used]


class StackedEffects:
    """The effects of some latent `blocks` as one vector, term after term and level after level."""

    def __init__(self, blocks: Sequence[LatentBlock]) -> None:
        ends = np.cumsum([0, *(b.term.free_levels * b.term.width for b in blocks)]).tolist()
        self.blocks, self.size = blocks, ends[-1]
        self.spans = {block.key: slice(*ends[t : t + 2]) for t, block in enumerate(blocks)}

    def by_term(self, x: Floats) -> dict[str, Floats]:
        """Return each term's part of coordinates x points, as levels x effects x points."""
        return {
            b.key: x[self.spans[b.key]].reshape(-1, b.term.width, x.shape[1]) for b in self.blocks
        }

    def design(self, blocks: Sequence[LatentBlock], predictor: Predictor, rows: Rows) -> Any:
        """Return the sparse rows x effects by which some of the blocks add to a predictor."""
        from scipy import sparse

        total = sparse.csr_array((len(rows), self.size))
        for block in blocks:
            z = sparse.csr_array(design_of(block, predictor, rows))
            start = self.spans[block.key].start
            total += sparse.csr_array((z.data, z.indices + start, z.indptr), total.shape)
        return total

    def precision_map(self) -> tuple[Ints, Ints, Any]:
        """Return the rows and columns in Q's lower triangle, and the map to it from the weights."""
        from scipy import sparse

        parts: list[Any] = [(np.zeros(0, int),) * 4]
        for block in self.blocks:
            places = np.r_[self.spans[block.key]].reshape(-1, block.term.width)
            for _, *entries in precision_entries(block.term, places):
                parts.append((*entries, np.full(len(entries[0]), len(parts) - 1)))
        rows, columns, values, which = map(np.concatenate, zip(*parts, strict=True))
        cells, slots = np.unique(columns * self.size + rows, return_inverse=True)
        columns, rows = np.divmod(cells, self.size)
        return (
            rows,
            columns,
            sparse.csr_array((values, (slots, which)), (len(cells), len(parts) - 1)),
        )

    def precision_weights(self, named: Mapping[str, Floats], count: int) -> tuple[Floats, Floats]:
        """Return Q's weights x points, and log |Q| / 2 less a constant, at `count` points."""
        weights, half_log_determinant = [np.empty((0, count))], np.zeros(count)
        for term in (block.term for block in self.blocks):
            own, root = [named[name] for name in term.hyperparameters], cholesky_root(term, named)
            within = precision_of(root).reshape(-1, count)
            weights += [weight * within for weight in term.structure.weights(*own)]
            half_log_determinant += term.width / 2 * term.structure.log_determinant(*own)
            half_log_determinant -= term.free_levels * log_diagonal(root)
        return np.vstack(weights), half_log_determinant


def design_of(block: LatentBlock, predictor: Predictor, rows: Rows) -> Any:
    """Return a term's Z in one predictor, level after level. It is sparse unless it is a basis."""
    from scipy import sparse

    term, columns = block.term, predictor.columns_of(block, rows)
    z: Any = columns.values
    if not term.is_basis:
        places = columns.levels[:, None] * term.width + np.arange(term.width)
        starts = np.arange(len(z) + 1) * term.width
        z = sparse.csr_array((z.ravel(), places.ravel(), starts), (len(z), term.size))
    if (basis := term.structure.null_space) is None:
        return z
    return z @ sparse.kron(basis, sparse.eye_array(term.width), "csr")
