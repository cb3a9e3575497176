"""Arithmetic inside a formula's terms, by walking the syntax tree. No Python is evaluated."""

from dataclasses import replace

import numpy as np

from credibly.arrays import Floats
from credibly.columns import without_residue
from credibly.errors import DataError, FormulaError, did_you_mean, listing, quoted
from credibly.formula.functions import FUNCTIONS, Arguments, label_of
from credibly.formula.nodes import (
    CONSTANTS,
    Binary,
    Brackets,
    Call,
    Constant,
    Literal,
    Name,
    Node,
    Sum,
    Unary,
    walk,
)
from credibly.formula.values import (
    Labels,
    Scope,
    Several,
    Truths,
    Value,
    as_labels,
    as_numbers,
    known_codes,
    levels_present,
)

_ARITHMETIC = {"*": np.multiply, "/": np.divide, "^": np.power, "%%": np.mod}
_TESTS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}


def evaluate(node: Node, scope: Scope) -> Value:
    if isinstance(node, Name):
        return scope.columns[node.name]
    # What is undefined is reported later, with its row, by Scope.finite.
    with np.errstate(all="ignore"):
        return _value(node, scope)


def evaluate_numbers(node: Node, scope: Scope) -> Floats:
    """Return an expression's value in each row, which must be a finite number."""
    return scope.finite(as_numbers(evaluate(node, scope), node), node)


def numbers_with_gaps(node: Node, scope: Scope) -> Floats:
    """Return one number per row, which may be missing or infinite."""
    return np.broadcast_to(as_numbers(evaluate(node, scope), node), len(scope.index)).astype(float)


def log_derivative(node: Node, column: str, scope: Scope) -> Floats | None:
    """Return log |d node / d column| in each row, or None unless it is smooth and monotone.

    By the complex step, f'(y) = Im f(y + ih) / h, which has no rounding error. Where f has no
    derivative, the answer depends on h, or the step is lost.
    """
    raw = scope.columns[column]
    if node == Name(column):
        return np.zeros(len(scope.index))
    if not isinstance(raw, np.ndarray):
        return None
    slopes = []
    for size in (1e-20, 1e-30):
        step = size * np.where(raw == 0, 1.0, np.abs(raw))
        nudged = replace(scope, columns={**scope.columns, column: raw + 1j * step}, learning=False)
        try:
            slopes.append(np.imag(as_numbers(evaluate(node, nudged), node)) / step)
        except TypeError:  # Steps, such as floor, take no complex numbers.
            return None
    is_monotone = (slopes[0] > 0).all() or (slopes[0] < 0).all()
    # Pieces that each rise may still overlap, as those of ifelse(y > 1, y - 1, y) do.
    if any(isinstance(part, Call) and part.function == "ifelse" for part in walk(node)):
        return None
    if not (is_monotone and np.allclose(slopes[0], slopes[1], rtol=1e-9, atol=0)):
        return None
    return np.log(np.abs(slopes[0]))


def _value(node: Node, scope: Scope) -> Value:
    match node:
        case Name(name):
            return scope.columns[name]
        case Constant(name):
            return np.asarray(CONSTANTS[name])
        case Literal(bool(truth)):
            return Truths(np.asarray(float(truth)))
        case Literal(constant):
            return constant if isinstance(constant, str) else np.asarray(constant)
        case Brackets(inner):
            return _value(inner, scope)
        case Call():
            return _call(node, scope)
        case Unary("!", operand):
            return Truths(np.asarray(1 - np.sign(np.abs(_numbers(operand, scope)))))
        case Unary(sign, operand):
            return _value(Sum(((sign, operand),)), scope)
        case Sum(parts):
            return _total([_numbers(n, scope) * (-1 if s == "-" else 1) for s, n in parts])
        case Binary(operator, left, right) if operator in _ARITHMETIC:
            return np.asarray(_ARITHMETIC[operator](_numbers(left, scope), _numbers(right, scope)))
        case Binary(operator) if operator in _TESTS or operator == "%in%":
            return _test(node, scope)
    raise FormulaError(
        f"{node} cannot be computed inside a function. There, name each column and multiply with *."
    )


def _total(parts: list[Floats]) -> Floats:
    """Return a sum, without the rounding error that is left where its parts cancel."""
    total, size = np.asarray(sum(parts)), np.asarray(sum(map(np.abs, parts)))
    total = without_residue(total, size)
    if total.size > 1 and not without_residue(total - total[0], size + size[0]).any():
        return np.full_like(total, total[0])
    return total


def _numbers(node: Node, scope: Scope) -> Floats:
    return as_numbers(_value(node, scope), node)


def _call(call: Call, scope: Scope) -> Value:
    function = FUNCTIONS[call.function]
    usage = f"{call.function} takes {listing(function.parameters, most=5)}"
    keywords = [key for key, _ in call.arguments if key]
    unnamed = (name for name in function.parameters if name not in keywords)
    given: dict[str, tuple[Value, Node]] = {}
    for key, node in call.arguments:
        name = key or next(unnamed, None)
        if name is None or name in given or name not in function.parameters:
            raise FormulaError(f"In {call}: {key or node} is one argument too many; {usage}.")
        given[name] = _value(node, scope), node
    if missing := [name for name in function.parameters[: function.required] if name not in given]:
        raise FormulaError(f"In {call}: {quoted(missing[0])} is missing; {usage}.")
    return function.compute(Arguments(call, scope, given))


def _test(node: Binary, scope: Scope) -> Truths:
    left, right = _value(node.left, scope), _value(node.right, scope)
    if node.operator in {"==", "!="} and isinstance(right, Labels) and not isinstance(left, Labels):
        return _test(Binary(node.operator, node.right, node.left), scope)
    if node.operator == "%in%" or (node.operator in {"==", "!="} and isinstance(left, Labels)):
        matches = _matches(node, as_labels(left, node.left, scope), right, scope)
        return Truths(1 - matches if node.operator == "!=" else matches)
    a, b = as_numbers(left, node.left), as_numbers(right, node.right)
    return Truths(np.where(np.isnan(a) | np.isnan(b), np.nan, _TESTS[node.operator](a, b)))


def _matches(node: Binary, labels: Labels, other: Value, scope: Scope) -> Floats:
    levels = np.array(labels.levels, dtype=object)
    if isinstance(other, Labels) and node.operator != "%in%":
        return (levels[labels.codes] == np.array(other.levels, dtype=object)[other.codes]) * 1.0
    if isinstance(other, Several) and node.operator == "%in%":
        wanted = list(map(label_of, other.values))
    elif isinstance(other, str) or (isinstance(other, np.ndarray) and other.ndim == 0):
        wanted = [label_of(other if isinstance(other, str) else float(other))]
    else:
        raise FormulaError(f'In {node}: compare labels with == "a", or with %in% c("a", "b").')
    if isinstance(_value(node.left, scope), Labels):
        known = scope.remember(f"levels of {node.left}", lambda: levels_present(labels))
        known_codes(labels, node.left, known, scope)
        for label in wanted:
            if label not in known:
                raise DataError(
                    f"In {node}: {node.left} is never {quoted(label)}."
                    f"{did_you_mean(label, known)} Its values are {listing(known)}."
                )
    return np.isin(levels, wanted)[labels.codes] * 1.0
