"""The rows of a fit's table that have the predictors, and lack only the outcome."""

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, Ints
from credibly.errors import DataError
from credibly.fitting.inputs import weights_in
from credibly.formula import Design, Frame
from credibly.tables import get_column


def lacking_only_the_outcome(design: Design, frame: Frame, weights: Floats | None) -> Bools:
    """Return a mask of the rows that were dropped, though the model can predict them.

    A row with a level that no fitted row has, or with no weight, is not among them.
    """
    found, table, formula = ~frame.used, frame.table, design.formula
    if not found.any():
        return found
    if weights is not None:
        found &= weights > 0

    def values(name: str) -> Floats:
        return get_column(table, name, as_labels=design.kinds[name] == "label").values

    left = [name for name in formula.left_columns if name not in formula.upper_columns]
    found &= np.any([np.isnan(values(name)) for name in left], axis=0)
    for name in design.columns_needed(outcome=False):
        found &= np.isfinite(own := values(name))
        if design.kinds[name] == "label" and name in formula.predictor_columns:
            found &= np.isin(own, own[frame.used])
    candidates = np.flatnonzero(found)
    found[candidates] = False
    found[_predictable(design, table, candidates)] = True
    return found


def table_weights(weights: str | Floats | None, frame: Frame) -> Floats | None:
    """Return a fit's weight for every row of its table, from its design, a column or an array."""
    if frame.sampling is not None:
        return frame.sampling.weights
    return weights_in(weights, frame.table) if isinstance(weights, str) else weights


def _predictable(design: Design, table: pd.DataFrame, rows: Ints) -> Ints:
    """Return those of some rows at which the formula is defined, by halving any set that fails."""
    if not len(rows):
        return rows
    try:
        trials = design.apply(table.iloc[rows], groups=False).rows.response.trials
    except DataError:
        halves = np.array_split(rows, 2) if len(rows) > 1 else [rows[:0]]
        return np.concatenate([_predictable(design, table, half) for half in halves])
    return rows if trials is None else rows[trials > 0]
