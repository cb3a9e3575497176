"""The logs of the incomplete gamma and beta functions, which keep their digits far into a tail."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.families.special import log_gamma

# Near the median, a continued fraction needs about sqrt(shape) terms, for the larger shape.
_MOST_TERMS = 100_000
_SETTLED = 1e-15
_TINY = 1e-300
# Past this, two log-gammas are too large to subtract.
_LARGE = 1e4


@compilable
def log_rest(log_p: float) -> float:
    """Return log(1 - p) from log p, without cancellation at either end."""
    return math.log(-math.expm1(log_p)) if log_p > -0.7 else math.log1p(-math.exp(log_p))


@compilable
def _lentz(c: float, d: float, numerator: float, denominator: float) -> tuple[float, float]:
    """Take one step of Lentz's method. The fraction is multiplied by the product of the results."""
    c, d = denominator + numerator / c, denominator + numerator * d
    return c if abs(c) > _TINY else _TINY, 1 / (d if abs(d) > _TINY else _TINY)


@compilable
def gamma_tail(shape: float, log_x: float, is_upper: bool) -> tuple[float, float]:
    """Return log P(X > x) or log P(X <= x) for a standard gamma, and its derivative in log x."""
    x = math.exp(log_x)
    log_front = shape * log_x - x - log_gamma(shape)
    is_beyond = x > shape + 1
    if is_beyond:
        c = fraction = x + 1 - shape
        d = 0.0
        for k in range(1, _MOST_TERMS):
            c, d = _lentz(c, d, k * (shape - k), x + 1 - shape + 2 * k)
            fraction *= c * d
            if not abs(c * d - 1) > _SETTLED:
                break
        value = log_front - math.log(fraction)
    else:
        term = total = 1 / shape
        for k in range(1, _MOST_TERMS):
            term *= x / (shape + k)
            total += term
            if not term > _SETTLED * total:
                break
        value = log_front + math.log(total)
    if is_beyond != is_upper:
        value = log_rest(min(value, -_TINY))
    return value, (-1 if is_upper else 1) * math.exp(log_front - value)


@compilable
def _log_beta(a: float, b: float) -> float:
    small, large = min(a, b), max(a, b)
    if large < _LARGE:
        return log_gamma(small) + log_gamma(large) - log_gamma(a + b)
    rise = (a + b - 0.5) * math.log1p(small / large) + small * (math.log(large) - 1)
    return log_gamma(small) - rise + small / (12 * large * (a + b))


@compilable
def beta_tail(a: float, b: float, log_odds: float, is_upper: bool) -> tuple[float, float]:
    """Return log P(X > x) or log P(X <= x) for a beta, and its derivative in logit x."""
    log_sum = math.log1p(math.exp(-abs(log_odds)))
    log_x, log_other = min(log_odds, 0.0) - log_sum, min(-log_odds, 0.0) - log_sum
    log_front = a * log_x + b * log_other - _log_beta(a, b)
    is_beyond = log_odds > math.log((a + 1) / (b + 1))
    if is_beyond:
        a, b, log_x = b, a, log_other
    x, c, d, fraction, change = math.exp(log_x), 1.0, 0.0, 1.0, 1.0
    for k in range(1, _MOST_TERMS):
        m = k // 2
        top = -(a + m) * (a + b + m) if k % 2 else m * (b - m)
        c, d = _lentz(c, d, x * top / ((a + k - 1) * (a + k)), 1.0)
        fraction *= c * d
        # An even term can be negligible while the odd ones still count.
        if not max(change, abs(c * d - 1)) > _SETTLED:
            break
        change = abs(c * d - 1)
    value = log_front - math.log(a * fraction)
    if is_beyond != is_upper:
        value = log_rest(min(value, -_TINY))
    return value, (-1 if is_upper else 1) * math.exp(log_front - value)


def logged(probability: Floats, far_out: Callable[..., tuple[float, float]], *given: Any) -> Floats:
    """Return the log of a probability, or where that has underflowed, `far_out(*given)[0]`."""
    result = np.log(np.maximum(probability, _TINY))
    if (lost := probability < _TINY).any():
        cells = zip(*(np.broadcast_to(each, lost.shape)[lost] for each in given), strict=True)
        result[lost] = [_or_impossible(far_out, *cell) for cell in cells]
    return result


def _or_impossible(tail: Callable[..., tuple[float, float]], *arguments: Any) -> float:
    try:
        with np.errstate(all="ignore"):
            return float(np.fmax(tail(*arguments)[0], -np.inf))
    except (OverflowError, ValueError):
        return -math.inf


def log_gamma_tail(shape: Floats, log_x: Floats, is_upper: bool) -> Floats:
    """Return log P(X > x) or log P(X <= x) for a standard gamma, over arrays."""
    from scipy.special import gammainc, gammaincc

    probability = (gammaincc if is_upper else gammainc)(shape, np.exp(log_x))
    return logged(probability, gamma_tail, shape, log_x, is_upper)


def log_beta_tail(a: Floats | float, b: Floats | float, log_odds: Floats, is_upper: bool) -> Floats:
    """Return log P(X > x) or log P(X <= x) for a beta, over arrays of the log odds of x."""
    from scipy.special import betainc, expit

    probability = betainc(b, a, expit(-log_odds)) if is_upper else betainc(a, b, expit(log_odds))
    return logged(probability, beta_tail, a, b, log_odds, is_upper)
