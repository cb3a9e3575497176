"""Array types and block sizes that every layer shares."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

# A block and its temporaries stay in the processor's cache.
BLOCK_CELLS = 2**17


def row_blocks(rows: int, cells_per_row: int) -> Iterator[slice]:
    """Consecutive slices that cover `rows` rows, about `BLOCK_CELLS` cells at a time."""
    step = max(1, BLOCK_CELLS // max(1, cells_per_row))
    for start in range(0, rows, step):
        yield slice(start, min(start + step, rows))
