"""Whether neighbouring rows are alike, in a table that does not say what its order means."""

import numpy as np
import pandas as pd

from credibly.advice.checks.finding import Finding, Pattern
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.timeline import timeline_of

_FEWEST_ROWS = 12
# Beyond chance, in standard errors; and enough to explain 1% of the variance.
_LEAST_Z, _LEAST_CORRELATION = 3.0, 0.1


def row_order(fitted: FittedModel, labels: pd.Index) -> Finding | str | None:
    if isinstance(timeline := timeline_of(fitted), str):
        return timeline
    if timeline.time is not None or (fitted.formula and fitted.formula.ar):
        return "the rows have an order in time; see autocorrelation"
    if fitted.n < _FEWEST_ROWS:
        return "there are too few rows"
    residuals = fitted.residuals
    correlation = float(residuals[1:] @ residuals[:-1]) / fitted.n
    if correlation < max(_LEAST_CORRELATION, _LEAST_Z / np.sqrt(fitted.n)):
        return None
    return Finding(
        "row_order",
        f"Neighbouring rows are alike: their residuals have a correlation of {correlation:.2f}. "
        "The table may be sorted by something that the model lacks, such as a place, a batch or "
        "time.",
        "If it is a place or a batch, add it to the model. If it is time, "
        + "add ar() to take the rows as they come, or " * bool(fitted.formula)
        + "name its column as the order.",
        check_options={"order": "day"},
        picture=Pattern("Row", np.arange(1.0, fitted.n + 1), residuals, joined=True),
    )
