"""Rows that were dropped for missing values, and are many or unlike the rest."""

from credibly.advice.checks.finding import Finding, Part
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.protocol import Check, Verdict
from credibly.missing.dropped import dropped_rows_caution


@Check.of(Part.CAUTION)
def dropped_rows(fitted: FittedModel) -> Verdict:
    """Caution if a tenth of the rows were dropped, or fewer that differ from the rest."""
    if (fit := fitted.fit) is None:
        return "another sampler's draws do not say which rows were dropped"
    if (message := dropped_rows_caution(fit.frame)) is None:
        return None
    return Finding(
        message,
        "Report how many rows were dropped. Where the outcome itself is missing, put whatever "
        "predicts that in the model.",
        picture="intervals",
    )
