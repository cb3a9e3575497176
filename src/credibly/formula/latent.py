"""The kinds of latent term that a formula may hold, and what the parser asks of each."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from credibly.arrays import Floats, Ints
from credibly.columns import LatentTerm
from credibly.formula.correlation import CorrelationSpec
from credibly.formula.nodes import Binary, Brackets, Call, Node, Sum, Unary
from credibly.formula.values import Scope


class LargerBasis(NamedTuple):
    """A basis of `k` functions for each of a term's `curves`, in place of the number it `has`.

    `columns` builds it for some of the fitted rows, and `with_k` writes the term with any size.
    """

    has: int
    k: int
    curves: int
    columns: Callable[[Ints], Floats]
    with_k: Callable[[int], Node]


@dataclass(frozen=True)
class LatentSpec(ABC):
    """A latent term as the formula for a `parameter` writes it, before any table is read.

    Defining a subclass with a `function` adds that function to the language of formulas.
    """

    function: ClassVar[str]
    # Its blocks' keys, which a saved fit keeps, start with this, or else with the function.
    key: ClassVar[str] = ""
    is_grouping: ClassVar[bool] = False
    # A term with levels jumps from one to the next as a variable grows. A spline basis does not.
    has_levels: ClassVar[bool] = True

    call: Node
    parameter: str

    def __init_subclass__(cls) -> None:
        if "function" in vars(cls):
            KINDS[cls.function] = cls

    @classmethod
    def tagged(cls, call: Node) -> Node:
        """Return the call with a `Tag` for each name in it that is no column."""
        return call

    @classmethod
    def parse(cls, call: Node, parameter: str) -> Sequence["LatentSpec"]:
        """Return the terms that a call stands for, or raise a FormulaError for its arguments."""
        return [cls(call, parameter)]

    @property
    def variables(self) -> list[Node]:
        """The expressions that it reads as predictors. By default they are all its arguments."""
        assert isinstance(self.call, Call)
        return [node for _, node in self.call.arguments]

    @property
    def free_axes(self) -> Sequence[Node]:
        """The variables along which it can take any shape, so that no check proposes a curve."""
        return self.variables

    def bends_alone(self, scope: Scope) -> bool:
        """Return whether it bends the predictor along its axes, and not just another's slope."""
        return True

    @property
    def cycle(self) -> tuple[Node, Node] | None:
        """The variable along which it repeats and the length of a cycle, if it is periodic."""
        return None

    @property
    def implied_terms(self) -> list[Node]:
        """The ordinary terms that come with it, for the directions that its prior leaves out."""
        return []

    @property
    def serial(self) -> CorrelationSpec | None:
        """The time and series along which its levels are correlated, if they are."""
        return None

    @property
    def identity(self) -> object:
        """A key that two terms share if they are one term that was written twice."""
        return self

    def note(self, learnt: dict[str, Any]) -> str | None:
        """Return the printout's note on what its parameters mean, if they need one."""
        return None

    def is_curve_in(self, variable: Node) -> bool:
        """Return whether it is a curve in this variable alone, which curves by level replace."""
        return False

    def is_split_along(self, variable: Node) -> bool:
        """Return whether it bends along this variable differently for each level of a factor."""
        return False

    def larger_bases(self, scope: Scope) -> list[LargerBasis]:
        """Return the larger bases that `check` should try on the fitted rows, if it has a basis."""
        return []

    @abstractmethod
    def learn(self, key: str, scope: Scope, observations: Floats | None) -> Iterable[LatentTerm]:
        """Return its terms for the fitted rows, which count by their `observations`.

        Whatever it learns goes through `scope.remember`, under names that include `key`. A saved
        fit and a refit to fewer rows then get the same levels and bases.
        """


KINDS: dict[str, type[LatentSpec]] = {}


def kind_of(node: Node) -> type[LatentSpec] | None:
    """Return the kind of latent term that a part of a formula writes, or None."""
    match node:
        case Call(function):
            return KINDS.get(function)
        case Brackets(Binary("|" | "||", _, Call(function))) if function in KINDS:
            return KINDS[function] if KINDS[function].is_grouping else KINDS["|"]
        case Brackets(Binary("|" | "||")):
            return KINDS["|"]
    return None


def with_tags(side: Node) -> Node:
    """Return a right-hand side in which the latent terms have marked their own names."""
    if kind := kind_of(side):
        return kind.tagged(side)
    match side:
        case Sum(parts):
            return Sum(tuple((sign, with_tags(part)) for sign, part in parts))
        case Brackets(inner):
            return Brackets(with_tags(inner))
        case Unary(sign, operand):
            return Unary(sign, with_tags(operand))
    return side


def latent_in(nodes: Iterable[Node], parameter: str) -> list[LatentSpec]:
    """Return the distinct latent terms among some parts of a parameter's formula."""
    kinds = ((node, kind) for node in nodes if (kind := kind_of(node)))
    return list(dict.fromkeys(spec for node, kind in kinds for spec in kind.parse(node, parameter)))
