"""The rows below the header, as a frame indexed by line with a column per position."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import TextIO

import numpy as np
import pandas as pd

from credibly.errors import DataError, counted, quoted
from credibly.tables.layout import Layout
from credibly.tables.records import WHITESPACE, Record, split_records, visible
from credibly.tables.spellings import MISSING_MARKS, PLAIN_NUMBER

_NOTE = re.compile(r"#(?!N/A)|```|(?:sources?|notes?)\s*:", re.IGNORECASE)

# Before pandas 3.1, only this slower converter gets the last digit right.
_PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS_VERSION < (3, 1) else {}


def read_cells(lines: Sequence[str], layout: Layout) -> pd.DataFrame:
    """Every cell as text. Blank rows, notes and repeats of the header are left out."""
    records = list(split_records(lines, layout.sep, skip=layout.skip, check_quotes=True))
    records = [record for record in records if record.cells != layout.header.cells]
    if layout.header.width > 1:
        records = _without_notes(records)
    width = len(layout.names)
    if {len(record.cells) for record in records} - {width}:
        _require_even_rows(records, layout)
        records = [Record(line, (cells + [""] * width)[:width]) for line, cells in records]
    rows = [record.cells for record in records]
    return pd.DataFrame(rows, [record.line for record in records], range(width), dtype=object)


def _without_notes(records: list[Record]) -> list[Record]:
    """Notes are lone cells: marked as such, or below the table and apart from it."""
    end = len(records)
    while end and records[end - 1].width == 1 and not PLAIN_NUMBER.match(records[end - 1].cells[0]):
        end -= 1
    while 0 < end < len(records) and records[end].line == records[end - 1].line + 1:
        end += 1
    return [
        record
        for record in records[: end or None]
        if not (_NOTE.match(record.cells[0]) and record.width == 1)
    ]


def _require_even_rows(records: list[Record], layout: Layout) -> None:
    named = Record(0, layout.names).width
    usual = Counter(len(record.cells) for record in records).most_common(1)[0][0]
    # If rows end in a gap, a spare separator at the end may be that gap, pushed along.
    ends_in_gaps = any(len(record.cells) == usual and record.width < named for record in records)
    for record in records:
        length = len(record.cells)
        is_usual = length == usual == len(layout.names)
        is_long = record.width > named or (
            ends_in_gaps and length > usual and record.width == named
        )
        if length < named:
            fix = "Give every row a cell for each column, with NA where the value is missing."
        elif is_long and not is_usual:
            fix = "Put quotes round any cell that holds the separator, and name every column."
        else:
            continue
        raise DataError(
            f"Line {record.line:,} has {counted(length, 'cell')}, but the header in line "
            f"{layout.header.line:,} names {counted(named, 'column')}: "
            f"{quoted(layout.sep.join(record.cells))}. {fix} If {quoted(layout.sep)} is not the "
            "separator, name it with sep= (--sep)."
        )


def read_cells_quickly(
    text: TextIO, layout: Layout, numeric: set[int], whole: set[int], decimal: str
) -> pd.DataFrame | None:
    """Like `read_cells` at pandas' speed, or None unless the rows are regular.

    Positions whose first rows are `numeric`, or even `whole` numbers, come back as numbers if the
    rest agree. The index is not of lines, which pandas does not count.
    """
    cells = _parse(text, layout, numeric, decimal)
    if cells is not None and (
        surprises := {at for at in numeric if _needs_its_text(cells[at], at in whole)}
    ):
        del cells
        numeric = numeric - surprises
        cells = _parse(text, layout, numeric, decimal)
    if cells is None:
        return None

    for at, name in enumerate(layout.names):
        if at not in numeric:
            tidied = {cell: visible(cell).strip() for cell in cells[at].unique()}
            if any("\n" in cell for cell in tidied) or (name and name in tidied.values()):
                return None
            if any(cell != tidy for cell, tidy in tidied.items()):
                cells[at] = cells[at].map(tidied).astype(object)

    # pandas keeps notes and rows of bare separators, and pads short rows.
    filled = np.array([cells[at].notna() if at in numeric else cells[at] != "" for at in cells])
    may_be_note = len(filled) > 1 and 0 not in numeric and not filled[1:].any(axis=0).all()
    if may_be_note or not filled.any(axis=0).all():
        return None
    return cells if filled[-1].all() or _has_no_short_row(text, layout) else None


def _parse(text: TextIO, layout: Layout, numeric: set[int], decimal: str) -> pd.DataFrame | None:
    _rewind(text, layout)
    width = len(layout.names)
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            cells = pd.read_csv(
                text,
                sep=r"\s+" if layout.sep == WHITESPACE else layout.sep,
                decimal=decimal,
                header=None,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=dict.fromkeys(numeric, MISSING_MARKS),
                dtype={at: object for at in range(width) if at not in numeric},
                **_EXACT_FLOATS,
            )
    except (pd.errors.ParserError, pd.errors.EmptyDataError, OverflowError):
        return None
    return cells if cells.shape[1] == width else None


def _needs_its_text(column: pd.Series, began_whole: bool) -> bool:
    if column.dtype.kind != "f":
        return column.dtype.kind != "i"
    if not began_whole:
        return False
    # After 987, the cell 1.234 may be a thousand and more.
    values = column.to_numpy()
    values = values[np.abs(values) < 1000]
    return bool((values.round(3) == values).all() and (values % 1).any())


def _rewind(text: TextIO, layout: Layout) -> None:
    text.seek(0)
    for _ in range(layout.skip):
        text.readline()


def _has_no_short_row(text: TextIO, layout: Layout) -> bool:
    _rewind(text, layout)
    width = len(layout.names)
    lines = map(str.strip, text) if layout.sep == WHITESPACE else text
    # Splitting is slow, and needless where no quote can hide a separator.
    doubtful = (
        line
        for line in lines
        if layout.sep == WHITESPACE or '"' in line or line.count(layout.sep) != width - 1
    )
    try:
        rows = csv.reader(doubtful, delimiter=layout.sep, skipinitialspace=True)
        return set(map(len, rows)) <= {0, width}
    except csv.Error:
        return False
