"""The distributions that a prior may name, with Stan's parameters."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.display import significant
from credibly.errors import PriorError, did_you_mean, quoted
from credibly.priors import kernels

_CALL = re.compile(r"\s*([\w-]+)\s*\(([^()]*)\)\s*")
_CENTRED = re.compile(r"(?is)\s*cent(?:red|ered)\s*\((.*\))\s*\)\s*")
_REAL, _POSITIVE = (-math.inf, math.inf), (0.0, math.inf)
_POWER_OF_WIDTH = {"sd": 1, "sdlog": 1, "scale": 1, "rate": -1}
_SIGNED_ARGUMENTS = {"mean", "location", "meanlog", "lower", "upper"}


@dataclass(frozen=True)
class _Distribution:
    """A kind of prior. `code` picks its density in `kernels`, and `frozen` builds it in SciPy.

    A shrinkage prior `is_shared`: it has no density alone, and its last two arguments are optional.
    """

    code: int
    arguments: tuple[str, ...]
    support: tuple[float, float]
    frozen: Callable[..., Any]
    is_shared: bool = False


def _shared(*arguments: str) -> _Distribution:
    """Return a flat placeholder, since a `ShrinkageBlock` gives the density and the draws."""
    return _Distribution(kernels.UNIFORM, arguments, _REAL, lambda s, *_: s.norm(), is_shared=True)


DISTRIBUTIONS = {
    "normal": _Distribution(
        kernels.NORMAL, ("mean", "sd"), _REAL, lambda s, mean, sd: s.norm(mean, sd)
    ),
    "student_t": _Distribution(
        kernels.STUDENT_T, ("df", "location", "scale"), _REAL, lambda s, *a: s.t(*a)
    ),
    "cauchy": _Distribution(
        kernels.CAUCHY, ("location", "scale"), _REAL, lambda s, *a: s.cauchy(*a)
    ),
    "laplace": _Distribution(
        kernels.LAPLACE, ("location", "scale"), _REAL, lambda s, *a: s.laplace(*a)
    ),
    "exponential": _Distribution(
        kernels.EXPONENTIAL, ("rate",), _POSITIVE, lambda s, rate: s.expon(0, 1 / rate)
    ),
    "gamma": _Distribution(
        kernels.GAMMA, ("shape", "rate"), _POSITIVE, lambda s, a, rate: s.gamma(a, 0, 1 / rate)
    ),
    "inv_gamma": _Distribution(
        kernels.INV_GAMMA, ("shape", "scale"), _POSITIVE, lambda s, a, b: s.invgamma(a, 0, b)
    ),
    "lognormal": _Distribution(
        kernels.LOGNORMAL,
        ("meanlog", "sdlog"),
        _POSITIVE,
        lambda s, a, b: s.lognorm(b, 0, np.exp(a)),
    ),
    "beta": _Distribution(kernels.BETA, ("a", "b"), (0.0, 1.0), lambda s, *a: s.beta(*a)),
    "uniform": _Distribution(
        kernels.UNIFORM, ("lower", "upper"), _REAL, lambda s, a, b: s.uniform(a, b - a)
    ),
    "lkj": _Distribution(kernels.LKJ, ("eta",), (-1.0, 1.0), lambda s, a: s.beta(a, a, -1, 2)),
    # One share of a Dirichlet is a gamma variable, before it is divided by the sum of them all.
    "dirichlet": _Distribution(
        kernels.GAMMA, ("concentration",), _POSITIVE, lambda s, a: s.gamma(a)
    ),
    "horseshoe": _shared("nonzero", "slab", "noise"),
    "r2d2": _shared("mean", "precision", "concentration", "noise"),
}


@dataclass(frozen=True)
class Prior:
    """A prior distribution, truncated to the range from `lower` to `upper`.

    A `centred` prior is for the value that its parameter has when the predictors are centred.
    """

    name: str
    arguments: tuple[float, ...]
    lower: float = -math.inf
    upper: float = math.inf
    centred: bool = False

    @classmethod
    def parse(cls, text: object, parameter: str) -> "Prior":
        about = f"The prior for {quoted(parameter)}, {quoted(text)},"
        wrapper = _CENTRED.fullmatch(text) if isinstance(text, str) else None
        text = wrapper[1] if wrapper else text
        match = _CALL.fullmatch(text) if isinstance(text, str) else None
        if text is None or re.match(r"(?i)\s*(flat|improper|uniform\(-?inf)", str(text)):
            raise PriorError(
                f"{about} is flat, and a flat prior can leave no posterior at all, as it does "
                "under separation in a logistic model. Give a proper one, such as 'normal(0, 10)'."
            )
        if match is None:
            raise PriorError(
                f"{about} must be text that names a proper distribution and its numbers, such as "
                "'normal(0, 10)'."
            )
        name = match[1].lower()
        if name not in DISTRIBUTIONS:
            hint = did_you_mean(name, DISTRIBUTIONS)
            if name in {"hs", "hs_plus"}:
                hint = " Write horseshoe(5), with the number of coefficients expected to matter."
            if name.startswith("half"):
                hint = (
                    " For a half distribution write the whole, as in normal(0, 1): it is cut at 0."
                )
            raise PriorError(
                f"{about} names no known distribution.{hint} "
                f"The choices are {', '.join(DISTRIBUTIONS)}."
            )
        prior = cls(name, _arguments(name, match[2], about), centred=bool(wrapper))
        if name == "uniform" and not prior.arguments[0] < prior.arguments[1]:
            raise PriorError(f"{about} needs its lower end first, and below the upper.")
        return prior

    @property
    def is_shared(self) -> bool:
        """Whether it is a shrinkage prior, which is joint over the coefficients that have it."""
        return DISTRIBUTIONS[self.name].is_shared

    def without_units(self) -> "Prior":
        """Return a shared prior without its arguments that are on the scale of the link."""
        names = DISTRIBUTIONS[self.name].arguments
        pairs = zip(names, self.arguments, strict=False)
        return replace(self, arguments=tuple(v for n, v in pairs if n not in {"slab", "noise"}))

    def __str__(self) -> str:
        """Return text that parses back to the same prior."""
        text = self._spelt(lambda value: repr(float(value)).removesuffix(".0"))
        return f"centred({text})" if self.centred else text

    def rounded(self) -> str:
        def short(value: float) -> str:
            return f"{value:g}" if float(f"{value:g}") == value else significant(value)

        return self._spelt(short)

    def _spelt(self, number: Callable[[float], str]) -> str:
        return f"{self.name}({', '.join(map(number, self.arguments))})"

    def within(self, lower: float, upper: float) -> "Prior":
        """Return the prior truncated to a parameter's range, and to its own support."""
        own = self.arguments if self.name == "uniform" else DISTRIBUTIONS[self.name].support
        return replace(self, lower=max(lower, own[0]), upper=min(upper, own[1]))

    def log_kernel(self, x: Floats) -> Floats:
        """Return the log density, up to a constant, at points inside the range."""
        code, arguments = self.for_kernel()
        return kernels.log_kernel(code, x, *arguments)[0]

    def for_kernel(self) -> tuple[int, tuple[float, float, float]]:
        a, b, c = (*self.arguments, 1.0, 1.0)[:3]
        return DISTRIBUTIONS[self.name].code, (a, b, c)

    def frozen(self) -> Any:
        """Return SciPy's distribution, which is not truncated."""
        import scipy.stats

        return DISTRIBUTIONS[self.name].frozen(scipy.stats, *self.arguments)

    def log_density(self, x: Floats) -> Floats:
        """Return the normalised log density of the truncated prior, at points inside the range."""
        frozen, ends = self.frozen(), [self.lower, self.upper]
        # The smaller tails keep their digits.
        tails = -frozen.sf(ends) if frozen.cdf(self.lower) > 0.5 else frozen.cdf(ends)
        return frozen.logpdf(x) - np.log(tails[1] - tails[0])

    def widened(self, factor: float) -> "Prior":
        """Return the prior with its width multiplied, if it has one. It is not yet truncated."""
        *rest, last = self.arguments
        if self.name == "uniform":
            middle = 0.0 if 0 in self.arguments else (rest[0] + last) / 2
            return replace(
                self, arguments=tuple(middle + factor * (x - middle) for x in self.arguments)
            )
        power = _POWER_OF_WIDTH.get(DISTRIBUTIONS[self.name].arguments[-1], 0)
        return replace(self, arguments=(*rest, last * factor**power))

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        frozen = self.frozen()
        # Work in the tail that holds the range, where probabilities keep their digits.
        if not min(frozen.sf(self.lower), frozen.cdf(self.upper)) > 1e-300:
            raise PriorError(f"{self} has next to no mass in its parameter's range. Move it there.")
        if frozen.cdf(self.lower) > 0.5:
            return frozen.isf(rng.uniform(frozen.sf(self.upper), frozen.sf(self.lower), size))
        return frozen.ppf(rng.uniform(frozen.cdf(self.lower), frozen.cdf(self.upper), size))


def _arguments(name: str, text: str, about: str) -> tuple[float, ...]:
    names, is_shared = DISTRIBUTIONS[name].arguments, DISTRIBUTIONS[name].is_shared
    needed = len(names) - 2 * is_shared
    usage = f"Write {name}({', '.join(names[:needed])}), with plain numbers."
    try:
        values = tuple(map(float, text.split(",")))
    except ValueError:
        raise PriorError(f"{about} has an argument that is not a number. {usage}") from None
    if not needed <= len(values) <= len(names):
        raise PriorError(f"{about} has the wrong number of arguments. {usage}")
    for argument, value in zip(names, values, strict=False):
        if not math.isfinite(value):
            raise PriorError(f"{about} needs a finite {argument}. {usage}")
        if value <= 0 and (is_shared or argument not in _SIGNED_ARGUMENTS):
            raise PriorError(f"{about} needs a {argument} above 0. {usage}")
    return values
