"""Where the table is in a file: its separator, its header and the names of its columns."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from credibly.errors import DataError, listing
from credibly.tables.records import WHITESPACE, Record, split_records
from credibly.tables.spellings import folded

# The header is looked for in these first lines.
HEAD_LINES = 200
# Where several fit, the one that is least likely to be part of a cell wins.
_SEPARATORS = ["\t", ";", "|", ",", WHITESPACE]
_ROWS_COMPARED = 30
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)
_NUMERIC = re.compile(r"[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?")


@dataclass(frozen=True)
class Layout:
    sep: str
    header: Record
    names: list[str]  # one per cell of a row; empty where the header gives none
    skip: int  # lines before the first row


def find_layout(lines: Sequence[str], wanted: Collection[str], sep: str | None) -> Layout:
    """The reading of a file's first `lines` that holds most `wanted` names and fits best."""
    skip = 0
    if lines and (hint := _EXCEL_HINT.fullmatch(lines[0].strip("\n"))) and hint[1] != '"':
        sep, skip = sep or hint[1], 1
    keys = {folded(name) for name in wanted}
    readings = []
    for candidate in [sep] if sep else _separators_in("".join(lines)):
        if records := list(split_records(lines, candidate, skip=skip)):
            at = _header_position(records, keys)
            header, body = records[at], records[at + 1 :][:_ROWS_COMPARED]
            readings.append((_merit(candidate, header, body, keys), candidate, header, body))
    if not readings:
        raise DataError("The file has no table in it. Check that it is the right one, and saved.")
    _, sep, header, body = max(readings, key=lambda reading: reading[0])

    names = header.cells[: header.width]
    if not _matches(header, keys) and all(_NUMERIC.fullmatch(name) for name in names if name):
        raise DataError(
            f"Line {header.line} should name the columns, but holds {listing(names, most=4)}. "
            "Add a line of names above the numbers."
        )
    names = ["", *header.cells] if _has_row_names(lines, sep, header, body) else header.cells
    skip = body[0].line - 1 if body else len(lines)
    return Layout(sep, header, spelt_as_wanted(names, wanted), skip)


def _separators_in(text: str) -> list[str]:
    # One that is absent stands for a table of one column.
    absent = [sep for sep in _SEPARATORS[:-1] if sep not in text]
    return [sep for sep in _SEPARATORS if sep in text or sep in absent[:1]]


def _matches(record: Record, keys: set[str]) -> int:
    return len(keys.intersection(map(folded, record.cells))) if keys else 0


def _has_numbers(record: Record) -> bool:
    return any(map(_NUMERIC.fullmatch, record.cells))


def _header_position(records: list[Record], keys: set[str]) -> int:
    usual = Counter(record.width for record in reversed(records)).most_common(1)[0][0]
    length = Counter(len(record.cells) for record in reversed(records)).most_common(1)[0][0]

    def spans_table(record: Record) -> bool:
        filled = sum(map(bool, record.cells))
        fits = record.width == usual or (record.width > usual and len(record.cells) == length)
        return fits and (2 * filled > usual or (filled == 1 and record.width == 2))

    matches = [_matches(record, keys) for record in records]
    if most := max(matches):
        best = [at for at, count in enumerate(matches) if count == most]
        return next((at for at in best if spans_table(records[at])), best[0])

    at = next((at for at, record in enumerate(records) if spans_table(record)), 0)
    if at and _has_numbers(records[at]):
        # The header is above, with a name too few (as R writes it) or too many.
        above = records[at - 1]
        if not _has_numbers(above) and above.width >= usual - 1:
            return at - 1
    # Notes can be as wide as the table, but a gap parts them from the header.
    for after, (note, record) in enumerate(pairwise(records[at : at + 10]), at + 1):
        if record.line > note.line + 1 and spans_table(record) and not _has_numbers(record):
            is_above_numbers = any(map(_has_numbers, records[after + 1 : after + 2]))
            if is_above_numbers and not any(map(_has_numbers, records[at:after])):
                return after
    return at


def _merit(sep: str, header: Record, body: list[Record], keys: set[str]) -> tuple[float, ...]:
    width = header.width
    fitting = sum(row.width <= width <= len(row.cells) for row in body)
    # Rows that all begin with a row name fit too, though a little less well.
    fitting_with_names = 0.9 * sum(len(row.cells) == len(header.cells) + 1 for row in body)
    share = max(fitting, fitting_with_names) / len(body) if body else 0
    divides = width > 1 and (sep != WHITESPACE or share > 0.5)
    is_named = not all(_NUMERIC.fullmatch(cell) for cell in header.cells if cell)
    # A header further down would pass off rows as a title.
    return _matches(header, keys), is_named, divides, share, -header.line


def _has_row_names(lines: Sequence[str], sep: str, header: Record, body: list[Record]) -> bool:
    """R's write.table gives the column of row names no cell in the header."""
    if not body or any(len(row.cells) != len(header.cells) + 1 for row in body):
        return False
    firsts = [row.cells[0] for row in body]
    if len(set(firsts)) < len(firsts) or all(row.width <= header.width for row in body):
        return False
    # Between commas, 1,5 and 2,7 may as well be decimals.
    counts_up = any(firsts == [str(n + start) for n in range(len(body))] for start in (0, 1))
    return lines[body[0].line - 1].lstrip().startswith('"') or (counts_up and sep != ",")


def spelt_as_wanted(names: list[str], wanted: Collection[str]) -> list[str]:
    names = list(names)
    for name in wanted:
        alike = [at for at, other in enumerate(names) if folded(other) == folded(name)]
        if len(alike) == 1 and names[alike[0]] not in wanted:
            names[alike[0]] = name
    return names
