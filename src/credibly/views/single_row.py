"""One row's predictive distribution against its observed value."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.errors import DataError, listing, quoted
from credibly.scoring.censored import require_exact
from credibly.scoring.metrics import draws_of
from credibly.scoring.scorable import Scorable, predictions_of
from credibly.stats import crps
from credibly.views.fitted import MOST_CELLS


@dataclass(frozen=True, eq=False)
class RowForecast:
    """One row's forecast, whose distribution function is `predicted[i]` from `x[i]` to the next."""

    label: str
    row: Any
    y: float
    x: Floats
    predicted: Floats
    crps: float

    @property
    def observed(self) -> Floats:
        return (self.x >= self.y) * 1.0


def row_forecast(model: Scorable, row: Any, data: Any, of: str, seed: int | None) -> RowForecast:
    predictions = predictions_of(model, data, seed)
    outcome = predictions.outcome
    labels = outcome.index.to_flat_index()
    matches = np.array([0]) if row is None else np.flatnonzero(labels.isin([row]))
    if len(matches) != 1:
        raise DataError(
            f"{len(matches) or 'No'} complete rows are labelled {quoted(row)}. row= takes a label "
            f"that the table's index has once, and it has {listing(labels, most=5)}."
        )
    position = int(matches[0])
    if outcome.censored[position]:
        require_exact(outcome, "The CRPS")
    source = draws_of(predictions, of)
    if position * source.draws > MOST_CELLS:
        # Reaching the row would mean simulating all those before it.
        alone = source.table[source.usable].iloc[[position]]
        draws = draws_of(predictions_of(model, alone, seed), of).values[:, 0]
    else:
        everyone = np.arange(len(labels))
        found = (values[everyone[block] == position] for block, values in source.source())
        draws = next(values[0] for values in found if len(values))
    y = float(outcome.values[position])
    low, high = np.quantile(draws, [0.001, 0.999])
    low, high = min(low, y), max(high, y)
    ends = low - 0.05 * (high - low), high + 0.05 * (high - low)
    x = np.unique(np.r_[ends, y, np.clip(draws, *ends)])
    predicted = np.searchsorted(np.sort(draws), x, side="right") / len(draws)
    score = float(crps(draws, y))
    return RowForecast(outcome.label, labels[position], y, x, predicted, score)
