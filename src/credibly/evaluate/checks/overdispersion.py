"""Whether counts vary more than the model allows."""

import numpy as np

from credibly.display import significant
from credibly.evaluate.checks import counts
from credibly.evaluate.checks.case import Case, Test
from credibly.evaluate.checks.finding import Finding

ALL_ROWS = True


def prepare(case: Case) -> Test | str:
    if not counts.has_room_to_vary(case):
        return "this is for counts"

    families = case.point.remedies.get("overdispersion", ())

    def gain(_: int) -> float:
        return case.point.gain_as(families[0]) if families else counts.quasi_gain(case)

    def finding(_: int) -> Finding:
        ratio = counts.variance_ratio(case)
        return Finding(
            "overdispersion",
            f"{case.label} varies {significant(ratio, 2)} times as much around its predictions as "
            "the model allows. Every interval is too narrow, by a factor of about "
            f"{significant(np.sqrt(ratio), 2)}.",
            f"Use the {families[0]} family."
            if families
            else "Look for a missing predictor, or give each row its own effect: add a column "
            "that numbers the rows, say id, and the term (1 | id).",
            case.other_family(*families),
            picture="rootogram",
        )

    return Test(
        "squared Pearson residuals",
        counts.after_refitting(case, counts.spread_total(case)),
        gain,
        finding,
    )
