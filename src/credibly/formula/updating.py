"""Changes to a formula, in which a dot stands for what was there, as in R's update()."""

from collections.abc import Collection, Sequence

from credibly.errors import FormulaError
from credibly.formula.model_formula import Formula
from credibly.formula.nodes import (
    Binary,
    Brackets,
    Call,
    Dot,
    Literal,
    Name,
    Node,
    Sum,
    names_in,
    walk,
    with_dot,
)
from credibly.formula.parsed_formula import ParsedFormula
from credibly.formula.resolving import resolve
from credibly.formula.specials import parts_of
from credibly.formula.syntax import Equation
from credibly.formula.terms import Terms, expand


def without_dots(formula: Formula, available: Sequence[str]) -> ParsedFormula:
    """Return the same terms in the same order, with the columns that a dot stood for."""
    if Dot() not in formula.parsed.nodes:
        return formula.parsed
    tidy = updated_formula(formula, None)
    again = resolve(tidy, available)
    if again.predictors == formula.predictors:
        return tidy
    # Tidying would turn b:a into a:b, which renames coefficients and can reorder them.
    named = {*formula.columns, *formula.parsed.columns} - set(names_in(formula.left))
    dot = Brackets(Sum(tuple(("+", Name(name)) for name in available if name in named)))
    return ParsedFormula(tuple(Equation(a, with_dot(b, dot)) for a, b in formula.parsed.equations))


def updated_formula(
    formula: Formula, text: str | None, parameters: Collection[str] = ()
) -> ParsedFormula:
    """Return `text` with each dot replaced by that side of the formula. None keeps it.

    A change that has a dot, or starts with one of the family's `parameters`, keeps the
    equations that it leaves out.
    """
    if text is None and Dot() not in formula.parsed.nodes:
        return formula.parsed
    change = ParsedFormula.parse(". ~ ." if text is None else text)
    first = change.equations[0].left
    in_curve = formula.curve_parameters
    if first != formula.left and first in [*map(Name, [*parameters, *formula.others, *in_curve])]:
        change = ParsedFormula((Equation(Dot(), Dot()), *change.equations))
    (left, right), *others = change.equations
    if left is not None and Dot() not in change.nodes:
        return change
    before: dict[Node | None, Terms] = {Name(name): t for name, t in formula.others.items()}
    for name, terms in formula.curve.formulas.items() if formula.curve else ():
        if Name(name) in walk(_changed(right, formula.mean)):
            before[Name(name)] = terms
    changed = [name for name, _ in others]
    others = [*(Equation(name, Dot()) for name in before if name not in changed), *others]
    # A dot inside a transform, as in log(.), is the outcome without its trials.
    old_left = formula.left if left in (None, Dot()) else formula.outcome
    equations = [
        Equation(
            with_dot(_with_additions(formula, left or Dot()), old_left),
            _changed(right, formula.mean),
        ),
        *(Equation(name, _changed(side, before.get(name))) for name, side in others),
    ]
    return ParsedFormula.parse(str(ParsedFormula(tuple(equations))))


def _with_additions(formula: Formula, left: Node) -> Node:
    """Return a transform of the outcome, as in log(.), with the outcome's censoring."""
    if left == Dot() or Dot() not in walk(left) or parts_of(left).outcome != left:
        return left
    if formula.se:
        raise FormulaError(
            f"The standard errors are those of {formula.outcome}, and not of a transform. Write "
            f"the whole outcome: {left} | se(...)."
        )
    if isinstance(formula.left, Binary) and formula.censoring:
        return Binary("|", left, formula.left.right)
    if not (formula.censoring and isinstance(formula.left, Call)):
        return left
    times = 2 if formula.censoring.start else 1
    changed = [(key, with_dot(left, time)) for key, time in formula.left.arguments[:times]]
    return Call("Surv", (*changed, *formula.left.arguments[times:]))


def _changed(right: Node, before: Terms | None) -> Node:
    if Dot() not in walk(right):
        return right
    dot = Brackets(before.as_node() if before else Literal(1.0))
    return expand(with_dot(right, dot), ()).as_node()
