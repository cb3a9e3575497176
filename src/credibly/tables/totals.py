"""Rows that sum up other rows, known by arithmetic that chance cannot explain."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Floats
from credibly.errors import DataError, quoted

_Statistic = Callable[[Floats], Any]
# Rows, each with the rows that it may sum up; the statistics to try; and the chance to beat.
_Suspects = tuple[list[tuple[int, slice]], list[_Statistic], float]

_TOTAL = (
    r"(?:grand |overall |sub-?)?(?:totals?|totale|totaal|sum|(?:zwischen)?summe|gesamt|ergebnis)"
    r"|mean|average|avg|mittelwert|durchschnitt|moyenne|m[eé]dia|promedio|gemiddelde"
)
_SUM_OR_MEAN: list[_Statistic] = [np.sum, np.mean]
_STATISTICS: dict[str, list[_Statistic]] = {
    rf"(?:{_TOTAL}|all|overall)(?: \(.*\))?": _SUM_OR_MEAN,
    r"m[eé]dian[ae]?": [np.median],
    r"s\.?d|st(?:andar)?d?\.? ?dev(?:iation)?|std": [lambda values: values.std(ddof=1)],
    r"var(?:iance)?": [lambda values: values.var(ddof=1)],
    r"min(?:imum)?": [np.min],
    r"max(?:imum)?": [np.max],
    r"n|count": [len],
}
_MENTIONS_TOTAL = re.compile(rf"^$|\b(?:{_TOTAL})\b", re.IGNORECASE)
# The arithmetic must be this unlikely in an ordinary row: one with a label such as 'Total', one
# with 'North Total' or an empty label, and any other.
_NAMED, _MARKED, _UNMARKED = 0.5, 2e-3, 1e-6
_ROWS_AT_THE_END = 3
_MOST_SECTIONS = 20


def refuse_totals(columns: Sequence[pd.Series], describe_row: Callable[[int], str]) -> None:
    """Raise if a row sums up the others, or those of its section."""
    numbers = [column.to_numpy() for column in columns if column.dtype.kind in "if"]
    if not numbers or len(numbers[0]) < 3:
        return
    labels = [c for c in columns if pd.api.types.infer_dtype(c) in {"string", "categorical"}]
    for sections, statistics, limit in _suspects(labels, len(numbers[0])):
        with np.errstate(all="ignore"):
            row = _beyond_chance(numbers, sections, statistics, limit)
        if row is not None:
            side = "above" if sections[0][1].start < sections[0][0] else "below"
            words = [word for c in labels if isinstance(word := c.iloc[row], str) and word]
            says = f"says {quoted(words[0])}, and " if words else ""
            raise DataError(
                f"{describe_row(row)} looks like a row of totals, not an observation: it {says}"
                f"sums up the rows {side}. Delete such rows. If it is an observation, load the "
                "file with pandas and pass the DataFrame."
            )


def _suspects(labels: list[pd.Series], rows: int) -> Iterator[_Suspects]:
    last_rows = range(max(2, rows - _ROWS_AT_THE_END), rows)
    ends = [(0, slice(1, rows)), *((row, slice(0, row)) for row in last_rows)]
    for column in labels:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        words = ["" if pd.isna(word) else str(word) for word in distinct.tolist()]
        is_marked = np.array([bool(_MENTIONS_TOTAL.search(word)) for word in words])
        marked = np.flatnonzero(is_marked[codes])[: _MOST_SECTIONS + 1].tolist()
        above = [(b, slice(a + 1, b)) for a, b in zip([-1, *marked], marked, strict=False)]
        below = [(a, slice(a + 1, b)) for a, b in zip(marked, [*marked[1:], rows], strict=False)]
        for sections in (above, below):
            yield [s for s in sections if s[1].stop > s[1].start], _SUM_OR_MEAN, _MARKED
        # A block such as N, Mean and SD is found by its first row.
        for row in sorted({0, *range(max(2, rows - 12), rows)}):
            for name, statistics in _STATISTICS.items():
                is_named = re.fullmatch(rf"(?:{name})[.:]?", words[codes[row]], re.IGNORECASE)
                if is_named and np.count_nonzero(codes == codes[row]) == 1:
                    yield [(row, slice(0, row) if row else slice(1, rows))], statistics, _NAMED
    for section in ends:
        yield [section], _SUM_OR_MEAN, _UNMARKED


def _beyond_chance(
    numbers: list[Floats],
    sections: list[tuple[int, slice]],
    statistics: list[_Statistic],
    limit: float,
) -> int | None:
    """Return the first row that sums up its section, if so many agreeing cells cannot be luck."""
    cells = [
        (row, v[row], v[part]) for row, part in sections for v in numbers if np.isfinite(v[row])
    ]
    # One value may have been filled in with its column's mean, so most must agree.
    needed = 1 if limit == _NAMED else len(cells) // (3 if len(sections) > 1 else 2) + 1
    chances: list[tuple[int, float]] = []
    for tried, (row, stated, values) in enumerate(cells):
        if len(chances) + len(cells) - tried < needed:
            return None
        if not np.isfinite(values.sum()):
            values = values[np.isfinite(values)]
        found = [_chance(float(stated), values, each) for each in statistics if len(values) > 1]
        if agreeing := [chance for chance in found if chance is not None]:
            chances.append((row, min(agreeing)))
    if len(chances) < needed:
        return None
    ways = math.log(math.comb(len(cells), len(chances)))
    return chances[0][0] if ways + sum(np.log(c) for _, c in chances) < np.log(limit) else None


def _chance(stated: float, values: Floats, statistic: _Statistic) -> float | None:
    """Return the chance of coming so near the statistic by luck, or None if `stated` is far off."""
    exact = float(statistic(values))
    error = abs(stated - exact)
    unit = 10.0 ** min(0, int(Decimal(f"{stated:.12g}").normalize().as_tuple().exponent))
    if statistic is np.sum:
        # The parts may have been rounded too.
        if not stated or error > 0.005 * abs(stated) or np.count_nonzero(values) < 2:
            return None
        share = min(1.0, np.abs(values).max() / abs(stated))
        near = min(1.0, max(unit, 2 * error) / max(abs(stated), values.std()))
        # In a series of doubling doses, each is the sum of those before it.
        is_series = len(values) > 2 and np.allclose(np.sort(values)[-2:] / stated, [0.25, 0.5])
        return 1.0 if is_series else near * (share**2 / len(values) if share < 1 else 1)
    if error > 0.5001 * unit or not error <= 0.05 * (spread := values.std()):
        return None
    # The centre of an experiment is its mean by design, and a row's number is their count.
    is_centre = statistic is np.mean and np.isclose(2 * stated, values.min() + values.max())
    if not spread or is_centre or stated - values[-1] == values[-1] - values[-2]:
        return 1.0
    return min(1.0, max(unit / max(spread, abs(stated - values.mean())), np.mean(values == stated)))
