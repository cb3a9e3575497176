"""An outcome whose logarithm or square root the model would fit better."""

from collections.abc import Callable

import numpy as np

from credibly.advice.checks.algebra import centred, unexplained
from credibly.advice.checks.finding import Finding, Part, Pattern
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.mean.logarithms import replaceable, swap
from credibly.advice.checks.protocol import Check, Verdict
from credibly.advice.checks.remedy import Remedy, call
from credibly.arrays import qr_triangle
from credibly.formula.nodes import Dot, Name

# What a form must gain over one that is easier to read.
_MARGIN = 2.0
# Each scale's name and function, by its power in the family of Box and Cox.
_SCALES = {0.0: ("logarithm", "log"), 0.5: ("square root", "sqrt")}


@Check.of(Part.OUTCOME, is_sampled=True, explains=(Part.NOISE,))
def outcome_scale(fitted: FittedModel) -> Verdict:
    """Compare the scales by the likelihood of Box and Cox (1964), with logged predictors too."""
    fit, formula, point, whole = fitted.fit, fitted.formula, fitted.point, fitted.whole
    is_normal = (
        point.family.normal and point.family.scale_of_eta(point.parameters.link) == "identity"
    )
    if fit is None or formula is None or not is_normal or not isinstance(formula.outcome, Name):
        return "this is for an untransformed outcome with normal errors"
    if formula.others or formula.offsets or formula.se or formula.censoring or formula.curve:
        return "other parts of the formula depend on the outcome's scale"
    if whole.point.y.min() <= 0:
        return "the outcome is not always above 0"
    if fitted.lacks_a_constant:
        return "the model has no intercept"

    positive = [e for e in replaceable(fitted).items() if whole.column(e[0]).values.min() > 0]
    places = {} if formula.has_levels else dict(positive[:12])
    plain, _, unchanged = _at_its_best(fitted, 1, places)
    tried = {power: _at_its_best(fitted, power, places) for power in _SCALES}
    power = 0.5 if tried[0.5][0] - _MARGIN > tried[0][0] else 0.0
    (word, function), (best, names, _) = _SCALES[power], tried[power]
    # What logarithms of the predictors alone would gain is no evidence on the outcome's scale.
    if best - plain < 5:  # Chance gives so much about once in a thousand.
        return None

    remedy = Remedy(outcome=call(function, Dot())).then(swap(fitted, names))
    message = (
        f"The model fits the {word} of {fitted.label} better than {fitted.label} itself. On the "
        "wrong scale, lines can bend, and errors can be lopsided or grow with the prediction."
    )
    is_log, gain = power == 0, (best - unchanged - 1) * whole.n / fitted.n
    advice = f"Model {call(function, formula.outcome)}"
    advice += f", with the logarithm of {' and of '.join(names)}" * bool(names)
    advice += f". Effects are then {'ratios' if is_log else 'on that scale'}."
    picture = Pattern(f"the predicted {fitted.label}", fitted.mean, fitted.residuals)
    # A logarithm is simpler than other remedies, so it leads if it gains 80% of what they do.
    preference = (gain + 1) / 0.8 - gain if is_log else -_MARGIN
    return Finding(message, advice, fitted.remedy(remedy), picture, gain, preference)


def _at_its_best(
    fitted: FittedModel, power: float, places: dict[str, int]
) -> tuple[float, list[str], float]:
    """Return a scale's best log-likelihood, the predictors logged for it, and that with none."""
    log_lik = _log_lik_on(fitted, power, places)
    names = _worth_logging(log_lik, list(places))
    # A predictor of few values, such as a number of rooms, reads best as it is.
    every = [n for n in places if n in names or not fitted.column(n).has_few_values(10)]
    # A power law is easier to read than a mixture of the two kinds.
    if power == 0 and names and log_lik(every) > log_lik(names) - _MARGIN:
        names = every
    return log_lik(names), names, log_lik([])


def _log_lik_on(
    fitted: FittedModel, power: float, places: dict[str, int]
) -> Callable[[list[str]], float]:
    """Return the profile log-likelihood on a scale, as a function of the predictors logged."""
    from scipy.special import boxcox

    # In these units, the 1 that the transform subtracts takes no digits from a tiny outcome.
    point, unit = fitted.point, fitted.point.y.max()
    added = [np.log(fitted.column(name).values) for name in places]
    if fitted.formula and fitted.formula.has_levels:  # The prediction stands in for their effects.
        added.append(boxcox(np.maximum(fitted.mean, point.y.min()) / unit, power))
    added = [centred(np.column_stack([*added, boxcox(point.y / unit, power)]))]
    columns = point.direction(np.hstack([point.x, *added]))
    triangle, width = qr_triangle(columns, lambda _, block: block), point.x.shape[1]
    jacobian = (power - 1) * float(np.log(point.y / unit).mean())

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
