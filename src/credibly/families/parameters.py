"""A family's parameters: how each is declared, and their values for some rows and draws."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from credibly.arrays import Bools, Floats, Ints
from credibly.families.links import LINKS, Link
from credibly.priors import PredictorScale, Prior
from credibly.rows import MEAN


@dataclass(frozen=True)
class FamilyParameter:
    """One of a family's parameters beside the mean.

    As a constant it lies between `lower` and `upper`, and has the prior `default`. It may have a
    formula only if it has a `scale`, from which that formula's default priors follow. One that
    `follows` is constrained to exceed the previous parameter. One with a `prefix` shares the
    formula of its `source`, and its coefficients' names start with the prefix; with no scale, it
    has the mean's. A threshold is compared with the mean's eta, and a baseline is added to it: both
    replace the intercept.
    """

    name: str
    link: Link
    default: Prior | None
    scale: PredictorScale | None
    lower: float = -math.inf
    upper: float = math.inf
    follows: bool = False
    is_threshold: bool = False
    prefix: str = ""
    is_baseline: bool = False
    is_dispersion: bool = False
    start: float = 0.0
    source: str = MEAN


def precision_parameter(name: str, meanlog: float, sdlog: float, start: float) -> FamilyParameter:
    """Return a dispersion that grows as the noise shrinks, and may be from 0.01 to millions."""
    prior, scale = Prior("lognormal", (meanlog, sdlog)), PredictorScale(meanlog, sdlog, 1)
    return FamilyParameter(name, LINKS["log"], prior, scale, 0, is_dispersion=True, start=start)


def probability_parameter(name: str) -> FamilyParameter:
    """Return a probability with a uniform prior, such as that of an extra zero."""
    prior, scale = Prior("beta", (1, 1)), PredictorScale(0, 2.5, 1)
    return FamilyParameter(name, LINKS["logit"], prior, scale, 0, 1)


@dataclass(frozen=True, eq=False)
class ParameterValues:
    """A family's parameters for some rows, in some draws.

    `eta` is the mean's linear predictor, rows x draws. The `others`, by name, and the `trials`
    broadcast against it. `bounds`, `entry` and `causes` are those of a `Response` with censoring.
    """

    eta: Floats
    link: Link
    others: Mapping[str, Floats]
    trials: Floats | float = 1.0
    bounds: Floats | None = None
    entry: Floats | None = None
    causes: Ints | None = None

    def __getitem__(self, name: str) -> Floats:
        return self.others[name]

    @cached_property
    def memo(self) -> dict[object, Any]:
        """What a family has worked out from these values, and will need again."""
        return {}

    @cached_property
    def mu(self) -> Floats:
        return self.link.mean(self.eta)

    @cached_property
    def log_mu(self) -> Floats:
        return self.link.log_mean(self.eta)

    @cached_property
    def log_rest(self) -> Floats:
        """The log of 1 - mu, where mu is a probability."""
        assert self.link.log_rest is not None
        return self.link.log_rest(self.eta)

    def of_rows(self, which: Bools | Ints | slice) -> "ParameterValues":
        def part(values: Any) -> Any:
            return values[which] if np.ndim(values) == 2 else values

        others = {name: part(values) for name, values in self.others.items()}
        trials, bounds = part(self.trials), part(self.bounds)
        entry = None if self.entry is None else self.entry[which]
        causes = None if self.causes is None else self.causes[which]
        return ParameterValues(self.eta[which], self.link, others, trials, bounds, entry, causes)
