"""Draws with several numbers for each row, such as a probability for each category."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from credibly.arrays import Floats
from credibly.display import Block, Grid, Text, matching, warning
from credibly.errors import counted, joined
from credibly.predict.row_draws import PREVIEW_ROWS, USE_LESS, RowDraws
from credibly.stats.intervals import as_widths
from credibly.summaries import Widths, crossed, describe, draw_columns, require_room, summary_frame


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LayeredDraws(RowDraws):
    """Draws x rows x `layers`, whose names the tables gain.

    Each block is rows x layers x draws. Layers with two names are all their combinations.
    """

    layers: pd.Index

    @property
    def shape(self) -> tuple[int, ...]:
        levels = (self.layers.get_level_values(at) for at in range(1, self.layers.nlevels))
        inner = [each.nunique() for each in levels]
        return self.draws, len(self.table), len(self.layers) // int(np.prod(inner)), *inner

    @property
    def values(self) -> Floats:
        """The whole array, draws x rows x layers, with chain after chain."""
        require_room(
            " x ".join(f"{size:,}" for size in self.shape) + " draws",
            int(np.prod(self.shape)),
            USE_LESS,
        )
        return self._flat().transpose(2, 0, 1).reshape(self.shape)

    def _flat(self) -> Floats:
        return self.per_row(lambda _, draws: draws, (len(self.layers), self.draws))

    def summary(self, width: Widths = 0.95, interval: str = "quantile") -> pd.DataFrame:
        """Return `mean sd median lower upper` for each row and layer."""
        widths = as_widths(width)
        shape = len(self.layers), len(widths), 5

        def described(_: object, draws: Floats) -> Floats:
            return describe(draws.reshape(-1, self.draws), widths, interval).reshape(-1, *shape)

        index = self.index
        for at, count in enumerate(self.shape[2:]):
            index = crossed(index, self._level(at)[:count], self.layers.names[at])
        return summary_frame(self.per_row(described, shape), index, widths)

    def long(self) -> pd.DataFrame:
        """Return a line for each row, layer and draw, with a column that names the layer."""
        rows, layers = len(self.table), len(self.layers)
        self._require_room_for_lines(layers * self.draws)
        added = {
            **{
                str(name): np.tile(self.layers.get_level_values(at).repeat(self.draws), rows)
                for at, name in enumerate(self.layers.names)
            },
            **draw_columns(self.chains, self.draws, rows * layers),
            ".value": self._flat().ravel(),
        }
        return self._beside_the_table(layers * self.draws, added)

    def _level(self, at: int) -> pd.Index:
        """Return one level of the layers' index, with a value for each run of the later levels."""
        return self.layers.get_level_values(at)[:: int(np.prod(self.shape[3 + at :]))]

    def blocks(self) -> list[Block]:
        block, first = next(self.source())
        means = first[:PREVIEW_ROWS].mean(axis=2)
        labels = self.index[np.flatnonzero(self.usable)[block][: len(means)]]
        rows = [[str(at), *matching(row, 0.01)] for at, row in zip(labels, means, strict=True)]
        names = list(map(str, self.layers.names))
        layers = self.layers.to_frame().itertuples(index=False)
        size = f"{counted(self.draws, 'draw')} x {counted(len(self.table), 'row')}"
        return [
            *warning(self.trouble),
            Text(f"{self.label}: {size} x {len(self.layers):,}, by {joined(names)}"),
            Grid(["row", *(", ".join(map(str, each)) for each in layers)], rows),
            *map(Text, self.notes),
            Text("The first rows' means. For everything, use .summary(), .values or .long()."),
        ]
