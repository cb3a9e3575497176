"""Whether the errors are more lopsided than the model allows."""

from functools import cache

import numpy as np

from credibly.arrays import Floats, qr_triangle
from credibly.evaluate.checks.algebra import orthonormal
from credibly.evaluate.checks.case import Case, Sets, Test
from credibly.evaluate.checks.finding import Finding
from credibly.fitting.point_model import PointModel

ALL_ROWS = True


def prepare(case: Case) -> Test | str:
    if case.outcome.discrete:
        return "a discrete outcome's skew follows from its mean"

    def statistic(sets: Sets) -> Floats:
        return np.abs(_skewness(sets.residuals))[None] * np.sqrt(case.n / 6)

    @cache
    def gain_and_families() -> tuple[float, list[str]]:
        gain = PointModel.standard(case.residuals, case.point.x).gain_as("skew_normal")
        side = "right" if _skewness(case.residuals) > 0 else "left"
        families = list(case.point.remedies.get(f"{side}_skew", ()))
        if (
            "lognormal" in families
            and case.formula
            and case.point.family.normal
            and (by_logs := _gain_from_logs(case)) > gain
        ):
            gain, families = by_logs, ["lognormal", *families]
        return gain, families

    def finding(_: int) -> Finding:
        skewness, families = float(_skewness(case.residuals)), gain_and_families()[1]
        side, long, short = ("right", "high", "low") if skewness > 0 else ("left", "low", "high")
        remedy = case.other_family(*families)
        below = np.mean(case.residuals < case.residuals.mean())
        return Finding(
            "skew",
            f"The errors of {case.label} have a longer {side} tail than the model's: {below:.0%} "
            f"of rows lie below their prediction, and the skewness is {skewness:.2f}. Intervals "
            f"for new rows miss too many {long} values, and reach too far on the {short} side.",
            f"Use a family with that skew, such as {remedy['family']}."
            if remedy
            else f"Transform the outcome{', or use a family with that skew' * (not case.formula)}.",
            remedy,
            picture="qq",
        )

    return Test("the residuals' skewness", statistic, lambda _: gain_and_families()[0], finding)


def _skewness(residuals: Floats) -> Floats:
    centred = residuals - residuals.mean(axis=0)
    squares = centred * centred
    return (squares * centred).mean(axis=0) / np.maximum(squares.mean(axis=0), 1e-150) ** 1.5


def _gain_from_logs(case: Case) -> float:
    """Of least squares on log y over least squares on y, with the Jacobian."""
    y = case.point.y
    if y.min() <= 0:
        return -np.inf
    outcomes, x = np.column_stack([case.mean - case.mean.mean(), y, np.log(y)]), case.point.x
    triangle = qr_triangle(x, lambda rows, block: np.hstack([block, outcomes[rows]]))
    basis, both = orthonormal(triangle[:, :-2]), triangle[:, -2:]
    plain, logged = ((both - basis @ (basis.T @ both)) ** 2).sum(axis=0)
    return float(case.n / 2 * np.log(plain / max(logged, 1e-300)) - np.log(y).sum())
