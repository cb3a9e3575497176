"""The sparsity pattern of the factor of the field's precision, and its order of elimination."""

from typing import Any

import numpy as np
from scipy import sparse

from credibly.arrays import Floats, Ints
from credibly.engines.split.field import Field
from credibly.engines.split.hyperparameters import Hyperparameters
from credibly.symbolic import filled_in, minimum_degree

# A factor for crossed terms may take this many operations for each row, and this many more.
_WORK_PER_ROW, _FREE_WORK = 100, 20_000
# So may the links from the larger terms to the rest, if those terms have so many effects.
_WORK_BESIDE, _MANY_EFFECTS = 10, 200
# A term with no more levels than this is linked to all the others.
_FEW_LEVELS = 32


class Pattern:
    """The factor's entries below the diagonal, by `rows` and `columns`, and its pivots' `order`.

    Column j's entries run from `spans[0, j]` to `spans[1, j]`. Where a whole factor would cost too
    much, the larger terms are linked only within sets of nested terms, and `nests` gives each
    effect's set.
    """

    def __init__(self, field: Field, prior: Hyperparameters) -> None:
        size, n = field.size, field.sparse_size
        none = sparse.csr_array((len(field.rows), n))
        used = sum((abs(design.sparse) for design in field.designs.values()), none)
        cells = prior.rows, prior.columns
        links = sparse.csr_array((np.ones(len(prior.rows)), cells), (size, size))[:n, :n]
        graph = sparse.csr_array(used.T @ used + links + links.T + sparse.eye_array(n))
        reorders = any(not (b.is_exchangeable or b.term.is_basis) for b in field.terms)
        nests = _nests(field, graph)
        budget = _FREE_WORK + _WORK_PER_ROW * len(field.rows) if nests.any() else np.inf
        self.nests, work = None, len(nests) * (size - len(nests)) ** 2 / 2
        is_wide = len(nests) >= _MANY_EFFECTS and work > _FREE_WORK + _WORK_BESIDE * len(field.rows)
        if is_wide or (found := _factor(graph, reorders, budget)) is None:
            self.nests, entries = nests, graph[: len(nests), : len(nests)].tocoo()
            graph = sparse.csr_array((nests[entries.row] == nests[entries.col], entries.coords))
            graph.eliminate_zeros()
            found = _factor(graph.astype(float), reorders, np.inf)
        assert found is not None
        order, rows, columns = found

        # The rest of the field is dense.
        first, rest = len(order), size - len(order)
        order = np.r_[order, first:size]
        later, earlier = np.tril_indices(rest, -1)
        linked = first if self.nests is None else 0
        rows = np.r_[rows, np.tile(np.arange(first, size), linked), first + later]
        columns = np.r_[columns, np.arange(linked).repeat(rest), first + earlier]
        keys = np.sort(columns.astype(np.int64) * size + rows)
        columns, rows = np.divmod(keys, size)
        rank = np.argsort(order)
        self.spans = columns.searchsorted([rank, rank + 1]).astype(np.uint32)
        self.order, self.rows, self.columns = (
            each.astype(np.uint32) for each in (order, order[rows], order[columns])
        )
        low, high = np.sort([rank[prior.rows], rank[prior.columns]], axis=0)
        self.prior_places = keys.searchsorted(low * size + high)

    def entries_of(self, inner: Any, border: Floats) -> tuple[Floats, Floats]:
        """Return a symmetric matrix's entries and its diagonal, given as in a `Quadratic`."""
        first, entries = inner.shape[0], np.empty(len(self.rows))
        low, high = np.minimum(self.rows, self.columns), np.maximum(self.rows, self.columns)
        is_dense = high >= first
        entries[is_dense] = border[low[is_dense], high[is_dense] - first]
        if not is_dense.all():
            entries[~is_dense] = inner[low[~is_dense], high[~is_dense]]
        return entries, np.r_[inner.diagonal(), border[first:].diagonal()]


def _nests(field: Field, graph: Any) -> Ints:
    """Return the set of nested terms that each effect of the larger terms belongs to."""
    coarsest: list[slice] = []
    nests: list[int] = []
    for block in field.terms:
        term, span = block.term, field.spans[block.key]
        if term.is_basis or term.free_levels <= _FEW_LEVELS:
            break
        is_within = [np.diff(graph[own, span].indptr).max() <= term.width for own in coarsest]
        nest = [*is_within, True].index(True)
        coarsest[nest : nest + 1] = [span]
        nests += [nest] * (span.stop - span.start)
    return np.array(nests, int)


def _factor(graph: Any, reorders: bool, budget: float) -> tuple[Ints, Ints, Ints] | None:
    """Return an order, and in it the rows and columns of the factor; None if it costs too much."""
    order = np.arange(graph.shape[0])
    if sparse.tril(graph, -1).nnz == 0:
        return order, order[:0], order[:0]
    if reorders:
        order = np.argsort(minimum_degree(graph.tocsc()))
        graph = graph[order][:, order]
    if (filled := filled_in(sparse.tril(graph).tocsc(), budget)) is None:
        return None
    starts, rows = filled
    columns = np.arange(len(order)).repeat(np.diff(starts))
    return order, rows[rows != columns], columns[rows != columns]
