"""A file as a table."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from credibly.errors import DataError, quoted, require_choice
from credibly.tables.body import read_cells
from credibly.tables.cells import (
    SPELLINGS,
    as_categorical,
    as_text,
    convert,
    convert_declared_text,
    convert_sheet_cells,
    misfits,
    yes_and_no,
)
from credibly.tables.columns import get_column
from credibly.tables.labels import Texts
from credibly.tables.layout import Layout, find_layout, spelt_as_wanted
from credibly.tables.missing import Missing
from credibly.tables.numbers import Notation
from credibly.tables.records import WHITESPACE
from credibly.tables.source import read_text
from credibly.tables.spellings import MISSING_MARKS, visible
from credibly.tables.totals import refuse_totals
from credibly.tables.typed_files import is_typed, read_typed
from credibly.tables.workbooks import SEPARATOR, is_workbook, read_sheet

# By column, the text of the cells that could not be read, indexed by row number.
Unread = dict[str, pd.Series]
_Conversion = Callable[[Texts], Any]
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "\\s+": WHITESPACE}


def read_table(
    path: str | os.PathLike[str],
    columns: Collection[str] | None = None,
    *,
    labels: Collection[str] = (),
    missing: Collection[str | float] | str | float = (),
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    verbatim: bool = False,
    numbered: bool = False,
) -> pd.DataFrame:
    """Read a text, Excel, Parquet, Stata or SPSS file, or `-` for standard input, as a table.

    `columns` are those that will be used: they locate the header, and only their cells can be an
    error. `labels` become categoricals, spelt as in the file. With `verbatim`, the other
    columns stay text. `missing` has the file's own codes for a missing value, such as `"?"` and
    `-200`. `sep`, `decimal`, `encoding` and `sheet` settle what the file leaves open.
    Whatever is still ambiguous is a `DataError`. Rows are indexed from 0, or if `numbered`, as a
    spreadsheet shows them.
    """
    labels = _names(labels)
    wanted = [*_names(columns or ()), *labels]
    choice = _Choice(None if columns is None else wanted, labels, verbatim, Missing.of(missing))
    table = _read(os.fspath(path), choice, sep, decimal, encoding, sheet)
    if spellings := {name: own for name, own in choice.spellings.items() if own}:
        table.attrs[SPELLINGS] = spellings
    if not numbered:
        table.index = pd.RangeIndex(len(table))
    return table


def read_new_rows(
    path: str, kinds: Mapping[str, str], missing: Collection[str], **settings: str | None
) -> tuple[pd.DataFrame, Unread]:
    """Read rows to predict, numbered and verbatim, so that one bad cell does not refuse the rest.

    `kinds` has each needed column's kind in the fit. A cell of another kind is left missing, and
    is returned beside the table. Labels keep any spelling, which the model will judge.
    """
    labels = [name for name, kind in kinds.items() if kind == "label"]
    choice = _Choice(list(kinds), labels, True, Missing.of(missing), kinds)
    return _read(path, choice, **settings), choice.unread


def _read(
    path: str,
    choice: "_Choice",
    sep: str | None,
    decimal: str | None,
    encoding: str | None,
    sheet: str | None,
) -> pd.DataFrame:
    if decimal is not None:
        require_choice("decimal", decimal, [".", ","])
    if sep is not None:
        sep = _SEPARATOR_NAMES.get(sep, sep)
        if len(sep) != 1 or sep in '"\n\r\0':
            raise DataError(f"sep={quoted(sep)} must be one character, 'tab' or 'space'.")

    wanted = choice.minded or choice.labels
    if is_workbook(path):
        found = read_sheet(path, sheet, wanted)
        layout, rows = find_layout(found.text, wanted, SEPARATOR, choice.missing.texts)
        notation = Notation.of(chain(*found.texts.values()), SEPARATOR, decimal)
        conversions = [
            partial(convert_sheet_cells, typed_as_text=found.texts[at], notation=notation)
            for at in range(len(layout.names))
        ]
        return _table(read_cells(rows, layout, {}, ".", ())[0], layout, choice, "row", conversions)
    if sheet is not None:
        raise DataError(f"{quoted(path, longest=200)} is not a workbook. Leave out sheet=.")
    if is_typed(path):
        return _from_typed(read_typed(path, choice.missing, choice.labels), wanted, decimal, choice)

    layout, rows = find_layout(read_text(path, encoding), wanted, sep, choice.missing.texts)
    return _from_text(rows, layout, decimal, choice)


def _names(names: Collection[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


@dataclass(frozen=True)
class _Choice:
    """The choice of the columns that matter, and so of how each column of text is converted."""

    minded: list[str] | None
    labels: list[str]
    verbatim: bool
    missing: Missing
    kinds: Mapping[str, str] = field(default_factory=dict)  # of new rows, as they were fitted
    unread: Unread = field(default_factory=dict)
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)

    def minds(self, name: str) -> bool:
        return self.minded is None or name in self.minded

    def keeps_spelling(self, name: str) -> bool:
        return name in self.labels or (self.verbatim and not self.minds(name))

    def column(self, name: str, cells: pd.Series, place: str, conversion: _Conversion) -> Any:
        if self.verbatim and not self.minds(name):
            return cells.to_numpy()
        if cells.dtype.kind in "if":
            return self.missing.blank(cells).to_numpy()
        codes, distinct = pd.factorize(self.missing.blank(cells))
        texts = Texts(name, distinct.tolist(), codes, lambda row: f"{place} {cells.index[row]:,}")
        try:
            if name in self.labels:
                return as_categorical(texts, any_spelling=name in self.kinds)
            if name in self.kinds and (odd := misfits(texts, self.kinds[name])):
                self.unread[name] = cells[cells.isin(odd)].astype(object)
                rest = sorted(set(texts.distinct) - set(odd), key=distinct.get_loc)
                texts = replace(texts, distinct=rest, codes=texts.codes_into(rest))
            values = conversion(texts)
            if values.dtype.kind == "b":
                self.spellings[name] = yes_and_no(texts)
            # Only now is -200,0 known for a number.
            return (
                self.missing.blank(pd.Series(values)).to_numpy()
                if values.dtype.kind in "if"
                else values
            )
        except DataError as error:
            if self.minded is None:
                raise DataError(
                    f"{error} (read_table keeps the columns in labels= as they are spelt, and "
                    "checks only those in columns=.)"
                ) from None
            if name in self.minded:
                raise
            return as_text(texts)


def _from_text(rows: bytes, layout: Layout, decimal: str | None, choice: _Choice) -> pd.DataFrame:
    width, gaps = len(layout.names), MISSING_MARKS | choice.missing.texts
    sample = [row.cells[:width] for row in layout.sample if row.width <= width <= len(row.cells)]
    notation = Notation.of(chain(*sample), layout.sep, decimal)
    mark = notation.marks[0]
    numeric = {
        at: mark not in "".join(present)
        for at, cells in enumerate(zip(*sample, strict=True))
        if not choice.keeps_spelling(layout.names[at])
        and notation.is_plain(present := [cell for cell in cells if cell not in gaps])
    }
    cells, are_lines = read_cells(rows, layout, numeric, mark, gaps)
    place = "line" if are_lines else "row"
    return _table(cells, layout, choice, place, [partial(convert, notation=notation)] * width)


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
            table.isetitem(at, pd.Categorical.from_codes(codes, column.levels, column.ordered))
    refuse_totals([column for _, column in table.items()], lambda row: f"Row {row + 1:,}")
    table.index = pd.RangeIndex(1, len(table) + 1)
    return table


def _table(
    cells: pd.DataFrame,
    layout: Layout,
    choice: _Choice,
    place: str,
    conversions: Sequence[_Conversion],
) -> pd.DataFrame:
    """Return the converted columns, without row names and any with neither name nor values."""
    names: dict[int, str] = {}
    first_position: dict[str, int] = {}
    row_names = []
    for at, name in enumerate(layout.names):
        if not name and (cells[at].isna() | (cells[at] == "")).all():
            continue
        if not name and at == 0 and cells[at].is_unique:
            row_names = [cells[at]] if cells[at].dtype == "category" else []
            continue
        names[at] = name = name or f"column_{at + 1}"
        if first_position.setdefault(name, at) != at and choice.minds(name):
            raise DataError(
                f"Columns {first_position[name] + 1} and {at + 1} are both named "
                f"{quoted(name)} in line {layout.header.line:,}. Rename one of them."
            )
    # Totals are looked for first, since the word Total would spoil a column of years.
    columns, errors = {}, []
    for at, name in names.items():
        try:
            columns[at] = choice.column(name, cells[at], place, conversions[at])
        except DataError as error:
            errors.append(error)
    table = pd.DataFrame(columns, pd.RangeIndex(len(cells)), copy=False)
    judged = [
        table[at] if at in table and table[at].dtype.kind in "if" else cells[at] for at in names
    ]
    refuse_totals([*row_names, *judged], lambda row: f"{place.title()} {cells.index[row]:,}")
    if errors:
        raise errors[0]
    table.columns, table.index = list(names.values()), cells.index
    return table
