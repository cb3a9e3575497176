"""A number such as -999, far from the rest of its column, that may mean "missing"."""

import numpy as np

from credibly.advice.checks.finding import Finding, Part, Pattern
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.protocol import Check, Verdict
from credibly.arrays import Floats
from credibly.errors import counted

_NINES = [10.0**digits - 1 for digits in range(1, 10)]
_CODES = {*_NINES, *(-nines for nines in _NINES), 99.9, 999.9, -99.9, -999.9, -1.0}


@Check.of(Part.CAUTION)
def missing_code(fitted: FittedModel) -> Verdict:
    """Look for a common code at either end of the outcome and of each numeric predictor."""
    predictors = [variable.predictor for variable in fitted.variables] if fitted.formula else []
    columns = {p.name: p.values for p in predictors if p.kind == "number" and not p.is_factor}
    if not fitted.point.family.has_categories:
        columns[fitted.outcome.column] = fitted.at_rows(fitted.outcome.raw)
    for name, values in columns.items():
        for code in (float(values.min()), float(values.max())):
            if code in _CODES and _stands_apart(code, values):
                rest = values[values != code]
                return Finding(
                    f"{name} is {code:.10g} in {counted(len(values) - len(rest), 'row')}, and "
                    f"otherwise runs from {rest.min():.4g} to {rest.max():.4g}. That may be a code "
                    "for a missing value, which the model takes as a number.",
                    "If it is, make those cells empty, and fit again.",
                    picture=Pattern(name, values, fitted.residuals),
                )
    return None


def _stands_apart(code: float, values: Floats) -> bool:
    rest = values[values != code]
    count, is_digit = len(values) - len(rest), abs(code) < 10
    # A short code is also an ordinary number, so it must recur.
    if not len(rest) or not np.ptp(rest) or (is_digit and count < 3):
        return False
    gap = np.abs(rest - code).min()
    if code < 0 <= rest.min() and count > 1 and (gap > 2 or not is_digit):
        return True
    return bool(gap > max(2, np.ptp(rest) * (0.75 if is_digit else 0.5)))
