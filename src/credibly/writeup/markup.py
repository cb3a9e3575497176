"""A finished table as Markdown, LaTeX or HTML, in which users' text stays text."""

import re
import warnings
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from credibly.display import plain
from credibly.errors import listing
from credibly.writeup.latex_text import SCRIPT_MACRO, beyond_pdflatex, to_latex

MINUS = "\N{MINUS SIGN}"
_SIGN = re.compile(r"(?:^|(?<=[\[ ])|(?<=\de))-(?=\d)")
# An underscore inside a word is no emphasis.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|#~$&^@{}]|(?<![^\W_])_|_(?![^\W_])")
_INTERVAL = re.compile(r"\[[-+.\de]+, [-+.\de]+\]")
# In characters: a longer name is wrapped, or it would push the numbers off the page.
_LONGEST_NAME = 45


class TableText(NamedTuple):
    """Rows of text in `parts`, which rules set apart. The first cell of a row names it."""

    header: Sequence[str]
    parts: Sequence[Sequence[Sequence[str]]]
    note: str


def typeset(row: Sequence[str]) -> list[str]:
    """Return a row with true minus signs in its numbers."""
    return [row[0], *(_SIGN.sub(MINUS, cell) for cell in row[1:])]


def markdown(layout: TableText) -> str:
    def text(cell: str) -> str:
        return cell if _INTERVAL.fullmatch(cell) else _MARKDOWN.sub(r"\\\g<0>", plain(cell))

    rows = [list(map(text, row)) for part in [[layout.header], *layout.parts] for row in part]
    first, *widths = (max(3, *map(len, column)) for column in zip(*rows, strict=True))
    rows.insert(1, [":".ljust(first, "-"), *(":".rjust(width, "-") for width in widths)])
    lines = (" | ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in rows)
    return "".join(f"| {line} |\n" for line in lines) + f"\n{text(layout.note)}\n"


def latex(layout: TableText) -> str:
    rows = [layout.header, *(row for part in layout.parts for row in part)]

    def line(row: Sequence[str]) -> str:
        name, *rest = map(to_latex, row)
        if len(row[0]) > _LONGEST_NAME:
            name = rf"\parbox[b]{{0.4\linewidth}}{{\raggedright\strut {name}}}"
        return " & ".join([name, *rest]) + r" \\"

    lines = [rf"\begin{{tabular}}{{l{'c' * (len(layout.header) - 1)}}}", r"\toprule"]
    lines.append(line(layout.header))
    for part in layout.parts:
        lines += [r"\midrule", *(line(typeset(row)) for row in part)]
    note = rf"\par\smallskip{{\footnotesize {to_latex(layout.note)}\par}}"
    if others := beyond_pdflatex(" ".join([*(cell for row in rows for cell in row), layout.note])):
        lines.insert(0, SCRIPT_MACRO)
        warnings.warn(
            f"pdflatex has no font for {listing(others)}, and will print the Unicode numbers in "
            "their place. Use XeLaTeX or LuaLaTeX with a font that has them, or for Cyrillic load "
            "fontenc with T2A. labels= can give other names.",
            stacklevel=3,
        )
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", note, ""])


def html(layout: TableText) -> str:
    def cell(tag: str, text: str, style: str, more: str = "") -> str:
        return f'<{tag}{more} style="padding:.15em .7em;{style}">{escape(plain(text))}</{tag}>'

    def row(name: str, *rest: str) -> str:
        first = cell("th", name, "text-align:left;font-weight:normal", ' scope="row"')
        others = (cell("td", text, "text-align:center;white-space:nowrap") for text in rest)
        return f"<tr>{first}{''.join(others)}</tr>\n"

    rule = 'style="border-top:1px solid"'
    head = "".join(cell("th", text, "text-align:center", ' scope="col"') for text in layout.header)
    bodies = "".join(
        f"<tbody {rule}>\n{''.join(row(*typeset(each)) for each in part)}</tbody>\n"
        for part in layout.parts
    )
    # With no width of its own, the note wraps at that of the columns.
    small = "text-align:left;font-size:smaller;max-width:0"
    note = cell("td", layout.note, small, f' colspan="{len(layout.header)}"')
    # The two classes stop a notebook from typesetting a name such as $x$.
    return (
        '<table class="tex2jax_ignore mathjax_ignore" style="border-collapse:collapse">\n'
        f"<thead {rule}><tr>{head}</tr></thead>\n{bodies}"
        f"<tfoot {rule}><tr>{note}</tr></tfoot>\n</table>\n"
    )
