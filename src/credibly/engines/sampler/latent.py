"""The latent field theta, which holds every latent effect and the coefficients beside them.

This module gives each a place, finds the pattern of the sparse Cholesky factor of theta's
posterior precision, and writes its prior precision Q in the form that compiled code reads.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.arrays import Floats, Ints, qr_blocks
from credibly.engines.latent import precision_entries
from credibly.engines.sampler.compiled.tape import Recorder, Tape
from credibly.engines.sampler.compiled.target import Entries
from credibly.model import LatentBlock
from credibly.rows import Columns
from credibly.symbolic import Compressed, filled_in, minimum_degree

# A collapsed model's factor may cost this many operations per entry of the design, or in all.
_WORK_PER_ENTRY = 30
_FREE_WORK = 1_000_000
# Otherwise a term is large from this many levels; or from the second number, where the factor
# would cost more than this many operations per entry of the design, and in all.
_MANY_LEVELS, _FEWEST_LEVELS = 20, 8
_LEAN_WORK_PER_ENTRY, _LEAN_FREE_WORK = 0.25, 2000
# The share of a design's entries, and the number of its columns, from which it counts as dense.
_DENSE, _FEWEST_DENSE = 0.3, 12


@dataclass(eq=False)
class FieldTerm:
    """A latent term in the sampler's order of rows, and the eta that each effect adds to.

    Each row of Z has a few entries, its `values`. Unless the term is a basis, `levels` has their
    levels. `places` is levels x effects, and says where each is in theta. Under constraints, the
    levels here are the structure's unconstrained coordinates.
    """

    block: LatentBlock
    etas: Ints
    values: Floats
    levels: Any
    places: Ints

    @classmethod
    def of(cls, block: LatentBlock, columns: Columns, etas: Ints) -> "FieldTerm":
        """Return a block's term, with its design written for the unconstrained coordinates."""
        term, values, basis = block.term, columns.values, block.term.structure.null_space
        places = np.arange(term.free_levels * term.width).reshape(-1, term.width)
        if term.is_basis:
            return cls(block, etas, values if basis is None else values @ basis, None, places)
        if basis is None:
            return cls(block, etas, values, columns.levels[:, None], places)
        # Each row of the null space is padded with zeros to the length of the longest.
        starts, lengths = basis.indptr[columns.levels], np.diff(basis.indptr)
        steps = np.arange(lengths.max())
        entries = np.minimum(starts[:, None] + steps, basis.nnz - 1)
        shares = basis.data[entries] * (steps < lengths[columns.levels, None])
        values = (shares[:, :, None] * values[:, None]).reshape(len(values), -1)
        return cls(block, etas, values, basis.indices[entries], places)

    @property
    def slot_etas(self) -> Ints:
        """The eta that each of a row's `values` adds to."""
        return np.resize(self.etas, self.values.shape[1])

    @property
    def rank(self) -> tuple[int, int]:
        """The term's sort key in the field. Most levels first keeps the Cholesky factor sparse."""
        if self.levels is None:
            # The curves of a smooth's levels stay apart if they precede those of all the rows.
            return 2, int(np.count_nonzero(self.values[:, 0]))
        return int(not self.block.is_exchangeable), -len(self.places)


class LatentField:
    """The places of the latent `terms`, and after them of the coefficients whose columns are `x`.

    The `large` terms take the first `apart` places, one effect after another, and stay out of the
    factor. `owners` has, for each of those places, the level of each large term in which its own
    level is nested, or -1. With `prefers_whole` no term is large, unless crossing would fill the
    factor in. The factor leaves out the cross terms between predictors.
    """

    def __init__(
        self, terms: Sequence[FieldTerm], x: Floats, x_predictors: Ints, prefers_whole: bool
    ) -> None:
        self.terms = terms = sorted(terms, key=lambda term: term.rank)
        sizes = [term.places.size for term in terms]
        etas = [k for term in terms for k in term.slot_etas.tolist()]
        self.firsts = np.cumsum([0, *sizes])
        self.size = int(self.firsts[-1]) + x.shape[1]
        for term, first in zip(terms, self.firsts, strict=False):
            term.places += first
        self._coded = [term for term in terms if term.levels is not None]
        self.values = np.ascontiguousarray(np.hstack([*(term.values for term in terms), x]).T)
        slots = [term.values.shape[1] for term in terms]
        self.predictors = np.r_[etas, x_predictors].astype(np.int64)

        large, pattern = self._choose_large(prefers_whole) if terms else (0, None)
        self.large, self.apart = terms[:large], int(self.firsts[large])
        if pattern is None:
            # The etas that share a term count as one.
            linked = np.arange(self.predictors.max(initial=0) + 1)
            for term in terms:
                linked[np.isin(linked, linked[term.etas])] = linked[term.etas[0]]
            placed = np.r_[np.repeat([term.etas[0] for term in terms], sizes), x_predictors]
            pattern = _within_predictors(linked[placed.astype(np.intp)][self.apart :])
            for k, term in enumerate(terms):
                own = np.arange(self.firsts[k], self.firsts[k + 1])
                term.places = own.reshape(term.places.shape, order="F" if k < large else "C")
        self.starts, self.rows = pattern
        self.owners = [self._owners(k) for k in range(large)]
        columns, coded_slots = self._columns(), sum(slots[: len(self._coded)])
        self.columns = np.ascontiguousarray(columns.T[:coded_slots], dtype=np.uint32)
        self.designs = {k: self._design(self.values, columns, k) for k in sorted(set(etas))}

    @property
    def is_crossed(self) -> bool:
        """Whether a large term is not nested in a later one."""
        return any((each[: self.firsts[k]] < 0).any() for k, each in enumerate(self.owners))

    def _columns(self) -> Ints:
        """Return the place in theta that each row's values multiply, as rows x slots."""
        rows, dense = self.values.shape[1], np.arange(self.firsts[len(self._coded)], self.size)
        own = [term.places[term.levels].reshape(rows, -1) for term in self._coded]
        return np.hstack([*own, np.broadcast_to(dense, (rows, len(dense)))])

    def _design(self, values: Floats, columns: Ints, predictor: int) -> Any:
        """Return one predictor's sparse design matrix, rows x theta."""
        from scipy import sparse

        own = self.predictors == predictor
        starts = np.arange(len(columns) + 1) * own.sum()
        parts = values[own].T.ravel(), columns[:, own].ravel(), starts
        return sparse.csr_array(parts, (len(columns), self.size))

    def _choose_large(self, prefers_whole: bool) -> tuple[int, Compressed | None]:
        """Return how many terms are large; and if none is, the pattern of the whole factor."""
        counts = np.array([len(t.places) for t in self.terms if t.block.is_exchangeable])
        large, most = int((counts >= _MANY_LEVELS).sum()), int((counts >= _FEWEST_LEVELS).sum())
        budget = lean = max(_LEAN_FREE_WORK, _LEAN_WORK_PER_ENTRY * self.values.size)
        if prefers_whole:
            budget = max(_FREE_WORK, _WORK_PER_ENTRY * self.values.size)
        if not (large or most) or (prefers_whole and len(counts) == len(self._coded) == 1):
            budget = np.inf
        # Beside large terms the rest of the factor is dense, which wastes a sparse structure.
        linked = float(self.firsts[len(self._coded)] - self.firsts[len(counts)])
        if prefers_whole or linked or not large:
            pattern = self._whole_pattern(max(budget, linked**3 / 6), reorders=bool(linked))
            if pattern is not None:
                return 0, pattern
        large = max(large, 1)
        while large < most and (self.size - self.firsts[large]) ** 3 / 6 > lean:
            large += 1
        return large, None

    def _whole_pattern(self, budget: float, reorders: bool) -> Compressed | None:
        """Return the pattern of a factor for all of theta, or None if it costs over the budget."""
        from scipy import sparse

        is_used, columns = np.ones_like(self.values), self._columns()
        ends = np.cumsum([0, *(term.values.shape[1] for term in self.terms)])
        bases = slice(ends[len(self._coded)], ends[-1])
        is_used[bases] = self.values[bases] != 0
        entries = (each for t in self.terms for each in precision_entries(t.block.term, t.places))
        links = np.hstack([entry[1:3] for entry in entries])
        graph = sparse.coo_array((np.ones(links.shape[1]), tuple(links)), (self.size,) * 2)
        graph = graph + graph.T + sparse.eye_array(self.size)
        for k in {k for term in self.terms for k in term.etas.tolist()}:
            graph = graph + _gram(self._design(is_used, columns, k), np.ones(len(columns)))
        if reorders:
            coded = self.firsts[len(self._coded)]
            moved = np.r_[minimum_degree(graph.tocsc()[:coded, :coded]), coded : self.size]
            order = np.argsort(moved)
            graph = graph.tocsr()[order][:, order]
            for term in self.terms:
                term.places = moved[term.places]
        return filled_in(sparse.tril(graph).tocsc(), budget)

    def _owners(self, term: int) -> Ints:
        """Return the level of a large term that each earlier effect is nested in, or -1."""
        parent, owners = self.terms[term], np.full(self.apart, -1)
        for child in self.terms[:term]:
            own = np.zeros(len(child.places), np.int64)
            own[child.levels] = parent.levels
            if (own[child.levels] == parent.levels).all() and {*child.etas} & {*parent.etas}:
                owners[child.places] = own[:, None]
        return owners

    def prior(self, scalars: Sequence[str]) -> tuple[Tape, Entries]:
        """Return Q as a tape from the `scalars` to its weights, and the entries that they weigh."""
        recorder = Recorder(len(scalars))
        width = max((term.places.shape[1] for term in self.large), default=0)
        named = dict(zip(scalars, recorder.inputs, strict=True))
        precisions = np.zeros((len(self.large), width, width), object)
        weights, entries, log_determinant = [], [], 0.0
        for t, term in enumerate(self.terms):
            own, within, log_own = term.block.precision(named)
            log_determinant += log_own
            if term in self.large:
                precisions[t, : len(within), : len(within)] = within
                continue
            for (k, a, b), *entry in precision_entries(term.block.term, term.places):
                if len(entry[0]):
                    weights.append(own[k] * within[a, b])
                    entries.append(entry)

        starts = np.cumsum([0, *(len(entry[0]) for entry in entries)], dtype=np.int64)
        rows, columns, values = map(np.concatenate, zip(*entries, [self.rows[:0]] * 3, strict=True))
        stored = self._pattern_columns() * self.size + self.rows
        in_factor = stored.searchsorted((columns - self.apart) * self.size + rows - self.apart)
        places = (each.astype(np.uint32) for each in (rows, columns, in_factor))
        tape = recorder.tape([*precisions.ravel(), *weights, log_determinant / 2])
        return tape, Entries(starts, values.astype(np.float64), *places)

    def curvature(self, weights: Mapping[int, Floats]) -> Any:
        """Return H, the sum over predictors of W' diag(weights) W for their designs W."""
        from scipy import sparse

        first, *others = (_gram(w, weights[k]) for k, w in self.designs.items())
        return sparse.csr_array(sum(others, first))

    def on_pattern(self, matrix: Any) -> Floats:
        """Return the entries that the factor stores, of a matrix for the rest of theta."""
        return np.asarray(matrix[self.rows, self._pattern_columns()]).ravel()

    def triangle(self, entries: Floats) -> Any:
        """Return the sparse lower triangle that has these entries on the factor's pattern."""
        from scipy import sparse

        return sparse.csc_array((entries, self.rows, self.starts), (self.size - self.apart,) * 2)

    def _pattern_columns(self) -> Ints:
        """Return the column of each entry that the factor stores."""
        return np.arange(self.size - self.apart).repeat(np.diff(self.starts))


def scattered(count: int) -> Ints:
    """Return an order that separates neighbours, since successive sums into one place stall."""
    return np.argsort(np.arange(count) * (5**0.5 - 1) / 2 % 1)


def _within_predictors(etas: Ints) -> Compressed:
    """Return the pattern of a factor that is dense among the places that add to the same eta."""
    columns, rows = np.nonzero(np.triu(etas[:, None] == etas))
    return columns.searchsorted(np.arange(len(etas) + 1)).astype(np.int64), rows.astype(np.int64)


def _gram(design: Any, weights: Floats) -> Any:
    """Return W' diag(weights) W. Smooths can fill W, and then dense products are quicker."""
    from scipy import sparse

    rows, size = design.shape
    if design.nnz < _DENSE * rows * size or size < _FEWEST_DENSE:
        return design.T @ design.multiply(weights[:, None])
    total = np.zeros((size, size))
    for block in qr_blocks(rows, size):
        part = design[block].toarray()
        total += part.T @ (part * weights[block, None])
    return sparse.csr_array(total)
