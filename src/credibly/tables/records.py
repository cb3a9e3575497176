"""Delimited text as records. pandas splits them into cells, and nothing else does."""

import io
import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credibly.arrays import Ints
from credibly.errors import DataError
from credibly.tables.spellings import PLAIN_NUMBER

WHITESPACE = " "
# pandas takes a separator of one byte, so this stands in for a longer one.
_STAND_IN = "\x1f"
_BLANKS = bytes(byte in b" \t\n" for byte in range(256))

# Before pandas 3.1, only this slower converter gets the last digit right.
_PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS_VERSION < (3, 1) else {}


class Record(NamedTuple):
    line: int  # where it starts, counting from 1
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells up to the last that holds something."""
        return next((at for at in range(len(self.cells), 0, -1) if self.cells[at - 1]), 0)


class Records:
    """An index of where each record of UTF-8 `text` lies, and how many cells it has.

    pandas counts no lines, and pads a short row without a word. So the records are measured
    here, and pandas is given only rows of one length.
    """

    def __init__(self, text: bytes, sep: str, first_line: int = 1) -> None:
        self.sep, self._byte = sep, (sep if sep.isascii() else _STAND_IN).encode()
        self._seps = b" \t" if sep == WHITESPACE else self._byte
        self._text = text if sep.isascii() else text.replace(sep.encode(), self._byte)
        marks = self._seps + b"\n"
        masked, outline = self._text, _only(self._text, marks + b'"').replace(b'""', b"")
        if b'"' in outline:
            masked = _blot_quoted(self._text, marks)
            outline = _only(masked, marks)
        self._ends_in_a_quote = masked.endswith(b'"')
        if self._ends_in_a_quote:
            self._text, masked, outline = self._text + b'"\n', masked + b'"\n', outline + b"\n"
        self._starts = _line_starts(masked)
        self.lines = first_line + np.arange(len(self._starts))  # and the line after the last
        if masked is not self._text:
            self.lines = first_line + np.searchsorted(_line_starts(self._text), self._starts)
        if sep == WHITESPACE:
            is_blank = np.frombuffer(masked.translate(_BLANKS), bool)
            ends = np.flatnonzero(is_blank[1:] > is_blank[:-1])
            self.lengths = np.diff(np.searchsorted(ends, self._starts))
        else:
            self.lengths = np.diff(_line_starts(outline))

    def spelt(self, at: int) -> str:
        """Return a record as it stands in the text."""
        return self._raw(at).decode().replace(_STAND_IN, self.sep)

    def _raw(self, at: int) -> bytes:
        return self._text[self._starts[at] : self._starts[at + 1] - 1]

    def length_filled(self, at: int) -> int:
        """Return the number of a record's cells, less the separators that trail it."""
        raw = self._raw(at)
        trailing = raw[len(raw.rstrip(self._seps + b" ")) :]
        return int(self.lengths[at]) - (self.sep != WHITESPACE) * trailing.count(self._byte)

    def require_sound_quotes(self, kept: Ints) -> None:
        """Raise for a quote that is left open, and so swallows the rows below it."""
        sep = re.escape(self.sep)
        cell = rf' *(?:"[^"]*(?:""[^"]*)*" *|[^"{sep}\n][^{sep}\n]*|)'
        for at in kept[np.diff(self.lines)[kept] > 1]:
            text, first = self.spelt(at), self.lines[at]
            is_open = self._ends_in_a_quote and at == len(self.lengths) - 1
            if is_open or not re.fullmatch(rf"(?>{cell}{sep})*{cell}", text):
                raise DataError(
                    f'Line {first:,} seems to open a quote (") that is not closed. Close the '
                    "quote, or remove it."
                )
            # Two ditto or inch marks pair up as quotes, and make one cell of the rows between.
            rows = [line.split(self.sep) for line in text.split("\n") if line.strip()]
            if {len(row) for row in rows} == {self.lengths[at]} and any(
                all(PLAIN_NUMBER.fullmatch(cell.strip().replace(",", ".")) for cell in column)
                for column in zip(*rows, strict=True)
            ):
                raise DataError(
                    f'A quote (") in line {first:,} and one in line {self.lines[at + 1] - 1:,} '
                    "make one row of lines that each look like a row. Remove the quotes, or the "
                    "line breaks between them."
                )

    def bare(self, at: int) -> str:
        """Return a record without the empty cells at its ends."""
        return self.spelt(at).replace('""', "").strip(f"{self.sep} \t\xa0")

    def first(self, count: int | None = None) -> Iterator[Record]:
        """Yield those of the first `count` records that are not blank, as text."""
        if (kept := np.flatnonzero(self.lengths[:count])).size:
            rows = self.parse(kept, self.lengths[kept].max(), dtype=object).to_numpy().tolist()
            for at, row in zip(kept, rows, strict=True):
                if any(cells := [self.tidy(cell) for cell in row[: self.lengths[at]]]):
                    yield Record(int(self.lines[at]), cells)

    def tidy(self, cell: str) -> str:
        return cell.replace(_STAND_IN, self.sep).strip()

    def parse(self, kept: Ints, width: int, **options: Any) -> pd.DataFrame:
        """Return the `kept` records, each brought to `width` cells. `options` are `read_csv`'s."""
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                io.BytesIO(b"".join(self._evened(kept, width))),
                sep=r"\s+" if self.sep == WHITESPACE else self._byte.decode(),
                names=range(width),
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                **_EXACT_FLOATS,
                **options,
            )

    def _evened(self, kept: Ints, width: int) -> Iterator[bytes]:
        is_uneven = self.lengths[kept] != width
        starts_run = np.r_[True, (np.diff(kept) > 1) | is_uneven[1:] | is_uneven[:-1]]
        for first, last in zip(kept[starts_run], kept[np.roll(starts_run, -1)], strict=True):
            if self.lengths[first] == width:
                yield self._text[self._starts[first] : self._starts[last + 1]]
            else:
                padding = (self._byte + b'""') * (width - self.length_filled(first))
                yield self._raw(first).rstrip(self._seps + b" ") + padding + b"\n"


def _blot_quoted(text: bytes, marks: bytes) -> bytes:
    """Return the text with all that is quoted turned to quotes. Cells may follow the `marks`."""
    data = np.frombuffer(text, np.uint8)
    quotes = np.flatnonzero(data == ord('"'))
    # Quotes that stand together cancel in pairs.
    runs = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
    quotes = quotes[runs[np.diff(runs, append=len(quotes)) % 2 == 1]]
    before = quotes - 1
    while b" " not in marks and (is_space := data[before] == ord(" ")).any():
        before -= is_space
    # One at the start of a cell opens or closes. Any other closes, or is an inch mark.
    at_start = np.isin(data[before], list(marks))
    turns = np.cumsum(at_start)
    is_open = (turns - np.maximum.accumulate(turns * ~at_start)) % 2 == 1
    inside = np.repeat(np.r_[False, is_open], np.diff(quotes, prepend=0, append=len(data)))
    blotted = bytearray(text)
    np.putmask(np.frombuffer(blotted, np.uint8), inside, ord('"'))
    return bytes(blotted)


def _line_starts(text: bytes) -> Ints:
    # In pieces, so that the comparison needs no array as large as the file.
    data, step = np.frombuffer(text, np.uint8), 2**20
    pieces = range(0, len(data), step)
    found = [np.flatnonzero(data[at : at + step] == ord("\n")) + at + 1 for at in pieces]
    return np.concatenate([np.zeros(1, np.intp), *found])


def _only(text: bytes, kept: bytes) -> bytes:
    return text.translate(None, bytes(set(range(256)) - set(kept)))
