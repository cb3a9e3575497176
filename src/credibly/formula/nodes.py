"""The syntax tree of a formula. `str(node)` spells it as R would."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

NAME_PATTERN = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
_PLAIN_NAME = re.compile(NAME_PATTERN)
TRUTH_VALUES = {"TRUE": True, "FALSE": False, "True": True, "False": False}
CONSTANTS = {"pi": math.pi}
_UNSPACED = {"^", ":", "/", "%%"}


def spelt(name: str) -> str:
    """Return a column's name as a formula must spell it, in backticks if need be."""
    if _PLAIN_NAME.fullmatch(name) and name != "." and name not in TRUTH_VALUES:
        return name
    return _in_quotes(name, "`")


def _in_quotes(text: str, quote: str) -> str:
    return quote + text.replace("\\", "\\\\").replace(quote, "\\" + quote) + quote


@dataclass(frozen=True)
class Name:
    name: str

    def __str__(self) -> str:
        return spelt(self.name)


@dataclass(frozen=True)
class Constant:
    """One of `CONSTANTS`, where the table has no column of that name."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class ParameterName:
    """A name in a curve that stands for a parameter, and not for a column."""

    name: str

    def __str__(self) -> str:
        return spelt(self.name)


@dataclass(frozen=True)
class Tag:
    """A name that is no column: that of a matrix, or the p of (1 | p | g)."""

    name: str

    def __str__(self) -> str:
        return spelt(self.name)


@dataclass(frozen=True)
class Dot:
    def __str__(self) -> str:
        return "."


@dataclass(frozen=True)
class Literal:
    value: float | str | bool

    def __str__(self) -> str:
        if isinstance(self.value, bool):
            return str(self.value).upper()
        if isinstance(self.value, str):
            return _in_quotes(self.value, '"')
        return repr(self.value).removesuffix(".0")


@dataclass(frozen=True)
class Call:
    """A call of a function. Each argument is its keyword, or None, and its value."""

    function: str
    arguments: tuple[tuple[str | None, "Node"], ...]

    def __str__(self) -> str:
        parts = (f"{key} = {node}" if key else str(node) for key, node in self.arguments)
        return f"{self.function}({', '.join(parts)})"


@dataclass(frozen=True)
class Brackets:
    inner: "Node"

    def __str__(self) -> str:
        return f"({self.inner})"


@dataclass(frozen=True)
class Unary:
    operator: str
    operand: "Node"

    def __str__(self) -> str:
        return f"{self.operator}{self.operand}"


@dataclass(frozen=True)
class Binary:
    operator: str
    left: "Node"
    right: "Node"

    def __str__(self) -> str:
        space = "" if self.operator in _UNSPACED else " "
        return f"{self.left}{space}{self.operator}{space}{self.right}"


@dataclass(frozen=True)
class Sum:
    """A sum of signed parts, the first `+`. It is flat, so a thousand terms are not deep."""

    parts: tuple[tuple[str, "Node"], ...]

    def __str__(self) -> str:
        return " ".join(f"{sign} {node}" for sign, node in self.parts).removeprefix("+ ")


Node: TypeAlias = (
    Name | Constant | Tag | ParameterName | Dot | Literal | Call | Brackets | Unary | Binary | Sum
)


def children(node: Node) -> list[Node]:
    match node:
        case Call(_, parts) | Sum(parts):
            return [child for _, child in parts]
        case Brackets(child) | Unary(_, child):
            return [child]
        case Binary(_, left, right):
            return [left, right]
    return []


def walk(node: Node) -> Iterator[Node]:
    """Yield `node` and every node below it, in the order of the text."""
    yield node
    for child in children(node):
        yield from walk(child)


def names_in(node: Node) -> list[str]:
    """Return the columns that an expression names, in order and with any repeats."""
    return [part.name for part in walk(node) if isinstance(part, Name)]


def columns_of(nodes: Iterable[Node | None]) -> list[str]:
    """Return the distinct columns that some expressions name, in order."""
    return list(dict.fromkeys(name for node in nodes if node for name in names_in(node)))


def rewritten(node: Node, change: Callable[[Node], Node]) -> Node:
    """Return the tree with `change` applied to every leaf."""
    match node:
        case Call(function, arguments):
            return Call(function, tuple((key, rewritten(n, change)) for key, n in arguments))
        case Sum(parts):
            return Sum(tuple((sign, rewritten(n, change)) for sign, n in parts))
        case Brackets(inner):
            return Brackets(rewritten(inner, change))
        case Unary(operator, operand):
            return Unary(operator, rewritten(operand, change))
        case Binary(operator, left, right):
            return Binary(operator, rewritten(left, change), rewritten(right, change))
    return change(node)


def with_dot(node: Node, dot: Node) -> Node:
    """Return the tree with `dot` in place of each dot."""
    return rewritten(node, lambda leaf: dot if leaf == Dot() else leaf)


def bare(node: Node) -> Node:
    """Return an expression without the brackets or the I() around it."""
    match node:
        case Brackets(inner) | Call("I", ((_, inner),)):
            return bare(inner)
    return node
