"""R's algebra of terms: `a * b - 1` to the terms a, b and a:b, without an intercept."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from credibly.errors import FormulaError
from credibly.formula.correlation import CORRELATIONS
from credibly.formula.latent import LatentSpec, kind_of, latent_in
from credibly.formula.named_curves import NAMED_CURVES
from credibly.formula.nodes import (
    Binary,
    Brackets,
    Call,
    Constant,
    Dot,
    Literal,
    Name,
    Node,
    Sum,
    Unary,
    columns_of,
    names_in,
    walk,
)
from credibly.rows import MEAN

MAX_COLUMNS = 5_000
_MAX_PAIRS = 1_000_000
_SPECIALS = ("offset", "cluster", "tv")

Term: TypeAlias = tuple[Node, ...]
# An ordered set of terms, each a bit mask over the variables.
_Masks: TypeAlias = dict[int, None]


@dataclass(frozen=True)
class Terms:
    """A right-hand side. `specials` are parts such as offset(t), which make no coefficient.

    Some of the `terms` may be only `implied`, as the straight part of a smooth.
    """

    intercept: bool
    terms: tuple[Term, ...]
    specials: tuple[Node, ...]
    implied: tuple[Term, ...] = ()

    @property
    def curves(self) -> list[LatentSpec]:
        """The latent terms other than random effects, such as penalised splines."""
        return [spec for spec in latent_in(self.specials, MEAN) if not spec.is_grouping]

    @property
    def variables(self) -> list[Node]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def smoothed_columns(self) -> set[str]:
        """Return the columns that can bend freely. One in a cycle may still lack a trend."""
        return set(columns_of(axis for spec in self.curves for axis in spec.free_axes))

    def as_node(self) -> Node:
        written = [term for term in self.terms if term not in self.implied]
        parts: list[Node] = [*map(product, written), *self.specials]
        if not self.intercept or not (self.terms or self.curves or any(map(is_curve, parts))):
            parts.insert(0, Literal(float(self.intercept)))
        return Sum(tuple(("+", part) for part in parts))


def expand(node: Node, dot: Sequence[str]) -> Terms:
    """Return the terms of `node` in R's order. A dot stands for the columns `dot`."""
    expansion = _Expansion(dot)
    masks = expansion.terms(node, top=True)
    lines = [line for spec in latent_in(expansion.specials, MEAN) for line in spec.implied_terms]
    lines += varying_in(expansion.specials)
    implied = {mask: None for line in lines for mask in expansion.terms(line) if mask not in masks}
    variables = list(expansion.bits)

    def terms(chosen: _Masks) -> tuple[Term, ...]:
        in_order = sorted(chosen, key=int.bit_count)
        return tuple(tuple(variables[i] for i in _positions(mask)) for mask in in_order)

    stepped = {m: None for m in masks if any(is_monotonic(variables[i]) for i in _positions(m))}
    masks = {mask: None for mask in masks if mask not in stepped}
    specials = (*expansion.specials, *map(product, terms(stepped)))
    return Terms(expansion.intercept, terms(masks | implied), specials, terms(implied))


def varying_in(specials: Iterable[Node]) -> list[Node]:
    """Return what each tv() holds: the terms whose effects vary with time."""
    found = []
    for call in (node for node in specials if isinstance(node, Call) and node.function == "tv"):
        (key, inner), *rest = call.arguments or [("none", call)]
        if key or rest or not names_in(inner) or any(map(is_special, walk(inner))):
            raise FormulaError(f"{call} takes ordinary terms, as in tv(x) or tv(x + log(z)).")
        found.append(inner)
    return found


def is_curve(node: Node) -> bool:
    """Return whether a node is nl() or a named curve."""
    return isinstance(node, Call) and (node.function == "nl" or node.function in NAMED_CURVES)


def is_monotonic(node: Node) -> bool:
    """Return whether a node is mo(), which crosses as a variable does but makes no column."""
    return isinstance(node, Call) and node.function == "mo"


def is_special(node: Node) -> bool:
    return (
        bool(kind_of(node))
        or is_curve(node)
        or (isinstance(node, Call) and node.function in {*_SPECIALS, *CORRELATIONS})
    )


def _positions(mask: int) -> Iterable[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


def product(term: Term) -> Node:
    """Return a term as one node, with a colon between its variables."""
    node = term[0]
    for variable in term[1:]:
        node = Binary(":", node, variable)
    return node


class _Expansion:
    def __init__(self, dot: Sequence[str]) -> None:
        self.dot = dot
        self.bits: dict[Node, int] = {}
        self.intercept = True
        self.specials: dict[Node, None] = {}
        self.pairs = 0

    def terms(self, node: Node, top: bool = False) -> _Masks:
        """Return a node's terms. The intercept and specials may stand only at the `top`."""
        if is_special(node):
            if not top:
                raise FormulaError(
                    f"{node} cannot be part of another term. Add it alone, with +."
                    + " A curve for each level is s(x, by = f), and a surface is s(x, z)."
                    * (isinstance(node, Call) and node.function == "s")
                    + " For a curve that differs by f, give a parameter a formula: ...; a ~ f."
                    * is_curve(node)
                )
            self.specials[node] = None
            return {}
        match node:
            case Name() | Call():
                return {self._bit(node): None}
            case Constant(name):
                return self.terms(Name(name))
            case Dot():
                return self._limited({self._bit(Name(name)): None for name in self.dot})
            case Literal(0.0 | 1.0 as value) if top:
                self.intercept = bool(value)
                return {}
            case Literal(str(text)):
                raise FormulaError(
                    f"{node} in quotes is text, not a column. Write {Name(text)} for the column."
                )
            case Brackets(inner):
                return self.terms(inner, top)
            case Unary("+" | "-" as sign, operand):
                return self._sum([(sign, operand)], top)
            case Sum(parts):
                return self._sum(parts, top)
            case Binary("^", base, Literal(float(power))) if power.is_integer() and power >= 1:
                return self._power(node, base, int(power))
            case Binary("*" | ":" | "/" | "%in%", left, right) if not (
                isinstance(left, Literal) or isinstance(right, Literal)
            ):
                return self._combine(node)
            case Binary("|" | "||"):
                raise FormulaError(
                    f"A group term needs its own brackets: y ~ x + (1 | g), not {node}."
                )
            case Literal():
                raise FormulaError(
                    f"The number {node} is not a term. Only 0 and 1 are, for the intercept, "
                    "and they stand alone. Put arithmetic inside I(), as in I(x + 2)."
                )
        raise FormulaError(f"{node} is arithmetic, which a formula needs inside I(): I({node}).")

    def _bit(self, variable: Node) -> int:
        return self.bits.setdefault(variable, 1 << len(self.bits))

    def _sum(self, parts: Iterable[tuple[str, Node]], top: bool) -> _Masks:
        masks: _Masks = {}
        for sign, part in parts:
            if sign == "+":
                masks.update(self.terms(part, top))
                self._limited(masks)
            elif top and part in (Literal(0.0), Literal(1.0)):
                self.intercept = part == Literal(0.0)
            elif part in self.specials:
                del self.specials[part]
            else:
                removed = () if is_special(part) else self.terms(part)
                if not any(mask in masks for mask in removed):
                    raise FormulaError(
                        f"A minus removes a term, and {part} is not among the terms before it. "
                        "To subtract, use I(), as in I(x - z) or offset(-z)."
                    )
                for mask in removed:
                    masks.pop(mask, None)
        return masks

    def _combine(self, node: Binary) -> _Masks:
        left, right = self.terms(node.left), self.terms(node.right)
        if len(left) == 1 and left == right:
            raise FormulaError(
                f"In a formula, {node} is the term crossed with itself, which adds nothing. "
                f"For its square write I({node.left}^2)."
            )
        match node.operator:
            case "*":
                return self._limited(left | right | self._interact(left, right))
            case "/":
                return self._limited(left | self._interact(_merged(left), right))
            case "%in%":
                return self._interact(left, _merged(right))
        return self._interact(left, right)

    def _power(self, node: Node, base: Node, power: int) -> _Masks:
        masks = crossed = self.terms(base)
        if len(masks) == 1:
            raise FormulaError(
                f"In a formula, {node} means only {base}, because ^ crosses terms. "
                f"For the power write I({node})."
            )
        for _ in range(min(power, len(masks)) - 1):
            crossed = self._interact(masks, crossed)
        return crossed

    def _interact(self, left: _Masks, right: _Masks) -> _Masks:
        masks: _Masks = {}
        for first in left:
            self.pairs += len(right)
            masks.update(dict.fromkeys(first | second for second in right))
            self._limited(masks)
        return masks

    def _limited(self, masks: _Masks) -> _Masks:
        if len(masks) > MAX_COLUMNS or self.pairs > _MAX_PAIRS:
            raise FormulaError(
                f"The formula expands to too many terms ({len(masks):,} and counting; the limit "
                f"is {MAX_COLUMNS:,}). Cross fewer predictors, or lower the power."
            )
        return masks


def _merged(masks: _Masks) -> _Masks:
    union = 0
    for mask in masks:
        union |= mask
    return {union: None}
