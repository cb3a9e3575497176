"""Whether counts vary less than the model expects."""

from credibly.evaluate.checks import counts
from credibly.evaluate.checks.case import Case, Test
from credibly.evaluate.checks.finding import Finding

ALL_ROWS = False


def prepare(case: Case) -> Test | str:
    if not counts.has_room_to_vary(case):
        return "this is for counts"
    spread = counts.after_refitting(case, counts.spread_total(case))

    def finding(_: int) -> Finding:
        ratio = counts.variance_ratio(case)
        return Finding(
            "underdispersion",
            f"{case.label} varies only {ratio:.0%} as much around its predictions as the model "
            "expects. Every interval is too wide, which hides real effects.",
            "If the counts have a ceiling, model them as y | trials(n) with the binomial family.",
            None,
            counts.quasi_gain(case) if ratio < 1 else 0.0,
            "rootogram",
        )

    return Test("squared Pearson residuals", lambda sets: -spread(sets), finding)
