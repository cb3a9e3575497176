"""A formula as it was typed, and the columns that it names."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from credibly.errors import FormulaError
from credibly.formula.correlation import CORRELATIONS
from credibly.formula.functions import LABELLING
from credibly.formula.groups import GroupSpec
from credibly.formula.latent import latent_in, with_tags
from credibly.formula.nodes import CONSTANTS, Call, Name, Node, walk
from credibly.formula.nonlinear import parameters_in
from credibly.formula.syntax import Equation, parse
from credibly.rows import MEAN


@dataclass(frozen=True)
class ParsedFormula:
    """A formula as typed, which can say what to read before there is a table."""

    equations: tuple[Equation, ...]

    @classmethod
    def parse(cls, text: str) -> "ParsedFormula":
        return cls(tuple(Equation(left, with_tags(right)) for left, right in parse(text)))

    def __str__(self) -> str:
        return "; ".join(f"{left or ''} ~ {right}".strip() for left, right in self.equations)

    @cached_property
    def nodes(self) -> list[Node]:
        sides = [self.equations[0].left, *(right for _, right in self.equations)]
        return [node for side in sides if side is not None for node in walk(side)]

    @property
    def columns(self) -> list[str]:
        names = (node.name for node in self.nodes if isinstance(node, Name))
        others = {*CONSTANTS, *(name for node in self.nodes for name in parameters_in(node))}
        return [name for name in dict.fromkeys(names) if name not in others]

    @cached_property
    def label_columns(self) -> list[str]:
        """The columns that are only used as labels, as k is in factor(k) and (1 | k)."""
        uses = Counter(node.name for node in self.nodes if isinstance(node, Name))
        for node in self.nodes:
            with suppress(FormulaError):  # `resolve` reports it, if it is a fault.
                uses.subtract(part.name for part in _labelled_by(node) if isinstance(part, Name))
        return [name for name, other_uses in uses.items() if other_uses <= 0]


def _labelled_by(node: Node) -> Iterable[Node | None]:
    match node:
        case Call("cluster" | "strata", arguments):
            return [each for _, each in arguments]
        case Call(function, ((None, first), *_)) if function in LABELLING:
            return [first]
        case Call(function) if function in CORRELATIONS:
            return [CORRELATIONS[function].parse(node).series]
    groups = (spec for spec in latent_in([node], MEAN) if isinstance(spec, GroupSpec))
    return dict.fromkeys(factor for group in groups for factor in group.factors)
