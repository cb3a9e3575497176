"""What a check reports, and the picture that shows it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

import numpy as np

from credibly.advice.checks.remedy import Remedy, update_call
from credibly.arrays import Floats, Ints
from credibly.display import Block, Printable, Text
from credibly.predict.covariates import Covariate


class Part(StrEnum):
    """The part of a model that a check is about. A caution is about the inference instead."""

    OUTCOME = "outcome"
    MEAN = "mean"
    NOISE = "noise"
    CAUTION = "caution"


@dataclass(frozen=True, eq=False)
class Pattern:
    """A plot of residuals `y` along `x`, perhaps in `groups`, around an `expected` level.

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
    expected_label: str = "What the model expects"

    @classmethod
    def along(cls, predictor: Covariate, y: Floats, *details: Any) -> "Pattern":
        """Return the pattern of `y` along a predictor, with a tick for each level of a factor."""
        if not predictor.has_few_values(2):
            return cls(predictor.name, predictor.values, y, *details)
        ticks = tuple(map(predictor.describe, predictor.distinct))
        return replace(cls(predictor.name, 1.0 * predictor.codes, y, *details), ticks=ticks)

    def split(self, by: Covariate) -> "Pattern":
        """Return the pattern coloured by each of a predictor's few values, or by its two halves."""
        if len(by.distinct) <= (6 if by.is_factor else 3):
            names = tuple(f"{by.name} = {by.describe(value)}" for value in by.distinct)
            return replace(self, groups=by.codes, group_names=names)
        middle = min(float(np.quantile(by.values, 0.5, method="lower")), by.distinct[-2])
        names = tuple(f"{by.name} {word} {by.describe(middle)}" for word in ("up to", "above"))
        return replace(self, groups=(by.values > middle) * 1, group_names=names)


@dataclass(frozen=True, eq=False, repr=False)
class Finding(Printable):
    """A misfit, or a reason for caution.

    Attributes:
        message: The evidence, and what it does to the conclusions.
        advice: What to do, in words.
        remedy: The change that mends it, which is also the keywords for `Fit.update`; or None.
        picture: A `Pattern`, or the name of the plot of `model` that shows it.
        gain: The log-likelihood that mending it is estimated to add, less a penalty.
        preference: What is added to the gain in ranking, for a remedy that is easy to read.
        check_options: Arguments of `check` that are worth giving, each with an example.
        explains: The names of the findings that it can cause.
        unasked: A column, and the remedy to prefer where its effect is no part of the question.
    """

    message: str
    advice: str
    remedy: Remedy | None = None
    picture: Pattern | str | None = None
    gain: float = float("nan")
    preference: float = 0.0
    check_options: Mapping[str, str] = field(default_factory=dict)
    explains: tuple[str, ...] = ()
    name: str = ""
    part: Part = Part.CAUTION
    model: Any = None
    unasked: tuple[str, Remedy] | None = None

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [Text(f"{self.message} {self.advice}", self.name)]
        if self.remedy:
            blocks.append(Text(update_call(self.remedy), "remedy"))
        for option, example in self.check_options.items():
            blocks.append(Text(f"check(fit, {option}={example!r})", "for example"))
        return blocks
