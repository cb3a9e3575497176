"""The row of totals or averages that a spreadsheet keeps with its data."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Floats
from credibly.errors import DataError, quoted

_TOTAL = re.compile(
    r"(?:grand |overall |sub-?)?(?:totals?|totale|totaal|sum|summe|gesamt)(?: \(.*\))?:?",
    re.IGNORECASE,
)
# These are everyday labels too, so the arithmetic must agree.
_SUMMARY = re.compile(r"(?:mean|average|avg|all|overall)[.:]?", re.IGNORECASE)
_ROWS_AT_THE_END = 5
# With fewer rows, a count may be the sum of those above it by chance.
_FEWEST_SUMMED = 8


def refuse_totals(cells: pd.DataFrame, columns: Sequence[Any]) -> None:
    """Raise if the first row or one of the last sums up the others.

    `cells` are as read, and `columns` are what they were converted to.
    """
    rows = len(cells)
    if rows < 3:
        return
    numbers = [values for values in columns if values.dtype.kind in "if"]
    grid = {at: cells[at].to_numpy() for at in cells}
    for row in sorted({0, *range(max(0, rows - _ROWS_AT_THE_END), rows)}):
        for column in grid.values():
            word = column[row]
            if not isinstance(word, str):
                continue
            is_total = _TOTAL.fullmatch(word) or (
                _SUMMARY.fullmatch(word) and any(_sums_up(v, row, mean=True) for v in numbers)
            )
            if is_total and np.count_nonzero(column == word) == 1:
                raise _error(cells.index[row], f"it says {quoted(word)}")

    filled = [values for values in numbers if not np.isnan(values[-1])]
    summed = sum(_sums_up(values, rows - 1) for values in filled)
    has_gap = any(column[-1] == "" or pd.isna(column[-1]) for column in grid.values())
    if (summed > 1 and (has_gap or rows > 4)) or (summed and rows > _FEWEST_SUMMED):
        raise _error(cells.index[-1], "it holds the sums of the rows above")


def _sums_up(values: Floats, row: int, mean: bool = False) -> bool:
    others = np.delete(values, row)
    others = others[np.isfinite(others)]
    if np.count_nonzero(others) < 3 or not np.isfinite(values[row]):
        return False
    with np.errstate(all="ignore"):
        total = others.sum(dtype=float)
        if mean and abs(values[row] - total / len(others)) < 0.01 * others.std():
            return True
        is_largest = abs(values[row]) > np.abs(others).max()
        return bool(is_largest and np.isclose(values[row], total, rtol=1e-4, atol=0))


def _error(line: int, evidence: str) -> DataError:
    return DataError(
        f"Line {line:,} looks like a row of totals, not an observation: {evidence}. Delete the "
        "row. If it is an observation, load the file with pandas and pass the DataFrame."
    )
