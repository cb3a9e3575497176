"""Arithmetic on named arrays, held as data, with exact derivatives.

An expression is a tree, which is flattened to a list of steps (a Wengert list). NumPy and compiled
code replay the same steps, and run them backwards for the derivatives: reverse-mode automatic
differentiation (Griewank and Walther, 2008). No text is ever run as Python.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import compilable

ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MINIMUM, MAXIMUM, LESS, KEEP_IF = range(9)
EXP, EXPM1, LOG, LOG1P, SQRT, ABS, SIN, COS, ATAN, TANH, PLOGIS, PNORM, POSITIVE = range(9, 22)
_LEAF = -1


@compilable
def result_of(operation: int, x: Any, y: Any) -> Any:
    """Return the result of one step, on arrays or numbers. A function of x alone ignores y."""
    if operation == ADD:
        return x + y
    if operation == SUBTRACT:
        return x - y
    if operation == MULTIPLY:
        return x * y
    if operation == DIVIDE:
        return x / y
    if operation == EXP:
        return np.exp(x)
    if operation == POWER:
        return x**y
    if operation == POSITIVE:  # x, which is undefined unless it is above 0.
        return x + 0.0 / (1.0 * (x > 0))
    if operation == PLOGIS:
        return 1 / (1 + np.exp(-x))
    if operation == LOG:
        return np.log(x)
    if operation == MINIMUM:
        return np.minimum(x, y)
    if operation == MAXIMUM:
        return np.maximum(x, y)
    if operation == LESS:
        return 1.0 * (x < y)
    if operation == KEEP_IF:  # x where y is 1. Where y is 0 it is 0, even if x is undefined.
        bound = y / (1 - y)
        return np.fmax(np.fmin(x, bound), -bound)
    if operation == EXPM1:
        return np.expm1(x)
    if operation == LOG1P:
        return np.log1p(x)
    if operation == SQRT:
        return np.sqrt(x)
    if operation == ABS:
        return np.abs(x)
    if operation == SIN:
        return np.sin(x)
    if operation == COS:
        return np.cos(x)
    if operation == ATAN:
        return np.arctan(x)
    if operation == TANH:
        return np.tanh(x)
    return math.erfc(-x / math.sqrt(2)) / 2


@compilable
def partial_of(operation: int, is_in_x: bool, x: Any, y: Any, result: Any) -> Any:
    """Return the derivative of a step's `result` in its first operand, or else in its second."""
    if operation == ADD or operation == POSITIVE:  # noqa: SIM109
        return 1.0
    if operation == SUBTRACT:
        return 1.0 if is_in_x else -1.0
    if operation == MULTIPLY:
        return y if is_in_x else x
    if operation == DIVIDE:
        return 1 / y if is_in_x else -result / y
    if operation == EXP:
        return result
    if operation == POWER:
        return y * x ** (y - 1) if is_in_x else result * np.log(x)
    if operation == PLOGIS:
        return result / (1 + np.exp(x))
    if operation == LOG:
        return 1 / x
    if operation == MINIMUM or operation == MAXIMUM:  # noqa: SIM109
        return 1.0 * ((result == x) == is_in_x)
    if operation == LESS:
        return 0.0
    if operation == KEEP_IF:
        return y if is_in_x else 0.0
    if operation == EXPM1:
        return np.exp(x)
    if operation == LOG1P:
        return 1 / (1 + x)
    if operation == SQRT:
        return 0.5 / result
    if operation == ABS:
        return np.sign(x)
    if operation == SIN:
        return np.cos(x)
    if operation == COS:
        return -np.sin(x)
    if operation == ATAN:
        return 1 / (1 + x * x)
    if operation == TANH:
        return 1 / np.cosh(x) ** 2
    return np.exp(-x * x / 2) / math.sqrt(2 * math.pi)


class Steps(NamedTuple):
    """An expression's registers are its `leaves`, and then the result of each of its `steps`.

    A leaf is a name or a number. A step is an operation and the registers of its two operands.
    The last register holds the expression's value.
    """

    leaves: list[str | float]
    steps: list[tuple[int, int, int]]

    def reading(self, names: Collection[str]) -> list[bool]:
        """Return, for each register, whether it depends on any of these names."""
        reads = [leaf in names for leaf in self.leaves]
        for _, x, y in self.steps:
            reads.append(reads[x] or reads[y])
        return reads


@dataclass(frozen=True, eq=False)
class Expression:
    """An `operation` on one or two `operands`, or else a `leaf`: a name or a number."""

    operation: int
    operands: tuple["Expression", ...] = ()
    leaf: str | float = 0.0

    @classmethod
    def of(cls, value: "Expression | str | float") -> "Expression":
        """Return a name or a number as an expression."""
        return value if isinstance(value, Expression) else cls(_LEAF, leaf=value)

    @classmethod
    def total(cls, parts: Iterable["Expression"]) -> "Expression":
        """Return the sum of one or more expressions."""
        return reduce(lambda left, right: left.apply(ADD, right), parts)

    def apply(self, operation: int, *other: "Expression | str | float") -> "Expression":
        """Return a function of this expression, or an operation on it and one other."""
        operands = self, *map(Expression.of, other)
        if operation == POWER and operands[1].leaf in (2, 3):  # A product is far quicker.
            square = self.apply(MULTIPLY, self)
            return square if operands[1].leaf == 2 else square.apply(MULTIPLY, self)
        return Expression(operation, operands)

    def substituted(self, parts: Mapping[str, "Expression"]) -> "Expression":
        """Return the expression with other expressions in place of some of its names."""
        leaves, steps = self.steps
        built = [parts.get(str(leaf)) or Expression.of(leaf) for leaf in leaves]
        for operation, x, y in steps:
            built.append(Expression(operation, (built[x], built[y])[: 1 + (operation < EXP)]))
        return built[-1]

    @cached_property
    def steps(self) -> Steps:
        """The flat form, in which a part that is written twice is computed once."""
        leaves: dict[str | float, int] = {}
        steps: dict[tuple[int, int, int], int] = {}
        seen: dict[Expression, int] = {}

        # Until the leaves are counted, a step's place is written as a negative number.
        def place(part: Expression) -> int:
            if part.operation == _LEAF:
                return leaves.setdefault(part.leaf, len(leaves))
            if part not in seen:
                step = part.operation, place(part.operands[0]), place(part.operands[-1])
                seen[part] = steps.setdefault(step, ~len(steps))
            return seen[part]

        def register(at: int) -> int:
            return at if at >= 0 else len(leaves) + ~at

        place(self)
        return Steps(list(leaves), [(op, register(x), register(y)) for op, x, y in steps])

    @property
    def names(self) -> list[str]:
        """The names that it reads, in order of appearance."""
        return [leaf for leaf in self.steps.leaves if isinstance(leaf, str)]

    def is_linear_in(self, names: Collection[str]) -> bool:
        """Return whether it is a linear function of these names together, plus any constant."""
        reads = self.steps.reading(names)
        for operation, x, y in self.steps.steps:
            is_scaling = operation in (MULTIPLY, DIVIDE, KEEP_IF) and not reads[y]
            is_scaling |= operation == MULTIPLY and not reads[x]
            if (reads[x] or reads[y]) and not (is_scaling or operation in (ADD, SUBTRACT)):
                return False
        return True

    def value(self, values: Mapping[str, Any]) -> Floats:
        """Return its value for arrays that broadcast. It is NaN wherever it is undefined."""
        return self._registers(values)[-1]

    @np.errstate(all="ignore")
    def with_slopes(
        self, values: Mapping[str, Any], names: Collection[str]
    ) -> tuple[Floats, dict[str, Floats]]:
        """Return its value, and its derivative in each of `names`, which broadcasts against that.

        A product of 0 and infinity in the chain rule counts as 0. That is its limit where a curve
        has reached an asymptote, as at a dose of 0 on a log scale.
        """
        (leaves, steps), registers = self.steps, self._registers(values)
        reads, slopes = self.steps.reading(names), {len(registers) - 1: np.ones(())}
        for at, (operation, x, y) in reversed(list(enumerate(steps, len(leaves)))):
            if not reads[at]:
                continue
            upstream = slopes.pop(at)
            for operand, is_x in [(x, True), (y, False)][: 1 + (operation < EXP)]:
                if reads[operand]:
                    own = partial_of(operation, is_x, registers[x], registers[y], registers[at])
                    part = upstream * own
                    if np.isnan(part.sum()):
                        part = np.where(np.isnan(part), 0.0, part)
                    slopes[operand] = slopes[operand] + part if operand in slopes else part
        found = {leaf: slopes[at] for at, leaf in enumerate(leaves) if at in slopes}
        return registers[-1], {name: found.get(name, np.zeros(())) for name in names}

    @np.errstate(all="ignore")
    def _registers(self, values: Mapping[str, Any]) -> list[Any]:
        leaves, steps = self.steps
        registers = [values[x] if isinstance(x, str) else np.float64(x) for x in leaves]
        for operation, x, y in steps:
            if operation == PNORM:  # The one function that NumPy lacks.
                from scipy.special import ndtr

                registers.append(ndtr(registers[x]))
            else:
                registers.append(result_of(operation, registers[x], registers[y]))
        return registers
