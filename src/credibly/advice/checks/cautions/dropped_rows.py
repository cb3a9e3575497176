"""Rows that were dropped for missing values, and are many or unlike the rest."""

from credibly.advice.checks.finding import Finding, Part
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.protocol import Check, Verdict
from credibly.advice.checks.remedy import Remedy
from credibly.missing.dropped import dropped_rows_caution, imputing_would_help


@Check.of(Part.CAUTION)
def dropped_rows(fitted: FittedModel) -> Verdict:
    """Caution if a tenth of the rows were dropped, or fewer that differ from the rest."""
    if (fit := fitted.fit) is None:
        return "another sampler's draws do not say which rows were dropped"
    if (message := dropped_rows_caution(fit.frame)) is None:
        return None
    remedy = fitted.remedy(Remedy().using(impute=True)) if imputing_would_help(fit.frame) else None
    advice = "Imputing the missing predictors would use their rows."
    if remedy is None:
        advice = "Report their number, and put whatever predicts a missing value in the model."
    return Finding(message, advice, remedy, picture="intervals")
