"""What a curve needs of a prior: its typical values, and defaults that take their scale from it."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.priors.distributions import Prior

# Default priors that are built for a predictor of this spread have a scale of 1.
UNIT_SPREAD = 0.4

# Importing scipy.stats takes longer than fitting a small curve.
_GENERATORS: dict[str, Callable[..., Any]] = {
    "normal": lambda rng, n, mean, sd: rng.normal(mean, sd, n),
    "student_t": lambda rng, n, df, location, scale: location + scale * rng.standard_t(df, n),
    "cauchy": lambda rng, n, location, scale: location + scale * rng.standard_cauchy(n),
    "lognormal": lambda rng, n, meanlog, sdlog: rng.lognormal(meanlog, sdlog, n),
    "exponential": lambda rng, n, rate: rng.exponential(1 / rate, n),
    "gamma": lambda rng, n, shape, rate: rng.gamma(shape, 1 / rate, n),
    "dirichlet": lambda rng, n, shape: rng.gamma(shape, 1, n),
    "beta": lambda rng, n, a, b: rng.beta(a, b, n),
    "uniform": lambda rng, n, lower, upper: rng.uniform(lower, upper, n),
}


def typical_values(prior: Prior) -> Floats:
    """Return about the 16th, 50th and 84th percentiles of a prior, the same at every call."""
    rng, size = np.random.default_rng(0), 1000
    draws: Floats = np.empty(0)
    if generate := _GENERATORS.get(prior.name):
        draws = generate(rng, size, *prior.arguments)
        draws = draws[(prior.lower < draws) & (draws < prior.upper)]
    draws = draws if len(draws) > size / 10 else prior.draw(rng, size)
    return np.quantile(draws, [0.16, 0.5, 0.84])


def unbounded(prior: Prior) -> Prior:
    """Return a long-tailed prior that covers the typical values of a lognormal."""
    meanlog, sdlog = prior.arguments
    return Prior("student_t", (3, math.exp(meanlog), math.exp(meanlog + sdlog) / 2))


def rescaled(default: Prior | None, level: Prior) -> Prior | None:
    """Return a default of scale 1, for a slope or an sd, stretched to what `level` allows."""
    if default is None or default.name not in {"normal", "student_t"}:
        return default
    low, middle, high = typical_values(level.within(level.lower, level.upper))
    # A sharp prior on the level does not say that groups or treatments differ little.
    scale = default.arguments[-1] * math.hypot((high - low) / 2, middle / 2)
    return replace(default, name="student_t", arguments=(3, 0, float(f"{scale:.2g}")))
