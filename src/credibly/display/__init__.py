"""Numbers and tables as text or HTML. Nothing here knows what they mean."""

from credibly.display.blocks import END_OF_LIST, Block, Code, Grid, Heading, Text, warning
from credibly.display.html import to_html
from credibly.display.labels import Labels
from credibly.display.numbers import (
    fixed,
    matching,
    percent,
    probability,
    significant,
    with_interval,
)
from credibly.display.printable import Printable, Table
from credibly.display.text import message_to_text, plain, to_text

__all__ = [
    "END_OF_LIST",
    "Block",
    "Code",
    "Grid",
    "Heading",
    "Labels",
    "Printable",
    "Table",
    "Text",
    "fixed",
    "matching",
    "message_to_text",
    "percent",
    "plain",
    "probability",
    "significant",
    "to_html",
    "to_text",
    "warning",
    "with_interval",
]
