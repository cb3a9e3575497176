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


def elimination_tree(matrix: Any) -> tuple[Ints, Ints]:
    """Return a fill-reducing order, and in it each node's parent. A root's is the next node."""
    from scipy import sparse

    graph = sparse.csc_array(abs(matrix) + sparse.eye_array(matrix.shape[0]))
    order = np.argsort(minimum_degree(graph))
    found = filled_in(sparse.tril(graph[order][:, order]).tocsc(), np.inf)
    assert found is not None
    starts, rows = found
    second = rows[np.minimum(starts[:-1] + 1, len(rows) - 1)]
    return order, np.where(np.diff(starts) > 1, second, np.arange(len(order)) + 1)
