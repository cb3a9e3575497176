"""The arguments that several commands share."""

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
Saved = Annotated[str, typer.Argument(metavar="FIT.nc", help="A file that fit --save wrote.")]
Seed = Annotated[
    int | None, typer.Option(min=0, help="Makes the draws repeatable. A saved fit has its own.")
]
Scale = Annotated[
    str | None,
    typer.Option(help="The effects' scale: difference, ratio, odds_ratio or hazard_ratio."),
]
Original = Annotated[
    bool, typer.Option("--original", help="Answer in the units of y, for log(y) or sqrt(y).")
]
Horizon = Annotated[
    float | None,
    typer.Option(metavar="TIME", help="For survival, compare the mean time up to this one."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
