"""Whether counts vary less than the model expects."""

import numpy as np

from credibly.advice.checks import counts
from credibly.advice.checks.finding import Finding
from credibly.advice.checks.fitted_model import OVERFITTED, FittedModel, Test
from credibly.advice.checks.remedy import Remedy
from credibly.families import FOR_OUTCOMES

ALL_ROWS = True
_MOST_CATEGORIES = 12


def prepare(fitted: FittedModel) -> Test | str:
    if not counts.has_room_to_vary(fitted):
        return "this is for counts"
    if fitted.may_be_overfitted:
        return OVERFITTED
    spread = counts.after_refitting(fitted, counts.spread_total(fitted))

    def gain(_: int) -> float:
        return counts.quasi_gain(fitted) if counts.variance_ratio(fitted) < 1 else 0.0

    def finding(_: int) -> Finding:
        ratio = counts.variance_ratio(fitted)
        advice, remedy = _mend(fitted)
        return Finding(
            "underdispersion",
            f"{fitted.label} varies only {ratio:.0%} as much around its predictions as the model "
            "expects. Intervals for new rows are too wide, and wide intervals can hide effects.",
            advice,
            remedy,
            picture="rootogram",
        )

    return Test("squared Pearson residuals", lambda sets: -spread(sets), gain, finding)


def _mend(fitted: FittedModel) -> tuple[str, Remedy | None]:
    if fitted.point.family.has_trials:
        return "Check the numbers of trials, and whether counts were averaged or fixed.", None
    advice = "If the counts have a ceiling, model them as y | trials(n) with the binomial family."
    has_exposure = fitted.formula is None or bool(fitted.formula.offsets)
    if has_exposure or len(np.unique(fitted.point.y)) > _MOST_CATEGORIES:
        return advice, None
    if (remedy := fitted.other_family(FOR_OUTCOMES["ratings"])) is None:
        return advice, None
    return f"Use the {remedy['family']} family, which learns the spread. {advice}", remedy
