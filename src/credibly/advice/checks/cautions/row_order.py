"""Neighbouring rows that are alike, in a table that does not say what its order means."""

import numpy as np

from credibly.advice.checks.finding import Finding, Part, Pattern
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.mean.timeline import timeline_of
from credibly.advice.checks.protocol import Check, Verdict


@Check.of(Part.CAUTION)
def row_order(fitted: FittedModel) -> Verdict:
    """Caution if the lag-1 correlation is over three standard errors, and explains over 1%."""
    if isinstance(timeline := timeline_of(fitted), str):
        return timeline
    if timeline.time is not None or (fitted.formula and fitted.formula.serial):
        return "the rows have an order in time; see autocorrelation"
    if fitted.n < 12:
        return "there are too few rows"
    residuals = fitted.residuals
    correlation = float(residuals[1:] @ residuals[:-1]) / fitted.n
    if correlation < max(0.1, 3.0 / np.sqrt(fitted.n)):
        return None
    may_add = fitted.formula and fitted.formula.has_errors and not fitted.outcome.quantile
    return Finding(
        f"Neighbouring rows are alike: their residuals have a correlation of {correlation:.2f}. "
        "The table may be sorted by something that the model lacks, such as a place, a batch or "
        "time.",
        "If it is a place or a batch, add it to the model. If it is time, "
        + "add ar() to take the rows as they come, or " * bool(may_add)
        + "name its column as the order.",
        check_options={"order": "day"},
        picture=Pattern("Row", np.arange(1.0, fitted.n + 1), residuals, joined=True),
    )
