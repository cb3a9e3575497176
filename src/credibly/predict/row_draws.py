"""Draws for every row of a table, computed a block of rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, Ints
from credibly.display import Block, Grid, Printable, Text, matching, warning
from credibly.errors import DataError, counted, quoted
from credibly.stats.intervals import as_widths
from credibly.summaries import Widths, describe, draw_columns, require_room, summary_frame

# Each call starts afresh and gives the same draws: positions among the usable rows, and
# those rows x draws.
BlockSource = Callable[[], Iterator[tuple[slice | Ints, Floats]]]
PREVIEW_ROWS = 6
USE_LESS = "Use .summary(), which works in blocks, or pass fewer rows as data."


@dataclass(frozen=True, eq=False, repr=False)
class RowDraws(Printable):
    """Draws x rows. A row of `table` that is not `usable`, for a missing value, is all NaN.

    `notes` say how many rows are in groups that were not fitted.
    """

    label: str
    table: pd.DataFrame
    usable: Bools
    chains: int
    draws: int
    source: BlockSource
    trouble: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def index(self) -> pd.Index:
        return self.table.index

    @property
    def shape(self) -> tuple[int, ...]:
        return self.draws, len(self.table)

    @property
    def values(self) -> Floats:
        """The whole matrix, draws x rows, with chain after chain."""
        size = f"{counted(self.draws, 'draw')} of {counted(len(self.table), 'row')}"
        require_room(size, self.draws * len(self.table), USE_LESS)
        return self.per_row(lambda block, draws: draws, (self.draws,)).T

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.asarray(self.values, dtype=dtype)

    def per_row(
        self, reduce: Callable[[slice | Ints, Floats], Floats], shape: tuple[int, ...] = ()
    ) -> Floats:
        """Apply `reduce` to each block of draws, and return the results as rows x `shape`."""
        result = np.full((len(self.table), *shape), np.nan)
        positions = np.flatnonzero(self.usable)
        for block, draws in self.source():
            result[positions[block]] = reduce(block, draws)
        return result

    def summary(self, width: Widths = 0.95, interval: str = "quantile") -> pd.DataFrame:
        """Return `mean sd median lower upper` by row. `interval` is "quantile" or "shortest"."""
        widths = as_widths(width)
        described = self.per_row(lambda _, d: describe(d, widths, interval), (len(widths), 5))
        return summary_frame(described, self.index, widths)

    def long(self) -> pd.DataFrame:
        """Return a line for each row and draw, adding `.row .chain .iteration .draw .value`."""
        self._require_room_for_lines(self.draws)
        added = draw_columns(self.chains, self.draws, len(self.table))
        return self._beside_the_table(self.draws, added | {".value": self.values.T.ravel()})

    def _require_room_for_lines(self, per_row: int) -> None:
        lines = per_row * len(self.table)
        require_room(f"A table of {lines:,} lines", lines * (self.table.shape[1] + 5), USE_LESS)

    def _beside_the_table(self, per_row: int, added: dict[str, Any]) -> pd.DataFrame:
        added = {".row": self.index.to_flat_index().repeat(per_row), **added}
        if clashes := [name for name in added if name in self.table.columns]:
            raise DataError(f"long() adds a column {quoted(clashes[0])}. Rename the table's own.")
        repeated = self.table.take(np.arange(len(self.table)).repeat(per_row))
        return repeated.reset_index(drop=True).assign(**added)

    def blocks(self) -> list[Block]:
        block, first = next(self.source())
        described = describe(first[:PREVIEW_ROWS], [0.95], "quantile")[:, 0]
        labels = self.index[np.flatnonzero(self.usable)[block][: len(described)]]
        rows = [
            [str(at), *matching(row, row[1])] for at, row in zip(labels, described, strict=True)
        ]
        incomplete = np.count_nonzero(~self.usable)
        return [
            *warning(self.trouble),
            Text(
                f"{self.label}: {counted(self.draws, 'draw')} x {counted(len(self.table), 'row')}"
                + (f" ({incomplete:,} incomplete, and so NaN)" if incomplete else "")
            ),
            Grid(["row", "mean", "sd", "median", "2.5%", "97.5%"], rows),
            *map(Text, self.notes),
            Text("The first rows. For all of them, use .summary(), .values or .long()."),
        ]
