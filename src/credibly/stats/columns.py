"""Draws x columns, as users hold them, in blocks of rows x draws, as the mathematics wants them."""

from collections.abc import Iterator

import numpy as np

from credibly.arrays import Floats, row_blocks

# Each draw may lie on its own page of memory, and the processor tracks only so many at once.
_DRAWS_PER_COPY = 256


def column_blocks(values: Floats) -> Iterator[tuple[slice, Floats]]:
    """Each block of columns, and a transposed copy that the next block will overwrite."""
    draws, columns = values.shape
    buffer = None
    for block in row_blocks(columns, draws):
        source = values[:, block].T
        if buffer is None:
            buffer = np.empty(source.shape)
        rows = buffer[: len(source)]
        for start in range(0, draws, _DRAWS_PER_COPY):
            part = slice(start, start + _DRAWS_PER_COPY)
            rows[:, part] = source[:, part]
        yield block, rows
