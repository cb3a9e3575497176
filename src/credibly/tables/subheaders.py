"""Rows under the names that still belong to the header: questions, items, units, descriptions."""

import re
from collections.abc import Iterator
from itertools import takewhile, zip_longest
from typing import NamedTuple

from credibly.tables.labels import IMPORT_ID, OPEN_ANSWER, QUANTITY
from credibly.tables.records import Record
from credibly.tables.spellings import DATE, NON_ANSWER, UNIT, folded, marks_a_gap

_MOST_SUBHEADERS = 3
# SurveyMonkey writes these under a question that has no items.
_NO_ITEM = {"Response", OPEN_ANSWER}
_ID_NAMES = {"v1", "responseid", "respondentid", "collectorid"}
_FORMAT = re.compile(r"number|numeric|integer|.*yyyy.*", re.IGNORECASE)


class _Cell(NamedTuple):
    """A cell of the row in doubt, with the name above it and the filled cells below it."""

    name: str
    text: str
    below: list[str]
    is_item: bool  # its column is one of several under one name


def export_rows(records: list[Record]) -> int:
    """Count the header rows after the first, if `records` begin a Qualtrics or SurveyMonkey export.

    These rows are known by marks that no respondent leaves.
    """
    header, *body = records
    for count, row in enumerate(body[:2], 1):
        if row.width == header.width and any(map(IMPORT_ID.match, row.cells)):
            return count
    if not body or sum(map(bool, header.cells)) < 2:
        return 0
    names = [folded(name).replace(" ", "") for name in header.cells]
    if not (_NO_ITEM & set(body[0].cells) or _ID_NAMES & set(names)):
        return 0
    cells = _cells(header, body, set())
    by_name = dict(zip(names, cells, strict=False))
    if (ids := by_name.get("responseid", by_name.get("v1"))) and ids.below:
        are_ids = all(re.fullmatch(r"R_\w+", text) for text in ids.below)
        if are_ids and re.fullmatch(r"(?!R_)\D+", ids.text):
            return int(not any(map(DATE.fullmatch, body[0].cells)))
    if "collectorid" in by_name:
        return int(not cells[0].text and not by_name["collectorid"].text)
    is_bare = all(cell.text in {"", *_NO_ITEM} for cell in cells if not cell.is_item)
    has_items = any(cell.text and not cell.name for cell in cells)
    if names[0] == "respondentid" and not cells[0].text and is_bare and has_items:
        return 1
    # In a trial, Response may be a patient's outcome. It then recurs, or has values beside it.
    marks = [cell for cell in cells if cell.name and cell.text in _NO_ITEM]
    if not marks or any(cell.text in cell.below for cell in marks):
        return 0
    return int(is_bare or any(cell.text == OPEN_ANSWER for cell in marks))


def describing_rows(records: list[Record], missing: set[str]) -> int:
    """Count the rows of units or descriptions under the header, which is the first of `records`."""
    header, *body = records
    count = 0
    for row in body[: min(_MOST_SUBHEADERS, len(body) - 1)]:
        only_dashes = not "".join(row.cells).strip("-\u2013=")
        if not (only_dashes or _describes(_cells(header, body[count:], missing))):
            break
        count += 1
    return count


def _cells(header: Record, body: list[Record], missing: set[str]) -> list[_Cell]:
    def text(cell: str) -> str:
        return "" if marks_a_gap(cell) or cell in missing or not cell.strip("-\u2013?") else cell

    # Where files were joined, the whole header comes again.
    rows = [row.cells for row in takewhile(lambda row: row.cells != header.cells, body)] or [[]]
    columns = list(zip_longest(header.cells, *rows, fillvalue=""))
    next_names = [*(column[0] for column in columns[1:]), "last"]
    return [
        _Cell(name, text(first), [*filter(text, below)], not (name and next_name))
        for (name, first, *below), next_name in zip(columns, next_names, strict=True)
    ]


def _describes(cells: list[_Cell]) -> bool:
    """Tell whether no cell could be a value, and the signs of a header outweigh those of a row."""
    filled = [cell for cell in cells if cell.text]
    if any(_is_measure(cell.text) or NON_ANSWER.match(cell.text) for cell in filled):
        return False
    if any(_pattern(cell.text) in map(_pattern, cell.below) for cell in filled):
        return False
    # One answer to every question, such as Absent, counts once.
    return sum({cell.text: _evidence(cell) for cell in filled}.values()) >= 2


def _evidence(cell: _Cell) -> float:
    """Score a cell that is unlike those below: 2 settles that it is a heading, and -1 doubts it."""
    name, text, below, _ = cell
    asks = text.endswith(("?", ":")) or (text.endswith(".") and len(text.split()) > 3)
    if 2 * sum(map(_is_measure, below)) > len(below):
        is_unit = UNIT.fullmatch(text.strip("()[] ")) or _FORMAT.fullmatch(text)
        return 2 if is_unit or text.endswith("?") else 1
    # Any name or comment is unlike the others in its column, so that proves nothing.
    is_free_text = 2 * len(set(map(_pattern, below))) > len(below)
    is_longest = len(text.split()) > max((len(other.split()) for other in below), default=0)
    echoes_name = re.search(rf"\b{re.escape(folded(name))}\b", folded(text))
    if asks or is_longest or echoes_name or not name or text in _NO_ITEM:
        return 1 + (asks and not is_free_text) if below else 0
    return -1 if is_free_text else 0.5


def _is_measure(text: str) -> bool:
    return bool(QUANTITY.fullmatch(text) or DATE.fullmatch(text))


def _pattern(text: str) -> str:
    """Return a text's pattern, without its case or digits: P01 and p17 have the same."""
    return re.sub(r"\d+", "0", text.casefold())


def column_names(header: Record, subheaders: list[Record], keys: set[str]) -> list[str]:
    """Name each column: by the header, or as `Question - Item` where several share a question.

    A column also answers to any of its own headings that is wanted, in `keys`, and no other has.
    """
    if not subheaders:
        return header.cells
    headings = list(_headings(header, subheaders))
    taken = {folded(names[0]) for names in headings}
    owners = [key for names in headings for key in set(map(folded, names))]
    free = {key for key in keys - taken if owners.count(key) == 1}
    return [
        usual if folded(usual) in keys else next((n for n in others if folded(n) in free), usual)
        for usual, *others in headings
    ]


def _headings(header: Record, subheaders: list[Record]) -> Iterator[list[str]]:
    """Yield each column's usual name, followed by its other headings."""
    columns = list(zip_longest(header.cells, *(row.cells for row in subheaders), fillvalue=""))
    question = ""
    for at, (name, item, *rest) in enumerate(columns):
        question = name or question
        leads = at + 1 < len(columns) and not columns[at + 1][0] and columns[at + 1][1]
        if item and (not name or (leads and item not in _NO_ITEM)):
            yield [" - ".join(filter(None, [question, item])), name or f"column_{at + 1}", item]
        else:
            yield [name, item, *rest]
