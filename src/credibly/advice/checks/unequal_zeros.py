"""Whether a hurdle's zeros go with a predictor that only the mean's formula has."""

from functools import partial
from typing import NamedTuple

import numpy as np

from credibly.advice.checks.added_terms import AddedTerms
from credibly.advice.checks.algebra import centred, fourths
from credibly.advice.checks.finding import Finding, Pattern
from credibly.advice.checks.fitted_model import FittedModel, Test
from credibly.advice.checks.hurdles import Zeros
from credibly.advice.checks.patterns import along
from credibly.advice.checks.remedy import Remedy, call
from credibly.arrays import Floats
from credibly.formula.nodes import Name, Node, names_in
from credibly.predict.covariates import Covariate
from credibly.rows import MEAN

ALL_ROWS = False


class _Option(NamedTuple):
    terms: Node
    predictor: Covariate
    columns: Floats


def prepare(fitted: FittedModel) -> Test | str:
    if not isinstance(whole := fitted.whole, Zeros):
        return "this is for hurdles"
    options = _options(whole)
    added = AddedTerms(fitted, [partial(_at_rows, option.columns) for option in options])
    if not added.usable:
        return "the zeros have every predictor of the mean"

    def finding(candidate: int) -> Finding:
        terms, predictor, _ = options[added.usable[candidate]]
        return Finding(
            "unequal_zeros",
            f"The chance that {whole.hurdle.label} is 0 depends on {predictor.name} in a way that "
            f"the model misses: {_contrast(whole, predictor)}. Predictions, and the effect of "
            f"{predictor.name} on the mean, leave that out.",
            f"Put {terms} in the formula for {whole.parameter}.",
            fitted.remedy(Remedy().add(terms)),
            picture=Pattern(
                y=whole.residuals, y_label="Residual of being 0, in sds", **along(predictor)
            ),
        )

    names = dict.fromkeys(options[number].predictor.name for number in added.usable)
    return Test(f"along {', '.join(names)}", added.statistic, added.gain, finding)


def _at_rows(columns: Floats, fitted: FittedModel) -> Floats:
    return columns if fitted.source is None else columns[fitted.source[1]]


def _options(zeros: Zeros) -> list[_Option]:
    """Each variable that the zeros lack, a parabola in it, and the mean's offset."""
    hurdle, fit, known = zeros.hurdle, zeros.fit, zeros.formula.predictor_columns
    assert fit is not None
    lacking = [v for v in hurdle.variables if set(names_in(v.node)) - set(known)]
    options = [_Option(v.node, v.predictor, v.columns) for v in lacking]
    for name, predictor in {v.predictor.name: v.predictor for v in lacking}.items():
        if not predictor.has_few_values(2):
            x = centred(predictor.values)
            parabola = centred(np.column_stack([x, x * x]))
            options.append(_Option(call("poly", Name(name), 2), predictor, parabola))
    offsets = fit.design.formula.offsets
    for exposure in hurdle.beside_the_terms(offsets)[: len(offsets) == 1]:
        if exposure.name not in known:
            columns = centred(hurdle.at_rows(fit.frame.rows.offsets[MEAN])[:, None])
            options.append(_Option(offsets[0], exposure, columns))
    return options


def _contrast(zeros: Zeros, predictor: Covariate) -> str:
    """The rows with the most zeros beyond those expected, and the rows with the fewest."""
    if predictor.has_few_values(4):
        values, codes = np.unique(predictor.values, return_inverse=True)
        places = [predictor.describe(value) for value in values]
    else:
        values, codes = np.unique(fourths(predictor.values), return_inverse=True)
        places = ["low", *["middling"] * (len(values) - 2), "high"]
    sizes = np.bincount(codes)
    seen, expected = (np.bincount(codes, each) / sizes for each in (zeros.point.y, zeros.mean))
    excess = (seen - expected) * np.sqrt(sizes)
    most, fewest = excess.argmax(), excess.argmin()
    return (
        f"{seen[most]:.0%} of rows are 0 where {predictor.name} is {places[most]} and "
        f"{seen[fewest]:.0%} where it is {places[fewest]}, and the model expects "
        f"{expected[most]:.0%} and {expected[fewest]:.0%}"
    )
