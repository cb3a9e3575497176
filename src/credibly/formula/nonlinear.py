"""Terms that are not linear in their parameters: their interface, nl() and the named curves."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from credibly import expression as ops
from credibly.arrays import Floats
from credibly.curve import CurveDesign, Unknown
from credibly.errors import FormulaError, counted, joined, quoted
from credibly.expression import Expression
from credibly.formula.arithmetic import MAX_PARTS, Arithmetic
from credibly.formula.expressions import numbers_with_gaps
from credibly.formula.named_curves import NAMED_CURVES, NamedCurve, Ranges, Role
from credibly.formula.nodes import (
    Brackets,
    Call,
    Literal,
    Name,
    Node,
    ParameterName,
    names_in,
    rewritten,
    walk,
)
from credibly.formula.syntax import parse_expression
from credibly.formula.terms import Term, Terms, is_curve
from credibly.formula.values import Scope
from credibly.rows import MEAN, prefix_of


@dataclass(frozen=True)
class NonlinearTerm(ABC):
    """A term in the formula for a `parameter`. Its own parameters may have `formulas` too."""

    call: Call
    parameter: str
    formulas: dict[str, Terms] = field(compare=False)

    @property
    @abstractmethod
    def variables(self) -> list[Node]:
        """The expressions of columns that it reads, beside those of its `formulas`."""

    @abstractmethod
    def learn(self, scope: Scope, observations: Floats | None) -> CurveDesign:
        """Return its design for the fitted rows, which count by their `observations`."""

    @abstractmethod
    def inputs(self, scope: Scope) -> dict[str, Floats]:
        """Return the data that its expression reads, for any rows."""

    @property
    @abstractmethod
    def in_words(self) -> str:
        """The sentences that describe the term in a paper's methods."""

    @property
    def note(self) -> str | None:
        """What a reader of its parameters must know, if anything."""
        return None

    @property
    def term(self) -> Term:
        """The term's variables as one product, since the effect of each depends on the rest."""
        return (*self.variables, *(n for own in self.formulas.values() for n in own.variables))

    def axes(self, scope: Scope) -> list[Node]:
        """Return the variables along which `check` looks for misfit. Each is finite."""
        return list(self.term)

    def coefficient_name(self, parameter: str, column: str) -> str:
        """Return the name of a column's coefficient in one of its `formulas`."""
        return prefix_of(parameter) + column


@dataclass(frozen=True)
class CurveTerm(NonlinearTerm):
    """A curve for the mean: nl() or a named one. Each parameter in its call is so marked."""

    @cached_property
    def names(self) -> list[str]:
        """The names of its parameters, in order of appearance."""
        return list(dict.fromkeys(n.name for n in walk(self.call) if isinstance(n, ParameterName)))

    @property
    def named(self) -> NamedCurve | None:
        """The entry of a named curve, or None for nl()."""
        return NAMED_CURVES.get(self.call.function)

    @cached_property
    def roles(self) -> dict[str, Role]:
        """The role of each parameter of a named curve, by the name that the formula gives it."""
        roles = self.named.parameters if self.named else {}
        given = ((self._arguments[key], role) for key, role in roles.items())
        return {node.name: role for node, role in given if isinstance(node, ParameterName)}

    @property
    def axis(self) -> Node | None:
        """The input along which a named curve runs."""
        return self._arguments[self.named.inputs[-1]] if self.named else None

    @cached_property
    def _arguments(self) -> dict[str, Node]:
        return _matched(self.call)

    @cached_property
    def _arithmetic(self) -> tuple[Expression, dict[str, Node]]:
        own = Arithmetic({ParameterName(name): Expression.of(name) for name in self.names})
        if self.named is None:
            return own.of(self._arguments["arithmetic"]), own.inputs
        given: dict[Node, Expression] = {Name(k): own.of(v) for k, v in self._arguments.items()}
        for key in (key for key, role in self.named.parameters.items() if role.is_positive):
            given[Name(key)] = given[Name(key)].apply(ops.POSITIVE)
        return Arithmetic(given).of(parse_expression(self.named.arithmetic)), own.inputs

    @property
    def variables(self) -> list[Node]:
        return [node for node in self._arithmetic[1].values() if names_in(node)]

    @property
    def term(self) -> Term:
        return (self.call, *super().term)

    def axes(self, scope: Scope) -> list[Node]:
        logs = {
            names_in(node)[0]: node
            for node in self.variables
            if isinstance(node, Call) and node.function.startswith("log")
            if np.isfinite(numbers_with_gaps(node, scope)).all()
        }
        columns = (name for node in self.variables for name in names_in(node))
        inner = (node for own in self.formulas.values() for node in own.variables)
        return [*(logs.get(name, Name(name)) for name in columns), *inner]

    @property
    def order(self) -> tuple[str, ...]:
        """The names of two parameters that could swap roles, the lesser first; or nothing."""
        nodes = [self._arguments[key] for key in self.named.order] if self.named else []
        names = tuple(node.name for node in nodes if isinstance(node, ParameterName))
        return names if len(set(names)) == 2 else ()

    def learn(self, scope: Scope, observations: Floats | None) -> CurveDesign:
        expression, inputs = self._arithmetic[0], self.inputs(scope)
        own = Arithmetic({})
        keys = self.named.inputs if self.named else ()
        zeros = np.zeros(len(scope.index))
        axes = {key: own.of(self._arguments[key]).value(inputs) + zeros for key in keys}

        def defaults(low: float, high: float) -> dict[str, str]:
            ranges = Ranges(axes, low, high)
            return {name: role.prior(ranges) for name, role in self.roles.items()}

        unknowns = (self.roles[n].unknown(n) if self.named else Unknown(n) for n in self.names)
        return CurveDesign(expression, tuple(unknowns), defaults, self.order)

    def inputs(self, scope: Scope) -> dict[str, Floats]:
        found = {}
        for key, node in self._arithmetic[1].items():
            found[key] = values = numbers_with_gaps(node, scope)
            # The log of a dose of 0 is infinite, and the curve may well have a limit there.
            scope.finite(np.where(np.isinf(values), 0, values), node)
        return found

    @property
    def in_words(self) -> str:
        if self.named is None:
            return f"The curve had the parameter{'s' * (len(self.names) > 1)} {joined(self.names)}."
        given: dict[Node, Node] = {Name(k): _bracketed(n) for k, n in self._arguments.items()}
        written = rewritten(parse_expression(self.named.arithmetic), lambda n: given.get(n, n))
        logistic = ", where plogis(z) is 1/(1 + exp(-z))" * ("plogis" in self.named.arithmetic)
        return f"{self.call.function} is {self.named.title}: {written}{logistic}."

    @property
    def note(self) -> str | None:
        if not self.order:
            return None
        lesser, greater = self.order
        on_average = ", on average over the rows" * bool(self.formulas.keys() & set(self.order))
        return (
            f"The two rates could swap and give the same curve, so {greater} is kept above "
            f"{lesser}{on_average}."
        )


def curve_terms(formulas: Mapping[str, Terms], available: Collection[str]) -> list[NonlinearTerm]:
    """Return the curve, if any, in the formulas by parameter of a table with these columns."""
    curves = [(n, name) for name, terms in formulas.items() for n in terms.specials if is_curve(n)]
    for call, name in (each for each in curves if each[1] != MEAN):
        raise FormulaError(
            f"{call} is a curve for the mean, and has no place in the formula for {name}. Use "
            "ordinary terms or s() there."
        )
    if len(curves) > 1:
        raise FormulaError(
            f"A model has one curve. Write the sum of {curves[0][0]} and {curves[1][0]} inside one "
            "nl()."
        )
    return [_curve(call, formulas, available) for call, _ in curves]


def parameters_in(call: Node) -> list[str]:
    """Return the names that a named curve makes parameters, whatever columns a table has."""
    if not (isinstance(call, Call) and (named := NAMED_CURVES.get(call.function))):
        return []
    return [n.name for k, n in _matched(call).items() if k in named.parameters and type(n) is Name]


def _curve(call: Node, formulas: Mapping[str, Terms], available: Collection[str]) -> CurveTerm:
    assert isinstance(call, Call)
    if sum(1 for _ in walk(call)) > MAX_PARTS:
        raise FormulaError(
            f"A curve may have {MAX_PARTS} names, numbers and operations. Compute the parts that "
            "have no parameter as columns of the table."
        )
    arguments, names = _matched(call), parameters_in(call)
    if named := NAMED_CURVES.get(call.function):
        for key in (key for key in named.parameters if names_in(arguments[key])):
            if not isinstance(arguments[key], Name):
                raise FormulaError(
                    f"In {call}: {key} takes the name of a parameter, or a number to fix it at. "
                    f"To make it {arguments[key]}, write the curve with nl(): {named.arithmetic}."
                )
        for name in (n for key in named.inputs for n in names_in(arguments[key]) if n in names):
            raise FormulaError(f"In {call}: {quoted(name)} is both the input and a parameter.")
    else:
        names = [name for name in names_in(call) if name not in available or name in formulas]
    if not names:
        raise FormulaError(
            f"{call} has no parameter, which is a name that is not a column. Rename the parameter "
            "or the column; or for arithmetic on columns alone, use I()."
        )
    if MEAN in names:
        raise FormulaError(f"{quoted(MEAN)} is the name of the mean. Rename it in {call}.")

    def marked(leaf: Node) -> Node:
        return ParameterName(leaf.name) if isinstance(leaf, Name) and leaf.name in names else leaf

    own = rewritten(call, marked)
    assert isinstance(own, Call)
    return CurveTerm(own, MEAN, {name: formulas[name] for name in names if name in formulas})


def _matched(call: Call) -> dict[str, Node]:
    """Return a curve's arguments by name, matched by keyword and then by position, as in R."""
    named = NAMED_CURVES.get(call.function)
    wanted = [*named.inputs, *named.parameters] if named else ["arithmetic"]
    keywords = {key for key, _ in call.arguments}
    rest = (name for name in wanted if name not in keywords)
    given = {key or next(rest, ""): node for key, node in call.arguments}
    if len(call.arguments) != len(wanted) or given.keys() != set(wanted):
        usage = f"{call.function}({', '.join(wanted)})" if named else "nl(a * exp(-k * x))"
        raise FormulaError(f"{call} needs {counted(len(wanted), 'argument')}, as in {usage}.")
    return given


def _bracketed(node: Node) -> Node:
    return node if isinstance(node, Name | ParameterName | Call | Literal) else Brackets(node)
