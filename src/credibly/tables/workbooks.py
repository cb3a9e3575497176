"""A workbook's sheet as lines of text, so that the rules for text find its table."""

import csv
import datetime
import io
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, BinaryIO

from credibly.errors import DataError, did_you_mean, listing, quoted
from credibly.tables.extras import library
from credibly.tables.labels import number_label
from credibly.tables.layout import HEAD_LINES
from credibly.tables.records import visible
from credibly.tables.source import open_binary, suffix_of
from credibly.tables.spellings import folded

SEPARATOR = "\t"
_Rows = list[list[Any]]


@dataclass(frozen=True)
class Sheet:
    """A line for each row, and by position, the cells that were stored as text."""

    lines: list[str]
    texts: dict[int, set[str]]


def is_workbook(path: str) -> bool:
    return suffix_of(path) in _READERS


def read_sheet(path: str, name: str | None, wanted: Collection[str]) -> Sheet:
    # The libraries warn of styles and extensions that they skip, which hold no data.
    with open_binary(path) as file, warnings.catch_warnings(action="ignore"):
        sheets = _READERS[suffix_of(path)](file)
        name = _chosen(sheets, name, wanted)
        rows = sheets[name]
        _fill_merged_cells(rows, file, name)
    filled = [at for row in rows for at, cell in enumerate(row) if cell not in (None, "")]
    first, end = min(filled, default=0), max(filled, default=0) + 1

    text, texts = io.StringIO(), defaultdict(set)
    writer = csv.writer(text, delimiter=SEPARATOR, lineterminator="\n")
    for row in rows:
        cells = [_spelt(cell) for cell in row[first:end]]
        writer.writerow(cells + [""] * (end - first - len(cells)))
        for at, cell in enumerate(row[first:end]):
            if isinstance(cell, str):
                texts[at].add(cells[at])
    text.seek(0)
    return Sheet(text.readlines(), texts)


def _chosen(sheets: dict[str, _Rows], name: str | None, wanted: Collection[str]) -> str:
    if name is not None:
        if name not in sheets:
            raise DataError(
                f"The workbook has no sheet named {quoted(name)}.{did_you_mean(name, sheets)} Its "
                f"sheets are {listing(sheets)}."
            )
        return name
    words = {title: _words(rows[:HEAD_LINES]) for title, rows in sheets.items()}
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


def _fill_merged_cells(rows: _Rows, file: BinaryIO, name: str) -> None:
    """A cell that is merged down several rows is stored in the first, and belongs to them all."""
    file.seek(0)
    # openpyxl knows of merged cells only if it holds the whole workbook in memory.
    sheet = _calamine_book(file).get_sheet_by_name(name)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        if top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row.extend([None] * (left + 1 - len(row)))
                row[left] = rows[top][left]


def _words(rows: Iterable[list[Any]]) -> set[str]:
    return {folded(_spelt(cell)) for row in rows for cell in row} - {""}


def _spelt(cell: Any) -> str:
    match cell:
        case None:
            return ""
        case bool():
            return str(cell).upper()
        case int() | float():
            return number_label(cell)
        case datetime.timedelta():
            return number_label(cell / datetime.timedelta(days=1))
        case datetime.datetime():
            return str(cell).removesuffix(" 00:00:00")
    # One line to a row, so that a message's line is the sheet's row.
    return " ".join(visible(str(cell)).strip().splitlines())


def _with_openpyxl(file: BinaryIO) -> dict[str, _Rows]:
    """Unlike calamine, it tells #DIV/0! from an empty cell."""
    book = library("openpyxl", "excel").load_workbook(file, read_only=True, data_only=True)
    for sheet in book.worksheets:
        # Some programs record a wrong size, which would cut the table short.
        sheet.reset_dimensions()
    return {sheet.title: list(map(list, sheet.values)) for sheet in book.worksheets}


def _calamine_book(file: BinaryIO) -> Any:
    return library("python_calamine", "excel").CalamineWorkbook.from_filelike(file)


def _with_calamine(file: BinaryIO) -> dict[str, _Rows]:
    book = _calamine_book(file)
    return {
        name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
        for name in book.sheet_names
    }


_READERS = {
    **dict.fromkeys([".xlsx", ".xlsm"], _with_openpyxl),
    **dict.fromkeys([".xls", ".xlsb", ".ods"], _with_calamine),
}
