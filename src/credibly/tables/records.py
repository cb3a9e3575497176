"""Lines of text as records of cells."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from credibly.errors import DataError
from credibly.tables.spellings import PLAIN_NUMBER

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
                _require_one_row(spanned, sep, len(cells), skip + start + 1)
            if any(cells := [cell.strip() for cell in cells]):
                yield Record(skip + start + 1, cells)
            start = reader.line_num
    except csv.Error as error:
        if check_quotes:
            raise DataError(
                f'Line {skip + start + 1:,} seems to open a quote (") that is not closed '
                f"({error}). Close the quote, or remove it."
            ) from error


def _require_one_row(lines: Sequence[str], sep: str, width: int, first: int) -> None:
    """Two ditto or inch marks pair up as quotes, and make one cell of the rows between them."""
    rows = csv.reader(filter(str.strip, lines), delimiter=sep, quoting=csv.QUOTE_NONE)
    numeric = [[bool(PLAIN_NUMBER.fullmatch(c.strip().replace(",", "."))) for c in r] for r in rows]
    if {len(row) for row in numeric} == {width} and any(map(all, zip(*numeric, strict=True))):
        raise DataError(
            f'A quote (") in line {first:,} and one in line {first + len(lines) - 1:,} make one '
            "row of lines that each look like a row. Remove the quotes, or the line breaks "
            "between them."
        )
