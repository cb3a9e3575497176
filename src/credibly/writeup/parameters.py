"""What the effects on the mean do not show: formulas for other parameters, and groups' spread."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from credibly.arrays import Floats
from credibly.display import Labels
from credibly.errors import CrediblyError, joined
from credibly.estimates import Estimand
from credibly.estimates.contrasts import as_mapping
from credibly.estimates.roles import Roles
from credibly.estimates.scales import Average, Scale
from credibly.families import Family, ParameterValues
from credibly.fitting import FitRecord
from credibly.formula.nodes import Name, Node
from credibly.model import Predictor
from credibly.predict.quantities import Quantity
from credibly.regression import Fit
from credibly.stats.intervals import median_and_interval
from credibly.views.correlations import correlations_in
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
        average: Average = "probability" if is_share else "mean"
        return Scale(self.scale, average, self.parameter, quantity=_Value(self.parameter))

    def roles(self, fit: FitRecord) -> Roles:
        return Roles(fit.design, fit.frame, [self.parameter])


def of_other_formulas(results: Results, style: Style) -> Iterator[str]:
    """Yield the sentences on each parameter that has a formula, over the results' population."""
    fit, asked = results.fit, results.estimand
    named = as_mapping("terms", results.asked.terms)
    for each in other_formulas(fit):
        name = each.parameter
        parts = {field.name: getattr(asked, field.name) for field in fields(Estimand)}
        estimand = _OfAParameter(**parts, parameter=name)
        terms = {
            n: named.get(n) for n in estimand.roles(fit).predictors if n not in asked.fixed_columns
        }
        if not terms:
            continue
        noun, unit = _NOUNS.get(name, f"parameter {name}"), ""
        if name == "sigma" and fit.model.family.normal:
            of_logs = " of the logarithm" * fit.model.family.models_logs
            noun = f"residual standard deviation{of_logs} (sigma)"
            unit = style.words.unit(fit.design.formula.outcome_label) * (not of_logs)
        scale = "ratio" if each.link.is_log else "difference"
        try:
            accounts = accounts_of(fit, replace(estimand, terms=terms, scale=scale), style.width)
            words = replace(style.words, units={**style.words.units, name: unit})
            own = replace(style, noun=noun, words=words)
            yield from [text for account in accounts for text in told(account, own, False, True)]
        except CrediblyError as error:
            yield f"How {name} varies could not be computed. {error}"


def of_groups(fit: Fit, style: Style) -> list[str]:
    """Return a sentence on the standard deviations of each group term."""
    model, words, sentences = fit.model, style.words, []
    limits = _limits(fit, style.width) if model.groups else {}
    for each in (each for each in model.predictors if each.blocks):
        is_inner = each not in model.own_predictors
        is_mean = not is_inner and each not in other_formulas(fit)
        scale = "" if is_inner else _scale_of(fit, each, words)
        unit = "" if scale or not is_mean else fit.design.formula.outcome_label
        for term in each.group_terms:
            parts: list[str] = []
            for effect, name in zip(term.effects, term.sd_names, strict=True):
                column = effect if is_mean else effect.removeprefix(f"{each.parameter}_")
                what = f"the coefficient of {replace(words, units={}).parameter(column)}"
                if column == "Intercept":
                    what = term.intercept_in_words or _intercept(
                        fit, fit.design.formula.groups[term.number].variables, words
                    )
                what += "" if is_mean else f" for {each.parameter}"
                if is_inner and term.effects == (f"{each.parameter}_Intercept",):
                    what = each.parameter
                number = style.number(limits[name], unit * (column == "Intercept"))
                parts.append(
                    f"{'that' if parts else 'the standard deviation'} of {what} was {number}"
                )
            listed = joined(_first_few(parts, "{:,} more are not given here"))
            if abs((variance := term.structure.variance) - 1) > 0.005:
                listed += f", for a variance of 1 in their matrix (its average is {variance:.3g})"
            among = "Over" if term.intercept_in_words else "Between levels of"
            sentences.append(f"{among} {words.name(term.name)}, {listed}{scale}.")
    return sentences


def of_correlations(fit: Fit, style: Style) -> Iterator[str]:
    """Yield a sentence on the correlation in each series, and on its range among visits."""
    for view in (each for each in correlations_in(fit) if each.along):
        along, (later, earlier) = (
            style.words.name(str(view.along)),
            np.tri(len(view.labels), k=-1).nonzero(),
        )
        limits = median_and_interval(view.draws[later, earlier], style.width).tolist()
        pairs = [
            f"{style.number(own)} between {view.labels[a]} and {view.labels[b]}"
            for own, a, b in zip(limits, earlier, later, strict=True)
        ]
        least, most = (pairs[limits.index(extreme(limits))] for extreme in (min, max))
        if view.is_series:
            first = style.number(limits[0])
            yield f"The correlation of {view.of} one step apart in {along} was {first}."
        else:
            size = f"was {least}" if len(pairs) == 1 else f"ranged from {least} to {most}"
            yield f"Across {along}, the correlation of one subject's {view.of} {size}."


def _scale_of(fit: Fit, predictor: Predictor, words: Labels) -> str:
    """Return the words for the scale of a linear predictor, unless that is the outcome's own."""
    family, formula, link = fit.model.family, fit.design.formula, predictor.link.name
    if predictor not in other_formulas(fit):
        link = family.scale_of_eta(predictor.link)
        if link == "log hazard":
            return ", on the scale of the log hazard"
        if link == "identity" and (
            fit.model.has_se or formula.outcome_label not in formula.outcome_columns
        ):
            return f", on the scale of {words.name(formula.outcome_label)}"
    return "" if link == "identity" else f", on the {link} scale"


def _intercept(fit: Fit, sloped: Sequence[Node], words: Labels) -> str:
    """Return the words for a group's intercept, its effect where its slopes add nothing."""
    if not sloped:
        return "the true effects" if fit.model.has_se else "the intercept"
    numbers = [
        n.name for n in sloped if isinstance(n, Name) and fit.design.kinds[n.name] == "number"
    ]
    if len(numbers) < len(sloped):
        return "the intercept (where the term's other columns are 0)"
    return f"the intercept at {joined([f'{words.name(name)} = 0' for name in numbers])}"


def of_foreign_draws(fit: AnyFit, style: Style) -> list[str]:
    """Return a sentence on each parameter, for draws that cannot be asked for effects."""
    limits = _limits(fit, style.width).items()
    return _first_few(
        [f"The parameter {style.words.parameter(n)} was {style.number(v)}." for n, v in limits]
    )


def _limits(fit: AnyFit, width: float) -> dict[str, list[float]]:
    rows = fit.summary(width)[["median", "lower", "upper"]].itertuples()
    return {name: values for name, *values in rows}


def _first_few(texts: list[str], rest: str = "Parameters not given here: {:,}.") -> list[str]:
    more = len(texts) - _MOST_PARAMETERS
    return texts[:_MOST_PARAMETERS] + [rest.format(more)] * (more > 0)
