"""The arguments that `credibly fit` and `credibly predict` share."""

from typing import Annotated

import typer

Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA", help="A file, - for standard input, or a shipped data set: kidiq."
    ),
]
Missing = Annotated[
    list[str] | None,
    typer.Option(metavar="CODE", help="A code for a missing value, such as -200. Repeatable."),
]
Sep = Annotated[str | None, typer.Option(help="The file's separator, if unclear.")]
Decimal = Annotated[str | None, typer.Option(help="Its decimal mark, if unclear.")]
Encoding = Annotated[str | None, typer.Option(help="Its encoding, if not UTF-8, such as cp1252.")]
Sheet = Annotated[str | None, typer.Option(help="A workbook's sheet, by name.")]
