"""An outcome's categories, and predictions of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Floats
from credibly.display import Block, Grid, Text, fixed, warning
from credibly.errors import counted
from credibly.formula import Frame
from credibly.formula.response import OUTCOME_LEVELS
from credibly.predict.row_draws import PREVIEW_ROWS, RowDraws
from credibly.stats.intervals import as_widths
from credibly.summaries import Widths, crossed


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CategoryDraws(RowDraws):
    """Draws x rows of `categories`, which may be `ordered`. Each block holds their codes."""

    categories: pd.Index
    ordered: bool

    def _named(self, codes: Floats) -> Any:
        """Return the category of each code, or NaN for an incomplete row. Numbers stay numbers."""
        names = np.append(self.categories.to_numpy(), np.nan)
        return names[np.nan_to_num(codes, nan=-1).astype(np.intp)]

    def _shares(self, _: object, codes: Floats) -> Floats:
        return np.column_stack(
            [(codes == code).mean(axis=1) for code in range(len(self.categories))]
        )

    @property
    def values(self) -> Any:
        """The whole matrix of categories, draws x rows, with chain after chain."""
        return self._named(super().values)

    def summary(self, width: Widths = 0.95, interval: str = "quantile") -> pd.DataFrame:
        """Return each row's likeliest category, `mode`, and its `probability`.

        Ordered categories also have a `median`, and `lower` to `upper` holds at least `width`.
        """
        widths = as_widths(width) if self.ordered else as_widths(width)[:1]
        shares = self.per_row(self._shares, (len(self.categories),)).repeat(len(widths), axis=0)
        gaps = np.where(np.isnan(shares[:, 0]), np.nan, 0)
        columns = {
            "mode": self._named(shares.argmax(axis=1) + gaps),
            "probability": shares.max(axis=1),
        }
        if self.ordered:
            below, tails = (
                shares.cumsum(axis=1),
                np.tile((1 - np.array(widths)) / 2, len(self.table)),
            )
            for name, level in {
                "median": 0.5 + 0 * tails,
                "lower": tails,
                "upper": 1 - tails,
            }.items():
                columns[name] = self._named((below[:, :-1] < level[:, None]).sum(axis=1) + gaps)
        return pd.DataFrame(
            columns, self.index if len(widths) == 1 else crossed(self.index, widths, "width")
        )

    def blocks(self) -> list[Block]:
        block, first = next(self.source())
        shares = self._shares(block, first[:PREVIEW_ROWS])
        labels = self.index[np.flatnonzero(self.usable)[block][: len(shares)]]
        rows = [
            [str(at), *(fixed(v, 2) for v in row)] for at, row in zip(labels, shares, strict=True)
        ]
        return [
            *warning(self.trouble),
            Text(
                f"{self.label}: {counted(self.draws, 'draw')} x {counted(len(self.table), 'row')}"
            ),
            Grid(["row", *map(str, self.categories)], rows),
            *map(Text, self.notes),
            Text("The first rows' shares. For all of them, use .summary(), .values or .long()."),
        ]


def categories_of(frame: Frame) -> pd.Index:
    """Return the outcome's categories: numbers if they all are, and otherwise text."""
    return as_categories(frame.scope.learnt[OUTCOME_LEVELS])


def as_categories(levels: Sequence[str]) -> pd.Index:
    is_whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", level) for level in levels)
    return pd.Index([int(level) for level in levels] if is_whole else levels, name="category")
