"""The distributions that a prior may name, with Stan's parameters."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.display import significant
from credibly.errors import PriorError, did_you_mean, quoted

_CALL = re.compile(r"\s*([\w-]+)\s*\(([^()]*)\)\s*")
_REAL, _POSITIVE = (-math.inf, math.inf), (0.0, math.inf)
_SIGNED_ARGUMENTS = {"mean", "location", "meanlog", "lower", "upper"}


@dataclass(frozen=True)
class _Distribution:
    """`log_kernel` is the log density less a constant; `frozen` builds SciPy's distribution."""

    arguments: tuple[str, ...]
    support: tuple[float, float]
    log_kernel: Callable[..., Floats]
    frozen: Callable[..., Any]


DISTRIBUTIONS = {
    "normal": _Distribution(
        ("mean", "sd"),
        _REAL,
        lambda x, mean, sd: -0.5 * ((x - mean) / sd) ** 2,
        lambda stats, mean, sd: stats.norm(mean, sd),
    ),
    "student_t": _Distribution(
        ("df", "location", "scale"),
        _REAL,
        lambda x, df, at, scale: -(df + 1) / 2 * np.log1p(((x - at) / scale) ** 2 / df),
        lambda stats, df, at, scale: stats.t(df, at, scale),
    ),
    "cauchy": _Distribution(
        ("location", "scale"),
        _REAL,
        lambda x, at, scale: -np.log1p(((x - at) / scale) ** 2),
        lambda stats, at, scale: stats.cauchy(at, scale),
    ),
    "laplace": _Distribution(
        ("location", "scale"),
        _REAL,
        lambda x, at, scale: -np.abs(x - at) / scale,
        lambda stats, at, scale: stats.laplace(at, scale),
    ),
    "exponential": _Distribution(
        ("rate",),
        _POSITIVE,
        lambda x, rate: -rate * x,
        lambda stats, rate: stats.expon(scale=1 / rate),
    ),
    "gamma": _Distribution(
        ("shape", "rate"),
        _POSITIVE,
        lambda x, shape, rate: (shape - 1) * np.log(x) - rate * x,
        lambda stats, shape, rate: stats.gamma(shape, scale=1 / rate),
    ),
    "inv_gamma": _Distribution(
        ("shape", "scale"),
        _POSITIVE,
        lambda x, shape, scale: -(shape + 1) * np.log(x) - scale / x,
        lambda stats, shape, scale: stats.invgamma(shape, scale=scale),
    ),
    "lognormal": _Distribution(
        ("meanlog", "sdlog"),
        _POSITIVE,
        lambda x, mean, sd: -0.5 * ((np.log(x) - mean) / sd) ** 2 - np.log(x),
        lambda stats, mean, sd: stats.lognorm(sd, scale=np.exp(mean)),
    ),
    "beta": _Distribution(
        ("a", "b"),
        (0.0, 1.0),
        lambda x, a, b: (a - 1) * np.log(x) + (b - 1) * np.log(np.maximum(1 - x, 2.0**-54)),
        lambda stats, a, b: stats.beta(a, b),
    ),
    "uniform": _Distribution(
        ("lower", "upper"),
        _REAL,
        lambda x, lower, upper: np.zeros_like(x),
        lambda stats, lower, upper: stats.uniform(lower, upper - lower),
    ),
}


@dataclass(frozen=True)
class Prior:
    """A distribution, cut to the range from `lower` to `upper`."""

    name: str
    arguments: tuple[float, ...]
    lower: float = -math.inf
    upper: float = math.inf

    @classmethod
    def parse(cls, text: object, parameter: str) -> "Prior":
        about = f"The prior for {quoted(parameter)}, {quoted(text)},"
        match = _CALL.fullmatch(text) if isinstance(text, str) else None
        if match is None:
            raise PriorError(
                f"{about} must be text that names a proper distribution and its numbers, such as "
                "'normal(0, 10)'."
            )
        name = match[1].lower()
        if name not in DISTRIBUTIONS:
            hint = did_you_mean(name, DISTRIBUTIONS)
            if name.startswith("half"):
                hint = (
                    " For a half distribution write the whole, as in normal(0, 1): it is cut at 0."
                )
            raise PriorError(
                f"{about} names no known distribution.{hint} "
                f"The choices are {', '.join(DISTRIBUTIONS)}."
            )
        prior = cls(name, _arguments(name, match[2], about))
        if name == "uniform" and not prior.arguments[0] < prior.arguments[1]:
            raise PriorError(f"{about} needs its lower end first, and below the upper.")
        return prior

    def __str__(self) -> str:
        """Text that parses back to the same prior."""
        return self._spelt(lambda value: repr(float(value)).removesuffix(".0"))

    def rounded(self) -> str:
        def short(value: float) -> str:
            return f"{value:g}" if float(f"{value:g}") == value else significant(value)

        return self._spelt(short)

    def _spelt(self, number: Callable[[float], str]) -> str:
        return f"{self.name}({', '.join(map(number, self.arguments))})"

    def within(self, lower: float, upper: float) -> "Prior":
        """The prior cut to a parameter's range, and to its own support."""
        own = self.arguments if self.name == "uniform" else DISTRIBUTIONS[self.name].support
        return Prior(self.name, self.arguments, max(lower, own[0]), min(upper, own[1]))

    def log_kernel(self, x: Floats) -> Floats:
        """The log density at points inside the range, less a constant."""
        return DISTRIBUTIONS[self.name].log_kernel(x, *self.arguments)

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        import scipy.stats

        frozen = DISTRIBUTIONS[self.name].frozen(scipy.stats, *self.arguments)
        # Work in the tail that holds the range, where probabilities keep their digits.
        if not min(frozen.sf(self.lower), frozen.cdf(self.upper)) > 1e-300:
            raise PriorError(f"{self} has next to no mass in its parameter's range. Move it there.")
        if frozen.cdf(self.lower) > 0.5:
            return frozen.isf(rng.uniform(frozen.sf(self.upper), frozen.sf(self.lower), size))
        return frozen.ppf(rng.uniform(frozen.cdf(self.lower), frozen.cdf(self.upper), size))


def _arguments(name: str, text: str, about: str) -> tuple[float, ...]:
    names = DISTRIBUTIONS[name].arguments
    usage = f"Write {name}({', '.join(names)}), with plain numbers."
    try:
        values = tuple(map(float, text.split(",")))
    except ValueError:
        raise PriorError(f"{about} has an argument that is not a number. {usage}") from None
    if len(values) != len(names):
        raise PriorError(f"{about} has the wrong number of arguments. {usage}")
    for argument, value in zip(names, values, strict=True):
        if not math.isfinite(value):
            raise PriorError(f"{about} needs a finite {argument}. {usage}")
        if value <= 0 and argument not in _SIGNED_ARGUMENTS:
            raise PriorError(f"{about} needs a {argument} above 0. {usage}")
    return values
