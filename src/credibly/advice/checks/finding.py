"""What a check reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from credibly.advice.checks.remedy import Remedy, update_call
from credibly.arrays import Floats, Ints
from credibly.display import Block, Printable, Text


class Part(StrEnum):
    """The part of a model that a check is about. A caution is about the inference instead."""

    OUTCOME = "outcome"
    MEAN = "mean"
    NOISE = "noise"
    CAUTION = "caution"


@dataclass(frozen=True, eq=False)
class Pattern:
    """Residuals `y` along `x`, perhaps split into `groups`, around the level that is `expected`.

    It holds no values of a column outside the model, since reports are passed on.
    """

    x_label: str
    x: Floats
    y: Floats
    y_label: str = "Residual, in sds"
    expected: float = 0.0
    ticks: tuple[str, ...] = ()
    groups: Ints | None = None
    group_names: tuple[str, ...] = ()
    joined: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Finding(Printable):
    """A misfit or a caution.

    `message` gives the evidence and what it does to the conclusions. `remedy` holds keywords for
    `Fit.update`, or is None. `gain` is the log-likelihood that mending it is estimated to add,
    less a penalty. `picture` is a `Pattern`, or the name of the plot of `model` that shows it.
    """

    name: str
    message: str
    advice: str
    remedy: Remedy | None = None
    gain: float = float("nan")
    picture: Pattern | str | None = None
    model: Any = None
    part: Part = Part.CAUTION
    explains: tuple[str, ...] = ()
    check_options: Mapping[str, str] = field(default_factory=dict)

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [Text(f"{self.message} {self.advice}", self.name)]
        if self.remedy:
            blocks.append(Text(update_call(self.remedy), "remedy"))
        for option, example in self.check_options.items():
            blocks.append(Text(f"check(fit, {option}={example!r})", "for example"))
        return blocks
