"""An effect that bends in a way that the formula does not allow."""

from dataclasses import replace
from functools import partial

import numpy as np

from credibly.advice.checks.column_roles import is_index, is_time
from credibly.advice.checks.finding import Finding, Part, Pattern
from credibly.advice.checks.fitted_model import FittedModel, Variable
from credibly.advice.checks.mean.added_terms import AddedTerms
from credibly.advice.checks.mean.logarithms import logarithm_of, loss_from_swap, swap
from credibly.advice.checks.mean.named_shapes import named_curve_for
from credibly.advice.checks.mean.small_bases import larger_bases
from credibly.advice.checks.protocol import Check, Test, Verdict
from credibly.advice.checks.remedy import Remedy, call
from credibly.arrays import Floats
from credibly.formula.bases import natural_splines
from credibly.formula.nodes import Binary, Call, Literal, Name, Node, columns_of, names_in, walk
from credibly.predict.covariates import Covariate

# 0 is an intercept, 1 a logarithm and 2 a parabola. Splines of the other sizes stand in for s().
_SIZES = (0, 1, 2, 4, 8, 16)
_LOGS = {"log": np.log, "log1p": np.log1p, "log2": np.log2, "log10": np.log10}


@Check.of(Part.MEAN, on=("main", "zeros", "groups"), is_sampled=True)
def nonlinearity(fitted: FittedModel) -> Verdict:
    """Add a logarithm, a parabola or a spline in each predictor, with 12 rows to a column."""
    if reason := fitted.whole.overfitting:
        return reason
    options = [
        (name, size)
        for number, name in enumerate(_predictors(fitted))
        for size in _SIZES
        if size <= 4 or size * 12 <= fitted.n
        if not size or _is_finer(fitted, name, size)
        if size or (fitted.whole.lacks_a_constant and not number)
    ]
    bases = larger_bases(fitted)
    candidates = [partial(_columns, *option) for option in options]
    added = AddedTerms(fitted, [*candidates, *(basis.columns for basis in bases)])
    if not added.usable:
        if fitted.terms.curves:
            return "the smooths leave no room for a finer curve"
        return "no predictor has enough distinct values"

    def finding(candidate: int) -> Finding:
        whole, (gain, share) = fitted.whole, added.gain_and_share(candidate)
        if (number := added.usable[candidate]) >= len(options):
            return bases[number - len(options)].finding(fitted, share)
        name, size = options[number]
        predictor = _predictors(whole)[name]
        picture = Pattern(name, predictor.values, whole.residuals)
        if not size:
            message = (
                f"The model has no intercept, and {fitted.label} needs one: it accounts for "
                f"{share:.0%} of what is left unexplained. Its lack tilts the slopes."
            )
            remedy = fitted.remedy(Remedy().add(Literal(1.0)))
            return Finding(message, "Put the intercept back.", remedy, picture)
        intercept = [Literal(1.0)] * whole.lacks_a_constant
        remedy = fitted.remedy(*(c.add(*intercept) for c in _curved(whole, predictor, size, gain)))
        message = (
            f"The relation of {fitted.label} to {name} bends in a way that the model misses: a "
            f"curve accounts for {share:.0%} of what is left unexplained. Predictions are too "
            f"high at some values of {name} and too low at others."
        )
        advice = f"Let {name} have a curve."
        new = [change.term for change in remedy.terms if change.is_added] if remedy else []
        if any(isinstance(term, Call) and term.function in _LOGS for term in new):
            advice = f"Use the logarithm of {name}."
        elif fitted.formula is None:
            advice = "Plot the residuals along each predictor, and give the one that bends a curve."
        if fitted.curve:
            advice = (
                f"{fitted.curve.call} has the wrong shape. Try another curve, or s({Name(name)})."
            )
        return Finding(message, advice + named_curve_for(whole, predictor), remedy, picture)

    every = [*(name for name, _ in options), *(basis.name for basis in bases)]
    names = dict.fromkeys(every[number] for number in added.usable)
    # A series wanders, so a slight bend along time is far likelier to be chance than it seems.
    times = [name for name, each in _predictors(fitted).items() if is_time(each) or is_index(each)]

    def harms(candidate: int) -> bool:
        return every[added.usable[candidate]] not in times and added.harms(candidate)

    return Test(f"curves in {', '.join(names)}", added.statistic, added.gain, finding, harms)


def _predictors(fitted: FittedModel) -> dict[str, Covariate]:
    """Return the numbers that may bend, with the offset's, whose effect may be fixed wrongly."""
    predictors = [v.predictor for v in fitted.variables] + fitted.beside_the_terms(fitted.offsets)
    curves = (
        c for c in fitted.terms.curves if fitted.fit and c.bends_alone(fitted.fit.frame.scope)
    )
    smoothed = columns_of(axis for curve in curves for axis in curve.free_axes)
    return {p.name: p for p in predictors if not p.is_factor and p.name not in smoothed}


def _columns(name: str, size: int, fitted: FittedModel) -> Floats | None:
    constant = np.ones((fitted.n, 1))
    if not size:
        return constant
    is_exposure = all(variable.predictor.name != name for variable in fitted.variables)
    predictor = _predictors(fitted)[name]
    if isinstance(axis := _axis(fitted, name), Call):
        predictor = replace(predictor, values=_LOGS[axis.function](predictor.values))
    curves = _curves(predictor, size, is_exposure)
    if curves is not None and fitted.whole.lacks_a_constant:
        return np.hstack([constant, curves])
    return curves


def _curves(predictor: Covariate, size: int, is_exposure: bool) -> Floats | None:
    if len(predictor.distinct) <= max(size, 2):
        return None
    x = (predictor.values - predictor.values.mean()) / predictor.values.std()
    if size == 1:
        # A logarithm suits a predictor that is bunched against its lower end.
        if np.mean(x**3) < 0.5 and not is_exposure:
            return None
        log = logarithm_of(predictor)
        return (log[1] if log else np.log(x - x.min() + 0.1))[:, None]
    if size == 2:
        return np.column_stack([x, x * x])
    knots = np.quantile(x, np.linspace(0, 1, size + 1))
    return natural_splines(x, knots.tolist()) if (np.diff(knots) > 0).all() else None


def _axis(fitted: FittedModel, name: str) -> Node:
    """Return what a curve is drawn along: the column, or its logarithm if the formula has that."""
    logs = [call(function, Name(name)) for function in _LOGS]
    nodes = (part for v in fitted.variables for part in walk(v.node))
    return next((node for node in nodes if node in logs), Name(name))


def _own_curves(fitted: FittedModel, name: str) -> list[Variable]:
    """Return the terms that are a line, a polynomial or a spline in this column alone."""
    axis, terms = _axis(fitted, name), fitted.terms.terms
    return [
        v
        for v in fitted.variables
        if (v.node,) in terms and set(names_in(v.node)) == {name}
        if v.node == axis or (isinstance(v.node, Call) and v.node.function in {"poly", "ns", "bs"})
    ]


def _is_finer(fitted: FittedModel, name: str, size: int) -> bool:
    has = sum(variable.columns.shape[1] for variable in _own_curves(fitted, name))
    if size == 1:
        return has <= 1 and _axis(fitted, name) == Name(name)
    return has < size <= max(8, 2 * has)


def _curved(fitted: FittedModel, predictor: Covariate, size: int, gain: float) -> list[Remedy]:
    """Return the remedies for a bend, in order. A curve replaces a plainer one in its column."""
    name, axis = predictor.name, _axis(fitted, predictor.name)
    is_exposure = all(variable.predictor.name != name for variable in fitted.variables)
    if size == 1 and predictor.values.min() > 0 and is_exposure:
        return [Remedy().add(call("log", axis))]
    # A logarithm takes its column's place if that loses little of the gain.
    if size == 1 and loss_from_swap(fitted, name) <= 2.0 + 0.2 * gain:
        return [swap(fitted, [name])]
    is_crossed = any(len(t) > 1 and axis in t for t in fitted.terms.terms)
    if is_crossed and size == 2:
        return [Remedy().add(call("I", Binary("^", call("center", axis), Literal(2.0))))]
    own = (v.node for v in _own_curves(fitted, name) if not (is_crossed and v.node == axis))
    start = Remedy().remove(*own)
    # A smooth needs 4 distinct values, and a parabola meets any 3.
    return [start.add(call("s", axis))] * (size != 2) + [start.add(call("poly", axis, 2))]
