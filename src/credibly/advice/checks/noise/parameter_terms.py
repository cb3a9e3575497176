"""Terms that the formula of a parameter such as `sigma` or `zi` may lack, and their test."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from credibly.advice.checks.algebra import as_z, centred
from credibly.advice.checks.finding import Finding
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.likelihood import Likelihood
from credibly.advice.checks.protocol import Test
from credibly.advice.checks.remedy import call
from credibly.arrays import Floats, Ints
from credibly.formula.bases import natural_splines
from credibly.formula.nodes import Call, Name, Node
from credibly.predict.covariates import Covariate
from credibly.rows import MEAN
from credibly.stats.intervals import quantile_bins


class Option(NamedTuple):
    """A candidate for a parameter's formula: its terms, their predictor and their columns."""

    terms: list[Node]
    predictor: Covariate
    columns: Callable[[], Floats]
    is_curved: bool = False
    handicap: float = 0.0


def options_for(fitted: FittedModel, parameter: str | None) -> list[Option]:
    """Return each variable of the mean, and a curve in each: the same list for any rows."""
    options = [Option([v.node], v.predictor, v.columns.view) for v in fitted.variables]
    if fitted.formula is None:
        return options
    own = fitted.formula.others.get(parameter or "")
    predictors = [v.predictor for v in fitted.variables]
    predictors += fitted.beside_the_terms(own.variables if own else ())
    axes: dict[str, tuple[Node, Floats]] = {p.name: (Name(p.name), p.values) for p in predictors}
    # A curve is drawn along a predictor as the mean has it, such as its logarithm.
    for v in fitted.variables:
        if isinstance(v.node, Call) and v.node.function.startswith("log"):
            axes[v.predictor.name] = v.node, v.columns[:, 0]
    return options + [
        _curve(p, *axes[name], name in fitted.terms.smoothed_columns)
        for name, p in {p.name: p for p in predictors}.items()
        if not p.is_factor and not fitted.whole.column(name).has_few_values(2)
        if not (own and name in own.smoothed_columns)
    ]


def _curve(predictor: Covariate, axis: Node, values: Floats, is_smoothed: bool) -> Option:
    """Return a parabola, or a smooth if the mean has one."""

    def columns() -> Floats:
        knots = np.unique(np.quantile(values, np.linspace(0, 1, 5))).tolist() if is_smoothed else []
        x = centred(values)[:, None]
        return centred(natural_splines(values, knots) if len(knots) > 2 else x ** [1, 2])

    # Rows say less of their spread than of their mean, and a small basis samples much faster.
    term = call("s", axis, k=6) if is_smoothed else call("poly", axis, 2)
    # A parabola is driven by the few outermost rows, and must not drown the plainer options.
    return Option([term], predictor, columns, True, 1.0 * (not is_smoothed))


def likelihood_test(
    fitted: FittedModel, name: str, options: list[Option], word: Callable[[Option, Floats], Finding]
) -> Test | str:
    """Test whether the formula of the parameter `name` lacks any of the `options`.

    `word` makes the finding from an option and its shift in that parameter. A score test picks the
    three strongest, and their likelihood ratios decide.
    """
    from scipy.special import ndtr

    family = fitted.point.family
    free = [n for n in (family.dispersion, family.zero_parameter) if n and n != name]
    designs = {MEAN: fitted.point.x} | {each: fitted.design_of(each) for each in free}
    designs = {} if name == family.chance_of_zero else designs  # A hurdle's zeros stand apart.
    # The mean can pass through the few rows of a rare level, which leaves them no spread at all.
    leverage = np.vecdot(fitted.basis, fitted.basis)
    kept = leverage < max(0.2, 2.5 * leverage.mean())
    model = Likelihood(fitted.point, designs | {name: fitted.design_of(name)}, kept)
    tested = [(option, *model.score_test(option.columns())) for option in options]
    if not (tested := [each for each in tested if 0 < each[2] <= fitted.df / 4]):
        return f"there is no other predictor for {name} to vary with"
    refitted = cache(lambda i: model.gain(tested[i][0].columns()))
    scores = np.array([as_z(chi2 / df, df) - option.handicap for option, chi2, df in tested])
    screened, scores = scores, scores.clip(max=1.5)
    for i in (i for i in np.argsort(-screened)[:3].tolist() if screened[i] > 1.5):
        (option, chi2, df), (gained, shifts) = tested[i], refitted(i)
        ratio = 2 * gained * fitted.df / fitted.n / model.inflation(shifts)
        # A few rows can make a likelihood ratio as large as they like, but not a score.
        scores[i] = min(as_z(ratio / df, df), as_z(chi2 / df, df) + 1.5) - option.handicap

    def gain(i: int) -> float:
        option, _, df = tested[i]
        price = df + option.is_curved * np.log(fitted.whole.n) / 2
        return float(refitted(i)[0] * fitted.whole.n / fitted.n - price)

    # By Bonferroni's bound, the chance that any option would score so much.
    p_values = ndtr(-scores[:, None] - [option.handicap for option, _, _ in tested]).sum(axis=1)
    detail = "along " + ", ".join(dict.fromkeys(option.predictor.name for option, _, _ in tested))
    # Under censoring or a log, and for the zeros, the parameter is part of the outcome's mean.
    is_tied = name == family.zero_parameter or family.models_logs or fitted.outcome.censored.any()

    def finding(i: int) -> Finding:
        return word(tested[i][0], refitted(i)[1][name])

    return Test(detail, p_values, gain, finding, (lambda _: True) if is_tied else None)


def bands(predictor: Covariate) -> tuple[Ints, list[str]]:
    """Return each row's level of a predictor, or else its quartile, and the words for each."""
    if predictor.has_few_values(4):
        return predictor.codes, [predictor.describe(value) for value in predictor.distinct]
    codes = quantile_bins(predictor.values, 4)
    return codes, ["low", *["middling"] * (codes.max() - 1), "high"]
