"""Which of a file's first records names the columns, if any does."""

import re
from collections import Counter
from itertools import pairwise

from credibly.errors import DataError, counted
from credibly.tables.records import WHITESPACE, Record
from credibly.tables.spellings import DATE, YEAR, folded, marks_a_gap

_NUMERIC = re.compile(r"[-+]?(?:\d+(?:[.,]\d{3})*(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?")
# A letter, but not the e of 1e5.
LETTER = re.compile(r"(?<![\d.])[^\W\d_]")


def matches(record: Record, keys: set[str]) -> int:
    """Return how many of the wanted names, `keys`, a record holds."""
    return len(keys.intersection(map(folded, record.cells))) if keys else 0


def has_numbers(record: Record) -> bool:
    return any(map(_NUMERIC.fullmatch, record.cells))


def first_of_table(records: list[Record], keys: set[str]) -> int:
    """Return the position of the header, or of the first row, below any title."""
    usual = Counter(record.width for record in reversed(records)).most_common(1)[0][0]
    length = Counter(len(record.cells) for record in reversed(records)).most_common(1)[0][0]

    def spans_table(record: Record) -> bool:
        filled = sum(map(bool, record.cells))
        fits = record.width == usual or (record.width > usual and len(record.cells) == length)
        return fits and (2 * filled > usual or (filled == 1 and record.width == 2))

    counts = [matches(record, keys) for record in records]
    if most := max(counts):
        best = [at for at, count in enumerate(counts) if count == most]
        return next((at for at in best if spans_table(records[at])), best[0])

    at = next((at for at, record in enumerate(records) if spans_table(record)), 0)
    if at and has_numbers(records[at]):
        # The header is above, with a name too few (as R writes it) or too many.
        above = records[at - 1]
        if not has_numbers(above) and above.width >= usual - 1:
            return at - 1
        # In a table with no header, first rows that have gaps are no title.
        while at and _NUMERIC.fullmatch(records[at - 1].cells[0]):
            at -= 1
    # Notes can be as wide as the table, but a gap parts them from the header.
    for after, (note, record) in enumerate(pairwise(records[at : at + 10]), at + 1):
        if record.line > note.line + 1 and spans_table(record) and not has_numbers(record):
            is_above_numbers = any(map(has_numbers, records[after + 1 : after + 2]))
            if is_above_numbers and not any(map(has_numbers, records[at:after])):
                return after
    return at


def is_a_row(first: Record, below: list[Record], keys: set[str], missing: set[str]) -> bool:
    """Return whether a table's `first` record is data, being of a kind with the records `below`."""
    if matches(first, keys):
        return False

    def kind(cell: str) -> str | None:
        if marks_a_gap(cell) or cell in missing or not any(map(str.isalnum, cell)):
            return None
        return "date" if DATE.fullmatch(cell) else "number" if _NUMERIC.fullmatch(cell) else "text"

    columns: dict[str, list[tuple[str, list[str]]]] = {"date": [], "number": [], "text": []}
    for at, cell in enumerate(first.cells):
        if own := kind(cell):
            others = [row.cells[at] for row in below if at < len(row.cells) and kind(row.cells[at])]
            if own != "number" and 2 * sum(kind(other) != own for other in others) > len(others):
                return False
            columns[own].append((cell, others))
    if keys and all(re.fullmatch(r"column_\d+", key) for key in keys):
        return True
    # A label recurs in its column. So does a header, but whole, and only where files were joined.
    repeats = sum(row.cells == first.cells for row in below)
    recurring = any(others.count(cell) > min(repeats, 1) for cell, others in columns["text"])
    if columns["date"] or recurring:
        return True
    if not columns["number"] or (columns["text"] and not below):
        return False
    return not _are_names(columns["number"], beside_a_name=bool(columns["text"]))


def _are_names(columns: list[tuple[str, list[str]]], beside_a_name: bool) -> bool:
    """Return whether numbers are names: they rise, as years do, and are unlike those below."""
    try:
        names = [float(cell) for cell, _ in columns]
        below = [[float(cell) for cell in others] for _, others in columns]
    except ValueError:
        return False
    if len(names) + beside_a_name < 2 or any(a >= b for a, b in pairwise(names)):
        return False
    if all(YEAR.fullmatch(cell) for cell, _ in columns):
        return not any(others and all(map(YEAR.fullmatch, others)) for _, others in columns)
    if len(names) < 2 or not all(below):
        return False
    if beside_a_name:
        return all(n < min(c) or n > max(c) for n, c in zip(names, below, strict=True))
    # pandas and NumPy number the columns that have no names.
    is_count = [cell for cell, _ in columns] == [str(at) for at in range(len(columns))]
    return is_count and all(any(value % 1 for value in column) for column in below)


def commented_header(
    comments: list[Record], first: Record, sep: str, keys: set[str]
) -> Record | None:
    """Return the comment, such as `# x y z`, that has a name for each cell of the `first` row."""
    headers = []
    for line, (mark, *names) in comments:
        # A spreadsheet's column may be called # or '# of rooms'.
        is_name = folded(mark) in keys or mark.startswith("# of ")
        if is_name or (mark == "#" and sep != WHITESPACE and len(names) + 1 == len(first.cells)):
            headers.append(Record(line, [mark, *names]))
        elif LETTER.search("".join(cells := [*filter(None, [mark.lstrip("# \t")]), *names])):
            headers.append(Record(line, cells))
    headers = [header for header in headers if matches(header, keys) or not has_numbers(header)]
    fitting = [h for h in headers if first.width <= h.width <= len(first.cells)]
    best = max(reversed(fitting), key=lambda header: matches(header, keys), default=None)
    return best if best and (matches(best, keys) or best is headers[-1]) else None


def refuse_misfit_comment(comments: list[Record], first: Record, keys: set[str]) -> None:
    """Raise if a comment names the columns, but has not one name for each."""
    for comment in reversed(comments):
        if keys and keys <= {folded(cell.lstrip("#")) for cell in comment.cells}:
            raise DataError(
                f"The comment in line {comment.line:,} seems to name the columns, but line "
                f"{first.line:,} has {counted(len(first.cells), 'cell')}, which is not one for "
                "each name. Give each column one name, or call them column_1, column_2 and so on."
            )
