"""Finding the rows that a fit cannot predict, so that the others still are."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import pandas as pd

from credibly.errors import CrediblyError, ModelError, RowError

_Answer = TypeVar("_Answer")


def for_usable_rows(
    ask: Callable[[pd.DataFrame], _Answer],
    table: pd.DataFrame,
    names: Sequence[str],
    fitted: pd.DataFrame,
) -> tuple[_Answer, dict[int, str]]:
    """Return the answer for the rows that have one, and what is wrong with each of the others.

    `names` are the columns that are read. If no row has an answer, the first error is raised.
    """
    faults: dict[int, str] = {}
    first: CrediblyError | None = None
    while True:
        try:
            return ask(table), faults
        except RowError as error:
            first, found = first or error, error.reasons
        except ModelError as error:
            # If a fitted row fails too, the fault is the model's, and there is nothing to search.
            ask(fitted.head(1))
            first, found = first or error, dict(_bisected(ask, table.dropna(subset=names)))
        if found.keys() <= faults.keys():
            raise first
        faults |= found
        # With a missing value, a row is passed over, and yet keeps its place in a series.
        table = table.assign(**{names[0]: table[names[0]].mask(table.index.isin(faults))})
        if table.dropna(subset=names).empty:
            raise first


def _bisected(
    ask: Callable[[pd.DataFrame], object], rows: pd.DataFrame
) -> Iterator[tuple[int, str]]:
    """Yield each row that the model refuses, with the cause, where its error names no row."""
    try:
        ask(rows)
    except ModelError as error:
        cause = str(error).partition(". ")[0].replace("some of these rows", "the row")
    else:
        return
    if len(rows) == 1:
        yield rows.index[0], cause[0].lower() + cause[1:].removesuffix(".")
    else:
        yield from _bisected(ask, rows.iloc[: len(rows) // 2])
        yield from _bisected(ask, rows.iloc[len(rows) // 2 :])
