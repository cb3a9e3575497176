"""Whether one predictor's effect depends on another."""

from itertools import combinations

import numpy as np

from credibly.evaluate.checks.added_terms import AddedTerms
from credibly.evaluate.checks.case import Case, Test, Variable
from credibly.evaluate.checks.finding import Finding, Pattern
from credibly.evaluate.checks.patterns import along, split

ALL_ROWS = False
_MOST_VARIABLES = 12
_MOST_COLUMNS = 24


def prepare(case: Case) -> Test | str:
    pairs = [
        (a, b)
        for a, b in combinations(_strongest(case), 2)
        if a.predictor.name != b.predictor.name
        if a.columns.shape[1] * b.columns.shape[1] <= _MOST_COLUMNS
    ]
    products = [(a.columns[:, :, None] * b.columns[:, None]).reshape(case.n, -1) for a, b in pairs]
    added = AddedTerms(case, products)
    if not added.usable:
        return "no pair of predictors is left to cross"

    def finding(candidate: int) -> Finding:
        a, b = sorted(pairs[added.usable[candidate]], key=lambda v: -len(v.predictor.distinct))
        gain, share = added.gain_and_share(candidate)
        first, second = a.predictor.name, b.predictor.name
        return Finding(
            "interaction",
            f"The effect of {first} on {case.label} depends on {second}: crossing them accounts "
            f"for {share:.0%} of what is left unexplained. One estimate for {first} is an average, "
            f"and is wrong for some values of {second}.",
            f"Add the interaction of {first} and {second}.",
            case.remedy({"formula": f". ~ . + {a.node}:{b.node}"}),
            gain,
            Pattern(y=case.residuals, **along(a.predictor), **split(b.predictor)),
        )

    return Test(f"{len(added.usable)} pairs of predictors", added.statistic, finding)


def _strongest(case: Case) -> list[Variable]:
    """Of many, those most correlated with the prediction, which a replicate would share."""
    if len(case.variables) <= _MOST_VARIABLES:
        return case.variables
    mean = case.mean - case.mean.mean()
    strengths = [
        np.abs(mean @ v.columns / (np.linalg.norm(v.columns, axis=0) + 1e-300)).max()
        for v in case.variables
    ]
    return [case.variables[i] for i in sorted(np.argsort(strengths)[-_MOST_VARIABLES:])]
