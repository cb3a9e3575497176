"""The kinds of residual correlation that a formula may hold, and what is asked of each."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from credibly.arrays import Bools, Ints
from credibly.formula.expressions import evaluate
from credibly.formula.group_ids import spelt_as_fitted
from credibly.formula.nodes import Call, Name, Node, names_in
from credibly.formula.values import Scope, as_labels, levels_present
from credibly.rows import Times
from credibly.tables import Column


@dataclass(frozen=True)
class CorrelationSpec(ABC):
    """A correlation among the errors as a formula writes it, such as `ar(time, series)`.

    Without `time` the rows are in order, and without `series` they form one series. Defining a
    subclass adds its `function` to the language of formulas.
    """

    function: ClassVar[str]
    # What a reader of leave-one-out scores must know.
    caveat: ClassVar[str]
    # Whether it extends to times that were not fitted, so that models are judged by forecasts.
    forecasts: ClassVar[bool] = False

    call: Call
    time: Node | None
    series: Name | None
    # Whether it asks for the latent term of the same name, even where errors could be correlated.
    is_latent: bool = field(default=False, kw_only=True)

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

    @property
    def student_in_words(self) -> str:
        """The sentence that says which multivariate law Student-t errors have."""
        whose = f"each {self.series}" if self.series else "the series"
        return (
            f"The errors of {whose} were taken to be jointly multivariate t. They share one random "
            "scale, so the long tails discount all of them together, and not single rows."
        ) + " One series says nothing of nu, which is left to its prior." * (not self.series)


CORRELATIONS: dict[str, type[CorrelationSpec]] = {}


def arguments_of(call: Call, *names: str) -> dict[str, Node]:
    """Return a call's arguments by name. Unnamed ones take the free `names`, and then "?"."""
    given = {key: node for key, node in call.arguments if key}
    free = (name for name in names if name not in given)
    return given | {next(free, "?"): node for key, node in call.arguments if not key}


def series_codes(series: Name | None, scope: Scope, key: str = "") -> tuple[Ints, list[str]]:
    """Return each row's series, and their labels. New series follow the fitted ones."""
    if series is None:
        return np.zeros(len(scope.index), dtype=np.intp), [""]
    labels = as_labels(evaluate(series, scope), series, scope)
    known = scope.remember(f"series{key}", lambda: levels_present(labels))
    labels = spelt_as_fitted(labels, series, known, scope).starting_with(known)
    return labels.codes, list(labels.levels)
