"""Whether the noise is larger for some rows than the model allows, and smaller for others."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from credibly.advice.checks.algebra import as_z, centred, fourths, orthonormal
from credibly.advice.checks.finding import Finding, Pattern
from credibly.advice.checks.fitted_model import DataSets, FittedModel, Test
from credibly.advice.checks.patterns import along
from credibly.advice.checks.remedy import Remedy, call
from credibly.advice.checks.small_bases import smoothed_columns
from credibly.arrays import Floats
from credibly.formula.bases import natural_splines
from credibly.formula.nodes import Call, Name, Node
from credibly.formula.terms import Terms
from credibly.predict.covariates import Covariate

ALL_ROWS = False
_NEWTON_STEPS = 25
# Between absolute values, which lose power, and squares, which one outlier can dominate.
_POWER = 1.5
# A parabola is driven by the few outermost rows, and must not drown the plainer candidates.
_HANDICAP_OF_A_CURVE = 1.0
# Rows say less of their spread than of their mean, and a small basis samples much faster.
_KNOTS = 6


class _Option(NamedTuple):
    terms: list[Node]
    predictor: Covariate
    columns: Callable[[], Floats]
    is_curved: bool = False
    handicap: float = 0.0


def prepare(fitted: FittedModel) -> Test | str:
    if fitted.point.family.has_baseline:
        return "see proportional_hazards"
    if fitted.outcome.discrete:
        return "a discrete outcome's variance follows from its mean"
    options, whole = _options(fitted), fitted.whole
    bases = [orthonormal(option.columns()) for option in options]
    usable = [i for i, basis in enumerate(bases) if 0 < basis.shape[1] <= fitted.df / 4]
    if not usable:
        return "there is no predictor for the noise to vary with"
    df = np.array([[bases[i].shape[1]] for i in usable])
    handicap = np.array([[options[i].handicap] for i in usable])

    def statistic(sets: DataSets) -> Floats:
        sizes = np.abs(sets.residuals) ** _POWER
        explained = np.array([((bases[i].T @ sizes) ** 2).sum(axis=0) for i in usable])
        return as_z(explained / df / np.maximum(sizes.var(axis=0), 1e-300), df) - handicap

    def gain(candidate: int) -> float:
        option = _options(whole)[usable[candidate]]
        price = option.is_curved * np.log(whole.n) / 2
        return _gain(whole.residuals, orthonormal(option.columns())) - float(price)

    def finding(candidate: int) -> Finding:
        terms, predictor, _, is_curved, _ = _options(whole)[usable[candidate]]
        name = fitted.point.family.dispersion
        remedy = fitted.remedy(Remedy().add(*terms, to=name)) if name else None
        return Finding(
            "unequal_variance",
            f"{_contrast(whole, predictor, is_curved)} Intervals for new rows are too wide for "
            "some and too narrow for others, and the coefficients' intervals may be off.",
            f"This model cannot take a formula for {name}. Transform the outcome, or fit the "
            "noisy and the quiet rows apart."
            if fitted.lacks(remedy)
            else f"Let the noise vary with {predictor.name}.",
            remedy,
            picture=Pattern(
                y=np.abs(whole.residuals),
                y_label="Size of the residual, in sds",
                expected=0.8,
                **along(predictor),
            ),
        )

    names = dict.fromkeys(options[i].predictor.name for i in usable)
    return Test(f"along {', '.join(names)}", statistic, gain, finding)


def _own(fitted: FittedModel) -> Terms | None:
    """The formula that the noise has already, if any."""
    name = fitted.point.family.dispersion
    return fitted.formula.others.get(name) if fitted.formula and name else None


def _options(fitted: FittedModel) -> list[_Option]:
    """The same list for a sample as for all the rows. Columns are built only when wanted."""
    options = [
        _Option([v.node], v.predictor, partial(centred, v.columns)) for v in fitted.variables
    ]
    if len(options) > 1:
        mean = Covariate(f"the predicted {fitted.label}", "number", fitted.mean)
        everything = [v.node for v in fitted.variables]
        options.append(_Option(everything, mean, partial(centred, fitted.mean[:, None])))
    if fitted.formula is None:
        return options
    # A curve is drawn along a predictor as the mean has it, such as its logarithm.
    axes: dict[str, tuple[Covariate, Node, Floats]] = {
        v.predictor.name: (v.predictor, Name(v.predictor.name), v.predictor.values)
        for v in fitted.variables
    }
    for v in fitted.variables:
        if isinstance(v.node, Call) and v.node.function.startswith("log"):
            axes[v.predictor.name] = v.predictor, v.node, v.columns[:, 0]
    own = _own(fitted)
    for predictor in fitted.beside_the_terms(own.variables if own else ()):
        axes[predictor.name] = predictor, Name(predictor.name), predictor.values
    smoothed = smoothed_columns(fitted.formula.mean.smooths)
    return options + [
        _curve(predictor, node, values, name in smoothed)
        for name, (predictor, node, values) in axes.items()
        if not predictor.is_factor and not fitted.whole.column(name).has_few_values(2)
        if name not in smoothed_columns(own.smooths if own else [])
    ]


def _curve(predictor: Covariate, axis: Node, values: Floats, is_smoothed: bool) -> _Option:
    """Where the mean has a smooth, the noise is offered one too."""
    if is_smoothed:
        return _Option([call("s", axis, k=_KNOTS)], predictor, partial(_spline, values), True)
    columns = partial(_parabola, values)
    return _Option([call("poly", axis, 2)], predictor, columns, True, _HANDICAP_OF_A_CURVE)


def _parabola(values: Floats) -> Floats:
    x = values - values.mean()
    return centred(np.column_stack([x, x * x]))


def _spline(values: Floats) -> Floats:
    knots = np.unique(np.quantile(values, np.linspace(0, 1, 5))).tolist()
    return centred(natural_splines(values, knots)) if len(knots) > 2 else _parabola(values)


def _contrast(fitted: FittedModel, predictor: Covariate, is_curved: bool) -> str:
    is_levels = predictor.has_few_values(4)
    codes = (
        np.searchsorted(predictor.distinct, predictor.values)
        if is_levels
        else fourths(predictor.values)
    )
    present, codes = np.unique(codes, return_inverse=True)
    sds = np.sqrt(np.bincount(codes, fitted.residuals**2) / np.bincount(codes))
    if is_levels:
        high, low = (
            f"{predictor.name} is {predictor.describe(predictor.distinct[present[i]])}"
            for i in (sds.argmax(), sds.argmin())
        )
    else:
        places = ["low", *["middling"] * (len(sds) - 2), "high"]
        if not is_curved:
            sds, places = sds[[0, -1]], ["low", "high"]
        high, low = (f"{predictor.name} is {places[i]}" for i in (sds.argmax(), sds.argmin()))
    ratio = sds.max() / max(sds.min(), 1e-6)
    return f"The noise in {fitted.label} is {ratio:.1f} times as large where {high} as where {low}."


def _gain(residuals: Floats, basis: Floats) -> float:
    """Of a normal whose log variance is linear in `basis`, by Fisher scoring."""
    squares, log_variance = residuals**2 + 1e-6, np.zeros_like(residuals)

    def log_lik(at: Floats) -> float:
        return -len(at) / 2 * float(np.log(np.mean(squares * np.exp(-at)) / squares.mean()))

    best = 0.0
    for _ in range(_NEWTON_STEPS):
        ratios = squares * np.exp(-log_variance)
        step = basis @ (basis.T @ (ratios / ratios.mean()))
        steps = [
            log_variance + share * step / max(1, np.abs(step).max() / 5) for share in (1, 0.5, 0.1)
        ]
        value, log_variance = max(((log_lik(at), at) for at in steps), key=lambda pair: pair[0])
        best, progress = max(best, value), value - best
        if progress < max(0.01, 1e-4 * best):
            break
    return best - basis.shape[1]
