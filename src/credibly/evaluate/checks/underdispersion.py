"""Whether counts vary less than the model expects."""

from credibly.evaluate.checks import counts
from credibly.evaluate.checks.case import FLATTERED, Case, Test
from credibly.evaluate.checks.finding import Finding

ALL_ROWS = True


def prepare(case: Case) -> Test | str:
    if not counts.has_room_to_vary(case):
        return "this is for counts"
    if case.is_flattered:
        return FLATTERED
    spread = counts.after_refitting(case, counts.spread_total(case))

    def gain(_: int) -> float:
        return counts.quasi_gain(case) if counts.variance_ratio(case) < 1 else 0.0

    def finding(_: int) -> Finding:
        ratio = counts.variance_ratio(case)
        return Finding(
            "underdispersion",
            f"{case.label} varies only {ratio:.0%} as much around its predictions as the model "
            "expects. Every interval is too wide, which hides real effects.",
            "Check the numbers of trials, and whether the counts were averaged or held to a quota."
            if case.point.family.has_trials
            else "If the counts have a ceiling, model them as y | trials(n) with the "
            "binomial family.",
            picture="rootogram",
        )

    return Test("squared Pearson residuals", lambda sets: -spread(sets), gain, finding)
