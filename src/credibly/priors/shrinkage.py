"""Priors that several coefficients share, under which the data choose how far each is shrunk.

A coefficient of a standardised column is normal around 0, with an sd of its own that is drawn too.
`noise` is the sd of one observation on the scale of the link.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from credibly.arrays import Floats
from credibly.errors import PriorError, counted
from credibly.priors.distributions import Prior

SLAB_DF = 4.0
_CONCENTRATION = 0.5
# Below this, most shares are too small for a float.
_LEAST_CONCENTRATION = 0.05


@dataclass(frozen=True)
class SharedPrior(ABC):
    """A shrinkage prior on `size` coefficients. If `noise` is None, the model's sigma is used."""

    size: int
    noise: float | None
    hyperparameters: ClassVar[tuple[str, ...]]

    @abstractmethod
    def draw(self, noise: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draw the hyperparameters and the coefficients' sds, with a column for each `noise`."""

    @abstractmethod
    def log_kernel(self, hyperparameters: Floats, noise: Floats) -> Floats:
        """Return the hyperparameters' log density, up to a constant."""

    @abstractmethod
    def described(self) -> str:
        """Return what the prior's arguments mean, in words."""


@dataclass(frozen=True)
class Horseshoe(SharedPrior):
    """The regularised horseshoe (Piironen and Vehtari, 2017)."""

    nonzero: float
    slab: float
    observations: float
    hyperparameters = ("horseshoe(global)", "horseshoe(slab)")

    def global_scale(self, noise: float) -> float:
        """Return the global sd's median, at which about `nonzero` coefficients are unshrunk."""
        return self.nonzero / (self.size - self.nonzero) * noise / math.sqrt(self.observations)

    def draw(self, noise: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        overall = self.global_scale(1) * noise * np.abs(rng.standard_cauchy(len(noise)))
        slab = self.slab * np.sqrt(SLAB_DF / rng.chisquare(SLAB_DF, len(noise)))
        local = overall * np.abs(rng.standard_cauchy((self.size, len(noise))))
        return np.array([overall, slab]), local * slab / np.hypot(local, slab)

    def log_kernel(self, hyperparameters: Floats, noise: Floats) -> Floats:
        overall, slab = hyperparameters
        total = -np.log1p((overall / (self.global_scale(1) * noise)) ** 2) - np.log(noise)
        return total - (SLAB_DF + 1) * np.log(slab) - SLAB_DF / 2 * (self.slab / slab) ** 2

    def described(self) -> str:
        scale = f"{self.global_scale(self.noise or 1):.3g}" + " sigma" * (self.noise is None)
        return f"about {self.nonzero:g} expected to matter; global scale {scale}"


@dataclass(frozen=True)
class R2D2(SharedPrior):
    """A beta prior on R², whose variance is shared out by a Dirichlet (Zhang and others, 2022)."""

    mean: float
    precision: float
    concentration: float
    hyperparameters = ("r2d2(R2)",)

    @property
    def shapes(self) -> tuple[float, float]:
        return self.mean * self.precision, (1 - self.mean) * self.precision

    def draw(self, noise: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        explained, rest = (rng.gamma(each, size=len(noise)).clip(1e-100) for each in self.shapes)
        shares = rng.dirichlet(np.full(self.size, self.concentration), len(noise)).T
        return (explained / (explained + rest))[None], noise * np.sqrt(shares * explained / rest)

    def log_kernel(self, hyperparameters: Floats, noise: Floats) -> Floats:
        return Prior("beta", self.shapes).log_kernel(hyperparameters[0])

    def described(self) -> str:
        return f"R² expected to be about {self.mean:g}"


def shared_prior(
    prior: Prior, size: int, observations: float, slab: float, noise: float | None
) -> tuple[SharedPrior, tuple[float, ...]]:
    """Return the prior for `size` coefficients, and its arguments with the defaults filled in."""
    if size < 2:
        raise PriorError(
            f"{prior.rounded()} weighs coefficients against each other, and only one has it. Give "
            "it to several with '*', or give this one a prior such as 'student_t(3, 0, 1)'."
        )
    is_horseshoe, given = prior.name == "horseshoe", prior.arguments
    defaults = [given[0], slab] if is_horseshoe else [*given[:2], _CONCENTRATION]
    count = len(defaults)
    defaults += [] if noise is None else [noise]
    arguments = (*given, *defaults[len(given) :])
    noise = arguments[count] if len(arguments) > count else None
    if is_horseshoe:
        if given[0] >= size:
            raise PriorError(
                f"{prior.rounded()} expects {given[0]:g} of its {counted(size, 'coefficient')} to "
                f"matter, which leaves none to shrink. Write a number below {size}, as in "
                f"'horseshoe({size // 2})', or if all may matter, 'r2d2(0.3, 4)'."
            )
        return Horseshoe(size, noise, given[0], arguments[1], observations), arguments
    if given[0] >= 1:
        raise PriorError(
            f"{prior.rounded()} starts with the R² that you expect, which lies between 0 and 1. "
            "Write r2d2(mean, precision), as in 'r2d2(0.3, 4)'."
        )
    if arguments[2] < _LEAST_CONCENTRATION:
        raise PriorError(
            f"{prior.rounded()} needs a concentration of {_LEAST_CONCENTRATION} or more. For very "
            "few coefficients that matter, write 'horseshoe(1)'."
        )
    return R2D2(size, noise, given[0], given[1], arguments[2]), arguments
