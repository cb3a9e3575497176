"""Zeros of a hurdle, or of zero inflation, that go with a predictor which their formula lacks."""

import numpy as np

from credibly.advice.checks.algebra import centred
from credibly.advice.checks.finding import Finding, Part, Pattern
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.noise.parameter_terms import Option, bands, likelihood_test, options_for
from credibly.advice.checks.protocol import Check, Verdict
from credibly.advice.checks.remedy import Remedy
from credibly.arrays import Floats
from credibly.formula.nodes import columns_of
from credibly.rows import MEAN


@Check.of(Part.NOISE, is_sampled=True, precedes=("unequal_variance",))
def unequal_zeros(fitted: FittedModel) -> Verdict:
    """Try each of the mean's predictors, straight or curved, and its offset."""
    point, name = fitted.point, fitted.point.family.zero_parameter
    if not (name and fitted.fit and fitted.formula and (point.y == 0).any()):
        return "this is for the zeros of a hurdle or of zero inflation"
    options = options_for(fitted, name)
    for exposure in fitted.beside_the_terms(fitted.offsets)[: len(fitted.offsets) == 1]:
        columns = centred(fitted.at_rows(fitted.fit.frame.rows.offsets[MEAN])[:, None])
        options.append(Option(fitted.offsets, exposure, columns.view))
    if point.family.positive and name in fitted.formula.others:
        # A bend in a predictor that a hurdle's zeros have already is for nonlinearity to find.
        known = columns_of(fitted.formula.others[name].variables)
        options = [option for option in options if option.predictor.name not in known]

    def finding(option: Option, _: Floats) -> Finding:
        by, is_zero, chance = option.predictor, point.y == 0, point.chance_of_zero
        codes, places = bands(by)
        sizes = np.bincount(codes)
        seen, expected = (np.bincount(codes, each) / sizes for each in (is_zero, chance))
        excess = (seen - expected) * np.sqrt(sizes)
        most, fewest = excess.argmax(), excess.argmin()
        message = (
            f"The chance that {fitted.label} is 0 depends on {by.name} in a way that the model "
            f"misses: {seen[most]:.0%} of rows are 0 where {by.name} is {places[most]} and "
            f"{seen[fewest]:.0%} where it is {places[fewest]}, and the model expects "
            f"{expected[most]:.0%} and {expected[fewest]:.0%}. Predictions, and the effect of "
            f"{by.name} on the mean, leave that out."
        )
        residuals = (is_zero - chance) / np.sqrt((chance * (1 - chance)).clip(1e-4))
        picture = Pattern.along(by, residuals, "Residual of being 0, in sds")
        remedy = fitted.remedy(Remedy().add(*option.terms, to=name))
        advice = f"Put {option.terms[0]} in the formula for {name}."
        return Finding(message, advice, remedy, picture)

    return likelihood_test(fitted, name, options, finding)
