"""The distribution of each incomplete column: as it was observed, and as it was drawn."""

from dataclasses import dataclass

import numpy as np

from credibly.arrays import Floats
from credibly.errors import ModelError, did_you_mean, listing, quoted
from credibly.predict.covariates import Covariate
from credibly.regression import Fit

_FEW_VALUES = 12


@dataclass(frozen=True, eq=False)
class Imputed:
    """A column's `observed` values, and its `drawn` ones as tables x missing cells."""

    column: Covariate
    observed: Floats
    drawn: Floats

    @property
    def levels(self) -> Floats | None:
        """The values that it takes, or None if they are many numbers."""
        values = np.unique(np.r_[self.observed, self.drawn.ravel()])
        return values if self.column.is_factor or len(values) <= _FEW_VALUES else None

    def shares(self, levels: Floats) -> tuple[Floats, Floats]:
        """Return each level's share of the observed values, and of each table's drawn ones."""
        observed = (self.observed[:, None] == levels).sum(axis=0) / max(len(self.observed), 1)
        return observed, np.array([(each[:, None] == levels).mean(axis=0) for each in self.drawn])


def imputed_columns(fit: Fit, name: str | None) -> list[Imputed]:
    """Return the column of that name, or else every imputed one, the emptiest first."""
    if (own := getattr(fit, "imputations", None)) is None:
        raise ModelError("This plot needs a fit in which values were imputed, with impute=True.")
    names = sorted(own.masks, key=lambda each: -own.masks[each].sum())
    if name is not None and name not in names:
        raise ModelError(
            f"No value of {quoted(name)} was imputed.{did_you_mean(str(name), names)} The imputed "
            f"columns are {listing(names)}."
        )
    found = []
    for each in names if name is None else [name]:
        column = Covariate.of_value(each, fit.design.kinds[each], fit.frame.scope.columns[each])
        rows, values, _ = own.cells[each]
        found.append(
            Imputed(column, column.values[~own.masks[each]], values[:, fit.frame.used[rows]])
        )
    return found
