"""A design's columns as polynomials in its centred variables, in exact arithmetic."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import reduce
from typing import TypeAlias

import numpy as np

from credibly.arrays import Floats
from credibly.formula.expressions import evaluate
from credibly.formula.matrix import Variable, variable_of
from credibly.formula.nodes import Binary, Call, Node, Sum, Unary, bare
from credibly.formula.values import Scope

# An atom is an indeterminate of the polynomials: a variable, and one of its levels or columns.
Atom: TypeAlias = tuple[Node, int]
# A monomial lists its atoms' numbers in order, each as often as its power.
Monomial: TypeAlias = tuple[int, ...]
Polynomial: TypeAlias = dict[Monomial, Fraction]

ONE: Polynomial = {(): Fraction(1)}
# A product of more monomials than this has more parts than a design can have columns.
_MOST_MONOMIALS = 20_000
_HIGHEST_POWER = 20


class TooLongError(Exception):
    """A polynomial would have too many monomials to write out."""


def combined(parts: Iterable[tuple[Fraction | float, Polynomial]]) -> Polynomial:
    """Return the sum of each polynomial times its factor."""
    total: Polynomial = defaultdict(Fraction)
    for factor, polynomial in parts:
        for monomial, value in polynomial.items():
            total[monomial] += Fraction(factor) * value
    return {monomial: value for monomial, value in total.items() if value}


def _times(left: Polynomial, right: Polynomial) -> Polynomial:
    if len(left) * len(right) > _MOST_MONOMIALS:
        raise TooLongError
    return combined(
        (factor, {tuple(sorted(first + second)): value for second, value in right.items()})
        for first, factor in left.items()
    )


class Expansion:
    """A writer of columns as polynomials. `centre_of` gives the mean of a named variable."""

    def __init__(
        self,
        scope: Scope,
        variables: dict[Node, Variable],
        centre_of: Callable[[str, Floats], float],
    ) -> None:
        self.scope, self.variables, self.centre_of = scope, dict(variables), centre_of
        self.atoms: dict[Atom, int] = {}
        self.centres: list[float] = []
        self.dummies: set[int] = set()
        self._factors: dict[Atom, Polynomial] = {}

    def column(self, factors: list[Atom]) -> Polynomial:
        for factor in factors:
            if factor not in self._factors:
                self._factors[factor] = self._factor(*factor)
        parts = [self._factors[factor] for factor in factors]
        return reduce(_times, parts) if parts else ONE

    def degree(self, monomial: Monomial) -> tuple[int, int]:
        """Return a monomial's degree in numeric variables, and then in dummy variables."""
        labels = sum(atom in self.dummies for atom in monomial)
        return len(monomial) - labels, labels

    def _variable(self, node: Node) -> Variable:
        if node not in self.variables:
            self.variables[node] = variable_of(node, self.scope)
        return self.variables[node]

    def _factor(self, node: Node, part: int) -> Polynomial:
        variable = self._variable(node)
        if variable.is_factor:
            if part:
                return self._atom(bare(node), part)
            others = (self._atom(bare(node), level) for level in range(1, len(variable.parts)))
            return combined([(1, ONE), *((-1, other) for other in others)])
        if (
            isinstance(node, Call)
            and node.function == "poly"
            and str(node) not in self.scope.learnt
        ):
            # These are raw powers, which unlike orthogonal polynomials are not learnt.
            return reduce(_times, [self._expression(_first_argument(node))] * (part + 1))
        return self._atom(node, part) if len(variable.parts) > 1 else self._expression(node)

    def _atom(self, node: Node, part: int) -> Polynomial:
        if (node, part) not in self.atoms:
            variable = self._variable(node)
            self.dummies |= {len(self.atoms)} if variable.is_factor else set()
            self.atoms[node, part] = len(self.atoms)
            self.centres.append(self.centre_of(f"{node}[{part}]", variable.column(part)))
        number = self.atoms[node, part]
        return combined([(1, {(number,): Fraction(1)}), (self.centres[number], ONE)])

    def _constant(self, node: Node) -> float | None:
        value = evaluate(node, self.scope)
        is_constant = isinstance(value, np.ndarray) and value.ndim == 0 and math.isfinite(value)
        return float(value) if is_constant else None  # type: ignore[arg-type]

    def _expression(self, node: Node) -> Polynomial:
        match node := bare(node):
            case Unary("+" | "-" as sign, operand):
                return combined([(-1 if sign == "-" else 1, self._expression(operand))])
            case Sum(parts):
                return combined((-1 if s == "-" else 1, self._expression(n)) for s, n in parts)
            case Binary("*", left, right):
                return _times(self._expression(left), self._expression(right))
            case Binary("/", left, right) if divisor := self._constant(right):
                return combined([(1 / Fraction(divisor), self._expression(left))])
            case Binary("^", left, right) if self._constant(right) in range(1, _HIGHEST_POWER + 1):
                return reduce(_times, [self._expression(left)] * int(self._constant(right) or 1))
            case Call("center" | "scale"):
                centre, spread = np.r_[self.scope.learnt[str(node)], 1][:2].tolist()
                inner = combined([(1, self._expression(_first_argument(node))), (-centre, ONE)])
                return combined([(1 / Fraction(spread), inner)])
        if node not in self.variables and (constant := self._constant(node)) is not None:
            return combined([(constant, ONE)])
        return self._atom(node, int(self._variable(node).is_factor))


def _first_argument(call: Call) -> Node:
    return dict(reversed(call.arguments)).get("x") or dict(reversed(call.arguments))[None]
