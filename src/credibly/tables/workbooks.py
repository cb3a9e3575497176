"""A workbook's sheet as lines of text, so that the rules for text find its table."""

import csv
import datetime
import io
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from credibly.errors import DataError, did_you_mean, listing, quoted
from credibly.tables.extras import library
from credibly.tables.labels import number_label
from credibly.tables.layout import HEAD_ROWS
from credibly.tables.source import open_binary, suffix_of
from credibly.tables.spellings import folded, visible

SEPARATOR = "\t"
_Rows = list[list[Any]]


@dataclass(frozen=True)
class Sheet:
    """A sheet as `text`, a line for each row, with the cells that were stored as text by column."""

    text: bytes
    texts: dict[int, set[str]]


def is_workbook(path: str) -> bool:
    return suffix_of(path) in {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"}


def read_sheet(path: str, name: str | None, wanted: Collection[str]) -> Sheet:
    with open_binary(path) as file:
        book = library("python_calamine", "excel").CalamineWorkbook.from_filelike(file)
        # calamine cannot tell the merged cells of an OpenDocument sheet.
        merges = suffix_of(path) != ".ods"
        sheets = {
            about.name: book.get_sheet_by_name(about.name, load_merged_cells=merges)
            for about in book.sheets_metadata
            if about.typ == type(about.typ).WorkSheet
        }
        sheet = sheets[_chosen(sheets, name, wanted)]
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        _fill_merged_cells(rows, sheet.merged_cell_ranges if merges else [])
    filled = [at for row in rows for at, cell in enumerate(row) if cell != ""]
    first, end = min(filled, default=0), max(filled, default=0) + 1

    text, texts = io.StringIO(), defaultdict(set)
    writer = csv.writer(text, delimiter=SEPARATOR, lineterminator="\n")
    for row in rows:
        cells = [_spelt(cell) for cell in row[first:end]]
        writer.writerow(cells)
        for at, cell in enumerate(row[first:end]):
            if isinstance(cell, str):
                texts[at].add(cells[at])
    return Sheet(text.getvalue().encode(), texts)


def _chosen(sheets: dict[str, Any], name: str | None, wanted: Collection[str]) -> str:
    if name is not None:
        if name not in sheets:
            raise DataError(
                f"The workbook has no sheet named {quoted(name)}.{did_you_mean(name, sheets)} Its "
                f"sheets are {listing(sheets)}."
            )
        return name
    words = {title: _words(sheet.to_python(nrows=HEAD_ROWS)) for title, sheet in sheets.items()}
    filled = [title for title in sheets if words[title]]
    if not filled:
        raise DataError("The workbook has no table in it. Check that it is the right one.")
    suited = [title for title in filled if words[title] >= set(map(folded, wanted))] or filled
    if len(suited) > 1:
        raise DataError(
            f"The table could be in any of the sheets {listing(suited)}. Name one with sheet= "
            "(--sheet)."
        )
    return suited[0]


def _fill_merged_cells(rows: _Rows, merged: Any) -> None:
    """Copy the value of a cell that is merged down several rows into each of them."""
    for (top, left), (bottom, _) in merged:
        if top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]


def _words(rows: Iterable[list[Any]]) -> set[str]:
    return {folded(_spelt(cell)) for row in rows for cell in row} - {""}


def _spelt(cell: Any) -> str:
    match cell:
        case bool():
            return str(cell).upper()
        case int() | float():
            return number_label(cell)
        case datetime.timedelta():
            return number_label(cell / datetime.timedelta(days=1))
        case datetime.datetime():
            return str(cell).removesuffix(" 00:00:00")
    # An error's value is its name, such as #DIV/0!. One line to a row keeps the rows' numbers.
    return " ".join(visible(str(getattr(cell, "value", cell))).strip().splitlines())
