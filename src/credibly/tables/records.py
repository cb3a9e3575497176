"""Lines of text as records of cells."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from credibly.errors import DataError

WHITESPACE = " "

# Byte-order marks, zero-width spaces, NULs, DOS's end-of-file mark and terminal colours.
_INVISIBLE = re.compile(r"[\ufeff\u200b\x00\x1a]|\x1b\[[\d;]*m")


class Record(NamedTuple):
    line: int  # where it starts, counting from 1
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells up to the last that holds something."""
        width = len(self.cells)
        while width and not self.cells[width - 1]:
            width -= 1
        return width


def visible(text: str) -> str:
    """`text` without what cannot be seen, so that cells which look alike are alike."""
    if text.isascii() and text.rstrip("\n").isprintable():
        return text
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text))


def split_records(
    lines: Sequence[str], sep: str, *, skip: int = 0, check_quotes: bool = False
) -> Iterator[Record]:
    """The records after the first `skip` lines that are not blank, with their cells stripped."""
    lines = lines[skip:]
    if sep == WHITESPACE:
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    start = 0
    try:
        for cells in reader:
            # A quote within one line is harmless, but an open one swallows the rows below.
            if check_quotes and reader.line_num > start + 1:
                spanned = lines[start : reader.line_num]
                next(csv.reader(spanned, delimiter=sep, skipinitialspace=True, strict=True))
            if any(cells := [cell.strip() for cell in cells]):
                yield Record(skip + start + 1, cells)
            start = reader.line_num
    except csv.Error as error:
        if check_quotes:
            raise DataError(
                f'Line {skip + start + 1:,} seems to open a quote (") that is not closed '
                f"({error}). Close the quote, or remove it."
            ) from error
