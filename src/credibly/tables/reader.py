"""A delimited text file as a table."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TextIO

import pandas as pd

from credibly.errors import DataError, quoted, require_choice
from credibly.tables.body import read_cells, read_cells_quickly
from credibly.tables.cells import as_categorical, as_text, convert
from credibly.tables.labels import Texts
from credibly.tables.layout import Layout, find_layout
from credibly.tables.numbers import Notation
from credibly.tables.records import WHITESPACE, split_records, visible
from credibly.tables.source import open_text
from credibly.tables.totals import refuse_totals

# The header is looked for in these first lines. Longer files try pandas' parser first.
_HEAD_LINES = 200
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "\\s+": WHITESPACE}


def read_table(
    path: str | os.PathLike[str],
    columns: Collection[str] | None = None,
    *,
    labels: Collection[str] = (),
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """All the columns of a local text file, which may be compressed, or of `-`, standard input.

    `columns` are those that will be used: they locate the header, and only their cells can be an
    error. `labels` become categoricals, spelt as in the file. `sep`, `decimal` and `encoding`
    settle what the file leaves open. Whatever is still ambiguous is a `DataError`.
    """
    labels = _names(labels)
    wanted = [*_names(columns or ()), *labels]
    if decimal is not None:
        require_choice("decimal", decimal, [".", ","])
    if sep is not None:
        sep = _SEPARATOR_NAMES.get(sep, sep)
        if len(sep) != 1 or sep in '"\n\r\0':
            raise DataError(f"sep={quoted(sep)} must be one character, 'tab' or 'space'.")

    with open_text(path, encoding) as text:
        head = [visible(line) for _ in range(_HEAD_LINES) if (line := text.readline())]
        layout = find_layout(head, wanted, sep)
        records = split_records(head, layout.sep, skip=layout.skip)
        sample = [record.cells for record in records if len(record.cells) == len(layout.names)]
        notation = Notation.of((cell for row in sample for cell in row), layout.sep, decimal)
        reading = _Reading(layout, notation, None if columns is None else wanted, labels)
        if len(head) == _HEAD_LINES and layout.sep.isascii():
            # Any error is raised again below, where the lines are counted.
            with suppress(DataError):
                if (cells := reading.quick_cells(text, sample)) is not None:
                    return reading.table(cells)
        text.seek(0)
        return reading.table(read_cells([visible(line) for line in text], layout))


def _names(names: Collection[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


@dataclass(frozen=True)
class _Reading:
    layout: Layout
    notation: Notation
    minded: list[str] | None
    labels: list[str]

    def quick_cells(self, text: TextIO, sample: list[list[str]]) -> pd.DataFrame | None:
        by_position = dict(enumerate(zip(*sample, strict=True)))
        numeric = {
            at
            for at, cells in by_position.items()
            if self.layout.names[at] not in self.labels and self.notation.is_plain(cells)
        }
        mark = self.notation.marks[0]
        whole = {at for at in numeric if mark not in "".join(by_position[at])}
        return read_cells_quickly(text, self.layout, numeric, whole, mark)

    def table(self, cells: pd.DataFrame) -> pd.DataFrame:
        names = self._kept_names(cells)
        columns = {at: self._column(name, cells[at]) for at, name in names.items()}
        refuse_totals(cells, list(columns.values()))
        table = pd.DataFrame(columns, pd.RangeIndex(len(cells)), copy=False)
        table.columns = list(names.values())
        return table

    def _minds(self, name: str) -> bool:
        return self.minded is None or name in self.minded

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
            if first_position.setdefault(name, at) != at and self._minds(name):
                raise DataError(
                    f"Columns {first_position[name] + 1} and {at + 1} are both named "
                    f"{quoted(name)} in line {self.layout.header.line:,}. Rename one of them."
                )
        return kept

    def _column(self, name: str, cells: pd.Series) -> Any:
        if cells.dtype != object:
            return cells.to_numpy()
        codes, distinct = pd.factorize(cells.to_numpy())
        texts = Texts(name, distinct.tolist(), codes, lambda row: f"line {cells.index[row]:,}")
        try:
            return as_categorical(texts) if name in self.labels else convert(texts, self.notation)
        except DataError as error:
            if self.minded is None:
                raise DataError(
                    f"{error} (read_table keeps the columns in labels= as they are spelt, and "
                    "checks only those in columns=.)"
                ) from None
            if name in self.minded:
                raise
            return as_text(texts)
