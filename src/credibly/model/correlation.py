"""What a model needs of any correlation among the normal errors of a subject's rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from credibly.arrays import Bools, Floats, Ints
from credibly.families.base import Kernel
from credibly.model.blocks import ConstantBlock, Form
from credibly.model.posterior import Posterior
from credibly.rows import Times

# A function that takes positions among the fitted rows, and gives their residuals x draws.
Residuals: TypeAlias = Callable[[Ints], Floats]


class Conditional(NamedTuple):
    """The normal law of some rows' errors, given the errors of some fitted rows.

    Each of the `neighbours` is a fitted row's position for each row, and the coefficient of its
    error. The coefficients and `sd` are rows x draws.
    """

    neighbours: list[tuple[Ints, Floats]]
    sd: Floats

    def mean(self, residuals: Residuals) -> Floats:
        return sum((share * residuals(rows) for rows, share in self.neighbours), np.zeros(1))


class Errors(ABC):
    """The errors of some rows in each draw, given the `residuals` of the fitted rows.

    `sd` is that of an error about which nothing else is known. `was_observed` marks the rows whose
    subject and time are those of a fitted row.
    """

    residuals: Residuals
    sd: Floats
    was_observed: Bools

    @abstractmethod
    def given_others(self, rows: slice | Ints) -> Conditional:
        """Return the law of each row's error, given its subject's errors at all other times."""

    @abstractmethod
    def given_earlier(self, rows: slice | Ints) -> Conditional:
        """Return the law of each row's error, given its subject's earlier ones. This whitens."""

    @abstractmethod
    def simulate(self, rng: np.random.Generator) -> Iterator[tuple[Ints, Floats]]:
        """Yield blocks of rows, with their errors drawn from the joint law."""

    def forecast(self, rows: slice) -> tuple[Floats, Floats]:
        """Return the mean and sd of new rows' errors. An observed time stands for a new subject."""
        law, is_repeat = self.given_others(rows), self.was_observed[rows, None]
        return law.mean(self.residuals) * ~is_repeat, np.where(is_repeat, self.sd, law.sd)


@dataclass(frozen=True, eq=False)
class ResidualCorrelation(ConstantBlock, ABC):
    """The parameters of a correlation among the errors of the fitted rows, at their `times`.

    A subclass is the block for `Times` of its `kind`. The samplers start each parameter at 0.
    """

    kind: ClassVar[str]
    form = Form.CORRELATION

    times: Times

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            CORRELATIONS[cls.kind] = cls

    @classmethod
    @abstractmethod
    def at(cls, times: Times) -> Self:
        """Return the block, with its default priors, for the fitted rows' `times`."""

    @property
    @abstractmethod
    def kernel(self) -> Kernel:
        """The compiled log-likelihood, which takes the place of the family's.

        It gets the rows in `Times.in_order`, and these parameters after the family's own.
        """

    @abstractmethod
    def marginal_sd(self, sigma: Floats, posterior: Posterior) -> Floats:
        """Return the sd of an error about which nothing else is known."""

    @abstractmethod
    def errors(self, times: Times, residuals: Residuals, posterior: Posterior) -> Errors:
        """Return the errors of rows at any `times`, given the fitted rows' `residuals`."""


CORRELATIONS: dict[str, type[ResidualCorrelation]] = {}
