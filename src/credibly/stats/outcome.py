"""What a score was computed on, so that two scores can be told to be comparable."""

from dataclasses import dataclass

import pandas as pd

from credibly.arrays import Floats


@dataclass(frozen=True, eq=False)
class Outcome:
    """The observed outcome of some rows.

    `label` and `values` are on the model's scale, such as `log(y)`. `column` and `raw` are the
    table's own, and `log_jacobian` is log |d values / d raw|, or None where the transform is
    not one-to-one and smooth. `weights` are frequencies; None means that every row counts once.
    """

    index: pd.Index
    label: str
    values: Floats
    column: str
    raw: Floats
    log_jacobian: Floats | None
    discrete: bool = False
    weights: Floats | None = None
