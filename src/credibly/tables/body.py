"""The rows below the header, as a frame indexed by row number with a column per position."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Ints
from credibly.errors import DataError, counted, quoted
from credibly.tables.layout import Layout
from credibly.tables.records import WHITESPACE, Records
from credibly.tables.spellings import PLAIN_NUMBER

_NOTE = re.compile(r"#(?!N/A|\d)|```|(?:sources?|notes?)\s*:", re.IGNORECASE)
_SPACED_COMMENT = re.compile(rb"\n[ \t]*#+(?=\s)[^\n]*")


def read_cells(
    text: bytes, layout: Layout, numeric: dict[int, bool], decimal: str, gaps: Collection[str]
) -> tuple[pd.DataFrame, bool]:
    """Return the cells of a file's rows, less blank rows, notes and repeats of the header.

    They are indexed as a spreadsheet numbers them. The flag tells if those are the lines' numbers.

    `numeric` has the positions whose first rows are plain numbers, and whether they are whole.
    These come back as numbers if the rest agree, and all others as categoricals of text.
    """
    if layout.sep == WHITESPACE and b"#" in text:
        text = _SPACED_COMMENT.sub(b"\n", b"\n" + text)[1:]
    records, width = Records(text, layout.sep, layout.skip + 1), len(layout.names)
    is_kept = records.lengths > 0
    for at in np.flatnonzero(is_kept & (records.lengths != width)).tolist():
        spelt = records.bare(at)
        is_note = _NOTE.match(spelt) and "\n" not in spelt
        is_kept[at] = bool(spelt) and not is_note
    kept = np.flatnonzero(is_kept)
    records.require_sound_quotes(kept)
    for at in kept[records.lengths[kept] > width]:
        if records.length_filled(at) > width:
            raise _uneven(records, at, layout)

    cells = _parse(records, kept, width, numeric, decimal, gaps)
    filled = np.array([_is_filled(cells[at]) for at in cells])
    is_row = np.asarray(filled.any(axis=0))
    # Among numbers, an empty cell and NA are read alike, but a row of NA is still a row.
    is_row[~is_row] = [bool(records.bare(at)) for at in kept[~is_row]]
    is_row &= ~_repeats_header(cells, layout)
    if layout.width > 1 and cells[0].dtype == "category":
        is_lone = filled[0] & ~filled[1:].any(axis=0)
        is_lone[is_lone] = [
            records.bare(at).replace('"', "").strip() == first.replace('"', "")
            for at, first in zip(kept[is_lone], cells[0][is_lone], strict=True)
        ]
        is_row[is_row] = ~_are_notes(cells[0][is_row], is_lone[is_row])
    _require_even_rows(records, kept[is_row], filled[:, is_row], layout)
    # The rows that go may have made text, or fractions, of a column of whole numbers.
    if not is_row.all():
        cells = _parse(records, kept[is_row], width, numeric, decimal, gaps)
    cells.index += layout.rows_above + 1
    return cells, bool((cells.index == records.lines[kept[is_row]]).all())


def _parse(
    records: Records,
    kept: Ints,
    width: int,
    numeric: dict[int, bool],
    decimal: str,
    gaps: Collection[str],
) -> pd.DataFrame:
    if not len(kept):
        return pd.DataFrame(columns=range(width), dtype="category")

    as_text = {at: object for at in range(width) if at not in numeric}
    marks = dict.fromkeys(numeric, gaps)
    cells = records.parse(kept, width, dtype=as_text, na_values=marks, decimal=decimal)
    if others := [at for at, whole in numeric.items() if _needs_its_text(cells[at], whole)]:
        cells[others] = records.parse(kept, width, dtype=object, usecols=others)
    for at in [*as_text, *others]:
        codes, distinct = pd.factorize(cells[at].to_numpy())
        merged, tidy = pd.factorize(np.array([records.tidy(cell) for cell in distinct], object))
        cells[at] = pd.Categorical.from_codes(merged[codes], pd.Index(tidy, object))
    cells.index = kept
    return cells


def _needs_its_text(column: pd.Series, began_whole: bool) -> bool:
    if column.dtype.kind != "f":
        return column.dtype.kind != "i"
    if not began_whole:
        return False
    # After 987, the cell 1.234 may be a thousand and more.
    values = column.to_numpy()
    values = values[np.abs(values) < 1000]
    return bool((values.round(3) == values).all() and (values % 1).any())


def _is_filled(column: pd.Series) -> Bools:
    return (column != "" if column.dtype == "category" else column.notna()).to_numpy()


def _repeats_header(cells: pd.DataFrame, layout: Layout) -> Bools:
    repeats = np.zeros(len(cells), bool)
    for header in [layout.header, *layout.subheaders]:
        same = np.full(len(cells), layout.is_named)
        for at, name in enumerate(header.cells[: cells.shape[1]]):
            # A respondent who ticks every box repeats the items, and differs only in their blanks.
            if (name or layout.subheaders) and same.any():
                same &= (cells[at] == name).to_numpy() if name else ~_is_filled(cells[at])
        repeats |= same
    return repeats


def _are_notes(firsts: pd.Series, is_lone: Bools) -> Bools:
    """Return which rows are notes: lone cells that are marked so, or set apart below the table."""
    end = len(firsts)
    while end and is_lone[end - 1] and not PLAIN_NUMBER.match(firsts.iloc[end - 1]):
        end -= 1
    while 0 < end < len(firsts) and firsts.index[end] == firsts.index[end - 1] + 1:
        end += 1
    is_note = np.arange(len(firsts)) >= (end or len(firsts))
    is_note[is_lone] |= np.array([bool(_NOTE.match(cell)) for cell in firsts[is_lone]], bool)
    return is_note


def _require_even_rows(records: Records, kept: Ints, filled: Bools, layout: Layout) -> None:
    named, lengths = layout.width, records.lengths[kept]
    usual = np.bincount(lengths, minlength=1).argmax()
    # If rows end in a gap, a spare separator at the end may be that gap, pushed along.
    ends_in_gaps = (~filled[named - 1] & (lengths == usual)).any()
    is_long = filled[named:].any(axis=0) | (ends_in_gaps & (lengths > usual) & filled[named - 1])
    is_usual = (lengths == usual) & (usual == len(layout.names))
    if (is_uneven := (lengths < named) | (is_long & ~is_usual)).any():
        raise _uneven(records, kept[is_uneven.argmax()], layout)


def _uneven(records: Records, at: int, layout: Layout) -> DataError:
    named, length = layout.width, records.lengths[at]
    fix = (
        "Give every row a cell for each column, with NA where the value is missing."
        if length < named
        else "Put quotes round any cell that holds the separator, and name every column."
    )
    return DataError(
        f"Line {records.lines[at]:,} has {counted(length, 'cell')}, but line "
        f"{layout.header.line:,} gives {counted(named, 'column')}: {quoted(records.spelt(at))}. "
        f"{fix} If {quoted(layout.sep)} is not the separator, name it with sep= (--sep)."
    )
