"""The kinds of residual correlation that a formula may hold, and what is asked of each."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from credibly.arrays import Bools
from credibly.formula.nodes import Call, Name, Node, names_in
from credibly.formula.values import Scope
from credibly.rows import Times
from credibly.tables import Column


@dataclass(frozen=True)
class CorrelationSpec(ABC):
    """A correlation among the errors as a formula writes it, such as `ar(time, series)`.

    Without `time` the rows are in order, and without `series` they form one series. Defining a
    subclass adds its `function` to the language of formulas.
    """

    function: ClassVar[str]

    time: Node | None
    series: Name | None

    def __init_subclass__(cls) -> None:
        if "function" in vars(cls):
            CORRELATIONS[cls.function] = cls

    @classmethod
    @abstractmethod
    def parse(cls, call: Call) -> Self:
        """Read the call's arguments, or raise a FormulaError for them."""

    @abstractmethod
    def times(self, scope: Scope, columns: dict[str, Column], used: Bools) -> Times:
        """Return each used row's series and time. New series follow the fitted ones."""

    @property
    @abstractmethod
    def in_words(self) -> str:
        """The sentence that states the correlation in a paper's methods."""

    @abstractmethod
    def note(self, learnt: dict[str, Any]) -> str:
        """Return the printout's note on what the correlation's parameters mean."""

    @property
    def time_column(self) -> str | None:
        return names_in(self.time)[0] if self.time else None


CORRELATIONS: dict[str, type[CorrelationSpec]] = {}
