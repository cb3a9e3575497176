"""Where the table is in a file: its separator, its header and the names of its columns.

The rules, with those of `header`, `subheaders`, `body` and `totals`:

- Lines at the top that start with `#` are comments. If no header follows, the last comment is the
  header, provided that it has a name for each column.
- A first row that looks like those below it, with numbers above numbers, is data. Rising years are
  a header. The wanted `columns` settle any doubt.
- In a row of units or descriptions, no cell is a number, a date or like another in its column.
- A line that starts with `#`, `Note:` or `Source:` is a note, unless its other cells are filled in.
  So is a lone cell that follows the table after a blank line.
- A first column with no name and no repeated value holds row names, as R and pandas write them.
- Trailing separators and spaces round cells are dropped. A pair of ditto marks that would make one
  cell of several rows is an error.
- A row of totals is known by its arithmetic. A label such as `Total` is never enough alone.
"""

import io
import logging
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile

from credibly.errors import DataError, listing
from credibly.tables.header import (
    LETTER,
    commented_header,
    first_of_table,
    has_numbers,
    is_a_row,
    matches,
    refuse_misfit_comment,
)
from credibly.tables.records import WHITESPACE, Record, Records
from credibly.tables.spellings import folded
from credibly.tables.subheaders import column_names, describing_rows, export_rows

# The header is looked for in this many rows, after any comments. A row can take many lines.
HEAD_ROWS, _MOST_HEAD_LINES = 200, 5000
# Where several fit, the one that is least likely to be part of a cell wins.
_SEPARATORS = ["\t", ";", "|", ",", WHITESPACE]
_ROWS_COMPARED = 30
_EXCEL_HINT = re.compile(rb'"?sep=([\t -!#-~])"?[^\w\n]*\n', re.IGNORECASE)
_COMMENT = re.compile(rb'[ \t]*"?#(?!N/A)|[ \t,;]*\n')


@dataclass(frozen=True)
class Layout:
    sep: str
    header: Record  # the first row, unless `is_named`
    is_named: bool
    names: list[str]  # one per cell of a row; empty where the header gives none
    skip: int  # lines before the first row
    sample: list[Record]  # the first rows
    subheaders: Sequence[Record] = ()  # the header's further rows
    is_export: bool = False  # of a survey, whose further rows are beyond doubt
    rows_above: int = 0  # those that a spreadsheet shows above the first row

    @property
    def width(self) -> int:
        """The number of columns up to the last that has a name."""
        return Record(0, self.names).width


def find_layout(
    text: bytes, wanted: Collection[str], sep: str | None, missing: set[str]
) -> tuple[Layout, bytes]:
    """Return the reading of `text` that has most `wanted` names and fits best, and its rows."""
    if hint := _EXCEL_HINT.match(text):
        sep, text = sep or hint[1].decode(), text[hint.end() - 1 :]
    comments = list(takewhile(_COMMENT.match, io.BytesIO(text)))
    if sum(map(len, comments)) == len(text):
        comments = []  # The first column may hold the likes of #1 and #2.
    head = b"".join(_head(islice(io.BytesIO(text), len(comments), None)))
    # A quote that a comment leaves open must not swallow the next line.
    above = b"".join(b"\n" if line.count(b'"') % 2 else line for line in comments)
    keys = {folded(name) for name in wanted}
    readings = []
    for candidate in [sep] if sep else _separators_in(head):
        if records := list(Records(head, candidate, len(comments) + 1).first(HEAD_ROWS)):
            notes = list(Records(above, candidate).first())
            readings.append((_layout(candidate, notes, records, keys, missing), notes))
    if not readings:
        raise DataError("The file has no table in it. Check that it is the right one, and saved.")
    layout, notes = max(readings, key=lambda reading: _merit(reading[0], keys, len(comments)))
    if not layout.is_named:
        refuse_misfit_comment(notes, layout.header, keys)
    for row in () if layout.is_export else layout.subheaders:
        logging.getLogger("credibly").warning(
            f"Line {row.line:,} ({listing(filter(None, row.cells), most=3)}) was read as a part of "
            "the header, since it describes the columns. If it is an observation, empty the cells "
            "that hold no value, or move it down."
        )

    rows = text[sum(map(len, islice(io.BytesIO(text), layout.skip))) :]
    names = ["", *layout.names] if _has_row_names(layout, rows) else layout.names
    starts = Records(head, layout.sep, len(comments) + 1).lines
    # Excel does not show a line such as sep=;.
    rows_above = min(len(comments), layout.skip) + int((starts <= layout.skip).sum()) - bool(hint)
    return replace(layout, names=spelt_as_wanted(names, wanted), rows_above=rows_above), rows


def _head(lines: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the lines of the first rows. A line that ends within quotes ends no row."""
    rows = quotes = 0
    for line in islice(lines, _MOST_HEAD_LINES):
        yield line
        quotes += line.count(b'"')
        rows += quotes % 2 == 0
        if rows == HEAD_ROWS:
            return


def _separators_in(text: bytes) -> list[str]:
    # One that is absent stands for a table of one column.
    absent = [sep for sep in _SEPARATORS[:-1] if sep.encode() not in text]
    return [sep for sep in _SEPARATORS if sep.encode() in text or sep in absent[:1]]


def _layout(
    sep: str, comments: list[Record], records: list[Record], keys: set[str], missing: set[str]
) -> Layout:
    start = first_of_table(records, keys)
    # An export's first row can be mostly blank, and its second can hold more of the names.
    for top in range(start + 1):
        if count := export_rows(records[top:]):
            return replace(_named(sep, records[top:], count, keys), is_export=True)
    header, *body = records[start:]
    is_data = is_a_row(header, body, keys, missing)
    comment = commented_header(comments, records[0], sep, keys)
    if comment and (is_data or matches(comment, keys) > matches(header, keys)):
        # Between the two, a line such as #2,5 is a row.
        rows = [c for c in comments if c.line > comment.line and re.match(r"#\w", c.cells[0])]
        header, body = comment, [*filter(has_numbers, rows), *records]
    elif is_data:
        names = [f"column_{at + 1}" for at in range(max(row.width for row in [header, *body[:9]]))]
        return Layout(sep, header, False, names, header.line - 1, [header, *body])
    return _named(sep, [header, *body], describing_rows([header, *body], missing), keys)


def _named(sep: str, records: list[Record], extra: int, keys: set[str]) -> Layout:
    """Return the layout of a table whose header is the first of `records`, and `extra` more."""
    header, subheaders, body = records[0], records[1 : extra + 1], records[extra + 1 :]
    last_line = records[extra].line + "".join(records[extra].cells).count("\n")
    skip = body[0].line - 1 if body else last_line
    return Layout(sep, header, True, column_names(header, subheaders, keys), skip, body, subheaders)


def _merit(layout: Layout, keys: set[str], comments: int) -> tuple[float, ...]:
    header, body = layout.header, layout.sample[:_ROWS_COMPARED]
    width = layout.width
    fitting = sum(row.width <= width <= len(row.cells) for row in body)
    # Rows that all begin with a row name fit too, though a little less well.
    fitting_with_names = 0.9 * sum(len(row.cells) == len(header.cells) + 1 for row in body)
    share = max(fitting, fitting_with_names) / len(body) if body else 0
    # Spaces may as well part the words of one column's labels.
    is_aligned = share > (0.5 if any(map(has_numbers, body)) else 0.99)
    divides = width > 1 and (layout.sep != WHITESPACE or is_aligned)
    first = next(row for row in [header, *layout.subheaders, *layout.sample] if row.line > comments)
    has_words = any(map(LETTER.search, first.cells))
    # A header further down would pass off rows as a title.
    found = matches(Record(0, layout.names) if layout.is_named else header, keys)
    return layout.is_export, found, has_words, divides, share, -header.line


def _has_row_names(layout: Layout, rows: bytes) -> bool:
    """Return whether each row starts with a name that has no heading, as R's write.table writes."""
    header, body = layout.header, layout.sample[:_ROWS_COMPARED]
    length = max(len(header.cells), len(layout.names))
    if not body or any(len(row.cells) != length + 1 for row in body):
        return False
    firsts = [row.cells[0] for row in body]
    if len(set(firsts)) < len(firsts) or all(row.width <= header.width for row in body):
        return False
    # Between commas, 1,5 and 2,7 may as well be decimals.
    counts_up = any(firsts == [str(n + start) for n in range(len(body))] for start in (0, 1))
    return bool(re.match(rb'\s*"', rows)) or (counts_up and layout.sep != ",")


def spelt_as_wanted(names: list[str], wanted: Collection[str]) -> list[str]:
    """Respell each name that differs from a `wanted` one only in case or spaces."""
    names = list(names)
    for name in wanted:
        alike = [at for at, other in enumerate(names) if folded(other) == folded(name)]
        if len(alike) == 1 and names[alike[0]] not in wanted:
            names[alike[0]] = name
    return names
