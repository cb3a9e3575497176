"""More zeros among the counts than the model expects."""

import numpy as np

from credibly.advice.checks.finding import Finding, Part
from credibly.advice.checks.fitted_model import DataSets, FittedModel
from credibly.advice.checks.noise import counts
from credibly.advice.checks.protocol import Check, Test, Verdict
from credibly.arrays import Floats
from credibly.display import significant


@Check.of(Part.NOISE, on=("main",))
def excess_zeros(fitted: FittedModel) -> Verdict:
    """Apply the score test for zero inflation (van den Broek, 1995)."""
    if reason := counts.reason_to_skip(fitted):
        return reason
    point = fitted.point
    if not point.family.support.spans(0):
        return "a hurdle sets the number of zeros itself"
    chance = point.chance_of_zero
    # A zero that the model finds all but impossible must not decide the test alone.
    weights = 1 / np.maximum(chance, 0.05)
    with_the_mean = -weights * chance * point.mean / point.sd

    def total(sets: DataSets) -> Floats:
        absorbed = with_the_mean @ (sets.raw - sets.residuals)
        return weights @ ((sets.y == 0) - chance[:, None]) - absorbed

    families = point.remedies.get("excess_zeros", ())

    def gain(_: int) -> float:
        if families:
            return point.gain_as(families[0])
        at_zeros, shares = chance[point.y == 0].clip(1e-300), np.linspace(0.001, 0.95, 100)
        gains = np.array([np.log(share / at_zeros + 1 - share).sum() for share in shares])
        return float(np.max(gains + np.count_nonzero(point.y) * np.log1p(-shares))) - 1

    def finding(_: int) -> Finding:
        expected = 100 * chance.mean()
        return Finding(
            f"{np.mean(point.y == 0):.0%} of the counts of {fitted.label} are zero; the model "
            f"expects {significant(expected, 2) if expected >= 0.01 else 'under 0.01'}%. It "
            "underrates the chance of a zero, and the size of the other counts.",
            f"Use the {families[0].name} family."
            if families
            else "Look for rows that could never have had a count, and model them apart.",
            fitted.other_family(*families),
            picture="rootogram",
        )

    return Test("the number of zeros", counts.after_refitting(fitted, total), gain, finding)
