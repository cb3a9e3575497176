"""An effect of one predictor that depends on another."""

from functools import partial
from itertools import combinations

import numpy as np

from credibly.advice.checks.algebra import orthonormal
from credibly.advice.checks.finding import Finding, Part, Pattern
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.mean.added_terms import AddedTerms
from credibly.advice.checks.protocol import Check, Test, Verdict
from credibly.advice.checks.remedy import Remedy, call
from credibly.arrays import Floats
from credibly.errors import counted
from credibly.formula.bases import natural_splines
from credibly.formula.nodes import Binary, columns_of
from credibly.formula.nonlinear import CurveTerm

_MOST_VARIABLES = 12


@Check.of(Part.MEAN, on=("main", "zeros", "groups"), is_sampled=True)
def interaction(fitted: FittedModel) -> Verdict:
    """Add each product of two predictors, and bends that differ by the levels of a factor."""
    if fitted.curve:
        return _in_parameters(fitted, fitted.curve)
    own, whole = fitted.variables, fitted.whole
    pairs = [
        (a, b)
        for a, b in combinations(_strongest(fitted), 2)
        if own[a].predictor.name != own[b].predictor.name
        if own[a].columns.shape[1] * own[b].columns.shape[1] <= 24
    ]
    bent = [pair for a, b in pairs for pair in ((a, b), (b, a)) if _may_bend_apart(whole, *pair)]
    products = [partial(_product, *pair) for pair in pairs]
    added = AddedTerms(fitted, [*products, *(partial(_bends, *pair) for pair in bent)])
    if not added.usable:
        return "no pair of predictors is left to cross"

    def finding(candidate: int) -> Finding:
        if (number := added.usable[candidate]) >= len(pairs):
            return _curves_by_level(whole, *bent[number - len(pairs)])
        pair = sorted(pairs[number], key=lambda i: -len(own[i].predictor.distinct))
        a, b = (whole.variables[i] for i in pair)
        _, share = added.gain_and_share(candidate)
        first, second = a.predictor.name, b.predictor.name
        return Finding(
            f"The effect of {first} on {fitted.label} depends on {second}: crossing them accounts "
            f"for {share:.0%} of what is left unexplained. One estimate for {first} is an average, "
            f"and is wrong for some values of {second}.",
            f"Add the interaction of {first} and {second}.",
            fitted.remedy(Remedy().add(Binary(":", a.node, b.node))),
            Pattern.along(a.predictor, whole.residuals).split(b.predictor),
        )

    crossed = {frozenset([*pairs, *bent][number]) for number in added.usable}
    detail = f"{counted(len(crossed), 'pair')} of predictors"
    return Test(detail, added.statistic, added.gain, finding, added.harms)


def _in_parameters(fitted: FittedModel, curve: CurveTerm) -> Verdict:
    """Add each predictor, other than the curve's own inputs, to each of the curve's parameters."""
    inputs, whole = columns_of(curve.variables), fitted.whole
    others = [j for j, v in enumerate(fitted.variables) if v.predictor.name not in inputs]
    pairs = [(name, j) for name in curve.names for j in others[:_MOST_VARIABLES]]

    def columns(name: str, j: int, model: FittedModel) -> Floats:
        return model.point.slopes[name] * model.variables[j].columns

    added = AddedTerms(fitted, [partial(columns, *pair) for pair in pairs])
    if not added.usable:
        return "no predictor is left for a parameter of the curve to vary with"

    def finding(candidate: int) -> Finding:
        name, j = pairs[added.usable[candidate]]
        variable, share = whole.variables[j], added.gain_and_share(candidate)[1]
        along = next((v for v in whole.variables if v.predictor.name in inputs), variable)
        return Finding(
            f"The curve's {name} depends on {variable.predictor.name}: letting it vary accounts "
            f"for {share:.0%} of what is left unexplained. One estimate of {name} is an average.",
            f"Add {variable.node} to a formula for {name}.",
            fitted.remedy(Remedy().add(variable.node, to=name)),
            Pattern.along(along.predictor, whole.residuals).split(variable.predictor),
        )

    names = ", ".join(dict.fromkeys(pairs[number][0] for number in added.usable))
    return Test(f"in {names}", added.statistic, added.gain, finding, added.harms)


def _product(first: int, second: int, fitted: FittedModel) -> Floats:
    a, b = fitted.variables[first].columns, fitted.variables[second].columns
    return (a[:, :, None] * b[:, None]).reshape(fitted.n, -1)


def _may_bend_apart(fitted: FittedModel, first: int, second: int) -> bool:
    """Return whether the first variable is a number that can bend by the second's levels."""
    x, factor = fitted.variables[first], fitted.variables[second].predictor
    if fitted.formula is None or fitted.unit or not factor.is_factor or x.predictor.is_factor:
        return False
    if any(each.is_split_along(x.node) for each in fitted.terms.curves):
        return False
    if x.columns.shape[1] > 1 or len(factor.distinct) > 5:
        return False
    rows = np.unique(factor.values, return_counts=True)[1].min()
    return bool(rows >= 30) and not x.predictor.has_few_values(9)


def _bends(first: int, second: int, fitted: FittedModel) -> Floats | None:
    """Return columns for how the levels' curves differ, beyond their slopes and a shared bend."""
    x, levels = fitted.variables[first].columns, fitted.variables[second].columns
    knots = np.unique(np.quantile(x, np.linspace(0, 1, 4))).tolist()
    if len(knots) < 3:
        return None
    curve = natural_splines(x[:, 0], knots)
    plainer = orthonormal(np.hstack([np.ones_like(x), curve, levels, x * levels]))
    crossed = (curve[:, :, None] * levels[:, None]).reshape(fitted.n, -1)
    return orthonormal(crossed, plainer)


def _curves_by_level(fitted: FittedModel, first: int, second: int) -> Finding:
    x, factor = fitted.variables[first], fitted.variables[second]
    name, by = x.predictor.name, factor.predictor.name
    shared = [each.call for each in fitted.terms.curves if each.is_curve_in(x.node)]
    plainer = shared or [x.node] * ((x.node,) in fitted.terms.terms)
    return Finding(
        f"The relation of {fitted.label} to {name} bends differently for each {by}, so one line "
        "or curve is wrong for some of them.",
        f"Give each {by} its own curve in {name}.",
        fitted.remedy(Remedy().remove(*plainer).add(call("s", x.node, by=factor.node))),
        Pattern.along(x.predictor, fitted.residuals).split(factor.predictor),
    )


def _strongest(fitted: FittedModel) -> list[int]:
    """Return the positions of the variables that are most correlated with the prediction."""
    if len(fitted.variables) <= _MOST_VARIABLES:
        return list(range(len(fitted.variables)))
    mean = fitted.mean - fitted.mean.mean()
    columns = (variable.columns for variable in fitted.variables)
    strengths = [np.abs(mean @ x / (np.linalg.norm(x, axis=0) + 1e-300)).max() for x in columns]
    return sorted(np.argsort(strengths)[-_MOST_VARIABLES:].tolist())
