"""A matrix with a label for each row and column, from a frame or a file as people save them."""

import os
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from credibly.arrays import Ints, row_blocks
from credibly.errors import DataError, counted, did_you_mean, listing, quoted
from credibly.tables.columns import get_column
from credibly.tables.frames import as_table
from credibly.tables.numbers import Notation
from credibly.tables.records import WHITESPACE, Records
from credibly.tables.source import read_text
from credibly.tables.spellings import MISSING_MARKS, PLAIN_NUMBER, meaning_of
from credibly.tables.typed_files import is_typed
from credibly.tables.workbooks import SEPARATOR, is_workbook, read_sheet

T = TypeVar("T")
# A matrix with fewer nonzero entries than this share is kept sparse.
_SPARSE = 0.1
# The names that pandas, polars and R give to a first column that had none.
_UNNAMED = re.compile(r"|Unnamed: 0|X|\.\.\.1")
_PANDAS_HEADER = ["0", "1"]


@dataclass(frozen=True, eq=False, repr=False)
class LabelledMatrix:
    """A square array, dense or sparse, whose rows and columns are both in the order of `labels`.

    One that `is_from_pairs` has a 1 for each pair of neighbours that a table listed.
    """

    name: str
    labels: tuple[str, ...]
    values: Any
    is_from_pairs: bool = False
    _derived: dict[Hashable, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<matrix {self.name} of {counted(len(self.labels), 'level')}>"

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return a costly result, such as the inverse, which every refit of a model then shares."""
        if key not in self._derived:
            self._derived[key] = compute()
        result: T = self._derived[key]
        return result

    def positions(self, levels: Iterable[str]) -> Ints:
        """Return each level's row, or -1. IDs match whatever their case or their padding zeros."""
        places = self._places
        return np.array([places.get(x, places.get((meaning_of(x),), -1)) for x in levels], np.intp)

    def lacks(self, levels: Sequence[str], column: str) -> str:
        """Return the sentences that name levels of a column which the matrix does not have."""
        return (
            f"The matrix {self.name} lacks {counted(len(levels), 'level')} of {column}: "
            f"{listing(levels, most=5)}.{did_you_mean(levels[0], self.labels)} It is matched by "
            f"label, and its labels are {listing(self.labels, most=3)}. Add the missing levels to "
            "it, or remove their rows."
            + " An area with no neighbours takes a line of its own, with the second column empty."
            * self.is_from_pairs
        )

    @cached_property
    def _places(self) -> dict[object, int]:
        by_meaning: dict[object, int] = {}
        for at, label in enumerate(self.labels):
            key = (meaning_of(label),)
            by_meaning[key] = -1 if key in by_meaning else at
        return by_meaning | {label: at for at, label in enumerate(self.labels)}

    def entry(self, row: int, column: int) -> str:
        """Return the words for one entry and its value."""
        first, second = quoted(self.labels[row]), quoted(self.labels[column])
        return f"row {first}, column {second} is {self.values[row, column]:.10g}"


def as_matrices(given: object, encoding: str | None = None) -> dict[str, LabelledMatrix]:
    """Return each of the frames or files in a mapping as a matrix, by its name in formulas."""
    given = {} if given is None else given
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise DataError("matrices must map the formula's names to matrices, as in {'A': A}.")
    return {name: _as_matrix(name, each, encoding) for name, each in given.items()}


def _as_matrix(name: str, given: Any, encoding: str | None) -> LabelledMatrix:
    if isinstance(given, LabelledMatrix) and given.name == name:
        return given
    if isinstance(given, LabelledMatrix):
        return LabelledMatrix(name, given.labels, given.values, given.is_from_pairs)
    if isinstance(given, str | os.PathLike) and not is_typed(os.fspath(given)):
        given = _read(os.fspath(given), encoding)
    elif not isinstance(given, pd.DataFrame):
        if isinstance(given, list) or (hasattr(given, "shape") and not hasattr(given, "columns")):
            raise DataError(
                f"The matrix {name} has no labels, and it is matched to the rows by label, never "
                f"by position. Pass pd.DataFrame({name}, index=labels, columns=labels)."
            )
        given = as_table(given)
    rows, width = given.shape
    if width == rows + 1 and (width > 3 or _name_the_same(given.iloc[:, 0], given.columns[1:])):
        return _square(name, given.iloc[:, 0], given.iloc[:, 1:])
    if width == rows and (width > 3 or _name_the_same(given.index, given.columns)):
        return _square(name, given.index, given)
    if width == 3 and _UNNAMED.fullmatch(str(given.columns[0])):
        given, width = given.iloc[:, 1:], 2
    if width == 2 and rows:
        return _from_pairs(name, given)
    if width == rows and all(dtype.kind in "biuf" for dtype in given.dtypes):
        return _square(name, given.index, given)
    raise DataError(
        f"The matrix {name} has {counted(rows, 'row')} and {counted(width, 'column')}. It must be "
        "square, with the same labels on its rows and its columns, or for car() it may be two "
        "columns that list pairs of neighbours."
    )


def _read(path: str, encoding: str | None) -> pd.DataFrame:
    """Return the cells of a text file or a sheet, under its header if it has one."""
    text = read_sheet(path, None, ()).text if is_workbook(path) else read_text(path, encoding)
    text = re.sub(rb"\A(?:(?:#|sep=).*\n|[\s,;]*\n)+", b"", text)
    line = re.sub(rb'"[^"]*"', b"", text[: text.find(b"\n")])
    sep = next((s for s in [SEPARATOR, "\t", ";", "|", ","] if s.encode() in line), WHITESPACE)
    records = Records(text, sep)
    del text
    kept = np.array([at for at in range(len(records.lengths)) if records.bare(at)], np.intp)
    if not len(kept):
        raise DataError(f"The file {quoted(path, longest=200)} has no matrix in it.")
    header, *sample = (record.cells for record in records.first(int(kept[:3][-1]) + 1))
    width = max(map(records.length_filled, kept))
    # R's write.table gives the column of row names no cell in the header.
    header = [""] * (width - len(header)) + header[:width]
    mark = Notation.of((cell for row in sample for cell in row[1:]), sep, None).marks[0]
    options = {"dtype": str if width <= 3 else {0: str}, "decimal": mark}
    gaps = {at: list(MISSING_MARKS) if at else [""] for at in range(width)}
    body = records.parse(kept[1:], width, na_values=gaps, **options) if sample else pd.DataFrame()
    if width == 2:
        # A list of pairs may have no header, and then its first line names areas as others do.
        cells = set(body.map(str.strip, na_action="ignore").to_numpy().ravel())
        if header == _PANDAS_HEADER:
            _require_a_plain_first_line(path, body)
        elif cells.intersection(header) or all(map(PLAIN_NUMBER.fullmatch, header)):
            return records.parse(kept, width, na_values=gaps, **options)
    elif width == 3 and mark == "," and len(body) <= 3:
        body.iloc[:, 1:] = body.iloc[:, 1:].replace(",", ".", regex=True)
    return body.set_axis(header, axis=1) if sample else body


def _require_a_plain_first_line(path: str, pairs: pd.DataFrame) -> None:
    """Raise if it matters whether the line above these pairs is pandas' header or one more pair."""
    ends = pairs.map(str.strip, na_action="ignore")
    has_first, has_second = ((ends == label).any(axis=1) for label in _PANDAS_HEADER)
    if has_first.any() and not (has_first & has_second).any():
        raise DataError(
            f"The file {quoted(path, longest=200)} starts with 0 and 1, which may be two "
            "neighbours, or the header that pandas gives to unnamed columns. Start it with a "
            "header of words, such as from,to."
        )


def _labels(values: Any) -> list[str | None]:
    column = get_column(pd.DataFrame({"label": pd.Series(values).array}), "label", as_labels=True)
    return [None if np.isnan(code) else column.levels[int(code)].strip() for code in column.values]


def _as_r_names_it(label: str | None) -> object:
    """Return what is left of a label once R's read.csv has made a column's name of it."""
    return meaning_of(
        re.sub(r"^X(?=[\d\W_])|\W", lambda found: "." * (found[0] != "X"), label or "")
    )


def _name_the_same(rows: Any, columns: Any) -> bool:
    return len({*map(_as_r_names_it, _labels(rows))} & {*map(_as_r_names_it, _labels(columns))}) > 1


def _square(name: str, index: Any, frame: pd.DataFrame) -> LabelledMatrix:
    from scipy import sparse

    rows, columns = _labels(index), _labels(frame.columns)
    if isinstance(index, pd.RangeIndex) and set(rows) != set(columns):
        rows = columns  # Only the header has labels. Other rows would not be symmetric.
    # R numbers the rows of a matrix that has no names for them, and calls such columns V1, V2...
    numbers = [str(at + 1) for at in range(len(rows))]
    if columns == [f"V{number}" for number in numbers]:
        columns = columns if rows == numbers else rows
    elif rows == numbers and not {*map(_as_r_names_it, rows)} & {*map(_as_r_names_it, columns)}:
        rows = columns
    for side, labels in [("row", rows), ("column", columns)]:
        if None in labels:
            raise DataError(f"In the matrix {name}, {side} {labels.index(None) + 1} has no label.")
        if len(twice := pd.Index(labels)[pd.Index(labels).duplicated()]):
            raise DataError(
                f"The matrix {name} has two {side}s labelled {quoted(twice[0])}. Its first row and "
                "its first column must name each level once."
            )
    spelt: Callable[[Any], object] = str if set(rows) == set(columns) else _as_r_names_it
    place = {spelt(label): at for at, label in enumerate(columns)}
    order = [place.pop(spelt(label), -1) for label in rows]
    if place:
        raise DataError(
            f"The matrix {name} has a row {quoted(rows[order.index(-1)])} but no such column, and "
            f"a column {quoted(columns[min(place.values())])} but no such row. Give both the same "
            "labels."
        )
    values = _numbers(name, frame, rows)
    if order != sorted(order):
        values = values[:, order]
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        # One triangle may have been left empty.
        values = np.where(np.isnan(values), values.T, values)
        for i, j in np.argwhere(~np.isfinite(values))[:1]:
            raise DataError(
                f"In the matrix {name}, row {quoted(rows[i])}, column {quoted(rows[j])} is empty "
                "or infinite. Give every entry, with 0 for levels that are unrelated."
            )
    if np.count_nonzero(values) >= _SPARSE * values.size:
        return LabelledMatrix(name, tuple(map(str, rows)), np.array(values, float, order="C"))
    parts = [sparse.csr_array(values[block].astype(float)) for block in row_blocks(*values.shape)]
    return LabelledMatrix(name, tuple(map(str, rows)), sparse.vstack(parts, format="csr"))


def _numbers(name: str, frame: pd.DataFrame, rows: Sequence[str | None]) -> Any:
    if all(isinstance(each, np.dtype) and each.kind in "iuf" for each in set(frame.dtypes)):
        return frame.to_numpy()
    values = np.empty(frame.shape, order="F")
    for at, (label, cells) in enumerate(frame.items()):
        if cells.dtype.kind not in "biuf":
            spelt = cells.astype(object).replace({"TRUE": 1, "FALSE": 0, "True": 1, "False": 0})
            numbers = pd.to_numeric(spelt, errors="coerce")
            for row in np.flatnonzero(numbers.isna() & cells.notna())[:1]:
                raise DataError(
                    f"In the matrix {name}, row {quoted(rows[row])}, column {quoted(label)} is "
                    f"{quoted(cells.iloc[row])}, which is no number."
                )
            cells = numbers
        values[:, at] = cells.to_numpy(float, na_value=np.nan)
    return values


def _from_pairs(name: str, frame: pd.DataFrame) -> LabelledMatrix:
    from scipy import sparse

    ends = np.array([_labels(frame.iloc[:, side]) for side in (0, 1)], object)
    codes, labels = pd.factorize(ends.T.ravel())
    pairs = codes.reshape(-1, 2)
    first, second = pairs[(pairs >= 0).all(axis=1)].T
    listed = sparse.csr_array((np.ones(len(first)), (first, second)), (len(labels),) * 2)
    return LabelledMatrix(name, tuple(labels), (listed + listed.T).sign(), is_from_pairs=True)
