"""A whole formula: its outcome, its terms, the columns that it reads, and its updates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from credibly.errors import FormulaError, quoted
from credibly.formula.functions import FUNCTIONS, LABELLING, unknown_function
from credibly.formula.matrix import label_of_variable
from credibly.formula.nodes import (
    CONSTANTS,
    Brackets,
    Call,
    Constant,
    Dot,
    Name,
    Node,
    names_in,
    rewritten,
    walk,
)
from credibly.formula.syntax import Equation, parse
from credibly.formula.terms import Terms, expand


@dataclass(frozen=True)
class Written:
    """A formula as typed, which can say what to read before there is a table."""

    equations: tuple[Equation, ...]

    @classmethod
    def parse(cls, text: str) -> "Written":
        return cls(tuple(parse(text)))

    def __str__(self) -> str:
        return "; ".join(f"{left or ''} ~ {right}".strip() for left, right in self.equations)

    @cached_property
    def nodes(self) -> list[Node]:
        sides = (side for equation in self.equations for side in equation if side is not None)
        return [node for side in sides for node in walk(side)]

    @property
    def columns(self) -> list[str]:
        names = (node.name for node in self.nodes if isinstance(node, Name))
        return [name for name in dict.fromkeys(names) if name not in CONSTANTS]

    @cached_property
    def label_columns(self) -> list[str]:
        """Columns that are only ever used as labels, as k is in factor(k)."""
        uses = Counter(node.name for node in self.nodes if isinstance(node, Name))
        for node in self.nodes:
            match node:
                case Call(function, ((None, Name(name)), *_)) if function in LABELLING:
                    uses[name] -= 1
        return [name for name, other_uses in uses.items() if not other_uses]

    def resolve(self, available: Sequence[str]) -> "Formula":
        """Expand the terms. `available` are the columns that a dot may stand for."""
        (outcome, right), *others = self.equations
        if outcome is None or Dot() in walk(outcome):
            raise FormulaError(f"{self} has no outcome. Name its column before the ~: y ~ {right}.")
        if others:
            raise FormulaError("A model has one formula. Remove what follows the semicolon.")

        def constant_or_column(node: Node) -> Node:
            is_constant = isinstance(node, Name) and node.name in CONSTANTS.keys() - available
            return Constant(str(node)) if is_constant else node

        outcome, right = (rewritten(side, constant_or_column) for side in (outcome, right))
        in_outcome = set(names_in(outcome))
        mean = expand(right, [name for name in available if name not in in_outcome])
        formula = Formula(self, outcome, mean, tuple(map(_offset, mean.specials)))
        formula.check()
        return formula


@dataclass(frozen=True)
class Formula:
    written: Written
    outcome: Node
    mean: Terms
    offsets: tuple[Node, ...]

    def __str__(self) -> str:
        return str(self.written)

    @property
    def outcome_label(self) -> str:
        return label_of_variable(self.outcome)

    @cached_property
    def predictor_columns(self) -> list[str]:
        nodes = [*self.mean.variables, *self.offsets]
        return list(dict.fromkeys(name for node in nodes for name in names_in(node)))

    @property
    def factor_columns(self) -> set[str]:
        """Those inside a factor(), which take only the values that were seen."""
        calls = (n for n in self.written.nodes if isinstance(n, Call) and n.function in LABELLING)
        return {name for call in calls for name in names_in(call)}

    @cached_property
    def outcome_columns(self) -> list[str]:
        """Those that are not predictors too. The first is what a transform is undone to."""
        names = dict.fromkeys(names_in(self.outcome))
        return [name for name in names if name not in self.predictor_columns]

    def check(self) -> None:
        for root in [self.outcome, *self.mean.variables, *self.offsets]:
            for node in walk(root):
                if isinstance(node, Call) and node.function not in FUNCTIONS:
                    raise unknown_function(node.function)
        if not names_in(self.outcome):
            raise FormulaError(
                f"The outcome {self.outcome} names no column. Write the column's name before the "
                "~, in backticks if it has spaces or symbols."
            )
        if not self.outcome_columns:
            raise FormulaError(
                f"{quoted(names_in(self.outcome)[0])} is the outcome, so it cannot also predict. "
                "Remove it from the right of the ~."
            )

    def updated(self, text: str | None) -> Written:
        """`text` with each dot replaced by the same side of this formula; None keeps the terms."""
        if text is None and Dot() not in self.written.nodes:
            return self.written
        change = Written.parse(". ~ ." if text is None else text)
        (left, right), *others = change.equations
        if left is not None and Dot() not in change.nodes:
            return change
        outcome = rewritten(left or Dot(), lambda n: self.outcome if n == Dot() else n)
        before = Brackets(self.mean.as_node())
        if Dot() in walk(right):
            right = expand(rewritten(right, lambda n: before if n == Dot() else n), ()).as_node()
        return Written.parse(str(Written((Equation(outcome, right), *others))))


def _offset(special: Node) -> Node:
    match special:
        case Call("offset", ((None, inner),)):
            return inner
        case Call("offset"):
            raise FormulaError(f"{special} needs one value, as in offset(log(t)).")
    raise FormulaError(f"{special} is not supported: credibly has no group or ar() terms.")
