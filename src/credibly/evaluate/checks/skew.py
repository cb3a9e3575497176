"""Whether the errors are more lopsided than the model allows."""

import numpy as np

from credibly.arrays import Floats
from credibly.evaluate.checks.case import Case, Sets, Test, orthonormal
from credibly.evaluate.checks.finding import Finding
from credibly.fitting.point_model import PointModel

ALL_ROWS = False


def prepare(case: Case) -> Test | str:
    if case.outcome.discrete:
        return "a discrete outcome's skew follows from its mean"

    def statistic(sets: Sets) -> Floats:
        return np.abs(_skewness(sets.residuals))[None] * np.sqrt(case.n / 6)

    def finding(_: int) -> Finding:
        skewness = float(_skewness(case.residuals))
        gain = PointModel.standard(case.residuals, case.point.x).gain_as("skew_normal")
        side, long, short = ("right", "high", "low") if skewness > 0 else ("left", "low", "high")
        families = list(case.point.remedies.get(f"{side}_skew", ()))
        if (
            "lognormal" in families
            and case.formula
            and case.point.family.normal
            and (by_logs := _gain_from_logs(case)) > gain
        ):
            gain, families = by_logs, ["lognormal", *families]
        remedy = case.other_family(*families)
        below = np.mean(case.residuals < case.residuals.mean())
        return Finding(
            "skew",
            f"The errors of {case.label} have a longer {side} tail than the model's: {below:.0%} "
            f"of rows lie below their prediction, and the skewness is {skewness:.2f}. Intervals "
            f"for new rows miss too many {long} values, and reach too far on the {short} side.",
            "Use a family with that "
            f"skew{', such as ' + remedy['family'] if remedy else ', or transform the outcome'}.",
            remedy,
            gain,
            "qq",
        )

    return Test("the residuals' skewness", statistic, finding)


def _skewness(residuals: Floats) -> Floats:
    centred = residuals - residuals.mean(axis=0)
    squares = centred * centred
    return (squares * centred).mean(axis=0) / np.maximum(squares.mean(axis=0), 1e-150) ** 1.5


def _gain_from_logs(case: Case) -> float:
    """Of least squares on log y over least squares on y, with the Jacobian."""
    y = case.point.y
    if y.min() <= 0:
        return -np.inf
    basis = orthonormal(np.column_stack([case.point.x, case.mean - case.mean.mean()]))
    plain, logged = (np.sum((v - basis @ (basis.T @ v)) ** 2) for v in (y, np.log(y)))
    return float(case.n / 2 * np.log(plain / max(logged, 1e-300)) - np.log(y).sum())
