"""A file as a table."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, TextIO

import numpy as np
import pandas as pd

from credibly.errors import DataError, quoted, require_choice
from credibly.tables.body import read_cells, read_cells_quickly
from credibly.tables.cells import (
    as_categorical,
    as_text,
    convert,
    convert_declared_text,
    convert_sheet_cells,
)
from credibly.tables.columns import get_column
from credibly.tables.labels import Texts
from credibly.tables.layout import HEAD_LINES, Layout, find_layout, spelt_as_wanted
from credibly.tables.numbers import Notation
from credibly.tables.records import WHITESPACE, split_records, visible
from credibly.tables.source import open_text
from credibly.tables.totals import refuse_totals
from credibly.tables.typed_files import is_typed, read_typed
from credibly.tables.workbooks import SEPARATOR, Sheet, is_workbook, read_sheet

_Conversion = Callable[[Texts], Any]
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "\\s+": WHITESPACE}


def read_table(
    path: str | os.PathLike[str],
    columns: Collection[str] | None = None,
    *,
    labels: Collection[str] = (),
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    verbatim: bool = False,
) -> pd.DataFrame:
    """All the columns of a text, Excel, Parquet, Stata or SPSS file, or of `-`, standard input.

    `columns` are those that will be used: they locate the header, and only their cells can be an
    error. `labels` become categoricals, spelt as in the file. With `verbatim`, the other
    columns stay text. `sep`, `decimal`, `encoding` and `sheet` settle what the file leaves open.
    Whatever is still ambiguous is a `DataError`.
    """
    labels = _names(labels)
    wanted = [*_names(columns or ()), *labels]
    if decimal is not None:
        require_choice("decimal", decimal, [".", ","])
    if sep is not None:
        sep = _SEPARATOR_NAMES.get(sep, sep)
        if len(sep) != 1 or sep in '"\n\r\0':
            raise DataError(f"sep={quoted(sep)} must be one character, 'tab' or 'space'.")

    path = os.fspath(path)
    choice = _Choice(None if columns is None else wanted, labels, verbatim)
    if is_workbook(path):
        return _from_sheet(read_sheet(path, sheet, wanted), wanted, decimal, choice)
    if sheet is not None:
        raise DataError(f"{quoted(path, longest=200)} is not a workbook. Leave out sheet=.")
    if is_typed(path):
        return _from_typed(read_typed(path), wanted, decimal, choice)

    with open_text(path, encoding) as text:
        head = [visible(line) for _ in range(HEAD_LINES) if (line := text.readline())]
        layout = find_layout(head, wanted, sep)
        records = split_records(head, layout.sep, skip=layout.skip)
        sample = [record.cells for record in records if len(record.cells) == len(layout.names)]
        notation = Notation.of((cell for row in sample for cell in row), layout.sep, decimal)
        reading = _Reading(layout, notation, choice)
        # Longer files try pandas' parser first.
        if len(head) == HEAD_LINES and layout.sep.isascii():
            # Any error is raised again below, where the lines are counted.
            with suppress(DataError):
                if (cells := reading.quick_cells(text, sample)) is not None:
                    return reading.table(cells)
        text.seek(0)
        return reading.table(read_cells([visible(line) for line in text], layout))


def _names(names: Collection[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


@dataclass(frozen=True)
class _Choice:
    """Which columns matter, and so how each column of text is converted."""

    minded: list[str] | None
    labels: list[str]
    verbatim: bool

    def minds(self, name: str) -> bool:
        return self.minded is None or name in self.minded

    def keeps_spelling(self, name: str) -> bool:
        return name in self.labels or (self.verbatim and not self.minds(name))

    def column(self, name: str, cells: pd.Series, place: str, conversion: _Conversion) -> Any:
        codes, distinct = pd.factorize(cells.to_numpy())
        texts = Texts(name, distinct.tolist(), codes, lambda row: f"{place} {cells.index[row]:,}")
        if self.verbatim and not self.minds(name):
            return cells.to_numpy()
        try:
            return as_categorical(texts) if name in self.labels else conversion(texts)
        except DataError as error:
            if self.minded is None:
                raise DataError(
                    f"{error} (read_table keeps the columns in labels= as they are spelt, and "
                    "checks only those in columns=.)"
                ) from None
            if name in self.minded:
                raise
            return as_text(texts)


def _from_sheet(
    sheet: Sheet, wanted: list[str], decimal: str | None, choice: _Choice
) -> pd.DataFrame:
    layout = find_layout(sheet.lines[:HEAD_LINES], wanted, SEPARATOR)
    notation = Notation.of(chain(*sheet.texts.values()), SEPARATOR, decimal)
    return _Reading(layout, notation, choice, sheet.texts).table(read_cells(sheet.lines, layout))


def _from_typed(
    frame: pd.DataFrame, wanted: list[str], decimal: str | None, choice: _Choice
) -> pd.DataFrame:
    names = spelt_as_wanted([visible(name).strip() for name in frame.columns], wanted)
    table = frame.set_axis(names, axis=1)
    conversion = partial(convert_declared_text, notation=Notation.of([], SEPARATOR, decimal))
    for at, name in enumerate(names):
        cells = table.iloc[:, at].set_axis(range(1, len(table) + 1))
        if pd.api.types.infer_dtype(cells) == "string":
            tidied = {cell: visible(cell).strip() for cell in cells.dropna().unique()}
            cells = cells.map(tidied).astype(object).fillna("")
            table.isetitem(at, choice.column(name, cells, "row", conversion))
        elif name in choice.labels:
            column = get_column(table, name, as_labels=True)
            codes = np.nan_to_num(column.values, nan=-1).astype(int)
            table.isetitem(at, pd.Categorical.from_codes(codes, column.levels))
    # Cells that are lists or records can hold no total.
    simple = [
        series.to_numpy(object if series.dtype.kind == "O" else None)
        for _, series in table.items()
        if series.dtype.kind in "if"
        or pd.api.types.infer_dtype(series) in {"string", "categorical"}
    ]
    refuse_totals(pd.DataFrame(dict(enumerate(simple)), range(1, len(table) + 1)), simple)
    return table


@dataclass(frozen=True)
class _Reading:
    """`texts` is for a sheet: by position, the cells that it did not store as numbers."""

    layout: Layout
    notation: Notation
    choice: _Choice
    texts: dict[int, set[str]] | None = None

    def quick_cells(self, text: TextIO, sample: list[list[str]]) -> pd.DataFrame | None:
        by_position = dict(enumerate(zip(*sample, strict=True)))
        numeric = {
            at
            for at, cells in by_position.items()
            if not self.choice.keeps_spelling(self.layout.names[at])
            and self.notation.is_plain(cells)
        }
        mark = self.notation.marks[0]
        whole = {at for at in numeric if mark not in "".join(by_position[at])}
        return read_cells_quickly(text, self.layout, numeric, whole, mark)

    def table(self, cells: pd.DataFrame) -> pd.DataFrame:
        names = self._kept_names(cells)
        columns = {at: self._column(at, name, cells[at]) for at, name in names.items()}
        refuse_totals(cells, list(columns.values()))
        table = pd.DataFrame(columns, pd.RangeIndex(len(cells)), copy=False)
        table.columns = list(names.values())
        return table

    def _kept_names(self, cells: pd.DataFrame) -> dict[int, str]:
        """By position, without row names and columns that have neither name nor values."""
        kept: dict[int, str] = {}
        first_position: dict[str, int] = {}
        for at, name in enumerate(self.layout.names):
            if not name:
                is_empty = (cells[at].isna() | (cells[at] == "")).all()
                if is_empty or (at == 0 and cells[at].is_unique):
                    continue
            kept[at] = name = name or f"column_{at + 1}"
            if first_position.setdefault(name, at) != at and self.choice.minds(name):
                raise DataError(
                    f"Columns {first_position[name] + 1} and {at + 1} are both named "
                    f"{quoted(name)} in line {self.layout.header.line:,}. Rename one of them."
                )
        return kept

    def _column(self, at: int, name: str, cells: pd.Series) -> Any:
        if cells.dtype != object:
            return cells.to_numpy()
        if self.texts is None:
            return self.choice.column(name, cells, "line", partial(convert, notation=self.notation))
        conversion = partial(
            convert_sheet_cells, typed_as_text=self.texts[at], notation=self.notation
        )
        return self.choice.column(name, cells, "row", conversion)
