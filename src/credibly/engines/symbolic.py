"""The symbolic part of a sparse Cholesky factorisation: an order, and the factor's entries."""

from typing import Any

import numpy as np

from credibly.arrays import Ints

# A factor's compressed columns: where each starts, and the entries' rows.
Compressed = tuple[Ints, Ints]


def minimum_degree(graph: Any) -> Ints:
    """Return each node's turn in a fill-reducing order: multiple minimum degree (Liu, 1985)."""
    from scipy import sparse
    from scipy.sparse.linalg import spilu

    # SciPy gives SuperLU's order only with a factor. One that drops every entry costs least.
    dominant = sparse.csc_matrix(graph + sparse.diags_array(graph.sum(axis=0)))
    return spilu(dominant, 1, 1, permc_spec="MMD_AT_PLUS_A", options={"SymmetricMode": True}).perm_c


def filled_in(lower: Any, budget: float) -> Compressed | None:
    """Factorise symbolically: each column passes its rows on to its parent, the first of them."""
    inherited: dict[int, set[int]] = {}
    starts, indices = lower.indptr.tolist(), lower.indices.tolist()
    columns = []
    for j in range(lower.shape[0]):
        column = sorted(inherited.pop(j, set()).union(indices[starts[j] : starts[j + 1]]))
        columns.append(column)
        budget -= len(column) ** 2 / 2
        if budget < 0:
            return None
        if len(column) > 1:
            inherited.setdefault(column[1], set()).update(column[1:])
    return np.cumsum([0, *map(len, columns)], dtype=np.int64), np.concatenate(
        columns, dtype=np.int64
    )
