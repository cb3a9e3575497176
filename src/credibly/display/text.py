"""Blocks as plain text, 80 columns wide, the same in a terminal and in a pipe."""

import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from credibly.display.blocks import Block, Code, Grid, Heading, Text

WIDTH = 80
_GAP = "  "
_LONGEST_LABEL, _LEAST_ROOM = 32, 4
_UNSAFE_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
_DIRECTION_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def plain(text: str) -> str:
    """Return text with any characters that would steer a terminal escaped, as in `\\x1b`."""
    if text.isprintable():
        return text
    return "".join(
        character.encode("unicode_escape").decode()
        if unicodedata.category(character) in _UNSAFE_CATEGORIES
        or unicodedata.bidirectional(character) in _DIRECTION_CONTROLS
        else character
        for character in text
    )


def to_text(blocks: Iterable[Block]) -> str:
    """Return blocks as text, an empty line apart. Labelled texts in a row form one list."""
    parts = []
    for is_entry, run in groupby(blocks, lambda b: isinstance(b, Text) and bool(b.label)):
        if is_entry:
            parts.append("\n".join(_entries([b for b in run if isinstance(b, Text)])))
        else:
            parts.extend("\n".join(_lines(block)) for block in run)
    return "\n\n".join(filter(None, parts))


def message_to_text(message: str) -> str:
    """Wrap a message for a terminal. Indented lines, which point at something, stay whole."""
    lines = message.split("\n")
    return "\n".join(plain(s) if s.startswith(" ") else "\n".join(_wrap(s)) for s in lines)


def _lines(block: Block) -> Iterable[str]:
    if isinstance(block, Grid):
        return _grid(block)
    if isinstance(block, Code):
        return [_GAP + plain(block.text)]
    lines = _wrap(block.text)
    if isinstance(block, Heading):
        lines.append("=" * min(WIDTH, max(map(_cells, lines), default=0)))
    return lines


def _wrap(text: str, first: str = "", rest: str = "") -> list[str]:
    return textwrap.wrap(
        plain(text), WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def _entries(entries: Sequence[Text]) -> Iterator[str]:
    labels = [plain(entry.label) for entry in entries]
    width = max((_cells(label) for label in labels if _cells(label) <= _LONGEST_LABEL), default=2)
    indent = " " * width + _GAP
    for label, entry in zip(labels, entries, strict=True):
        if _cells(label) > width:
            yield from _wrap(label)
            yield from _wrap(entry.text, indent, indent)
        else:
            yield from _wrap(entry.text, _pad(label, width, left=True) + _GAP, indent)


def _grid(grid: Grid) -> Iterator[str]:
    """Yield a table's lines. A long label gets its own, and columns that overflow go below."""
    table = [[plain(cell) for cell in row] for row in [grid.header, *grid.rows]]
    widths = [max(map(_cells, column)) for column in zip(*table, strict=True)]
    labels = [
        _GAP.join(_pad(row[j], widths[j], left=True) for j in range(grid.labels)) for row in table
    ]
    room = WIDTH - sum(width + len(_GAP) for width in widths[grid.labels :])
    lengths = [_cells(label.rstrip()) for label in labels]
    longest = room if room >= _LEAST_ROOM else _LONGEST_LABEL
    label_width = max((n for n in lengths if n <= longest), default=0)

    panels: list[list[int]] = [[]]
    used = label_width
    for j in range(grid.labels, len(widths)):
        if panels[-1] and used + len(_GAP) + widths[j] > WIDTH:
            panels.append([])
            used = label_width
        panels[-1].append(j)
        used += len(_GAP) + widths[j]

    for number, panel in enumerate(panels):
        if number:
            yield ""
        for label, length, row in zip(labels, lengths, table, strict=True):
            if length > label_width:
                yield from _wrap(label)
            start = _pad(label.rstrip() if length <= label_width else "", label_width, left=True)
            yield _GAP.join([start, *(_pad(row[j], widths[j]) for j in panel)]).rstrip()


def _cells(text: str) -> int:
    """Return the width of `text` in a terminal."""
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1
        for c in text
    )


def _pad(text: str, width: int, left: bool = False) -> str:
    padding = " " * (width - _cells(text))
    return text + padding if left else padding + text
