"""Whether counts, or estimates with known standard errors, vary more than the model allows."""

from collections.abc import Sequence

import numpy as np

from credibly.advice.checks import counts, heterogeneity
from credibly.advice.checks.finding import Finding
from credibly.advice.checks.fitted_model import FittedModel, Test
from credibly.advice.checks.remedy import Remedy
from credibly.display import significant
from credibly.families import Family

ALL_ROWS = True


def prepare(fitted: FittedModel) -> Test | str:
    if fitted.formula and fitted.formula.se:
        return heterogeneity.prepare(fitted)
    if not counts.has_room_to_vary(fitted):
        return "this is for counts"

    families = fitted.point.remedies.get("overdispersion", ())

    def gain(_: int) -> float:
        return fitted.point.gain_as(families[0]) if families else counts.quasi_gain(fitted)

    def finding(_: int) -> Finding:
        ratio = counts.variance_ratio(fitted)
        harm = f"Intervals are too narrow, by a factor of about {significant(np.sqrt(ratio), 2)}."
        if fitted.formula is None or fitted.formula.groups:
            harm = "Intervals for new rows are too narrow, and those of coefficients may be."
        return Finding(
            "overdispersion",
            f"{fitted.label} varies {significant(ratio, 2)} times as much around its predictions "
            f"as the model allows. {harm}",
            *_mend(fitted, families),
            picture="rootogram",
        )

    return Test(
        "squared Pearson residuals",
        counts.after_refitting(fitted, counts.spread_total(fitted)),
        gain,
        finding,
    )


def _mend(fitted: FittedModel, families: Sequence[Family]) -> tuple[str, Remedy | None]:
    if families:
        return f"Use the {families[0].name} family.", fitted.other_family(*families)
    name, formula = fitted.point.family.dispersion, fitted.formula
    if name and formula and name not in formula.others and fitted.variables:
        terms = (variable.node for variable in fitted.variables)
        if remedy := fitted.remedy(Remedy().add(*terms, to=name)):
            return f"Let {name}, which sets the spread, vary with the predictors.", remedy
    return (
        "Look for a missing predictor, or give each row its own effect: add a column that numbers "
        "the rows, say id, and the term (1 | id).",
        None,
    )
