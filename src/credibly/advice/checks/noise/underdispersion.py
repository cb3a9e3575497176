"""Counts that vary less than the model expects."""

import numpy as np

from credibly.advice.checks.finding import Finding, Part
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.noise import counts
from credibly.advice.checks.protocol import Check, Test, Verdict
from credibly.families import FOR_OUTCOMES


@Check.of(Part.NOISE, on=("main",))
def underdispersion(fitted: FittedModel) -> Verdict:
    """Test whether the squared Pearson residuals are too small."""
    if reason := counts.reason_to_skip(fitted) or fitted.overfitting:
        return reason
    spread, ratio = counts.spread_statistic(fitted), counts.variance_ratio(fitted)

    def finding(_: int) -> Finding:
        message = (
            f"{fitted.label} varies only {ratio:.0%} as much around its predictions as the model "
            "expects. Intervals for new rows are too wide, and wide intervals can hide effects."
        )
        advice = "If the counts have a ceiling, use y | trials(n) with the binomial family."
        remedy, has_few_values = None, len(np.unique(fitted.point.y)) <= 12 and not fitted.offsets
        own, narrow = fitted.fit and fitted.fit.model.family, FOR_OUTCOMES["narrow counts"]
        # A model of extra zeros would lose them in the other family for counts.
        families = [narrow] * bool(own and own is not narrow and not own.zero_parameter)
        families += [FOR_OUTCOMES["ratings"]] * has_few_values
        if fitted.point.family.kind == "trials":
            advice = "Check the numbers of trials, and whether counts were averaged or fixed."
        elif remedy := fitted.other_family(*families):
            advice = f"Use the {remedy.family} family, which learns the spread. {advice}"
        return Finding(message, advice, remedy, "rootogram")

    gain = counts.quasi_gain(fitted) if ratio < 1 else 0.0
    return Test("squared Pearson residuals", lambda sets: -spread(sets), lambda _: gain, finding)
