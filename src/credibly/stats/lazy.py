"""Draws that Dask holds, read one slab of observations at a time and never whole."""

import threading
from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.display.progress import Progress
from credibly.stats.inputs import (
    DRAWS_BY_OBSERVATION,
    as_floats,
    axes_of,
    first_not_finite,
    not_finite,
)

# 64 MB, and up to twice that where it saves cutting a chunk.
_SLAB_CELLS = 2**23
# Threads work on neighbouring rows, which may lie on both sides of an edge.
_SLABS_KEPT = 2


def dask_array(values: Any) -> Any:
    """Return the Dask array that `values` is or, as xarray does, wraps; otherwise None."""
    array = getattr(values, "data", None) if hasattr(values, "dims") else values
    return array if hasattr(array, "dask") and hasattr(array, "chunks") else None


def slab_width(draws: int) -> int:
    """Return the rows to read at a time."""
    return max(1, _SLAB_CELLS // draws)


class LazyDraws:
    """A Dask `array` of draws x rows, or chains x draws x rows, which is read as rows x draws."""

    def __init__(self, array: Any, name: str, chosen: Ints | None = None) -> None:
        self.axes = axes_of(array.shape, name, DRAWS_BY_OBSERVATION)
        self.array, self.name, self.chosen = array, name, chosen
        draws = int(np.prod(array.shape[:-1]))
        self.shape = array.shape[-1], draws if chosen is None else len(chosen)
        width = slab_width(draws)
        self.edges = _edges(array.chunks[-1], width)
        self.cuts_chunks = max(array.chunks[-1]) > 2 * width
        self._kept: dict[int, Floats] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return LazyDraws, (self.array, self.name, self.chosen)

    def of_draws(self, chosen: Ints) -> "LazyDraws":
        return LazyDraws(self.array, self.name, chosen)

    def __getitem__(self, rows: slice) -> Floats:
        start, stop, _ = rows.indices(self.shape[0])
        parts = []
        for slab in range(bisect_right(self.edges, start) - 1, bisect_right(self.edges, stop - 1)):
            first = self.edges[slab]
            parts.append(self._slab(slab)[:, max(start - first, 0) : stop - first])
        return np.ascontiguousarray(np.hstack(parts).T)

    def map(self, label: str, task: Callable[[int, Floats], Floats]) -> list[Floats]:
        """Return `task(first row, draws x rows)` for each slab, run wherever Dask computes."""
        from dask.base import compute
        from dask.delayed import delayed

        run = partial(_on_slab, task, self.name, self.axes)
        slabs = [delayed(run)(a, self.array[..., a:b]) for a, b in pairwise(self.edges)]
        if not self.cuts_chunks:
            return list(compute(*slabs))
        # Asked for all the slabs at once, Dask would hold every chunk that they share.
        with Progress() as progress:
            return [slab.compute() for slab in progress.over(label, slabs)]

    def _slab(self, number: int) -> Floats:
        with self._lock:
            if number not in self._kept:
                if len(self._kept) == _SLABS_KEPT:
                    del self._kept[next(iter(self._kept))]
                start, stop = self.edges[number : number + 2]
                values = _finite(self.array[..., start:stop].compute(), start, self.name, self.axes)
                self._kept[number] = values if self.chosen is None else values[self.chosen]
            return self._kept[number]


def _edges(chunks: tuple[int, ...], width: int) -> list[int]:
    """Return the edges of slabs of about `width` rows, which end where chunks do if they can."""
    edges, end = [0], 0
    for size in chunks:
        if end > edges[-1] and end + size - edges[-1] > width:
            edges.append(end)
        end += size
        while end - edges[-1] > 2 * width:
            edges.append(edges[-1] + width)
    return [*edges, end] if end > edges[-1] else edges


def _on_slab(
    task: Callable[[int, Floats], Floats], name: str, axes: tuple[str, ...], first: int, slab: Any
) -> Floats:
    return task(first, _finite(slab, first, name, axes))


def _finite(slab: Any, first: int, name: str, axes: tuple[str, ...]) -> Floats:
    values = as_floats(slab, name)
    if (at := first_not_finite(values)) is not None:
        places = zip(axes, (*at[:-1], first + at[-1]), strict=True)
        raise not_finite(name, values[at], [f"{axis} {place}" for axis, place in places])
    return values.reshape(-1, values.shape[-1])
