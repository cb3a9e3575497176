"""Errors that are more lopsided than the model allows."""

from functools import cache

import numpy as np

from credibly.advice.checks.algebra import centred, unexplained
from credibly.advice.checks.finding import Finding, Part
from credibly.advice.checks.fitted_model import DataSets, FittedModel
from credibly.advice.checks.protocol import Check, Test, Verdict
from credibly.arrays import Floats, qr_triangle
from credibly.families import SKEWED, Family
from credibly.formula.nodes import Name
from credibly.predict.point_model import PointModel


@Check.of(Part.NOISE, on=("main",))
def skew(fitted: FittedModel) -> Verdict:
    """Test the skewness of the residuals."""
    if fitted.outcome.discrete or fitted.point.family.has_baseline:
        return "this is for a continuous family of a fixed shape"

    def statistic(sets: DataSets) -> Floats:
        return np.abs(_skewness(sets.residuals))[None] * np.sqrt(fitted.n / 6)

    @cache
    def gain_and_families() -> tuple[float, list[Family]]:
        gain = PointModel.standard(fitted.residuals, fitted.point.x).gain_as(SKEWED)
        side = "right" if _skewness(fitted.residuals) > 0 else "left"
        families = list(fitted.point.remedies.get(f"{side}_skew", ()))
        if fitted.formula and not isinstance(fitted.formula.outcome, Name):
            # A logarithm on top of the user's own transform could not be read.
            families = [each for each in families if not each.models_logs]
        of_logs = [each for each in families if each.models_logs]
        is_normal = fitted.formula and fitted.point.family.normal
        if of_logs and is_normal and (by_logs := _gain_from_logs(fitted)) > gain:
            gain, families = by_logs, [*of_logs, *families]
        return gain, families

    def finding(_: int) -> Finding:
        skewness, families = float(_skewness(fitted.residuals)), gain_and_families()[1]
        side, long, short = ("right", "high", "low") if skewness > 0 else ("left", "low", "high")
        remedy = fitted.other_family(*families)
        below = np.mean(fitted.residuals < fitted.residuals.mean())
        message = (
            f"The errors of {fitted.label} have a longer {side} tail than the model's: {below:.0%} "
            f"of rows lie below their prediction, and the skewness is {skewness:.2f}. Intervals "
            f"for new rows miss too many {long} values, and reach too far on the {short} side."
        )
        advice = f"Transform the outcome{', or use a family with that skew' * (not fitted.fit)}."
        if remedy:
            advice = f"Use a family with that skew, such as {remedy.family}."
        elif fitted.formula and fitted.formula.se:
            advice = "Look for a missing moderator, and for a lopsided funnel plot."
        return Finding(message, advice, remedy, "qq")

    return Test("the residuals' skewness", statistic, lambda _: gain_and_families()[0], finding)


def _skewness(residuals: Floats) -> Floats:
    squares = (errors := centred(residuals)) * errors
    return (squares * errors).mean(axis=0) / np.maximum(squares.mean(axis=0), 1e-150) ** 1.5


def _gain_from_logs(fitted: FittedModel) -> float:
    """Return the log-likelihood that least squares gains on log y, with the Jacobian."""
    y = fitted.point.y
    if y.min() <= 0:
        return -np.inf
    outcomes, x = np.column_stack([centred(fitted.mean), y, np.log(y)]), fitted.point.x
    triangle = qr_triangle(x, lambda rows, block: np.hstack([block, outcomes[rows]]))
    plain, logged = (unexplained(triangle[:, column], triangle[:, :-2]) for column in (-2, -1))
    return float(fitted.n / 2 * np.log(plain / logged) - np.log(y).sum())
