"""Telling a table of counts from a survey's weights, where both are large whole numbers.

If few of a table's counts are small, it has a row for nearly every cell that can occur (Good,
1953). So each pattern of the predictors comes with several outcomes, those lie on a grid, and how
common a cell is shows in its count. In a survey it shows in the number of rows.
"""

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.errors import DataError
from credibly.formula import Frame
from credibly.predict.covariates import numbers_of
from credibly.stats.distinct import joint_codes

# So few rows could be the cells of any table, and such small counts could be repeats of any rows.
_FEWEST_ROWS, _LEAST_MEAN, _LEAST_DECILE = 30, 10, 3


def refuse_survey_weights(frame: Frame, name: object) -> None:
    """Raise if the frequency weights of a frame's rows look like those of a survey."""
    weights = frame.rows.weights
    if weights is None or len(weights) < _FEWEST_ROWS or weights.mean() < _LEAST_MEAN:
        return
    if np.quantile(weights, 0.1) < _LEAST_DECILE or not (sign := _sign_of_a_survey(frame, weights)):
        return
    column = repr(name) if isinstance(name, str) else "'COLUMN'"
    raise DataError(
        f"These weights look like a survey's: they make {weights.sum():,.0f} observations of "
        f"{len(weights):,} rows, and {sign}. As counts, they would make intervals at least "
        f"{np.sqrt(weights.mean()):,.0f} times too narrow. Use survey=Survey(weights={column}), "
        "with any strata and clusters. If each row really was observed that often, say so with "
        "survey=False."
    )


def _sign_of_a_survey(frame: Frame, weights: Floats) -> str | None:
    """Return what shows that the rows are no table summed into cells, if anything does."""
    formula, y = frame.formula, frame.rows.observed
    columns = {name: numbers_of(value) for name, value in frame.scope.columns.items()}
    patterns = joint_codes([columns[name] for name in formula.columns], len(y))
    cells = joint_codes(columns.values(), len(y))
    rows = np.bincount(cells)
    pattern_of = patterns[np.unique(cells, return_index=True)[1]]
    outcomes = np.bincount(pattern_of)
    if np.mean(outcomes[pattern_of] == 1) > 0.5 and len(rows) >= _FEWEST_ROWS:
        return "most values of the predictors come with a single outcome"
    values = np.unique(y)
    is_fine = len(values) > max(len(rows) / 2, _FEWEST_ROWS)
    if is_fine and 2 * len(values) * np.quantile(np.diff(values), 0.05) < np.ptp(values):
        return "few rows share a value of the outcome"

    def spread(sizes: Floats | Ints) -> float:
        """Return the sum of squares of the cells' log sizes, within the predictors' patterns."""
        logs = np.log(sizes)
        return float(np.sum((logs - (np.bincount(pattern_of, logs) / outcomes)[pattern_of]) ** 2))

    # A table that was summed by further columns repeats a cell, but all its outcomes as often.
    repeats_unevenly = spread(rows) > spread(np.bincount(cells, weights) / rows) / 4 + 1e-9
    shares_a_weight = np.unique(weights, return_counts=True)[1].max() > 0.4 * len(y)
    if repeats_unevenly or (shares_a_weight and len(y) > 2 * len(rows)):
        return "rows with the same values have not been summed into one"
    return None
