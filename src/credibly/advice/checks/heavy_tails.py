"""Whether rows lie far from their predictions more often than the model allows."""

import math
from functools import cache

import numpy as np

from credibly.advice.checks.finding import Finding
from credibly.advice.checks.fitted_model import LEARNT_SHAPE, DataSets, FittedModel, Test
from credibly.advice.checks.remedy import Remedy, call
from credibly.arrays import Floats
from credibly.display import significant
from credibly.families import LONG_TAILED
from credibly.formula.nodes import Dot
from credibly.predict.point_model import PointModel
from credibly.stats.weighted import robust_sd

ALL_ROWS = True
_FAR = 3.0
# The mixture has two parameters more than Student's t, and is harder to read.
_MARGIN_FOR_A_MIXTURE = 4.0


def prepare(fitted: FittedModel) -> Test | str:
    if fitted.point.family.has_baseline:
        return LEARNT_SHAPE
    if fitted.outcome.discrete:
        return "for a discrete outcome, see overdispersion"

    def statistic(sets: DataSets) -> Floats:
        """Kurtosis sees one wild row; the sd over the mean size sees many moderate ones."""
        squares = sets.residuals**2
        variance = np.maximum(squares.mean(axis=0), 1e-150)
        kurtosis = np.log((squares * squares).mean(axis=0) / variance**2 / 3 + 1e-300) / np.sqrt(
            24 / 9
        )
        peak = (
            math.sqrt(2 / math.pi) - np.abs(sets.residuals).mean(axis=0) / np.sqrt(variance)
        ) / 0.2123
        return (np.sqrt(fitted.n) * (kurtosis + peak) / 2)[None]

    @cache
    def errors() -> PointModel:
        return PointModel.standard(fitted.residuals, fitted.point.x)

    @cache
    def gain() -> float:
        return errors().gain_as(LONG_TAILED)

    def finding(_: int) -> Finding:
        residuals, families = fitted.residuals, list(fitted.point.remedies.get("heavy_tails", ()))
        own = len(LONG_TAILED.parameter_names)
        for richer in [each for each in families if len(each.parameter_names) > own]:
            if errors().gain_as(richer) > gain() + _MARGIN_FOR_A_MIXTURE:
                families.insert(0, richer)
        distances = np.abs(residuals - np.median(residuals)) / robust_sd(residuals)
        worst = fitted.outcome.values[fitted.positions[distances.argmax()]]
        remedy = fitted.other_family(*families)
        advice = "use a long-tailed family: student_t, or contaminated_normal for a few wild values"
        if remedy is None and (remedy := _of_logs(fitted)):
            advice = f"model the logarithm with the {remedy['family']} family"
        elif fitted.lacks(remedy):
            advice = "transform the outcome, since no family with longer tails suits this model"
        elif remedy and len(set(families)) == 1:
            advice = f"use the {remedy['family']} family"
        return Finding(
            "heavy_tails",
            f"The tails of {fitted.label} are heavier than the model's: "
            f"{np.count_nonzero(distances > _FAR):,} of {fitted.n:,} rows lie over {_FAR:g} "
            "typical errors from their prediction, where "
            f"{significant(fitted.n * math.erfc(_FAR / math.sqrt(2)), 1)} would be expected, and "
            f"the value {worst:.4g} lies {distances.max():,.0f} of them away. Such rows can "
            "pull the estimates and widen the intervals.",
            f"Check them for mistakes. If they are real, {advice}.",
            remedy,
            picture="qq",
        )

    return Test("the residuals' kurtosis", statistic, lambda _: gain(), finding)


def _of_logs(fitted: FittedModel) -> Remedy | None:
    """A family that is normal on the log scale has a long-tailed match on that scale."""
    if fitted.fit is None or not fitted.point.family.models_logs or fitted.point.y.min() <= 0:
        return None
    return fitted.remedy(Remedy(outcome=call("log", Dot())).then(fitted.to_family(LONG_TAILED)))
