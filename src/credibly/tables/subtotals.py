"""Rows among the data that hold the sum or mean of their section, as a pivot table has them."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, Ints
from credibly.errors import quoted

# As in 'North Total', but also 'total gastrectomy': the arithmetic must agree.
_WORD = re.compile(
    r"\b(?:(?:sub)?totals?|totale|totaal|sum|(?:zwischen)?summe|ergebnis|gesamt|mean|average)\b",
    re.IGNORECASE,
)
# One or two sums of small counts may be chance, as may those that only an empty label marks.
_BEYOND_CHANCE = 3


def subtotals(grid: list[Any], numbers: list[Floats], rows: int) -> Iterator[tuple[int, str]]:
    """The first row of each set of subtotals, and the evidence. `grid` has the cells as read."""
    for column in (column for column in grid if column.dtype == object and numbers):
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        is_named = np.array([bool(_WORD.search(str(cell))) for cell in distinct])
        is_empty = pd.isna(distinct) | (distinct == "")
        for is_marked, fewest in [(is_named, 1), (is_empty, _BEYOND_CHANCE)]:
            marked = np.flatnonzero(is_marked[codes])
            if not fewest <= len(marked) <= rows / 2:
                continue
            filled = [values for values in numbers if np.isfinite(values[marked]).any()]
            mirrored = rows - 1 - marked[::-1]
            for side, agreeing in [
                ("above", [_agreeing(values, marked, fewest) for values in filled]),
                ("below", [_agreeing(values[::-1], mirrored, fewest)[::-1] for values in filled]),
            ]:
                # Of many columns, one may agree by chance, above all in a single row.
                share = 1 / 3 if len(marked) > 1 else 0.51
                if filled and sum(map(np.any, agreeing)) >= share * len(filled):
                    row = marked[np.any(agreeing, axis=0).argmax()]
                    mark = f"says {quoted(column[row])}" if is_marked is is_named else "has a gap"
                    yield row, f"it {mark}, and sums up the rows {side}"


def _agreeing(values: Floats, marked: Ints, fewest: int) -> Bools:
    """Which `marked` rows hold the sum or mean of several rows above; none, if it may be chance."""
    present = np.isfinite(values)
    present[marked] = False
    stated, parts = values[marked], np.where(present, values, 0.0)
    starts, end = np.r_[0, marked[:-1] + 1], marked[-1] + 1
    sums, squares, nonzero, counts = (
        np.add.reduceat(each[:end], starts, dtype=float)
        for each in (parts, parts**2, parts != 0, present)
    )
    means = sums / counts
    spread = np.sqrt(squares / counts - means**2)
    is_sum = np.abs(stated - sums) < 1e-3 * np.abs(sums)
    # A whole number is often the mean of its neighbours by chance.
    is_mean = (np.abs(stated - means) < 1e-3 * spread) & (stated % 1 > 0)
    is_mean &= spread > 1e-6 * np.abs(means)
    found = (is_sum & (nonzero > 1)) | is_mean
    is_telling = found & ((stated % 1 > 0) | (np.abs(stated) > np.abs(parts).max()))
    are_most = 2 * np.count_nonzero(is_sum | is_mean) > len(marked)
    return found & are_most & (found.sum() >= (fewest if is_telling.any() else _BEYOND_CHANCE))
