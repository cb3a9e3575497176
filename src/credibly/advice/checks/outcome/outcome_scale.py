"""An outcome whose logarithm or square root the model would fit better."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from credibly.advice.checks.algebra import centred, unexplained
from credibly.advice.checks.finding import Finding, Part, Pattern
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.mean.logarithms import replaceable, swap
from credibly.advice.checks.protocol import Check, Verdict
from credibly.advice.checks.remedy import Remedy, call
from credibly.arrays import Floats, qr_triangle
from credibly.formula.nodes import Dot, Name

# What a form must gain over one that is easier to read.
_MARGIN = 2.0


class _Scale(NamedTuple):
    """A transform of the outcome. Its `cost`, in log-likelihood, is for being hard to read."""

    function: str
    transform: Callable[[Floats], Any]
    log_slope: Callable[[Floats], Any]
    cost: float = 0.0


_AS_IT_IS = _Scale("I", np.asarray, np.zeros_like)
_SCALES = {
    "logarithm": _Scale("log", np.log, lambda y: -np.log(y)),
    "square root": _Scale("sqrt", np.sqrt, lambda y: -np.log(4 * y) / 2, _MARGIN),
}


def run(fitted: FittedModel) -> Verdict:
    """Compare the scales by the likelihood of Box and Cox (1964), with logged predictors too."""
    fit, formula, point, whole = fitted.fit, fitted.formula, fitted.point, fitted.whole
    is_normal = point.family.normal and point.family.has_units and point.parameters.link.is_identity
    is_normal = is_normal and not point.family.models_logs
    if fit is None or formula is None or not is_normal or not isinstance(formula.outcome, Name):
        return "this is for an untransformed outcome with normal errors"
    if formula.others or formula.offsets or formula.se or formula.censoring:
        return "other parts of the formula depend on the outcome's scale"
    if whole.point.y.min() <= 0:
        return "the outcome is not always above 0"
    if fitted.lacks_a_constant:
        return "the model has no intercept"

    positive = [e for e in replaceable(fitted).items() if whole.column(e[0]).values.min() > 0]
    places = {} if formula.groups else dict(positive[:12])
    plain, _, unchanged = _at_its_best(fitted, _AS_IT_IS, places)
    tried = {word: _at_its_best(fitted, scale, places) for word, scale in _SCALES.items()}
    word = max(tried, key=lambda word: tried[word][0] - _SCALES[word].cost)
    scale, (best, names, _) = _SCALES[word], tried[word]
    # What logarithms of the predictors alone would gain is no evidence on the outcome's scale.
    if best - plain < 5:  # Chance gives so much about once in a thousand.
        return None

    remedy = Remedy(outcome=call(scale.function, Dot())).then(swap(fitted, names))
    message = (
        f"The model fits the {word} of {fitted.label} better than {fitted.label} itself. On the "
        "wrong scale, lines can bend, and errors can be lopsided or grow with the prediction."
    )
    is_log, gain = scale.transform is np.log, (best - unchanged - 1) * whole.n / fitted.n
    advice = f"Model {call(scale.function, formula.outcome)}"
    advice += f", with the logarithm of {' and of '.join(names)}" * bool(names)
    advice += f". Effects are then {'ratios' if is_log else 'on that scale'}."
    picture = Pattern(f"the predicted {fitted.label}", fitted.mean, fitted.residuals)
    # A logarithm is simpler than other remedies, so it leads if it gains 80% of what they do.
    preference = (gain + 1) / 0.8 - gain if is_log else -_MARGIN
    return Finding(message, advice, fitted.remedy(remedy), picture, gain, preference)


def _at_its_best(
    fitted: FittedModel, scale: _Scale, places: dict[str, int]
) -> tuple[float, list[str], float]:
    """Return the best log-likelihood, the predictors logged for it, and that with none logged."""
    log_lik = _log_lik_on(fitted, scale, places)
    names = _worth_logging(log_lik, list(places))
    # A predictor of few values, such as a number of rooms, reads best as it is.
    every = [n for n in places if n in names or not fitted.column(n).has_few_values(10)]
    # A power law is easier to read than a mixture of the two kinds.
    if scale.transform is np.log and names and log_lik(every) > log_lik(names) - _MARGIN:
        names = every
    return log_lik(names), names, log_lik([])


def _log_lik_on(
    fitted: FittedModel, scale: _Scale, places: dict[str, int]
) -> Callable[[list[str]], float]:
    """Return the profile log-likelihood on a scale, as a function of the predictors logged."""
    transform, point = scale.transform, fitted.point
    added = [np.log(fitted.column(name).values) for name in places]
    if fitted.formula and fitted.formula.groups:  # The prediction stands in for their effects.
        added.append(transform(np.maximum(fitted.mean, point.y.min())))
    added = [centred(np.column_stack([*added, transform(point.y)]))]
    columns = point.direction(np.hstack([point.x, *added]))
    triangle, width = qr_triangle(columns, lambda _, block: block), point.x.shape[1]
    jacobian = float(scale.log_slope(point.y).mean())

    def log_lik(logged: list[str]) -> float:
        gone = [places[n] if n in logged else width + i for i, n in enumerate(places)]
        squares = unexplained(triangle[:, -1], np.delete(triangle[:, :-1], gone, axis=1))
        return fitted.df * (jacobian - float(np.log(squares)) / 2)

    return log_lik


def _worth_logging(log_lik: Callable[[list[str]], float], names: list[str]) -> list[str]:
    """Return the predictors whose logarithms help, by forward selection."""
    chosen: list[str] = []
    while rest := [name for name in names if name not in chosen]:
        value, name = max((log_lik([*chosen, name]), name) for name in rest)
        if value < log_lik(chosen) + _MARGIN:
            break
        chosen.append(name)
    return [name for name in names if name in chosen]


CHECK = Check("outcome_scale", Part.OUTCOME, run, is_sampled=True, explains=(Part.NOISE,))
