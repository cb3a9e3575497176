"""Groups that differ so much in the other predictors that their comparison is extrapolated."""

from dataclasses import replace

import numpy as np

from credibly.advice.checks.algebra import centred, orthonormal
from credibly.advice.checks.finding import Finding, Part, Pattern
from credibly.advice.checks.fitted_model import FittedModel, Variable
from credibly.advice.checks.protocol import Check, Verdict
from credibly.arrays import Floats, Ints
from credibly.errors import listing
from credibly.formula.nodes import names_in
from credibly.seeds import generator
from credibly.stats.fisher_scoring import fisher_scoring

# A row lacks counterparts if rows like it are this many times as common in its own group.
_ODDS = 20


@Check.of(Part.CAUTION)
def overlap(fitted: FittedModel) -> Verdict:
    """Caution if most rows of two levels have a propensity score outside their common support.

    The score (Rosenbaum and Rubin, 1983) is taken as if the groups were of one size, which is the
    preference score of Walker and others (2013). Each level is set against the first.
    """
    variables = fitted.variables if fitted.formula else []
    factors = [v for v in variables if v.predictor.has_few_values(2)]
    factors = [v for v in factors if v.columns.shape[1] + 1 == len(v.predictor.distinct) <= 12]
    if not factors or len(variables) < 2:
        return "this is for a factor beside other predictors"
    if len(factors) > 40 or sum(v.columns.shape[1] for v in variables) > 150:
        return "there are too many predictors"
    rng, found = generator(0, "overlap"), []
    for factor in factors:
        by = factor.predictor
        others = [v for v in variables if by.name not in names_in(v.node)]
        if factor is not variables[0]:  # The first term is what a study usually asks about.
            others = [v for v in others if not _is_recoded(factor, v)]
        levels = [np.flatnonzero(by.values == value) for value in by.distinct]
        samples = [rng.choice(rows, min(len(rows), 1000), replace=False) for rows in levels]
        for k in range(1, len(levels)):
            if not others or min(len(levels[0]), len(levels[k])) < 10:
                continue
            odds = _log_odds(others, samples[0], samples[k])
            shares = [np.mean(side > np.log(_ODDS)) for side in (-odds[0], odds[1])]
            if (share := np.average(shares, weights=[len(levels[0]), len(levels[k])])) > 0.5:
                found.append((by, k, share, odds))
    if not found:
        return None
    by, k, share, odds = found[0]
    first, other = by.describe(by.distinct[0]), by.describe(by.distinct[k])
    more = [name for name in dict.fromkeys(each[0].name for each in found) if name != by.name]
    message = (
        f"Rows where {by.name} is {other} and where it is {first} differ greatly in the other "
        f"predictors: {share:.0%} of them have hardly any counterpart in the other group. The "
        f"effect of {by.name} is then extrapolated, and rests on the form of the model."
    ) + f" The same holds for {listing(more, most=5)}." * bool(more)
    advice = "Keep to the rows with counterparts, by trimming or matching, and compare the results."
    sides, label = np.repeat([0.0, 1.0], [*map(len, odds)]), f"Log odds that {by.name} is {other}"
    picture = Pattern(by.name, sides, np.concatenate(odds), label, ticks=(first, other))
    picture = replace(picture, expected_label="As common in either group")
    return Finding(message, advice, picture=picture)


def _is_recoded(factor: Variable, other: Variable) -> bool:
    """Return whether a factor only restates another column, as a degree does years of school."""
    codes = np.searchsorted(factor.predictor.distinct, factor.predictor.values[:5000])
    values, places = np.unique(other.predictor.values[:5000], return_inverse=True)
    cells = len(np.unique(places * (codes.max() + 1) + codes))
    # Two dummies of one factor leave a cell empty.
    return cells == 3 if len(values) == 2 == codes.max() + 1 else cells == len(values) <= 25


def _log_odds(others: list[Variable], first: Ints, second: Ints) -> list[Floats]:
    """Return each row's log odds of the second group, as if it were left out of the fit.

    They come from a ridge logistic regression, with the squares of numbers and balanced groups.
    """
    from scipy.special import expit

    rows, sizes = np.r_[first, second], np.array([len(first), len(second)])
    x = centred(np.hstack([v.columns[rows] for v in others]))
    squares = [centred(v.columns[rows]) ** 2 for v in others if not v.predictor.has_few_values(2)]
    x = orthonormal(np.hstack([np.ones((len(x), 1)), x, *squares])) * np.sqrt(len(x))
    y, weights = np.repeat([0, 1], sizes), np.repeat(sizes.min() / sizes, sizes)
    with_prior = np.vstack([x, np.eye(x.shape[1])])

    def system(beta: Floats) -> tuple[Floats, Floats, Floats]:
        p = expit(x @ beta[:, 0]).clip(1e-12, 1 - 1e-12)
        information = np.r_[weights * p * (1 - p), np.full(len(beta), 2.5**-2)]
        return with_prior, information[:, None], np.r_[(y - p) / p / (1 - p), -beta[:, 0]][:, None]

    beta = fisher_scoring(system, np.zeros((x.shape[1], 1)), 1e-3)
    inverse = np.linalg.inv(with_prior.T @ (system(beta)[1] * with_prior))
    p = expit(eta := x @ beta[:, 0])
    reach = weights * np.vecdot(x @ inverse, x)
    odds = eta - reach * (y - p) / (1 - reach * p * (1 - p))
    # Many columns part a small group from the rest by chance (van Houwelingen and le Cessie, 1990).
    chi_square = np.sum(((y - y.mean()) @ x) ** 2) / y.var() / len(y)
    return np.split(odds * max(1 - (x.shape[1] - 1) / max(chi_square, 1), 0), [len(first)])
