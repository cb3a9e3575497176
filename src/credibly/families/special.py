"""Special functions of one number, for compiled code, which cannot call SciPy's."""

import math

import numpy as np

from credibly.compilable import compilable

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_LOG_TWO = math.log(2)
_SMALLEST = float(np.finfo(float).tiny)
_BITS_OF_THREE_QUARTERS = int(np.float64(0.75).view(np.int64))
_EXP_SERIES = np.array([1 / math.factorial(k) for k in range(12, -1, -1)])
_EXPM1_SERIES = np.array([1 / math.factorial(k) for k in range(13, 0, -1)])
_ATANH_SERIES = 1 / np.arange(31.0, 0, -2)
_STIRLING_SERIES = np.array(
    [1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12]
)


@compilable
def log_gamma(x: float) -> float:
    """Return log Gamma(x) for x > 0, by recurrence up to 10 and then Stirling's series.

    The C library's lgamma writes to a global variable, which makes threads wait for one another.
    """
    if not x > 0:
        return math.inf
    product = 1.0
    while x < 10:
        product *= x
        x += 1
    s, series = 1 / (x * x), 0.0
    for k in range(len(_STIRLING_SERIES)):
        series = series * s + _STIRLING_SERIES[k]
    value = (x - 0.5) * math.log(x) - x + LOG_ROOT_TWO_PI + series / x
    return value if product == 1 else value - math.log(product)


@compilable
def digamma(x: float) -> float:
    """Return digamma(x) for x > 0, by recurrence up to 10 and then the asymptotic series."""
    if not x > 0:
        return math.nan
    total = 0.0
    while x < 10:
        total -= 1 / x
        x += 1
    s = 1 / (x * x)
    series = s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s / 132))))
    return total + math.log(x) - 0.5 / x - series


@compilable
def log_normal_cdf(z: float) -> tuple[float, float]:
    """Return the log of the standard normal CDF at z, and its derivative."""
    log_density = -0.5 * z * z - LOG_ROOT_TWO_PI
    if z > -30:
        value = math.log(0.5 * math.erfc(-z / math.sqrt(2)))
        return value, math.exp(log_density - value)
    s = 1 / (z * z)
    slope = -z / (1 - s * (1 - 3 * s * (1 - 5 * s * (1 - 7 * s))))
    return log_density - math.log(slope), slope


@compilable
def _two_to_the(power: float) -> float:
    """Return 2^power. Adding 2^52 puts a whole number in the low bits, to shift to the exponent."""
    bits = np.float64(power + (2.0**52 + 1023)).view(np.uint64) << np.uint64(52)
    return np.uint64(bits).view(np.float64)


@compilable
def _exp_within_range(x: float) -> float:
    power = np.floor(x / _LOG_TWO + 0.5)
    r, series = x - power * _LOG_TWO, 0.0
    for k in range(len(_EXP_SERIES)):
        series = series * r + _EXP_SERIES[k]
    return series * _two_to_the(power)


@compilable
def _log_near_one(excess: float) -> float:
    """Return log(1 + excess), for an excess from -1/2 to 1."""
    s, series = excess / (2 + excess), 0.0
    for k in range(len(_ATANH_SERIES)):
        series = series * (s * s) + _ATANH_SERIES[k]
    return 2 * s * series


@compilable
def exp(x: float) -> float:
    """Return e^x by a polynomial. With no call to the C library, a loop can be vectorised."""
    value = _exp_within_range(x)
    return math.inf if x > 709 else 0.0 if x < -708 else value


@compilable
def log(x: float) -> float:
    """Return log x by a polynomial, which can be vectorised. Numbers below 1e-308 count as 0."""
    bits = np.float64(x).view(np.int64)
    power = (bits - _BITS_OF_THREE_QUARTERS) >> 52
    value = power * _LOG_TWO + _log_near_one(np.int64(bits - (power << 52)).view(np.float64) - 1)
    beyond = math.nan if x < 0 else -math.inf if x < 1 else x
    return value if (x > _SMALLEST) & (x < math.inf) else beyond


@compilable
def log1p(x: float) -> float:
    """Return log(1 + x) for x >= 0, by a polynomial, which can be vectorised."""
    small, large = _log_near_one(x), log(1 + x)
    return small if x < 1 else large


@compilable
def log_add(a: float, b: float) -> tuple[float, float]:
    """Return log(exp(a) + exp(b)) and the first term's share of the sum, by polynomials."""
    ratio = _exp_within_range(-min(abs(a - b), 700.0))
    return (b if b > a else a) + _log_near_one(ratio), (1.0 if a > b else ratio) / (1 + ratio)


@compilable
def log_any(hazard: float) -> tuple[float, float]:
    """Return the log probability of any event, log(1 - exp(-hazard)), and its derivative."""
    x = -min(max(hazard, 1e-300), 700.0)
    power = np.floor(x / _LOG_TWO + 0.5)
    r, series = x - power * _LOG_TWO, 0.0
    for k in range(len(_EXPM1_SERIES)):
        series = series * r + _EXPM1_SERIES[k]
    none = _two_to_the(power) * (1 + r * series)
    # The branch keeps the compiler from adding a tiny chance to 1 before it takes the 1 away.
    chance = -r * series if power == 0 else 1 - none
    return log(chance), none / chance if hazard < 700 else 0.0
