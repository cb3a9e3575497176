"""Link functions, which tie a family's mean to the linear predictor eta."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.families.special import log_add, log_normal_cdf

IDENTITY, LOG, INVERSE, SQRT, LOGIT, PROBIT, CLOGLOG = range(7)
_ROWS_PER_LOG = 16


def _special() -> Any:
    import scipy.special

    return scipy.special


def _log_cloglog(eta: Floats) -> Floats:
    return np.where(eta < -37, eta, np.log(-np.expm1(-np.exp(np.clip(eta, -37, 37)))))


@np.errstate(over="ignore")
def expit(eta: Floats) -> Floats:
    return 1 / (1 + np.exp(np.negative(eta)))


def log_expit(eta: Floats) -> Floats:
    return np.minimum(eta, 0) - np.log1p(np.exp(-np.abs(eta)))


def total_log1p(odds: Floats, copies: Floats) -> Floats:
    """Return the sum over rows of `copies` times log(1 + odds). It overwrites `odds`."""
    if (copies != 1).any():
        return copies @ np.log1p(odds, out=odds)
    # A product costs less than a logarithm, so each logarithm serves a run of rows.
    odds += 1
    whole = len(odds) - len(odds) % _ROWS_PER_LOG
    products = (
        odds[:whole].reshape(_ROWS_PER_LOG, whole // _ROWS_PER_LOG, odds.shape[1]).prod(axis=0)
    )
    return np.log(products).sum(axis=0) + np.log(odds[whole:].prod(axis=0))


@dataclass(frozen=True)
class Link:
    """A link function, `forward`, with its inverse, `mean`.

    `log_mean` and `log_rest`, which is log(1 - mean), stay accurate far into the tails.
    `has_units` says that eta changes with the units of the outcome, and `is_symmetric` that
    1 - mean is the mean at -eta.
    """

    name: str
    code: int
    forward: Callable[[Any], Any]
    mean: Callable[[Floats], Floats]
    log_mean: Callable[[Floats], Floats]
    log_rest: Callable[[Floats], Floats] | None = None
    has_units: bool = False
    prior_scale: float = 1.0
    is_symmetric: bool = False

    @property
    def is_identity(self) -> bool:
        return self.code == IDENTITY

    @property
    def is_log(self) -> bool:
        return self.code == LOG

    @property
    def is_to_probability(self) -> bool:
        return self.log_rest is not None

    def __reduce__(self) -> tuple[Callable[[str], "Link"], tuple[str]]:
        return link_named, (self.name,)


LINKS = {
    link.name: link
    for link in [
        Link("identity", IDENTITY, np.asarray, np.asarray, np.log, has_units=True),
        Link("log", LOG, np.log, np.exp, np.asarray),
        Link(
            "inverse",
            INVERSE,
            np.reciprocal,
            np.reciprocal,
            lambda eta: -np.log(eta),
            has_units=True,
        ),
        Link("sqrt", SQRT, np.sqrt, np.square, lambda eta: 2 * np.log(eta), has_units=True),
        Link(
            "logit",
            LOGIT,
            lambda p: np.log(p / (1 - p)),
            expit,
            log_expit,
            lambda eta: log_expit(-eta),
            is_symmetric=True,
        ),
        Link(
            "probit",
            PROBIT,
            lambda p: _special().ndtri(p),
            lambda eta: _special().ndtr(eta),
            lambda eta: _special().log_ndtr(eta),
            lambda eta: _special().log_ndtr(-eta),
            # As in rstanarm, this is the normal density at 0 over the logistic's.
            prior_scale=4 / math.sqrt(2 * math.pi),
            is_symmetric=True,
        ),
        Link(
            "cloglog",
            CLOGLOG,
            lambda p: np.log(-np.log1p(-p)),
            lambda eta: np.exp(_log_cloglog(eta)),
            _log_cloglog,
            lambda eta: -np.exp(np.minimum(eta, 700)),
        ),
    ]
}


def link_named(name: str) -> Link:
    return LINKS[name]


@compilable
def eta_and_slope(link: int, value: float) -> tuple[float, float]:
    """Return the identity, log or logit link of a parameter's value, and its derivative."""
    if link == LOG:
        return math.log(value), 1 / value
    if link == LOGIT:
        return math.log(value) - math.log1p(-value), 1 / (value * (1 - value))
    return value, 1.0


@compilable
def mean_and_slope(link: int, eta: float) -> tuple[float, float]:
    if link == IDENTITY:
        return eta, 1.0
    if link == LOG:
        mean = math.exp(eta)
        return mean, mean
    return 1 / eta, -1 / (eta * eta)


@compilable
def log_mean_and_slope(link: int, eta: float) -> tuple[float, float]:
    """Return the log of the mean, which is NaN if that is negative, and its derivative in eta."""
    if link == LOG:
        return eta, 1.0
    power = 1.0 if link == IDENTITY else -1.0 if link == INVERSE else 2.0
    return power * math.log(eta), power / eta


@compilable
def log_probabilities(link: int, eta: float) -> tuple[float, float, float, float]:
    """Return log p and log(1 - p), and then their derivatives in eta."""
    if link == LOGIT:
        log_sum, p = log_add(eta, 0.0)
        return eta - log_sum, -log_sum, 1 - p, -p
    if link == PROBIT:
        log_p, rise = log_normal_cdf(eta)
        log_q, fall = log_normal_cdf(-eta)
        return log_p, log_q, rise, -fall
    rate = math.exp(min(eta, 700.0))
    if eta < -37:
        return eta, -rate, 1.0, -rate
    p = -math.expm1(-rate)
    return math.log(p), -rate, math.exp(eta - rate) / p, -rate
