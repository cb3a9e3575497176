"""Whether one predictor's effect depends on another."""

from functools import partial
from itertools import combinations

import numpy as np

from credibly.arrays import Floats
from credibly.errors import counted
from credibly.evaluate.checks.added_terms import AddedTerms
from credibly.evaluate.checks.case import Case, Test
from credibly.evaluate.checks.finding import Finding, Pattern
from credibly.evaluate.checks.patterns import along, split

ALL_ROWS = False
_MOST_VARIABLES = 12
_MOST_COLUMNS = 24


def prepare(case: Case) -> Test | str:
    own, whole = case.variables, case.whole
    pairs = [
        (a, b)
        for a, b in combinations(_strongest(case), 2)
        if own[a].predictor.name != own[b].predictor.name
        if own[a].columns.shape[1] * own[b].columns.shape[1] <= _MOST_COLUMNS
    ]
    added = AddedTerms(case, [partial(_product, *pair) for pair in pairs])
    if not added.usable:
        return "no pair of predictors is left to cross"

    def finding(candidate: int) -> Finding:
        pair = sorted(pairs[added.usable[candidate]], key=lambda i: -len(own[i].predictor.distinct))
        a, b = (whole.variables[i] for i in pair)
        _, share = added.gain_and_share(candidate)
        first, second = a.predictor.name, b.predictor.name
        return Finding(
            "interaction",
            f"The effect of {first} on {case.label} depends on {second}: crossing them accounts "
            f"for {share:.0%} of what is left unexplained. One estimate for {first} is an average, "
            f"and is wrong for some values of {second}.",
            f"Add the interaction of {first} and {second}.",
            case.remedy({"formula": f". ~ . + {a.node}:{b.node}"}),
            picture=Pattern(y=whole.residuals, **along(a.predictor), **split(b.predictor)),
        )

    detail = f"{counted(len(added.usable), 'pair')} of predictors"
    return Test(detail, added.statistic, added.gain, finding)


def _product(first: int, second: int, case: Case) -> Floats:
    a, b = case.variables[first].columns, case.variables[second].columns
    return (a[:, :, None] * b[:, None]).reshape(case.n, -1)


def _strongest(case: Case) -> list[int]:
    """Of many, those most correlated with the prediction, which a replicate would share."""
    if len(case.variables) <= _MOST_VARIABLES:
        return list(range(len(case.variables)))
    mean = case.mean - case.mean.mean()
    strengths = [
        np.abs(mean @ v.columns / (np.linalg.norm(v.columns, axis=0) + 1e-300)).max()
        for v in case.variables
    ]
    return sorted(np.argsort(strengths)[-_MOST_VARIABLES:].tolist())
