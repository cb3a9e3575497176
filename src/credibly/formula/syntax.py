"""Text to syntax trees, with R's tokens and precedence. Nothing is evaluated here."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from credibly.errors import FormulaError, quoted
from credibly.formula.nodes import (
    NAME_PATTERN,
    TRUTH_VALUES,
    Binary,
    Brackets,
    Call,
    Dot,
    Literal,
    Name,
    Node,
    Sum,
    Unary,
)

MAX_LENGTH = 100_000
MAX_NESTING = 50

_TOKEN = re.compile(
    rf"""(?P<space>\s+|(?:splines|stats|base)::)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
    |(?P<name>{NAME_PATTERN})
    |(?P<backticks>`(?:[^`\\]|\\.)*`)
    |(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<symbol>%in%|%%|\*\*|\|\||[<>=!]=|[-+*/:^~|&!<>(),;=])
    |(?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_SUM, _SIGN, _NOT = 5, 9, 3
_BINDING = {
    **dict.fromkeys(["|", "||"], 1),
    "&": 2,
    **dict.fromkeys(_COMPARISONS, 4),
    **dict.fromkeys("+-", _SUM),
    **dict.fromkeys("*/", 6),
    **dict.fromkeys(["%in%", "%%"], 7),
    ":": 8,
    "^": 10,
}
# Only here do T and F mean TRUE and FALSE. Elsewhere they are likely to be columns.
_SWITCHES = {"raw", "center", "scale"}
_BACKTICKS = "A column name with spaces or symbols goes in backticks, as in `body mass`."


class Equation(NamedTuple):
    """One equation, `left ~ right`. `left` is None where nothing stands before the tilde."""

    left: Node | None
    right: Node


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


def parse(text: str) -> list[Equation]:
    """Parse a formula into its equations, which semicolons separate."""
    if not isinstance(text, str):
        raise FormulaError(
            f"The formula must be text, such as 'y ~ x', not a {type(text).__name__}. "
            "The formula comes first and the data second."
        )
    if len(text) > MAX_LENGTH:
        raise FormulaError(
            f"The formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. "
            "A dot stands for all other columns: y ~ ."
        )
    if "~" not in text:
        raise FormulaError(
            f"The formula {quoted(text)} has no ~. Write the outcome, a tilde and the predictors: "
            "y ~ x + z."
        )
    return _Parser(text).equations()


def parse_expression(text: str) -> Node:
    """Parse arithmetic or a comparison that stands alone, with no tilde."""
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"This has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.")
    return _Parser(text).lone_expression()


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [*self._tokenise(), _Token("end", "", len(text))]
        self.position = 0

    def _tokenise(self) -> Iterator[_Token]:
        for match in _TOKEN.finditer(self.text):
            kind, text = str(match.lastgroup), match.group()
            text = text.removesuffix("L") if kind == "number" else text
            token = _Token(kind, "^" if text == "**" else text, match.start())
            if kind == "stray" and text in "`'\"":
                raise self._error(f"This {text} is never closed. {_BACKTICKS}", token)
            if kind == "stray":
                raise self._error(f"{quoted(text)} has no meaning here. {_BACKTICKS}", token)
            if kind != "space":
                yield token

    @property
    def next(self) -> _Token:
        return self.tokens[self.position]

    def _advance(self) -> _Token:
        self.position += 1
        return self.tokens[self.position - 1]

    def _takes(self, symbol: str) -> bool:
        if self.next.text != symbol:
            return False
        self.position += 1
        return True

    def equations(self) -> list[Equation]:
        found = []
        while self.next.kind != "end":
            left = None if self.next.text == "~" else self._expression(0, 0)
            if not self._takes("~"):
                raise self._unexpected("~")
            found.append(Equation(left, self._expression(0, 0)))
            if self.next.kind != "end" and not self._takes(";"):
                raise self._unexpected("+")
        return found

    def lone_expression(self) -> Node:
        node = self._expression(0, 0)
        if self.next.kind != "end":
            raise self._error(
                f"An operator such as +, < or > is needed here. {_BACKTICKS}", self.next
            )
        return node

    def _expression(self, binding: int, depth: int) -> Node:
        """Parse, by precedence climbing, all ahead that binds more tightly than `binding`."""
        node = self._operand(depth)
        while (strength := _BINDING.get(self.next.text, 0)) > binding:
            depth += 1
            if strength == _SUM:
                parts = [("+", node)]
                while _BINDING.get(self.next.text) == _SUM:
                    parts.append((self._advance().text, self._expression(_SUM, depth)))
                node = Sum(tuple(parts))
            else:
                operator = self._advance().text
                right = self._expression(_SIGN if operator == "^" else strength, depth)
                node = Binary(operator, node, right)
        return node

    def _operand(self, depth: int) -> Node:
        token = self._advance()
        if depth > MAX_NESTING:
            raise self._error(
                f"The formula nests more than {MAX_NESTING} levels deep. Compute this part as a "
                "column of the table.",
                token,
            )
        match token.kind, token.text:
            case "number", text if math.isfinite(float(text)):
                return Literal(float(text))
            case "number", _:
                raise self._error("This number is too large.", token)
            case "text" | "backticks", text:
                inner = re.sub(r"""\\([\\`"'])""", r"\1", text[1:-1])
                return Literal(inner) if token.kind == "text" else Name(inner)
            case "name", ".":
                return Dot()
            case "name", text if text in TRUTH_VALUES:
                return Literal(TRUTH_VALUES[text])
            case "name", text:
                return Call(text, self._arguments(depth + 1)) if self._takes("(") else Name(text)
            case "symbol", "(":
                inner_node = self._expression(0, depth + 1)
                self._close(token)
                return Brackets(inner_node)
            case "symbol", "+" | "-" | "!" as sign:
                return Unary(sign, self._expression(_NOT if sign == "!" else _SIGN, depth + 1))
        place = "at the end" if token.kind == "end" else f"before {quoted(token.text)}"
        hint = " For a model with no predictors, write y ~ 1." * ("~" in self.text)
        raise self._error(f"A term is missing {place}.{hint}", token)

    def _arguments(self, depth: int) -> tuple[tuple[str | None, Node], ...]:
        opening = self.tokens[self.position - 1]
        arguments: list[tuple[str | None, Node]] = []
        while self.next.text != ")" and (not arguments or self._takes(",")):
            keyword = None
            if self.next.kind == "name" and self.tokens[self.position + 1].text == "=":
                keyword = self._advance().text
                self.position += 1
            value = self._expression(0, depth)
            if keyword in _SWITCHES and value in (Name("T"), Name("F")):
                value = Literal(value == Name("T"))
            arguments.append((keyword, value))
        self._close(opening)
        return tuple(arguments)

    def _close(self, opening: _Token) -> None:
        if self.next.kind == "end":
            raise self._error("This bracket is never closed. Add a ).", opening)
        if not self._takes(")"):
            raise self._unexpected("+")

    def _unexpected(self, wanted: str) -> FormulaError:
        advice = {
            ")": "This bracket was never opened.",
            "~": "A formula has one ~, with the outcome on its left.",
            ",": "Terms are joined with +, not with commas.",
            "=": "Terms are joined with +, and == compares two values.",
        }
        missing = f"A {wanted} is missing here. {_BACKTICKS}"
        return self._error(advice.get(self.next.text, missing), self.next)

    def _error(self, message: str, token: _Token) -> FormulaError:
        start = max(0, token.start - 45)
        shown = "".join(c if c.isprintable() else " " for c in self.text[start : start + 72])
        return FormulaError(f"{message}\n  {shown}\n  {' ' * (token.start - start)}^")
