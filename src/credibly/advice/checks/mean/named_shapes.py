"""The named curve, if any, that fits a bend as well as a spline does."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from credibly.advice.checks.algebra import centred, orthonormal
from credibly.advice.checks.fitted_model import FittedModel
from credibly.arrays import Floats, evenly_spaced
from credibly.families.links import expit
from credibly.formula import Formula
from credibly.formula.bases import natural_splines
from credibly.formula.named_curves import NAMED_CURVES
from credibly.formula.nodes import Name
from credibly.predict.covariates import Covariate

_MOST_ROWS = 2000
# What each parameter must add to the log-likelihood.
_PRICE = 2.0
# A curve has levelled off if its last tenth of the range has this share of the steepest's rise.
_LEVEL = 0.2
# The log-likelihood by which a curve may trail a spline, and the share of the spline's gain.
_SLACK, _SLACK_SHARE = 4.0, 0.03


def named_curve_for(fitted: FittedModel, predictor: Covariate) -> str:
    """Return a sentence on the named curve that fits the bend in a predictor, or else nothing."""
    formula, name = fitted.formula, predictor.name
    if formula is None or fitted.unit or formula.offsets or formula.curves or fitted.point.earlier:
        return ""
    if predictor.kind != "number" or fitted.point.family.has_categories or fitted.lacks_a_constant:
        return ""
    if formula.curve and (formula.curve.formulas or len(fitted.variables) > 1):
        return ""
    rows = evenly_spaced(fitted.n, _MOST_ROWS)
    x, root = predictor.values[rows], np.broadcast_to(fitted.point.information_root, fitted.n)
    root, design = root[rows, None], fitted.point.x[rows]
    own = orthonormal(root * design)
    # The residuals, with eta put back, less any group effects.
    working = root * fitted.point.parameters.eta[rows]
    working = own @ (own.T @ working) if formula.groups else working
    working = (working + fitted.observed.raw[rows])[:, 0]
    others = [v for v in fitted.variables if v.predictor.name != name]
    beside = centred(np.hstack([np.empty((len(rows), 0)), *(v.columns[rows] for v in others)]))

    def rest(*columns: Floats) -> tuple[Floats, Floats]:
        """Return what these columns leave unexplained, and their basis."""
        both = root * np.hstack(columns)
        basis = orthonormal(both) if both.any() else both[:, :0]
        return working - basis @ (basis.T @ working), basis

    def log_lik(*columns: Floats) -> float:
        return -len(rows) / 2 * float(np.log(np.sum(rest(*columns)[0] ** 2) + 1e-300))

    found, ones = [], np.ones((len(rows), 1))
    terms = " + ".join(str(variable.node) for variable in others)
    for curve, axis, has_baseline, shapes in _shapes(x, name):
        left, basis = rest(beside, *[ones] * has_baseline)
        new = root * shapes[: len(x)]
        new -= basis @ (basis.T @ new)
        best = ((left @ new) ** 2 / (new**2).sum(axis=0).clip(1e-300)).argmax()
        shape, rises = shapes[: len(x), [best]], np.abs(np.diff(shapes[len(x) :, best]))
        parameters = list(NAMED_CURVES[curve].parameters)
        call = f"{curve}({axis}, {', '.join(parameters)})"
        if rises[-1] >= _LEVEL * rises.max() or _is_the_same(formula, curve, axis):
            continue
        # Other predictors shift a curve that has a baseline, and stretch one that has none.
        fit = log_lik(shape, *([beside, ones] if has_baseline else [shape * beside]))
        more = f" + {terms}" if has_baseline else f"; {parameters[0]} ~ {terms}"
        found.append((fit - _PRICE * len(parameters), fit, curve, call + more * bool(others)))
    if not found:
        return ""
    _, fit, curve, right = max(found)
    knots = np.unique(np.quantile(np.unique(x), np.linspace(0, 1, 6))).tolist()
    spline, z = log_lik(beside, ones, natural_splines(x, knots)), centred(x[:, None]) / np.ptp(x)
    slack = _SLACK + _SLACK_SHARE * max(spline - log_lik(design, ones), 0)
    # A parabola that fits better suggests a turn, and no plateau.
    if fit < max(spline - slack, log_lik(beside, ones, z, z * z)):
        return ""
    return (
        f" The bend levels off, and {NAMED_CURVES[curve].title} fits it, with parameters that can "
        f"be read: {formula.left} ~ {right}."
    )


def _is_the_same(formula: Formula, curve: str, axis: str) -> bool:
    own = formula.curve
    return own is not None and (own.call.function, str(own.axis)) == (curve, axis)


def _shapes(x: Floats, name: str) -> Iterator[tuple[str, str, bool, Floats]]:
    """Yield each curve, its input, whether it has a baseline, and a grid of its shapes as columns.

    The shapes are at `x`, and then at 11 even steps over its range.
    """
    points, width = np.r_[x, np.linspace(x.min(), x.max(), 11)][:, None], np.ptp(x)
    lengths, axis = width * np.geomspace(1e-3, 3, 60), str(Name(name))
    if x.min() >= 0:
        yield "SSmicmen", axis, False, points / (points + lengths)
        yield "SSasympOrig", axis, False, -np.expm1(-points / lengths)
    yield "SSasymp", axis, True, np.exp((x.min() - points) / lengths)
    yield "SSlogis", axis, False, _logistic(points, signs=(1, -1))
    yield "SSfpl", axis, True, _logistic(points)
    if x.min() >= 0:
        with np.errstate(divide="ignore"):
            yield "SSfpl", f"log({axis})", True, _logistic(np.log(points))


def _logistic(points: Floats, signs: tuple[int, ...] = (1,)) -> Floats:
    known = points[np.isfinite(points)]
    scales = np.outer(signs, np.ptp(known) * np.geomspace(0.01, 0.4, 14)).ravel()
    middles, scales = np.transpose([*product(np.linspace(known.min(), known.max(), 41), scales)])
    return expit((points - middles) / scales)
