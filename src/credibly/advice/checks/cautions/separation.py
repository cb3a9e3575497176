"""Predictors that tell some rows' outcomes for certain, which leaves an effect to the prior."""

import numpy as np

from credibly.advice.checks.finding import Finding, Part
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.protocol import Check, Verdict
from credibly.arrays import Bools, Floats


@Check.of(Part.CAUTION)
def separation(fitted: FittedModel) -> Verdict:
    """Look for separation by a level, by a cut in a number, or by the linear predictor."""
    point, formula = fitted.point, fitted.formula
    if formula is None or not point.discrete or point.family.has_categories:
        return "this is for counts and yes-or-no outcomes, with a formula"
    if point.family.positive:
        return "a hurdle's zeros have a formula of their own"
    is_bounded = point.family.counts_successes
    some = point.y > 0
    short = point.y < np.ravel(point.parameters.trials) if is_bounded else np.ones(fitted.n, bool)
    if not (where := _where(fitted, some, short)):
        return None
    return Finding(
        f"{where}. The data then give an effect's direction, but set no limit to its size: that "
        "comes from the prior.",
        "Report the direction and the predicted values, and choose that prior with care. Make "
        "sure that no predictor was derived from the outcome.",
        picture="intervals",
    )


def _where(fitted: FittedModel, some: Bools, short: Bools) -> str | None:
    """Say which predictor separates the rows with `some` events from those `short` of all."""
    assert fitted.formula is not None
    if not (some.any() and short.any()):
        return None
    for variable in fitted.variables:
        predictor, columns = variable.predictor, variable.columns
        if (variable.node,) not in fitted.terms.terms:
            continue
        if predictor.has_few_values(2) and columns.shape[1] >= len(predictor.distinct) - 1:
            for rows, words in ((some, "never"), (short, "always")):
                if not (counts := np.bincount(predictor.codes, rows)).all():
                    level = predictor.describe(predictor.distinct[counts.argmin()])
                    return f"Where {predictor.name} is {level}, the event {words} happens"
        elif columns.shape[1] == 1 and _splits(columns[:, 0], some, short):
            return f"A cut in {variable.node} splits the rows with the event from those without"
    if not fitted.formula.has_levels and _splits(fitted.point.parameters.eta[:, 0], some, short):
        return "Together, the predictors split the rows with the event from those without"
    return None


def _splits(x: Floats, some: Bools, short: Bools) -> bool:
    is_apart = x[some].min() >= x[short].max() or x[short].min() >= x[some].max()
    return bool(is_apart and np.ptp(x) > 0)
