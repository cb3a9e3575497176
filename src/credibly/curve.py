"""A non-linear term, as it passes from a formula to a model."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from credibly.expression import Expression


@dataclass(frozen=True)
class Unknown:
    """A parameter of a curve. It is a constant above `lower`, unless it has a formula.

    One that is a `slope_of` a column with this sd takes its default priors from the predictor that
    the curve is part of, as a coefficient would. Those that are shares of one `simplex` are drawn
    as positive amounts, and reported as parts of their sum. By default it varies among groups by
    about the share `variation` of the width of its own prior.
    """

    name: str
    lower: float = -math.inf
    slope_of: float | None = None
    simplex: str | None = None
    variation: float = 0.5


@dataclass(frozen=True, eq=False)
class CurveDesign:
    """An `expression` of some `unknowns`, and of data that any rows hold among their offsets.

    `defaults` gives the text of default priors by name, from the lowest and highest value of the
    outcome on the link's scale. Of two unknowns that could swap, `order` has the lesser first.
    A curve that `has_level` takes the place of its predictor's intercept.
    """

    expression: Expression
    unknowns: tuple[Unknown, ...]
    defaults: Callable[[float, float], dict[str, str]]
    order: tuple[str, ...] = ()
    has_level: bool = True
