"""Heteroscedasticity: noise that is larger for some rows than the model allows."""

from functools import partial

import numpy as np

from credibly.advice.checks.algebra import as_z, centred, orthonormal
from credibly.advice.checks.finding import Finding, Part, Pattern
from credibly.advice.checks.fitted_model import DataSets, FittedModel
from credibly.advice.checks.likelihood import Likelihood
from credibly.advice.checks.noise.parameter_terms import Option, bands, likelihood_test, options_for
from credibly.advice.checks.protocol import Check, Test, Verdict
from credibly.advice.checks.remedy import Remedy
from credibly.arrays import Floats
from credibly.predict.covariates import Covariate
from credibly.predict.point_model import PointModel


@Check.of(Part.NOISE, on=("main",), is_sampled=True)
def unequal_variance(fitted: FittedModel) -> Verdict:
    """Regress the residuals' sizes on each predictor, as Glejser (1969) does.

    That is weak unless the errors are additive and seldom censored, so others use the likelihood.
    """
    name, whole = fitted.point.family.dispersion, fitted.whole
    if fitted.point.family.has_baseline:
        return "see proportional_hazards"
    if fitted.outcome.discrete and (fitted.is_follow_up or not (name and fitted.fit)):
        return "this outcome's variance follows from its mean"
    options = _options(fitted)
    is_additive = fitted.point.family.has_units and fitted.outcome.censored.mean() <= 0.1
    if name and fitted.fit and not is_additive:
        return likelihood_test(fitted, name, options, partial(_finding, fitted))
    bases = [orthonormal(option.columns()) for option in options]
    if not (usable := [i for i, basis in enumerate(bases) if 0 < basis.shape[1] <= fitted.df / 4]):
        return "there is no predictor for the noise to vary with"
    df, handicap = np.array([[bases[i].shape[1], options[i].handicap] for i in usable]).T[..., None]

    def statistic(sets: DataSets) -> Floats:
        # Absolute values would lose power, and one outlier can dominate squares.
        sizes = (sizes := np.abs(sets.residuals)) * np.sqrt(sizes)
        explained = np.array([((bases[i].T @ sizes) ** 2).sum(axis=0) for i in usable])
        return as_z(explained / df / np.maximum(sizes.var(axis=0), 1e-300), df) - handicap

    ones, full = np.ones((whole.n, 1)), _options(whole)
    errors = Likelihood(PointModel.standard(np.hypot(whole.residuals, 1e-3), ones), {"sigma": ones})

    def gain(candidate: int) -> float:
        option = full[usable[candidate]]
        price = df[candidate, 0] + option.is_curved * np.log(whole.n) / 2
        return float(errors.gain(option.columns())[0] - price)

    names = ", ".join(dict.fromkeys(options[i].predictor.name for i in usable))
    return Test(f"along {names}", statistic, gain, lambda i: _finding(whole, full[usable[i]]))


def _options(fitted: FittedModel) -> list[Option]:
    """Return the options for the dispersion, with the prediction if there are several variables."""
    mean = Covariate(f"the predicted {fitted.label}", "number", fitted.mean)
    nodes = [variable.node for variable in fitted.variables]
    together = Option(nodes, mean, partial(centred, fitted.mean[:, None]))
    return options_for(fitted, fitted.point.family.dispersion) + [together] * (len(nodes) > 1)


def _finding(fitted: FittedModel, option: Option, shift: Floats | None = None) -> Finding:
    """Return the finding that says where the noise is largest, and where it is least."""
    predictor, name = option.predictor, fitted.point.family.dispersion
    (codes, places), sizes = bands(predictor), np.abs(fitted.residuals)
    # Every dispersion but sigma is a precision, which is in no proportion to the noise.
    spreads = sizes if shift is None else np.exp(shift.clip(-9, 9) * (1 if name == "sigma" else -1))
    sds = np.sqrt(np.bincount(codes, spreads**2) / np.bincount(codes))
    if not (option.is_curved or predictor.has_few_values(4)):
        sds, places = sds[[0, -1]], ["low", "high"]
    high, low = (f"where {predictor.name} is {places[i]}" for i in (sds.argmax(), sds.argmin()))
    contrast = f"is {sds.max() / max(sds.min(), 1e-6):.1f} times as large {high} as {low}"
    if shift is not None and name != "sigma":
        contrast = f"is larger {high}, and smaller {low}, than the model allows"
    remedy = fitted.remedy(Remedy().add(*option.terms, to=name)) if name else None
    advice = f"Let the noise vary with {predictor.name}."
    if fitted.formula and remedy is None:
        advice = f"Fit the noisy and the quiet rows apart, as {name} can have no formula here."
    message = (
        f"The noise in {fitted.label} {contrast}. Intervals for new rows are too wide for some "
        "and too narrow for others, and the coefficients"
    )
    verdict = "allow for that" if fitted.outcome.sampling else "may be off"
    message += " may be biased." if fitted.outcome.censored.any() else f"' intervals {verdict}."
    picture = Pattern.along(predictor, sizes, "Size of the residual, in sds", sizes.mean())
    return Finding(message, advice, remedy, picture)
