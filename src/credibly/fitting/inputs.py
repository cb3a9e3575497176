"""The checks that a formula, its table and its weights pass on their way into a model."""

from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Floats
from credibly.errors import DataError, quoted
from credibly.fitting.survey import Survey
from credibly.formula import Formula, ParsedFormula
from credibly.formula.resolving import resolve
from credibly.tables import as_table, get_column

MAX_TOTAL_WEIGHT = 1e12
# Squares of the data, and of the ratio of two columns' scales, must stay finite.
_SIZE_LIMIT = 1e70


def read_inputs(
    parsed: ParsedFormula, data: Any, weights: Any, survey: Survey | None = None
) -> tuple[Formula, pd.DataFrame, Floats | None]:
    """Return the formula, a snapshot of the table, and each row's weight (NaN if missing)."""
    weight_columns = [weights] if isinstance(weights, str) else survey.columns if survey else []
    labels = (survey or Survey()).with_labels(parsed.label_columns, parsed.columns)
    table = as_table(data, [*parsed.columns, *weight_columns], labels)
    formula = resolve(parsed, [name for name in table.columns if name not in weight_columns])
    return formula, table, None if weights is None else weights_in(weights, table)


def weights_in(weights: Any, table: pd.DataFrame) -> Floats:
    """Return each row's weight, from a column's name or an array."""
    if isinstance(weights, str):
        column = get_column(table, weights)
    elif np.asarray(weights, dtype=object).ndim != 1 or len(weights) != len(table):
        raise DataError(
            f"weights must be a column's name, or one number for each of the {len(table):,} rows."
        )
    else:
        column = get_column(as_table({"weights": _in_table_order(weights, table.index)}), "weights")
    if column.kind not in {"number", "boolean"}:
        raise DataError("The weights must be numbers. Convert the column, or name another.")
    values = column.values.copy()
    _refuse((values < 0) | np.isinf(values), values, table, "Weights must be finite and 0 or more.")
    return values


def weights_of_new_rows(fitted_with: Any, table: pd.DataFrame) -> Floats | None:
    """Return new rows' weights, if they have the column that the fit was weighted by."""
    if not (isinstance(fitted_with, str) and fitted_with in table.columns):
        return None
    weights = weights_in(fitted_with, table)
    require_frequencies(weights, table)
    return weights


def _in_table_order(weights: Any, index: pd.Index) -> Any:
    if not isinstance(weights, pd.Series) or weights.index.equals(index):
        return weights
    if weights.index.is_unique and index.is_unique and index.isin(weights.index).all():
        return weights.reindex(index)
    raise DataError(
        "The weights are a Series whose index is not the table's. To match them by position, "
        "pass weights.to_numpy()."
    )


def require_frequencies(weights: Floats, table: pd.DataFrame) -> None:
    _refuse(
        weights % 1 > 0,
        weights,
        table,
        "A weight counts how often its row was observed, as a whole number. For a survey's "
        "weights, use survey=Survey(weights='COLUMN'). For precision weights, use ols.",
    )
    if np.nansum(weights) > MAX_TOTAL_WEIGHT:
        raise DataError(
            f"The weights add up to {np.nansum(weights):.3g} observations, and the limit is "
            f"{MAX_TOTAL_WEIGHT:.0e}. Check that they are counts."
        )


def _refuse(bad: Any, weights: Floats, table: pd.DataFrame, rule: str) -> None:
    if bad.any():
        row = bad.argmax()
        raise DataError(f"The weight of row {quoted(table.index[row])} is {weights[row]:g}. {rule}")


def require_computable(names: list[str], peaks: Floats) -> None:
    for name, peak in zip(names, peaks, strict=True):
        if peak and not 1 / _SIZE_LIMIT < peak < _SIZE_LIMIT:
            raise DataError(
                f"The largest value of {quoted(name)} is {peak:.3g}; it must lie between "
                f"{1 / _SIZE_LIMIT:g} and {_SIZE_LIMIT:g}. Change the column's units, or look for "
                "a code that stands for a missing value."
            )
