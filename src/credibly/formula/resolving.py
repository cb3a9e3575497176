"""From a formula as typed to its expanded terms, with the errors that need no table's values."""

from collections.abc import Sequence
from dataclasses import replace

from credibly.errors import FormulaError, quoted
from credibly.formula.correlation import CORRELATIONS
from credibly.formula.functions import FUNCTIONS, unknown_function
from credibly.formula.groups import require_sound_ties
from credibly.formula.latent import KINDS, LatentSpec
from credibly.formula.model_formula import Formula, calls_in
from credibly.formula.monotonic import monotonic_terms
from credibly.formula.nodes import (
    CONSTANTS,
    Call,
    Constant,
    Dot,
    Literal,
    Name,
    Node,
    Sum,
    columns_of,
    names_in,
    rewritten,
    walk,
)
from credibly.formula.nonlinear import curve_terms
from credibly.formula.parsed_formula import ParsedFormula
from credibly.formula.specials import parts_of
from credibly.formula.terms import expand, is_curve
from credibly.rows import MEAN


def resolve(parsed: ParsedFormula, available: Sequence[str]) -> Formula:
    """Expand a formula's terms. `available` are the columns that a dot may stand for."""
    (left, right), *others = parsed.equations
    if left is None or Dot() in walk(left):
        raise FormulaError(f"{parsed} has no outcome. Name its column before the ~: y ~ {right}.")
    names = [each.left.name for each in others if isinstance(each.left, Name)]
    if len({MEAN, *names}) <= len(others):
        raise FormulaError(
            "After a semicolon comes a formula for a parameter of the family or of a curve, "
            "each once: y ~ x; sigma ~ x."
        )

    def constant_or_column(node: Node) -> Node:
        is_constant = (
            isinstance(node, Name) and node.name in CONSTANTS and node.name not in available
        )
        return Constant(str(node)) if is_constant else node

    left = rewritten(left, constant_or_column)
    clusters = [n for n in parsed.nodes if isinstance(n, Call) and n.function == "cluster"]
    in_outcome = set(columns_of([left, *clusters]))
    dot = [name for name in available if name not in in_outcome]
    mean, *rest = (expand(rewritten(e.right, constant_or_column), dot) for e in parsed.equations)
    if any(map(is_curve, mean.specials)):
        if isinstance(right, Sum) and ("+", Literal(1.0)) in right.parts:
            raise FormulaError(
                "A curve takes the place of the intercept. Remove the 1, and for a constant "
                "add a parameter inside nl()."
            )
        # Terms beside the curve are coded as they would be beside an intercept.
        mean = replace(mean, intercept=True)
    written = dict(zip(names, rest, strict=True))
    formulas = {MEAN: mean, **written}
    steps = (each for name in formulas for each in monotonic_terms(name, formulas[name]))
    nonlinear = (*curve_terms(formulas, available), *steps)
    own = {n: terms for n, terms in written.items() if all(n not in t.formulas for t in nonlinear)}
    formula = Formula(parsed, left, *parts_of(left), mean, own, nonlinear)
    _require_sound(formula)
    return formula


def _require_sound(formula: Formula) -> None:
    """Raise for an unknown function, a term out of its place, or an outcome that predicts."""
    for root in formula.expressions:
        for node in walk(root):
            if isinstance(node, Call) and node.function not in FUNCTIONS:
                raise unknown_function(node.function)
    for name, terms in list(formula.predictors.items())[1:]:
        if calls := calls_in(terms, *(CORRELATIONS.keys() - KINDS)):
            raise FormulaError(
                f"{calls[0]} links the outcome's errors, so it has no place in the formula "
                f"for {name}. Move it before the semicolon."
            )
        if calls := calls_in(terms, "cluster", "tv"):
            raise FormulaError(f"{calls[0]} has no place in the formula for {name}.")
    _require_plain_strata(formula)
    seen: dict[object, LatentSpec] = {}
    for spec in formula.latent:
        if (first := seen.setdefault(spec.identity, spec)) is not spec:
            raise FormulaError(f"{first.call} and {spec.call} are the same curve. Keep one.")
    require_sound_ties(formula.groups)
    if not names_in(formula.outcome):
        raise FormulaError(
            f"The outcome {formula.outcome} names no column. Write the column's name before the "
            "~, in backticks if it has spaces or symbols."
        )
    if not formula.outcome_columns:
        raise FormulaError(
            f"{quoted(names_in(formula.outcome)[0])} is the outcome, so it cannot also predict. "
            "Remove it from the right of the ~."
        )


def _require_plain_strata(formula: Formula) -> None:
    calls = [n for n in formula.parsed.nodes if isinstance(n, Call) and n.function == "strata"]
    if len(formula.strata) > 1:
        crossed = Call("strata", tuple(each for call in formula.strata for each in call.arguments))
        raise FormulaError(f"A model has one strata(). For each combination, write {crossed}.")
    for call in (call for call in calls if (call,) not in formula.mean.terms):
        raise FormulaError(
            f"{call} must be a term of its own in the first formula. For an effect that "
            f"differs by stratum, write x * {call}."
        )
