"""Whether more counts are zero than the model expects."""

import numpy as np

from credibly.arrays import Bools, Floats
from credibly.display import significant
from credibly.evaluate.checks import counts
from credibly.evaluate.checks.case import Case, Sets, Test
from credibly.evaluate.checks.finding import Finding

ALL_ROWS = False
# A zero that the model finds all but impossible must not decide the test alone.
_LEAST_CHANCE = 0.05


def prepare(case: Case) -> Test | str:
    if not counts.has_room_to_vary(case):
        return "this is for counts"
    point = case.point
    chance = point.chance_of_zero
    weights = 1 / np.maximum(chance, _LEAST_CHANCE)
    with_the_mean = -weights * chance * point.mean / point.sd

    def total(sets: Sets) -> Floats:
        """Van den Broek's score for zero inflation."""
        return weights @ ((sets.y == 0) - chance[:, None]) - with_the_mean @ (
            sets.raw - sets.residuals
        )

    def finding(_: int) -> Finding:
        families, expected = point.remedies.get("excess_zeros", ()), 100 * chance.mean()
        return Finding(
            "excess_zeros",
            f"{np.mean(point.y == 0):.0%} of the counts of {case.label} are zero; the model "
            f"expects {significant(expected, 2) if expected >= 0.01 else 'under 0.01'}%. It "
            "underrates the chance of a zero, and the size of the other counts.",
            f"Use the {families[0]} family."
            if families
            else "Look for rows that could never have had a count, and model them apart.",
            case.other_family(*families),
            point.gain_as(families[0])
            if families
            else _gain_from_extra_zeros(point.y == 0, chance),
            "rootogram",
        )

    return Test("the number of zeros", counts.after_refitting(case, total), finding)


def _gain_from_extra_zeros(is_zero: Bools, chance: Floats) -> float:
    shares = np.linspace(0.001, 0.95, 100)[:, None]
    at_zeros = np.log(shares / np.maximum(chance[is_zero], 1e-300) + 1 - shares).sum(axis=1)
    return float((at_zeros + np.count_nonzero(~is_zero) * np.log1p(-shares[:, 0])).max()) - 1
