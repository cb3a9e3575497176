"""The arithmetic of a non-linear term, from its syntax tree to an `Expression`."""

import math
from collections.abc import Mapping

from credibly import expression as ops
from credibly.errors import FormulaError, did_you_mean, quoted
from credibly.expression import Expression
from credibly.formula.functions import FUNCTIONS
from credibly.formula.nodes import Binary, Brackets, Call, Literal, Node, Sum, Unary, walk

MAX_PARTS = 400

_OPERATORS = {"*": ops.MULTIPLY, "/": ops.DIVIDE, "^": ops.POWER, "<": ops.LESS}
_OF_TWO = {"pmin": ops.MINIMUM, "pmax": ops.MAXIMUM}
_OF_ONE = {
    "exp": ops.EXP,
    "expm1": ops.EXPM1,
    "log": ops.LOG,
    "log1p": ops.LOG1P,
    "sqrt": ops.SQRT,
    "abs": ops.ABS,
    "sin": ops.SIN,
    "cos": ops.COS,
    "atan": ops.ATAN,
    "tanh": ops.TANH,
    "plogis": ops.PLOGIS,
    "pnorm": ops.PNORM,
}
_BASES = {"log2": 2, "log10": 10}
_KNOWN = [*_OF_ONE, *_BASES, "tan", *_OF_TWO, "ifelse"]
_OTHER_SPELLINGS = {
    "inv_logit": "plogis",
    "expit": "plogis",
    "Phi": "pnorm",
    "arctan": "atan",
    "ln": "log",
    "min": "pmin",
    "fmin": "pmin",
    "max": "pmax",
    "fmax": "pmax",
}


class Arithmetic:
    """A translation of syntax trees, in which some nodes are `given` as expressions already.

    The parts that hold none of those are data. `inputs` gathers them, by their names in the result.
    """

    def __init__(self, given: Mapping[Node, Expression]) -> None:
        self.given, self.inputs = dict(given), dict[str, Node]()

    def of(self, node: Node) -> Expression:
        """Return a node as an expression, or raise a FormulaError for what has no derivative."""
        if node in self.given:
            return self.given[node]
        if isinstance(node, Literal) and isinstance(node.value, float):
            return Expression.of(node.value)
        if not isinstance(node, Brackets) and all(map(self._is_data, walk(node))):
            self.inputs[key := f"value of {node}"] = node
            return Expression.of(key)
        match node:
            case Brackets(inner) | Unary("+", inner) | Call("I", ((None, inner),)):
                return self.of(inner)
            case Unary("-", operand):
                return self.of(operand).apply(ops.MULTIPLY, -1.0)
            case Sum(((_, first), *rest)):
                total = self.of(first)
                for sign, part in rest:
                    total = total.apply(ops.ADD if sign == "+" else ops.SUBTRACT, self.of(part))
                return total
            case Binary(operator, left, right) if operator in _OPERATORS:
                return self.of(left).apply(_OPERATORS[operator], self.of(right))
            case Binary(">", left, right):
                return self.of(Binary("<", right, left))
            case Binary("<=" | ">=" as operator, left, right):
                return _negated(self.of(Binary("<" if operator == ">=" else ">", left, right)))
            case Call():
                return self._call(node)
        raise FormulaError(
            f"{node} cannot be part of a curve, whose parameters may be joined by + - * / ^ and "
            "compared by < and >."
        )

    def _is_data(self, node: Node) -> bool:
        return node not in self.given and (not isinstance(node, Call) or node.function in FUNCTIONS)

    def _call(self, call: Call) -> Expression:
        name = call.function
        if name not in _KNOWN:
            raise FormulaError(
                f"A curve has no function {quoted(name)}{' of a parameter' * (name in FUNCTIONS)}."
                f"{did_you_mean(_OTHER_SPELLINGS.get(name, name), _KNOWN)} "
                f"It knows {', '.join(_KNOWN)}."
            )
        count = 3 if name == "ifelse" else 2 if name in _OF_TWO else 1
        if len(call.arguments) != count or any(key for key, _ in call.arguments):
            wanted = ["one argument", "two arguments", "three arguments"][count - 1]
            raise FormulaError(f"In {call}: inside a curve, {name} takes {wanted}, by position.")
        x, *rest = (self.of(node) for _, node in call.arguments)
        if name == "ifelse":
            test = Expression.of(0.0).apply(ops.LESS, x.apply(ops.ABS))
            yes, no = rest[0].apply(ops.KEEP_IF, test), rest[1].apply(ops.KEEP_IF, _negated(test))
            return yes.apply(ops.ADD, no)
        if name in _BASES:
            return x.apply(ops.LOG).apply(ops.DIVIDE, math.log(_BASES[name]))
        if name == "tan":
            return x.apply(ops.SIN).apply(ops.DIVIDE, x.apply(ops.COS))
        return x.apply({**_OF_ONE, **_OF_TWO}[name], *rest)


def _negated(test: Expression) -> Expression:
    return Expression.of(1.0).apply(ops.SUBTRACT, test)
