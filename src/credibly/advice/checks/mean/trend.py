"""A trend over time that the model lacks, and that a predictor takes the credit for."""

from functools import partial

import numpy as np

from credibly.advice.checks.column_roles import is_period
from credibly.advice.checks.finding import Finding, Part, Pattern
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.mean.added_terms import AddedTerms
from credibly.advice.checks.mean.timeline import as_number
from credibly.advice.checks.protocol import Check, Test, Verdict
from credibly.advice.checks.remedy import Remedy
from credibly.arrays import Floats


@Check.of(Part.MEAN, on=("main",), precedes=("autocorrelation",))
def trend(fitted: FittedModel) -> Verdict:
    """Add each unused column of periods that goes with the predictors, as in a stepped wedge."""
    times = [
        column
        for column in fitted.unused_columns
        if fitted.formula and is_period(column)
        if np.sum(fitted.projected(fitted.point.direction(x := _line(column.name, fitted))) ** 2)
        < 0.9 * np.sum(fitted.point.direction(x) ** 2)
    ]
    added = AddedTerms(fitted, [partial(_line, time.name) for time in times])
    if not added.usable:
        return "no unused column of periods goes with the predictors"

    def finding(candidate: int) -> Finding:
        time = times[added.usable[candidate]]
        return Finding(
            f"{fitted.label} drifts with {time.name}, which the model lacks, and so do the "
            "predictors. Their effects take the credit for that trend.",
            f"Add {time.name}, so that rows are compared at the same time.",
            fitted.remedy(Remedy().add(as_number(time))),
            Pattern.along(time, fitted.residuals),
        )

    names = ", ".join(times[number].name for number in added.usable)
    return Test(f"along {names}", added.statistic, added.gain, finding, added.harms)


def _line(name: str, fitted: FittedModel) -> Floats:
    time = fitted.column(name)
    return (time.values - time.values.mean())[:, None] / time.spread
