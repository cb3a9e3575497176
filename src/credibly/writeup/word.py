"""A finished table as a Word file."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from credibly.display import plain
from credibly.storage import replacing
from credibly.tables.extras import library
from credibly.writeup.markup import TableText, typeset

_POINTS, _NOTE_POINTS = 10, 9
# In points: about the width of a character, a cell's margins, and the text of a page.
_CHARACTER, _MARGINS, _PAGE = 5.8, 14, 432


def write(layout: TableText, path: str | os.PathLike[str]) -> None:
    docx = library("docx", "word")
    points, centred = docx.shared.Pt, docx.enum.text.WD_ALIGN_PARAGRAPH.CENTER
    document = _new_document(docx)
    parts: list[Sequence[Sequence[str]]] = [
        [layout.header],
        *([typeset(row) for row in part] for part in layout.parts),
    ]
    columns = zip(*(row for part in parts for row in part), strict=True)
    widths = [_MARGINS + _CHARACTER * max(map(len, column)) for column in columns]
    table = document.add_table(0, len(widths))
    table.autofit = False
    for column, width in zip(table.columns, widths, strict=True):
        column.width = points(width * min(1, _PAGE / sum(widths)))
    for part in parts:
        for number, texts in enumerate(part):
            edges = ["top"] * (part is parts[0]) + ["bottom"] * (number == len(part) - 1)
            for at, (cell, text) in enumerate(zip(table.add_row().cells, texts, strict=True)):
                paragraph = cell.paragraphs[0]
                paragraph.alignment = centred if at else None
                paragraph.paragraph_format.space_after = points(1)
                paragraph.add_run(plain(text)).font.size = points(_POINTS)
                _rule(docx, cell, edges)
    note = document.add_paragraph()
    note.paragraph_format.space_before = points(4)
    note.add_run(plain(layout.note)).font.size = points(_NOTE_POINTS)
    with replacing(path) as draft:
        document.save(str(draft))


def _new_document(docx: Any) -> Any:
    """Return an empty document, without the template's date, author, statistics and preview."""
    document = docx.Document()
    properties, package = document.core_properties, document.part.package
    properties.author = properties.comments = ""
    properties.created = properties.modified = datetime.now(UTC).replace(microsecond=0)
    for key, relation in list(package.rels.items()):
        if relation.reltype.endswith(("/thumbnail", "/extended-properties")):
            del package.rels[key]
    # The template is of Word 2010, which later versions open in compatibility mode.
    for setting in document.settings.element.xpath("//*[@w:name='compatibilityMode']"):
        setting.set(docx.oxml.ns.qn("w:val"), "15")
    return document


def _rule(docx: Any, cell: Any, edges: list[str]) -> None:
    """Draw rules along some edges of a cell, in XML since python-docx has no call for it."""
    lines = "".join(f'<w:{edge} w:val="single" w:sz="6"/>' for edge in edges)
    borders = f"<w:tcBorders {docx.oxml.ns.nsdecls('w')}>{lines}</w:tcBorders>"
    cell._tc.get_or_add_tcPr().append(docx.oxml.parse_xml(borders))
