"""Counts, or estimates with known standard errors, that vary more than the model allows."""

import numpy as np

from credibly.advice.checks.column_roles import is_row_number
from credibly.advice.checks.finding import Finding, Part
from credibly.advice.checks.fitted_model import DataSets, FittedModel
from credibly.advice.checks.noise import counts
from credibly.advice.checks.protocol import Check, Test, Verdict
from credibly.advice.checks.remedy import Remedy, group_term
from credibly.arrays import Floats
from credibly.display import significant
from credibly.errors import joined
from credibly.formula.nodes import Name

_BY_ROW = "add a column that numbers the rows, say id, and the term (1 | id)."


# Heterogeneity inflates the residuals of the precise studies most.
@Check.of(Part.NOISE, on=("main",), explains=("heavy_tails", "skew"))
def overdispersion(fitted: FittedModel) -> Verdict:
    """Test the squared Pearson residuals, whose sum in a meta-analysis is Cochran's Q."""
    families = fitted.point.remedies.get("overdispersion", ())

    def gain(_: int) -> float:
        return fitted.point.gain_as(families[0]) if families else counts.quasi_gain(fitted)

    def squares(sets: DataSets) -> Floats:
        return np.sum(sets.residuals**2, axis=0)[None]

    def finding(_: int) -> Finding:
        ratio, name = counts.variance_ratio(fitted), fitted.point.family.dispersion
        harm = f"Intervals are too narrow, by a factor of about {significant(np.sqrt(ratio), 2)}."
        if fitted.formula is None or fitted.formula.has_levels:
            harm = "Intervals for new rows are too narrow, and those of coefficients may be."
        if fitted.outcome.sampling:
            harm = "Intervals for new rows are too narrow. Those of coefficients allow for it."
        message = (
            f"{fitted.label} varies {significant(ratio, 2)} times as much around its predictions "
            f"as the model allows. {harm}"
        )
        advice = f"Look for a missing predictor, or give each row its own effect: {_BY_ROW}"
        nodes, remedy = [variable.node for variable in fitted.variables], None
        is_constant = nodes and fitted.formula and name not in fitted.formula.others
        if families:
            advice, remedy = f"Use the {families[0].name} family.", fitted.other_family(*families)
        elif name and is_constant and (remedy := fitted.remedy(Remedy().add(*nodes, to=name))):
            advice = f"Let {name}, which sets the spread, vary with the predictors."
        return Finding(message, advice, remedy, "rootogram")

    if fitted.formula and fitted.formula.se:
        detail = "Cochran's Q" if _is_fixed_effect(fitted) else "squared standardised residuals"
        return Test(detail, squares, gain, lambda _: _heterogeneity(fitted))
    if reason := counts.reason_to_skip(fitted):
        return reason
    return Test("squared Pearson residuals", counts.spread_statistic(fitted), gain, finding)


def _is_fixed_effect(fitted: FittedModel) -> bool:
    return fitted.point.family.normal and not (fitted.formula and fitted.formula.latent)


def _heterogeneity(fitted: FittedModel) -> Finding:
    """Word a meta-analysis's heterogeneity, with I² only where it is defined.

    That is (Q - df) / Q about a fixed-effect fit (Higgins and Thompson, 2002).
    """
    ratio, has_moderators = counts.variance_ratio(fitted), bool(fitted.terms.terms)
    groups = fitted.formula.group_names if fitted.formula else []
    sources = ["the moderators"] * has_moderators + [f"the effects of {name}" for name in groups]
    size = "more than its standard errors allow"
    if _is_fixed_effect(fitted):
        size += (
            f": Q is {significant(ratio * fitted.df, 3)} on {fitted.df:,} degrees of freedom, and "
            f"{'the residual ' * has_moderators}I² is {1 - 1 / ratio:.0%}"
        )
    message = (
        f"{fitted.label} varies {size}. The true effects differ"
        + f" by more than {joined(sources)} explain" * bool(sources)
        + f", so intervals {'may be' if groups else 'are'} too narrow."
    )
    ids = filter(is_row_number, fitted.unused_columns)
    remedy = fitted.remedy(*(Remedy().add(group_term(Name(column.name))) for column in ids))
    advice = "Give each row its own effect" + ("." if remedy else f": {_BY_ROW}")
    return Finding(message, advice, remedy, "qq")
