"""How a formula reads a column: in a straight line or not, in cycles, and together with others."""

import math
from dataclasses import dataclass

import numpy as np

from credibly.estimates.roles import Roles
from credibly.formula.expressions import evaluate
from credibly.formula.nodes import Binary, Brackets, Call, Name, Node, Sum, Unary, names_in, walk
from credibly.formula.terms import is_curve

_LINEAR_FUNCTIONS = {"I", "scale", "center", "as.numeric"}


@dataclass(frozen=True)
class Form:
    """A column's part in the formulas that move a quantity.

    `period` is the length of its longest cycle, if it has any, and it then `has_trend` if something
    else reads it too. Its `partners` share a product, a surface or a function with it.
    """

    is_straight: bool
    period: float | None
    has_trend: bool
    partners: list[str]

    @classmethod
    def of(cls, roles: Roles, name: str) -> "Form":
        terms = roles.terms_with(name)
        partners = dict.fromkeys(n for term in terms for node in term for n in names_in(node))
        nodes = roles.reading(name)
        periods = [_period(roles, node, name) for node in nodes]
        return cls(
            all(_is_linear(node, name) for node in nodes),
            max(filter(None, periods), default=None),
            not all(periods),
            [other for other in partners if other != name and other in roles.predictors],
        )


def _is_linear(node: Node, name: str) -> bool:
    def is_free(part: Node) -> bool:
        return name not in names_in(part)

    match node:
        case Name():
            return True
        case Brackets(inner) | Unary("-" | "+", inner):
            return _is_linear(inner, name)
        case Call(function, ((_, inner), *_)) if function in _LINEAR_FUNCTIONS:
            return _is_linear(inner, name)
        case Sum(parts):
            return all(_is_linear(part, name) for _, part in parts)
        case Binary("*" | "/", inner, factor) if is_free(factor):
            return _is_linear(inner, name)
        case Binary("*", factor, inner) if is_free(factor):
            return _is_linear(inner, name)
    return is_free(node)


def _period(roles: Roles, node: Node, name: str) -> float | None:
    """Return the length, in the column's units, of a cyclic smooth, a sine or a remainder."""
    scope, extent = roles.frame.scope, np.ptp(roles.covariates[name].values)
    # A curve may have a cycle of unknown length, and anything beside it.
    for part in () if is_curve(node) else walk(node):
        match part:
            case Call("sin" | "cos", ((_, angle),)):
                length: Node | float = 2 * math.pi
            case Binary("%%", angle, divisor) if not names_in(divisor):
                length = divisor
            case Call() if cycle := next((s.cycle for s in roles.curves if s.call == part), None):
                angle, length = cycle
            case _:
                continue
        if set(names_in(angle)) == {name} and _is_linear(angle, name):
            turn = (
                length if isinstance(length, float) else np.asarray(evaluate(length, scope)).item()
            )
            if swept := np.ptp(np.asarray(evaluate(angle, scope))):
                return float(abs(turn) * extent / swept)
    return None
