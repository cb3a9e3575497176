"""What a new study is to detect: the effect of a column, or else one coefficient."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from credibly.arrays import Floats
from credibly.errors import ModelError, listing, quoted
from credibly.estimates import Estimand, Estimates
from credibly.estimates.comparisons import Comparisons
from credibly.estimates.contrasts import Term, as_mapping, terms_of
from credibly.estimates.population import Sample
from credibly.estimates.question import Question
from credibly.fitting import FitRecord
from credibly.model import Posterior
from credibly.priors import find_name


@dataclass(frozen=True, eq=False)
class Target:
    """The coefficient `term` of a pilot's model, or with an `estimand` that column's `contrast`.

    `quantity` says in words what the interval is of. Studies keep their balance in the `columns`.
    """

    pilot: FitRecord
    term: str
    columns: tuple[str, ...]
    quantity: str = "coefficient"
    contrast: str = ""
    no_effect: float = 0.0
    estimand: Estimand | None = None

    @classmethod
    def of(cls, fit: FitRecord, term: str | Mapping[str, Any], scale: str) -> "Target":
        """Return what `power` is asked for. A name that is a column's means its effect."""
        if len(named := as_mapping("term", term)) != 1:
            raise ModelError(f"power takes one term, and this names {len(named)}.")
        ((name, values),), predictors = named.items(), fit.design.formula.predictor_columns
        if values is None and name not in predictors and (own := _coefficient(fit, name)):
            if scale != "difference":
                raise ModelError(f"{quoted(own)} is a coefficient, so leave out scale=.")
            return cls(fit, own, tuple(column for column in predictors if column in own))
        effect = _one_effect(estimand := Estimand(named, scale=scale), fit)
        row, words = effect.rows[-1], "hazard ratio"
        if effect.average != "hazard":
            kind = "difference in" if scale == "difference" else f"{scale.replace('_', ' ')} for"
            words = f"{kind} the {effect.quantity}"
        words = words.replace("each category", f"category {row.category}")
        return cls(fit, row.term, (name,), words, row.contrast, effect.no_effect or 0.0, estimand)

    @cached_property
    def _question(self) -> tuple[Question, list[Term]]:
        assert self.estimand is not None
        averages = self.estimand.averages(self.pilot)
        terms = terms_of(averages.roles, self.estimand.terms, (), ())
        compared = [term.name for term in terms if term.values]
        return Question.of(averages, Sample(), {}, {}, (), compared, True), terms

    def values(self, posterior: Posterior) -> Floats:
        """Return its value in each draw. The pilot's rows stand for those of any study."""
        if self.estimand is None:
            layout = self.pilot.model.layout
            return layout.reported(posterior)[layout.names.index(self.term)]
        (question, terms), averages = self._question, self._question[0].averages
        averages = replace(averages, expectation=replace(averages.expectation, posterior=posterior))
        return Comparisons(replace(question, averages=averages), "reference").of(terms)[0][1][-1]


def _coefficient(fit: FitRecord, name: str) -> str | None:
    """Return the coefficient that has this name, or that has it once its levels are left out."""
    known = [n for each in fit.model.predictors if each.blocks for n in each.coefficients.names]
    if (found := find_name(name, known)) in known:
        return found
    bare = {each: re.sub(r"\[.*?\](?=:|$)", "", each) for each in known}
    matches = [each for each in known if find_name(name, [bare[each]]) == bare[each]]
    if len(matches) > 1:
        raise ModelError(
            f"{name} has the coefficients {listing(matches)}, each with its own power. Name one."
        )
    return next(iter(matches), None)


def _one_effect(estimand: Estimand, fit: FitRecord) -> Estimates:
    """Return the pilot's effect. Of an ordinal outcome's, the last category's is to be used."""
    effect = estimand.effects(fit)
    name, contrasts = effect.rows[0].term, list(dict.fromkeys(r.contrast for r in effect.rows))
    if len(contrasts) > 1:
        raise ModelError(
            f"{name} has the contrasts {listing(contrasts)}, each with its own power. Name the two "
            f"values to compare: {{{name!r}: (from, to)}}."
        )
    if len(effect.rows) > 1 and fit.model.family.kind != "ordered":
        raise ModelError(
            f"{name} has an effect on each category, with its own power. Plan for the one that "
            "matters most, with family='bernoulli'."
        )
    if effect.fitted_groups:
        raise ModelError(
            f"This effect is for the pilot's own levels of {listing(effect.fitted_groups)}, and a "
            "new study has new ones. Ask about a predictor."
        )
    return effect
