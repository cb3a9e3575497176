"""Whether a predictor's effect bends in a way that the formula does not allow."""

import numpy as np

from credibly.arrays import Floats
from credibly.evaluate.checks.added_terms import AddedTerms
from credibly.evaluate.checks.case import Case, Test
from credibly.evaluate.checks.finding import Finding, Pattern
from credibly.evaluate.views.predictors import Predictor
from credibly.formula.bases import natural_splines
from credibly.formula.nodes import Call, Name, names_in

ALL_ROWS = False
# 1 is a logarithm and 2 a parabola; the others are natural splines of so many columns.
_SIZES = (1, 2, 4, 8)
_ROWS_PER_COLUMN = 12
_SKEWED = 0.5


def prepare(case: Case) -> Test | str:
    predictors = {
        v.predictor.name: v.predictor for v in case.variables if not v.predictor.is_factor
    }
    options = [
        (predictor, size, columns)
        for predictor in predictors.values()
        for size in _SIZES
        if size <= 2 or size * _ROWS_PER_COLUMN <= case.n
        if (columns := _curves(predictor, size)) is not None
    ]
    added = AddedTerms(case, [columns for *_, columns in options])
    if not added.usable:
        return "no predictor has enough distinct values"

    def finding(candidate: int) -> Finding:
        predictor, size, _ = options[added.usable[candidate]]
        gain, share = added.gain_and_share(candidate)
        return Finding(
            "nonlinearity",
            f"The relation of {case.label} to {predictor.name} bends in a way that the model "
            f"misses: a curve accounts for {share:.0%} of what is left unexplained. Predictions "
            f"are too high at some values of {predictor.name} and too low at others.",
            f"Let {predictor.name} have a curve.",
            case.remedy({"formula": _curved(case, predictor, size)}),
            gain,
            Pattern(predictor.name, predictor.values, case.residuals),
        )

    names = dict.fromkeys(options[number][0].name for number in added.usable)
    return Test(f"curves in {', '.join(names)}", added.statistic, finding)


def _curves(predictor: Predictor, size: int) -> Floats | None:
    if len(predictor.distinct) <= max(size, 2):
        return None
    x = (predictor.values - predictor.values.mean()) / predictor.values.std()
    if size == 1:
        # A logarithm suits a predictor that is bunched against its lower end.
        if np.mean(x**3) < _SKEWED:
            return None
        return np.log(predictor.values if predictor.values.min() > 0 else x - x.min() + 0.1)[
            :, None
        ]
    if size == 2:
        return np.column_stack([x, x * x])
    knots = np.quantile(x, np.linspace(0, 1, size + 1))
    return natural_splines(x, knots.tolist()) if (np.diff(knots) > 0).all() else None


def _curved(case: Case, predictor: Predictor, size: int) -> str:
    """The curve replaces a plainer one in the same column."""
    name = Name(predictor.name)
    if size == 1 and predictor.values.min() > 0:
        return f". ~ . + log({name})"
    size = 4 if size == 1 else size
    own = [
        term[0]
        for term in (case.formula.mean.terms if case.formula else ())
        if len(term) == 1 and names_in(term[0]) == [predictor.name]
        if term[0] == name
        or (isinstance(term[0], Call) and term[0].function in {"poly", "ns", "bs"})
    ]
    is_crossed = case.formula and any(len(t) > 1 and name in t for t in case.formula.mean.terms)
    if is_crossed and size == 2:
        return f". ~ . + I(center({name})^2)"
    removed = "" if is_crossed else "".join(f" - {node}" for node in own)
    return f". ~ .{removed} + {'poly' if size == 2 else 'ns'}({name}, {size})"
