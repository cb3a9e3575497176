"""Rows that lie far from their predictions more often than the model allows."""

import math
from functools import cache

import numpy as np

from credibly.advice.checks.finding import Finding, Part
from credibly.advice.checks.fitted_model import DataSets, FittedModel
from credibly.advice.checks.protocol import Check, Test, Verdict
from credibly.advice.checks.remedy import Remedy, call
from credibly.arrays import Floats
from credibly.display import significant
from credibly.families import LONG_TAILED
from credibly.formula.nodes import Dot
from credibly.predict.point_model import PointModel
from credibly.stats.weighted import robust_sd


@Check.of(Part.NOISE, on=("main",))
def heavy_tails(fitted: FittedModel) -> Verdict:
    """Test the kurtosis, which sees one wild row, with Geary's ratio, which sees many milder."""
    if fitted.outcome.discrete or fitted.point.family.has_baseline:
        return "this is for a continuous family of a fixed shape"

    def statistic(sets: DataSets) -> Floats:
        """Return the mean of the two, each over its standard error."""
        squares = sets.residuals**2
        variance = np.maximum(squares.mean(axis=0), 1e-150)
        kurtosis = np.log((squares * squares).mean(axis=0) / variance**2 / 3 + 1e-300)
        peak = math.sqrt(2 / math.pi) - np.abs(sets.residuals).mean(axis=0) / np.sqrt(variance)
        return (np.sqrt(fitted.n) * (kurtosis / np.sqrt(24 / 9) + peak / 0.2123) / 2)[None]

    gain = cache(PointModel.standard(fitted.residuals, fitted.point.x).gain_as)

    def finding(_: int) -> Finding:
        residuals, families = fitted.residuals, list(fitted.point.remedies.get("heavy_tails", ()))
        own = len(LONG_TAILED.parameter_names)
        for richer in [each for each in families if len(each.parameter_names) > own]:
            if gain(richer) > gain(LONG_TAILED) + 4:  # A mixture is harder to read.
                families.insert(0, richer)
        distances = np.abs(residuals - np.median(residuals)) / robust_sd(residuals)
        worst = fitted.outcome.values[fitted.positions[distances.argmax()]]
        remedy = fitted.other_family(*families)
        advice = "use a long-tailed family: student_t, or contaminated_normal for a few wild values"
        of_logs = Remedy(outcome=call("log", Dot())).then(fitted.to_family(LONG_TAILED))
        has_logs = fitted.point.family.models_logs and fitted.point.y.min() > 0
        if remedy is None and has_logs and (remedy := fitted.remedy(of_logs)):
            advice = f"model the logarithm with the {remedy.family} family"
        elif fitted.formula and remedy is None:
            advice = "see whether the conclusions hold without them: no longer-tailed family suits"
        elif remedy and len(set(families)) == 1:
            advice = f"use the {remedy.family} family"
        expected = significant(fitted.n * math.erfc(3 / math.sqrt(2)), 1)
        message = (
            f"The tails of {fitted.label} are heavier than the model's: {np.sum(distances > 3):,} "
            f"of {fitted.n:,} rows lie over 3 typical errors from their prediction, where "
            f"{expected} would be expected, and the value {worst:.4g} lies {distances.max():,.0f} "
            "of them away. Such rows can pull the estimates and widen the intervals."
        )
        advice = f"Check them for mistakes. If they are real, {advice}."
        return Finding(message, advice, remedy, "qq")

    return Test("the residuals' kurtosis", statistic, lambda _: gain(LONG_TAILED), finding)
