"""A change to a model that mends a finding."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from credibly.families import LINKS, family_named
from credibly.fitting import FitRecord
from credibly.fitting.carried_priors import prior_changes
from credibly.formula import Formula, ParsedFormula
from credibly.formula.nodes import Binary, Brackets, Call, Dot, Literal, Name, Node, with_dot
from credibly.formula.terms import Terms, is_special
from credibly.formula.updating import updated_formula
from credibly.rows import MEAN


class TermChange(NamedTuple):
    """A term that is added to a parameter's formula, or removed from it."""

    parameter: str
    term: Node
    is_added: bool


@dataclass(frozen=True, eq=False, repr=False)
class Remedy(dict[str, Any]):
    """A change to a model. As a dict it holds the keywords for `Fit.update` that make the change.

    Attributes:
        base: The formula that is changed.
        terms: The terms that are added and removed, in order.
        outcome: A new outcome, in which a dot stands for the old one.
        censoring: The code for `cens()`, if the outcome is to be censored.
        family: The name of a new family.
        options: Other keywords for `update`, such as `link` and `priors`.
        dropped: The parameters whose formulas go, because the new family lacks them.
    """

    base: Formula | None = None
    terms: tuple[TermChange, ...] = ()
    outcome: Node | None = None
    censoring: Node | None = None
    family: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    dropped: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        keywords = {"formula": self._formula(), "family": self.family}
        self.update({key: value for key, value in keywords.items() if value}, **self.options)

    def add(self, *terms: Node, to: str = MEAN) -> "Remedy":
        """Return this remedy with `terms` added to the formula of the parameter `to`."""
        return self.then(Remedy(terms=tuple(TermChange(to, term, True) for term in terms)))

    def remove(self, *terms: Node, of: str = MEAN) -> "Remedy":
        """Return this remedy with `terms` removed from the formula of the parameter `of`."""
        return self.then(Remedy(terms=tuple(TermChange(of, term, False) for term in terms)))

    def using(self, family: str | None = None, **options: Any) -> "Remedy":
        """Return this remedy with another family, or with other keywords for `update`."""
        return self.then(Remedy(family=family, options=options))

    def then(self, later: "Remedy") -> "Remedy":
        """Return the one remedy that makes this change and then the `later` one."""
        terms = [each for each in self.terms if each.parameter not in later.dropped]
        for change in later.terms:
            if (opposite := change._replace(is_added=not change.is_added)) in terms:
                terms.remove(opposite)
            elif change not in terms:
                terms.append(change)
        options = {k: v for k, v in self.options.items() if k != "link" or not later.family}
        outcome = later.outcome and with_dot(later.outcome, self.outcome or Dot())
        return replace(
            self,
            terms=tuple(terms),
            outcome=outcome or self.outcome,
            censoring=later.censoring or self.censoring,
            family=later.family or self.family,
            options={**options, **later.options},
            dropped=(*self.dropped, *later.dropped),
        )

    def for_fit(self, fit: FitRecord) -> "Remedy":
        """Return this change to `fit`, with those of the user's priors that still apply."""
        options = {key: value for key, value in self.options.items() if key != "priors"}
        remedy = replace(self, base=fit.design.formula, options=options)
        changes = {key: value for key, value in remedy.items() if key != "formula"}
        if not (priors := prior_changes(fit, remedy.get("formula"), changes)):
            return remedy
        return remedy.using(priors=None if priors == dict.fromkeys(fit.request.priors) else priors)

    def spoils_the_curve_of(self, fit: FitRecord) -> bool:
        """Return whether it would put a fit's curve on another scale, or add a shape to it."""
        if fit.design.formula.curve is None:
            return False
        old, new = fit.model.family, family_named(self.family or fit.model.family.name)
        link = self.options.get("link") or (new.links[0] if self.family else fit.model.link.name)
        is_rescaled = new.scale_of_eta(LINKS[link]) != old.scale_of_eta(fit.model.link)
        shapes = (t for t in self.added() if not is_special(t) or Terms(True, (), (t,)).curves)
        return bool(
            is_rescaled or new.models_mean != old.models_mean or self.outcome or any(shapes)
        )

    @property
    def changes_the_noise(self) -> bool:
        """Whether it changes the family, the outcome, or the formula of another parameter."""
        of_the_mean = [MEAN, *(self.base.curve_parameters if self.base else ())]
        has_others = any(change.parameter not in of_the_mean for change in self.terms)
        return bool(self.family or self.outcome or self.censoring or has_others)

    def added(self, parameter: str = MEAN) -> list[Node]:
        """Return the terms that are added to a parameter's formula."""
        return [each.term for each in self.terms if each.is_added and each.parameter == parameter]

    def _formula(self) -> str | None:
        """Write the change as `update` reads it, or return None if the formula stays."""
        left, kept = self.outcome or Dot(), set(self.base.predictors if self.base else ())
        if self.censoring and self.base:
            left = Binary("|", with_dot(left, self.base.outcome), call("cens", self.censoring))
        sides = {MEAN: "."}
        for name, term, is_added in self.terms:
            side = sides.get(name, "." if name in kept - set(self.dropped) else "")
            sides[name] = f"{side} {'+' if is_added else '-'} {term}".removeprefix(" + ")
        text = "; ".join(f"{left if name == MEAN else name} ~ {sides[name]}" for name in sides)
        if self.base and (gone := [Name(n) for n in self.dropped if n in kept - set(sides)]):
            # A formula with a dot keeps every equation, so this one is written in full.
            first, *others = updated_formula(self.base, text).equations
            return str(ParsedFormula((first, *(each for each in others if each.left not in gone))))
        return None if text == ". ~ ." else text


def update_call(keywords: Mapping[str, Any]) -> str:
    """Write keywords for `update` as a line of Python."""
    parts = (repr(v) if key == "formula" else f"{key}={v!r}" for key, v in keywords.items())
    return f"fit.update({', '.join(parts)})"


def call(function: str, *arguments: Node | float, **keywords: Node | float) -> Call:
    """Build a term that calls a function, such as `poly(x, 2)` or `s(x, by = f)`."""
    pairs = [*((None, each) for each in arguments), *keywords.items()]
    nodes = ((key, Literal(float(v)) if isinstance(v, int | float) else v) for key, v in pairs)
    return Call(function, tuple(nodes))


def group_term(factor: Node, effect: Node | None = None) -> Node:
    """Build the random effect `(effect | factor)`, which by default is an intercept."""
    return Brackets(Binary("|", effect or Literal(1.0), factor))
