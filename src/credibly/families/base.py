"""What every family of outcome distributions provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from credibly.arrays import Bools, Floats, Ints
from credibly.families.links import Link
from credibly.priors import Parameter, Prior

# A generator for each kind of variate, so that draws never depend on the size of a block.
Streams: TypeAlias = Callable[[str], np.random.Generator]


class Support(NamedTuple):
    words: str
    holds: Callable[[Floats], Bools]


REAL = Support("finite numbers", np.isfinite)
POSITIVE = Support("numbers above 0", lambda y: y > 0)
COUNTS = Support("whole numbers, 0 or more", lambda y: (y >= 0) & (y % 1 == 0))


@dataclass(frozen=True, eq=False)
class Draws:
    """The linear predictor, rows x draws, and the other parameters, which broadcast against it."""

    eta: Floats
    link: Link
    others: Mapping[str, Floats]

    def __getitem__(self, name: str) -> Floats:
        return self.others[name]

    @cached_property
    def mu(self) -> Floats:
        return self.link.mean(self.eta)

    @cached_property
    def log_mu(self) -> Floats:
        return self.link.log_mean(self.eta)

    @cached_property
    def log_rest(self) -> Floats:
        """log(1 - mu), where mu is a probability."""
        assert self.link.log_rest is not None
        return self.link.log_rest(self.eta)

    def of_rows(self, which: Bools | Ints) -> "Draws":
        others = {name: v[which] if v.ndim == 2 else v for name, v in self.others.items()}
        return Draws(self.eta[which], self.link, others)


class Batch(NamedTuple):
    """All the rows at one value of the parameters, and room for the gradient.

    `others` follow `Family.parameters`, and `d_others` starts at 0. With `sigma ~ x` each row
    has a `log_sigma`, and sigma's place in `others` is unused. `extra` is each row's number of
    trials, or its gap in time.
    """

    link: int
    y: Floats
    extra: Floats
    weights: Floats
    eta: Floats
    log_sigma: Floats
    others: Floats
    d_eta: Floats
    d_log_sigma: Floats
    d_others: Floats


class Family(ABC):
    """A family's density is written twice: over arrays for scores, and as the sampler's kernel."""

    name: ClassVar[str]
    links: ClassVar[Sequence[str]]
    support: ClassVar[Support]
    discrete: ClassVar[bool] = False
    # The outcome has two values, which may be labels; or it counts successes in some trials.
    binary: ClassVar[bool] = False
    has_trials: ClassVar[bool] = False
    # `working(y)` is normal around eta, so the coefficients can be integrated out.
    normal: ClassVar[bool] = False
    # Default priors scale with the sd of `working(y)`, not with 1.
    has_units: ClassVar[bool] = False
    takes_sigma_formula: ClassVar[bool] = False
    takes_ar: ClassVar[bool] = False
    # With the first link, or any link to a probability, the likelihood has a single peak.
    regular: ClassVar[bool] = False
    # For a misfit, the families that may mend it, the likeliest first.
    remedies: ClassVar[Mapping[str, Sequence[str]]] = {}

    def parameters(self, spread: float) -> list[Parameter]:
        """Those beside the coefficients, with default priors for an outcome of sd `spread`."""
        return []

    def start(self, y: Floats) -> list[float]:
        """Where the search for the mode of `parameters` begins, given `working(y)`."""
        return []

    @abstractmethod
    def log_density(self, y: Floats, draws: Draws) -> Floats:
        """With every constant."""

    @abstractmethod
    def cdf(self, y: Floats, draws: Draws) -> Floats:
        """P(Y <= y)."""

    @abstractmethod
    def simulate(self, streams: Streams, draws: Draws) -> Floats: ...

    @abstractmethod
    def variance(self, draws: Draws) -> Floats: ...

    @staticmethod
    @abstractmethod
    def kernel(batch: Batch, wants_gradient: bool) -> float:
        """The weighted log-likelihood of `working(y)` less a constant; fills in the gradient."""

    def mean(self, draws: Draws) -> Floats:
        return draws.mu

    def normal_scores(self, y: Floats, draws: Draws) -> Floats:
        """For a continuous family, y on the scale where it is standard normal."""
        from scipy.special import ndtri

        return ndtri(np.clip(self.cdf(y, draws), 1e-16, 1 - 1e-16))

    def allows(self, draws: Draws) -> bool:
        """False if the link has taken a mean that must be positive to 0 or below."""
        return self.has_units or not draws.link.has_units or bool((draws.eta > 0).all())

    def working(self, y: Floats) -> Floats:
        """The outcome as the engines see it."""
        return y

    def log_working_slope(self, y: Floats) -> Floats | float:
        """log |d working(y) / dy|."""
        return 0.0

    def mixture_mean_and_crps(
        self, y: Floats, weights: Floats, shifts: Floats, sds: Floats
    ) -> tuple[Floats, Floats]:
        """For a `normal` family, where working(Y) - working(y) is a mixture of normals."""
        raise NotImplementedError


def scale_parameter(name: str, size: float) -> Parameter:
    """A positive parameter whose default prior is exponential with mean `size`."""
    return Parameter(name, Prior("exponential", (1 / size,)) if size > 0 else None, lower=0)
