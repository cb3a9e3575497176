"""The arguments of `credibly predict`."""

from typing import Annotated

import typer

from credibly.cli.arguments import Data, Decimal, Encoding, Missing, Saved, Seed, Sep, Sheet
from credibly.errors import CrediblyError


def predict(
    saved: Saved,
    data: Data,
    out: Annotated[
        str | None, typer.Option(metavar="OUT.csv", help="Write here instead of printing.")
    ] = None,
    width: Annotated[
        float | None, typer.Option(help="The probability between lower and upper; 0.95 by default.")
    ] = None,
    expected: Annotated[
        bool, typer.Option("--expected", help="Describe each row's mean, without the noise.")
    ] = False,
    groups: Annotated[
        bool, typer.Option(help="Use each row's group and series, or else a typical group.")
    ] = True,
    new_groups: Annotated[
        bool, typer.Option("--new-groups", help="Predict for the whole population of groups.")
    ] = False,
    seed: Seed = None,
    missing: Missing = None,
    sep: Sep = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
) -> None:
    """Predict each row from a saved fit, as CSV.

    The table's own columns are followed by mean, sd, median, lower and upper, in the units of the
    outcome's column. An outcome in categories gets its mode and that one's probability, or with
    --expected a line for each. A row that cannot be predicted is left empty, with the reason.

    \b
    Examples:
      credibly fit kidiq "kid_score ~ mom_hs + mom_iq" --save fit.nc
      credibly predict fit.nc kidiq --out predicted.csv
      credibly predict fit.nc kidiq --expected --width 0.5
    """
    if new_groups and not groups:
        raise CrediblyError("Give --new-groups or --no-groups, not both.")
    from credibly.cli.prediction import write_predictions
    from credibly.cli.sources import Reading

    reading = Reading(sep, decimal, encoding, sheet, tuple(missing or ()))
    which = "new" if new_groups else groups
    write_predictions(
        reading, saved, data, out, width=width, expected=expected, groups=which, seed=seed
    )
