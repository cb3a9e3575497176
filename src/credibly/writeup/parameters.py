"""What the effects on the mean do not show: formulas for other parameters, and groups' spread."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from credibly.arrays import Floats
from credibly.errors import CrediblyError, joined
from credibly.estimates import Estimand
from credibly.estimates.contrasts import as_mapping
from credibly.estimates.roles import Roles
from credibly.estimates.scales import Scale
from credibly.families import Family, ParameterValues
from credibly.fitting import FitRecord
from credibly.formula.nodes import names_in
from credibly.predict.quantities import Quantity
from credibly.regression import Fit
from credibly.writeup.accounts import accounts_of
from credibly.writeup.models import AnyFit, other_formulas
from credibly.writeup.results import Results
from credibly.writeup.sentences import Style
from credibly.writeup.telling import told

_MOST_PARAMETERS = 12
_NOUNS = {"zi": "probability of a structural zero (zi)", "hu": "probability of a zero (hu)"}


@dataclass(frozen=True)
class _Value(Quantity):
    """The value of one of the family's parameters."""

    name: str
    is_elementary = True

    def of(self, family: Family, at: ParameterValues) -> Floats:
        return (at[self.name] + np.zeros_like(at.eta))[None]

    def is_costly(self, family: Family) -> bool:
        return False


@dataclass(frozen=True, eq=False)
class _OfAParameter(Estimand):
    """The same question, of a `parameter` that has a formula, in place of the mean."""

    parameter: str = ""

    def scale_for(self, fit: FitRecord) -> Scale:
        is_share = fit.model.predictor(self.parameter).link.is_to_probability
        average = "probability" if is_share else "mean"
        return Scale(self.scale, average, self.parameter, quantity=_Value(self.parameter))

    def roles(self, fit: FitRecord) -> Roles:
        return Roles(fit.design, fit.frame, [self.parameter])


def of_other_formulas(results: Results, style: Style) -> Iterator[str]:
    """Yield the sentences on each parameter that has a formula, over the results' population."""
    fit, asked = results.fit, results.estimand
    fixed = {*as_mapping("by", asked.by), *(asked.at or {})}
    named = as_mapping("terms", results.asked.terms)
    for each in other_formulas(fit):
        name = each.parameter
        parts = {field.name: getattr(asked, field.name) for field in fields(Estimand)}
        estimand = _OfAParameter(**parts, parameter=name)
        terms = {n: named.get(n) for n in estimand.roles(fit).predictors if n not in fixed}
        if not terms:
            continue
        noun = _NOUNS.get(name, f"parameter {name}")
        if name == "sigma" and fit.model.family.normal:
            of_logs = " of the logarithm" * fit.model.family.models_logs
            noun = f"residual standard deviation{of_logs} (sigma)"
        scale = "ratio" if each.link.is_log else "difference"
        try:
            accounts = accounts_of(fit, replace(estimand, terms=terms, scale=scale), style.width)
            own = replace(style, noun=noun)
            yield from [text for account in accounts for text in told(account, own, False, True)]
        except CrediblyError as error:
            yield f"How {name} varies could not be computed. {error}"


def of_groups(fit: Fit, style: Style) -> list[str]:
    """Return the sentences on the standard deviations between groups."""
    model, words, sentences = fit.model, style.words, []
    limits = _limits(fit, style.width) if model.groups else {}
    outcome = fit.design.formula.outcome_label
    for each in (each for each in model.predictors if each.blocks):
        is_mean, prefix = each not in other_formulas(fit), f"{each.parameter}_"
        link = ("log" if model.family.models_logs else fit.link) if is_mean else each.link.name
        scale = "" if link == "identity" else f", on the {link} scale"
        if is_mean and model.family.has_baseline:
            scale = ", on the scale of the log hazard"
        elif is_mean and not scale and outcome not in fit.design.formula.outcome_columns:
            scale = f", on the scale of {words.name(outcome)}"
        for term in (block.term for block in each.groups):
            sloped = dict.fromkeys(n for v in term.spec.effects.variables for n in names_in(v))
            for effect, name in zip(term.effects, term.sd_names, strict=True):
                column = effect if is_mean else effect.removeprefix(prefix)
                what, unit = f"the coefficient of {words.parameter(column)}", ""
                if column == "Intercept":
                    what, unit = "the intercept", outcome * (is_mean and not scale)
                    if model.has_se and not sloped:
                        what = f"the true effects, on the scale of {words.name(outcome)},"
                    elif sloped:
                        what += (
                            f" (at the zero or reference of {joined([*map(words.name, sloped)])})"
                        )
                what += "" if is_mean else f" for {each.parameter}"
                sentences.append(
                    f"Between levels of {words.name(term.name)}, the standard deviation of {what} "
                    f"was {style.number(limits[name], unit)}{scale * (not model.has_se)}."
                )
    return _first_few(sentences)


def of_foreign_draws(fit: AnyFit, style: Style) -> list[str]:
    """Return a sentence on each parameter, for draws that cannot be asked for effects."""
    limits = _limits(fit, style.width).items()
    return _first_few(
        [f"The parameter {style.words.parameter(n)} was {style.number(v)}." for n, v in limits]
    )


def _limits(fit: AnyFit, width: float) -> dict[str, list[float]]:
    rows = fit.summary(width)[["median", "lower", "upper"]].itertuples()
    return {name: values for name, *values in rows}


def _first_few(sentences: list[str]) -> list[str]:
    more = len(sentences) - _MOST_PARAMETERS
    return sentences[:_MOST_PARAMETERS] + [f"Parameters not given here: {more:,}."] * (more > 0)
