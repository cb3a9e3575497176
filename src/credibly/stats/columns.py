"""Draws x columns, as users hold them, in blocks of rows x draws, as the mathematics wants them."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from credibly.arrays import Floats, row_blocks, row_spans
from credibly.stats.dimensions import by_row
from credibly.stats.inputs import DRAWS_BY_OBSERVATION, checked
from credibly.stats.lazy import LazyDraws, dask_array
from credibly.workers import in_threads

# From a block's place and its rows x draws, which it may overwrite, to results x rows.
Reduce: TypeAlias = Callable[[slice, Floats], Floats]
# Each draw may lie on its own page of memory, and the processor tracks only so many at once.
_DRAWS_PER_COPY = 1024


class LogLik:
    """A user's log-likelihoods: draws x observations, or chains x draws x observations."""

    def __init__(self, values: Any) -> None:
        draws, self.observations = by_row(values, "log_lik")
        values = draws.values
        lazy = dask_array(values)
        array = checked(values, "log_lik", *DRAWS_BY_OBSERVATION) if lazy is None else lazy
        self._values = array if lazy is None else LazyDraws(lazy, "log_lik")
        self.chains = len(array) if array.ndim == 3 else None
        self.rows, self.draws = array.shape[-1], int(np.prod(array.shape[:-1]))

    @property
    def labels(self) -> pd.Index | None:
        """The coordinates of the observations, if they have any."""
        axis = self.observations
        return axis.labels if axis and axis.is_dimension else None

    def per_row(self, label: str, reduce: Reduce) -> Floats:
        if isinstance(self._values, LazyDraws):
            return np.hstack(self._values.map(label, partial(_on_slab, reduce)))
        return per_column(label, reduce, self._values.reshape(self.draws, self.rows))


def per_column(label: str, reduce: Reduce, values: Floats, split: int = 1) -> Floats:
    """Apply `reduce` to the columns of draws x columns, in blocks on several threads.

    `split` divides the blocks, for work that waits on memory more than on Python.
    """

    def on_span(span: slice) -> Floats:
        return _on_slab(reduce, span.start, values[:, span], split)

    return np.hstack(in_threads(label, on_span, row_spans(values.shape[1], len(values))))


def per_lazy_column(label: str, reduce: Reduce, array: Any) -> Floats:
    """Apply `reduce` to the columns of a Dask array of draws x anything, a slab at a time."""
    columns = LazyDraws(array.reshape(len(array), -1), "draws")
    return np.hstack(columns.map(label, partial(_on_slab, reduce)))


def _on_slab(reduce: Reduce, first: int, values: Floats, split: int = 1) -> Floats:
    draws, columns = values.shape
    results = []
    for block in row_blocks(columns, split * draws):
        source = values[:, block].T
        rows = np.empty(source.shape)
        for start in range(0, draws, _DRAWS_PER_COPY):
            part = slice(start, start + _DRAWS_PER_COPY)
            rows[:, part] = source[:, part]
        results.append(reduce(slice(first + block.start, first + block.stop), rows))
    return np.hstack(results)
