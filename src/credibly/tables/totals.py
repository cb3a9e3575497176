"""The rows of totals, averages and other statistics that a spreadsheet keeps with its data."""

import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Floats
from credibly.errors import DataError, quoted
from credibly.tables.subtotals import subtotals

_TOTAL = re.compile(
    r"(?:grand |overall |sub-?)?(?:totals?|totale|totaal|sum|summe|gesamt)(?: \(.*\))?:?",
    re.IGNORECASE,
)
# These are everyday labels too, so the arithmetic must agree.
_SUMMARY = re.compile(
    r"(?:mean|average|avg|all|overall|mittelwert|durchschnitt|moyenne|m[eé]dia|promedio|gemiddelde)"
    r"[.:]?",
    re.IGNORECASE,
)
_STATISTICS: dict[str, Callable[[Floats], Any]] = {
    r"m[eé]dian[ae]?": np.median,
    r"s\.?d|st(?:andar)?d?\.? ?dev(?:iation)?|std": partial(np.std, ddof=1),
    r"var(?:iance)?": partial(np.var, ddof=1),
    r"min(?:imum)?": np.min,
    r"max(?:imum)?": np.max,
    r"n|count": len,
}
_ROWS_AT_THE_END = 5
_LONGEST_SUMMARY = 12
# With fewer rows, a count may be the sum of those above it by chance.
_FEWEST_SUMMED = 8

_Found = Iterator[tuple[int, str]]


def refuse_totals(cells: pd.DataFrame, columns: Sequence[Any]) -> None:
    """Raise if a row sums up the others, or those of its section.

    `cells` are as read, and `columns` are what they were converted to.
    """
    if len(cells) < 3:
        return
    numbers = [values for values in columns if values.dtype.kind in "if"]
    grid = [cells[at].to_numpy() for at in cells]
    for search in (_named_totals, _named_statistics, _sums, _means, subtotals):
        with np.errstate(all="ignore"):
            found = next(search(grid, numbers, len(cells)), None)
        if found:
            raise DataError(
                f"Line {cells.index[found[0]]:,} looks like a row of totals, not an observation: "
                f"{found[1]}. Delete such rows. If it is an observation, load the file with pandas "
                "and pass the DataFrame."
            )


def _named_totals(grid: list[Any], numbers: list[Floats], rows: int) -> _Found:
    for row in sorted({0, *_last(rows, _ROWS_AT_THE_END)}):
        for column in grid:
            word = column[row]
            if not isinstance(word, str):
                continue
            is_total = _TOTAL.fullmatch(word) or (
                _SUMMARY.fullmatch(word)
                and any(_is_sum_or_mean(v[row], _finite(np.delete(v, row))) for v in numbers)
            )
            if is_total and np.count_nonzero(column == word) == 1:
                yield row, f"it says {quoted(word)}"


def _named_statistics(grid: list[Any], numbers: list[Floats], rows: int) -> _Found:
    """A block such as N, Mean and SD describes the rows above its first."""
    known: dict[str, Callable[[Floats], Any]] = {**_STATISTICS, _SUMMARY.pattern: np.mean}
    for column in grid:
        named = [
            (row, statistic)
            for row in _last(rows, _LONGEST_SUMMARY)
            for name, statistic in known.items()
            if isinstance(column[row], str)
            and re.fullmatch(rf"(?:{name})[.:]?", column[row], re.IGNORECASE)
            and np.count_nonzero(column == column[row]) == 1
        ]
        for row, statistic in named:
            pairs = [(v[row], _finite(v[: named[0][0]])) for v in _filled(numbers, row)]
            agreeing = sum(
                len(above) > 2 and _is_rounded(stated, statistic(above), above)
                for stated, above in pairs
            )
            if 2 * agreeing > len(pairs):
                yield row, f"it says {quoted(column[row])}"


def _sums(grid: list[Any], numbers: list[Floats], rows: int) -> _Found:
    last = rows - 1
    summed = sum(_sums_those_above(values, last) for values in _filled(numbers, last))
    has_gap = any(_is_gap(column[last]) for column in grid)
    if (summed > 1 and (has_gap or rows > 4)) or (summed and rows > _FEWEST_SUMMED):
        yield last, "it holds the sums of the rows above"
    # Anywhere else, most of the row must agree.
    flipped = [values[::-1] for values in numbers]
    places = [(numbers, row, row, "above") for row in _last(rows, _ROWS_AT_THE_END)[:-1]]
    for columns, at, row, side in [*places, (flipped, last, 0, "below")]:
        filled = _filled(columns, at) if at >= _FEWEST_SUMMED else []
        if 2 * sum(_sums_those_above(values, at) for values in filled) > len(filled):
            yield row, f"it holds the sums of the rows {side}"


def _means(grid: list[Any], numbers: list[Floats], rows: int) -> _Found:
    """Unnamed means must be told from an ordinary row, and from the centre of an experiment."""
    for row in _last(rows, _ROWS_AT_THE_END):
        filled = _filled(numbers, row) if row >= _FEWEST_SUMMED else []
        if not filled or not all(_is_mean_of_those_above(values, row) for values in filled):
            continue
        pairs = [(values[row], _finite(values[:row])) for values in filled]
        telling = [
            (stated, above)
            for stated, above in pairs
            if not np.isclose(stated, above.min() / 2 + above.max() / 2, rtol=1e-9, atol=0)
        ]
        has_first_gap = any(_is_gap(c[row]) and not any(map(_is_gap, c[:row])) for c in grid)
        has_more_digits = any(
            _decimals(stated) > max(map(_decimals, above[-1000:])) + 1 for stated, above in telling
        )
        fractions = sum(stated % 1 > 0 for stated, _ in telling)
        if has_more_digits or fractions > 2 or (has_first_gap and len(pairs) > 1 and fractions):
            yield row, "it holds the means of the rows above"


def _last(rows: int, count: int) -> range:
    return range(max(0, rows - count), rows)


def _filled(numbers: list[Floats], row: int) -> list[Floats]:
    return [values for values in numbers if np.isfinite(values[row])]


def _finite(values: Floats) -> Floats:
    return values[np.isfinite(values)].astype(float, copy=False)


def _is_gap(cell: Any) -> bool:
    return bool(pd.isna(cell) or cell == "")


def _decimals(value: float) -> int:
    return max(0, -int(Decimal(repr(float(value))).normalize().as_tuple().exponent))


def _is_rounded(stated: float, exact: float, values: Floats) -> bool:
    """Whether `stated` is `exact` to the digits that it shows, and those are enough to tell."""
    error = abs(stated - exact) - 1e-9 * abs(exact)
    return bool(error <= 0.5 * 10.0 ** -_decimals(stated) and error <= 0.05 * values.std())


def _is_mean_of_those_above(values: Floats, row: int) -> bool:
    above = _finite(values[:row])
    return len(above) > 2 and _is_rounded(values[row], above.mean(), above)


def _is_sum_or_mean(stated: float, others: Floats) -> bool:
    if np.count_nonzero(others) < 3:
        return False
    return bool(abs(stated - others.mean()) < 0.01 * others.std()) or _is_sum(stated, others)


def _is_sum(stated: float, others: Floats) -> bool:
    return bool(
        np.count_nonzero(others) > 2
        and abs(stated) > np.abs(others).max()
        and np.isclose(stated, others.sum(), rtol=1e-4, atol=0)
    )


def _sums_those_above(values: Floats, row: int) -> bool:
    # A glance at the nearest rows spares most columns a pass over all of them.
    if (np.abs(values[max(0, row - 1000) : row]) >= abs(values[row])).any():
        return False
    above = _finite(values[:row])
    if not _is_sum(values[row], above):
        return False
    # In a series of doubling doses, each is about the sum of those before it.
    return not np.allclose(above[-3:], values[row] / np.array([8, 4, 2]), rtol=0.01, atol=0)
